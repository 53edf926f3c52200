package sandbox

import (
	"bytes"
	"encoding/json"
	"fmt"
)

const (
	mainnetGenesis = "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d"
	devnetGenesis  = "EtWTRABZaYq6iMfeYKouRu166VU2xqa1wcaWoxPkrZBG"
	slotsInEpoch   = 432_000
)

// A view is the chain as seen by the node that answers one call.
type view struct {
	*Solana
	chain   *chain
	tip     int64
	indexed int64 // the height up to which the node's history reaches
	oldest  int64 // the oldest slot that it keeps, if it prunes by age
	fault   NodeFault
}

func (s *Solana) view(r rpcRequest) view {
	c, f := s.box.chain, r.fault
	lag := int64(min(max(s.lag, f.lag), firstHeight))
	tip := heightAt(slotOf(c.tip()) - lag)
	v := view{Solana: s, chain: c, fault: f}
	if s.historyKept > 0 {
		v.oldest = slotOf(max(tip-c.blocksIn(s.historyKept), 0))
	}
	if r.Method == "getSignaturesForAddress" || r.Method == "getTransaction" {
		tip = max(tip-c.blocksIn(s.historyLag), 0)
	}
	v.tip, v.indexed = tip, tip
	if d := max(s.indexLag, f.indexLag); d > 0 {
		v.indexed = tip - finalityDepth - c.blocksIn(d)
	}
	return v
}

// firstSlot returns the oldest slot that the node has.
func (v view) firstSlot() int64 { return max(v.prunedBefore, v.oldest) }

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    any    `json:"data,omitempty"`
}

func badParams(why string) *rpcError {
	return &rpcError{Code: -32602, Message: "Invalid params: " + why}
}

func rpcReply(id json.RawMessage, result any, err *rpcError) any {
	if err != nil {
		return object{"jsonrpc": "2.0", "id": id, "error": err}
	}
	return struct {
		JSONRPC string          `json:"jsonrpc"`
		Result  any             `json:"result"`
		ID      json.RawMessage `json:"id"`
	}{"2.0", result, id}
}

// An rpcRequest is one JSON-RPC call.
type rpcRequest struct {
	JSONRPC, Method string
	ID              json.RawMessage
	Params          params

	invalid *rpcError // why it could not be read
	fault   NodeFault
}

// parseRequests returns the calls in a body. There is always at least one.
func parseRequests(body []byte) (requests []rpcRequest, isBatch bool) {
	var batch []json.RawMessage
	if jsonType(bytes.TrimSpace(body)) != "array" || json.Unmarshal(body, &batch) != nil || len(batch) == 0 {
		return []rpcRequest{parseRequest(body)}, false
	}
	for _, item := range batch {
		requests = append(requests, parseRequest(item))
	}
	return requests, true
}

func parseRequest(body []byte) (r rpcRequest) {
	switch err := json.Unmarshal(body, &r); {
	case err != nil && !json.Valid(body):
		r.invalid = &rpcError{Code: -32700, Message: "Parse error"}
	case err != nil || r.JSONRPC != "2.0":
		r.invalid = &rpcError{Code: -32600, Message: "Invalid request"}
	}
	return r
}

var methods = map[string]func(view, params) (any, *rpcError){
	"getAccountInfo":                    view.getAccountInfo,
	"getBlockHeight":                    view.getBlockHeight,
	"getBlockTime":                      view.getBlockTime,
	"getEpochInfo":                      view.getEpochInfo,
	"getFirstAvailableBlock":            view.getFirstAvailableBlock,
	"getGenesisHash":                    view.getGenesisHash,
	"getLatestBlockhash":                view.getLatestBlockhash,
	"getMinimumBalanceForRentExemption": view.getMinimumBalanceForRentExemption,
	"getMultipleAccounts":               view.getMultipleAccounts,
	"getSignatureStatuses":              view.getSignatureStatuses,
	"getSignaturesForAddress":           view.getSignaturesForAddress,
	"getSlot":                           view.getSlot,
	"getTokenAccountsByOwner":           view.getTokenAccountsByOwner,
	"getTokenSupply":                    view.getTokenSupply,
	"getTransaction":                    view.getTransaction,
	"minimumLedgerSlot":                 view.getFirstAvailableBlock,
}

// serve returns the reply to one call.
func (v view) serve(r rpcRequest) any {
	method := methods[r.Method]
	switch {
	case r.invalid != nil:
		return rpcReply(r.ID, nil, r.invalid)
	case v.fault.code != 0:
		return rpcReply(r.ID, nil, v.fault.rpcError())
	case v.fault == NodeNull && r.Method != "getSignatureStatuses":
		return rpcReply(r.ID, nil, nil)
	case method == nil:
		return rpcReply(r.ID, nil, &rpcError{Code: -32601, Message: "Method not found"})
	}
	result, err := method(v, r.Params)
	return rpcReply(r.ID, result, err)
}

type params []json.RawMessage

// options are those of every method.
type options struct {
	Commitment                     string
	MinContextSlot                 int64
	SearchTransactionHistory       bool
	Limit                          *int
	Before, Until                  string
	Encoding                       string
	MaxSupportedTransactionVersion *int
}

// read is decode, and also refuses a call whose minContextSlot is not reached.
func (v view) read(p params, args ...any) (options, int64, *rpcError) {
	o, height, err := v.decode(p, args...)
	if slot := slotOf(height); err == nil && slot < o.MinContextSlot {
		return o, 0, &rpcError{-32016, "Minimum context slot has not been reached", object{"contextSlot": slot}}
	}
	return o, height, err
}

// readHistory is read for the methods that the history index serves. An index
// that lags ignores minContextSlot.
func (v view) readHistory(p params, args ...any) (options, int64, *rpcError) {
	if v.indexed == v.tip {
		return v.read(p, args...)
	}
	o, height, err := v.decode(p, args...)
	return o, min(height, v.indexed), err
}

// decode reads the arguments and the options after them, and returns the
// height of the newest block that has the commitment asked for.
func (v view) decode(p params, args ...any) (o options, height int64, _ *rpcError) {
	if len(p) < len(args) || len(p) > len(args)+1 {
		return o, 0, badParams(fmt.Sprintf("expected %d argument(s) and a configuration object", len(args)))
	}
	args = append(args, &o)
	for i, raw := range p {
		if json.Unmarshal(raw, args[i]) != nil {
			return o, 0, badParams(fmt.Sprintf("invalid type of argument %d", i))
		}
	}
	switch o.Commitment {
	case "processed":
		height = v.tip
	case "confirmed":
		height = v.tip - 1
	case "finalized", "":
		height = v.tip - finalityDepth
	default:
		return o, 0, badParams("unknown commitment")
	}
	return o, height, nil
}

// A contextResult is a value with the slot at which it was read.
type contextResult struct {
	Context struct {
		Slot int64 `json:"slot"`
	} `json:"context"`
	Value any `json:"value"`
}

func inContext(height int64, value any) contextResult {
	r := contextResult{Value: value}
	r.Context.Slot = slotOf(height)
	return r
}

func (v view) getGenesisHash(params) (any, *rpcError) {
	if v.box.config.devnet {
		return devnetGenesis, nil
	}
	return mainnetGenesis, nil
}

func (v view) getFirstAvailableBlock(params) (any, *rpcError) { return v.firstSlot(), nil }

func (v view) getSlot(p params) (any, *rpcError) {
	_, height, err := v.read(p)
	return slotOf(height), err
}

func (v view) getBlockHeight(p params) (any, *rpcError) {
	_, height, err := v.read(p)
	return height, err
}

func (v view) getEpochInfo(p params) (any, *rpcError) {
	_, height, err := v.read(p)
	slot := slotOf(height)
	return object{
		"absoluteSlot": slot, "blockHeight": height, "transactionCount": height * 1000,
		"epoch": slot / slotsInEpoch, "slotIndex": slot % slotsInEpoch, "slotsInEpoch": slotsInEpoch,
	}, err
}

func (v view) getLatestBlockhash(p params) (any, *rpcError) {
	_, height, err := v.read(p)
	return inContext(height, object{"blockhash": blockhash(height), "lastValidBlockHeight": height + blockhashLife}), err
}

func (v view) unixTime(height int64) int64 {
	t, _ := v.chain.timeOf(height)
	return v.chain.clockAt(t)
}

func (v view) getBlockTime(p params) (any, *rpcError) {
	var slot int64
	if _, _, err := v.read(p, &slot); err != nil {
		return nil, err
	}
	switch {
	case slot > slotOf(v.tip):
		return nil, &rpcError{Code: -32004, Message: fmt.Sprintf("Block not available for slot %d", slot)}
	case slot < v.firstSlot():
		const text = "Block %d cleaned up, does not exist on node. First available block: %d"
		return nil, &rpcError{Code: -32001, Message: fmt.Sprintf(text, slot, v.firstSlot())}
	case slotOf(heightAt(slot)) != slot:
		const text = "Slot %d was skipped, or missing due to ledger jump to recent snapshot"
		return nil, &rpcError{Code: -32007, Message: fmt.Sprintf(text, slot)}
	}
	return v.unixTime(heightAt(slot)), nil
}

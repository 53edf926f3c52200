package sandbox

import (
	"encoding/json"
	"fmt"
)

const (
	mainnetGenesis = "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d"
	devnetGenesis  = "EtWTRABZaYq6iMfeYKouRu166VU2xqa1wcaWoxPkrZBG"
	slotsInEpoch   = 432_000
)

// A view is the chain as the node that answers one call sees it.
type view struct {
	*Solana
	chain *chain
	tip   int64
	fault NodeFault
}

func (s *Solana) view(f NodeFault) view {
	c := s.box.chain
	lag := int64(min(max(s.lag, f.lag), firstHeight))
	return view{s, c, heightAt(slotOf(c.tip()) - lag), f}
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    any    `json:"data,omitempty"`
}

func badParams(why string) *rpcError {
	return &rpcError{Code: -32602, Message: "Invalid params: " + why}
}

func rpcReply(id json.RawMessage, result any, err *rpcError) object {
	if err != nil {
		return object{"jsonrpc": "2.0", "id": id, "error": err}
	}
	return object{"jsonrpc": "2.0", "id": id, "result": result}
}

// serve answers one request, or a batch.
func (v view) serve(body json.RawMessage) any {
	if !json.Valid(body) {
		return rpcReply(nil, nil, &rpcError{Code: -32700, Message: "Parse error"})
	}
	var batch []json.RawMessage
	if json.Unmarshal(body, &batch) != nil || len(batch) == 0 {
		return v.serveOne(body)
	}
	replies := make([]object, len(batch))
	for i, request := range batch {
		replies[i] = v.serveOne(request)
	}
	return replies
}

func (v view) serveOne(body json.RawMessage) object {
	var req struct {
		JSONRPC, Method string
		ID              json.RawMessage
		Params          params
	}
	if json.Unmarshal(body, &req) != nil || req.JSONRPC != "2.0" {
		return rpcReply(req.ID, nil, &rpcError{Code: -32600, Message: "Invalid request"})
	}
	result, err := v.call(req.Method, req.Params)
	return rpcReply(req.ID, result, err)
}

func (v view) call(method string, p params) (any, *rpcError) {
	switch {
	case v.fault.code != 0:
		return nil, &rpcError{Code: v.fault.code, Message: "Node is unhealthy"}
	case v.fault == NodeNull && method != "getSignatureStatuses":
		return nil, nil
	}
	switch method {
	case "getGenesisHash":
		if v.box.config.devnet {
			return devnetGenesis, nil
		}
		return mainnetGenesis, nil
	case "getFirstAvailableBlock", "minimumLedgerSlot":
		return v.firstSlot, nil
	case "getSlot":
		_, height, err := v.read(p)
		return slotOf(height), err
	case "getBlockHeight":
		_, height, err := v.read(p)
		return height, err
	case "getEpochInfo":
		_, height, err := v.read(p)
		slot := slotOf(height)
		return object{
			"absoluteSlot": slot, "blockHeight": height, "transactionCount": height * 1000,
			"epoch": slot / slotsInEpoch, "slotIndex": slot % slotsInEpoch, "slotsInEpoch": slotsInEpoch,
		}, err
	case "getLatestBlockhash":
		_, height, err := v.read(p)
		return inContext(height, object{"blockhash": blockhash(height), "lastValidBlockHeight": height + blockhashLife}), err
	case "getBlockTime":
		return v.getBlockTime(p)
	case "getTokenSupply":
		return v.getTokenSupply(p)
	case "getSignatureStatuses":
		return v.getSignatureStatuses(p)
	case "getSignaturesForAddress":
		return v.getSignaturesForAddress(p)
	case "getTransaction":
		return v.getTransaction(p)
	}
	return nil, &rpcError{Code: -32601, Message: "Method not found"}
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

// read decodes the arguments and the options after them, and returns the
// height of the newest block that has the commitment asked for.
func (v view) read(p params, args ...any) (o options, height int64, _ *rpcError) {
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
	if slot := slotOf(height); slot < o.MinContextSlot {
		return o, 0, &rpcError{-32016, "Minimum context slot has not been reached", object{"contextSlot": slot}}
	}
	return o, height, nil
}

func inContext(height int64, value any) object {
	return object{"context": object{"slot": slotOf(height)}, "value": value}
}

func (v view) unixTime(height int64) int64 {
	t, _ := v.chain.timeOf(height)
	return t.Unix()
}

func (v view) getBlockTime(p params) (any, *rpcError) {
	var slot int64
	if _, _, err := v.read(p, &slot); err != nil {
		return nil, err
	}
	switch {
	case slot > slotOf(v.tip):
		return nil, &rpcError{Code: -32004, Message: fmt.Sprintf("Block not available for slot %d", slot)}
	case slot < v.firstSlot:
		const text = "Block %d cleaned up, does not exist on node. First available block: %d"
		return nil, &rpcError{Code: -32001, Message: fmt.Sprintf(text, slot, v.firstSlot)}
	case slotOf(heightAt(slot)) != slot:
		const text = "Slot %d was skipped, or missing due to ledger jump to recent snapshot"
		return nil, &rpcError{Code: -32007, Message: fmt.Sprintf(text, slot)}
	}
	return v.unixTime(heightAt(slot)), nil
}

func (v view) getTokenSupply(p params) (any, *rpcError) {
	var address string
	_, height, err := v.read(p, &address)
	if err != nil {
		return nil, err
	}
	m := v.chain.findMint(address)
	if m == nil || m.address != address {
		return nil, &rpcError{Code: -32602, Message: "Invalid param: could not find account"}
	}
	return inContext(height, tokenAmount(m, m.floor(1e10))), nil
}

package sandbox

import (
	"encoding/json"
	"fmt"
	"slices"
	"sort"
)

// recentBlocks is how far back statuses are found without a search of history.
const recentBlocks = 300

var errProcessed = &rpcError{Code: -32602, Message: "Method does not support commitment below `confirmed`"}

// find returns a transaction, if the node holds it in a block up to height.
func (v view) find(signature string, height int64) *transaction {
	if tx := v.chain.landed[signature]; tx != nil && v.holds(tx) && tx.height <= height {
		return tx
	}
	return nil
}

// holds reports whether the node has not pruned tx.
func (v view) holds(tx *transaction) bool { return !tx.pruned && slotOf(tx.height) >= v.oldest }

// isSignature is the function isSignature, without the cost of decoding one that has landed.
func (c *chain) isSignature(s string) bool { return c.landed[s] != nil || isSignature(s) }

func (v view) commitment(tx *transaction) string {
	switch depth := v.tip - tx.height; {
	case depth >= finalityDepth:
		return "finalized"
	case depth > 0:
		return "confirmed"
	}
	return "processed"
}

func (v view) getSignatureStatuses(p params) (any, *rpcError) {
	var signatures []string
	o, _, err := v.read(p, &signatures)
	if err != nil {
		return nil, err
	}
	if len(signatures) > 256 {
		return nil, &rpcError{Code: -32602, Message: "Too many inputs provided; max 256"}
	}
	statuses := make([]object, len(signatures))
	for i, signature := range signatures {
		if !v.chain.isSignature(signature) {
			return nil, badParams("not a signature")
		}
		tx := v.find(signature, v.tip)
		if tx == nil || v.fault == NodeNull {
			continue
		}
		recent := v.tip-tx.height <= recentBlocks
		inHistory := o.SearchTransactionHistory && tx.height <= v.indexed
		if !recent && !inHistory {
			continue
		}
		statuses[i] = object{
			"slot": slotOf(tx.height), "err": tx.err, "status": tx.status(),
			"confirmationStatus": v.commitment(tx), "confirmations": nil,
		}
		if depth := v.tip - tx.height; depth < finalityDepth {
			statuses[i]["confirmations"] = depth
		}
	}
	return inContext(v.tip, statuses), nil
}

type signatureInfo struct {
	BlockTime          int64           `json:"blockTime"`
	ConfirmationStatus string          `json:"confirmationStatus"`
	Err                json.RawMessage `json:"err"`
	Memo               *string         `json:"memo"`
	Signature          string          `json:"signature"`
	Slot               int64           `json:"slot"`
}

func (v view) getSignaturesForAddress(p params) (any, *rpcError) {
	var address string
	o, height, err := v.readHistory(p, &address)
	limit := 1000
	switch {
	case err != nil:
		return nil, err
	case !v.chain.isAddress(address):
		return nil, badParams("not an address")
	case o.Commitment == "processed":
		return nil, errProcessed
	case o.Limit != nil && (*o.Limit < 1 || *o.Limit > limit):
		return nil, &rpcError{Code: -32602, Message: "Invalid limit; max 1000"}
	case o.Limit != nil:
		limit = *o.Limit
	}
	for _, signature := range []string{o.Before, o.Until} {
		if signature != "" && v.find(signature, height) == nil {
			return nil, &rpcError{Code: -32020, Message: fmt.Sprintf("Transaction %s not found", signature)}
		}
	}
	first, end := 0, len(v.chain.history) // in the order of all transactions
	if o.Until != "" {
		first = v.chain.landed[o.Until].order + 1
	}
	if o.Before != "" {
		end = v.chain.landed[o.Before].order
	}
	var history []*transaction
	if a := v.chain.accounts[address]; a != nil {
		history = a.history
	}
	i := sort.Search(len(history), func(i int) bool { return history[i].order >= end || history[i].height > height })
	page := []signatureInfo{}
	for _, tx := range slices.Backward(history[:i]) {
		if tx.order < first || !v.holds(tx) || len(page) == limit {
			break
		}
		if v.hidden[tx.signature] || v.fault.omits(tx, v.box.config.wallet) {
			continue
		}
		page = append(page, signatureInfo{
			Signature: tx.signature, Slot: slotOf(tx.height), BlockTime: v.unixTime(tx.height),
			ConfirmationStatus: v.commitment(tx), Err: tx.err,
		})
	}
	if v.fault == NodeReordered {
		slices.Reverse(page)
	}
	return page, nil
}

func (v view) getTransaction(p params) (any, *rpcError) {
	var signature string
	o, height, err := v.readHistory(p, &signature)
	switch {
	case err != nil:
		return nil, err
	case !v.chain.isSignature(signature):
		return nil, badParams("not a signature")
	case o.Commitment == "processed":
		return nil, errProcessed
	case o.Encoding != "" && o.Encoding != "json":
		return nil, badParams("the sandbox has only the json encoding")
	}
	tx := v.find(signature, height)
	if tx == nil {
		return nil, nil
	}
	supported := o.MaxSupportedTransactionVersion
	if tx.version != legacy && (supported == nil || *supported < tx.version) {
		const text = `Transaction version (%[1]d) is not supported by the requesting client. ` +
			`Please try the request again with the following configuration parameter: "maxSupportedTransactionVersion": %[1]d`
		return nil, &rpcError{Code: -32015, Message: fmt.Sprintf(text, tx.version)}
	}
	result := transactionResult{Slot: slotOf(tx.height), BlockTime: v.unixTime(tx.height), Meta: tx.meta()}
	result.Transaction.Signatures = tx.signatures()
	result.Transaction.Message = tx.message(v.chain)
	if tx.version != legacy {
		result.Version = tx.version
	} else if supported != nil {
		result.Version = "legacy"
	}
	return result, nil
}

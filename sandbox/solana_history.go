package sandbox

import (
	"encoding/binary"
	"fmt"
	"sort"
	"strconv"

	"github.com/mr-tron/base58"
)

// recentBlocks is how far back statuses are found without a search of history.
const recentBlocks = 300

var errProcessed = &rpcError{Code: -32602, Message: "Method does not support commitment below `confirmed`"}

// find returns a transaction, if the node holds it in a block up to height.
func (v view) find(signature string, height int64) *transaction {
	if tx := v.chain.landed[signature]; tx != nil && tx.order >= v.pruned && tx.height <= height {
		return tx
	}
	return nil
}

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
		if !isBase58(signature, 64) {
			return nil, badParams("not a signature")
		}
		tx := v.find(signature, v.tip)
		if tx == nil || v.fault == NodeNull || !o.SearchTransactionHistory && v.tip-tx.height > recentBlocks {
			continue
		}
		statuses[i] = object{
			"slot": slotOf(tx.height), "err": tx.err(), "status": tx.status(),
			"confirmationStatus": v.commitment(tx), "confirmations": nil,
		}
		if depth := v.tip - tx.height; depth < finalityDepth {
			statuses[i]["confirmations"] = depth
		}
	}
	return inContext(v.tip, statuses), nil
}

type signatureInfo struct {
	BlockTime          int64   `json:"blockTime"`
	ConfirmationStatus string  `json:"confirmationStatus"`
	Err                object  `json:"err"`
	Memo               *string `json:"memo"`
	Signature          string  `json:"signature"`
	Slot               int64   `json:"slot"`
}

func (v view) getSignaturesForAddress(p params) (any, *rpcError) {
	var address string
	o, height, err := v.read(p, &address)
	limit := 1000
	switch {
	case err != nil:
		return nil, err
	case !isAddress(address):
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
	first, end := v.pruned, len(v.chain.landed) // in the order of all transactions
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
	for i--; i >= 0 && history[i].order >= first && len(page) < limit; i-- {
		tx := history[i]
		page = append(page, signatureInfo{v.unixTime(tx.height), v.commitment(tx), tx.err(), nil, tx.signature, slotOf(tx.height)})
	}
	return page, nil
}

func (v view) getTransaction(p params) (any, *rpcError) {
	var signature string
	o, height, err := v.read(p, &signature)
	switch {
	case err != nil:
		return nil, err
	case !isBase58(signature, 64):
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
	result := object{
		"slot": slotOf(tx.height), "blockTime": v.unixTime(tx.height), "meta": tx.meta(),
		"transaction": object{"signatures": []string{signature}, "message": tx.message()},
	}
	if tx.version != legacy {
		result["version"] = tx.version
	} else if supported != nil {
		result["version"] = "legacy"
	}
	return result, nil
}

// err is nil, or says that the instruction that failed found too little money.
func (tx *transaction) err() object {
	if tx.failedAt < 0 {
		return nil
	}
	instruction := tx.failedAt
	for _, m := range tx.moves {
		if m.create {
			instruction++
		}
	}
	return object{"InstructionError": []any{instruction, object{"Custom": 1}}}
}

func (tx *transaction) status() object {
	if err := tx.err(); err != nil {
		return object{"Err": err}
	}
	return object{"Ok": nil}
}

func (tx *transaction) meta() object {
	var pre, post []uint64
	preTokens, postTokens := []tokenBalance{}, []tokenBalance{}
	for i, k := range tx.keys {
		pre, post = append(pre, k.pre.lamports), append(post, k.post.lamports)
		preTokens, postTokens = k.appendTokens(preTokens, i, k.pre), k.appendTokens(postTokens, i, k.post)
	}
	none := []string{}
	return object{
		"err": tx.err(), "status": tx.status(), "fee": networkFee, "computeUnitsConsumed": 150 * len(tx.moves),
		"preBalances": pre, "postBalances": post, "preTokenBalances": preTokens, "postTokenBalances": postTokens,
		"loadedAddresses":   object{"readonly": none, "writable": none},
		"innerInstructions": none, "logMessages": none, "rewards": none,
	}
}

type tokenBalance struct {
	AccountIndex int      `json:"accountIndex"`
	Mint         string   `json:"mint"`
	Owner        string   `json:"owner"`
	ProgramID    string   `json:"programId"`
	Amount       uiAmount `json:"uiTokenAmount"`
}

// appendTokens adds the account's entry, if it is a token account that exists with balance b.
func (a *account) appendTokens(list []tokenBalance, index int, b balance) []tokenBalance {
	if a.mint == native || b.lamports == 0 {
		return list
	}
	return append(list, tokenBalance{index, a.mint.address, a.owner, a.mint.program, tokenAmount(a.mint, b.tokens)})
}

type uiAmount struct {
	Amount   string   `json:"amount"`
	Decimals int32    `json:"decimals"`
	Float    *float64 `json:"uiAmount"` // null for zero
	String   string   `json:"uiAmountString"`
}

func tokenAmount(m *mint, units uint64) uiAmount {
	a := uiAmount{Amount: strconv.FormatUint(units, 10), Decimals: m.decimals, String: m.whole(units).String()}
	if units > 0 {
		a.Float = new(m.float(units))
	}
	return a
}

type instruction struct {
	Accounts    []int  `json:"accounts"`
	Data        string `json:"data"`
	Program     int    `json:"programIdIndex"`
	StackHeight *int   `json:"stackHeight"`
}

func (tx *transaction) message() object {
	keys := make([]string, len(tx.keys))
	for i, k := range tx.keys {
		keys[i] = k.address
	}
	message := object{
		"accountKeys": keys, "recentBlockhash": blockhash(tx.blockhash), "instructions": tx.instructions(),
		"header": object{"numRequiredSignatures": 1, "numReadonlySignedAccounts": 0, "numReadonlyUnsignedAccounts": tx.readonly},
	}
	if tx.version == 0 {
		message["addressTableLookups"] = []string{}
	}
	return message
}

func (tx *transaction) instructions() []instruction {
	var list []instruction
	add := func(program string, data []byte, addresses ...string) {
		in := instruction{Program: tx.index(program), Data: base58.Encode(data)}
		for _, address := range addresses {
			in.Accounts = append(in.Accounts, tx.index(address))
		}
		list = append(list, in)
	}
	for _, m := range tx.moves {
		if token := m.to.mint; m.create {
			add(associatedProgram, nil, tx.signer.address, m.to.address, m.to.owner, token.address, systemProgram, token.program)
		}
	}
	for _, m := range tx.moves {
		if token := m.to.mint; token == native {
			transfer := binary.LittleEndian.AppendUint64([]byte{2, 0, 0, 0}, m.units)
			add(systemProgram, transfer, m.from.address, m.to.address)
		} else {
			transferChecked := append(binary.LittleEndian.AppendUint64([]byte{12}, m.units), byte(token.decimals))
			add(token.program, transferChecked, m.from.address, token.address, m.to.address, m.from.owner)
		}
	}
	return list
}

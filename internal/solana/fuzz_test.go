package solana_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/payonce/payonce/internal/solana"
)

// fuzzSignature returns the n-th valid signature: 63 zero bytes and one more.
func fuzzSignature(n int) string { return strings.Repeat("1", 63) + "23456789"[n:n+1] }

// fuzzNode answers each call with the result that answer gives for it.
func fuzzNode(answer func(method string, params []any) string) solana.Node {
	return func(_ context.Context, request []byte, read func([]byte) error) error {
		var call struct {
			Method string
			Params []any
		}
		if err := json.Unmarshal(request, &call); err != nil {
			return err
		}
		return read([]byte(`{"jsonrpc":"2.0","id":1,"result":` + answer(call.Method, call.Params) + `}`))
	}
}

func fuzzTransaction(signature, meta string) string {
	return `{"meta":{` + meta + `},"transaction":{"signatures":["` + signature +
		`"],"message":{"accountKeys":["wallet","alice"],"header":{"numRequiredSignatures":1}}}}`
}

const fuzzPaysAlice = `"err":null,"preBalances":[9,0],"postBalances":[2,5]`

// A transaction is read only if it shows its error, and its changes are the sums of its balances.
func FuzzTransaction(f *testing.F) {
	signature := fuzzSignature(0)
	balance := func(owner, amount string) string {
		return `{"mint":"usdc","owner":"` + owner + `","uiTokenAmount":{"amount":"` + amount + `"}}`
	}
	for _, meta := range []string{
		fuzzPaysAlice, `"err":{"InstructionError":[0,"Custom"]}`, `"preBalances":[9,0],"postBalances":[2,5]`, `"err":null,"preBalances":[9],"postBalances":[2,5]`,
		`"err":null,"preBalances":[18446744073709551615,0,0],"postBalances":[0,0,18446744073709551615],"loadedAddresses":{"writable":["bob"]}`,
		fuzzPaysAlice + `,"preTokenBalances":[` + balance("wallet", "9") + `],"postTokenBalances":[` + balance("alice", "4") + `,` + balance("alice", "5") + `]`,
		fuzzPaysAlice + `,"preTokenBalances":[` + balance("", "9") + `],"postTokenBalances":[` + balance("", "9") + `]`,
		fuzzPaysAlice + `,"preTokenBalances":[],"postTokenBalances":[` + balance("alice", "-1") + `]`,
	} {
		f.Add(fuzzTransaction(signature, meta))
	}
	for _, result := range []string{"null", "{}", "[]", `{"meta":null}`, fuzzTransaction(fuzzSignature(1), fuzzPaysAlice)} {
		f.Add(result)
	}

	f.Fuzz(func(t *testing.T, result string) {
		tx, err := fuzzNode(func(string, []any) string { return result }).Transaction(t.Context(), signature)
		if err != nil || tx == nil || !json.Valid([]byte(result)) {
			return
		}
		type tokens []struct {
			Mint, Owner   string
			UITokenAmount struct{ Amount string }
		}
		var shown struct {
			Meta struct {
				Err                                 json.RawMessage
				PreBalances, PostBalances           []uint64
				PreTokenBalances, PostTokenBalances tokens
			}
			Transaction struct{ Signatures []string }
		}
		meta := &shown.Meta
		if err := json.Unmarshal([]byte(result), &shown); err != nil || meta.Err == nil || tx.Failed != (string(meta.Err) != "null") ||
			!slices.Contains(shown.Transaction.Signatures, signature) || len(tx.Signers) == 0 || tx.Failed && len(tx.Changes) > 0 {
			t.Fatalf("read as %+v: %v", tx, err)
		}
		if tx.Failed {
			return
		}

		// What is left once every balance is taken from the changes must be nothing.
		left := map[[2]string]*big.Int{}
		add := func(owner, mint string, sign int64, amount string) {
			if mint == solana.Native {
				owner = ""
			}
			n, _ := new(big.Int).SetString(amount, 10)
			n.Mul(n, big.NewInt(sign))
			if sum := left[[2]string{owner, mint}]; sum != nil {
				n.Add(n, sum)
			}
			left[[2]string{owner, mint}] = n
		}
		for _, c := range tx.Changes {
			add(c.Owner, c.Mint, 1, tx.Received(c.Owner, c.Mint).String())
		}
		for sign, list := range map[int64][]uint64{1: meta.PreBalances, -1: meta.PostBalances} {
			for _, lamports := range list {
				add("", solana.Native, sign, fmt.Sprint(lamports))
			}
		}
		for sign, list := range map[int64]tokens{1: meta.PreTokenBalances, -1: meta.PostTokenBalances} {
			for _, b := range list {
				if add(b.Owner, b.Mint, sign, b.UITokenAmount.Amount); b.Owner == "" && !tx.Obscure() {
					t.Fatalf("an account with no owner is overlooked: %+v", tx)
				}
			}
		}
		for asset, units := range left {
			if units.Sign() != 0 {
				t.Fatalf("the changes of %q are off by %v: %+v", asset, units, tx)
			}
		}
	})
}

// A search that succeeds has found all that the node listed, and has seen back to its first slot.
func FuzzSignatureList(f *testing.F) {
	const after = 100
	item := func(n, slot int, err string) string {
		return fmt.Sprintf(`{"signature":%q,"slot":%d,"err":%s}`, fuzzSignature(n), slot, err)
	}
	newer, older := "["+item(0, 130, "null")+","+item(1, 120, `"failed"`)+"]", "["+item(2, 110, "null")+","+item(3, after, "null")+"]"
	for _, pages := range [][2]string{
		{newer, older}, {older, newer}, {newer, newer}, {newer, "[]"}, {newer, "null"}, {"[]", ""}, {"[null]", older}, {`[{"slot":1}]`, "{}"},
		{"[" + item(0, 110, "null") + "]", "[" + item(1, 120, "null") + "]"},
		{"[" + item(0, after, "null") + "," + item(1, 120, "null") + "]", "[]"},
	} {
		f.Add(pages[0], pages[1], uint64(0))
		f.Add(pages[0], pages[1], uint64(after+1))
	}

	f.Fuzz(func(t *testing.T, first, second string, firstBlock uint64) {
		pages, served := []string{first, second, "[]"}, 0
		node := fuzzNode(func(method string, params []any) string {
			switch method {
			case "getSignaturesForAddress":
				served++
				return pages[served-1]
			case "getTransaction":
				return fuzzTransaction(params[0].(string), fuzzPaysAlice)
			}
			return fmt.Sprint(firstBlock)
		})
		search := solana.Search{After: after, Ignore: func(string) (bool, error) { return false, nil }}
		found, err := solana.NewHistory(node, "wallet").Find(t.Context(), search)
		if err != nil {
			return
		}

		var got, want []string
		for _, tx := range slices.Backward(found) {
			got = append(got, tx.Signature)
		}
		reached := firstBlock <= after
		for _, page := range pages[:served] {
			var listed []struct {
				Signature string
				Slot      uint64
				Err       json.RawMessage
			}
			if !json.Valid([]byte(page)) {
				return // it has added fields to the reply around it
			}
			if err := json.Unmarshal([]byte(page), &listed); err != nil || listed == nil {
				t.Fatalf("%s was taken for a list", page)
			}
			for _, e := range listed {
				if reached = reached || e.Slot <= after; e.Slot > after && (e.Err == nil || string(e.Err) == "null") {
					want = append(want, e.Signature)
				}
			}
		}
		if !reached || !slices.Equal(got, want) {
			t.Fatalf("found %q, and the node listed %q; it reached back: %v", got, want, reached)
		}
	})
}

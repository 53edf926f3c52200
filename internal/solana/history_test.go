package solana

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// A ledger is a node with one transaction in each of the slots 1001 to tip.
type ledger struct {
	tip, first uint64 // first is the oldest slot held
	behind     func(page int) uint64
	onCall     func(method string)
	calls      map[string]int
}

func (l *ledger) history() *History {
	l.calls = map[string]int{}
	return NewHistory(func(_ context.Context, request []byte, read func([]byte) error) error {
		var r struct {
			Method string
			Params []json.RawMessage
		}
		if err := json.Unmarshal(request, &r); err != nil {
			return err
		}
		if l.calls[r.Method]++; l.onCall != nil {
			l.onCall(r.Method)
		}
		switch r.Method {
		case "getFirstAvailableBlock":
			return read(fmt.Appendf(nil, `{"result":%d}`, l.first))
		case "getTransaction":
			return read([]byte(strings.Replace(paymentReply, `"sig"`, string(r.Params[0]), 1)))
		}
		var o options
		if err := json.Unmarshal(r.Params[1], &o); err != nil {
			return err
		}
		return read([]byte(l.page(o)))
	}, "wallet")
}

func (l *ledger) page(o options) string {
	slot := l.tip
	if l.behind != nil {
		slot -= l.behind(l.calls["getSignaturesForAddress"])
	}
	if slot < o.MinContextSlot {
		return `{"error":{"code":-32016,"message":"Minimum context slot has not been reached"}}`
	}
	var entries []string
	for listing := o.Before == ""; slot > 1000 && slot >= l.first && len(entries) < o.Limit; slot-- {
		if signature := signatureOf(int(slot)); listing {
			entries = append(entries, fmt.Sprintf(`{"signature":%q,"slot":%d,"err":null}`, signature, slot))
		} else {
			listing = signature == o.Before // an older node gives an empty list for one that it does not know
		}
	}
	return `{"result":[` + strings.Join(entries, ",") + `]}`
}

func since(slot uint64) Search {
	return Search{After: slot, Ignore: func(string) (bool, error) { return false, nil }}
}

func wantSlots(t *testing.T, h *History, after, upTo uint64) {
	t.Helper()
	txs, err := h.Find(t.Context(), since(after))
	var got, want []string
	for _, tx := range txs {
		got = append(got, tx.Signature)
	}
	for slot := after + 1; slot <= upTo; slot++ {
		want = append(want, signatureOf(int(slot)))
	}
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("after %d: %d transactions, want %d; %v", after, len(got), len(want), err)
	}
}

func TestSearchesShareWhatTheyRead(t *testing.T) {
	l := &ledger{tip: 2300}
	h := l.history()
	wantSlots(t, h, 2290, 2300)
	wantSlots(t, h, 1100, 2300) // further back, over several pages
	l.tip = 2400
	wantSlots(t, h, 2350, 2400)
	wantSlots(t, h, 1000, 2400) // to the end of the list
	if n := l.calls["getTransaction"]; n != 1400 {
		t.Errorf("1400 transactions took %d reads", n)
	}
}

func TestOnlyWhatIsStillSearchedIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &ledger{tip: 1100}
		h := l.history()
		for hour := range uint64(24) {
			wantSlots(t, h, 1000+100*(hour/8), l.tip) // each record stays in doubt for eight hours
			time.Sleep(time.Hour)
			l.tip += 20
		}
		if n := l.calls["getTransaction"]; n != 560 || len(h.entries) != 360 {
			t.Errorf("560 transactions took %d reads, and %d are kept for the last 360", n, len(h.entries))
		}
	})
}

func TestPrunedHistoryIsAGapOnlyForThoseWhoNeedIt(t *testing.T) {
	l := &ledger{tip: 1100}
	h := l.history()
	wantSlots(t, h, 1050, 1100)
	l.tip, l.first = 1300, 1200
	if _, err := h.Find(t.Context(), since(1050)); !errors.Is(err, ErrGap) {
		t.Fatal(err)
	}
	wantSlots(t, h, 1250, 1300)
	if _, err := h.Find(t.Context(), since(1150)); !errors.Is(err, ErrGap) {
		t.Fatal(err)
	}
}

// The list comes from a pruned node, and the next answer from one that has all history.
func TestAListThatEndedOnceIsNoProof(t *testing.T) {
	for _, earlier := range []bool{false, true} {
		l := &ledger{tip: 1100, first: 1090}
		l.onCall = func(method string) {
			if method == "getFirstAvailableBlock" {
				l.first = 0
			}
		}
		h, s := l.history(), since(1050)
		if earlier { // a search that proves nothing, and leaves the hole in the cache
			_, _ = h.Find(t.Context(), s)
		}
		s.Reach = 1100
		if txs, err := h.Find(t.Context(), s); err != nil || len(txs) != 50 {
			t.Errorf("%d of 50 transactions, and %v", len(txs), err)
		}
	}
}

func TestALaggingNodeCannotCutTheListShort(t *testing.T) {
	for lagging := 1; lagging <= 2; lagging++ {
		l := &ledger{tip: 1300, behind: func(page int) uint64 {
			if page == lagging {
				return 200
			}
			return 0
		}}
		h, s := l.history(), since(1010)
		s.Reach = 1290
		if txs, err := h.Find(t.Context(), s); err == nil {
			t.Errorf("with page %d from a lagging node, %d transactions pass for all", lagging, len(txs))
		}
		wantSlots(t, h, 1010, 1300)
	}
}

func TestAListOfNoUseIsAnError(t *testing.T) {
	one := fmt.Sprintf(`{"signature":%q,"slot":50,"err":null}`, signatureOf(1))
	for _, result := range []string{`null`, `[null]`, `[{"signature":"x","slot":5,"err":null}]`, `{}`, "[" + one + "]" /* for every page */} {
		if txs, err := NewHistory(answering(`{"result":`+result+`}`), "wallet").Find(t.Context(), since(10)); err == nil {
			t.Errorf("%s is read as %v", result, txs)
		}
	}
}

//go:build unix

package growth

import (
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/fakeapi"
	"github.com/payonce/payonce/sandbox"
)

func TestCalls(t *testing.T) {
	command := buildCommand(t)
	inWorlds(t, sizes(t, 10, 1000, 100_000), func(w *world) {
		w.payroll() // This gives the journal and the wallet their size.
		w.wholeJournal(command)
		w.knotCalls(command)
		w.manyAssets()
		w.finrockCalls(command)
		w.transportCalls()
	})
}

func (w *world) preview(batch []payonce.TransferRequest) {
	plan, err := w.knot(w.box).Preview(w.Context(), batch)
	w.must(err)
	w.must(plan.Err())
}

const (
	// rowReads is how often a batch may read a row's own record: for its search, for its turn, and to pay it.
	rowReads = 3
	// searchReads is how many of the wallet's newest transactions a search may ask the journal about.
	searchReads = 10
)

// previewReads returns how often Preview may read the journal for each row: twice, and
// once for each of the wallet's transactions, unless there are over 50 of those to a row.
func previewReads(rows, walletTransactions int) float64 {
	return 2 + min(50, float64(walletTransactions)/float64(rows))
}

func (w *world) transferAll(batch []payonce.TransferRequest) {
	_, err := w.knot(w.box).TransferAll(w.Context(), batch, nil)
	w.must(err)
}

// count returns how many of the entries have the outcome.
func (w *world) count(outcome payonce.Outcome, entries iter.Seq2[*payonce.Entry, error]) (n int) {
	for entry, err := range entries {
		if w.must(err); entry.Outcome == outcome {
			n++
		}
	}
	return n
}

func (w *world) payroll() {
	batch := payouts("payroll", w.size)
	w.wantReads(previewReads(w.size, 1), w.measure("Preview", w.size, func() { w.preview(batch) }))
	w.wantReads(rowReads+searchReads, w.measure("TransferAll", w.size, func() { w.transferAll(batch) }))
	w.wantReads(1, w.measure("Preview, already paid", w.size, func() { w.preview(batch) }))
	w.wantReads(rowReads, w.measure("TransferAll, already paid", w.size, func() { w.transferAll(batch) }))
	w.want("payments", len(w.box.Payments()), w.size)
}

func (w *world) wholeJournal(command string) {
	ctx := w.Context()
	w.measure("Open", 1, w.reopen)
	w.measure("List", w.size, func() {
		w.want("paid entries", w.count(payonce.Succeeded, payonce.List(ctx, w.journal, payonce.Filter{})), w.size)
	})
	w.measureEach("Lookup", w.sample(), func(i int) error {
		_, err := payonce.Lookup(ctx, w.journal, payonce.Record{Kind: "payroll", ID: strconv.Itoa(i * w.size / w.sample())})
		return err
	})
	w.wantReads(0, w.measure("Reconcile", w.size, func() {
		found, err := w.knot(w.box).Reconcile(ctx, time.Time{})
		w.must(err)
		w.want("differences", len(found.Unclaimed)+len(found.Missing), 0)
	}))
	w.want("lines", w.measureCommand(command, "list", w.size, "list --all --json"), w.size)
	w.measureCommand(command, "show", 1, "show payroll-7")
	w.measureCommand(command, "reconcile", w.size, "reconcile --since all")
}

func (w *world) knotCalls(command string) {
	ctx := w.Context()
	n := w.sample()
	paidBefore := len(w.box.Payments())
	knot := w.knot(w.box)

	// These go to the payroll's first recipients, whose payments are now the oldest in the wallet.
	again := payouts("payroll", n)
	w.wantReads(2+searchReads, w.measureEach("Transfer", n, func(i int) error {
		again[i].Record.Kind = "again"
		_, err := knot.Transfer(ctx, again[i])
		return err
	}))

	checked := payouts("checked", n)
	swept := payouts("swept", n)
	w.leaveInDoubt(append(payouts("command", 1), append(checked, swept...)...), func(int) bool { return true })
	w.awaitFinality()
	w.measureCommand(command, "check", 1, "check command-0")
	w.measureEach("Check", n, func(i int) error {
		_, err := knot.Check(ctx, checked[i].Record)
		return err
	})
	w.measure("CheckAll", n, func() {
		w.want("paid entries", w.count(payonce.Succeeded, knot.CheckAll(ctx, payonce.Filter{})), n)
	})

	byHand := payouts("manual", n+1)
	signatures := make([]string, len(byHand))
	for i, req := range byHand {
		signatures[i] = w.box.Solana.Pay(req.To, req.Mint, req.Amount)
	}
	w.awaitFinality()
	w.measureEach("Import", n, func(i int) error {
		_, err := knot.Import(ctx, byHand[i], payonce.Resolution{Outcome: payonce.Succeeded, Reference: signatures[i], By: "ann", Why: "paid by hand"})
		return err
	})
	if _, err := knot.Transfer(ctx, byHand[n]); !errors.Is(err, payonce.ErrBlocked) {
		w.Fatalf("the record is not held: %v", err)
	}
	w.measureCommand(command, "resolve", 1, fmt.Sprintf("resolve manual-%d --paid %s --by ann --why paid --yes", n, signatures[n]))
	w.want("payments", len(w.box.Payments())-paidBefore, 4*n+2)
}

// manyAssets pays a batch in which every other row has a new token.
func (w *world) manyAssets() {
	paidBefore := len(w.box.Payments())
	batch := payouts("assets", w.sample())
	for i := range batch {
		batch[i].Mint = sandbox.Address("mint-" + strconv.Itoa(i/2))
		w.box.Knot.SetBalance(batch[i].Mint, decimal.NewFromInt(1000))
	}
	w.awaitFinality()
	funding := 1 + len(batch) // Each row has set a balance.
	w.wantReads(previewReads(len(batch), paidBefore+funding), w.measure("Preview, many assets", len(batch), func() { w.preview(batch) }))
	w.wantReads(rowReads+searchReads, w.measure("TransferAll, many assets", len(batch), func() { w.transferAll(batch) }))
	w.want("payments", len(w.box.Payments())-paidBefore, len(batch))
}

func (w *world) finrockCalls(command string) {
	ctx := w.Context()
	n := w.sample()
	finrock, err := payonce.NewFinrock(payonce.FinrockConfig{
		BaseURL: w.box.Finrock.URL, APIKey: w.box.Finrock.APIKey, Token: w.box.Finrock.Token, HTTPTransport: w.box, Journal: w.journal,
	})
	w.must(err)
	// create measures n new transactions, and then gives them their last status.
	create := func(kind string, status payonce.Status) (ids []string) {
		ids = make([]string, n)
		call := func(i int) error {
			tx, err := finrock.CreateTransaction(ctx, payonce.TransactionRequest{
				Record: payonce.Record{Kind: kind, ID: strconv.Itoa(i)}, Asset: "USDT_ETH", Amount: decimal.NewFromInt(100), Destination: "0xa11ce",
			})
			if err == nil {
				ids[i] = tx.ID
				w.box.Finrock.SetStatus(tx.ID, string(status))
			}
			return err
		}
		if kind == "waited" {
			w.wantReads(1, w.measureEach("CreateTransaction", n, call))
		} else {
			w.each(n, call)
		}
		return ids
	}

	waited := create("waited", payonce.StatusSuccess)
	w.measureEach("Wait", n, func(i int) error {
		_, err := finrock.Wait(ctx, waited[i])
		return err
	})

	var events []*http.Request
	for _, id := range create("failed", payonce.StatusFailed) {
		body := `{"id":"` + id + `"}`
		event := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
		event.Header.Set("X-Signature", w.box.Finrock.SignWebhook([]byte(body)))
		events = append(events, event)
	}
	webhook := finrock.Webhook(w.box.Finrock.WebhookKey(), nil)
	w.measureEach("Webhook", n, func(i int) error {
		reply := httptest.NewRecorder()
		if webhook.ServeHTTP(reply, events[i]); reply.Code != http.StatusOK {
			return fmt.Errorf("the webhook answered %d", reply.Code)
		}
		return nil
	})
	w.measureCommand(command, "close", 1, "close failed-0 --by ann --why refunded")
	w.measureEach("CloseRecord", n-1, func(i int) error {
		_, err := payonce.CloseRecord(ctx, w.journal, payonce.Record{Kind: "failed", ID: strconv.Itoa(i + 1)}, "ann", "refunded")
		return err
	})

	create("followed", payonce.StatusSuccess)
	w.want("lines", w.measureCommand(command, "check --all", n, "check --all --json"), n)
}

func (w *world) transportCalls() {
	api := fakeapi.Stripe()
	client := &http.Client{Transport: &payonce.Transport{
		Base: api, Style: payonce.Style{Header: "Idempotency-Key"}, Journal: w.journal, Pays: func(*http.Request) bool { return true },
	}}
	w.wantReads(1, w.measureEach("Transport", w.sample(), func(i int) error {
		ctx := payonce.WithRecord(w.Context(), payonce.Record{Kind: "refund", ID: strconv.Itoa(i)})
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, api.URL, strings.NewReader("amount=25"))
		if err != nil {
			return err
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}))
	w.want("payments", len(api.Payments()), w.sample())
}

// Each payment to a recipient is compared with the earlier ones, so these jobs grow with the square of their size.
func TestOneRecipient(t *testing.T) {
	inWorlds(t, sizes(t, 10, 100, 1000), func(w *world) {
		equal := payouts("equal", w.size)
		unequal := payouts("unequal", w.size)
		for i := range w.size {
			equal[i].To = sandbox.Address("alice")
			unequal[i].To = sandbox.Address("bob")
			unequal[i].Amount = decimal.NewFromInt(int64(1000 + i))
		}
		w.wantReads(2, w.measure("Preview, one recipient", w.size, func() { w.preview(equal) }))
		w.wantReads(float64(w.size)/2+rowReads, w.measure("TransferAll, one recipient", w.size, func() { w.transferAll(equal) }))
		w.wantReads(rowReads+1, w.measure("TransferAll, one recipient, other amounts", w.size, func() { w.transferAll(unequal) }))
		w.want("payments", len(w.box.Payments()), 2*w.size)

		for i := range equal {
			equal[i].Record.Kind = "next"
		}
		w.wantReads(3, w.measure("Preview, one recipient who has been paid", w.size, func() { w.preview(equal) }))
	})
}

// A proof of absence waits for minutes, so it runs on a simulated clock. It adds up all that the wallet has done since the send.
func TestProofs(t *testing.T) {
	for _, size := range sizes(t, 10, 1000, 10_000) {
		synctest.Test(t, func(t *testing.T) {
			w := &world{T: t, store: "memory", size: size, journal: &countingJournal{Journal: payonce.NewMemoryJournal()}}
			w.blockTime = 400 * time.Millisecond
			w.box = sandbox.New(sandbox.NoLimits(), sandbox.BlockTime(w.blockTime))
			w.leaveInDoubt(payouts("doubt", size), func(row int) bool { return row%2 == 0 })
			time.Sleep(time.Hour)
			w.measure("CheckAll, half of them unpaid", size, func() {
				w.want("unpaid entries", w.count(payonce.NotExecuted, w.knot(w.box).CheckAll(w.Context(), payonce.Filter{})), size/2)
			})
			w.want("payments", len(w.box.Payments()), size-size/2)
		})
	}
}

func TestABatchOverTheLimit(t *testing.T) {
	w := &world{T: t, store: "memory", size: 250_001, journal: &countingJournal{Journal: payonce.NewMemoryJournal()}}
	w.box = sandbox.New()
	knot := w.knot(w.box)
	batch := make([]payonce.TransferRequest, w.size)
	refusal := w.measure("refusing a batch", 1, func() {
		_, previewErr := knot.Preview(w.Context(), batch)
		_, transferErr := knot.TransferAll(w.Context(), batch, nil)
		if !errors.Is(previewErr, payonce.ErrInvalid) || !errors.Is(transferErr, payonce.ErrInvalid) {
			t.Errorf("got %v and %v, want ErrInvalid", previewErr, transferErr)
		}
	})
	if requests := len(w.box.Knot.Requests()); requests > 0 || refusal.reads > 0 || refusal.nodeCalls > 0 || refusal.kilobytes > 100 {
		t.Errorf("the refusals took %d requests, and %+v", requests, refusal)
	}
}

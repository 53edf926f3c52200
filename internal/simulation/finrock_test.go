package simulation

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/payonce/payonce"
)

// This file is the mode in which a Finrock client pays.

// runFinrockTask creates a transaction and waits for it. It asks for a re-issue
// whenever the wait ends badly, which is too often: the client must refuse those that are unsafe.
func (w *world) runFinrockTask(ctx context.Context, p *process, tk task, req payonce.TransactionRequest) error {
	var tx *payonce.Transaction
	call := func(f func(context.Context) (*payonce.Transaction, error)) error {
		return w.observe(ctx, p, tk, func(ctx context.Context, r *report) error {
			got, err := f(ctx)
			if got != nil {
				tx = got
				r.reference = got.ID
				w.noteTransaction(tk.payout, got.ID)
			}
			if got != nil && tk.action != wait { // Wait returns nil only for a payment.
				r.outcome = got.Status.Outcome()
			}
			return err
		})
	}
	waitFor := func(id string) error {
		tk.action = wait
		return call(func(ctx context.Context) (*payonce.Transaction, error) {
			ctx, stop := context.WithTimeout(ctx, tk.timeout/4)
			defer stop()
			return p.finrock.Wait(ctx, id)
		})
	}
	if known := w.transactionsOf(tk.payout); tk.keptAnID && len(known) > 0 {
		return waitFor(known[0])
	}

	err := call(func(ctx context.Context) (*payonce.Transaction, error) { return p.finrock.CreateTransaction(ctx, req) })
	if err == nil {
		err = waitFor(tx.ID)
	}
	if err != nil && tx != nil && !tk.neverReissues {
		tk.action = pay
		_ = call(func(ctx context.Context) (*payonce.Transaction, error) { return p.finrock.Reissue(ctx, tx.ID, req) })
	}
	return err
}

func (w *world) noteTransaction(po *payout, id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(po.transactions, id) {
		po.transactions = append(po.transactions, id)
	}
}

func (w *world) transactionsOf(po *payout) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(po.transactions)
}

// reviveTransactions pays some failed transactions after all. It runs between phases, and only
// for records that have nothing else on its way: no client could keep those from being paid twice.
func (w *world) reviveTransactions() {
	time.Sleep(15 * time.Minute)
	for _, po := range w.payouts {
		known := w.transactionsOf(po)
		outcome := w.entry(po).Outcome
		isUnpaid := outcome == payonce.Failed || outcome == payonce.NotExecuted
		isRevived := slices.ContainsFunc(known, func(id string) bool { return !w.revivedAt[id].IsZero() })
		if len(known) == 0 || !isUnpaid || isRevived || !w.random.chance(0.5) {
			continue
		}
		id := pick(w.random, known...)
		w.log("Finrock revives %s of payout-%s", id, po.id)
		w.revivedAt[id] = time.Now()
		w.box.Finrock.SetStatus(id, "Success")
		po.losesRead.Store(w.random.chance(0.3))
	}
	time.Sleep(time.Second)
}

// noteRead notes in a call's report whether a read from Finrock got a whole answer.
func noteRead(req *http.Request, resp *http.Response, err error) (*http.Response, error) {
	if req.Method != http.MethodGet {
		return resp, err
	}
	var body []byte
	if err == nil {
		body, err = io.ReadAll(resp.Body)
		err = errors.Join(err, resp.Body.Close())
		resp.Body = io.NopCloser(bytes.NewReader(body))
	}
	if err != nil || resp.StatusCode != http.StatusOK {
		reportOf(req.Context()).readFailed = true
	}
	if err != nil {
		return nil, err
	}
	return resp, nil
}

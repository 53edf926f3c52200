package simulation

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// settle stops the faults and calls again, as a job queue would. It returns
// the records that needed a person.
func (w *world) settle() (left []*payout) {
	w.background.Wait()
	w.mu.Lock()
	w.faultsStopped = true
	w.settledFrom = len(w.sends)
	w.mu.Unlock()
	if w.lowFunds {
		w.topUp(4 * len(w.payouts))
	}
	p := w.start(payonce.RetryPolicy{}, nil) // With no limits, nothing waits for another day.
	pending := slices.Clone(w.payouts)
	lastErr := map[*payout]error{}
	for round := 0; round < 12 && len(pending) > 0; round++ {
		time.Sleep(time.Minute)
		var wg sync.WaitGroup
		errs := make([]error, len(pending))
		for i, po := range pending {
			wg.Go(func() { errs[i] = w.runTask(p, task{worker: -1, payout: po, action: pay, timeout: time.Hour}) })
		}
		wg.Wait()
		for i, po := range pending {
			lastErr[po] = errs[i]
		}
		pending = slices.DeleteFunc(pending, func(po *payout) bool { return w.isOver(po, lastErr[po]) })
		for _, po := range pending {
			if w.resolveFromLedger(p, po) && !slices.Contains(left, po) {
				left = append(left, po)
			}
		}
	}
	for _, po := range pending {
		if !w.needsPerson(po, lastErr[po]) {
			w.fail("unsettled: %v", lastErr[po])
		}
	}
	return append(left, pending...)
}

// isOver reports whether a job has nothing left to do after this result. The audit decides whether a short payment is a fault.
func (w *world) isOver(po *payout, err error) bool {
	if errors.Is(err, payonce.ErrCancelled) {
		return po.cancelAsked.Load()
	}
	isRevived := po.cancelAsked.Load() && errors.Is(err, payonce.ErrDisputed)
	return err == nil || errors.Is(err, payonce.ErrShortPaid) || isRevived
}

// needsPerson reports whether the design leaves this record to a person.
func (w *world) needsPerson(po *payout, err error) bool {
	entry, lookupErr := payonce.Lookup(w.t.Context(), w.journal, payonce.Record{Kind: "payout", ID: po.id})
	switch {
	case w.mode == chain && w.prunedForGood && errors.Is(err, payonce.ErrBlocked):
		return true
	case lookupErr != nil || !errors.Is(err, payonce.ErrOutcomeUnknown):
		return false
	case w.mode == chain:
		return entry.NeedsPerson && (po.trade || w.prunedForGood)
	case w.mode == transport:
		return w.other.leavesToPerson(entry)
	case w.mode == trust: // The key is too old to send, or the API has kept only an error under it.
		return time.Since(entry.Created) >= 23*time.Hour || slices.ContainsFunc(w.box.Knot.Requests(), func(r sandbox.Request) bool {
			return r.Key == entry.Key && r.Status >= 400 && r.Status != 409 && r.Fault != sandbox.RateLimited
		})
	}
	return false
}

// wasPaidLate reports whether a payout's payment came so long after its send that it could have been a later send's.
func (w *world) wasPaidLate(po *payout) bool {
	return slices.ContainsFunc(w.ledger(), func(p *payment) bool {
		if p.payout != po || p.send == nil || p.send.commit == nil {
			return false
		}
		return p.Time.Sub(p.send.commit.time) > 2*time.Minute
	})
}

// resolveFromLedger plays a person who knows the ledger. It resolves a record that needs one, but only
// if it was paid late or the journal has forgotten a send to its recipient, and reports whether it did.
func (w *world) resolveFromLedger(p *process, po *payout) bool {
	isForgotten := slices.ContainsFunc(w.sends, func(s *send) bool { return s.call.payout.to == po.to && !s.forgotten.IsZero() })
	isLate := !w.prunedForGood && w.wasPaidLate(po)
	if !isForgotten && !isLate {
		return false
	}
	if entry := w.entry(po); entry.Outcome != payonce.Unknown || !entry.NeedsPerson {
		return false
	}
	strangers := w.box.Solana.Send(sandbox.Address("stranger"), po.address, sandboxMint(po.mint), po.amount)
	time.Sleep(15 * time.Minute) // By then a slow request has paid or never will, so the ledger is the whole truth.

	// If a twin has taken the record's payment, the record takes one that its payer no longer needs.
	var own, spare, twins string
	for _, payment := range w.ledger() {
		_, err := payonce.LookupReference(w.t.Context(), w.journal, payment.Reference)
		switch {
		case err == nil || !payment.payout.isTwinOf(po):
		case payment.payout == po:
			own = payment.Reference
		case w.entry(payment.payout).Outcome == payonce.Succeeded:
			spare = payment.Reference
		default:
			twins = payment.Reference
		}
	}
	resolveWith := func(signature string) error {
		r := payonce.Resolution{Outcome: payonce.Succeeded, Reference: signature, By: "simulation", Why: "the ledger"}
		if signature == "" {
			r.Outcome = payonce.NotExecuted
		}
		return w.runTask(p, task{worker: -1, payout: po, action: resolveTruthfully, timeout: time.Hour, resolution: r})
	}
	if w.seed%4 == 0 { // The person first slips, which the client must catch.
		_ = resolveWith(strangers)
	}
	// A record in doubt is never NotExecuted while an unclaimed payment may be its own. It has to take that one.
	if err := resolveWith(cmp.Or(own, spare)); errors.Is(err, payonce.ErrConflict) && twins != "" && w.entry(po).Outcome == payonce.Unknown {
		_ = resolveWith(twins) // The next round shows whether it worked.
	}
	return true
}

// entry returns what the journal has of a payout, which is NotExecuted if it has nothing.
func (w *world) entry(po *payout) *payonce.Entry {
	entry, err := payonce.Lookup(w.t.Context(), w.journal, payonce.Record{Kind: "payout", ID: po.id})
	if errors.Is(err, payonce.ErrNotFound) {
		return &payonce.Entry{Outcome: payonce.NotExecuted}
	}
	if err != nil {
		w.t.Fatal(err)
	}
	return entry
}

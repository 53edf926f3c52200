package simulation

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// This file checks every report against the ledger. excuses_test.go has the only exceptions.

// A payment is an entry of the ledger, with what the simulation knows about it.
type payment struct {
	sandbox.Payment
	payout *payout // whose key it was made under
	send   *send   // set with SolanaRPC
	slot   uint64  // see [world.slotOf]
}

// delivered returns what the recipient got.
func (p *payment) delivered() decimal.Decimal {
	if p.DivertedTo != "" {
		return decimal.Zero
	}
	return p.Amount
}

// ledger returns the payments that were made for the payouts, oldest first.
func (w *world) ledger() (ledger []*payment) {
	requests := w.box.Knot.Requests()
	for _, paid := range w.payments() {
		if paid.Key == "" {
			continue // It was made outside Knot.
		}
		id, _, _ := strings.Cut(strings.TrimPrefix(paid.Key, "payout-"), "~")
		p := &payment{Payment: paid, payout: w.payouts[slices.IndexFunc(w.payouts, func(po *payout) bool { return po.id == id })]}
		if w.mode == chain {
			p.send = w.sendOf(paid, requests)
		}
		ledger = append(ledger, p)
	}
	return ledger
}

// sendOf returns the send that made a payment. Sends with one key can leave in the same instant, and they arrive in order.
func (w *world) sendOf(paid sandbox.Payment, requests []sandbox.Request) *send {
	i := slices.IndexFunc(requests, func(r sandbox.Request) bool { return r.Signature == paid.Reference && r.Key == paid.Key })
	arrived := requests[i].Time
	before := slices.DeleteFunc(slices.Clone(requests[:i]), func(r sandbox.Request) bool {
		return r.Method != http.MethodPost || r.Key != paid.Key || !r.Time.Equal(arrived)
	})
	sends := slices.DeleteFunc(slices.Clone(w.sends), func(s *send) bool { return s.key != paid.Key || !s.time.Add(w.latency).Equal(arrived) })
	return sends[len(before)]
}

// An audit checks a run once nothing more can land.
type audit struct {
	*world
	payments []*payment
	// takenAt says when a twin's record took a payment, by its signature.
	takenAt map[string]time.Time
}

func (w *world) audit() {
	time.Sleep(time.Hour)
	a := &audit{world: w, payments: w.ledger(), takenAt: map[string]time.Time{}}
	for _, c := range w.claims {
		a.checkClaim(c)
	}
	for i, p := range a.payments {
		for _, earlier := range a.payments[:i] {
			if earlier.payout == p.payout && !a.excusesRepeat(earlier, p) && !a.excusesRepeat(p, earlier) {
				w.fail("paid twice: under %s at %v, and %s at %v", earlier.Key, w.at(earlier.Time), p.Key, w.at(p.Time))
			}
		}
		a.checkAmount(p)
		a.checkLimits(p)
	}
	for _, r := range w.reports {
		switch {
		case r.action == cancel:
			a.checkCancel(r)
		case r.outcome == payonce.Succeeded:
			a.checkPaid(r)
		case r.outcome == payonce.NotExecuted, r.outcome == payonce.Failed:
			a.checkUnpaid(r)
		}
		// With no other fault in the node, the error cannot have repeated.
		if isStuckOnGap(r.err) && !w.badNode && !w.badHistory {
			w.fail("unsettled: one backend's error has left payout-%s to a person: %v", r.payout.id, r.err)
		}
	}
}

// at returns a time as the log of events shows it.
func (w *world) at(t time.Time) time.Duration { return t.Sub(w.began) }

func (a *audit) payment(reference string) *payment {
	if i := slices.IndexFunc(a.payments, func(p *payment) bool { return p.Reference == reference }); i >= 0 {
		return a.payments[i]
	}
	return nil
}

// checkClaim checks that the journal gave a record no other record's payment.
func (a *audit) checkClaim(c claim) {
	p := a.payment(c.signature)
	if p == nil {
		return
	}
	if c.id != "payout-"+p.payout.id {
		if !a.excusesClaim(c, p) {
			a.fail("misreported: %s took the payment of payout-%s at %v", c.id, p.payout.id, a.at(c.time))
			return
		}
		if _, ok := a.takenAt[c.signature]; !ok {
			a.takenAt[c.signature] = c.time
		}
	}
	// A record has one payment, so it now forgets its other sends.
	for _, s := range a.sends {
		other := a.rolledBack() && s != p.send && c.id == "payout-"+s.call.payout.id && !s.time.After(c.time)
		if other && (s.forgotten.IsZero() || s.forgotten.After(c.time)) {
			s.forgotten = c.time
		}
	}
}

// checkAmount checks that a payment was made in full, unless no check before its send could have known.
func (a *audit) checkAmount(p *payment) {
	po := p.payout
	switch {
	case po.trade:
	case p.To != po.address || p.Amount.GreaterThan(po.amount):
		a.fail("paid wrongly: payout-%s made %+v", po.id, p.Payment)
	case !p.Amount.Equal(po.amount) && !a.excusesWithholding(p) && !a.excusesShortPayment(p):
		a.fail("paid short: payout-%s paid %v at %v", po.id, p.Amount, a.at(p.Time))
	case p.DivertedTo != "" && p.send.knownReassigned:
		a.fail("paid wrongly: payout-%s was sent at %v, into an account that was known to have another owner", po.id, a.at(p.send.time))
	}
}

func (a *audit) checkPaid(r *report) {
	po := r.payout
	p := a.payment(r.reference)
	_, taken := a.takenAt[r.reference]
	if p == nil || p.Time.After(r.ended) || p.payout != po && !taken {
		a.fail("misreported: payout-%s was Succeeded at %v with %q, which was not its payment", po.id, a.at(r.ended), r.reference)
		return
	}
	if po.trade || a.mode != chain && a.mode != trust {
		return
	}
	inFull := p.delivered().Equal(po.amount)
	if !r.delivered.Equal(p.delivered()) || r.action == pay && (inFull && r.err != nil || !inFull && !errors.Is(r.err, payonce.ErrShortPaid)) {
		a.fail("misreported: payout-%s had Delivered %v and the error %v at %v, and the ledger has %+v", po.id, r.delivered, r.err, a.at(r.ended), p.Payment)
	}
}

func (a *audit) checkUnpaid(r *report) {
	for _, p := range a.payments {
		byLaterSend := slices.ContainsFunc(a.sends[r.sendsBefore:], func(s *send) bool {
			return s == p.send || p.send == nil && s.key == p.Key && !s.time.After(p.Time)
		})
		covered := p.Reference == r.reference || !byLaterSend
		if p.payout == r.payout && covered && !a.excusesUnpaid(r, p) && !a.excusesUnseenRevival(r, p) {
			a.fail("misreported: payout-%s was %v at %v, and a send that this covers paid at %v", r.payout.id, r.outcome, a.at(r.ended), a.at(p.Time))
		}
	}
}

// isStuckOnGap reports whether a backend's missing history is why an error is not Retryable.
func isStuckOnGap(err error) bool {
	e, ok := errors.AsType[*payonce.Error](err)
	if !ok || e.Retryable || !strings.Contains(e.Error(), gapMessage) {
		return false
	}
	// The record in the lane may need a person for a reason of its own.
	return !errors.Is(e, payonce.ErrBlocked) || strings.Contains(e.Error(), "another node")
}

package simulation

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// This file has the limits of the guarantee, as docs/guarantee.md states them. Each is
// judged for one payment, from the slot that the call in question really read.

// forgottenBy reports whether the journal had lost the payment's send by a time.
func (p *payment) forgottenBy(t time.Time) bool {
	return p.send != nil && !p.send.forgotten.IsZero() && !p.send.forgotten.After(t)
}

// couldNotSee reports whether a search for look-alikes, which ended by a time, came before the node had the payment, or met wrong lists.
func (a *audit) couldNotSee(search accountRead, ended time.Time, p *payment) bool {
	return a.wasTooNew(search, ended, p) || a.listsWereWrong(search.time, ended)
}

// wasTooNew reports whether the node showed a payment neither in its finalized balances nor among the confirmed transactions.
func (a *audit) wasTooNew(search accountRead, ended time.Time, p *payment) bool {
	if search.slot != 0 && a.slotOf(p) <= search.slot {
		return false
	}
	hiddenFor := listReuse
	switch {
	case a.badNode:
		hiddenFor += maxNodeLag
	case a.hadBlindSpot(search.time, ended, func(blindSpot) bool { return true }):
		hiddenFor += finalityBlocks * a.blockTime
	}
	return p.Time.Add(hiddenFor + a.blockTime).After(search.time)
}

// listsWereWrong reports whether the node left transactions out in a way that the wallet's balance does not show.
func (a *audit) listsWereWrong(from, until time.Time) bool {
	return a.hadBlindSpot(from.Add(-listLife), until, func(b blindSpot) bool { return !b.onlyLags || a.deposit == cancelsSOL })
}

func (a *audit) hadBlindSpot(from, until time.Time, counts func(blindSpot) bool) bool {
	return slices.ContainsFunc(a.blindSpots, func(b blindSpot) bool { return !b.from.After(until) && b.until.After(from) && counts(b) })
}

// wasTakenBy reports whether a twin's record had taken the payment by a time.
func (a *audit) wasTakenBy(t time.Time, p *payment) bool {
	taken, ok := a.takenAt[p.Reference]
	return ok && !taken.After(t)
}

// excusesRepeat reports whether again was sent when the journal had forgotten first, and the
// search could not see it. If first has become a twin's payment, the record is not paid twice.
func (a *audit) excusesRepeat(first, again *payment) bool {
	s := again.send
	return s != nil && (a.wasTakenBy(s.time, first) || first.forgottenBy(s.time) && a.couldNotSee(s.accountRead, s.time, first))
}

// excusesClaim reports whether a record may take a twin's payment. The journal must have
// forgotten it, and a person must have chosen it, or the record's search cannot have seen it.
func (a *audit) excusesClaim(c claim, p *payment) bool {
	i := slices.IndexFunc(a.payouts, func(po *payout) bool { return c.id == "payout-"+po.id })
	if !a.payouts[i].isTwinOf(p.payout) || !p.forgottenBy(c.time) {
		return false
	}
	return c.action == resolveTruthfully || a.sentUnaware(a.payouts[i], c.time, p)
}

// sentUnaware reports whether, by a time, a payout was put in doubt after a search that could not see the payment.
func (a *audit) sentUnaware(po *payout, by time.Time, p *payment) bool {
	return slices.ContainsFunc(a.commits, func(c commit) bool {
		return c.payout == po && !c.time.After(by) && a.couldNotSee(c.accountRead, c.time, p)
	})
}

// excusesUnpaid reports whether NotExecuted may overlook a payment. The journal must have forgotten
// it, and the call must have made a search that could not see it.
func (a *audit) excusesUnpaid(r *report, p *payment) bool {
	switch {
	case a.wasTakenBy(r.ended, p):
		return true
	case !p.forgottenBy(r.ended):
		return false
	case r.cancelled, errors.Is(r.err, payonce.ErrCancelled): // The cancellation is judged instead.
		return true
	}
	return !r.accountRead.time.IsZero() && a.couldNotSee(r.accountRead, r.ended, p)
}

// excusesUnseenRevival reports whether a call may overlook a transaction that Finrock has revived.
// The revival must have come later, or the call cannot have read Finrock, and so answered from the journal.
func (a *audit) excusesUnseenRevival(r *report, p *payment) bool {
	revived, ok := a.revivedAt[p.Reference]
	if !ok {
		return false
	}
	outOfTime := !r.ended.Before(r.deadline) || r.ended.Sub(r.began) >= min(r.timeout/4, a.retry.MaxElapsed)
	refused := errors.Is(r.err, payonce.ErrInvalid) || r.action == check && r.err != nil
	return !revived.Before(r.ended) || r.readFailed || outOfTime || refused
}

// excusesWithholding reports whether a payment lost exactly a transfer fee that was raised after its checks.
func (a *audit) excusesWithholding(p *payment) bool {
	if !a.transferFee || p.payout.mint != "PYUSD" || p.send.knownFee {
		return false
	}
	return p.Amount.IsZero() || p.Amount.Equal(p.payout.amount.Sub(p.payout.amount.Shift(-2)))
}

// excusesShortPayment reports whether the funds went to outside spending, too late for the funds check to see it.
func (a *audit) excusesShortPayment(short *payment) bool {
	if !a.lowFunds {
		return false
	}
	read := short.send.accountRead
	var outside []*payment
	for _, paid := range a.box.Payments() {
		if paid.Reference == short.Reference {
			break
		}
		// Every transaction costs SOL.
		if short.Asset != "" && (paid.Asset != short.Asset || paid.Kind != sandbox.KindTransfer) {
			continue
		}
		p := cmp.Or(a.payment(paid.Reference), &payment{Payment: paid})
		switch {
		case isOutside(p, short):
			outside = append(outside, p)
		case a.slotOf(p) > short.send.accountRead.slot && p.send.accountRead.time.Before(read.time):
			read = p.send.accountRead // Its check had to leave enough for this one.
		}
	}
	return slices.ContainsFunc(outside, func(p *payment) bool {
		if a.badNode { // The newest balances may have been no newer than the final ones.
			return a.slotOf(p) > read.slot
		}
		return !p.Time.Add(a.blockTime).Before(read.time)
	})
}

// isOutside reports whether the journal did not show two payments to each other: p was made by hand or by a trade, or a send was forgotten.
func isOutside(p, short *payment) bool {
	return p.send == nil || p.payout.trade || p.forgottenBy(short.Time) || short.forgottenBy(short.Time)
}

// excusesCancel reports whether a cancelled record may have a payment: Finrock has revived it since,
// a rollback has undone the cancellation, or the journal had forgotten it and the search could not see it.
func (a *audit) excusesCancel(r *report, p *payment) bool {
	if revived, ok := a.revivedAt[p.Reference]; ok {
		return !revived.Before(r.ended)
	}
	if p.send == nil {
		return false
	}
	// The restore steps stop the workers, and repeat the cancellations.
	sentAfterUndoing := slices.ContainsFunc(a.rollbacksAt, func(t time.Time) bool { return !t.Before(r.began) && !t.After(p.send.time) })
	return sentAfterUndoing || a.wasTakenBy(r.ended, p) || p.forgottenBy(r.ended) && a.listsWereWrong(r.began, r.ended)
}

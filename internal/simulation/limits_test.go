package simulation

import (
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
)

// allowsLimits reports whether the guarantee covers limits. A journal that has lost a payment cannot count it.
func (p *plan) allowsLimits() bool { return p.mode != transport && !p.rollbacks }

// drawLimits returns limits that the plan's payouts are likely to meet.
func drawLimits(rng random) (limits []payonce.Limit) {
	for _, asset := range assets {
		limits = append(limits, payonce.Limit{
			Asset:        asset,
			PerDay:       decimal.New(pick[int64](rng, 0, 25, 50, 53, 100), 0),
			PerRecipient: decimal.New(pick[int64](rng, 0, 0, 25, 52), 0),
		})
	}
	return limits
}

// addRush calls many of the payouts in one instant, so that they race for what room there is, perhaps just after a payment by hand.
// Or else one worker freezes early in its call, and the others come once its lease has lapsed.
func (p *plan) addRush(rng random, s *phase) {
	call := func(worker int, po *payout, pause, timeout time.Duration) {
		s.callers = append(s.callers, []task{{worker: worker, payout: po, action: pay, pause: pause, timeout: timeout}})
	}
	pause := time.Second
	var frozen *payout
	switch {
	case rng.chance(0.4):
		*s = phase{jump: s.jump, incidents: []incident{{kind: freeze, lasts: 3 * time.Minute, n: 5 + rng.IntN(pick(rng, 4, 16))}}}
		frozen = pick(rng, p.payouts...)
		call(0, frozen, pause, 10*time.Minute)
		pause = 90 * time.Second
	case rng.chance(0.3):
		s.incidents = append(s.incidents, incident{kind: outsidePayment})
	}
	for _, po := range p.payouts {
		if po != frozen && rng.chance(0.7) {
			call(rng.IntN(p.workers), po, pause, pick(rng, 10*time.Minute, 10*time.Minute, time.Second))
		}
	}
}

// limitedDay is a day, less the time that a payment can take to follow its send.
const limitedDay = 24*time.Hour - 15*time.Minute

// checkLimits checks the day that ends with a payment.
func (a *audit) checkLimits(last *payment) {
	i := slices.IndexFunc(a.limits, func(l payonce.Limit) bool { return l.Asset == last.payout.mint })
	if i < 0 {
		return
	}
	var day, recipient decimal.Decimal
	for _, p := range a.payments {
		inDay := !p.Time.After(last.Time) && last.Time.Sub(p.Time) < limitedDay
		if !inDay || p.payout.mint != last.payout.mint || !a.wasLimited(p) {
			continue
		}
		day = day.Add(p.payout.amount)
		if p.payout.to == last.payout.to {
			recipient = recipient.Add(p.payout.amount)
		}
	}
	exceeds := func(total, bound decimal.Decimal) bool { return bound.IsPositive() && total.GreaterThan(bound) }
	if limit := a.limits[i]; exceeds(day, limit.PerDay) || exceeds(recipient, limit.PerRecipient) {
		a.fail("paid over a limit: by %v, %v %s in a day, and %v to %s", a.at(last.Time), day, limit.Asset, recipient, last.payout.to)
	}
}

// wasLimited reports whether a payment came from a worker that had the limits, and not from a revival.
func (a *audit) wasLimited(p *payment) bool {
	sentWithout := slices.ContainsFunc(a.sends[a.settledFrom:], func(s *send) bool { return s.call.payout == p.payout })
	return !p.payout.trade && !sentWithout && a.revivedAt[p.Reference].IsZero()
}

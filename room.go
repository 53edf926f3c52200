package payonce

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/wait"
)

// This file keeps workers from spending the same room under a limit, or the same funds, with no lock.
// A call saves a claim, then counts the sends and the other claims, and only then commits its send. So of
// any two calls, one sees the other. A claim counts until its row is written again: a worker that is frozen
// may still send, unless another has taken its record from it.

// These say that a record does not fit yet, and what its call does meanwhile.
var (
	// errAwaitClaims means that it fits once the calls behind it have given up their claims. It keeps its own.
	errAwaitClaims = errors.New("other workers are asking for the same room")
	// errNoRoomYet means that it does not fit unless a payment ahead of it comes to nothing. It gives up its claim.
	errNoRoomYet = errors.New("other payments are ahead of it")
)

// A crowd is the other records that compete with one for room.
type crowd struct {
	// These claim room. They take turns in the order of their ids.
	ahead, behind []spend

	// These have been sent, and are given only to a provider that checks the funds.
	inFlight, landed []spend
	outOfView        uint64 // the highest position of a payment that landed leaves out

	abandoned []string // the ids of those that claim or await proof, and have no worker
}

// crowdAround returns the records that compete with the given one. The caller has the view's turn.
func (v *spending) crowdAround(id string) crowd {
	c := crowd{outOfView: v.outOfView}
	now := time.Now()
	for _, other := range v.claiming {
		switch {
		case other.id == id:
			continue
		case other.id < id:
			c.ahead = append(c.ahead, other.spend)
		default:
			c.behind = append(c.behind, other.spend)
		}
		if other.isAbandoned(now) {
			c.abandoned = append(c.abandoned, other.id)
		}
	}
	for _, other := range v.inFlight {
		c.inFlight = append(c.inFlight, other.spend)
		if other.awaitsProof && other.isAbandoned(now) {
			c.abandoned = append(c.abandoned, other.id)
		}
	}
	for _, other := range v.landed {
		c.landed = append(c.landed, other.spend)
	}
	return c
}

// paidAfter returns the payments that the provider's balances at a position do not show.
func (c crowd) paidAfter(position uint64) []spend {
	return slices.DeleteFunc(slices.Clone(c.landed), func(other spend) bool { return other.position <= position })
}

// admit returns nil if a record fits beside all the claims, and otherwise says what its call must do.
func (c crowd) admit(fitsBeside func(claims []spend) bool) error {
	switch {
	case fitsBeside(slices.Concat(c.ahead, c.behind)):
		return nil
	case fitsBeside(c.ahead):
		return errAwaitClaims
	}
	return errNoRoomYet
}

// viewOf returns the client's view of the wallet that pays.
func (c *client) viewOf(payer account) *spending {
	if c.countsWholeHost {
		payer = account{provider: payer.provider, host: payer.host}
	}
	payer.login = ""
	payer.alias = ""
	view := c.view.Load()
	if view != nil && view.wallet == payer {
		return view
	}
	period := c.fundsPeriod
	if c.limits != nil {
		period = limitPeriod
	}
	c.view.CompareAndSwap(view, newSpending(c.reader, payer, period, c.fundsPeriod > 0))
	return c.viewOf(payer)
}

// checkLimits returns nil if a payment fits the limits beside the sends and the claims. The caller has the view's turn.
func (c *client) checkLimits(view *spending, asked spend, others crowd) error {
	if c.limits == nil {
		return nil
	}
	if err := view.unreadableError(); err != nil {
		return err
	}
	sent := view.totals.used(asked)
	fits := func(u used) bool { return c.limits.refusal(asked, u) == nil }
	if refusal := c.limits.refusal(asked, sent); refusal != nil {
		if refusal.mayFit {
			refusal.wait = view.timeUntil(asked, fits)
		}
		return refusal
	}
	return others.admit(func(claims []spend) bool {
		u := sent
		for _, claim := range claims {
			u = u.plus(claim, asked)
		}
		return fits(u)
	})
}

// needsRoom reports whether a record must claim room before it is sent. One in doubt has had its room since its first send.
func (c *client) needsRoom(s *state) bool {
	hasBounds := c.limits != nil || c.fundsPeriod > 0
	if s.outcome != NotExecuted || !hasBounds {
		return false
	}
	_, isCounted := s.spend()
	return isCounted
}

// prepareInRoom is the provider's prepare for a record that has claimed room. It returns once the record has that room, or is refused.
func (p *payment) prepareInRoom(ctx context.Context) (request, error) {
	if p.record.terms().lane == "" { // Taking a lane has saved the claim.
		if err := p.record.save(ctx); err != nil {
			return request{}, err
		}
	}
	// A round that only reads the journal is cheap. One that asks the provider is paced as its other polls are.
	journalWait, providerWait := busyBackoff(), wait.Backoff(p.poller.InitialWait, p.poller.MaxWait, 0.5)
	for {
		others, limitErr, err := p.countOthers(ctx)
		if err != nil {
			return request{}, err
		}
		err, nextWait := limitErr, journalWait
		var req request
		if !mustWait(limitErr) {
			req, err = p.askProviderBeside(ctx, others, limitErr)
			nextWait = providerWait
		}
		switch {
		case mustWait(err):
			if waitErr := p.awaitRoom(ctx, err, others, nextWait()); waitErr != nil {
				return request{}, p.endWait(ctx, cause.After(waitErr, err))
			}
		case err != nil, p.record.claims, p.record.isHeld():
			return req, err
		default: // It had given up its claim, so it must count again once it has a new one.
			if err := p.record.setClaim(ctx, true); err != nil {
				return request{}, err
			}
		}
	}
}

func mustWait(err error) bool { return errors.Is(err, errAwaitClaims) || errors.Is(err, errNoRoomYet) }

// staleEnough is how old a view a call with no claim may count from. It counts again before it sends.
const staleEnough = 500 * time.Millisecond

// countOthers returns the records that compete with this one, and what the limits say about it.
func (p *payment) countOthers(ctx context.Context) (others crowd, limitErr, err error) {
	maxAge := staleEnough
	if p.record.claims {
		maxAge = 0
	}
	asked, _ := p.record.spend()
	view := p.viewOf(p.payer)
	err = view.read(ctx, maxAge, func() {
		others = view.crowdAround(p.id)
		limitErr = p.checkLimits(view, asked, others)
	})
	if limitErr == nil && p.order.goesAlone && len(others.abandoned) > 0 {
		limitErr = errNoRoomYet
	}
	return others, limitErr, err
}

// askProviderBeside runs the provider's checks, even for a record that a limit refuses: that must not hide a forgotten payment.
func (p *payment) askProviderBeside(ctx context.Context, others crowd, limitErr error) (request, error) {
	o := p.order
	o.others = others
	o.refusal = cmp.Or(o.refusal, limitErr)
	req, err := p.askProvider(ctx, o)
	if err == nil && !p.record.isHeld() {
		err = limitErr
	}
	return req, err
}

// awaitRoom keeps or gives up the record's claim, as why says, and waits for the next round.
func (p *payment) awaitRoom(ctx context.Context, why error, others crowd, pause time.Duration) error {
	if err := p.record.setClaim(ctx, errors.Is(why, errAwaitClaims)); err != nil {
		return err
	}
	if len(others.abandoned) > 0 {
		p.settleAbandoned(ctx, others.abandoned)
		if err := p.viewOf(p.payer).reread(ctx, others.abandoned); err != nil {
			return err
		}
	}
	return wait.Sleep(ctx, pause)
}

// endWait returns the error of a call that has given up waiting for room.
func (p *payment) endWait(ctx context.Context, waitErr error) error {
	if p.record.searched {
		return waitErr
	}
	return p.holdIfForgotten(ctx, waitErr)
}

// settleAbandoned takes records from the workers that have stopped with them, so that those can no longer
// send, and checks the first that is unsettled. One that it fails to settle stays in the way until the next round.
func (c *client) settleAbandoned(ctx context.Context, ids []string) {
	for _, id := range ids {
		other, err := c.load(ctx, ByID, id)
		if err != nil || other.isBusy() {
			continue
		}
		needsCheck := !other.outcome.settled()
		if c.settleFor(ctx, other) == nil && needsCheck {
			return // The check may have taken minutes, so the others are counted again.
		}
	}
}

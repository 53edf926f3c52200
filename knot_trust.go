package payonce

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/payonce/payonce/internal/knot"
)

// A trustProvider pays through a Knot-style API, and believes its replies.
type trustProvider struct {
	*knotClient
	withoutEvidence
}

func (p *trustProvider) identify(ctx context.Context, s state) (account, error) {
	payer := p.account
	token, err := p.token(ctx)
	if err != nil && !s.outcome.final() {
		return payer, err
	}
	owner := p.ownerOfToken(token)
	payer.wallet = cmp.Or(payer.wallet, owner.Subject)
	payer.agent = owner.AgentID
	return payer, nil
}

// prepare refuses a well-known non-wallet. A record in doubt is not checked, as only another send can settle it.
func (p *trustProvider) prepare(_ context.Context, s state, body []byte) (request, finding, error) {
	if s.payload.operation == knot.OpTransfer && s.outcome == NotExecuted {
		if err := knot.CheckRecipient(s.payload.to, s.payload.asset); err != nil {
			return request{}, finding{}, err
		}
	}
	return p.moneyRequest(s, body, p.token), finding{}, nil
}

func (p *trustProvider) readReply(s state, a *attempt) finding {
	if a.ending != EndingAccepted {
		readKnotError(a)
		return finding{}
	}
	reply, err := knot.ReadReply(s.payload.operation, &a.Exchange)
	if err != nil {
		a.reject(err)
		return finding{}
	}
	paid := resultOfReply(reply)
	if s.payload.operation == knot.OpTransfer {
		delivery := reply.Delivery(s.payload.to, s.payload.amount, s.payload.asset)
		paid.delivered = delivery.Amount
		paid.fee = reply.Fee()
		paid.short = delivery.Short
		paid.mismatch = delivery.Mismatch
	}
	return finding{verdict: &verdict{outcome: Succeeded, result: paid}}
}

// withoutEvidence has the methods of a provider whose replies are all that can be known.
type withoutEvidence struct{}

// check has no evidence to ask for. Only sending the key again can tell what happened.
func (withoutEvidence) check(_ context.Context, s state) (finding, error) { //nolint:unparam // The provider interface needs the finding.
	return finding{}, s.keyExpiredError(time.Now())
}

// verifyResolution accepts "unpaid" only once no call can send the key again, and no send can still arrive.
func (withoutEvidence) verifyResolution(_ context.Context, s state, r Resolution) (finding, error) {
	if r.Outcome == Succeeded {
		return r.acceptUnverified(s), nil
	}
	safe := s.keyExpiry()
	if arrived := s.lastSent.Add(knot.ArrivalTime); arrived.After(safe) {
		safe = arrived
	}
	now := time.Now()
	if !now.Before(safe) {
		return r.accept(result{}), nil
	}
	err := fmt.Errorf("%w: the payment may yet be made until %s", ErrBlocked, safe.Format(time.RFC3339))
	if s.keyExpiredError(now) == nil {
		err = fmt.Errorf("%w; before then, calling again with the same record can settle it", err)
	}
	return finding{}, err
}

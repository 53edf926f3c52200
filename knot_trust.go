package payonce

import (
	"cmp"
	"context"

	"github.com/payonce/payonce/internal/knot"
)

func trustTerms(s *state) terms {
	return terms{retry: knotStyle.rules(), keyLife: knot.KeyLife, subject: s.payload.value(fieldPosition)}
}

// A trustProvider pays through a Knot-style API, and believes its replies.
type trustProvider struct {
	*knotServer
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

// prepare refuses an empty mint and a well-known non-wallet. A record in doubt is not checked, as only another send can settle it.
func (p *trustProvider) prepare(_ context.Context, s state, o order) (request, finding, error) {
	if s.payload.operation == knot.OpTransfer && s.outcome == NotExecuted {
		if err := cmp.Or(o.refusal, knot.CheckRecipient(s.payload.value(fieldTo), s.payload.value(fieldMint))); err != nil {
			return request{}, finding{}, err
		}
	}
	return p.moneyRequest(s, o.body, p.token), finding{}, nil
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
		delivery := reply.Delivery(s.payload.value(fieldTo), s.payload.value(fieldAmount), s.payload.value(fieldMint))
		paid.delivered = delivery.Amount
		paid.fee = reply.Fee()
		paid.short = delivery.Short
		paid.mismatch = delivery.Mismatch
	}
	return finding{verdict: &verdict{outcome: Succeeded, result: paid}}
}

func (p *trustProvider) verifyResolution(ctx context.Context, s state, r Resolution) (finding, error) {
	if r.Outcome == Succeeded {
		return r.acceptUnverified(unverifiedResult(s, r.Reference)), nil
	}
	return p.withoutEvidence.verifyResolution(ctx, s, r)
}

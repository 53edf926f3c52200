package payonce

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/chaincheck"
)

// previewSend runs the checks before a send on a row that is still open.
func (p *previewRun) previewSend(ctx context.Context, row *previewRow, s state, snapshot *chaincheck.Snapshot) error {
	if row.problem = snapshot.CheckRequest(s.account.cluster); row.problem != nil {
		return nil
	}
	rent, err := p.chain.RentFor(ctx, snapshot)
	if err != nil {
		return err
	}
	t := snapshot.Transfer
	needs := &rowNeeds{transfer: t, cost: snapshot.Cost(rent), rent: rent, opensAccount: snapshot.OpensAccount(), funds: snapshot.Funds()}
	row.Fee = needs.cost.Fee

	if s.outcome == NotExecuted {
		filter := p.lookAlikeFilter(s)
		filter.Shared = p.shared
		found, err := p.searchOutsideLane(ctx, s, snapshot, filter)
		if errors.Is(err, errMayBeAnothers) { // The record in the lane is settled first, and then this one may be owed.
			row.outcome = Unknown
			row.owed = needs
			return nil
		}
		if err != nil {
			return err
		}
		s.apply(found)
	}
	row.outcome = s.outcome
	switch lookAlikes := s.chain.hold.lookAlikes; {
	case slices.ContainsFunc(lookAlikes, func(l chaincheck.LookAlike) bool { return l.Unread }):
		return errUnreadLookAlike
	case s.isHeld():
		row.problem = heldError(lookAlikes)
		return nil
	case s.outcome != NotExecuted: // A check must not hide a payment that may be on its way.
		row.owed = needs
		return nil
	}

	if row.problem = cmp.Or(p.transferOrder(row.Request).refusal, snapshot.CheckAccounts(rent)); row.problem == nil {
		row.owed = needs
	}
	_, fundsErr := snapshot.CheckFunds(needs.funds, rent)
	row.problem = cause.Both(row.problem, cause.Both(fundsErr, p.policy.refusalOf(t)))

	if !p.lanes[s.terms().lane] {
		return nil
	}
	other, err := p.records.peek(ctx, ByLane, s.terms().lane)
	switch {
	case errors.Is(err, ErrNotFound):
	case err != nil:
		return err
	case other.needsPerson && other.id != s.id:
		row.problem = cause.Both(row.problem, blockedBy(ctx, other.id, cause.Manual(other.note)))
	}
	return nil
}

package simulation

import (
	"context"

	"github.com/payonce/payonce"
)

// runCancel cancels a record, as a service does before it refunds.
func (w *world) runCancel(ctx context.Context, p *process, tk task) error {
	const by, why = "simulation", "the customer asked"
	po := tk.payout
	po.cancelAsked.Store(true)
	return w.observe(ctx, p, tk, func(ctx context.Context, r *report) (err error) {
		r.outcome = payonce.NotExecuted
		switch w.mode {
		case transport:
			_, err = p.transport.Cancel(ctx, po.record(), by, why)
		case finrock:
			_, err = p.finrock.Cancel(ctx, po.transaction(), by, why)
		default:
			_, err = p.knot.Cancel(ctx, po.transfer(), by, why)
		}
		return err
	})
}

// checkCancel checks that a record for which Cancel returned nil has no payment, made before or after.
func (a *audit) checkCancel(r *report) {
	if r.err != nil {
		if r.outcome == payonce.NotExecuted || r.outcome == payonce.Failed {
			a.fail("misreported: a Cancel that failed invites a refund: %v", r.err)
		}
		return
	}
	for _, p := range a.payments {
		if p.payout == r.payout && !a.excusesCancel(r, p) {
			a.fail("misreported: payout-%s was cancelled at %v, and paid at %v", r.payout.id, a.at(r.ended), a.at(p.Time))
		}
	}
}

package simulation

import (
	"context"
	"strings"

	"github.com/payonce/payonce"
)

// runBatch pays a task's payouts with one TransferAll. Each row gets a report of its own.
func (w *world) runBatch(ctx context.Context, p *process, tk task) {
	whole := w.newReport(p, tk)
	whole.rows = map[string]*report{}
	var batch []payonce.TransferRequest
	for _, po := range tk.batch {
		tk.payout = po
		row := w.newReport(p, tk)
		row.seen = whole.seen
		row.accountRead.time = row.began // Nothing shows which row a read of the node was for.
		whole.rows[po.record().SequenceID()] = row
		batch = append(batch, po.transfer())
	}
	results, err := p.knot.TransferAll(context.WithValue(ctx, reportKey{}, whole), batch, nil)
	for i, result := range results {
		r := whole.rows[batch[i].Record.SequenceID()]
		r.noteReceipt(result.Receipt)
		if w.endReport(r, result.Err) != nil && err == nil && p.ctx.Err() == nil {
			w.fail("misreported: a batch was paid in full, though payout-%s has the error %v", r.payout.id, result.Err)
		}
	}
}

// rowFor returns the report of the batch's row that has the key. Any other call has only its own.
func (r *report) rowFor(key string) *report {
	if r.rows == nil {
		return r
	}
	id, _, _ := strings.Cut(key, "~")
	return r.rows[id]
}

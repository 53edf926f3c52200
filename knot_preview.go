package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/chaincheck"
	"github.com/payonce/payonce/internal/solana"
)

// parallelPreviews is how many groups of rows are read from the node at once.
const parallelPreviews = 16

// Preview runs every check of [Knot.Transfer] on a batch, and sends and journals nothing.
// It needs SolanaRPC, and is bounded by ctx alone. Its error says that it could not
// look; what it found is in the plan. A batch has the limit of [Knot.TransferAll].
//
// Of Knot's policy it checks the allowed recipients and, for the stablecoins that Knot
// counts as $1, the limits. Knot does not tell its other prices, nor the day's spending.
func (k *Knot) Preview(ctx context.Context, batch []TransferRequest) (*Plan, error) {
	chain, err := k.requireChain("Preview")
	if err = cmp.Or(err, checkBatchSize(batch)); err != nil {
		return nil, fmt.Errorf("payonce: %w", err)
	}
	policy, err := k.Policy(ctx)
	if err != nil {
		return nil, err
	}
	rows := make([]previewRow, len(batch))
	for i, err := range sharedRecordErrors(batch) {
		rows[i] = previewRow{PlannedTransfer: PlannedTransfer{Request: batch[i]}, problem: err}
	}

	run := &previewRun{chainProvider: chain, client: k.client, policy: policy}
	run.shared = chaincheck.NewSharedSearch(len(rows), chain.claimedByOthers(state{}))

	group, running := errgroup.WithContext(ctx)
	group.SetLimit(parallelPreviews)
	// A small batch is spread over all of the readers, and a large one fills each read of accounts.
	size := min(len(rows)/parallelPreviews+1, chaincheck.MaxSnapshots)
	for some := range slices.Chunk(rows, size) {
		if running.Err() == nil {
			group.Go(func() error { return run.previewRows(running, some) })
		}
	}
	if err := cmp.Or(group.Wait(), cause.FromContext(ctx)); err != nil {
		return nil, newReadError("preview", err)
	}
	return planOf(rows, policy), nil
}

// A previewRun is one call of Preview.
type previewRun struct {
	*chainProvider
	client *client
	policy *Policy
	shared *chaincheck.SharedSearch // without it, each row would look up all of its recipient's earlier payments
}

// A previewRow is a row of a plan while it is worked out.
type previewRow struct {
	PlannedTransfer
	id      string
	outcome Outcome
	problem error
	owed    *rowNeeds // nil unless the row is still to be paid
}

// previewRows fills in a few rows, with one read of their accounts.
func (p *previewRun) previewRows(ctx context.Context, rows []previewRow) error {
	var open []*previewRow
	var states []state
	var transfers []chaincheck.Transfer
	for i := range rows {
		s, isOpen, err := p.previewRecord(ctx, &rows[i])
		if err != nil {
			return err
		}
		if isOpen {
			open = append(open, &rows[i])
			states = append(states, s)
			transfers = append(transfers, *chainRecord(s).Transfer)
		}
	}
	if len(open) == 0 {
		return nil
	}
	snapshots, err := p.chain.Snapshots(ctx, solana.Finalized, transfers...)
	for i := 0; i < len(open) && err == nil; i++ {
		err = p.previewSend(ctx, open[i], states[i], snapshots[i])
	}
	return err
}

// previewRecord fills in what the request and the journal say about a row. It reports whether the row may still be sent.
func (p *previewRun) previewRecord(ctx context.Context, row *previewRow) (s state, isOpen bool, err error) {
	o := p.transferOrder(row.Request)
	if err := row.Request.Record.validate(); err != nil {
		row.outcome = NotExecuted
		row.problem = cause.Both(err, o.invalid)
		return s, false, nil
	}
	row.id = row.Request.Record.SequenceID()
	record, err := p.client.loadOrNew(ctx, row.id)
	if cause.IsManual(err) { // The entry cannot be read, which is this row's problem alone.
		row.problem = err
		return s, false, nil
	} else if err != nil {
		return s, false, err
	}
	s = record.state
	row.outcome = s.outcome
	row.Paid = s.outcome == Succeeded
	if row.problem = cause.Both(o.invalid, row.problem); row.problem != nil {
		return s, false, nil
	}
	payer, err := p.client.admit(ctx, o, s)
	if errors.Is(err, ErrConflict) {
		row.problem = err
		return s, false, nil
	} else if err != nil {
		return s, false, err
	}

	var checkErr error
	if s.needsCheck() {
		var found finding
		found, checkErr = p.glance(ctx, s)
		s.apply(found)
	}
	row.outcome = s.outcome
	switch {
	case s.outcome == NotExecuted:
		s.startOver(row.Request.Record.Kind, payer, o.payload)
		return s, true, nil
	case s.outcome == Succeeded:
		row.Paid = true
		row.Fee = amount.Parse(s.fee)
		row.problem = s.problem()
		return s, false, nil
	case s.isHeld():
		return s, true, checkErr
	case s.needsPerson:
		row.problem = cause.Manual(s.note)
		return s, false, nil
	case isLeftToPerson(checkErr, false):
		return s, true, nil // Knot's key may still settle it.
	}
	return s, true, checkErr
}

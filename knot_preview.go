package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/chaincheck"
	"github.com/payonce/payonce/internal/httpx"
)

const (
	// parallelPreviews is how many rows are worked on at once.
	parallelPreviews = 16
	// snapshotRows is how many rows' accounts are in memory at once.
	snapshotRows = 1024
)

// Preview runs every check of [Knot.Transfer] on a batch, and sends and journals nothing.
// It needs SolanaRPC, and is bounded by ctx alone. Its error says that it could not
// look; what it found is in the plan. A batch has the limit of [Knot.TransferAll].
//
// It reports the rows that would not fit the config's Limits, taken in order.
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
	// Nothing that it reads is urgent, so payouts go first on a node that limits its rate.
	if err = run.previewRows(httpx.WithPriority(ctx, httpx.Lookup), rows); err == nil {
		err = run.checkLimits(ctx, rows)
	}
	if err != nil {
		return nil, newReadError("preview", err)
	}
	return planOf(rows, policy), nil
}

// A previewRun is one call of Preview.
type previewRun struct {
	*chainProvider
	client *client
	policy *Policy
	shared *chaincheck.SharedSearch // set once the open rows are known

	batch batchReader
	lanes map[string]bool // those that a record had when the preview began
}

// A previewRow is a row of a plan while it is worked out.
type previewRow struct {
	PlannedTransfer
	id      string
	outcome Outcome
	problem error
	owed    *rowNeeds // nil unless the row is still to be paid
	open    *state    // set while the row waits for the checks before a send
}

// markUnsearched keeps a row's problem from saying that no money has moved.
func (row *previewRow) markUnsearched() {
	row.outcome = Unknown
	row.problem = cause.Marked(row.problem, ErrNotSent)
}

// previewRows fills in the rows: first from the journal, and then those that are still open from the chain.
func (p *previewRun) previewRows(ctx context.Context, rows []previewRow) error {
	if err := p.listJournal(ctx, rows); err != nil {
		return err
	}
	err := forEachRow(ctx, len(rows), func(ctx context.Context, i int) error {
		s, isOpen, err := p.previewRecord(ctx, &rows[i])
		if isOpen {
			rows[i].open = &s
		}
		return err
	})
	if err != nil {
		return err
	}

	open := openRowsByMint(rows)
	transfers := make([]chaincheck.Transfer, len(open))
	for i, row := range open {
		transfers[i] = *chainRecord(*row.open).Transfer
	}
	p.shared = p.newSharedSearch(transfers)
	return p.forEachSnapshot(ctx, transfers, func(ctx context.Context, i int, snapshot *chaincheck.Snapshot) error {
		s := *open[i].open
		open[i].open = nil
		return p.previewSend(ctx, open[i], s, snapshot)
	})
}

// listJournal learns which records and lanes exist, so that a new row needs no read of its own.
func (p *previewRun) listJournal(ctx context.Context, rows []previewRow) (err error) {
	ids := make([]string, len(rows))
	for i, row := range rows {
		ids[i] = row.Request.Record.validID()
	}
	if p.batch, err = p.client.newBatchReader(ctx, ids); err != nil {
		return err
	}
	p.lanes = map[string]bool{}
	for row, err := range p.client.journal.List(ctx, Filter{Outcomes: unsettled}) {
		if err != nil {
			return cause.Journal(cause.PreferContext(ctx, err))
		}
		p.lanes[row.Lane] = true
	}
	return nil
}

// openRowsByMint returns the open rows, with those of one asset next to each other.
func openRowsByMint(rows []previewRow) (open []*previewRow) {
	byMint := map[string][]*previewRow{}
	for i, row := range rows {
		if row.open != nil {
			mint := row.open.payload.value(fieldMint)
			byMint[mint] = append(byMint[mint], &rows[i])
		}
	}
	for _, mint := range slices.Sorted(maps.Keys(byMint)) {
		open = append(open, byMint[mint]...)
	}
	return open
}

// forEachSnapshot reads the accounts of many transfers, and calls f for each, several at a time.
func (p *chainProvider) forEachSnapshot(ctx context.Context, transfers []chaincheck.Transfer, f func(context.Context, int, *chaincheck.Snapshot) error) error {
	for first := 0; first < len(transfers); first += snapshotRows {
		snapshots, err := p.chain.SnapshotsToSearch(ctx, transfers[first:min(first+snapshotRows, len(transfers))]...)
		if err != nil {
			return err
		}
		err = forEachRow(ctx, len(snapshots), func(ctx context.Context, i int) error { return f(ctx, first+i, snapshots[i]) })
		if err != nil {
			return err
		}
	}
	return nil
}

// checkLimits gives a problem to each row that would not fit the client's limits, beside those before it.
func (p *previewRun) checkLimits(ctx context.Context, rows []previewRow) error {
	if p.client.limits == nil {
		return nil
	}
	payer, err := p.identify(ctx, state{})
	if err != nil {
		return err
	}
	view := p.client.viewOf(payer)
	planned := totals{}
	var unreadable error
	err = view.read(ctx, 0, func() {
		unreadable = view.unreadableError()
		for i, row := range rows {
			if row.owed == nil || row.outcome != NotExecuted {
				continue
			}
			t := row.owed.transfer
			asked := spend{to: t.To, asset: t.Mint, amount: t.Amount}
			rows[i].problem = cause.Both(row.problem, p.client.limits.plan(asked, view.totals, planned))
		}
	})
	return cmp.Or(err, unreadable)
}

// forEachRow calls f for the numbers below n, several at a time, until one fails or ctx ends.
func forEachRow(ctx context.Context, n int, f func(ctx context.Context, i int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(parallelPreviews)
	for i := 0; i < n && running.Err() == nil; i++ {
		group.Go(func() error { return f(running, i) })
	}
	return cmp.Or(group.Wait(), cause.FromContext(ctx))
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
	s, err = p.batch.read(ctx, row.id)
	if cause.IsManual(err) { // The entry cannot be read, which is this row's problem alone.
		row.problem = err
		return s, false, nil
	} else if err != nil {
		return s, false, err
	}
	row.outcome = s.outcome
	row.Paid = s.outcome == Succeeded
	if s.isCancelled() {
		row.problem = ErrCancelled
		return s, false, nil
	}
	if o.invalid == nil && row.problem != nil && s.outcome == NotExecuted { // It shares its record, and is not searched for.
		row.markUnsearched()
	}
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

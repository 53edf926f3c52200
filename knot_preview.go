package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shopspring/decimal"
	"golang.org/x/sync/errgroup"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/chaincheck"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
)

// A Plan is what [Knot.Preview] found for a batch.
type Plan struct {
	// Transfers are in the order given.
	Transfers []PlannedTransfer
	// Assets are what the rows that are still owed need, with SOL first. A row counts
	// unless it is invalid or needs a person, even if funds or Knot's policy stop it.
	Assets []AssetNeeds

	problems error // of the batch as a whole
}

// A PlannedTransfer is one row of a [Plan].
type PlannedTransfer struct {
	Request TransferRequest
	// Paid says that money has moved for the record, so that it will not be sent.
	Paid bool
	// Fee is Knot's fee, in the asset sent: what it will be, or what it was.
	Fee decimal.Decimal
	// Err is an [*Error] that names all that keeps the row from being paid as it is written, or nil.
	// A record in doubt has none if calling again can settle it. It counts as owed until its payment is seen.
	Err error
}

// AssetNeeds compares what a batch needs of one asset with what the wallet holds.
type AssetNeeds struct {
	Mint string // "SOL", or a token's address
	// Owed is for the recipients. Fees are Knot's and, for SOL, the network's fees and
	// the rent of new token accounts. The wallet must also keep its own rent minimum of SOL.
	Owed, Fees, Balance decimal.Decimal
}

// Err returns nil if all of the batch can be paid now. Otherwise it says what the batch
// lacks, counts the rows that have errors, and names the first. It matches their causes, and no outcome.
func (p *Plan) Err() error {
	var rows []error
	for _, row := range p.Transfers {
		if row.Err != nil {
			rows = append(rows, row.Err)
		}
	}
	err := p.problems
	if len(rows) > 0 {
		text := fmt.Sprintf("%d of %d rows have a problem, and the first is: %v", len(rows), len(p.Transfers), rows[0])
		err = cause.Both(err, cause.Opaque(text, errors.Join(rows...)))
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("payonce: %w", err)
}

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

// rowNeeds is what one row needs, and what the wallet held when it was read.
type rowNeeds struct {
	to, mint     string
	cost         chaincheck.Cost
	rent         chaincheck.Rent
	opensAccount bool
	funds        chaincheck.Funds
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
	needs := &rowNeeds{to: t.To, mint: t.Mint, cost: snapshot.Cost(rent), rent: rent, opensAccount: snapshot.OpensAccount(), funds: snapshot.Funds()}
	row.Fee = needs.cost.Fee

	if s.outcome == NotExecuted {
		filter := p.lookAlikeFilter(s)
		filter.Shared = p.shared
		found, err := p.searchOutsideLane(ctx, s, snapshot, filter)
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

	if row.problem = snapshot.CheckAccounts(rent); row.problem == nil {
		row.owed = needs
	}
	_, fundsErr := snapshot.CheckFunds(needs.funds, rent)
	row.problem = cause.Both(row.problem, cause.Both(fundsErr, p.policy.refusalOf(t)))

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

// refusalOf returns the refusal that the policy would give a transfer, as far as that can be known.
func (p *Policy) refusalOf(t *chaincheck.Transfer) (err error) {
	if len(p.AllowedRecipients) > 0 && !slices.Contains(p.AllowedRecipients, t.To) {
		err = policyViolation("%s is not among the policy's allowed recipients", t.To)
	}
	if limit := decimal.Min(p.MaxSingleTransactionUSD, p.DailyLimitUSD); knot.IsDollar(t.Mint) && t.Amount.GreaterThan(limit) {
		err = cause.Both(err, policyViolation("$%s is over the policy's limit of $%s for one call", amount.FormatCents(t.Amount), amount.FormatCents(limit)))
	}
	return err
}

func policyViolation(format string, args ...any) error {
	return &cause.Refusal{Code: "POLICY_VIOLATION", Message: fmt.Sprintf(format, args...)}
}

// planOf adds up what the rows need, and compares it with the wallet's balances and its daily limit.
func planOf(rows []previewRow, policy *Policy) *Plan {
	plan := &Plan{Transfers: make([]PlannedTransfer, len(rows))}
	place := map[string]int{} // of each mint in plan.Assets
	add := func(mint string, owed, fees, balance decimal.Decimal) {
		if _, ok := place[mint]; !ok {
			place[mint] = len(plan.Assets)
			plan.Assets = append(plan.Assets, AssetNeeds{Mint: mint, Balance: balance})
		}
		a := &plan.Assets[place[mint]]
		a.Owed = a.Owed.Add(owed)
		a.Fees = a.Fees.Add(fees)
	}
	opened := map[[2]string]bool{} // Only a recipient's first payment opens their token account.
	var walletRent decimal.Decimal
	for i, row := range rows {
		if row.problem != nil {
			row.Err = newError(row.id, row.outcome, row.problem)
		}
		plan.Transfers[i] = row.PlannedTransfer
		n := row.owed
		if n == nil {
			continue
		}
		network := n.cost.Network
		if n.opensAccount && opened[[2]string{n.to, n.mint}] {
			network = network.Sub(n.rent.TokenAccount)
		}
		opened[[2]string{n.to, n.mint}] = true
		walletRent = n.rent.Wallet
		add(solana.Native, decimal.Zero, network, n.funds.SOL)
		add(n.mint, n.cost.Amount, n.cost.Fee, n.funds.Token)
	}

	var dollars decimal.Decimal
	for _, a := range plan.Assets {
		needed := a.Owed.Add(a.Fees)
		if a.Mint == solana.Native {
			needed = needed.Add(walletRent)
		}
		if a.Balance.LessThan(needed) {
			plan.problems = cause.Both(plan.problems, chaincheck.InsufficientFunds("the wallet has %s %s, and the batch needs %s with fees",
				amount.Format(a.Balance), knot.SymbolOf(a.Mint), amount.FormatCents(needed)))
		}
		if knot.IsDollar(a.Mint) {
			dollars = dollars.Add(a.Owed)
		}
	}
	if dollars.GreaterThan(policy.DailyLimitUSD) {
		plan.problems = cause.Both(plan.problems, policyViolation("the batch's $%s is over the policy's daily limit of $%s: raise it, or pay over several days",
			amount.FormatCents(dollars), amount.FormatCents(policy.DailyLimitUSD)))
	}
	return plan
}

package payonce

import (
	"errors"
	"fmt"
	"slices"

	"github.com/shopspring/decimal"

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

// rowNeeds is what one row needs, and what the wallet held when it was read.
type rowNeeds struct {
	to, mint     string
	cost         chaincheck.Cost
	rent         chaincheck.Rent
	opensAccount bool
	funds        chaincheck.Funds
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

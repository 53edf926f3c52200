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
	// the rent of new token accounts. Together they pay every row, in any order, if the
	// wallet also keeps its own rent minimum of SOL. A token's Fees can include a base
	// unit that is not spent, as Knot's check of the balance can need one.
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
	transfer     *chaincheck.Transfer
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
	var owed []*rowNeeds
	for i, row := range rows {
		if row.problem != nil {
			row.Err = newError(row.id, row.outcome, row.problem)
		}
		if plan.Transfers[i] = row.PlannedTransfer; row.owed != nil {
			owed = append(owed, row.owed)
		}
	}
	countEachRentOnce(owed)
	plan.Assets = assetNeedsOf(owed)

	var dollars decimal.Decimal
	for _, a := range plan.Assets {
		plan.problems = cause.Both(plan.problems, a.shortfall(owed))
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

// countEachRentOnce takes the rent of a recipient's new token account off all of their rows but the first, which opens it.
func countEachRentOnce(rows []*rowNeeds) {
	opened := map[[2]string]bool{}
	for _, n := range rows {
		account := [2]string{n.transfer.To, n.transfer.Mint}
		if n.opensAccount && opened[account] {
			n.cost.Network = n.cost.Network.Sub(n.rent.TokenAccount)
		}
		opened[account] = true
	}
}

// assetNeedsOf adds up the rows by asset, with SOL first.
func assetNeedsOf(rows []*rowNeeds) (assets []AssetNeeds) {
	place := map[string]int{} // of each mint in assets
	add := func(mint string, owed, fees, balance decimal.Decimal) {
		if _, ok := place[mint]; !ok {
			place[mint] = len(assets)
			assets = append(assets, AssetNeeds{Mint: mint, Balance: balance})
		}
		a := &assets[place[mint]]
		a.Owed = a.Owed.Add(owed)
		a.Fees = a.Fees.Add(fees)
	}
	spare := map[string]decimal.Decimal{} // by mint. Any row may be the last, so the most that one needs counts
	for _, n := range rows {
		mint := n.transfer.Mint
		add(solana.Native, decimal.Zero, n.cost.Network, n.funds.SOL)
		add(mint, n.cost.Amount, n.cost.Fee, n.funds.Token)
		spare[mint] = decimal.Max(spare[mint], n.spare())
	}
	for i, a := range assets {
		assets[i].Fees = a.Fees.Add(spare[a.Mint])
	}
	return assets
}

// spare returns how much more of its token the wallet must hold than the row spends. For SOL, the wallet's rent minimum covers that.
func (n *rowNeeds) spare() decimal.Decimal {
	t := n.transfer
	if t.Mint == solana.Native {
		return decimal.Zero
	}
	return knot.LeastBalance(t.Amount, t.Mint, t.Decimals).Sub(n.cost.Amount).Sub(n.cost.Fee)
}

// shortfall returns the refusal that some row would get for a lack of the asset, or nil.
func (a AssetNeeds) shortfall(rows []*rowNeeds) error {
	needed := a.Owed.Add(a.Fees)
	if a.Mint == solana.Native {
		if a.Balance.Equal(needed) && maySpendAllSOL(rows) {
			return nil
		}
		needed = needed.Add(rows[0].rent.Wallet)
	}
	if a.Balance.GreaterThanOrEqual(needed) {
		return nil
	}
	return chaincheck.InsufficientFunds("the wallet has %s %s, and the batch needs %s with fees",
		amount.Format(a.Balance), knot.SymbolOf(a.Mint), amount.FormatCents(needed))
}

// maySpendAllSOL reports whether the rows, in any order, can leave the wallet exactly no SOL, which the chain allows.
func maySpendAllSOL(rows []*rowNeeds) bool {
	for _, n := range rows {
		if n.transfer.Mint == solana.Native { // Knot keeps some back.
			return false
		}
		if len(rows) > 1 && n.cost.Network.LessThan(n.rent.Wallet) { // If it is last, the row before it leaves too little.
			return false
		}
	}
	return true
}

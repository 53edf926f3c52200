package chaincheck

import (
	"fmt"
	"maps"
	"math/big"
	"slices"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
)

// This file decides what a transaction means for a record. It does no I/O.

// A Transfer is the payment that a record asks for.
type Transfer struct {
	Wallet, To, Mint string
	Amount           decimal.Decimal
	Decimals         int32

	receivers []string // the accounts in which To could hold the asset, once they have been derived
}

// Delivered returns how much of the asset tx gave the recipient, apart from Knot's fee.
func (t *Transfer) Delivered(tx *solana.Transaction) decimal.Decimal {
	return t.withoutKnotFee(tx, tx.Received(t.To, t.Mint))
}

// withoutKnotFee returns the payment's part of the units that the recipient gained in tx.
// If the recipient is Knot's fee wallet, the transfer of the fee goes to the same account.
func (t *Transfer) withoutKnotFee(tx *solana.Transaction, units *big.Int) decimal.Decimal {
	gained := decimal.NewFromBigInt(units, -t.Decimals)
	if tx.EndsWithRepeat && t.isAmountWithFee(gained) {
		return decimal.Min(gained, t.Amount)
	}
	return gained
}

// receivingAccounts returns the accounts into which Knot could pay: for a token, one under each token program.
func (t *Transfer) receivingAccounts() []string {
	if t.receivers == nil {
		if t.receivers = []string{t.To}; t.Mint != solana.Native {
			t.receivers = slices.Collect(maps.Values(associatedAccounts(t.To, t.Mint)))
		}
	}
	return t.receivers
}

// reachesRecipient reports whether tx names the account into which Knot pays the recipient.
func (t *Transfer) reachesRecipient(tx *solana.Transaction) bool {
	return slices.ContainsFunc(t.receivingAccounts(), tx.Touches)
}

// credited returns how much tx paid into the recipient's account, whoever owns that account now.
func (t *Transfer) credited(tx *solana.Transaction) decimal.Decimal {
	for _, account := range t.receivingAccounts() {
		if b, ok := tx.Balance(account, t.Mint); ok {
			return t.withoutKnotFee(tx, b.Change())
		}
	}
	return t.Delivered(tx)
}

// spent returns how much of the asset left the wallet, apart from the network fee.
func (t *Transfer) spent(tx *solana.Transaction) decimal.Decimal {
	lost := decimal.NewFromBigInt(tx.Received(t.Wallet, t.Mint), -t.Decimals).Neg()
	if t.Mint == solana.Native {
		return lost.Sub(NetworkFee(tx, t.Wallet))
	}
	return lost
}

// roundingOf returns the most that Knot's rounding can take from a payment and its fee.
func roundingOf(decimals int32) decimal.Decimal { return decimal.New(2, -decimals) }

// isAbout reports whether two amounts differ by no more than Knot's rounding.
func isAbout(a, b decimal.Decimal, decimals int32) bool {
	return a.Sub(b).Abs().LessThanOrEqual(roundingOf(decimals))
}

func (t *Transfer) isAbout(a, b decimal.Decimal) bool { return isAbout(a, b, t.Decimals) }

// Matches reports whether tx is what Knot could have made of the transfer.
func (t *Transfer) Matches(tx *solana.Transaction) bool {
	if tx.Received(t.Wallet, t.Mint).Sign() >= 0 {
		return false
	}
	return t.arrived(tx) || t.leftInFull(tx)
}

// isAmount reports whether d is the transfer's amount, or one base unit less, as Knot's rounding can make it.
func (t *Transfer) isAmount(d decimal.Decimal) bool {
	return d.Equal(t.Amount) || d.Add(decimal.New(1, -t.Decimals)).Equal(t.Amount)
}

// isAmountWithFee reports whether d is the transfer's amount with Knot's fee on top.
func (t *Transfer) isAmountWithFee(d decimal.Decimal) bool {
	return t.isAbout(d, t.Amount.Add(knot.Fee(t.Amount, t.Mint)))
}

// arrived reports whether the recipient got the amount, or the amount less Knot's fee.
func (t *Transfer) arrived(tx *solana.Transaction) bool {
	got := t.Delivered(tx)
	if !got.IsPositive() {
		return false
	}
	return t.isAmount(got) || t.isAbout(got, t.Amount.Sub(knot.Fee(t.Amount, t.Mint)))
}

// leftInFull reports whether the amount left the wallet for the recipient's token account, though
// less may have arrived: the token can withhold a transfer fee, or the account can have another owner.
func (t *Transfer) leftInFull(tx *solana.Transaction) bool {
	switch {
	case t.Mint == solana.Native, tx.Obscure(), !t.reachesRecipient(tx):
		return false
	case t.Delivered(tx).GreaterThan(t.Amount), !t.paidIntoAccount(tx):
		return false
	}
	// Only the amount leaves if Knot deducts its fee, or takes none.
	spent := t.spent(tx)
	return t.isAmount(spent) || t.isAmountWithFee(spent)
}

// paidIntoAccount reports whether tx paid into the recipient's account, even if the token's transfer fee took everything.
func (t *Transfer) paidIntoAccount(tx *solana.Transaction) bool {
	if credited := t.credited(tx); !credited.IsZero() {
		return credited.IsPositive()
	}
	if t.Mint == solana.Native || !t.reachesRecipient(tx) {
		return false
	}
	// What a token withholds is in no account's balance.
	var withheld decimal.Decimal
	for _, b := range tx.Balances {
		if b.Mint == t.Mint {
			withheld = withheld.Sub(decimal.NewFromBigInt(b.Change(), -t.Decimals))
		}
	}
	leastSent := decimal.Max(t.Amount.Sub(knot.Fee(t.Amount, t.Mint)).Sub(roundingOf(t.Decimals)), decimal.Zero)
	return withheld.GreaterThan(leastSent)
}

// MayBe reports whether tx may be the payment, even if the recipient gained nothing by it.
func (t *Transfer) MayBe(tx *solana.Transaction) bool {
	if tx.Failed || !tx.SignedBy(t.Wallet) {
		return false
	}
	if tx.Touches(t.To) || tx.Pays(t.To) {
		return true
	}
	return tx.Obscure() || t.reachesRecipient(tx)
}

// IsPaidBy reports whether tx is from the wallet to the recipient, and is what Knot could have made of the transfer.
func (t *Transfer) IsPaidBy(tx *solana.Transaction) bool { return t.MayBe(tx) && t.Matches(tx) }

// IsLookAlike reports whether tx would be taken for the payment, at whatever time it was made.
// Where the node names no owners, a payment of the amount into the recipient's account counts.
func (t *Transfer) IsLookAlike(tx *solana.Transaction) bool {
	switch {
	case !t.MayBe(tx):
		return false
	case t.Matches(tx):
		return true
	case !tx.Obscure():
		return false
	}
	return t.paidIntoAccount(tx) && t.credited(tx).LessThanOrEqual(t.Amount)
}

// KnotFee returns Knot's fee in tx, in the asset sent, or zero if tx shows none.
func (t *Transfer) KnotFee(tx *solana.Transaction) decimal.Decimal {
	// What a token withholds from the recipient is not Knot's.
	for _, payment := range []decimal.Decimal{t.credited(tx), t.Amount} {
		if fee := t.spent(tx).Sub(payment); payment.IsPositive() && t.isAbout(fee, knot.Fee(t.Amount, t.Mint)) {
			return fee
		}
	}
	return decimal.Decimal{}
}

// NetworkCost returns the SOL that tx cost the wallet: the network fee, and the rent of new accounts.
func (t *Transfer) NetworkCost(tx *solana.Transaction) decimal.Decimal {
	if t.Mint == solana.Native {
		return NetworkFee(tx, t.Wallet)
	}
	return decimal.Max(decimal.NewFromBigInt(tx.Received(t.Wallet, solana.Native), -solana.NativeDecimals).Neg(), decimal.Zero)
}

// NetworkFee returns the network fee of tx in SOL if the wallet paid it, and otherwise zero.
func NetworkFee(tx *solana.Transaction, wallet string) decimal.Decimal {
	if tx.Signers[0] != wallet {
		return decimal.Decimal{}
	}
	return lamports(tx.Fee)
}

// Pick returns the transfer's payment from the transactions that may be it and
// that no record has. It returns nil if there are none, and an error unless
// there is exactly one and it matches.
func (t *Transfer) Pick(unclaimed []*solana.Transaction) (*solana.Transaction, error) {
	if len(unclaimed) == 0 {
		return nil, nil
	}
	i := slices.IndexFunc(unclaimed, t.Matches)
	switch tx := unclaimed[max(i, 0)]; {
	case i >= 0 && len(unclaimed) == 1:
		return tx, nil
	case i >= 0:
		other := unclaimed[(i+1)%len(unclaimed)]
		return nil, fmt.Errorf("%w, %s, but %d payments to the recipient belong to no record, %s among them",
			cause.ErrPossiblePayment, tx.Signature, len(unclaimed), other.Signature)
	case tx.Obscure():
		return nil, cause.Manualf("the node does not show whom %s paid", tx.Signature)
	default:
		return nil, cause.Manualf("the chain has a payment to the recipient that is unlike this one and that no record claims: %s", tx.Signature)
	}
}

// JudgeNamed returns the verdict on a record from the transaction that Knot named for it.
func (r *Record) JudgeNamed(tx *solana.Transaction) (Finding, error) {
	t := r.Transfer
	switch {
	case tx.Failed:
		return Finding{Verdict: Unpaid, Why: tx.Signature + " failed on chain"}, nil
	case !tx.SignedBy(r.Wallet):
		return Finding{}, cause.Manualf("Knot named %s, which the wallet did not sign", tx.Signature)
	case t == nil: // A trade has nothing more to compare.
	case tx.Obscure() && t.Mint != solana.Native:
		return Finding{}, fmt.Errorf("%w, %s, but the node does not show whom it paid", cause.ErrPossiblePayment, tx.Signature)
	case !t.Delivered(tx).IsPositive() && !t.Matches(tx):
		return Finding{}, fmt.Errorf("%w: %w", cause.ErrConflict,
			cause.Manualf("Knot named %s, which gave the recipient none of this asset: the key may have been used before", tx.Signature))
	}
	return Finding{Verdict: Paid, Payment: tx, Why: tx.Signature + " is final"}, nil
}

// Verify checks a person's claim that the wallet paid the record with tx. It returns an
// ErrConflict if tx shows otherwise, and false if the node does not show whom tx paid.
func (r *Record) Verify(tx *solana.Transaction) (verified bool, err error) {
	if !tx.SignedBy(r.Wallet) {
		return false, cause.Conflictf("the wallet did not sign %s", tx.Signature)
	}
	switch t := r.Transfer; {
	case tx.Failed:
		return false, cause.Conflictf("%s failed on chain", tx.Signature)
	case t == nil, t.Delivered(tx).IsPositive():
		return true, nil
	case tx.Obscure():
		return false, nil
	case t.IsLookAlike(tx):
		return true, nil
	}
	return false, cause.Conflictf("%s gave the recipient none of this asset", tx.Signature)
}

package payonce

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/solana"
)

// This file decides what a transaction means for a record. It does no I/O.

const nativeDecimals = 9

// lessFee returns what arrives when Knot deducts its fee, as it does if the wallet cannot pay it on top.
func lessFee(amount decimal.Decimal, mint string) decimal.Decimal {
	flat := decimal.New(10, -2)
	if mint == solana.Native {
		flat = decimal.New(1, -3)
	}
	return amount.Sub(amount.Shift(-2)).Sub(flat)
}

func (s *state) amount() decimal.Decimal { return number(s.field("Amount")).decimal() }

// delivered returns what tx gave the record's recipient of the record's asset.
func (s *state) delivered(tx *solana.Transaction) decimal.Decimal {
	return decimal.NewFromBigInt(tx.Received(s.field("To"), s.field("Mint")), -s.Watch.Decimals)
}

// resembles reports whether tx is what Knot could have made of the record.
func (s *state) resembles(tx *solana.Transaction) bool {
	got, unit := s.delivered(tx), decimal.New(1, -s.Watch.Decimals)
	if !got.IsPositive() || tx.Received(s.Wallet, s.field("Mint")).Sign() >= 0 {
		return false
	}
	return got.Equal(s.amount()) || got.Add(unit).Equal(s.amount()) ||
		got.Sub(lessFee(s.amount(), s.field("Mint"))).Abs().LessThanOrEqual(unit.Add(unit))
}

// timely reports whether a payment made at t can be the record's, with room for
// clocks that differ and a Knot that is slow.
func (s *state) timely(t time.Time) bool {
	return t.After(s.FirstSent.Add(-2*time.Minute)) && t.Before(s.LastSent.Add(time.Hour))
}

// concerns reports whether tx may be a payment from the wallet to the record's recipient.
func (s *state) concerns(tx *solana.Transaction) bool {
	return tx.SignedBy(s.Wallet) && (tx.Pays(s.field("To")) || tx.Obscure())
}

// paidBy returns the result of a record that tx has paid.
func (s *state) paidBy(tx *solana.Transaction) result {
	var r result
	if s.Reference == tx.Signature {
		r = s.result
	}
	link := "https://solscan.io/tx/" + tx.Signature
	if s.Cluster == "devnet" {
		link += "?cluster=devnet"
	}
	r.Reference, r.ExplorerURL = tx.Signature, cmp.Or(r.ExplorerURL, link)
	if s.Operation == opTransfer {
		got, owed := s.delivered(tx), s.amount()
		r.Delivered, r.Short = plain(got), got.LessThan(owed)
		if got.GreaterThan(owed) {
			r.Mismatch = "its Amount is " + r.Delivered
		}
	}
	return r
}

// judge settles a record by the transaction that Knot named for it.
func (s *state) judge(tx *solana.Transaction) error {
	transfer := s.Operation == opTransfer
	switch {
	case tx.Failed:
		s.settle(NotExecuted, result{}, Event{Why: tx.Signature + " failed on chain"})
		return nil
	case !tx.SignedBy(s.Wallet):
		return deadEndf("Knot named %s, which the wallet did not sign", tx.Signature)
	case transfer && tx.Obscure() && s.field("Mint") != solana.Native:
		return fmt.Errorf("%w, %s, but the node does not show whom it paid", errMayBeIt, tx.Signature)
	case transfer && !s.delivered(tx).IsPositive():
		return fmt.Errorf("%w: %w", ErrConflict, deadEndf("Knot named %s, which gave the recipient none of this asset: the key may have been used before", tx.Signature))
	}
	r := s.paidBy(tx)
	if s.Watch.Foreign && r.Short && !s.resembles(tx) { // our own send may also lose to a token's transfer fee
		r.Mismatch = "its Amount is " + r.Delivered
	}
	s.settle(Succeeded, r, Event{Why: tx.Signature + " is final"})
	return nil
}

// errMayBeIt is the dead end at a transaction that may be the record's payment.
// No person's word makes such a record NotExecuted.
const errMayBeIt = deadEnd("the chain has what may be the payment")

// recognise settles a record by the transactions that concern it and belong to no other record.
func (s *state) recognise(unclaimed []*solana.Transaction) error {
	if len(unclaimed) == 0 {
		return nil
	}
	i := slices.IndexFunc(unclaimed, s.resembles)
	switch tx := unclaimed[max(i, 0)]; {
	case i >= 0 && len(unclaimed) == 1:
		s.settle(Succeeded, s.paidBy(tx), Event{Why: "the chain has the payment, " + tx.Signature})
		return nil
	case i >= 0:
		other := unclaimed[(i+1)%len(unclaimed)]
		return fmt.Errorf("%w, %s, but %d payments to the recipient belong to no record, %s among them", errMayBeIt, tx.Signature, len(unclaimed), other.Signature)
	case tx.Obscure():
		return deadEndf("the node does not show whom %s paid", tx.Signature)
	default:
		return deadEndf("the chain has a payment to the recipient that is unlike this one and that no record claims: %s", tx.Signature)
	}
}

// vouched returns the result of a record that a person says tx has paid, unless tx shows otherwise.
func (s *state) vouched(tx *solana.Transaction) (result, error) {
	switch transfer := s.Operation == opTransfer; {
	case tx.Failed:
		return result{}, conflictf("%s failed on chain", tx.Signature)
	case !transfer && !tx.SignedBy(s.Wallet):
		return result{}, conflictf("the wallet did not sign %s", tx.Signature)
	case !transfer || s.delivered(tx).IsPositive():
		return s.paidBy(tx), nil
	case tx.Obscure():
		return s.onTrust(tx.Signature), nil
	}
	return result{}, conflictf("%s gave the recipient none of this asset", tx.Signature)
}

// onTrust is the result of a payment that a person names, and that cannot be read.
func (s *state) onTrust(reference string) result {
	if s.Operation == opTransfer {
		return result{Reference: reference, Delivered: s.field("Amount"), unverified: true}
	}
	return result{Reference: reference, unverified: true}
}

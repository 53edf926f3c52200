package chaincheck

import (
	"cmp"
	"context"
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/wait"
)

// This file shares out what left the wallet among the journal's records.

// A Statement is all that happened to a wallet in a period. At first no record has any of it.
type Statement struct {
	// Unverified are the accounts whose lists could not be tested against their balances.
	Unverified []Account

	wallet      string
	assets      map[string]*Totals // by mint
	spendings   []*spending        // oldest first
	bySignature map[string]*spending
}

// An Account is one of the wallet's: its own address for SOL, or a token account.
type Account struct{ Address, Mint string }

// Totals are one asset's sums, in whole tokens. Opening + In - Paid - Fees - Other is Closing.
type Totals struct {
	Mint                                    string
	Opening, In, Paid, Fees, Other, Closing decimal.Decimal

	decimals int32
}

func (t *Totals) whole(units *big.Int) decimal.Decimal {
	return decimal.NewFromBigInt(units, -t.decimals)
}

// A spending is a transaction by which the wallet lost something.
type spending struct {
	tx       *solana.Transaction
	lost     map[string]decimal.Decimal // by mint; what is still counted as Other
	outflows []outflow                  // those that no record explains
	claimed  bool                       // a record has it
}

// stillPays reports whether a transaction has a payment to the transfer's recipient that no record explains. t may be nil.
func (sp *spending) stillPays(t *Transfer) bool {
	return t != nil && slices.ContainsFunc(sp.outflows, func(out outflow) bool {
		return out.mint == t.Mint && slices.ContainsFunc(out.payments, func(p Payment) bool { return p.To == t.To })
	})
}

func (s *Statement) totalsOf(mint string) *Totals {
	if s.assets[mint] == nil {
		s.assets[mint] = &Totals{Mint: mint}
	}
	return s.assets[mint]
}

// add counts a transaction. What moves between two of the wallet's accounts cancels out.
func (s *Statement) add(l line) {
	lost := map[string]decimal.Decimal{}
	for _, b := range l.own {
		lost[b.Mint] = lost[b.Mint].Sub(s.assets[b.Mint].whole(b.Change()))
	}
	sp := &spending{tx: l.outgoing, lost: lost}
	for _, mint := range slices.Sorted(maps.Keys(lost)) {
		totals := s.assets[mint]
		if !lost[mint].IsPositive() {
			totals.In = totals.In.Sub(lost[mint])
			delete(lost, mint)
			continue
		}
		totals.Other = totals.Other.Add(lost[mint])
		if sp.tx == nil { // It failed, and cost only the network fee.
			continue
		}
		if out := outflowOf(sp.tx, s.wallet, totals, lost[mint]); out.total.IsPositive() {
			sp.outflows = append(sp.outflows, out)
		}
	}
	if sp.tx != nil {
		s.spendings = append(s.spendings, sp)
		s.bySignature[sp.tx.Signature] = sp
	}
}

// Claim gives a record the transaction that it names. It reports false if the period has no
// such transaction, or if that is not the record's payment.
func (s *Statement) Claim(r Record) bool {
	sp := s.bySignature[r.Reference]
	if sp == nil {
		return false
	}
	r = r.asPaidBy(s.wallet, sp.tx)
	if _, err := r.Verify(sp.tx); err != nil {
		return false
	}
	if sp.claimed && !sp.stillPays(r.Transfer) { // One transaction can pay the records of several recipients.
		return false
	}
	s.claim(sp, r.Transfer)
	return true
}

// ClaimInDoubt gives a transfer that has no signature yet the first payment that its own check would take for it.
func (s *Statement) ClaimInDoubt(r Record) {
	for _, sp := range s.nearSends(r) {
		t := r.asPaidBy(s.wallet, sp.tx).Transfer
		if !sp.claimed && r.isAfterOpening(sp.tx) && t.IsLookAlike(sp.tx) {
			s.claim(sp, t)
			return
		}
	}
}

// ClaimAmount gives a call that has no signature, such as a deposit of liquidity, the
// first outflow of the amount near its sends. The amount still counts as Other.
func (s *Statement) ClaimAmount(r Record, amount decimal.Decimal) {
	if !amount.IsPositive() {
		return
	}
	for _, sp := range s.nearSends(r) {
		i := slices.IndexFunc(sp.outflows, func(out outflow) bool { return isAbout(out.total, amount, out.decimals) })
		if i >= 0 && !sp.claimed {
			sp.outflows = slices.Delete(sp.outflows, i, i+1)
			return
		}
	}
}

// nearSends returns the spendings that were made close enough to a record's sends to be its own.
func (s *Statement) nearSends(r Record) []*spending {
	byTime := func(sp *spending, t time.Time) int { return sp.tx.Time.Compare(t) }
	first, _ := slices.BinarySearchFunc(s.spendings, r.FirstSent.Add(-MarginBefore), byTime)
	end, _ := slices.BinarySearchFunc(s.spendings, r.LastSent.Add(marginAfter), byTime)
	return s.spendings[first:max(first, end)]
}

// claim moves a payment and its fees out of Other. The figures are the chain's, as an entry
// may lack them. t is nil for a trade, which stays in Other.
func (s *Statement) claim(sp *spending, t *Transfer) {
	defer func() { sp.claimed = true }()
	if t == nil {
		sp.outflows = nil
		return
	}
	take := func(mint string, wanted decimal.Decimal) decimal.Decimal {
		taken := decimal.Min(decimal.Max(wanted, decimal.Zero), sp.lost[mint])
		sp.lost[mint] = sp.lost[mint].Sub(taken)
		s.totalsOf(mint).Other = s.totalsOf(mint).Other.Sub(taken)
		return taken
	}
	delivered := t.Delivered(sp.tx)
	if sp.tx.Obscure() {
		delivered = t.credited(sp.tx)
	}
	asset := s.totalsOf(t.Mint)
	asset.Paid = asset.Paid.Add(take(t.Mint, delivered))
	asset.Fees = asset.Fees.Add(take(t.Mint, t.KnotFee(sp.tx)))
	sol := s.totalsOf(solana.Native)
	if !sp.claimed {
		sol.Fees = sol.Fees.Add(take(solana.Native, t.NetworkCost(sp.tx)))
	}

	// Whoever else the same transaction paid is still unclaimed.
	for i, out := range sp.outflows {
		switch {
		case out.mint != t.Mint:
		case len(out.payments) == 1: // It is the record's, even if the recipient's account has another owner.
			sp.outflows[i].payments = nil
		default:
			sp.outflows[i].payments = slices.DeleteFunc(out.payments, func(p Payment) bool { return p.To == t.To })
		}
	}
}

// asPaidBy returns the record with what only its transaction shows for certain. An entry of
// TrustAPI has neither the wallet's address nor the decimals, and its token may be a symbol.
func (r Record) asPaidBy(wallet string, tx *solana.Transaction) Record {
	if r.Wallet = wallet; r.Transfer == nil {
		return r
	}
	t := *r.Transfer
	t.Wallet = wallet
	t.Decimals = solana.NativeDecimals
	for _, b := range tx.Balances {
		if b.Mint == solana.Native {
			continue
		}
		paidRecipient := b.OwnerAfter == t.To && b.After > b.Before
		if paidRecipient && knot.IsUnlisted(t.Mint) {
			t.Mint = b.Mint
		}
		if b.Mint == t.Mint {
			t.Decimals = b.Decimals
		}
	}
	r.Transfer = &t
	return r
}

// Include adds an asset to those of [Statement.Assets], even if the wallet never held it.
func (s *Statement) Include(mint string) { s.totalsOf(mint) }

// Assets returns the totals: SOL first, and then the tokens by their mint.
func (s *Statement) Assets() []Totals {
	assets := []Totals{*s.assets[solana.Native]}
	for _, mint := range slices.Sorted(maps.Keys(s.assets)) {
		if mint != solana.Native {
			assets = append(assets, *s.assets[mint])
		}
	}
	return assets
}

// Unclaimed returns the payments that no record has, oldest first.
func (s *Statement) Unclaimed() (payments []Payment) {
	for _, sp := range s.spendings {
		for _, out := range sp.outflows {
			payments = append(payments, out.payments...)
		}
	}
	return payments
}

// timesAsked is how often the node must lack a transaction. Behind a load balancer, one backend may lag.
const timesAsked = 3

// A Settled is a record that Succeeded by the journal, and when it did.
type Settled struct {
	Record
	At time.Time
}

// FindMissing reports, for each record, whether the chain lacks its payment. A payment
// that has only just been made may not be final on this node yet, and is waited for.
func (c *Chain) FindMissing(ctx context.Context, poller wait.Poller, wallet string, records []Settled) ([]bool, error) {
	missing := make([]bool, len(records))
	decided := make([]bool, len(records))
	giveUp := time.Now().Add(2 * MarginBefore)
	asked := 0
	err := poller.Until(ctx, func() (done bool, err error) {
		if !slices.Contains(decided, false) {
			return true, nil
		}
		clock, err := c.Node.Accounts(ctx, solana.Finalized, 0)
		if err != nil {
			return true, err
		}
		asked++
		for i, r := range records {
			if decided[i] {
				continue
			}
			if !solana.IsSignature(r.Reference) { // With TrustAPI, a reference can be any text.
				missing[i] = true
				decided[i] = true
				continue
			}
			tx, err := c.Node.Transaction(ctx, r.Reference)
			switch {
			case err != nil:
				return true, err
			case tx != nil:
				paid := r.asPaidBy(wallet, tx)
				_, conflict := paid.Verify(tx)
				missing[i] = conflict != nil
				decided[i] = true
			case asked >= timesAsked:
				// A node that stays behind the record cannot judge it, and neither does the period hold it.
				missing[i] = cmp.Or(clock.Time, time.Now()).After(r.At.Add(MarginBefore))
				decided[i] = missing[i] || time.Now().After(giveUp)
			}
		}
		return !slices.Contains(decided, false), nil
	})
	return missing, NodeError(err)
}

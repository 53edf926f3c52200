package payonce

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/chaincheck"
	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/wait"
)

// A Reconciliation compares a wallet's history with the journal. They agree if Unclaimed, Missing and Unverified are empty.
type Reconciliation struct {
	// Wallet is the wallet's address.
	Wallet string
	// Assets has "SOL" first, and then each token that the wallet held or the journal paid in the period.
	Assets []AssetTotals
	// Unclaimed are the payments that left the wallet and that no record has, oldest first.
	Unclaimed []Movement
	// Missing are the wallet's records that Succeeded in the period by the journal, but
	// whose transaction is not on chain, failed there, or did not pay the recipient.
	Missing []*Entry
	// Unverified are the wallet's accounts that were idle for longer than the node keeps history. What the node
	// lists for them is in the result, but nothing shows that it is all. A node with older history can verify them.
	Unverified []UnverifiedAccount
}

// An UnverifiedAccount is an account whose opening balance the node does not show. That balance
// was worked out from the closing one, so it hides any transaction that the node has left out.
type UnverifiedAccount struct {
	Address string // of a token account, or the wallet's own for SOL
	Mint    string // as in [AssetTotals]
}

// AssetTotals are one asset's sums for a period, in whole tokens, over all of the wallet's
// accounts. Opening + In - Paid - Fees - Other equals Closing. Every figure is from the chain.
type AssetTotals struct {
	Mint    string // a token's address, or "SOL". Wrapped SOL is a token
	Opening decimal.Decimal
	In      decimal.Decimal // all that arrived
	Paid    decimal.Decimal // what the recipients of the journal's transfers got
	Fees    decimal.Decimal // Knot's and the network's on those transfers, with the rent of new accounts
	// Other is all else that left: unclaimed payments, trades, liquidity, the fees
	// of failed transactions, and what a token withheld from a recipient.
	Other   decimal.Decimal
	Closing decimal.Decimal
}

// A Movement is a payment that left the wallet. A transaction that paid several people has one for each.
type Movement struct {
	Signature string
	To        string          // the recipient's wallet; empty if the tokens were burned, or the node does not name it
	Mint      string          // as in [AssetTotals]
	Amount    decimal.Decimal // what arrived, so without Knot's fee
	Time      time.Time
}

// Reconcile compares the wallet's finalized history, from since until now, with the journal.
// A zero since means all of it. It needs SolanaRPC, changes nothing, and may run beside
// payouts: a matching payment counts as that of a record which is Pending or in doubt,
// unless the record needs manual resolution.
//
// It fails unless the transactions that the node lists add up to each account's balance.
// So the node's history must reach back to since. An account whose last transaction before that
// has been dropped is Unverified. Reconcile reads every transaction of the period, and the
// records that have changed in it. MaxElapsed limits each call to the node, and only ctx limits the whole.
// A difference is in the result, and is no error.
func (k *Knot) Reconcile(ctx context.Context, since time.Time) (*Reconciliation, error) {
	return k.ReconcilePeriod(ctx, since, time.Time{})
}

// ReconcilePeriod is [Knot.Reconcile] for a period that has ended. It covers the payments at or after since and
// before until, to the second, so that one period's Closing is the next one's Opening. A zero until means now.
//
// It still reads every transaction up to now, as only today's balances can prove the history complete.
// It fails if the node's newest final block is from before until.
func (k *Knot) ReconcilePeriod(ctx context.Context, since, until time.Time) (*Reconciliation, error) {
	chain, err := k.requireChain("Reconcile")
	if err != nil {
		return nil, fmt.Errorf("payonce: %w", err)
	}
	result, err := chain.reconcile(ctx, since, until)
	if err != nil {
		return nil, fmt.Errorf("payonce: reconcile: %w", err)
	}
	return result, nil
}

// A reconciler gives each record of the journal its part of a statement.
type reconciler struct {
	*chainProvider
	statement *chaincheck.Statement
	since     time.Time
	until     time.Time // zero for now
	payer     account
	owner     *knot.Token // names the wallet in entries of TrustAPI

	unsigned  []state              // they may have spent something, and have no signature to show for it
	elsewhere []Row                // they Succeeded, and the statement lacks their payment
	settled   []chaincheck.Settled // the same records, as package chaincheck takes them
}

func (p *chainProvider) reconcile(ctx context.Context, since, until time.Time) (*Reconciliation, error) {
	if since.After(time.Now().Add(maxJournalSinceAhead)) {
		return nil, cause.Invalidf("since %s: it is in the future", since.Format(time.RFC3339))
	}
	if !until.IsZero() && !until.After(since) {
		return nil, cause.Invalidf("until %s: it is not after since", until.Format(time.RFC3339))
	}
	token, err := p.token(ctx)
	if err != nil {
		return nil, err
	}
	r := &reconciler{chainProvider: p, since: since, until: until, owner: p.ownerOfToken(token)}
	if r.payer, err = p.awaitAccount(ctx, token); err != nil {
		return nil, err
	}
	ctx = httpx.WithPriority(ctx, httpx.Poll) // Payouts go first on a node that limits its rate.
	// The chain is read first. A record is journalled before it is sent, so the journal then has every payment's record.
	if r.statement, err = p.chain.ReadStatement(ctx, p.poller, r.payer.wallet, since, until); err != nil {
		return nil, err
	}
	if err := r.addRecords(ctx); err != nil {
		return nil, err
	}
	for _, s := range r.unsigned { // They come last, so that they take no other record's payment.
		r.claimUnsigned(s)
	}

	result := &Reconciliation{Wallet: r.payer.wallet}
	for _, t := range r.statement.Assets() {
		result.Assets = append(result.Assets, AssetTotals{
			Mint: t.Mint, Opening: t.Opening, In: t.In, Paid: t.Paid, Fees: t.Fees, Other: t.Other, Closing: t.Closing,
		})
	}
	for _, payment := range r.statement.Unclaimed() {
		result.Unclaimed = append(result.Unclaimed, Movement(payment))
	}
	for _, account := range r.statement.Unverified {
		result.Unverified = append(result.Unverified, UnverifiedAccount(account))
	}
	if result.Missing, err = r.findMissing(ctx); err != nil {
		return nil, err
	}
	return result, nil
}

// awaitAccount is accountOf, but waits out a 429 for MaxElapsed. Another process's batch can use all of the wallet's allowance.
func (p *chainProvider) awaitAccount(ctx context.Context, token string) (payer account, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, p.api.policy.MaxElapsed, cause.ErrMaxElapsed)
	defer cancel()
	err = p.poller.Until(ctx, func() (done bool, err error) {
		payer, err = p.accountOf(ctx, token)
		return !httpx.HasStatus(err, http.StatusTooManyRequests), err
	})
	return payer, err
}

// addRecords adds the unsettled records, and those that have Succeeded since the period began.
func (r *reconciler) addRecords(ctx context.Context) error {
	const slack = 2 * time.Hour // The chain has a clock of its own.
	paid := Filter{Outcomes: []Outcome{Succeeded}}
	if !r.since.IsZero() {
		paid.ChangedWithin = min(time.Since(r.since), wait.Forever) + slack
	}
	// The unsettled are listed first, so that one which settles meanwhile is in both lists, and not in neither.
	open := map[string]Row{}
	for _, filter := range []Filter{{Outcomes: unsettled}, paid} {
		for row, err := range r.records.journal.List(ctx, filter) {
			if err != nil {
				return cause.Journal(cause.PreferContext(ctx, err))
			}
			if row.Outcome != Succeeded {
				open[row.ID] = row
				continue
			}
			delete(open, row.ID)
			if err := r.addRecord(row); err != nil {
				return err
			}
		}
	}
	for _, row := range slices.SortedFunc(maps.Values(open), func(a, b Row) int { return a.Created.Compare(b.Created) }) {
		if err := r.addRecord(row); err != nil {
			return err
		}
	}
	return nil
}

// addRecord gives a record its transaction, or keeps the record for later if the statement has none.
func (r *reconciler) addRecord(row Row) error {
	s, err := decodeState(r.records.journal, row)
	if err != nil || s.account.provider != providerKnot {
		return err
	}
	s.reference = signatureOf(s)
	if r.statement.Claim(chainRecord(s)) || !r.isOwnWallet(s.account) {
		return nil
	}

	isTransfer := s.payload.operation == knot.OpTransfer
	switch {
	case mayHaveSpentUnsigned(s):
		s.history = nil
		r.unsigned = append(r.unsigned, s)
	case s.outcome == Succeeded && mayBePaidSince(s, r.since) && mayBePaidBefore(s, r.until):
		if isTransfer && !knot.IsUnlisted(s.payload.value(fieldMint)) {
			r.statement.Include(s.payload.value(fieldMint))
		}
		r.elsewhere = append(r.elsewhere, row)
		r.settled = append(r.settled, chaincheck.Settled{Record: chainRecord(s), At: successOf(s).Time})
	}
	return nil
}

// mayHaveSpentUnsigned reports whether a record may have spent something, and has no signature to show for it.
func mayHaveSpentUnsigned(s state) bool {
	switch {
	case s.outcome == Succeeded:
		return s.payload.operation != knot.OpTransfer && !solana.IsSignature(s.reference)
	case s.isHeld(), s.needsPerson: // Nothing shows whose a matching payment is.
		return false
	}
	return !solana.IsSignature(s.reference)
}

// isOwnWallet reports whether a record is of the wallet that is being reconciled.
// An entry of TrustAPI has no address, unless Wallet was set to one.
func (r *reconciler) isOwnWallet(a account) bool {
	switch {
	case a.mode == modeChain:
		return a.cluster == r.payer.cluster && a.wallet == r.payer.wallet
	case a.host != r.payer.host:
		return false
	case a.agent != "" && r.owner.AgentID != "":
		return a.agent == r.owner.AgentID
	}
	return slices.Contains([]string{"", r.payer.wallet, r.owner.Subject}, a.wallet)
}

// successOf returns the event with which a record Succeeded.
func successOf(s state) Event {
	for _, event := range slices.Backward(s.history) {
		if event.Outcome == Succeeded && !event.Closed {
			return event
		}
	}
	return Event{Time: s.lastSent}
}

// mayBePaidSince reports whether a Succeeded record's payment must be looked for. One that was
// seen on chain, and not sent in the period, is older: an import is, and the node may have pruned it.
func mayBePaidSince(s state, since time.Time) bool {
	success := successOf(s)
	if s.account.mode == modeChain && !success.Unverified {
		return !s.lastSent.IsZero() && !s.lastSent.Before(since)
	}
	return !success.Time.Before(since)
}

// mayBePaidBefore reports whether a Succeeded record's payment may be from before until, which is zero for now.
func mayBePaidBefore(s state, until time.Time) bool {
	earliest := cmp.Or(s.paidAt, s.firstSent, successOf(s).Time)
	return until.IsZero() || earliest.Before(until)
}

// claimUnsigned gives a record that has no signature what it is likely to have spent.
func (r *reconciler) claimUnsigned(s state) {
	record := chainRecord(s)
	asked := func(field string) decimal.Decimal { return amount.Parse(s.payload.value(field)) }
	switch s.payload.operation {
	case knot.OpTransfer:
		r.statement.ClaimInDoubt(record)
	case knot.OpTrade:
		r.statement.ClaimAmount(record, asked("Amount"))
	case knot.OpAddLiquidity:
		y := asked("AmountY")
		if deposit := figuresOf[Deposit](&s); deposit != nil && y.IsZero() { // Knot has worked it out.
			y = deposit.DepositedAmountY
		}
		r.statement.ClaimAmount(record, asked("AmountX"))
		r.statement.ClaimAmount(record, y)
	}
}

// findMissing looks up the payments that the statement lacks. They may be from just before or after the period.
func (r *reconciler) findMissing(ctx context.Context) (entries []*Entry, err error) {
	missing, err := r.chain.FindMissing(ctx, r.poller, r.payer.wallet, r.settled)
	if err != nil {
		return nil, err
	}
	for i, row := range r.elsewhere {
		if !missing[i] {
			continue
		}
		entry, err := entryOf(r.records.journal, row, nil)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

package chaincheck

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/wait"
)

// This file reads all that happened to a wallet in a period. As in the proof by balance,
// the node's lists are believed only if they add up to the change in each account's balance.

const (
	// maxBehind is how old the node's finalized state may be. The chain's clock is only meant to be this exact.
	maxBehind = time.Hour
	// fetchBatch is how many whole transactions are in memory at once.
	fetchBatch = 256
)

type progressKey struct{}

// WithProgress returns a context under which [Chain.ReadStatement] reports how many transactions
// it has read, and how many it has listed so far. The calls of report never overlap.
func WithProgress(ctx context.Context, report func(read, listed int)) context.Context {
	return context.WithValue(ctx, progressKey{}, report)
}

// A holding names one asset in one account: the wallet's SOL, or a token account's units.
type holding struct{ account, mint string }

// An accountBook is what is known of one holding.
type accountBook struct {
	holding
	decimals         int32
	opening, closing uint64
	closingSlot      uint64 // zero until closing has been read. It can be later than the statement's slot
	opened           bool   // the node showed a transaction from before the period
	explained        bool
	unverified       bool // the node no longer has its opening balance, so that was worked out from the closing one
}

// A line is one transaction of the wallet's. Dust is common, so only the wallet's part of a deposit is kept.
type line struct {
	slot     uint64
	isLate   bool // it is after the period
	own      []solana.Balance
	outgoing *solana.Transaction // set if the wallet lost anything
}

// A statementReader holds the work of [Chain.ReadStatement].
type statementReader struct {
	chain    *Chain
	wallet   string
	since    time.Time
	until    time.Time // zero if the period runs to slot
	slot     uint64    // the newest that was final when the reading began
	books    []*accountBook
	bookOf   map[holding]*accountBook
	lines    map[string]line // by signature
	progress func(read, listed int)
	pruned   bool // the node is known to have dropped older history, and none of the period
}

// ReadStatement reads the wallet's finalized history from since to just before until, or to now if that is zero, for SOL
// and for every token account that it has or had. It fails unless the history explains each account's balance,
// except for an account that was idle for longer than the node keeps history: see [Statement.Unverified].
// A node shows only today's balances, so the transactions after until are read too.
func (c *Chain) ReadStatement(ctx context.Context, poller wait.Poller, wallet string, since, until time.Time) (*Statement, error) {
	r := &statementReader{
		chain:    c,
		wallet:   wallet,
		since:    since.Truncate(time.Second), // A block's time has whole seconds.
		until:    until.Truncate(time.Second),
		bookOf:   map[holding]*accountBook{},
		lines:    map[string]line{},
		progress: func(int, int) {},
	}
	if report, ok := ctx.Value(progressKey{}).(func(int, int)); ok {
		r.progress = report
	}
	tokenAccounts, err := c.Node.TokenAccounts(ctx, wallet)
	if err != nil {
		return nil, NodeError(err)
	}
	r.track(holding{wallet, solana.Native}, solana.NativeDecimals)
	for _, a := range tokenAccounts {
		r.track(holding{a.Address, a.Mint}, a.Decimals)
	}

	listings := 0
	err = poller.Until(ctx, func() (done bool, err error) {
		err = r.listUnexplained(ctx)
		listings++
		incomplete := isIncomplete(err)
		if incomplete && listings >= maxListings {
			return true, cause.Manualf("%v; a later run or another node may be able to", err)
		}
		return !incomplete, err
	})
	if err != nil {
		return nil, NodeError(err)
	}
	return r.statement(), nil
}

// track adds a holding to those that must be explained.
func (r *statementReader) track(h holding, decimals int32) {
	if r.bookOf[h] == nil {
		r.bookOf[h] = &accountBook{holding: h, decimals: decimals}
		r.books = append(r.books, r.bookOf[h])
	}
}

// listUnexplained lists each account whose balance is not explained yet, and checks the sums.
func (r *statementReader) listUnexplained(ctx context.Context) error {
	// Listing one account can reveal another, which has been closed since, so r.books grows.
	for i := 0; i < len(r.books); i++ {
		book := r.books[i]
		if book.closingSlot == 0 {
			if err := r.readClosing(ctx, r.books[i:]); err != nil {
				return err
			}
		}
		if !book.explained {
			if err := r.list(ctx, book); err != nil {
				return err
			}
		}
	}
	return r.checkSums(ctx)
}

// readClosing reads the balances of some holdings, each with the slot of the call that gave it. The first call sets r.slot.
func (r *statementReader) readClosing(ctx context.Context, books []*accountBook) error {
	var addresses []string
	for _, book := range books {
		addresses = append(addresses, book.account)
	}
	state, err := r.chain.Node.SplitAccounts(ctx, solana.Finalized, r.slot, nil, addresses)
	if err != nil {
		return err
	}
	if !state.Time.IsZero() && time.Since(state.Time) > maxBehind {
		return fmt.Errorf("the node is behind: its last final block is from %s", state.Time.Format(time.RFC3339))
	}
	if !state.Time.IsZero() && state.Time.Before(r.until) {
		return fmt.Errorf("the period is not final yet: the node's last final block is from %s", state.Time.UTC().Format(time.RFC3339))
	}
	r.slot = cmp.Or(r.slot, state.Slot)
	for _, book := range books {
		book.closingSlot = state.SlotOf(book.account)
		if a := state.Accounts[book.account]; book.mint == solana.Native {
			book.closing = a.Lamports
		} else if a.Mint == book.mint && a.Owner == r.wallet {
			book.closing = a.Units
		}
	}
	return nil
}

// list reads an account's transactions in the period, and what it held before them.
// Transactions from earlier listings are kept, since each of them is real.
func (r *statementReader) list(ctx context.Context, book *accountBook) error {
	var unread, earlier []solana.Entry
	for page, err := range r.chain.Node.Pages(ctx, book.account, "", book.closingSlot, solana.FullPage) {
		if err != nil {
			return err
		}
		entries := slices.DeleteFunc(slices.Clone(page.Entries), func(e solana.Entry) bool { return e.Slot > book.closingSlot })
		n, err := r.countInPeriod(ctx, entries)
		if err != nil {
			return err
		}
		earlier = append(earlier, entries[n:]...)
		unread = append(unread, slices.DeleteFunc(entries[:n], func(e solana.Entry) bool { return r.lines[e.Signature].slot != 0 })...)
		r.progress(len(r.lines), len(r.lines)+len(unread))
		if len(splitBySlot(earlier)) > maxOpeningSlots {
			break
		}
	}
	if err := r.fetch(ctx, unread); err != nil {
		return err
	}
	return r.findOpening(ctx, book, earlier)
}

// countInPeriod returns how many of the entries, newest first, are not older than the period.
// Time never falls from one slot to the next, so a few entries are enough to date.
func (r *statementReader) countInPeriod(ctx context.Context, entries []solana.Entry) (n int, err error) {
	if r.since.IsZero() {
		return len(entries), nil
	}
	n, _ = slices.BinarySearchFunc(entries, r.since, func(e solana.Entry, since time.Time) int {
		if e.Time.IsZero() && err == nil {
			e.Time, err = r.chain.Node.BlockTime(ctx, e.Slot)
		}
		if e.Slot <= r.slot && e.Time.Before(since) {
			return 1
		}
		return -1
	})
	return n, err
}

// splitBySlot groups sorted entries by their slot.
func splitBySlot(entries []solana.Entry) (groups [][]solana.Entry) {
	for i, e := range entries {
		if i == 0 || e.Slot != entries[i-1].Slot {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], e)
	}
	return groups
}

// fetch gives each of the entries a line.
func (r *statementReader) fetch(ctx context.Context, entries []solana.Entry) error {
	listed := len(r.lines) + len(entries)
	for batch := range slices.Chunk(entries, fetchBatch) {
		// The client's own fetcher would keep them all for an hour.
		txs, fetchErr := solana.NewFetcher(r.chain.Node).All(ctx, batch)
		for i, tx := range txs {
			if tx == nil {
				continue
			}
			tx.Time = cmp.Or(tx.Time, batch[i].Time)
			if err := r.addLine(ctx, tx); err != nil {
				return err
			}
		}
		if r.progress(len(r.lines), listed); fetchErr != nil {
			return fetchErr
		}
	}
	return nil
}

func (r *statementReader) addLine(ctx context.Context, tx *solana.Transaction) (err error) {
	l := line{slot: tx.Slot, own: r.ownBalances(tx)}
	for _, b := range l.own {
		r.track(holding{b.Account, b.Mint}, b.Decimals)
	}
	if !tx.Failed && slices.ContainsFunc(l.own, func(b solana.Balance) bool { return b.After < b.Before }) {
		l.outgoing = tx
	}
	if l.outgoing != nil || !r.until.IsZero() {
		if tx.Time, err = r.chain.TimeOf(ctx, tx); err != nil {
			return err
		}
	}
	isAfterUntil := !r.until.IsZero() && !tx.Time.Before(r.until)
	l.isLate = isAfterUntil || tx.Slot > r.slot
	r.lines[tx.Signature] = l
	return nil
}

// ownBalances returns the wallet's balances in tx. A token account can change hands,
// and counts as empty for as long as it is someone else's.
func (r *statementReader) ownBalances(tx *solana.Transaction) (own []solana.Balance) {
	for _, b := range tx.Balances {
		isWallets := b.OwnerBefore == r.wallet || b.OwnerAfter == r.wallet
		if !isWallets && r.bookOf[holding{b.Account, b.Mint}] == nil {
			continue
		}
		if cmp.Or(b.OwnerBefore, r.wallet) != r.wallet {
			b.Before = 0
		}
		if cmp.Or(b.OwnerAfter, r.wallet) != r.wallet {
			b.After = 0
		}
		own = append(own, b)
	}
	return own
}

// findOpening takes an account's opening balance from its last transactions before the period.
// With none, the account is taken to be new, and the sums show whether that is so.
func (r *statementReader) findOpening(ctx context.Context, book *accountBook, earlier []solana.Entry) (err error) {
	slots := splitBySlot(earlier)
	book.unverified = false
	book.opening, book.opened, err = openingBalance(book.holding, func() ([]*solana.Transaction, error) {
		if len(slots) == 0 {
			return nil, nil
		}
		entries := slots[0]
		slots = slots[1:]
		return r.fetchOwnParts(ctx, entries)
	})
	return err
}

// fetchOwnParts returns the entries' transactions, each once, with only the wallet's balances.
func (r *statementReader) fetchOwnParts(ctx context.Context, entries []solana.Entry) (parts []*solana.Transaction, err error) {
	seen := map[string]bool{}
	for batch := range slices.Chunk(entries, fetchBatch) {
		txs, err := solana.NewFetcher(r.chain.Node).All(ctx, batch)
		if err != nil {
			return nil, err
		}
		for _, tx := range txs {
			if !seen[tx.Signature] {
				seen[tx.Signature] = true
				parts = append(parts, &solana.Transaction{Balances: r.ownBalances(tx)})
			}
		}
	}
	return parts, nil
}

// checkSums marks the accounts whose transactions add up, and returns an errIncomplete for the first that does not.
func (r *statementReader) checkSums(ctx context.Context) (err error) {
	sums := map[holding]balanceSum{}
	for _, book := range r.books {
		sums[book.holding] = newBalanceSum(book.opening, book.closing)
	}
	for _, l := range r.lines {
		for _, b := range l.own {
			if h := (holding{b.Account, b.Mint}); l.slot <= r.bookOf[h].closingSlot {
				sums[h].explain(b)
			}
		}
	}
	for _, book := range r.books {
		sum := sums[book.holding]
		if book.explained = sum.addsUp(); book.explained || err != nil {
			continue
		}
		if r.assumeOpening(ctx, book, sum) {
			continue
		}
		err = fmt.Errorf("%w in %s", sum.gapError(book.mint, book.decimals), book.account)
		if !book.opened {
			err = fmt.Errorf("%w, and does not show what that account held before the period", err)
		}
	}
	return err
}

// statement sums up the period. Each balance is taken back to the period's end.
func (r *statementReader) statement() *Statement {
	s := &Statement{wallet: r.wallet, assets: map[string]*Totals{}, bySignature: map[string]*spending{}}
	for _, book := range r.books {
		if book.unverified {
			s.Unverified = append(s.Unverified, Account{Address: book.account, Mint: book.mint})
		}
		totals := s.totalsOf(book.mint)
		totals.decimals = book.decimals
		totals.Opening = totals.Opening.Add(totals.whole(new(big.Int).SetUint64(book.opening)))
		totals.Closing = totals.Closing.Add(totals.whole(new(big.Int).SetUint64(book.closing)))
	}
	for _, signature := range slices.Sorted(maps.Keys(r.lines)) {
		l := r.lines[signature]
		if !l.isLate {
			s.add(l)
			continue
		}
		for _, b := range l.own {
			if totals := s.assets[b.Mint]; l.slot <= r.bookOf[holding{b.Account, b.Mint}].closingSlot {
				totals.Closing = totals.Closing.Sub(totals.whole(b.Change()))
			}
		}
	}
	slices.SortStableFunc(s.spendings, func(a, b *spending) int { return cmp.Compare(a.tx.Slot, b.tx.Slot) })
	return s
}

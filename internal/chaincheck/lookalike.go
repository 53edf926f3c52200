package chaincheck

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/wait"
)

// This file finds the payments that a journal may have forgotten.

const (
	// LookBack is how far back a forgotten payment is looked for.
	LookBack = 30 * 24 * time.Hour
	// MaxLookAlikes limits how many a record keeps. If those are all released, the next search finds the rest.
	MaxLookAlikes = 32
)

// A LookAlike is a transaction that would be taken for a record's payment, and that no record has.
type LookAlike struct {
	Signature string
	Time      time.Time // zero if the node does not show it
	// Unread says that the wallet's and the recipient's lists have it, but that it could not be read.
	Unread bool
}

// A LookAlikeFilter says which payments cannot hold a record.
type LookAlikeFilter struct {
	// Since is when the journal began. Earlier payments were made by older code.
	Since time.Time
	// IsClaimed reports the payments that another record accounts for, or that a person has dismissed for this one.
	IsClaimed IsClaimed
	// Shared, if set, stands in for the record's own listing of its recipient.
	Shared *SharedSearch
}

// IsOlderCode reports whether a payment is known to be from before the journal began.
// A block's time has whole seconds, so the second in which it began does not count.
func IsOlderCode(made, journalSince time.Time) bool {
	return !made.IsZero() && made.Before(journalSince.Truncate(time.Second))
}

func (f LookAlikeFilter) isOlderCode(made time.Time) bool { return IsOlderCode(made, f.Since) }

// FindLookAlikes returns the newest look-alikes of a transfer. s is from [Chain.SnapshotsToSearch]. While a confirmed
// transaction may become a look-alike, it searches again with new snapshots. It also returns the last one that it used.
func (c *Chain) FindLookAlikes(ctx context.Context, s *Snapshot, filter LookAlikeFilter) (found []LookAlike, last *Snapshot, err error) {
	err = c.poller.Until(ctx, func() (done bool, err error) {
		if last != nil {
			snapshots, err := c.SnapshotsToSearch(ctx, *s.Transfer)
			if err != nil {
				return true, err
			}
			s = snapshots[0]
			filter.Shared = nil // Its lists are older than this snapshot.
		}
		last = s
		found, err = c.searchSnapshot(ctx, s, filter)
		return !errors.Is(err, errUnfinal), err
	})
	return found, last, err
}

// searchSnapshot returns no look-alike and no error only if the wallet's list had reached the snapshot before the search began.
func (c *Chain) searchSnapshot(ctx context.Context, s *Snapshot, filter LookAlikeFilter) ([]LookAlike, error) {
	// The list has mostly reached it, so both are done at once. A shared search cannot do that, as it keeps what it has listed.
	if filter.Shared == nil {
		var checking sync.WaitGroup
		var reached bool
		checking.Go(func() { reached = c.listHasReached(ctx, s) })
		found, err := c.listLookAlikes(ctx, s, filter)
		if checking.Wait(); reached || len(found) > 0 || err != nil {
			return found, err
		}
	}
	behind := c.awaitList(ctx, s)
	if behind != nil {
		filter.Shared = nil
	}
	found, err := c.listLookAlikes(ctx, s, filter)
	if len(found) > 0 {
		return found, err
	}
	return nil, cmp.Or(behind, err)
}

// listLookAlikes returns the final look-alikes that the node lists. If there are none, the error is an errUnfinal while one may be on its way.
func (c *Chain) listLookAlikes(ctx context.Context, s *Snapshot, filter LookAlikeFilter) ([]LookAlike, error) {
	t := s.Transfer
	oldest := time.Now().Add(-LookBack)
	isOld := func(e solana.Entry) bool {
		if e.Time.IsZero() {
			return false
		}
		return e.Time.Before(oldest) || filter.isOlderCode(e.Time)
	}
	skip := c.skipper(t, filter)
	entries, err := c.lookAlikeCandidates(ctx, s, filter.Shared, isOld, skip)
	if err != nil {
		return nil, NodeError(err)
	}
	unfinal, entries := splitUnfinal(entries)
	c.noteUnfinal(ctx, t, unfinal)
	sighted, unsettled := c.reviewSightings(ctx, s, skip)
	entries = mergeEntries(entries, sighted)

	// Those that cannot be read hold the record too, so this error matters only if ctx has ended.
	txs, _ := c.Transactions.All(ctx, entries)
	var found []LookAlike
	for i, e := range entries {
		if txs[i] == nil {
			found = append(found, LookAlike{Signature: e.Signature, Time: e.Time, Unread: true})
		} else if t.IsLookAlike(txs[i]) {
			e.Time, _ = c.TimeOf(ctx, txs[i]) // One that cannot be dated holds the record.
			if !isOld(e) {
				found = append(found, LookAlike{Signature: e.Signature, Time: e.Time})
			}
		}
	}
	if len(found) == 0 && unsettled != nil {
		return nil, NodeError(unsettled)
	}
	return found[:min(len(found), MaxLookAlikes)], cause.FromContext(ctx)
}

// mergeEntries returns the entries of both lists, each once, newest first.
func mergeEntries(entries, others []solana.Entry) []solana.Entry {
	for _, other := range others {
		if !slices.ContainsFunc(entries, func(e solana.Entry) bool { return e.Signature == other.Signature }) {
			entries = append(entries, other)
		}
	}
	slices.SortStableFunc(entries, func(a, b solana.Entry) int { return cmp.Compare(b.Slot, a.Slot) })
	return entries
}

// skipper returns a function that reports whether a transaction cannot hold the transfer.
// One that is known to be another payment needs no read of the journal.
func (c *Chain) skipper(t *Transfer, filter LookAlikeFilter) IsClaimed {
	return func(ctx context.Context, signature string) (bool, error) {
		if tx := c.Transactions.Known(signature); tx != nil && !t.IsLookAlike(tx) {
			return true, nil
		}
		if c.payees.paidOthers(signature, t) {
			return true, nil
		}
		return filter.IsClaimed(ctx, signature)
	}
}

// lookAlikeCandidates returns the entries that must be read to find a transfer's look-alikes.
func (c *Chain) lookAlikeCandidates(ctx context.Context, s *Snapshot, shared *SharedSearch, isOld func(solana.Entry) bool, skip IsClaimed) ([]solana.Entry, error) {
	if shared == nil {
		return c.ownCandidates(ctx, s, isOld, skip)
	}
	entries, err := shared.candidates(ctx, c, s.Transfer, s.Slot, isOld)
	if err != nil {
		return nil, err
	}
	recent, err := shared.recent.Get(ctx, "", func() ([]*solana.Transaction, error) { return c.readRecent(ctx, s, shared.isClaimed) })
	if err != nil {
		return nil, err
	}
	// Other rows may share the entries, and merging sorts them.
	return dropClaimed(ctx, mergeEntries(slices.Clone(entries), s.Transfer.lookAlikesAmong(recent)), skip)
}

// ownCandidates reads two lists side by side, and asks only once about an entry that is in both.
func (c *Chain) ownCandidates(ctx context.Context, s *Snapshot, isOld func(solana.Entry) bool, skip IsClaimed) ([]solana.Entry, error) {
	var asked wait.Cache[bool]
	skipOnce := func(ctx context.Context, signature string) (bool, error) {
		return asked.Get(ctx, signature, func() (bool, error) { return skip(ctx, signature) })
	}
	s.Transfer.receivingAccounts() // They are derived on first use, which must not happen on both sides at once.
	var reading sync.WaitGroup
	var recent []*solana.Transaction
	var recentErr error
	reading.Go(func() { recent, recentErr = c.readRecent(ctx, s, skipOnce) })
	entries, err := c.candidates(ctx, solana.Confirmed, s.Transfer, s.Slot, isOld, skipOnce)
	reading.Wait()
	return mergeEntries(entries, s.Transfer.lookAlikesAmong(recent)), cmp.Or(err, recentErr)
}

// MayHavePaid reports whether a look-alike may be the payment of a transfer that is in doubt.
// It is false for one that could not be read, which may just as well be a forgotten payment.
func (c *Chain) MayHavePaid(r Record, l LookAlike) bool {
	if r.Reference != "" || r.FirstSent.IsZero() { // Its payment is known, or it was never sent.
		return false
	}
	if !l.Time.IsZero() && r.isFarFromSend(l.Time) {
		return false
	}
	tx := c.Transactions.Known(l.Signature)
	if tx == nil {
		return false
	}
	return r.isAfterOpening(tx) && r.Transfer.IsLookAlike(tx)
}

// StillHolding returns those of a record's look-alikes that are not released. Time does not
// release one, and neither does a list that lacks it. The error says why one is still unread.
func (c *Chain) StillHolding(ctx context.Context, t *Transfer, held []LookAlike, filter LookAlikeFilter) (still []LookAlike, err error) {
	for _, l := range held {
		claimed, claimErr := filter.IsClaimed(ctx, l.Signature)
		if claimErr != nil {
			return slices.Clone(held), claimErr
		}
		if claimed || filter.isOlderCode(l.Time) {
			continue
		}
		needsRead := l.Unread || l.Time.IsZero()
		if needsRead && err == nil {
			txs, readErr := c.Transactions.All(ctx, []solana.Entry{{Signature: l.Signature}})
			switch {
			case readErr != nil && l.Unread:
				err = c.manualIfPruned(ctx, l, readErr)
			case readErr != nil:
			case !t.IsLookAlike(txs[0]):
				continue
			default:
				l.Unread = false
				l.Time, _ = c.TimeOf(ctx, txs[0])
			}
		}
		if !filter.isOlderCode(l.Time) {
			still = append(still, l)
		}
	}
	return still, err
}

// manualIfPruned turns the error of reading a look-alike into one that needs a
// person, if the node's history now begins after it. Calling again cannot help then.
func (c *Chain) manualIfPruned(ctx context.Context, l LookAlike, readErr error) error {
	if l.Time.IsZero() || !errors.Is(readErr, solana.ErrNotShown) {
		return readErr
	}
	first, err := c.Node.FirstAvailable(ctx)
	if err != nil || first == 0 {
		return readErr
	}
	if began, err := c.Node.BlockTime(ctx, first); err != nil || began.Before(l.Time) {
		return readErr
	}
	return cause.Manualf("the node's history no longer reaches back to %s; another node may be able to show it", l.Signature)
}

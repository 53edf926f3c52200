package chaincheck

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/payonce/payonce/internal/solana"
)

// This file keeps the search for look-alikes from trusting a node that is behind. The node's clock
// shows how old its balances are, and those balances show whether its lists have come as far.

const (
	// newestEntries is how much of the wallet's list is read at first. It is enough unless the wallet's last slot is crowded.
	newestEntries = 10
	// reuseList is how long a list that was ahead of its snapshot also serves for others, as in a batch.
	reuseList = 5 * time.Second
)

var errListBehind = errors.New("the node's list of the wallet's transactions has not reached the wallet's balance")

// SnapshotsToSearch is [Chain.BatchSnapshots] for transfers of one wallet that are to be searched for. It
// refuses a node whose clock is behind. It lists the wallet meanwhile, so that this costs no time.
func (c *Chain) SnapshotsToSearch(ctx context.Context, transfers ...Transfer) ([]*Snapshot, error) {
	wallet := transfers[0].Wallet
	var listing sync.WaitGroup
	defer listing.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	list := c.listAhead.Load()
	isReused := list != nil && list.wallet == wallet && time.Since(list.read) < reuseList
	if !isReused {
		listing.Go(func() { list = c.listWallet(ctx, wallet) })
	}

	snapshots, err := c.BatchSnapshots(ctx, transfers)
	if err != nil {
		return nil, err
	}
	for _, s := range snapshots {
		if err := c.checkClock(s); err != nil {
			return nil, err
		}
	}
	listing.Wait()
	slot := snapshots[len(snapshots)-1].Slot
	if isReused && !list.isAheadOf(slot) {
		list = c.listWallet(ctx, wallet)
	}
	if list.isAheadOf(slot) {
		c.listAhead.Store(list)
	}
	for _, s := range snapshots {
		s.list = list
	}
	return snapshots, nil
}

// checkClock refuses a snapshot that is too old to show recent payments.
func (c *Chain) checkClock(s *Snapshot) error {
	if s.Time.IsZero() {
		return errors.New("the node does not show its clock, and so not how far behind it is; another node may be able to")
	}
	if s.lag > c.maxLag {
		return fmt.Errorf("the node's clock is %v behind this machine's, and MaxNodeLag allows %v: wait, or use another node; "+
			"if it is the chain's clock that has drifted, raise MaxNodeLag", s.lag.Round(time.Second), c.maxLag)
	}
	return nil
}

// A walletList is the newest part of a wallet's list.
type walletList struct {
	wallet string
	read   time.Time
	newest []solana.Entry
}

// listWallet returns nil if the list cannot be read. The search then lists it again, and reports the error.
func (c *Chain) listWallet(ctx context.Context, wallet string) *walletList {
	newest, err := c.Node.Newest(ctx, wallet, newestEntries)
	if err != nil {
		return nil
	}
	return &walletList{wallet: wallet, read: time.Now(), newest: newest}
}

// isAheadOf reports whether the list, which may be nil, has an entry from after a slot.
func (l *walletList) isAheadOf(slot uint64) bool {
	if l == nil || len(l.newest) == 0 {
		return false
	}
	return l.newest[0].Slot > slot
}

// listHasReached reports whether the list that came with the snapshot has reached it.
func (c *Chain) listHasReached(ctx context.Context, s *Snapshot) bool {
	return s.list != nil && c.checkList(ctx, s, s.list) == nil
}

// checkList returns nil if the wallet's newest entries show that its list has reached the snapshot.
// The wallet pays a fee for each of Knot's transactions, so its SOL shows one that the list lacks.
func (c *Chain) checkList(ctx context.Context, s *Snapshot, list *walletList) error {
	if len(list.newest) == 0 || list.isAheadOf(s.Slot) {
		return nil
	}
	// A node need not list a slot's transactions in their order.
	for _, e := range list.newest {
		if e.Slot < list.newest[0].Slot {
			break
		}
		txs, err := c.Transactions.All(ctx, []solana.Entry{e}) // Unlike Get, it shares the call with a batch's other rows.
		if errors.Is(err, solana.ErrNotShown) {
			continue
		}
		if err != nil {
			return err
		}
		if b, ok := txs[0].Balance(s.Transfer.Wallet, solana.Native); ok && b.After == s.wallet.Lamports {
			return nil
		}
	}
	return errListBehind
}

// readRecent returns the final transactions that no record has, among the newest of the list that is checked against
// the snapshot. Behind a load balancer, the search's other lists can come from a backend that does not have them yet.
func (c *Chain) readRecent(ctx context.Context, s *Snapshot, skip IsClaimed) (_ []*solana.Transaction, err error) {
	list := s.list
	if waited, ok := s.listWait.Lookup(""); ok {
		list = waited.list
	}
	if list == nil {
		return nil, nil
	}
	entries := slices.DeleteFunc(slices.Clone(list.newest[:min(len(list.newest), newestEntries)]), func(e solana.Entry) bool {
		return e.Failed || e.Slot > s.Slot
	})
	if entries, err = dropClaimed(ctx, entries, skip); len(entries) == 0 {
		return nil, err
	}
	// The others are read only if the first is a sign that the journal has forgotten something, so that dust costs one call.
	// One that cannot be read may be anybody's, and counts only if the recipient's list has it too.
	txs, _ := c.Transactions.All(ctx, entries[:1])
	if txs[0] != nil && txs[0].SignedBy(s.Transfer.Wallet) {
		txs, _ = c.Transactions.All(ctx, entries)
	}
	return slices.DeleteFunc(txs, func(tx *solana.Transaction) bool { return tx == nil }), nil
}

// lookAlikesAmong returns an entry for each of the transactions that is a look-alike.
func (t *Transfer) lookAlikesAmong(txs []*solana.Transaction) (entries []solana.Entry) {
	for _, tx := range txs {
		if t.IsLookAlike(tx) {
			entries = append(entries, entryOf(tx))
		}
	}
	return entries
}

func entryOf(tx *solana.Transaction) solana.Entry {
	return solana.Entry{Signature: tx.Signature, Slot: tx.Slot, Time: tx.Time}
}

// A listWait is how the wait for the wallet's list ended.
type listWait struct {
	list   *walletList // the last one that was read
	behind error       // nil if it has reached the snapshot
}

// WaitedForList reports whether a search has had to wait until the wallet's list reached the snapshot.
func (s *Snapshot) WaitedForList() bool {
	_, waited := s.listWait.Lookup("")
	return waited
}

// awaitList returns nil once the wallet's list has reached the snapshot. The snapshot stays
// the same, since a list that trails would never reach the newest balance of a busy wallet.
func (c *Chain) awaitList(ctx context.Context, s *Snapshot) error {
	if !s.WaitedForList() && c.listHasReached(ctx, s) {
		return nil
	}
	waited, err := s.listWait.Get(ctx, "", func() (waited listWait, err error) {
		giveUp := time.Now().Add(solana.MaxWaitBehind)
		err = c.poller.Until(ctx, func() (done bool, err error) {
			newest, err := c.Node.Newest(ctx, s.Transfer.Wallet, solana.FullPage)
			if err == nil {
				waited.list = &walletList{newest: newest}
				err = c.checkList(ctx, s, waited.list)
			}
			return !errors.Is(err, errListBehind) || time.Now().After(giveUp), err
		})
		if ctx.Err() == nil && errors.Is(err, errListBehind) {
			waited.behind = fmt.Errorf("%w after %v: use another node; if this one is up to date, and only lacks "+
				"the wallet's last change, send the wallet any amount of SOL", err, solana.MaxWaitBehind)
			return waited, nil
		}
		return waited, NodeError(err)
	})
	return errors.Join(waited.behind, err)
}

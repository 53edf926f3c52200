package chaincheck

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/payonce/payonce/internal/solana"
)

// This file follows the confirmed transactions that may become look-alikes. One that is
// dropped leaves every list, but it can land again until its blockhash has expired.

// errUnfinal says that a search can neither hold a record nor clear it yet.
var errUnfinal = errors.New("the wallet may have made a payment like this one, which is not final and can still become so")

// keepSightings is far longer than a blockhash lives, even through a stall of the chain.
const keepSightings = 24 * time.Hour

// A sighting is a transaction that was seen before it was final.
type sighting struct {
	solana.Entry
	seen time.Time
	// These are zero until they are known.
	lastHeight uint64 // it cannot land in a higher block
	expiredIn  uint64 // a finalized slot past that height
}

// sightings outlive their calls, so that the next call still knows of a transaction that was dropped meanwhile.
type sightings struct {
	mu         sync.Mutex
	byTransfer map[string]map[string]sighting // and then by signature
}

func transferKey(t *Transfer) string {
	return t.Wallet + " " + recipientKey(t) + " " + t.Amount.String()
}

// add notes a transaction, unless it is known already.
func (all *sightings) add(t *Transfer, e solana.Entry) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for key, ofTransfer := range all.byTransfer {
		maps.DeleteFunc(ofTransfer, func(_ string, s sighting) bool { return time.Since(s.seen) > keepSightings })
		if len(ofTransfer) == 0 {
			delete(all.byTransfer, key)
		}
	}
	key := transferKey(t)
	if all.byTransfer[key] == nil {
		all.byTransfer[key] = map[string]sighting{}
	}
	if _, known := all.byTransfer[key][e.Signature]; !known {
		all.byTransfer[key][e.Signature] = sighting{Entry: e, seen: time.Now()}
	}
}

func (all *sightings) update(t *Transfer, s sighting) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if ofTransfer := all.byTransfer[transferKey(t)]; ofTransfer != nil {
		ofTransfer[s.Signature] = s
	}
}

func (all *sightings) of(t *Transfer) []sighting {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.Collect(maps.Values(all.byTransfer[transferKey(t)]))
}

// mayBecomeLookAlike reports whether a transaction that is not final may end as a look-alike. It is nil if it could not be read.
func (t *Transfer) mayBecomeLookAlike(tx *solana.Transaction) bool {
	switch {
	case tx == nil:
		return true
	case tx.Failed: // It may succeed on another fork.
		return tx.SignedBy(t.Wallet)
	}
	return t.IsLookAlike(tx)
}

// noteUnfinal reads entries that may not be final, and remembers those that may become look-alikes.
func (c *Chain) noteUnfinal(ctx context.Context, t *Transfer, entries []solana.Entry) {
	txs, _ := c.Transactions.All(ctx, entries)
	for i, e := range entries {
		if t.mayBecomeLookAlike(txs[i]) {
			c.sightings.add(t, e)
		}
	}
}

// reviewSightings returns those of a transfer's sightings that are final by now. The
// error is an errUnfinal if another could still land after the snapshot.
func (c *Chain) reviewSightings(ctx context.Context, s *Snapshot, skip IsClaimed) (final []solana.Entry, unfinal error) {
	for _, seen := range c.sightings.of(s.Transfer) {
		if skipped, err := skip(ctx, seen.Signature); err != nil {
			return nil, err
		} else if skipped {
			continue
		}
		tx, err := c.Transactions.Get(ctx, seen.Signature)
		if err != nil {
			return nil, err
		}
		if tx != nil {
			final = append(final, entryOf(tx))
			continue
		}
		// A null proves nothing. But if it landed before it expired, the list of a later snapshot has it.
		if seen.expiredIn != 0 && seen.expiredIn <= s.Slot {
			continue
		}
		if err := c.followExpiry(ctx, s, seen); err != nil {
			return nil, err
		}
		unfinal = fmt.Errorf("%w: %s", errUnfinal, seen.Signature)
	}
	return final, unfinal
}

// followExpiry notes when a sighting's blockhash expires, and whether it has.
func (c *Chain) followExpiry(ctx context.Context, s *Snapshot, seen sighting) error {
	if seen.lastHeight == 0 {
		height, err := c.Node.Expiry(ctx, s.Slot)
		if err != nil {
			return err
		}
		// Its blockhash may be newer than the finalized one, by at most a block for each slot.
		seen.lastHeight = height + max(seen.Slot, s.Slot) - s.Slot
		c.sightings.update(s.Transfer, seen)
	}
	if seen.expiredIn != 0 {
		return nil
	}
	tip, err := c.Node.Tip(ctx)
	if err == nil && tip.Height > seen.lastHeight {
		seen.expiredIn = tip.Slot
		c.sightings.update(s.Transfer, seen)
	}
	return err
}

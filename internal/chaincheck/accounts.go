package chaincheck

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/payonce/payonce/internal/solana"
)

// This file fits the reads of snapshots to what the node takes in one call.

// readAccounts reads the addresses that some transfers touch. The wallet's own accounts come from
// one call, with the slot and the clock: a proof takes them for its opening balances in that slot.
func (c *Chain) readAccounts(ctx context.Context, transfers []Transfer, addresses []string) (solana.State, error) {
	own := map[string]bool{}
	for _, t := range transfers {
		if own[t.Wallet] = true; t.Mint == solana.Native {
			continue
		}
		accounts, err := c.ownAccounts.Get(ctx, t.Wallet+" "+t.Mint, func() (map[string]string, error) {
			return associatedAccounts(t.Wallet, t.Mint), nil
		})
		if err != nil {
			return solana.State{}, err
		}
		for _, account := range accounts {
			own[account] = true
		}
	}
	return c.Node.SplitAccounts(ctx, solana.Finalized, c.requiredSlot(), slices.Sorted(maps.Keys(own)), addresses)
}

// BatchSnapshots reads the finalized accounts of transfers in any number of assets. It takes
// the fewest calls if the transfers of each asset are next to each other.
func (c *Chain) BatchSnapshots(ctx context.Context, transfers []Transfer) ([]*Snapshot, error) {
	snapshots, err := c.snapshots(ctx, transfers...)
	if !errors.Is(err, solana.ErrTooMany) || len(transfers) == 1 {
		return snapshots, err
	}
	// One call cannot take the wallet's accounts for so many tokens.
	first, err := c.BatchSnapshots(ctx, transfers[:len(transfers)/2])
	if err != nil {
		return nil, err
	}
	second, err := c.BatchSnapshots(ctx, transfers[len(transfers)/2:])
	return append(first, second...), err
}

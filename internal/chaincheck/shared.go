package chaincheck

import (
	"context"
	"errors"
	"slices"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/wait"
)

// journalReadsPerCall is how many reads of the journal cost about as much as one call to the node.
const journalReadsPerCall = 50

// A SharedSearch looks for the look-alikes of a batch's transfers, which must share a wallet and a
// [LookAlikeFilter.Since]. It lists the wallet once, and fetches the transactions that no record has. Where that
// would cost more, as behind much dust, it lists each recipient once instead. It is safe for concurrent use.
//
// Its answers grow stale, so it must never decide whether a record is sent.
type SharedSearch struct {
	isClaimed  IsClaimed
	recipients int // each asset of a recipient counts, as it has a list of its own

	wallets     wait.Cache[unclaimedIndex]
	byRecipient wait.Cache[[]solana.Entry]
	recent      wait.Cache[[]*solana.Transaction]
}

// An unclaimedIndex has the wallet's transactions that no record has, newest first, under each account that they name.
type unclaimedIndex map[string][]solana.Entry

// NewSharedSearch returns a search for the transfers. It reads nothing yet. isClaimed must report only the
// signatures that the journal shows to be no look-alike of any transfer, whatever its recipient.
func NewSharedSearch(transfers []Transfer, isClaimed IsClaimed) *SharedSearch {
	recipients := map[string]bool{}
	for _, t := range transfers {
		recipients[recipientKey(&t)] = true
	}
	return &SharedSearch{isClaimed: isClaimed, recipients: len(recipients), byRecipient: wait.Cache[[]solana.Entry]{Limit: len(recipients)}}
}

func recipientKey(t *Transfer) string { return t.To + " " + t.Mint }

// candidates is [Chain.candidates] for one of the batch's transfers.
func (s *SharedSearch) candidates(ctx context.Context, c *Chain, t *Transfer, reached uint64, isOld func(solana.Entry) bool) ([]solana.Entry, error) {
	index, err := s.wallets.Get(ctx, t.Wallet, func() (unclaimedIndex, error) { return s.indexWallet(ctx, c, t.Wallet, reached, isOld) })
	switch {
	case err != nil:
		return nil, err
	case index == nil:
		return s.byRecipient.Get(ctx, recipientKey(t), func() ([]solana.Entry, error) {
			return c.candidates(ctx, solana.Confirmed, t, reached, isOld, s.isClaimed)
		})
	case len(index) == 0: // Deriving the recipient's account is slow.
		return nil, nil
	}
	receiver, err := c.holdingOf(ctx, t.To, t.Mint)
	return index[receiver], err
}

// indexWallet reads the wallet's transactions that no record has. It returns nil if listing the recipients is the better way.
func (s *SharedSearch) indexWallet(ctx context.Context, c *Chain, wallet string, reached uint64, isOld func(solana.Entry) bool) (unclaimedIndex, error) {
	const listingCost = 2 // A list ends with an empty page.
	budget := s.recipients - listingCost
	if budget <= 0 {
		return nil, nil
	}
	entries, whole, err := c.listUpTo(ctx, wallet, reached, isOld, budget*journalReadsPerCall)
	if errors.Is(err, solana.ErrCannot) { // The recipients may have no entries in the part that the node lacks.
		return nil, nil
	}
	if err != nil || !whole {
		return nil, err
	}
	var unclaimed []solana.Entry
	for _, e := range slices.DeleteFunc(entries, hasFailed) {
		if claimed, err := s.isClaimed(ctx, e.Signature); err != nil {
			return nil, err
		} else if !claimed {
			unclaimed = append(unclaimed, e)
		}
		if len(unclaimed) > budget {
			return nil, nil
		}
	}

	// A transaction that cannot be read may be anybody's payment. The recipients' lists show whose it is not.
	txs, _ := c.Transactions.All(ctx, unclaimed)
	if slices.Contains(txs, nil) {
		return nil, cause.FromContext(ctx)
	}
	index := unclaimedIndex{}
	for i, tx := range txs {
		for _, b := range tx.Balances {
			if b.Mint == solana.Native { // Each account that it names has one such balance.
				index[b.Account] = append(index[b.Account], unclaimed[i])
			}
		}
	}
	return index, nil
}

// listUpTo lists an account's confirmed transactions, newest first, back to the first entry for which isOld is true. It gives up
// once there are more entries than the limit. It does not use the shared history, which payouts would have to wait for.
func (c *Chain) listUpTo(ctx context.Context, address string, reached uint64, isOld func(solana.Entry) bool, limit int) (entries []solana.Entry, whole bool, err error) {
	seen := map[string]bool{}
	for page, err := range c.Node.PagesAt(ctx, solana.Confirmed, address, reached) {
		if err != nil {
			return nil, false, err
		}
		for _, e := range page.Entries {
			switch {
			case isOld(e):
				return entries, true, nil
			case len(entries) == limit:
				return nil, false, nil
			case !seen[e.Signature]:
				seen[e.Signature] = true
				entries = append(entries, e)
			}
		}
	}
	return entries, true, nil
}

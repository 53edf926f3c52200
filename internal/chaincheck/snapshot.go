package chaincheck

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/wait"
)

// A Snapshot is every account that a transfer touches, in one slot. It gives the
// proof its opening balances, and the checks before a send all that they need.
type Snapshot struct {
	Transfer *Transfer // with its Decimals
	Slot     uint64
	Time     time.Time // the chain's clock in that slot; zero if the node does not show it

	lag  time.Duration // of Time, when it was read
	list *walletList   // nil unless it was read for a search
	// listWait is shared by the snapshots of one read.
	listWait *wait.Cache[listWait]

	wallet, recipient solana.Account
	// These are set only for a token.
	mint, source, destination solana.Account
}

// snapshots reads the finalized accounts of some transfers, with one call if the node takes them all.
func (c *Chain) snapshots(ctx context.Context, transfers ...Transfer) ([]*Snapshot, error) {
	// A token's program is not known until its mint is read, so the accounts under both programs are asked for.
	var addresses []string
	type holder struct{ owner, mint string }
	accountsOf := map[holder]map[string]string{} // Deriving them is slow, and transfers share the wallet's.
	for _, t := range transfers {
		if addresses = append(addresses, t.Wallet, t.To); t.Mint == solana.Native {
			continue
		}
		addresses = append(addresses, t.Mint)
		for _, h := range []holder{{t.Wallet, t.Mint}, {t.To, t.Mint}} {
			if accountsOf[h] == nil {
				accountsOf[h] = associatedAccounts(h.owner, h.mint)
				addresses = slices.AppendSeq(addresses, maps.Values(accountsOf[h]))
			}
		}
	}
	slices.Sort(addresses)
	state, err := c.readAccounts(ctx, transfers, slices.Compact(addresses))
	if err != nil {
		return nil, NodeError(err)
	}

	sharedWait := new(wait.Cache[listWait])
	snapshots := make([]*Snapshot, len(transfers))
	for i, t := range transfers {
		s := &Snapshot{Transfer: &t, Slot: state.Slot, Time: state.Time, lag: state.Lag, listWait: sharedWait, wallet: state.Accounts[t.Wallet], recipient: state.Accounts[t.To]}
		snapshots[i] = s
		t.Decimals = solana.NativeDecimals
		if s.mint = state.Accounts[t.Mint]; s.mint.Kind == solana.Mint {
			t.Decimals = s.mint.Decimals
			s.source = state.Accounts[accountsOf[holder{t.Wallet, t.Mint}][s.mint.Program]]
			s.destination = state.Accounts[accountsOf[holder{t.To, t.Mint}][s.mint.Program]]
			c.programs.Put(t.Mint, s.mint.Program)
		}
	}
	return snapshots, nil
}

// Snapshot reads the finalized accounts of one transfer.
func (c *Chain) Snapshot(ctx context.Context, t Transfer) (*Snapshot, error) {
	snapshots, err := c.snapshots(ctx, t)
	if err != nil {
		return nil, err
	}
	return snapshots[0], nil
}

// associatedAccounts returns owner's associated account for mint under each token program.
func associatedAccounts(owner, mint string) map[string]string {
	return map[string]string{
		solana.TokenProgram:     solana.AssociatedAccount(owner, mint, solana.TokenProgram),
		solana.Token2022Program: solana.AssociatedAccount(owner, mint, solana.Token2022Program),
	}
}

// Progress returns the progress with which the check of a send from this snapshot begins.
func (s *Snapshot) Progress() Progress {
	return Progress{Decimals: s.Transfer.Decimals, Slot: s.Slot, Opened: true, Lamports: s.wallet.Lamports, Units: s.source.Units}
}

// OpenTrade returns the progress with which the check of a trade begins.
func (c *Chain) OpenTrade(ctx context.Context, wallet string) (Progress, error) {
	state, err := c.Node.Accounts(ctx, solana.Finalized, 0, wallet)
	return Progress{Slot: state.Slot, Opened: true, Lamports: state.Accounts[wallet].Lamports}, NodeError(err)
}

// CheckRequest refuses a transfer that can never have been sent, so that there is no payment to look for.
func (s *Snapshot) CheckRequest(cluster string) error {
	t := s.Transfer
	switch {
	case t.To == t.Wallet:
		return cause.Invalidf("To %s: it is the paying wallet's own address", t.To)
	case t.Mint != solana.Native && s.mint.Kind != solana.Mint:
		return cause.Invalidf("Mint %s: it is not a token on %s", t.Mint, cluster)
	}
	_, err := knot.ExactAmount(t.Amount, t.Decimals)
	return err
}

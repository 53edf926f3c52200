package chaincheck

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/wait"
)

// A Chain is one client's view of the chain. It keeps what all of the client's records can share.
type Chain struct {
	Node         solana.Node
	Transactions *solana.Fetcher

	poller wait.Poller
	maxLag time.Duration // of the node's clock, for a search

	programs wait.Cache[string] // the token program of each mint
	rents    wait.Cache[uint64] // by an account's size
	// ownAccounts are the wallet's associated accounts for each mint. Deriving them is slow.
	ownAccounts wait.Cache[map[string]string]
	payees      payees
	sightings   sightings
	listAhead   atomic.Pointer[walletList] // the last one that was ahead of its snapshot
	// slowFinality says that the last new signature was not final when it was first asked for.
	slowFinality atomic.Bool

	mu        sync.Mutex
	histories map[string]*solana.History // of the wallet and its token accounts
	required  uint64                     // no new snapshot is from an earlier slot
}

// New returns a view of the chain through a node. It reads nothing yet.
func New(node solana.Node, poller wait.Poller, maxLag time.Duration) *Chain {
	c := &Chain{Node: node, Transactions: solana.NewFetcher(node), poller: poller, maxLag: maxLag, histories: map[string]*solana.History{}}
	c.sightings.byTransfer = map[string]map[string]sighting{}
	c.payees.bySignature.Limit = maxPayees
	c.Transactions.OnFetch = c.payees.noteTransaction
	return c
}

// IsClaimed reports whether the journal has a record with the signature. It must
// ask the journal each time, because the journal may have been rolled back.
type IsClaimed func(ctx context.Context, signature string) (bool, error)

// history returns the shared history of one of the wallet's own accounts.
func (c *Chain) history(address string) *solana.History {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.histories[address] == nil {
		c.histories[address] = solana.NewHistory(c.Node, address)
	}
	return c.histories[address]
}

func (c *Chain) requireSlot(slot uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.required = max(c.required, slot)
}

func (c *Chain) requiredSlot() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.required
}

// holdingOf returns the account in which owner holds mint: its own for SOL, and otherwise its associated token account.
func (c *Chain) holdingOf(ctx context.Context, owner, mint string) (string, error) {
	if mint == solana.Native {
		return owner, nil
	}
	program, err := c.programs.Get(ctx, mint, func() (string, error) {
		state, err := c.Node.Accounts(ctx, solana.Finalized, 0, mint)
		if err == nil && state.Accounts[mint].Kind != solana.Mint {
			err = cause.Manualf("the node does not show the mint %s; another node may be able to", mint)
		}
		return state.Accounts[mint].Program, err
	})
	if err != nil {
		return "", err
	}
	return solana.AssociatedAccount(owner, mint, program), nil
}

// TimeOf returns when a transaction was made. A time that cannot be read is an error.
func (c *Chain) TimeOf(ctx context.Context, tx *solana.Transaction) (time.Time, error) {
	if !tx.Time.IsZero() {
		return tx.Time, nil
	}
	return c.Node.BlockTime(ctx, tx.Slot)
}

package solana

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/wait"
)

const (
	// parallelFetches is how many transactions a client fetches at once. Public nodes allow 40 connections.
	parallelFetches = 16
	// keepUnused is how long a transaction is kept, at least, after it was last needed.
	keepUnused = time.Hour
)

// ErrNotShown reports a transaction that the node lists and then does not show.
var ErrNotShown = errors.New("the node lists a transaction, and does not show it")

// A Fetcher reads finalized transactions, each once however many records need it.
type Fetcher struct {
	// OnFetch, if set, is shown each transaction that is read from the node. It may be called concurrently.
	OnFetch func(*Transaction)

	node   Node
	slots  chan struct{}
	flight wait.Flight[*Transaction]

	mu            sync.Mutex
	recent, older map[string]*Transaction
	rotated       time.Time
}

// NewFetcher returns a fetcher that knows no transaction yet.
func NewFetcher(node Node) *Fetcher {
	return &Fetcher{node: node, slots: make(chan struct{}, parallelFetches)}
}

// Known returns a transaction that has been fetched already, or nil.
func (f *Fetcher) Known(signature string) *Transaction {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rotate()
	if tx := f.older[signature]; tx != nil {
		f.recent[signature] = tx
		delete(f.older, signature)
	}
	return f.recent[signature]
}

// rotate forgets the transactions that were not needed during a whole period. The caller holds f.mu.
func (f *Fetcher) rotate() {
	if f.recent == nil || time.Since(f.rotated) > keepUnused {
		f.older = f.recent
		f.recent = map[string]*Transaction{}
		f.rotated = time.Now()
	}
}

// Get returns a finalized transaction, or nil if the node shows none. Nil does not mean that there is none.
func (f *Fetcher) Get(ctx context.Context, signature string) (*Transaction, error) {
	if tx := f.Known(signature); tx != nil {
		return tx, nil
	}
	tx, err := f.node.Transaction(ctx, signature)
	if err != nil || tx == nil {
		return nil, err
	}
	if err := tx.checkNames(); err != nil {
		return nil, fmt.Errorf("getTransaction: %w", err)
	}
	if f.OnFetch != nil {
		f.OnFetch(tx)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.recent[signature] = tx
	return tx, nil
}

// All returns the transactions of listed entries, in their order. It fetches a few
// at a time. Beside an error, those that could not be read are nil. One that may not be final is not kept.
func (f *Fetcher) All(ctx context.Context, entries []Entry) ([]*Transaction, error) {
	txs := make([]*Transaction, len(entries))
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(parallelFetches)
	for i, e := range entries {
		if txs[i] = f.Known(e.Signature); txs[i] != nil || running.Err() != nil {
			continue
		}
		group.Go(func() (err error) {
			txs[i], err = f.flight.Do(running, fmt.Sprint(e.Signature, e.Unfinal), func() (*Transaction, error) { return f.getListed(running, e) })
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return txs, err
	}
	return txs, cause.FromContext(ctx)
}

func (f *Fetcher) getListed(ctx context.Context, e Entry) (tx *Transaction, err error) {
	select {
	case f.slots <- struct{}{}:
		defer func() { <-f.slots }()
	case <-ctx.Done():
		return nil, cause.FromContext(ctx)
	}
	if e.Unfinal {
		tx, err = f.node.transactionAt(ctx, Confirmed, e.Signature)
	} else {
		tx, err = f.Get(ctx, e.Signature)
	}
	if err == nil && tx == nil {
		err = fmt.Errorf("%w: %s", ErrNotShown, e.Signature)
	}
	return tx, err
}

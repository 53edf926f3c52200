package wait

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/payonce/payonce/internal/cause"
)

// A Flight lets concurrent callers share one fetch for each key. The zero value is ready to use.
type Flight[V any] struct{ group singleflight.Group }

// Do returns the result of fetch, which runs under the first caller's context.
// If that caller runs out of time, the others fetch again.
func (f *Flight[V]) Do(ctx context.Context, key string, fetch func() (V, error)) (V, error) {
	type result struct {
		value     V
		outOfTime bool
	}
	for {
		var first atomic.Bool
		results := f.group.DoChan(key, func() (any, error) {
			first.Store(true)
			value, err := fetch()
			return result{value, err != nil && (ctx.Err() != nil || cause.IsOutOfTime(err))}, err
		})
		var shared singleflight.Result
		select {
		case shared = <-results:
		case <-ctx.Done():
			if !first.Load() {
				var zero V
				return zero, cause.FromContext(ctx)
			}
			shared = <-results // The fetch ends with ctx too, and its error says more.
		}
		if r := shared.Val.(result); first.Load() || !r.outOfTime {
			return r.value, shared.Err
		}
	}
}

// defaultLimit suits keys such as tokens, mints and wallets, of which a client has few.
const defaultLimit = 256

// A Cache is a [Flight] that keeps each value once it has been fetched. The zero value is ready to use.
type Cache[V any] struct {
	// Limit is how many values it keeps before it starts again. The default is 256.
	Limit int

	flight Flight[V]
	mu     sync.Mutex
	values map[string]V
}

// Get returns the value for key, and fetches it if it is not known.
func (c *Cache[V]) Get(ctx context.Context, key string, fetch func() (V, error)) (V, error) {
	if value, ok := c.Lookup(key); ok {
		return value, nil
	}
	return c.flight.Do(ctx, key, func() (V, error) {
		if value, ok := c.Lookup(key); ok { // Another fetch may have ended just now.
			return value, nil
		}
		value, err := fetch()
		if err == nil {
			c.Put(key, value)
		}
		return value, err
	})
}

// Lookup returns the value for key, if it is known.
func (c *Cache[V]) Lookup(key string) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	value, ok := c.values[key]
	return value, ok
}

// Put keeps a value that was learned in another way.
func (c *Cache[V]) Put(key string, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.values == nil || len(c.values) >= cmp.Or(c.Limit, defaultLimit) {
		c.values = map[string]V{}
	}
	c.values[key] = value
}

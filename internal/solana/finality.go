package solana

import (
	"sync"
	"time"
)

// slowestFinality is how long the 32 slots of the older consensus take. A wider gap is a backend that lags.
const slowestFinality = 13 * time.Second

// clockLags has how far the chain's clock was behind ours when it was last read at each commitment.
type clockLags struct {
	mu           sync.Mutex
	byCommitment map[Commitment]time.Duration
}

func (c *clockLags) note(commitment Commitment, lag time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byCommitment == nil {
		c.byCommitment = map[Commitment]time.Duration{}
	}
	c.byCommitment[commitment] = lag
}

// LeastFinality returns how long a new transaction takes, at least, to become final, or zero if no reads have
// shown that. It makes no call. It compares two readings of the chain's clock, so that clock's drift cancels out.
func (n Node) LeastFinality() time.Duration {
	n.lags.mu.Lock()
	defer n.lags.mu.Unlock()
	finalized, hasFinalized := n.lags.byCommitment[Finalized]
	processed, hasProcessed := n.lags.byCommitment[Processed]
	if !hasFinalized || !hasProcessed {
		return 0
	}
	return max(min(finalized-processed, slowestFinality)-time.Second, 0) // The clock has whole seconds.
}

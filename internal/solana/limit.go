package solana

import (
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/httpx"
)

// ErrTooMany says that the node does not take, in one call, all of the addresses that must be read together.
var ErrTooMany = errors.New("the node takes too few addresses in one call")

// addressSteps are the limits that are tried in turn. The last is what the proof of a token transfer
// needs from one slot: the wallet, its account under each token program, and the clock.
var addressSteps = []int{MaxAccounts + 1, 50, 20, 10, 5, 4}

// keepLimit is how long a lowered limit holds. The refusal may have had another cause, and a node's plan can change.
const keepLimit = 10 * time.Minute

// An addressLimit is how many addresses a node takes in one call, as far as its refusals show.
type addressLimit struct {
	mu      sync.Mutex
	limit   int
	lowered time.Time
}

func (l *addressLimit) get() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current()
}

// current is get for a caller that holds l.mu.
func (l *addressLimit) current() int {
	if time.Since(l.lowered) > keepLimit {
		return addressSteps[0]
	}
	return l.limit
}

// lowerAfter lowers the limit if err is a refusal of a call with so many addresses. It reports whether to ask again, for fewer.
func (l *addressLimit) lowerAfter(err error, asked int) bool {
	if !mayBeTooMany(err) {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, step := range addressSteps {
		if step < asked {
			l.limit = min(step, l.current())
			l.lowered = time.Now()
			return true
		}
	}
	return false
}

// mayBeTooMany reports whether err is a lasting refusal of a request. Nodes share no status or code for too many addresses.
func mayBeTooMany(err error) bool {
	switch {
	case errors.Is(err, ErrCannot):
		return true
	case httpx.HasStatus(err, http.StatusUnauthorized):
		return false
	}
	return errors.Is(err, cause.ErrRejected) && !cause.Retryable(err)
}

package payonce

import (
	"maps"
	"sync"
	"time"

	"github.com/payonce/payonce/internal/wait"
)

// A journal that is rolled back can lose a send before the chain shows its payment. The client that made the send still knows.

// landingTime is how long after its call has ended a send's payment can still land.
const landingTime = 3 * time.Minute

// recentSends are the transfers that this client has lately sent.
type recentSends struct {
	// nodeLag is how long a search may fail to see a payment that has landed. A send is remembered until then.
	nodeLag time.Duration

	mu       sync.Mutex
	byRecord map[string]recentSend
	sweptAt  time.Time
}

type recentSend struct{ made, until time.Time }

// begin notes that a send of the record is leaving. It is remembered for as long as its call runs.
func (r *recentSends) begin(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if r.byRecord == nil {
		r.byRecord = map[string]recentSend{}
	}
	if now.Sub(r.sweptAt) > landingTime {
		maps.DeleteFunc(r.byRecord, func(_ string, send recentSend) bool { return now.After(send.until) })
		r.sweptAt = now
	}
	r.byRecord[id] = recentSend{made: now, until: now.Add(wait.Forever)}
}

// end notes what is known of the record's sends once no more of them follow.
func (r *recentSends) end(id string, outcome Outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	send, ok := r.byRecord[id]
	switch {
	case !ok:
		return
	case outcome == NotExecuted:
		delete(r.byRecord, id)
		return
	case outcome == Succeeded:
		send.until = time.Now().Add(r.nodeLag)
	default:
		send.until = time.Now().Add(landingTime + r.nodeLag)
	}
	r.byRecord[id] = send
}

// hasSentSince reports whether a send of the record that is still remembered began after the given time.
func (r *recentSends) hasSentSince(id string, since time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	send := r.byRecord[id]
	return send.made.After(since) && time.Now().Before(send.until)
}

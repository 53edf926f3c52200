package httpx

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// shortestPause follows a 429 that does not say how long to wait.
	shortestPause = time.Second
	// allowedPerRefusal keeps refusals to about one request in ten. All that are in flight
	// when the limit is reached are refused, so only a tenth of the limit may be in flight.
	allowedPerRefusal = 10
	// payoutsHeadStart is how long other requests give way to payouts. It has an end, so that a long batch cannot starve them.
	payoutsHeadStart = time.Minute
)

// Throttles has a [Throttle] for each method of a server. The zero value is ready to use.
type Throttles struct {
	mu       sync.Mutex
	byMethod map[string]*Throttle
	stated   atomic.Int64 // the limit for one method, if the server's headers give it
}

// For returns the throttle of a method.
func (ts *Throttles) For(method string) *Throttle {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.byMethod == nil {
		ts.byMethod = map[string]*Throttle{}
	}
	if ts.byMethod[method] == nil {
		ts.byMethod[method] = &Throttle{stated: &ts.stated}
	}
	return ts.byMethod[method]
}

// A Throttle queues the requests for one method of a server that limits their rate, and does not report
// what is left, as a Solana node does. It delays no payout until the server has answered 429. Then
// all requests pause, and resume a few at a time, with payouts first. Polls leave a tenth of a stated limit free.
type Throttle struct {
	stated *atomic.Int64

	mu       sync.Mutex
	queue    []*throttled // in the order in which they may leave
	inFlight int
	lastSent time.Time
	// run counts the replies since the last pause, and lastRun those before it. They stand in for a limit that is not stated.
	run, lastRun int
	pause        time.Duration // the last one; zero until there has been a 429
	pausedUntil  time.Time

	answered []time.Time   // when the requests of the last minute were answered, unless they were refused
	window   time.Duration // the span of the stated limit, as the last 429 showed it
}

// A throttled is a request in a throttle's queue.
type throttled struct {
	priority Priority
	due      time.Time     // the queue is sorted by it
	changed  chan struct{} // tells the first in the queue to ask again
}

// Wait blocks until a request may leave. Its priority is that of ctx, and began is when
// its first attempt was due. Unless there is an error, the caller must then call [Throttle.Done].
func (t *Throttle) Wait(ctx context.Context, began, deadline time.Time) error {
	r := &throttled{priority: PriorityOf(ctx), due: began, changed: make(chan struct{}, 1)}
	if r.priority != Payout {
		r.due = began.Add(payoutsHeadStart)
	}
	t.join(r)
	defer t.leave(r)
	for {
		now := time.Now()
		delay, paused := t.admit(r, now)
		switch {
		case delay == 0:
			return nil
		case !now.Before(deadline), paused && !now.Add(delay).Before(deadline):
			return allowanceError(delay)
		}
		select {
		case <-time.After(min(delay, deadline.Sub(now))):
		case <-r.changed:
		case <-ctx.Done():
			return stillQueued(ctx)
		}
	}
}

func (t *Throttle) join(r *throttled) {
	t.mu.Lock()
	defer t.mu.Unlock()
	place := len(t.queue)
	for place > 0 && t.queue[place-1].due.After(r.due) {
		place--
	}
	t.queue = slices.Insert(t.queue, place, r)
}

func (t *Throttle) leave(r *throttled) {
	t.mu.Lock()
	defer t.mu.Unlock()
	place := slices.Index(t.queue, r)
	t.queue = slices.Delete(t.queue, place, place+1)
	t.wakeFirst()
}

// wakeFirst makes the first request in the queue ask again. The caller holds t.mu.
func (t *Throttle) wakeFirst() {
	if len(t.queue) == 0 {
		return
	}
	select {
	case t.queue[0].changed <- struct{}{}:
	default:
	}
}

// admit counts a request as in flight if it may leave. Otherwise it returns the delay until
// it is worth asking again; paused means that no reply can shorten that delay.
func (t *Throttle) admit(r *throttled, now time.Time) (delay time.Duration, paused bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	resumes := t.pausedUntil
	if r.priority == Poll {
		// Retry-After is rounded up to a second. Waiting that much longer lets other processes' payouts go first, too.
		resumes = resumes.Add(min(t.pause/5, time.Second))
		if spare := t.roomBesidePayouts(now); spare.After(resumes) {
			resumes = spare
		}
	}
	// A reply that is slow, or never comes, must not stop the queue.
	patience := t.lastSent.Add(firstReplyWait).Sub(now)
	switch {
	case now.Before(resumes):
		return resumes.Sub(now), true
	case t.queue[0] != r:
		return rateWindow, false
	case t.isFullFor(r) && patience > 0:
		return patience, false
	}
	t.inFlight++
	t.lastSent = now
	return 0, false
}

// isFullFor reports whether r must wait for a reply to another request. The caller holds t.mu.
func (t *Throttle) isFullFor(r *throttled) bool {
	stated := int(t.stated.Load())
	neverRefused := t.pause == 0
	if neverRefused && (r.priority == Payout || stated == 0) {
		return false
	}
	limit := cmp.Or(stated, max(t.run, t.lastRun))
	return t.inFlight >= max(1, limit/allowedPerRefusal)
}

// Done ends a request that [Throttle.Wait] let go, and learns from its reply.
func (t *Throttle) Done(x *Exchange) {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inFlight--
	t.wakeFirst()
	if x.Response == nil {
		return
	}
	if limit, err := strconv.ParseUint(x.Response.Header.Get("X-Ratelimit-Method-Limit"), 10, 30); err == nil {
		t.stated.Store(int64(limit))
	}
	switch {
	case x.Status != http.StatusTooManyRequests:
		t.run++
		recent, _ := slices.BinarySearchFunc(t.answered, now.Add(-rateWindow), time.Time.Compare)
		t.answered = append(t.answered[recent:], now)
	case now.Before(t.pausedUntil): // It left before the pause began.
	default:
		t.lastRun, t.run = t.run, 0
		t.pause = min(max(retryAfter(x.Response, now), shortestPause), rateWindow)
		t.pausedUntil = now.Add(t.pause)
		t.window = 0
		if first, ok := t.lastAnswered(int(t.stated.Load())); ok {
			t.window = t.pausedUntil.Sub(first)
		}
	}
}

// roomBesidePayouts returns when a poll can leave, and still leave a tenth of the stated limit free.
// The window is forgotten after ten of its length, as another client's requests can make it look too long.
func (t *Throttle) roomBesidePayouts(now time.Time) time.Time {
	stated := int(t.stated.Load())
	oldest, ok := t.lastAnswered(stated - max(1, stated/10) - t.inFlight)
	if !ok || now.Sub(t.pausedUntil) > 10*t.window {
		return time.Time{}
	}
	return oldest.Add(t.window)
}

// lastAnswered returns the time of the n-th answer from the end, if there is one.
func (t *Throttle) lastAnswered(n int) (time.Time, bool) {
	if n < 1 || n > len(t.answered) {
		return time.Time{}, false
	}
	return t.answered[len(t.answered)-n], true
}

package payonce

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	rateWindow = time.Minute           // of both providers
	rateSlack  = 50 * time.Millisecond // keeps a request off the window's very edge
	maxTransit = 2 * time.Second       // a request is taken to be counted by then, however slow its reply

	// While the allowance is not known, one request goes ahead to learn it. If its
	// reply is slow, others follow, up to Knot's allowance.
	scoutPatience = time.Second
	maxScouts     = 30
)

// An allowance is what a reply's rate headers report.
type allowance struct {
	reported  bool
	limit     int // zero if only what remains is given, as by Finrock
	remaining int
	reset     time.Duration // zero if not given
}

func readAllowance(header http.Header, now time.Time) allowance {
	get := func(name, otherSpelling string) string {
		if values := header[name]; len(values) > 0 {
			return values[0]
		}
		return header.Get(otherSpelling)
	}
	count := func(text string) (int, bool) {
		if text == "" {
			return 0, false
		}
		n, err := strconv.ParseUint(text, 10, 30)
		if err != nil {
			return 0, false
		}
		return int(n), true
	}
	var a allowance
	a.remaining, a.reported = count(get("X-Ratelimit-Remaining", "X-Rate-Limit-Remaining"))
	a.limit, _ = count(get("X-Ratelimit-Limit", "X-Rate-Limit-Limit"))
	if reset := get("X-Ratelimit-Reset", "X-Rate-Limit-Reset"); reset != "" {
		if t, err := time.Parse(time.RFC3339, reset); err == nil {
			a.reset = untilServerTime(header, t, now)
		} else if seconds, err := strconv.ParseUint(reset, 10, 40); err == nil {
			a.reset = untilServerTime(header, time.Unix(int64(seconds), 0), now)
		}
	}
	return a
}

// An allowanceError says that a request would have to queue past its deadline, and when to come back.
type allowanceError time.Duration

func (allowanceError) Error() string {
	return "the provider's rate allowance is used up until after the deadline"
}

// A pacer queues one client's requests, first come first served, so that they
// stay within the allowance that the provider reports. It mirrors the
// provider's count, and adds what the replies show others to have used.
type pacer struct {
	head    chan struct{} // held by the first in the queue
	changed chan struct{}

	mu       sync.Mutex
	known    bool // the last replies can be relied on
	limit    int  // zero: none was reported
	spent    []spending
	used     int // the sum of spent
	inFlight int
	counted  int // all that was ever added to inFlight or used
	scouted  time.Time
	closed   time.Time // until then, by a 429
}

// A spending is a part of the allowance that comes back at a known time.
type spending struct {
	until time.Time
	n     int
}

// A place is a request's admission.
type place struct {
	ahead   int // what was used or in flight, itself included
	counted int
}

func newPacer() *pacer {
	return &pacer{head: make(chan struct{}, 1), changed: make(chan struct{}, 1)}
}

// wait blocks until a request may leave. The caller must then call done.
func (p *pacer) wait(ctx context.Context, deadline time.Time) (place, error) {
	select {
	case p.head <- struct{}{}:
		defer func() { <-p.head }()
	case <-ctx.Done():
		return place{}, stillQueued(ctx)
	}
	for {
		now := time.Now()
		at, delay, certain := p.admit(now)
		switch {
		case delay == 0:
			return at, nil
		case !now.Before(deadline), certain && !now.Add(delay).Before(deadline):
			// Callers who all came back as the window opens would all run out of time again.
			return place{}, allowanceError(delay + rand.N(rateWindow/2))
		}
		select {
		case <-time.After(delay):
		case <-p.changed:
		case <-ctx.Done():
			return place{}, stillQueued(ctx)
		}
	}
}

func stillQueued(ctx context.Context) error {
	return fmt.Errorf("while queueing for the provider's rate allowance: %w", ended(ctx))
}

// admit gives a place, or else the time until it is worth asking again, and whether no reply can shorten that.
func (p *pacer) admit(now time.Time) (at place, delay time.Duration, certain bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.spent) > 0 && !p.spent[0].until.After(now) {
		p.used -= p.spent[0].n
		p.spent = p.spent[1:]
	}
	full := p.limit > 0 && p.used+p.inFlight >= p.limit
	switch {
	case now.Before(p.closed):
		return at, p.closed.Sub(now), true
	case full && len(p.spent) > 0:
		return at, p.spent[0].until.Sub(now), p.inFlight == 0
	case full, !p.known && p.inFlight >= maxScouts:
		return at, rateWindow, false
	case !p.known && p.inFlight > 0 && now.Sub(p.scouted) < scoutPatience:
		return at, scoutPatience - now.Sub(p.scouted), false
	case p.inFlight == 0:
		p.scouted = now
	}
	p.inFlight++
	p.counted++
	return place{ahead: p.used + p.inFlight, counted: p.counted}, 0, false
}

// done accounts for the attempt that had a place, sent or not, and learns from its reply.
func (p *pacer) done(at place, a *attempt) {
	now := time.Now()
	var report allowance
	if a.resp != nil {
		report = readAllowance(a.resp.Header, now)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inFlight--
	select {
	case p.changed <- struct{}{}:
	default:
	}

	switch {
	case a.start.IsZero(), a.ending == EndingNotSent:
		return
	case report.reported && report.remaining == 0 && a.HTTPStatus == http.StatusTooManyRequests:
		p.known, p.closed = false, now.Add(min(retryAfter(a.resp, now), rateWindow))
		return
	case report.reported && a.HTTPStatus != http.StatusUnauthorized: // Knot's 401 reports its looser limit
		p.known = true
		if report.limit == 0 {
			p.limit = max(p.limit, report.remaining+1)
		} else if p.limit == 0 || report.limit < p.limit {
			p.limit = report.limit
		}
	case !report.reported && a.answered():
		p.known = true
	}
	if p.known && p.limit == 0 {
		return
	}

	ours, theirs := a.start.Add(min(a.Duration, maxTransit)+rateWindow), now.Add(rateWindow)
	if report.limit == 0 && report.reset > 0 { // a fixed window: all comes back at once
		ours = now.Add(min(report.reset, rateWindow+time.Second))
		theirs = ours
	}
	p.spend(ours, 1)
	if others := p.limit - report.remaining - at.ahead - (p.counted - at.counted); report.reported && others > 0 {
		p.spend(theirs, others)
		p.counted += others
	}
}

func (p *pacer) spend(until time.Time, n int) {
	p.used += n
	until = until.Add(rateSlack)
	// Those that come back within half the slack of each other share an entry.
	if last := len(p.spent) - 1; last >= 0 && until.Sub(p.spent[last].until).Abs() <= rateSlack/2 {
		p.spent[last].n += n
		return
	}
	i, _ := slices.BinarySearchFunc(p.spent, until, func(s spending, t time.Time) int {
		if s.until.After(t) {
			return 1
		}
		return -1 // after its equals, which is mostly the end
	})
	p.spent = slices.Insert(p.spent, i, spending{until, n})
}

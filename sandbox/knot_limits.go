package sandbox

import (
	"net/http"
	"strconv"
	"time"
)

const (
	rateWindow   = time.Minute
	scriptedWait = time.Second // the wait that the fault RateLimited asks for
)

// A window is the times of the requests that a sliding limit has let through, oldest first.
type window []time.Time

// wait returns how long it is until there is room for a request, or zero.
func (w *window) wait(now time.Time, limit int, span time.Duration) time.Duration {
	for len(*w) > 0 && now.Sub((*w)[0]) >= span {
		*w = (*w)[1:]
	}
	if len(*w) < limit {
		return 0
	}
	return (*w)[0].Add(span).Sub(now)
}

// secondsUp returns d in whole seconds, rounded up.
func secondsUp(d time.Duration) int { return int((d + time.Second - 1) / time.Second) }

// A limiter is one of Knot's rate limits. A request that it refuses does not count.
type limiter struct {
	limit   int
	message string
	seen    window
}

// limit counts c against l, or refuses it. The fault RateLimited applies at
// the last limiter that the call passes.
func (k *Knot) limit(c *call, l *limiter, last bool) *result {
	now, on := k.box.now, !k.box.config.noRates
	wait := l.seen.wait(now, l.limit, rateWindow)
	remaining := 0
	switch {
	case wait > 0:
	case last && c.fault.kind == rateLimited:
		wait = scriptedWait
	case on:
		l.seen = append(l.seen, now)
		remaining = l.limit - len(l.seen)
	}
	if on {
		c.out.Set("X-RateLimit-Limit", strconv.Itoa(l.limit))
		c.out.Set("X-RateLimit-Remaining", strconv.Itoa(remaining))
	}
	if wait == 0 {
		return nil
	}
	if on {
		c.out.Set("X-RateLimit-Reset", strconv.FormatInt(now.Add(wait+time.Second-1).Unix(), 10)) // rounded up
	}
	seconds := secondsUp(wait)
	c.out.Set("Retry-After", strconv.Itoa(seconds))
	return &result{
		Status: http.StatusTooManyRequests, Message: l.message,
		Data: encode(object{"code": "RATE_LIMIT_EXCEEDED", "retryAfterSeconds": seconds}),
	}
}

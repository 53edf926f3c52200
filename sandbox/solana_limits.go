package sandbox

import (
	"encoding/json"
	"strconv"
	"time"
)

// nodeLimits are what a hosted node refuses before it serves a call.
type nodeLimits struct {
	calls   int // of each method in a span; zero means no limit
	span    time.Duration
	windows map[string]window // by method

	addresses int // zero means no limit
	tooMany   NodeFault

	refusals int
}

// LimitRate lets each method be called this many times in any span, as the
// public endpoints do. Past that the node answers 429, with a Retry-After of the
// seconds until there is room. A refused call does not count against the limit.
// Each call in a batch counts, and one refusal fails the batch. Zero calls ends the limit.
func (s *Solana) LimitRate(calls int, span time.Duration) {
	s.box.lock()
	defer s.box.unlock()
	require(calls == 0 || calls > 0 && span > 0, "LimitRate needs a positive count and span")
	s.limits.calls = calls
	s.limits.span = span
	s.limits.windows = map[string]window{}
}

// LimitAddresses gives a refusal to each call of getMultipleAccounts that has
// more than n addresses. Zero ends the limit. Free plans are reported to have
//
//	LimitAddresses(5, NodeError(-32615).WithStatus(413))  // QuickNode
//	LimitAddresses(10, NodeError(-32602).WithStatus(403)) // PublicNode
func (s *Solana) LimitAddresses(n int, refusal NodeFault) {
	s.box.lock()
	defer s.box.unlock()
	require(n == 0 || n > 0 && refusal.code != 0, "LimitAddresses needs a positive count, and an error as its refusal")
	s.limits.addresses = n
	s.limits.tooMany = refusal
}

// Refusals returns how many of [Solana.Calls] were refused under
// [Solana.LimitRate] or [Solana.LimitAddresses]. They used no scripted fault.
func (s *Solana) Refusals() int {
	s.box.lock()
	defer s.box.unlock()
	return s.limits.refusals
}

// refusal counts an HTTP request against the limits, and returns the fault that refuses it, or NodeOK.
func (l *nodeLimits) refusal(c *call, requests []rpcRequest, now time.Time) NodeFault {
	if l.calls > 0 {
		c.out.Set("X-RateLimit-Method-Limit", strconv.Itoa(l.calls))
	}
	for _, r := range requests {
		if wait := l.admit(r.Method, now); wait > 0 {
			l.refusals++
			return NodeRateLimited.WithText("Too many requests for a specific RPC call").withRetryAfter(wait)
		}
		if l.addresses > 0 && r.addressCount() > l.addresses {
			l.refusals++
			return l.tooMany
		}
	}
	return NodeOK
}

// admit counts a call of a method, or returns how long it must wait.
func (l *nodeLimits) admit(method string, now time.Time) time.Duration {
	if l.calls == 0 {
		return 0
	}
	seen := l.windows[method]
	wait := seen.wait(now, l.calls, l.span)
	if wait == 0 {
		seen = append(seen, now)
	}
	l.windows[method] = seen
	return wait
}

// addressCount returns how many accounts a call of getMultipleAccounts asks for.
func (r rpcRequest) addressCount() int {
	if r.Method != "getMultipleAccounts" || len(r.Params) == 0 {
		return 0
	}
	var addresses []string
	_ = json.Unmarshal(r.Params[0], &addresses) // The method itself reports bad parameters.
	return len(addresses)
}

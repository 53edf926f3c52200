package sandbox

import (
	"cmp"
	"container/heap"
	"time"
)

// lock takes the mutex and brings the sandbox up to date. Nothing runs in the
// background: whatever fell due since the last look happens here, in order,
// each with now set to its own time.
func (b *Sandbox) lock() {
	b.mu.Lock()
	now := time.Now()
	for {
		next, at := b.nextDue()
		if next == nil || at.After(now) {
			break
		}
		b.now = at
		heap.Pop(next).(event).run()
	}
	b.now = now
}

func (b *Sandbox) unlock() { b.mu.Unlock() }

// nextDue returns the agenda that holds the earliest event, if there is one.
func (b *Sandbox) nextDue() (next *agenda, at time.Time) {
	if b.timers.Len() > 0 {
		next, at = &b.timers, b.start.Add(time.Duration(b.timers.events[0].due))
	}
	if blocks := &b.chain.agenda; blocks.Len() > 0 {
		if t, ok := b.chain.timeOf(blocks.events[0].due); ok && (next == nil || !t.After(at)) {
			next, at = blocks, t
		}
	}
	return next, at
}

// after goes on with c once d has passed, whether or not its client still waits.
func (b *Sandbox) after(c *call, d time.Duration, run func()) {
	if d <= 0 {
		run()
		return
	}
	const century = 100 * 365 * 24 * time.Hour // keeps the sum from overflowing
	c.dueTime, c.dueBlock = b.now.Add(min(d, century)), 0
	b.timers.add(int64(c.dueTime.Sub(b.start)), run)
}

// atBlock goes on with c when the chain reaches height.
func (b *Sandbox) atBlock(c *call, height int64, run func()) {
	c.dueBlock = height
	b.chain.at(height, run)
}

type event struct {
	due, order int64
	run        func()
}

// An agenda is a heap of events. Those due together keep their order.
type agenda struct {
	events []event
	added  int64
}

func (a *agenda) add(due int64, run func()) {
	a.added++
	heap.Push(a, event{due, a.added, run})
}

func (a *agenda) Len() int      { return len(a.events) }
func (a *agenda) Swap(i, j int) { a.events[i], a.events[j] = a.events[j], a.events[i] }
func (a *agenda) Push(e any)    { a.events = append(a.events, e.(event)) }

func (a *agenda) Less(i, j int) bool {
	x, y := a.events[i], a.events[j]
	return cmp.Or(cmp.Compare(x.due, y.due), cmp.Compare(x.order, y.order)) < 0
}

func (a *agenda) Pop() any {
	last := len(a.events) - 1
	e := a.events[last]
	a.events[last] = event{}
	a.events = a.events[:last]
	return e
}

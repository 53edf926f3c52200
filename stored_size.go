package payonce

import (
	"slices"
	"strings"

	"github.com/payonce/payonce/internal/knot"
)

// This file keeps a stored entry within maxEntry bytes, however long its record
// fails. Every save writes the whole entry, so one that grew would cost more each time.

const (
	maxEntry = 32_000

	// What is neither history nor named here has a bound of its own, and stays under 20 KB in all.
	maxNote      = 1000 // bytes of a Note, or of the Why of an attempt or a finding
	maxReply     = 3000 // bytes of Knot's reply to a trade or a liquidity call
	maxDismissed = 400  // signatures, of 19 bytes each; an older one can hold the record again
	maxReplaced  = 2000 // bytes of the ids of re-issued transactions: about 50 UUIDs

	// A history keeps this many attempts and findings from each end.
	firstEvents = 16
	lastEvents  = 24

	shortReason = 100 // bytes that are left of a person's By and Why when room runs out
)

// foldAfter is the length past which attempts that end alike share one event.
const foldAfter = 32

// foldRepeats merges the last two events of a long history if they ended alike, as they do in an outage.
func foldRepeats(history []Event) []Event {
	n := len(history)
	if n <= foldAfter {
		return history
	}
	before, last := history[n-2], history[n-1]
	endedAlike := before.Ending == last.Ending && before.HTTPStatus == last.HTTPStatus
	if !endedAlike || before.Outcome != last.Outcome {
		return history
	}
	last.Repeats = before.Repeats + 1
	last.Omitted = before.Omitted
	return append(history[:n-2], last)
}

// marshalWithinLimit shortens the entry until it can be stored, and returns its JSON. It changes History in place.
func (e *storedEntry) marshalWithinLimit() []byte {
	e.Note = cut(e.Note, maxNote)
	e.Reply = knot.ShortestFigures(e.Reply, maxReply)
	for i := range e.History {
		if event := &e.History[i]; event.By == "" {
			event.Why = cut(event.Why, maxNote)
		}
	}
	e.keepEnds(firstEvents, lastEvents)
	data := e.marshal()
	for len(data) > maxEntry && e.dropLeastUseful() {
		data = e.marshal()
	}
	return data
}

// dropLeastUseful removes the least useful part of the history, and reports whether there was any.
func (e *storedEntry) dropLeastUseful() bool {
	if e.keepEnds(firstEvents/2, lastEvents/2) || e.keepEnds(2, 2) {
		return true
	}
	var manual []int
	for i, event := range e.History {
		if event.By != "" {
			manual = append(manual, i)
		}
	}
	if len(manual) == 0 {
		return e.keepEnds(1, 1)
	}
	// The newest resolution keeps its whole text for as long as older ones can make room.
	older, newest := manual[:len(manual)-1], manual[len(manual)-1]
	if slices.ContainsFunc(older, func(i int) bool { return e.History[i].shorten() }) {
		return true
	}
	if len(older) > 1 {
		e.omit(older[1])
		return true
	}
	return e.History[newest].shorten() || e.keepEnds(1, 1)
}

// keepEnds drops the attempts and findings between the first and the last few, and reports whether it dropped any.
func (e *storedEntry) keepEnds(first, last int) (dropped bool) {
	if len(e.History) <= first+last {
		return false
	}
	for i := len(e.History) - 1; i >= first; i-- {
		switch {
		case e.History[i].By != "":
		case last > 0:
			last--
		default:
			e.omit(i)
			dropped = true
		}
	}
	return dropped
}

// omit drops an event that is not the last, and counts it in the next.
func (e *storedEntry) omit(i int) {
	event := e.History[i]
	e.History[i+1].Omitted += 1 + event.Repeats + event.Omitted
	e.History = slices.Delete(e.History, i, i+1)
}

// shorten cuts a person's text, and reports whether that changed it.
func (e *Event) shorten() bool {
	was := *e
	e.By = cut(e.By, shortReason)
	e.Why = cut(e.Why, shortReason)
	return *e != was
}

// cut returns text in at most size bytes, with a mark if some is missing.
func cut(text string, size int) string {
	const mark = "…"
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size-len(mark)], "") + mark
}

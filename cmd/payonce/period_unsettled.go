package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/payonce/payonce"
)

// shownRecords is how many unsettled records are named beside a period's result.
const shownRecords = 20

// mayGain reports whether an unsettled record may turn out to have paid in the period.
func (p period) mayGain(e *payonce.Entry) bool {
	if slices.ContainsFunc(e.LookAlikes, func(l payonce.LookAlike) bool { return p.has(l.Time) }) {
		return true
	}
	if p.until.IsZero() && e.Held { // A period that is not over always has payments under way.
		return false
	}
	if !p.until.IsZero() && !e.Created.Before(p.until) {
		return false
	}
	// A payment that was accepted can be made much later. Any other is made soon after its record was saved.
	return e.Outcome == payonce.Pending || e.Updated.After(p.since.Add(-day))
}

// nameUnsettled names, on stderr, the unsettled records that may belong to a period, and returns how many there are.
func (a *app) nameUnsettled(ctx context.Context, j payonce.Journal, p period, counts func(*payonce.Entry) bool) (n int, err error) {
	for e, err := range payonce.List(ctx, j, payonce.Filter{Outcomes: unsettled}) {
		if err != nil {
			return n, err
		}
		if !counts(e) || !p.mayGain(e) {
			continue
		}
		if n++; n > shownRecords {
			continue
		}
		what := e.Operation
		if asked := paymentOf(e); asked.isGiven() {
			what = asked.String()
		}
		a.warn(fmt.Sprintf("%s is %v, and may have been paid in this period: %s", e.Record.SequenceID(), e.Outcome, what))
	}
	return n, nil
}

// unsettledError returns the error of a period's result that lacks n records, or nil.
func unsettledError(n int) error {
	if n == 0 {
		return nil
	}
	return exitf(exitUnsettled, "this result is not final, with %s of the period unsettled: payonce list shows them all. Run payonce check --all, and then this again", count(n, "record"))
}

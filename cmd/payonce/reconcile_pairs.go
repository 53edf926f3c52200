package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/chaincheck"
)

// A heldRecord is a record that look-alikes hold, and those of them that still do.
type heldRecord struct {
	*payonce.Entry
	heldBy []string // signatures
}

// A pair is a held record, and the unclaimed payment that is taken for its own.
type pair struct {
	record  *payonce.Entry
	payment payonce.Movement
}

// A group is held records that ask for the same payment, and the payments that may be theirs.
type group struct {
	terms
	records    []heldRecord // oldest first
	signatures []string
	why        string // they do not pair off
}

// terms are what a transfer pays, and to whom.
type terms struct{ to, mint, amount string }

func termsOf(e *payonce.Entry) terms {
	return terms{to: e.Recipient, mint: e.Asset, amount: e.Amount.String()}
}

// listHeld returns a wallet's held records, oldest first. An entry's look-alikes are
// from its last call, so those that have been released since are left out.
func listHeld(ctx context.Context, j journal, wallet string, journalSince time.Time) (held []heldRecord, err error) {
	claimed := map[string]bool{}
	for e, err := range payonce.List(ctx, j, payonce.Filter{Outcomes: []payonce.Outcome{payonce.Unknown}}) {
		if err != nil {
			return nil, err
		}
		if len(e.LookAlikes) == 0 || e.Wallet != wallet {
			continue
		}
		record := heldRecord{Entry: e}
		for _, l := range e.LookAlikes {
			if _, asked := claimed[l.Signature]; !asked {
				_, err := payonce.LookupReference(ctx, j, l.Signature)
				if err != nil && !isNotFound(err) {
					return nil, err
				}
				claimed[l.Signature] = err == nil
			}
			if !claimed[l.Signature] && !chaincheck.IsOlderCode(l.Time, journalSince) {
				record.heldBy = append(record.heldBy, l.Signature)
			}
		}
		held = append(held, record)
	}
	return held, nil
}

// pairOff pairs each group of n equal records with the n payments that hold them all, oldest with
// oldest. Any other group is returned as it is. The pairs must be resolved in their order: a record
// knows only its newest look-alikes, and is released once those are all claimed.
func pairOff(held []heldRecord, unclaimed []payonce.Movement, journalSince time.Time) (pairs []pair, unpaired []*group) {
	groups, byTerms := groupByTerms(held)
	position := map[string]int{} // in unclaimed, which is oldest first
	for i, m := range unclaimed {
		position[m.Signature] = i
		g := byTerms[terms{to: m.To, mint: m.Mint, amount: m.Amount.String()}]
		if g != nil && !chaincheck.IsOlderCode(m.Time, journalSince) {
			g.signatures = append(g.signatures, m.Signature)
		}
	}
	wantedBy := map[string]int{} // how many groups
	for _, g := range groups {
		slices.Sort(g.signatures)
		g.signatures = slices.Compact(g.signatures)
		slices.SortStableFunc(g.signatures, func(a, b string) int { return position[a] - position[b] })
		for _, signature := range g.signatures {
			wantedBy[signature]++
		}
	}

	for _, g := range groups {
		var payments []payonce.Movement
		for _, signature := range g.signatures {
			if i, ok := position[signature]; ok {
				payments = append(payments, unclaimed[i])
			}
		}
		switch {
		case len(g.signatures) == 0:
			g.why = "nothing holds them any more: run their jobs again"
		case len(payments) < len(g.signatures):
			g.why = "a payment that holds them is not among the unclaimed ones: try an earlier --since"
		case len(payments) != len(g.records):
			g.why = fmt.Sprintf("the numbers differ: %d held, %d unclaimed", len(g.records), len(payments))
		case slices.ContainsFunc(g.signatures, func(signature string) bool { return wantedBy[signature] > 1 }):
			g.why = "a payment holds a record of another amount too"
		case slices.ContainsFunc(g.records, func(r heldRecord) bool { return !r.isHeldByAll(payments) }):
			g.why = "not every payment holds every record"
		default:
			for i, r := range g.records {
				pairs = append(pairs, pair{record: r.Entry, payment: payments[i]})
			}
			continue
		}
		unpaired = append(unpaired, g)
	}
	return pairs, unpaired
}

func groupByTerms(held []heldRecord) (groups []*group, byTerms map[terms]*group) {
	byTerms = map[terms]*group{}
	for _, r := range held {
		t := termsOf(r.Entry)
		if byTerms[t] == nil {
			byTerms[t] = &group{terms: t}
			groups = append(groups, byTerms[t])
		}
		byTerms[t].records = append(byTerms[t].records, r)
		byTerms[t].signatures = append(byTerms[t].signatures, r.heldBy...)
	}
	return groups, byTerms
}

// isHeldByAll reports whether each of the payments holds the record. A full list of
// look-alikes lacks the oldest, so there a payment counts if the search reached back to it.
func (r heldRecord) isHeldByAll(payments []payonce.Movement) bool {
	isFull := len(r.LookAlikes) == chaincheck.MaxLookAlikes
	oldestListed := r.LookAlikes[len(r.LookAlikes)-1].Time
	return !slices.ContainsFunc(payments, func(m payonce.Movement) bool {
		cutOff := isFull && !m.Time.After(oldestListed) && m.Time.After(r.Updated.Add(-chaincheck.LookBack))
		return !cutOff && !slices.Contains(r.heldBy, m.Signature)
	})
}

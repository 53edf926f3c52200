package payonce

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/chaincheck"
	"github.com/payonce/payonce/internal/solana"
)

// This file guards against a journal that has forgotten a payment, because it is new,
// restored or rolled back. The chain still has that payment, and it holds the record.

// A LookAlike is a payment on chain that would be taken for a record's, and that no record has.
type LookAlike struct {
	Signature string
	Time      time.Time // zero if the node does not show it
}

// A hold is what keeps a record from being sent. The zero value holds nothing.
type hold struct {
	lookAlikes []chaincheck.LookAlike
	keyAsked   bool // Knot has been asked whether one of them was made under the record's key
}

func (h hold) has(signature string) bool {
	return slices.ContainsFunc(h.lookAlikes, func(l chaincheck.LookAlike) bool { return l.Signature == signature })
}

var (
	errSearchFailed = errors.New("the chain could not be searched for an earlier payment of this record")
	// errMayBeAnothers ends a search that can neither hold the record nor clear it.
	errMayBeAnothers   = errors.New("the chain has a payment like this one, which another record to the same recipient may yet claim")
	errUnreadLookAlike = cause.Marked(errors.New("the wallet made a transaction with the recipient that no record has, and it could not be read"), errEvidenceUnread)
)

// dismissedPrefix is how much of a dismissed signature a record keeps. It is 94 bits.
const dismissedPrefix = 16

func (c chainPart) withHold(h hold) chainPart {
	c.hold = h
	return c
}

// dismiss returns the part with signatures that must not hold the record again.
func (c chainPart) dismiss(signatures ...string) chainPart {
	for _, signature := range signatures {
		c.dismissed = append(slices.Clip(c.dismissed), signature[:dismissedPrefix])
	}
	return c
}

// lookAlikeFilter returns the rule for which payments cannot hold the record.
func (p *chainProvider) lookAlikeFilter(s state) chaincheck.LookAlikeFilter {
	return chaincheck.LookAlikeFilter{
		Since: p.journalSince,
		IsClaimed: func(ctx context.Context, signature string) (bool, error) {
			if slices.ContainsFunc(s.chain.dismissed, func(prefix string) bool { return strings.HasPrefix(signature, prefix) }) {
				return true, nil
			}
			return p.claimedBy(s, func(owner Row) bool { return p.claimOf(owner).rulesOut(s.payload) })(ctx, signature)
		},
	}
}

// findLookAlikes returns the payments on chain that keep an unpaid record from being sent, and the snapshot with which the search ended.
func (p *chainProvider) findLookAlikes(ctx context.Context, snapshot *chaincheck.Snapshot, filter chaincheck.LookAlikeFilter) ([]chaincheck.LookAlike, *chaincheck.Snapshot, error) {
	found, snapshot, err := p.chain.FindLookAlikes(ctx, snapshot, filter)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", errSearchFailed, err)
	}
	return found, snapshot, nil
}

func (p *chainProvider) remembersLaterSend(s state) bool {
	return p.sends.hasSentSince(s.id, s.lastSent)
}

// awaitForgottenSend waits out a send that this client has made for a record, and that the journal has lost.
func (p *chainProvider) awaitForgottenSend(ctx context.Context, s state) error {
	return p.poller.Until(ctx, func() (done bool, err error) {
		if p.remembersLaterSend(s) {
			return false, errSendForgotten
		}
		return true, nil
	})
}

// search returns the finding, if any, that holds a record which does not have its lane.
func (p *chainProvider) search(ctx context.Context, s state) (finding, error) {
	snapshot, err := p.readAccounts(ctx, s)
	if snapshot == nil {
		return finding{}, fmt.Errorf("%w: %w", errSearchFailed, err)
	}
	if err != nil { // It can never have been sent.
		return finding{searched: true}, nil
	}
	return p.searchOutsideLane(ctx, s, snapshot, p.lookAlikeFilter(s))
}

// searchOutsideLane is search with a snapshot that has been read. A single look-alike does not hold the record if it may
// be the payment of the record that has the lane, unless that record needs a person: then nothing shows whose it is.
func (p *chainProvider) searchOutsideLane(ctx context.Context, s state, snapshot *chaincheck.Snapshot, filter chaincheck.LookAlikeFilter) (finding, error) {
	found, snapshot, err := p.findLookAlikes(ctx, snapshot, filter)
	if len(found) == 0 {
		return finding{searched: err == nil}, err
	}
	other, err := p.records.peek(ctx, ByLane, s.terms().lane)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return finding{}, fmt.Errorf("%w: %w", errSearchFailed, err)
	}
	// A record may have claimed its payment, and left the lane, since the search. After an error they all still count.
	found, _ = p.chain.StillHolding(ctx, snapshot.Transfer, found, filter)
	if len(found) == 0 {
		return finding{searched: true}, nil
	}
	if p.mayClaimAll(other, found) {
		return finding{}, errMayBeAnothers
	}
	return holdBy(s, snapshot, found), nil
}

// mayClaimAll reports whether the check of another record, which may be nil, can account for the look-alikes.
func (p *chainProvider) mayClaimAll(other *state, found []chaincheck.LookAlike) bool {
	if other == nil || other.needsPerson {
		return false
	}
	return len(found) == 1 && p.chain.MayHavePaid(chainRecord(*other), found[0])
}

// holdBy returns the finding that holds a record.
func holdBy(s state, snapshot *chaincheck.Snapshot, lookAlikes []chaincheck.LookAlike) finding {
	found := conclude(Unknown, result{}, "it is held, because the chain has a payment like it that no record has: "+lookAlikes[0].Signature)
	found.part = s.chain.withProgress(snapshot.Progress()).withHold(hold{lookAlikes: lookAlikes})
	return found
}

// reviewHold drops the look-alikes that can no longer be a held record's, and releases the record if none is left.
func (p *chainProvider) reviewHold(ctx context.Context, s state) (finding, error) {
	still, err := p.chain.StillHolding(ctx, chainRecord(s).Transfer, s.chain.hold.lookAlikes, p.lookAlikeFilter(s))
	if len(still) == 0 {
		found := conclude(NotExecuted, result{}, "it is released, because none of the payments that held it can be its own")
		found.part = s.chain.withHold(hold{})
		return found, nil
	}
	if err != nil && !cause.IsJournal(err) {
		err = fmt.Errorf("%w: %w", errUnreadLookAlike, err)
	}
	return finding{part: s.chain.withHold(hold{lookAlikes: still, keyAsked: s.chain.hold.keyAsked})}, err
}

// checkHold releases a held record, or settles it if Knot shows that a look-alike is
// its payment. Otherwise the error says what holds it.
func (p *chainProvider) checkHold(ctx context.Context, s state) (finding, error) {
	found, err := p.reviewHold(ctx, s)
	if s.apply(found); err != nil || !s.isHeld() {
		return found, err
	}
	if !s.chain.hold.keyAsked {
		payment, key, err := p.paymentUnderKey(ctx, s, chainRecord(s).Transfer)
		if err != nil {
			return found, err
		}
		if payment != nil {
			paid := resultOfPayment(s, payment)
			paid.replayed = true
			found = conclude(Succeeded, paid, "Knot has kept this payment under the key "+key)
			found.key = key
			return found, nil
		}
		s.chain.hold.keyAsked = true
	}
	return finding{part: s.chain}, heldError(s.chain.hold.lookAlikes)
}

// maxKeysAsked limits how many of a held record's keys are probed.
const maxKeysAsked = 8

// paymentUnderKey returns the payment that Knot has kept under the key that the record
// would be sent with, or nil. If that key's transaction paid nothing, the next key is tried.
func (p *chainProvider) paymentUnderKey(ctx context.Context, s state, t *chaincheck.Transfer) (*solana.Transaction, string, error) {
	first := retryState{retryRules: knotStyle.rules(), key: s.keyUse}.nextKey().Changes
	for n := first; n < first+maxKeysAsked; n++ {
		key := freshKey(firstKey(s.id), n)
		kept, _, err := p.probeKey(ctx, s, key)
		switch {
		case err != nil:
			return nil, "", err
		case kept.Running:
			return nil, "", fmt.Errorf("Knot is still working on a request with the key %s", key)
		case !kept.Replied:
			return nil, "", nil
		case kept.Signature == "":
			continue
		}
		tx, err := p.chain.Transactions.Get(ctx, kept.Signature)
		if err != nil {
			return nil, "", err
		}
		if tx != nil && t.IsPaidBy(tx) {
			claimed, err := p.claimedByOthers(s)(ctx, tx.Signature)
			if err != nil || claimed {
				return nil, "", err
			}
			return tx, key, nil
		}
	}
	return nil, "", nil
}

// maxNamed is how many look-alikes an error names. [Entry.LookAlikes] has the others.
const maxNamed = 4

// heldError names the payments that hold a record.
func heldError(lookAlikes []chaincheck.LookAlike) error {
	var named []string
	for _, l := range lookAlikes[:min(len(lookAlikes), maxNamed)] {
		when := "an unknown time"
		if !l.Time.IsZero() {
			when = l.Time.Format(time.RFC3339)
		}
		named = append(named, l.Signature+" at "+when)
	}
	if others := len(lookAlikes) - len(named); others > 0 {
		named = append(named, fmt.Sprintf("and %d more", others))
	}
	return fmt.Errorf("%w: %w", ErrBlocked, cause.Manualf(
		"the record is held, and was not sent: the wallet has already made a payment like it that this journal does not have: %s", strings.Join(named, ", ")))
}

// resolveHold applies a manual resolution to a held record. Nothing of its own can still land, so there is no wait.
func (p *chainProvider) resolveHold(ctx context.Context, s state, r Resolution) (finding, error) {
	if r.Outcome == Succeeded {
		found, err := p.verifyReference(ctx, s, r)
		if s.chain.hold.has(r.Reference) && errors.Is(err, errAbsent) { // The node listed it once, so it is no typing mistake.
			return r.acceptUnverified(unverifiedResult(s, r.Reference)), nil
		}
		return found, err
	}
	found := r.accept(result{})
	found.keySpent = false // The key was not sent, and Knot may still know it.
	part := s.chain.withHold(hold{})
	for _, l := range s.chain.hold.lookAlikes {
		part = part.dismiss(l.Signature)
	}
	found.part = part
	return found, nil
}

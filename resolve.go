package payonce

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/text"
)

// maxReason bounds a Resolution's By and Why, in bytes.
const maxReason = 4096

// A Resolution is a person's decision about a record that evidence cannot settle.
type Resolution struct {
	Outcome Outcome // Succeeded or NotExecuted
	// Reference is the signature or transaction id that paid. Succeeded needs one, and
	// NotExecuted takes none. A liquidity call may give its position's id. A signature is
	// refused if the node should have it and does not, and so is an id that Finrock does not know. Any other reference that cannot
	// be looked up is taken on trust: see [Event.Unverified].
	Reference string
	// By and Why are required, and are kept in the history. Each is at most 4096 bytes.
	// If the entry fills up, those of older resolutions are cut short.
	By, Why string
}

// resolve applies a manual resolution, unless the evidence is against it.
func (c *client) resolve(ctx context.Context, record *leasedRecord, r Resolution) error {
	if err := resolvableError(record.state); err != nil {
		return err
	}
	if record.isHeld() { // It has given up its lane.
		takeLane := c.takeLane
		if r.Outcome == Succeeded {
			takeLane = c.takeLaneToClaim
		}
		if err := takeLane(ctx, record); err != nil {
			return err
		}
	}
	if err := c.refuseIfOwned(ctx, record.state, r); err != nil && !record.terms().mayShare {
		return err
	}
	accepted := false
	err := followFindings(ctx, record, func(s state) (finding, error) {
		found, err := c.provider.verifyResolution(ctx, s, r)
		accepted = found.verdict != nil && found.verdict.event.By != ""
		return found, err
	})
	if err != nil || accepted {
		return err
	}
	return resolvableError(record.state) // The verification itself has settled the record.
}

// refuseIfOwned returns an ErrConflict if another record has the resolution's reference.
func (j reader) refuseIfOwned(ctx context.Context, s state, r Resolution) error {
	owner, err := j.ownerOf(ctx, r.Reference)
	isAnothers := owner.ID != "" && owner.ID != s.id
	if isAnothers && r.Reference != s.terms().subject {
		return cause.Conflictf("%s belongs to %s", r.Reference, owner.ID)
	}
	return err
}

// resolvableError returns an error unless the record is Unknown.
func resolvableError(s state) error {
	switch s.outcome {
	case Unknown:
		return nil
	case Pending:
		return pendingError(s)
	}
	return cause.Conflictf("the record is settled, as %s", strings.TrimSpace(s.outcome.String()+" "+s.reference))
}

func pendingError(s state) error {
	return fmt.Errorf("%w: %s is accepted and not final, so the payment may yet land", ErrBlocked, cmp.Or(s.reference, "the record"))
}

// accept returns the finding that applies the resolution. paid is the result of a payment that was looked up.
func (r Resolution) accept(paid result) finding {
	return finding{verdict: &verdict{outcome: r.Outcome, result: paid, event: Event{By: r.By, Why: r.Why}}, keySpent: true}
}

// acceptUnverified is accept for a reference that cannot be looked up.
func (r Resolution) acceptUnverified(paid result) finding {
	found := r.accept(paid)
	found.verdict.event.Unverified = true
	return found
}

// clean checks the resolution, and trims its text.
func (r *Resolution) clean() (err error) {
	switch {
	case r.Outcome == Succeeded:
		r.Reference, err = text.ParseName("Reference", r.Reference)
	case r.Outcome != NotExecuted:
		err = cause.Invalidf("Outcome %v: it must be Succeeded or NotExecuted", r.Outcome)
	case r.Reference != "":
		err = cause.Invalidf("Reference: NotExecuted takes none")
	}
	return cmp.Or(err, cleanReason("By", &r.By), cleanReason("Why", &r.Why))
}

func cleanReason(field string, reason *string) error {
	if len(*reason) > maxReason {
		return cause.Invalidf("%s: it has %d bytes, and the limit is %d", field, len(*reason), maxReason)
	}
	switch *reason = strings.Join(strings.Fields(*reason), " "); {
	case *reason == "":
		return cause.Invalidf("%s: it is required", field)
	case !utf8.ValidString(*reason) || strings.ContainsFunc(*reason, unicode.IsControl):
		return cause.Invalidf("%s: it is not UTF-8, or has a control character", field)
	}
	return nil
}

package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/chaincheck"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/text"
	"github.com/payonce/payonce/internal/wait"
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

// entryAfter reads a record once a call on it has ended with callErr, even if ctx has ended too.
func (s store) entryAfter(ctx context.Context, id string, callErr error) (*Entry, error) {
	ctx, cancel := wait.Detach(ctx, rereadTimeout)
	defer cancel()
	entry, err := lookup(ctx, s.journal, ByID, id)
	if callErr != nil {
		return entry, fmt.Errorf("payonce: %s: %w", id, callErr)
	}
	return entry, err
}

// checkOrResolve checks a record's evidence and then, if there is one, applies a manual resolution.
func (c *client) checkOrResolve(ctx context.Context, record Record, resolution *Resolution) (*Entry, error) {
	err := cmp.Or(requireJournal(c.journal), record.validate())
	if err == nil && resolution != nil {
		err = resolution.clean()
	}
	if err != nil {
		return nil, fmt.Errorf("payonce: %w", err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.api.policy.MaxElapsed, cause.ErrMaxElapsed)
	defer cancel()
	id := record.SequenceID()
	return c.entryAfter(ctx, id, repeatIfRaced(ctx, func() error { return c.claimAndCheck(ctx, id, resolution) }))
}

func (c *client) claimAndCheck(ctx context.Context, id string, resolution *Resolution) error {
	record, err := c.acquire(ctx, id, func(r *leasedRecord) error { return c.admitToCheck(ctx, r, resolution != nil) })
	if err != nil {
		return err
	}
	defer record.stopRenewing()
	return c.checkAndResolve(ctx, record, resolution)
}

// checkAndResolve checks a record that has been acquired, applies the resolution if there is one, and releases the record.
func (c *client) checkAndResolve(ctx context.Context, record *leasedRecord, resolution *Resolution) error {
	var checkErr error
	if record.needsCheck() {
		checkErr = c.checkEvidence(ctx, record)
	} else if record.outcome == Succeeded && record.transaction != nil {
		_ = c.checkEvidence(ctx, record) // Finrock may have changed its answer, but an outage must not hide a payment.
	}
	passable := cause.IsManual(checkErr) || resolution != nil && errors.Is(checkErr, errUnreadLookAlike)
	if checkErr != nil && (!passable || cause.IsJournal(checkErr)) {
		return record.release(ctx, checkErr)
	}

	// From here checkErr can only say that a person is needed. The entry shows that, and it does not fail this call.
	var callErr error
	if resolution != nil {
		if callErr = c.resolve(ctx, record, *resolution); errors.Is(callErr, chaincheck.ErrPossiblePayment) {
			checkErr = callErr // This finding is newer.
		}
	} else if record.dispute != "" {
		callErr = record.mismatchError()
	}
	if record.outcome.settled() {
		checkErr = nil
	}
	if err := record.release(ctx, checkErr); cause.IsJournal(err) || checkErr == nil && err != nil {
		return err
	}
	return callErr
}

// admitToCheck refuses a record that this client cannot check, or cannot resolve now.
func (c *client) admitToCheck(ctx context.Context, record *leasedRecord, resolving bool) error {
	if record.isNew() {
		return ErrNotFound
	}
	if err := c.account.exactConflictWith(record.account); err != nil {
		return err
	}
	if resolving && record.isBusy() {
		return fmt.Errorf("%w: a worker holds the record", ErrBlocked)
	}
	payer, err := c.provider.identify(ctx, record.state)
	return cmp.Or(err, payer.exactConflictWith(record.account))
}

// resolve applies a manual resolution, unless the evidence is against it.
func (c *client) resolve(ctx context.Context, record *leasedRecord, r Resolution) error {
	if err := resolvableError(record.state); err != nil {
		return err
	}
	// A held record has given up its lane. A record that is in doubt there is settled first, as the payment may be its own.
	if record.isHeld() {
		if err := c.takeLane(ctx, record); err != nil {
			return err
		}
	}
	if err := c.refuseIfOwned(ctx, record.state, r); err != nil {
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
func (c *client) refuseIfOwned(ctx context.Context, s state, r Resolution) error {
	owner, err := c.ownerOf(ctx, r.Reference)
	if owner.ID != "" && owner.ID != s.id && !r.namesPositionOf(s) {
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
		return fmt.Errorf("%w: %s is accepted and not final, so the payment may yet land", ErrBlocked, s.reference)
	}
	return cause.Conflictf("the record is settled, as %s", strings.TrimSpace(s.outcome.String()+" "+s.reference))
}

// accept returns the finding that applies the resolution. paid is the result of a payment that was looked up.
func (r Resolution) accept(paid result) finding {
	return finding{verdict: &verdict{outcome: r.Outcome, result: paid, event: Event{By: r.By, Why: r.Why}}, keySpent: true}
}

// acceptUnverified returns the finding that applies a resolution whose reference cannot be looked up.
func (r Resolution) acceptUnverified(s state) finding {
	var paid result
	if !r.namesPositionOf(s) {
		paid.reference = r.Reference
	}
	if s.payload.operation == knot.OpTransfer {
		paid.delivered = s.payload.amount
	}
	found := r.accept(paid)
	found.verdict.event.Unverified = true
	return found
}

// namesPositionOf reports whether the reference is the position that a withdrawal
// or a claim acts on. That id is the deposit's reference, so the record does not keep it.
func (r Resolution) namesPositionOf(s state) bool {
	id, err := parsePositionID(r.Reference)
	return err == nil && id == s.payload.position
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

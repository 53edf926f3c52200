package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/payonce/payonce/internal/cause"
)

// minCancelTime is the least time that a cancellation is given: enough for a check, and then its own proof. It cannot
// resume as a check does, since a restored journal could bring back its progress from before a forgotten send.
const minCancelTime = 10 * time.Minute

// A cancellation holds the state of one call to cancel.
type cancellation struct {
	*client
	order order
	event Event
	payer account
}

// cancel makes an unpaid record stay unpaid. o is the order that would have paid it.
// lag is how much longer it may take because the provider's evidence is behind.
func (c *client) cancel(ctx context.Context, o order, lag time.Duration, by, why string) (*Entry, error) {
	if err := cmp.Or(requireJournal(c.journal), o.record.validate(), cleanReason("By", &by), cleanReason("Why", &why)); err != nil {
		return nil, notCancelled(o.record.validID(), nil, err)
	}
	ctx, stop := context.WithTimeoutCause(ctx, max(c.api.policy.MaxElapsed, minCancelTime+lag), cause.ErrMaxElapsed)
	defer stop()
	call := &cancellation{client: c, order: o, event: Event{By: by, Why: why, Cancelled: true}}
	id := o.record.SequenceID()
	err := c.withNote(ctx, id, call.admit, call.cancel)

	entry, _, readErr := c.entryAfter(ctx, id, nil)
	if err == nil && (readErr != nil || !entry.Cancelled) {
		err = cause.After(errors.New("the journal does not show the cancellation"), readErr)
	}
	if err != nil {
		return entry, notCancelled(id, entry, err)
	}
	return entry, nil
}

// notCancelled returns the error of a cancellation. It never says that no money moved, since a caller might refund on that.
func notCancelled(id string, entry *Entry, err error) error {
	outcome := Unknown
	if entry != nil && !entry.Outcome.unpaid() {
		outcome = entry.Outcome
	}
	e := newError(id, outcome, err)
	e.advice = "It is not cancelled: do not refund it, or pay it another way."
	if e.Retryable {
		e.advice = "It is not cancelled yet: call Cancel again, and until then do not refund it, or pay it another way."
	}
	return e
}

// admit refuses a record that was last tried through another account. Only that account's client can tell what became of it.
func (c *cancellation) admit(ctx context.Context, record *leasedRecord) (err error) {
	if record.isBlank() && c.order.invalid != nil { // No account can have sent it.
		c.payer = c.account
		return c.order.halt
	}
	if err := c.account.exactConflictWith(record.account); err != nil {
		return cancelElsewhere(err, record.account)
	}
	c.payer, err = c.provider.identify(ctx, record.state)
	isDone := record.isCancelled() && !record.mayBeRevived()
	if err != nil && !isDone {
		return err
	}
	if err := c.payer.exactConflictWith(record.account); err != nil {
		return cancelElsewhere(err, record.account)
	}
	return nil
}

func cancelElsewhere(conflict error, a account) error {
	name := a.provider + " client"
	for _, detail := range []struct{ label, value string }{{"host", a.host}, {"mode", a.mode}, {"wallet", cmp.Or(a.wallet, a.agent)}} {
		if detail.value != "" {
			name += fmt.Sprintf(", %s %s", detail.label, detail.value)
		}
	}
	return fmt.Errorf("%w: cancel it with the client that last tried it (%s)", conflict, name)
}

// cancel checks the record, and cancels it if it is sure to stay unpaid. It is a [task].
func (c *cancellation) cancel(ctx context.Context, record *leasedRecord) (note, err error) {
	if record.isCancelled() && !record.mayBeRevived() {
		return nil, nil
	}
	if !record.outcome.settled() {
		if note = c.checkEvidence(ctx, record); note != nil {
			return note, note
		}
	}
	if err := uncancellableError(record.state); err != nil {
		return nil, err
	}

	neverSendable := record.isBlank() && c.order.invalid != nil
	if record.isBlank() {
		record.startOver(c.order.record.Kind, c.payer, c.order.payload)
	}
	if !neverSendable {
		if err := c.proveUnpaid(ctx, record); err != nil {
			return err, err
		}
	}
	if !record.cancelled {
		record.apply(finding{verdict: &verdict{outcome: record.outcome, result: record.result, event: c.event}})
	}
	return nil, nil
}

// proveUnpaid returns nil only if nothing that the journal may have forgotten has paid the record, or still can.
func (c *cancellation) proveUnpaid(ctx context.Context, record *leasedRecord) error {
	err := followFindings(ctx, record, func(s state) (finding, error) { return c.provider.confirmUnpaid(ctx, s) })
	if err != nil {
		return err
	}
	if record.outcome.unpaid() {
		err = c.searchFor(ctx, record, record.payload)
	}
	isAnotherRequest := c.order.invalid == nil && !c.order.payload.equals(record.payload)
	if err == nil && record.outcome.unpaid() && isAnotherRequest {
		err = c.searchFor(ctx, record, c.order.payload)
	}
	if err != nil || !record.isHeld() {
		return cmp.Or(err, uncancellableError(record.state))
	}
	// The check says what holds the record, or finds that it is paid. If it releases the record, the proof must be made again.
	err = c.checkEvidence(ctx, record)
	return cmp.Or(err, uncancellableError(record.state), errors.New("a payment like it turned up during the proof"))
}

// searchFor holds the record if the provider has a forgotten payment of the payload.
func (c *cancellation) searchFor(ctx context.Context, record *leasedRecord, p payload) error {
	asked := record.state
	asked.startOver(record.kind, c.payer, p)
	if !asked.terms().searchable {
		return nil
	}
	found, err := c.provider.search(ctx, asked)
	switch {
	case found.verdict != nil:
		record.startOver(record.kind, c.payer, p)
		record.apply(found)
	case !found.searched:
		return cmp.Or(err, errNoSearch)
	}
	return nil
}

// lastWord returns the last event that says whether a send ran: an accepted
// reply, a manual resolution, or an error that leaves it open. It is zero if there is none.
func lastWord(s state) Event {
	for _, e := range slices.Backward(s.history) {
		if e.Ending == EndingAccepted || e.isResolution() || mayFollowForwarding(e.HTTPStatus) {
			return e
		}
	}
	return Event{}
}

// falseRefusalError returns an error if a record is NotExecuted only because an earlier release took a proxy's 4xx for a refusal.
func falseRefusalError(s state) error {
	last := lastWord(s)
	wasTakenForRefusal := mayFollowForwarding(last.HTTPStatus) && last.Outcome == NotExecuted
	if wasTakenForRefusal && s.outcome == NotExecuted {
		return onlyASendError(fmt.Sprintf("a request for the record was answered with HTTP %d, which a proxy can give after passing it on", last.HTTPStatus))
	}
	return nil
}

func onlyASendError(doubt string) error {
	return fmt.Errorf("%w: %w", ErrBlocked, cause.Manualf("%s, and only sending it again can settle that: run its job, and cancel it if it ends unpaid", doubt))
}

// uncancellableError returns an error unless the record is unpaid.
func uncancellableError(s state) error {
	switch s.outcome {
	case NotExecuted, Failed:
		if s.mismatch != "" { // The journal has lost something, and only it could vouch for the record.
			return s.mismatchError()
		}
		return nil
	case Succeeded:
		return cmp.Or(s.disputeError(), cause.Conflictf("the record is paid"))
	case Pending:
		return cause.Both(pendingError(s), s.problem())
	}
	return onlyASendError("the record is in doubt")
}

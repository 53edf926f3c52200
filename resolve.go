package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/chaincheck"
	"github.com/payonce/payonce/internal/httpx"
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

// Check settles an unsettled record from the chain, if it can. It runs the same check
// as [Knot.Transfer], which can take minutes. With TrustAPI there is no evidence to check.
// It does not search for payments that the journal has forgotten, so after a restore
// it can say NotExecuted for a record that was paid after the backup.
//
// Check sends no money. Its error says that the call failed: [ErrNotFound],
// [ErrConflict] for a record of another provider, wallet or mode, or whatever
// kept it from reading the evidence. The outcome is in the entry, which also comes
// beside an error if it can be read.
func (k *Knot) Check(ctx context.Context, record Record) (*Entry, error) {
	return k.client.checkRecord(ctx, record)
}

// Check reads all of a record's transactions whose ids are known, and saves what they
// show, even if the record is Failed or Succeeded. It needs a journal, and returns
// as [Knot.Check] does. The error is [ErrDisputed] if Finrock has ever
// contradicted the record, as by showing a Succeeded transaction as failed.
func (f *Finrock) Check(ctx context.Context, record Record) (*Entry, error) {
	return f.provider.checkRecord(ctx, record)
}

// Resolve records a manual resolution of a record that [Knot.Check] leaves Unknown,
// and returns as Check does. After NotExecuted, the next call for the record pays it.
//
// It checks first. The error is [ErrConflict] if the record is then settled, or
// the chain is against the resolution, or the reference is another record's. It is
// [ErrBlocked] if a worker holds the record or the payment may yet land. With
// SolanaRPC, Resolve waits until it no longer can; with TrustAPI, that is 23
// hours after the key was first sent.
//
// For a record that is held by look-alikes, Succeeded claims the payment that it
// names, and NotExecuted dismisses them all, for this record alone.
func (k *Knot) Resolve(ctx context.Context, record Record, r Resolution) (*Entry, error) {
	return k.client.checkOrResolve(ctx, record, &r)
}

// Resolve is like [Knot.Resolve]. A Pending record is refused with [ErrBlocked].
// After NotExecuted, the next call for the record sends the same sequence id.
func (f *Finrock) Resolve(ctx context.Context, record Record, r Resolution) (*Entry, error) {
	return f.provider.checkOrResolve(ctx, record, &r)
}

// CloseRecord notes that a person has dealt with a settled record that needed
// one, such as a Failed record that is no longer owed, or a short payment that
// was paid in full later. It clears [Entry.NeedsPerson], and keeps by and why in the
// history; they are as in a [Resolution]. It reads and writes only the journal.
//
// The outcome stays, and calls for the record answer as before. So closing does
// not cancel: a NotExecuted record is still paid by the next call, and a Failed
// one by [Finrock.Reissue]. A new problem makes the record need a person again,
// as when Finrock pays a transaction that was closed as Failed.
//
// The error is [ErrNotFound]; [ErrBlocked] if the record is Unknown or Pending,
// or a worker holds it or changes it meanwhile; or [ErrConflict] if it needs no
// person. The entry also comes beside an error if it can be read.
func CloseRecord(ctx context.Context, journal Journal, record Record, by, why string) (*Entry, error) {
	if err := cmp.Or(requireJournal(journal), record.validate(), cleanReason("By", &by), cleanReason("Why", &why)); err != nil {
		return nil, fmt.Errorf("payonce: %w", err)
	}
	s := store{journal: journal}
	id := record.SequenceID()
	return s.entryAfter(ctx, id, s.closeRecord(ctx, id, Event{By: by, Why: why, Closed: true}))
}

func (s store) closeRecord(ctx context.Context, id string, closing Event) error {
	record, err := s.load(ctx, ByID, id)
	if err != nil {
		return err
	}
	switch entry, err := entryOf(s.journal, record.loaded, nil); {
	case err != nil:
		return err
	case entry.Held:
		return fmt.Errorf("%w: a worker holds the record", ErrBlocked)
	case !entry.Outcome.settled():
		return fmt.Errorf("%w: the record is %v, and must be settled before it is closed", ErrBlocked, entry.Outcome)
	case entry.Closed:
		return cause.Conflictf("the record is closed already")
	case !entry.NeedsPerson:
		return cause.Conflictf("the record is %v, and needs no person", entry.Outcome)
	}
	record.apply(finding{verdict: &verdict{outcome: record.outcome, result: record.result, event: closing}})
	// There is no second try, because it could close a problem that the person has not seen.
	if err = record.commit(ctx, 0); errors.Is(err, errRaced) {
		return fmt.Errorf("%w: the record changed just now: look at it again", ErrBlocked)
	}
	return err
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

// sweepWidth is how many records CheckAll checks at once. A proof of absence takes
// two probes, over two minutes apart. Fewer would leave Knot's allowance idle, and
// many more would queue for it until MaxElapsed had passed.
const sweepWidth = 40

// CheckAll runs [Knot.Check] on this client's unsettled records that match filter,
// and yields each checked entry, in the order in which the checks end. It
// skips the records of other providers, wallets and modes. It sends no money.
//
// It checks 40 records at a time, each for MaxElapsed at most, and its requests
// wait behind the client's payouts. A check that fails yields its error beside the
// entry, and the rest go on. An error with no entry is as in [List], or says that
// ctx has ended. Leaving the loop stops the checks; the next ones go on from there.
func (k *Knot) CheckAll(ctx context.Context, filter Filter) iter.Seq2[*Entry, error] {
	filter.Outcomes = unsettledAmong(filter.Outcomes)
	return k.client.checkAll(ctx, filter)
}

// CheckAll is like [Knot.CheckAll], with [Finrock.Check]. Calling it at intervals
// follows any number of transactions, with no goroutine for each. It also checks
// the settled outcomes that filter names, since Finrock can change its answer about those records.
func (f *Finrock) CheckAll(ctx context.Context, filter Filter) iter.Seq2[*Entry, error] {
	if len(filter.Outcomes) == 0 {
		filter.Outcomes = unsettledAmong(nil)
	}
	return f.provider.checkAll(ctx, filter)
}

// checkRecord checks a record for a caller that will send nothing, so its requests are polls.
func (c *client) checkRecord(ctx context.Context, record Record) (*Entry, error) {
	return c.checkOrResolve(httpx.WithPriority(ctx, httpx.Poll), record, nil)
}

// A checked is one result of a sweep.
type checked struct {
	entry *Entry
	err   error
}

func (c *client) checkAll(ctx context.Context, filter Filter) iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		sweep := func(ctx context.Context, emit func(checked)) { c.sweep(ctx, filter, emit) }
		for result := range wait.Stream(ctx, sweep) {
			if !yield(result.entry, result.err) {
				return
			}
		}
		if err := cause.FromContext(ctx); err != nil {
			yield(nil, fmt.Errorf("payonce: %w", err))
		}
	}
}

// sweep checks the records as the journal lists them, and returns once all its checks have ended.
func (c *client) sweep(ctx context.Context, filter Filter, emit func(checked)) {
	if len(filter.Outcomes) == 0 {
		return
	}
	var checks errgroup.Group
	checks.SetLimit(sweepWidth)
	for listed, err := range List(ctx, c.journal, filter) {
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			emit(checked{err: err})
			continue
		}
		// Most other clients' records show as such without a request, or another read of the journal.
		if c.account.exactConflictWith(account{provider: listed.Provider, host: listed.Host, mode: listed.Mode}) != nil {
			continue
		}
		checks.Go(func() error {
			entry, err := c.checkRecord(ctx, listed.Record)
			_, foreign := errors.AsType[otherAccountError](err)
			cutShort := err != nil && ctx.Err() != nil
			if !foreign && !cutShort {
				emit(checked{cmp.Or(entry, listed), err})
			}
			return nil
		})
	}
	_ = checks.Wait() // Each check has emitted its own error.
}

// unsettledAmong returns those of a filter's outcomes that are unsettled.
func unsettledAmong(wanted []Outcome) []Outcome {
	if len(wanted) == 0 {
		return []Outcome{Unknown, Pending}
	}
	return slices.DeleteFunc(slices.Clone(wanted), Outcome.settled)
}

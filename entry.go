package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/text"
)

// An Entry is all that a journal knows of a record.
type Entry struct {
	Record  Record
	Outcome Outcome

	// Where the money comes from. Provider is "Knot", "Finrock" or, for a [Transport], "HTTP".
	// On Knot, Mode is "TrustAPI" or "SolanaRPC". Cluster and Wallet are empty if they are not known.
	Provider, Host, Mode, Cluster, Wallet string

	// Operation is "transfer", "trade", "add-liquidity", "remove-liquidity",
	// "claim-rewards", Finrock's "transaction" or a Transport's "request".
	Operation string
	Payload   []Field

	// These are what a transfer or a transaction asks for, as in Payload. They are empty for any other operation.
	Recipient, Asset string
	Amount           decimal.Decimal

	Key         string          // of the last send
	Reference   string          // a signature, a transaction's id or a new position's
	ExplorerURL string          // shows the Reference. Only Outcome says whether that paid
	Delivered   decimal.Decimal // by a transfer or a transaction that Succeeded
	// PaidAt is the time of the block with SolanaRPC, and of the transaction's success on Finrock. It is zero where it is not known.
	PaidAt time.Time

	// Fee and NetworkCost are as in [Receipt]. They are zero where they are not known.
	Fee, NetworkCost decimal.Decimal

	// These are of a Finrock transaction, as in [Transaction].
	Status     Status
	Hash       string
	NetworkFee decimal.Decimal

	// LookAlikes are the payments on chain that hold the record, newest first, and 32 at
	// most. While it has any, it is Unknown and is not sent. See [Knot.Transfer].
	LookAlikes []LookAlike

	Held        bool   // a worker had the record when it was read; not to be confused with LookAlikes
	NeedsPerson bool   // calling again will not get further
	Closed      bool   // it needed a person, who has dealt with it: see [CloseRecord]
	Cancelled   bool   // it has paid nothing, and no call will ever pay it: see [Knot.Cancel]
	Note        string // what went wrong last, if anything did
	Advice      string // what to do next, for a person to read

	Created, Updated time.Time
	History          []Event // oldest first. A long one lacks its middle: see [Event.Omitted]
}

// A Field is one field of a request, under its name in Go. A listed symbol is given as its mint's address.
type Field struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// An Event is an attempt if it has a Key, a manual resolution if it has By, and
// otherwise something that a check found. Its JSON is what journals store.
type Event struct {
	Time       time.Time `json:"time"`
	Key        string    `json:"key,omitempty"`
	Ending     Ending    `json:"ending,omitempty"` // EndingUnanswered also while the attempt runs, or if its worker died
	HTTPStatus int       `json:"http_status,omitempty"`
	Outcome    Outcome   `json:"outcome"` // the record's, afterwards
	By         string    `json:"by,omitempty"`
	Why        string    `json:"why,omitempty"`

	// Unverified says that the reference in a manual resolution could not be looked up.
	Unverified bool `json:"unverified,omitempty"`

	// Repeats counts the attempts just before this one that ended alike, and have
	// no event of their own. It is zero until a history has 32 events.
	Repeats int `json:"repeats,omitempty"`

	// Omitted counts the events just before this one, and their repeats, that
	// were dropped to keep the stored entry within 32 KB.
	Omitted int `json:"omitted,omitempty"`

	// Closed says that the person closed the record, with [CloseRecord].
	Closed bool `json:"closed,omitempty"`
	// Cancelled says that the record was cancelled, as with [Knot.Cancel].
	Cancelled bool `json:"cancelled,omitempty"`
}

func (e Event) isResolution() bool {
	if e.Closed || e.Cancelled {
		return false
	}
	return e.By != ""
}

// Lookup returns a record's entry, or [ErrNotFound] if this journal lacks it. It reports what
// the journal has, and does not look for a payment that a lost or restored journal has forgotten.
// Only the sequence id counts: Record{ID: "payout-1"} finds Record{Kind: "payout", ID: "1"}.
func Lookup(ctx context.Context, journal Journal, record Record) (*Entry, error) {
	if err := record.validate(); err != nil {
		return nil, fmt.Errorf("payonce: %w", err)
	}
	return lookup(ctx, journal, ByID, record.SequenceID())
}

// LookupReference returns the entry that has a signature or a transaction id as
// its Reference, or [ErrNotFound].
func LookupReference(ctx context.Context, journal Journal, reference string) (*Entry, error) {
	reference, err := text.ParseName("reference", reference)
	if err != nil {
		return nil, fmt.Errorf("payonce: %w", err)
	}
	return lookup(ctx, journal, ByReference, reference)
}

func lookup(ctx context.Context, journal Journal, by Column, value string) (*Entry, error) {
	if err := requireJournal(journal); err != nil {
		return nil, fmt.Errorf("payonce: %w", err)
	}
	row, err := journal.Load(ctx, by, value)
	if errors.Is(err, ErrNotFound) {
		return nil, fmt.Errorf("payonce: %s: %w", value, ErrNotFound)
	}
	return entryOf(journal, row, err)
}

// List yields the entries that match filter, oldest first, as [Lookup] gives them. It streams. An entry
// that cannot be read yields an error and the list goes on; an error of the
// journal itself ends it.
func List(ctx context.Context, journal Journal, filter Filter) iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		if err := cmp.Or(requireJournal(journal), filter.validate()); err != nil {
			yield(nil, fmt.Errorf("payonce: %w", err))
			return
		}
		for row, err := range journal.List(ctx, filter) {
			if err == nil && !strings.HasPrefix(row.ID, filter.Prefix) { // A journal may ignore the field.
				continue
			}
			if !yield(entryOf(journal, row, err)) {
				return
			}
		}
	}
}

func (f Filter) validate() error {
	return cmp.Or(notNegative("Filter.", "OlderThan", f.OlderThan), notNegative("Filter.", "ChangedWithin", f.ChangedWithin))
}

func requireJournal(journal Journal) error {
	if journal == nil {
		return cause.Invalidf("Journal: it is required")
	}
	return notNilPointer("Journal", journal)
}

func entryOf(journal Journal, row Row, err error) (*Entry, error) {
	if err != nil {
		return nil, fmt.Errorf("payonce: %w", cause.Journal(err))
	}
	s, err := decodeState(journal, row)
	if err != nil {
		return nil, fmt.Errorf("payonce: %w", err)
	}
	return s.entry(row), nil
}

// entry returns the record as users see it. row is the one that it was read from.
func (s *state) entry(row Row) *Entry {
	e := &Entry{
		Record:      s.record(),
		Outcome:     row.Outcome,
		Provider:    s.account.provider,
		Host:        s.account.host,
		Mode:        s.account.mode,
		Cluster:     s.account.cluster,
		Wallet:      cmp.Or(s.account.wallet, s.account.agent),
		Operation:   s.payload.operation,
		Payload:     s.payload.fields,
		Key:         s.key,
		Reference:   s.reference,
		ExplorerURL: s.explorerURL,
		Delivered:   amount.Parse(s.delivered),
		PaidAt:      s.paidAt,
		Fee:         amount.Parse(s.fee),
		NetworkCost: amount.Parse(s.networkCost),
		Held:        row.Lease > 0,
		NeedsPerson: s.needsPerson,
		Closed:      s.closed,
		Cancelled:   s.isCancelled(),
		Note:        s.note,
		Created:     row.Created,
		Updated:     row.Updated,
		History:     s.history,
	}
	if asked, isPayment := s.spend(); isPayment {
		// A spend drops letter case, so the texts are the payload's own.
		e.Recipient = cmp.Or(s.payload.value(fieldTo), s.payload.value(fieldDestination))
		e.Asset = cmp.Or(s.payload.value(fieldMint), s.payload.value(fieldAsset))
		e.Amount = asked.amount
	}
	s.describe(e)
	problem := s.problem()
	if problem == nil && row.Lease == 0 { // A send that is under way may yet settle the record.
		problem = s.stuckError(time.Now())
	}
	if problem != nil {
		e.NeedsPerson = true
		e.Note = problem.Error()
	}
	e.NeedsPerson = e.NeedsPerson && !e.Closed

	e.Advice = adviceOn(e, s)
	return e
}

// adviceOn says what to do next about a record, as far as the journal shows.
func adviceOn(e *Entry, s *state) string {
	switch {
	case e.Held:
		return "A worker holds it: wait."
	case e.Closed && e.Outcome.unpaid() && !e.Cancelled:
		return "A person has closed it, but a call can still pay it: before a refund, Cancel it (see \"payonce cancel\")."
	case e.Closed:
		return "A person has closed it: there is nothing to do."
	case s.isHeld() && e.NeedsPerson:
		return heldAdvice
	case s.dispute != "":
		return disputeAdvice
	case e.Cancelled:
		return cancelledAdvice
	case e.Outcome == Succeeded && !e.NeedsPerson:
		return "It is paid: there is nothing to do."
	case e.Outcome == NotExecuted && e.NeedsPerson:
		return "The journal has no payment for it: fix the cause, then call again with the same record; before a refund, Cancel it."
	case e.Outcome == NotExecuted:
		return "The journal has no payment for it: call again with the same record; before a refund, Cancel it."
	}
	return advice(e.Outcome, !e.NeedsPerson)
}

package payonce

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/wait"
)

// writeTimeout limits a write. Writes ignore the caller's context: a result must
// be saved, and a claim that was cut off would put in doubt what was never sent.
const writeTimeout = 10 * time.Second

var (
	// errRaced means that another worker wrote first. Nothing was done, and the call starts over.
	errRaced = cause.Journal(errors.New("another worker took the record first"))
	// errLeaseLost means that another worker wrote the record while this one had its lease.
	errLeaseLost = cause.Journal(errors.New("the lease on the record was lost"))
)

const errReferenceTaken = cause.Manual("the provider's reference belongs to another record")

// A reader reads records from a journal, and cannot change them.
type reader struct {
	journal Journal // nil if nothing is kept
}

// A store also changes records.
type store struct {
	reader
	leaseTime time.Duration
}

// newStore returns a store whose leases outlast an attempt, and a slow write before it.
func newStore(journal Journal, policy RetryPolicy) store {
	return store{reader: reader{journal}, leaseTime: max(2*policy.AttemptTimeout, time.Second)}
}

// load is peek for a caller that may change the record.
func (s store) load(ctx context.Context, by Column, value string) (*leasedRecord, error) {
	row, err := s.loadRow(ctx, by, value)
	if err != nil {
		return nil, err
	}
	record := &leasedRecord{store: s, loaded: row, saved: row, inLane: row.Lane != ""}
	if record.state, err = decodeState(s.journal, row); err != nil {
		return nil, err
	}
	if record.isBusy() {
		record.outcome = row.Outcome
	}
	return record, nil
}

// peek reads the record that has the given value in a column, or returns ErrNotFound.
func (j reader) peek(ctx context.Context, by Column, value string) (*state, error) {
	record, err := store{reader: j}.load(ctx, by, value)
	if err != nil {
		return nil, err
	}
	return &record.state, nil
}

func (j reader) loadRow(ctx context.Context, by Column, value string) (Row, error) {
	row, err := j.journal.Load(ctx, by, value)
	switch {
	case errors.Is(err, ErrNotFound):
		return Row{}, ErrNotFound
	case err != nil:
		return Row{}, cause.Journal(cause.PreferContext(ctx, err))
	}
	return row, nil
}

// ownerOf returns the row of the record that has a reference, or a zero row.
func (j reader) ownerOf(ctx context.Context, reference string) (Row, error) {
	row, err := j.loadRow(ctx, ByReference, reference)
	if errors.Is(err, ErrNotFound) {
		return Row{}, nil
	}
	return row, err
}

// loadOrNew reads a record, or returns a blank one.
func (s store) loadOrNew(ctx context.Context, id string) (*leasedRecord, error) {
	blank := Row{ID: id, Outcome: Unknown} // Without a journal, the past is not known.
	if s.journal != nil {
		if record, err := s.load(ctx, ByID, id); !errors.Is(err, ErrNotFound) {
			return record, err
		}
		blank.Outcome = NotExecuted
	}
	return &leasedRecord{state: state{id: id, outcome: blank.Outcome}, store: s, loaded: blank, saved: blank}, nil
}

// withRecord runs work on a record once no other worker has its lease, and then releases it.
// It gives up as soon as admit refuses what it reads, and starts over if another worker writes first.
func (s store) withRecord(ctx context.Context, id string, admit, work func(*leasedRecord) error) error {
	var nextWait func() time.Duration
	for {
		record, err := s.acquire(ctx, id, admit)
		if err == nil {
			err = record.workOn(ctx, work)
		}
		if !errors.Is(err, errRaced) {
			return err
		}
		if nextWait == nil {
			nextWait = busyBackoff()
		}
		if wait.Sleep(ctx, nextWait()) != nil {
			return err
		}
	}
}

// acquire returns a record once no other worker has its lease.
func (s store) acquire(ctx context.Context, id string, admit func(*leasedRecord) error) (*leasedRecord, error) {
	var nextWait func() time.Duration
	for {
		record, err := s.loadOrNew(ctx, id)
		if err != nil {
			return nil, err
		}
		if err := admit(record); err != nil || !record.isBusy() {
			return record, err
		}
		if nextWait == nil {
			nextWait = busyBackoff()
		}
		if err := wait.Sleep(ctx, nextWait()); err != nil {
			return record, fmt.Errorf("while another worker holds the record: %w", err)
		}
	}
}

// busyBackoff paces the reads of a record that another worker has leased.
func busyBackoff() func() time.Duration { return wait.Backoff(5*time.Millisecond, time.Second, 0.5) }

// A leaseHolder is what a row says about the call that has its lease.
type leaseHolder struct {
	mark   string
	claims bool
}

// A leasedRecord is one call's working copy of a record. Loading it takes nothing.
// Its first save takes the lease, and from then until release its lease is renewed.
// Every write compares the version, so a worker that was replaced changes nothing.
type leasedRecord struct {
	state
	store    store
	loaded   Row
	inLane   bool // it has its lane, or is about to take it
	written  bool // a save of this call's has succeeded
	claims   bool // it asks for room to be sent: see room.go
	searched bool // this call has looked for a forgotten payment, and found none
	released bool // the journal has this state, and no lease

	// writing is held during each write, and guards the fields below against the renewal.
	// It is a channel because a goroutine that waits for a mutex stops synctest's clock.
	writing chan struct{}
	saved   Row
	renewal *time.Timer
	mark    string // random, and in every row that this call saves with a lease
	unsure  bool   // a save has failed in a way that may have stored its row
	lost    bool   // another worker has written the row
}

// workOn runs work, and saves the record with work's error as its note. It returns that error, joined with any of its own.
func (r *leasedRecord) workOn(ctx context.Context, work func(*leasedRecord) error) error {
	defer r.stopRenewing() // A caller's hook may panic.
	return r.release(ctx, work(r))
}

// lock waits for a write that is under way, and keeps others out until unlock.
func (r *leasedRecord) lock() {
	if r.writing == nil { // There is no renewal before the first write, so nothing can race with this.
		r.writing = make(chan struct{}, 1)
	}
	r.writing <- struct{}{}
}

func (r *leasedRecord) unlock() { <-r.writing }

// isBusy reports whether another worker had the lease when the record was loaded.
func (r *leasedRecord) isBusy() bool { return r.loaded.Lease > 0 }

// savedLane returns the lane that the journal has for the record. It waits for a renewal that is under way.
func (r *leasedRecord) savedLane() string {
	r.lock()
	defer r.unlock()
	return r.saved.Lane
}

// mayHaveWritten reports whether the journal may have a row of this call's, even if every save has reported an error.
func (r *leasedRecord) mayHaveWritten() bool {
	r.lock()
	defer r.unlock()
	return r.written || r.unsure
}

// save commits the state. It takes or extends the lease, unless the outcome is final.
func (r *leasedRecord) save(ctx context.Context) error {
	if r.outcome.final() {
		return r.commit(ctx, 0)
	}
	return r.commit(ctx, r.store.leaseTime)
}

// setClaim saves the record with a claim to room, or with none, unless it is so already.
func (r *leasedRecord) setClaim(ctx context.Context, claims bool) error {
	if r.claims == claims {
		return nil
	}
	r.claims = claims
	return r.save(ctx)
}

// release saves the state, with the error that ended the call, and gives up the
// lease. It returns that error, joined with any of its own.
func (r *leasedRecord) release(ctx context.Context, callErr error) error {
	untouched := !r.changed && !r.mayHaveWritten()
	switch {
	case errors.Is(callErr, errRaced):
		return callErr
	case r.released && !r.changed:
		return callErr
	case untouched && !r.hasNews(callErr):
		return callErr
	case r.isBlank():
		// The provider showed a payment that this journal never sent. Its payload is not known, so nothing is saved.
		r.released = true
		return callErr
	case untouched && r.outcome == NotExecuted:
		r.apply(conclude(NotExecuted, result{}, "the last worker that held it stopped with no send in doubt"))
	}
	r.noteEnd(callErr)
	return cause.After(r.commit(ctx, 0), callErr)
}

// hasNews reports whether a record that the call has not changed must be saved all the same.
func (r *leasedRecord) hasNews(callErr error) bool {
	if r.outcome != r.loaded.Outcome { // Its last worker died with the lease.
		return true
	}
	needsPerson := r.outcome == Unknown && cause.IsManual(callErr)
	return needsPerson && !r.needsPerson
}

// commit writes the state. A reference that another record has is never kept:
// the record is saved as Unknown instead, and the error is errReferenceTaken.
func (r *leasedRecord) commit(ctx context.Context, lease time.Duration) error {
	err := r.write(ctx, lease)
	if !errors.Is(err, ErrTaken) || r.reference == "" {
		return err
	}
	taken := fmt.Errorf("%w: %s", errReferenceTaken, r.reference)
	r.apply(conclude(Unknown, result{}, taken.Error()))
	if lease == 0 {
		r.noteEnd(taken)
	}
	return cause.After(r.write(ctx, lease), taken)
}

func (r *leasedRecord) write(ctx context.Context, lease time.Duration) error {
	if r.store.journal == nil {
		r.released = lease == 0
		return nil
	}
	r.lock()
	defer r.unlock()
	row := r.row(lease)
	switch err := r.saveNextVersion(ctx, row); {
	case errors.Is(err, ErrStale) && r.written:
		return errLeaseLost
	case errors.Is(err, ErrStale):
		return errRaced
	case err != nil:
		return cause.Journal(err)
	}
	r.written = true
	r.changed = false
	r.released = lease == 0
	if r.renewal == nil && lease > 0 {
		r.renewal = time.AfterFunc(lease/3, func() { r.renew(ctx) })
	}
	return nil
}

// row returns the state as the journal stores it.
func (r *leasedRecord) row(lease time.Duration) Row {
	row := Row{ID: r.id, Outcome: r.outcome, Reference: r.reference, Lease: lease}
	var holder leaseHolder
	if lease > 0 {
		if r.mark == "" {
			r.mark = rand.Text()
		}
		holder = leaseHolder{mark: r.mark, claims: r.claims}
	}
	row.Data = r.encode(holder)

	if lease > 0 && r.outcome == NotExecuted {
		row.Outcome = Unknown // This worker may send at any moment.
	}
	if !r.inLane || row.Outcome.settled() {
		return row
	}
	// A held record has nothing that could still land, so it keeps its lane only while it is leased.
	if terms := r.terms(); lease > 0 || !terms.held {
		row.Lane = terms.lane
	}
	return row
}

// saveNextVersion stores row in place of the last one saved. The caller has the lock.
func (r *leasedRecord) saveNextVersion(ctx context.Context, row Row) error {
	if r.lost { // After a restore, the row can come back to this call's version.
		return ErrStale
	}
	ctx, cancel := wait.Detach(ctx, writeTimeout)
	defer cancel()
	row.Version = r.saved.Version + 1
	err := r.store.journal.Save(ctx, row)
	if errors.Is(err, ErrStale) && r.unsure {
		err = r.saveOverOwnRow(ctx, &row)
	}
	switch {
	case err == nil:
		r.saved = row
		r.unsure = false
	case errors.Is(err, ErrStale):
		r.lost = true
	case !errors.Is(err, ErrTaken):
		r.unsure = r.unsure || row.Lease > 0
	}
	return err
}

// saveOverOwnRow stores row in place of one that this call stored though its save reported an error.
// Only the mark shows whose that row is: another worker's can have the same version and contents.
func (r *leasedRecord) saveOverOwnRow(ctx context.Context, row *Row) error {
	stored, err := r.store.journal.Load(ctx, ByID, row.ID)
	if errors.Is(err, ErrNotFound) {
		return ErrStale
	}
	if err != nil {
		return err
	}
	if _, holder, _ := decodeEntry(r.store.journal, stored); holder.mark != r.mark {
		return ErrStale
	}
	row.Version = stored.Version + 1
	return r.store.journal.Save(ctx, *row)
}

// renew saves the row again as it is. If that fails, the next write finds out why.
func (r *leasedRecord) renew(ctx context.Context) {
	r.lock()
	defer r.unlock()
	if r.renewal == nil || r.saved.Lease == 0 {
		return
	}
	if err := r.saveNextVersion(ctx, r.saved); !errors.Is(err, ErrStale) {
		r.renewal.Reset(r.store.leaseTime / 3)
	}
}

// stopRenewing stops the lease's renewal, and waits for one that is under way.
func (r *leasedRecord) stopRenewing() {
	r.lock()
	defer r.unlock()
	if r.renewal != nil {
		r.renewal.Stop()
		r.renewal = nil
	}
}

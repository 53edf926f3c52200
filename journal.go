package payonce

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Journal stores one [Row] for each record. It is the client's memory of
// what may have been sent, and every worker that can pay a record must share it.
//
// A Journal only stores: the rules that keep a record from being paid twice are
// in this package. Its methods are called concurrently, also from other
// processes, and fail once their context has ended. Its errors name the store
// and show no password, nor does its String method, if it has one. Package journaltest checks an implementation.
type Journal interface {
	// Load returns the row that has value in the given column, or ErrNotFound.
	// Values are compared byte for byte, and an empty one matches no row.
	Load(ctx context.Context, by Column, value string) (Row, error)

	// Save stores row, atomically, and durably by the time that it returns nil.
	// Version 1 creates the row; version n replaces version n-1. Otherwise Save
	// changes nothing and returns ErrStale. If another row has the same Reference
	// or the same Lane, it changes nothing and returns ErrTaken. Where both
	// apply, it returns either. After any other error the row may or may not
	// have been stored. Save does not keep or change row.Data.
	Save(ctx context.Context, row Row) error

	// List yields the rows that match filter, by Created and then by ID. It stops
	// after yielding an error. The caller may use the Journal while it iterates.
	// A row that matches from the call to the end is yielded once, even if it is
	// saved again meanwhile. Any other row may be left out.
	List(ctx context.Context, filter Filter) iter.Seq2[Row, error]
}

// A Row is a record as a [Journal] stores it. Only those who write a Journal
// need it: [Entry] is the form for reading.
type Row struct {
	ID        string // the record's sequence id
	Version   int64  // counts the saves, from 1
	Outcome   Outcome
	Reference string // a signature or transaction id; unique, unless empty
	Lane      string // unique, unless empty
	Data      []byte // all else, opaque to the store

	// Lease is how much longer a worker holds the row, on the store's clock.
	// Save counts it from now; Load and List give what is left, or zero.
	Lease time.Duration

	// Created and Updated are the times of the first and the last save, on the
	// store's clock. Save ignores them.
	Created, Updated time.Time
}

// A Column is a unique field of [Row], by which a [Journal] loads.
type Column uint8

// The columns.
const (
	ByID Column = iota
	ByReference
	ByLane
)

// A Filter selects records. The zero value selects all.
type Filter struct {
	Outcomes  []Outcome     // any of these; empty: every outcome
	OlderThan time.Duration // first saved at least this long ago, on the store's clock

	// A [Journal] may ignore the fields below, or yield more rows than they select.
	// It is then slower, and still correct. This module's journals apply both.

	// ChangedWithin, if positive, selects the rows that were last saved at most
	// this long before List was called, on the store's clock, or at any time since.
	ChangedWithin time.Duration
	// Prefix selects the rows whose ID starts with these bytes. It is not a pattern.
	Prefix string
}

// The errors of a [Journal], which may wrap them.
var (
	// ErrNotFound means that the journal has no such record.
	ErrNotFound = errors.New("record not found in this journal")
	// ErrStale means that a save does not follow the stored version.
	ErrStale = errors.New("the record was changed by another worker")
	// ErrTaken means that another row has the reference or the lane.
	ErrTaken = errors.New("the reference or lane belongs to another record")
)

// A MemoryJournal is a [Journal] that forgets everything at exit, and is shared
// with no other process. It is for tests and demos.
type MemoryJournal struct {
	mu     sync.Mutex
	rows   [ByLane + 1]map[string]*memoryRow // one index for each Column
	newest *memoryRow                        // the row that was saved last
}

// A memoryRow is a link in the list of all rows, in the order of their last saves.
type memoryRow struct {
	Row
	older, newer *memoryRow
}

// NewMemoryJournal returns an empty journal.
func NewMemoryJournal() *MemoryJournal { return &MemoryJournal{} }

// Load implements [Journal].
func (m *MemoryJournal) Load(ctx context.Context, by Column, value string) (Row, error) {
	if err := ctx.Err(); err != nil {
		return Row{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	row := m.rows[by][value]
	if row == nil {
		return Row{}, ErrNotFound
	}
	return row.snapshot(), nil
}

// Save implements [Journal].
func (m *MemoryJournal) Save(ctx context.Context, row Row) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	row.Data = bytes.Clone(row.Data)
	m.mu.Lock()
	defer m.mu.Unlock()

	row.Updated = time.Now()
	old := m.rows[ByID][row.ID]
	if old == nil {
		old = &memoryRow{Row: Row{Created: row.Updated}}
	}
	if row.Version != old.Version+1 {
		return ErrStale
	}
	was := old.columns()
	now := row.columns()
	for by, value := range now {
		if value != was[by] && m.rows[by][value] != nil {
			return ErrTaken
		}
	}

	row.Created = old.Created
	old.Row = row
	m.makeNewest(old)
	for by, value := range now {
		if value == was[by] {
			continue
		}
		if m.rows[by] == nil {
			m.rows[by] = map[string]*memoryRow{}
		}
		if delete(m.rows[by], was[by]); value != "" {
			m.rows[by][value] = old
		}
	}
	return nil
}

// makeNewest moves a row to the end of the list, or adds it there.
func (m *MemoryJournal) makeNewest(row *memoryRow) {
	if row == m.newest {
		return
	}
	if row.newer != nil {
		row.newer.older = row.older
	}
	if row.older != nil {
		row.older.newer = row.newer
	}
	row.older, row.newer = m.newest, nil
	if m.newest != nil {
		m.newest.newer = row
	}
	m.newest = row
}

// List implements [Journal].
func (m *MemoryJournal) List(ctx context.Context, filter Filter) iter.Seq2[Row, error] {
	began := time.Now()
	return func(yield func(Row, error) bool) {
		for _, row := range m.matching(filter, began) {
			if ctx.Err() != nil {
				break
			}
			if !yield(row, nil) {
				return
			}
		}
		if err := ctx.Err(); err != nil {
			yield(Row{}, err)
		}
	}
}

func (m *MemoryJournal) matching(filter Filter, began time.Time) []Row {
	m.mu.Lock()
	defer m.mu.Unlock()
	var rows []Row
	for row := m.newest; row != nil; row = row.older {
		if filter.ChangedWithin > 0 && began.Sub(row.Updated) > filter.ChangedWithin {
			break
		}
		if !strings.HasPrefix(row.ID, filter.Prefix) {
			continue
		}
		wanted := len(filter.Outcomes) == 0 || slices.Contains(filter.Outcomes, row.Outcome)
		if wanted && time.Since(row.Created) >= filter.OlderThan {
			rows = append(rows, row.snapshot())
		}
	}
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID))
	})
	return rows
}

func (r *Row) columns() [ByLane + 1]string {
	return [...]string{ByID: r.ID, ByReference: r.Reference, ByLane: r.Lane}
}

// snapshot returns a copy of the row, with what is left of its lease.
func (r *Row) snapshot() Row {
	c := *r
	c.Data = bytes.Clone(r.Data)
	c.Lease = max(0, r.Lease-time.Since(r.Updated))
	return c
}

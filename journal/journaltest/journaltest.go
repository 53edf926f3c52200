// Package journaltest checks an implementation of [payonce.Journal].
package journaltest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/payonce/payonce"
)

// TestJournal checks j against the contract of [payonce.Journal], races
// included, and returns an error that lists each rule that j breaks.
//
// The journal must be empty, and is left with under a thousand rows. Its clock may
// differ from this machine's, but must tick at least every 10 ms. TestJournal
// makes about two thousand saves and sleeps for half a second, on the real clock or
// in a [testing/synctest] bubble.
//
// It cannot see whether a save survives a power cut, what errors say when the
// store is down, or a lock that holds within one process only. For the last,
// pass a Journal that spreads its calls over several handles on one store.
func TestJournal(ctx context.Context, j payonce.Journal) error {
	if j == nil {
		return errors.New("journaltest: the journal is nil")
	}
	if err := run(ctx, j, "empty", checkEmpty); err != nil {
		return err
	}
	var broken []error
	for _, check := range checks {
		err := run(ctx, j, check.name, check.run)
		broken = append(broken, err)
		if ctx.Err() != nil || errors.Is(err, errHung) {
			break
		}
	}
	return errors.Join(broken...)
}

var checks = []struct {
	name string
	run  func(*tester) error
}{
	{"fields", checkFields},
	{"exact values", checkExactValues},
	{"data ownership", checkDataOwnership},
	{"versions", checkVersions},
	{"unique reference", reference.checkUnique},
	{"unique lane", lane.checkUnique},
	{"times", checkTimes},
	{"leases", checkLeases},
	{"contexts", checkContexts},
	{"version race", checkVersionRace},
	{"reference race", reference.checkRace},
	{"lane race", lane.checkRace},
	{"list age", checkListAge},
	{"list outcomes", checkListOutcomes},
	{"list order", checkListOrder},
	{"use while listing", checkUseWhileListing},
}

const (
	// tick is a wait that every store's clock must notice.
	tick = 20 * time.Millisecond
	// patience is how long one check may take.
	patience = time.Minute
)

var errHung = errors.New("did not finish: a call is blocked")

// run runs one check, and abandons it if the journal deadlocks.
func run(ctx context.Context, j payonce.Journal, name string, check func(*tester) error) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- check(&tester{ctx, j, name + "/"}) }()
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(patience):
		err = errHung
	}
	if err != nil {
		return fmt.Errorf("journaltest: %s: %w", name, err)
	}
	return nil
}

// A tester is one check's view of the journal.
type tester struct {
	ctx    context.Context
	j      payonce.Journal
	prefix string // keeps the check's values apart from those of the others
}

// row returns a first version.
func (t *tester) row(id string) payonce.Row {
	return payonce.Row{ID: t.prefix + id, Version: 1, Data: []byte(`{"of":"` + id + `"}`)}
}

// next returns the version after row, with other data.
func next(row payonce.Row) payonce.Row {
	row.Version++
	row.Data = fmt.Appendf(nil, `{"version":%d}`, row.Version)
	return row
}

// save saves rows, all of which must be accepted.
func (t *tester) save(rows ...payonce.Row) error {
	for _, row := range rows {
		if err := t.j.Save(t.ctx, row); err != nil {
			return fmt.Errorf("Save(%s): %w", describe(row), err)
		}
	}
	return nil
}

// refuse saves a row that must be refused with want.
func (t *tester) refuse(row payonce.Row, want error) error {
	return expect("Save("+describe(row)+")", t.j.Save(t.ctx, row), want)
}

// stored loads a row by each of its columns, and compares it with want.
func (t *tester) stored(want payonce.Row) error {
	for by, value := range []string{payonce.ByID: want.ID, payonce.ByReference: want.Reference, payonce.ByLane: want.Lane} {
		if value == "" {
			continue
		}
		got, err := t.j.Load(t.ctx, payonce.Column(by), value)
		if err != nil {
			return fmt.Errorf("Load(%s, %q): %w", columnNames[by], value, err)
		}
		if !same(got, want) {
			return fmt.Errorf("Load(%s, %q) = %s, want %s", columnNames[by], value, describe(got), describe(want))
		}
	}
	return nil
}

// absent loads a value that no row may have.
func (t *tester) absent(by payonce.Column, value string) error {
	_, err := t.j.Load(t.ctx, by, value)
	return expect(fmt.Sprintf("Load(%s, %q)", columnNames[by], value), err, payonce.ErrNotFound)
}

// saveAndLoad returns row as the journal gives it back.
func (t *tester) saveAndLoad(row payonce.Row) (payonce.Row, error) {
	if err := t.save(row); err != nil {
		return payonce.Row{}, err
	}
	return t.j.Load(t.ctx, payonce.ByID, row.ID)
}

var columnNames = []string{payonce.ByID: "ByID", payonce.ByReference: "ByReference", payonce.ByLane: "ByLane"}

func expect(call string, got, want error) error {
	switch {
	case errors.Is(got, want):
		return nil
	case got == nil:
		return fmt.Errorf("%s succeeded, want the error %q", call, want.Error())
	default:
		return fmt.Errorf("%s: want the error %q, got: %w", call, want.Error(), got)
	}
}

// same compares all that does not depend on the store's clock.
func same(a, b payonce.Row) bool {
	return a.ID == b.ID && a.Version == b.Version && a.Outcome == b.Outcome &&
		a.Reference == b.Reference && a.Lane == b.Lane && bytes.Equal(a.Data, b.Data)
}

func describe(r payonce.Row) string {
	return fmt.Sprintf("{ID %q, Version %d, %v, Reference %q, Lane %q, Data %.40q}", r.ID, r.Version, r.Outcome, r.Reference, r.Lane, r.Data)
}

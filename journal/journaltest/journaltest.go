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
// The journal must be empty, and is left with about 1,200 rows. Its clock may
// differ from this machine's, but must tick at least every 10 ms. TestJournal
// makes about three thousand saves and sleeps for over a second, on the real clock or
// in a [testing/synctest] bubble.
//
// A journal may ignore Filter.ChangedWithin and Filter.Prefix, but must leave
// out no row that they select.
//
// It cannot see whether a save survives a power cut, what errors say when the
// store is down, or whether its locks work between processes. To test the locks,
// pass a Journal that spreads its calls over several handles on one store.
func TestJournal(ctx context.Context, j payonce.Journal) error {
	if j == nil {
		return errors.New("journaltest: the journal is nil")
	}
	if err := runCheck(ctx, j, "empty", checkEmpty); err != nil {
		return err
	}
	var broken []error
	for _, check := range checks {
		err := runCheck(ctx, j, check.name, check.run)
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
	{"list prefix", checkListPrefix},
	{"list changes", checkListChanges},
	{"saves while listing", checkSavesWhileListing},
}

const (
	// tick is a wait that every store's clock must notice.
	tick = 20 * time.Millisecond
	// checkTimeout is how long one check may take.
	checkTimeout = time.Minute
)

var errHung = errors.New("did not finish: a call is blocked")

// runCheck runs one check, and abandons it if the journal deadlocks.
func runCheck(ctx context.Context, j payonce.Journal, name string, check func(*tester) error) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- check(&tester{ctx: ctx, j: j, prefix: name + "/"}) }()
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(checkTimeout):
		err = errHung
	}
	if err != nil {
		return fmt.Errorf("journaltest: %s: %w", name, err)
	}
	return nil
}

// A tester gives one check access to the journal.
type tester struct {
	ctx    context.Context
	j      payonce.Journal
	prefix string // keeps the check's values apart from those of the others
}

// newRow returns version 1 of a row that belongs to this check.
func (t *tester) newRow(id string) payonce.Row {
	return payonce.Row{ID: t.prefix + id, Version: 1, Data: []byte(`{"of":"` + id + `"}`)}
}

// nextVersion returns the version after row, with other data.
func nextVersion(row payonce.Row) payonce.Row {
	row.Version++
	row.Data = fmt.Appendf(nil, `{"version":%d}`, row.Version)
	return row
}

// save saves rows in order, and fails if the journal refuses one.
func (t *tester) save(rows ...payonce.Row) error {
	for _, row := range rows {
		if err := t.j.Save(t.ctx, row); err != nil {
			return fmt.Errorf("Save(%s): %w", describe(row), err)
		}
	}
	return nil
}

// wantRefused checks that saving row fails with the error want.
func (t *tester) wantRefused(row payonce.Row, want error) error {
	return wantError("Save("+describe(row)+")", t.j.Save(t.ctx, row), want)
}

// wantStored loads a row by each of its columns, and compares it with want.
func (t *tester) wantStored(want payonce.Row) error {
	for by, value := range []string{payonce.ByID: want.ID, payonce.ByReference: want.Reference, payonce.ByLane: want.Lane} {
		if value == "" {
			continue
		}
		got, err := t.j.Load(t.ctx, payonce.Column(by), value)
		if err != nil {
			return fmt.Errorf("Load(%s, %q): %w", columnNames[by], value, err)
		}
		if !sameRow(got, want) {
			return fmt.Errorf("Load(%s, %q) = %s, want %s", columnNames[by], value, describe(got), describe(want))
		}
	}
	return nil
}

// wantAbsent checks that no row has value in the given column.
func (t *tester) wantAbsent(by payonce.Column, value string) error {
	_, err := t.j.Load(t.ctx, by, value)
	return wantError(fmt.Sprintf("Load(%s, %q)", columnNames[by], value), err, payonce.ErrNotFound)
}

// saveAndLoad saves row, and returns what the journal then loads.
func (t *tester) saveAndLoad(row payonce.Row) (payonce.Row, error) {
	if err := t.save(row); err != nil {
		return payonce.Row{}, err
	}
	return t.j.Load(t.ctx, payonce.ByID, row.ID)
}

var columnNames = []string{payonce.ByID: "ByID", payonce.ByReference: "ByReference", payonce.ByLane: "ByLane"}

func wantError(call string, got, want error) error {
	switch {
	case errors.Is(got, want):
		return nil
	case got == nil:
		return fmt.Errorf("%s succeeded, want the error %q", call, want.Error())
	default:
		return fmt.Errorf("%s: want the error %q, got: %w", call, want.Error(), got)
	}
}

// sameRow compares the fields that do not depend on the store's clock.
func sameRow(a, b payonce.Row) bool {
	return a.ID == b.ID && a.Version == b.Version && a.Outcome == b.Outcome &&
		a.Reference == b.Reference && a.Lane == b.Lane && bytes.Equal(a.Data, b.Data)
}

func describe(r payonce.Row) string {
	return fmt.Sprintf("{ID %q, Version %d, %v, Reference %q, Lane %q, Data %.40q}", r.ID, r.Version, r.Outcome, r.Reference, r.Lane, r.Data)
}

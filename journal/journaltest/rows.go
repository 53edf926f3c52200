package journaltest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/payonce/payonce"
)

// The checks are lists of steps in cmp.Or, which runs them all, in order, and
// gives the first error.

func checkFields(t *tester) error {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	row := t.row("a")
	for i, data := range [][]byte{nil, everyByte, bytes.Repeat(everyByte, 1024), {}, []byte(`{"b": 1.0,  "a": 2}`)} {
		row.Version, row.Outcome, row.Data = int64(i+1), payonce.Outcome(i), data
		row.Reference, row.Lane = fmt.Sprint(t.prefix, "reference", i), fmt.Sprint(t.prefix, "lane", i)
		if err := cmp.Or(t.save(row), t.stored(row)); err != nil {
			return err
		}
	}
	return cmp.Or(
		t.save(t.row("bare")), t.stored(t.row("bare")),
		t.absent(payonce.ByID, ""), t.absent(payonce.ByReference, ""), t.absent(payonce.ByLane, ""),
		t.absent(payonce.ByID, row.Reference), t.absent(payonce.ByReference, row.Lane), t.absent(payonce.ByLane, row.ID),
	)
}

// checkExactValues saves values that a collation, a pattern or an encoding would confuse.
func checkExactValues(t *tester) error {
	for _, value := range []string{
		"e", "E", "e ", "\u00e9", "e\u0301", "%", "_", `'"; --`, `\`, "e\x00", "e\x00e", "\xff", "\xfe", "\ufffd", "😀", "😁",
	} {
		row := t.row(value)
		row.Reference, row.Lane = value, value
		if err := cmp.Or(t.absent(payonce.ByReference, value), t.save(row), t.stored(row)); err != nil {
			return err
		}
	}
	return nil
}

func checkDataOwnership(t *tester) error {
	row, want := t.row("a"), t.row("a")
	loaded, err := t.saveAndLoad(row)
	if err != nil {
		return err
	}
	if !same(row, want) {
		return errors.New("row.Data was changed by Save")
	}
	listed, err := t.listOwn(payonce.Filter{})
	for _, theirs := range append(listed, row, loaded) {
		clear(theirs.Data)
	}
	return cmp.Or(err, t.stored(want))
}

func checkVersions(t *tester) error {
	at := func(version int64) payonce.Row {
		row := t.row("a")
		row.Version, row.Outcome, row.Lane = version, payonce.Failed, t.prefix+"refused"
		return row
	}
	first := t.row("a")
	second := next(first)
	return cmp.Or(
		t.refuse(at(-1), payonce.ErrStale), t.refuse(at(0), payonce.ErrStale), t.refuse(at(2), payonce.ErrStale),
		t.absent(payonce.ByID, first.ID),
		t.save(first),
		t.refuse(first, payonce.ErrStale), t.refuse(at(1), payonce.ErrStale), t.refuse(at(3), payonce.ErrStale),
		t.stored(first),
		t.save(second),
		t.refuse(at(0), payonce.ErrStale), t.refuse(at(1), payonce.ErrStale), t.refuse(at(2), payonce.ErrStale),
		t.refuse(at(4), payonce.ErrStale),
		t.stored(second), t.absent(payonce.ByLane, at(0).Lane),
	)
}

// A column is one of the two optional, unique columns.
type column payonce.Column

const (
	reference = column(payonce.ByReference)
	lane      = column(payonce.ByLane)
)

// with returns row with value in the column.
func (c column) with(row payonce.Row, value string) payonce.Row {
	if c == reference {
		row.Reference = value
	} else {
		row.Lane = value
	}
	return row
}

func (c column) checkUnique(t *tester) error {
	x, y := t.prefix+"x", t.prefix+"y"
	a1, b1 := c.with(t.row("a"), x), t.row("b")
	a2, b2 := next(a1), c.with(next(b1), x)
	a3 := c.with(next(a2), y)
	a4 := c.with(next(a3), "")
	return cmp.Or(
		// Taken, for a new row and for an old one.
		t.save(a1), t.refuse(c.with(b1, x), payonce.ErrTaken), t.absent(payonce.ByID, b1.ID),
		t.save(b1), t.refuse(b2, payonce.ErrTaken), t.stored(b1), t.stored(a1),
		// Its holder may keep it. Changing or clearing it sets it free.
		t.save(a2, a3), t.absent(payonce.Column(c), x), t.save(b2), t.stored(b2),
		t.refuse(c.with(a4, x), payonce.ErrTaken), t.stored(a3),
		t.save(a4), t.absent(payonce.Column(c), y), t.save(c.with(t.row("c"), y)),
	)
}

func checkTimes(t *tester) error {
	row := t.row("a")
	given := time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC)
	row.Created, row.Updated = given, given
	first, err := t.saveAndLoad(row)
	if err != nil {
		return err
	}
	if !first.Created.After(given) || first.Updated.Sub(first.Created).Abs() > tick {
		return fmt.Errorf("a new row has Created %v and Updated %v, want the store's time in both", first.Created, first.Updated)
	}
	time.Sleep(tick)
	second, err := t.saveAndLoad(next(row))
	if err == nil && (!second.Created.Equal(first.Created) || !second.Updated.After(first.Updated)) {
		return fmt.Errorf("a later save took Created from %v to %v and Updated from %v to %v, want only Updated to advance",
			first.Created, second.Created, first.Updated, second.Updated)
	}
	return err
}

func checkLeases(t *tester) error {
	row := t.row("a")
	for _, step := range []struct{ lease, wait time.Duration }{
		{time.Hour, 5 * tick}, // runs down
		{time.Hour, 0},        // is renewed from now
		{1500 * time.Millisecond, 0},
		{0, 0},           // is released
		{tick, 2 * tick}, // expires
	} {
		row.Lease = step.lease
		start := time.Now()
		if err := t.save(row); err != nil {
			return err
		}
		time.Sleep(step.wait)
		loaded, err := t.j.Load(t.ctx, payonce.ByID, row.ID)
		listed, listErr := t.listOwn(payonce.Filter{})
		if err := cmp.Or(err, listErr); err != nil {
			return err
		}
		least, most := max(0, step.lease-time.Since(start)-tick), max(0, step.lease-step.wait+tick)
		if step.lease == 0 {
			most = 0
		}
		for _, got := range append(listed, loaded) {
			if got.Lease < least || got.Lease > most {
				return fmt.Errorf("%v after saving a lease of %v, %v is left, want %v to %v", step.wait, step.lease, got.Lease, least, most)
			}
		}
		row = next(row)
	}
	return nil
}

func checkContexts(t *tester) error {
	row := t.row("a")
	if err := t.save(row); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(t.ctx)
	cancel()
	if _, err := t.j.Load(ctx, payonce.ByID, row.ID); err == nil || errors.Is(err, payonce.ErrNotFound) {
		return errors.New("a Load gave an answer after its context had ended")
	}
	if err := t.j.Save(ctx, next(row)); err == nil || errors.Is(err, payonce.ErrStale) || errors.Is(err, payonce.ErrTaken) {
		return errors.New("a Save gave an answer after its context had ended")
	}
	var yielded []error
	for _, err := range t.j.List(ctx, payonce.Filter{}) {
		if yielded = append(yielded, err); len(yielded) > 1 {
			break
		}
	}
	if len(yielded) != 1 || yielded[0] == nil {
		return fmt.Errorf("a List whose context had ended yielded the errors %v, want one error and no more", yielded)
	}
	return nil
}

package journaltest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce"
)

// longList is enough rows to cross the page boundaries of most stores.
const longList = 250

func checkEmpty(t *tester) error {
	for row, err := range t.j.List(t.ctx, payonce.Filter{}) {
		return cmp.Or(err, fmt.Errorf("the journal must be empty, but holds %q; nothing was written", row.ID))
	}
	return nil
}

// listOwn returns this check's rows among those that match filter.
func (t *tester) listOwn(filter payonce.Filter) ([]payonce.Row, error) {
	var rows []payonce.Row
	for row, err := range t.j.List(t.ctx, filter) {
		if err != nil {
			return nil, fmt.Errorf("List(%+v): %w", filter, err)
		}
		if strings.HasPrefix(row.ID, t.prefix) {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

// wantListed checks that filter gives exactly the rows want, in any order.
func (t *tester) wantListed(filter payonce.Filter, want ...payonce.Row) error {
	got, err := t.listOwn(filter)
	if err != nil {
		return err
	}
	for _, row := range want {
		if !slices.ContainsFunc(got, func(other payonce.Row) bool { return sameRow(row, other) }) {
			return fmt.Errorf("List(%+v) lacks %s", filter, describe(row))
		}
	}
	if len(got) != len(want) {
		return fmt.Errorf("List(%+v) gave %d rows, want %d", filter, len(got), len(want))
	}
	return nil
}

func checkListAge(t *tester) error {
	const age = 10 * tick
	old := t.newRow("old")
	young := t.newRow("young")
	if err := t.save(old); err != nil {
		return err
	}
	time.Sleep(age + tick)
	old = nextVersion(old) // A row's age counts from its first save.
	start := time.Now()
	if err := t.save(young, old); err != nil {
		return err
	}
	got, err := t.listOwn(payonce.Filter{OlderThan: age})
	if err != nil {
		return err
	}
	stillYoung := time.Since(start) < age-tick // On a slow machine, the young row may have aged too.
	if !slices.ContainsFunc(got, func(row payonce.Row) bool { return sameRow(row, old) }) || stillYoung && len(got) != 1 {
		return fmt.Errorf("List(OlderThan: %v) gave %d rows, want only %s", age, len(got), describe(old))
	}
	return cmp.Or(t.wantListed(payonce.Filter{OlderThan: time.Hour}), t.wantListed(payonce.Filter{}, old, young))
}

func checkListOutcomes(t *tester) error {
	only := func(outcomes ...payonce.Outcome) payonce.Filter { return payonce.Filter{Outcomes: outcomes} }
	var rows []payonce.Row
	for outcome := range payonce.Failed + 1 {
		row := t.newRow(outcome.String())
		settled := nextVersion(row)
		settled.Outcome = outcome
		settled.Reference = row.ID
		settled.Lane = row.ID
		if err := t.save(row, settled); err != nil {
			return err
		}
		rows = append(rows, settled)
	}
	for _, row := range rows {
		if err := t.wantListed(only(row.Outcome), row); err != nil {
			return err
		}
	}
	return cmp.Or(
		t.wantListed(only(payonce.Pending, payonce.Unknown, payonce.Pending), rows[payonce.Unknown], rows[payonce.Pending]),
		t.wantListed(payonce.Filter{Outcomes: []payonce.Outcome{}}, rows...),
		t.wantListed(payonce.Filter{Outcomes: []payonce.Outcome{payonce.Pending}, OlderThan: time.Hour}),
	)
}

func checkListOrder(t *tester) error {
	// Sorting by id, by outcome or by last save must each give another order than sorting by creation.
	var rows []payonce.Row
	for i := range longList {
		row := t.newRow(fmt.Sprintf("%c%03d", "aB_"[i%3], longList-i))
		row.Outcome = payonce.Outcome(i) % (payonce.Failed + 1)
		rows = append(rows, row)
	}
	if err := t.save(rows...); err != nil {
		return err
	}
	time.Sleep(tick)
	rows[1] = nextVersion(rows[1])
	if err := cmp.Or(t.save(rows[1]), t.save(t.newRow("0")), t.wantListed(payonce.Filter{}, append(rows, t.newRow("0"))...)); err != nil {
		return err
	}
	for _, filter := range []payonce.Filter{
		{}, {Outcomes: []payonce.Outcome{payonce.Failed, payonce.Unknown}}, {ChangedWithin: time.Hour}, {Prefix: t.prefix},
	} {
		got, err := t.listOwn(filter)
		if err != nil {
			return err
		}
		if err := wantInOrder(filter, got); err != nil {
			return err
		}
	}
	return nil
}

// wantInOrder checks that the rows that filter gave are in order, and that none came twice.
func wantInOrder(filter payonce.Filter, got []payonce.Row) error {
	for i := 1; i < len(got); i++ {
		if a, b := got[i-1], got[i]; cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) >= 0 {
			return fmt.Errorf("List(%+v) gave %q (created %v) before %q (created %v)", filter, a.ID, a.Created, b.ID, b.Created)
		}
	}
	return nil
}

// checkUseWhileListing settles rows as they are listed, as an operator does.
// A store that pages by offset then skips rows. One that holds a lock or a
// connection during the loop blocks.
func checkUseWhileListing(t *tester) error {
	filter := payonce.Filter{Outcomes: []payonce.Outcome{payonce.Unknown}}
	for i := range longList {
		if err := t.save(t.newRow(fmt.Sprint(i))); err != nil {
			return err
		}
	}
	for range 2 * racers { // Stopping early must release whatever the list holds.
		if err := t.checkListStops(filter); err != nil {
			return err
		}
	}
	if err := t.checkListCancels(filter); err != nil {
		return err
	}
	for row, err := range t.j.List(t.ctx, filter) {
		if err != nil {
			return err
		}
		row = nextVersion(row)
		row.Outcome = payonce.Succeeded
		if err := cmp.Or(t.save(row), t.wantStored(row)); err != nil {
			return err
		}
	}
	for row, err := range t.j.List(t.ctx, filter) {
		return cmp.Or(err, fmt.Errorf("a List skipped %q while the rows before it were being settled", row.ID))
	}
	return nil
}

// checkListStops checks that a list stops when told to. It calls the iterator
// directly, because a range loop would panic if the list went on.
func (t *tester) checkListStops(filter payonce.Filter) (err error) {
	calls := 0
	t.j.List(t.ctx, filter)(func(_ payonce.Row, listErr error) bool {
		calls++
		err = listErr
		return false
	})
	if calls != 1 {
		return fmt.Errorf("a List that was told to stop at its first row yielded %d", calls)
	}
	return err
}

// checkListCancels cancels a list's context at the first row. The list must then
// yield an error, so that the caller does not take it as complete.
func (t *tester) checkListCancels(filter payonce.Filter) error {
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	for _, err := range t.j.List(ctx, filter) {
		if err != nil {
			return nil
		}
		cancel()
	}
	return errors.New("a List yielded no error after its context had ended")
}

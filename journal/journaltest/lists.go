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

// lists checks that filter gives exactly the rows want, in any order.
func (t *tester) lists(filter payonce.Filter, want ...payonce.Row) error {
	got, err := t.listOwn(filter)
	if err != nil {
		return err
	}
	for _, row := range want {
		if !slices.ContainsFunc(got, func(other payonce.Row) bool { return same(row, other) }) {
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
	old, young := t.row("old"), t.row("young")
	if err := t.save(old); err != nil {
		return err
	}
	time.Sleep(age + tick)
	old = next(old) // age counts from the first save
	start := time.Now()
	if err := t.save(young, old); err != nil {
		return err
	}
	got, err := t.listOwn(payonce.Filter{OlderThan: age})
	if err != nil {
		return err
	}
	stillYoung := time.Since(start) < age-tick // not so on a slow machine
	if !slices.ContainsFunc(got, func(row payonce.Row) bool { return same(row, old) }) || stillYoung && len(got) != 1 {
		return fmt.Errorf("List(OlderThan: %v) gave %d rows, want only %s", age, len(got), describe(old))
	}
	return cmp.Or(t.lists(payonce.Filter{OlderThan: time.Hour}), t.lists(payonce.Filter{}, old, young))
}

func checkListOutcomes(t *tester) error {
	only := func(outcomes ...payonce.Outcome) payonce.Filter { return payonce.Filter{Outcomes: outcomes} }
	var rows []payonce.Row
	for outcome := range payonce.Failed + 1 {
		row := t.row(outcome.String())
		settled := next(row)
		settled.Outcome, settled.Reference, settled.Lane = outcome, row.ID, row.ID
		if err := t.save(row, settled); err != nil {
			return err
		}
		rows = append(rows, settled)
	}
	for _, row := range rows {
		if err := t.lists(only(row.Outcome), row); err != nil {
			return err
		}
	}
	return cmp.Or(
		t.lists(only(payonce.Pending, payonce.Unknown, payonce.Pending), rows[payonce.Unknown], rows[payonce.Pending]),
		t.lists(payonce.Filter{Outcomes: []payonce.Outcome{}}, rows...),
		t.lists(payonce.Filter{Outcomes: []payonce.Outcome{payonce.Pending}, OlderThan: time.Hour}),
	)
}

func checkListOrder(t *tester) error {
	// The order of ids, outcomes and last saves all differ from that of creation.
	var rows []payonce.Row
	for i := range longList {
		row := t.row(fmt.Sprintf("%c%03d", "aB_"[i%3], longList-i))
		row.Outcome = payonce.Outcome(i) % (payonce.Failed + 1)
		rows = append(rows, row)
	}
	if err := t.save(rows...); err != nil {
		return err
	}
	time.Sleep(tick)
	rows[1] = next(rows[1])
	if err := cmp.Or(t.save(rows[1]), t.save(t.row("0")), t.lists(payonce.Filter{}, append(rows, t.row("0"))...)); err != nil {
		return err
	}
	for _, filter := range []payonce.Filter{{}, {Outcomes: []payonce.Outcome{payonce.Failed, payonce.Unknown}}} {
		got, err := t.listOwn(filter)
		if err != nil {
			return err
		}
		for i := 1; i < len(got); i++ {
			if a, b := got[i-1], got[i]; cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) >= 0 {
				return fmt.Errorf("List(%+v) gave %q (created %v) before %q (created %v)", filter, a.ID, a.Created, b.ID, b.Created)
			}
		}
	}
	return nil
}

// checkUseWhileListing settles rows as they are listed, as an operator does.
// Paging by offset then skips some; a lock or connection that is held blocks.
func checkUseWhileListing(t *tester) error {
	filter := payonce.Filter{Outcomes: []payonce.Outcome{payonce.Unknown}}
	for i := range longList {
		if err := t.save(t.row(fmt.Sprint(i))); err != nil {
			return err
		}
	}
	for range 2 * racers { // breaking off must release whatever the list holds
		if err := t.listOne(filter); err != nil {
			return err
		}
	}
	if err := t.cancelList(filter); err != nil {
		return err
	}
	for row, err := range t.j.List(t.ctx, filter) {
		if err != nil {
			return err
		}
		row = next(row)
		row.Outcome = payonce.Succeeded
		if err := cmp.Or(t.save(row), t.stored(row)); err != nil {
			return err
		}
	}
	for row, err := range t.j.List(t.ctx, filter) {
		return cmp.Or(err, fmt.Errorf("a List skipped %q while the rows before it were being settled", row.ID))
	}
	return nil
}

// listOne stops a list after one row, where a range loop would panic if it went on.
func (t *tester) listOne(filter payonce.Filter) (err error) {
	calls := 0
	t.j.List(t.ctx, filter)(func(_ payonce.Row, listErr error) bool {
		calls, err = calls+1, listErr
		return false
	})
	if calls != 1 {
		return fmt.Errorf("a List that was told to stop at its first row yielded %d", calls)
	}
	return err
}

// cancelList ends a list's context at the first row. It must not pass for complete.
func (t *tester) cancelList(filter payonce.Filter) error {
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

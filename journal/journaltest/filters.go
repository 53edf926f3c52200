package journaltest

// A journal may ignore Filter.Prefix and Filter.ChangedWithin, so these checks
// look only for rows that are wrongly left out.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce"
)

// wantIncluded checks that filter gives at least the rows want.
func (t *tester) wantIncluded(filter payonce.Filter, want ...payonce.Row) error {
	got, err := t.listOwn(filter)
	if err != nil {
		return err
	}
	return wantAmong(filter, got, want)
}

// wantAmong checks that the rows that filter gave are in order, and have the ids of want.
func wantAmong(filter payonce.Filter, got, want []payonce.Row) error {
	for _, row := range want {
		if !slices.ContainsFunc(got, func(other payonce.Row) bool { return other.ID == row.ID }) {
			return fmt.Errorf("List(%+v) lacks %q", filter, row.ID)
		}
	}
	return wantInOrder(filter, got)
}

func checkListPrefix(t *tester) error {
	// A pattern reads some of these as wildcards or escapes, and a range that ends too early misses others.
	var rows []payonce.Row
	for _, id := range []string{"a", "a-1", "aZ", "az", "a~~", "aé", "a😀", "a%1", "a_1", "a*1", "a[1]", `a\1`, "a'1", "A1", "é1"} {
		rows = append(rows, t.newRow(id))
	}
	if err := t.save(rows...); err != nil {
		return err
	}
	for _, end := range []string{"", "a", "a-1", "aZ", "az", "a~", "a%", "a_", "a*", "a[1]", `a\`, `a\1`, "a'", "A", "é"} {
		prefix := t.prefix + end
		want := slices.DeleteFunc(slices.Clone(rows), func(row payonce.Row) bool { return !strings.HasPrefix(row.ID, prefix) })
		if err := t.wantIncluded(payonce.Filter{Prefix: prefix}, want...); err != nil {
			return err
		}
	}
	// The other fields still apply.
	return cmp.Or(
		t.wantListed(payonce.Filter{Prefix: t.prefix, Outcomes: []payonce.Outcome{payonce.Failed}}),
		t.wantListed(payonce.Filter{Prefix: t.prefix, OlderThan: time.Hour}),
	)
}

// windowSlack covers the time that a call takes to reach the store.
const windowSlack = 10 * tick

// wantChanged checks that a list of what has changed since start has the rows want.
// It calls atFirstRow while the list is under way.
func (t *tester) wantChanged(filter payonce.Filter, start time.Time, atFirstRow func() error, want ...payonce.Row) error {
	began := time.Now()
	filter.ChangedWithin = began.Sub(start) + windowSlack
	var got []payonce.Row
	var delay time.Duration
	for row, err := range t.j.List(t.ctx, filter) {
		if err == nil && len(got) == 0 {
			delay = time.Since(began)
			err = atFirstRow()
		}
		if err != nil {
			return fmt.Errorf("List(%+v): %w", filter, err)
		}
		got = append(got, row)
	}
	if len(got) == 0 {
		delay = time.Since(began)
	}
	if delay > windowSlack-tick {
		return nil // On a slow machine, the store may have taken a later moment for the list's beginning.
	}
	return wantAmong(filter, got, want)
}

func checkListChanges(t *tester) error {
	old := t.newRow("old")
	if err := t.save(old); err != nil {
		return err
	}
	time.Sleep(2 * windowSlack)
	start := time.Now()
	old = nextVersion(old) // A row's last save counts, not its first.
	young := t.newRow("young")
	young.Outcome = payonce.Succeeded
	if err := t.save(young, old); err != nil {
		return err
	}
	nothing := func() error { return nil }
	succeeded := []payonce.Outcome{payonce.Succeeded}
	return cmp.Or(
		t.wantChanged(payonce.Filter{}, start, nothing, old, young),
		t.wantChanged(payonce.Filter{Prefix: old.ID}, start, nothing, old),
		// The other fields still apply.
		t.wantListed(payonce.Filter{ChangedWithin: time.Hour, Outcomes: succeeded}, young),
		t.wantListed(payonce.Filter{ChangedWithin: time.Hour, OlderThan: time.Hour}),
	)
}

// checkSavesWhileListing checks that a list misses no row because other workers
// save it again, or because the list itself takes time.
func checkSavesWhileListing(t *tester) error {
	rows := make([]payonce.Row, longList)
	for i := range rows {
		rows[i] = t.newRow(fmt.Sprintf("%03d", i))
		rows[i].Outcome = payonce.Pending
	}
	if err := t.save(rows...); err != nil {
		return err
	}
	saveAgain := func(i int, outcome payonce.Outcome) error {
		rows[i] = nextVersion(rows[i])
		rows[i].Outcome = outcome
		return t.save(rows[i])
	}
	// Two rows on a later page move to each end of the outcomes, and one that was listed moves too.
	moveRows := func(round int) error {
		time.Sleep(tick)
		return cmp.Or(
			saveAgain(longList-2-2*round, payonce.Unknown),
			saveAgain(longList-3-2*round, payonce.Failed),
			saveAgain(0, payonce.Failed))
	}
	for round, filter := range []payonce.Filter{{}, {Prefix: t.prefix}, {ChangedWithin: time.Hour}} {
		var got []payonce.Row
		for row, err := range t.j.List(t.ctx, filter) {
			if err == nil && row.ID == rows[0].ID {
				err = moveRows(round)
			}
			if err != nil {
				return fmt.Errorf("List(%+v): %w", filter, err)
			}
			if got = append(got, row); len(got) > 100*longList {
				return fmt.Errorf("List(%+v) does not end", filter)
			}
		}
		if err := wantAmong(filter, got, rows); err != nil {
			return fmt.Errorf("while rows were saved again, %w", err)
		}
	}

	// The list's last row is saved first, so it is the first to leave a window that slides.
	start := time.Now()
	for i := range slices.Backward(rows) {
		if err := saveAgain(i, payonce.Succeeded); err != nil {
			return err
		}
	}
	dawdle := func() error {
		time.Sleep(2 * windowSlack)
		return nil
	}
	if err := t.wantChanged(payonce.Filter{}, start, dawdle, rows...); err != nil {
		return fmt.Errorf("the window must be fixed when the list begins, but %w", err)
	}
	return nil
}

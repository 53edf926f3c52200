package sqlstore_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal/internal/sqlstore"
)

// journaltest lets a store yield more than ChangedWithin and Prefix select. Ours yield no more.

func listIDs(t testing.TB, j payonce.Journal, filter payonce.Filter) (ids []string) {
	t.Helper()
	for row, err := range j.List(t.Context(), filter) {
		check(t, err)
		ids = append(ids, row.ID)
	}
	return ids
}

func wantIDs(t *testing.T, j payonce.Journal, filter payonce.Filter, want ...string) {
	t.Helper()
	got := listIDs(t, j, filter)
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("List(%#v) gave %q, want %q", filter, got, want)
	}
}

func TestPrefixIsExact(t *testing.T) {
	ids := []string{
		"a", "ab", "aB", "b", "A", "a%", "a_", `a\`, `a"`, "a'", "a<", "a,{", "NULL", "aé", "aê", "a\x7f", "a\xff", "a\x00b", "\xff", `\`, `\x`, `\x61`,
		"a\ud7ff1", "a\ue000", "a\ufffd1", "a\U0010ffff1", "\U0010ffff1",
	}
	test := func(t *testing.T, j payonce.Journal) {
		for _, id := range ids {
			check(t, j.Save(t.Context(), payonce.Row{ID: id, Version: 1}))
		}
		for _, id := range append(ids, "%", "_", "c") {
			for end := range len(id) {
				prefix := id[:end+1]
				want := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !strings.HasPrefix(id, prefix) })
				wantIDs(t, j, payonce.Filter{Prefix: prefix}, want...)
				wantIDs(t, j, payonce.Filter{Prefix: prefix, ChangedWithin: time.Hour}, want...)
			}
		}
	}
	onEach(t, func(t *testing.T, s store) { test(t, s) })
	t.Run("memory", func(t *testing.T) { test(t, payonce.NewMemoryJournal()) })
}

func TestChangedWithinIsExact(t *testing.T) {
	// The journal has the rows B-1, a-2 and B-3, which were saved long ago.
	test := func(t *testing.T, j payonce.Journal) {
		recent := payonce.Filter{ChangedWithin: time.Hour}
		wantIDs(t, j, recent)
		check(t, j.Save(t.Context(), payonce.Row{ID: "new", Version: 1}))
		check(t, j.Save(t.Context(), payonce.Row{ID: "a-2", Version: 2, Outcome: payonce.Failed}))
		check(t, j.Save(t.Context(), payonce.Row{ID: "B-1", Version: 2}))
		wantIDs(t, j, recent, "B-1", "a-2", "new")
		wantIDs(t, j, payonce.Filter{ChangedWithin: time.Hour, OlderThan: time.Hour}, "B-1", "a-2")
		wantIDs(t, j, payonce.Filter{ChangedWithin: time.Hour, Outcomes: []payonce.Outcome{payonce.Failed}}, "a-2")
		wantIDs(t, j, payonce.Filter{ChangedWithin: time.Hour, Outcomes: []payonce.Outcome{payonce.Failed + 1}})
		for _, all := range []time.Duration{math.MaxInt64, -time.Second} {
			wantIDs(t, j, payonce.Filter{ChangedWithin: all}, "B-1", "a-2", "B-3", "new")
		}
	}
	onEach(t, func(t *testing.T, s store) {
		s.fill(t, 0, 3, payonce.Succeeded)
		test(t, s)
	})
	synctest.Test(t, func(t *testing.T) {
		j := payonce.NewMemoryJournal()
		for _, id := range []string{"B-1", "a-2", "B-3"} {
			check(t, j.Save(t.Context(), payonce.Row{ID: id, Version: 1}))
		}
		time.Sleep(2 * time.Hour)
		test(t, j)
	})
}

// The delay stands for a wait for a connection.
func TestWindowIsFixedWhenListIsCalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, j := range []payonce.Journal{stores["sqlite"](t), payonce.NewMemoryJournal()} {
			check(t, j.Save(t.Context(), payonce.Row{ID: "too old", Version: 1}))
			time.Sleep(time.Microsecond)
			check(t, j.Save(t.Context(), payonce.Row{ID: "on the edge", Version: 1}))
			time.Sleep(time.Minute)
			list := j.List(t.Context(), payonce.Filter{ChangedWithin: time.Minute})
			time.Sleep(time.Hour)
			var got []string
			for row, err := range list {
				check(t, err)
				got = append(got, row.ID)
			}
			if !slices.Equal(got, []string{"on the edge"}) {
				t.Errorf("%T listed %q", j, got)
			}
		}
	})
}

func TestRowThatLeavesItsOutcomeIsNotListed(t *testing.T) {
	onEach(t, func(t *testing.T, s store) {
		s.fill(t, 0, 300, payonce.Pending)
		listed := 0
		for row, err := range s.List(t.Context(), payonce.Filter{ChangedWithin: math.MaxInt64, Outcomes: []payonce.Outcome{payonce.Pending}}) {
			check(t, err)
			if listed++; listed == 1 {
				check(t, s.Save(t.Context(), payonce.Row{ID: "a-98", Version: 2, Outcome: payonce.Succeeded})) // The last in the list.
			}
			if row.Outcome != payonce.Pending {
				t.Errorf("listed %q, which is %v", row.ID, row.Outcome)
			}
		}
		if listed != 299 {
			t.Errorf("listed %d rows, want 299", listed)
		}
	})
}

// BenchmarkFilters lists from a journal of 500,000 entries.
func BenchmarkFilters(b *testing.B) {
	const size = 500_000
	for name, open := range stores {
		b.Run(name, func(b *testing.B) {
			m := newMeter(b, open(b))
			m.growTo(b, name, size)
			// touch dates the last save of the records whose number meets a condition.
			touch := func(condition string, age time.Duration) {
				at := time.Now().Add(-age).UTC().Format("2006-01-02 15:04:05.000000")
				if name == "postgres" {
					at += "+00"
				}
				_, err := m.db.ExecContext(b.Context(), fmt.Sprintf(
					"UPDATE payonce_records SET updated_at = '%s' WHERE CAST(substr(id, 8) AS integer) %s", at, condition))
				check(b, err)
			}
			list := func(title string, filter payonce.Filter, want int) {
				b.Run(title, func(b *testing.B) {
					for b.Loop() {
						if got := len(listIDs(b, m.store, filter)); got != want {
							b.Fatalf("listed %d rows, want %d", got, want)
						}
					}
					b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*want), "µs/row")
				})
			}
			touch("< 400000", 48*time.Hour)
			touch(">= 400000", 12*time.Hour)
			m.maintain(b, name)
			list("Changed=100000", payonce.Filter{ChangedWithin: 24 * time.Hour}, 100_000)
			list("Changed=500000", payonce.Filter{ChangedWithin: 72 * time.Hour}, size)
			list("Prefix=111", payonce.Filter{Prefix: "payout-1234"}, 111)
			list("Prefix=111111", payonce.Filter{Prefix: "payout-1"}, 111_111)
			list("All=500000", payonce.Filter{}, size)

			// These are spread over the journal, and dated ahead so that they stay in the window.
			touch("% 16667 = 0", -time.Hour)
			recent := payonce.Filter{ChangedWithin: 30 * time.Second}
			list("Changed=30", recent, 30)
			_, err := m.db.ExecContext(b.Context(), "DROP INDEX "+sqlstore.ChangesIndex)
			check(b, err)
			list("Changed=30/NoIndex", recent, 30)
		})
	}
}

package journaltest_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal/journaltest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func ExampleTestJournal() {
	ctx := context.Background()
	journal := payonce.NewMemoryJournal() // yours, empty
	if err := journaltest.TestJournal(ctx, journal); err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println("ok")
	// Output: ok
}

func TestMemoryJournalOnAStillClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if err := journaltest.TestJournal(t.Context(), &faulty{Journal: payonce.NewMemoryJournal()}); err != nil {
			t.Error(err)
		}
	})
}

func TestPassesAStoreThatIgnoresTheOptionalFilters(t *testing.T) {
	for _, list := range []lister{
		refilter(func(f *payonce.Filter) { f.ChangedWithin, f.Prefix = 0, "" }),
		keeping(func(payonce.Filter, payonce.Row, time.Time) bool { return true }),
	} {
		synctest.Test(t, func(t *testing.T) {
			if err := journaltest.TestJournal(t.Context(), &faulty{Journal: payonce.NewMemoryJournal(), list: list}); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestJournalInUseIsLeftAlone(t *testing.T) {
	j := payonce.NewMemoryJournal()
	if err := j.Save(t.Context(), payonce.Row{ID: "payout-1", Version: 1}); err != nil {
		t.Fatal(err)
	}
	if err := journaltest.TestJournal(t.Context(), j); err == nil || !strings.Contains(err.Error(), "must be empty") {
		t.Errorf("got %v, want a refusal", err)
	}
	for row, err := range j.List(t.Context(), payonce.Filter{}) {
		if err != nil || row.ID != "payout-1" || row.Version != 1 {
			t.Errorf("the journal now holds %+v, %v", row, err)
		}
	}
}

type (
	saver  func(context.Context, payonce.Journal, payonce.Row) error
	lister func(context.Context, payonce.Journal, payonce.Filter) iter.Seq2[payonce.Row, error]
)

// faulty is a sound journal but for the parts that are set.
type faulty struct {
	payonce.Journal
	save saver
	list lister
	load func(*payonce.Row)
}

func (f *faulty) Save(ctx context.Context, row payonce.Row) error {
	if f.save != nil {
		return f.save(ctx, f.Journal, row)
	}
	return f.Journal.Save(ctx, row)
}

func (f *faulty) List(ctx context.Context, filter payonce.Filter) iter.Seq2[payonce.Row, error] {
	if f.list != nil {
		return f.list(ctx, f.Journal, filter)
	}
	return f.Journal.List(ctx, filter)
}

func (f *faulty) Load(ctx context.Context, by payonce.Column, value string) (payonce.Row, error) {
	row, err := f.Journal.Load(ctx, by, value)
	if f.load != nil {
		f.load(&row)
	}
	return row, err
}

func TestCatchesFaultyStores(t *testing.T) {
	listing := false
	for _, c := range []struct {
		fault, check string
		store        faulty
	}{
		{"ignores versions", "versions", faulty{save: overwrite}},
		{"shares references", "unique reference", faulty{save: steal(payonce.ByReference)}},
		{"shares lanes", "unique lane", faulty{save: steal(payonce.ByLane)}},
		{"compares, then saves", "version race", faulty{save: checkFirst(payonce.ByID, overwrite)}},
		{"looks for the reference, then saves", "reference race", faulty{save: checkFirst(payonce.ByReference, steal(payonce.ByReference))}},
		{"looks for the lane, then saves", "lane race", faulty{save: checkFirst(payonce.ByLane, steal(payonce.ByLane))}},
		{"drops leases", "leases", faulty{save: edit(func(r *payonce.Row) { r.Lease = 0 })}},
		{"keeps leases in seconds", "leases", faulty{save: edit(func(r *payonce.Row) { r.Lease = r.Lease.Truncate(time.Second) })}},
		{"never runs a lease down", "leases", faulty{load: func(r *payonce.Row) {
			if r.Lease > 0 {
				r.Lease += time.Since(r.Updated)
			}
		}}},
		{"moves Created", "times", faulty{load: func(r *payonce.Row) { r.Created = r.Updated }}},
		{"folds case", "exact values", faulty{save: edit(func(r *payonce.Row) { r.Reference = strings.ToLower(r.Reference) })}},
		{"cuts data", "fields", faulty{save: edit(func(r *payonce.Row) { r.Data = r.Data[:min(len(r.Data), 65535)] })}},
		{"ignores contexts", "contexts", faulty{save: func(ctx context.Context, j payonce.Journal, row payonce.Row) error {
			return j.Save(context.WithoutCancel(ctx), row)
		}}},
		{"lists by id", "list order", faulty{list: sorted(func(a, b payonce.Row) int { return strings.Compare(a.ID, b.ID) })}},
		{"lists by last save", "list order", faulty{list: sorted(func(a, b payonce.Row) int { return a.Updated.Compare(b.Updated) })}},
		{"breaks ties backwards", "list order", faulty{list: sorted(func(a, b payonce.Row) int {
			return 2*a.Created.Compare(b.Created) + strings.Compare(b.ID, a.ID)
		})}},
		{"ignores the age", "list age", faulty{list: refilter(func(f *payonce.Filter) { f.OlderThan = 0 })}},
		{"ignores the outcomes", "list outcomes", faulty{list: refilter(func(f *payonce.Filter) { f.Outcomes = nil })}},
		{"ignores the outcomes beside a window", "list changes", faulty{list: refilter(func(f *payonce.Filter) {
			if f.ChangedWithin > 0 {
				f.Outcomes = nil
			}
		})}},
		{"reads the prefix as a pattern", "list prefix", faulty{list: keeping(func(f payonce.Filter, r payonce.Row, _ time.Time) bool {
			return strings.HasPrefix(r.ID, strings.ReplaceAll(f.Prefix, `\`, ""))
		})}},
		{"ends the prefix's range at ASCII", "list prefix", faulty{list: keeping(func(f payonce.Filter, r payonce.Row, _ time.Time) bool {
			return f.Prefix == "" || r.ID < f.Prefix+"\x7f"
		})}},
		{"takes the first save for the last", "list changes", faulty{list: keeping(func(f payonce.Filter, r payonce.Row, began time.Time) bool {
			return f.ChangedWithin == 0 || began.Sub(r.Created) <= f.ChangedWithin
		})}},
		{"lets the window slide", "saves while listing", faulty{list: keeping(func(f payonce.Filter, r payonce.Row, _ time.Time) bool {
			return f.ChangedWithin == 0 || time.Since(r.Updated) <= f.ChangedWithin
		})}},
		{"ends the window when the list begins", "saves while listing", faulty{list: keeping(func(f payonce.Filter, r payonce.Row, began time.Time) bool {
			return f.ChangedWithin == 0 || !r.Updated.After(began)
		})}},
		{"loses a row whose outcome changes", "saves while listing", faulty{list: byFirstOutcome}},
		{"pages by offset", "use while listing", faulty{list: byOffset}},
		{"blocks saves while listing", "use while listing", faulty{
			list: func(ctx context.Context, j payonce.Journal, f payonce.Filter) iter.Seq2[payonce.Row, error] {
				return func(yield func(payonce.Row, error) bool) {
					listing = true
					defer func() { listing = false }()
					j.List(ctx, f)(yield)
				}
			},
			save: func(ctx context.Context, j payonce.Journal, row payonce.Row) error {
				if listing {
					<-ctx.Done()
				}
				return j.Save(ctx, row)
			},
		}},
	} {
		t.Run(c.fault, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.store.Journal = payonce.NewMemoryJournal()
				err := journaltest.TestJournal(t.Context(), &c.store)
				if err == nil || !strings.Contains(err.Error(), "journaltest: "+c.check+": ") {
					t.Fatalf("want a failure of %q, got: %v", c.check, err)
				}
				if strings.HasSuffix(c.check, "race") && strings.Contains(err.Error(), "\n") {
					t.Errorf("the store is sound without a race, but got:\n%v", err)
				}
			})
		})
	}
}

// oneFault keeps the steps of a faulty save together.
var oneFault sync.Mutex

// overwrite saves over whatever version is stored.
func overwrite(ctx context.Context, j payonce.Journal, row payonce.Row) error {
	oneFault.Lock()
	defer oneFault.Unlock()
	old, _ := j.Load(ctx, payonce.ByID, row.ID)
	row.Version = old.Version + 1
	return j.Save(ctx, row)
}

func valueOf(row payonce.Row, by payonce.Column) string {
	return []string{row.ID, row.Reference, row.Lane}[by]
}

// steal accepts a value of the column that another row has.
func steal(by payonce.Column) saver {
	return func(ctx context.Context, j payonce.Journal, row payonce.Row) error {
		err := j.Save(ctx, row)
		if other, _ := j.Load(ctx, by, valueOf(row, by)); errors.Is(err, payonce.ErrTaken) && other.ID != "" && other.ID != row.ID {
			return nil
		}
		return err
	}
}

// checkFirst applies the column's rule correctly, but a round trip before the save.
func checkFirst(by payonce.Column, save saver) saver {
	return func(ctx context.Context, j payonce.Journal, row payonce.Row) error {
		other, err := j.Load(ctx, by, valueOf(row, by))
		switch {
		case err != nil && !errors.Is(err, payonce.ErrNotFound):
			return err
		case by == payonce.ByID && row.Version != other.Version+1:
			return payonce.ErrStale
		case err == nil && other.ID != row.ID:
			return payonce.ErrTaken
		}
		time.Sleep(time.Microsecond)
		return save(ctx, j, row)
	}
}

func edit(change func(*payonce.Row)) saver {
	return func(ctx context.Context, j payonce.Journal, row payonce.Row) error {
		change(&row)
		return j.Save(ctx, row)
	}
}

func refilter(change func(*payonce.Filter)) lister {
	return func(ctx context.Context, j payonce.Journal, f payonce.Filter) iter.Seq2[payonce.Row, error] {
		change(&f)
		return j.List(ctx, f)
	}
}

func collect(ctx context.Context, j payonce.Journal, f payonce.Filter) (rows []payonce.Row) {
	for row, err := range j.List(ctx, f) {
		if err == nil {
			rows = append(rows, row)
		}
	}
	return rows
}

func sorted(compare func(a, b payonce.Row) int) lister {
	return func(ctx context.Context, j payonce.Journal, f payonce.Filter) iter.Seq2[payonce.Row, error] {
		rows := collect(ctx, j, f)
		slices.SortStableFunc(rows, compare)
		return func(yield func(payonce.Row, error) bool) {
			for i := 0; i < len(rows) && yield(rows[i], ctx.Err()); {
				i++
			}
		}
	}
}

// keeping reads each row afresh when its turn comes, and yields it if keep says so.
func keeping(keep func(f payonce.Filter, row payonce.Row, began time.Time) bool) lister {
	return func(ctx context.Context, j payonce.Journal, f payonce.Filter) iter.Seq2[payonce.Row, error] {
		began := time.Now()
		return func(yield func(payonce.Row, error) bool) {
			for row, err := range j.List(ctx, f) {
				if err == nil {
					row, err = j.Load(ctx, payonce.ByID, row.ID)
				}
				if (err != nil || keep(f, row, began)) && !yield(row, err) {
					return
				}
			}
		}
	}
}

// byFirstOutcome looks for each row under the outcome that it had when the list began.
func byFirstOutcome(ctx context.Context, j payonce.Journal, f payonce.Filter) iter.Seq2[payonce.Row, error] {
	had := map[string]payonce.Outcome{}
	for _, row := range collect(ctx, j, f) {
		had[row.ID] = row.Outcome
	}
	return keeping(func(_ payonce.Filter, row payonce.Row, _ time.Time) bool { return row.Outcome == had[row.ID] })(ctx, j, f)
}

func byOffset(ctx context.Context, j payonce.Journal, f payonce.Filter) iter.Seq2[payonce.Row, error] {
	const page = 100
	return func(yield func(payonce.Row, error) bool) {
		for offset := 0; ; offset += page {
			rows := collect(context.WithoutCancel(ctx), j, f)
			if offset >= len(rows) {
				return
			}
			for _, row := range rows[offset:min(offset+page, len(rows))] {
				if err := ctx.Err(); !yield(row, err) || err != nil {
					return
				}
			}
		}
	}
}

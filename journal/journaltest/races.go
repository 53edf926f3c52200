package journaltest

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/payonce/payonce"
)

const (
	racers = 8
	rounds = 12
)

// checkVersionRace has workers create one record, and then replace it.
func checkVersionRace(t *tester) error {
	return t.race(payonce.ErrStale, func(round int, version int64, _ int) (payonce.Row, error) {
		row := t.row(fmt.Sprint(round))
		row.Version, row.Lane = version, row.ID // a record does not take its lane from itself
		return row, nil
	})
}

// checkRace has new records, and then old ones, reach for one value.
func (c column) checkRace(t *tester) error {
	return t.race(payonce.ErrTaken, func(round int, version int64, racer int) (row payonce.Row, err error) {
		row = t.row(fmt.Sprint(round, "/", version, "/", racer))
		if version > 1 {
			err = t.save(row)
		}
		row.Version = version
		return c.with(row, fmt.Sprint(t.prefix, round, "/", version)), err
	})
}

// race runs contests for versions 1 and 2, between the rows that entrant makes.
func (t *tester) race(loss error, entrant func(round int, version int64, racer int) (payonce.Row, error)) error {
	for round := range rounds {
		for version := int64(1); version <= 2; version++ {
			rows := make([]payonce.Row, racers)
			for i := range rows {
				row, err := entrant(round, version, i)
				if err != nil {
					return err
				}
				row.Data = fmt.Appendf(nil, `{"version":%d,"racer":%d}`, version, i)
				rows[i] = row
			}
			if err := t.contest(rows, loss); err != nil {
				return err
			}
		}
	}
	return nil
}

// contest saves rows at once. Exactly one must be stored, and the rest get loss.
func (t *tester) contest(rows []payonce.Row, loss error) error {
	errs := make([]error, len(rows))
	start := make(chan struct{})
	var wg sync.WaitGroup
	for i, row := range rows {
		wg.Go(func() {
			<-start
			errs[i] = t.j.Save(t.ctx, row)
		})
	}
	close(start)
	wg.Wait()

	var winners []payonce.Row
	var wrong error
	for i, err := range errs {
		if err == nil {
			winners = append(winners, rows[i])
		} else {
			wrong = cmp.Or(wrong, expect("a concurrent Save("+describe(rows[i])+")", err, loss))
		}
	}
	if wrong != nil {
		return wrong
	}
	if len(winners) != 1 {
		return fmt.Errorf("%d of %d concurrent saves like %s succeeded, want exactly one", len(winners), len(rows), describe(rows[0]))
	}
	return t.stored(winners[0])
}

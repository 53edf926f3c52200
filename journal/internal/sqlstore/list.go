package sqlstore

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce"
)

// pageSize is how many rows List holds at a time.
const pageSize = 200

// A pager returns the next rows of a list, in order, and whether more may follow.
type pager func(context.Context) (page []StoredRow, more bool, err error)

// List implements [payonce.Journal]. It reads each page with a separate
// statement, so it holds no connection or lock while the caller's loop runs.
func (s *Store) List(ctx context.Context, filter payonce.Filter) iter.Seq2[payonce.Row, error] {
	began := time.Now()
	return func(yield func(payonce.Row, error) bool) {
		nextPage, err := s.newPager(ctx, filter, began)
		if err == nil {
			err = yieldPages(ctx, nextPage, filter.OlderThan, yield)
		}
		if err != nil {
			yield(payonce.Row{}, s.Wrap(err))
		}
	}
}

func (s *Store) newPager(ctx context.Context, filter payonce.Filter, began time.Time) (pager, error) {
	outcomes := outcomeNames(filter.Outcomes)
	switch {
	case len(outcomes) == 0:
		return s.pageByKeys(nil, nil), ctx.Err()
	case filter.ChangedWithin <= 0 && filter.Prefix == "":
		return s.pageByCreation(outcomes), nil
	}
	keys, err := s.findKeys(ctx, filter, outcomes, began)
	return s.pageByKeys(keys, outcomes), err
}

// outcomeNames returns the stored form of the outcomes that a filter selects.
func outcomeNames(wanted []payonce.Outcome) []string {
	var names []string
	for outcome := range payonce.Failed + 1 {
		if len(wanted) == 0 || slices.Contains(wanted, outcome) {
			names = append(names, outcome.String())
		}
	}
	return names
}

// yieldPages yields the rows that are at least minAge old.
func yieldPages(ctx context.Context, nextPage pager, minAge time.Duration, yield func(payonce.Row, error) bool) error {
	for {
		page, more, err := nextPage(ctx)
		if err != nil {
			return err
		}
		for _, stored := range page {
			if err := ctx.Err(); err != nil {
				return err
			}
			if minAge > 0 && stored.Now.Sub(stored.Created) < minAge {
				return nil // Rows come oldest first, so the rest are too young as well.
			}
			row, err := stored.toRow()
			if err != nil || !yield(row, nil) {
				return err
			}
		}
		if !more {
			return nil
		}
	}
}

// pageByCreation pages through every row that has one of the outcomes.
//
// Its query reads one short index range for each outcome, and merges them. With
// "outcome IN (...)", both databases would sort every matching row for every page.
// It is one statement, so a row cannot slip from one range into another unseen.
func (s *Store) pageByCreation(outcomes []string) pager {
	order := fmt.Sprintf("ORDER BY created_at, id LIMIT %d", pageSize)
	var ranges []string
	for _, outcome := range outcomes {
		ranges = append(ranges, fmt.Sprintf(
			"SELECT * FROM (SELECT * FROM %s WHERE outcome = '%s' AND (created_at, id) > ($1, $2) %s) AS part",
			s.Table, outcome, order))
	}
	query := "(" + strings.Join(ranges, " UNION ALL ") + ") AS page " + order

	var last StoredRow
	return func(ctx context.Context) ([]StoredRow, bool, error) {
		page, err := s.DB.Read(ctx, query, last.Created, last.ID)
		if len(page) < pageSize {
			return page, false, err
		}
		last = page[len(page)-1]
		return page, true, err
	}
}

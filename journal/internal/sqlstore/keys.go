package sqlstore

// No index has the rows that ChangedWithin or Prefix select in the order of a
// list. Sorting them for each page would take quadratic time. So their keys are
// read and sorted once, and the rows are then read by id. That also fixes the
// window, and finds a row however often it is saved meanwhile.

import (
	"cmp"
	"context"
	"encoding/hex"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/payonce/payonce"
)

// findKeys returns, in the order of a list, the keys of the rows that match filter at any age.
func (s *Store) findKeys(ctx context.Context, filter payonce.Filter, outcomes []string, began time.Time) ([]Key, error) {
	// The query has a condition on one column only, so the database cannot choose the wrong index.
	var keys []Key
	var err error
	if filter.ChangedWithin > 0 {
		keys, err = s.keysChangedWithin(ctx, filter.ChangedWithin, began)
	} else {
		keys, err = s.keysNearPrefix(ctx, filter.Prefix)
	}
	if err != nil {
		return nil, err
	}
	keys = slices.DeleteFunc(keys, func(key Key) bool {
		return !slices.Contains(outcomes, key.Outcome) || !strings.HasPrefix(unescape(&key.ID), filter.Prefix)
	})
	slices.SortFunc(keys, compareKeys)
	return keys, nil
}

func (s *Store) keysChangedWithin(ctx context.Context, window time.Duration, began time.Time) ([]Key, error) {
	now, err := s.DB.Now(ctx)
	if err != nil {
		return nil, err
	}
	// The time spent waiting for a connection must not move the window.
	since := now.Add(-time.Since(began)).Add(-window)
	return s.DB.ReadKeys(ctx, s.Table+" WHERE updated_at >= $1", since)
}

// keysNearPrefix returns the keys of all ids with the prefix, and perhaps of a few more.
func (s *Store) keysNearPrefix(ctx context.Context, prefix string) ([]Key, error) {
	text := leadingText(prefix)
	end, ok := textAfter(text)
	if !ok {
		return s.DB.ReadKeys(ctx, s.Table)
	}
	// The second range has the ids that are stored in hexadecimal. See [escape].
	escaped := hexPrefix + hex.EncodeToString([]byte(prefix))
	return s.DB.ReadKeys(ctx, s.Table+" WHERE id >= $1 AND id < $2 OR id >= $3 AND id < $4", text, end, escaped, escaped+"g")
}

// leadingText returns s up to its first byte that a text column could not hold.
func leadingText(s string) string {
	if end := strings.IndexAny(s, "\x00"+string(utf8.RuneError)); end >= 0 {
		return s[:end]
	}
	return s
}

// textAfter returns a string that sorts after every string with the prefix, if there is one.
func textAfter(prefix string) (string, bool) {
	runes := []rune(prefix)
	for i, r := range slices.Backward(runes) {
		if utf8.ValidRune(r + 1) {
			return string(runes[:i]) + string(r+1), true
		}
	}
	return "", false
}

// pageByKeys pages through the rows with these keys that still have one of the outcomes.
func (s *Store) pageByKeys(keys []Key, outcomes []string) pager {
	return func(ctx context.Context) ([]StoredRow, bool, error) {
		if len(keys) == 0 {
			return nil, false, nil
		}
		ids := make([]string, min(len(keys), pageSize))
		for i := range ids {
			ids[i] = keys[i].ID
		}
		keys = keys[len(ids):]

		page, err := s.DB.ReadIDs(ctx, ids)
		page = slices.DeleteFunc(page, func(row StoredRow) bool { return !slices.Contains(outcomes, row.Outcome) })
		slices.SortFunc(page, func(a, b StoredRow) int { return compareKeys(a.key(), b.key()) })
		return page, len(keys) > 0, err
	}
}

func (r *StoredRow) key() Key { return Key{r.ID, r.Outcome, r.Created} }

// compareKeys gives the order of a list.
func compareKeys(a, b Key) int {
	return cmp.Or(a.Created.Compare(b.Created), strings.Compare(a.ID, b.ID))
}

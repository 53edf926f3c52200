package sqlstore_test

import (
	"database/sql"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"go.uber.org/goleak"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/pgtest"
	"github.com/payonce/payonce/journal/postgres"
	"github.com/payonce/payonce/journal/sqlite"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A store is a new journal, and an operator's connection to its database.
type store struct {
	payonce.Journal
	db   *sql.DB
	json string // the documented expression for a field of data
}

var stores = map[string]func(testing.TB) store{
	"sqlite": func(t testing.TB) store {
		path := filepath.Join(t.TempDir(), "journal.db")
		j, err := sqlite.Open(t.Context(), path)
		check(t, err)
		t.Cleanup(func() { j.Close() })
		return store{j, operator(t, "sqlite", path), "CAST(data AS TEXT) ->> 'to'"}
	},
	"postgres": func(t testing.TB) store {
		url := pgtest.URL(t)
		j, err := postgres.Open(t.Context(), url)
		check(t, err)
		t.Cleanup(func() { j.Close() })
		return store{j, operator(t, "pgx", url), "convert_from(data, 'UTF8')::json ->> 'to'"}
	},
}

func operator(t testing.TB, driver, source string) *sql.DB {
	db, err := sql.Open(driver, source)
	check(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onEach(t *testing.T, test func(*testing.T, store)) {
	for name, open := range stores {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

// fill adds rows numbered from+1 to to, all created at one instant.
func (s store) fill(t testing.TB, from, to int, outcome payonce.Outcome) {
	const at = "'2001-02-03 04:05:06.000000'"
	_, err := s.db.ExecContext(t.Context(), fmt.Sprintf(`
		WITH RECURSIVE n(i) AS (SELECT %d UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		INSERT INTO payonce_records (id, version, outcome, reference, created_at, updated_at, leased_until, data)
		SELECT CASE i %% 2 WHEN 0 THEN 'a-' ELSE 'B-' END || i, 1, '%s', 'signature-' || i, `+at+`, `+at+`, `+at+`, $1 FROM n`,
		from+1, to, outcome), payload)
	check(t, err)
}

var payload = []byte(`{"history":"` + strings.Repeat("x", 400) + `"}`)

func TestListPagesThroughEqualTimes(t *testing.T) {
	onEach(t, func(t *testing.T, s store) {
		s.fill(t, 0, 450, payonce.Succeeded)
		s.fill(t, 450, 800, payonce.Unknown)
		for _, filter := range []payonce.Filter{{OlderThan: time.Hour}, {ChangedWithin: math.MaxInt64}} {
			count, last := 0, ""
			for row, err := range s.List(t.Context(), filter) {
				check(t, err)
				if row.ID <= last {
					t.Fatalf("%q came after %q", row.ID, last)
				}
				count, last = count+1, row.ID
			}
			if count != 800 {
				t.Errorf("listed %d rows, want 800", count)
			}
		}
	})
}

func TestColumnsArePlain(t *testing.T) {
	onEach(t, func(t *testing.T, s store) {
		check(t, s.Save(t.Context(), payonce.Row{
			ID: "payout-é", Version: 1, Outcome: payonce.NotExecuted, Reference: "5Kd3", Lease: time.Hour, Data: []byte(`{"to":"Ann"}`),
		}))
		var to string
		check(t, s.db.QueryRowContext(t.Context(), "SELECT "+s.json+` FROM payonce_records
			WHERE id = 'payout-é' AND outcome = 'NotExecuted' AND reference = '5Kd3' AND lane IS NULL
			AND created_at = updated_at AND created_at > '2020-01-01' AND leased_until > CURRENT_TIMESTAMP`).Scan(&to))
		if to != "Ann" {
			t.Errorf("read %q from data, want Ann", to)
		}
	})
}

func TestEscapedValuesStayDistinct(t *testing.T) {
	onEach(t, func(t *testing.T, s store) {
		for _, value := range []string{"\xff", `\xff`, `\x5c786666`, `\x`, strings.Repeat("\x00\xfe", 500)} {
			check(t, s.Save(t.Context(), payonce.Row{ID: value, Version: 1, Reference: value}))
			row, err := s.Load(t.Context(), payonce.ByReference, value)
			if err != nil || row.ID != value || row.Reference != value {
				t.Errorf("saved %q, loaded %+v, %v", value, row, err)
			}
		}
	})
}

func TestNonsenseIsRefused(t *testing.T) {
	onEach(t, func(t *testing.T, s store) {
		_, noColumn := s.Load(t.Context(), payonce.ByLane+1, "a")
		for want, err := range map[string]error{
			"no column": noColumn,
			"an ID":     s.Save(t.Context(), payonce.Row{Version: 1}),
			"outcome":   s.Save(t.Context(), payonce.Row{ID: "a", Version: 1, Outcome: payonce.Failed + 1}),
		} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error about %s", err, want)
			}
		}
		for row, err := range s.List(t.Context(), payonce.Filter{}) {
			t.Errorf("listed %+v, %v", row, err)
		}
	})
}

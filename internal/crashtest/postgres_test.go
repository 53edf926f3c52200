//go:build unix

package crashtest

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/pgtest"
	"github.com/payonce/payonce/journal/journaltest"
	"github.com/payonce/payonce/journal/postgres"
	"github.com/payonce/payonce/sandbox"
)

// postgresOpeners are all the ways to open a PostgreSQL journal.
var postgresOpeners = map[string]func(t *testing.T, url string) (*postgres.Journal, error){
	"Open": func(t *testing.T, url string) (*postgres.Journal, error) {
		return postgres.Open(t.Context(), url)
	},
	"OpenExisting": func(t *testing.T, url string) (*postgres.Journal, error) {
		return postgres.OpenExisting(t.Context(), url)
	},
	"OpenPool": func(t *testing.T, url string) (*postgres.Journal, error) {
		pool, err := pgxpool.New(t.Context(), url)
		check(t, err)
		t.Cleanup(pool.Close)
		return postgres.OpenPool(t.Context(), pool)
	},
}

// payAll pays the records 0 to n-1 at once. The ledger must then have one payment for each.
func payAll(t *testing.T, box *sandbox.Sandbox, j payonce.Journal, n int) {
	t.Helper()
	c := newClients(t, box, box, j)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			r := record(strconv.Itoa(i))
			if err := c.pay(t.Context(), trustAPI, r); err != nil {
				t.Error(err)
			}
			wantPayments(t, box, r.SequenceID(), 1)
		})
	}
	wg.Wait()
}

func wantErrorWith(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestStandby(t *testing.T) {
	t.Parallel()
	const records = 20
	const refusal = "is a standby"
	primary := pgtest.NewServer(t)
	j := store{"pgx", primary.URL}.open(t)
	standby := primary.NewStandby(t) // It has the tables, and none of the payments.
	box := sandbox.New(sandbox.NoLimits())
	payAll(t, box, j, records)
	box.Knot.Restart() // From now on, any send pays again.

	for name, open := range postgresOpeners {
		t.Run(name+" refuses it", func(t *testing.T) {
			for _, url := range []string{standby.URL, pgtest.With(t, standby.URL, "target_session_attrs", "standby"), standby.NewPgBouncer(t)} {
				j, err := open(t, url)
				if wantErrorWith(t, err, refusal); err == nil {
					j.Close()
				}
			}
		})

		t.Run(name+" refuses it after reconnecting", func(t *testing.T) {
			// The link plays the part of a DNS name that moves between servers.
			link := filepath.Join(primary.Dir, name)
			check(t, os.Symlink(primary.Dir, link))
			pointAt := func(s *pgtest.Server) { check(t, errors.Join(os.Remove(link), os.Symlink(s.Dir, link))) }
			url := pgtest.With(t, primary.URL, "host", link)
			url = pgtest.With(t, url, "application_name", name)
			j, err := open(t, pgtest.With(t, url, "pool_max_conns", "1"))
			check(t, err)
			defer j.Close()

			pointAt(standby)
			pgtest.Exec(t, primary.URL, "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = '"+name+"'")
			_, _ = j.Load(t.Context(), payonce.ByID, "any") // The pool finds that its connection has ended.

			c := newClients(t, box, box, j)
			for i := range records {
				r := record(strconv.Itoa(i))
				err := c.pay(t.Context(), trustAPI, r)
				if wantErrorWith(t, err, refusal); outcomeOf(err) != payonce.Unknown {
					t.Errorf("a paid record is reported as %v", outcomeOf(err))
				}
				_, err = payonce.Lookup(t.Context(), j, r)
				wantErrorWith(t, err, refusal)
			}
			for _, filter := range []payonce.Filter{{}, {ChangedWithin: time.Hour}, {Prefix: "payout-"}} {
				var listErr error
				for _, listErr = range payonce.List(t.Context(), j, filter) {
					break
				}
				wantErrorWith(t, listErr, refusal)
			}
			_, _, err = j.TryLock(t.Context())
			wantErrorWith(t, err, refusal)

			pointAt(primary)
			payAll(t, box, j, records)
		})
	}

	t.Run("Open picks the primary from several hosts", func(t *testing.T) {
		url := pgtest.With(t, primary.URL, "host", standby.Dir+","+primary.Dir)
		payAll(t, box, store{"pgx", url}.open(t), records)
	})

	t.Run("it is accepted once promoted", func(t *testing.T) {
		standby.Promote(t)
		check(t, store{"pgx", standby.URL}.open(t).Save(t.Context(), payonce.Row{ID: "new", Version: 1}))
	})
}

func TestPgBouncer(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t)
	url := server.NewPgBouncer(t)

	t.Run("contract", func(t *testing.T) {
		check(t, journaltest.TestJournal(t.Context(), store{"pgx", url}.open(t)))
	})

	for name, open := range postgresOpeners {
		t.Run(name, func(t *testing.T) {
			pgtest.Exec(t, server.URL, "DROP TABLE IF EXISTS payonce_records, payonce_format;"+postgres.Schema)
			j, err := open(t, url)
			check(t, err)
			defer j.Close()
			box := sandbox.New(sandbox.NoLimits())
			payAll(t, box, j, 50)
			box.Knot.Restart() // From now on, any send pays again.
			payAll(t, box, j, 50)
		})
	}

	t.Run("search_path in the URL", func(t *testing.T) {
		pgtest.Exec(t, server.URL, "CREATE SCHEMA payouts")
		box := sandbox.New(sandbox.NoLimits())
		payAll(t, box, store{"pgx", pgtest.With(t, url, "search_path", "payouts")}.open(t), 50)
		box.Knot.Restart()
		payAll(t, box, store{"pgx", pgtest.With(t, server.URL, "search_path", "payouts")}.open(t), 50)

		for range 4 { // No server session has kept the setting for its next client.
			if j := (store{"pgx", url}).open(t); !strings.Contains(j.String(), `"public"`) {
				t.Errorf("a URL with no search_path opened the %v", j)
			}
		}
	})

	t.Run("search_path that PgBouncer drops", func(t *testing.T) {
		dropping := server.NewPgBouncer(t, "ignore_startup_parameters = search_path")
		j, err := postgres.Open(t.Context(), pgtest.With(t, dropping, "search_path", "payouts"))
		if wantErrorWith(t, err, "ignore_startup_parameters"); err == nil {
			j.Close()
		}
	})
}

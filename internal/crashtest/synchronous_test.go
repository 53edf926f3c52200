//go:build unix

package crashtest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/pgtest"
	"github.com/payonce/payonce/journal/postgres"
	"github.com/payonce/payonce/sandbox"
)

// A cancellable journal lets a test end the context of the save that is under way.
type cancellable struct {
	payonce.Journal
	ended context.Context
}

func (c cancellable) Save(ctx context.Context, row payonce.Row) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ended, cancel)()
	return c.Journal.Save(ctx, row)
}

// untilEnd calls step every few milliseconds, until the test ends.
func untilEnd(t *testing.T, step func()) {
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for ; t.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
			step()
		}
	}()
}

// The synchronous standby is down, and every wait for it is cut short. The
// standby then takes over, without the saves that the primary has.
func TestCancelledWaitForAStandby(t *testing.T) {
	t.Parallel()
	primary := pgtest.NewServer(t)
	store{"pgx", primary.URL}.open(t)
	standby := primary.NewStandby(t)
	box := sandbox.New(sandbox.NoLimits())
	var records []payonce.Record

	// While the standby is up, saves wait for it and succeed.
	primary.RequireStandby(t)
	check(t, newClients(t, box, box, store{"pgx", primary.URL}.open(t)).pay(t.Context(), trustAPI, record("replicated")))
	wantPayments(t, box, "payout-replicated", 1)
	standby.Crash(t)

	operator, err := pgxpool.New(t.Context(), primary.URL)
	check(t, err)
	defer operator.Close()
	// pay makes one call, while the operator applies an SQL function to each session that waits for the standby.
	pay := func(t *testing.T, j payonce.Journal, function string, onWait func()) error {
		untilEnd(t, func() {
			var waiting bool
			err := operator.QueryRow(t.Context(), "SELECT count("+function+"(pid)) > 0 FROM pg_stat_activity WHERE wait_event = 'SyncRep'").Scan(&waiting)
			if err == nil && waiting {
				onWait()
			}
		})
		r := record(string(rune('a' + len(records))))
		records = append(records, r)
		err := newClients(t, box, box, j).pay(t.Context(), trustAPI, r)
		wantPayments(t, box, r.SequenceID(), 0)
		return err
	}

	for name, url := range map[string]string{
		"directly":             primary.URL,
		"through PgBouncer":    primary.NewPgBouncer(t),
		"with warnings off":    pgtest.With(t, primary.URL, "client_min_messages", "error"),
		"with simple protocol": pgtest.With(t, primary.URL, "default_query_exec_mode", "simple_protocol"),
	} {
		for opener, open := range postgresOpeners {
			t.Run("pg_cancel_backend "+name+" after "+opener, func(t *testing.T) {
				j, err := open(t, url)
				check(t, err)
				defer j.Close()
				wantErrorWith(t, pay(t, j, "pg_cancel_backend", func() {}), "synchronous standby")
			})
		}
	}

	t.Run("pg_terminate_backend", func(t *testing.T) {
		j := store{"pgx", primary.URL}.open(t)
		wantErrorWith(t, pay(t, j, "pg_terminate_backend", func() {}), j.String())
	})

	t.Run("a pool that cancels when the context ends", func(t *testing.T) {
		config, err := pgxpool.ParseConfig(primary.URL)
		check(t, err)
		config.ConnConfig.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
			return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: time.Minute}
		}
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		check(t, err)
		defer pool.Close()
		j, err := postgres.OpenPool(t.Context(), pool)
		check(t, err)
		ended, end := context.WithCancel(t.Context())
		defer end()
		if err := pay(t, cancellable{j, ended}, "abs", end); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want the context's error", err)
		}
	})

	primary.Crash(t)
	standby.Start(t)
	standby.Promote(t)
	box.Knot.Restart() // From now on, any send pays again.
	c := newClients(t, box, box, store{"pgx", standby.URL}.open(t))
	for _, r := range append(records, record("replicated")) {
		check(t, c.pay(t.Context(), trustAPI, r))
		wantPayments(t, box, r.SequenceID(), 1)
	}
}

package postgres

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/pgtest"
	"github.com/payonce/payonce/journal/journaltest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got %v, want an error with %q", err, part)
		}
	}
}

func mustOpen(t *testing.T, url string) *Journal {
	t.Helper()
	j, err := Open(t.Context(), url)
	check(t, err)
	t.Cleanup(func() { j.Close() })
	return j
}

func newPool(t *testing.T, url string, tracer pgx.QueryTracer) *pgxpool.Pool {
	config, err := pgxpool.ParseConfig(url)
	check(t, err)
	config.ConnConfig.Tracer = tracer
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	check(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func onPool(t *testing.T, url string, tracer pgx.QueryTracer) (*Journal, *pgxpool.Pool) {
	pool := newPool(t, url, tracer)
	j, err := OpenPool(t.Context(), pool)
	check(t, err)
	return j, pool
}

func first(id string) payonce.Row { return payonce.Row{ID: id, Version: 1} }

func TestContract(t *testing.T) {
	for key, value := range map[string]string{
		"pool_max_conns":                "8",
		"default_transaction_isolation": "serializable",
		"description_cache_capacity":    "0",
		"default_query_exec_mode":       "simple_protocol", // as behind some poolers
	} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			check(t, journaltest.TestJournal(t.Context(), mustOpen(t, pgtest.With(t, pgtest.URL(t), key, value))))
		})
	}
}

func TestCloseSparesTheCallersPool(t *testing.T) {
	url := pgtest.URL(t)
	j, pool := onPool(t, url, nil)
	check(t, j.Close())
	check(t, pool.Ping(t.Context()))

	own := mustOpen(t, url)
	check(t, own.Close())
	wantError(t, own.Save(t.Context(), first("a")), own.String(), "closed")
}

func TestListHoldsNothing(t *testing.T) {
	j, pool := onPool(t, pgtest.URL(t), nil)
	check(t, errors.Join(j.Save(t.Context(), first("a")), j.Save(t.Context(), first("b"))))
	for _, err := range j.List(t.Context(), payonce.Filter{}) {
		check(t, err)
		if n := pool.Stat().AcquiredConns(); n > 0 {
			t.Errorf("%d connections are in use in the loop's body", n)
		}
	}
}

func TestCommitsAreSynchronous(t *testing.T) {
	for session, want := range map[string]string{"off": "on", "remote_apply": "remote_apply"} {
		url := pgtest.URL(t)
		j, pool := onPool(t, pgtest.With(t, pgtest.With(t, url, "pool_max_conns", "1"), "synchronous_commit", session), nil)
		// A deferred trigger sees the setting that the commit obeys.
		pgtest.Exec(t, url, `CREATE TABLE commits (setting text);
			CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
				$$ BEGIN INSERT INTO commits VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$;
			CREATE CONSTRAINT TRIGGER note AFTER INSERT OR UPDATE ON payonce_records INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()`)
		check(t, j.Save(t.Context(), first("a")))
		check(t, j.Save(t.Context(), payonce.Row{ID: "a", Version: 2}))
		var commits, after string
		check(t, pool.QueryRow(t.Context(), "SELECT string_agg(setting, ' '), current_setting('synchronous_commit') FROM commits").Scan(&commits, &after))
		if commits != want+" "+want || after != session {
			t.Errorf("in a session with %s, commits had %q, and the session then had %s", session, commits, after)
		}
	}
}

// Only a warning from the commit itself fails a save.
func TestOtherNoticesFailNoSave(t *testing.T) {
	for _, mode := range []string{"cache_statement", "simple_protocol"} {
		url := pgtest.URL(t)
		j := mustOpen(t, pgtest.With(t, url, "default_query_exec_mode", mode))
		pgtest.Exec(t, url, `
			CREATE FUNCTION warn() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE WARNING 'audited'; RETURN NULL; END $$;
			CREATE TRIGGER warn AFTER INSERT ON payonce_records FOR EACH ROW EXECUTE FUNCTION warn();
			CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE 'audited'; RETURN NULL; END $$;
			CREATE CONSTRAINT TRIGGER note AFTER INSERT ON payonce_records INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()`)
		check(t, j.Save(t.Context(), first("a")))
	}
}

func TestLeasesUseTheDatabasesClock(t *testing.T) {
	url := pgtest.URL(t)
	// With pg_catalog later in the path, this server is a day ahead of the worker.
	pgtest.Exec(t, url, "CREATE FUNCTION clock_timestamp() RETURNS timestamptz LANGUAGE sql AS $$ SELECT pg_catalog.clock_timestamp() + interval '24 hours' $$")
	ahead := mustOpen(t, pgtest.With(t, url, "search_path", schemaOf(t, url)+",pg_catalog"))
	check(t, ahead.Save(t.Context(), payonce.Row{ID: "a", Version: 1, Lease: time.Hour}))
	row, err := ahead.Load(t.Context(), payonce.ByID, "a")
	check(t, err)
	if row.Lease.Round(time.Hour) != time.Hour || time.Until(row.Created) < 12*time.Hour {
		t.Errorf("got a lease of %v, created %v; want an hour, and tomorrow", row.Lease, row.Created)
	}
}

// statements is a tracer that keeps what was sent.
type statements []pgx.TraceQueryStartData

func (s *statements) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	*s = append(*s, data)
	return ctx
}

func (*statements) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestEachCallIsOneShortStatement(t *testing.T) {
	url := pgtest.URL(t)
	var sent statements
	j, pool := onPool(t, url, &sent)
	pgtest.Exec(t, url, `INSERT INTO payonce_records
		SELECT i, 1, CASE i % 5000 WHEN 0 THEN 'Unknown' ELSE 'Succeeded' END, i, i, clock_timestamp(), now() - (10000 - i) * interval '1 minute', now(), ''
		FROM generate_series(1, 10000) AS i; ANALYZE payonce_records`)

	sent = nil
	check(t, j.Save(t.Context(), first("a")))
	check(t, j.Save(t.Context(), payonce.Row{ID: "a", Version: 2}))
	for by := range payonce.ByLane + 1 {
		_, err := j.Load(t.Context(), by, "77")
		check(t, err)
	}
	for _, outcomes := range [][]payonce.Outcome{{payonce.Unknown, payonce.Pending}, nil} {
		for _, err := range j.List(t.Context(), payonce.Filter{Outcomes: outcomes}) {
			check(t, err)
			break
		}
	}
	if len(sent) != 7 {
		t.Fatalf("7 calls sent %d statements", len(sent))
	}
	// These read keys, and then rows.
	for _, filter := range []payonce.Filter{{ChangedWithin: time.Hour}, {Prefix: "777"}} {
		for _, err := range j.List(t.Context(), filter) {
			check(t, err)
		}
	}
	counts := regexp.MustCompile(`(?:actual rows=|Removed by [\w ]+: )(\d+)`)
	for _, statement := range sent {
		rows, _ := pool.Query(t.Context(), "EXPLAIN (ANALYZE, TIMING OFF) "+statement.SQL, statement.Args...)
		lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
		check(t, err)
		plan := strings.Join(lines, "\n")
		steps := counts.FindAllStringSubmatch(plan, -1)
		most := 0
		for _, step := range steps {
			n, _ := strconv.Atoi(step[1])
			most = max(most, n)
		}
		if len(steps) == 0 || most > 1000 {
			t.Errorf("a step reads %d of 10,000 rows:\n%s", most, plan)
		}
	}
}

// To its clients, a restart is the end of every session.
func TestRecoversFromLostConnections(t *testing.T) {
	url := pgtest.URL(t)
	app := pgtest.Name()
	j := mustOpen(t, pgtest.With(t, url, "application_name", app))
	check(t, j.Save(t.Context(), first("a")))
	pgtest.Exec(t, url, "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = '"+app+"'")

	second := payonce.Row{ID: "a", Version: 2}
	if err := j.Save(t.Context(), second); err != nil { // nil if the pool noticed first
		wantError(t, err, j.String())
		check(t, j.Save(t.Context(), second))
	}
}

func TestContextEndsAWait(t *testing.T) {
	url := pgtest.URL(t)
	j := mustOpen(t, url)
	tx, err := newPool(t, url, nil).Begin(t.Context())
	check(t, err)
	defer func() { check(t, tx.Rollback(t.Context())) }()
	_, err = tx.Exec(t.Context(), "LOCK payonce_records")
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := j.Save(ctx, first("a")); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the context's error", err)
	}
}

func TestReadOnlyServer(t *testing.T) {
	url := pgtest.URL(t)
	mustOpen(t, url)
	j := mustOpen(t, pgtest.With(t, url, "default_transaction_read_only", "on"))
	wantError(t, j.Save(t.Context(), first("a")), j.String(), "read-only")
}

//go:build unix

package crashtest

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	driver "modernc.org/sqlite"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/pgtest"
	"github.com/payonce/payonce/journal/postgres"
	"github.com/payonce/payonce/sandbox"
)

// A fault breaks an open journal, and returns what mends it.
type fault struct {
	name, says string
	strike     func(*testing.T) (mend func())
}

// A victim is an open journal, and all that can befall it.
type victim struct {
	store
	journal  journal
	password string // empty if it has none
	faults   []fault
}

func TestJournalFaults(t *testing.T) {
	t.Parallel()
	victims := map[string]func(*testing.T) victim{"sqlite": sqliteVictim, "postgres": postgresVictim}
	together(t, victims, func(t *testing.T, create func(*testing.T) victim) {
		v := create(t)
		box := sandbox.New(sandbox.NoLimits())
		for _, f := range v.faults {
			for _, way := range []string{trustAPI, solanaRPC, finrock} {
				if !t.Run(f.name+"/"+way, func(t *testing.T) { v.suffer(t, f, box, way) }) {
					return // the journal may still be broken
				}
			}
		}
	})
}

// suffer breaks the journal just after a payment, and keeps it broken for more calls.
func (v victim) suffer(t *testing.T, f fault, box *sandbox.Sandbox, way string) {
	paid, unsent := record(f.name+"-"+way+"-paid"), record(f.name+"-"+way+"-unsent")
	before := len(sends(box))
	var mend func()
	c := newClients(t, box, roundTripper(func(req *http.Request) (*http.Response, error) {
		resp, err := box.RoundTrip(req)
		if mend == nil && len(sends(box)) > before {
			mend = f.strike(t)
		}
		return resp, err
	}), v.journal)

	err := c.pay(t.Context(), way, paid)
	wantPayments(t, box, paid.SequenceID(), 1)
	v.wantFault(t, err, f.says)
	if errors.Is(err, payonce.ErrNotExecuted) {
		t.Errorf("after the payment, got %v", err)
	}
	v.wantFault(t, c.pay(t.Context(), way, unsent), f.says)
	if n := len(sends(box)) - before; n != 1 {
		t.Fatalf("%d sends, want none but the one before the fault", n)
	}

	mend()
	v.exec(t, "UPDATE payonce_records SET leased_until = updated_at") // rather than wait a minute
	if way == trustAPI {
		// This send is in doubt, and the claim that would cover the next one cannot be saved.
		mend = f.strike(t)
		if err := c.pay(t.Context(), way, paid); !errors.Is(err, payonce.ErrOutcomeUnknown) || len(sends(box)) != before+1 {
			t.Errorf("resuming during the fault made %d sends, and got %v", len(sends(box))-before-1, err)
		}
		mend()
	}
	for _, r := range []payonce.Record{paid, unsent} {
		check(t, c.pay(t.Context(), way, r))
		wantPayments(t, box, r.SequenceID(), 1)
		if e, err := payonce.Lookup(t.Context(), v.journal, r); err != nil || e.Outcome != payonce.Succeeded {
			t.Errorf("once mended, the journal has %+v, %v", e, err)
		}
	}
}

func (v victim) wantFault(t *testing.T, err error, says string) {
	t.Helper()
	e, ok := errors.AsType[*payonce.Error](err)
	if !ok || !e.Retryable || !strings.Contains(e.Error(), v.journal.String()) || !strings.Contains(e.Error(), says) {
		t.Fatalf("got %v, want a retryable error that names %s and says %q", err, v.journal, says)
	}
	for cause := err; cause != nil && v.password != ""; cause = errors.Unwrap(cause) {
		if text := fmt.Sprintf("%v %+v %#v", cause, cause, cause); strings.Contains(text, v.password) {
			t.Errorf("the password shows in %s", text)
		}
	}
}

func sqliteVictim(t *testing.T) victim {
	s := stores["sqlite"](t)
	// Only a pragma on the journal's own connections makes it read-only or full, even for root.
	var connections []driver.ExecQuerierContext
	watched.Store(s.Source, func(conn driver.ExecQuerierContext) { connections = append(connections, conn) })
	j := s.open(t)
	watched.Delete(s.Source)
	pragma := func(t *testing.T, setting string) {
		for _, conn := range connections {
			_, err := conn.ExecContext(t.Context(), "PRAGMA "+setting, nil)
			check(t, err)
		}
	}
	// A commit makes the journal drop its cache, and the checkpoint leaves all in one file.
	const flush = "PRAGMA application_id = 0x70617931; PRAGMA wal_checkpoint(TRUNCATE)"

	return victim{store: s, journal: j, faults: []fault{
		{"unreachable", "no such file", func(t *testing.T) func() {
			dir := filepath.Dir(s.Source)
			check(t, os.Rename(dir, dir+".away"))
			return func() { check(t, os.Rename(dir+".away", dir)) }
		}},
		{"read-only", "readonly", func(t *testing.T) func() {
			pragma(t, "query_only = ON")
			return func() { pragma(t, "query_only = OFF") }
		}},
		{"full", "full", func(t *testing.T) func() {
			s.exec(t, `CREATE TABLE IF NOT EXISTS ballast (b); -- so that every save needs new pages
				CREATE TRIGGER a AFTER INSERT ON payonce_records BEGIN INSERT INTO ballast VALUES (zeroblob(1e6)); END;
				CREATE TRIGGER b AFTER UPDATE ON payonce_records BEGIN INSERT INTO ballast VALUES (zeroblob(1e6)); END`)
			pragma(t, "max_page_count = 1")
			return func() {
				pragma(t, "max_page_count = 1000000")
				s.exec(t, "DROP TRIGGER a; DROP TRIGGER b")
			}
		}},
		{"corrupt", "malformed", func(t *testing.T) func() {
			s.exec(t, flush)
			restore := garble(t, s.Source, 4096)
			return func() { restore(); s.exec(t, flush) }
		}},
	}}
}

// watched maps a file's path to a function that is shown each new connection to it.
var watched sync.Map

func init() {
	driver.RegisterConnectionHook(func(conn driver.ExecQuerierContext, uri string) error {
		path, _, _ := strings.Cut(strings.TrimPrefix(uri, "file://"), "?")
		if show, ok := watched.Load(path); ok && strings.Contains(uri, "mode=rw") {
			show.(func(driver.ExecQuerierContext))(conn)
		}
		return nil
	})
}

// garble overwrites a file from an offset on, and returns what restores it.
func garble(t *testing.T, path string, from int) func() {
	sound, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, slices.Concat(sound[:from], bytes.Repeat([]byte{0xaa}, len(sound)-from)), 0o600))
	return func() { check(t, os.WriteFile(path, sound, 0o600)) }
}

func postgresVictim(t *testing.T) victim {
	server := pgtest.NewServer(t)
	admin := store{"pgx", pgtest.With(t, server.URL, "synchronous_commit", "on")}
	const password = "a-service-s-own-password"
	admin.exec(t, "CREATE ROLE service LOGIN PASSWORD '"+password+"'; GRANT CREATE ON SCHEMA public TO service")
	pool, err := pgxpool.New(t.Context(), strings.Replace(server.URL, "payonce:"+server.Password, "service:"+password, 1))
	check(t, err)
	t.Cleanup(pool.Close)
	j, err := postgres.OpenPool(t.Context(), pool)
	check(t, err)
	var index string
	check(t, pool.QueryRow(t.Context(), "SELECT pg_relation_filepath('payonce_records_pkey')").Scan(&index))

	// Sessions start afresh after each change, so that the error is the fault's own.
	change := func(do, undo string) func(*testing.T) func() {
		return func(t *testing.T) func() {
			run := func(sql string) { admin.exec(t, sql); pool.Reset() }
			run(do)
			return func() { run(undo) }
		}
	}
	crash := func(t *testing.T) { pool.Reset(); server.Crash(t) }

	return victim{admin, j, password, []fault{
		{"unreachable", "failed to connect", func(t *testing.T) func() {
			crash(t)
			return func() { server.Start(t) }
		}},
		{"locked-out", "password authentication failed",
			change("ALTER ROLE service PASSWORD 'rotated'", "ALTER ROLE service PASSWORD '"+password+"'")},
		{"read-only", "read-only",
			change("ALTER ROLE service SET default_transaction_read_only = on", "ALTER ROLE service RESET ALL")},
		{"full", "No space left", change(`
			CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS
				$$ BEGIN RAISE disk_full USING MESSAGE = 'could not extend file: No space left on device'; END $$;
			CREATE TRIGGER no_space BEFORE INSERT OR UPDATE ON payonce_records EXECUTE FUNCTION no_space()`,
			"DROP FUNCTION no_space CASCADE")},
		{"corrupt", "invalid page", func(t *testing.T) func() {
			admin.exec(t, "CHECKPOINT") // or recovery would mend the pages
			crash(t)
			restore := garble(t, filepath.Join(server.Data, index), 0)
			server.Start(t)
			return func() { crash(t); restore(); server.Start(t) }
		}},
	}}
}

// An entry that cannot be read must not pass for one that was never sent.
func TestCorruptEntry(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, s store) {
		j, box := s.open(t), sandbox.New(sandbox.NoLimits())
		c := newClients(t, box, box, j)
		for name, damage := range map[string]struct {
			column string
			value  any
		}{
			"cut":    {"data", []byte(`{"format":1,"provider":"Kn`)},
			"empty":  {"data", []byte(`{}`)},
			"newer":  {"data", []byte(`{"format":1000}`)},
			"edited": {"outcome", "NotExecuted"},
		} {
			r := record(name)
			check(t, c.pay(t.Context(), trustAPI, r))
			s.exec(t, "UPDATE payonce_records SET "+damage.column+" = $1 WHERE id = $2", damage.value, r.SequenceID())
			box.Knot.Restart() // from now on, any send pays again

			err := c.pay(t.Context(), trustAPI, r)
			wantPayments(t, box, r.SequenceID(), 1)
			if e, ok := errors.AsType[*payonce.Error](err); !ok || e.Outcome != payonce.Unknown || e.Retryable {
				t.Errorf("%s: got %v, want Unknown, for a person", name, err)
			} else if !strings.Contains(e.Error(), j.String()) {
				t.Errorf("%s: got %v, which does not name %s", name, err, j)
			}
		}
	})
}

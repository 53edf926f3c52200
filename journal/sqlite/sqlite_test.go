package sqlite

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal/internal/sqlstore"
	"github.com/payonce/payonce/journal/journaltest"
)

func TestMain(m *testing.M) {
	if os.Getenv(childEnv) == "" {
		goleak.VerifyTestMain(m)
	} else if err := child(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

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

func wantRow(t *testing.T, j *Journal, id string) {
	t.Helper()
	if _, err := j.Load(t.Context(), payonce.ByID, id); err != nil {
		t.Errorf("loading %q: %v", id, err)
	}
}

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "journal.db") }

func mustOpen(t *testing.T, path string) *Journal {
	t.Helper()
	j, err := Open(t.Context(), path)
	check(t, err)
	t.Cleanup(func() { j.Close() })
	return j
}

func first(id string) payonce.Row { return payonce.Row{ID: id, Version: 1} }

// twoHandles spreads saves over two handles, which share no queue.
type twoHandles struct {
	*Journal
	other *Journal
}

func (h twoHandles) Save(ctx context.Context, row payonce.Row) error {
	if bytes.ContainsAny(row.Data, "357") {
		return h.other.Save(ctx, row)
	}
	return h.Journal.Save(ctx, row)
}

func TestContract(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	check(t, journaltest.TestJournal(t.Context(), twoHandles{mustOpen(t, path), mustOpen(t, path)}))
}

func TestLeasesFollowFakeTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := mustOpen(t, newPath(t))
		check(t, j.Save(t.Context(), payonce.Row{ID: "a", Version: 1, Lease: 3 * time.Hour}))
		time.Sleep(time.Hour)
		if row, err := j.Load(t.Context(), payonce.ByID, "a"); err != nil || row.Lease != 2*time.Hour {
			t.Errorf("got a lease of %v, %v; want 2h", row.Lease, err)
		}
	})
}

func TestEveryConnectionSyncs(t *testing.T) {
	j := mustOpen(t, newPath(t))
	j.db.writer.SetMaxIdleConns(0) // a new connection, not the one that Open set up
	var mode string
	var synchronous int
	check(t, j.db.writer.QueryRowContext(t.Context(), "SELECT * FROM pragma_journal_mode, pragma_synchronous").Scan(&mode, &synchronous))
	if mode != "wal" || synchronous < 2 {
		t.Errorf("journal_mode is %s and synchronous %d, want wal and at least FULL (2)", mode, synchronous)
	}
}

// Each save starts the log afresh, so the log shows what the last save did.
func TestSaveIsOneCommit(t *testing.T) {
	path := newPath(t)
	j := mustOpen(t, path)
	for version := range int64(5) {
		check(t, j.Save(t.Context(), payonce.Row{ID: "a", Version: version + 1, Lane: "l"}))
		wantRow(t, j, "a")
		log, err := os.ReadFile(path + "-wal")
		check(t, err)
		salt := log[16:24] // Frames with another salt are left over from earlier saves.
		commits := 0
		for frame := range slices.Chunk(log[32:], 24+4096) {
			if bytes.Equal(frame[8:16], salt) && binary.BigEndian.Uint32(frame[4:]) != 0 { // Only a commit's frame holds a size.
				commits++
			}
		}
		if commits != 1 {
			t.Errorf("a save and a load made %d commits", commits)
		}
	}
}

// planner is a DB that keeps SQLite's plan for each read.
type planner struct {
	*database
	t     *testing.T
	plans []string
}

func (p *planner) Read(ctx context.Context, from string, args ...any) ([]sqlstore.StoredRow, error) {
	rows, err := p.readers.QueryContext(ctx, "EXPLAIN QUERY PLAN SELECT "+sqlstore.Columns+" FROM "+from, args...)
	check(p.t, err)
	defer rows.Close()
	var plan, step string
	for rows.Next() {
		check(p.t, rows.Scan(new(int), new(int), new(int), &step))
		plan += step + "\n"
	}
	p.plans = append(p.plans, plan)
	return nil, rows.Err()
}

func (p *planner) ReadKeys(ctx context.Context, from string, args ...any) ([]sqlstore.Key, error) {
	_, err := p.Read(ctx, from, args...)
	return nil, err
}

func TestReadsUseIndexes(t *testing.T) {
	j := mustOpen(t, newPath(t))
	p := &planner{database: j.db, t: t}
	j.store.DB = p
	for by := range payonce.ByLane + 1 {
		_, _ = j.Load(t.Context(), by, "a")
	}
	for _, filter := range []payonce.Filter{{}, {ChangedWithin: time.Minute, Prefix: "a"}, {Prefix: "a"}} {
		for _, err := range j.List(t.Context(), filter) {
			check(t, err)
		}
	}
	_, _ = p.Read(t.Context(), rowsByID, "[]")
	wants := []string{"(id=?)", "(reference=?)", "(lane=?)", "(outcome=? AND (created_at,id)>(?,?))", "(updated_at>?)", "(id>? AND id<?)", "(id=?)"}
	if len(p.plans) != len(wants) {
		t.Fatalf("%d calls made %d reads", len(wants), len(p.plans))
	}
	for i, plan := range p.plans {
		if !strings.Contains(plan, wants[i]) || strings.Contains(plan, "SCAN payonce_records") {
			t.Errorf("want a search by %s, got:\n%s", wants[i], plan)
		}
	}
}

func TestListHoldsNothing(t *testing.T) {
	j := mustOpen(t, newPath(t))
	check(t, errors.Join(j.Save(t.Context(), first("a")), j.Save(t.Context(), first("b"))))
	for _, err := range j.List(t.Context(), payonce.Filter{}) {
		check(t, err)
		if n := j.db.readers.Stats().InUse; n > 0 {
			t.Errorf("%d connections are in use in the loop's body", n)
		}
	}
}

// lock takes the write lock as another process would, and returns its release.
func lock(t *testing.T, path string) func() {
	db := runSQL(t, path+"?_txlock=immediate", "SELECT 1")
	tx, err := db.BeginTx(t.Context(), nil)
	check(t, err)
	return func() { check(t, tx.Rollback()) }
}

func TestTransactionsStartWithTheWriteLock(t *testing.T) {
	path := newPath(t)
	j, other := mustOpen(t, path), mustOpen(t, path)
	check(t, j.db.transact(t.Context(), func(*sql.Tx) error {
		_, err := other.db.writer.ExecContext(t.Context(), "DELETE FROM payonce_records")
		wantError(t, err, "SQLITE_BUSY")
		return nil
	}))
}

func TestWritersWaitInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		j := mustOpen(t, path)
		unlock := lock(t, path)
		var wg sync.WaitGroup
		for version := range int64(100) { // each is stale unless the one before it came first
			wg.Go(func() {
				if err := j.Save(t.Context(), payonce.Row{ID: "a", Version: version + 1, Lease: time.Second}); err != nil {
					t.Error(err)
				}
			})
			synctest.Wait()
		}
		time.Sleep(2 * time.Second)
		unlock()
		wg.Wait()
		if row, err := j.Load(t.Context(), payonce.ByID, "a"); err != nil || row.Lease != time.Second {
			t.Errorf("got a lease of %v, %v; want all of it", row.Lease, err)
		}
	})
}

func TestContextEndsAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		j := mustOpen(t, path)
		check(t, j.Save(t.Context(), first("a")))
		unlock := lock(t, path)
		var wg sync.WaitGroup
		// The first waits for the lock, and the second behind the first.
		for _, timeout := range []time.Duration{time.Second, time.Second / 10} {
			wg.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				defer cancel()
				start := time.Now()
				if err := j.Save(ctx, first("b")); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) > timeout+busyPollInterval {
					t.Errorf("with a timeout of %v, got %v after %v", timeout, err, time.Since(start))
				}
			})
			synctest.Wait()
		}
		wantRow(t, mustOpen(t, path), "a") // neither opening nor reading waits
		wg.Wait()
		unlock()
		check(t, j.Save(t.Context(), first("b")))
	})
}

func TestFaultsNameTheJournal(t *testing.T) {
	pragma := func(setting string) func(*Journal) error {
		return func(j *Journal) error {
			_, err := j.db.writer.ExecContext(t.Context(), "PRAGMA "+setting)
			return err
		}
	}
	for want, fault := range map[string]func(*Journal) error{
		"readonly":     pragma("query_only = ON"),
		"full":         pragma("max_page_count = 1"),
		"closed":       (*Journal).Close,
		"no such file": func(j *Journal) error { return os.Remove(j.db.path) },
		"replaced": func(j *Journal) error {
			return errors.Join(os.Rename(j.db.path, j.db.path+".old"), os.WriteFile(j.db.path, nil, 0o600))
		},
	} {
		j := mustOpen(t, newPath(t))
		check(t, fault(j))
		wantError(t, j.Save(t.Context(), payonce.Row{ID: "a", Version: 1, Data: make([]byte, 1<<16)}), j.db.path, want)
	}
}

func TestReplacedFileIsNeverNotFound(t *testing.T) {
	path := filepath.Join(t.TempDir(), "live", "journal.db")
	check(t, os.Mkdir(filepath.Dir(path), 0o700))
	old := mustOpen(t, path)
	check(t, errors.Join(os.Rename(filepath.Dir(path), filepath.Dir(path)+".old"), os.Mkdir(filepath.Dir(path), 0o700)))
	check(t, mustOpen(t, path).Save(t.Context(), first("a")))
	_, err := old.Load(t.Context(), payonce.ByID, "a")
	wantError(t, err, path, "replaced")
}

func TestCorruptionIsNeverNotFound(t *testing.T) {
	path := newPath(t)
	j := mustOpen(t, path)
	check(t, errors.Join(j.Save(t.Context(), first("a")), j.Close()))
	sound, err := os.ReadFile(path)
	check(t, err)
	for _, damaged := range [][]byte{
		sound[:4096],
		append(sound[:4096:4096], make([]byte, len(sound)-4096)...),
		append(sound[:4096:4096], append(bytes.Repeat([]byte{0xaa}, 4096), sound[8192:]...)...),
	} {
		check(t, os.WriteFile(path, damaged, 0o600))
		j, err := Open(t.Context(), path)
		if err == nil {
			_, err = j.Load(t.Context(), payonce.ByID, "a")
			j.Close()
		}
		wantError(t, err, path, "malformed")
	}
}

func TestTheLockIsLostWithItsFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		locked, release, err := mustOpen(t, path).TryLock(t.Context())
		check(t, err)
		defer release()
		time.Sleep(time.Minute)
		check(t, locked.Err())
		check(t, os.Remove(path+"-lock"))
		time.Sleep(time.Second)
		wantError(t, context.Cause(locked), "the lock was lost")
	})
}

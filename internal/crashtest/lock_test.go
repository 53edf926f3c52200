//go:build unix

package crashtest

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/payonce/payonce/internal/pgtest"
	"github.com/payonce/payonce/journal/postgres"
	"github.com/payonce/payonce/journal/sqlite"
	"github.com/payonce/payonce/sandbox"
)

// lockEnv makes the test binary a process that tries to lock the store in it.
const lockEnv = "PAYONCE_CRASHTEST_LOCK"

// holdLock is that process. It prints whether it got the lock, and keeps it until its input ends.
func holdLock(encoded string) error {
	var s store
	if err := json.Unmarshal([]byte(encoded), &s); err != nil {
		return err
	}
	j, err := s.dial(context.Background())
	if err != nil {
		return err
	}
	defer j.Close()
	_, _, err = j.TryLock(context.Background()) // It leaves the release to its exit.
	if errors.Is(err, sqlite.ErrLocked) {
		fmt.Println("refused")
		return nil
	}
	if err != nil {
		return err
	}
	runtime.GC()
	fmt.Println("locked")
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// A locker is a process that runs holdLock.
type locker struct {
	*os.Process
	output *bufio.Reader
}

func startLocker(t *testing.T, s store) locker {
	encoded, err := json.Marshal(s)
	check(t, err)
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), lockEnv+"="+string(encoded), "GORACE=atexit_sleep_ms=0")
	cmd.Stderr = t.Output()
	_, err = cmd.StdinPipe()
	check(t, err)
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The test's context has killed it.
	return locker{cmd.Process, bufio.NewReader(stdout)}
}

func (l locker) gotLock(t *testing.T) bool {
	line, err := l.output.ReadString('\n')
	check(t, err)
	return line == "locked\n"
}

func mustLock(t *testing.T, j journal) (locked context.Context, release func()) {
	t.Helper()
	locked, release, err := j.TryLock(t.Context())
	check(t, err)
	t.Cleanup(release)
	return locked, release
}

func wantLocked(t *testing.T, j journal) {
	t.Helper()
	_, release, err := j.TryLock(t.Context())
	if err == nil {
		release()
	}
	if !errors.Is(err, sqlite.ErrLocked) || !errors.Is(err, postgres.ErrLocked) || !strings.Contains(err.Error(), j.String()) {
		t.Errorf("got %v, want ErrLocked, with the journal's name", err)
	}
}

func TestLock(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T) store{
		"sqlite": stores["sqlite"],
		"postgres with one connection": func(t *testing.T) store {
			return store{"pgx", pgtest.With(t, pgtest.URL(t), "pool_max_conns", "1")}
		},
		"pgbouncer": func(t *testing.T) store { return store{"pgx", pgtest.NewServer(t).NewPgBouncer(t)} },
	}, func(t *testing.T, create func(*testing.T) store) {
		s := create(t)
		j := s.open(t)

		var racers, winners []locker
		for range workers {
			racers = append(racers, startLocker(t, s))
		}
		for _, l := range racers {
			if l.gotLock(t) {
				winners = append(winners, l)
			}
		}
		if len(winners) != 1 {
			t.Fatalf("%d processes got the lock", len(winners))
		}
		wantLocked(t, j)

		check(t, winners[0].Kill())
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		locked, release, err := j.TryLock(ctx)
		for errors.Is(err, sqlite.ErrLocked) { // A kill takes a moment.
			time.Sleep(10 * time.Millisecond)
			locked, release, err = j.TryLock(ctx)
		}
		check(t, err)
		defer release()

		payAll(t, sandbox.New(sandbox.NoLimits()), j, 10)
		wantLocked(t, j)
		check(t, locked.Err())

		// An interrupted job keeps the lock while its last payments finish.
		cancel()
		if startLocker(t, s).gotLock(t) || locked.Err() == nil {
			t.Error("the end of a context must end the job, and not the lock")
		}
		release()
		if !startLocker(t, s).gotLock(t) {
			t.Error("the lock was not released")
		}
	})
}

func TestEachJournalHasItsOwnLock(t *testing.T) {
	t.Parallel()
	together(t, stores, func(t *testing.T, create func(*testing.T) store) {
		mustLock(t, create(t).open(t))
		mustLock(t, create(t).open(t))
	})
}

func TestLockFollowsALink(t *testing.T) {
	t.Parallel()
	s, link := stores["sqlite"](t), filepath.Join(t.TempDir(), "link.db")
	mustLock(t, s.open(t))
	check(t, os.Symlink(s.Source, link))
	if startLocker(t, store{"sqlite", link}).gotLock(t) {
		t.Error("a link to the journal has a lock of its own")
	}
}

// These timeouts run on the servers' clocks, so the test must really wait.
func TestLockOutlastsIdleTimeouts(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"the server's, while the process is suspended": func(t *testing.T) {
			url := pgtest.URL(t)
			j := store{"pgx", url}.open(t)
			holder := startLocker(t, store{"pgx", pgtest.With(t, url, "idle_in_transaction_session_timeout", "2s")})
			if !holder.gotLock(t) {
				t.Fatal("the lock was taken")
			}
			check(t, holder.Signal(syscall.SIGSTOP))
			time.Sleep(3 * time.Second)
			wantLocked(t, j)
		},
		"PgBouncer's": func(t *testing.T) {
			j := store{"pgx", pgtest.NewServer(t).NewPgBouncer(t, "idle_transaction_timeout = 4")}.open(t)
			locked, _ := mustLock(t, j)
			time.Sleep(5 * time.Second)
			wantLocked(t, j)
			check(t, locked.Err())
		},
	}, func(t *testing.T, test func(*testing.T)) { test(t) })
}

func TestLostLockEndsTheJob(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t)
	locked, _ := mustLock(t, store{"pgx", pgtest.With(t, server.URL, "default_transaction_isolation", "serializable")}.open(t))

	operator, err := pgx.Connect(t.Context(), server.URL)
	check(t, err)
	defer operator.Close(t.Context())
	var holdsBackVacuum bool
	check(t, operator.QueryRow(t.Context(), `SELECT state = 'idle in transaction' AND backend_xmin IS NOT NULL, pg_terminate_backend(pid)
		FROM pg_stat_activity WHERE pid = (SELECT pid FROM pg_locks WHERE locktype = 'advisory')`).Scan(&holdsBackVacuum, nil))
	if holdsBackVacuum {
		t.Error("the lock's transaction keeps a snapshot")
	}

	select {
	case <-locked.Done():
		wantErrorWith(t, context.Cause(locked), "the lock was lost")
	case <-time.After(time.Minute):
		t.Error("the job was not told")
	}
}

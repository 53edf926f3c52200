//go:build unix

package crashtest

import (
	"bytes"
	"database/sql"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// The workers are killed, and somebody moves the journal without its -wal file.
func TestOnlyTheMainFileSurvives(t *testing.T) {
	t.Parallel()
	const records = 30
	for name, processes := range map[string]int{"one process": 1, "several processes": workers} {
		t.Run(name, func(t *testing.T) {
			s := stores["sqlite"](t)
			box := sandbox.New(sandbox.NoLimits())
			f := newFleet(t, box, job{Store: s, Records: records, Recipients: records, AtOnce: 4, StayAlive: true})
			paid := make(chan struct{}, processes*records)
			f.onReport = func(r report) {
				if r.Outcome == payonce.Succeeded {
					paid <- struct{}{}
				}
			}
			var running []*process
			for range processes {
				running = append(running, f.start())
			}
			for range processes * records {
				await(t, paid, running[0].exited)
			}
			for _, p := range running {
				if p.kill(); !p.killed {
					t.Fatal("a worker ended before it was killed")
				}
			}

			survivor := filepath.Join(t.TempDir(), "journal.db")
			check(t, os.Rename(s.Source, survivor))
			box.Knot.Restart() // From now on, any send pays again.
			knot := f.client(store{"sqlite", survivor}.open(t), box, 1)
			for n := range records {
				_, err := knot.Transfer(t.Context(), f.job.payout(n))
				check(t, err)
			}
			if got := len(box.Payments()); got != records {
				t.Errorf("the ledger has %d payments for %d records", got, records)
			}
		})
	}
}

func TestOpenReaderStopsNoPayout(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const records = 20
		s := stores["sqlite"](t)
		j := s.open(t)
		db, err := sql.Open(s.Driver, s.Source)
		check(t, err)
		defer db.Close()
		backup, err := db.BeginTx(t.Context(), nil)
		check(t, err)
		defer func() { check(t, backup.Rollback()) }()
		check(t, backup.QueryRowContext(t.Context(), "SELECT count(*) FROM payonce_records").Scan(new(int)))

		box := sandbox.New(sandbox.NoLimits())
		payAll(t, box, j, records)

		// The worker is killed while the reader is still open.
		survivor := stores["sqlite"](t)
		copyFile(t, s.Source, survivor.Source)
		copyFile(t, s.Source+"-wal", survivor.Source+"-wal")
		box.Knot.Restart() // From now on, any send pays again.
		payAll(t, box, survivor.open(t), records)
	})
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return content
}

func copyFile(t *testing.T, from, to string) {
	t.Helper()
	check(t, os.WriteFile(to, readFile(t, from), 0o600))
}

var staleLogRuns = flag.Int("stale-log-runs", 2, "how often TestStaleLog plays each of its cases")

// TestStaleLog kills workers at random moments, and leaves a log beside a main file that is in another state.
func TestStaleLog(t *testing.T) {
	t.Parallel()
	// Each case returns the records that the main file has as paid.
	for name, play := range map[string]func(*staleLogRun) []report{
		"a backup is restored beside it": func(r *staleLogRun) []report {
			paid := r.payUntilKilled(r.journal)
			backup := filepath.Join(r.t.TempDir(), "backup.db")
			r.journal.exec(r.t, "VACUUM INTO $1", backup)
			r.payUntilKilled(r.journal)
			copyFile(r.t, backup, r.journal.Source)
			return paid
		},
		"it comes back after another worker has run": func(r *staleLogRun) []report {
			paid := r.payUntilKilled(r.journal)
			elsewhere := stores["sqlite"](r.t)
			copyFile(r.t, r.journal.Source, elsewhere.Source)
			j, err := elsewhere.dial(r.t.Context())
			if err != nil {
				wantErrorWith(r.t, err, "put back its -wal file") // The kill tore the file, so no other worker can run.
				return paid
			}
			check(r.t, j.Close())
			paid = append(paid, r.payUntilKilled(elsewhere)...)
			copyFile(r.t, elsewhere.Source, r.journal.Source)
			return paid
		},
	} {
		t.Run(name, func(t *testing.T) {
			for range *staleLogRuns {
				t.Run("", func(t *testing.T) {
					r := &staleLogRun{t: t, box: sandbox.New(sandbox.NoLimits()), journal: stores["sqlite"](t)}
					r.recover(play(r))
				})
			}
		})
	}
}

type staleLogRun struct {
	t       *testing.T
	box     *sandbox.Sandbox
	journal store
	fleet   *fleet
}

// payUntilKilled runs a worker, and returns the payments of which it was told.
func (r *staleLogRun) payUntilKilled(s store) (paid []report) {
	const records = 100_000 // So many that the workers seldom pick the same one.
	r.fleet = newFleet(r.t, r.box, job{Store: s, Records: records, Recipients: records, AtOnce: 4})
	enough, wanted := make(chan struct{}), 1+rand.N(60)
	r.fleet.onReport = func(got report) {
		if got.Outcome != payonce.Succeeded {
			return
		}
		if paid = append(paid, got); len(paid) == wanted {
			close(enough)
		}
	}
	worker := r.fleet.start()
	await(r.t, enough, worker.exited)
	time.Sleep(rand.N(5 * time.Millisecond))
	worker.kill()
	return paid
}

// recover opens the journal as an operator would, and runs the paid records' jobs again.
func (r *staleLogRun) recover(paid []report) {
	t, path := r.t, r.journal.Source
	file, log := readFile(t, path), readFile(t, path+"-wal")
	j, err := r.journal.dial(t.Context())
	if err != nil {
		t.Log("refused")
		wantErrorWith(t, err, "does not belong to this file")
		if !bytes.Equal(file, readFile(t, path)) || !bytes.Equal(log, readFile(t, path+"-wal")) {
			t.Fatal("damaged: the refusal changed the file or its log")
		}
		check(t, errors.Join(os.Remove(path+"-wal"), os.Remove(path+"-shm")))
		if j, err = r.journal.dial(t.Context()); err != nil {
			t.Log("torn")
			wantErrorWith(t, err, "may lack paid records") // The last kill tore the file, and its own log is lost.
			return
		}
	}

	forgetful := sandbox.New(sandbox.NoLimits())
	knot := r.fleet.client(j, forgetful, 1)
	for _, p := range paid {
		n, err := strconv.Atoi(strings.TrimPrefix(p.ID, "payout-"))
		check(t, err)
		_, _ = knot.Transfer(t.Context(), r.fleet.job.payout(n)) // The ledger tells.
	}
	if n := len(forgetful.Payments()); n > 0 {
		t.Errorf("paid twice: %d of %d records", n, len(paid))
	}
	if err := j.Save(t.Context(), payonce.Row{ID: "new", Version: 1}); err != nil {
		t.Errorf("damaged: %v", err)
	}
	check(t, j.Close())
	if j, err = r.journal.dial(t.Context()); err != nil {
		t.Fatalf("damaged: %v", err)
	}
	check(t, j.Close())
}

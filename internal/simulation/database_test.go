package simulation

import (
	"context"
	"encoding/json"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/payonce/payonce"
)

// A database is the journal that all workers share. It logs its writes, so that it can go back to an earlier state.
type database struct {
	mu     sync.Mutex
	rows   *payonce.MemoryJournal
	log    []*write
	latest map[string]*write // by the row's id
}

// A write is one version of a row.
type write struct {
	row  payonce.Row
	time time.Time
	// basis is the version that the writer had seen. After a rollback, that
	// can be another one than it replaced, with the same number.
	basis *write
}

func newDatabase() *database {
	return &database{rows: payonce.NewMemoryJournal(), latest: map[string]*write{}}
}

func (db *database) Load(ctx context.Context, by payonce.Column, value string) (payonce.Row, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	row, err := db.rows.Load(ctx, by, value)
	if r := reportOf(ctx); r != nil && by == payonce.ByID {
		r.seen[value] = db.latest[value]
	} else if r != nil && by == payonce.ByLane {
		r.seen[row.ID] = db.latest[row.ID]
	}
	return row, err
}

func (db *database) Save(ctx context.Context, row payonce.Row) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if err := db.rows.Save(ctx, row); err != nil {
		return err
	}
	r := reportOf(ctx)
	saved := &write{row: row, time: time.Now(), basis: r.seen[row.ID]}
	db.log = append(db.log, saved)
	db.latest[row.ID] = saved
	r.seen[row.ID] = saved
	return nil
}

func (db *database) List(ctx context.Context, filter payonce.Filter) iter.Seq2[payonce.Row, error] {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.rows.List(ctx, filter)
}

// restore drops every write from the given time on.
func (db *database) restore(ctx context.Context, backup time.Time) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.log = slices.DeleteFunc(db.log, func(w *write) bool { return !w.time.Before(backup) })
	db.rows = payonce.NewMemoryJournal()
	clear(db.latest)
	for _, w := range db.log {
		row := w.row
		row.Lease = max(0, row.Lease-time.Since(w.time))
		if err := db.rows.Save(ctx, row); err != nil {
			return err
		}
		db.latest[row.ID] = w
	}
	return nil
}

// lastSeen returns the version of its own record that a call read or wrote last.
func (db *database) lastSeen(r *report) *write {
	db.mu.Lock()
	defer db.mu.Unlock()
	return r.seen["payout-"+r.payout.id]
}

// remembers reports whether a row's present version follows from the given one.
func (db *database) remembers(old *write) bool {
	db.mu.Lock()
	defer db.mu.Unlock()
	for w := db.latest[old.row.ID]; w != nil; w = w.basis {
		if w == old {
			return true
		}
	}
	return false
}

// save stores a worker's row.
func (w *world) save(ctx context.Context, row payonce.Row) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.oldEntries && !w.faultsStopped {
		row.Data = w.withoutOpeningBalances(row.Data)
	}
	err := w.journal.Save(ctx, row)
	r := reportOf(ctx)
	if own := r.rowFor(row.ID); err == nil && w.rollbacks && own != nil && isCommit(row, own) {
		w.commits = append(w.commits, commit{payout: own.payout, time: time.Now(), accountRead: own.accountRead})
	}
	if err == nil && row.Outcome == payonce.Succeeded {
		w.claims = append(w.claims, claim{id: row.ID, signature: row.Reference, time: time.Now(), action: r.action})
	}
	if w.rolledBack() {
		w.markForgottenSends(row.ID)
	}
	return err
}

// isCommit reports whether a row has a call's own send as about to leave.
func isCommit(row payonce.Row, r *report) bool {
	if row.ID != "payout-"+r.payout.id || r.accountRead.time.IsZero() {
		return false
	}
	var entry struct{ History []payonce.Event }
	if json.Unmarshal(row.Data, &entry) != nil || len(entry.History) == 0 {
		return false
	}
	return entry.History[len(entry.History)-1].Ending == payonce.EndingUnanswered
}

// withoutOpeningBalances returns an entry as commit 03081ca would have stored it.
func (w *world) withoutOpeningBalances(data []byte) []byte {
	var entry, watch map[string]json.RawMessage
	if json.Unmarshal(data, &entry) != nil || json.Unmarshal(entry["watch"], &watch) != nil {
		return data // It has no watch.
	}
	for _, name := range []string{"opened", "lamports", "units"} {
		delete(watch, name)
	}
	entry["watch"], _ = json.Marshal(watch) // Both were parsed just now.
	data, _ = json.Marshal(entry)
	return data
}

// rollBack takes the journal back to a backup, or empties it. The workers keep running.
func (w *world) rollBack(in incident) {
	backup := w.began
	if in.kind == journalRolledBack {
		backup = time.Now().Add(-in.lasts)
		if in.n%4 == 0 { // The backup is from any time since the start.
			backup = w.began.Add(time.Since(w.began) / 40 * time.Duration(in.n))
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.logLocked("the journal goes back to %v", backup.Sub(w.began))
	if err := w.journal.restore(w.t.Context(), backup); err != nil {
		w.failures = append(w.failures, "the journal's log cannot be replayed: "+err.Error())
	}
	w.rollbacksAt = append(w.rollbacksAt, time.Now())
	for _, po := range w.payouts {
		w.markForgottenSends("payout-" + po.id)
	}
}

func (w *world) rolledBack() bool { return len(w.rollbacksAt) > 0 }

// markForgottenSends notes which of a record's sends the journal no longer knows of. The caller holds w.mu.
func (w *world) markForgottenSends(id string) {
	for _, s := range w.sends {
		if s.forgotten.IsZero() && s.commit != nil && s.commit.row.ID == id && !w.journal.remembers(s.commit) {
			s.forgotten = time.Now()
		}
	}
}

package sqlite

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
)

const pageSize = 4096

func readFile(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

// newFile returns the path of a new file with the given content.
func newFile(t *testing.T, content []byte) string {
	path := newPath(t)
	check(t, os.WriteFile(path, content, 0o600))
	return path
}

// openMainFile opens a copy of the journal at path, without its log.
func openMainFile(t *testing.T, path string) *Journal {
	return mustOpen(t, newFile(t, readFile(t, path)))
}

// openAsOldRelease connects as commit 03081ca did. It stays connected, and
// leaves its commits in the log.
func openAsOldRelease(t *testing.T, path string) *sql.DB {
	return runSQL(t, path, migrations[0]+"PRAGMA journal_mode = WAL")
}

// insertRows commits rows with the ids prefix1 to prefix<n>, and makes no checkpoint.
func insertRows(t *testing.T, db *sql.DB, prefix string, n int) {
	_, err := db.ExecContext(t.Context(), `
		WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1)
		INSERT INTO payonce_records SELECT $2 || i, 1, 'Succeeded', $2 || i, NULL, $3, $3, $3, zeroblob(500) FROM n`,
		n, prefix, formatTime(time.Now()))
	check(t, err)
}

func TestSharesAFileWithAnOldWorker(t *testing.T) {
	path := newPath(t)
	old := openAsOldRelease(t, path)
	insertRows(t, old, "before", 1)

	j := mustOpen(t, path)
	wantRow(t, openMainFile(t, path), "before1")

	insertRows(t, old, "during", 1)
	wantRow(t, j, "during1")
	check(t, j.Save(t.Context(), first("new")))
	check(t, old.QueryRowContext(t.Context(), "SELECT id FROM payonce_records WHERE id = 'new'").Scan(new(string)))
	survivor := openMainFile(t, path)
	wantRow(t, survivor, "during1")
	wantRow(t, survivor, "new")
}

// A checkpoint writes its pages in ascending order. This test builds the file
// that a kill would leave after each of those writes.
func TestKillDuringACheckpoint(t *testing.T) {
	const saved = 200
	path := newPath(t)
	db := openAsOldRelease(t, path)
	insertRows(t, db, "saved", saved)
	// Free pages let the last commit split pages without growing the file, which would be easy to notice.
	insertRows(t, db, "z", 100)
	runSQL(t, path, "DELETE FROM payonce_records WHERE id LIKE 'z%'; PRAGMA wal_checkpoint(TRUNCATE)")
	before := readFile(t, path)
	insertRows(t, db, "saved1-", 80)
	log := readFile(t, path+"-wal")
	runSQL(t, path, "PRAGMA wal_checkpoint(TRUNCATE)")
	after := readFile(t, path)

	var ids []string
	for i := range saved {
		ids = append(ids, fmt.Sprint("saved", i+1))
	}
	wantSavedRows := func(j *Journal) {
		// This finds each row through the index, as Load does, and is much quicker.
		rows, err := j.db.ReadIDs(t.Context(), ids)
		if err != nil || len(rows) != saved {
			t.Errorf("found %d of %d saved rows, %v", len(rows), saved, err)
		}
		check(t, j.Close())
	}
	refused := 0
	var previous []byte
	for written := 0; written <= len(after); written += pageSize {
		torn := slices.Concat(after[:written], before[min(written, len(before)):])
		if bytes.Equal(torn, previous) {
			continue
		}
		previous = torn

		path := newFile(t, torn)
		if j, err := Open(t.Context(), path); err == nil {
			wantSavedRows(j)
		} else {
			refused++
			wantError(t, err, path, "may lack paid records")
			if files := contents(t, filepath.Dir(path)); len(files) != 1 || !bytes.Equal(files["journal.db"], torn) {
				t.Error("a refused file was changed, or given a log")
			}
		}

		wantSavedRows(mustOpen(t, withLog(t, torn, log)))
	}
	if refused == 0 {
		t.Error("no file was refused")
	}
}

// A checkpoint writes the header first. After a crash there, the header counts
// pages that only the log has.
func TestOpensAfterCrashInCheckpoint(t *testing.T) {
	path := newPath(t)
	j := mustOpen(t, path)
	torn := readFile(t, path)
	check(t, j.Save(t.Context(), payonce.Row{ID: "a", Version: 1, Data: make([]byte, 1<<16)}))
	copy(torn[:pageSize], readFile(t, path))

	crashed := newFile(t, torn)
	_, err := Open(t.Context(), crashed)
	wantError(t, err, "put back its -wal file")
	check(t, os.WriteFile(crashed+"-wal", readFile(t, path+"-wal"), 0o600))
	wantRow(t, mustOpen(t, crashed), "a")
}

// A hard link, like a mount of the file alone, gives the file a second log. A
// symbolic link does not.
func TestFileInUseThroughAnotherDirectory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		j := mustOpen(t, path)
		check(t, j.Save(t.Context(), first("a")))
		hardLink := newPath(t)
		symlink := newPath(t)
		check(t, errors.Join(os.Link(path, hardLink), os.Symlink(path, symlink)))

		viaSymlink := mustOpen(t, symlink)
		wantRow(t, viaSymlink, "a")
		_, err := OpenExisting(t.Context(), hardLink)
		wantError(t, err, hardLink, "whole directory")

		check(t, errors.Join(j.Close(), viaSymlink.Close()))
		wantRow(t, mustOpen(t, hardLink), "a")
	})
}

// withLog returns the path of a new file with the given content and log.
func withLog(t *testing.T, content, log []byte) string {
	path := newFile(t, content)
	check(t, os.WriteFile(path+"-wal", log, 0o600))
	return path
}

// wantForeignLog checks that every way to open path refuses its log, and changes neither file.
func wantForeignLog(t *testing.T, path, evidence string) {
	t.Helper()
	before := contents(t, filepath.Dir(path))
	for _, open := range openers {
		_, err := open(t.Context(), path)
		wantError(t, err, "does not belong to this file", evidence, "move", "journal.db-wal", "after a restore")
	}
	after := contents(t, filepath.Dir(path))
	delete(before, "journal.db-shm") // It is only an index of the log.
	delete(after, "journal.db-shm")
	if !maps.EqualFunc(before, after, bytes.Equal) {
		t.Error("a refused file or its log was changed")
	}
}

// backUpAndGoOn returns a running journal, and a backup of it that has the rows early1 to early200.
func backUpAndGoOn(t *testing.T) (j *Journal, backup string) {
	path, backup := newPath(t), newPath(t)
	db := openAsOldRelease(t, path)
	insertRows(t, db, "early", 200)
	runSQL(t, path, "VACUUM INTO '"+backup+"'")
	insertRows(t, db, "late", 2000)
	return mustOpen(t, path), backup
}

// largeRow makes the file grow.
var largeRow = payonce.Row{ID: "large", Version: 1, Data: make([]byte, 1<<16)}

func TestBackupBesideALaterLog(t *testing.T) {
	j, backup := backUpAndGoOn(t)
	check(t, j.Save(t.Context(), largeRow))
	restored := withLog(t, readFile(t, backup), readFile(t, j.db.path+"-wal"))
	wantForeignLog(t, restored, "malformed")

	check(t, os.Remove(restored+"-wal"))
	wantRow(t, mustOpen(t, restored), "early200")
}

// This log has only pages beyond the backup's end, so SQLite's own check sees nothing.
func TestBackupBesideTheLogOfALargerFile(t *testing.T) {
	j, backup := backUpAndGoOn(t)
	check(t, j.Save(t.Context(), payonce.Row{ID: "late2000", Version: 2, Outcome: payonce.Succeeded, Reference: "late2000"}))
	wantForeignLog(t, withLog(t, readFile(t, backup), readFile(t, j.db.path+"-wal")), "larger file")
}

// VACUUM shrinks the file, so the log's earlier commits are those of a larger one.
func TestOpensAfterVacuum(t *testing.T) {
	path := newPath(t)
	db := openAsOldRelease(t, path)
	insertRows(t, db, "a", 200)
	runSQL(t, path, `UPDATE payonce_records SET data = x''; PRAGMA wal_checkpoint(TRUNCATE);
		UPDATE payonce_records SET version = 2 WHERE id = 'a1'; VACUUM; PRAGMA wal_checkpoint(FULL)`)
	wantRow(t, mustOpen(t, withLog(t, readFile(t, path), readFile(t, path+"-wal"))), "a1")
}

// A worker that is still running has checked the log, but against the file that was replaced.
func TestBackupMovedInUnderARunningWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, backup := backUpAndGoOn(t)
		openReader(t, j.db.path)
		check(t, j.Save(t.Context(), largeRow))
		check(t, os.Rename(backup, j.db.path))
		wantForeignLog(t, j.db.path, "malformed")
	})
}

// In each case a worker is killed, another goes on with the main file alone, and
// the first one's log comes back. The two together pass SQLite's own check.
func TestEarlierLogComesBack(t *testing.T) {
	version := func(n int64) payonce.Row { return payonce.Row{ID: "a", Version: n} }
	for name, c := range map[string]struct {
		onlyInLog, later []payonce.Row
		torn             bool
	}{
		"a record would be lost":               {later: []payonce.Row{first("b")}},
		"a record would be taken back":         {later: []payonce.Row{version(3)}},
		"both have saved the same version":     {onlyInLog: []payonce.Row{version(3)}, later: []payonce.Row{version(3)}},
		"both have created the same record":    {onlyInLog: []payonce.Row{first("b"), {ID: "b", Version: 2}}, later: []payonce.Row{first("b")}},
		"the other was killed in a checkpoint": {later: []payonce.Row{first("b")}, torn: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				save := func(j *Journal, rows ...payonce.Row) {
					for _, row := range rows {
						time.Sleep(time.Second)
						check(t, j.Save(t.Context(), row))
					}
				}
				path := newPath(t)
				killed := mustOpen(t, path)
				openReader(t, path) // It makes the log keep every page that changes.
				save(killed, version(1), version(2), payonce.Row{ID: "grows the file", Version: 1, Data: largeRow.Data})
				other := mustOpen(t, withLog(t, readFile(t, path), readFile(t, path+"-wal")))
				save(killed, c.onlyInLog...)
				save(other, c.later...)
				main := readFile(t, other.db.path)
				if c.torn {
					save(other, largeRow)
					copy(main[:pageSize], readFile(t, other.db.path))
				}
				wantForeignLog(t, withLog(t, main, readFile(t, path+"-wal")), "would undo a save")
			})
		})
	}
}

// An empty log, such as another program leaves, mends nothing.
func TestDamagedFileWithAnEmptyLog(t *testing.T) {
	path := newPath(t)
	insertRows(t, openAsOldRelease(t, path), "a", 200)
	mustOpen(t, path)
	damaged := readFile(t, path)
	clear(damaged[len(damaged)-pageSize:])
	wantForeignLog(t, withLog(t, damaged, nil), "malformed")
}

// Another connection to a foreign log, such as that of a second Open, is no reason to trust it.
func TestForeignLogThatIsOpenElsewhere(t *testing.T) {
	path := newPath(t)
	j := mustOpen(t, path)
	check(t, j.Save(t.Context(), first("a")))
	log := readFile(t, path+"-wal")
	check(t, j.Save(t.Context(), first("b")))

	path = withLog(t, readFile(t, path), log)
	runSQL(t, fileURI(path, "mode=ro"), "SELECT count(*) FROM payonce_records")
	_, err := Open(t.Context(), path)
	wantError(t, err, "does not belong to this file")

	link := newPath(t)
	check(t, os.Symlink(path, link))
	_, err = Open(t.Context(), link)
	wantError(t, err, "does not belong to this file", realPath(path)+"-wal")
}

// The old worker leaves no mark on the log, so each Open checks a journal that is changing.
func TestOpensWhileAnOldWorkerWrites(t *testing.T) {
	for name, withReader := range map[string]bool{"alone": false, "beside a reader": true} {
		t.Run(name, func(t *testing.T) {
			path := newPath(t)
			insertRows(t, openAsOldRelease(t, path), "first", 300)
			if withReader {
				openReader(t, path)
			}
			old := runSQL(t, path+"?_pragma=busy_timeout(60000)&_pragma=wal_autocheckpoint(1)", "SELECT 1")
			done := make(chan struct{})
			defer func() { <-done }()
			go func() {
				defer close(done)
				for i := range 100 {
					insertRows(t, old, fmt.Sprint(i, "-"), 5)
				}
			}()
			for {
				check(t, mustOpen(t, path).Close())
				select {
				case <-done:
					return
				default:
				}
			}
		})
	}
}

func TestKillBeforeWALMode(t *testing.T) {
	path := newPath(t)
	db := runSQL(t, path+"?_pragma=cache_size(1)", migrations[0])
	db.SetMaxOpenConns(1)
	insertRows(t, db, "saved", 1)
	_, err := db.ExecContext(t.Context(), "BEGIN")
	check(t, err)
	insertRows(t, db, "unsaved", 200) // These overflow the cache, into the file.

	killed := newFile(t, readFile(t, path))
	check(t, os.WriteFile(killed+"-journal", readFile(t, path+"-journal"), 0o600))
	wantRow(t, mustOpen(t, killed), "saved1")
}

package sqlite

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
)

// openReader starts a read as a backup does, and returns what ends it.
func openReader(t *testing.T, path string) (end func()) {
	reader, err := runSQL(t, path, "SELECT 1").BeginTx(t.Context(), nil)
	check(t, err)
	check(t, reader.QueryRowContext(t.Context(), "SELECT count(*) FROM payonce_records").Scan(new(int)))
	end = func() { _ = reader.Rollback() }
	t.Cleanup(end)
	return end
}

func TestSaveWaitsForAShortRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		j := mustOpen(t, path)
		time.AfterFunc(readerWait/2, openReader(t, path))
		check(t, j.Save(t.Context(), first("a")))
		wantRow(t, openMainFile(t, path), "a")
	})
}

func TestLongReadHoldsSavesUpOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		j := mustOpen(t, path)
		for _, round := range []string{"first", "second"} {
			endRead := openReader(t, path)
			var waited time.Duration
			for i := range 10 {
				start := time.Now()
				check(t, j.Save(t.Context(), first(fmt.Sprint(round, i))))
				waited += time.Since(start)
				time.Sleep(time.Second)
			}
			if waited != readerWait {
				t.Errorf("ten saves waited for %v in all, want %v", waited, readerWait)
			}

			last := round + "9"
			if _, err := openMainFile(t, path).Load(t.Context(), payonce.ByID, last); !errors.Is(err, payonce.ErrNotFound) {
				t.Errorf("got %v, so the reader did not keep the save out of the main file", err)
			}
			wantRow(t, mustOpen(t, withLog(t, readFile(t, path), readFile(t, path+"-wal"))), last)

			endRead()
			time.Sleep(readerWait)
			synctest.Wait()
			wantRow(t, openMainFile(t, path), last)
		}
	})
}

func TestLogShrinksAfterALongRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 5 << 20
		path := newPath(t)
		j := mustOpen(t, path)
		endRead := openReader(t, path)
		check(t, j.Save(t.Context(), payonce.Row{ID: "a", Version: 1, Data: make([]byte, size)}))
		endRead()
		time.Sleep(time.Second)
		check(t, j.Save(t.Context(), first("b")))
		if got := len(readFile(t, path+"-wal")); got >= size {
			t.Errorf("the log still has %d bytes", got)
		}
	})
}

// A backup is not in WAL mode. OpenExisting changes that only when it first saves.
func TestReaderOfARestoredBackup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, backup := newPath(t), newPath(t)
		mustOpen(t, path)
		runSQL(t, path, "VACUUM INTO '"+backup+"'")
		before := readFile(t, backup)
		j, err := OpenExisting(t.Context(), backup)
		check(t, err)
		defer j.Close()
		if string(readFile(t, backup)) != string(before) {
			t.Error("opening a backup changed it")
		}

		check(t, j.Save(t.Context(), first("a")))
		time.AfterFunc(time.Second, openReader(t, backup))
		start := time.Now()
		check(t, j.Save(t.Context(), first("b")))
		if waited := time.Since(start); waited > readerWait {
			t.Errorf("the save waited for %v", waited)
		}
	})
}

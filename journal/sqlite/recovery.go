package sqlite

// SQLite trusts whatever it finds. It opens a main file that a kill left half
// written and that has lost its log. It also replays any log that is beside the
// file, even one from another state of the file, which undoes or destroys
// records. The checks here refuse both, before SQLite can write anything.

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/payonce/payonce/journal/internal/sqlstore"
)

// checkContent refuses a journal that is unsafe to use as it is. The path has no symbolic links.
func checkContent(ctx context.Context, path string, migrations sqlstore.Migrations) error {
	before, err := os.Stat(path)
	if err != nil {
		return err
	}
	if isLogMarked(path, before) {
		return nil // A process that has made these checks is still using this file with this log.
	}
	if !hasLog(path) {
		err := checkFileAlone(ctx, path)
		if err == nil {
			return checkNotOpenElsewhere(ctx, path)
		}
		// That check takes no lock, so it means nothing if another process has started to write.
		if !hasLog(path) && !changedSince(path, before) {
			return err
		}
	}
	return retryWhileBusy(ctx, func() error { return checkFileWithLog(ctx, path, migrations) })
}

// hasLog reports whether a log is beside the file. A journal has a rollback log,
// the -journal file, while it is being created or switched to WAL mode.
func hasLog(path string) bool {
	for _, suffix := range []string{"-wal", "-journal"} {
		if _, err := os.Stat(path + suffix); err == nil {
			return true
		}
	}
	return false
}

func changedSince(path string, before fs.FileInfo) bool {
	now, err := os.Stat(path)
	return err == nil && (now.Size() != before.Size() || !now.ModTime().Equal(before.ModTime()))
}

// errMalformed means that the main file is damaged if it is read without a log.
var errMalformed = errors.New("the file is malformed and may lack paid records: put back its -wal file if it had one, or restore a backup")

// fileAlone is the setting by which SQLite reads only the main file. It then takes no lock, and creates no log.
const fileAlone = "mode=ro&immutable=1"

// checkFileAlone checks the main file, as if it had no log.
func checkFileAlone(ctx context.Context, path string) error {
	db, err := sql.Open("sqlite", fileURI(path, fileAlone))
	if err != nil {
		return err
	}
	defer db.Close()
	damage, err := findDamage(ctx, db)
	if damage != "" {
		return fmt.Errorf("%w (SQLite reports %q)", errMalformed, damage)
	}
	return err
}

// checkFileWithLog checks that replaying the log would damage nothing, and undo nothing.
func checkFileWithLog(ctx context.Context, path string, migrations sqlstore.Migrations) error {
	// The connection is read-only, because closing any other kind copies the log into the file.
	db, err := sql.Open("sqlite", fileURI(path, "mode=ro"))
	if err != nil {
		return err
	}
	defer db.Close()

	damage, err := findDamage(ctx, db)
	switch {
	case damage != "":
		return foreignLogError(path, fmt.Sprintf("together they are malformed: SQLite reports %q", damage))
	case resultCode(err) == sqlite3.SQLITE_READONLY_ROLLBACK:
		return nil // A kill interrupted the switch to WAL mode, which the journal's own connection rolls back.
	case err != nil:
		return err
	}

	if err := checkSizeInLog(path); err != nil {
		return err
	}

	// The comparison below needs tables that this release knows.
	if _, err := pendingMigrations(ctx, db.QueryRowContext, migrations, true); err != nil {
		return err
	}
	return checkNothingUndone(ctx, db, path)
}

func foreignLogError(path, evidence string) error {
	return fmt.Errorf("the -wal file does not belong to this file, or one of them is damaged (%s). Neither was changed. "+
		"If the file was restored, or was used without this -wal file, stop the workers and move %q and %q elsewhere. "+
		"Otherwise restore a backup. In both cases, follow the manual's steps after a restore before you pay again",
		evidence, path+"-wal", path+"-shm")
}

// findDamage reads the whole database, and compares the table with its indexes.
// It returns SQLite's words for the first fault, or "".
func findDamage(ctx context.Context, db *sql.DB) (string, error) {
	var result string
	err := db.QueryRowContext(ctx, "PRAGMA integrity_check(1)").Scan(&result)
	switch {
	case ctx.Err() != nil:
		return "", fmt.Errorf("checking the file's integrity: %w", ctx.Err())
	case isCorrupt(err):
		return err.Error(), nil
	case err != nil, result == "ok":
		return "", err
	}
	return result, nil
}

// undoneRecord finds a row of the file alone that the file with its log has
// neither as it is nor in a later version. It also says whether that row was
// saved after everything in the log.
//
// It is one statement, so no checkpoint can put anything into the file that is
// newer than what it reads from the log.
const undoneRecord = `
	SELECT id, updated_at > (SELECT coalesce(max(updated_at), '') FROM main.payonce_records)
	FROM alone.payonce_records AS saved NOT INDEXED WHERE NOT EXISTS (
		SELECT 1 FROM main.payonce_records AS replayed
		WHERE replayed.id = saved.id AND replayed.created_at = saved.created_at
			AND (replayed.version > saved.version
				OR replayed.version = saved.version AND replayed.updated_at = saved.updated_at))
	LIMIT 1`

// checkNothingUndone refuses a log that would remove a record from the file, or
// take one back. The file with its log, which db reads, is known to be sound.
func checkNothingUndone(ctx context.Context, db *sql.DB, path string) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()

	var id string
	var newerThanLog bool
	// For writable_schema, see checkHeader.
	_, err = conn.ExecContext(ctx, "PRAGMA writable_schema = ON; ATTACH $1 AS alone", fileURI(path, fileAlone))
	if err == nil {
		err = conn.QueryRowContext(ctx, undoneRecord).Scan(&id, &newerThanLog)
	}
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil
	case isCorrupt(err):
		return nil // An unfinished checkpoint has left the file alone malformed, and the log mends it.
	case err != nil:
		return err
	case !newerThanLog && errors.Is(checkFileAlone(ctx, path), errMalformed):
		return nil // Such a file can also show a row that was deleted long ago.
	}
	return foreignLogError(path, fmt.Sprintf("the -wal file would undo a save of the record %q", id))
}

func isCorrupt(err error) bool { return resultCode(err)&0xff == sqlite3.SQLITE_CORRUPT }

// logWait is how long a process that has locked the file may take to create the log.
const logWait = 5 * time.Second

// checkNotOpenElsewhere refuses a file that another process has open with a log
// that we cannot see. Each process would miss the other's commits and locks.
func checkNotOpenElsewhere(ctx context.Context, path string) error {
	deadline := time.Now().Add(logWait)
	return retryWhileBusy(ctx, func() error {
		if hasLog(path) {
			return nil
		}
		// In this locking mode, even a read fails while another connection is open.
		err := queryOnce(ctx, fileURI(path, "mode=rw&_pragma=locking_mode(EXCLUSIVE)"), "PRAGMA user_version", new(int))
		switch {
		case !isBusy(err):
			return nil // If it is another error, the journal's own connection will report it.
		case time.Now().After(deadline):
			return errors.New("another process has the file open, but its -wal file is not in this directory: " +
				"mount the journal's whole directory in every container, not the file alone")
		}
		return err
	})
}

// queryOnce reads one value through a connection of its own.
func queryOnce(ctx context.Context, uri, query string, result any) error {
	db, err := sql.Open("sqlite", uri)
	if err != nil {
		return err
	}
	defer db.Close()
	return db.QueryRowContext(ctx, query).Scan(result)
}

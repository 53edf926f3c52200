package sqlite

import (
	"context"
	"database/sql"
	"fmt"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/payonce/payonce/journal/internal/sqlstore"
)

// applicationID marks a file as a journal. It spells "pay1".
const applicationID = 0x70617931

var migrations = sqlstore.Migrations{`
CREATE TABLE payonce_records (
	id           TEXT NOT NULL PRIMARY KEY,
	version      INTEGER NOT NULL,
	outcome      TEXT NOT NULL CHECK (outcome IN ('Unknown', 'NotExecuted', 'Pending', 'Succeeded', 'Failed')),
	reference    TEXT,
	lane         TEXT,
	created_at   TEXT NOT NULL,
	updated_at   TEXT NOT NULL,
	leased_until TEXT NOT NULL,
	data         BLOB NOT NULL
) STRICT;
CREATE UNIQUE INDEX payonce_records_reference ON payonce_records (reference) WHERE reference IS NOT NULL;
CREATE UNIQUE INDEX payonce_records_lane ON payonce_records (lane) WHERE lane IS NOT NULL;
CREATE INDEX payonce_records_outcome ON payonce_records (outcome, created_at, id);
PRAGMA application_id = 0x70617931;
PRAGMA user_version = 1;
`}

// migrate brings the file to the latest format, with every index, and into WAL mode.
// If mayMigrate is false, it only checks that the format is the latest.
func (d *database) migrate(ctx context.Context, migrations sqlstore.Migrations, mayMigrate bool) error {
	return d.withWriter(ctx, func() error {
		scripts, err := pendingMigrations(ctx, d.writer.QueryRowContext, migrations, mayMigrate)
		if err != nil || !mayMigrate {
			return err
		}
		if len(scripts) > 0 {
			if err := d.commit(ctx, func(tx *sql.Tx) error { return runMigrations(ctx, tx, migrations) }); err != nil {
				return err
			}
		}
		// This follows the migrations, so that the application id is written to the main file, where checkHeader looks for it.
		if err := d.useWAL(ctx); err != nil {
			return err
		}
		return d.addChangesIndex(ctx)
	})
}

// addChangesIndex takes no lock if the index exists. A read-only journal does without it.
func (d *database) addChangesIndex(ctx context.Context) error {
	_, err := d.writer.ExecContext(ctx, sqlstore.CreateChangesIndex)
	if resultCode(err)&0xff == sqlite3.SQLITE_READONLY {
		return nil
	}
	return err
}

func runMigrations(ctx context.Context, tx *sql.Tx, migrations sqlstore.Migrations) error {
	// Another process may have migrated the file before we got the lock.
	scripts, err := pendingMigrations(ctx, tx.QueryRowContext, migrations, true)
	if err != nil {
		return err
	}
	for _, script := range scripts {
		if _, err := tx.ExecContext(ctx, script); err != nil {
			return err
		}
	}
	return nil
}

type queryRowFunc func(ctx context.Context, query string, args ...any) *sql.Row

// pendingMigrations reads the file's format, and returns what [sqlstore.Migrations.Pending] does.
func pendingMigrations(ctx context.Context, queryRow queryRowFunc, migrations sqlstore.Migrations, mayMigrate bool) ([]string, error) {
	var found int
	if err := queryRow(ctx, "PRAGMA user_version").Scan(&found); err != nil {
		return nil, err
	}
	return migrations.Pending(found, mayMigrate)
}

// useWAL switches the file to WAL mode, which is stored in it. A new file and a
// restored backup are in another mode, in which any reader blocks every save.
// It must be the caller's turn in writeQueue.
func (d *database) useWAL(ctx context.Context) error {
	if d.inWALMode {
		return nil
	}
	var mode string
	if err := d.writer.QueryRowContext(ctx, "PRAGMA journal_mode = WAL").Scan(&mode); err != nil {
		return err
	}
	if mode != "wal" {
		return fmt.Errorf("SQLite could not switch the file from journal mode %s to WAL: keep the file on a local disk", mode)
	}
	d.inWALMode = true
	return nil
}

package sqlite

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/payonce/payonce/journal/internal/sqlstore"
)

// applicationID marks a file as a journal. It spells "pay1".
const applicationID = 0x70617931

var format = sqlstore.Format{`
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

// setUp brings the file to the latest format, and into WAL mode.
func (d *database) setUp(ctx context.Context, format sqlstore.Format, mayChange bool) error {
	var scripts []string
	plan := func(query func(context.Context, string, ...any) *sql.Row) (err error) {
		var found int
		if err = query(ctx, "PRAGMA user_version").Scan(&found); err == nil {
			scripts, err = format.Upgrade(found, mayChange)
		}
		return err
	}
	if err := whileBusy(ctx, func() error { return plan(d.writer.QueryRowContext) }); err != nil || !mayChange {
		return err
	}
	if len(scripts) > 0 {
		err := d.transact(ctx, func(tx *sql.Tx) error {
			err := plan(tx.QueryRowContext) // another process may have come first
			for i := 0; err == nil && i < len(scripts); i++ {
				_, err = tx.ExecContext(ctx, scripts[i])
			}
			return err
		})
		if err != nil {
			return err
		}
	}

	// WAL comes last, so that the application id is in the file itself, where
	// checkHeader looks. The file remembers the mode.
	return whileBusy(ctx, func() error {
		var mode string
		err := d.writer.QueryRowContext(ctx, "PRAGMA journal_mode = WAL").Scan(&mode)
		if err == nil && mode != "wal" {
			return fmt.Errorf("the file stays in journal mode %s, not WAL: keep it on a local disk", mode)
		}
		return err
	})
}

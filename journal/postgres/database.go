package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal/internal/sqlstore"
)

// A database is the [sqlstore.DB] of one table.
type database struct {
	pool                  *pgxpool.Pool
	table, insert, update string
}

// withClock starts a write. It reads the clock once, and makes this one commit
// wait for the disk, with no further round trip and no trace in the session.
const withClock = `WITH clock AS (
	SELECT clock_timestamp() AS now, $7::bigint * interval '1 microsecond' AS lease,
		CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
) `

func newDatabase(pool *pgxpool.Pool, table string) *database {
	return &database{
		pool:  pool,
		table: table,
		insert: withClock + `INSERT INTO ` + table + ` (` + sqlstore.Columns + `)
			SELECT $1, $2, $3, $4, $5, $6, now, now, now + lease FROM clock ON CONFLICT (id) DO NOTHING`,
		update: withClock + `UPDATE ` + table + `
			SET version = $2, outcome = $3, reference = $4, lane = $5, data = $6, updated_at = now, leased_until = now + lease
			FROM clock WHERE id = $1 AND version = $2::bigint - 1`,
	}
}

// Read implements [sqlstore.DB].
func (d *database) Read(ctx context.Context, from string, args ...any) (found []sqlstore.Reading, err error) {
	err = whileRolledBack(func() error {
		rows, _ := d.pool.Query(ctx, "SELECT "+sqlstore.Columns+", clock_timestamp() FROM "+from, args...)
		found, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (r sqlstore.Reading, err error) {
			err = row.Scan(&r.ID, &r.Version, &r.Outcome, &r.Reference, &r.Lane, &r.Data, &r.Created, &r.Updated, &r.LeasedUntil, &r.Now)
			return r, err
		})
		return err
	})
	return found, err
}

// Write implements [sqlstore.DB].
func (d *database) Write(ctx context.Context, row sqlstore.Values, lease time.Duration) error {
	statement := d.update
	if row.Version == 1 {
		statement = d.insert
	}
	err := whileRolledBack(func() error {
		tag, err := d.pool.Exec(ctx, statement, row.ID, row.Version, row.Outcome, row.Reference, row.Lane, row.Data, lease.Microseconds())
		if err == nil && tag.RowsAffected() == 0 {
			return payonce.ErrStale
		}
		return err
	})
	if code(err) != uniqueViolation {
		return err
	}
	if row.Version == 1 {
		// Two workers that create one record at once can collide on its lane first.
		rival, err := d.Read(ctx, d.table+" WHERE id = $1", row.ID)
		if err != nil {
			return err
		}
		if len(rival) > 0 {
			return payonce.ErrStale
		}
	}
	return payonce.ErrTaken
}

// whileRolledBack repeats a statement that the server undid in favour of a
// rival, as it does where the default isolation is above read committed. A lost
// connection is not retried: the write may have been committed.
func whileRolledBack(try func() error) error {
	for {
		if err := try(); code(err) != serializationFailure && code(err) != deadlockDetected {
			return err
		}
	}
}

// SQLSTATE codes.
const (
	uniqueViolation       = "23505"
	serializationFailure  = "40001"
	deadlockDetected      = "40P01"
	insufficientPrivilege = "42501"
)

// code returns the SQLSTATE of err, if the server gave one.
func code(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

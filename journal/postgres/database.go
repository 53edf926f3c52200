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
	pool   *pgxpool.Pool
	mode   pgx.QueryExecMode
	table  string
	insert string
	update string
}

// queryMode returns a mode in which each statement stands alone. PgBouncer in
// transaction mode may send every statement to another server session, where one
// that was prepared earlier is missing. pgx takes the mode as a first argument.
func queryMode(pool *pgxpool.Pool) pgx.QueryExecMode {
	config := pool.Config().ConnConfig
	switch mode := config.DefaultQueryExecMode; {
	case mode == pgx.QueryExecModeExec, mode == pgx.QueryExecModeSimpleProtocol:
		return mode // These prepare nothing, and the user's proxy may need them.
	case config.DescriptionCacheCapacity > 0:
		return pgx.QueryExecModeCacheDescribe
	default:
		return pgx.QueryExecModeExec
	}
}

// writePrefix begins every INSERT and UPDATE. It reads the server's clock once.
// It also makes this commit wait for the disk if synchronous_commit is off, and
// report its warnings to [commitRow]. Doing that inside the statement needs no
// extra round trip, and does not change the session.
const writePrefix = `WITH clock AS (
	SELECT clock_timestamp() AS now, $7::bigint * interval '1 microsecond' AS lease,
		CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END,
		set_config('client_min_messages', 'warning', true)
) `

func newDatabase(pool *pgxpool.Pool, table string) *database {
	return &database{
		pool:  pool,
		mode:  queryMode(pool),
		table: table,
		insert: writePrefix + `INSERT INTO ` + table + ` (` + sqlstore.Columns + `)
			SELECT $1, $2, $3, $4, $5, $6, now, now, now + lease FROM clock ON CONFLICT (id) DO NOTHING RETURNING 1`,
		update: writePrefix + `UPDATE ` + table + `
			SET version = $2, outcome = $3, reference = $4, lane = $5, data = $6, updated_at = now, leased_until = now + lease
			FROM clock WHERE id = $1 AND version = $2::bigint - 1 RETURNING 1`,
	}
}

// Read implements [sqlstore.DB].
func (d *database) Read(ctx context.Context, from string, args ...any) ([]sqlstore.StoredRow, error) {
	query := standbyRow + " UNION ALL (SELECT false, " + sqlstore.Columns + ", clock_timestamp() FROM " + from + ")"
	return collect(ctx, d, query, args, func(r *sqlstore.StoredRow, isStandby *bool) []any {
		return []any{isStandby, &r.ID, &r.Version, &r.Outcome, &r.Reference, &r.Lane, &r.Data, &r.Created, &r.Updated, &r.LeasedUntil, &r.Now}
	})
}

// ReadKeys implements [sqlstore.DB].
func (d *database) ReadKeys(ctx context.Context, from string, args ...any) ([]sqlstore.Key, error) {
	query := standbyKey + " UNION ALL (SELECT false, " + sqlstore.KeyColumns + " FROM " + from + ")"
	return collect(ctx, d, query, args, func(key *sqlstore.Key, isStandby *bool) []any {
		return []any{isStandby, &key.ID, &key.Outcome, &key.Created}
	})
}

// ReadIDs implements [sqlstore.DB].
func (d *database) ReadIDs(ctx context.Context, ids []string) ([]sqlstore.StoredRow, error) {
	return d.Read(ctx, d.table+" WHERE id = ANY ($1::text[])", ids)
}

// Now implements [sqlstore.DB].
func (d *database) Now(ctx context.Context) (now time.Time, err error) {
	err = d.pool.QueryRow(ctx, "SELECT clock_timestamp()", d.mode).Scan(&now)
	return now, err
}

// collect runs a query whose first column marks a standby, and scans each row into the fields of a T.
func collect[T any](ctx context.Context, d *database, query string, args []any, fields func(row *T, isStandby *bool) []any) (found []T, err error) {
	args = append([]any{d.mode}, args...)
	err = d.withConnection(ctx, func(conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, query, args...) // CollectRows returns the error.
		found, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (value T, err error) {
			var isStandby bool
			err = row.Scan(fields(&value, &isStandby)...)
			if isStandby {
				return value, errStandby
			}
			return value, err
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
	err := d.withConnection(ctx, func(conn *pgx.Conn) error {
		return commitRow(ctx, conn, statement, d.mode, row.ID, row.Version, row.Outcome, row.Reference, row.Lane, row.Data, lease.Microseconds())
	})
	if sqlState(err) != uniqueViolation {
		return err
	}
	if row.Version == 1 {
		// When two workers create the same record at once, the server may report
		// the duplicate lane and not the duplicate id. That is still ErrStale.
		existing, err := d.Read(ctx, d.table+" WHERE id = $1", row.ID)
		if err != nil {
			return err
		}
		if len(existing) > 0 {
			return payonce.ErrStale
		}
	}
	return payonce.ErrTaken
}

// withConnection runs a statement on a connection from the pool.
//
// It repeats a statement that the server rolled back in favour of a concurrent
// one, which happens where the default isolation is above read committed. It does
// not repeat one whose connection was lost, as a write may have been committed.
func (d *database) withConnection(ctx context.Context, statement func(*pgx.Conn) error) error {
	return d.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		err := statement(conn.Conn())
		for sqlState(err) == serializationFailure || sqlState(err) == deadlockDetected {
			err = statement(conn.Conn())
		}
		if errors.Is(err, errStandby) {
			// The pool would keep it for an hour, though a new one may reach the primary.
			_ = conn.Conn().Close(ctx)
		}
		return err
	})
}

// SQLSTATE codes.
const (
	uniqueViolation       = "23505"
	serializationFailure  = "40001"
	deadlockDetected      = "40P01"
	insufficientPrivilege = "42501"
	protocolViolation     = "08P01"
)

// sqlState returns the SQLSTATE of err, if the server gave one.
func sqlState(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

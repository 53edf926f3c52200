package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/payonce/payonce/journal/internal/sqlstore"
)

// Read implements [sqlstore.DB].
func (d *database) Read(ctx context.Context, from string, args ...any) ([]sqlstore.StoredRow, error) {
	return collect(ctx, d, "SELECT "+sqlstore.Columns+" FROM "+from, args, func(rows *sql.Rows, r *sqlstore.StoredRow) error {
		r.Now = time.Now()
		return rows.Scan(&r.ID, &r.Version, &r.Outcome, &r.Reference, &r.Lane, &r.Data,
			(*storedTime)(&r.Created), (*storedTime)(&r.Updated), (*storedTime)(&r.LeasedUntil))
	})
}

// ReadKeys implements [sqlstore.DB].
func (d *database) ReadKeys(ctx context.Context, from string, args ...any) ([]sqlstore.Key, error) {
	return collect(ctx, d, "SELECT "+sqlstore.KeyColumns+" FROM "+from, args, func(rows *sql.Rows, key *sqlstore.Key) error {
		return rows.Scan(&key.ID, &key.Outcome, (*storedTime)(&key.Created))
	})
}

// rowsByID takes a JSON array of ids, as SQLite has no other kind.
const rowsByID = "payonce_records WHERE id IN (SELECT value FROM json_each($1))"

// ReadIDs implements [sqlstore.DB].
func (d *database) ReadIDs(ctx context.Context, ids []string) ([]sqlstore.StoredRow, error) {
	array, err := json.Marshal(ids)
	if err != nil {
		return nil, err
	}
	return d.Read(ctx, rowsByID, string(array))
}

// Now implements [sqlstore.DB].
func (d *database) Now(context.Context) (time.Time, error) { return time.Now(), nil }

// collect runs a query, and scans each of its rows into a T.
func collect[T any](ctx context.Context, d *database, query string, args []any, scan func(*sql.Rows, *T) error) (found []T, err error) {
	if err := d.checkSameFile(); err != nil {
		return nil, err
	}
	for i, arg := range args {
		if t, ok := arg.(time.Time); ok {
			args[i] = formatTime(t)
		}
	}
	err = retryWhileBusy(ctx, func() error {
		statement, err := d.prepare(ctx, query)
		if err != nil {
			return err
		}
		rows, err := statement.QueryContext(ctx, args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		found = nil // An earlier try may have read some rows.
		for rows.Next() {
			var row T
			if err := scan(rows, &row); err != nil {
				return err
			}
			found = append(found, row)
		}
		return rows.Err()
	})
	return found, err
}

// prepare returns the statement for a query. It stays open until the readers are closed.
func (d *database) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	if statement, ok := d.queries.Load(query); ok {
		return statement.(*sql.Stmt), nil
	}
	statement, err := d.readers.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	if first, raced := d.queries.LoadOrStore(query, statement); raced {
		return first.(*sql.Stmt), statement.Close()
	}
	return statement, nil
}

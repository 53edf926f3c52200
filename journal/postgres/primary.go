package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
)

// A standby answers reads from the past, so it can report that a paid record
// was never sent. The journal therefore accepts no answer from one.
var errStandby = errors.New("the server is a standby, which may lack recent payments: connect to the primary")

// standbyRow is a query that gives one row on a standby and none on a primary.
// Its columns are those of [database.Read], whose first one marks this row.
//
// The check is part of every read, because a pool can reconnect to another
// server, and a proxy can change servers without closing our connection.
const standbyRow = `SELECT true, '', 0, '', NULL, NULL, NULL, now(), now(), now(), now() WHERE pg_is_in_recovery()`

// standbyKey is [standbyRow] for the columns of [database.ReadKeys].
const standbyKey = `SELECT true, '', '', now() WHERE pg_is_in_recovery()`

// requirePrimary rejects a new connection to a standby, so that pgx goes on to
// the next host in the URL.
func requirePrimary(ctx context.Context, conn *pgconn.PgConn) error {
	results, err := conn.Exec(ctx, "SELECT WHERE pg_is_in_recovery()").ReadAll()
	if err == nil && len(results[0].Rows) > 0 {
		return errStandby
	}
	return err
}

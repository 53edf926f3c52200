package postgres

// Where synchronous_standby_names is set, a commit waits until a standby has it.
// If that wait is cancelled, by the client or by pg_cancel_backend, PostgreSQL
// only warns, and reports success. A failover can then lose the row, so the save
// must fail.

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/payonce/payonce"
)

var errUnconfirmed = errors.New("the server warned about the commit, as it does when the wait for a synchronous standby is cancelled: " +
	"the save may not survive a failover, so check the standby and the server's log")

// commitRow runs a statement that writes one row and returns it, or else is stale.
func commitRow(ctx context.Context, conn *pgx.Conn, statement string, args ...any) error {
	// pgx reports warnings only to a handler that is set before it connects, which
	// is too early for the caller's own pool. Its trace of messages can be set now.
	var watcher commitWatcher
	frontend := conn.PgConn().Frontend()
	frontend.Trace(&watcher, pgproto3.TracerOptions{SuppressTimestamps: true})
	tag, err := conn.Exec(ctx, statement, args...)
	if !conn.IsClosed() { // pgx may still be using a closed one, in the background.
		frontend.Untrace()
	}

	switch {
	case err != nil:
		return err
	case tag.RowsAffected() == 0:
		return payonce.ErrStale
	case ctx.Err() != nil:
		return fmt.Errorf("waiting for the commit: %w", ctx.Err()) // A pool may be set to cancel the wait then.
	case !watcher.confirmed:
		return errUnconfirmed
	}
	return nil
}

// A commitWatcher reads pgx's trace of one statement. The server sends the
// statement's row before it commits, so any later notice is about the commit.
// A trace that it does not understand confirms nothing.
type commitWatcher struct{ confirmed bool }

// Write takes the trace of one message.
func (w *commitWatcher) Write(line []byte) (int, error) {
	switch {
	case bytes.HasPrefix(line, []byte("B\tDataRow\t")):
		w.confirmed = true
	case bytes.HasPrefix(line, []byte("B\tNoticeResponse\t")):
		w.confirmed = false
	}
	return len(line), nil
}

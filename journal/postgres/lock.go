package postgres

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/payonce/payonce/journal/internal/sqlstore"
)

// ErrLocked means that [Journal.TryLock] found the lock taken. It equals the ErrLocked of package sqlite.
var ErrLocked = sqlstore.ErrLocked

const (
	// beginLock opens the lock's transaction. A session's lock would not work behind PgBouncer.
	//
	// At read committed, an idle transaction holds back no vacuum. The timeouts are
	// off, because they would take the lock from a process that is only suspended.
	// The keepalives free it two minutes after its machine has gone silent.
	// Not every server has all of these settings.
	beginLock = `BEGIN ISOLATION LEVEL READ COMMITTED;
		SELECT set_config(name, value, true) FROM (VALUES
			('idle_in_transaction_session_timeout', '0'), ('transaction_timeout', '0'),
			('tcp_keepalives_idle', '60'), ('tcp_keepalives_interval', '10'), ('tcp_keepalives_count', '6')
		) AS wanted (name, value) WHERE current_setting(name, true) IS NOT NULL`

	// tryLock's key is the bytes of "pay1", and the schema's number.
	tryLock = `SELECT pg_is_in_recovery(), pg_try_advisory_xact_lock(x'70617931'::integer, oid::integer)
		FROM pg_namespace WHERE nspname = $1`

	// heartbeatInterval is how often the lock's connection is checked. That also
	// keeps a proxy from closing it as idle.
	heartbeatInterval = time.Second
	heartbeatTimeout  = 10 * time.Second
)

// TryLock takes the journal's one lock, for a job that must run alone. It does not
// wait: if the lock is taken, even by this process, the error is [ErrLocked]. The
// lock excludes only other calls of TryLock, and no read or save.
//
// The lock lasts until release is called or the process dies, even if ctx ends or
// the journal is closed. Run the job with locked, which ends with ctx or at release.
// Release may be called more than once.
//
// The lock is an advisory lock in an open transaction, on a connection that no
// longer counts towards the pool's size. If that connection is lost, so is the
// lock. Then locked ends within seconds, and [context.Cause] says why.
func (j *Journal) TryLock(ctx context.Context) (locked context.Context, release func(), err error) {
	pooled, err := j.pool.Acquire(ctx)
	if err != nil {
		return nil, nil, j.store.Wrap(err)
	}
	conn := pooled.Hijack()
	if err := j.takeLock(ctx, conn); err != nil {
		endLock(conn)
		return nil, nil, j.store.Wrap(err)
	}

	locked, cancel := context.WithCancelCause(ctx)
	released, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		defer endLock(conn)
		if err := watchLock(conn, released); err != nil {
			cancel(j.store.Wrap(fmt.Errorf("the lock was lost: %w", err)))
		}
	}()
	return locked, sync.OnceFunc(func() {
		cancel(nil)
		close(released)
		<-ended
	}), nil
}

func (j *Journal) takeLock(ctx context.Context, conn *pgx.Conn) error {
	if _, err := conn.Exec(ctx, beginLock); err != nil {
		return err
	}
	var isStandby, taken bool
	err := conn.QueryRow(ctx, tryLock, queryMode(j.pool), j.schema).Scan(&isStandby, &taken)
	switch {
	case err != nil:
		return fmt.Errorf("taking the lock: %w", err)
	case isStandby:
		return errStandby // Its locks are not the primary's.
	case !taken:
		return ErrLocked
	}
	return heartbeat(conn) // Until the next statement, the server keeps the last one's snapshot.
}

// watchLock returns nil once released is closed, or the error by which the lock was lost.
func watchLock(conn *pgx.Conn, released <-chan struct{}) error {
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	for {
		select {
		case <-released:
			return nil
		case <-ticker.C:
		}
		if err := heartbeat(conn); err != nil {
			return err
		}
	}
}

func heartbeat(conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(context.Background(), heartbeatTimeout)
	defer cancel()
	return conn.PgConn().Exec(ctx, "SELECT /* payonce holds its lock */").Close()
}

// endLock closes the connection. It first ends the transaction, as the server would do only a moment later.
func endLock(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), heartbeatTimeout)
	defer cancel()
	_, _ = conn.Exec(ctx, "ROLLBACK")
	_ = conn.Close(ctx)
}

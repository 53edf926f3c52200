package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal/internal/sqlstore"
)

// A database is the [sqlstore.DB] of one file.
type database struct {
	path    string
	file    fs.FileInfo // identifies the file that was opened
	readers *sql.DB
	writer  *sql.DB

	// queries holds a *sql.Stmt for each query that the store has made, and it makes few.
	// Preparing a query takes half as long as running it.
	queries sync.Map

	// writeQueue lets one caller at a time use writer, in order of arrival.
	// sql.DB alone would pick a waiting caller at random.
	writeQueue chan struct{}

	// These belong to the caller whose turn it is in writeQueue.
	inWALMode bool
	backlog   backlog

	unmarkLog func() // see markLog
}

const (
	// connectionSettings apply to every connection:
	//   - _txlock=immediate takes the write lock when a transaction begins, so
	//     that the transaction cannot fail between a read and a write.
	//   - synchronous(EXTRA) syncs every commit. Unlike FULL, it is also durable
	//     before the file is in WAL mode.
	//   - fullfsync(ON) makes a sync reach the disk on macOS.
	//   - wal_autocheckpoint(0) leaves checkpoints to checkpoint.go.
	//   - journal_size_limit cuts back to 4 MB a log that grew while a reader was open.
	connectionSettings = "mode=rw&_txlock=immediate&_pragma=synchronous(EXTRA)&_pragma=fullfsync(ON)" +
		"&_pragma=wal_autocheckpoint(0)&_pragma=journal_size_limit(4194304)"

	maxReaders       = 8
	busyPollInterval = time.Millisecond
)

func connect(path string, file fs.FileInfo) (*database, error) {
	connector, err := sqlite.NewConnector(fileURI(path, connectionSettings))
	if err != nil {
		return nil, err
	}
	d := &database{
		path:       path,
		file:       file,
		readers:    sql.OpenDB(connector),
		writer:     sql.OpenDB(connector),
		writeQueue: make(chan struct{}, 1),
		unmarkLog:  func() {},
	}
	d.readers.SetMaxOpenConns(maxReaders)
	d.readers.SetMaxIdleConns(maxReaders)
	d.writer.SetMaxOpenConns(1)
	return d, nil
}

func (d *database) close() error {
	d.unmarkLog()
	err := errors.Join(d.readers.Close(), d.writer.Close())
	// A checkpoint may be under way in the background. Any later one finds the writer closed.
	d.writeQueue <- struct{}{}
	<-d.writeQueue
	return err
}

const (
	insert = `INSERT INTO payonce_records (` + sqlstore.Columns + `)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $7, $8) ON CONFLICT (id) DO NOTHING`
	update = `UPDATE payonce_records
		SET version = $2, outcome = $3, reference = $4, lane = $5, data = $6, updated_at = $7, leased_until = $8
		WHERE id = $1 AND version = $2 - 1`
)

// Write implements [sqlstore.DB].
func (d *database) Write(ctx context.Context, row sqlstore.Values, lease time.Duration) error {
	statement := update
	if row.Version == 1 {
		statement = insert
	}
	err := d.transact(ctx, func(tx *sql.Tx) error {
		// The clock is read after the lock is taken, so that waiting for the lock does not shorten the lease.
		now := time.Now()
		result, err := tx.ExecContext(ctx, statement,
			row.ID, row.Version, row.Outcome, row.Reference, row.Lane, row.Data, formatTime(now), formatTime(now.Add(lease)))
		if resultCode(err) == sqlite3.SQLITE_CONSTRAINT_UNIQUE {
			return payonce.ErrTaken
		}
		if err != nil {
			return err
		}
		changed, err := result.RowsAffected()
		if err == nil && changed == 0 {
			return payonce.ErrStale
		}
		return err
	})
	if err != nil {
		return err
	}
	return d.checkpoint(ctx)
}

// transact runs change in a transaction, in WAL mode.
func (d *database) transact(ctx context.Context, change func(*sql.Tx) error) error {
	return d.withWriter(ctx, func() error {
		if err := d.useWAL(ctx); err != nil {
			return err
		}
		return d.commit(ctx, change)
	})
}

// commit runs change in a transaction. It must be the caller's turn in writeQueue.
func (d *database) commit(ctx context.Context, change func(*sql.Tx) error) error {
	tx, err := d.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := change(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// withWriter waits for the callers that came before it. It then runs write,
// and repeats it while another process holds a lock.
func (d *database) withWriter(ctx context.Context, write func() error) error {
	select {
	case d.writeQueue <- struct{}{}:
		defer func() { <-d.writeQueue }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := d.checkSameFile(); err != nil {
		return err
	}
	return retryWhileBusy(ctx, write)
}

// checkSameFile fails if the file has been moved, removed or replaced. SQLite
// would keep using the old file, and miss what other processes save in the new one.
func (d *database) checkSameFile() error {
	file, err := os.Stat(d.path)
	if err == nil && !os.SameFile(file, d.file) {
		return errors.New("the file was replaced while it was open")
	}
	return err
}

// retryWhileBusy repeats try while another process holds the lock that it needs.
// SQLite's own busy_timeout is not enough. It does not cover the switch to WAL
// mode, and it slows to ten tries a second, which lets one busy process starve the others.
func retryWhileBusy(ctx context.Context, try func() error) error {
	for waited := false; ; waited = true {
		err := try()
		if isBusy(err) {
			time.Sleep(busyPollInterval)
			continue
		}
		switch {
		case err == nil || ctx.Err() == nil:
			return err
		case waited:
			return fmt.Errorf("waiting for another process to unlock the file: %w", ctx.Err())
		default:
			return ctx.Err() // The cause is clearer than SQLite's "interrupted".
		}
	}
}

// isBusy reports whether err means that another connection holds a lock.
func isBusy(err error) bool {
	return resultCode(err)&0xff == sqlite3.SQLITE_BUSY || errors.Is(err, errCheckpointBusy) || errors.Is(err, errReaderOpen)
}

// resultCode returns SQLite's extended result code for err, or 0.
func resultCode(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code()
	}
	return 0
}

// timeLayout is the form of a stored time, which is always UTC. It has a fixed
// width, so it sorts correctly as text, and SQLite's date functions can read it.
const timeLayout = "2006-01-02 15:04:05.000000"

func formatTime(t time.Time) string { return t.UTC().Format(timeLayout) }

// A storedTime reads a column that formatTime wrote.
type storedTime time.Time

// Scan implements [sql.Scanner].
func (s *storedTime) Scan(value any) error {
	text, _ := value.(string)
	t, err := time.Parse(timeLayout, text)
	*s = storedTime(t)
	return err
}

package sqlite

// SQLite commits to a write-ahead log, the -wal file beside the main file. A
// checkpoint copies the log into the main file. Each save makes one, so that
// losing the log loses no record.
//
// A reader that is still open needs the main file as it was, and no checkpoint
// can finish until it ends. Saves then go on in the log alone.

import (
	"context"
	"errors"
	"time"
)

// readerWait is how long a reader may hold saves up, and how often the
// checkpoint is tried after that.
const readerWait = 250 * time.Millisecond

var (
	errCheckpointBusy = errors.New("another connection is making a checkpoint")
	errReaderOpen     = errors.New("a reader keeps the checkpoint from finishing")
)

// A backlog describes commits that a reader is keeping out of the main file.
// The zero value means that there are none.
type backlog struct {
	since time.Time
	retry *time.Timer // set once saves have stopped waiting
}

// checkpoint copies every commit into the main file, unless a reader is in the
// way for longer than readerWait. Saves that commit while it waits for its turn
// share the work: the first checkpoint leaves the others nothing to copy.
func (d *database) checkpoint(ctx context.Context) error {
	return d.withWriter(ctx, func() error {
		if d.backlog.retry != nil {
			return nil // Even a failed try sorts the whole log, so it is left to the timer.
		}
		err := d.tryCheckpoint(ctx)
		if err == nil {
			d.backlog = backlog{}
		}
		if !errors.Is(err, errReaderOpen) {
			return err
		}
		if d.backlog.since.IsZero() {
			d.backlog.since = time.Now()
		}
		if time.Since(d.backlog.since) < readerWait {
			return err // withWriter tries again.
		}
		d.backlog.retry = time.AfterFunc(readerWait, d.retryCheckpoint)
		return nil
	})
}

// retryCheckpoint copies the backlog once the reader has gone, even if no save follows.
func (d *database) retryCheckpoint() {
	d.writeQueue <- struct{}{}
	defer func() { <-d.writeQueue }()
	if isBusy(d.tryCheckpoint(context.Background())) {
		d.backlog.retry.Reset(readerWait)
		return
	}
	// If it failed for another reason, the next save meets that error and reports it.
	d.backlog = backlog{}
}

// tryCheckpoint makes one attempt. Only a complete checkpoint counts: a partial
// one skips every page that a later commit has changed again.
func (d *database) tryCheckpoint(ctx context.Context) error {
	var busy bool
	var framesInLog, framesCopied int
	err := d.writer.QueryRowContext(ctx, "PRAGMA wal_checkpoint(FULL)").Scan(&busy, &framesInLog, &framesCopied)
	switch {
	case err != nil:
		return err
	case framesCopied < framesInLog:
		return errReaderOpen
	case busy && framesInLog < 0: // It did not start.
		return errCheckpointBusy
	}
	return nil
}

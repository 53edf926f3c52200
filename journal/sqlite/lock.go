package sqlite

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/payonce/payonce/journal/internal/sqlstore"
)

// ErrLocked means that [Journal.TryLock] found the lock taken. It equals the ErrLocked of package postgres.
var ErrLocked = sqlstore.ErrLocked

// heldLocks has each lock that is not released yet. If its caller drops the
// release function, the garbage collector would otherwise close the lock's file.
var heldLocks sync.Map

// TryLock takes the journal's one lock, for a job that must run alone. It does not
// wait: if the lock is taken, even by this process, the error is [ErrLocked]. The
// lock excludes only other calls of TryLock, and no read or save.
//
// The lock lasts until release is called or the process dies, even if ctx ends or
// the journal is closed. Run the job with locked, which ends with ctx or at release.
// Release may be called more than once.
//
// The lock is on an empty file beside the journal, with "-lock" added to its name.
// That file stays. If it is removed, the lock is lost: locked ends within a second, and [context.Cause] says why.
func (j *Journal) TryLock(ctx context.Context) (locked context.Context, release func(), err error) {
	if err := j.store.CheckTable(ctx); err != nil {
		return nil, nil, j.store.Wrap(err) // The journal is closed, or its path now leads to another file.
	}
	lock := flock.New(realPath(j.db.path)+"-lock", flock.SetPermissions(j.db.file.Mode().Perm()))
	taken, err := lock.TryLock()
	if err != nil {
		return nil, nil, j.store.Wrap(fmt.Errorf("taking the lock: %w", err))
	}
	if !taken {
		return nil, nil, j.store.Wrap(ErrLocked)
	}
	heldLocks.Store(lock, nil)
	locked, cancel := context.WithCancelCause(ctx)
	watchLock(locked, lock, func() { cancel(j.store.Wrap(fmt.Errorf("the lock was lost: %s was removed", lock.Path()))) })
	return locked, func() {
		cancel(nil)
		_ = lock.Unlock() // If this fails, the lock ends with the process.
		heldLocks.Delete(lock)
	}, nil
}

// watchInterval is shorter than a person needs to remove the lock's file and start another job.
const watchInterval = 500 * time.Millisecond

// watchLock calls lost if the lock's path stops leading to the file that is locked, until ctx ends.
func watchLock(ctx context.Context, lock *flock.Flock, lost func()) {
	time.AfterFunc(watchInterval, func() {
		if ctx.Err() != nil {
			return
		}
		held, heldErr := lock.Stat()
		named, err := os.Stat(lock.Path())
		if heldErr != nil || err != nil || !os.SameFile(held, named) {
			lost()
			return
		}
		watchLock(ctx, lock, lost)
	})
}

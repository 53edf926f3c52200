package sqlite

import (
	"io/fs"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// isMountPoint reports whether the file is mounted by itself. Kernels before 5.8 do not say.
func isMountPoint(path string) bool {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, 0, 0, &stat)
	return err == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// markLog tells other processes that the log has been checked against the main
// file, until unmark is called or this process dies. If it fails, they check again.
//
// The mark is a shared lock on the log, which SQLite itself never locks. That
// the log is merely open would prove nothing: another process may be checking it.
func markLog(path string, main fs.FileInfo) (unmark func()) {
	log, err := os.Open(path + "-wal")
	if err != nil {
		return func() {}
	}
	_ = unix.FcntlFlock(log.Fd(), unix.F_OFD_SETLK, markOf(main, unix.F_RDLCK))
	return func() { _ = log.Close() }
}

// isLogMarked reports whether the log has the mark of markLog for this main file.
func isLogMarked(path string, main fs.FileInfo) bool {
	log, err := os.Open(path + "-wal")
	if err != nil {
		return false
	}
	defer log.Close()
	conflict := markOf(main, unix.F_WRLCK)
	err = unix.FcntlFlock(log.Fd(), unix.F_OFD_GETLK, conflict)
	return err == nil && conflict.Type == unix.F_RDLCK
}

// markOf returns a lock on the byte whose offset is the main file's inode number,
// so that the mark does not count for a backup that has been moved into its place.
func markOf(main fs.FileInfo, lockType int16) *unix.Flock_t {
	inode := main.Sys().(*syscall.Stat_t).Ino
	return &unix.Flock_t{Type: lockType, Start: int64(inode % math.MaxInt64), Len: 1}
}

package sqlite

import (
	"fmt"
	"os"
	"regexp"
	"syscall"
	"testing"
)

// Reading the header through a descriptor of our own would, at its Close, drop
// the lock by which other processes know that the file is in use.
func TestSecondOpenKeepsTheLock(t *testing.T) {
	path := newPath(t)
	j := mustOpen(t, path)
	check(t, j.Save(t.Context(), first("a")))
	check(t, mustOpen(t, path).Close())

	locks, err := os.ReadFile("/proc/locks")
	if err != nil {
		t.Skip(err)
	}
	if !regexp.MustCompile(fmt.Sprintf(`READ .*:%d `, j.db.file.Sys().(*syscall.Stat_t).Ino)).Match(locks) {
		t.Errorf("the file has no lock:\n%s", locks)
	}
}

// Damage to an index that Open does not otherwise read shows whether it checked the whole file.
func TestOpenBesideARunningWorkerSkipsTheCheck(t *testing.T) {
	path := newPath(t)
	worker := mustOpen(t, path)
	check(t, worker.Save(t.Context(), first("a")))
	runSQL(t, path, `PRAGMA writable_schema = ON;
		UPDATE sqlite_schema SET sql = replace(sql, 'IS NOT NULL', 'IS NULL') WHERE name = 'payonce_records_lane'`)
	check(t, mustOpen(t, path).Close())

	check(t, worker.Close())
	_, err := Open(t.Context(), path)
	wantError(t, err, "malformed")
}

// Every Linux has files or directories that are mounted, and this needs no right to mount one.
func TestKnowsAMountPoint(t *testing.T) {
	if !isMountPoint("/proc") || isMountPoint(newFile(t, nil)) {
		t.Error("/proc is a mount point, and a new file is not")
	}
}

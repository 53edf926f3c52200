package crashtest

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/payonce/payonce/journal/sqlite"
	"github.com/payonce/payonce/sandbox"
)

// inOwnMountNamespace runs f on a thread whose mounts nothing else sees, and which ends with f.
func inOwnMountNamespace(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := syscall.Unshare(syscall.CLONE_NEWNS)
		if err == nil {
			err = syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, "")
		}
		if err == nil {
			err = f()
		}
		done <- err
	}()
	return <-done
}

func TestFileMountedByItself(t *testing.T) {
	t.Parallel()
	s, box := stores["sqlite"](t), sandbox.New(sandbox.NoLimits())
	j := s.open(t)
	payAll(t, box, j, 1)
	check(t, j.Close())
	before := readFile(t, s.Source)

	alone, volume := filepath.Join(t.TempDir(), "journal.db"), t.TempDir()
	check(t, os.WriteFile(alone, nil, 0o600))
	open := func(path string) error {
		j, err := sqlite.OpenExisting(t.Context(), path)
		if err != nil {
			return err
		}
		return j.Close()
	}
	var aloneErr, volumeErr error
	err := inOwnMountNamespace(func() error {
		err := errors.Join(
			syscall.Mount(s.Source, alone, "", syscall.MS_BIND, ""),
			syscall.Mount(filepath.Dir(s.Source), volume, "", syscall.MS_BIND, ""))
		aloneErr, volumeErr = open(alone), open(filepath.Join(volume, "journal.db"))
		return errors.Join(err, syscall.Unmount(alone, syscall.MNT_DETACH), syscall.Unmount(volume, syscall.MNT_DETACH))
	})
	if errors.Is(err, os.ErrPermission) {
		// The package sqlite still tests that it knows a mount point.
		t.Log("this process may not mount, so it opens the journal where it is")
		check(t, open(s.Source))
		return
	}
	check(t, err)
	wantErrorWith(t, aloneErr, "mount the journal's whole directory")
	check(t, volumeErr)
	if string(readFile(t, s.Source)) != string(before) {
		t.Error("the file was changed")
	}
}

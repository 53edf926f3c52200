//go:build !linux

package sqlite

import "io/fs"

// Only Linux reports a file that is mounted by itself, and has the kind of lock
// that marks a log as checked. Elsewhere, every Open checks the whole journal.

func isMountPoint(string) bool { return false }

func markLog(string, fs.FileInfo) (unmark func()) { return func() {} }

func isLogMarked(string, fs.FileInfo) bool { return false }

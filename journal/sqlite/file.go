package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/payonce/payonce/journal/internal/sqlstore"
)

var errNotAJournal = errors.New("the file is not a payonce journal, and was left untouched")

// absolutePath refuses a path that was probably not meant as a file name. It makes
// any other path absolute, because the working directory may change before a
// later connection is opened.
func absolutePath(path string) (string, error) {
	switch {
	case path == "":
		return "", errors.New("the path is empty")
	case strings.Contains(path, "://"), credentials.MatchString(missingPart(path)):
		// The error does not quote the path, which may contain a password.
		return "", errors.New("want a file's path, not a URL or a connection string")
	case strings.HasPrefix(path, ":memory:"), strings.HasPrefix(path, "file:"):
		return "", fmt.Errorf("want a file's path, not %q; tests can use payonce.NewMemoryJournal", path)
	case path != strings.TrimSpace(path):
		return "", fmt.Errorf("the path %q starts or ends with white space", path)
	}
	return filepath.Abs(path)
}

// credentials matches the ways in which a connection string holds a password.
var credentials = regexp.MustCompile(`(?is):.*@|(password|pwd)\s*=`)

// missingPart returns the end of path that does not exist yet. A file or a
// directory that exists is no connection string, whatever its name looks like.
func missingPart(path string) string {
	for end := len(path); end > 0; end = strings.LastIndexAny(path[:end], `/\`) {
		if _, err := os.Stat(path[:end]); err == nil {
			return path[end:]
		}
	}
	return path
}

var errMountedAlone = errors.New("the file is mounted by itself, so its -wal file would be lost with this container, " +
	"and hidden from others: mount the journal's whole directory")

// prepareFile checks that the file at path is a journal that is safe to open.
// If mayCreate is set, it also accepts an empty file, and creates a missing one.
func prepareFile(ctx context.Context, path string, migrations sqlstore.Migrations, mayCreate bool) (fs.FileInfo, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	file, err := statOrCreate(path, mayCreate)
	switch {
	case err != nil:
		return nil, err
	case !file.Mode().IsRegular():
		return nil, errors.New("the path does not name a regular file")
	case isMountPoint(path):
		return nil, errMountedAlone
	case file.Size() > 0:
		if err := checkHeader(ctx, path); err != nil {
			return nil, err
		}
		return file, checkContent(ctx, path, migrations)
	case !mayCreate:
		return nil, sqlstore.ErrNoJournal
	}
	return file, nil
}

// realPath follows symbolic links, as SQLite does to place the files beside a
// journal. It leaves the path of a missing file as it is.
func realPath(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// createMu keeps other goroutines from opening a new file until we have closed
// our descriptor. Closing any descriptor of a file releases all of the process's
// POSIX locks on it, including SQLite's.
var createMu sync.Mutex

func statOrCreate(path string, mayCreate bool) (fs.FileInfo, error) {
	createMu.Lock()
	defer createMu.Unlock()

	// Look for the log before the file. A log appears only after the file has
	// content, so a journal that another process is creating never looks lost.
	_, logErr := os.Stat(path + "-wal")
	file, err := os.Stat(path)
	missing := errors.Is(err, fs.ErrNotExist)
	switch {
	case logErr == nil && (missing || err == nil && file.Size() == 0):
		return nil, errors.New("the file is gone or empty, but its -wal file remains: restore the journal, or remove the -wal file to start a new one")
	case !missing:
		return file, err
	case !mayCreate:
		return nil, fmt.Errorf("%w: %w", sqlstore.ErrNoJournal, fs.ErrNotExist)
	}

	// SQLite would create the file with mode 0644. The -wal and -shm files get the same mode as this one.
	created, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		err = created.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.Stat(path)
}

// checkHeader checks that the file has our application id. It reads through
// SQLite, which knows when it is safe to close a descriptor (see createMu).
//
// With immutable, SQLite takes no lock, recovers nothing and creates no other
// file. With writable_schema, it reads the header even during a checkpoint, when
// the header can count more pages than the file has.
func checkHeader(ctx context.Context, path string) error {
	var id int
	err := queryOnce(ctx, fileURI(path, fileAlone+"&_pragma=writable_schema(ON)"), "PRAGMA application_id", &id)
	if resultCode(err) == sqlite3.SQLITE_NOTADB || err == nil && id != applicationID {
		return errNotAJournal
	}
	return err
}

// fileURI escapes path, which the driver would otherwise cut at a '?'.
func fileURI(path, query string) string {
	path = "/" + strings.TrimPrefix(filepath.ToSlash(path), "/") // C:\a is /C:/a
	return (&url.URL{Scheme: "file", Path: path, RawQuery: query}).String()
}

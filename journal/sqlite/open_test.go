package sqlite

import (
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal/internal/sqlstore"
)

var openers = map[string]func(context.Context, string) (*Journal, error){"Open": Open, "OpenExisting": OpenExisting}

// contents returns the files in dir.
func contents(t *testing.T, dir string) map[string][]byte {
	entries, err := os.ReadDir(dir)
	check(t, err)
	files := map[string][]byte{}
	for _, entry := range entries {
		files[entry.Name()], _ = os.ReadFile(filepath.Join(dir, entry.Name()))
	}
	return files
}

// runSQL runs statements as another program would.
func runSQL(t *testing.T, path, statements string) *sql.DB {
	db, err := sql.Open("sqlite", path)
	check(t, err)
	t.Cleanup(func() { db.Close() })
	_, err = db.ExecContext(t.Context(), statements)
	check(t, err)
	return db
}

func TestRefusedFilesAreUntouched(t *testing.T) {
	const foreign = "not a payonce journal"
	raw := func(data string) func(*testing.T, string) {
		return func(t *testing.T, path string) { check(t, os.WriteFile(path, []byte(data), 0o644)) }
	}
	database := func(statements string) func(*testing.T, string) {
		return func(t *testing.T, path string) { runSQL(t, path, statements).Close() }
	}
	for name, c := range map[string]struct {
		make func(*testing.T, string)
		want string
	}{
		"random bytes": {raw(strings.Repeat(rand.Text(), 400)), foreign},
		"text":         {raw("id,amount\n1,100\n"), foreign},
		"one byte":     {raw("\n"), foreign},
		"database":     {database("CREATE TABLE users (name)"), foreign},
		"same version": {database("CREATE TABLE payonce_records (id); PRAGMA user_version = 1"), foreign},
		"WAL database": {database("PRAGMA journal_mode = WAL; CREATE TABLE users (name)"), foreign},
		"database in use": {func(t *testing.T, path string) {
			runSQL(t, path, "PRAGMA journal_mode = WAL; CREATE TABLE users (name)")
		}, foreign},
		"directory":        {func(t *testing.T, path string) { check(t, os.Mkdir(path, 0o700)) }, "regular file"},
		"only a log":       {func(t *testing.T, path string) { raw("frames")(t, path+"-wal") }, "-wal file remains"},
		"newer format":     {database(migrations[0] + "PRAGMA user_version = 99"), "format 99"},
		"newer format WAL": {database(migrations[0] + "PRAGMA user_version = 99; PRAGMA journal_mode = WAL"), "upgrade payonce"},
	} {
		t.Run(name, func(t *testing.T) {
			path := newPath(t)
			c.make(t, path)
			before := contents(t, filepath.Dir(path))
			for _, open := range openers {
				_, err := open(t.Context(), path)
				wantError(t, err, path, c.want)
			}
			if after := contents(t, filepath.Dir(path)); !maps.EqualFunc(before, after, bytes.Equal) {
				t.Errorf("the files changed: %q became %q", slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after)))
			}
		})
	}
}

func TestPathsThatAreNoFile(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, want := range map[string]string{
		"":                            "empty",
		" ":                           "white space",
		"journal.db\n":                "white space",
		":memory:":                    "NewMemoryJournal",
		":memory:?cache=shared":       "NewMemoryJournal",
		"file::memory:":               "want a file's path",
		"file:journal.db?mode=memory": "want a file's path",
		"postgres://u:hunter2@db/x":   "not a URL",
		"host=db password=hunter2":    "not a URL",
		"u:hunter2@db/x":              "not a URL",
		"u:a/hunter2@db:5432/x":       "not a URL",
		"u:hunter2@db":                "not a URL",
		"//u:hunter2@db/x":            "not a URL",
		"postgres:/u:hunter2@db/x":    "not a URL",
		"Host=db;Password = hunter2":  "not a URL",
		"Server=db;Pwd=hunter2":       "not a URL",
		"missing/journal.db":          "missing",
		"a\x00b":                      "invalid argument",
	} {
		for _, open := range openers {
			_, err := open(t.Context(), path)
			wantError(t, err, want)
			if strings.Contains(err.Error(), "hunter2") {
				t.Errorf("the password shows: %v", err)
			}
		}
	}
	if files := contents(t, "."); len(files) > 0 {
		t.Errorf("created %q", slices.Collect(maps.Keys(files)))
	}
}

func TestOddNamesAndFileModes(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has neither these names nor these modes")
	}
	for _, name := range []string{"a?mode=memory", "a#b", "100%", "a%20b", "a b+c&d", "é'\"", "./:memory:"} {
		dir := t.TempDir()
		t.Chdir(dir)
		j := mustOpen(t, name)
		t.Chdir(t.TempDir()) // the first read connects later
		check(t, j.Save(t.Context(), first("a")))
		wantRow(t, j, "a")
		for _, suffix := range []string{"", "-wal", "-shm"} {
			file, err := os.Stat(filepath.Join(dir, name+suffix))
			check(t, err)
			if file.Mode() != 0o600 {
				t.Errorf("%s has mode %v", file.Name(), file.Mode())
			}
		}
		check(t, j.Close())
		if files := contents(t, dir); len(files) != 1 {
			t.Errorf("%q left %q", name, slices.Collect(maps.Keys(files)))
		}
		wantRow(t, mustOpen(t, filepath.Join(dir, name)), "a")
	}
}

func TestNamesThatExistAreNotConnectionStrings(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not allow these names")
	}
	t.Chdir(t.TempDir())
	check(t, os.Mkdir("a:b@c", 0o700))
	check(t, mustOpen(t, "a:b@c/journal.db").Close())
	check(t, os.Rename("a:b@c/journal.db", "d:e@f"))
	mustOpen(t, "d:e@f")
}

func TestOpenExisting(t *testing.T) {
	path := newPath(t)
	_, err := OpenExisting(t.Context(), path)
	wantError(t, err, path, "no journal")
	if !errors.Is(err, fs.ErrNotExist) || len(contents(t, filepath.Dir(path))) > 0 {
		t.Errorf("got %v, want fs.ErrNotExist and no file", err)
	}

	check(t, os.WriteFile(path, nil, 0o600))
	_, err = OpenExisting(t.Context(), path)
	wantError(t, err, path, "no journal")
	if files := contents(t, filepath.Dir(path)); len(files) != 1 || len(files["journal.db"]) > 0 {
		t.Errorf("an empty file became %q", files)
	}

	service := mustOpen(t, path)
	j, err := OpenExisting(t.Context(), path)
	check(t, err)
	defer j.Close()
	check(t, j.Save(t.Context(), first("a")))
	wantRow(t, service, "a")
}

func TestBackupOpens(t *testing.T) {
	path, backup := newPath(t), newPath(t)
	check(t, mustOpen(t, path).Save(t.Context(), first("a")))
	runSQL(t, path, "VACUUM INTO '"+backup+"'")
	wantRow(t, mustOpen(t, backup), "a")
}

func TestMigration(t *testing.T) {
	path := newPath(t)
	check(t, mustOpen(t, path).Save(t.Context(), first("a")))
	const addNote = "ALTER TABLE payonce_records ADD note TEXT; PRAGMA user_version = 2;"
	two := append(slices.Clone(migrations), addNote)

	_, err := open(t.Context(), path, append(slices.Clone(two), "SELECT broken"), true)
	wantError(t, err, path, "broken")
	_, err = open(t.Context(), path, two, false)
	wantError(t, err, "has format 1")

	var wg sync.WaitGroup
	for range 8 { // the script fails if it runs twice
		wg.Go(func() {
			j, err := open(t.Context(), path, two, true)
			if err != nil {
				t.Error(err)
				return
			}
			defer j.Close()
			wantRow(t, j, "a")
		})
	}
	wg.Wait()
	runSQL(t, path, "SELECT note FROM payonce_records")
	_, err = Open(t.Context(), path)
	wantError(t, err, path, "format 2")
}

func TestOpenAddsTheChangesIndex(t *testing.T) {
	path := newPath(t)
	old := openAsOldRelease(t, path)
	insertRows(t, old, "a", 1)
	for _, c := range []struct {
		opener  string
		indexes int
	}{{"OpenExisting", 0}, {"Open", 1}} {
		j, err := openers[c.opener](t.Context(), path)
		check(t, err)
		listed := 0
		for _, err := range j.List(t.Context(), payonce.Filter{ChangedWithin: time.Hour}) {
			check(t, err)
			listed++
		}
		check(t, j.Close())
		var indexes, format int
		check(t, old.QueryRowContext(t.Context(), "SELECT count(*), (SELECT * FROM pragma_user_version) FROM sqlite_schema WHERE name = $1",
			sqlstore.ChangesIndex).Scan(&indexes, &format))
		if listed != 1 || indexes != c.indexes || format != 1 {
			t.Errorf("after %s: listed %d rows, with %d such indexes, in format %d", c.opener, listed, indexes, format)
		}
	}
}

const childEnv = "PAYONCE_TEST_SQLITE_CHILD"

// child opens each of paths and saves a row, once its standard input closes.
func child(paths []string) error {
	_, _ = os.Stdin.Read(make([]byte, 1))
	for _, path := range paths {
		j, err := Open(context.Background(), path)
		if err != nil {
			return err
		}
		if err := errors.Join(j.Save(context.Background(), first(fmt.Sprint(os.Getpid()))), j.Close()); err != nil {
			return err
		}
	}
	return nil
}

// runChildren runs n children at once, and returns the ids of their rows.
func runChildren(t *testing.T, n int, paths ...string) (ids []string) {
	gate, release, err := os.Pipe()
	check(t, err)
	defer gate.Close()
	var wg sync.WaitGroup
	defer wg.Wait()
	defer release.Close()
	for range n {
		cmd := exec.CommandContext(t.Context(), os.Args[0], paths...)
		cmd.Env = append(os.Environ(), childEnv+"=1", "GORACE=atexit_sleep_ms=0")
		cmd.Stdin, cmd.Stderr = gate, t.Output()
		check(t, cmd.Start())
		ids = append(ids, fmt.Sprint(cmd.Process.Pid))
		wg.Go(func() {
			if err := cmd.Wait(); err != nil {
				t.Errorf("child: %v", err)
			}
		})
	}
	return ids
}

func TestProcessesOpenNewFilesAtOnce(t *testing.T) {
	var paths []string
	for range 12 {
		paths = append(paths, newPath(t))
	}
	ids := runChildren(t, 8, paths...)
	for _, path := range paths {
		j := mustOpen(t, path)
		for _, id := range ids {
			wantRow(t, j, id)
		}
	}
}

func TestPrinting(t *testing.T) {
	path := newPath(t)
	j := mustOpen(t, path)
	_, err := j.Load(t.Context(), payonce.ByID, "a")
	wantError(t, err, fmt.Sprint(j), path)
}

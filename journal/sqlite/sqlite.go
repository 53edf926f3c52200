// Package sqlite stores a [payonce.Journal] in a SQLite file, which any number
// of processes on one machine can share. It needs no cgo.
//
// When a save returns, it is synced to disk. It is in the main file too, unless a
// long read is open: then it is only in the -wal file beside it, until that read
// ends. Keep the two together, and on a local disk, because SQLite's locks do not
// work over a network file system.
package sqlite

import (
	"context"
	"iter"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal/internal/sqlstore"
)

// A Journal is a [payonce.Journal] in a SQLite file. It is safe for concurrent
// use. A save waits for other writers for as long as its context allows. A reader,
// such as a backup, holds saves up once, for a quarter of a second.
type Journal struct {
	store *sqlstore.Store
	db    *database
}

var _ payonce.Journal = (*Journal)(nil)

// Open opens the journal at path, and migrates one of an older format. If the
// file is missing, Open creates it with mode 0600, but not its directory.
// A file that holds anything else, or a newer format, is refused and left as it is.
//
// Open also refuses a file that is mounted by itself, a file that is damaged, and
// a -wal file that would damage the file or undo a save in it. To know that, it
// reads the whole journal, except on Linux while another Journal has it open.
//
// The path is a plain file name: ":memory:" and URIs are refused.
func Open(ctx context.Context, path string) (*Journal, error) {
	return open(ctx, path, migrations, true)
}

// OpenExisting is like [Open], but neither creates nor migrates a journal, so
// that a mistyped path cannot report a paid record as never sent. The journal
// that it returns can be written to.
func OpenExisting(ctx context.Context, path string) (*Journal, error) {
	return open(ctx, path, migrations, false)
}

func open(ctx context.Context, path string, migrations sqlstore.Migrations, mayMigrate bool) (*Journal, error) {
	store := &sqlstore.Store{Name: "SQLite journal", Table: "payonce_records"}
	path, err := absolutePath(path)
	if err != nil {
		return nil, store.Wrap(err)
	}
	store.Name += ` "` + path + `"`
	file, err := prepareFile(ctx, realPath(path), migrations, mayMigrate)
	if err != nil {
		return nil, store.Wrap(err)
	}
	db, err := connect(path, file)
	if err != nil {
		return nil, store.Wrap(err)
	}
	store.DB = db
	if err = db.migrate(ctx, migrations, mayMigrate); err == nil {
		err = store.CheckTable(ctx)
	}
	if err != nil {
		_ = db.close()
		return nil, store.Wrap(err)
	}
	// An earlier release, or a killed process, may have left commits only in the
	// log. If they cannot be copied now, the next save copies them or fails.
	_ = db.tryCheckpoint(ctx)
	db.unmarkLog = markLog(realPath(path), file)
	return &Journal{store: store, db: db}, nil
}

// Load implements [payonce.Journal].
func (j *Journal) Load(ctx context.Context, by payonce.Column, value string) (payonce.Row, error) {
	return j.store.Load(ctx, by, value)
}

// Save implements [payonce.Journal].
func (j *Journal) Save(ctx context.Context, row payonce.Row) error { return j.store.Save(ctx, row) }

// List implements [payonce.Journal]. It holds one page of rows at a time. With
// ChangedWithin or Prefix, it also holds the ids of all the rows that those select.
func (j *Journal) List(ctx context.Context, filter payonce.Filter) iter.Seq2[payonce.Row, error] {
	return j.store.List(ctx, filter)
}

// Close releases the file. Later calls to the other methods fail.
func (j *Journal) Close() error { return j.store.Wrap(j.db.close()) }

// String returns the journal's name, which includes its absolute path.
func (j *Journal) String() string { return j.store.Name }

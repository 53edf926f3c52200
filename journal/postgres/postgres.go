// Package postgres stores a [payonce.Journal] in PostgreSQL, for workers on any
// number of machines.
//
// The journal lives in the first schema of the connection's search_path, so two
// schemas are two journals. Leases use the database's clock. A save has
// reached the server's disk when it returns, even where synchronous_commit is off.
// It fails if its wait for a synchronous standby was cancelled.
//
// The journal refuses a standby, which may lack recent payments, when it opens
// and on every read. It works behind PgBouncer in transaction mode.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal/internal/sqlstore"
)

// A Journal is a [payonce.Journal] in a PostgreSQL schema. It is safe for
// concurrent use, and reconnects by itself. Neither its errors nor its printed
// form show the password.
type Journal struct {
	store  *sqlstore.Store
	pool   *pgxpool.Pool
	schema string
	close  func()
}

var _ payonce.Journal = (*Journal)(nil)

// Open connects to url, which is a URL or a keyword/value string as
// [pgxpool.ParseConfig] reads them. It creates the tables if they are missing,
// migrates those of an older format, and refuses a newer one. Any number of
// processes may call it at once.
//
// Once the tables exist (see [Schema]), the role needs no rights on them but
// SELECT, INSERT and UPDATE.
func Open(ctx context.Context, url string) (*Journal, error) { return openURL(ctx, url, true) }

// OpenExisting is like [Open], but neither creates nor migrates a journal, so
// that the wrong database or schema cannot report a paid record as never sent.
// The journal that it returns can be written to.
func OpenExisting(ctx context.Context, url string) (*Journal, error) { return openURL(ctx, url, false) }

// OpenPool is like [Open], but uses the caller's pool. The journal changes no
// setting of the pool's sessions, and never closes the pool. It closes a single
// connection only if that connection leads to a standby.
func OpenPool(ctx context.Context, pool *pgxpool.Pool) (*Journal, error) {
	if pool == nil {
		return nil, errors.New(namePrefix + ": the pool is nil")
	}
	return open(ctx, pool, searchPath{}, migrations, true)
}

// namePrefix begins the journal's name, and so every error.
const namePrefix = "PostgreSQL journal"

func openURL(ctx context.Context, url string, mayMigrate bool) (*Journal, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", namePrefix, err)
	}
	if config.ConnConfig.ValidateConnect == nil {
		config.ConnConfig.ValidateConnect = requirePrimary
	}
	path := searchPath{fromURL: config.ConnConfig.RuntimeParams["search_path"]}
	j, err := openNewPool(ctx, config, path, mayMigrate)
	if path.fromURL != "" && sqlState(err) == protocolViolation {
		// PgBouncer refuses search_path as a start-up parameter.
		config = config.Copy()
		delete(config.ConnConfig.RuntimeParams, "search_path")
		path.setLocally = true
		return openNewPool(ctx, config, path, mayMigrate)
	}
	return j, err
}

// openNewPool opens a journal on a pool of its own, which Close closes.
func openNewPool(ctx context.Context, config *pgxpool.Config, path searchPath, mayMigrate bool) (*Journal, error) {
	// The pool keeps this context to open connections in the background, so it must not end with ctx.
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", journalName(config), err)
	}
	j, err := open(ctx, pool, path, migrations, mayMigrate)
	if err != nil {
		pool.Close()
		return nil, err
	}
	j.close = pool.Close
	return j, nil
}

func open(ctx context.Context, pool *pgxpool.Pool, path searchPath, migrations sqlstore.Migrations, mayMigrate bool) (*Journal, error) {
	store := &sqlstore.Store{Name: journalName(pool.Config())}
	schema, err := findSchema(ctx, pool, path)
	if err != nil {
		return nil, store.Wrap(err)
	}
	// The name includes the schema, so that a later change of search_path cannot lead to another journal.
	store.Table = pgx.Identifier{schema, "payonce_records"}.Sanitize()
	store.Name += fmt.Sprintf(" (schema %q)", schema)
	store.DB = newDatabase(pool, store.Table)
	if err = migrate(ctx, pool, schema, migrations, mayMigrate); err == nil {
		err = store.CheckTable(ctx)
	}
	if err == nil && mayMigrate {
		err = addChangesIndex(ctx, pool, schema)
	}
	if err != nil {
		return nil, store.Wrap(err)
	}
	return &Journal{store: store, pool: pool, schema: schema, close: func() {}}, nil
}

// journalName names the server and the database, and leaves out the password.
func journalName(config *pgxpool.Config) string {
	c := config.ConnConfig
	database := c.Database
	if database == "" {
		database = c.User // The server uses the same default.
	}
	return namePrefix + " " + net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))) + "/" + database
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

// Close closes the journal's connections, once the calls in progress have
// returned. After [OpenPool] it does nothing. The error is always nil.
func (j *Journal) Close() error {
	j.close()
	return nil
}

// String returns the journal's name, which includes its host, port, database and schema.
func (j *Journal) String() string { return j.store.Name }

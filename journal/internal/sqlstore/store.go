// Package sqlstore holds the code that the SQLite and PostgreSQL journals share:
// the form of a stored row, the queries that read rows, and migrations.
package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/payonce/payonce"
)

// A DB is the part of a journal that differs from one database to the next.
type DB interface {
	// Read selects [Columns] in one statement. The argument from is the SQL
	// that follows the word FROM.
	Read(ctx context.Context, from string, args ...any) ([]StoredRow, error)
	// ReadKeys is like Read, but selects [KeyColumns].
	ReadKeys(ctx context.Context, from string, args ...any) ([]Key, error)
	// ReadIDs reads the rows with these stored ids, in any order, in one statement.
	ReadIDs(ctx context.Context, ids []string) ([]StoredRow, error)
	// Now reads the clock that stamps the rows.
	Now(ctx context.Context) (time.Time, error)
	// Write does the work of [payonce.Journal.Save], in one commit.
	Write(ctx context.Context, row Values, lease time.Duration) error
}

// A Store implements [payonce.Journal] on top of a [DB].
type Store struct {
	Name  string // the prefix of every error; it must not contain a secret
	Table string // the table of records, quoted for SQL
	DB    DB
}

var uniqueColumns = map[payonce.Column]string{payonce.ByID: "id", payonce.ByReference: "reference", payonce.ByLane: "lane"}

// Load implements [payonce.Journal].
func (s *Store) Load(ctx context.Context, by payonce.Column, value string) (payonce.Row, error) {
	column, ok := uniqueColumns[by]
	if !ok {
		return payonce.Row{}, s.Wrap(fmt.Errorf("there is no column %d", by))
	}
	found, err := s.DB.Read(ctx, s.Table+" WHERE "+column+" = $1", escape(value))
	if err != nil {
		return payonce.Row{}, s.Wrap(err)
	}
	if len(found) == 0 {
		return payonce.Row{}, s.Wrap(payonce.ErrNotFound)
	}
	row, err := found[0].toRow()
	return row, s.Wrap(err)
}

// CheckTable fails if the table of records cannot be read.
func (s *Store) CheckTable(ctx context.Context) error {
	_, err := s.DB.Read(ctx, s.Table+" WHERE id = ''")
	return err
}

// Save implements [payonce.Journal].
func (s *Store) Save(ctx context.Context, row payonce.Row) error {
	if row.ID == "" {
		return s.Wrap(errors.New("a row needs an ID"))
	}
	return s.Wrap(s.DB.Write(ctx, valuesOf(row), max(0, row.Lease)))
}

// Wrap prefixes err with the journal's name. It returns nil if err is nil.
func (s *Store) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.Name, err)
}

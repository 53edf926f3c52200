package sqlstore

import (
	"errors"
	"fmt"
)

// Migrations are the SQL scripts that create and upgrade a journal's tables.
// Script n takes the tables from format n to format n+1, and stores the new
// number. Format 0 means that there is no journal yet. Never change a script
// that has been released: add a new one at the end.
type Migrations []string

// Pending returns the scripts that a journal in the format found has yet to
// run. If there are any and mayMigrate is false, it returns an error.
func (m Migrations) Pending(found int, mayMigrate bool) ([]string, error) {
	switch {
	case found < 0:
		return nil, fmt.Errorf("the journal is damaged: its format number is %d", found)
	case found > len(m):
		return nil, fmt.Errorf("the journal has format %d, and this program knows formats up to %d: upgrade payonce", found, len(m))
	case found == len(m) || mayMigrate:
		return m[found:], nil
	case found == 0:
		return nil, ErrNoJournal
	default:
		return nil, fmt.Errorf("the journal has format %d, and this program needs %d: upgrade the service first, which migrates the journal when it calls Open", found, len(m))
	}
}

// ChangesIndex is the name of the index that [CreateChangesIndex] creates.
const ChangesIndex = "payonce_records_updated"

// CreateChangesIndex creates the index that makes Filter.ChangedWithin
// fast. It is no migration: a journal works without it, and releases that do not
// know it accept an extra index, but would refuse a new format.
const CreateChangesIndex = "CREATE INDEX IF NOT EXISTS " + ChangesIndex + " ON payonce_records (updated_at);\n"

// ErrNoJournal means that the journal does not exist, and the caller asked not to create it.
var ErrNoJournal = errors.New("there is no journal here, and none was created")

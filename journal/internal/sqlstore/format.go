package sqlstore

import (
	"errors"
	"fmt"
)

// A Format is the history of a journal's tables. Script n takes them from
// format n to n+1 and records that number; format 0 is no journal at all.
// A released script never changes: a migration is a script added at the end.
type Format []string

// Upgrade returns the scripts that a journal found in the given format still
// needs. Unless mayChange is set, needing any is an error.
func (f Format) Upgrade(found int, mayChange bool) ([]string, error) {
	switch {
	case found < 0:
		return nil, fmt.Errorf("the journal is damaged: it claims format %d", found)
	case found > len(f):
		return nil, fmt.Errorf("the journal has format %d, and this program knows formats up to %d: upgrade payonce", found, len(f))
	case found == len(f) || mayChange:
		return f[found:], nil
	case found == 0:
		return nil, ErrNoJournal
	default:
		return nil, fmt.Errorf("the journal has format %d, and this program needs %d: upgrade the service first, whose Open migrates it", found, len(f))
	}
}

// ErrNoJournal means that a journal which had to exist does not.
var ErrNoJournal = errors.New("there is no journal here, and none was created")

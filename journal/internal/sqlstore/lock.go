package sqlstore

import "errors"

// ErrLocked is the ErrLocked of both stores, so that a caller need not know which one it has.
var ErrLocked = errors.New("another process has locked the journal")

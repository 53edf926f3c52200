package sqlstore

import (
	"encoding/hex"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/payonce/payonce"
)

// Columns lists the table's columns in the order of [StoredRow]'s fields.
const Columns = "id, version, outcome, reference, lane, data, created_at, updated_at, leased_until"

// Values holds the columns that the caller of a save supplies. The store adds the times.
type Values struct {
	ID              string
	Version         int64
	Outcome         string
	Reference, Lane *string // An empty one is stored as NULL, which the unique indexes ignore.
	Data            []byte
}

// A StoredRow is a row as it was read from the table.
type StoredRow struct {
	Values
	Created, Updated, LeasedUntil time.Time
	Now                           time.Time // the store's clock when the row was read
}

// KeyColumns lists the columns of a [Key], in the order of its fields.
const KeyColumns = "id, outcome, created_at"

// A Key is as much of a stored row as List needs to choose and order it.
type Key struct {
	ID, Outcome string
	Created     time.Time
}

// valuesOf converts row to the form that is stored.
func valuesOf(row payonce.Row) Values {
	v := Values{ID: escape(row.ID), Version: row.Version, Outcome: row.Outcome.String(), Data: row.Data}
	if row.Reference != "" {
		v.Reference = new(escape(row.Reference))
	}
	if row.Lane != "" {
		v.Lane = new(escape(row.Lane))
	}
	if v.Data == nil {
		v.Data = []byte{} // Drivers would send nil as NULL.
	}
	return v
}

// toRow converts r to the form that the client uses.
func (r *StoredRow) toRow() (payonce.Row, error) {
	row := payonce.Row{
		ID:        unescape(&r.ID),
		Version:   r.Version,
		Reference: unescape(r.Reference),
		Lane:      unescape(r.Lane),
		Data:      r.Data,
		Lease:     max(0, r.LeasedUntil.Sub(r.Now)),
		Created:   r.Created,
		Updated:   r.Updated,
	}
	if err := row.Outcome.UnmarshalText([]byte(r.Outcome)); err != nil {
		return payonce.Row{}, fmt.Errorf("record %q is damaged: %w", row.ID, err)
	}
	return row, nil
}

const hexPrefix = `\x`

// escape encodes s in hexadecimal if a text column could not hold it, and
// returns an ordinary string unchanged. PostgreSQL refuses NUL and invalid UTF-8.
// A provider chooses the reference, and an odd one must not stop us from saving
// a payment's result.
func escape(s string) string {
	if utf8.ValidString(s) && !strings.Contains(s, "\x00") && !strings.HasPrefix(s, hexPrefix) {
		return s
	}
	return hexPrefix + hex.EncodeToString([]byte(s))
}

// unescape reverses escape. It returns "" for NULL.
func unescape(stored *string) string {
	if stored == nil {
		return ""
	}
	if digits, ok := strings.CutPrefix(*stored, hexPrefix); ok {
		if raw, err := hex.DecodeString(digits); err == nil {
			return string(raw)
		}
	}
	return *stored
}

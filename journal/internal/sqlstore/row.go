package sqlstore

import (
	"encoding/hex"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/payonce/payonce"
)

// Columns lists the table's columns in the order of a [Reading]'s fields.
const Columns = "id, version, outcome, reference, lane, data, created_at, updated_at, leased_until"

// Values are the columns that a save takes from its caller.
type Values struct {
	ID              string
	Version         int64
	Outcome         string
	Reference, Lane *string // NULL when empty, so that they need not be unique
	Data            []byte
}

// A Reading is a stored row, and the store's clock when it was read.
type Reading struct {
	Values
	Created, Updated, LeasedUntil, Now time.Time
}

func valuesOf(row payonce.Row) Values {
	v := Values{ID: escape(row.ID), Version: row.Version, Outcome: row.Outcome.String(), Data: row.Data}
	if row.Reference != "" {
		v.Reference = new(escape(row.Reference))
	}
	if row.Lane != "" {
		v.Lane = new(escape(row.Lane))
	}
	if v.Data == nil {
		v.Data = []byte{} // drivers send nil as NULL
	}
	return v
}

func (r *Reading) row() (payonce.Row, error) {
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

// escape makes any string fit a text column, and leaves ordinary ones as they
// are. A reference is the provider's choice: one with NUL or invalid UTF-8,
// which PostgreSQL refuses, must not make a payment's result unsavable.
func escape(s string) string {
	if utf8.ValidString(s) && !strings.Contains(s, "\x00") && !strings.HasPrefix(s, hexPrefix) {
		return s
	}
	return hexPrefix + hex.EncodeToString([]byte(s))
}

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

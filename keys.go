package payonce

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/text"
)

// The keys that this file derives are stored at the providers and in journals.
// Changing how they are derived would pay people twice.

const (
	maxSequenceID = 100
	maxKey        = 128 // Knot's limit
	derivedMark   = "~" // No sequence id has it, so no derived key can equal one.
)

// A Record names the caller's own row, such as Record{Kind: "payout", ID: "10482"}.
// It is paid at most once. A new ID is a new payment, so take it from the row, never
// from a clock, a job or a random source.
//
// Kind is made of ASCII letters, digits and '_', and may be empty. The sequence
// id must be UTF-8 of at most 100 bytes, with no control character and no '~';
// ID must not be empty, nor begin or end with a space.
type Record struct{ Kind, ID string }

// SequenceID returns the record's identity: Kind and ID joined by '-', or ID
// alone if Kind is empty. It is Finrock's sequence_id and, if it is ASCII,
// Knot's first key.
func (r Record) SequenceID() string {
	if r.Kind == "" {
		return r.ID
	}
	return r.Kind + "-" + r.ID
}

// UUID returns the record's key for an API that takes only UUIDs. It has the format of
// version 4, but is derived from the sequence id, and is the same in every release.
func (r Record) UUID() string { return uuidOf(r.SequenceID()) }

func uuidOf(s string) string { return uuid.NewHash(sha256.New(), uuid.Nil, []byte(s), 4).String() }

func isUUID(s string) bool { return uuid.Validate(s) == nil }

func (r Record) validate() error {
	outsideKind := func(c rune) bool {
		if c > unicode.MaxASCII {
			return true
		}
		return c != '_' && !unicode.In(c, unicode.Letter, unicode.Digit)
	}
	switch size := len(r.SequenceID()); {
	case r.ID == "":
		return cause.Invalidf("Record.ID: it is empty")
	case size > maxSequenceID:
		return cause.Invalidf("Record: its sequence id has %d bytes, and the limit is %d", size, maxSequenceID)
	case strings.ContainsFunc(r.Kind, outsideKind):
		return cause.Invalidf("Record.Kind %q: only ASCII letters, digits and '_' are allowed", r.Kind)
	case !utf8.ValidString(r.ID):
		return cause.Invalidf("Record.ID %q: it is not UTF-8", r.ID)
	case strings.ContainsFunc(r.ID, unicode.IsControl):
		return cause.Invalidf("Record.ID %q: it has a control character", r.ID)
	case text.Trim(r.ID) != r.ID: // It would be a second record that looks like the first.
		return cause.Invalidf("Record.ID %+q: it begins or ends with a space or an invisible character", r.ID)
	case strings.Contains(r.ID, derivedMark):
		return cause.Invalidf("Record.ID %q: '~' is kept for derived keys", r.ID)
	}
	return nil
}

// validID returns the sequence id, or "" if the record is invalid, and so may not be safe to show.
func (r Record) validID() string {
	if r.validate() != nil {
		return ""
	}
	return r.SequenceID()
}

// firstKey returns the first Idempotency-Key of a sequence id.
func firstKey(sequenceID string) string {
	if strings.ContainsFunc(sequenceID, func(c rune) bool { return c > unicode.MaxASCII }) {
		return derivedMark + digest(sequenceID)
	}
	return sequenceID
}

// freshKey returns the key that follows first after n changes: first, first~2, first~3.
func freshKey(first string, n int) string {
	if n == 0 {
		return first
	}
	suffix := derivedMark + strconv.Itoa(n+1)
	if len(first)+len(suffix) > maxKey {
		return derivedMark + digest(first) + suffix
	}
	return first + suffix
}

// reissueID returns the sequence_id that replaces a record's failed transaction.
func reissueID(sequenceID, failedID string) string {
	return sequenceID + derivedMark + "r" + digest(failedID)[:16]
}

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:])
}

// RandomKey returns operation, '-' and a new UUID, for use with a bare
// [Transport]. It covers the retries of one request. It covers a rerun of the
// job only if it is stored with the row before the first send, and read back.
func RandomKey(operation string) string { return operation + "-" + uuid.NewString() }

// JoinedKey returns the parts joined by '-', for use with a bare [Transport].
// It is safe if the parts are the same on every run and differ between payments:
// include the row's id, and let a timestamp be the row's own, never the clock's.
// Parts that contain '-' can run together; Knot takes 128 ASCII characters.
//
// No key covers a rerun once the API has forgotten it, or after [Style.FreshKeyOn5xx]
// has replaced it. That takes [Transport.Journal].
func JoinedKey(parts ...string) string { return strings.Join(parts, "-") }

// HashedKey returns the first 32 hex digits of the SHA-256 of the parts joined
// by ':'. It is safe under the same conditions as [JoinedKey], with ':' in place
// of '-', and suits parts that are long, private or not ASCII.
func HashedKey(parts ...string) string { return digest(strings.Join(parts, ":"))[:32] }

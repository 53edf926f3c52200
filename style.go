package payonce

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/text"
)

// A Style describes what an API promises about a write that is sent again: that
// it runs once for each key. Such a write keeps its key and its bytes, every 5xx
// may have run, and no 4xx is retried.
//
// The zero Style promises nothing: a write that may have been sent is never sent again.
type Style struct {
	// Header names the header that carries the key. At most one of Header and Field is set.
	Header string
	// Field is the place of the key in a JSON body, with dots between nested
	// names, such as "sender_batch_header.sender_batch_id". The key is a string.
	Field string
	// UUID says that the API takes only UUIDs as keys.
	UUID bool
	// KeyLife is how long the API remembers a key. The default is 24h. Too short a
	// life is safe, and too long a one is not. It matters only with a journal.
	KeyLife time.Duration
	// KeysPerAccount says that the API knows a key under any of the account's credentials, as
	// tokens that are renewed or signed for each request need. Without it, a record in
	// doubt is sent again only with the credentials that it was first sent with.
	KeysPerAccount bool
	// FreshKeyOn5xx is Knot's rule: the API's own 5xx did not run, and uses up the
	// key. With an API that can fail after paying, it pays twice. It needs a Header.
	FreshKeyOn5xx bool

	// Classify, if set, says what a whole reply to a write means, and "" leaves that
	// to the retry table. body is decompressed, and neither it nor header may be changed.
	//
	// Return [EndingDuplicate] if the key has been accepted before, [EndingInProgress]
	// if it is still running, and [EndingUnanswered] if the reply proves nothing. Return
	// [EndingRefused] only if nothing was paid under this key: with a journal, the
	// record's next call takes a fresh one. No answer clears earlier doubt.
	//
	// A 2xx that is a duplicate is returned as usual after doubt, or with no journal.
	// Otherwise something else has used the key, and the record needs a person.
	Classify func(status int, header http.Header, body []byte) Ending
}

var (
	// KnotStyle is Knot's documented rule, and is for no other API: a write with the same
	// Idempotency-Key header runs once, and the API's own 5xx means that it did not run.
	KnotStyle = knotStyle
	// FinrockStyle promises that a write with the same "sequence_id" in its JSON body runs once.
	FinrockStyle = finrockStyle
)

// The typed clients use these, which no other package can change.
var (
	knotStyle    = Style{Header: idempotencyHeader, KeyLife: knot.KeyLife, KeysPerAccount: true, FreshKeyOn5xx: true}
	finrockStyle = Style{Field: "sequence_id", KeysPerAccount: true}
)

const (
	defaultKeyLife = 24 * time.Hour
	maxKeyPlace    = 200 // bytes of a Header or a Field
)

// validate refuses a style that contradicts itself, or that no API can have.
func (s *Style) validate() error {
	switch {
	case s.Header != "" && s.Field != "":
		return cause.Invalidf("Style: Header and Field are both set, and a key has one place")
	case s.FreshKeyOn5xx && s.Field != "":
		return cause.Invalidf("Style: FreshKeyOn5xx and Field are both set, but a body is never edited, so a fresh key needs a Header")
	case s.FreshKeyOn5xx && s.Header == "":
		return cause.Invalidf("Style: FreshKeyOn5xx is set, and needs a Header")
	case s.UUID && !s.hasKey():
		return cause.Invalidf("Style: UUID is set, and needs a Header or a Field")
	case s.KeyLife != 0 && !s.hasKey():
		return cause.Invalidf("Style: KeyLife is set, and needs a Header or a Field")
	case s.KeysPerAccount && !s.hasKey():
		return cause.Invalidf("Style: KeysPerAccount is set, and needs a Header or a Field")
	case len(s.Header) > maxKeyPlace || len(s.Field) > maxKeyPlace:
		return cause.Invalidf("Style: its Header or Field has more than %d bytes", maxKeyPlace)
	case s.Header != "" && !httpx.IsHeaderName(s.Header):
		return cause.Invalidf("Style.Header %s: it is not the name of a header, such as %s", text.Quote(s.Header), idempotencyHeader)
	case httpx.IsReservedHeader(s.Header):
		return cause.Invalidf("Style.Header %q: HTTP has another use for it", s.Header)
	case s.Field != "" && !isFieldPath(s.Field):
		return cause.Invalidf("Style.Field %s: it must be names joined by dots, such as batch.id", text.Quote(s.Field))
	}
	return notNegative("Style.", "KeyLife", s.KeyLife)
}

func isFieldPath(path string) bool {
	for name := range strings.SplitSeq(path, ".") {
		isJSONPath := name == "$" || strings.ContainsAny(name, "[]")
		if isJSONPath || !text.IsVisibleASCII(name) {
			return false
		}
	}
	return true
}

func (s *Style) hasKey() bool { return s.Header != "" || s.Field != "" }

func (s *Style) rules() retryRules {
	return retryRules{repeatable: s.hasKey(), freshKeyOn5xx: s.FreshKeyOn5xx}
}

// keyLife returns how long the API remembers a key, which is no time at all if it takes none.
func (s *Style) keyLife() time.Duration {
	if !s.hasKey() {
		return 0
	}
	return cmp.Or(s.KeyLife, defaultKeyLife)
}

// keyPlace describes where the key goes and what form it has. Journals store and compare this text.
func (s *Style) keyPlace() string {
	switch {
	case s.Field != "":
		return "field " + s.Field
	case s.Header == "":
		return "none"
	case s.UUID:
		return "header " + http.CanonicalHeaderKey(s.Header) + ", as a UUID"
	}
	return "header " + http.CanonicalHeaderKey(s.Header)
}

// keyInBody returns the string at the style's Field, or "" if there is none.
func (s *Style) keyInBody(body []byte) string {
	for name := range strings.SplitSeq(s.Field, ".") {
		var fields map[string]json.RawMessage // A struct would match the name in any letter case, which the API may not.
		if json.Unmarshal(body, &fields) != nil {
			return ""
		}
		body = fields[name]
	}
	var key string
	if json.Unmarshal(body, &key) != nil || strings.TrimSpace(key) == "" {
		return ""
	}
	return key
}

// keyOfRecord returns a record's first key. Where that is in the body, it must be there already.
func (s *Style) keyOfRecord(record Record, body []byte) (string, error) {
	id := record.SequenceID()
	switch {
	case s.Field == "" && s.UUID:
		return record.UUID(), nil
	case s.Field == "":
		return firstKey(id), nil
	}
	// The errors do not say what the field holds, as that is part of the body.
	takesID := !s.UUID || isUUID(id)
	switch key := s.keyInBody(body); {
	case key == record.UUID(), key == id && takesID:
		return key, nil
	case s.UUID:
		return "", cause.Invalidf("request body: its JSON field %s must be the record's UUID, %q", s.Field, record.UUID())
	}
	return "", cause.Invalidf("request body: its JSON field %s must be the record's SequenceID, %q, or its UUID", s.Field, id)
}

package httpx

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/text"
)

// Hidden stands in for a secret.
const Hidden = "[hidden]"

// minSecret is the length of the shortest secret. Hiding shorter text would garble messages.
const minSecret = 4

// Secrets are strings that must not be shown, even if a server or a transport echoes them.
type Secrets []string

// URLSecrets returns every part of u, other than its host, that could be a key.
func URLSecrets(u *url.URL) Secrets {
	password, _ := u.User.Password()
	s := Secrets{u.RequestURI(), u.RawQuery, u.User.String(), u.User.Username(), password}
	s = append(s, strings.Split(u.Path, "/")...)
	for _, values := range u.Query() {
		s = append(s, values...)
	}
	return s
}

// Secrets returns the credentials and the query that the request carried.
func (x *Exchange) Secrets() Secrets {
	authorization := x.Request.Header.Get("Authorization")
	token := authorization[strings.LastIndexByte(authorization, ' ')+1:]
	return Secrets{token, x.Request.Header.Get("X-Api-Key"), x.Request.URL.RawQuery}
}

// namesCredential matches the usual names of headers and parameters that hold a credential.
var namesCredential = regexp.MustCompile(`(?i)auth|token|secret|key|cookie|sign|passw|session|credential|jwt`)

// NamesCredential reports whether a header with this name usually holds a credential. An idempotency key is not one.
func NamesCredential(name string) bool {
	return namesCredential.MatchString(name) && !strings.Contains(strings.ToLower(name), "idempoten")
}

// namesBodyCredential is the same for a body's fields. It is narrower, as a body also names
// keys and tokens that are only ids, and that a reply has good reason to repeat.
var namesBodyCredential = regexp.MustCompile(`(?i)secret|passw|credential|(api|private).?key|(access|auth|refresh|session).?token`)

var (
	headerParameter = regexp.MustCompile(`([\w-]+)="?([^",\s]+)`)
	jsonStringField = regexp.MustCompile(`"([\w-]+)"\s*:\s*("(?:[^"\\]|\\.)*")`)
)

// minCredential is the length below which a value under such a name is taken for a setting, like a version.
const minCredential = 8

// Credentials returns the credentials of a request to any API, as far as their names
// show them. The request's idempotency key is not one.
func Credentials(req *http.Request, body []byte, key string) Secrets {
	s := (&Exchange{Request: req}).Secrets()
	s = slices.DeleteFunc(s, func(secret string) bool { return secret == req.URL.RawQuery })
	// With basic authentication, a user is a secret only if it has no password.
	user, password, _ := req.BasicAuth()
	urlPassword, _ := req.URL.User.Password()
	s = append(s, cmp.Or(password, user), cmp.Or(urlPassword, req.URL.User.Username()))

	add := func(value string) {
		if len(value) >= minCredential && value != key {
			s = append(s, value)
		}
	}
	for _, named := range []map[string][]string{req.Header, req.URL.Query()} {
		for name, values := range named {
			if !namesCredential.MatchString(name) {
				continue
			}
			for _, value := range values {
				add(value[strings.LastIndexByte(value, ' ')+1:])
				for _, parameter := range headerParameter.FindAllStringSubmatch(value, -1) {
					if namesCredential.MatchString(parameter[1]) {
						add(parameter[2])
					}
				}
			}
		}
	}
	for _, cookie := range req.Cookies() {
		add(cookie.Value)
	}
	for _, value := range bodyCredentials(body) {
		add(value)
	}
	return s
}

// bodyCredentials returns the credentials in a body that is JSON or a form.
func bodyCredentials(body []byte) (found []string) {
	if !namesBodyCredential.Match(body) {
		return nil
	}
	if !json.Valid(body) {
		form, _ := url.ParseQuery(string(body)) // It returns the fields that it could read.
		for name, values := range form {
			if namesBodyCredential.MatchString(name) {
				found = append(found, values...)
			}
		}
		return found
	}
	for _, field := range jsonStringField.FindAllSubmatch(body, -1) {
		var value string
		if namesBodyCredential.Match(field[1]) && json.Unmarshal(field[2], &value) == nil {
			found = append(found, value)
		}
	}
	return found
}

// plainWord matches the names of routes, such as "payment_intents". Hiding one would garble an error's code.
var plainWord = regexp.MustCompile(`^[A-Z]?[a-z_-]{1,20}$`)

// PathSecrets returns the parts of a request's path that could be a key. The request's idempotency key is not one.
func PathSecrets(req *http.Request, key string) (s Secrets) {
	for part := range strings.SplitSeq(req.URL.Path, "/") {
		if len(part) >= minCredential && part != key && !plainWord.MatchString(part) {
			s = append(s, part)
		}
	}
	return s
}

// RequestSecrets returns all of a request to any API that no message may repeat: its
// body, also as a quoted string has it, its path, its query and its credentials.
func RequestSecrets(req *http.Request, body []byte, key string) Secrets {
	quoted := strconv.Quote(string(body))
	s := Secrets{string(body), quoted[1 : len(quoted)-1], req.URL.RawQuery, req.URL.Path}
	s = append(s, PathSecrets(req, key)...)
	s = append(s, Credentials(req, body, key)...)
	for _, values := range req.URL.Query() {
		s = append(s, values...)
	}
	return s
}

// AppearIn reports whether message has any of the secrets.
func (s Secrets) AppearIn(message string) bool { return s.Hide(message) != message }

// Hide replaces each secret in message, also where it is escaped as in JSON or a URL.
func (s Secrets) Hide(message string) string {
	for _, secret := range s {
		if len(secret) < minSecret {
			continue
		}
		message = strings.ReplaceAll(message, secret, Hidden)
		if len(secret) <= maxEscapedSecret && strings.ContainsAny(message, `\%+`) && strings.ContainsFunc(secret, mayBeEscaped) {
			message = anySpelling(secret).ReplaceAllLiteralString(message, Hidden)
		}
	}
	return message
}

// maxEscapedSecret bounds the search for other spellings. What is longer is a body, and not a credential.
const maxEscapedSecret = 4096

// mayBeEscaped reports whether JSON or a URL may spell r in another way.
func mayBeEscaped(r rune) bool {
	return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-._", r)
}

// anySpelling matches a secret, whichever of its characters are escaped. Encoders differ in that.
func anySpelling(secret string) *regexp.Regexp {
	var pattern strings.Builder
	for _, r := range secret {
		plain := regexp.QuoteMeta(string(r))
		if !mayBeEscaped(r) {
			pattern.WriteString(plain)
			continue
		}
		inURL := regexp.QuoteMeta(url.QueryEscape(string(r)))
		fmt.Fprintf(&pattern, `(?i:\\*%s|\\+u%04x|%%%02x|%s)`, plain, r, r, inURL)
	}
	return regexp.MustCompile(pattern.String())
}

// Show returns message with its secrets hidden, cut short and made printable.
func (s Secrets) Show(message string) string { return text.Printable(s.Hide(message)) }

// Clean returns err with a text that is safe to show.
func (s Secrets) Clean(err error) error {
	if u, ok := err.(*url.Error); ok && u.Err != nil { //nolint:errorlint // Only the outermost error can be removed.
		err = u.Err
	}
	if shown := s.Show(err.Error()); shown != err.Error() {
		return cause.Opaque(shown, err)
	}
	return err
}

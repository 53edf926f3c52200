package payonce

import (
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// secrets are what must not be shown, should a server or a transport echo it.
type secrets []string

// urlSecrets returns every part of u past the host that could be a key.
func urlSecrets(u *url.URL) secrets {
	password, _ := u.User.Password()
	s := secrets{u.RequestURI(), u.RawQuery, u.User.String(), u.User.Username(), password}
	s = append(s, strings.Split(u.Path, "/")...)
	for _, values := range u.Query() {
		s = append(s, values...)
	}
	return s
}

func (s secrets) hide(text string) string {
	for _, secret := range s {
		if len(secret) >= 4 { // less is no secret, and would riddle the text
			text = strings.ReplaceAll(text, secret, hidden)
		}
	}
	return text
}

// clean returns err with a text that is safe to show.
func (s secrets) clean(err error) error {
	if u, ok := err.(*url.Error); ok && u.Err != nil { //nolint:errorlint // only the outermost can be peeled off
		err = u.Err
	}
	if text := printable(s.hide(err.Error())); text != err.Error() {
		return &opaqueError{text, err}
	}
	return err
}

// An opaqueError matches its cause in errors.Is, but gives away neither the
// cause itself nor its outcome.
type opaqueError struct {
	text  string
	cause error
}

func (e *opaqueError) Error() string { return e.text }

func (e *opaqueError) GoString() string { return strconv.Quote(e.text) }

func (e *opaqueError) Is(target error) bool {
	return !slices.Contains(outcomeSentinels[:], target) && errors.Is(e.cause, target)
}

package payonce

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxExcerpt   = 300 // bytes of foreign text that an error or the journal keeps
	maxReference = 256 // bytes of a signature, transaction id, asset or address
	hidden       = "[hidden]"
)

// printable makes foreign text safe for a log or a terminal, and cuts it short.
func printable(s string) string {
	if len(s) > maxExcerpt {
		s = strings.ToValidUTF8(s[:maxExcerpt], "") + "…"
	}
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return utf8.RuneError
		}
		return r
	}, s))
}

// quote shows a value in an error exactly, if it is short.
func quote(s string) string {
	if len(s) > maxExcerpt {
		return strconv.Quote(s[:maxExcerpt]) + "…"
	}
	return strconv.Quote(s)
}

// visibleASCII reports whether s is one word that any header, path or column can hold.
func visibleASCII(s string) bool {
	for i := range len(s) {
		if s[i] <= ' ' || s[i] > '~' {
			return false
		}
	}
	return s != ""
}

// isName reports whether s can be a signature, transaction id, asset or address.
func isName(s string) bool { return len(s) <= maxReference && visibleASCII(s) }

// trimmed drops what pasting leaves around a value.
func trimmed(s string) string { return strings.TrimFunc(s, blank) }

// blank reports whether c is a space, or is invisible like a byte order mark.
func blank(c rune) bool {
	return unicode.IsSpace(c) || c > unicode.MaxASCII && unicode.Is(unicode.Cf, c)
}

// word checks an asset, an address or an id, and returns it trimmed.
func word(field, typed string) (string, error) {
	switch typed = trimmed(typed); {
	case typed == "":
		return "", invalidf("%s: it is empty", field)
	case !isName(typed) || strings.Trim(typed, ".") == "": // dots alone would be a step in a path
		return "", invalidf("%s %s: it must be one word of at most %d printable ASCII characters", field, quote(typed), maxReference)
	}
	return typed, nil
}

// webLink returns s if a person can safely be shown it as a link, and otherwise "".
func webLink(s string) string {
	if len(s) > 2*maxReference || !visibleASCII(s) || !strings.HasPrefix(s, "https://") && !strings.HasPrefix(s, "http://") {
		return ""
	}
	return s
}

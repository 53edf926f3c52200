package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
)

// Text from the journal or a provider cannot be trusted, so all output goes through escape or writeJSON.

// escape replaces control characters and invisible ones with escape sequences, such as \x1b.
func escape(text string) string {
	var b strings.Builder
	for _, r := range text { // An invalid byte becomes U+FFFD.
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// writeRow writes one line of a tabwriter's table.
func writeRow(w io.Writer, cells ...string) error {
	for i, cell := range cells {
		cells[i] = escape(cell)
	}
	_, err := io.WriteString(w, strings.TrimRight(strings.Join(cells, "\t"), "\t")+"\n")
	return outputError(err)
}

func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

// A page is text with aligned columns, which is written all at once.
type page struct {
	text  strings.Builder
	table *tabwriter.Writer
}

func newPage() *page {
	p := &page{}
	p.table = newTable(&p.text)
	return p
}

func (p *page) row(cells ...string) { _ = writeRow(p.table, cells...) } // A Builder never fails.

func (p *page) writeTo(w io.Writer) error {
	_ = p.table.Flush()
	_, err := io.WriteString(w, p.text.String())
	return outputError(err)
}

// writeJSON writes one line. It also escapes what encoding/json does not, such
// as C1 controls and right-to-left marks. A decoder gets the same text back.
func writeJSON[T any](w io.Writer, value T) error {
	raw, err := json.Marshal(value)
	if err != nil {
		return err
	}
	var line bytes.Buffer
	for _, r := range string(raw) {
		if unicode.IsPrint(r) {
			line.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&line, `\u%04x`, unit)
		}
	}
	line.WriteByte('\n')
	_, err = line.WriteTo(w)
	return outputError(err)
}

// warn writes a message to stderr, on one line that begins with the program's name.
func (a *app) warn(message string) {
	const prefix = "payonce: "
	if !strings.HasPrefix(message, prefix) { // The library's errors have it already.
		message = prefix + message
	}
	fmt.Fprintln(a.stderr, escape(strings.Join(strings.Fields(message), " ")))
}

// password matches the password in a URL or a connection string, even a malformed one.
var password = regexp.MustCompile(`(?is)(:/+[^:/\s]*:).+(@)|(password\s*=\s*)(?:'(?:\\.|[^'])*'|\S+)|(\w:)/?[^/\s]\S*(@)`)

// hidePassword is for text that repeats an argument, which may be a misplaced journal URL.
func hidePassword(text string) string { return password.ReplaceAllString(text, "$1$3$4[hidden]$2$5") }

var plainWord = regexp.MustCompile(`^[\w./:@-]+$`)

// shellQuote returns text as one word for a POSIX shell.
func shellQuote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

package payoutfile

import (
	"errors"
	"fmt"
	"strings"

	"github.com/payonce/payonce"
)

// A Problem is one reason why a file cannot be paid.
type Problem struct {
	// Line counts from 1. It is zero for a problem of the whole file.
	Line int
	// Text says what is wrong, and what to do about it. It is one line, and safe to print.
	Text string
}

func problemf(line int, format string, args ...any) Problem {
	return Problem{Line: line, Text: fmt.Sprintf(format, args...)}
}

// String returns the text after its line, as in "line 7: the amount is empty: …".
func (p Problem) String() string {
	if p.Line == 0 {
		return p.Text
	}
	return fmt.Sprintf("line %d: %s", p.Line, p.Text)
}

// An Error refuses a file. It matches [payonce.ErrInvalid].
type Error struct {
	// Problems are in the order of their lines. There is at least one.
	Problems []Problem

	// partial has the rows that could be read, or is nil. They are never paid, as correcting the file can change their records.
	partial *File
}

// refuse returns an [*Error] with one problem, which keeps the rest of the file from being read.
func refuse(line int, format string, args ...any) error {
	return &Error{Problems: []Problem{problemf(line, format, args...)}}
}

// maxListed is how many problems an error's text has.
const maxListed = 10

// Error lists the first ten problems, one to a line, and counts the others.
func (e *Error) Error() string {
	lines := []string{"the file cannot be paid:"}
	for _, p := range e.Problems[:min(len(e.Problems), maxListed)] {
		lines = append(lines, p.String())
	}
	if more := len(e.Problems) - maxListed; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n  ")
}

// Unwrap returns [payonce.ErrInvalid].
func (e *Error) Unwrap() error { return payonce.ErrInvalid }

// reword replaces the start of a client's ErrInvalid, which names a field in Go, with subject.
func reword(subject string, err error) error {
	if err == nil {
		return nil
	}
	_, reason, _ := strings.Cut(err.Error(), ": ")
	return errors.New(subject + ": " + reason)
}

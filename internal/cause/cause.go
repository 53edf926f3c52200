// Package cause has the errors that say why a call ended, and the rule for
// which of them a later call can get past. Package payonce exports the sentinels.
package cause

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The causes that callers branch on. Package payonce documents them.
var (
	ErrInvalid   = errors.New("invalid")
	ErrRejected  = errors.New("rejected")
	ErrConflict  = errors.New("conflict")
	ErrBlocked   = errors.New("blocked")
	ErrShortPaid = errors.New("short paid")
	ErrCancelled = errors.New("cancelled")
	ErrOverLimit = errors.New("over the limit")
)

// The outcomes of a call, as errors. Package payonce documents them.
var (
	ErrNotExecuted    = errors.New("not executed")
	ErrOutcomeUnknown = errors.New("outcome unknown")
	ErrPending        = errors.New("pending")
	ErrFailed         = errors.New("failed")
)

// ErrHasOutcome is matched by every error that states a record's outcome.
var ErrHasOutcome = errors.New("the error of a payonce call")

var (
	causes   = []error{ErrInvalid, ErrRejected, ErrConflict, ErrBlocked, ErrShortPaid, ErrCancelled, ErrOverLimit}
	outcomes = []error{ErrNotExecuted, ErrOutcomeUnknown, ErrPending, ErrFailed, ErrHasOutcome}
)

// Invalidf returns an [ErrInvalid]. The text begins with the name of the field at fault.
func Invalidf(format string, args ...any) error {
	return fmt.Errorf("%w %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// A FieldError is an [ErrInvalid] about one field of a config. It lets the
// command name the variable that set the field.
type FieldError struct {
	Field string
	Why   string // never repeats the value, which may be a secret
}

// InvalidField returns a [FieldError].
func InvalidField(field, format string, args ...any) error {
	return &FieldError{Field: field, Why: fmt.Sprintf(format, args...)}
}

func (e *FieldError) Error() string { return fmt.Sprintf("%v %s: %s", ErrInvalid, e.Field, e.Why) }

func (e *FieldError) Unwrap() error { return ErrInvalid }

// Conflictf returns an [ErrConflict].
func Conflictf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrConflict, fmt.Sprintf(format, args...))
}

// Manual is an error that calling again cannot get past: a person must act.
type Manual string

func (m Manual) Error() string { return string(m) }

// ErrPossiblePayment reports evidence of what may be a record's payment.
// While there is any, not even a manual resolution makes the record NotExecuted.
const ErrPossiblePayment = Manual("the chain has what may be the payment")

// Manualf returns a [Manual] error.
func Manualf(format string, args ...any) error { return Manual(fmt.Sprintf(format, args...)) }

// IsManual reports whether err wraps a [Manual] error.
func IsManual(err error) bool {
	_, ok := errors.AsType[Manual](err)
	return ok
}

// Journal marks err as a failure of the journal.
func Journal(err error) error { return &journalError{err} }

// IsJournal reports whether err wraps a failure of the journal.
func IsJournal(err error) bool {
	_, ok := errors.AsType[*journalError](err)
	return ok
}

type journalError struct{ error }

func (e *journalError) Error() string {
	if text := e.error.Error(); strings.Contains(text, "journal") {
		return text
	}
	return "journal: " + e.error.Error()
}

func (e *journalError) Unwrap() error { return e.error }

// A RetryAdviser is an error that knows whether, and when, to try again.
type RetryAdviser interface {
	error
	RetryAdvice() (retryable bool, after time.Duration)
}

// A Refusal is one that the client makes before a send, in place of the provider. It matches [ErrRejected].
type Refusal struct{ Code, Message string }

func (r *Refusal) Error() string { return r.Code + ": " + r.Message }

func (r *Refusal) Unwrap() error { return ErrRejected }

// RetryAdvice implements [RetryAdviser]. The cause must be fixed first.
func (r *Refusal) RetryAdvice() (bool, time.Duration) { return false, 0 }

// Retryable reports whether calling again, with nothing changed, can get past err.
func Retryable(err error) bool {
	switch {
	case errors.Is(err, ErrInvalid), errors.Is(err, ErrConflict), errors.Is(err, ErrCancelled), IsManual(err):
		return false
	}
	if adviser, ok := errors.AsType[RetryAdviser](err); ok {
		retryable, _ := adviser.RetryAdvice()
		return retryable
	}
	return true
}

// RetryAfter returns how long err asks the caller to wait, or zero.
func RetryAfter(err error) time.Duration {
	adviser, ok := errors.AsType[RetryAdviser](err)
	if !ok {
		return 0
	}
	_, after := adviser.RetryAdvice()
	return after
}

// After joins the error that ended a call with the one that came before it. Either may be nil.
func After(last, earlier error) error {
	switch {
	case earlier == nil || errors.Is(last, earlier):
		return last
	case last == nil || errors.Is(earlier, last):
		return earlier
	}
	return fmt.Errorf("%w, after: %w", last, earlier)
}

// Both joins two problems on one line. Either may be nil.
func Both(a, b error) error {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return fmt.Errorf("%w; %w", a, b)
}

// Opaque returns an error with the given text that matches err in errors.Is.
// It does not unwrap to err, which may hold a secret, and it matches no outcome.
func Opaque(text string, err error) error { return &opaqueError{text, err} }

type opaqueError struct {
	text string
	err  error
}

func (e *opaqueError) Error() string { return e.text }

func (e *opaqueError) GoString() string { return strconv.Quote(e.text) }

func (e *opaqueError) Is(target error) bool {
	return !slices.Contains(outcomes, target) && errors.Is(e.err, target)
}

// Marked returns err with its text unchanged, and makes it match mark too.
func Marked(err, mark error) error { return &markedError{err, mark} }

type markedError struct {
	error
	mark error
}

func (e *markedError) Unwrap() []error { return []error{e.error, e.mark} }

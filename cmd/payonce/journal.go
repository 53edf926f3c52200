package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/text"
	"github.com/payonce/payonce/journal/postgres"
	"github.com/payonce/payonce/journal/sqlite"
)

// A journal is an open SQLite or PostgreSQL journal.
type journal interface {
	payonce.Journal
	io.Closer
	fmt.Stringer
	TryLock(context.Context) (locked context.Context, release func(), err error)
}

// An opener opens a journal that has been named, in either store.
type opener struct {
	postgres func(context.Context, string) (*postgres.Journal, error)
	sqlite   func(context.Context, string) (*sqlite.Journal, error)
}

// existing never creates a journal, because an empty one would lack every payment. Only init does.
var existing = opener{postgres.OpenExisting, sqlite.OpenExisting}

// onJournal gives cmd the flag --journal, and makes it run on that journal.
func (a *app) onJournal(cmd *cobra.Command, run func(ctx context.Context, j journal, args []string) error) *cobra.Command {
	return a.onJournalFrom(existing, cmd, run)
}

func (a *app) onJournalFrom(o opener, cmd *cobra.Command, run func(ctx context.Context, j journal, args []string) error) *cobra.Command {
	// The variable may hold a password, so it is not the flag's default, which --help prints.
	where := cmd.Flags().String("journal", "", "the journal's SQLite `path` or PostgreSQL URL (default $"+envJournal+")")
	cmd.RunE = withExitCode(func(cmd *cobra.Command, args []string) error {
		switch {
		case !cmd.Flags().Changed("journal"): // An empty flag is a mistake in a script, and must not select another journal.
			*where = a.env(envJournal)
		case password.MatchString(*where):
			a.warn("warning: other users of this machine can read the password in --journal: use " + envJournal + ", PGPASSWORD or ~/.pgpass")
		}
		j, err := o.open(cmd.Context(), text.Trim(*where))
		if err != nil {
			return err
		}
		defer j.Close()
		return run(cmd.Context(), j, args)
	})
	return cmd
}

var postgresForm = regexp.MustCompile(`^(postgres(ql)?://|(host|port|dbname|user|password|service)\s*=)`)

func (o opener) open(ctx context.Context, where string) (journal, error) {
	switch {
	case where == "":
		return nil, exitf(exitUsage, "no journal: give --journal or %s a SQLite path or a PostgreSQL URL", envJournal)
	case postgresForm.MatchString(where):
		return o.postgres(ctx, where)
	case strings.Contains(where, "://"):
		return nil, exitf(exitUsage, "the journal must be a plain path to a SQLite file, or a URL that starts with postgres://")
	case mayHoldPassword(where):
		return nil, exitf(exitUsage, "the journal is neither a SQLite file that exists nor a URL that starts with postgres://. "+
			"It is not shown here, as it may hold a password")
	}
	j, err := o.sqlite(ctx, where)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w. Check the path, as only the journal knows what has been paid. Before the very first payout, run payonce init in a folder that exists", err)
	}
	return j, err
}

// mayHoldPassword reports whether where names no file, and has the punctuation
// of a connection string.
func mayHoldPassword(where string) bool {
	_, err := os.Stat(where)
	return err != nil && strings.ContainsAny(strings.TrimPrefix(where, filepath.VolumeName(where)), ":@=")
}

// find returns the record that was named by a sequence id, a key, a reference or an explorer's link.
func find(ctx context.Context, j journal, typed string) (*payonce.Entry, error) {
	typed = text.Trim(typed)
	id, _, _ := strings.Cut(typed, "~") // A later key is the sequence id, "~" and a suffix.
	entry, err := payonce.Lookup(ctx, j, payonce.Record{ID: id})
	if !isNotFound(err) {
		return entry, err
	}
	reference, _ := referenceIn(typed)
	if entry, err = payonce.LookupReference(ctx, j, reference); !isNotFound(err) {
		return entry, err
	}
	return nil, exitf(exitNotFound, "no record has the id or reference %q in the %v. "+
		"An id is the kind and the row's id, such as payout-8472. That the journal lacks a record does not show that it is unpaid: "+
		"before a refund, run payonce cancel", hidePassword(typed), j)
}

// isNotFound reports whether a lookup found nothing, or was given a name that no record can have.
func isNotFound(err error) bool {
	return errors.Is(err, payonce.ErrNotFound) || errors.Is(err, payonce.ErrInvalid)
}

var unsettled = []payonce.Outcome{payonce.Unknown, payonce.Pending}

func settled(e *payonce.Entry) bool { return !slices.Contains(unsettled, e.Outcome) }

func unpaid(e *payonce.Entry) bool {
	return e.Outcome == payonce.NotExecuted || e.Outcome == payonce.Failed
}

// isStillPayable reports whether a record is unpaid by the journal, and a job or a re-issue could pay it.
func isStillPayable(e *payonce.Entry) bool { return unpaid(e) && !e.Cancelled }

//go:build unix

package crashtest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"go.uber.org/goleak"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/pgtest"
	"github.com/payonce/payonce/journal/postgres"
	"github.com/payonce/payonce/journal/sqlite"
	"github.com/payonce/payonce/sandbox"
)

func TestMain(m *testing.M) {
	var err error
	switch {
	case os.Getenv(jobEnv) != "":
		err = work(os.Getenv(jobEnv))
	case os.Getenv(lockEnv) != "":
		err = holdLock(os.Getenv(lockEnv))
	default:
		goleak.VerifyTestMain(m)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A store is where a journal is kept, by its database/sql driver and source.
type store struct{ Driver, Source string }

type journal interface {
	payonce.Journal
	io.Closer
	fmt.Stringer
	TryLock(context.Context) (locked context.Context, release func(), err error)
}

var stores = map[string]func(*testing.T) store{
	"sqlite":   func(t *testing.T) store { return store{"sqlite", filepath.Join(t.TempDir(), "journal.db")} },
	"postgres": func(t *testing.T) store { return store{"pgx", pgtest.URL(t)} },
}

// onEachStore runs test on a new store of each kind.
func onEachStore(t *testing.T, test func(*testing.T, store)) {
	together(t, stores, func(t *testing.T, create func(*testing.T) store) { test(t, create(t)) })
}

// together runs all cases at once, whatever -parallel says: they mostly wait.
func together[C any](t *testing.T, cases map[string]C, test func(*testing.T, C)) {
	var wg sync.WaitGroup
	for name, c := range cases {
		wg.Go(func() { t.Run(name, func(t *testing.T) { test(t, c) }) })
	}
	wg.Wait()
}

func (s store) dial(ctx context.Context) (journal, error) {
	if s.Driver == "sqlite" {
		return sqlite.Open(ctx, s.Source)
	}
	return postgres.Open(ctx, s.Source)
}

func (s store) open(t *testing.T) journal {
	t.Helper()
	j, err := s.dial(t.Context())
	check(t, err)
	t.Cleanup(func() { check(t, j.Close()) })
	return j
}

// exec runs SQL as an operator would, on a connection of its own.
func (s store) exec(t *testing.T, statement string, args ...any) {
	t.Helper()
	db, err := sql.Open(s.Driver, s.Source)
	check(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), statement, args...)
	check(t, err)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func outcomeOf(err error) payonce.Outcome {
	if e, ok := errors.AsType[*payonce.Error](err); ok {
		return e.Outcome
	}
	if err == nil {
		return payonce.Succeeded
	}
	return payonce.Unknown
}

// recordOf returns the sequence id from which a key was derived.
func recordOf(key string) string {
	id, _, _ := strings.Cut(key, "~")
	return id
}

// ledger returns the sandbox's payments by record.
func ledger(box *sandbox.Sandbox) map[string][]sandbox.Payment {
	paid := map[string][]sandbox.Payment{}
	for _, p := range box.Payments() {
		paid[recordOf(p.Key)] = append(paid[recordOf(p.Key)], p)
	}
	return paid
}

// sends returns the money calls that have reached either provider.
func sends(box *sandbox.Sandbox) (posts []sandbox.Request) {
	for _, r := range append(box.Knot.Requests(), box.Finrock.Requests()...) {
		if r.Method == http.MethodPost {
			posts = append(posts, r)
		}
	}
	return posts
}

func wantPayments(t *testing.T, box *sandbox.Sandbox, id string, want int) {
	t.Helper()
	if got := len(ledger(box)[id]); got != want {
		t.Errorf("the ledger has %d payments for %s, want %d", got, id, want)
	}
}

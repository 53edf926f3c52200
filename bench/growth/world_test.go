//go:build unix

package growth

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"golang.org/x/sync/errgroup"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/pgtest"
	"github.com/payonce/payonce/journal/postgres"
	"github.com/payonce/payonce/journal/sqlite"
	"github.com/payonce/payonce/sandbox"
)

const (
	// callers is how many calls for single records run at once.
	callers = 40
	// maxSample is the most records in a job of single calls. The journal and the wallet still have the full size.
	maxSample = 1000
)

type closableJournal interface {
	payonce.Journal
	io.Closer
}

// A store is a kind of durable journal.
type store struct {
	name     string
	newPlace func(testing.TB) string
	open     func(ctx context.Context, place string) (closableJournal, error)
}

var stores = []store{
	{
		"SQLite",
		func(t testing.TB) string { return filepath.Join(t.TempDir(), "journal.db") },
		func(ctx context.Context, path string) (closableJournal, error) { return sqlite.Open(ctx, path) },
	},
	{
		"PostgreSQL",
		pgtest.URL,
		func(ctx context.Context, url string) (closableJournal, error) { return postgres.Open(ctx, url) },
	},
}

type countingJournal struct {
	payonce.Journal
	loads, listed atomic.Int64
}

func (j *countingJournal) Load(ctx context.Context, by payonce.Column, value string) (payonce.Row, error) {
	j.loads.Add(1)
	return j.Journal.Load(ctx, by, value)
}

func (j *countingJournal) List(ctx context.Context, filter payonce.Filter) iter.Seq2[payonce.Row, error] {
	return func(yield func(payonce.Row, error) bool) {
		for row, err := range j.Journal.List(ctx, filter) {
			if j.listed.Add(1); !yield(row, err) {
				return
			}
		}
	}
}

// A world is a sandbox with no limits, and a journal, for the jobs of one size.
type world struct {
	*testing.T
	store     string
	size      int
	box       *sandbox.Sandbox
	blockTime time.Duration
	poll      payonce.PollPolicy
	journal   *countingJournal

	place  string // the journal's path or URL
	reopen func() // closes the journal, and opens it again
}

// inWorlds runs test on the real clock, for each store and size.
func inWorlds(t *testing.T, sizes []int, test func(*world)) {
	for _, s := range stores {
		t.Run(s.name, func(t *testing.T) {
			for _, size := range sizes {
				t.Run(strconv.Itoa(size), func(t *testing.T) { test(newWorld(t, s, size)) })
			}
		})
	}
}

func newWorld(t *testing.T, s store, size int) *world {
	w := &world{T: t, store: s.name, size: size, place: s.newPlace(t), blockTime: 50 * time.Microsecond}
	w.box = sandbox.New(sandbox.NoLimits(), sandbox.BlockTime(w.blockTime), sandbox.SettleTime(24*time.Hour))
	w.poll = payonce.PollPolicy{InitialWait: 3 * time.Millisecond, MaxWait: time.Second}
	w.must(w.box.Listen())
	t.Cleanup(w.box.Close)

	journal, err := s.open(t.Context(), w.place)
	w.must(err)
	t.Cleanup(func() { w.must(journal.Close()) })
	w.journal = &countingJournal{Journal: journal}
	w.reopen = func() {
		w.must(journal.Close())
		reopened, err := s.open(t.Context(), w.place)
		w.must(err)
		journal = reopened
		w.journal.Journal = reopened
	}
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) want(what string, got, want int) {
	w.Helper()
	if got != want {
		w.Fatalf("%s: got %d, want %d", what, got, want)
	}
}

func (w *world) sample() int { return min(w.size, maxSample) }

// each makes n calls, from several callers at once.
func (w *world) each(n int, call func(i int) error) {
	var calls errgroup.Group
	calls.SetLimit(callers)
	for i := range n {
		calls.Go(func() error { return call(i) })
	}
	w.must(calls.Wait())
}

// measureEach measures n calls of one record each.
func (w *world) measureEach(job string, n int, call func(i int) error) cost {
	return w.measure(job, n, func() { w.each(n, call) })
}

func (w *world) knot(transport http.RoundTripper) *payonce.Knot {
	knot, err := payonce.NewKnot(payonce.KnotConfig{
		BaseURL: w.box.Knot.URL, Token: w.box.Knot.Token, SolanaRPC: w.box.Solana.URL,
		HTTPTransport: transport, Journal: w.journal, Poll: w.poll,
	})
	w.must(err)
	return knot
}

// payouts returns n records of a kind, each for a recipient of its own.
func payouts(kind string, n int) []payonce.TransferRequest {
	batch := make([]payonce.TransferRequest, n)
	for i := range batch {
		record := payonce.Record{Kind: kind, ID: strconv.Itoa(i)}
		batch[i] = payonce.TransferRequest{Record: record, To: sandbox.Address(record.SequenceID()), Amount: decimal.NewFromInt(25), Mint: sandbox.USDC}
	}
	return batch
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// leaveInDoubt sends each row, loses the reply, and leaves at once. Only the requests for which arrives is true reach Knot.
func (w *world) leaveInDoubt(batch []payonce.TransferRequest, arrives func(row int) bool) {
	var leave context.CancelFunc
	var row int
	sender := w.knot(roundTripper(func(r *http.Request) (*http.Response, error) {
		if r.Header.Get("Idempotency-Key") == "" {
			return w.box.RoundTrip(r)
		}
		defer leave()
		if arrives(row) {
			w.box.Knot.Script(sandbox.LoseReply)
		} else {
			w.box.Knot.Script(sandbox.LoseRequest)
		}
		return w.box.RoundTrip(r)
	}))
	for row = range batch {
		ctx, cancel := context.WithCancel(w.Context())
		leave = cancel
		if _, err := sender.Transfer(ctx, batch[row]); !errors.Is(err, payonce.ErrOutcomeUnknown) {
			w.Fatalf("the record is not in doubt: %v", err)
		}
		time.Sleep(w.blockTime)
	}
}

// awaitFinality waits until all that has landed is final, which takes 32 blocks.
func (w *world) awaitFinality() { time.Sleep(40 * w.blockTime) }

// buildCommand returns the path of a new build of the payonce command.
func buildCommand(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "payonce")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-C", "../..", "-o", path, "./cmd/payonce").CombinedOutput(); err != nil {
		t.Fatalf("building the command: %v\n%s", err, out)
	}
	return path
}

// measureCommand measures one run of the command, and returns how many lines it printed.
func (w *world) measureCommand(path, job string, records int, args string) (lines int) {
	cmd := exec.CommandContext(w.Context(), path, strings.Fields(args)...)
	cmd.Env = []string{
		"PAYONCE_JOURNAL=" + w.place,
		"PAYONCE_KNOT_URL=" + w.box.Knot.URL,
		"PAYONCE_KNOT_TOKEN=" + w.box.Knot.Token,
		"PAYONCE_SOLANA_RPC=" + w.box.Solana.URL,
		"PAYONCE_FINROCK_URL=" + w.box.Finrock.URL,
		"PAYONCE_FINROCK_API_KEY=" + w.box.Finrock.APIKey,
		"PAYONCE_FINROCK_TOKEN=" + w.box.Finrock.Token,
	}
	w.measure("payonce "+job, records, func() {
		out, err := cmd.Output()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			w.Fatalf("payonce %s: %v\n%s", args, err, exit.Stderr)
		}
		w.must(err)
		lines = bytes.Count(out, []byte("\n"))
	})
	return lines
}

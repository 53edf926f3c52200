//go:build unix

package crashtest

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

const (
	workers = 4
	// patience ends a worker that makes no end by itself.
	patience = 8 * time.Minute
)

// A fleet is worker processes, and the sandbox that they pay through.
type fleet struct {
	t   *testing.T
	box *sandbox.Sandbox
	job job

	// All optional, and set before the first worker starts.
	onSend   func(n int, from *process, serve func()) // stands between a worker and Knot at the n-th send
	onReport func(report)
	onStart  func(*process)

	routes        *http.ServeMux
	started, sent atomic.Int64
	mu            sync.Mutex
	reports       []report
}

func newFleet(t *testing.T, box *sandbox.Sandbox, j job) *fleet {
	f := &fleet{t: t, box: box, job: j, routes: http.NewServeMux()}
	server := httptest.NewServer(f.routes)
	t.Cleanup(server.Close)
	t.Cleanup(box.Close) // first: it ends the requests that hang
	f.routes.Handle("/node", box.Solana)
	f.job.Knot, f.job.Token = server.URL, box.Knot.Token
	return f
}

// A process is one life of a worker.
type process struct {
	pid     int
	sigkill context.CancelFunc
	exited  chan struct{}
	killed  bool // known once it has exited
}

// kill returns once the process is dead.
func (p *process) kill() {
	p.sigkill()
	<-p.exited
}

// start starts a worker, whose base URL tells its requests from the others'.
func (f *fleet) start() *process {
	ctx, sigkill := context.WithTimeout(f.t.Context(), patience)
	p := &process{sigkill: sigkill, exited: make(chan struct{})}
	prefix := fmt.Sprint("/worker", f.started.Add(1))
	f.routes.Handle(prefix+"/", http.StripPrefix(prefix, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		serve := func() { f.box.Knot.ServeHTTP(w, r) }
		if r.Method == http.MethodPost && f.onSend != nil {
			f.onSend(int(f.sent.Add(1)), p, serve)
		} else {
			serve()
		}
	})))
	j := f.job
	j.Knot += prefix
	encoded, _ := json.Marshal(j)

	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, os.Args[0])
	cmd.Env = append(os.Environ(), jobEnv+"="+string(encoded), "GORACE=atexit_sleep_ms=0")
	cmd.Stderr = &stderr
	_, _ = cmd.StdinPipe() // Start reports what would have failed here
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		f.t.Error(err)
		close(p.exited)
		return p
	}
	p.pid = cmd.Process.Pid
	f.t.Cleanup(p.kill)
	go func() {
		defer close(p.exited)
		for lines := bufio.NewReader(stdout); ; {
			line, err := lines.ReadBytes('\n')
			if err != nil {
				break
			}
			f.note(line)
		}
		err := cmd.Wait()
		p.killed = ctx.Err() == context.Canceled && !cmd.ProcessState.Exited()
		if stderr.Len() > 0 || !p.killed && !cmd.ProcessState.Success() {
			f.t.Errorf("a worker ended with %v:\n%s", err, &stderr)
		}
	}()
	return p
}

func (f *fleet) note(line []byte) {
	var r report
	if err := json.Unmarshal(line, &r); err != nil {
		f.t.Errorf("a worker printed %q: %v", line, err)
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reports = append(f.reports, r)
	if f.onReport != nil {
		f.onReport(r)
	}
}

// run keeps each worker going until it has seen every record paid, and returns how many were killed on the way.
func (f *fleet) run() int {
	var kills atomic.Int64
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for f.t.Context().Err() == nil {
				p := f.start()
				if f.onStart != nil {
					f.onStart(p)
				}
				if <-p.exited; !p.killed {
					return
				}
				kills.Add(1)
			}
		})
	}
	wg.Wait()
	return int(kills.Load())
}

// client returns a client in this process that passes for a worker, and pays through box.
func (f *fleet) client(j payonce.Journal, box *sandbox.Sandbox, maxAttempts int) *payonce.Knot {
	config := f.job.config(j, roundTripper(func(req *http.Request) (*http.Response, error) {
		req = req.Clone(req.Context())
		req.URL.Host = strings.TrimPrefix(box.Knot.URL, "https://")
		return box.RoundTrip(req)
	}))
	config.Retry = payonce.RetryPolicy{MaxAttempts: maxAttempts}
	knot, err := payonce.NewKnot(config)
	check(f.t, err)
	return knot
}

// audit holds the journal, and all that workers were told, against the ledger.
// It returns how many sends a worker did not live to record the end of.
func (f *fleet) audit() (cutOff int) {
	t, paid := f.t, ledger(f.box)
	if got := len(f.box.Payments()); got != f.job.Records {
		t.Errorf("the ledger has %d payments for %d records", got, f.job.Records)
	}
	for n := range f.job.Records {
		if id := f.job.payout(n).Record.SequenceID(); len(paid[id]) != 1 {
			t.Fatalf("%s was paid %d times: %+v", id, len(paid[id]), paid[id])
		}
	}
	for _, r := range f.reports {
		switch p := paid[r.ID][0]; {
		case r.Outcome == payonce.Succeeded && r.Signature != p.Reference,
			r.Outcome == payonce.NotExecuted && p.Time.Before(r.Began):
			t.Errorf("a worker was told %+v, and the ledger has %+v", r, p)
		}
	}

	// A Knot that remembers its keys would cover for a journal that loses writes. These two checks do not.
	j, unrecorded := f.job.Store.open(t), map[string]int{}
	for _, r := range sends(f.box) {
		unrecorded[r.Key]++
	}
	for e, err := range payonce.List(t.Context(), j, payonce.Filter{}) {
		check(t, err)
		if p := paid[e.Record.SequenceID()][0]; e.Outcome != payonce.Succeeded || e.Reference != p.Reference {
			t.Errorf("the journal has %+v, and the ledger %+v", e, p)
		}
		for _, event := range e.History {
			unrecorded[event.Key]--
			if event.Ending == payonce.EndingUnanswered && event.Why == "" {
				cutOff++
			}
		}
	}
	for key, n := range unrecorded {
		if n > 0 {
			t.Errorf("the journal does not know of %d sends of the key %s", n, key)
		}
	}

	forgetful := sandbox.New(sandbox.NoLimits())
	knot := f.client(j, forgetful, 1)
	for n := range f.job.Records {
		_, err := knot.Transfer(t.Context(), f.job.payout(n))
		check(t, err)
	}
	if n := len(forgetful.Payments()); n > 0 {
		t.Errorf("once Knot had forgotten its keys, %d records were paid again", n)
	}
	return cutOff
}

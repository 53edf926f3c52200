//go:build unix

package crashtest

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/pgtest"
	"github.com/payonce/payonce/sandbox"
)

// networkFaults leave out Knot's own errors. If one of those answers a key in
// doubt, TrustAPI leaves the record Unknown for a person: at most once, not exactly once.
var networkFaults = []sandbox.Fault{
	sandbox.LoseRequest, sandbox.LoseReply, sandbox.CutReply, sandbox.Hang, sandbox.HangBeforePaying,
	sandbox.BadGateway, sandbox.BadGatewayBeforePaying, sandbox.GatewayTimeout,
	sandbox.Slow(30 * time.Millisecond), sandbox.Delayed(2 * attemptTimeout),
}

// trustingFleet pays with TrustAPI, and one send in five meets a fault.
func trustingFleet(t *testing.T, s store, records int) *fleet {
	box := sandbox.New(sandbox.KnotKeepsItsWord(), sandbox.NoLimits())
	f := newFleet(t, box, job{Store: s, Records: records, Recipients: records, AtOnce: 16})

	// So Knot's own 500 comes first, where nothing is in doubt: these records need a fresh key.
	j, err := s.dial(t.Context())
	check(t, err)
	knot := f.client(j, box, 1)
	for n := range records / 20 {
		box.Knot.Script(sandbox.FailBeforePaying)
		if _, err := knot.Transfer(t.Context(), f.job.payout(n)); !errors.Is(err, payonce.ErrNotExecuted) {
			t.Errorf("got %v, want NotExecuted", err)
		}
	}
	check(t, j.Close()) // or SQLite would never have to recover from losing all its users

	for range 2 * records {
		fault := sandbox.None
		if rand.N(5) == 0 {
			fault = networkFaults[rand.N(len(networkFaults))]
		}
		box.Knot.Script(fault)
	}
	return f
}

// killAtRandom kills a sender once in every so many sends. Sends set the pace,
// not the clock, so that a slow machine sees as many kills as a fast one.
func (f *fleet) killAtRandom(every int) {
	doomed := map[int]int{}
	for i := range f.job.Records / every {
		doomed[i*every+1+rand.N(every)] = i
	}
	f.onSend = func(n int, from *process, serve func()) {
		switch i, ok := doomed[n]; {
		case !ok:
			serve()
		case i%3 == 0: // its request is lost
			from.kill()
		case i%3 == 1: // Knot pays, and the reply is still in the server's buffer
			defer from.kill()
			serve()
		default: // about when it saves the result
			time.AfterFunc(rand.N(15*time.Millisecond), from.sigkill)
			serve()
		}
	}
}

func TestKilledWorkers(t *testing.T) {
	onEachStore(t, func(t *testing.T, s store) {
		f := trustingFleet(t, s, 1000)
		f.killAtRandom(40)
		kills := f.run()
		cutOff := f.audit()
		t.Logf("%d sends; %d kills cut off %d of them", len(sends(f.box)), kills, cutOff)
		if kills < 10 || cutOff < 10 {
			t.Error("too few kills hit a payment in flight")
		}
	})
}

func TestKilledWorkersFillALimitExactly(t *testing.T) {
	onEachStore(t, func(t *testing.T, s store) {
		const records, room = 200, 30
		box := sandbox.New(sandbox.KnotKeepsItsWord(), sandbox.NoLimits())
		f := newFleet(t, box, job{Store: s, Records: records, Recipients: records, AtOnce: 16, Room: room})
		f.killAtRandom(8) // A sender dies with its other calls' claims.
		kills := f.run()
		paid := ledger(box)
		if len(paid) != room || len(box.Payments()) != room || kills < 3 {
			t.Errorf("%d payments for %d records after %d kills, with room for %d", len(box.Payments()), len(paid), kills, room)
		}
		for _, r := range f.reports {
			if r.Outcome == payonce.NotExecuted && len(paid[r.ID]) > 0 && paid[r.ID][0].Time.Before(r.Began) {
				t.Errorf("a worker was told %+v, and the ledger has %+v", r, paid[r.ID])
			}
		}
	})
}

func TestPostgresRestarts(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t)
	f := trustingFleet(t, store{"pgx", server.URL}, 400)
	f.job.AwaitStore = true

	// A send waits at Knot's door for each crash, so that none can come after the run.
	type outage struct{ due, down chan struct{} }
	outages := map[int]outage{}
	for _, n := range []int{100, 300} {
		outages[n] = outage{make(chan struct{}), make(chan struct{})}
	}
	f.onSend = func(n int, _ *process, serve func()) {
		if o, ok := outages[n]; ok {
			close(o.due)
			select {
			case <-o.down:
			case <-t.Context().Done():
			}
		}
		serve()
	}
	felt := make(chan time.Time, 1)
	f.onReport = func(r report) {
		if strings.Contains(r.Error, server.Password) {
			t.Errorf("the password shows in %q", r.Error)
		}
		if strings.Contains(r.Error, "PostgreSQL journal") {
			select {
			case felt <- time.Now():
			default:
			}
		}
	}

	done := make(chan struct{})
	go func() { defer close(done); f.run() }()
	t.Cleanup(func() { <-done })
	for _, n := range []int{100, 300} {
		await(t, outages[n].due, done)
		crashed := time.Now()
		server.Crash(t)
		close(outages[n].down)
		for await(t, felt, done).Before(crashed) {
			continue // that was the last outage
		}
		server.Start(t)
	}
	<-done
	cutOff := f.audit()
	t.Logf("%d sends; the crashes cut off %d of them", len(sends(f.box)), cutOff)
	if cutOff == 0 {
		t.Error("no crash hit a payment in flight")
	}
}

func await[T any](t *testing.T, event <-chan T, done <-chan struct{}) (value T) {
	t.Helper()
	select {
	case value = <-event:
	case <-done:
		t.Fatal("the workers ended too soon")
	}
	return value
}

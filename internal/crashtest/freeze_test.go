//go:build unix

package crashtest

import (
	"context"
	"net/http"
	"os"
	"os/signal"
	"reflect"
	"sync"
	"syscall"
	"testing"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// A moment is a point in a payout at which a worker can be frozen.
type moment string

const (
	beforeClaim     moment = "before its claim"
	beforeSend      moment = "between its claim and its send"
	beforeResult    moment = "before it saves the result"
	betweenAttempts moment = "between attempts"
)

func TestFrozenHolder(t *testing.T) {
	t.Parallel()
	firstSend := map[moment]sandbox.Fault{betweenAttempts: sandbox.LoseRequest}
	cases := map[string]moment{}
	for _, m := range []moment{beforeClaim, beforeSend, beforeResult, betweenAttempts} {
		cases[string(m)] = m
	}
	together(t, cases, func(t *testing.T, m moment) {
		onEachStore(t, func(t *testing.T, s store) {
			box := sandbox.New(sandbox.NoLimits())
			box.Knot.Script(firstSend[m])
			f := newFleet(t, box, job{Store: s, Records: 1, Recipients: 1, AtOnce: 1, Freeze: m})
			payout, holder := f.job.payout(0), f.start()
			id := payout.Record.SequenceID()
			var status syscall.WaitStatus
			if _, err := syscall.Wait4(holder.pid, &status, syscall.WUNTRACED, nil); err != nil || !status.Stopped() {
				t.Fatalf("the holder did not stop: status %#x, %v", status, err)
			}

			// The successor waits out the lease, and settles the record.
			j := s.open(t)
			receipt, err := f.client(j, box, 0).Transfer(t.Context(), payout)
			check(t, err)
			settled, err := j.Load(t.Context(), payonce.ByID, id)
			check(t, err)
			sent := len(sends(box))

			box.Knot.Restart() // from now on, any send pays again
			check(t, syscall.Kill(holder.pid, syscall.SIGCONT))
			<-holder.exited

			wantPayments(t, box, id, 1)
			if more := len(sends(box)) - sent; more > 0 {
				t.Errorf("the holder woke and sent %d more", more)
			}
			if row, err := j.Load(t.Context(), payonce.ByID, id); err != nil || !reflect.DeepEqual(row, settled) {
				t.Errorf("the holder woke and left version %d, %v:\n%s\nwant version %d:\n%s", row.Version, err, row.Data, settled.Version, settled.Data)
			}
			if len(f.reports) != 1 || f.reports[0].Signature != receipt.Signature {
				t.Errorf("the holder was told %+v, want the signature %s", f.reports, receipt.Signature)
			}
		})
	})
}

// A freezer is a worker's journal. It stops the process once, and never in the
// middle of a save, which on SQLite would hold up the successor too.
type freezer struct {
	payonce.Journal
	at     moment
	saving sync.Mutex
	once   sync.Once
}

func freezeAt(m moment, config *payonce.KnotConfig) {
	f := &freezer{Journal: config.Journal, at: m}
	config.Journal = f
	config.Retry.OnAttempt = func(payonce.Attempt) { f.reach(betweenAttempts) }
	config.HTTPTransport = roundTripper(func(req *http.Request) (*http.Response, error) {
		defer f.reach(beforeResult)
		return http.DefaultTransport.RoundTrip(req)
	})
}

func (f *freezer) Save(ctx context.Context, row payonce.Row) error {
	f.reach(beforeClaim)
	defer f.reach(beforeSend)
	f.saving.Lock()
	defer f.saving.Unlock()
	return f.Journal.Save(ctx, row)
}

func (f *freezer) reach(m moment) {
	if m != f.at {
		return
	}
	f.once.Do(func() {
		f.saving.Lock()
		defer f.saving.Unlock()
		woken := make(chan os.Signal, 1)
		signal.Notify(woken, syscall.SIGCONT)
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		<-woken // the signal may stop another thread first
	})
}

package acceptance

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

func TestOneCallersDeadlineDoesNotEndAnothersLookup(t *testing.T) {
	for _, lookup := range []string{"/wallets/me/balances", "/health"} {
		t.Run(lookup, func(t *testing.T) {
			inWorld(t, func(w *world) {
				var once atomic.Bool
				knot := w.checked(func(cfg *payonce.KnotConfig) {
					cfg.HTTPTransport = baseFunc(func(req *http.Request) (*http.Response, error) {
						if req.URL.Path == lookup && !once.Swap(true) {
							time.Sleep(500 * time.Millisecond)
							return answering(canned(503, "", "Retry-After", "2")).RoundTrip(req)
						}
						return w.box.RoundTrip(req)
					})
				})
				var wg sync.WaitGroup
				var hurried error
				wg.Go(func() { _, hurried = knot.Transfer(w.within(time.Second), toOwnRecipient("1")) })
				time.Sleep(100 * time.Millisecond)
				_, err := knot.Transfer(w.Context(), toOwnRecipient("2"))
				wg.Wait()
				w.must(err)
				wantError(w, hurried, payonce.Unknown, retryable, payonce.ErrNotSent, context.DeadlineExceeded)
				w.wantPaid(1)
			})
		})
	}
}

func TestARenewalThatHangsStallsNoPayout(t *testing.T) {
	for _, hangs := range []string{"the refresh", "Store"} {
		for _, by := range []string{"in the background", "by a caller"} {
			t.Run(hangs+" "+by, func(t *testing.T) {
				inWorld(t, func(w *world) {
					var hung atomic.Int32
					hang := func(ctx context.Context) error {
						hung.Add(1)
						<-ctx.Done()
						return ctx.Err()
					}
					life := 4 * day
					if by == "by a caller" {
						life = time.Second
					}
					source, err := payonce.RenewingToken(w.within(life), payonce.SessionConfig{
						Token: w.box.Knot.Token,
						Store: func(ctx context.Context, _ string) error { return hang(ctx) },
						HTTPTransport: baseFunc(func(req *http.Request) (*http.Response, error) {
							if hangs == "Store" || !strings.HasSuffix(req.URL.Path, "/refresh") {
								return w.box.RoundTrip(req)
							}
							return nil, hang(req.Context())
						}),
					})
					w.must(err)
					knot := w.trusting(func(cfg *payonce.KnotConfig) {
						cfg.Token = ""
						cfg.TokenSource = source
					})
					time.Sleep(3*day + 12*time.Hour) // half of the token's life

					start := time.Now()
					_, err = knot.Transfer(w.within(500*time.Millisecond), toOwnRecipient("hurried"))
					w.must(err)
					shareOut(5, 10, func(_ int, id string) {
						if _, err := knot.Transfer(w.Context(), toOwnRecipient(id)); err != nil {
							w.Error(err)
						}
					})
					if took := time.Since(start); took > 2*time.Second || hung.Load() != 1 {
						w.Errorf("the payouts took %v, beside %d renewals", took, hung.Load())
					}
					w.wantPaid(11)
				}, sandbox.NoLimits())
			})
		}
	}
}

func TestAProcessThatPaysOnceAndExitsRenewsItsSession(t *testing.T) {
	inWorld(t, func(w *world) {
		time.Sleep(4 * day)
		var v vault
		source, err := payonce.RenewingToken(w.Context(), payonce.SessionConfig{Token: w.box.Knot.Token, Store: v.store, HTTPTransport: w.box})
		w.must(err)
		if token, err := source(w.Context()); err != nil || token == w.box.Knot.Token || len(v.stored()) != 1 {
			w.Errorf("%d tokens were stored: %v", len(v.stored()), err)
		}
	}, sandbox.Latency(200*time.Millisecond))
}

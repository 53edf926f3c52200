package acceptance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

const day = 24 * time.Hour

// A vault is where a user keeps tokens.
type vault struct {
	mu       sync.Mutex
	tokens   []string
	failures int
	log      bytes.Buffer
}

func (v *vault) store(_ context.Context, token string) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.failures--; v.failures >= 0 {
		return errors.New("cannot write " + token)
	}
	v.tokens = append(v.tokens, token)
	return nil
}

func (v *vault) stored() []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.tokens)
}

func (w *world) renewing(ctx context.Context, v *vault) *payonce.Knot {
	w.Helper()
	source, err := payonce.RenewingToken(ctx, payonce.SessionConfig{
		Token: w.box.Knot.Token + "\n", Store: v.store, HTTPTransport: w.box, Logger: slog.New(slog.NewTextHandler(&v.log, nil)),
	})
	w.must(err)
	return w.checked(func(cfg *payonce.KnotConfig) { cfg.Token, cfg.TokenSource = "", source })
}

func TestAnIdleServiceKeepsItsSession(t *testing.T) {
	inWorld(t, func(w *world) {
		var v vault
		knot := w.renewing(w.Context(), &v)
		time.Sleep(30 * day)
		_, err := knot.Transfer(w.Context(), payout("1"))
		w.must(err)

		tokens := v.stored()
		if len(tokens) != 8 { // every three and a half days
			w.Fatalf("%d tokens were stored", len(tokens))
		}
		_, err = w.checked(func(cfg *payonce.KnotConfig) { cfg.Token = tokens[7] }).Transfer(w.Context(), payout("2"))
		w.must(err)
		w.wantPaid(2)
	})
}

func TestConcurrentCallersRenewOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		var v vault
		knot := w.renewing(w.within(time.Second), &v) // so only callers can renew
		time.Sleep(6 * day)
		shareOut(20, 20, func(_ int, id string) {
			if _, err := knot.Transfer(w.Context(), toOwnRecipient(id)); err != nil {
				w.Error(err)
			}
		})
		refreshes := slices.DeleteFunc(w.box.Knot.Requests(), func(r sandbox.Request) bool { return r.Path != "/connect/refresh" })
		if w.wantPaid(20); len(refreshes) != 1 || len(v.stored()) != 1 {
			w.Errorf("%d renewals, %d stored", len(refreshes), len(v.stored()))
		}
	}, sandbox.Latency(50*time.Millisecond))
}

func TestARenewalAndAStoreThatFailAreTriedAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		v := vault{failures: 2}
		w.box.Knot.ScriptReads(sandbox.Refuse, sandbox.Refuse) // a database fault looks like this
		w.renewing(w.Context(), &v)
		time.Sleep(4 * day)
		tokens := v.stored()
		if len(tokens) != 1 {
			w.Fatalf("%d tokens were stored", len(tokens))
		}
		if log := v.log.String(); strings.Count(log, "level=WARN") != 4 || strings.Contains(log, tokens[0]) {
			w.Error(log)
		}
	})
}

func TestALapsedSessionSendsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		time.Sleep(8 * day)
		_, err := w.renewing(w.Context(), new(vault)).Transfer(w.Context(), payout("1"))
		if wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrNotSent); !strings.Contains(err.Error(), "session expired") {
			w.Error(err)
		}
		w.wantPaid(0)
	})
}

func TestBadSessionConfigs(t *testing.T) {
	box, store := sandbox.New(), new(vault).store
	for field, cfg := range map[string]payonce.SessionConfig{
		"Token":   {Store: store},
		"JWT":     {Token: "opaque-token", Store: store},
		"Store":   {Token: box.Knot.Token},
		"BaseURL": {Token: box.Knot.Token, Store: store, BaseURL: "knot.test"},
	} {
		cfg.HTTPTransport = box
		_, err := payonce.RenewingToken(t.Context(), cfg)
		if wantIs(t, err, payonce.ErrInvalid); !strings.Contains(err.Error(), field) {
			t.Errorf("%s is not named: %v", field, err)
		}
		if text := fmt.Sprintf("%v %+v %#v", cfg, &cfg, cfg); strings.Contains(text, box.Knot.Token) {
			t.Errorf("the token shows: %s", text)
		}
	}
}

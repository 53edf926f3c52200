package acceptance

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

func TestWhatTheChainCheckRefusesBeforeAnySend(t *testing.T) {
	for cause, change := range map[string]func(*world, *payonce.TransferRequest){
		"not a symbol that Knot lists": func(_ *world, r *payonce.TransferRequest) { r.Mint = "USDX" },
		"not a token on mainnet-beta":  func(_ *world, r *payonce.TransferRequest) { r.Mint = bob },
		"more than the 6 decimals":     func(_ *world, r *payonce.TransferRequest) { r.Amount = dec("1.0000001") },
		"more than the 9 decimals":     func(_ *world, r *payonce.TransferRequest) { r.Amount, r.Mint = dec("0.0000000001"), "sol" },
		"too many digits for Knot":     func(_ *world, r *payonce.TransferRequest) { r.Amount = dec("123456789012.123457") },
		"the token's mint":             func(_ *world, r *payonce.TransferRequest) { r.To = sandbox.USDC },
		"wallet's own address":         func(w *world, r *payonce.TransferRequest) { r.To = w.box.Knot.Wallet },
	} {
		t.Run(cause, func(t *testing.T) {
			inWorld(t, func(w *world) {
				req := payout("1")
				change(w, &req)
				_, err := w.checked().Transfer(w.Context(), req)
				if wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrInvalid); !strings.Contains(err.Error(), cause) {
					w.Errorf("the cause is not named: %v", err)
				}
				if got := sends(w.box.Knot.Requests()); got != nil {
					w.Errorf("sent %q", got)
				}
			})
		})
	}
}

func TestANodeOnAnotherClusterIsRefused(t *testing.T) {
	inWorld(t, func(w *world) {
		devnet := sandbox.New(sandbox.Devnet())
		_, err := w.checked(func(cfg *payonce.KnotConfig) {
			cfg.HTTPTransport = baseFunc(func(req *http.Request) (*http.Response, error) {
				if req.URL.Host == "api.useknot.xyz" {
					return w.box.RoundTrip(req)
				}
				return devnet.RoundTrip(req)
			})
		}).Transfer(w.Context(), payout("1"))
		if wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrNotSent, payonce.ErrInvalid); !strings.Contains(err.Error(), "another cluster") {
			w.Error(err)
		}
		w.wantPaid(0)
	})
}

func TestNothingIsSentWhileTheNodeCannotBeRead(t *testing.T) {
	inWorld(t, func(w *world) {
		knot := w.checked()
		_, err := knot.Transfer(w.Context(), payout("1"))
		w.must(err)
		w.box.Solana.SetDown(true)
		_, err = knot.Transfer(w.Context(), payout("2"))
		wantError(w, err, payonce.Unknown, retryable, payonce.ErrNotSent)
		w.wantPaid(1)
	})
}

func TestTheNodesURLStaysSecret(t *testing.T) {
	const key = "s3cr3t-key"
	for name, reply := range map[string]func(*http.Request) (int, string){
		"403":       func(r *http.Request) (int, string) { return 403, "no access to " + r.URL.String() },
		"RPC error": func(*http.Request) (int, string) { return 200, `{"error":{"code":-32005,"message":"` + key + `"}}` },
		"no method": func(*http.Request) (int, string) { return 200, `{"error":{"code":-32601,"message":"` + key + `"}}` },
		"no reply":  nil,
	} {
		for _, url := range []string{"https://node.test/" + key, "https://node.test/?api-key=" + key, "https://user:" + key + "@node.test"} {
			t.Run(name, func(t *testing.T) {
				inWorld(t, func(w *world) {
					_, err := w.checked(func(cfg *payonce.KnotConfig) {
						cfg.SolanaRPC = url
						cfg.HTTPTransport = baseFunc(func(req *http.Request) (*http.Response, error) {
							if req.URL.Host != "node.test" {
								return w.box.RoundTrip(req)
							} else if reply == nil {
								return nil, fmt.Errorf("cannot reach %s", req.URL)
							}
							return jsonReply(reply(req)), nil
						})
					}).Transfer(w.Context(), payout("1"))
					if text := fmt.Sprintf("%v %+v %#v", err, err, err); strings.Contains(text, key) || !strings.Contains(text, "node.test") {
						w.Error(text)
					}
				})
			})
		}
	}
}

func TestEveryCentArrivesExactly(t *testing.T) {
	inWorld(t, func(w *world) {
		knot := w.checked()
		var wg sync.WaitGroup
		for cents := int64(195); cents < 215; cents++ { // Knot alone would floor 2.01, 2.03, 2.05, 2.07 and 2.09 short
			for _, mint := range []string{"SOL", "USDC", "bonk", sandbox.PYUSD} {
				wg.Go(func() {
					id := fmt.Sprint(cents, mint)
					req := payonce.TransferRequest{Record: record(id), To: sandbox.Address(id), Amount: decimal.New(cents, -2), Mint: mint}
					if receipt, err := knot.Transfer(w.Context(), req); err != nil || !receipt.Delivered.Equal(req.Amount) {
						w.Errorf("%v %s: %+v, %v", req.Amount, mint, receipt, err)
					}
				})
			}
		}
		wg.Wait()
		for _, p := range w.wantPaid(80) {
			if !p.Amount.Shift(2).IsInteger() {
				w.Errorf("%v arrived", p.Amount)
			}
		}
	}, sandbox.NoLimits())
}

func TestAPaidRecordIsAnsweredWithNoRequest(t *testing.T) {
	inWorld(t, func(w *world) {
		first, err := w.checked().Transfer(w.Context(), payout("1"))
		w.must(err)
		requests, calls := len(w.box.Knot.Requests()), w.box.Solana.Calls()
		again, err := w.checked().Transfer(w.Context(), payout("1"))
		if err != nil || first.Replayed || !again.Replayed || again.Signature != first.Signature || !again.Delivered.Equal(dec("25")) {
			w.Errorf("%+v, then %+v, %v", first, again, err)
		}
		if len(w.box.Knot.Requests()) != requests || w.box.Solana.Calls() != calls {
			w.Error("a request was made")
		}
	})
}

func TestARecordBelongsToItsWalletAndMode(t *testing.T) {
	inWorld(t, func(w *world) {
		_, err := w.checked().Transfer(w.Context(), payout("paid"))
		w.must(err)
		w.leaveInDoubt(payout("open"), sandbox.FailAfterPaying)

		other := &world{w.T, sandbox.New(sandbox.Wallet("other")), w.journal}
		_, err = other.checked().Transfer(w.Context(), payout("paid"))
		wantError(w, err, payonce.Succeeded, notRetryable, payonce.ErrConflict)
		_, err = other.checked().Transfer(w.Context(), payout("open"))
		wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrConflict)
		_, err = w.trusting().Transfer(w.Context(), payout("open"))
		wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrConflict)
		_, err = other.checked().Transfer(w.Context(), payout("its own")) // the lane is the wallet's own, too
		w.must(err)
		w.wantPaid(2)
		other.wantPaid(1)
	})
}

func TestATokenOfAnotherWalletEndsTheCall(t *testing.T) {
	inWorld(t, func(w *world) {
		other := sandbox.New(sandbox.Wallet("other"))
		w.box.Knot.Script(sandbox.FailBeforePaying)
		start := time.Now()
		_, err := w.checked(func(cfg *payonce.KnotConfig) {
			cfg.Token, cfg.TokenSource = "", func(context.Context) (string, error) {
				if time.Since(start) > time.Second {
					return other.Knot.Token, nil
				}
				return w.box.Knot.Token, nil
			}
			cfg.HTTPTransport = baseFunc(func(req *http.Request) (*http.Response, error) {
				if strings.HasSuffix(req.Header.Get("Authorization"), other.Knot.Token) {
					return other.RoundTrip(req)
				}
				return w.box.RoundTrip(req)
			})
		}).Transfer(w.Context(), payout("1"))
		wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrConflict)
		if w.wantPaid(0); len(other.Payments()) != 0 {
			w.Error("the other wallet paid")
		}
	})
}

package acceptance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// TestEveryFaultEndsPaidOnce runs each way in which Knot can lose track of a
// transfer, with each fate of its transaction.
func TestEveryFaultEndsPaidOnce(t *testing.T) {
	faults := []sandbox.Fault{
		sandbox.FailBeforePaying, sandbox.LoseRequest, sandbox.HangBeforePaying, sandbox.BadGatewayBeforePaying,
		sandbox.RateLimited, sandbox.Slow(2 * time.Minute), sandbox.Delayed(50 * time.Second),
	}
	for _, f := range []sandbox.Fault{
		sandbox.None, sandbox.UnauthorizedAfterPaying, sandbox.FailAfterPaying, sandbox.UnavailableAfterPaying,
		sandbox.RateLimitedAfterPaying, sandbox.Hang, sandbox.LoseReply, sandbox.CutReply, sandbox.BadGateway,
		sandbox.GatewayTimeout, sandbox.Crash, sandbox.Restart,
	} {
		faults = append(faults, f, f.LandingLate(), f.NeverLanding(), f.FailingOnChain())
	}
	for _, fault := range faults {
		for mint, amount := range map[string]string{"SOL": "0.25", "USDC": "2.01", "PYUSD": "8.2"} {
			for _, restart := range []bool{false, true} {
				t.Run(fmt.Sprintf("%v/%s/restart=%v", fault, mint, restart), func(t *testing.T) {
					inWorld(t, func(w *world) {
						w.box.Knot.Script(fault)
						if restart { // Knot forgets its keys while the client is in doubt
							time.AfterFunc(500*time.Millisecond, w.box.Knot.Restart)
						}
						req := payonce.TransferRequest{Record: record("1"), To: alice, Amount: dec(amount), Mint: mint}
						receipt := w.payUntilDone(w.checked(), req)
						paid := w.wantPaid(1)[0]
						if !paid.Amount.Equal(req.Amount) || !receipt.Delivered.Equal(req.Amount) || receipt.Signature != paid.Reference {
							w.Errorf("the receipt is %+v, and the ledger has %+v", receipt, paid)
						}
					})
				})
			}
		}
	}
}

// payUntilDone calls again as a job would, and holds each NotExecuted against the ledger.
func (w *world) payUntilDone(knot *payonce.Knot, req payonce.TransferRequest) *payonce.Receipt {
	w.Helper()
	for range 3 {
		receipt, err := knot.Transfer(w.Context(), req)
		if err == nil {
			return receipt
		}
		if e, ok := errors.AsType[*payonce.Error](err); !ok || !e.Retryable {
			w.Fatalf("a person is needed: %v", err)
		}
		if errors.Is(err, payonce.ErrNotExecuted) {
			w.wantPaid(0)
		}
	}
	w.Fatal("three calls did not pay it")
	return nil
}

func TestTheKeyOfTheSendAfterAProof(t *testing.T) {
	for fault, want := range map[sandbox.Fault][]string{
		sandbox.FailOnChain:                    {"payout-1", "payout-1~2"}, // Knot has cached that 200
		sandbox.None.NeverLanding():            {"payout-1", "payout-1~2"},
		sandbox.LoseReply.FailingOnChain():     {"payout-1", "payout-1~2"}, // only the probe saw the 200
		sandbox.CutReply.NeverLanding():        {"payout-1", "payout-1~2"},
		sandbox.FailBeforePaying:               {"payout-1", "payout-1~2"},
		sandbox.LoseRequest:                    {"payout-1", "payout-1"}, // a stray send may still carry it
		sandbox.BadGatewayBeforePaying:         {"payout-1", "payout-1"},
		sandbox.FailAfterPaying.NeverLanding(): {"payout-1", "payout-1~2"},
	} {
		t.Run(fault.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.box.Knot.Script(fault)
				_, err := w.checked().Transfer(w.Context(), payout("1"))
				w.must(err)
				w.wantPaid(1)
				if got := sends(w.box.Knot.Requests()); !slices.Equal(got, want) {
					w.Errorf("sent %q, want %q", got, want)
				}
			})
		})
	}
}

func TestA4xxLeavesTheNextSendToALaterCall(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.Script(sandbox.RateLimitedAfterPaying.NeverLanding())
		_, err := w.checked().Transfer(w.Context(), payout("1"))
		if e := wantError(w, err, payonce.NotExecuted, retryable, payonce.ErrRejected); e.Attempts != 1 {
			w.Errorf("%d attempts", e.Attempts)
		}
		w.wantPaid(0)
	})
}

func TestARefusalBeforeSigningNeedsNoProof(t *testing.T) {
	inWorld(t, func(w *world) {
		req := payout("1")
		req.Amount = dec("150") // over the policy's limit
		start := time.Now()
		_, err := w.checked().Transfer(w.Context(), req)
		if e := wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrRejected); e.Code != "POLICY_VIOLATION" || time.Since(start) > 0 {
			w.Errorf("after %v: %v", time.Since(start), err)
		}
		_, err = w.checked().Transfer(w.Context(), payout("1")) // mended
		w.must(err)
		w.wantPaid(1)
	})
}

// A node that cannot tell must never lead to a second send, and must not keep
// the record from being settled once it can.
func TestABadNodeIsNoEvidence(t *testing.T) {
	script := func(f sandbox.NodeFault) func(*sandbox.Solana, bool) {
		return func(s *sandbox.Solana, on bool) {
			if on {
				s.Script(slices.Repeat([]sandbox.NodeFault{f}, 150)...)
			}
		}
	}
	for name, trouble := range map[string]func(*sandbox.Solana, bool){
		"down":        (*sandbox.Solana).SetDown,
		"stalled":     (*sandbox.Solana).Stall,
		"null":        script(sandbox.NodeNull),
		"behind":      script(sandbox.NodeError(-32005)),
		"500":         script(sandbox.NodeFail),
		"429":         script(sandbox.NodeRateLimited),
		"one lagging": script(sandbox.NodeLagging(5000)),
		"lagging": func(s *sandbox.Solana, on bool) {
			if s.Lag(0); on {
				s.Lag(700)
			}
		},
	} {
		for _, fault := range []sandbox.Fault{sandbox.FailAfterPaying, sandbox.Crash.LandingLate(), sandbox.None.LandingLate()} {
			t.Run(name+"/"+fault.String(), func(t *testing.T) {
				inWorld(t, func(w *world) {
					w.box.Knot.Script(fault)
					knot := w.checked(w.atSend(func() { trouble(w.box.Solana, true) }))
					if _, err := knot.Transfer(w.Context(), payout("1")); errors.Is(err, payonce.ErrNotExecuted) {
						w.Fatal(err)
					}
					trouble(w.box.Solana, false)
					for _, err := knot.Transfer(w.Context(), payout("1")); err != nil; _, err = knot.Transfer(w.Context(), payout("1")) {
						if e, _ := errors.AsType[*payonce.Error](err); !e.Retryable || e.Outcome == payonce.NotExecuted {
							w.Fatal(err)
						}
					}
					w.wantPaid(1)
					if got := sends(w.box.Knot.Requests()); len(got) != 1 {
						w.Errorf("sent %q", got)
					}
				})
			})
		}
	}
}

// A node that lags by more than the margin gives an expiry that is too early,
// and may then catch up.
func TestALaggingNodeDoesNotShortenTheWaitForExpiry(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Solana.Lag(400)
		w.box.Knot.Script(sandbox.FailAfterPaying.LandingLate())
		time.AfterFunc(5*time.Second, func() { w.box.Solana.Lag(0) })
		_, err := w.checked(maxNodeLag(time.Hour)).Transfer(w.Context(), payout("1"))
		w.must(err)
		w.wantPaid(1)
	})
}

func TestPrunedHistoryNeedsAnotherNode(t *testing.T) {
	inWorld(t, func(w *world) {
		w.leaveInDoubt(payout("1"), sandbox.FailAfterPaying)
		time.Sleep(time.Hour)
		w.box.Solana.Prune()
		_, err := w.checked().Transfer(w.Context(), payout("1"))
		wantError(w, err, payonce.Unknown, notRetryable)

		w.box.Solana.Restore()
		_, err = w.checked().Transfer(w.Context(), payout("1"))
		w.must(err)
		w.wantPaid(1)
	})
}

// The node gets its history back after it has given a few empty lists.
func TestHistoryThatComesBackInMidSearchIsNotMissed(t *testing.T) {
	inWorld(t, func(w *world) {
		_, err := w.checked().Transfer(w.within(time.Second), payout("1"))
		wantIs(w, err, payonce.ErrPending)
		time.Sleep(time.Hour)
		w.box.Solana.Prune()
		time.Sleep(time.Minute)
		lists := 0
		_, err = w.checked(w.atCall("getSignaturesForAddress", func() *http.Response {
			if lists++; lists == 4 {
				w.box.Solana.Restore()
			}
			return nil
		})).Transfer(w.Context(), payout("1"))
		w.must(err)
		w.wantPaid(1)
	})
}

func TestAPrunedSignatureIsNotAbsent(t *testing.T) {
	inWorld(t, func(w *world) {
		receipt, err := w.checked().Transfer(w.within(time.Second), payout("1"))
		if wantError(w, err, payonce.Pending, retryable, context.DeadlineExceeded); receipt.Signature == "" {
			w.Error("no signature beside Pending")
		}
		time.Sleep(time.Hour)
		w.box.Solana.Prune()
		_, err = w.checked().Transfer(w.Context(), payout("1"))
		wantError(w, err, payonce.Unknown, notRetryable)
		w.wantPaid(1)
	})
}

func TestOnlyAFreeKeyCountsAsFree(t *testing.T) {
	for _, probe := range []sandbox.Fault{sandbox.Refuse, sandbox.RateLimited, sandbox.FailBeforePaying, sandbox.BadGatewayBeforePaying, sandbox.LoseRequest} {
		t.Run(probe.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.box.Knot.Script(sandbox.Slow(8 * time.Minute))
				knot := w.checked(w.atSend(func() { w.box.Knot.ScriptReads(slices.Repeat([]sandbox.Fault{probe}, 500)...) }))
				_, err := knot.Transfer(w.Context(), payout("1"))
				wantIs(w, err, payonce.ErrOutcomeUnknown)
				w.wantPaid(1)
				if got := sends(w.box.Knot.Requests()); len(got) != 1 {
					w.Errorf("sent %q", got)
				}
			})
		})
	}
}

func TestShortCallsAddUpToAProof(t *testing.T) {
	for _, fault := range []sandbox.Fault{sandbox.LoseRequest, sandbox.None.NeverLanding()} {
		t.Run(fault.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.box.Knot.Script(fault)
				for calls := 1; ; calls++ {
					_, err := w.checked().Transfer(w.within(500*time.Millisecond), payout("1"))
					if err == nil {
						break
					} else if calls == 10 {
						w.Fatal(err)
					}
					time.Sleep(time.Minute)
				}
				w.wantPaid(1)
			})
		})
	}
}

func TestWhatTheSearchMakesOfOtherPayments(t *testing.T) {
	for name, tt := range map[string]struct {
		fault  sandbox.Fault
		others func(*sandbox.Solana)
		stuck  bool
	}{
		"a twin":              {sandbox.FailAfterPaying, func(s *sandbox.Solana) { s.Pay(alice, "USDC", dec("25")) }, true},
		"another amount":      {sandbox.FailBeforePaying, func(s *sandbox.Solana) { s.Pay(alice, "USDC", dec("24")) }, true},
		"another asset":       {sandbox.FailBeforePaying, func(s *sandbox.Solana) { s.Pay(alice, "", dec("25")) }, true},
		"another recipient":   {sandbox.FailBeforePaying, func(s *sandbox.Solana) { s.Pay(bob, "USDC", dec("25")) }, false},
		"a deposit by theirs": {sandbox.FailBeforePaying, func(s *sandbox.Solana) { s.Deposit(alice, "USDC", dec("25")) }, false},
		"many pages": {sandbox.FailAfterPaying, func(s *sandbox.Solana) {
			time.AfterFunc(time.Second, func() {
				for i := range 1200 {
					s.Pay(bob, "USDC", decimal.New(int64(i+1), -3))
				}
			})
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.box.Knot.Script(tt.fault)
				_, err := w.checked(w.atSend(func() { tt.others(w.box.Solana) })).Transfer(w.Context(), payout("1"))
				ours := slices.DeleteFunc(w.box.Payments(), func(p sandbox.Payment) bool { return p.Key == "" })
				if tt.stuck {
					wantError(w, err, payonce.Unknown, notRetryable)
				} else if err != nil || len(ours) != 1 {
					w.Errorf("%d payments, and %v", len(ours), err)
				}
				if got := sends(w.box.Knot.Requests()); tt.stuck && len(got) != 1 {
					w.Errorf("sent %q", got)
				}
			})
		})
	}
}

func TestAnEarlierPaymentIsNotThisOne(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Solana.Pay(alice, "USDC", dec("25"))
		time.Sleep(time.Minute)
		w.box.Knot.Script(sandbox.FailBeforePaying)
		_, err := w.checked(journalSince(time.Now())).Transfer(w.Context(), payout("1"))
		w.must(err)
		w.wantPaid(2)
	})
}

func TestADeductedFeeIsAShortPayment(t *testing.T) {
	for _, fault := range []sandbox.Fault{sandbox.None, sandbox.FailAfterPaying} {
		for _, tt := range []struct{ mint, balance, amount, delivered string }{{"USDC", "25", "25", "24.65"}, {"SOL", "0.502", "0.5", "0.494"}} {
			t.Run(fault.String()+"/"+tt.mint, func(t *testing.T) {
				inWorld(t, func(w *world) {
					// Someone else drains the wallet after the funds were checked.
					drain := w.atSend(func() { w.box.Knot.SetBalance(sandboxMint(tt.mint), dec(tt.balance)) })
					w.box.Knot.Script(fault)
					for range 2 {
						receipt, err := w.checked(drain).Transfer(w.Context(), payonce.TransferRequest{Record: record("1"), To: alice, Amount: dec(tt.amount), Mint: tt.mint})
						wantError(w, err, payonce.Succeeded, notRetryable, payonce.ErrShortPaid)
						if paid := w.wantPaid(1)[0].Amount; !receipt.Delivered.Equal(paid) || !paid.Equal(dec(tt.delivered)) {
							w.Errorf("Delivered is %v, and the ledger has %v", receipt.Delivered, paid)
						}
					}
				})
			})
		}
	}
}

// Other code used the record's key, so Knot replays a payment that this journal never saw.
func TestAKeyThatWasUsedBefore(t *testing.T) {
	for name, tt := range map[string]struct {
		change  func(*payonce.TransferRequest)
		prune   bool
		outcome payonce.Outcome
		causes  []error
	}{
		"for this payment":  {change: func(*payonce.TransferRequest) {}, outcome: payonce.Succeeded},
		"for less":          {func(r *payonce.TransferRequest) { r.Amount = dec("7") }, false, payonce.Succeeded, []error{payonce.ErrConflict}},
		"for someone else":  {func(r *payonce.TransferRequest) { r.To = bob }, false, payonce.Unknown, []error{payonce.ErrConflict}},
		"beyond the node's": {func(*payonce.TransferRequest) {}, true, payonce.Unknown, []error{payonce.ErrOutcomeUnknown}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				earlier := payout("1")
				tt.change(&earlier)
				_, err := w.trusting(func(c *payonce.KnotConfig) { c.Journal = payonce.NewMemoryJournal() }).Transfer(w.Context(), earlier)
				w.must(err)
				if time.Sleep(time.Minute); tt.prune {
					w.box.Solana.Prune()
					time.Sleep(time.Minute)
				}
				receipt, err := w.checked().Transfer(w.Context(), payout("1"))
				if tt.causes != nil {
					wantError(w, err, tt.outcome, notRetryable, tt.causes...)
				} else if err != nil || !receipt.Replayed {
					w.Errorf("%+v, %v", receipt, err)
				}
				w.wantPaid(1)
			})
		})
	}
}

func TestTheCheckWorksOnAKnotThatKeepsItsWord(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.Script(sandbox.FailBeforePaying, sandbox.LoseReply)
		w.payUntilDone(w.checked(), payout("1"))
		w.wantPaid(1)
	}, sandbox.KnotKeepsItsWord())
}

// atSend runs f as the client's first money call leaves.
func (w *world) atSend(f func()) func(*payonce.KnotConfig) {
	once := sync.OnceFunc(f)
	return func(cfg *payonce.KnotConfig) {
		cfg.HTTPTransport = baseFunc(func(req *http.Request) (*http.Response, error) {
			if req.Method == http.MethodPost && req.Header.Get("Idempotency-Key") != "" {
				once()
			}
			return w.box.RoundTrip(req)
		})
	}
}

// leaveInDoubt sends a transfer into a fault while the node is down, and gives up on it.
func (w *world) leaveInDoubt(req payonce.TransferRequest, fault sandbox.Fault) {
	w.Helper()
	w.box.Knot.Script(fault)
	_, err := w.checked(w.atSend(func() { w.box.Solana.SetDown(true) })).Transfer(w.within(time.Second), req)
	wantError(w, err, payonce.Unknown, retryable)
	w.box.Solana.SetDown(false)
}

// Run under the race detector: the lease is renewed while a resumed call goes on to send.
func TestTheLeaseOutlastsALongCheck(t *testing.T) {
	inWorld(t, func(w *world) {
		w.leaveInDoubt(payout("1"), sandbox.FailBeforePaying)
		shareOut(3, 3, func(int, string) {
			if _, err := w.checked(func(cfg *payonce.KnotConfig) { cfg.Retry.AttemptTimeout = time.Second }).Transfer(w.Context(), payout("1")); err != nil {
				w.Error(err)
			}
		})
		if w.wantPaid(1); len(sends(w.box.Knot.Requests())) != 2 {
			w.Errorf("sent %q", sends(w.box.Knot.Requests()))
		}
	})
}

func jsonReply(status int, body string) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}
}

// The request is held up for longer than the check assumes, but arrives before the key's last probe.
func TestAKeyThatIsInProgressAgainStartsTheProofAnew(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.Script(sandbox.Slow(3*time.Minute), sandbox.None)
		held := false
		knot := w.checked(func(cfg *payonce.KnotConfig) {
			cfg.Retry.MaxElapsed = time.Hour
			cfg.HTTPTransport = baseFunc(func(req *http.Request) (*http.Response, error) {
				if held || req.Method != http.MethodPost || req.Header.Get("Idempotency-Key") == "" {
					return w.box.RoundTrip(req)
				}
				held = true
				time.AfterFunc(2*time.Minute, func() {
					if resp, err := w.box.RoundTrip(req.WithContext(w.Context())); err == nil {
						resp.Body.Close()
					}
				})
				return nil, io.ErrUnexpectedEOF
			})
		})
		_, err := knot.Transfer(w.Context(), payout("1"))
		w.must(err)
		if w.wantPaid(1); len(sends(w.box.Knot.Requests())) != 1 {
			w.Errorf("sent %q", sends(w.box.Knot.Requests()))
		}
	})
}

// Knot answers 200 with a signature that cannot be this record's, and pays nothing.
func TestA200WithAnUnusableSignatureIsNoPayment(t *testing.T) {
	for _, name := range []string{"another record's", "malformed"} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				first, err := w.checked().Transfer(w.Context(), payout("1"))
				w.must(err)
				signature := map[string]string{"another record's": first.Signature, "malformed": "undefined"}[name]
				second, err := w.checked(func(cfg *payonce.KnotConfig) {
					cfg.HTTPTransport = baseFunc(func(req *http.Request) (*http.Response, error) {
						if req.Header.Get("Idempotency-Key") != "payout-2" {
							return w.box.RoundTrip(req)
						}
						resp := jsonReply(200, `{"status":true,"data":{"signature":"`+signature+`"}}`)
						if req.Method == http.MethodGet {
							resp.Header.Set("Idempotency-Status", "cached")
						}
						return resp, nil
					})
				}).Transfer(w.Context(), payout("2"))
				if w.must(err); second.Key != "payout-2~2" || second.Signature != w.wantPaid(2)[1].Reference {
					w.Errorf("%+v", second)
				}
			})
		})
	}
}

func TestALookAlikeFromAnotherTimeIsNotThePayment(t *testing.T) {
	t.Run("before, on a node that lagged", func(t *testing.T) {
		inWorld(t, func(w *world) {
			time.Sleep(time.Hour)
			w.box.Solana.Pay(alice, "USDC", dec("25"))
			time.Sleep(time.Hour)
			w.box.Solana.Lag(10000)
			w.box.Knot.Script(sandbox.FailBeforePaying)
			_, err := w.checked(maxNodeLag(2*time.Hour), w.atSend(func() { w.box.Solana.Lag(0) })).Transfer(w.Context(), payout("1"))
			wantError(w, err, payonce.Unknown, notRetryable)
			w.wantPaid(1)
		})
	})
	t.Run("days after", func(t *testing.T) {
		inWorld(t, func(w *world) {
			w.leaveInDoubt(payout("1"), sandbox.FailBeforePaying)
			time.Sleep(3 * day)
			w.box.Solana.Pay(alice, "USDC", dec("25"))
			time.Sleep(time.Hour)
			_, err := w.checked().Transfer(w.Context(), payout("1"))
			wantError(w, err, payonce.Unknown, notRetryable)

			entry, err := w.checked().Resolve(w.Context(), record("1"), unpaid)
			w.wantEntry(entry, err, payonce.NotExecuted, nil)
			_, err = w.checked().Transfer(w.Context(), payout("1"))
			w.must(err)
			w.wantPaid(2)
		})
	})
}

func TestANodeWithoutGetBlockTimeStillSettles(t *testing.T) {
	const noMethod = `{"error":{"code":-32601,"message":"Method not found"}}`
	for _, reply := range []struct {
		status int
		body   string
	}{{200, noMethod}, {400, noMethod}, {403, "not in your plan"}} {
		for _, fault := range []sandbox.Fault{sandbox.FailBeforePaying, sandbox.FailAfterPaying.LandingLate()} {
			t.Run(fmt.Sprint(reply, fault), func(t *testing.T) {
				inWorld(t, func(w *world) {
					w.box.Knot.Script(fault)
					_, err := w.checked(w.atCall("getBlockTime", func() *http.Response { return jsonReply(reply.status, reply.body) })).Transfer(w.Context(), payout("1"))
					w.must(err)
					w.wantPaid(1)
				})
			})
		}
	}
}

// A node that cannot date its own state may well be far behind.
func TestANodeThatCannotDateItsBlockProvesNothing(t *testing.T) {
	for _, reply := range []string{`"unixTimestamp":null,"x"`, `"x"`} {
		t.Run(reply, func(t *testing.T) {
			inWorld(t, func(w *world) {
				undated := w.checked(w.editReplies(`"unixTimestamp"`, reply))
				_, err := undated.Transfer(w.Context(), payout("1"))
				w.wantNotSent(err, retryable, "1")

				w.box.Solana.Lag(2000)
				w.box.Knot.Script(sandbox.FailAfterPaying)
				_, err = w.checked(maxNodeLag(time.Hour)).Transfer(w.within(time.Second), payout("1"))
				wantError(w, err, payonce.Unknown, retryable)
				_, err = undated.Transfer(w.Context(), payout("1"))
				wantError(w, err, payonce.Unknown, notRetryable)
				w.box.Solana.Lag(0)
				_, err = w.checked().Transfer(w.Context(), payout("1"))
				w.must(err)
				w.wantPaid(1)
			})
		})
	}
}

// editReplies replaces text in every reply that the client gets.
func (w *world) editReplies(old, replacement string) func(*payonce.KnotConfig) {
	return func(cfg *payonce.KnotConfig) {
		cfg.HTTPTransport = baseFunc(func(req *http.Request) (*http.Response, error) {
			resp, err := w.box.RoundTrip(req)
			if err != nil {
				return nil, err
			}
			defer resp.Body.Close()
			body, err := io.ReadAll(resp.Body)
			edited := jsonReply(resp.StatusCode, strings.ReplaceAll(string(body), old, replacement))
			edited.Header = resp.Header
			return edited, err
		})
	}
}

// atCall runs f for each call of one of the node's methods. If f gives a reply, the node is not asked.
func (w *world) atCall(method string, f func() *http.Response) func(*payonce.KnotConfig) {
	return func(cfg *payonce.KnotConfig) {
		cfg.HTTPTransport = baseFunc(func(req *http.Request) (*http.Response, error) {
			if req.Body != nil {
				body, _ := io.ReadAll(req.Body)
				if req.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte(method)) {
					if resp := f(); resp != nil {
						return resp, nil
					}
				}
			}
			return w.box.RoundTrip(req)
		})
	}
}

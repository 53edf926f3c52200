package payonce_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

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

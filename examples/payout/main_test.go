package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"go.uber.org/goleak"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestRun(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	if err := run(t.Context(), &out, sandbox.New(sandbox.BlockTime(2*time.Millisecond))); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	if !strings.HasSuffix(out.String(), "\n8 payouts, 7 paid, 1 refused, 0 paid twice\n") {
		t.Errorf("the last line is wrong:\n%s", &out)
	}

	var attempts []string
	for line := range strings.Lines(out.String()) {
		if attempt, ok := strings.CutPrefix(strings.TrimSpace(line), "attempt "); ok {
			attempts = append(attempts, attempt)
		}
	}
	want := []string{
		"1, key payout-1: accepted (200)",
		"1, key payout-2: unanswered",
		"1, key payout-3: server_error (500)",
		"1, key payout-4: server_error (500)", "2, key payout-4~2: accepted (200)",
		"1, key payout-5: refused (403)",
		"1, key payout-6: accepted (200)",
		"1, key payout-7: unanswered", "2, key payout-7: accepted (200)",
		"1, key payout-8: server_error (500)", "2, key payout-8: accepted (200)",
		"1, key payout-5: refused (403)", // The second run sends only this.
	}
	if !slices.Equal(attempts, want) {
		t.Errorf("want the attempts %q, got:\n%s", want, &out)
	}
}

func TestRunFailsIfSomeoneIsPaidTwice(t *testing.T) {
	t.Parallel()
	box := sandbox.New(sandbox.BlockTime(2 * time.Millisecond))
	box.Solana.Pay(payouts[0].to, sandbox.USDC, decimal.NewFromInt(1)) // The client does not know of this payment.
	var out strings.Builder
	err := run(t.Context(), &out, box)
	if err == nil || !strings.Contains(err.Error(), "payout-1 ") || !strings.HasSuffix(out.String(), " 1 paid twice\n") {
		t.Errorf("want an error that names payout-1, and 1 paid twice, got %v:\n%s", err, &out)
	}
}

func TestAudit(t *testing.T) {
	p := payouts[0]
	paid := sandbox.Payment{To: p.to, Amount: decimal.NewFromInt(p.amount), Reference: "sig"}
	short := paid
	short.Amount = decimal.NewFromInt(1)
	stranger := paid
	stranger.To = "someone else"
	type ledger = []sandbox.Payment

	for _, tc := range []struct {
		name   string
		report report
		ledger ledger
		agree  bool
	}{
		{"paid", report{p, payonce.Succeeded, "sig"}, ledger{paid}, true},
		{"refused", report{p, payonce.NotExecuted, ""}, nil, true},
		{"paid twice", report{p, payonce.Succeeded, "sig"}, ledger{paid, paid}, false},
		{"paid short", report{p, payonce.Succeeded, "sig"}, ledger{short}, false},
		{"another reference", report{p, payonce.Succeeded, "other"}, ledger{paid}, false},
		{"a false success", report{p, payonce.Succeeded, "sig"}, nil, false},
		{"a false refusal", report{p, payonce.NotExecuted, ""}, ledger{paid}, false},
		{"left unknown", report{p, payonce.Unknown, ""}, ledger{paid}, false},
		{"a stranger is paid", report{p, payonce.NotExecuted, ""}, ledger{stranger}, false},
	} {
		if _, err := audit(tc.ledger, []report{tc.report}); (err == nil) != tc.agree {
			t.Errorf("%s: want agreement %v, got the error %v", tc.name, tc.agree, err)
		}
	}
}

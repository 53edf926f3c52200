package main

import (
	"net/http"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stripe/stripe-go/v85"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/examples/recipes"
	"github.com/payonce/payonce/internal/fakeapi"
)

func TestMainPrintsTheStory(t *testing.T) {
	out, err := os.Create(t.TempDir() + "/stdout")
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	stdout := os.Stdout
	os.Stdout = out
	synctest.Test(t, func(*testing.T) { main() })
	os.Stdout = stdout

	const want = `payout-1, the reply is lost
  job: accepted as po_1
  rerun: accepted as po_1
payout-2, 400 for lack of funds
  job: not paid: balance_insufficient
  rerun: accepted as po_2
payout-3, 500 after paying
  job: Unknown: call again later
  rerun: Unknown: call again later
ledger: po_1, under the key payout-1
ledger: po_2, under the key payout-2~2
ledger: po_3, under the key payout-3
`
	if got, err := os.ReadFile(out.Name()); string(got) != want {
		t.Errorf("got %v and:\n%s", err, got)
	}
}

func TestARerunAfterStripeHasForgottenTheKey(t *testing.T) {
	stripe.DefaultLeveledLogger = &stripe.LeveledLogger{Level: stripe.LevelNull}
	for fault, want := range map[fakeapi.Fault]string{
		fakeapi.None:            "accepted as po_1",
		fakeapi.BadGateway:      "accepted as po_1",
		fakeapi.RateLimited:     "accepted as po_1",
		fakeapi.FailAfterPaying: "Unknown: a person must look",
	} {
		synctest.Test(t, func(t *testing.T) {
			api := fakeapi.Stripe()
			api.Script(fault)
			journal := payonce.NewMemoryJournal()
			_, _ = payOut(t.Context(), api, journal, "sk_test_example", "1") // The worker dies before it notes the result.
			time.Sleep(72 * time.Hour)
			if got := describe(payOut(t.Context(), api, journal, "sk_test_example", "1")); got != want || len(api.Payments()) != 1 {
				t.Errorf("%q: got %q, and the ledger has %v", fault, got, api.Payments())
			}
		})
	}
}

func TestClassifyIsTheManualsRecipe(t *testing.T) {
	for status := 200; status < 600; status++ {
		for _, body := range []string{"", `{"id":"po_1"}`, `{"object":"payout"}`, `{"error":{"type":"idempotency_error"}}`, `{"error":{"type":"card_error"}}`} {
			for _, header := range []http.Header{nil, {"Idempotent-Replayed": {"true"}}} {
				if got, want := classify(status, header, []byte(body)), recipes.Stripe.Classify(status, header, []byte(body)); got != want {
					t.Errorf("%d %v %s: got %q, want %q", status, header, body, got, want)
				}
			}
		}
	}
}

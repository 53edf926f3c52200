package payonce_test

import (
	"fmt"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// For an API that keeps its word: a fresh key after its own 5xx, and the same key after a lost reply.
func ExampleTransport() {
	box := sandbox.New(sandbox.KnotKeepsItsWord())
	box.Knot.Script(sandbox.FailBeforePaying, sandbox.LoseReply)
	client := &http.Client{Transport: &payonce.Transport{
		Base:  box,
		Style: payonce.KnotStyle,
		Retry: payonce.RetryPolicy{
			InitialWait: 5 * time.Millisecond,
			OnAttempt:   func(a payonce.Attempt) { fmt.Println("attempt", a.Number, a.Key, a.Ending) },
		},
	}}

	body := fmt.Sprintf(`{"to":%q,"amount":25,"mint":%q}`, sandbox.Address("alice"), sandbox.USDC)
	req, err := http.NewRequest(http.MethodPost, box.Knot.URL+"/wallets/me/actions/transfer", strings.NewReader(body))
	if err != nil {
		log.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer "+box.Knot.Token)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Idempotency-Key", "payout-10482")
	res, err := client.Do(req)
	if err != nil {
		log.Fatal(err) // money may have moved, unless errors.Is(err, payonce.ErrNotExecuted)
	}
	defer res.Body.Close()
	fmt.Println(res.Status)
	fmt.Println("payments in the ledger:", len(box.Payments()))
	// Output:
	// attempt 1 payout-10482 server_error
	// attempt 2 payout-10482~2 unanswered
	// attempt 3 payout-10482~2 accepted
	// 200 OK
	// payments in the ledger: 1
}

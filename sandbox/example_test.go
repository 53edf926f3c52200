package sandbox_test

import (
	"fmt"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/payonce/payonce/sandbox"
)

// A client that retries a 500, even with the same key, pays twice on Knot.
func Example() {
	box := sandbox.New()
	box.Knot.Script(sandbox.FailAfterPaying)
	client := &http.Client{Transport: box}

	body := fmt.Sprintf(`{"to":%q,"amount":25,"mint":%q}`, sandbox.Address("alice"), sandbox.USDC)
	for {
		req, _ := http.NewRequest("POST", box.Knot.URL+"/wallets/me/actions/transfer", strings.NewReader(body))
		req.Header.Set("Authorization", "Bearer "+box.Knot.Token)
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Idempotency-Key", "payout-1")
		res, err := client.Do(req)
		if err != nil {
			log.Fatal(err)
		}
		res.Body.Close()
		fmt.Println(res.Status)
		if res.StatusCode < 500 {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}

	for _, p := range box.Payments() {
		fmt.Println(p.Key, "paid", p.Amount)
	}
	// Output:
	// 500 Internal Server Error
	// 200 OK
	// payout-1 paid 25
	// payout-1 paid 25
}

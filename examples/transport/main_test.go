package main

import (
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	main()
	// Output:
	// attempt 1, key payout-10482: server_error
	// attempt 2, key payout-10482~2: unanswered
	// attempt 3, key payout-10482~2: accepted
	// 200 OK, under the key payout-10482~2
	// ledger: payout-10482~2 paid 25.5
}

package payonce_test

import (
	"fmt"
	"strings"
	"time"

	"github.com/payonce/payonce"
)

func ExampleRecord_SequenceID() {
	fmt.Println(payonce.Record{Kind: "payout", ID: "10482"}.SequenceID())
	fmt.Println(payonce.Record{ID: "wd_2041"}.SequenceID()) // no Kind: keep the ids that you already use
	// Output:
	// payout-10482
	// wd_2041
}

func ExampleJoinedKey() {
	created := time.Date(2026, time.March, 1, 9, 30, 0, 0, time.UTC) // the row's own time, never time.Now
	fmt.Println(payonce.JoinedKey("payout", "10482", created.Format("20060102")))
	// Output: payout-10482-20260301
}

func ExampleHashedKey() {
	fmt.Println(payonce.HashedKey("payout", "10482", "alice@example.com"))
	// Output: e3cec5b2d5b4be3f34874e7ac9fad4ea
}

// A random key covers a rerun of the job only if it is stored with the row before the first send.
func ExampleRandomKey() {
	var row struct{ Key string }
	keyOfRow := func() string {
		if row.Key == "" {
			row.Key = payonce.RandomKey("transfer") // and commit the row
		}
		return row.Key
	}

	first, rerun := keyOfRow(), keyOfRow()
	fmt.Println(strings.HasPrefix(first, "transfer-"), first == rerun)
	// Output: true true
}

package payonce_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// Knot pays, and its reply never comes. The client asks what became of the key,
// and finds the payment on chain.
func ExampleKnot_Transfer_timeout() {
	box := sandbox.New(sandbox.BlockTime(time.Millisecond))
	box.Knot.Script(sandbox.Hang)
	knot, err := payonce.NewKnot(payonce.KnotConfig{
		Token: box.Knot.Token, SolanaRPC: box.Solana.URL, HTTPTransport: box,
		Journal: payonce.NewMemoryJournal(),
		Poll:    payonce.PollPolicy{InitialWait: 5 * time.Millisecond},
		Retry: payonce.RetryPolicy{
			AttemptTimeout: 100 * time.Millisecond,
			OnAttempt:      func(a payonce.Attempt) { fmt.Println("attempt", a.Number, a.Key, a.Ending) },
		},
	})
	if err != nil {
		log.Fatal(err)
	}

	receipt, err := knot.Transfer(context.Background(), payonce.TransferRequest{
		Record: payonce.Record{Kind: "payout", ID: "10482"},
		To:     sandbox.Address("alice"), Amount: decimal.NewFromInt(25), Mint: "USDC",
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("delivered", receipt.Delivered)
	fmt.Println("payments in the ledger:", len(box.Payments()))
	// Output:
	// attempt 1 payout-10482 unanswered
	// delivered 25
	// payments in the ledger: 1
}

// Knot pays, and answers 500. A retry would pay again, even with the same key,
// so the client looks at the chain first.
func ExampleKnot_Transfer_paidThen500() {
	box := sandbox.New(sandbox.BlockTime(time.Millisecond))
	box.Knot.Script(sandbox.FailAfterPaying)
	knot, err := payonce.NewKnot(payonce.KnotConfig{
		Token: box.Knot.Token, SolanaRPC: box.Solana.URL, HTTPTransport: box,
		Journal: payonce.NewMemoryJournal(),
		Poll:    payonce.PollPolicy{InitialWait: 5 * time.Millisecond},
		Retry: payonce.RetryPolicy{
			OnAttempt: func(a payonce.Attempt) { fmt.Println("attempt", a.Number, a.Key, a.Ending) },
		},
	})
	if err != nil {
		log.Fatal(err)
	}

	receipt, err := knot.Transfer(context.Background(), payonce.TransferRequest{
		Record: payonce.Record{Kind: "payout", ID: "10482"},
		To:     sandbox.Address("alice"), Amount: decimal.NewFromInt(25), Mint: "USDC",
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("delivered", receipt.Delivered)
	fmt.Println("payments in the ledger:", len(box.Payments()))
	// Output:
	// attempt 1 payout-10482 server_error
	// delivered 25
	// payments in the ledger: 1
}

package payonce_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// A refusal is never retried. Outcome says whether money moved, and Retryable
// whether to call again as it is, or to mend the cause first.
func ExampleError() {
	ctx := context.Background()
	box := sandbox.New(sandbox.BlockTime(time.Millisecond))
	box.Knot.SetBalance(sandbox.USDC, decimal.NewFromInt(10))
	knot, err := payonce.NewKnot(payonce.KnotConfig{
		Token: box.Knot.Token, SolanaRPC: box.Solana.URL, HTTPTransport: box,
		Journal: payonce.NewMemoryJournal(),
		Poll:    payonce.PollPolicy{InitialWait: 5 * time.Millisecond},
	})
	if err != nil {
		log.Fatal(err)
	}

	req := payonce.TransferRequest{
		Record: payonce.Record{Kind: "payout", ID: "10482"},
		To:     sandbox.Address("alice"), Amount: decimal.NewFromInt(25), Mint: "USDC",
	}
	_, err = knot.Transfer(ctx, req)
	if e, ok := errors.AsType[*payonce.Error](err); ok {
		fmt.Println(e.Outcome, "retryable", e.Retryable, "status", e.HTTPStatus, e.Code)
		fmt.Println("refused by Knot:", errors.Is(err, payonce.ErrRejected))
	}

	// Mend the cause, and call again with the same record.
	box.Knot.SetBalance(sandbox.USDC, decimal.NewFromInt(1000))
	receipt, err := knot.Transfer(ctx, req)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("delivered", receipt.Delivered, "under the key", receipt.Key)
	// Output:
	// NotExecuted retryable false status 400 INSUFFICIENT_FUNDS
	// refused by Knot: true
	// delivered 25 under the key payout-10482~2
}

// A record is tied to what it paid. The outcome beside a conflict is the record's.
func ExampleKnot_Transfer_conflict() {
	ctx := context.Background()
	box := sandbox.New(sandbox.BlockTime(time.Millisecond))
	knot, err := payonce.NewKnot(payonce.KnotConfig{
		Token: box.Knot.Token, SolanaRPC: box.Solana.URL, HTTPTransport: box,
		Journal: payonce.NewMemoryJournal(),
		Poll:    payonce.PollPolicy{InitialWait: 5 * time.Millisecond},
	})
	if err != nil {
		log.Fatal(err)
	}

	req := payonce.TransferRequest{
		Record: payonce.Record{Kind: "payout", ID: "10482"},
		To:     sandbox.Address("alice"), Amount: decimal.NewFromInt(25), Mint: "USDC",
	}
	if _, err := knot.Transfer(ctx, req); err != nil {
		log.Fatal(err)
	}

	req.Amount = decimal.NewFromInt(30) // someone has edited the row
	_, err = knot.Transfer(ctx, req)
	if e, ok := errors.AsType[*payonce.Error](err); ok && errors.Is(err, payonce.ErrConflict) {
		fmt.Println(e.Outcome)
		fmt.Println(e.Err)
	}
	fmt.Println("payments in the ledger:", len(box.Payments()))
	// Output:
	// Succeeded
	// conflict: the record's Amount is "25", and this call's is "30"
	// payments in the ledger: 1
}

package payonce_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal/sqlite"
	"github.com/payonce/payonce/sandbox"
)

// A payout, as a service makes it. The sandbox stands in for Knot and for a Solana node.
func Example() {
	box := sandbox.New(sandbox.BlockTime(time.Microsecond))
	if err := box.Listen(); err != nil {
		log.Fatal(err)
	}
	defer box.Close()
	dir, err := os.MkdirTemp("", "payonce")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	ctx, path, recipient := context.Background(), filepath.Join(dir, "payouts.db"), sandbox.Address("alice")
	knotURL, token, rpcURL := box.Knot.URL, box.Knot.Token, box.Solana.URL

	journal, err := sqlite.Open(ctx, path)
	if err != nil {
		log.Fatal(err)
	}
	defer journal.Close()
	knot, err := payonce.NewKnot(payonce.KnotConfig{BaseURL: knotURL, Token: token, SolanaRPC: rpcURL, Journal: journal})
	if err != nil {
		log.Fatal(err)
	}

	receipt, err := knot.Transfer(ctx, payonce.TransferRequest{
		Record: payonce.Record{Kind: "payout", ID: "10482"}, // your own row: it is paid at most once
		To:     recipient,
		Amount: decimal.RequireFromString("25.50"),
		Mint:   "USDC",
	})
	switch e, _ := errors.AsType[*payonce.Error](err); {
	case err == nil:
		fmt.Println("paid", receipt.Delivered)
	case e.Retryable:
		fmt.Println("call again later, with the same record:", err)
	default:
		fmt.Println("a person must look:", err) // e.Outcome says whether money moved
	}
	// Output: paid 25.5
}

// Calling again with the same record pays nothing more.
func ExampleKnot_Transfer() {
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
	for range 2 {
		receipt, err := knot.Transfer(context.Background(), req)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("delivered", receipt.Delivered, "replayed", receipt.Replayed)
	}
	fmt.Println("payments in the ledger:", len(box.Payments()))
	// Output:
	// delivered 25 replayed false
	// delivered 25 replayed true
	// payments in the ledger: 1
}

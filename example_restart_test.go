package payonce_test

import (
	"context"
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

// The service restarts and runs its job again, after Knot has forgotten the key.
// The journal has not.
func ExampleKnot_Transfer_restart() {
	ctx := context.Background()
	box := sandbox.New(sandbox.BlockTime(time.Millisecond))
	dir, err := os.MkdirTemp("", "payonce")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	service := func() {
		journal, err := sqlite.Open(ctx, filepath.Join(dir, "payouts.db"))
		if err != nil {
			log.Fatal(err)
		}
		defer journal.Close()
		knot, err := payonce.NewKnot(payonce.KnotConfig{
			Token: box.Knot.Token, SolanaRPC: box.Solana.URL, HTTPTransport: box,
			Journal: journal,
			Poll:    payonce.PollPolicy{InitialWait: 5 * time.Millisecond},
		})
		if err != nil {
			log.Fatal(err)
		}
		receipt, err := knot.Transfer(ctx, payonce.TransferRequest{
			Record: payonce.Record{Kind: "payout", ID: "10482"},
			To:     sandbox.Address("alice"), Amount: decimal.NewFromInt(25), Mint: "USDC",
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("delivered", receipt.Delivered, "replayed", receipt.Replayed)
	}

	service()
	box.Knot.Restart()
	service()
	fmt.Println("payments in the ledger:", len(box.Payments()))
	// Output:
	// delivered 25 replayed false
	// delivered 25 replayed true
	// payments in the ledger: 1
}

// First makes one payout with the credentials in its environment, as docs/payout.md describes.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal/sqlite"
)

func main() {
	ctx := context.Background()
	journal, err := sqlite.Open(ctx, "payouts.db")
	if err != nil {
		log.Fatal(err)
	}
	defer journal.Close()

	knot, err := payonce.NewKnot(payonce.KnotConfig{
		BaseURL:   os.Getenv("PAYONCE_KNOT_URL"),
		Token:     os.Getenv("PAYONCE_KNOT_TOKEN"),
		SolanaRPC: os.Getenv("PAYONCE_SOLANA_RPC"),
		Journal:   journal,
	})
	if err != nil {
		log.Fatal(err)
	}
	receipt, err := knot.Transfer(ctx, payonce.TransferRequest{
		Record: payonce.Record{Kind: "payout", ID: "10482"},
		To:     "9WzDXwBbmkg8ZTbNMqUxvQRAyrZzDsGYdLVL9zYtAWWM",
		Amount: decimal.RequireFromString("25.50"),
		Mint:   "USDC",
	})
	if err != nil {
		log.Fatal(err) // It says whether money moved, and what to do.
	}
	fmt.Println("delivered", receipt.Delivered, "replayed", receipt.Replayed)
}

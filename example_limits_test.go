package payonce_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strconv"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// A bug that makes a new id for each try pays no more than the limit.
func ExampleLimit() {
	box := sandbox.New()
	cfg := payonce.FinrockConfig{APIKey: box.Finrock.APIKey, Token: box.Finrock.Token, HTTPTransport: box, Journal: payonce.NewMemoryJournal()}
	cfg.Limits = []payonce.Limit{{
		Asset:        "USDT_ETH", // on Knot, such as "USDC"
		PerPayment:   decimal.NewFromInt(1000),
		PerRecipient: decimal.NewFromInt(2000),
		PerDay:       decimal.NewFromInt(50_000),
	}}
	finrock, err := payonce.NewFinrock(cfg)
	if err != nil {
		log.Fatal(err)
	}

	for try := range 3 {
		_, err := finrock.CreateTransaction(context.Background(), payonce.TransactionRequest{
			Record: payonce.Record{Kind: "withdrawal", ID: strconv.Itoa(try)},
			Asset:  "USDT_ETH", Amount: decimal.NewFromInt(900), Destination: "0xa11ce",
		})
		fmt.Println("over a limit:", errors.Is(err, payonce.ErrOverLimit))
	}
	fmt.Println("payments in the ledger:", len(box.Payments()))
	// Output:
	// over a limit: false
	// over a limit: false
	// over a limit: true
	// payments in the ledger: 2
}

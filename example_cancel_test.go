package payonce_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// A refusal does not stop a queued job from paying later. Cancel does, so it comes before a refund.
func ExampleFinrock_Cancel() {
	ctx := context.Background()
	box := sandbox.New()
	box.Finrock.Script(sandbox.Refuse)
	finrock, err := payonce.NewFinrock(payonce.FinrockConfig{
		APIKey: box.Finrock.APIKey, Token: box.Finrock.Token, HTTPTransport: box, Journal: payonce.NewMemoryJournal(),
	})
	if err != nil {
		log.Fatal(err)
	}
	req := payonce.TransactionRequest{
		Record: payonce.Record{Kind: "withdrawal", ID: "731"},
		Asset:  "USDT_ETH", Amount: decimal.NewFromInt(100), Destination: "0xa11ce",
	}
	_, err = finrock.CreateTransaction(ctx, req)
	fmt.Println("refused:", errors.Is(err, payonce.ErrNotExecuted))

	_, err = finrock.Cancel(ctx, req, "support", "the customer changed their mind")
	switch e, _ := errors.AsType[*payonce.Error](err); {
	case err == nil:
		fmt.Println("refund it, once")
	case e.Retryable:
		fmt.Println("call Cancel again later:", err)
	default:
		fmt.Println("do not refund it:", err)
	}

	_, err = finrock.CreateTransaction(ctx, req) // a job that was still queued
	fmt.Println("the job is refused:", errors.Is(err, payonce.ErrCancelled))
	fmt.Println("payments in the ledger:", len(box.Payments()))
	// Output:
	// refused: true
	// refund it, once
	// the job is refused: true
	// payments in the ledger: 0
}

// To pay through another provider, cancel the record, and then pay under a new one.
func ExampleFinrock_Cancel_fallBack() {
	ctx := context.Background()
	box := sandbox.New()
	journal := payonce.NewMemoryJournal()
	finrock, err := payonce.NewFinrock(payonce.FinrockConfig{
		APIKey: box.Finrock.APIKey, Token: box.Finrock.Token, HTTPTransport: box, Journal: journal,
	})
	if err != nil {
		log.Fatal(err)
	}
	knot, err := payonce.NewKnot(payonce.KnotConfig{
		Token: box.Knot.Token, SolanaRPC: box.Solana.URL, HTTPTransport: box, Journal: journal,
	})
	if err != nil {
		log.Fatal(err)
	}
	req := payonce.TransactionRequest{
		Record: payonce.Record{Kind: "withdrawal", ID: "731"},
		Asset:  "USDC_SOL", Amount: decimal.NewFromInt(25), Destination: sandbox.Address("alice"),
	}
	box.Finrock.Script(sandbox.Refuse)
	_, err = finrock.CreateTransaction(ctx, req)
	fmt.Println("refused:", errors.Is(err, payonce.ErrNotExecuted))

	fallBack := func() (*payonce.Receipt, error) {
		if _, err := finrock.Cancel(ctx, req, "payout service", "paying through Knot instead"); err != nil {
			return nil, err
		}
		return knot.Transfer(ctx, payonce.TransferRequest{
			Record: payonce.Record{Kind: "fallback", ID: req.Record.ID},
			To:     req.Destination, Amount: req.Amount, Mint: "USDC",
		})
	}
	for range 2 { // a job that runs again pays nothing more
		receipt, err := fallBack()
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("paid", receipt.Delivered)
	}
	fmt.Println("payments in the ledger:", len(box.Payments()))
	// Output:
	// refused: true
	// paid 25
	// paid 25
	// payments in the ledger: 1
}

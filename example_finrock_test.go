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

// Finrock accepts a transaction first, and pays later. Wait follows it to its end.
func ExampleFinrock_CreateTransaction() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute) // Wait has no other bound
	defer cancel()
	box := sandbox.New()
	finrock, err := payonce.NewFinrock(payonce.FinrockConfig{
		APIKey: box.Finrock.APIKey, PrivateKey: box.Finrock.PrivateKey(), HTTPTransport: box,
		Journal: payonce.NewMemoryJournal(),
		Poll:    payonce.PollPolicy{InitialWait: 5 * time.Millisecond},
	})
	if err != nil {
		log.Fatal(err)
	}

	tx, err := finrock.CreateTransaction(ctx, payonce.TransactionRequest{
		Record: payonce.Record{Kind: "withdrawal", ID: "731"},
		Asset:  "USDT_ETH", Amount: decimal.NewFromInt(100), Destination: "0xa11ce",
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tx.SequenceID, tx.Status)

	if tx, err = finrock.Wait(ctx, tx.ID); err != nil {
		log.Fatal(err)
	}
	fmt.Println(tx.SequenceID, tx.Status)
	// Output:
	// withdrawal-731 Pending
	// withdrawal-731 Success
}

// A transaction that has Failed is final: only a re-issue pays its record. Leave
// that choice to a person, as an admin may have rejected it for a reason.
func ExampleFinrock_Reissue() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	box := sandbox.New()
	box.Finrock.Script(sandbox.EndFailed)
	finrock, err := payonce.NewFinrock(payonce.FinrockConfig{
		APIKey: box.Finrock.APIKey, Token: box.Finrock.Token, HTTPTransport: box,
		Journal: payonce.NewMemoryJournal(),
		Poll:    payonce.PollPolicy{InitialWait: 5 * time.Millisecond},
	})
	if err != nil {
		log.Fatal(err)
	}

	req := payonce.TransactionRequest{
		Record: payonce.Record{Kind: "withdrawal", ID: "731"},
		Asset:  "USDT_ETH", Amount: decimal.NewFromInt(100), Destination: "0xa11ce",
	}
	first, err := finrock.CreateTransaction(ctx, req)
	if err != nil {
		log.Fatal(err)
	}
	_, err = finrock.Wait(ctx, first.ID)
	fmt.Println("failed:", errors.Is(err, payonce.ErrFailed))

	for range 2 { // a second click on "re-issue" pays nothing more
		tx, err := finrock.Reissue(ctx, first.ID, req)
		if err != nil {
			log.Fatal(err)
		}
		if tx, err = finrock.Wait(ctx, tx.ID); err != nil {
			log.Fatal(err)
		}
		fmt.Println("re-issued:", tx.Status)
	}
	fmt.Println("payments in the ledger:", len(box.Payments()))
	// Output:
	// failed: true
	// re-issued: Success
	// re-issued: Success
	// payments in the ledger: 1
}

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

// OnAttempt sees every send. Its Ending fits a metric's label; its Key does not.
func ExampleAttempt() {
	box := sandbox.New()
	box.Finrock.Script(sandbox.BadGateway, sandbox.LoseReply)
	finrock, err := payonce.NewFinrock(payonce.FinrockConfig{
		APIKey: box.Finrock.APIKey, Token: box.Finrock.Token, HTTPTransport: box,
		Journal: payonce.NewMemoryJournal(),
		Retry: payonce.RetryPolicy{
			InitialWait: 5 * time.Millisecond,
			OnAttempt: func(a payonce.Attempt) { // calls may run at once, so keep it safe for that
				fmt.Println(a.Number, a.Key, a.Ending, a.HTTPStatus, "again:", a.Wait > 0)
			},
		},
	})
	if err != nil {
		log.Fatal(err)
	}

	if _, err := finrock.CreateTransaction(context.Background(), payonce.TransactionRequest{
		Record: payonce.Record{Kind: "withdrawal", ID: "731"},
		Asset:  "USDT_ETH", Amount: decimal.NewFromInt(100), Destination: "0xa11ce",
	}); err != nil {
		log.Fatal(err)
	}
	fmt.Println("payments in the ledger:", len(box.Payments()))
	// Output:
	// 1 withdrawal-731 gateway_error 502 again: true
	// 2 withdrawal-731 unanswered 0 again: true
	// 3 withdrawal-731 accepted 200 again: false
	// payments in the ledger: 1
}

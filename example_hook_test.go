package payonce_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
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

// A Logger gets a line for each attempt, and one for each call's outcome.
func ExampleFinrockConfig_logger() {
	box := sandbox.New()
	box.Finrock.Script(sandbox.Refuse)
	steady := func(_ []string, a slog.Attr) slog.Attr { // drops what differs from run to run
		if a.Key == slog.TimeKey || a.Key == "duration" {
			return slog.Attr{}
		}
		return a
	}
	finrock, err := payonce.NewFinrock(payonce.FinrockConfig{
		APIKey: box.Finrock.APIKey, Token: box.Finrock.Token, HTTPTransport: box,
		Journal: payonce.NewMemoryJournal(),
		Logger:  slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: steady})),
	})
	if err != nil {
		log.Fatal(err)
	}

	_, _ = finrock.CreateTransaction(context.Background(), payonce.TransactionRequest{ // the log shows the error
		Record: payonce.Record{Kind: "withdrawal", ID: "731"},
		Asset:  "USDT_ETH", Amount: decimal.NewFromInt(100), Destination: "0xa11ce",
	})
	// Output:
	// level=WARN msg="payonce attempt" record=withdrawal-731 provider=Finrock operation=transaction attempt=1 key=withdrawal-731 ending=refused status=400 wait=0s
	// level=ERROR msg="payonce outcome" record=withdrawal-731 provider=Finrock operation=transaction outcome=NotExecuted reference="" replayed=false retryable=false error="payonce: withdrawal-731: NotExecuted: Finrock answered 400: Insufficient balance. No money moved: mend the cause, then call again with the same record."
}

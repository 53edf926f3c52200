package payonce_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// A bad row stops no other, and each row has an outcome of its own.
func ExampleKnot_TransferAll() {
	ctx := context.Background()
	box := sandbox.New()
	knot, err := payonce.NewKnot(payonce.KnotConfig{
		Token: box.Knot.Token, SolanaRPC: box.Solana.URL, HTTPTransport: box, Journal: payonce.NewMemoryJournal(),
		Poll: payonce.PollPolicy{InitialWait: 20 * time.Millisecond},
	})
	if err != nil {
		log.Fatal(err)
	}
	batch := []payonce.TransferRequest{
		{Record: payonce.Record{Kind: "salary", ID: "may-ada"}, To: sandbox.Address("ada"), Amount: decimal.NewFromInt(25), Mint: "USDC"},
		{Record: payonce.Record{Kind: "salary", ID: "may-ben"}, To: "ben", Amount: decimal.NewFromInt(40), Mint: "USDC"},
	}

	results, err := knot.TransferAll(ctx, batch, nil)
	for _, r := range results {
		if r.Err != nil {
			fmt.Println(r.Err) // It names the record, and says whether money moved.
		}
	}
	fmt.Println("all paid:", err == nil)
	// Output:
	// payonce: salary-may-ben: NotExecuted: invalid To "ben": it is not a 32-byte base58 address. No money moved: fix the cause, then call again with the same record.
	// all paid: false
}

// withdraw returns a Finrock client that has made one withdrawal.
func withdraw(ctx context.Context, box *sandbox.Sandbox, journal payonce.Journal) *payonce.Finrock {
	finrock, err := payonce.NewFinrock(payonce.FinrockConfig{APIKey: box.Finrock.APIKey, Token: box.Finrock.Token, HTTPTransport: box, Journal: journal})
	if err != nil {
		log.Fatal(err)
	}
	_, err = finrock.CreateTransaction(ctx, payonce.TransactionRequest{
		Record: payonce.Record{Kind: "withdrawal", ID: "731"},
		Asset:  "USDT_ETH", Amount: decimal.NewFromInt(100), Destination: "0xa11ce",
	})
	if err != nil {
		log.Fatal(err)
	}
	return finrock
}

// One loop, run at intervals, follows every transaction that is not final.
func ExampleFinrock_CheckAll() {
	ctx := context.Background()
	box := sandbox.New(sandbox.SettleTime(time.Hour))
	finrock := withdraw(ctx, box, payonce.NewMemoryJournal())
	box.Finrock.SetStatus(box.Payments()[0].Reference, "Success")

	for entry, err := range finrock.CheckAll(ctx, payonce.Filter{}) {
		if err != nil {
			log.Print(err) // The next sweep tries again.
			continue
		}
		fmt.Println(entry.Record.ID, entry.Outcome, entry.NeedsPerson)
	}
	// Output: 731 Succeeded false
}

// The handler has saved the transaction by the time that it calls changed, so the journal has the record's outcome.
func ExampleFinrock_Webhook() {
	box := sandbox.New(sandbox.SettleTime(time.Hour))
	defer box.Close()
	journal := payonce.NewMemoryJournal()
	finrock := withdraw(context.Background(), box, journal)
	key := box.Finrock.WebhookKey()
	updated := make(chan *payonce.Entry, 1)
	updateRow := func(ctx context.Context, entry *payonce.Entry) error {
		select {
		case updated <- entry:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}

	mux := http.NewServeMux()
	mux.Handle("/", finrock.Webhook(key, func(ctx context.Context, tx *payonce.Transaction) error {
		if tx.Record.ID == "" {
			return nil // It is a deposit, or other code's withdrawal.
		}
		entry, err := payonce.Lookup(ctx, journal, tx.Record)
		if err != nil {
			return err // Finrock sends the event again.
		}
		return updateRow(ctx, entry)
	}))

	box.Finrock.SendWebhooks(mux)
	box.Finrock.SetStatus(box.Payments()[0].Reference, "Success")
	entry := <-updated
	fmt.Println(entry.Record.ID, entry.Outcome)
	// Output: 731 Succeeded
}

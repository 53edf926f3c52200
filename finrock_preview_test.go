package payonce_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// The larger batch is read from the journal in another way. Its ids part within a character.
func TestFinrockPreviewSaysWhatACallWould(t *testing.T) {
	for _, size := range []int{10, 1200} {
		synctest.Test(t, func(t *testing.T) {
			box, journal := sandbox.New(), payonce.NewMemoryJournal()
			finrock, err := payonce.NewFinrock(payonce.FinrockConfig{
				BaseURL: box.Finrock.URL, APIKey: box.Finrock.APIKey, Token: box.Finrock.Token, HTTPTransport: box, Journal: journal,
				Limits: []payonce.Limit{{Asset: "USDC", PerDay: decimal.NewFromInt(int64(size - 4))}, {Asset: "XRP"}},
			})
			if err != nil {
				t.Fatal(err)
			}
			batch := make([]payonce.TransactionRequest, size)
			for i := range batch {
				record := payonce.Record{Kind: "payout", ID: fmt.Sprintf("%c%d", 'ä'+i%2, i)}
				batch[i] = payonce.TransactionRequest{Record: record, Asset: "USDC", Amount: decimal.NewFromInt(1), Destination: sandbox.Address(record.ID)}
			}
			_, paidErr := finrock.CreateTransaction(t.Context(), batch[0])
			_, changedErr := finrock.CreateTransaction(t.Context(), batch[1])
			_, cancelErr := finrock.Cancel(t.Context(), batch[2], "test", "not owed")
			if err := errors.Join(paidErr, changedErr, cancelErr); err != nil {
				t.Fatal(err)
			}
			batch[1].Amount = decimal.NewFromInt(2)
			batch[3].Amount = decimal.Zero
			batch[4].Asset = "XRP"
			want := map[int]error{1: payonce.ErrConflict, 2: payonce.ErrCancelled, 3: payonce.ErrInvalid, 4: payonce.ErrInvalid, size - 1: payonce.ErrOverLimit}

			problems, err := finrock.Preview(t.Context(), batch)
			if err != nil || len(problems) != size {
				t.Fatalf("got %d results, and %v", len(problems), err)
			}
			for i, problem := range problems {
				if !errors.Is(problem, want[i]) {
					t.Errorf("of %d rows, row %d has %v, want %v", size, i, problem, want[i])
				}
			}
			if _, err := payonce.Lookup(t.Context(), journal, batch[5].Record); !errors.Is(err, payonce.ErrNotFound) || len(box.Finrock.Requests()) != 2 {
				t.Errorf("the preview left a record (%v), or made a request: %v", err, box.Finrock.Requests())
			}
		})
	}
}

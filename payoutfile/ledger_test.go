package payoutfile_test

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/payoutfile"
	"github.com/payonce/payonce/sandbox"
)

func TestTheSampleAndItsReportPayOnceOnKnot(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		box := sandbox.New()
		defer box.Close()
		journal := payonce.NewMemoryJournal()
		knot, err := payonce.NewKnot(payonce.KnotConfig{
			BaseURL: box.Knot.URL, Token: box.Knot.Token, SolanaRPC: box.Solana.URL, HTTPTransport: box, Journal: journal,
		})
		if err != nil {
			t.Fatal(err)
		}
		sample, err := payoutfile.ReadFile("../examples/payouts.csv", options(asset(""), batch("März 2026")))
		if err != nil {
			t.Fatal(err)
		}

		for _, file := range []*payoutfile.File{sample, mustRead(t, resave(t, reportOf(t, sample, paid)), batch("MÄRZ-2026"))} {
			for _, row := range file.Rows {
				if _, err := knot.Transfer(t.Context(), row.Transfer()); err != nil {
					t.Errorf("line %d: %v", row.Line, err)
				}
			}
		}
		if ledger := box.Payments(); len(ledger) != 5 {
			t.Errorf("5 rows made the payments %+v", ledger)
		}
		for _, row := range sample.Rows {
			entry, err := payonce.Lookup(t.Context(), journal, row.Record)
			if err != nil {
				t.Fatal(err)
			}
			if got, _ := payoutfile.BatchOf(entry.Record); got != sample.Batch || !entry.Delivered.Equal(row.Amount) {
				t.Errorf("line %d has the entry %+v", row.Line, entry)
			}
		}
	})
}

// Finrock has no chain check, so only the records keep a second file from paying again.
func TestARespeltFilePaysOnceOnFinrock(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		box := sandbox.New()
		defer box.Close()
		client, err := payonce.NewFinrock(payonce.FinrockConfig{
			BaseURL: box.Finrock.URL, APIKey: box.Finrock.APIKey, Token: box.Finrock.Token, HTTPTransport: box, Journal: payonce.NewMemoryJournal(),
		})
		if err != nil {
			t.Fatal(err)
		}
		lower, upper := strings.ToLower(evm), strings.ToUpper(evm)
		for _, file := range []*payoutfile.File{
			mustRead(t, "to,amount,asset\nEVM,100,USDT_ETH\nEVM,25.5,USDT_ETH\n"+segwit+",0.5,BTC", finrock("")),
			mustRead(t, "Coin;Value;Address\nbtc;0,50;"+strings.ToUpper(segwit)+"\nusdt_eth;25,50;"+lower+"\nUsdt_Eth;100;"+upper, finrock(""), batch(" MAY")),
		} {
			for _, row := range file.Rows {
				if _, err := client.CreateTransaction(t.Context(), row.Transaction()); err != nil {
					t.Errorf("line %d: %v", row.Line, err)
				}
			}
		}
		if ledger := box.Payments(); len(ledger) != 3 {
			t.Errorf("3 rows made the payments %+v", ledger)
		}
	})
}

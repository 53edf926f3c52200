package payoutfile_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal/sqlite"
	"github.com/payonce/payonce/payoutfile"
	"github.com/payonce/payonce/sandbox"
)

func ExampleReadFile() {
	file, err := payoutfile.ReadFile("../examples/payouts.csv", payoutfile.Options{Batch: "May 2026", Provider: payoutfile.Knot})
	if err != nil {
		log.Fatal(err)
	}
	for _, row := range file.Rows {
		fmt.Println("line", row.Line, "pays", row.Amount, "as", row.Record.SequenceID())
	}
	// Output:
	// line 2 pays 85 as payoutfile-may-2026:0f463913f4b82867be0482f4-1
	// line 3 pays 72.5 as payoutfile-may-2026:fdaac84885c0588b94ea94b1-1
	// line 4 pays 96.25 as payoutfile-may-2026:5e099269ff4aa6c852c82884-2
	// line 5 pays 14.8 as payoutfile-may-2026:5e099269ff4aa6c852c82884-1
	// line 6 pays 60 as payoutfile-may-2026:c89f8562882f946a3058402c-1
}

func ExamplePayer() {
	ctx, box := context.Background(), sandbox.New()
	defer box.Close()
	dir, err := os.MkdirTemp("", "payouts")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	journal, err := sqlite.Open(ctx, filepath.Join(dir, "journal.db"))
	if err != nil {
		log.Fatal(err)
	}
	defer journal.Close()
	knot, err := payonce.NewKnot(payonce.KnotConfig{
		BaseURL: box.Knot.URL, Token: box.Knot.Token, SolanaRPC: box.Solana.URL, HTTPTransport: box, Journal: journal,
		Poll: payonce.PollPolicy{InitialWait: 50 * time.Millisecond},
	})
	if err != nil {
		log.Fatal(err)
	}

	for range 2 {
		err := payFile(ctx, journal, knot, "../examples/payouts.csv", filepath.Join(dir, "report.csv"))
		fmt.Println(len(box.Payments()), "payments, and the error is", err)
	}
	// Output:
	// 5 payments, and the error is <nil>
	// 5 payments, and the error is <nil>
}

func payFile(ctx context.Context, journal *sqlite.Journal, knot *payonce.Knot, path, reportPath string) error {
	file, err := payoutfile.ReadFile(path, payoutfile.Options{Batch: "payroll-2027-05", Provider: payoutfile.Knot})
	if err != nil {
		return err
	}
	ctx, release, err := journal.TryLock(ctx)
	if err != nil {
		return err
	}
	defer release()
	plan, err := payoutfile.Payer{Journal: journal, Knot: knot}.Plan(ctx, file)
	if err != nil {
		return err
	}
	err = plan.Pay(ctx, nil) // It sends nothing if the plan has Problems.
	return errors.Join(err, file.SaveReport(reportPath, plan.Result))
}

func ExampleError() {
	const sheet = `Wallet;Amount
3x9az88Dkbxa6tkKByxqEn7jBTJCJCD4dVvou49L24ET;1,000
9jLkNAaW9E47LQMHvjohy2uAAyr1331bAxgJKFRU7wF6;25,50
Total;26,50`
	_, err := payoutfile.Read(strings.NewReader(sheet), payoutfile.Options{Batch: "may", Provider: payoutfile.Knot, Asset: "USDC"})
	fmt.Println(err)
	// Output:
	// the file cannot be paid:
	//   line 2: the amount "1,000" has two meanings, as its mark may be for thousands or for decimals: write 1000 or 1
	//   line 4: the recipient "Total" is not an address on Solana: write the wallet's address, or delete the line if it is a total, a title or a note
}

func ExampleFile_WriteReport() {
	const sheet = "3x9az88Dkbxa6tkKByxqEn7jBTJCJCD4dVvou49L24ET,25.50"
	file, err := payoutfile.Read(strings.NewReader(sheet), payoutfile.Options{Batch: "may", Provider: payoutfile.Knot, Asset: "USDC"})
	if err != nil {
		log.Fatal(err)
	}
	err = file.WriteReport(os.Stdout, func(payoutfile.Row) payoutfile.Result {
		return payoutfile.Result{Outcome: payonce.Unknown, Note: "Run it again."}
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// to,amount,record,outcome,reference,delivered,fee,network_cost,paid_at,note
	// 3x9az88Dkbxa6tkKByxqEn7jBTJCJCD4dVvou49L24ET,25.50,payoutfile-may:81cfea8f9717a1a631def039-1,Unknown,,,,,,Run it again.
}

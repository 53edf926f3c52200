package payoutfile_test

import (
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/payoutfile"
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

package main

import (
	"testing"
	"time"

	"github.com/payonce/payonce/sandbox"
)

func TestASecondRunPaysNothing(t *testing.T) {
	box := sandbox.New(sandbox.BlockTime(time.Microsecond))
	if err := box.Listen(); err != nil {
		t.Fatal(err)
	}
	defer box.Close()
	t.Chdir(t.TempDir())
	t.Setenv("PAYONCE_KNOT_URL", box.Knot.URL)
	t.Setenv("PAYONCE_KNOT_TOKEN", box.Knot.Token)
	t.Setenv("PAYONCE_SOLANA_RPC", box.Solana.URL)

	main()
	box.Knot.Restart() // Only the journal can now know of the payment.
	main()
	if paid := box.Payments(); len(paid) != 1 {
		t.Errorf("the ledger has %+v", paid)
	}
}

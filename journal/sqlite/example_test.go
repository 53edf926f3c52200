package sqlite_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal/sqlite"
)

func ExampleOpen() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "payonce")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	journal, err := sqlite.Open(ctx, filepath.Join(dir, "payouts.db"))
	if err != nil {
		log.Fatal(err)
	}
	defer journal.Close()

	_, err = journal.Load(ctx, payonce.ByID, "payout-10482")
	fmt.Println("never seen:", errors.Is(err, payonce.ErrNotFound))
	// Output: never seen: true
}

package payonce_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// A Knot session lapses unless it is renewed, and then only an emailed code gives a new one.
func ExampleRenewingToken() {
	ctx, stop := context.WithCancel(context.Background()) // the life of the service
	defer stop()
	box := sandbox.New(sandbox.BlockTime(time.Millisecond))
	dir, err := os.MkdirTemp("", "payonce")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	tokens, err := payonce.RenewingToken(ctx, payonce.SessionConfig{
		Token: box.Knot.Token, // in a service, what Store last wrote
		Store: func(_ context.Context, token string) error {
			// Write and rename, so that the file never holds half a token.
			path := filepath.Join(dir, "knot-token")
			if err := os.WriteFile(path+".new", []byte(token), 0o600); err != nil {
				return err
			}
			return os.Rename(path+".new", path)
		},
		HTTPTransport: box,
	})
	if err != nil {
		log.Fatal(err)
	}
	knot, err := payonce.NewKnot(payonce.KnotConfig{
		TokenSource: tokens, SolanaRPC: box.Solana.URL, HTTPTransport: box,
		Journal: payonce.NewMemoryJournal(),
	})
	if err != nil {
		log.Fatal(err)
	}

	balances, err := knot.Balances(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(balances.SOL, "SOL")
	// Output: 10000000 SOL
}

//go:build unix

package growth

import (
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
)

// A payout with Limits reads what has changed since its client last looked, and not the whole day.
func TestLimits(t *testing.T) {
	inWorlds(t, sizes(t, 1000, 100_000), func(w *world) {
		earlier := w.limitedFinrock(0)
		w.each(w.size, func(i int) error { return w.withdraw(earlier, "earlier", i) })
		w.spreadOverTheDay()

		// The limit has room for exactly these, so a client that has missed a payment would send one more.
		n := min(w.size, 200)
		finrock := w.limitedFinrock(w.size + 1 + n)
		w.measure("a client's first payout with Limits", 1, func() { w.must(w.withdraw(finrock, "first", 0)) })
		listed := w.journal.listed.Load()
		w.measure("a payout with Limits", n, func() {
			for i := range n {
				w.must(w.withdraw(finrock, "later", i))
			}
		})
		if listed = w.journal.listed.Load() - listed; listed > int64(n*(n+3)/2) {
			w.Errorf("%d payouts listed %d rows, which is more than had changed", n, listed)
		}
		if err := w.withdraw(finrock, "over", 0); !errors.Is(err, payonce.ErrOverLimit) {
			w.Errorf("got %v, want ErrOverLimit", err)
		}
		w.want("requests", len(w.box.Finrock.Requests()), w.size+1+n)
	})
}

// limitedFinrock returns a client that may make so many withdrawals in a day, or any number for zero.
func (w *world) limitedFinrock(room int) *payonce.Finrock {
	cfg := payonce.FinrockConfig{
		BaseURL: w.box.Finrock.URL, APIKey: w.box.Finrock.APIKey, Token: w.box.Finrock.Token, HTTPTransport: w.box, Journal: w.journal,
	}
	if room > 0 {
		cfg.Limits = []payonce.Limit{{Asset: "USDT_ETH", PerRecipient: decimal.NewFromInt(100), PerDay: decimal.NewFromInt(int64(room))}}
	}
	finrock, err := payonce.NewFinrock(cfg)
	w.must(err)
	return finrock
}

func (w *world) withdraw(finrock *payonce.Finrock, kind string, i int) error {
	_, err := finrock.CreateTransaction(w.Context(), payonce.TransactionRequest{
		Record: payonce.Record{Kind: kind, ID: strconv.Itoa(i)}, Asset: "USDT_ETH", Amount: decimal.NewFromInt(1), Destination: fmt.Sprint("0xa11ce", i),
	})
	return err
}

// spreadOverTheDay dates each row's last save to between a minute and 23 hours ago, as the test cannot take a day.
func (w *world) spreadOverTheDay() {
	driver, then := "sqlite", `strftime('%Y-%m-%d %H:%M:%f000', 'now', '-' || (60 + abs(random()) % 82000) || ' seconds')`
	if w.store == "PostgreSQL" {
		driver, then = "pgx", `now() - (60 + random() * 82000) * interval '1 second'`
	}
	db, err := sql.Open(driver, w.place)
	w.must(err)
	defer db.Close()
	for _, statement := range []string{"UPDATE payonce_records SET updated_at = " + then, "ANALYZE payonce_records"} {
		_, err = db.ExecContext(w.Context(), statement)
		w.must(err)
	}
}

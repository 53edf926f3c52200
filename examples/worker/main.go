// Worker is a payout service on River and PostgreSQL, for any number of
// replicas. Its README says how to run it.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/journal/postgres"
)

var errUsage = errors.New(`usage:
  worker migrate
  worker serve
  worker deposit CUSTOMER AMOUNT ASSET
  worker pay ID CUSTOMER knot|finrock AMOUNT ASSET RECIPIENT
  worker cancel ID
  worker retry ID`)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], production, slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, t timing, log *slog.Logger) error {
	arity := map[string]int{"migrate": 1, "serve": 1, "deposit": 4, "pay": 7, "cancel": 2, "retry": 2}
	if len(args) == 0 || len(args) != arity[args[0]] {
		return errUsage
	}
	url, err := requireEnv("DATABASE_URL")
	if err != nil {
		return err
	}

	// Only migrate makes a journal: an empty one, in the wrong database, would say "never paid".
	open := postgres.OpenExisting
	if args[0] == "migrate" {
		open = postgres.Open
	}
	journal, err := open(ctx, url) // with a pool of its own, so that a lease never queues behind River
	if err != nil {
		return err
	}
	defer journal.Close()
	db, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer db.Close()

	switch args[0] {
	case "migrate":
		return migrate(ctx, db, log)
	case "serve":
		creds, err := credentialsFromEnv()
		if err != nil {
			return err
		}
		return serve(ctx, db, journal, creds, t, log)
	case "deposit":
		return deposit(ctx, db, args)
	default:
		return submit(ctx, db, args)
	}
}

func migrate(ctx context.Context, db *pgxpool.Pool, log *slog.Logger) error {
	migrator, err := rivermigrate.New(riverpgxv5.New(db), &rivermigrate.Config{Logger: log})
	if err != nil {
		return err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}
	_, err = db.Exec(ctx, schema)
	return err
}

// deposit stands for the part of a service that takes money in.
func deposit(ctx context.Context, db *pgxpool.Pool, args []string) error {
	amount, err := parseAmount(args[2])
	if err != nil {
		return err
	}
	return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error { return credit(ctx, tx, args[1], args[3], amount) })
}

// submit stands for the part of a service that takes requests about payouts.
func submit(ctx context.Context, db *pgxpool.Pool, args []string) error {
	id, err := strconv.ParseInt(args[1], 10, 64)
	if err != nil {
		return fmt.Errorf("ID %q is not a whole number", args[1])
	}
	jobs, err := river.NewClient(riverpgxv5.New(db), &river.Config{}) // it only inserts
	if err != nil {
		return err
	}
	return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		switch args[0] {
		case "cancel":
			return requestCancel(ctx, jobs, tx, id)
		case "retry":
			return requeue(ctx, jobs, tx, id)
		}
		amount, err := parseAmount(args[4])
		if err != nil {
			return err
		}
		return withdraw(ctx, jobs, tx, payout{ID: id, Customer: args[2], Provider: args[3], Amount: amount, Asset: args[5], Recipient: args[6]})
	})
}

func parseAmount(text string) (decimal.Decimal, error) {
	amount, err := decimal.NewFromString(text)
	if err != nil || !amount.IsPositive() {
		return decimal.Zero, fmt.Errorf("AMOUNT %q is not a positive number such as 25.50", text)
	}
	return amount, nil
}

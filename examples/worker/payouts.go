package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
)

//go:embed schema.sql
var schema string

// The providers. Each has a queue of its own, so that an outage at one takes no worker from the other.
const (
	byKnot    = "knot"
	byFinrock = "finrock"
)

// cancelQueue is a provider's second queue, so that a cancel request never waits behind the payout that it is to stop.
func cancelQueue(provider string) string { return provider + "_cancel" }

// isOpen selects the payouts that may still be paid or refunded.
const isOpen = `state IN ('queued', 'needs_person')`

// A payout is a customer's withdrawal, and a row of the service's own table.
type payout struct {
	ID        int64
	Customer  string
	Provider  string
	Asset     string
	Amount    decimal.Decimal
	Recipient string
	State     state
	Pending   bool // the provider had accepted it, as of the last run
}

// record is made from the row's id, never from a job's.
func (p payout) record() payonce.Record {
	return payonce.Record{Kind: "payout", ID: strconv.FormatInt(p.ID, 10)}
}

// transfer is the request both to pay and to cancel, since Cancel searches the chain for a payment like it.
func (p payout) transfer() payonce.TransferRequest {
	return payonce.TransferRequest{Record: p.record(), To: p.Recipient, Amount: p.Amount, Mint: p.Asset}
}

func (p payout) transaction() payonce.TransactionRequest {
	return payonce.TransactionRequest{Record: p.record(), Destination: p.Recipient, Amount: p.Amount, Asset: p.Asset}
}

// withdraw adds a payout, debits its customer and adds its job in the caller's
// transaction, so that none happens without the others. An ID that is taken is an error.
func withdraw(ctx context.Context, jobs *river.Client[pgx.Tx], tx pgx.Tx, p payout) error {
	_, err := tx.Exec(ctx, `INSERT INTO payouts (id, customer, provider, asset, amount, recipient) VALUES ($1, $2, $3, $4, $5, $6)`,
		p.ID, p.Customer, p.Provider, p.Asset, p.Amount, p.Recipient)
	if err != nil {
		return fmt.Errorf("adding payout %d: %w", p.ID, err)
	}
	if err := debit(ctx, tx, p.Customer, p.Asset, p.Amount); err != nil {
		return err
	}
	_, err = jobs.InsertTx(ctx, tx, payArgs{p.ID}, &river.InsertOpts{Queue: p.Provider})
	return err
}

// requeue gives an open payout a new job, once a person has looked. It is
// safe whatever happened before, as the record stays the same.
func requeue(ctx context.Context, jobs *river.Client[pgx.Tx], tx pgx.Tx, id int64) error {
	var provider string
	err := tx.QueryRow(ctx, `UPDATE payouts SET state = 'queued', updated_at = now()
		WHERE id = $1 AND `+isOpen+` RETURNING provider`, id).Scan(&provider)
	if errors.Is(err, pgx.ErrNoRows) {
		return notOpenError(id)
	} else if err != nil {
		return err
	}
	_, err = jobs.InsertTx(ctx, tx, payArgs{id}, &river.InsertOpts{Queue: provider})
	return err
}

// requestCancel adds a cancel job. It promises nothing: the payout may still be paid.
func requestCancel(ctx context.Context, jobs *river.Client[pgx.Tx], tx pgx.Tx, id int64) error {
	var provider string
	err := tx.QueryRow(ctx, `SELECT provider FROM payouts WHERE id = $1 AND `+isOpen, id).Scan(&provider)
	if errors.Is(err, pgx.ErrNoRows) {
		return notOpenError(id)
	} else if err != nil {
		return err
	}
	_, err = jobs.InsertTx(ctx, tx, cancelArgs{id}, &river.InsertOpts{Queue: cancelQueue(provider)})
	return err
}

func notOpenError(id int64) error {
	return fmt.Errorf("payout %d is paid, refunded or disputed, or does not exist", id)
}

// loadOpen returns [pgx.ErrNoRows] for a payout that is not open.
func loadOpen(ctx context.Context, db *pgxpool.Pool, id int64) (p payout, err error) {
	err = db.QueryRow(ctx, `SELECT id, customer, provider, asset, amount, recipient, state, outcome IS NOT DISTINCT FROM 'Pending'
		FROM payouts WHERE id = $1 AND `+isOpen, id).
		Scan(&p.ID, &p.Customer, &p.Provider, &p.Asset, &p.Amount, &p.Recipient, &p.State, &p.Pending)
	return p, err
}

// save writes a payout job's verdict. Another run may have written first: only
// a payment then overrides the need for a person, and a dispute overrides anything.
func save(ctx context.Context, db *pgxpool.Pool, id int64, reference string, v verdict) error {
	_, err := db.Exec(ctx, `UPDATE payouts SET state = $2, outcome = $3, reference = $4, note = $5, updated_at = now()
		WHERE id = $1 AND (state = 'queued' OR (state = 'needs_person' AND $2 = 'paid') OR $2 = 'disputed')`,
		id, v.state, v.outcome.String(), reference, v.note)
	return err
}

// handOver writes the verdict of a cancel job that needs a person. Here too a dispute overrides anything.
func handOver(ctx context.Context, db *pgxpool.Pool, id int64, v verdict) error {
	_, err := db.Exec(ctx, `UPDATE payouts SET state = $2, outcome = $3, note = $4, updated_at = now()
		WHERE id = $1 AND (`+isOpen+` OR $2 = 'disputed')`, id, v.state, v.outcome.String(), "the customer asked to cancel it: "+v.note)
	return err
}

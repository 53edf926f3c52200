package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
)

// credit adds to a customer's balance.
func credit(ctx context.Context, tx pgx.Tx, customer, asset string, amount decimal.Decimal) error {
	_, err := tx.Exec(ctx, `INSERT INTO balances (customer, asset, amount) VALUES ($1, $2, $3)
		ON CONFLICT (customer, asset) DO UPDATE SET amount = balances.amount + $3`, customer, asset, amount)
	return err
}

// debit takes from a customer's balance, unless it is too small.
func debit(ctx context.Context, tx pgx.Tx, customer, asset string, amount decimal.Decimal) error {
	updated, err := tx.Exec(ctx, `UPDATE balances SET amount = amount - $3
		WHERE customer = $1 AND asset = $2 AND amount >= $3`, customer, asset, amount)
	if err == nil && updated.RowsAffected() == 0 {
		return fmt.Errorf("customer %q has less than %v of %q", customer, amount, asset)
	}
	return err
}

// refund gives a payout's amount back. Call it only after Cancel has returned nil.
// Cancel returns nil every time it is repeated, so it is the row's state that allows only one refund.
func refund(ctx context.Context, db *pgxpool.Pool, id int64, outcome payonce.Outcome) error {
	return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		var p payout
		err := tx.QueryRow(ctx, `UPDATE payouts SET state = 'refunded', outcome = $2, note = '', refunded_at = now(), updated_at = now()
			WHERE id = $1 AND `+isOpen+` RETURNING customer, asset, amount`, id, outcome.String()).
			Scan(&p.Customer, &p.Asset, &p.Amount)
		if errors.Is(err, pgx.ErrNoRows) {
			return nil // another run has ended it
		} else if err != nil {
			return err
		}
		return credit(ctx, tx, p.Customer, p.Asset, p.Amount)
	})
}

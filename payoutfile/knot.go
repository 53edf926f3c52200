package payoutfile

import (
	"context"
	"errors"
	"fmt"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/cause"
)

// policyViolation is the code of a refusal by the wallet's policy at Knot.
const policyViolation = "POLICY_VIOLATION"

type knotSender struct{ client *payonce.Knot }

func transfersOf(rows []*plannedRow) []payonce.TransferRequest {
	batch := make([]payonce.TransferRequest, len(rows))
	for i, row := range rows {
		batch[i] = row.Transfer()
	}
	return batch
}

func (k knotSender) preview(ctx context.Context, plan *Plan, rows []*plannedRow) error {
	preview, err := k.client.Preview(ctx, transfersOf(rows))
	if err != nil {
		return err
	}
	for i, row := range rows {
		plan.notePreview(row, asError(preview.Transfers[i].Err))
	}
	for _, needs := range preview.Assets {
		total := plan.totalOf(needs.Mint)
		total.Owed, total.Fees, total.Balance = needs.Owed, needs.Fees, needs.Balance
	}

	preview.Transfers = nil // What is left of its error is about the batch as a whole.
	for _, err := range partsOf(preview.Err()) {
		refusal, ok := errors.AsType[*cause.Refusal](err)
		switch {
		case !ok:
			plan.refuse(0, "%s", oneLine(err.Error()))
		case refusal.Code == policyViolation:
			plan.Warnings = append(plan.Warnings, fmt.Sprintf("Knot's daily limit will stop this run: %s. Running the same command again pays the rest.", refusal.Message))
		default:
			plan.refuse(0, "%s, %s", refusal.Message, shortfallAdvice(plan))
		}
	}
	return nil
}

// shortfallAdvice returns what to do about a lack of funds, other than to add some.
func shortfallAdvice(plan *Plan) string {
	inDoubt := plan.countWhere(func(r Result) bool {
		return r.State != Unsent && (r.Outcome == payonce.Unknown || r.Outcome == payonce.Pending)
	})
	if inDoubt == 0 {
		return "or check that the amounts are in whole tokens"
	}
	return fmt.Sprintf("or first run payonce check --all: %d of the rows may be paid already, and can count in that figure until they are settled", inDoubt)
}

// partsOf returns the errors that err has joined. A refusal is one part.
func partsOf(err error) (parts []error) {
	switch e := err.(type) { //nolint:errorlint // It walks the tree itself.
	case nil:
		return nil
	case *cause.Refusal:
	case interface{ Unwrap() error }:
		return partsOf(e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, part := range e.Unwrap() {
			parts = append(parts, partsOf(part)...)
		}
		return parts
	}
	return []error{err}
}

func (k knotSender) send(ctx context.Context, rows []*plannedRow, done func(answer)) (stopped error) {
	byRecord := make(map[payonce.Record]*plannedRow, len(rows))
	for _, row := range rows {
		byRecord[row.Record] = row
	}
	_, err := k.client.TransferAll(ctx, transfersOf(rows), func(r payonce.TransferResult) {
		a := answer{row: byRecord[r.Request.Record], outcome: payonce.Succeeded, err: asError(r.Err)}
		if r.Receipt != nil {
			a.reference = r.Receipt.Signature
		}
		if a.err != nil && isToldToWait(a.err) {
			stopped = errDailyLimit
		}
		done(a)
	})
	if errors.Is(err, payonce.ErrOverLimit) {
		return errDailyLimit
	}
	return stopped
}

var errDailyLimit = errors.New("a daily limit has been reached")

// verify has nothing to add, as the chain has shown what each accepted row paid.
func (knotSender) verify(context.Context, []*plannedRow) []answer { return nil }

func (knotSender) follow(context.Context, *Plan) error { return nil }

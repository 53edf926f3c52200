package payoutfile

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/text"
)

// This file says what an entry of the journal has paid, in the terms of a row.

// A payment is what a row or an entry pays, in canonical form.
type payment struct{ to, asset, amount string }

// paymentOf returns what an entry asks for, spelt as a row would be. One that a person has cancelled has their spelling.
func paymentOf(e *payonce.Entry) payment {
	if Provider(e.Provider) == Finrock {
		return payment{canonicalAddress(e.Recipient), strings.ToUpper(knot.SymbolOf(e.Asset)), amount.Format(e.Amount)}
	}
	return payment{e.Recipient, e.Asset, amount.Format(e.Amount)} // Knot's client stores one spelling.
}

func (r *Row) payment() payment { return payment{r.To, r.Asset, amount.Format(r.Amount)} }

func (p payment) money() string {
	return text.Printable(amount.FormatCents(amount.Parse(p.amount)) + " " + knot.SymbolOf(p.asset))
}

func (p payment) String() string { return p.money() + " to " + text.Printable(p.to) }

// mayBePaid reports whether a record has paid, or can still pay with no new send.
func mayBePaid(e *payonce.Entry) bool {
	if e.Cancelled {
		return false
	}
	if e.Outcome != payonce.NotExecuted {
		return true
	}
	// Nothing can verify a person's word on Finrock, and it can revive a transaction whose re-issue was refused.
	return Provider(e.Provider) == Finrock && slices.ContainsFunc(e.History, func(event payonce.Event) bool {
		isResolution := event.By != "" && !event.Closed
		return isResolution || event.Outcome == payonce.Failed
	})
}

// An entry is one of the journal's, with what it asks for and what really moved. Those differ if it was paid
// short, was resolved to another payment, or was answered with a payment that the journal had lost.
type entry struct {
	*payonce.Entry
	asked, moved payment
}

// readEntry finds what moved for a record. If nothing has, that is what it asks for.
func (p *Plan) readEntry(ctx context.Context, e *payonce.Entry) (entry, error) {
	read := entry{Entry: e, asked: paymentOf(e)}
	read.moved = read.asked
	if e.Delivered.IsPositive() {
		read.moved.amount = amount.Format(e.Delivered)
		return read, nil
	}
	// The journal does not give the amount of a transaction that is not the one asked for.
	isAccepted := e.Outcome == payonce.Succeeded || e.Outcome == payonce.Pending
	mayDiffer := isAccepted && (e.NeedsPerson || e.Closed)
	if !mayDiffer || Provider(e.Provider) != Finrock || p.finrock == nil {
		return read, nil
	}
	tx, err := p.finrock.GetTransaction(ctx, e.Reference)
	switch failure := asError(err); {
	case err == nil && showsOtherAmount(tx, e.Amount):
		read.moved.amount = amount.Format(tx.Amount)
	case err == nil:
	case failure.HTTPStatus != http.StatusNotFound && failure.HTTPStatus != http.StatusForbidden: // With those it is another wallet's.
		return read, err
	}
	return read, nil
}

// showsOtherAmount allows for Finrock's rounding, and for a reply with no amount.
func showsOtherAmount(tx *payonce.Transaction, asked decimal.Decimal) bool {
	return !tx.Amount.IsZero() && amount.Number(amount.Format(tx.Amount)).Differs(amount.Format(asked))
}

// payments returns those of which a second would be a repeat.
func (e entry) payments() []payment {
	if amount.Parse(e.moved.amount).LessThan(e.Amount) {
		return []payment{e.moved, e.asked}
	}
	return []payment{e.moved}
}

// describe says what the record has paid, or may have paid.
func (e entry) describe() string {
	what := fmt.Sprintf("may have paid %v, or may yet", e.moved)
	if e.Outcome == payonce.Succeeded {
		what = fmt.Sprintf("paid %v on %s", e.moved, formatTime(cmp.Or(e.PaidAt, e.Updated)))
	}
	if e.moved != e.asked {
		what += ", under a record that asked for " + e.asked.money()
	}
	return what
}

// resultFor returns the result of the row that has the record, and pays what that asked for or what moved.
func (e entry) resultFor(row *plannedRow) Result {
	r := resultOfEntry(e.Entry)
	if e.Outcome == payonce.Succeeded && row.payment() != e.asked {
		r.State, r.Note, r.Delivered = Paid, "", row.Amount
	}
	return r
}

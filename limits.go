package payonce

import (
	"cmp"
	"fmt"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/text"
)

// A Limit bounds the payments of one asset. A zero amount sets no bound, and an amount equal to a
// bound passes. Workers that share a journal and the same limits never pass one together.
//
// A limit counts the amounts of transfers and transactions, without fees. A record counts for 24 hours
// from its last send, unless it is NotExecuted or Failed, and for as long as it may be sent again in doubt.
// A limit never keeps a record that is paid or in doubt from being answered or settled.
type Limit struct {
	Asset        string // as in a request. A symbol and its mint's address are the same asset
	PerPayment   decimal.Decimal
	PerRecipient decimal.Decimal // in any 24 hours
	PerDay       decimal.Decimal // in any 24 hours
}

// limitPeriod is how long a payment counts against a [Limit].
const limitPeriod = 24 * time.Hour

// limits are a config's, by asset as a [spend] has it. Nil limits allow everything.
type limits map[string]Limit

// parseLimits checks a config's limits. assetOf returns an asset as a spend has it.
func parseLimits(list []Limit, journal Journal, assetOf func(field, typed string) (string, error)) (limits, error) {
	if len(list) == 0 {
		return nil, nil
	}
	if journal == nil {
		return nil, cause.Invalidf("config: Limits needs a Journal, in which to count the payments")
	}
	parsed := limits{}
	for i, limit := range list {
		field := fmt.Sprintf("Limits[%d].", i)
		asset, err := assetOf(field+"Asset", limit.Asset)
		err = cmp.Or(err, checkBound(field+"PerPayment", limit.PerPayment),
			checkBound(field+"PerRecipient", limit.PerRecipient), checkBound(field+"PerDay", limit.PerDay))
		if err != nil {
			return nil, err
		}
		limit.Asset = text.Trim(limit.Asset)
		if other, ok := parsed[asset]; ok {
			return nil, cause.Invalidf("%sAsset %s: %s is the same asset, and has a limit already", field, limit.Asset, other.Asset)
		}
		parsed[asset] = limit
	}
	return parsed, nil
}

func checkBound(field string, bound decimal.Decimal) error {
	if bound.IsZero() {
		return nil
	}
	_, err := amount.Check(field, bound)
	return err
}

// used is how much of an asset has been paid in the period, in all and to one recipient.
type used struct{ day, recipient decimal.Decimal }

// plus returns what is used once other is paid too. asked is the payment whose asset and recipient are counted.
func (u used) plus(other, asked spend) used {
	if other.asset != asked.asset {
		return u
	}
	u.day = u.day.Add(other.amount)
	if other.to == asked.to {
		u.recipient = u.recipient.Add(other.amount)
	}
	return u
}

// An overLimitError is an [ErrOverLimit].
type overLimitError struct {
	text string
	// mayFit says that there will be room once enough earlier payments have stopped counting, which is after wait.
	mayFit bool
	wait   time.Duration
	// perDay says that the asset's whole day is used up, and not only one recipient's.
	perDay bool
}

func (e *overLimitError) Error() string { return fmt.Sprintf("%v: %s", ErrOverLimit, e.text) }

func (e *overLimitError) Unwrap() error { return ErrOverLimit }

// RetryAdvice implements [cause.RetryAdviser].
func (e *overLimitError) RetryAdvice() (bool, time.Duration) { return e.mayFit, e.wait }

// refusal returns the error of a payment that does not fit beside what is used, or nil. It sets no wait.
func (ls limits) refusal(asked spend, u used) *overLimitError {
	limit, ok := ls[asked.asset]
	if !ok {
		return &overLimitError{text: fmt.Sprintf("Limits has no Limit for the asset %s: add one if it is meant to be paid", asked.asset)}
	}
	bounds := []struct {
		name, whom  string
		bound, used decimal.Decimal
	}{
		{"PerPayment", "", limit.PerPayment, decimal.Zero},
		{"PerDay", "", limit.PerDay, u.day},
		{"PerRecipient", " to this recipient", limit.PerRecipient, u.recipient},
	}
	describe := func(d decimal.Decimal) string { return amount.FormatCents(d) + " " + limit.Asset }
	for _, b := range bounds {
		if exceeds(asked.amount, b.bound) {
			return &overLimitError{text: fmt.Sprintf("%s is more than %s, %s", describe(asked.amount), b.name, describe(b.bound))}
		}
	}
	for _, b := range bounds {
		if exceeds(asked.amount.Add(b.used), b.bound) {
			text := fmt.Sprintf("%s would pass %s, %s, as %s was sent%s in the last 24 hours", describe(asked.amount), b.name, describe(b.bound), describe(b.used), b.whom)
			return &overLimitError{text: text, mayFit: true, perDay: b.name == "PerDay"}
		}
	}
	return nil
}

func exceeds(total, bound decimal.Decimal) bool { return !bound.IsZero() && total.GreaterThan(bound) }

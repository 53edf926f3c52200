package payonce

import (
	"context"
	"net/http"

	"github.com/shopspring/decimal"
)

// Balances are what a wallet holds, as Knot reports it.
type Balances struct {
	Address string // the wallet's
	SOL     decimal.Decimal
	Tokens  []TokenBalance // those that are not zero, largest first
}

// A TokenBalance is what a wallet holds of one token.
type TokenBalance struct {
	Mint, Symbol, Name string
	Balance            decimal.Decimal // in whole tokens
	Decimals           int
}

// Balances reads the wallet's balances. Its error is an [*Error] that says nothing about any payment.
func (k *Knot) Balances(ctx context.Context) (*Balances, error) {
	b, err := k.knot.balances(ctx, k.knot.token)
	if err != nil {
		return nil, readFailure("balances", err)
	}
	return &b, nil
}

func (k *knot) balances(ctx context.Context, token TokenSource) (Balances, error) {
	return readKnot(ctx, k.api, token, http.MethodGet, "/wallets/me/balances", func(b Balances) bool { return isName(b.Address) })
}

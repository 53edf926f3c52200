package sandbox

import (
	"time"

	"github.com/shopspring/decimal"
)

// A Provider names who made a [Payment].
type Provider string

// The providers. ProviderSolana marks a payment made with [Solana.Pay].
const (
	ProviderKnot    Provider = "knot"
	ProviderFinrock Provider = "finrock"
	ProviderSolana  Provider = "solana"
)

// A Kind names the call that made a [Payment].
type Kind string

// Knot's money calls, and Finrock's one.
const (
	KindTransfer        Kind = "transfer"
	KindTrade           Kind = "trade"
	KindAddLiquidity    Kind = "add-liquidity"
	KindRemoveLiquidity Kind = "remove-liquidity"
	KindClaimRewards    Kind = "claim-rewards"
	KindTransaction     Kind = "transaction"
)

// A Payment is money that really moved, whatever the client was told.
//
// For a trade, it describes what the wallet got. For a liquidity call, it
// describes the pool's token X, or Y if no X moved. A deposit is a payment to the
// pool even if no position was opened.
type Payment struct {
	Provider  Provider        `json:"provider"`
	Kind      Kind            `json:"kind"`
	Key       string          `json:"key"`       // the Idempotency-Key or sequence_id, if any
	Reference string          `json:"reference"` // the signature, or Finrock's id
	To        string          `json:"to"`
	Asset     string          `json:"asset"`  // a mint address, "" for native SOL, or Finrock's asset
	Amount    decimal.Decimal `json:"amount"` // what arrived, in whole tokens
	Time      time.Time       `json:"time"`

	// DivertedTo is set if To's token account had another owner, who got Amount in place of To.
	DivertedTo string `json:"diverted_to,omitempty"`
}

// Payments returns a copy of the ledger, oldest first. A Knot call is in it
// once its transaction has landed without error, unless that is dropped. A Finrock
// transaction is in it from the moment that it is accepted, if it is going to succeed.
func (b *Sandbox) Payments() []Payment {
	b.lock()
	defer b.unlock()
	payments := make([]Payment, 0, len(b.ledger))
	for _, p := range b.ledger {
		if p != nil {
			payments = append(payments, *p)
		}
	}
	return payments
}

// A ledger holds nil where a payment was removed.
type ledger []*Payment

// addToLedger adds p to the ledger with the current time, and returns its index.
func (b *Sandbox) addToLedger(p Payment) int {
	p.Time = b.now
	b.ledger = append(b.ledger, &p)
	return len(b.ledger) - 1
}

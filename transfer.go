package payonce

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/solana"
)

// A TransferRequest asks Knot to pay a record. Space around a string is dropped.
type TransferRequest struct {
	Record Record
	// To is the recipient's wallet, not a token account: a 32-byte base58 address.
	To string
	// Amount is in whole tokens. Knot's fee comes on top.
	Amount decimal.Decimal
	// Mint is a token's address or symbol. "" and "SOL" mean native SOL. With
	// SolanaRPC, a symbol must be one that Knot lists, such as "USDC".
	Mint string
}

// A Receipt is what is known of a transfer. Beside an error it is no proof of payment.
type Receipt struct {
	Signature, ExplorerURL string
	// Key is the Idempotency-Key of the last send.
	Key string
	// Delivered is what the recipient got: from the chain, or with TrustAPI from the reply.
	Delivered decimal.Decimal
	// Replayed says that the provider's cache or the journal gave the answer.
	Replayed bool
}

// Transfer pays a record, at most once however often it is called, and returns
// nil only if the record is paid in full. With SolanaRPC it waits until the
// payment is final.
//
// Any error is an [*Error], and comes with the receipt if one is known.
func (k *Knot) Transfer(ctx context.Context, req TransferRequest) (*Receipt, error) {
	to, toErr := address("To", req.To)
	amount, amountErr := amountText("Amount", req.Amount)
	mint, sent, mintErr := k.knot.mint("Mint", req.Mint)
	if mint == solana.Native {
		sent = mint // however it was typed
	}
	if toErr == nil && to == mint {
		toErr = invalidf("To %s: it is the token's mint, not a wallet", to)
	}
	s, err := k.knot.pay(ctx, &order{
		record:    req.Record,
		operation: opTransfer,
		payload:   []Field{{"To", to}, {"Amount", string(amount)}, {"Mint", mint}},
		body:      transferBody(to, amount, sent),
		invalid:   cmp.Or(toErr, amountErr, mintErr),
	})
	if s.Reference == "" {
		return nil, err
	}
	return &Receipt{
		Signature: s.Reference, ExplorerURL: s.ExplorerURL, Key: s.Key,
		Delivered: number(s.Delivered).decimal(), Replayed: s.replayed,
	}, err
}

// transferBody leaves out the mint of native SOL: to Knot, "SOL" is the wrapped token.
func transferBody(to string, amount json.Number, mint string) []byte {
	if mint == solana.Native {
		mint = ""
	}
	return encode(struct {
		To     string      `json:"to"`
		Amount json.Number `json:"amount"`
		Mint   string      `json:"mint,omitempty"`
	}{to, amount, mint})
}

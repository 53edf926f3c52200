package payonce

import (
	"context"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/text"
)

// A TransferRequest asks Knot to pay a record. Space around a string is dropped.
type TransferRequest struct {
	Record Record
	// To is the recipient's wallet, not a token account: a 32-byte base58 address.
	To string
	// Amount is in whole tokens. Knot's fee comes on top.
	Amount decimal.Decimal
	// Mint is a token's address or symbol, or "SOL" for native SOL. It is required.
	// With SolanaRPC, a symbol must be one that Knot lists, such as "USDC".
	Mint string
}

// A Receipt is what is known of a transfer. Beside an error it is no proof of payment.
type Receipt struct {
	// Signature is empty if the transaction also paid another record, which has it. ExplorerURL still names it.
	Signature, ExplorerURL string
	// Key is the Idempotency-Key of the last send.
	Key string
	// Delivered is what the recipient got: from the chain, or with TrustAPI from the reply.
	Delivered decimal.Decimal
	// Fee is Knot's fee, in the asset sent. It is zero if it is not known.
	Fee decimal.Decimal
	// NetworkCost is in SOL: the network fee, and the rent of new accounts. Only SolanaRPC shows it.
	NetworkCost decimal.Decimal
	// Replayed says that the provider's cache or the journal gave the answer.
	Replayed bool
}

// Transfer pays a record, at most once however often it is called, and returns
// nil only if the record is paid in full. With SolanaRPC it waits until the
// payment is final.
//
// With SolanaRPC, a record is not sent if the wallet has made a payment like it in the
// last 30 days that no record has: the journal may have been lost or restored. Unless Knot
// shows that payment to be the record's own, the record is held. It is then Unknown with
// [ErrBlocked], until [Knot.Resolve] or [Knot.Import] settles whose the payment is. A
// payment that is not final is waited for, and nothing is sent while the node is behind. A
// transfer that would lose the money, can never work, or would not arrive in full is refused.
//
// Any error is an [*Error], and comes with the receipt if one is known.
func (k *Knot) Transfer(ctx context.Context, req TransferRequest) (*Receipt, error) {
	s, err := k.client.pay(ctx, k.server.transferOrder(req))
	return receiptOf(s), err
}

// receiptOf returns a transfer's receipt, or nil if it is not paid and no signature is known.
func receiptOf(s *state) *Receipt {
	if s.reference == "" && s.outcome != Succeeded {
		return nil
	}
	return &Receipt{
		Signature:   s.reference,
		ExplorerURL: s.explorerURL,
		Key:         s.key,
		Delivered:   amount.Parse(s.delivered),
		Fee:         amount.Parse(s.fee),
		NetworkCost: amount.Parse(s.networkCost),
		Replayed:    s.replayed,
	}
}

// The names of a transfer's fields, beside [fieldAmount].
const (
	fieldTo   = "To"
	fieldMint = "Mint"
)

func (k *knotServer) transferOrder(req TransferRequest) order {
	to, toErr := parseAddress("To", req.To)
	value, amountErr := amount.Check("Amount", req.Amount)
	mint, sentMint, mintErr := k.parseMint("Mint", req.Mint)
	if mint == solana.Native {
		sentMint = mint // Any spelling of SOL means the native coin.
	}
	o := order{
		record:  req.Record,
		payload: payload{operation: knot.OpTransfer, fields: []Field{{fieldTo, to}, {fieldAmount, value}, {fieldMint, mint}}},
		body:    knot.TransferBody(to, value, sentMint),
		invalid: cause.Both(toErr, cause.Both(amountErr, mintErr)),
	}
	if text.Trim(req.Mint) == "" { // Earlier releases took this for SOL, so its payload stays that of SOL.
		o.refusal = cause.Invalidf(`Mint: it is empty: name the token, or write "SOL" for native SOL`)
	}
	return o
}

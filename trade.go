package payonce

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/solana"
)

// A TradeRequest asks Knot to swap one token for another.
type TradeRequest struct {
	Record   Record
	From, To string          // as [TransferRequest.Mint], but not empty
	Amount   decimal.Decimal // of From
	// SlippageBps is from 1 to 5000; zero means 50. Knot checks it and then
	// ignores it, so it does not bound the price.
	SlippageBps int
}

// A TradeReceipt is what is known of a trade. Its figures are Knot's own.
type TradeReceipt struct {
	Signature, ExplorerURL    string
	InputMint, OutputMint     string
	InputAmount, OutputAmount string // such as "10 USDC"
	FeeBps                    int
	FeeMint                   string
	PriceImpact               string // such as "0.01%"

	Key      string // as in [Receipt]
	Replayed bool
}

// Trade makes a record's swap at most once, and returns as [Knot.Transfer] does.
// A trade cannot be recognised on chain without its signature, so with SolanaRPC
// one that stays in doubt is Unknown until a person resolves it.
func (k *Knot) Trade(ctx context.Context, req TradeRequest) (*TradeReceipt, error) {
	from, sentFrom, fromErr := k.knot.tradeMint("From", req.From)
	to, sentTo, toErr := k.knot.tradeMint("To", req.To)
	if toErr == nil && from == to {
		toErr = invalidf("To: it is the same token as From")
	}
	amount, amountErr := amountText("Amount", req.Amount)
	slippage := cmp.Or(req.SlippageBps, 50)
	s, err := k.knot.pay(ctx, &order{
		record:    req.Record,
		operation: opTrade,
		payload:   []Field{{"From", from}, {"To", to}, {"Amount", string(amount)}, {"SlippageBps", strconv.Itoa(slippage)}},
		body: encode(struct {
			From        string      `json:"from"`
			To          string      `json:"to"`
			Amount      json.Number `json:"amount"`
			SlippageBps int         `json:"slippageBps"`
		}{sentFrom, sentTo, amount, slippage}),
		invalid: cmp.Or(fromErr, toErr, amountErr, within("SlippageBps", slippage, 5000)),
	})
	r := replyOf[TradeReceipt](s)
	if r != nil {
		r.Signature, r.ExplorerURL, r.Key, r.Replayed = s.Reference, s.ExplorerURL, s.Key, s.replayed
	}
	return r, err
}

// tradeMint is mint for a swap, where SOL goes by the wrapped token's address.
func (k *knot) tradeMint(field, typed string) (canonical, sent string, err error) {
	if trimmed(typed) == "" {
		return "", "", invalidf("%s: it is empty", field)
	}
	if canonical, sent, err = k.mint(field, typed); canonical == solana.Native {
		canonical = wrappedSOL
		if k.home.Mode == modeChain {
			sent = wrappedSOL
		}
	}
	return canonical, sent, err
}

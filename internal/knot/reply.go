package knot

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/text"
)

// maxFigures is the largest reply to a trade or a liquidity call whose figures are kept.
const maxFigures = 64 << 10

// An envelope is what Knot wraps around every reply except its validator's.
type envelope[T any] struct {
	Status amount.Number `json:"status"`
	Data   T             `json:"data"`
}

func (e envelope[T]) saysFailed() bool { return e.Status == "false" }

// ReadData returns the data of the reply to a read.
func ReadData[T any](body []byte) (T, error) {
	reply, err := httpx.DecodeObject[envelope[T]](body)
	return reply.Data, err
}

// A SOLBalance is the field "sol" of the balances. Knot's server gives a number, and its documentation an object.
type SOLBalance struct{ Balance decimal.Decimal }

// UnmarshalJSON reads either form.
func (b *SOLBalance) UnmarshalJSON(data []byte) error {
	if !httpx.IsJSONObject(data) {
		return b.Balance.UnmarshalJSON(data)
	}
	var object struct{ Balance json.RawMessage }
	if err := json.Unmarshal(data, &object); err != nil {
		return err
	}
	return b.Balance.UnmarshalJSON(object.Balance)
}

// actionData is what the client needs from the reply to any money call.
type actionData struct {
	Signature   string `json:"signature"`
	ExplorerURL string `json:"explorerUrl"`
	PositionID  string `json:"positionId"`

	// A transfer's reply echoes these.
	Recipient  string          `json:"recipient"`
	FeeMode    string          `json:"feeMode"`
	Amount     amount.Number   `json:"amount"`
	AmountSent amount.Number   `json:"amountSent"`
	Fee        amount.Number   `json:"fee"`
	Mint       json.RawMessage `json:"mint"`

	// Knot's documentation gives a replay these. Its server sends a header instead.
	Cached           bool            `json:"cached"`
	OriginalResponse json.RawMessage `json:"originalResponse"`
}

// A Reply is Knot's 2xx to a money call, or to a probe of its key.
type Reply struct {
	Reference   string // a signature, or a new position's id
	ExplorerURL string
	Figures     json.RawMessage // the data of any call but a transfer
	Replayed    bool            // it came from Knot's cache

	data    actionData
	secrets httpx.Secrets
}

// ReadReply reads a reply in its first form or in either replayed form. Beside
// an error, the reply still says whether it came from Knot's cache.
func ReadReply(operation string, x *httpx.Exchange) (Reply, error) {
	body := x.Body
	reply, err := httpx.DecodeObject[envelope[actionData]](body)
	hasHeader := strings.EqualFold(x.Response.Header.Get("Idempotency-Status"), "cached")
	r := Reply{Replayed: err == nil && (reply.Data.Cached || hasHeader)}
	failed := reply.saysFailed()
	if original := reply.Data.OriginalResponse; httpx.IsJSONObject(original) {
		// The documentation does not say whether this is the whole reply or only its data.
		if inner, _ := ReadData[json.RawMessage](original); inner == nil {
			original = slices.Concat([]byte(`{"data":`), original, []byte("}"))
		}
		body = original
		reply, err = httpx.DecodeObject[envelope[actionData]](body)
		failed = failed || reply.saysFailed()
	}

	r.data = reply.Data
	r.secrets = x.Secrets()
	switch {
	case err != nil:
		return r, err
	case failed:
		return r, errors.New("its body says that the call failed")
	case !IsLiquidity(operation):
		if !text.IsName(r.data.Signature) {
			return r, errors.New("it has no signature")
		}
		r.Reference = r.data.Signature
		r.ExplorerURL = text.WebLink(r.secrets.Hide(r.data.ExplorerURL))
	case !text.IsName(r.data.PositionID):
		return r, errors.New("it has no positionId")
	case operation == OpAddLiquidity:
		r.Reference = r.data.PositionID
	}
	if operation != OpTransfer && len(body) <= maxFigures {
		r.Figures, _ = ReadData[json.RawMessage](body)
	}
	return r, nil
}

// Fee returns the fee that a transfer's reply reports, without the noise of Knot's floats.
func (r *Reply) Fee() string {
	return amount.Format(decimal.Max(r.data.Fee.Decimal().Round(solana.NativeDecimals), decimal.Zero))
}

// A Delivery is what a transfer's reply says that the recipient got.
type Delivery struct {
	Amount   string // empty if the reply is about another recipient or asset
	Short    bool
	Mismatch string // how the reply differs from the request, other than by being short
}

// Delivery compares a transfer's reply with what was asked for.
func (r *Reply) Delivery(to, wanted, mint string) Delivery {
	d := &r.data
	echoed, _, _ := strings.Cut(string(d.Amount), " ") // For SOL it reads "1.5 SOL".
	sent := wanted
	if d.AmountSent.Differs(wanted) {
		sent = amount.Format(decimal.Max(d.AmountSent.Decimal(), decimal.Zero))
	}
	switch {
	case d.Recipient != "" && d.Recipient != to:
		return Delivery{Mismatch: "its To is " + r.secrets.Show(d.Recipient)}
	case r.Replayed && isOtherMint(d.Mint, mint):
		return Delivery{Mismatch: "its Mint is " + r.secrets.Show(string(d.Mint))}
	case amount.Number(echoed).Differs(wanted):
		return Delivery{Amount: sent, Mismatch: "its Amount is " + r.secrets.Show(echoed)}
	case sent != wanted && d.AmountSent.Decimal().GreaterThan(amount.Parse(wanted)):
		return Delivery{Amount: sent, Mismatch: "its Amount is " + sent}
	case sent != wanted:
		return Delivery{Amount: sent, Short: true}
	case d.FeeMode == "deducted":
		full := amount.Parse(wanted)
		return Delivery{Amount: amount.Format(decimal.Max(full.Sub(Fee(full, mint)), decimal.Zero)), Short: true}
	}
	return Delivery{Amount: sent}
}

// isOtherMint reports whether the "mint" of a reply is certainly not the given one.
// An unlisted symbol cannot be compared with an address.
func isOtherMint(echo json.RawMessage, mint string) bool {
	var typed string
	if json.Unmarshal(echo, &typed) != nil {
		return false
	}
	echoed, err := CanonicalMint("", typed) // A null mint is native SOL.
	if err != nil || echoed == mint {
		return false
	}
	return IsUnlisted(echoed) == IsUnlisted(mint) || echoed == solana.Native || mint == solana.Native
}

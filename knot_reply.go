package payonce

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/solana"
)

// maxKept bounds the reply that the journal keeps of a trade or a liquidity call.
const maxKept = 64 << 10

var errLacking = errors.New("it lacks what it must hold")

// An envelope is what Knot wraps around every reply but its validator's.
type envelope[T any] struct {
	Status number `json:"status"`
	Data   T      `json:"data"`
}

func (e envelope[T]) denied() bool { return e.Status == "false" }

// actionData is what the client needs from the reply to any money call.
type actionData struct {
	Signature   string `json:"signature"`
	ExplorerURL string `json:"explorerUrl"`
	PositionID  string `json:"positionId"`

	// A transfer's echo.
	Recipient  string          `json:"recipient"`
	FeeMode    string          `json:"feeMode"`
	Amount     number          `json:"amount"`
	AmountSent number          `json:"amountSent"`
	Mint       json.RawMessage `json:"mint"`

	// The replay of Knot's page. Its server sends a header instead.
	Cached           bool            `json:"cached"`
	OriginalResponse json.RawMessage `json:"originalResponse"`
}

// An actionReply is Knot's 2xx to a money call, or to a probe of its key.
type actionReply struct {
	result
	data actionData
}

// readAction reads a reply in its first form or either replayed one. Beside an
// error it still says whether the reply came from Knot's cache.
func readAction(operation string, a *attempt) (r actionReply, err error) {
	body := a.body
	reply, err := decodeLoosely[envelope[actionData]](body)
	r.replayed = err == nil && (reply.Data.Cached || strings.EqualFold(a.resp.Header.Get("Idempotency-Status"), "cached"))
	denied := reply.denied()
	if original := reply.Data.OriginalResponse; firstByte(original) == '{' {
		// The page leaves open whether this is the whole reply or its data.
		if inner, _ := decodeLoosely[envelope[json.RawMessage]](original); inner.Data == nil {
			original = slices.Concat([]byte(`{"data":`), original, []byte("}"))
		}
		body = original
		reply, err = decodeLoosely[envelope[actionData]](body)
		denied = denied || reply.denied()
	}

	d := reply.Data
	switch {
	case err != nil:
		return r, err
	case denied:
		return r, errors.New("its body says that the call failed")
	case namesSignature(operation):
		if !isName(d.Signature) {
			return r, errors.New("it has no signature")
		}
		r.Reference, r.ExplorerURL = d.Signature, webLink(a.secrets().hide(d.ExplorerURL))
	case !isName(d.PositionID):
		return r, errors.New("it has no positionId")
	case operation == opAddLiquidity:
		r.Reference = d.PositionID
	}
	if operation != opTransfer && len(body) <= maxKept {
		kept, _ := decodeLoosely[envelope[json.RawMessage]](body)
		r.Reply = kept.Data
	}
	r.data = d
	return r, nil
}

// compare takes what was delivered from a transfer's echo, and holds the echo against the record.
func (r *actionReply) compare(s *state, a *attempt) {
	d, amount := &r.data, s.field("Amount")
	echoed, _, _ := strings.Cut(string(d.Amount), " ") // "1.5 SOL"
	r.Delivered = amount
	if d.AmountSent.differs(amount) {
		r.Delivered = plain(decimal.Max(d.AmountSent.decimal(), decimal.Zero))
	}
	show := func(echo string) string { return printable(a.secrets().hide(echo)) }
	switch mint := s.field("Mint"); {
	case d.Recipient != "" && d.Recipient != s.field("To"):
		r.Mismatch, r.Delivered = "its To is "+show(d.Recipient), ""
	case r.replayed && otherMint(d.Mint, mint):
		r.Mismatch, r.Delivered = "its Mint is "+show(string(d.Mint)), ""
	case number(echoed).differs(amount):
		r.Mismatch = "its Amount is " + show(echoed)
	case r.Delivered != amount && d.AmountSent.decimal().GreaterThan(s.amount()):
		r.Mismatch = "its Amount is " + r.Delivered
	case r.Delivered != amount:
		r.Short = true
	case d.FeeMode == "deducted":
		r.Short, r.Delivered = true, plain(decimal.Max(lessFee(s.amount(), mint), decimal.Zero))
	}
}

// otherMint reports whether the "mint" of a reply is certainly not the record's.
func otherMint(echo json.RawMessage, mint string) bool {
	var text string
	if json.Unmarshal(echo, &text) != nil {
		return false
	}
	echoed, err := canonicalMint("", text) // null is native
	named := func(m string) bool { return m == solana.Native || solana.IsAddress(m) }
	return err == nil && echoed != mint && (named(echoed) == named(mint) || echoed == solana.Native || mint == solana.Native)
}

// A refusal is an error that Knot's server gives only before it signs.
type refusal struct {
	status  int
	code    string
	message string // matched exactly, or as a prefix if it ends in "..."; empty: any
}

var refusals = []refusal{
	{429, "RATE_LIMIT_EXCEEDED", ""},
	{401, "AUTHENTICATION_ERROR", "Missing or invalid Authorization header"},
	{401, "AUTHENTICATION_ERROR", "Token expired"},
	{401, "AUTHENTICATION_ERROR", "Invalid token"},
	{401, "AUTHENTICATION_ERROR", "Token verification failed"},
	{401, "AUTHENTICATION_ERROR", "Agent not found"},
	{400, "INVALID_IDEMPOTENCY_KEY", ""},
	{400, "ZodError", ""},
	{403, "POLICY_VIOLATION", ""},
	{400, "INSUFFICIENT_FUNDS", ""},
	{400, "", `Token "...`},
	{400, "TRADE_ERROR", "Insufficient SOL for gas fees..."},
	{400, "TRADE_ERROR", "Jupiter order error..."},
	{400, "TRADE_ERROR", "No swap route found..."},
	{503, "", "Liquidity provision is not configured"},
	{400, "LIQUIDITY_ERROR", "Pool not found..."},
	{400, "LIQUIDITY_ERROR", "Insufficient ..."},
	{400, "LIQUIDITY_ERROR", "Position value too low..."},
	{400, "LIQUIDITY_ERROR", "Admin wallet has insufficient SOL..."},
	{400, "LIQUIDITY_ERROR", "Position not found..."},
	{400, "LIQUIDITY_ERROR", "Position does not belong..."},
	{400, "LIQUIDITY_ERROR", "Position is not active..."},
}

// beforeSigning reports whether an error reply is one of the refusals.
func beforeSigning(status int, body []byte) bool {
	code, message := explain(body)
	return slices.ContainsFunc(refusals, func(r refusal) bool {
		prefix, open := strings.CutSuffix(r.message, "...")
		return r.status == status && r.code == code &&
			(r.message == "" || r.message == message || open && strings.HasPrefix(message, prefix))
	})
}

// readRefusal corrects what the status alone says of an error reply: one that
// is not JSON is not the API's word, and one 503 is a refusal.
func readRefusal(a *attempt) {
	switch {
	case a.ending != EndingRefused && a.ending != EndingServerError:
	case !isJSONObject(a.body):
		a.garbled = true
	case a.HTTPStatus == http.StatusServiceUnavailable && beforeSigning(a.HTTPStatus, a.body):
		a.ending = EndingRefused
	}
}

// fromKnot reports whether body is an error as Knot's server writes it, and not a proxy's.
func fromKnot(body []byte) bool {
	reply, err := decodeLoosely[struct{ Status, Success json.RawMessage }](body)
	return err == nil && (string(reply.Status) == "false" || string(reply.Success) == "false")
}

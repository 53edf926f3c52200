package payonce

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/text"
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
	type reply struct {
		Address string
		SOL     knot.SOLBalance
		Tokens  []TokenBalance
	}
	ctx = httpx.WithPriority(ctx, httpx.Payout)
	b, err := readFromKnot(ctx, k.server.api, k.server.token, http.MethodGet, knot.BalancesPath, func(r reply) bool { return text.IsName(r.Address) })
	if err != nil {
		return nil, newReadError("balances", err)
	}
	return &Balances{Address: b.Address, SOL: b.SOL.Balance, Tokens: b.Tokens}, nil
}

// A knotServer is what Knot's two modes have in common.
type knotServer struct {
	api       *api
	account   account // as far as the config tells
	token     TokenSource
	lastToken atomic.Pointer[knot.Token] // kept, so that each call need not parse it again
}

// ownerOfToken returns what a token says about whom it was issued to.
func (k *knotServer) ownerOfToken(token string) *knot.Token {
	last := k.lastToken.Load()
	if last == nil || last.Text != token {
		last = knot.ParseToken(token)
		k.lastToken.Store(last)
	}
	return last
}

// walletOf returns the address of a token's wallet. It reads no other field of the balances, so that none can stop a payout.
func (k *knotServer) walletOf(ctx context.Context, token string) (string, error) {
	type reply struct{ Address string }
	ctx = httpx.WithPriority(ctx, httpx.Payout) // Payouts may share this read, whoever began it.
	wallet, err := readFromKnot(ctx, k.api, fixedToken(token), http.MethodGet, knot.BalancesPath, func(r reply) bool { return text.IsName(r.Address) })
	return wallet.Address, err
}

// readFromKnot makes a call that moves no money, and returns the data of a reply that isComplete accepts.
func readFromKnot[T any](ctx context.Context, from *api, token TokenSource, method, path string, isComplete func(T) bool) (data T, err error) {
	req := from.newRequest(method, path, nil)
	req.token = token
	req.cost = knot.Cost(path)
	req.readReply = whenAccepted(func(a *attempt) (err error) {
		if data, err = knot.ReadData[T](a.Body); err == nil && !isComplete(data) {
			err = errors.New("it lacks a field that it must have")
		}
		return err
	})
	err = from.read(ctx, req)
	return data, err
}

// moneyRequest returns the request that pays a record.
func (k *knotServer) moneyRequest(s state, body []byte, token TokenSource) request {
	req := k.api.newRequest(http.MethodPost, knot.ActionsPath+s.payload.operation, body)
	req.firstKey = firstKey(s.id)
	req.keyHeader = idempotencyHeader
	req.token = token
	return req
}

// readKnotError corrects what the status alone says about an error reply. One that is not
// JSON was not written by the API, one 503 is really a refusal, and one 403 only means "wait".
func readKnotError(a *attempt) {
	switch {
	case a.ending != EndingRefused && a.ending != EndingServerError:
	case !httpx.IsJSONObject(a.Body):
		a.garbled = true
	case a.Status == http.StatusServiceUnavailable && knot.RefusedBeforeSigning(a.Status, a.Body):
		a.ending = EndingRefused
	default:
		a.liftsAfter = knot.DailyLimitWait(a.Status, a.Body)
	}
}

func resultOfReply(reply knot.Reply) result {
	return result{reference: reply.Reference, explorerURL: reply.ExplorerURL, replies: replies{figures: reply.Figures}, replayed: reply.Replayed}
}

// unverifiedResult returns the result of a record that a person says was paid, where that cannot be looked up.
func unverifiedResult(s state, reference string) result {
	var paid result
	// A withdrawal or a claim may name its position. That id is the deposit's reference, so the record does not keep it.
	if id, err := parsePositionID(reference); err != nil || id != s.payload.value(fieldPosition) {
		paid.reference = reference
	}
	if s.payload.operation == knot.OpTransfer {
		paid.delivered = s.payload.value(fieldAmount)
	}
	return paid
}

// parseMint returns a mint as the journal holds it, and as it is sent. With
// SolanaRPC that is its address, because the check must know what to look for.
func (k *knotServer) parseMint(field, typed string) (canonical, sent string, err error) {
	canonical, err = knot.CanonicalMint(field, typed)
	switch {
	case err != nil, k.account.mode == modeTrust:
		return canonical, text.Trim(typed), err
	case knot.IsUnlisted(canonical):
		return "", "", cause.Invalidf("%s %s: it is not a symbol that Knot lists, and Knot could take it for another token: give the mint's address",
			field, text.Quote(text.Trim(typed)))
	}
	return canonical, canonical, nil
}

func parseAddress(field, typed string) (string, error) {
	if typed = text.Trim(typed); !solana.IsAddress(typed) {
		return "", cause.Invalidf("%s %s: it is not a 32-byte base58 address", field, text.Quote(typed))
	}
	return typed, nil
}

// A Policy is Knot's limits for a wallet. A value equal to a limit passes, and
// Knot's fee is not counted. Knot does not tell how much of the daily limit is left.
type Policy struct {
	// MaxSingleTransactionUSD limits the value of one call. Knot's default is 100.
	MaxSingleTransactionUSD decimal.Decimal
	// DailyLimitUSD limits the value of all calls in the last 24 hours. Knot's default is 500.
	DailyLimitUSD decimal.Decimal
	// AllowedRecipients are the only addresses that may be paid. If it is empty, any may be.
	AllowedRecipients []string

	AllowTrading, AllowLiquidityProvision, AllowPredictionMarkets bool

	// SessionExpiration is the life of each new token.
	SessionExpiration time.Duration
}

// Policy reads the wallet's limits, which uses 2 of its 30 requests a minute.
// Its error is an [*Error] that says nothing about any payment.
func (k *Knot) Policy(ctx context.Context) (*Policy, error) {
	reply, err := readFromKnot(ctx, k.server.api, k.server.token, http.MethodGet, knot.PolicyPath, knot.PolicyReply.IsComplete)
	if err != nil {
		return nil, newReadError("policy", err)
	}
	p := reply.Policy
	policy := &Policy{
		MaxSingleTransactionUSD: p.MaxSingleTransactionUSD.Decimal(),
		DailyLimitUSD:           p.DailyLimitUSD.Decimal(),
		AllowTrading:            p.AllowTrading,
		AllowLiquidityProvision: p.AllowLiquidityProvision,
		AllowPredictionMarkets:  p.AllowPredictionMarkets,
		SessionExpiration:       time.Duration(p.SessionExpirationHours) * time.Hour,
	}
	for _, address := range p.AllowedRecipients {
		policy.AllowedRecipients = append(policy.AllowedRecipients, text.Printable(address))
	}
	return policy, nil
}

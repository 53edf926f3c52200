package payonce

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/text"
)

// A TradeRequest asks Knot to swap one token for another.
type TradeRequest struct {
	Record   Record
	From, To string          // as [TransferRequest.Mint]
	Amount   decimal.Decimal // of From
	// SlippageBps must be zero with SolanaRPC: Knot's server ignores it, so nothing
	// bounds a trade's price. With TrustAPI it is from 1 to 5000, and zero means 50.
	SlippageBps int
}

// A TradeReceipt is what is known of a trade. Its figures are Knot's own, but once
// it has Succeeded with SolanaRPC, OutputAmount is what its transaction gave the wallet.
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

const fieldFrom = "From"

// Trade makes a record's swap at most once, and returns as [Knot.Transfer] does.
// A trade cannot be recognised on chain without its signature, so with SolanaRPC
// one that stays in doubt is Unknown until a person resolves it.
func (k *Knot) Trade(ctx context.Context, req TradeRequest) (*TradeReceipt, error) {
	from, sentFrom, fromErr := k.server.parseTradeMint("From", req.From)
	to, sentTo, toErr := k.server.parseTradeMint("To", req.To)
	if toErr == nil && from == to {
		toErr = cause.Invalidf("To: it is the same token as From")
	}
	value, amountErr := amount.Check("Amount", req.Amount)
	slippage := cmp.Or(req.SlippageBps, 50)
	fields := []Field{{fieldFrom, from}, {fieldTo, to}, {fieldAmount, value}, {"SlippageBps", strconv.Itoa(slippage)}}
	o := order{
		record:  req.Record,
		payload: payload{operation: knot.OpTrade, fields: fields},
		body:    knot.TradeBody(sentFrom, sentTo, value, slippage),
		invalid: cmp.Or(fromErr, toErr, amountErr, checkRange("SlippageBps", slippage, 5000)),
	}
	if req.SlippageBps != 0 && k.server.account.mode == modeChain {
		o.refusal = cause.Invalidf("SlippageBps %d: Knot ignores it, so it would not bound the price: leave it zero to trade at any price", req.SlippageBps)
	}
	s, err := k.client.pay(ctx, o)
	r := figuresOf[TradeReceipt](s)
	if r != nil {
		r.Signature = s.reference
		r.ExplorerURL = s.explorerURL
		r.Key = s.key
		r.Replayed = s.replayed
	}
	return r, err
}

// parseTradeMint is parseMint for a swap, where SOL goes by the wrapped token's address.
func (k *knotServer) parseTradeMint(field, typed string) (canonical, sent string, err error) {
	if text.Trim(typed) == "" {
		return "", "", cause.Invalidf("%s: it is empty", field)
	}
	if canonical, sent, err = k.parseMint(field, typed); canonical == solana.Native {
		canonical = knot.WrappedSOL
		if k.account.mode == modeChain {
			sent = knot.WrappedSOL
		}
	}
	return canonical, sent, err
}

func checkRange(field string, n, most int) error {
	if n < 1 || n > most {
		return cause.Invalidf("%s %d: it must be from 1 to %d", field, n, most)
	}
	return nil
}

// figuresOf returns the figures of the reply that the record has kept, or nil if nothing was accepted.
func figuresOf[T any](s *state) *T {
	hasReply := s.reference != "" || s.figures != nil
	resolvedAsPaid := s.outcome == Succeeded && !s.isBlank()
	if !hasReply && !resolvedAsPaid {
		return nil
	}
	return knot.ReadFigures[T](s.figures)
}

// An AddLiquidityRequest asks Knot to open a position in a pool of two tokens, X and Y.
type AddLiquidityRequest struct {
	Record Record
	Pool   string // its address
	// One amount may be zero. If AmountY is nil, Knot works it out and takes it.
	AmountX    decimal.Decimal
	AmountY    *decimal.Decimal
	Strategy   Strategy // empty means StrategySpot
	RangeWidth int      // from 1 to 100; zero means 10
}

// A Strategy is how a position's liquidity is spread over its range.
type Strategy string

// The strategies.
const (
	StrategySpot   Strategy = "spot"
	StrategyCurve  Strategy = "curve"
	StrategyBidAsk Strategy = "bidAsk"
)

// A Deposit is Knot's report of a new position. Beside an error it is no proof that one exists.
type Deposit struct {
	PositionID, PoolAddress, PositionPubkey string
	Strategy                                Strategy
	DepositedAmountX, DepositedAmountY      decimal.Decimal
	EntryFeeX, EntryFeeY                    decimal.Decimal
	NetAmountX, NetAmountY                  decimal.Decimal
	TotalFeeUSD                             decimal.Decimal

	Key      string // as in [Receipt]
	Replayed bool
}

// AddLiquidity opens a record's position at most once, and returns as
// [Knot.Transfer] does. With SolanaRPC it is Pending until the finalized chain shows
// the position. If it never does, or Knot's reply is lost for good, the call is Unknown
// until a person resolves it, and the error says how to recover the deposit.
func (k *Knot) AddLiquidity(ctx context.Context, req AddLiquidityRequest) (*Deposit, error) {
	pool, poolErr := parseAddress("Pool", req.Pool)
	x, xErr := amountOrZero("AmountX", &req.AmountX)
	y, yErr := amountOrZero("AmountY", req.AmountY)
	if x == "0" && cmp.Or(y, "0") == "0" {
		xErr = cause.Invalidf("AmountX and AmountY: one of them must be positive")
	}
	strategy := cmp.Or(req.Strategy, StrategySpot)
	width := cmp.Or(req.RangeWidth, 10)
	var strategyErr error
	if !slices.Contains([]Strategy{StrategySpot, StrategyCurve, StrategyBidAsk}, strategy) {
		strategyErr = cause.Invalidf("Strategy %s: it must be spot, curve or bidAsk", text.Quote(string(strategy)))
	}
	fields := []Field{{"Pool", pool}, {"AmountX", x}, {"AmountY", y}, {"Strategy", string(strategy)}, {"RangeWidth", strconv.Itoa(width)}}
	s, err := k.client.pay(ctx, order{
		record:  req.Record,
		payload: payload{operation: knot.OpAddLiquidity, fields: fields},
		body:    knot.AddLiquidityBody(pool, x, y, string(strategy), width),
		invalid: cmp.Or(poolErr, xErr, yErr, strategyErr, checkRange("RangeWidth", width, 100)),
	})
	r := figuresOf[Deposit](s)
	if r != nil {
		r.PositionID = s.reference
		r.Key = s.key
		r.Replayed = s.replayed
	}
	return r, err
}

func amountOrZero(field string, d *decimal.Decimal) (string, error) {
	switch {
	case d == nil:
		return "", nil
	case d.IsZero():
		return "0", nil
	}
	return amount.Check(field, *d)
}

// fieldPosition names the position that a withdrawal or a claim acts on.
const fieldPosition = "PositionID"

// A RemoveLiquidityRequest asks Knot to take liquidity out of a position.
type RemoveLiquidityRequest struct {
	Record     Record
	PositionID string
	Percentage int // of what is left, from 1 to 100. Zero is refused, not taken for all
}

// A Withdrawal is Knot's report of liquidity taken out. Beside an error it is no proof that anything arrived.
type Withdrawal struct {
	PositionID, PoolAddress          string
	PercentageRemoved                int
	AmountXReturned, AmountYReturned decimal.Decimal
	FeeDeductedX, FeeDeductedY       decimal.Decimal
	Status                           string // "partial" or "closed"

	Key      string // as in [Receipt]
	Replayed bool
}

// RemoveLiquidity makes a record's withdrawal at most once, on the terms of [Knot.AddLiquidity].
// With SolanaRPC the chain must show that the amounts in Knot's reply have reached the
// wallet, and a wallet's withdrawals and claims are made one at a time.
func (k *Knot) RemoveLiquidity(ctx context.Context, req RemoveLiquidityRequest) (*Withdrawal, error) {
	id, idErr := parsePositionID(req.PositionID)
	s, err := k.client.pay(ctx, order{
		record:  req.Record,
		payload: payload{operation: knot.OpRemoveLiquidity, fields: []Field{{fieldPosition, id}, {"Percentage", strconv.Itoa(req.Percentage)}}},
		body:    knot.PositionBody(id, req.Percentage),
		invalid: cmp.Or(idErr, checkRange("Percentage", req.Percentage, 100)),
	})
	r := figuresOf[Withdrawal](s)
	if r != nil {
		r.Key = s.key
		r.Replayed = s.replayed
	}
	return r, err
}

// A ClaimRewardsRequest asks Knot to collect the fees that a position has earned.
type ClaimRewardsRequest struct {
	Record     Record
	PositionID string
}

// Rewards are Knot's report of a claim. Beside an error they are no proof that anything arrived.
type Rewards struct {
	PositionID                 string
	FeeX, FeeY                 decimal.Decimal // earned
	PlatformFeeX, PlatformFeeY decimal.Decimal // kept by Knot
	NetFeeX, NetFeeY           decimal.Decimal
	Status                     string // "confirmed", or "no_rewards" if there was nothing to move

	Key      string // as in [Receipt]
	Replayed bool
}

// ClaimRewards makes a record's claim at most once, on the terms of [Knot.RemoveLiquidity].
func (k *Knot) ClaimRewards(ctx context.Context, req ClaimRewardsRequest) (*Rewards, error) {
	id, idErr := parsePositionID(req.PositionID)
	s, err := k.client.pay(ctx, order{
		record:  req.Record,
		payload: payload{operation: knot.OpClaimRewards, fields: []Field{{fieldPosition, id}}},
		body:    knot.PositionBody(id, 0),
		invalid: idErr,
	})
	r := figuresOf[Rewards](s)
	if r != nil {
		r.Key = s.key
		r.Replayed = s.replayed
	}
	return r, err
}

func parsePositionID(typed string) (string, error) {
	id, err := uuid.Parse(text.Trim(typed))
	if err != nil {
		return "", cause.Invalidf("PositionID %s: it is not a UUID", text.Quote(typed))
	}
	return id.String(), nil
}

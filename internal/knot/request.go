// Package knot has what the client knows of Knot's API: its routes, requests and
// replies, the errors that it gives before signing, its fees and its mints. It does no I/O.
package knot

import (
	"encoding/json"
	"time"

	"github.com/payonce/payonce/internal/solana"
)

// URL is the address of Knot's own server.
const URL = "https://api.useknot.xyz"

// Knot's routes. A money call's path is ActionsPath followed by its operation.
const (
	ActionsPath  = "/wallets/me/actions/"
	BalancesPath = "/wallets/me/balances"
	HealthPath   = "/health"
	RefreshPath  = "/connect/refresh"
)

// Knot's money calls, as their routes and the journal name them.
const (
	OpTransfer        = "transfer"
	OpTrade           = "trade"
	OpAddLiquidity    = "add-liquidity"
	OpRemoveLiquidity = "remove-liquidity"
	OpClaimRewards    = "claim-rewards"
)

const (
	// KeyLife is how long Knot remembers a key.
	KeyLife = 24 * time.Hour
	// ArrivalTime is how long a request may take to reach its key. Knot takes the key only after auth.
	ArrivalTime = 30 * time.Second
)

func encode[T any](fields T) []byte {
	body, _ := json.Marshal(fields) // Checked strings and numbers cannot fail.
	return body
}

// TransferBody returns the body of a transfer. It leaves out the mint of native
// SOL, because to Knot "SOL" is the wrapped token.
func TransferBody(to, amount, mint string) []byte {
	if mint == solana.Native {
		mint = ""
	}
	return encode(struct {
		To     string      `json:"to"`
		Amount json.Number `json:"amount"`
		Mint   string      `json:"mint,omitempty"`
	}{to, json.Number(amount), mint})
}

// TradeBody returns the body of a trade.
func TradeBody(from, to, amount string, slippageBps int) []byte {
	return encode(struct {
		From        string      `json:"from"`
		To          string      `json:"to"`
		Amount      json.Number `json:"amount"`
		SlippageBps int         `json:"slippageBps"`
	}{from, to, json.Number(amount), slippageBps})
}

// AddLiquidityBody returns the body that opens a position. An empty amountY is left to Knot.
func AddLiquidityBody(pool, amountX, amountY, strategy string, rangeWidth int) []byte {
	return encode(struct {
		Pool       string      `json:"pool"`
		AmountX    json.Number `json:"amountX"`
		AmountY    json.Number `json:"amountY,omitempty"`
		Strategy   string      `json:"strategy"`
		RangeWidth int         `json:"rangeWidth"`
	}{pool, json.Number(amountX), json.Number(amountY), strategy, rangeWidth})
}

// PositionBody returns the body of a withdrawal or, with no percentage, of a claim.
func PositionBody(positionID string, percentage int) []byte {
	return encode(struct {
		PositionID string `json:"positionId"`
		Percentage int    `json:"percentage,omitempty"`
	}{positionID, percentage})
}

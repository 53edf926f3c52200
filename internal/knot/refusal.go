package knot

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/payonce/payonce/internal/httpx"
)

// A refusal is an error that Knot's server gives only before it signs.
type refusal struct {
	status  int
	code    string
	message string // matched exactly, or as a prefix if it ends in "..."; empty: any
}

// RateLimitCode is the code of the rate limiter's 429. Knot's other 429 can follow a payment.
const RateLimitCode = "RATE_LIMIT_EXCEEDED"

var refusals = []refusal{
	{429, RateLimitCode, ""},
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

// RefusedBeforeSigning reports whether an error reply proves that its request
// moved no money. Knot can give any other error after it has paid.
func RefusedBeforeSigning(status int, body []byte) bool {
	code, message := httpx.Explain(body)
	return slices.ContainsFunc(refusals, func(r refusal) bool {
		prefix, isPrefix := strings.CutSuffix(r.message, "...")
		return r.status == status && r.code == code &&
			(r.message == "" || r.message == message || isPrefix && strings.HasPrefix(message, prefix))
	})
}

// IsOwnError reports whether body is an error as Knot's server writes it, and not a proxy's.
func IsOwnError(body []byte) bool {
	reply, err := httpx.DecodeObject[struct{ Status, Success json.RawMessage }](body)
	return err == nil && (string(reply.Status) == "false" || string(reply.Success) == "false")
}

package sandbox

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// A result is one of Knot's replies, in its envelope. It is never changed.
type result struct {
	OK      bool            `json:"status"`
	Status  int             `json:"statusCode"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data"`

	code string // data.code
	bare []byte // a whole body that has no envelope
}

func success(message string, data any) *result {
	return &result{OK: true, Status: http.StatusOK, Message: message, Data: encode(data)}
}

// failure returns an error, whose data is null if it has no code.
func failure(status int, code, format string, args ...any) *result {
	r := &result{Status: status, Message: fmt.Sprintf(format, args...), code: code}
	if code != "" {
		r.Data = encode(object{"code": code})
	}
	return r
}

func unauthorized(why string) *result {
	return failure(http.StatusUnauthorized, "AUTHENTICATION_ERROR", "%s", why)
}

func insufficientFunds(format string, args ...any) *result {
	return failure(http.StatusBadRequest, "INSUFFICIENT_FUNDS", format, args...)
}

var (
	notFound      = failure(http.StatusNotFound, "", "Resource not found.")
	internalError = failure(http.StatusInternalServerError, "", "Internal server error.")

	// lateErrors are those that can follow a broadcast.
	lateErrors = map[faultKind]*result{
		failAfter:   internalError,
		refuseAfter: internalError, // unless the action has a 400 of its own
		unavailableAfter: failure(http.StatusServiceUnavailable, "RPC_CONNECTION_ERROR",
			"Failed to connect to Solana network. This is usually a temporary issue. Please retry your request."),
		rateLimitedAfter: failure(http.StatusTooManyRequests, "RATE_LIMIT_ERROR",
			"Rate limit exceeded. Please wait a moment and try again."),
		unauthorizedAfter: unauthorized("Invalid or expired token"),
	}
)

func (r *result) send(c *call) {
	if r.bare != nil {
		c.answer(r.Status, r.bare)
	} else {
		c.answer(r.Status, encode(r))
	}
}

// asDuplicate wraps r as Knot's documentation shows a repeat's reply.
func (r result) asDuplicate() *result {
	data := object{"cached": true, "originalResponse": r.Data}
	if r.code != "" {
		data["code"] = r.code
	}
	r.Data = encode(data)
	return &r
}

// number prints a float as JavaScript does.
func number(f float64) string { return string(encode(f)) }

func explorerURL(signature string) string { return "https://solscan.io/tx/" + signature }

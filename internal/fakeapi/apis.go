package fakeapi

import (
	"net/http"
	"time"
)

// Package recipes says which of these facts are documented. The rest, and most of the wording, is made up.

const day = 24 * time.Hour

func newAPI(url string, keyLife time.Duration, r rules) *API {
	return &API{URL: url, KeyLife: keyLife, rules: r, keys: map[string]*keyUse{}}
}

// StripeOrigin is the scheme and host of [Stripe]'s URL.
const StripeOrigin = "https://stripe.invalid"

// Stripe returns an API like Stripe's v1. It repeats a key's first answer, even a 400 or a 500.
func Stripe() *API {
	return newAPI(StripeOrigin+"/v1/payouts", day, rules{
		header:       "Idempotency-Key",
		keepsErrors:  true,
		marksReplays: true,
		created:      reply{status: http.StatusOK, body: `{"id":"$ID","object":"payout","status":"pending"}`},
		running:      reply{status: http.StatusConflict, body: `{"error":{"type":"idempotency_error","code":"idempotency_key_in_use","message":"The key is in use."}}`},
		changed:      &reply{status: http.StatusBadRequest, body: `{"error":{"type":"idempotency_error","message":"The key was used with other parameters."}}`},
	})
}

// UUIDInHeader returns an API like Coinbase's CDP. It takes only UUIDs, and keeps only successes.
func UUIDInHeader() *API {
	return newAPI("https://uuid.invalid/transfers", day, rules{
		header:   "X-Idempotency-Key",
		uuidOnly: true,
		created:  reply{status: http.StatusCreated, body: `{"id":"$ID"}`},
		running:  reply{status: http.StatusConflict, body: `{"errorType":"already_exists"}`},
		changed:  &reply{status: http.StatusUnprocessableEntity, body: `{"errorType":"idempotency_error"}`},
	})
}

// KeyInBody returns an API like PayPal's Payouts. It answers a duplicate with 400.
func KeyInBody() *API {
	return newAPI("https://body.invalid/v1/payments/payouts", 30*day, rules{
		field:   []string{"sender_batch_header", "sender_batch_id"},
		created: reply{status: http.StatusCreated, body: `{"id":"$ID"}`},
		running: reply{status: http.StatusConflict, body: `{"name":"CONFLICT"}`},
		duplicate: &reply{status: http.StatusBadRequest, body: `{"name":"USER_BUSINESS_ERROR","details":[{"field":"SENDER_BATCH_ID",` +
			`"issue":"Batch with given sender_batch_id already exists","link":[{"href":"https://body.invalid/v1/payments/payouts/$ID"}]}]}`},
	})
}

// DuplicateIs409 returns an API like GoCardless. It answers a duplicate with 409.
func DuplicateIs409() *API {
	return newAPI("https://conflict.invalid/payments", 30*day, rules{
		header:  "Idempotency-Key",
		created: reply{status: http.StatusCreated, body: `{"id":"$ID"}`},
		running: reply{status: http.StatusConflict, body: `{"error":{"type":"invalid_state"}}`},
		duplicate: &reply{status: http.StatusConflict,
			body: `{"error":{"type":"invalid_state","errors":[{"reason":"idempotent_creation_conflict","links":{"conflicting_resource_id":"$ID"}}]}}`},
	})
}

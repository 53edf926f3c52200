// Package recipes has the styles of docs/other-apis.md, so that they are compiled
// and tested. They are examples to copy, and no part of the API: none was run against a live API.
package recipes

import (
	"bytes"
	"net/http"
	"regexp"
	"time"

	"github.com/payonce/payonce"
)

// Stripe is for Stripe's v1 API.
var Stripe = payonce.Style{
	Header:         "Idempotency-Key",
	KeysPerAccount: true,
	Classify: func(status int, header http.Header, body []byte) payonce.Ending {
		switch {
		case status == http.StatusConflict:
			return payonce.EndingInProgress
		case status/100 == 2 && !bytes.Contains(body, []byte(`"id"`)) && !bytes.Contains(body, []byte(`"object"`)):
			return payonce.EndingUnanswered // Stripe did not write it.
		case status/100 == 2 && header.Get("Idempotent-Replayed") == "true":
			return payonce.EndingDuplicate
		case status/100 == 4 && bytes.Contains(body, []byte(`"idempotency_error"`)):
			return payonce.EndingUnanswered // The key ran with other parameters, and may have paid.
		case status == http.StatusBadRequest, status == http.StatusPaymentRequired:
			return payonce.EndingRefused // Stripe may keep this answer, so the next call needs a fresh key.
		}
		return ""
	},
}

// UUIDInHeader is for an API like Coinbase's CDP.
var UUIDInHeader = payonce.Style{
	Header:         "X-Idempotency-Key",
	UUID:           true,
	KeysPerAccount: true, // Each request has a newly signed token.
	Classify: func(status int, _ http.Header, body []byte) payonce.Ending {
		switch {
		case status == http.StatusConflict:
			return payonce.EndingInProgress
		case status == http.StatusUnprocessableEntity && bytes.Contains(body, []byte(`"idempotency_error"`)):
			return payonce.EndingUnanswered // The key ran with another body, and may have paid.
		case status == http.StatusBadRequest && interrupted.Match(body):
			return payonce.EndingUnanswered
		}
		return ""
	},
}

// interrupted matches the 400s for a request that was cut off, and so may have paid.
var interrupted = regexp.MustCompile(`"(timed_out|request_canceled|client_closed_request)"`)

// KeyInBody is for an API like PayPal's Payouts.
var KeyInBody = payonce.Style{
	Field:          "sender_batch_header.sender_batch_id",
	KeyLife:        30 * 24 * time.Hour,
	KeysPerAccount: true, // The access token is renewed.
	Classify: func(status int, _ http.Header, body []byte) payonce.Ending {
		if status == http.StatusBadRequest && bytes.Contains(body, []byte("sender_batch_id already exists")) {
			return payonce.EndingDuplicate
		}
		return ""
	},
}

// DuplicateIs409 is for an API like GoCardless.
var DuplicateIs409 = payonce.Style{
	Header: "Idempotency-Key",
	Classify: func(status int, _ http.Header, body []byte) payonce.Ending {
		if status == http.StatusConflict && bytes.Contains(body, []byte(`"idempotent_creation_conflict"`)) {
			return payonce.EndingDuplicate
		}
		return ""
	},
}

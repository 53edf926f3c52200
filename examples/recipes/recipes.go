// Package recipes has styles for other APIs. They are examples to copy, and no part of the API.
//
// None was run against a live API. Each is tested against a small fake of the behaviour that its comment
// describes. The providers' pages were mostly read in excerpts, some of them old, so check a
// recipe against the provider's current documentation and its test mode.
package recipes

import (
	"bytes"
	"net/http"
	"regexp"
	"time"

	"github.com/payonce/payonce"
)

// Stripe is for Stripe's v1 API.
//
// Stripe's documentation says that it keeps a key for 24 hours in each account, and repeats its first answer with the
// header Idempotent-Replayed, 400s and 500s included once work began. It keeps nothing for a request that fails
// validation. So after a refusal and a fresh key, the record's first key may be unused, and guards nothing if the journal
// is lost. A concurrent request gets 409, and changed parameters get an error, whose name is from stripe-go's source.
//
// A 500 leaves the outcome unknown, and Stripe advises against a new key after it. So a record
// that meets a 500 stays Unknown until a person looks it up in Stripe.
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

// UUIDInHeader is for an API like Coinbase's CDP, whose own cdp.NewClient takes no http.Client.
//
// Coinbase's documentation gives the header, UUIDs of version 4, 24 hours, a replay for a finished key, 409 for a
// concurrent one and 422 for a changed body. It lists the three interruptions under 400; that they may have paid is inferred.
// We found nothing on whether it keeps errors, or keys for each API key, so name the API key in Wallet. The fake keeps only successes.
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

// KeyInBody is for an API like PayPal's Payouts. Put record.SequenceID() in the field.
//
// PayPal's OpenAPI files give the field, 30 days, and an error that links to the original. The status and
// the wording are from other developers' reports. The fake's 409 for a concurrent request is a guess.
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
//
// GoCardless documents the header, the 409, and keeping the key after a 5xx. The reason's name, and the id beside it,
// are from its SDK's source. Only a third party gives the key's life, as 30 days, so the recipe keeps the default.
var DuplicateIs409 = payonce.Style{
	Header: "Idempotency-Key",
	Classify: func(status int, _ http.Header, body []byte) payonce.Ending {
		if status == http.StatusConflict && bytes.Contains(body, []byte(`"idempotent_creation_conflict"`)) {
			return payonce.EndingDuplicate
		}
		return ""
	},
}

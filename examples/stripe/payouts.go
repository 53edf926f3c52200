package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/stripe/stripe-go/v85"

	"github.com/payonce/payonce"
)

// payOut pays the row with the given id, at most once, however often it is called.
// A service would make the client once, and keep it.
func payOut(ctx context.Context, base http.RoundTripper, journal payonce.Journal, apiKey, id string) (*stripe.Payout, error) {
	once := &http.Client{Transport: &payonce.Transport{
		Base:    base, // or nil
		Style:   payonce.Style{Header: "Idempotency-Key", KeysPerAccount: true, Classify: classify},
		Journal: journal,
		Pays:    func(r *http.Request) bool { return r.Method == "POST" && r.URL.Path == "/v1/payouts" },
	}}
	config := &stripe.BackendConfig{HTTPClient: once, MaxNetworkRetries: stripe.Int64(0)}
	client := stripe.NewClient(apiKey, stripe.WithBackends(stripe.NewBackendsWithConfig(config)))

	ctx = payonce.WithRecord(ctx, payonce.Record{Kind: "payout", ID: id}) // your own row: it is paid at most once
	payout, err := client.V1Payouts.Create(ctx, &stripe.PayoutCreateParams{Amount: stripe.Int64(2550), Currency: stripe.String("usd")})
	return payout, err
}

// classify says what Stripe's replies mean, where the status alone does not.
func classify(status int, header http.Header, body []byte) payonce.Ending {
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
}

// describe says what a job should make of payOut's result.
func describe(payout *stripe.Payout, err error) string {
	refusal, refused := errors.AsType[*stripe.Error](err)
	e, ours := errors.AsType[*payonce.Error](err)
	switch {
	case err == nil:
		return "accepted as " + payout.ID
	case errors.Is(err, payonce.ErrDuplicate):
		return "accepted earlier"
	case refused: // The SDK is given a refusal only if nothing was paid.
		return fmt.Sprintf("not paid: %s", refusal.Code)
	case !ours:
		return "Unknown: call again later"
	case e.Retryable:
		return fmt.Sprintf("%v: call again later", e.Outcome)
	}
	return fmt.Sprintf("%v: a person must look", e.Outcome)
}

package acceptance

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/examples/recipes"
	"github.com/payonce/payonce/internal/fakeapi"
	"github.com/payonce/payonce/sandbox"
)

func bare(t *payonce.Transport) { t.Journal = nil }

func always(*http.Request) bool { return true }

// withAndWithoutItsJournal runs a test with a change that keeps a Transport's journal, and with one that removes it.
func withAndWithoutItsJournal(t *testing.T, test func(w *world, change func(*payonce.Transport))) {
	t.Run("journal", func(t *testing.T) { inWorld(t, func(w *world) { test(w, func(*payonce.Transport) {}) }) })
	t.Run("bare", func(t *testing.T) { inWorld(t, func(w *world) { test(w, bare) }) })
}

func (w *world) wantNonePaidAt(api *fakeapi.API) {
	w.Helper()
	if payments := api.Payments(); len(payments) != 0 {
		w.Fatalf("the ledger has %+v", payments)
	}
}

// replacingOnce passes every request on, and gives its own reply in place of the first.
func replacingOnce(base http.RoundTripper, reply cannedReply) baseFunc {
	replaced := false
	return func(req *http.Request) (*http.Response, error) {
		resp, err := base.RoundTrip(req)
		if replaced || req.Method != http.MethodPost || strings.Contains(req.URL.Host, "solana") {
			return resp, err
		}
		replaced = true
		return answering(reply).RoundTrip(req)
	}
}

func (w *world) payThrough(base http.RoundTripper, style payonce.Style, changes ...func(*payonce.Transport)) error {
	_, err := recipes.Pay(w.Context(), w.journalled(base, style, changes...), pipeURL, record("1"))
	return err
}

func TestAWriteWithARecordThatPaysMissesIsRefused(t *testing.T) {
	withAndWithoutItsJournal(t, func(w *world, change func(*payonce.Transport)) {
		api := fakeapi.Stripe()
		otherPath := func(t *payonce.Transport) {
			t.Pays = func(r *http.Request) bool { return r.URL.Path == "/v1/transfers" }
		}
		refused := func() {
			err := w.payAt(api, recipes.Stripe, change, otherPath)
			wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrInvalid)
			wantText(w, err, "This request was not sent", "money moved")
		}
		refused()
		w.wantNonePaidAt(api)
		w.must(w.payAt(api, recipes.Stripe, change))
		refused()
		w.wantPaidOnceAt(api)
	})
}

func TestATokenRequestAndWhatIgnoresPicksPass(t *testing.T) {
	withAndWithoutItsJournal(t, func(w *world, change func(*payonce.Transport)) {
		transport := w.journalled(answering(canned(200, "")), keepsItsKey, change)
		transport.Pays = func(*http.Request) bool { return false }
		transport.Ignores = func(r *http.Request) bool {
			body, _ := io.ReadAll(r.Body)
			return string(body) == "quote"
		}
		for body, passes := range map[string]bool{
			"grant_type=client_credentials&scope=all": true,
			`{"grant_type":"refresh_token"}`:          true,
			"quote":                                   true,
			"note=grant_type":                         false,
			`{"note":"x&grant_type=y"}`:               false,
			`{"metadata":{"grant_type":"research"}}`:  false,
		} {
			if _, err := sendBare(w, transport, recordWrite(w, record("1"), body)); (err == nil) != passes {
				w.Errorf("%s: got %v", body, err)
			}
		}
	})
}

func TestATokenRequestIsNeverTheRecordsPayment(t *testing.T) {
	inWorld(t, func(w *world) {
		api := fakeapi.Stripe()
		transport := w.journalled(answeringFirst(canned(200, `{"access_token":"s3cr3t"}`), api), keepsItsKey)
		for _, body := range []string{"grant_type=client_credentials", "grant_type=research&amount=5", "grant_type=research&amount=5"} {
			req := recordWrite(w, record("1"), body)
			req.Header.Del("Idempotency-Key")
			_, err := sendBare(w, transport, req)
			w.must(err)
		}
		w.wantNoEcho(nil)
		w.wantPaidOnceAt(api)
	})
}

func TestAReadThatPaysIsRefused(t *testing.T) {
	withAndWithoutItsJournal(t, func(w *world, change func(*payonce.Transport)) {
		api := fakeapi.Stripe()
		api.Script(fakeapi.LoseReply)
		transport := w.journalled(baseFunc(func(req *http.Request) (*http.Response, error) {
			req.Body = http.NoBody
			req.Header.Del("Idempotency-Key")
			return api.RoundTrip(req)
		}), keepsItsKey, change)
		transport.Pays = always
		get := func() error {
			_, err := sendBare(w, transport, bareRequest(payonce.WithRecord(w.Context(), record("1")), http.MethodGet, nil))
			return err
		}
		wantError(w, get(), payonce.Unknown, notRetryable, payonce.ErrInvalid)
		w.wantNonePaidAt(api)
		transport.Ignores = always
		w.must(get())
	})
}

// keyedBy is an API that keeps keys apart for each value of a header.
func keyedBy(header string, api *fakeapi.API) baseFunc {
	return func(req *http.Request) (*http.Response, error) {
		req = req.Clone(req.Context())
		req.Header.Set("Idempotency-Key", req.Header.Get(header)+req.Header.Get("Idempotency-Key"))
		return api.RoundTrip(req)
	}
}

func (w *world) postAs(transport http.RoundTripper, header, value string) error {
	req := recordWrite(w, record("1"), pipeBody)
	req.Header.Set(header, value)
	req.Header.Set("X-Request-Id", payonce.RandomKey("trace"))
	_, err := sendBare(w, transport, req)
	return err
}

func TestARecordInDoubtIsSentOnlyAsItWasFirstSent(t *testing.T) {
	perAccount := payonce.Style{Header: "Idempotency-Key", KeysPerAccount: true}
	for _, test := range []struct {
		header string
		style  payonce.Style
		names  string
	}{
		{"Authorization", keepsItsKey, "Style.KeysPerAccount"},
		{"X-Api-Key", keepsItsKey, "Style.KeysPerAccount"},
		{"Stripe-Account", keepsItsKey, "account headers"},
		{"Stripe-Account", perAccount, "account headers"},
		{"Stripe-Context", perAccount, "account headers"},
	} {
		inWorld(t, func(w *world) {
			api := fakeapi.Stripe()
			api.Script(fakeapi.LoseReply)
			transport := w.journalled(keyedBy(test.header, api), test.style, sendOnce)
			wantError(w, w.postAs(transport, test.header, "s3cret-1"), payonce.Unknown, retryable)
			if data := w.storedData(); bytes.Contains(data, []byte("s3cret")) || !bytes.HasPrefix(data, []byte(`{"format":3,`)) {
				w.Errorf("the entry is %s", data)
			}
			for _, other := range []string{"s3cret-2", ""} {
				err := w.postAs(transport, test.header, other)
				wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrConflict)
				wantText(w, err, test.names, "s3cret")
			}
			w.must(w.postAs(transport, test.header, "s3cret-1"))
			w.must(w.postAs(transport, test.header, "s3cret-2")) // It is settled.
			w.wantPaidOnceAt(api)
		})
	}
}

func TestCredentialsMayChangeWhereNoDoubtHasThem(t *testing.T) {
	for name, fault := range map[string]fakeapi.Fault{"a refusal": fakeapi.RateLimited, "an entry with no digest": fakeapi.LoseReply} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				api := fakeapi.Stripe()
				api.Script(fault)
				transport := w.journalled(api, keepsItsKey, sendOnce)
				_ = w.postAs(transport, "Authorization", "old")
				w.editEntry(func(fields map[string]json.RawMessage) { delete(fields, "sender") })
				w.must(w.postAs(transport, "Authorization", "new"))
				w.wantPaidOnceAt(api)
			})
		})
	}
}

func TestA408OrA499IsDoubtForEveryClient(t *testing.T) {
	refusedIf4xx := payonce.Style{Header: "Idempotency-Key", Classify: func(status int, _ http.Header, _ []byte) payonce.Ending {
		return map[bool]payonce.Ending{true: payonce.EndingRefused}[status/100 == 4]
	}}
	for _, status := range []int{408, 499} {
		proxy := canned(status, `{"message":"timed out"}`)
		inWorld(t, func(w *world) {
			api := fakeapi.Stripe()
			base := replacingOnce(api, proxy)
			wantError(w, w.payThrough(base, refusedIf4xx), payonce.Unknown, retryable)
			wantStrings(w, "keys", api.Sent(), "payout-1")
			w.must(w.payThrough(base, refusedIf4xx))
			w.wantPaidOnceAt(api)
		})
		inWorld(t, func(w *world) {
			base := replacingOnce(w.box, proxy)
			knot := w.trusting(func(cfg *payonce.KnotConfig) { cfg.HTTPTransport = base })
			_, err := knot.Transfer(w.Context(), payout("1"))
			wantError(w, err, payonce.Unknown, retryable)
			_, err = knot.Transfer(w.Context(), payout("1"))
			w.must(err)
			w.wantPaid(1)
		}, sandbox.KnotKeepsItsWord())
		inWorld(t, func(w *world) {
			base := replacingOnce(w.box, proxy)
			_, err := w.checked(func(cfg *payonce.KnotConfig) { cfg.HTTPTransport = base }).Transfer(w.Context(), payout("1"))
			w.must(err)
			w.wantPaid(1)
		})
		inWorld(t, func(w *world) {
			base := replacingOnce(w.box, proxy)
			_, err := w.finrock(func(cfg *payonce.FinrockConfig) { cfg.HTTPTransport = base }).CreateTransaction(w.Context(), withdrawal("1"))
			wantError(w, err, payonce.Unknown, retryable)
			w.wantPaid(1)
		})
	}
}

// answeringFirst gives its own reply to the first request, which it does not pass on.
func answeringFirst(reply cannedReply, base http.RoundTripper) baseFunc {
	var next http.RoundTripper = answering(reply)
	return func(req *http.Request) (*http.Response, error) {
		defer func() { next = base }()
		return next.RoundTrip(req)
	}
}

func TestA200ThatTheAPIDidNotWriteIsDoubt(t *testing.T) {
	for name, test := range map[string]struct {
		reply cannedReply
		style payonce.Style
	}{
		"a page":                       {canned(200, "\ufeff\n<!DOCTYPE html><title>Sign in</title>"), keepsItsKey},
		"a page by its label":          {canned(200, "Back soon", "Content-Type", "text/html; charset=utf-8"), keepsItsKey},
		"a page that is refused":       {canned(200, "<html>"), payonce.Style{Header: "Idempotency-Key", Classify: saying(payonce.EndingRefused, 200)}},
		"one that Classify cannot see": {canned(200, "?", "Content-Encoding", "br"), recipes.Stripe},
		"nothing, at Stripe":           {canned(200, ""), recipes.Stripe},
		"{}, at Stripe":                {canned(200, "{}"), recipes.Stripe},
	} {
		t.Run(name, func(t *testing.T) {
			withAndWithoutItsJournal(t, func(w *world, change func(*payonce.Transport)) {
				api := fakeapi.Stripe()
				base := answeringFirst(test.reply, api)
				wantError(w, w.payThrough(base, test.style, change, sendOnce), payonce.Unknown, retryable)
				w.must(w.payThrough(base, keepsItsKey, change))
				w.wantPaidOnceAt(api)
			})
		})
	}
}

func TestA2xxThatIsNoWebPageIsAccepted(t *testing.T) {
	for _, reply := range []cannedReply{
		canned(204, ""), canned(200, "", "Content-Type", "text/html"), canned(200, "OK"),
		canned(200, `["po_1"]`, "Content-Type", "text/html"), canned(200, `<?xml version="1.0"?><payout/>`),
	} {
		withAndWithoutItsJournal(t, func(w *world, change func(*payonce.Transport)) {
			_, err := w.post(w.journalled(answering(reply), keepsItsKey, change))
			w.must(err)
		})
	}
}

func TestA2xxThatClassifyRefusesIsAnError(t *testing.T) {
	withAndWithoutItsJournal(t, func(w *world, change func(*payonce.Transport)) {
		style := payonce.Style{Header: "Idempotency-Key", Classify: saying(payonce.EndingRefused, 202)}
		api := fakeapi.Stripe()
		base := answeringFirst(canned(202, `{"ok":false}`), api)
		if e := wantError(w, w.payThrough(base, style, change), payonce.NotExecuted, notRetryable, payonce.ErrRejected); string(e.Body) != `{"ok":false}` {
			w.Errorf("the body is %q", e.Body)
		}
		w.must(w.payThrough(base, style, change))
		w.wantPaidOnceAt(api)
	})
}

func TestAReplayIsTheRecordsOwnOnlyAfterDoubt(t *testing.T) {
	inWorld(t, func(w *world) {
		api := fakeapi.Stripe()
		api.Script(fakeapi.LoseReply)
		for range 2 { // The API replays it, and then the journal does.
			if id, err := recipes.Pay(w.Context(), w.journalled(api, recipes.Stripe), api.URL, record("1")); id != "po_1" {
				w.Fatalf("got %q and %v", id, err)
			}
		}
		w.must(w.payAt(api, recipes.Stripe, bare))

		w.journal.Journal = payonce.NewMemoryJournal()
		for range 2 {
			wantError(w, w.payAt(api, recipes.Stripe), payonce.Unknown, notRetryable)
		}
		if !w.entry("1").NeedsPerson {
			w.Errorf("%+v", w.entry("1"))
		}
		w.wantPaidOnceAt(api)
	})
}

func TestA400ForAnInterruptedRequestIsDoubt(t *testing.T) {
	for _, kind := range []string{"timed_out", "request_canceled", "client_closed_request"} {
		inWorld(t, func(w *world) {
			api := fakeapi.UUIDInHeader()
			err := w.payThrough(replacingOnce(api, canned(400, `{"errorType":"`+kind+`"}`)), recipes.UUIDInHeader)
			if !errors.Is(err, payonce.ErrOutcomeUnknown) {
				w.Errorf("%s: %v", kind, err)
			}
			w.must(w.payThrough(api, recipes.UUIDInHeader))
			w.wantPaidOnceAt(api)
		})
	}
}

func TestTheJournalKeepsNoSecretOfAReply(t *testing.T) {
	const path = "/hooks/s3cr3t-0123456789/transfers"
	duplicate := payonce.Style{Header: "Idempotency-Key", Classify: saying(payonce.EndingDuplicate, 409)}
	for name, replies := range map[string][]cannedReply{
		"its own headers": {canned(200, "{}", "X-Auth-Token", "s3cr3t-new", "Session-Id", "s3cr3t", "Idempotency-Key", "payout-1")},
		"the path":        {canned(404, `{"code":"transfers_off","message":"no route for `+path+`"}`)},
		"a part of it":    {canned(403, `{"code":"transfers_off","message":"s3cr3t-0123456789 is revoked"}`)},
		"a duplicate":     {canned(500, ""), canned(409, "see "+path+"/po_1", "Location", path)},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				req := recordWrite(w, record("1"), pipeBody)
				req.URL.Path = path
				_, err := sendBare(w, w.journalled(answering(replies...), duplicate), req)
				var stored struct{ Response struct{ Header []byte } }
				w.must(json.Unmarshal(w.storedData(), &stored))
				if header := string(stored.Response.Header); strings.Contains(header, "s3cr3t") || name == "its own headers" && !strings.Contains(header, "payout-1") {
					w.Errorf("the stored header is %q", header)
				}
				e, _ := errors.AsType[*payonce.Error](err) // The client's own error has the URL.
				if w.wantNoEcho(errorOrNil(e)); len(replies) == 1 && replies[0].status != 200 && !strings.Contains(w.entry("1").Note, "transfers_off") {
					w.Errorf("the code is garbled in %q", w.entry("1").Note)
				}
			})
		})
	}
}

func errorOrNil(e *payonce.Error) error {
	if e == nil {
		return nil
	}
	return e
}

func TestATransportLogsItsPayments(t *testing.T) {
	withAndWithoutItsJournal(t, func(w *world, change func(*payonce.Transport)) {
		var out bytes.Buffer
		api := answering(canned(200, "a read"), canned(400, ""), canned(500, ""), canned(409, "po_1"))
		style := payonce.Style{Header: "Idempotency-Key", Classify: saying(payonce.EndingDuplicate, 409)}
		transport := w.journalled(api, style, change)
		transport.Logger = slog.New(slog.NewJSONHandler(&out, nil))
		_, _ = sendBare(w, transport, bareRequest(w.Context(), http.MethodGet, nil))
		_, _ = w.post(transport)
		_, _ = w.post(transport)

		var got []string
		for line := range bytes.Lines(out.Bytes()) {
			var l struct{ Level, Record, Provider, Ending, Outcome string }
			w.must(json.Unmarshal(line, &l))
			got = append(got, fmt.Sprintf("%s %s %s %s", l.Level, l.Record, l.Provider, l.Ending+l.Outcome))
		}
		wantStrings(w, "lines", got,
			"WARN payout-1 HTTP refused", "ERROR payout-1 HTTP NotExecuted",
			"WARN payout-1 HTTP server_error", "WARN payout-1 HTTP duplicate", "INFO payout-1 HTTP Succeeded")
	})
}

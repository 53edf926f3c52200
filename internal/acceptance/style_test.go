package acceptance

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/examples/recipes"
	"github.com/payonce/payonce/sandbox"
)

var keepsItsKey = payonce.Style{Header: "Idempotency-Key"}

// saying returns a Classify that gives one ending to every reply with a status.
func saying(ending payonce.Ending, status int) func(int, http.Header, []byte) payonce.Ending {
	return func(got int, _ http.Header, _ []byte) payonce.Ending {
		if got == status {
			return ending
		}
		return ""
	}
}

func recordWrite(t testing.TB, r payonce.Record, body string) *http.Request {
	return bareRequest(payonce.WithRecord(t.Context(), r), "POST", strings.NewReader(body))
}

// The values were worked out apart from the code. Changing one would pay people twice.
func TestUUIDsAreFrozen(t *testing.T) {
	for r, want := range map[payonce.Record]string{
		{Kind: "payout", ID: "10482"}: "c38f4d27-ced3-4337-bcb9-877ea2ddb90e",
		{ID: "payout-10482"}:          "c38f4d27-ced3-4337-bcb9-877ea2ddb90e",
		{Kind: "payout", ID: "café"}:  "c15e11e9-2fd6-42c9-8496-f9cc970ff910",
	} {
		if got := r.UUID(); got != want || uuid.MustParse(got).Version() != 4 || uuid.MustParse(got).Variant() != uuid.RFC4122 {
			t.Errorf("%v: got %s, want %s", r, got, want)
		}
	}
	synctest.Test(t, func(t *testing.T) {
		api := answering(canned(500, "{}"), canned(200, "{}"))
		style := payonce.Style{Header: "Idempotency-Key", UUID: true, FreshKeyOn5xx: true}
		_, err := sendBare(t, &payonce.Transport{Base: api, Style: style, Journal: payonce.NewMemoryJournal(), Pays: recipes.IsPost}, recordWrite(t, record("10482"), "{}"))
		if err != nil {
			t.Fatal(err)
		}
		wantStrings(t, "keys", api.keys, "c38f4d27-ced3-4337-bcb9-877ea2ddb90e", "712217c3-4908-4519-a1c2-18c78ebd2d20")
	})
}

func TestAContradictoryStyleNamesItsFields(t *testing.T) {
	for _, test := range []struct {
		style payonce.Style
		names string
	}{
		{payonce.Style{Header: "K", Field: "k"}, "Header Field"},
		{payonce.Style{Field: "k", FreshKeyOn5xx: true}, "FreshKeyOn5xx Field"},
		{payonce.Style{FreshKeyOn5xx: true}, "FreshKeyOn5xx Header"},
		{payonce.Style{UUID: true}, "UUID Header Field"},
		{payonce.Style{KeyLife: time.Hour}, "KeyLife Header Field"},
		{payonce.Style{Header: "K", KeyLife: -1}, "KeyLife"},
		{payonce.Style{Header: "Idempotency-Key:"}, "Header"},
		{payonce.Style{Header: "Idempotency Key"}, "Header"},
		{payonce.Style{Header: "K\r\nX"}, "Header"},
		{payonce.Style{Header: "authorization"}, "Header"},
		{payonce.Style{Header: "Host"}, "Header"},
		{payonce.Style{Header: strings.Repeat("k", 201)}, "Header"},
		{payonce.Style{Field: "a..b"}, "Field"},
		{payonce.Style{Field: "$.id"}, "Field"},
		{payonce.Style{Field: "items[0].id"}, "Field"},
		{payonce.Style{Field: "id "}, "Field"},
	} {
		api := answering(canned(200, "{}"))
		_, err := sendBare(t, &payonce.Transport{Base: api, Style: test.style}, bareWrite(t.Context()))
		wantError(t, err, payonce.NotExecuted, notRetryable, payonce.ErrInvalid)
		for name := range strings.FieldsSeq(test.names) {
			if !strings.Contains(err.Error(), name) || len(api.keys) > 0 {
				t.Errorf("%+v: after %d sends, want %s in: %v", test.style, len(api.keys), name, err)
			}
		}
	}
}

func TestTheTypedClientsKeepTheirOwnStyles(t *testing.T) {
	knotStyle, finrockStyle := payonce.KnotStyle, payonce.FinrockStyle
	defer func() { payonce.KnotStyle, payonce.FinrockStyle = knotStyle, finrockStyle }()
	payonce.KnotStyle, payonce.FinrockStyle = payonce.Style{}, payonce.Style{}
	inWorld(t, func(w *world) {
		w.box.Knot.Script(sandbox.FailBeforePaying, sandbox.LoseReply)
		_, err := w.trusting().Transfer(w.Context(), payout("1"))
		w.must(err)
		w.box.Finrock.Script(sandbox.LoseReply)
		_, err = w.finrock().CreateTransaction(w.Context(), withdrawal("2"))
		w.must(err)
		w.wantPaid(2)
	}, sandbox.KnotKeepsItsWord())
}

func TestAnyHeaderKeepsItsKeyAfterA5xx(t *testing.T) {
	overBothProtocols(t, func(p *pipeAPI) {
		transport := p.transport(payonce.Style{Header: "x-payout-idempotency"}, payonce.RetryPolicy{})
		p.script(stepJSON(500), stepJSON(503), stepAbort, stepOK)
		p.wantStatus(transport, bareWrite(p.Context()), 200)
		requests := p.wantRequests(4)
		key := requests[0].header.Get("X-Payout-Idempotency")
		for _, r := range requests {
			if uuid.Validate(key) != nil || r.header.Get("X-Payout-Idempotency") != key || r.body != pipeBody {
				p.Fatalf("the first key is %q, and a request is %+v", key, r)
			}
		}

		p.script(stepJSON(500), stepJSON(400))
		_, err := sendBare(p, transport, bareWrite(p.Context()))
		wantError(p, err, payonce.Unknown, notRetryable, payonce.ErrRejected)
		p.wantRequests(2)
	})
}

func TestANestedFieldMakesAWriteRepeatable(t *testing.T) {
	for body, sends := range map[string]int{
		`{"batch":{"id":"a"}}`: 2, `{"batch":{"ID":"a"}}`: 1, `{"batch":{"id":7}}`: 1, `{"batch":"a"}`: 1, `{"batch.id":"a"}`: 1, `id=a`: 1,
	} {
		synctest.Test(t, func(t *testing.T) {
			api := answering(canned(500, "{}"), canned(200, "{}"))
			_, _ = sendBare(t, &payonce.Transport{Base: api, Style: payonce.Style{Field: "batch.id"}}, bareRequest(t.Context(), "POST", strings.NewReader(body)))
			if len(api.keys) != sends {
				t.Errorf("%s was sent %d times, want %d", body, len(api.keys), sends)
			}
		})
	}
}

func TestARecordsKeyReplacesAnyOther(t *testing.T) {
	r := record("1")
	overBothProtocols(t, func(p *pipeAPI) {
		for _, header := range []http.Header{
			{}, {"Idempotency-Key": {"random"}}, {"idempotency-key": {"random"}}, {"Idempotency-Key": {"payout-1", "random"}, "IDEMPOTENCY-KEY": {"x"}},
		} {
			for want, isUUID := range map[string]bool{"payout-1": false, r.UUID(): true} {
				p.script(stepAbort, stepOK)
				req := recordWrite(p, r, pipeBody)
				req.Header = header.Clone()
				transport := &payonce.Transport{Base: p.base, Style: payonce.Style{Header: "Idempotency-Key", UUID: isUUID}, Pays: recipes.IsPost}
				reply := p.wantStatus(transport, req, 200)
				for _, sent := range p.wantRequests(2) {
					wantStrings(p, "keys", sent.header.Values("Idempotency-Key"), want)
				}
				if reply.request.Header.Get("Idempotency-Key") != want || fmt.Sprint(req.Header) != fmt.Sprint(header) {
					p.Fatalf("the response's request has %v, and the caller's now has %v", reply.request.Header, req.Header)
				}
			}
		}
	})
}

func TestAFieldMustHoldTheRecordsKey(t *testing.T) {
	r, ownUUID := record("1"), payonce.Record{ID: "5b0c1f6e-0d5c-4a57-9f0b-2f3a4b5c6d7e"}
	for _, test := range []struct {
		record      payonce.Record
		value       string
		isUUID, fit bool
	}{
		{r, `"payout-1"`, false, true},
		{r, `"` + r.UUID() + `"`, false, true},
		{r, `"` + r.UUID() + `"`, true, true},
		{ownUUID, `"` + ownUUID.ID + `"`, true, true},
		{r, `"payout-1"`, true, false},
		{r, `"private-2"`, false, false},
		{r, `" payout-1"`, false, false},
		{r, `null`, false, false},
		{r, `"payout-1`, false, false},
	} {
		var sent string
		base := baseFunc(func(req *http.Request) (*http.Response, error) {
			data, err := io.ReadAll(req.Body)
			sent = string(data)
			return &http.Response{StatusCode: 200}, err
		})
		body := `{ "batch": {"id":  ` + test.value + `} }`
		transport := &payonce.Transport{Base: base, Style: payonce.Style{Field: "batch.id", UUID: test.isUUID}, Pays: recipes.IsPost}
		_, err := sendBare(t, transport, recordWrite(t, test.record, body))
		if test.fit {
			if err != nil || sent != body {
				t.Errorf("%s was sent as %s: %v", body, sent, err)
			}
			continue
		}
		wantError(t, err, payonce.NotExecuted, notRetryable, payonce.ErrInvalid)
		if sent != "" || !strings.Contains(err.Error(), "batch.id") || strings.Contains(err.Error(), "private") {
			t.Errorf("%q was sent: %v", sent, err)
		}
	}
}

func TestARecordThatCannotBeKeptSafeIsRefused(t *testing.T) {
	journal := payonce.NewMemoryJournal()
	for _, test := range []struct {
		names     string
		transport payonce.Transport
		record    *payonce.Record
	}{
		{"Pays", payonce.Transport{Style: keepsItsKey, Journal: journal}, nil},
		{"Pays", payonce.Transport{Style: keepsItsKey, Journal: journal}, new(record("1"))},
		{"Pays", payonce.Transport{Style: keepsItsKey}, new(record("1"))},
		{"WithRecord", payonce.Transport{Style: keepsItsKey, Pays: recipes.IsPost}, nil},
		{"WithRecord", payonce.Transport{Style: keepsItsKey, Pays: recipes.IsPost, Journal: journal}, nil},
		{"FreshKeyOn5xx", payonce.Transport{Style: payonce.KnotStyle, Pays: recipes.IsPost}, new(record("1"))},
		{"Journal", payonce.Transport{Pays: recipes.IsPost}, new(record("1"))},
		{"Record.ID", payonce.Transport{Style: keepsItsKey, Pays: recipes.IsPost}, new(record(""))},
		{"Record.ID", payonce.Transport{Style: keepsItsKey, Pays: recipes.IsPost, Journal: journal}, new(record("1~2"))},
		{"Wallet", payonce.Transport{Style: keepsItsKey, Pays: recipes.IsPost, Journal: journal, Wallet: "a\x1bb"}, new(record("1"))},
		{"UUID", payonce.Transport{Style: payonce.Style{Header: "Idempotency-Key", UUID: true}}, nil},
	} {
		api := answering(canned(200, "{}"))
		test.transport.Base = api
		req := bareWrite(t.Context())
		if test.record != nil {
			req = recordWrite(t, *test.record, pipeBody)
		}
		_, err := sendBare(t, &test.transport, req)
		wantError(t, err, payonce.NotExecuted, notRetryable, payonce.ErrInvalid)
		if !strings.Contains(err.Error(), test.names) || len(api.keys) > 0 {
			t.Errorf("after %d sends, want %s in: %v", len(api.keys), test.names, err)
		}
	}
	for entry, err := range payonce.List(t.Context(), journal, payonce.Filter{}) {
		t.Errorf("the journal has %+v (%v)", entry, err)
	}
}

func TestOnlyTheWriteThatPaysTakesTheRecord(t *testing.T) {
	journal := payonce.NewMemoryJournal()
	api := answering(canned(200, "token"), canned(200, "balance"), canned(200, "paid"), canned(200, "token"))
	transport := &payonce.Transport{Base: api, Style: keepsItsKey, Journal: journal, Pays: func(req *http.Request) bool {
		body, err := io.ReadAll(req.Body)
		return err == nil && string(body) == "pay"
	}}
	transport.Ignores = func(*http.Request) bool { return true } // It is not asked about the write that pays.
	var got []string
	for _, step := range [][2]string{{"POST", "login"}, {"GET", "pay"}, {"POST", "pay"}, {"POST", "login"}, {"POST", "pay"}} {
		reply, err := sendBare(t, transport, bareRequest(payonce.WithRecord(t.Context(), record("1")), step[0], strings.NewReader(step[1])))
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, reply.body)
	}
	wantStrings(t, "replies", got, "token", "balance", "paid", "token", "paid")
	wantStrings(t, "keys", api.keys, "k", "k", "payout-1", "k")
}

func TestClassify(t *testing.T) {
	const response = payonce.Outcome(99)
	cut := cannedReply{status: 400, header: http.Header{}, cut: true}
	for name, test := range map[string]struct {
		said    payonce.Ending // of the last of these replies, after which comes a 201
		replies []cannedReply
		want    payonce.Outcome
		sends   int
	}{
		"nothing":                       {"", []cannedReply{canned(400, "")}, response, 1},
		"a duplicate":                   {payonce.EndingDuplicate, []cannedReply{canned(400, "po_7")}, payonce.Succeeded, 1},
		"a duplicate in doubt":          {payonce.EndingDuplicate, []cannedReply{canned(500, ""), canned(409, "po_7")}, payonce.Succeeded, 2},
		"a duplicate as a redirect":     {payonce.EndingDuplicate, []cannedReply{canned(303, "po_7")}, payonce.Succeeded, 1},
		"in progress":                   {payonce.EndingInProgress, []cannedReply{canned(422, "")}, response, 2},
		"a 200 that proves nothing":     {payonce.EndingUnanswered, []cannedReply{canned(200, "")}, response, 2},
		"a 200 that is a refusal":       {payonce.EndingRefused, []cannedReply{canned(200, "")}, payonce.NotExecuted, 1},
		"a 503 that is a refusal":       {payonce.EndingRefused, []cannedReply{canned(503, "")}, response, 1},
		"a refusal in doubt":            {payonce.EndingRefused, []cannedReply{canned(500, ""), canned(400, "")}, payonce.Unknown, 2},
		"a 4xx in doubt is not retried": {payonce.EndingUnanswered, []cannedReply{canned(400, "")}, payonce.Unknown, 1},
		"nor is one called a 5xx":       {payonce.EndingServerError, []cannedReply{canned(429, "")}, payonce.Unknown, 1},
		"a reply was sent":              {payonce.EndingNotSent, []cannedReply{canned(400, "")}, payonce.Unknown, 1},
		"an unknown word":               {"fine", []cannedReply{canned(400, "")}, payonce.Unknown, 1},
		"a redirect is never returned":  {payonce.EndingRefused, []cannedReply{canned(302, "", "Location", "/")}, payonce.Unknown, 1},
		"a cut reply is not asked":      {payonce.EndingDuplicate, []cannedReply{cut}, payonce.Unknown, 1},
		"an unreadable one is doubt":    {payonce.EndingDuplicate, []cannedReply{canned(400, "?", "Content-Encoding", "br")}, payonce.Unknown, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				api := answering(append(test.replies, canned(201, ""))...)
				style := payonce.Style{Header: "Idempotency-Key", Classify: saying(test.said, test.replies[len(test.replies)-1].status)}
				_, err := sendBare(t, &payonce.Transport{Base: api, Style: style}, bareWrite(t.Context()))
				got := response
				if err != nil {
					got = recipes.Outcome(err)
				}
				if got != test.want || errors.Is(err, payonce.ErrDuplicate) != (got == payonce.Succeeded) {
					t.Fatalf("got %v, want %v", err, test.want)
				}
				wantStrings(t, "keys", api.keys, strings.Fields(strings.Repeat("k ", test.sends))...)
				if got == payonce.Succeeded {
					e := wantError(t, err, payonce.Succeeded, notRetryable)
					if string(e.Body) != "po_7" || errors.Is(err, payonce.ErrRejected) {
						t.Errorf("the body is %q in: %v", e.Body, err)
					}
				}
			})
		})
	}
}

func TestClassifyIsNotAskedAboutReads(t *testing.T) {
	style := payonce.Style{Classify: saying(payonce.EndingDuplicate, 400)}
	reply, err := sendBare(t, &payonce.Transport{Base: answering(canned(400, "")), Style: style}, bareRequest(t.Context(), "GET", nil))
	if err != nil || reply.status != 400 {
		t.Fatalf("got %+v and %v", reply, err)
	}
}

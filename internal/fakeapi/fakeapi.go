// Package fakeapi has small fakes of what other payout APIs promise about a
// repeated write. Each is an http.RoundTripper that works in memory, meets
// scripted faults, and keeps a ledger. Like the sandbox, it shares no code with the client.
package fakeapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing/iotest"
	"time"
)

// A Fault is what goes wrong with one request.
type Fault string

// The faults. Those of the payment itself do not affect a key that already has an answer.
const (
	None             Fault = ""
	LoseRequest      Fault = "the request is lost"
	LoseReply        Fault = "the reply is lost"
	CutReply         Fault = "the reply is cut"
	Hang             Fault = "the reply never comes"
	BadGateway       Fault = "a gateway replaces the reply with 502"
	Delayed          Fault = "the request arrives late, and its connection is reset"
	RateLimited      Fault = "429 before the key is read"
	Slow             Fault = "the payment is slow"
	Refuse           Fault = "400 for lack of funds"
	FailBeforePaying Fault = "500 before paying"
	FailAfterPaying  Fault = "500 after paying"
)

// Faults lists every fault.
var Faults = []Fault{LoseRequest, LoseReply, CutReply, Hang, BadGateway, Delayed, RateLimited, Slow, Refuse, FailBeforePaying, FailAfterPaying}

const (
	delay    = 20 * time.Second
	slowTime = 100 * time.Second
)

// A Payment is a line of the ledger.
type Payment struct {
	ID   string // as the reply gives it
	Key  string
	Body string // of the request
	Time time.Time
}

// An API is one fake. Its methods may be called concurrently.
type API struct {
	// URL is where payouts are sent. Its host does not exist.
	URL string
	// KeyLife is how long a key is remembered. It may be changed before the first request.
	KeyLife time.Duration
	rules

	mu       sync.Mutex
	script   []Fault
	keys     map[string]*keyUse
	sent     []string
	payments []Payment
}

// rules are how an API differs from the others.
type rules struct {
	header       string   // carries the key, or else
	field        []string // is its place in the body
	uuidOnly     bool
	marksReplays bool // a repeated answer has the header Idempotent-Replayed
	keepsErrors  bool // a 400 or a 500 is the key's answer, and does not free it

	created   reply  // $ID stands for the payment's id, here and in duplicate
	running   reply  // answers a key whose first request has not ended
	duplicate *reply // answers a key that has paid; nil repeats the first answer
	changed   *reply // answers a key that comes with another body; nil does not compare them
}

type reply struct {
	status int
	body   string
	marked bool // as a replay
}

func (r reply) naming(id string) reply {
	return reply{status: r.status, body: strings.ReplaceAll(r.body, "$ID", id)}
}

// A keyUse is what the API remembers of a key.
type keyUse struct {
	since   time.Time
	body    string
	answer  *reply // nil while the first request runs
	payment string
}

// Script sets the faults of the next requests, in order, after those that are still due.
func (a *API) Script(faults ...Fault) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.script = append(a.script, faults...)
}

// Payments returns the ledger.
func (a *API) Payments() []Payment {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.payments)
}

// Sent returns the key of each request so far, lost ones included.
func (a *API) Sent() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.sent)
}

var errReset = errors.New("connection reset by peer")

// RoundTrip takes any request for a payout, with the next fault of the script.
func (a *API) RoundTrip(req *http.Request) (*http.Response, error) {
	a.mu.Lock()
	fault := None
	if len(a.script) > 0 {
		fault = a.script[0]
		a.script = a.script[1:]
	}
	a.mu.Unlock()
	return a.Send(req, fault)
}

// Send is RoundTrip with the given fault.
func (a *API) Send(req *http.Request, fault Fault) (*http.Response, error) {
	defer req.Body.Close()
	data, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, err
	}
	body := string(data)
	key := a.keyOf(req.Header, data)
	a.mu.Lock()
	a.sent = append(a.sent, key)
	a.mu.Unlock()

	switch fault {
	case LoseRequest:
		return nil, errReset
	case Delayed:
		time.AfterFunc(delay, func() { a.serve(key, body, None) })
		return nil, errReset
	case RateLimited:
		return respond(req, reply{status: http.StatusTooManyRequests, body: `{"error":{"type":"invalid_request_error","code":"rate_limit","message":"Too many requests."}}`}), nil
	}
	answer := a.serve(key, body, fault)
	if fault == Hang {
		answer = nil
	}
	select {
	case r := <-answer:
		return deliver(req, r, fault)
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
}

func deliver(req *http.Request, r reply, fault Fault) (*http.Response, error) {
	switch fault {
	case LoseReply:
		return nil, errReset
	case BadGateway:
		return respond(req, reply{status: http.StatusBadGateway, body: "<html>Bad Gateway</html>"}), nil
	case CutReply:
		resp := respond(req, r)
		resp.Body = io.NopCloser(io.MultiReader(strings.NewReader(r.body[:len(r.body)/2]), iotest.ErrReader(io.ErrUnexpectedEOF)))
		return resp, nil
	}
	return respond(req, r), nil
}

func respond(req *http.Request, r reply) *http.Response {
	header := http.Header{"Content-Type": {"application/json"}}
	if r.marked {
		header.Set("Idempotent-Replayed", "true")
	}
	return &http.Response{
		Status:        fmt.Sprint(r.status, " ", http.StatusText(r.status)),
		StatusCode:    r.status,
		Header:        header,
		Body:          io.NopCloser(strings.NewReader(r.body)),
		ContentLength: int64(len(r.body)),
		Request:       req,
	}
}

func (r *rules) keyOf(header http.Header, body []byte) (key string) {
	if r.header != "" {
		return header.Get(r.header)
	}
	for _, name := range r.field {
		var object map[string]json.RawMessage
		_ = json.Unmarshal(body, &object) // Any other body has no key.
		body = object[name]
	}
	_ = json.Unmarshal(body, &key)
	return key
}

var uuidV4 = regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`)

// serve answers a request that has arrived, from what it remembers of the key or else by running it.
func (a *API) serve(key, body string, fault Fault) <-chan reply {
	a.mu.Lock()
	defer a.mu.Unlock()
	answer := make(chan reply, 1)
	switch use := a.keys[key]; {
	case a.uuidOnly && !uuidV4.MatchString(key):
		answer <- reply{status: http.StatusBadRequest, body: `{"message":"The key is not a UUID of version 4."}`}
	case use == nil || key == "" || time.Since(use.since) >= a.KeyLife:
		use = &keyUse{since: time.Now(), body: body}
		a.keys[key] = use
		if fault != Slow {
			answer <- a.run(key, use, fault)
			break
		}
		time.AfterFunc(slowTime, func() {
			a.mu.Lock()
			defer a.mu.Unlock()
			answer <- a.run(key, use, None)
		})
	case use.answer == nil:
		answer <- a.running
	case a.changed != nil && body != use.body:
		answer <- *a.changed
	case a.duplicate != nil:
		answer <- a.duplicate.naming(use.payment)
	default:
		answer <- reply{status: use.answer.status, body: use.answer.body, marked: a.marksReplays}
	}
	return answer
}

var (
	serverError = reply{status: http.StatusInternalServerError, body: `{"error":{"type":"api_error","message":"Something went wrong."}}`}
	noFunds     = reply{status: http.StatusBadRequest, body: `{"error":{"type":"invalid_request_error","code":"balance_insufficient","message":"The balance is too low."}}`}
)

// run makes the payment, and keeps the key's answer. The caller holds a.mu.
func (a *API) run(key string, use *keyUse, fault Fault) reply {
	answer := serverError
	switch fault {
	case Refuse:
		answer = noFunds
	case FailBeforePaying:
	default:
		use.payment = fmt.Sprint("po_", len(a.payments)+1)
		a.payments = append(a.payments, Payment{ID: use.payment, Key: key, Body: use.body, Time: time.Now()})
		use.answer = new(a.created.naming(use.payment))
		if fault != FailAfterPaying {
			answer = *use.answer
		}
	}
	if a.keepsErrors {
		use.answer = &answer
	} else if use.answer == nil {
		delete(a.keys, key)
	}
	return answer
}

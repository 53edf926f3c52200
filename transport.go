package payonce

import (
	"encoding/json"
	"net"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"
	"github.com/hashicorp/go-retryablehttp"
)

// A Transport is an [http.RoundTripper] that retries a request only where the
// API's [Style] makes that safe. It keeps the key after a timeout, takes a fresh
// one after a KnotStyle API's own 5xx, and never retries a 4xx. GET, HEAD,
// OPTIONS and TRACE are reads, retried on network faults and 5xx; all else is a write.
//
// A Transport remembers nothing between requests, and is only as good as the
// API's word. Knot's own server does not keep its word: use [Knot] there.
//
// The zero value works. A Transport may be used concurrently, and must not be
// changed once it is in use.
type Transport struct {
	// Base sends each attempt, and must not retry. It is the place for a signature
	// that must be new each time. Nil means a shared pool sized for concurrent payouts.
	Base  http.RoundTripper
	Style Style
	Retry RetryPolicy
}

// RoundTrip implements [http.RoundTripper]. It reads and closes req.Body, changes
// nothing else of req, and reads the whole reply; each may have up to 8 MiB.
//
// It returns a response only where that response is the whole truth about the
// request, with the key that earned it in the response's Request. Otherwise,
// even if a response came, it returns an [*Error] whose outcome speaks for this
// RoundTrip alone. After Unknown, repeat a KnotStyle write only with the last
// of the error's Keys.
//
// Bound the time with req's context: [http.Client.Timeout] can reduce the error
// to text. Treat any error that is not an *Error as Unknown.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	b := bareCalls.get()
	defer bareCalls.put(b)
	b.api.name, b.api.base = "the API", orPool(t.Base)
	c := &b.call
	c.api, c.style, c.read = &b.api, t.Style, isRead(req.Method)

	err := b.prepare(t, req)
	if err == nil {
		err = c.run()
	}
	if a := c.last; a != nil && a.resp != nil && a.fault == nil && !c.again && (err == nil || !c.doubt) {
		a.resp.Request = req
		if a.Key != req.Header.Get(keyHeader) && a.Key != "" {
			a.resp.Request = a.req.WithContext(req.Context())
		}
		return a.resp, nil
	}
	return nil, b.failure(err)
}

// CloseIdleConnections closes those of Base, if it can.
func (t *Transport) CloseIdleConnections() {
	if base, ok := orPool(t.Base).(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

// A bareCall is a call with no client behind it.
type bareCall struct {
	call call
	api  api
}

var bareCalls spares[bareCall]

// prepare takes the body and the key from req.
func (b *bareCall) prepare(t *Transport, req *http.Request) (err error) {
	c := &b.call
	if req.Body != nil {
		defer req.Body.Close()
		if c.body, err = readBody(req.Body, req.ContentLength); err != nil {
			return invalidf("request body: %v", err)
		}
	}
	if err := checkBase("Base", t.Base); err != nil {
		return err
	}
	if b.api.retry, err = t.Retry.withDefaults(); err != nil {
		return err
	}
	c.onAttempt = t.Retry.OnAttempt
	if req.URL == nil || req.URL.Host == "" || req.URL.Scheme != "http" && req.URL.Scheme != "https" {
		return invalidf("request: its URL must be http or https, with a host")
	}
	c.req, c.header = *req, req.Header

	switch {
	case t.Style > FinrockStyle:
		return invalidf("Style %d: it must be KnotStyle, FinrockStyle or zero", t.Style)
	case c.read:
	case t.Style == KnotStyle:
		err = b.takeKey()
	case t.Style == FinrockStyle:
		// The body is parsed only once that matters.
		c.inspect = func(a *attempt) {
			if a.ending != EndingAccepted && !hasSequenceID(c.body) {
				c.style = 0
			}
		}
	}
	return err
}

func (b *bareCall) takeKey() error {
	c := &b.call
	key := c.header.Get(keyHeader)
	for name, values := range c.header {
		// A key that was put straight into the map would otherwise go out beside ours.
		if name != keyHeader && strings.EqualFold(name, keyHeader) && len(values) > 0 {
			c.header = c.header.Clone()
			delete(c.header, name)
			key = values[0]
		}
	}
	switch key = strings.TrimSpace(key); {
	case key == "":
		key = uuid.NewString()
	case strings.ContainsFunc(key, unicode.IsControl):
		return invalidf("%s %s: it has a control character", keyHeader, quote(key))
	}
	c.firstKey = key
	return nil
}

func (b *bareCall) failure(cause error) *Error {
	c := &b.call
	e := c.fail("", Unknown, cause)
	switch {
	case c.read:
		e.advice = readAdvice
	case !c.doubt:
		e.Outcome, e.advice = NotExecuted, "This request moved no money."
	case c.style == KnotStyle:
		e.advice = "Money may have moved: repeat the request only with the key " + quote(c.last.Key) + "."
	case c.style == FinrockStyle:
		e.advice = "Money may have moved: repeat the request only with the same sequence_id and body."
	default:
		e.Retryable, e.advice = false, "Money may have moved, and nothing makes a repeat safe: a person must ask the provider."
	}
	return e
}

func isRead(method string) bool {
	switch method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	return false
}

func hasSequenceID(body []byte) bool {
	var fields map[string]json.RawMessage // a struct would match the name in any case, as the API may not
	var id string
	return json.Unmarshal(body, &fields) == nil && json.Unmarshal(fields["sequence_id"], &id) == nil && strings.TrimSpace(id) != ""
}

// pool stands in for http.DefaultTransport, whose two idle connections for each
// host would keep concurrent payouts dialling.
var pool = &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
	TLSHandshakeTimeout: 10 * time.Second,
	MaxIdleConnsPerHost: 256,
	IdleConnTimeout:     90 * time.Second,
	ForceAttemptHTTP2:   true,
	HTTP2:               &http.HTTP2Config{SendPingTimeout: 15 * time.Second}, // or one dead connection would take every attempt
}

// checkBase refuses the transports that are known to retry: their sends would go behind the rules' back.
func checkBase(field string, base http.RoundTripper) error {
	switch base.(type) {
	case *Transport, *retryablehttp.RoundTripper:
		return invalidf("%s: it must not retry, and a %T does", field, base)
	}
	return notNilPointer(field, base)
}

func orPool(base http.RoundTripper) http.RoundTripper {
	if base == nil {
		return pool
	}
	return base
}

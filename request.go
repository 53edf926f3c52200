package payonce

import (
	"context"
	"net/http"
	"net/url"

	"github.com/payonce/payonce/internal/httpx"
)

const idempotencyHeader = "Idempotency-Key"

// An api is a server, and the way in which requests reach it.
type api struct {
	name   string   // for errors
	url    *url.URL // the base of [api.newRequest]
	base   http.RoundTripper
	policy RetryPolicy
	pacer  *httpx.Pacer // nil if requests are not paced

	// secrets returns what no error about an attempt may repeat. sent is the body of its request.
	secrets func(a *attempt, sent []byte) httpx.Secrets
	// sign, if set, adds the credentials of one attempt.
	sign func(req *http.Request, body []byte) error
	// hint, if set, names a likely cause of an error reply.
	hint func(*httpx.Exchange) string
}

// A request is what a call sends, and how its replies are read.
type request struct {
	template *http.Request // copied for each attempt, and never changed
	body     []byte
	rules    retryRules
	// isCallers says that the template is the caller's own request, which needs nothing added but its key.
	isCallers bool
	cost      int // how much of the rate allowance an attempt uses, if more than 1

	firstKey  string
	keyHeader string      // carries the key, if a header does
	keyInBody bool        // the body has firstKey
	uuidKeys  bool        // a fresh key must be a UUID
	token     TokenSource // optional; gives a bearer token for each attempt

	// classify, if set, is a [Style.Classify].
	classify func(status int, header http.Header, body []byte) Ending
	// readReply, if set, corrects an attempt's facts from what the reply holds.
	readReply func(*attempt)
	// leaves, if set, is told of each send once that is committed.
	leaves func()
	// done, if set, is told the record's outcome once a payment has no more use for the request.
	done func(Outcome)
}

// carriesKey reports whether the API is sent a key. No terms make a request repeatable without one.
func (r *request) carriesKey() bool {
	hasPlace := r.keyHeader != "" || r.keyInBody
	return hasPlace && r.firstKey != ""
}

// keyAfter returns the request's key after a number of changes. A key in a body never changes.
func (r *request) keyAfter(changes int) string {
	switch {
	case changes == 0 || r.keyHeader == "":
		return r.firstKey
	case r.uuidKeys:
		return uuidOf(freshKey(r.firstKey, changes))
	}
	return freshKey(r.firstKey, changes)
}

// newRequest returns a request to a path of the API. body is JSON, or nil.
func (a *api) newRequest(method, path string, body []byte) request {
	u := *a.url
	u.RawPath = u.EscapedPath() + path
	u.Path, _ = url.PathUnescape(u.RawPath) // Both parts are escaped already.
	template := &http.Request{Method: method, URL: &u, Host: u.Host, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1}
	if body != nil {
		template.Header = jsonHeader
	}
	return request{template: template, body: body}
}

// jsonHeader is shared, since every attempt sends a copy.
var jsonHeader = http.Header{"Content-Type": {"application/json"}}

// credentialsOf is the secrets function of an API whose requests have no secret but their credentials.
func credentialsOf(a *attempt, sent []byte) httpx.Secrets {
	return httpx.Credentials(a.Request, sent, a.key)
}

// read sends a request that moves no money, with retries.
func (a *api) read(ctx context.Context, req request) error {
	req.rules.read = true
	return (&call{api: a}).run(ctx, req)
}

package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/text"
)

const (
	operationRequest = "request"
	defaultWallet    = "default" // An empty name would match every other.
)

// A transportPart is what a record of a [Transport] keeps about its key.
type transportPart struct {
	keyLife time.Duration // how long the API remembers the key; zero if it takes none
	sender  sender        // of the send that began the present doubt

	freshKeyOn5xx bool // as in this call's style; it is not stored
}

func (t transportPart) storeIn(p *parts) { p.transport = t }

func transportTerms(s *state) terms {
	t := s.transport
	return terms{retry: retryRules{repeatable: t.keyLife > 0, freshKeyOn5xx: t.freshKeyOn5xx}, keyLife: t.keyLife}
}

// An httpProvider pays through any API that a [Style] describes, and believes its replies.
// Each RoundTrip has its own.
type httpProvider struct {
	withoutEvidence
	payer   account
	style   *Style
	request request
	last    *attempt // whose response the caller may be given
}

func (p *httpProvider) identify(context.Context, state) (account, error) { return p.payer, nil }

// prepare notes the key's life and the sender. A key in doubt keeps the sender that it began
// with, and the same life or a shorter one.
func (p *httpProvider) prepare(_ context.Context, s state, _ order) (request, finding, error) {
	part := transportPart{
		keyLife:       p.style.keyLife(),
		sender:        senderOf(p.request.template, p.style, s.id),
		freshKeyOn5xx: p.request.rules.freshKeyOn5xx,
	}
	if s.outcome == Unknown {
		if err := part.sender.conflictWith(s.transport.sender, p.style); err != nil {
			return request{}, finding{}, err
		}
		part.sender = s.transport.sender
		part.keyLife = min(part.keyLife, s.transport.keyLife)
	}
	return p.request, finding{part: part}, nil
}

func (p *httpProvider) readReply(_ state, a *attempt) finding {
	p.last = a
	if a.ending == EndingDuplicate && !a.followsDoubt {
		return finding{keyBarred: true} // Nothing that this journal sent can have been accepted.
	}
	switch acceptReplay(a); {
	case a.ending == EndingAccepted, a.ending == EndingDuplicate:
		paid := result{replies: replies{response: keepResponse(a, p.request.body)}}
		return finding{verdict: &verdict{outcome: Succeeded, result: paid}}
	case a.Status == http.StatusConflict && !a.classified:
		a.mayHavePaid = true // Many APIs answer a duplicate so.
	}
	return finding{}
}

// newClient returns the engine that pays or resolves one record through p. It is usable, to
// report a record's outcome, even beside an error.
func (t *Transport) newClient(server *api, p *httpProvider) (*client, error) {
	wallet, err := parseWalletName(t.Wallet)
	p.payer.provider = providerHTTP
	p.payer.wallet = cmp.Or(wallet, defaultWallet)
	c := &client{store: newStore(t.Journal, server.policy), api: server, provider: p, account: p.payer, log: t.Logger}
	if journalErr := requireJournal(t.Journal); journalErr != nil {
		c.journal = nil
		return c, journalErr
	}
	return c, err
}

// payWithJournal takes a write down the path of every payment. invalid is the first fault in it, or nil.
func (r *roundTrip) payWithJournal(req *http.Request, invalid error) (*http.Response, error) {
	p := &httpProvider{style: &r.Style, request: r.call.request}
	o := order{record: *r.record, payload: payload{operation: operationRequest}}
	if invalid == nil {
		p.payer.host = text.Printable(strings.ToLower(req.URL.Hostname()))
		o.payload.fields = describeRequest(req, r.call.body, &r.Style)
	}
	c, err := r.newClient(&r.api, p)
	o.invalid = cmp.Or(invalid, err)

	s, e := c.execute(req.Context(), o)
	last := p.last
	if s.outcome == Succeeded && last.isDuplicateBehind(e) {
		e.markDuplicate()
	}
	r.callLog(req.Context()).outcome(req.Context(), s.outcome, s.result, e)

	switch {
	case e == nil && last != nil && last.ending == EndingAccepted:
		return r.response(req, last), nil
	case e == nil:
		return s.replay(req)
	case s.outcome == NotExecuted && last.endsWithErrorReply():
		return r.response(req, last), nil
	}
	e.Body = p.last.bodyToShow(r.call.body)
	return nil, e
}

// isDuplicateBehind reports whether there was an attempt, which ended as a duplicate and so caused e.
func (a *attempt) isDuplicateBehind(e *Error) bool {
	if a == nil || e == nil {
		return false
	}
	return a.ending == EndingDuplicate && errors.Is(e, a.failure)
}

// describeRequest returns what the journal keeps of a request. A path, a query and a body
// can all hold secrets, so it has only their digests. A user and password are left out, as they may change.
func describeRequest(req *http.Request, body []byte, style *Style) []Field {
	url := req.URL.Scheme + "://" + strings.ToLower(req.URL.Host) + req.URL.RequestURI()
	if req.Host != "" && !strings.EqualFold(req.Host, req.URL.Host) {
		url += " " + strings.ToLower(req.Host)
	}
	return []Field{
		{"Method", text.Printable(req.Method)},
		{"KeyPlace", style.keyPlace()},
		{"URL", "sha256:" + digest(url)},
		{"Body", "sha256:" + digest(string(body))},
	}
}

// bodyToShow returns the body of the attempt's reply, if it had one, without the request's credentials.
// sent is the body of the request.
func (a *attempt) bodyToShow(sent []byte) []byte {
	if a == nil || !a.IsWhole() || len(a.Body) == 0 {
		return nil
	}
	secrets := append(httpx.Credentials(a.Request, sent, a.key), httpx.PathSecrets(a.Request, a.key)...)
	return []byte(secrets.Hide(string(a.Body)))
}

// Check is as [Knot.Check] with TrustAPI: there is no evidence to ask for, so it settles
// only a record whose worker stopped with no send in doubt. It uses Journal and Wallet, and makes no request.
func (t *Transport) Check(ctx context.Context, record Record) (*Entry, error) {
	return t.checkOrResolve(ctx, record, nil)
}

// Resolve records a manual resolution of an Unknown record, and returns as [Knot.Resolve]
// does. It uses Journal and Wallet, and makes no request. A Reference is the API's id
// of the payment, and is taken on trust.
//
// After Succeeded, a call for the record gets [ErrDuplicate]. After NotExecuted, it is sent.
// NotExecuted is refused with [ErrBlocked] for as long as a call could send the record's
// key again, or a send could still arrive.
func (t *Transport) Resolve(ctx context.Context, record Record, r Resolution) (*Entry, error) {
	return t.checkOrResolve(ctx, record, &r)
}

// Cancel is like [Knot.Cancel]. It uses Journal and Wallet, and makes no request, so it needs a journal that has lost nothing.
func (t *Transport) Cancel(ctx context.Context, record Record, by, why string) (*Entry, error) {
	c, err := t.offlineClient()
	if err != nil {
		return nil, notCancelled(record.validID(), nil, err)
	}
	return c.cancel(ctx, order{record: record, payload: payload{operation: operationRequest}}, 0, by, why)
}

func (t *Transport) checkOrResolve(ctx context.Context, record Record, r *Resolution) (*Entry, error) {
	c, err := t.offlineClient()
	if err != nil {
		return nil, fmt.Errorf("payonce: %w", err)
	}
	return c.checkOrResolve(ctx, record, r)
}

// offlineClient returns the engine for a call that makes no request.
func (t *Transport) offlineClient() (*client, error) {
	policy, policyErr := t.Retry.withDefaults()
	c, err := t.newClient(&api{policy: policy}, &httpProvider{})
	return c, cmp.Or(policyErr, err)
}

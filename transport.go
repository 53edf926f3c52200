package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"unicode"

	"github.com/google/uuid"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/text"
)

// A Transport is an [http.RoundTripper] that retries a request only where the
// API's [Style] makes that safe. It keeps the key after a timeout, and never
// retries a 4xx. GET, HEAD, OPTIONS and TRACE are reads, retried on network
// faults and 5xx; all else is a write.
//
// With a Journal, any SDK that takes an [http.Client] pays each record at most once:
// see [WithRecord]. Without one, a Transport remembers nothing between requests. Either
// way it relies on the API to keep its promise. Knot's own server does not: use [Knot] there.
//
// The zero value works. A Transport may be used concurrently, and must not be
// changed once it is in use.
type Transport struct {
	// Base sends each attempt, and must not retry. It is the place for a signature
	// that must be new each time. Nil means a shared pool sized for concurrent payouts.
	Base  http.RoundTripper
	Style Style
	Retry RetryPolicy

	// Journal, if set, remembers each write that pays, and must be shared by all who
	// can pay the same records. It keeps digests of the URL and the body, and a reply of
	// up to 16,000 bytes, less its credentials. Succeeded means that the API accepted the write.
	Journal Journal
	// Pays picks the writes that move money, each of which must have a record. It is
	// required with a Journal or a record. It may read the body, and should test the method.
	// A request for an OAuth token is passed on whatever Pays says.
	Pays func(*http.Request) bool
	// Ignores picks the requests that move no money, though their context has a record. It may
	// read the body. Without it, two kinds of request with a record are [ErrInvalid], as each could
	// pay twice: a write that Pays does not pick, unless it asks for an OAuth token, and a read
	// that Pays picks. It is never asked about a write that Pays picks.
	Ignores func(*http.Request) bool
	// Wallet names the paying account in the journal. The default is "default".
	// Accounts that share a journal and a host must set it, or they cannot be told apart.
	Wallet string

	// Logger gets a line for each attempt at a write that pays, and for its outcome. With no
	// Pays, that is every write. Nil is silent.
	Logger *slog.Logger
}

type recordKey struct{}

// WithRecord returns a context whose paying write, as [Transport.Pays] picks it, pays
// the record. The record must never have been sent under another key, or without the journal.
//
// A key in a header is derived from the record, and replaces any other. A body is never
// edited: put [Record.SequenceID] or [Record.UUID] in the style's Field. With a journal, every
// call for the record must have the same method, URL and body, unless it is NotExecuted.
func WithRecord(ctx context.Context, record Record) context.Context {
	return context.WithValue(ctx, recordKey{}, record)
}

// RoundTrip implements [http.RoundTripper]. It reads and closes req.Body, changes
// nothing else of req, and reads the whole reply; each may have up to 8 MiB.
//
// It returns a response only if that response is final: no earlier attempt can
// have run. The response's Request has the key that was sent. Otherwise,
// even if a response came, it returns an [*Error]. With [ErrDuplicate], the write
// has been accepted, and there is no response to give.
//
// With a Journal, the outcome of a write that pays is its record's, and a record that has
// Succeeded is answered with the stored response. Any other outcome covers this
// RoundTrip alone: after Unknown, repeat the write only with the last of the error's Keys.
//
// Bound the time with req's context: [http.Client.Timeout] can reduce the error
// to text. Treat any error that is not an *Error as Unknown.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	r := &roundTrip{Transport: t}
	r.api = api{name: "the API", base: httpx.OrSharedPool(t.Base), secrets: wholeRequest}
	r.call = call{api: &r.api, onAttempt: t.Retry.OnAttempt}
	r.call.template = req
	r.call.isCallers = true

	err := r.prepare(req)
	if r.record != nil && t.Journal != nil {
		return r.payWithJournal(req, err)
	}
	return r.sendWithoutJournal(req, err)
}

// sendWithoutJournal sends a request that no journal remembers. invalid is the first fault in it, or nil.
func (r *roundTrip) sendWithoutJournal(req *http.Request, invalid error) (*http.Response, error) {
	ctx, c := req.Context(), &r.call
	log := r.callLog(ctx)
	if log.logger != nil {
		c.onAttempt = log.attempts(ctx, r.Retry.OnAttempt)
	}
	err := invalid
	if err == nil {
		err = c.run(ctx, c.request)
	}
	if err == nil && c.last.endsWithReply() {
		log.outcome(ctx, Succeeded, result{}, nil)
		return r.response(req, c.last), nil
	}
	e := r.errorWithoutJournal(req, err)
	log.outcome(ctx, e.Outcome, result{}, e)
	if c.last.endsWithErrorReply() && !c.retry.doubt {
		return r.response(req, c.last), nil
	}
	return nil, e
}

// callLog returns the request's log, which is silent for a request that moves no money.
func (r *roundTrip) callLog(ctx context.Context) callLog {
	if r.Logger == nil || r.movesNoMoney {
		return callLog{}
	}
	log := callLog{logger: r.Logger, provider: providerHTTP, operation: operationRequest}
	if record, ok := ctx.Value(recordKey{}).(Record); ok {
		log.record = record.validID()
	}
	return log
}

// wholeRequest keeps all of a request out of errors, since a Transport does not know what it holds.
func wholeRequest(a *attempt, sent []byte) httpx.Secrets {
	return httpx.RequestSecrets(a.Request, sent, a.key)
}

// CloseIdleConnections closes those of Base, if it can.
func (t *Transport) CloseIdleConnections() {
	if base, ok := httpx.OrSharedPool(t.Base).(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

func (t *Transport) validate() error {
	if t.Journal != nil && t.Pays == nil {
		return cause.Invalidf("Pays: it is required with a Journal")
	}
	return cmp.Or(checkBase("Base", t.Base), t.Style.validate())
}

// A roundTrip is one request on its way through a Transport.
type roundTrip struct {
	*Transport
	api    api
	call   call // holds the request; with a journal, the payment's own call sends it
	reply  httpx.Body
	record *Record // nil unless the request is a write that pays one, or may be

	movesNoMoney bool // it is a read, or a write that Pays does not pick
}

// prepare checks the transport and req, and builds the request to send.
func (r *roundTrip) prepare(req *http.Request) error {
	c := &r.call
	isRead := httpx.IsRead(req.Method)
	r.movesNoMoney = isRead
	record, hasRecord := req.Context().Value(recordKey{}).(Record)
	if hasRecord && !isRead { // The record is noted first, so that an error below reports its outcome.
		r.record = new(record)
	}
	var requestErr, policyErr error
	c.body, requestErr = readRequest(req)
	r.api.policy, policyErr = r.Retry.withDefaults()
	if err := cmp.Or(requestErr, policyErr, r.validate()); err != nil {
		return err
	}
	if isRead {
		c.rules.read = true
		mayPay := hasRecord && r.picks(r.Pays, req)
		if mayPay && !r.picks(r.Ignores, req) {
			r.movesNoMoney = false
			return errReadPays
		}
		return nil
	}

	c.rules = r.Style.rules()
	c.classify = r.Style.Classify
	c.uuidKeys = r.Style.UUID
	c.keyInBody = r.Style.Field != ""
	c.readReply = acceptReplay
	switch {
	case r.Pays == nil && hasRecord:
		return cause.Invalidf("Pays: it is required with a record")
	case r.picks(r.Pays, req) && !httpx.IsOAuthGrant(httpx.GrantType(req, c.body)):
		return r.takeKeyFromRecord()
	}
	r.record = nil
	if hasRecord && !r.mayIgnore(req) {
		return errWriteNotPicked
	}
	r.movesNoMoney = r.Pays != nil
	return r.takeKeyFromRequest()
}

// These requests are refused because they would be sent with no protection, though they carry a record.
var (
	errWriteNotPicked = cause.Invalidf("request: it is a write with a record, and Pays does not pick it: " +
		"make Pays pick it if it moves money, or else make Ignores pick it")
	errReadPays = cause.Invalidf("request: it is a read with a record, and Pays picks it, but a read is repeated freely: " +
		"if it moves no money, make Pays test the method, or make Ignores pick it")
)

// mayIgnore reports whether a write is known to move no money.
func (r *roundTrip) mayIgnore(req *http.Request) bool {
	return httpx.GrantType(req, r.call.body) != "" || r.picks(r.Ignores, req)
}

// picks reports whether one of the Transport's functions is set, and picks req.
func (r *roundTrip) picks(test func(*http.Request) bool, req *http.Request) bool {
	return test != nil && test(withBody(req, r.call.body))
}

// acceptReplay takes a 2xx that Classify calls a duplicate for the write's own reply.
func acceptReplay(a *attempt) {
	if a.ending == EndingDuplicate && a.Status/100 == 2 {
		a.ending = EndingAccepted
	}
}

// readRequest checks req, and reads and closes its body.
func readRequest(req *http.Request) (body []byte, err error) {
	if req.Body != nil {
		defer req.Body.Close()
		if body, err = httpx.ReadBody(req.Body, req.ContentLength); err != nil {
			return nil, cause.Invalidf("request body: %v", err)
		}
	}
	if !httpx.IsWebURL(req.URL) {
		return nil, cause.Invalidf("request: its URL must be http or https, with a host")
	}
	return body, nil
}

// withBody returns a copy of req whose body can be read.
func withBody(req *http.Request, body []byte) *http.Request {
	readable := *req
	readable.Body = httpx.NewBody(body)
	return &readable
}

// takeKeyFromRecord gives a write that pays the key of its record.
func (r *roundTrip) takeKeyFromRecord() (err error) {
	switch {
	case r.record == nil:
		return cause.Invalidf("request: Pays picks it, so its context needs a record: see WithRecord")
	case r.Journal == nil && r.Style.FreshKeyOn5xx:
		return cause.Invalidf("Journal: it is required for a record with Style.FreshKeyOn5xx, or a fresh key would be forgotten")
	case r.Journal == nil && !r.Style.hasKey():
		return cause.Invalidf("Journal: it is required for a record if the Style has no Header or Field, or nothing would stop a second payment")
	}
	if err := r.record.validate(); err != nil {
		return err
	}
	c := &r.call
	if r.Style.Header != "" {
		c.useKeyHeader(r.Style.Header)
	}
	c.firstKey, err = r.Style.keyOfRecord(*r.record, c.body)
	return err
}

// takeKeyFromRequest gives a write that has no record the caller's key. If that
// belongs in a header, and the caller gave none, it is a new UUID.
func (r *roundTrip) takeKeyFromRequest() error {
	c := &r.call
	if r.Style.Field != "" {
		// The body is parsed only once an attempt has failed, which spares the usual case.
		c.readReply = func(a *attempt) {
			acceptReplay(a)
			c.retry.repeatable = a.ending == EndingAccepted || r.Style.keyInBody(c.body) != ""
		}
	}
	if r.Style.Header == "" {
		return nil
	}
	switch c.firstKey = strings.TrimSpace(c.useKeyHeader(r.Style.Header)); {
	case c.firstKey == "":
		c.firstKey = uuid.NewString()
	case strings.ContainsFunc(c.firstKey, unicode.IsControl):
		return cause.Invalidf("%s %s: it has a control character", c.keyHeader, text.Quote(c.firstKey))
	case r.Style.UUID && !isUUID(c.firstKey):
		return cause.Invalidf("%s %s: Style.UUID is set, and it is not a UUID", c.keyHeader, text.Quote(c.firstKey))
	}
	return nil
}

// useKeyHeader makes the named header carry the key, and returns the caller's value of it.
func (r *request) useKeyHeader(header string) (key string) {
	r.keyHeader = http.CanonicalHeaderKey(header)
	for name, values := range r.template.Header {
		if len(values) == 0 || !strings.EqualFold(name, header) {
			continue
		}
		if key == "" || name != r.keyHeader {
			key = values[0]
		}
		// A second key, or one that was put straight into the map in another letter case, would be sent beside ours.
		if name != r.keyHeader || len(values) > 1 {
			r.template = r.template.Clone(r.template.Context())
			delete(r.template.Header, name)
		}
	}
	return key
}

// endsWithReply reports whether there was an attempt, with a whole reply, that no other was due to follow.
func (a *attempt) endsWithReply() bool {
	return a != nil && a.IsWhole() && a.wait == 0
}

// endsWithErrorReply is endsWithReply for a reply that no caller could take for a payment.
func (a *attempt) endsWithErrorReply() bool { return a.endsWithReply() && a.Status/100 != 2 }

// response returns an attempt's reply as the response to req.
func (r *roundTrip) response(req *http.Request, a *attempt) *http.Response {
	r.reply.Reset(a.RawBody)
	a.Response.Body = &r.reply
	a.Response.Request = req
	if header := r.call.keyHeader; header != "" && a.key != firstValue(req.Header, header) {
		a.Response.Request = a.Request.WithContext(req.Context())
	}
	return a.Response
}

// errorWithoutJournal returns the error of a call that ended with no final response.
func (r *roundTrip) errorWithoutJournal(req *http.Request, err error) *Error {
	c := &r.call
	e := c.newError("", Unknown, err)
	e.Body = c.last.bodyToShow(c.body)
	switch {
	case errors.Is(err, errWriteNotPicked), errors.Is(err, errReadPays):
		// The record may have been paid with no entry, so neither the journal nor this call can say that it was not.
		e.advice = "This request was not sent, which says nothing about its record."
	case httpx.IsRead(req.Method):
		e.advice = readAdvice
	case c.last != nil && c.last.ending == EndingDuplicate:
		e.markDuplicate()
	case !c.retry.doubt:
		e.Outcome = NotExecuted
		e.advice = "This request moved no money."
	case !c.retry.repeatable:
		e.Retryable = false
		e.advice = "Money may have moved, and nothing makes a repeat safe: a person must ask the provider."
	case c.keyHeader != "":
		e.advice = "Money may have moved: repeat the request only with the key " + text.Quote(c.last.key) + "."
	default:
		e.advice = fmt.Sprintf("Money may have moved: repeat the request only with the same %s and body.", r.Style.Field)
	}
	return e
}

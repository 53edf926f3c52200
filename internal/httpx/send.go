// Package httpx makes one HTTP send and reports what was seen of it. It also
// paces requests and keeps secrets out of errors. It never retries: the retry
// table in package payonce decides what follows a send.
package httpx

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/payonce/payonce/internal/cause"
)

// An Exchange is one send of a request, and all that was seen of it.
type Exchange struct {
	Request  *http.Request
	Start    time.Time // zero if the request was never handed to the transport
	Duration time.Duration

	Response *http.Response // nil if none came; its body has been read
	Status   int
	RawBody  []byte // as it came
	Body     []byte // the same, until Decompress is called
	// Undecodable says that Decompress could not read the body.
	Undecodable bool
	// Err says why no response came, or why its body could not be read.
	Err error
	// NotSent is set only with proof that the request never left.
	NotSent bool
}

// IsWhole reports whether a reply came, and all of it was read.
func (x *Exchange) IsWhole() bool { return x.Response != nil && x.Err == nil }

var (
	errTimeout = fmt.Errorf("timed out (%w)", context.DeadlineExceeded)
	errTooLate = fmt.Errorf("its time ran out before it could be sent (%w)", context.DeadlineExceeded)
)

// Send hands a copy of req, with the given body, to base exactly once, and reads
// the whole reply. It gives up at the deadline, or when ctx ends.
func (out *Outgoing) Send(ctx context.Context, base http.RoundTripper, req *http.Request, body []byte, deadline time.Time) Exchange {
	if ctx.Err() != nil {
		return Exchange{Request: req, NotSent: true, Err: cause.FromContext(ctx)}
	}
	// The clock is read as well, because a context's timer may lag in a process that was frozen.
	start := time.Now()
	if !start.Before(deadline) {
		return Exchange{Request: req, NotSent: true, Err: errTooLate}
	}
	ctx, cancel := context.WithDeadlineCause(ctx, deadline, errTimeout)
	defer cancel()
	out.copyFrom(ctx, req, body)

	x := Exchange{Request: &out.request, Start: start}
	resp, err := base.RoundTrip(x.Request)
	switch {
	case err != nil:
		x.Err = err
		x.NotSent = out.askedForConn.Load() && !out.gotConn.Load() && failedToConnect(err)
	case resp == nil:
		x.Err = errors.New("the base transport gave neither a response nor an error")
	default:
		x.Response = resp
		x.Status = resp.StatusCode
		x.RawBody, x.Err = readReply(req.Method, resp)
		x.Body = x.RawBody
		resp.Body = http.NoBody
	}
	x.Duration = time.Since(start)
	x.Err = cause.PreferContext(ctx, x.Err)
	return x
}

// An Outgoing is the copy of a request that a transport is given. It notes whether the transport asked
// for a connection and got one. The hooks may run on other goroutines. The zero value is ready for one Send.
type Outgoing struct {
	request               http.Request
	body                  bytes.Reader
	trace                 httptrace.ClientTrace
	askedForConn, gotConn atomic.Bool
}

func (out *Outgoing) copyFrom(ctx context.Context, req *http.Request, body []byte) {
	out.trace.GetConn = func(string) { out.askedForConn.Store(true) }
	out.trace.GotConn = func(httptrace.GotConnInfo) { out.gotConn.Store(true) }
	out.request = *req.WithContext(httptrace.WithClientTrace(ctx, &out.trace))
	out.setBodyOnce(body)
}

// setBodyOnce gives the request a body that cannot be sent twice. net/http silently
// repeats a request that has GetBody, and a write that has no body at all.
func (out *Outgoing) setBodyOnce(body []byte) {
	req := &out.request
	req.GetBody = nil
	req.Body = nil
	req.ContentLength = int64(len(body))
	if len(body) > 0 || !IsRead(req.Method) {
		out.body.Reset(body)
		req.Body = io.NopCloser(&out.body) // net/http knows this type, and writes it together with the header.
	}
}

// NewBody returns a body that reads from data.
func NewBody(data []byte) io.ReadCloser { return &Body{*bytes.NewReader(data)} }

// A Body is that of a request or a response, in memory.
type Body struct{ bytes.Reader }

// Close does nothing.
func (*Body) Close() error { return nil }

// IsWebURL reports whether u is an http or https URL with a host.
func IsWebURL(u *url.URL) bool {
	if u == nil || u.Hostname() == "" {
		return false
	}
	return u.Scheme == "http" || u.Scheme == "https"
}

// IsRead reports whether requests with this method change nothing.
func IsRead(method string) bool {
	switch method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	return false
}

// failedToConnect reports whether err comes from DNS, dialling or a TLS
// handshake. Alone it proves nothing: an earlier connection may have carried the request.
func failedToConnect(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "dial" || op.Op == "proxyconnect" || op.Op == "remote error"
	}
	_, dns := errors.AsType[*net.DNSError](err)
	_, certificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	handshakeTimeout := err.Error() == "net/http: TLS handshake timeout" // Its type is not exported.
	return dns || certificate || notTLS || handshakeTimeout
}

// sharedPool stands in for http.DefaultTransport, whose two idle connections for
// each host would keep concurrent payouts dialling.
var sharedPool = &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
	TLSHandshakeTimeout: 10 * time.Second,
	MaxIdleConnsPerHost: 256,
	IdleConnTimeout:     90 * time.Second,
	ForceAttemptHTTP2:   true,
	// Without pings, one dead HTTP/2 connection would take every attempt.
	HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second},
}

// OrSharedPool returns base or, if it is nil, a pool that is sized for concurrent payouts.
func OrSharedPool(base http.RoundTripper) http.RoundTripper {
	if base == nil {
		return sharedPool
	}
	return base
}

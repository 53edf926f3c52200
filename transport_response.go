package payonce

import (
	"bufio"
	"bytes"
	"fmt"
	"net/http"
	"net/textproto"
	"slices"
	"strconv"
	"strings"

	"github.com/payonce/payonce/internal/httpx"
)

// maxResponse bounds a stored response's header and body together, in bytes. In
// base64 they then take two thirds of an entry, and all else can be cut to fit the rest.
const maxResponse = 16_000

// A storedResponse is the reply that made a [Transport]'s record Succeeded. Journals store this JSON.
type storedResponse struct {
	Status    int    `json:"status"`
	Header    []byte `json:"header,omitempty"` // as in HTTP/1.1, because a value need not be UTF-8
	Body      []byte `json:"body,omitempty"`
	Duplicate bool   `json:"duplicate,omitempty"` // it says only that the key was accepted before
}

// keepResponse returns an attempt's reply as it is stored. That is nil if the reply
// is too large, or if its body may repeat a credential of the request, whose body is sent.
func keepResponse(a *attempt, sent []byte) *storedResponse {
	if a.Undecodable { // The body is stored decompressed, since the next caller may not accept its encoding.
		return nil
	}
	credentials := httpx.Credentials(a.Request, sent, a.key)
	if credentials.AppearIn(string(a.Body)) {
		return nil
	}
	if a.ending == EndingDuplicate { // It is an error, which is only ever shown, and its header never.
		return storedIfSmall(&storedResponse{Status: a.Status, Body: a.bodyToShow(sent), Duplicate: true})
	}

	omitted := map[string]bool{}
	for name, values := range a.Response.Header {
		omitted[name] = httpx.NamesCredential(name) || slices.ContainsFunc(values, credentials.AppearIn)
	}
	omitted["Content-Length"] = true
	omitted["Content-Encoding"] = true

	var header bytes.Buffer
	_ = a.Response.Header.WriteSubset(&header, omitted) // A Buffer cannot fail.
	return storedIfSmall(&storedResponse{Status: a.Status, Header: header.Bytes(), Body: a.Body})
}

func storedIfSmall(r *storedResponse) *storedResponse {
	if len(r.Header)+len(r.Body) > maxResponse {
		return nil
	}
	return r
}

// replay answers req for a record that has Succeeded, with its stored response or else with ErrDuplicate.
func (s *state) replay(req *http.Request) (*http.Response, error) {
	stored := s.response
	if stored == nil || stored.Duplicate {
		e := newError(s.id, Succeeded, nil)
		e.markDuplicate()
		e.Keys = []string{s.key}
		if stored != nil {
			e.HTTPStatus = stored.Status
			e.Body = stored.Body
		}
		return nil, e
	}

	// A line that cannot be parsed ends the header. That must not hide a payment.
	lines := bufio.NewReader(strings.NewReader(string(stored.Header) + "\r\n"))
	header, _ := textproto.NewReader(lines).ReadMIMEHeader()
	if header == nil {
		header = textproto.MIMEHeader{}
	}
	header.Set("Content-Length", strconv.Itoa(len(stored.Body)))
	return &http.Response{
		Status:        fmt.Sprintf("%d %s", stored.Status, http.StatusText(stored.Status)),
		StatusCode:    stored.Status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        http.Header(header),
		Body:          httpx.NewBody(stored.Body),
		ContentLength: int64(len(stored.Body)),
		Request:       req,
	}, nil
}

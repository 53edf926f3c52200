package httpx

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// maxBody is the size limit for the body of a request or a reply.
const maxBody = 8 << 20

var errTooLarge = fmt.Errorf("it is larger than %d MiB", maxBody>>20)

// ReadBody reads all of body, which should have size bytes if size is positive.
func ReadBody(body io.Reader, size int64) ([]byte, error) {
	if size > maxBody {
		return nil, errTooLarge
	}
	if size <= 0 {
		data, err := io.ReadAll(io.LimitReader(body, maxBody+1))
		if len(data) > maxBody {
			return nil, errTooLarge
		}
		return data, err
	}
	// One byte more than promised shows the end, or a body that is too long.
	data := make([]byte, size+1)
	for n := 0; n < len(data); {
		read, err := body.Read(data[n:])
		n += read
		switch {
		case err == io.EOF && int64(n) == size:
			return data[:n], nil
		case err == io.EOF && int64(n) < size:
			return nil, io.ErrUnexpectedEOF
		case err != nil && err != io.EOF:
			return nil, err
		}
	}
	return nil, errors.New("it is longer than its Content-Length")
}

// readReply reads and closes the body of the response to a request with the given method.
func readReply(method string, resp *http.Response) ([]byte, error) {
	if resp.Body == nil {
		return nil, nil
	}
	defer resp.Body.Close()
	if method == http.MethodHead || resp.StatusCode == http.StatusNotModified || resp.StatusCode < 200 {
		return nil, nil // These have no body, except that of a 101, which never ends.
	}
	body, err := ReadBody(resp.Body, resp.ContentLength)
	// If only the closing of the connection ends a body, net/http cannot tell that it was cut short.
	unframed := resp.Close && resp.ContentLength < 0 && len(resp.TransferEncoding) == 0
	if err == nil && unframed && strings.Contains(resp.Header.Get("Content-Type"), "json") &&
		resp.Header.Get("Content-Encoding") == "" && !json.Valid(body) {
		return nil, io.ErrUnexpectedEOF
	}
	return body, err
}

// Decompress sets Body to the text of a reply that is still compressed, as it is
// when the caller has set Accept-Encoding.
func (x *Exchange) Decompress() {
	if x.Response == nil || x.Err != nil {
		return
	}
	var r io.Reader
	var err error
	switch encoding := strings.ToLower(strings.Join(x.Response.Header["Content-Encoding"], ",")); encoding {
	case "", "identity":
		return
	case "gzip", "x-gzip":
		r, err = gzip.NewReader(bytes.NewReader(x.RawBody))
	case "deflate":
		r, err = zlib.NewReader(bytes.NewReader(x.RawBody))
	default:
		err = errors.ErrUnsupported
	}
	if err == nil {
		x.Body, err = ReadBody(r, 0)
	}
	if x.Undecodable = err != nil; x.Undecodable {
		x.Body = nil
	}
}

// IsJSONObject reports whether body is one whole JSON object.
func IsJSONObject(body []byte) bool { return firstByte(body) == '{' && json.Valid(body) }

func firstByte(body []byte) byte {
	if body = bytes.TrimSpace(body); len(body) > 0 {
		return body[0]
	}
	return 0
}

// DecodeObject decodes a JSON object, skipping any field that has another type than expected.
func DecodeObject[T any](data []byte) (T, error) {
	var v T
	if firstByte(data) != '{' {
		return v, errors.New("it is not a JSON object")
	}
	err := json.Unmarshal(data, &v)
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped {
		err = nil
	}
	return v, err
}

// IsWebPage reports whether the reply is HTML, as a proxy's page for signing in is. Some
// APIs label their JSON as HTML, so the label alone does not count.
func (x *Exchange) IsWebPage() bool {
	switch first := firstByte(x.Body); {
	case first == 0 && !x.Undecodable:
		return false
	case first == '{':
		return false
	case strings.Contains(strings.ToLower(x.Response.Header.Get("Content-Type")), "html"):
		return !json.Valid(x.Body)
	}
	const byteOrderMark = "\ufeff"
	return strings.HasPrefix(http.DetectContentType(bytes.TrimPrefix(x.Body, []byte(byteOrderMark))), "text/html")
}

// GrantType returns the grant_type in a request's query, form or JSON body. A request for an OAuth token has one.
func GrantType(req *http.Request, body []byte) string {
	const field = "grant_type"
	if strings.Contains(req.URL.RawQuery, field) {
		return req.URL.Query().Get(field)
	}
	if !bytes.Contains(body, []byte(field)) {
		return ""
	}
	if fields, err := DecodeObject[map[string]string](body); err == nil {
		return fields[field]
	}
	form, _ := url.ParseQuery(string(body)) // It returns the fields that it could read.
	return form.Get(field)
}

// IsOAuthGrant reports whether OAuth itself defines a grant type, so that no payment would have it.
func IsOAuthGrant(grantType string) bool {
	switch grantType {
	case "authorization_code", "client_credentials", "password", "refresh_token":
		return true
	}
	return strings.HasPrefix(grantType, "urn:ietf:params:oauth:")
}

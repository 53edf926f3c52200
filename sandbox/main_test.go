package sandbox_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shopspring/decimal"
	"go.uber.org/goleak"

	"github.com/payonce/payonce/sandbox"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	block  = 5 * time.Millisecond
	final  = 32 * block
	expiry = 152 * block
)

var (
	alice = sandbox.Address("alice")
	dec   = decimal.RequireFromString
)

// A user is a plain HTTP client of one sandbox.
type user struct {
	*testing.T
	box     *sandbox.Sandbox
	client  *http.Client
	timeout time.Duration
}

func newUser(t *testing.T, opts ...sandbox.Option) *user {
	box := sandbox.New(opts...)
	return &user{t, box, &http.Client{Transport: box}, 10 * time.Second}
}

// bubble runs a test on fake time. It never closes the sandbox, so a goroutine
// left behind fails the test.
func bubble(t *testing.T, test func(u *user), opts ...sandbox.Option) {
	synctest.Test(t, func(t *testing.T) { test(newUser(t, opts...)) })
}

type response struct {
	status int // 0 if no reply came
	header http.Header
	body   string
	err    error
}

func (u *user) do(method, url, body string, header ...string) response {
	ctx, cancel := context.WithTimeout(u.Context(), u.timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return response{err: err}
	}
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	res, err := u.client.Do(req)
	if err != nil {
		return response{err: err}
	}
	defer res.Body.Close()
	data, err := io.ReadAll(res.Body)
	return response{res.StatusCode, res.Header, string(data), err}
}

// at returns the JSON value at a dotted path as text, or "absent".
func (r response) at(path string) string {
	var v any
	d := json.NewDecoder(strings.NewReader(r.body))
	d.UseNumber()
	if d.Decode(&v) != nil {
		return "not JSON"
	}
	for step := range strings.SplitSeq(path, ".") {
		found := false
		switch node := v.(type) {
		case map[string]any:
			v, found = node[step]
		case []any:
			if step == "#" {
				return strconv.Itoa(len(node))
			}
			if i, err := strconv.Atoi(step); err == nil && i < len(node) {
				v, found = node[i], true
			}
		}
		if !found {
			return "absent"
		}
	}
	if v == nil {
		return "null"
	}
	return fmt.Sprint(v)
}

func (r response) number(path string) int64 {
	n, _ := strconv.ParseInt(r.at(path), 10, 64)
	return n
}

// want checks a response's status, and pairs of a path and its value.
func (u *user) want(r response, status int, fields ...string) response {
	u.Helper()
	if r.status != status {
		u.Fatalf("status = %d, want %d; body %s; error %v", r.status, status, r.body, r.err)
	}
	for i := 0; i < len(fields); i += 2 {
		if got := r.at(fields[i]); got != fields[i+1] {
			u.Errorf("%s = %s, want %s", fields[i], got, fields[i+1])
		}
	}
	return r
}

func (u *user) wantHeader(r response, pairs ...string) {
	u.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := r.header.Get(pairs[i]); got != pairs[i+1] {
			u.Errorf("%s: %q, want %q", pairs[i], got, pairs[i+1])
		}
	}
}

func (u *user) wantPaid(n int) []sandbox.Payment {
	u.Helper()
	payments := u.box.Payments()
	if len(payments) != n {
		u.Fatalf("%d payments, want %d", len(payments), n)
	}
	return payments
}

// wantPaidOr500 checks the reply to a sandbox's only payment, and the ledger.
func (u *user) wantPaidOr500(r response, paid bool) {
	u.Helper()
	if paid {
		u.want(r, 200)
		u.wantPaid(1)
		return
	}
	u.want(r, 500, "message", "Internal server error.")
	u.wantPaid(0)
}

func (u *user) knot(method, path, key, body string) response {
	return u.do(method, u.box.Knot.URL+path, body, "Authorization", "Bearer "+u.box.Knot.Token, "Idempotency-Key", key)
}

func (u *user) action(name, key, body string) response {
	return u.knot("POST", "/wallets/me/actions/"+name, key, body)
}

// transfer pays alice USDC.
func (u *user) transfer(key, amount string) response {
	return u.action("transfer", key, fmt.Sprintf(`{"to":%q,"amount":%s,"mint":"usdc"}`, alice, amount))
}

func (u *user) probe(key string) response {
	return u.knot("GET", "/wallets/me/actions/transfer", key, "")
}

func (u *user) rpc(method, params string, args ...any) response {
	return u.do("POST", u.box.Solana.URL, fmt.Sprintf(`{"jsonrpc":"2.0","id":7,"method":%q,"params":[%s]}`, method, fmt.Sprintf(params, args...)))
}

func (u *user) transaction(signature string) response {
	return u.rpc("getTransaction", `%q,{"maxSupportedTransactionVersion":1}`, signature)
}

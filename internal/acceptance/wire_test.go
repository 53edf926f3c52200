package acceptance

import (
	"crypto"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/jarcoal/httpmock"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// A wireTap is an httpmock transport that keeps what it is sent.
type wireTap struct {
	*httpmock.MockTransport
	headers []http.Header
	bodies  []string
}

func newWireTap() *wireTap { return &wireTap{MockTransport: httpmock.NewMockTransport()} }

// expect answers one method and URL with each status in turn.
func (tap *wireTap) expect(method, url, reply string, statuses ...int) {
	tap.RegisterResponder(method, url, func(req *http.Request) (*http.Response, error) {
		var body []byte
		if req.Body != nil {
			body, _ = io.ReadAll(req.Body)
		}
		if req.ContentLength != int64(len(body)) || req.URL.String() != url {
			return nil, fmt.Errorf("%s came with a ContentLength of %d, for %q", req.URL, req.ContentLength, body)
		}
		tap.headers, tap.bodies = append(tap.headers, req.Header.Clone()), append(tap.bodies, string(body))
		status := statuses[0]
		statuses = statuses[1:]
		return httpmock.NewStringResponse(status, reply), nil
	})
}

func wantHeaders(t testing.TB, got []http.Header, want ...http.Header) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("the headers are\n%q, want\n%q", got, want)
	}
}

func TestKnotOnTheWire(t *testing.T) {
	const wrapped = "So11111111111111111111111111111111111111112"
	for mint, field := range map[string]string{
		"SOL": "", " sol ": "", "USDC\n": `,"mint":"USDC"`, sandbox.USDT: `,"mint":"` + sandbox.USDT + `"`, wrapped: `,"mint":"` + wrapped + `"`,
	} {
		inWorld(t, func(w *world) {
			tap := newWireTap()
			tap.expect("POST", "https://api.useknot.xyz/wallets/me/actions/transfer", knotPaid(""), 500, 502, 200)
			knot := w.trusting(func(c *payonce.KnotConfig) { c.Token, c.HTTPTransport = "tok\n", tap })
			_, err := knot.Transfer(w.Context(), payonce.TransferRequest{Record: record("10482"), To: " " + alice + "\n", Amount: dec("2.50"), Mint: mint})
			w.must(err)

			body := `{"to":"` + alice + `","amount":2.5` + field + `}`
			header := func(key string) http.Header {
				return http.Header{"Authorization": {"Bearer tok"}, "Content-Type": {"application/json"}, "Idempotency-Key": {key}}
			}
			wantStrings(w, "bodies", tap.bodies, body, body, body)
			wantHeaders(w, tap.headers, header("payout-10482"), header("payout-10482~2"), header("payout-10482~2"))
		})
	}
}

func TestFinrockOnTheWire(t *testing.T) {
	for scheme, authorization := range map[string]string{"": "Token tok", "Bearer": "Bearer tok"} {
		inWorld(t, func(w *world) {
			tap := newWireTap()
			tap.expect("POST", "https://api.finrock.io/dac/v1/transaction", finrockTx("Pending", ""), 500, 201)
			tap.expect("GET", "https://api.finrock.io/dac/v1/transaction/..%2Fa%3Fb%23c", `{"id":"../a?b#c","status":"Success"}`, 200)
			finrock := w.finrock(func(c *payonce.FinrockConfig) {
				c.APIKey, c.Token, c.AuthScheme, c.HTTPTransport = "key", "tok", scheme, tap
			})
			_, err := finrock.CreateTransaction(w.Context(),
				payonce.TransactionRequest{Record: record("10482"), Asset: " USDT_ETH ", Amount: dec("100.0"), Destination: "0xA11ce\n"})
			w.must(err)
			_, err = finrock.GetTransaction(w.Context(), " ../a?b#c\n")
			w.must(err)

			const body = `{"asset":"USDT_ETH","amount":100,"destination_address":"0xA11ce",` +
				`"destination_type":"EXTERNAL","source_type":"INTERNAL","sequence_id":"payout-10482"}`
			read := http.Header{"Authorization": {authorization}, "X-Api-Key": {"key"}}
			write := read.Clone()
			write.Set("Content-Type", "application/json")
			wantStrings(w, "bodies", tap.bodies, body, body, "")
			wantHeaders(w, tap.headers, write, write, read)
		})
	}
}

// An hsmSigner is a crypto.Signer that is no *rsa.PrivateKey.
type hsmSigner struct {
	crypto.Signer
	err error
}

func (s *hsmSigner) Sign(random io.Reader, digest []byte, opts crypto.SignerOpts) ([]byte, error) {
	if s.err != nil {
		return nil, s.err
	}
	return s.Signer.Sign(random, digest, opts)
}

func TestEveryAttemptHasANewJWTWithFinrocksClaims(t *testing.T) {
	bodyHash := func(body string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(body))) }
	// The client never sends the body of Finrock's test vector, so it checks this test's own hash.
	wantStrings(t, "hash", []string{bodyHash(`{"asset":"BTC","amount":0.0675,"type":"Withdraw","ts":1715933321398}`)},
		"6fd6a31980c78e97a5b1a12138b979934fb825f035c1ea2d3a8037a595bcedfb")

	inWorld(t, func(w *world) {
		tap, key := newWireTap(), &hsmSigner{Signer: w.box.Finrock.PrivateKey()}
		tap.expect("POST", "https://gateway.test/finrock/dac/v1/transaction", finrockTx("Pending", ""), 500, 500, 200)
		tap.expect("GET", "https://gateway.test/finrock/dac/v1/transaction/tx1", finrockTx("Success", ""), 500, 200)
		nonces := map[any]bool{}
		check := baseFunc(func(req *http.Request) (*http.Response, error) {
			resp, sendErr := tap.RoundTrip(req)
			claims, now := jwt.MapClaims{}, float64(time.Now().Unix())
			_, err := jwt.ParseWithClaims(strings.TrimPrefix(req.Header.Get("Authorization"), "Token "), claims,
				func(*jwt.Token) (any, error) { return key.Public(), nil }, jwt.WithValidMethods([]string{"RS256"}))
			w.must(err)
			want := jwt.MapClaims{"uri": req.URL.Path, "nonce": claims["nonce"], "iat": now, "exp": now + 25, "sub": "key"}
			if req.Method == "POST" {
				want["bodyhash"] = bodyHash(tap.bodies[0])
			}
			if !maps.Equal(claims, want) {
				w.Errorf("the claims are %v, want %v", claims, want)
			}
			nonces[claims["nonce"]] = true
			return resp, sendErr
		})
		finrock := w.finrock(func(c *payonce.FinrockConfig) {
			c.APIKey, c.Token, c.PrivateKey, c.BaseURL, c.HTTPTransport = "key", "", key, "https://gateway.test/finrock/", check
			c.Retry.InitialWait = time.Minute // outlasts a JWT
		})
		_, err := finrock.CreateTransaction(w.Context(), withdrawal("1"))
		w.must(err)
		_, err = finrock.Wait(w.Context(), "tx1")
		w.must(err)
		if len(nonces) != 5 {
			w.Fatalf("five requests had the nonces %v", nonces)
		}
	})
}

func TestASignerThatFailsSendsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		key := &hsmSigner{Signer: w.box.Finrock.PrivateKey(), err: io.ErrClosedPipe}
		finrock := w.finrock(func(c *payonce.FinrockConfig) { c.Token, c.PrivateKey = "", key })
		_, err := finrock.CreateTransaction(w.Context(), withdrawal("1"))
		wantError(w, err, payonce.NotExecuted, retryable, io.ErrClosedPipe)
		w.wantPaid(0)

		key.err = nil
		w.box.Finrock.Script(sandbox.LoseReply)
		_, err = finrock.CreateTransaction(w.Context(), withdrawal("1"))
		w.must(err)
		w.wantPaid(1)
	})
}

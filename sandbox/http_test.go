package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce/sandbox"
)

func TestOverRealConnections(t *testing.T) {
	for _, h2 := range []bool{false, true} {
		t.Run(fmt.Sprint("HTTP2=", h2), func(t *testing.T) {
			u := newUser(t)
			if err := u.box.Listen(); err != nil {
				t.Fatal(err)
			}
			defer u.box.Close()
			// A reused connection would let net/http send a request again by itself.
			pool := &http.Transport{Protocols: new(http.Protocols), DisableKeepAlives: true}
			pool.Protocols.SetHTTP1(!h2)
			pool.Protocols.SetUnencryptedHTTP2(h2)
			u.client.Transport = pool

			u.box.Knot.Script(sandbox.LoseReply, sandbox.CutReply, sandbox.BadGateway, sandbox.None, sandbox.Hang)
			u.want(u.transfer("k", "1"), 0)
			u.wantPaid(1)
			if r := u.transfer("k", "1"); r.err == nil {
				t.Errorf("a cut reply was read whole: %s", r.body)
			}
			u.wantHeader(u.want(u.transfer("k", "1"), 502), "Content-Type", "text/html")
			u.wantHeader(u.want(u.transfer("k", "1"), 200), "Idempotency-Status", "cached")
			u.want(u.create("s", "1"), 200)
			u.want(u.rpc("getSlot", ""), 200, "error", "absent")

			go func() {
				for len(u.box.Payments()) < 3 && t.Context().Err() == nil {
					runtime.Gosched()
				}
				u.box.Close()
			}()
			if r := u.transfer("hangs", "2"); r.err == nil || errors.Is(r.err, context.DeadlineExceeded) {
				t.Errorf("Close did not end a hung request: %v", r.err)
			}
		})
	}
}

func TestAnUnreachableServiceLooksLikeAFailedDial(t *testing.T) {
	bubble(t, func(u *user) {
		u.box.Finrock.SetDown(true)
		u.box.Knot.ScriptReads(sandbox.LoseRequest)
		for url, want := range map[string]string{
			u.box.Finrock.URL:           "GetConn dial",
			"https://elsewhere.invalid": "GetConn dial",
			u.box.Knot.URL:              "GetConn GotConn read",
		} {
			var saw []string
			ctx := httptrace.WithClientTrace(u.Context(), &httptrace.ClientTrace{
				GetConn: func(string) { saw = append(saw, "GetConn") },
				GotConn: func(httptrace.GotConnInfo) { saw = append(saw, "GotConn") },
			})
			req, _ := http.NewRequestWithContext(ctx, "GET", url, nil)
			_, err := u.client.Do(req) //nolint:bodyclose // there is no response
			if op, ok := errors.AsType[*net.OpError](err); ok {
				saw = append(saw, op.Op)
			}
			if got := strings.Join(saw, " "); got != want {
				u.Errorf("%s: %s, want %s", url, got, want)
			}
		}
		u.box.Finrock.SetDown(false)
		u.want(u.create("s", "1"), 200)
	})
}

func TestAHeaderWithANewlineIsNotSent(t *testing.T) {
	bubble(t, func(u *user) {
		u.box.Knot.Token += "\n"
		u.want(u.transfer("k", "1"), 0)
		u.wantPaid(0)
	})
}

func TestLatency(t *testing.T) {
	bubble(t, func(u *user) {
		start := time.Now()
		u.want(u.transfer("a", "1"), 200)
		if took, paid := time.Since(start), u.wantPaid(1)[0].Time.Sub(start); took != 2*time.Second || paid != time.Second {
			u.Errorf("paid after %s, answered after %s", paid, took)
		}
		u.timeout = time.Millisecond
		if r := u.transfer("b", "1"); !errors.Is(r.err, context.DeadlineExceeded) {
			u.Errorf("error = %v", r.err)
		}
		u.wantPaid(1)
		time.Sleep(time.Second)
		u.wantPaid(2)
	}, sandbox.Latency(time.Second))
}

func TestCloseEndsAHungRoundTrip(t *testing.T) {
	bubble(t, func(u *user) {
		u.box.Knot.Script(sandbox.Hang)
		time.AfterFunc(time.Second, u.box.Close)
		if r := u.transfer("k", "1"); r.err == nil || errors.Is(r.err, context.DeadlineExceeded) {
			u.Errorf("error = %v", r.err)
		}
		u.want(u.probe("k"), 0)
		u.wantPaid(1)
	})
}

// The time per payout should not grow with the ledger.
func BenchmarkPayout(b *testing.B) {
	for _, size := range []int{1000, 100_000} {
		b.Run(fmt.Sprint("ledger=", size), func(b *testing.B) {
			box := sandbox.New(sandbox.NoLimits())
			n := 0
			post := func(url, body string) {
				req, _ := http.NewRequest("POST", url, strings.NewReader(body))
				req.Header = http.Header{
					"Content-Type": {"application/json"}, "Authorization": {"Bearer " + box.Knot.Token}, "Idempotency-Key": {strconv.Itoa(n)},
				}
				res, err := box.RoundTrip(req)
				if err != nil || res.StatusCode != 200 {
					b.Fatal(res, err)
				}
				res.Body.Close()
			}
			pay := func() {
				n++
				post(box.Knot.URL+"/wallets/me/actions/transfer", `{"to":"`+sandbox.Address(strconv.Itoa(n))+`","amount":1,"mint":"USDC"}`)
			}
			for range size {
				pay()
			}
			for b.Loop() {
				pay()
				post(box.Solana.URL, `{"jsonrpc":"2.0","id":1,"method":"getSignaturesForAddress","params":["`+box.Knot.Wallet+`",{"limit":1,"commitment":"confirmed"}]}`)
			}
		})
	}
}

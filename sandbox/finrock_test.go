package sandbox_test

import (
	"crypto/sha256"
	"fmt"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/payonce/payonce/sandbox"
)

const transactions = "/dac/v1/transaction"

func order(id, amount string) string {
	return fmt.Sprintf(`{"asset":"USDT_ETH","amount":%s,"destination_address":"0xabc",`+
		`"destination_type":"EXTERNAL","source_type":"INTERNAL","sequence_id":%q}`, amount, id)
}

func (u *user) finrock(method, path, token, body string) response {
	return u.do(method, u.box.Finrock.URL+path, body, "X-Api-Key", u.box.Finrock.APIKey, "Authorization", "Token "+token)
}

func (u *user) create(id, amount string) response {
	return u.finrock("POST", transactions, u.box.Finrock.Token, order(id, amount))
}

func (u *user) poll(id string) response {
	return u.finrock("GET", transactions+"/"+id, u.box.Finrock.Token, "")
}

func TestFinrockTransaction(t *testing.T) {
	bubble(t, func(u *user) {
		const amount = "123456789012345678.000000000000000001"
		first := u.want(u.create("s", amount), 200, "status", "Pending", "amount", amount, "dest_id", "0xabc", "hash", "null")
		id := first.at("id")
		if p := u.wantPaid(1)[0]; p.Key != "s" || p.Reference != id || p.Asset != "USDT_ETH" || !p.Amount.Equal(dec(amount)) {
			u.Errorf("ledger has %v", p)
		}
		for _, status := range []string{"Pending", "Processing", "Success"} {
			u.want(u.poll(id), 200, "status", status)
			time.Sleep(30 * time.Second)
		}
		time.Sleep(100 * time.Hour)
		if again := u.create("s", "9"); again.body != first.body {
			u.Errorf("repeat = %s, want %s", again.body, first.body)
		}
		u.want(u.poll("other"), 404)
		u.want(u.create("t", `"9"`), 400)
		u.wantPaid(1)
		u.create("", "1")
		u.create("", "1")
		u.wantPaid(3)
	}, sandbox.SettleTime(time.Minute))
}

func TestFinrockFaults(t *testing.T) {
	for _, tt := range []struct {
		fault                sandbox.Fault
		status, paid, repeat int
		ends                 string
	}{
		{sandbox.FailBeforePaying, 500, 0, 200, "Success"},
		{sandbox.FailAfterPaying, 500, 1, 200, "Success"},
		{sandbox.LoseReply, 0, 1, 200, "Success"},
		{sandbox.Crash, 0, 1, 200, "Success"},
		{sandbox.BadGateway, 502, 1, 200, "Success"},
		{sandbox.RateLimited, 429, 0, 200, "Success"},
		{sandbox.Refuse, 400, 0, 200, "Success"},
		{sandbox.Slow(time.Minute), 0, 0, 409, "Success"},
		{sandbox.EndFailed, 200, 0, 200, "Failed"},
		{sandbox.LoseReply.FailingOnChain(), 0, 0, 200, "Failed"},
		{sandbox.EndAs("AML_Blocked"), 200, 0, 200, "AML_Blocked"},
	} {
		t.Run(tt.fault.String(), func(t *testing.T) {
			bubble(t, func(u *user) {
				u.box.Finrock.Script(tt.fault)
				u.want(u.create("s", "1"), tt.status)
				u.wantPaid(tt.paid)
				u.want(u.create("s", "1"), tt.repeat)
				time.Sleep(time.Hour)
				u.want(u.poll(u.create("s", "1").at("id")), 200, "status", tt.ends)
				u.wantPaid(map[string]int{"Success": 1}[tt.ends])
			})
		})
	}
}

func TestSetStatusMovesTheLedger(t *testing.T) {
	bubble(t, func(u *user) {
		id := u.create("s", "1").at("id")
		u.box.Finrock.SetStatus(id, "NeedsApproval")
		time.Sleep(time.Hour)
		u.box.Finrock.ScriptReads(sandbox.Refuse, sandbox.FailBeforePaying)
		u.want(u.poll(id), 404)
		u.want(u.poll(id), 500)
		u.want(u.poll(id), 200, "status", "NeedsApproval")
		u.wantPaid(0)
		u.box.Finrock.SetStatus(id, "Success")
		u.box.Finrock.SetStatus(id, "Success")
		u.want(u.poll(id), 200, "status", "Success")
		u.wantPaid(1)
	})
}

func TestFinrockChecksTheJWT(t *testing.T) {
	bubble(t, func(u *user) {
		body, now, nonce := order("s", "1"), time.Now().Unix(), 0
		hash := fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
		sign := func(method jwt.SigningMethod, changes jwt.MapClaims) string {
			nonce++
			claims := jwt.MapClaims{"uri": transactions, "nonce": nonce, "iat": now, "exp": now + 25, "sub": u.box.Finrock.APIKey, "bodyhash": hash}
			for name, value := range changes {
				if claims[name] = value; value == nil {
					delete(claims, name)
				}
			}
			token, err := jwt.NewWithClaims(method, claims).SignedString(u.box.Finrock.PrivateKey())
			if err != nil {
				u.Fatal(err)
			}
			return token
		}
		for _, changes := range []jwt.MapClaims{
			{"uri": "/"}, {"nonce": nil}, {"sub": "x"}, {"iat": nil}, {"exp": nil}, {"exp": now + 30},
			{"iat": now - 26, "exp": now - 1}, {"iat": now + 5}, {"bodyhash": "00"}, {"bodyhash": nil, "bodyHash": hash},
		} {
			if r := u.finrock("POST", transactions, sign(jwt.SigningMethodRS256, changes), body); r.status != 401 {
				u.Errorf("%v: status %d", changes, r.status)
			}
		}
		good := sign(jwt.SigningMethodRS256, nil)
		u.want(u.finrock("POST", transactions, sign(jwt.SigningMethodRS512, nil), body), 401)
		u.want(u.finrock("POST", transactions, good[:len(good)-8]+"AAAAAAAA", body), 401)
		u.want(u.do("POST", u.box.Finrock.URL+transactions, body, "Authorization", "Token "+good), 401)
		u.wantPaid(0)
		path := transactions + "/" + u.want(u.finrock("POST", transactions, good, body), 200).at("id")
		u.want(u.finrock("POST", transactions, good, body), 401, "message", "nonce was used before")
		u.want(u.finrock("GET", path, sign(jwt.SigningMethodRS256, jwt.MapClaims{"uri": path, "bodyhash": nil, "nonce": "text"}), ""), 200)
	})
}

func TestFinrockRateLimit(t *testing.T) {
	bubble(t, func(u *user) {
		u.wantHeader(u.poll("x"), "x-rate-limit-limit", "1m", "x-rate-limit-remaining", "999", "x-rate-limit-reset", "2000-01-01T00:01:00.0000000Z")
		for range 999 {
			u.want(u.poll("x"), 404)
		}
		u.wantHeader(u.want(u.create("s", "1"), 429), "x-rate-limit-remaining", "0", "Retry-After", "")
		u.wantPaid(0)
		time.Sleep(time.Minute)
		u.want(u.create("s", "1"), 200)
	})
}

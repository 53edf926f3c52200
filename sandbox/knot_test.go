package sandbox_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce/sandbox"
)

func TestTransfer(t *testing.T) {
	bubble(t, func(u *user) {
		r := u.want(u.transfer("k", "25"), 200,
			"message", "USDC transfer completed successfully.", "data.amount", "25", "data.fee", "0.35",
			"data.totalDeducted", "25.35", "data.feeMode", "added", "data.mint", sandbox.USDC, "data.recipient", alice)
		u.wantHeader(r, "Idempotency-Status", "fresh", "X-RateLimit-Limit", "30", "X-RateLimit-Remaining", "29")
		want := sandbox.Payment{
			Provider: sandbox.ProviderKnot, Kind: sandbox.KindTransfer, Key: "k", Reference: r.at("data.signature"),
			To: alice, Asset: sandbox.USDC, Amount: dec("25"), Time: time.Now(),
		}
		if got := u.wantPaid(1)[0]; fmt.Sprint(got) != fmt.Sprint(want) {
			u.Errorf("ledger has %v, want %v", got, want)
		}
		u.want(u.action("transfer", "", `{"to":"`+alice+`","amount":0.5}`), 200, "data.amount", "0.5 SOL", "data.mint", "null", "data.fee", "0.006")
		u.want(u.knot("GET", "/wallets/me/balances", "", ""), 200,
			"data.address", u.box.Knot.Wallet, "data.tokens.19.symbol", "USDC", "data.tokens.19.balance", "999999974.65")
	})
}

func TestWhatTheRecipientGets(t *testing.T) {
	for _, tt := range []struct{ balance, amount, sent, got string }{
		{"100", "2.01", "2.01", "2.009999"},
		{"100", "2.0100000000000002", "2.0100000000000002", "2.01"},
		{"100", "0.0000001", "1e-7", "0"},
		{"25.35", "25", "25", "25"},
		{"25.2", "25", "24.65", "24.65"},
	} {
		bubble(t, func(u *user) {
			u.box.Knot.SetBalance(sandbox.USDC, dec(tt.balance))
			u.want(u.transfer("k", tt.amount), 200, "data.amountSent", tt.sent)
			if got := u.wantPaid(1)[0].Amount; !got.Equal(dec(tt.got)) {
				u.Errorf("%s of %s paid %s, want %s", tt.amount, tt.balance, got, tt.got)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	to := `{"to":"` + alice + `",`
	for _, tt := range []struct {
		action, body string
		status       int
		says         string
	}{
		{"transfer", to + `"amount":"25"}`, 400, "expected number, received string"},
		{"transfer", to + `"amount":1,"mint":null}`, 400, "expected string, received null"},
		{"transfer", to + `"amount":-1}`, 400, "too_small"},
		{"transfer", to + `"amount":1e999}`, 400, "invalid_type"},
		{"transfer", `{"to":"short","amount":1}`, 400, "too_small"},
		{"transfer", `[]`, 400, "expected object, received array"},
		{"transfer", `{`, 500, "Internal server error."},
		{"transfer", `{"to":"` + strings.Repeat("0", 40) + `","amount":0.1}`, 500, "Internal server error."},
		{"transfer", to + `"amount":1,"mint":"NOSUCH"}`, 400, `Token \"NOSUCH\" not found.`},
		{"transfer", to + `"amount":150,"mint":"USDC"}`, 403, "Transaction value of $150.00 exceeds single transaction limit of $100."},
		{"transfer", to + `"amount":30,"mint":"USDC"}`, 400, "Insufficient token balance. Have 25.200000, need at least 30"},
		{"transfer", to + `"amount":0.1,"mint":"SOL"}`, 400, "No token account found for mint So111"},
		{"transfer", to + `"amount":0.5}`, 400, "Have 0.001000 SOL, need at least 0.500010 SOL"},
		{"transfer", to + `"amount":1,"mint":"USDC"}`, 500, "Internal server error."}, // no SOL for the new account
		{"trade", `{"from":"USDC","to":"NOSUCH","amount":1}`, 500, "Internal server error."},
		{"trade", `{"from":"USDC","to":"SOL","amount":1,"slippageBps":1.5}`, 400, "expected int"},
		{"trade", `{"from":"USDC","to":"SOL","amount":1}`, 400, "Insufficient SOL for gas fees"},
		{"add-liquidity", `{"pool":"` + alice + `","amountX":0,"amountY":0}`, 400, "ZodError"},
		{"add-liquidity", `{"pool":"` + alice + `","amountX":1,"strategy":"x"}`, 400, "invalid_value"},
		{"add-liquidity", `{"pool":"` + alice + `","amountX":0.2}`, 400, "Position value too low"},
		{"add-liquidity", `{"pool":"` + alice + `","amountX":30}`, 400, "Insufficient USDC balance. You have 25.2 USDC but need 30 USDC."},
		{"claim-rewards", `{"positionId":"7"}`, 400, "Invalid UUID"},
		{"remove-liquidity", `{"positionId":"00000000-0000-4000-8000-000000000001"}`, 400, "Position not found"},
		{"burn", `{}`, 404, "Resource not found."},
	} {
		bubble(t, func(u *user) {
			u.box.Knot.SetBalance("USDC", dec("25.2"))
			u.box.Knot.SetBalance("SOL", dec("0"))
			u.box.Knot.SetBalance("", dec("0.001"))
			if r := u.action(tt.action, "k", tt.body); r.status != tt.status || !strings.Contains(r.body, tt.says) {
				u.Errorf("%s: got %d %s, want %d %s", tt.body, r.status, r.body, tt.status, tt.says)
			}
			u.want(u.probe("k"), 404)
			u.wantPaid(0)
		})
	}
}

func TestAKeyIsTiedToNothingAndLastsADay(t *testing.T) {
	bubble(t, func(u *user) {
		first := u.transfer("k", "1")
		time.Sleep(23 * time.Hour)
		again := u.action("trade", "k", `{}`)
		u.wantHeader(again, "Idempotency-Status", "cached")
		if again.body != first.body {
			u.Errorf("replay = %s, want %s", again.body, first.body)
		}
		u.wantPaid(1)
		time.Sleep(2 * time.Hour)
		u.transfer("k", "1")
		u.wantPaid(2)
		u.want(u.transfer(strings.Repeat("k", 129), "1"), 400, "data.code", "INVALID_IDEMPOTENCY_KEY")
	})
}

func TestEqualTransfersUnderOneBlockhashAreOne(t *testing.T) {
	bubble(t, func(u *user) {
		u.want(u.transfer("b", "1"), 200, "data.signature", u.transfer("a", "1").at("data.signature"))
		u.wantPaid(1)
		time.Sleep(block)
		u.transfer("c", "1")
		u.wantPaid(2)
	})
}

func TestRestartKillsWhatIsRunning(t *testing.T) {
	bubble(t, func(u *user) {
		u.box.Knot.Script(sandbox.Slow(2*time.Second), sandbox.None.LandingLate())
		time.AfterFunc(time.Second, u.box.Knot.Restart)
		u.want(u.transfer("unsigned", "1"), 0)
		time.AfterFunc(block, u.box.Knot.Restart)
		u.want(u.transfer("broadcast", "2"), 0)
		time.Sleep(time.Minute)
		u.want(u.probe("broadcast"), 404)
		if key := u.wantPaid(1)[0].Key; key != "broadcast" {
			u.Errorf("paid %s", key)
		}
	})
}

func TestKnotKeepsItsWord(t *testing.T) {
	bubble(t, func(u *user) {
		first := u.want(u.transfer("a", "25"), 200, "data.amount", "25 USDC")
		u.box.Knot.Restart()
		u.want(u.transfer("a", "25"), 200, "data.cached", "true", "data.originalResponse.signature", first.at("data.signature"))
		u.box.Knot.Script(sandbox.UnavailableAfterPaying)
		u.want(u.transfer("b", "25"), 503, "data.cached", "absent")
		u.want(u.transfer("b", "25"), 503, "data.cached", "true", "data.code", "RPC_CONNECTION_ERROR")
		u.wantPaid(1)
		u.want(u.transfer("c", "25"), 200) // in the same block as a
		u.box.Knot.SetBalance("USDC", dec("25.2"))
		u.want(u.transfer("d", "25"), 400, "data.code", "INSUFFICIENT_FUNDS")
		u.wantPaid(2)
	}, sandbox.KnotKeepsItsWord())
}

func TestDailyLimitRolls(t *testing.T) {
	bubble(t, func(u *user) {
		for range 5 {
			u.want(u.transfer("", "100"), 200)
			time.Sleep(time.Hour)
		}
		u.want(u.transfer("", "1"), 403, "data.code", "POLICY_VIOLATION")
		time.Sleep(19 * time.Hour)
		u.want(u.transfer("", "100"), 200)
		u.wantPaid(6)
	})
}

func TestRateLimits(t *testing.T) {
	bubble(t, func(u *user) {
		u.transfer("k", "1")
		time.Sleep(20500 * time.Millisecond)
		for range 29 {
			u.want(u.probe("k"), 200)
		}
		r := u.want(u.probe("k"), 429, "data.code", "RATE_LIMIT_EXCEEDED", "data.retryAfterSeconds", "40")
		reset := strconv.FormatInt(time.Now().Add(39500*time.Millisecond).Unix(), 10)
		u.wantHeader(r, "Retry-After", "40", "X-RateLimit-Limit", "30", "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", reset)
		for range 69 {
			u.want(u.knot("GET", "/health", "", ""), 200, "data.network", "mainnet-beta")
		}
		u.wantHeader(u.want(u.probe("k"), 429), "X-RateLimit-Limit", "100")
		time.Sleep(39500 * time.Millisecond)
		u.want(u.probe("k"), 200)
		u.want(u.probe("k"), 429)
	})
	bubble(t, func(u *user) {
		for range 120 {
			u.wantHeader(u.want(u.transfer("", "1000"), 200), "X-RateLimit-Limit", "")
		}
	}, sandbox.NoLimits())
}

func TestSessions(t *testing.T) {
	bubble(t, func(u *user) {
		u.want(u.do("GET", u.box.Knot.URL+"/wallets/me/balances", ""), 401, "message", "Missing or invalid Authorization header")
		time.Sleep(6 * 24 * time.Hour)
		u.transfer("k", "1")
		renewed := u.want(u.knot("POST", "/connect/refresh", "", ""), 200, "data.solanaAddress", u.box.Knot.Wallet)
		u.want(u.probe("k"), 200)
		time.Sleep(24 * time.Hour)
		u.wantHeader(u.want(u.probe("k"), 401, "message", "Token expired"), "X-RateLimit-Limit", "100")
		u.want(u.knot("POST", "/connect/refresh", "", ""), 401, "data", "null")
		u.box.Knot.Token = renewed.at("data.sessionToken")
		u.want(u.transfer("", "1"), 200)
		u.box.Knot.Token = sandbox.New(sandbox.Wallet("other")).Knot.Token
		u.want(u.probe("k"), 401, "message", "Agent not found")
		u.box.Knot.Token = "junk"
		u.want(u.probe("k"), 401, "message", "Invalid token")
	})
}

func TestTrade(t *testing.T) {
	bubble(t, func(u *user) {
		const body = `{"from":"USDC","to":"SOL","amount":20}`
		u.box.Knot.Script(sandbox.None, sandbox.NoSignature, sandbox.RefuseAfterPaying, sandbox.Refuse)
		r := u.want(u.action("trade", "", body), 200, "data.inputAmount", "20 USDC", "data.outputAmount", "0.132000 SOL", "data.feeBps", "100")
		u.want(u.action("trade", "", body), 200, "data.signature", "absent", "data.explorerUrl", "https://solscan.io/tx/undefined")
		u.want(u.action("trade", "", body), 400, "message", "Trade execution failed: Transaction timed out")
		u.want(u.action("trade", "", body), 400, "data.code", "TRADE_ERROR")
		if p := u.wantPaid(3)[0]; p.Kind != sandbox.KindTrade || p.To != u.box.Knot.Wallet || p.Asset != "" || !p.Amount.Equal(dec("0.132")) {
			u.Errorf("ledger has %v", p)
		}
		time.Sleep(final)
		u.want(u.transaction(r.at("data.signature")), 200, "result.meta.err", "null", "result.transaction.message.accountKeys.0", u.box.Knot.Wallet)
	})
}

func TestATradeSlipsWhateverItsBound(t *testing.T) {
	for fault, reported := range map[sandbox.Fault]string{
		sandbox.None.Slipping(5000):      "9.900000 USDT",
		sandbox.QuoteOnly.Slipping(5000): "19.800000 USDT",
	} {
		bubble(t, func(u *user) {
			u.box.Knot.Script(fault)
			u.want(u.action("trade", "", `{"from":"USDC","to":"USDT","amount":20,"slippageBps":1}`), 200, "data.outputAmount", reported)
			u.wantBalance(u.box.Knot.Wallet, "USDT", "1000000009.9")
			if p := u.wantPaid(1)[0]; !p.Amount.Equal(dec("9.9")) {
				u.Errorf("ledger has %v", p)
			}
		})
	}
}

func TestPayingKnotsFeeWallet(t *testing.T) {
	bubble(t, func(u *user) {
		feeWallet := u.box.Knot.FeeWallet
		u.want(u.pay(feeWallet, "USDC", "25"), 500) // Knot creates the same missing account twice.
		u.box.Solana.OpenTokenAccount(feeWallet, "USDC")
		u.want(u.pay(feeWallet, "USDC", "25"), 200, "data.amountSent", "25")
		u.wantBalance(feeWallet, "USDC", "25.35")
		u.want(u.pay(feeWallet, "", "0.5"), 200)
		u.wantBalance(feeWallet, "", "1.506")
		if p := u.wantPaid(2)[0]; !p.Amount.Equal(dec("25")) {
			u.Errorf("ledger has %v", p)
		}
	})
}

func TestTheTwoFormsOfSOLInTheBalances(t *testing.T) {
	bubble(t, func(u *user) { u.want(u.knot("GET", "/wallets/me/balances", "", ""), 200, "data.sol", "10000000") })
	bubble(t, func(u *user) {
		u.want(u.knot("GET", "/wallets/me/balances", "", ""), 200, "data.sol.balance", "10000000")
	}, sandbox.SOLAsObject())
}

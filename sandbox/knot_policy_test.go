package sandbox_test

import (
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce/sandbox"
)

const policyPath = "/wallets/me/policy"

func TestPolicyRoute(t *testing.T) {
	bubble(t, func(u *user) {
		const policy = "data.policy."
		r := u.want(u.knot("GET", policyPath, "", ""), 200, policy+"maxSingleTransactionInUsd", "100", policy+"dailyLimitInUsd", "500",
			policy+"allowedRecipients.#", "0", policy+"allowTrading", "true", policy+"sessionExpirationHours", "168")
		u.wantHeader(r, "X-RateLimit-Remaining", "28")
		r = u.want(u.knot("PATCH", policyPath, "", `{"dailyLimitInUsd":60}`), 200, policy+"dailyLimitInUsd", "60", policy+"maxSingleTransactionInUsd", "100")
		u.wantHeader(r, "X-RateLimit-Remaining", "26")
		for _, bad := range []string{`{"dailyLimitInUsd":0}`, `{"dailyLimitInUsd":900,"allowTrading":"no"}`, `{"allowedRecipients":[1]}`, `{"sessionExpirationHours":9000}`} {
			u.want(u.knot("PATCH", policyPath, "", bad), 400, "error.name", "ZodError")
		}

		u.want(u.transfer("", "22"), 200)
		u.want(u.transfer("", "50"), 403, "data.code", "POLICY_VIOLATION",
			"message", "Transaction would exceed daily USD limit of $60. Already spent: $22.00 today. Attempting to spend: $50.00.")
		u.want(u.transfer("", "38"), 200)
		time.Sleep(24 * time.Hour)
		u.want(u.transfer("", "60"), 200)
		u.wantPaid(3)
	})
}

func TestSetPolicy(t *testing.T) {
	bubble(t, func(u *user) {
		p := u.box.Knot.Policy()
		p.MaxSingleTransactionUSD = 12.5
		p.AllowedRecipients = []string{alice}
		p.AllowTrading = false
		p.AllowLiquidityProvision = false
		u.box.Knot.SetPolicy(p)
		u.want(u.transfer("", "13"), 403, "message", "Transaction value of $13.00 exceeds single transaction limit of $12.5.")
		u.want(u.pay(bob, "USDC", "1"), 403, "message", "Recipient "+bob+" is not in your allowed recipients list.")
		u.want(u.action("trade", "", `{"from":"USDC","to":"SOL","amount":2}`), 403, "message", "Trading is not enabled for this agent.")
		u.want(u.action("add-liquidity", "", `{"pool":"`+alice+`","amountX":2}`), 403, "message", "Liquidity provision is not enabled for this agent.")
		u.want(u.transfer("", "12.5"), 200)
		u.wantPaid(1)
	}, sandbox.NoPolicy())
}

func TestThePolicySetsTheLifeOfNewTokens(t *testing.T) {
	bubble(t, func(u *user) {
		u.want(u.knot("PATCH", policyPath, "", `{"sessionExpirationHours":1}`), 200)
		renewed := u.knot("POST", "/connect/refresh", "", "").at("data.sessionToken")
		time.Sleep(time.Hour)
		u.want(u.probe("k"), 404)
		u.box.Knot.Token = renewed
		u.want(u.probe("k"), 401, "message", "Token expired")
	})
}

// payTogether makes n transfers of $100 at once, each to its own recipient, and wants a 200 for all.
func (u *user) payTogether(n int) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			if r := u.pay(sandbox.Address(strconv.Itoa(i)), "USDC", "100"); r.status != 200 {
				u.Errorf("transfer %d: %s", i, r.body)
			}
		})
	}
	wg.Wait()
}

func (u *user) wantSpent(usd string) {
	u.Helper()
	u.want(u.transfer("", "1"), 403,
		"message", "Transaction would exceed daily USD limit of $500. Already spent: $"+usd+" today. Attempting to spend: $1.00.")
}

func TestConcurrentTransfersAllPassTheDailyLimit(t *testing.T) {
	bubble(t, func(u *user) {
		u.box.Solana.OpenTokenAccount(u.box.Knot.FeeWallet, "USDC")
		u.payTogether(25)
		u.wantSpent("2500.00")
		u.wantPaid(25)
	}, sandbox.LandingDelay(2))
}

func TestTransfersThatLoseTheRaceForTheFeeAccountCountAsSpent(t *testing.T) {
	bubble(t, func(u *user) {
		u.payTogether(5)
		u.wantSpent("500.00")
		u.wantPaid(1)
	}, sandbox.LandingDelay(2))
}

func TestSpendingIsWhatKnotAnsweredWith200(t *testing.T) {
	bubble(t, func(u *user) {
		u.want(u.addLiquidity(), 200) // Knot does not count a deposit.
		u.box.Knot.SetBalance("USDC", dec("1000"))
		u.box.Knot.Script(sandbox.FailAfterPaying, sandbox.FailOnChain)
		u.want(u.transfer("", "99"), 500)
		for range 5 {
			u.want(u.transfer("", "100"), 200)
			time.Sleep(block)
		}
		u.wantSpent("500.00")
		u.wantPaid(6)
	})
}

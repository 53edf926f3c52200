package sandbox_test

import (
	"slices"
	"testing"
	"time"

	"github.com/payonce/payonce/sandbox"
)

var pool = sandbox.Address("pool")

// addLiquidity leaves the wallet with 40 of each token, and deposits it all.
func (u *user) addLiquidity() response {
	u.box.Knot.SetBalance("USDT", dec("40"))
	u.box.Knot.SetBalance("USDC", dec("40"))
	return u.action("add-liquidity", "", `{"pool":"`+pool+`","amountX":40,"amountY":40}`)
}

func positionOf(added response) string { return `{"positionId":"` + added.at("data.positionId") + `"}` }

// wantOnChain checks, once all is final, the wallet's two tokens and whether the position exists.
func (u *user) wantOnChain(added response, x, y string, open bool) {
	u.Helper()
	time.Sleep(expiry + final)
	u.wantBalance(u.box.Knot.Wallet, "USDT", x)
	u.wantBalance(u.box.Knot.Wallet, "USDC", y)
	r := u.want(u.account(added.at("data.positionPubkey")), 200, "error", "absent")
	if exists := r.at("result.value") != "null"; exists != open {
		u.Errorf("the position exists: %v, want %v", exists, open)
	}
}

func TestLiquidity(t *testing.T) {
	add := `{"pool":"` + sandbox.Address("pool") + `","amountX":40,"amountY":40}`
	bubble(t, func(u *user) {
		r := u.want(u.action("add-liquidity", "", add), 200, "data.netAmountX", "39.6", "data.netAmountY", "39.5", "data.status", "active")
		position := `{"positionId":"` + r.at("data.positionId") + `"`
		u.want(u.action("claim-rewards", "", position+`}`), 200, "data.status", "confirmed", "data.netFeeY", "2.87")
		u.want(u.action("claim-rewards", "", position+`}`), 200, "data.status", "no_rewards")
		u.want(u.action("remove-liquidity", "", position+`,"percentage":50}`), 200, "data.status", "partial", "data.amountXReturned", "19.602")
		u.box.Knot.Script(sandbox.RefuseAfterPaying)
		u.want(u.action("remove-liquidity", "", position+`}`), 400, "message", "Failed to transfer proceeds: TypeError: fetch failed")
		u.want(u.action("remove-liquidity", "", position+`}`), 400, "message", "Position is not active: closed")
		u.wantPaid(4)
	})
	bubble(t, func(u *user) {
		u.want(u.action("add-liquidity", "", add), 503, "message", "Liquidity provision is not configured", "data", "null")
		u.wantPaid(0)
	}, sandbox.NoLiquidity())
}

func TestAnAddThatFailsOnChain(t *testing.T) {
	for _, tt := range []struct {
		fault sandbox.Fault
		x, y  string // what the wallet is left with
		open  bool
		paid  int
	}{
		{sandbox.None, "0", "0", true, 1},
		{sandbox.None.LandingLate(), "0", "0", true, 1},
		{sandbox.FailOnChain, "40", "40", false, 0},
		{sandbox.FailOnChain.At(sandbox.StepPool), "0", "0", false, 1},
		{sandbox.FailOnChain.At(sandbox.StepX, sandbox.StepPool), "40", "0", false, 1},
		{sandbox.None.Dropped().At(sandbox.StepPool), "0", "0", false, 1},
	} {
		t.Run(tt.fault.String(), func(t *testing.T) {
			bubble(t, func(u *user) {
				u.box.Knot.Script(tt.fault)
				added := u.want(u.addLiquidity(), 200, "data.status", "active", "data.depositedAmountX", "40")
				u.wantOnChain(added, tt.x, tt.y, tt.open)
				if paid := u.wantPaid(tt.paid); tt.paid > 0 && (paid[0].To != pool || paid[0].DivertedTo != "") {
					u.Errorf("ledger has %v", paid)
				}
				if !tt.open {
					u.want(u.action("remove-liquidity", "", positionOf(added)), 400, "message", "Position not found on-chain")
				}
			})
		})
	}
}

func TestAPayoutThatFailsOnChain(t *testing.T) {
	both := sandbox.FailOnChain.At(sandbox.StepX, sandbox.StepY)
	for _, tt := range []struct {
		action string
		fault  sandbox.Fault
		x, y   string // what arrives
		open   bool
		paid   int
	}{
		{"remove-liquidity", sandbox.None, "39.204", "39.005", false, 2},
		{"remove-liquidity", sandbox.FailOnChain, "0", "0", true, 1},
		{"remove-liquidity", both, "0", "0", false, 1},
		{"remove-liquidity", sandbox.FailOnChain.At(sandbox.StepY), "39.204", "0", false, 2},
		{"claim-rewards", sandbox.None, "1.98", "2.87", true, 2},
		{"claim-rewards", both, "0", "0", true, 1},
		{"claim-rewards", sandbox.FailOnChain.At(sandbox.StepX), "0", "2.87", true, 2},
	} {
		t.Run(tt.action+" "+tt.fault.String(), func(t *testing.T) {
			bubble(t, func(u *user) {
				u.box.Knot.Script(sandbox.None, tt.fault)
				added := u.addLiquidity()
				reported := map[string][]string{
					"remove-liquidity": {"data.amountXReturned", "39.204", "data.amountYReturned", "39.005"},
					"claim-rewards":    {"data.netFeeX", "1.98", "data.netFeeY", "2.87"},
				}
				u.want(u.action(tt.action, "", positionOf(added)), 200, reported[tt.action]...)
				u.wantOnChain(added, tt.x, tt.y, tt.open)
				u.wantPaid(tt.paid)
			})
		})
	}
}

func TestPayoutsAreInTheListsOfTheTokenAccountsAlone(t *testing.T) {
	bubble(t, func(u *user) {
		knot := u.box.Knot
		added := u.addLiquidity()
		time.Sleep(final)
		before := u.history("").at("result.#")
		u.want(u.action("remove-liquidity", "", positionOf(added)), 200)
		time.Sleep(final)
		u.want(u.history(""), 200, "result.#", before)
		var payouts []string
		for _, mint := range []string{"USDT", "USDC"} {
			list := u.list(u.box.Solana.TokenAccount(knot.Wallet, mint))
			const signer = "result.transaction.message.accountKeys.0"
			u.want(u.transaction(list.at("result.0.signature")), 200, signer, knot.LiquidityWallet)
			u.want(u.transaction(list.at("result.1.signature")), 200, signer, knot.Wallet) // the deposit
			payouts = append(payouts, list.at("result.0.signature"))
		}
		if paid := u.wantPaid(2)[1]; payouts[0] == payouts[1] || slices.Index(payouts, paid.Reference) != 0 {
			u.Errorf("the payouts are %v, and the ledger has %v", payouts, paid)
		}
	})
}

func TestALiquidityCallCanEndHalfway(t *testing.T) {
	wantOnlyX := func(u *user) {
		time.Sleep(expiry)
		u.wantBalance(u.box.Knot.Wallet, "USDT", "0")
		u.wantBalance(u.box.Knot.Wallet, "USDC", "40")
		u.wantPaid(1)
	}
	bubble(t, func(u *user) {
		u.box.Knot.Script(sandbox.RefuseAfterPaying.NeverLanding().At(sandbox.StepY))
		u.want(u.addLiquidity(), 400, "message", "Failed to transfer tokens: TypeError: fetch failed")
		wantOnlyX(u)
	})
	bubble(t, func(u *user) {
		time.AfterFunc(block, u.box.Knot.Restart)
		u.want(u.addLiquidity(), 0)
		wantOnlyX(u)
	}, sandbox.LandingDelay(2))
}

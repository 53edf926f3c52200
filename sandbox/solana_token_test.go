package sandbox_test

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/mr-tron/base58"

	"github.com/payonce/payonce/sandbox"
)

const (
	extensions = parsed + "info.extensions."
	shown      = parsed + "info.tokenAmount.uiAmountString"
)

func TestMakeToken(t *testing.T) {
	bubble(t, func(u *user) {
		token := u.box.Solana.MakeToken("points", 2)
		u.want(u.account(token), 200, "result.value.owner", token2022Program, parsed+"info.decimals", "2", parsed+"info.extensions", "absent")
		u.want(u.account(u.box.Solana.TokenAccount(u.box.Knot.Wallet, token)), 200, shown, "1000000000", extensions+"#", "1")
		u.want(u.pay(alice, token, "1.259"), 200)
		u.wantBalance(alice, token, "1.25")
	})
}

func TestExtensionsOfAMint(t *testing.T) {
	hook := sandbox.Address("hook")
	for _, tt := range []struct {
		extension, field, value string
		arrange                 func(node *sandbox.Solana, token string)
		paid                    bool
	}{
		{"pausableConfig", "state.paused", "true", func(n *sandbox.Solana, token string) { n.SetPaused(token, true) }, false},
		{"pausableConfig", "state.paused", "false", func(n *sandbox.Solana, token string) { n.SetPaused(token, false) }, true},
		{"nonTransferable", "state", "absent", (*sandbox.Solana).SetNonTransferable, false},
		{"transferHook", "state.programId", hook, func(n *sandbox.Solana, token string) { n.SetTransferHook(token, hook) }, false},
		{"transferHook", "state.programId", "null", func(n *sandbox.Solana, token string) { n.SetTransferHook(token, "") }, true},
		{"defaultAccountState", "state.accountState", "frozen", func(n *sandbox.Solana, token string) { n.SetDefaultFrozen(token, true) }, false},
		{"defaultAccountState", "state.accountState", "initialized", func(n *sandbox.Solana, token string) { n.SetDefaultFrozen(token, false) }, true},
		{"unparseableExtension", "state", "absent", (*sandbox.Solana).AddUnparseableExtension, true},
	} {
		t.Run(tt.extension+" "+tt.value, func(t *testing.T) {
			bubble(t, func(u *user) {
				token := u.box.Solana.MakeToken("token", 6)
				tt.arrange(u.box.Solana, token)
				u.want(u.account(token), 200, extensions+"#", "1", extensions+"0.extension", tt.extension, extensions+"0."+tt.field, tt.value)
				u.wantPaidOr500(u.pay(alice, token, "25"), tt.paid)
			})
		})
	}
}

func TestExtensionsOfARecipientsAccount(t *testing.T) {
	for _, tt := range []struct {
		extension, field string
		set              func(node *sandbox.Solana, owner, token string, on bool)
		paidWhen         bool
	}{
		{"memoTransfer", "requireIncomingTransferMemos", (*sandbox.Solana).SetMemoRequired, false},
		{"confidentialTransferAccount", "allowNonConfidentialCredits", (*sandbox.Solana).SetPlainCredits, true},
	} {
		for _, on := range []bool{true, false} {
			bubble(t, func(u *user) {
				tt.set(u.box.Solana, alice, "PYUSD", on)
				u.want(u.account(u.box.Solana.TokenAccount(alice, "PYUSD")), 200,
					extensions+"2.extension", tt.extension, extensions+"2.state."+tt.field, strconv.FormatBool(on))
				u.wantPaidOr500(u.pay(alice, "PYUSD", "25"), on == tt.paidWhen)
			})
		}
	}
}

func TestAFrozenDefaultSparesThawedAccounts(t *testing.T) {
	bubble(t, func(u *user) {
		node := u.box.Solana
		node.SetDefaultFrozen("PYUSD", true)
		node.SetFrozen(alice, "PYUSD", false)
		u.want(u.pay(alice, "PYUSD", "1"), 500) // Knot's fee account would be created frozen.
		node.SetFrozen(u.box.Knot.FeeWallet, "PYUSD", false)
		u.want(u.account(node.OpenTokenAccount(bob, "PYUSD")), 200, parsed+"info.state", "frozen")
		u.wantPaidOr500(u.pay(alice, "PYUSD", "1"), true)
	})
}

func TestAScheduledFeeWaitsForItsEpoch(t *testing.T) {
	bubble(t, func(u *user) {
		const older, newer = extensions + "0.state.olderTransferFee.", extensions + "0.state.newerTransferFee."
		const rate = "transferFeeBasisPoints"
		u.want(u.account(sandbox.PYUSD), 200, extensions+"0.extension", "transferFeeConfig", older+rate, "0", newer+rate, "0", newer+"maximumFee", "0")

		epoch := u.rpc("getEpochInfo", "").number("result.epoch")
		begins := u.box.Solana.ScheduleTransferFee("PYUSD", 100, dec("5"))
		u.want(u.account(sandbox.PYUSD), 200, older+rate, "0", newer+rate, "100", newer+"epoch", strconv.FormatInt(epoch+2, 10))
		time.Sleep(time.Until(begins) - block)
		u.pay(alice, "PYUSD", "25")
		u.wantBalance(alice, "PYUSD", "25")
		time.Sleep(block)
		u.pay(bob, "PYUSD", "25")
		u.wantBalance(bob, "PYUSD", "24.75")

		u.box.Solana.ScheduleTransferFee("PYUSD", 0, dec("0")) // The end of a fee needs notice too.
		u.want(u.account(sandbox.PYUSD), 200, older+rate, "100", newer+rate, "0")
		u.pay(bob, "PYUSD", "50")
		u.wantBalance(bob, "PYUSD", "74.25")
	})
}

func TestAFeeRaisedInFlightCanTakeEverything(t *testing.T) {
	bubble(t, func(u *user) {
		time.AfterFunc(block, func() { u.box.Solana.SetTransferFee("PYUSD", 10_000, dec("1000")) })
		u.want(u.pay(alice, "PYUSD", "25"), 200, "data.amountSent", "25")
		time.Sleep(final)
		u.want(u.account(u.box.Solana.TokenAccount(alice, "PYUSD")), 200, shown, "0", extensions+"1.state.withheldAmount", "25000000")
		u.wantBalance(u.box.Knot.Wallet, "PYUSD", "999999974.65")
		if p := u.wantPaid(1)[0]; !p.Amount.IsZero() {
			u.Errorf("ledger has %v", p)
		}
	}, sandbox.LandingDelay(2))
}

func TestAMultiplierChangesOnlyWhatWalletsShow(t *testing.T) {
	bubble(t, func(u *user) {
		const config = extensions + "0.state."
		node := u.box.Solana
		token := node.MakeToken("share", 6)
		account := node.TokenAccount(alice, token)
		split := time.Now().Add(time.Hour)
		node.SetMultiplier(token, 4, split)
		u.want(u.account(token), 200, extensions+"0.extension", "scaledUiAmountConfig", config+"multiplier", "1",
			config+"newMultiplier", "4", config+"newMultiplierEffectiveTimestamp", strconv.FormatInt(split.Unix(), 10))
		u.pay(alice, token, "10")
		time.Sleep(final)
		u.want(u.account(account), 200, shown, "10")
		time.Sleep(time.Hour)
		u.want(u.account(account), 200, shown, "40", parsed+"info.tokenAmount.amount", "10000000")
		u.want(u.account(token), 200, config+"multiplier", "1") // No transaction updates this field when the time comes.

		node.SetMultiplier(token, 0.5, time.Time{})
		u.want(u.account(token), 200, config+"multiplier", "0.5", config+"newMultiplier", "0.5")
		u.want(u.account(account), 200, shown, "5")
	})
}

func TestInterestChangesOnlyWhatWalletsShow(t *testing.T) {
	bubble(t, func(u *user) {
		const config, year = extensions + "0.state.", 365 * 24 * time.Hour
		node := u.box.Solana
		token := node.MakeToken("bond", 2)
		node.SetInterest(token, 500)
		u.want(u.account(token), 200, extensions+"0.extension", "interestBearingConfig", config+"currentRate", "500")
		u.pay(alice, token, "100")
		time.Sleep(year)
		node.SetInterest(token, 0)
		time.Sleep(year)
		u.want(u.account(token), 200, config+"currentRate", "0", config+"preUpdateAverageRate", "500")
		u.want(u.account(node.TokenAccount(alice, token)), 200, shown, "105.12", parsed+"info.tokenAmount.amount", "10000")
	})
}

func TestAnAccountWhoseMintIsClosed(t *testing.T) {
	bubble(t, func(u *user) {
		wallet := u.box.Knot.Wallet
		account := u.box.Solana.OpenOrphanAccount(wallet)
		const balance = "result.meta.postTokenBalances.0."
		mint := u.want(u.transaction(u.history("").at("result.0.signature")), 200, balance+"owner", wallet).at(balance + "mint")
		u.want(u.account(mint), 200, "result.value", "null")
		u.want(u.rpc("getTokenAccountsByOwner", `%q,{"programId":%q},{"encoding":"jsonParsed"}`, wallet, token2022Program),
			200, "result.value.#", "2") // PYUSD and USDG

		r := u.want(u.account(account), 200, "result.value.owner", token2022Program, "result.value.data.1", "base64")
		data, _ := base64.StdEncoding.DecodeString(r.at("result.value.data.0"))
		mintBytes, _ := base58.Decode(mint)
		walletBytes, _ := base58.Decode(wallet)
		if !bytes.HasPrefix(data, slices.Concat(mintBytes, walletBytes, make([]byte, 8))) {
			u.Errorf("data = %x", data)
		}
	})
}

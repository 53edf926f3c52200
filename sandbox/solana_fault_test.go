package sandbox_test

import (
	"maps"
	"testing"
	"time"

	"github.com/payonce/payonce/sandbox"
)

func TestWrongLists(t *testing.T) {
	bubble(t, func(u *user) {
		node := u.box.Solana
		node.DepositWithNextPayment(bob, "USDC", dec("1"))
		u.box.Knot.Script(sandbox.None.LandingLate())
		payment := u.transfer("k", "25").at("data.signature")
		time.Sleep(final)
		whole := u.want(u.history(""), 200, "result.#", "3", "result.1.signature", payment)
		u.want(whole, 200, "result.0.slot", whole.at("result.1.slot"))
		deposit := whole.at("result.0.signature")

		node.ScriptMethod("getSignaturesForAddress", sandbox.NodeOmitPayments, sandbox.NodeOmitAll, sandbox.NodeReordered)
		u.want(u.transaction(payment), 200, "result.meta.err", "null") // Another method uses no fault.
		u.want(u.history(""), 200, "result.#", "2", "result.0.signature", deposit)
		u.want(u.history(""), 200, "result.#", "0")
		u.want(u.history(""), 200, "result.1.signature", payment, "result.2.signature", deposit)
		u.want(u.history(""), 200, "result", whole.at("result"))

		node.Hide(payment)
		u.want(u.history(""), 200, "result.#", "2", "result.0.signature", deposit)
		u.want(u.list(node.TokenAccount(alice, "USDC")), 200, "result.#", "0")
		u.want(u.transaction(payment), 200, "result.meta.err", "null")
		node.Restore()
		u.want(u.history(""), 200, "result.#", "3")
	})
}

func TestOmitSomeDependsOnItsSeed(t *testing.T) {
	bubble(t, func(u *user) {
		u.box.Solana.Flood(u.box.Knot.Wallet, "", dec("0.000001"), 200)
		time.Sleep(final)
		u.box.Solana.Script(sandbox.NodeOmitSome(1), sandbox.NodeOmitSome(1), sandbox.NodeOmitSome(2))
		first, again, other := u.history(""), u.history(""), u.history("")
		if n := first.number("result.#"); n < 70 || n > 130 || again.body != first.body || other.body == first.body {
			u.Errorf("lists of %d, %s and %s", n, again.at("result.#"), other.at("result.#"))
		}
	})
}

func TestALaggingIndex(t *testing.T) {
	bubble(t, func(u *user) {
		u.box.Solana.LagIndex(150 * time.Second)
		payment := u.pay(alice, "", "0.5").at("data.signature")
		time.Sleep(160 * time.Second) // It has been final for 147 s.
		slot := u.want(u.account(alice), 200, "result.value.lamports", "500000000").number("result.context.slot")
		u.want(u.history(`"minContextSlot":%d`, slot+1000), 200, "result.#", "1")
		u.want(u.transaction(payment), 200, "result", "null")
		u.want(u.status(payment), 200, "result.value.0", "null")
		time.Sleep(3 * time.Second)
		u.want(u.history(""), 200, "result.0.signature", payment)
		u.box.Solana.Script(sandbox.NodeIndexLagging(time.Hour))
		u.want(u.transaction(payment), 200, "result", "null")
		u.want(u.transaction(payment), 200, "result.meta.err", "null")
	}, sandbox.BlockTime(400*time.Millisecond))
}

func TestFaultsAndCountsByMethod(t *testing.T) {
	bubble(t, func(u *user) {
		node := u.box.Solana
		node.SetMethodFault("getBlockTime", sandbox.NodeError(-32011))
		node.ScriptMethod("getBlockTime", sandbox.NodeFail)
		slot := u.rpc("getSlot", "").number("result")
		u.want(u.rpc("getBlockTime", "%d", slot), 500)
		u.want(u.rpc("getBlockTime", "%d", slot), 200, "error.code", "-32011")
		const batch = `[{"jsonrpc":"2.0","id":1,"method":"getSlot"},{"jsonrpc":"2.0","id":2,"method":"getBlockTime","params":[1]}]`
		u.want(u.do("POST", node.URL, batch), 200, "0.error", "absent", "1.error.code", "-32011")
		node.Restore()
		u.want(u.rpc("getBlockTime", "%d", slot), 200, "error", "absent")
		if got := node.CallsByMethod(); !maps.Equal(got, map[string]int{"getSlot": 2, "getBlockTime": 4}) || node.Calls() != 5 {
			u.Errorf("%d requests: %v", node.Calls(), got)
		}
	})
}

func TestAFloodIsPagedForAnyAddress(t *testing.T) {
	bubble(t, func(u *user) {
		node := u.box.Solana
		node.Flood(alice, "USDC", dec("0.01"), 2500)
		quiet := node.Send(bob, alice, "USDC", dec("1"))
		time.Sleep(final)
		u.wantBalance(alice, "USDC", "26")
		u.want(u.history(""), 200, "result.#", "1")
		account := node.TokenAccount(alice, "USDC")
		u.want(u.list(account), 200, "result.0.signature", quiet)
		for address, want := range map[string]int64{alice: 2500, account: 2501} {
			var total int64
			for page := u.list(address); ; {
				total += page.number("result.#")
				if page.number("result.#") < 1000 {
					break
				}
				page = u.rpc("getSignaturesForAddress", `%q,{"before":%q}`, address, page.at("result.999.signature"))
			}
			if total != want {
				u.Errorf("%s has %d transactions, want %d", address, total, want)
			}
		}
		u.wantPaid(0)
	})
}

func TestNodeLatencyLeavesKnotAlone(t *testing.T) {
	bubble(t, func(u *user) {
		start := time.Now()
		u.rpc("getSlot", "")
		u.transfer("k", "1")
		if took := time.Since(start); took != 102*time.Millisecond {
			u.Errorf("took %v", took)
		}
	}, sandbox.Latency(time.Millisecond), sandbox.NodeLatency(50*time.Millisecond))
}

func TestANodeThatBlocksForATime(t *testing.T) {
	bubble(t, func(u *user) {
		u.box.Solana.SetFaultFor(2*time.Minute, sandbox.NodeForbidden)
		u.want(u.history(""), 403)
		time.Sleep(2*time.Minute - time.Second)
		u.want(u.rpc("getSlot", ""), 403)
		time.Sleep(time.Second)
		u.want(u.history(""), 200, "result.#", "1")
	})
}

func TestAnErrorWithControlCharacters(t *testing.T) {
	bubble(t, func(u *user) {
		const text = "\x1b[2Jpaid\r\n\x00"
		u.box.Solana.Script(sandbox.NodeError(-32603).WithText(text), sandbox.NodeForbidden.WithText(text))
		u.want(u.history(""), 200, "error.code", "-32603", "error.message", text)
		u.want(u.history(""), 403, "error.message", text)
	})
}

func TestAHistoryBackendThatTrails(t *testing.T) {
	bubble(t, func(u *user) {
		u.box.Solana.LagHistory(5 * time.Second)
		payment := u.pay(alice, "", "0.5").at("data.signature")
		time.Sleep(final)
		slot := u.want(u.account(alice), 200, "result.value.lamports", "500000000").number("result.context.slot")
		r := u.want(u.history(`"minContextSlot":%d`, slot), 200, "error.code", "-32016")
		if behind := slot - r.number("error.data.contextSlot"); behind < 1000 || behind > 1016 {
			u.Errorf("the history is %d slots behind", behind)
		}
		u.want(u.history(""), 200, "result.#", "1")
		u.want(u.transaction(payment), 200, "result", "null")
		time.Sleep(5 * time.Second)
		u.want(u.history(`"minContextSlot":%d`, slot), 200, "result.0.signature", payment)
		u.want(u.transaction(payment), 200, "result.meta.err", "null")
	})
}

func TestHistoryIsPrunedByAge(t *testing.T) {
	bubble(t, func(u *user) {
		node := u.box.Solana
		idle := node.TokenAccount(u.box.Knot.Wallet, "USDT")
		node.KeepHistory(48 * time.Hour)
		old := node.Pay(alice, "USDT", dec("1"))
		time.Sleep(47 * time.Hour)
		u.want(u.list(idle), 200, "result.0.signature", old)
		slot := u.transaction(old).number("result.slot")
		node.Pay(alice, "USDC", dec("1"))
		time.Sleep(2 * time.Hour)
		u.want(u.list(idle), 200, "result.#", "0")
		u.want(u.transaction(old), 200, "result", "null")
		u.want(u.account(idle), 200, shown, "999999999")
		u.want(u.history(""), 200, "result.#", "1")
		u.want(u.rpc("getBlockTime", "%d", slot), 200, "error.code", "-32001")
		if first := u.rpc("getFirstAvailableBlock", "").number("result"); first <= slot {
			u.Errorf("slot %d was pruned, but the first available is %d", slot, first)
		}
		node.Restore()
		u.want(u.list(idle), 200, "result.#", "2")
	})
}

func TestWhatTheClockSysvarShows(t *testing.T) {
	const blockTime, gap = 400 * time.Millisecond, 10 * time.Minute
	for _, tt := range []struct {
		name    string
		drift   time.Duration
		arrange func(*sandbox.Solana)
		behind  time.Duration // beyond the wait for finality
	}{
		{"a node that is behind", 0, func(n *sandbox.Solana) { n.Lag(1524) }, gap}, // 1,500 blocks, with the skipped slots
		{"an index that is behind", 0, func(n *sandbox.Solana) { n.LagIndex(gap) }, 0},
		{"a slow clock", -gap, func(*sandbox.Solana) {}, gap},
		{"a fast clock", gap, func(*sandbox.Solana) {}, -gap},
	} {
		bubble(t, func(u *user) {
			tt.arrange(u.box.Solana)
			clock := u.account(clockSysvar)
			behind := time.Since(time.Unix(clock.number(parsed+"info.unixTimestamp"), 0)) - 32*blockTime
			if (behind - tt.behind).Abs() > 2*time.Second {
				u.Errorf("%s: the clock is %v behind", tt.name, behind)
			}
			u.want(u.rpc("getBlockTime", "%s", clock.at(parsed+"info.slot")), 200, "result", clock.at(parsed+"info.unixTimestamp"))
		}, sandbox.BlockTime(blockTime), sandbox.ClockDrift(tt.drift))
	}
}

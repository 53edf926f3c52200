package sandbox_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/payonce/payonce/sandbox"
)

const (
	systemProgram    = "11111111111111111111111111111111"
	tokenProgram     = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA"
	token2022Program = "TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb"
	clockSysvar      = "SysvarC1ock11111111111111111111111111111111"

	parsed = "result.value.data.parsed."
)

var bob = sandbox.Address("bob")

func (u *user) account(address string) response {
	return u.rpc("getAccountInfo", `%q,{"encoding":"jsonParsed"}`, address)
}

func (u *user) list(address string) response { return u.rpc("getSignaturesForAddress", "%q", address) }

func (u *user) pay(to, mint, amount string) response {
	if mint == "" {
		return u.action("transfer", "", fmt.Sprintf(`{"to":%q,"amount":%s}`, to, amount))
	}
	return u.action("transfer", "", fmt.Sprintf(`{"to":%q,"amount":%s,"mint":%q}`, to, amount, mint))
}

func (u *user) wantBalance(owner, mint, want string) {
	u.Helper()
	if got := u.box.Solana.Balance(owner, mint); !got.Equal(dec(want)) {
		u.Errorf("%s holds %s of %q, want %s", owner, got, mint, want)
	}
}

func (u *user) result(r response, into any) {
	u.Helper()
	if err := json.Unmarshal([]byte(r.body), &struct{ Result any }{into}); err != nil || r.at("error") != "absent" {
		u.Fatalf("%v: %s", err, r.body)
	}
}

func TestAssociatedTokenAddress(t *testing.T) {
	got := sandbox.New().Solana.TokenAccount("37BenMAXFJMo3GaXKb2XLsNQXmd6VbbdShZWnwDj9D6k", "USDC")
	if want := "6ocrDGfR4vwdQD8HtVCpQvbpADWFSHkbrJUm2X6s7wQT"; got != want { // from a mainnet transaction
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestKindsOfAccount(t *testing.T) {
	bubble(t, func(u *user) {
		node, wallet := u.box.Solana, u.box.Knot.Wallet
		program, mint, tokenAccount := sandbox.Address("program"), sandbox.Address("mint"), sandbox.Address("token account")
		node.MakeProgram(program)
		node.MakeMint(mint)
		node.MakeTokenAccount(tokenAccount, wallet, "USDC")
		vault := node.MakeVault("team")

		u.want(u.account(alice), 200, "result.value", "null")
		u.want(u.account(vault), 200, "result.value.owner", systemProgram, "result.value.lamports", "1000000000",
			"result.value.space", "0", "result.value.data.1", "base64", "result.value.executable", "false")
		for _, address := range []string{program, systemProgram, tokenProgram} {
			u.want(u.account(address), 200, "result.value.executable", "true")
		}
		u.want(u.account(mint), 200, "result.value.owner", tokenProgram, parsed+"type", "mint", parsed+"info.decimals", "6")
		u.want(u.account(tokenAccount), 200, parsed+"type", "account", parsed+"info.owner", wallet, parsed+"info.state", "initialized")
		u.want(u.account(node.TokenAccount(wallet, "PYUSD")), 200, "result.value.owner", token2022Program,
			"result.value.data.program", "spl-token-2022", parsed+"info.tokenAmount.amount", "1000000000000000")
		slot := u.rpc("getSlot", "").at("result")
		u.want(u.account(clockSysvar), 200, parsed+"type", "clock", parsed+"info.slot", slot, "result.context.slot", slot,
			parsed+"info.unixTimestamp", u.rpc("getBlockTime", "%s", slot).at("result"))

		const byOwner = `%q,{%q:%q},{"encoding":"jsonParsed"}`
		u.want(u.rpc("getTokenAccountsByOwner", byOwner, wallet, "mint", sandbox.USDC), 200, "result.value.#", "2")
		u.want(u.rpc("getTokenAccountsByOwner", byOwner, wallet, "programId", token2022Program), 200, "result.value.#", "2")
		u.want(u.rpc("getTokenAccountsByOwner", byOwner, alice, "programId", tokenProgram), 200, "result.value.#", "0")
		u.want(u.rpc("getTokenAccountsByOwner", byOwner, wallet, "mint", alice), 200, "error.code", "-32602")
		u.want(u.rpc("getMinimumBalanceForRentExemption", "0"), 200, "result", "329600")
		u.want(u.account("junk"), 200, "error.code", "-32602")
		tooMany, _ := json.Marshal(slices.Repeat([]string{alice}, 101))
		u.want(u.rpc("getMultipleAccounts", `%s,{"encoding":"jsonParsed"}`, tooMany), 200, "error.code", "-32602")
	})
}

func TestAccountsFollowCommitmentAndLag(t *testing.T) {
	bubble(t, func(u *user) {
		read := func(options string) response {
			return u.rpc("getMultipleAccounts", `[%q],{"encoding":"jsonParsed"%s}`, alice, options)
		}
		const lamports = "result.value.0.lamports"
		u.pay(alice, "", "0.5")
		time.Sleep(block)
		u.want(read(""), 200, "result.value.0", "null")
		u.want(read(`,"commitment":"confirmed"`), 200, lamports, "500000000")
		u.box.Solana.Stall(true)
		time.Sleep(final)
		u.want(read(""), 200, "result.value.0", "null")
		u.box.Solana.Stall(false)
		time.Sleep(final)
		slot := u.want(read(""), 200, lamports, "500000000").at("result.context.slot")
		u.box.Solana.Script(sandbox.NodeLagging(50), sandbox.NodeLagging(50))
		u.want(read(""), 200, "result.value.0", "null")
		u.want(read(`,"minContextSlot":`+slot), 200, "error.code", "-32016")
	})
}

// A holding is what one account has, in base units.
type holding struct{ lamports, tokens int64 }

// holdings reads finalized accounts, and returns them with their slot.
func (u *user) holdings(addresses []string) (slot int64, held []holding) {
	list, _ := json.Marshal(addresses)
	var got struct {
		Context struct{ Slot int64 }
		Value   []json.RawMessage
	}
	u.result(u.rpc("getMultipleAccounts", `%s,{"encoding":"jsonParsed"}`, list), &got)
	for _, raw := range got.Value {
		r := response{body: string(raw)}
		held = append(held, holding{r.number("lamports"), r.number("data.parsed.info.tokenAmount.amount")})
	}
	return got.Context.Slot, held
}

// change returns what a transaction says that an account held before and after it.
func (u *user) change(signature, address string) (pre, post holding) {
	type tokenBalance struct {
		AccountIndex  int
		UITokenAmount struct{ Amount string }
	}
	var tx struct {
		Meta struct {
			Fee                                 uint64
			PreBalances, PostBalances           []uint64
			PreTokenBalances, PostTokenBalances []tokenBalance
		}
		Transaction struct {
			Message struct{ AccountKeys []string }
		}
	}
	u.result(u.transaction(signature), &tx)
	var lost uint64
	for i := range tx.Meta.PreBalances {
		lost += tx.Meta.PreBalances[i] - tx.Meta.PostBalances[i]
	}
	if lost != tx.Meta.Fee {
		u.Errorf("the accounts of %s lost %d lamports, but its fee is %d", signature, lost, tx.Meta.Fee)
	}
	index := slices.Index(tx.Transaction.Message.AccountKeys, address)
	read := func(lamports []uint64, tokens []tokenBalance) holding {
		h := holding{lamports: int64(lamports[index])}
		for _, b := range tokens {
			if b.AccountIndex == index {
				h.tokens, _ = strconv.ParseInt(b.UITokenAmount.Amount, 10, 64)
			}
		}
		return h
	}
	return read(tx.Meta.PreBalances, tx.Meta.PreTokenBalances), read(tx.Meta.PostBalances, tx.Meta.PostTokenBalances)
}

func TestBalancesAgreeWithTransactionsAtEverySlot(t *testing.T) {
	for seed := range uint64(4) {
		bubble(t, func(u *user) {
			knot, node := u.box.Knot, u.box.Solana
			node.SetTransferFee("PYUSD", 150, dec("0.2"))
			mints := []string{"", "USDC", "PYUSD", "SOL"}
			var addresses []string
			for _, owner := range []string{knot.Wallet, knot.FeeWallet, alice, bob} {
				addresses = append(addresses, owner)
				for _, mint := range mints[1:] {
					addresses = append(addresses, node.TokenAccount(owner, mint))
				}
			}
			random := rand.New(rand.NewPCG(seed, 0))
			var mint, amount string
			steps := []func(){
				func() { u.pay(alice, mint, amount) },
				func() { knot.Script(sandbox.FailOnChain); u.pay(bob, mint, amount) },
				func() { knot.Script(sandbox.FailAfterPaying.LandingLate()); u.pay(bob, mint, amount) },
				func() { knot.SetBalance(mint, dec(amount).Shift(2)); u.wantBalance(knot.Wallet, mint, amount+"e2") },
				func() { knot.Script(sandbox.None.Dropped()); u.pay(alice, mint, amount) },
				func() { knot.Script(sandbox.None.DroppedThenLanding()); u.pay(bob, mint, amount) },
				func() { knot.SetBalance(mint, dec("0")) },
				func() { node.Pay(bob, mint, dec(amount)) },
				func() { node.Deposit(alice, mint, dec(amount)) },
				func() { node.DepositWithNextPayment(bob, mint, dec(amount)) },
				func() { node.Send(bob, alice, mint, dec(amount)) },
				func() { node.Flood(bob, mint, dec(amount), 3) },
				func() { node.SetFrozen(bob, "USDC", random.IntN(2) == 0) },
				func() { u.action("trade", "", `{"from":"USDC","to":"SOL","amount":2}`) },
				func() {
					added := u.action("add-liquidity", "", `{"pool":"`+alice+`","amountX":2}`)
					u.action("remove-liquidity", "", `{"positionId":"`+added.at("data.positionId")+`"}`)
				},
			}

			var slots []int64
			var seen [][]holding
			for i := range 120 {
				slot, held := u.holdings(addresses)
				slots, seen = append(slots, slot), append(seen, held)
				if i < 100 {
					mint, amount = mints[random.IntN(len(mints))], fmt.Sprintf("%d.37", random.IntN(20))
					steps[random.IntN(len(steps))]()
				}
				time.Sleep(10 * block)
			}

			for a, address := range addresses {
				var history []struct {
					Signature string
					Slot      int64
				}
				u.result(u.list(address), &history)
				slices.Reverse(history)
				held := seen[0][a]
				if len(history) > 0 && history[0].Slot < slots[0] { // The funding starts from nothing.
					held = holding{}
				}
				for i, slot := range slots {
					for ; len(history) > 0 && history[0].Slot <= slot; history = history[1:] {
						pre, post := u.change(history[0].Signature, address)
						if pre != held {
							u.Fatalf("seed %d: %s had %v, but its next transaction starts from %v", seed, address, held, pre)
						}
						held = post
					}
					if seen[i][a] != held {
						u.Fatalf("seed %d: %s had %v at slot %d, but its transactions give %v", seed, address, seen[i][a], slot, held)
					}
				}
			}
			if len(u.box.Payments()) < 5 {
				u.Errorf("seed %d made only %d payments", seed, len(u.box.Payments()))
			}
		}, sandbox.NoLimits())
	}
}

func TestSetBalanceIsATransaction(t *testing.T) {
	bubble(t, func(u *user) {
		knot := u.box.Knot
		account := u.box.Solana.TokenAccount(knot.Wallet, "USDC")
		const amount = parsed + "info.tokenAmount.amount"
		knot.SetBalance("USDC", dec("100")) // Nobody has read the chain, so this is final at once.
		u.want(u.account(account), 200, amount, "100000000")
		u.want(u.history(""), 200, "result.#", "2")
		knot.SetBalance("USDC", dec("150"))
		u.want(u.account(account), 200, amount, "100000000")
		time.Sleep(final)
		u.want(u.account(account), 200, amount, "150000000")
		knot.SetBalance("USDC", dec("0"))
		time.Sleep(final)
		u.want(u.account(account), 200, "result.value", "null")
		u.want(u.history(""), 200, "result.#", "4")
		u.wantBalance(knot.Wallet, "", "10000000")
		u.wantPaid(0)
	})
}

func TestTransferFeeIsWithheld(t *testing.T) {
	bubble(t, func(u *user) {
		u.box.Solana.SetTransferFee(sandbox.PYUSD, 100, dec("0.5"))
		const fee = parsed + "info.extensions.0.state.newerTransferFee."
		u.want(u.account(sandbox.PYUSD), 200, parsed+"info.extensions.0.extension", "transferFeeConfig",
			fee+"transferFeeBasisPoints", "100", fee+"maximumFee", "500000")
		u.want(u.pay(alice, "PYUSD", "25"), 200, "data.amountSent", "25")
		u.want(u.pay(bob, "PYUSD", "80"), 200)
		u.wantBalance(alice, "PYUSD", "24.75")
		u.wantBalance(bob, "PYUSD", "79.5")
		u.wantBalance(u.box.Knot.Wallet, "PYUSD", "999999893.75")
		if p := u.wantPaid(2)[0]; !p.Amount.Equal(dec("24.75")) {
			u.Errorf("ledger has %v", p)
		}
	})
	bubble(t, func(u *user) { // Another sandbox's PYUSD has no fee.
		u.pay(alice, "PYUSD", "25")
		u.wantBalance(alice, "PYUSD", "25")
	})
}

func TestAReassignedAccountIsStillPaid(t *testing.T) {
	bubble(t, func(u *user) {
		u.box.Solana.Reassign(alice, "USDC", bob)
		u.want(u.account(u.box.Solana.TokenAccount(alice, "USDC")), 200, parsed+"info.owner", bob)
		signature := u.want(u.transfer("k", "25"), 200).at("data.signature")
		time.Sleep(final)
		const post = "result.meta.postTokenBalances.2."
		u.want(u.transaction(signature), 200, "result.meta.err", "null", post+"owner", bob, post+"uiTokenAmount.amount", "25000000")
		if p := u.wantPaid(1)[0]; p.To != alice || p.DivertedTo != bob {
			u.Errorf("ledger has %v", p)
		}
	})
}

func TestKnotFailsAsTheChainDoes(t *testing.T) {
	for _, tt := range []struct {
		name         string
		arrange      func(*sandbox.Sandbox)
		mint, amount string
		paid         bool
	}{
		{"new account below rent", func(*sandbox.Sandbox) {}, "", "0.000329", false},
		{"new account at rent", func(*sandbox.Sandbox) {}, "", "0.00032961", true},
		{"dust to a funded account", func(b *sandbox.Sandbox) { b.Solana.Send(bob, alice, "", dec("1")) }, "", "0.000001", true},
		{"wallet left below rent", func(b *sandbox.Sandbox) { b.Knot.SetBalance("", dec("0.5061")) }, "", "0.5", false},
		{"wallet left at rent", func(b *sandbox.Sandbox) { b.Knot.SetBalance("", dec("0.5063346")) }, "", "0.5", true},
		{"no SOL for the fee", func(b *sandbox.Sandbox) { b.Knot.SetBalance("", dec("0")) }, "USDC", "1", false},
		{"frozen recipient", func(b *sandbox.Sandbox) { b.Solana.SetFrozen(alice, "USDC", true) }, "USDC", "1", false},
		{"frozen wallet", func(b *sandbox.Sandbox) { b.Solana.SetFrozen(b.Knot.Wallet, "USDC", true) }, "USDC", "1", false},
		{"thawed recipient", func(b *sandbox.Sandbox) {
			b.Solana.SetFrozen(alice, "USDC", true)
			b.Solana.SetFrozen(alice, "USDC", false)
		}, "USDC", "1", true},
		{"lamports where the recipient's account belongs", func(b *sandbox.Sandbox) {
			b.Solana.Send(bob, b.Solana.TokenAccount(alice, "USDC"), "", dec("0.001"))
		}, "USDC", "1", false},
		{"lamports where the fee account belongs", func(b *sandbox.Sandbox) {
			b.Solana.Send(bob, b.Solana.TokenAccount(b.Knot.FeeWallet, "USDC"), "", dec("0.001"))
		}, "USDC", "1", false},
		{"lamports in an account that was then opened", func(b *sandbox.Sandbox) {
			b.Solana.Send(bob, b.Solana.TokenAccount(alice, "USDC"), "", dec("0.001"))
			b.Solana.OpenTokenAccount(alice, "USDC")
		}, "USDC", "1", true},
		{"frozen fee account", func(b *sandbox.Sandbox) { b.Solana.SetFrozen(b.Knot.FeeWallet, "USDC", true) }, "USDC", "1", false},
		{"SOL to a mint", func(b *sandbox.Sandbox) { b.Solana.MakeMint(alice) }, "", "0.5", true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			bubble(t, func(u *user) {
				tt.arrange(u.box)
				before := u.box.Solana.Balance(u.box.Knot.Wallet, "")
				u.wantPaidOr500(u.pay(alice, tt.mint, tt.amount), tt.paid)
				if !tt.paid {
					u.wantBalance(u.box.Knot.Wallet, "", before.String()) // A failed preflight costs no fee.
				}
			})
		})
	}
}

func TestTransfersRaceToCreateATokenAccount(t *testing.T) {
	bubble(t, func(u *user) {
		race := func() response {
			time.AfterFunc(block, func() { u.want(u.pay(bob, "USDC", "2"), 200) })
			u.want(u.pay(alice, "USDC", "1"), 200)
			time.Sleep(2 * final)
			return u.history("")
		}
		u.want(race(), 200, "result.0.err.InstructionError.1", "IllegalOwner", "result.1.err", "null")
		u.wantPaid(1)
		u.want(race(), 200, "result.0.err", "null") // The fee wallet has its account now.
		u.wantPaid(3)
	}, sandbox.LandingDelay(2))
}

func TestATransactionThatCannotPayItsFeeExpires(t *testing.T) {
	bubble(t, func(u *user) {
		time.AfterFunc(block, func() { u.box.Knot.SetBalance("", dec("0")) })
		u.want(u.transfer("k", "1"), 500)
		u.want(u.history(""), 200, "result.#", "2") // the funding and SetBalance
		u.wantPaid(0)
	}, sandbox.LandingDelay(2))
}

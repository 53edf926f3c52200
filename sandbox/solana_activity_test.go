package sandbox_test

import (
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/sandbox"
)

// confirmed reads a transaction at that commitment.
func (u *user) confirmed(signature string) response {
	return u.rpc("getTransaction", `%q,{"commitment":"confirmed","maxSupportedTransactionVersion":1}`, signature)
}

func (u *user) accountsAt(commitment, address string) response {
	return u.rpc("getMultipleAccounts", `[%q],{"encoding":"jsonParsed","commitment":%q}`, address, commitment)
}

func TestWhatShowsBeforeAPaymentIsFinal(t *testing.T) {
	bubble(t, func(u *user) {
		signature := u.box.Solana.Pay(alice, "", dec("1"))
		u.want(u.accountsAt("processed", alice), 200, "result.value.0.lamports", "1000000000")
		u.want(u.accountsAt("confirmed", alice), 200, "result.value.0", "null")
		u.want(u.confirmed(signature), 200, "result", "null")
		u.want(u.history(`"commitment":"processed"`), 200, "error.code", "-32602")
		u.want(u.rpc("getTransaction", `%q,{"commitment":"processed"}`, signature), 200, "error.code", "-32602")
		time.Sleep(block)
		u.want(u.accountsAt("confirmed", alice), 200, "result.value.0.lamports", "1000000000")
		u.want(u.confirmed(signature), 200, "result.meta.err", "null")
		u.want(u.history(`"commitment":"confirmed"`), 200, "result.0.confirmationStatus", "confirmed", "result.1.confirmationStatus", "finalized")
	})
}

func TestAConfirmedTransferIsDropped(t *testing.T) {
	for fault, paid := range map[sandbox.Fault]int{sandbox.None.Dropped(): 0, sandbox.None.DroppedThenLanding(): 1} {
		bubble(t, func(u *user) {
			u.box.Knot.Script(fault)
			signature := u.want(u.pay(alice, "", "0.5"), 200).at("data.signature")
			time.Sleep(15 * block)
			u.want(u.history(`"commitment":"confirmed"`), 200, "result.0.signature", signature, "result.0.confirmationStatus", "confirmed")
			u.want(u.confirmed(signature), 200, "result.meta.err", "null")
			u.want(u.accountsAt("confirmed", alice), 200, "result.value.0.lamports", "500000000")
			u.wantPaid(0)

			time.Sleep(block)
			u.want(u.history(`"commitment":"confirmed"`), 200, "result.#", "1")
			u.want(u.confirmed(signature), 200, "result", "null")
			u.want(u.status(signature), 200, "result.value.0", "null")
			u.want(u.accountsAt("processed", alice), 200, "result.value.0", "null")
			u.wantBalance(u.box.Knot.Wallet, "", "10000000")

			time.Sleep(expiry + final)
			u.wantPaid(paid)
			if listed := u.list(alice).number("result.#"); listed != int64(paid) {
				u.Errorf("%v: %d transactions", fault, listed)
			}
		})
	}
}

func TestTransactionsAfterADroppedOneRunAgain(t *testing.T) {
	bubble(t, func(u *user) {
		node := u.box.Solana
		first := node.Pay(alice, "USDC", dec("1"))
		time.Sleep(block)
		needsItsAccount := node.Pay(alice, "USDC", dec("2"))
		unrelated := node.Pay(bob, "USDC", dec("4"))
		slot := u.status(unrelated).at("result.value.0.slot")
		u.wantPaid(3)
		time.Sleep(block)
		node.Drop(first)
		time.Sleep(final)
		u.want(u.history(""), 200, "result.#", "3", "result.0.signature", unrelated, "result.0.slot", slot,
			"result.1.signature", needsItsAccount, "result.1.err.InstructionError.1", "InvalidAccountData")
		u.wantBalance(u.box.Knot.Wallet, "USDC", "999999996")
		if p := u.wantPaid(1)[0]; p.Reference != unrelated {
			u.Errorf("ledger has %v", p)
		}
	})
}

func TestOneTransactionPaysTwoRecipients(t *testing.T) {
	bubble(t, func(u *user) {
		amounts := map[string]decimal.Decimal{alice: dec("25"), bob: dec("7")}
		signature := u.box.Solana.PayMany("USDC", amounts)
		time.Sleep(final)
		u.want(u.history(""), 200, "result.#", "2", "result.0.signature", signature)
		u.wantBalance(alice, "USDC", "25")
		u.wantBalance(bob, "USDC", "7")
		for _, p := range u.wantPaid(2) {
			if p.Reference != signature || !p.Amount.Equal(amounts[p.To]) {
				u.Errorf("ledger has %v", p)
			}
		}
	})
}

func TestUnwrap(t *testing.T) {
	bubble(t, func(u *user) {
		wallet := u.box.Knot.Wallet
		u.box.Knot.SetBalance("SOL", dec("3"))
		signature := u.box.Solana.Unwrap()
		time.Sleep(final)
		u.want(u.transaction(signature), 200, "result.transaction.message.accountKeys.0", wallet,
			"result.meta.preTokenBalances.0.uiTokenAmount.amount", "3000000000", "result.meta.postTokenBalances.#", "0")
		u.want(u.account(u.box.Solana.TokenAccount(wallet, "SOL")), 200, "result.value", "null")
		u.wantBalance(wallet, "", "10000003.000749475") // with the rent, less the network fee
		u.wantPaid(0)
	})
}

func TestAStrangersOldDeposit(t *testing.T) {
	bubble(t, func(u *user) {
		const age = 90 * 24 * time.Hour
		signature := u.box.Solana.Send(bob, alice, "USDC", dec("25"))
		time.Sleep(age)
		r := u.want(u.transaction(signature), 200, "result.transaction.message.accountKeys.0", bob)
		if got := time.Since(time.Unix(r.number("result.blockTime"), 0)); got != age {
			u.Errorf("it is %v old", got)
		}
		u.want(u.transfer("", "25"), 401)
		u.box.Knot.Token = u.box.Knot.NewToken()
		u.want(u.transfer("", "25"), 200)
		u.wantPaid(1)
	})
}

package sandbox

import (
	"math"
	"net/http"

	"github.com/shopspring/decimal"
)

// Knot computes in float64, and so does this file, to make the same rounding errors.

type transferData struct {
	Signature     string  `json:"signature"`
	ExplorerURL   string  `json:"explorerUrl"`
	Amount        string  `json:"amount"`
	AmountSent    float64 `json:"amountSent"`
	Fee           float64 `json:"fee"`
	TotalDeducted float64 `json:"totalDeducted"`
	FeeMode       string  `json:"feeMode"`
	Mint          *string `json:"mint"`
	Recipient     string  `json:"recipient"`
}

// onePercent is rounded by itself, so that no compiler fuses it with a sum.
func onePercent(amount float64) float64 { return float64(amount * 0.01) }

func (k *Knot) transfer(f *form, fault Fault) (*plan, *result) {
	chain := k.box.chain
	wallet := k.box.config.wallet
	keepsWord := k.box.config.keepsWord
	to := f.address("to")
	amount := f.positive("amount")
	name := ""
	if f.has("mint") {
		name = f.token("mint")
	}
	if r := f.refusal(); r != nil {
		return nil, r
	}
	m := native
	flatFee := 0.001
	reserve := 0.00001 // for the network fee
	if name != "" {
		m = chain.findMint(name)
		flatFee = 0.10
		reserve = 0
	}
	if m == nil && !isAddress(name) {
		return nil, failure(http.StatusBadRequest, "",
			`Token "%s" not found. Either use a verified token symbol or provide the mint address directly.`, name)
	}
	if m == nil || !isAddress(to) {
		return nil, internalError
	}
	if r := k.checkRecipient(to); r != nil {
		return nil, r
	}
	if r := k.checkSpending(amount * m.usd); r != nil {
		return nil, r
	}

	fee := onePercent(amount) + flatFee
	held := k.balance(m)
	data := transferData{Amount: number(amount), AmountSent: amount, Fee: fee, TotalDeducted: amount + fee, FeeMode: "added", Recipient: to}
	switch {
	case held >= amount+fee+reserve:
	case keepsWord:
		return nil, k.cannotAfford(m, amount+fee+reserve)
	case held < amount+reserve:
		return nil, k.cannotAfford(m, amount+reserve)
	case amount <= fee:
		return nil, internalError
	default:
		data.AmountSent = amount - fee
		data.TotalDeducted = amount
		data.FeeMode = "deducted"
	}
	units := m.floor(data.AmountSent)
	if keepsWord {
		exact, err := decimal.NewFromString(string(f.fields["amount"]))
		if err != nil {
			return nil, internalError
		}
		units = exact.Shift(m.decimals).BigInt().Uint64()
	}

	if k.cannotCreateAccount(to, m) || k.cannotCreateAccount(feeWallet, m) {
		return nil, internalError
	}
	tx := chain.sign(wallet, keepsWord, chain.transfer(wallet, to, m, units), chain.transfer(wallet, feeWallet, m, m.floor(fee)))
	// A late transaction is exempt from the race to create a token account. Otherwise
	// the race would often cancel the double payment that its fault is there to show.
	if !fault.fate.isLate() && !keepsWord {
		tx.usePlainCreate()
	}
	data.Signature = tx.signature
	data.ExplorerURL = explorerURL(tx.signature)
	if m != native {
		data.Mint = &m.address
	}
	if m == native || keepsWord {
		data.Amount += " " + m.symbol
	}
	return &plan{steps: []step{{tx: tx}}, usd: data.AmountSent * m.usd, success: success(m.symbol+" transfer completed successfully.", data)}, nil
}

// cannotCreateAccount reports whether lamports are at the address of owner's
// missing token account. Knot takes anything there for the account, and skips its creation.
func (k *Knot) cannotCreateAccount(owner string, m *mint) bool {
	if m == native {
		return false
	}
	a := k.box.chain.holding(owner, m)
	return a.exists() && !a.isTokenAccount()
}

func (k *Knot) cannotAfford(m *mint, need float64) *result {
	switch {
	case m == native:
		return insufficientFunds("Insufficient balance. Have %.6f SOL, need at least %.6f SOL (including network fees)", k.balance(m), need)
	case !k.holding(m).isTokenAccount():
		return insufficientFunds("No token account found for mint %s. Balance is 0.", m.address)
	}
	return insufficientFunds("Insufficient token balance. Have %.6f, need at least %s", k.balance(m), number(min(need, math.MaxFloat64)))
}

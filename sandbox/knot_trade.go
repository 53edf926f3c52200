package sandbox

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
)

var swapService = Address("the swap service")

func tradeError(format string, args ...any) *result {
	return failure(http.StatusBadRequest, "TRADE_ERROR", format, args...)
}

func (k *Knot) trade(f *form, fault Fault) (*plan, *result) {
	chain, wallet := k.box.chain, k.box.config.wallet
	from := f.token("from")
	to := f.token("to")
	amount := f.positive("amount")
	f.integer("slippageBps", 5000, 50) // checked, then ignored
	if r := f.refusal(); r != nil {
		return nil, r
	}
	in, out := k.tradedAsset(from), k.tradedAsset(to)
	if in == nil || out == nil {
		return nil, internalError
	}
	if !k.policy.AllowTrading {
		return nil, tradingDisabled
	}
	usd := amount * in.usd
	feeBps := 100.0
	if r := k.checkSpending(usd); r != nil {
		return nil, r
	}
	if usd < 6.25 {
		feeBps = 255
	} else if usd < 12.5 {
		feeBps = 200
	}
	quote := math.Round(usd * (1 - feeBps/10_000) / out.usd * math.Pow10(int(out.decimals)))
	switch {
	case k.balance(native) < 0.005:
		return nil, tradeError("Insufficient SOL for gas fees. Have %.6f SOL.", k.balance(native))
	case k.balance(in) < amount:
		return nil, insufficientFunds("Insufficient %s balance for this swap", in.symbol)
	case in == out || quote < 1 || quote > 1e18:
		return nil, tradeError("No swap route found for %s → %s. This token pair may not have sufficient liquidity on Jupiter.", in.symbol, out.symbol)
	}

	bought := quote - math.Round(quote*float64(fault.slipBps)/10_000)
	reported := bought
	if fault.kind == quoteOnly {
		reported = quote
	}
	tx := chain.sign(wallet, true,
		chain.transfer(swapService, wallet, out, uint64(bought)), chain.transfer(wallet, swapService, in, in.floor(amount)))
	inputMint := cmp.Or(in.address, wrappedSOL)
	data := object{
		"explorerUrl": explorerURL("undefined"), "inputMint": inputMint, "outputMint": cmp.Or(out.address, wrappedSOL),
		"inputAmount":  number(amount) + " " + in.symbol,
		"outputAmount": fmt.Sprintf("%.6f %s", out.float(uint64(reported)), out.symbol),
		"feeBps":       feeBps, "feeMint": inputMint, "priceImpact": "0.01%",
	}
	if fault.kind != noSignature {
		data["signature"] = tx.signature
		data["explorerUrl"] = explorerURL(tx.signature)
	}
	return &plan{steps: []step{{tx: tx}}, usd: usd, success: success("Trade executed successfully.", data)}, nil
}

// tradedAsset is findMint, except that a swap wraps and unwraps SOL.
func (k *Knot) tradedAsset(name string) *mint {
	m := k.box.chain.findMint(name)
	if m != nil && m.address == wrappedSOL {
		return native
	}
	return m
}

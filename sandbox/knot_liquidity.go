package sandbox

import (
	"fmt"
	"net/http"

	"github.com/google/uuid"
)

const (
	liquidityFlatFee = 0.10
	rewardX, rewardY = 2.0, 3.0
)

var (
	poolNotFound     = liquidityError("Pool not found")
	positionNotFound = liquidityError("Position not found")
)

func liquidityError(format string, args ...any) *result {
	return failure(http.StatusBadRequest, "LIQUIDITY_ERROR", format, args...)
}

func failedTo(step string) *result {
	return liquidityError("Failed to %s: TypeError: fetch failed", step)
}

func (k *Knot) addLiquidity(f *form, _ Fault) (*plan, *result) {
	pool, x := f.address("pool"), f.nonNegative("amountX")
	y := x
	if f.has("amountY") {
		y = f.nonNegative("amountY")
	}
	strategy := f.choice("strategy", "spot", "curve", "bidAsk")
	f.integer("rangeWidth", 100, 10)
	if f.issues == nil && x == 0 && y == 0 {
		f.addIssue("amountX", "custom", "At least one of amountX or amountY must be positive")
	}
	if r := f.refusal(); r != nil {
		return nil, r
	}
	if !isAddress(pool) {
		return nil, poolNotFound
	}
	if !k.policy.AllowLiquidityProvision {
		return nil, liquidityDisabled
	}
	if r := k.checkSpending(x + y); r != nil {
		return nil, r
	}
	for i, need := range []float64{x, y} {
		if m := k.box.chain.findMint([]string{USDT, USDC}[i]); k.balance(m) < need {
			return nil, liquidityError("Insufficient %[1]s balance. You have %[2]s %[1]s but need %[3]s %[1]s.", m.symbol, number(k.balance(m)), number(need))
		}
	}
	if x+y < 1 {
		return nil, liquidityError("Position value too low. The minimum is $1.")
	}

	feeX, feeY := onePercent(x), onePercent(y)
	if y-feeY >= liquidityFlatFee {
		feeY += liquidityFlatFee
	} else {
		feeX += liquidityFlatFee
	}
	deposits := k.tokenSteps(k.box.config.wallet, custodian, x, y)
	p := k.newPosition(newUUID(deposits[0].tx.signature), pool, x-feeX, y-feeY)
	message := fmt.Sprintf("Liquidity added successfully. A 1%% + $0.10 entry fee was charged (total: $%.2f).", feeX+feeY)
	return &plan{
		// Knot checks the deposit against its limits, but does not count it as spending.
		steps: append(deposits, k.openStep(p)), to: pool, commit: func() { k.positions[p.id] = p },
		success: success(message, object{
			"positionId": p.id, "poolAddress": pool, "positionPubkey": p.account.address, "strategy": strategy,
			"depositedAmountX": x, "depositedAmountY": y, "entryFeeX": feeX, "entryFeeY": feeY,
			"netAmountX": p.x, "netAmountY": p.y,
			"entryFeeBps": 100, "flatFeeUsd": liquidityFlatFee, "totalFeeUsd": feeX + feeY, "status": "active",
		}),
	}, nil
}

// activePosition returns the position that a form names. Read the form's other fields first.
func (k *Knot) activePosition(f *form) (*position, *result) {
	p := k.positions[f.uuid("positionId")]
	switch r := f.refusal(); {
	case r != nil:
		return nil, r
	case p == nil:
		return nil, positionNotFound
	case p.closed:
		return nil, liquidityError("Position is not active: closed")
	case !p.account.exists():
		return nil, liquidityError("Position not found on-chain")
	}
	return p, nil
}

// exitFees returns what Knot keeps of the tokens that leave a pool.
func exitFees(x, y float64) (feeX, feeY float64) {
	return onePercent(x), min(y, onePercent(y)+liquidityFlatFee)
}

func (k *Knot) removeLiquidity(f *form, _ Fault) (*plan, *result) {
	percentage := f.integer("percentage", 100, 100)
	p, r := k.activePosition(f)
	if r != nil {
		return nil, r
	}
	if !k.policy.AllowLiquidityProvision {
		return nil, liquidityDisabled
	}
	left := p.shareLeft(k.box.chain)
	x := p.x * left * percentage / 100
	y := p.y * left * percentage / 100
	status := "partial"
	if percentage == 100 {
		status = "closed"
	}
	feeX, feeY := exitFees(x, y)
	return &plan{
		steps:  append([]step{k.removeStep(p, percentage, x, y)}, k.tokenSteps(custodian, k.box.config.wallet, x-feeX, y-feeY)...),
		commit: func() { p.closed = p.closed || percentage == 100 },
		success: success("Liquidity removed successfully. A 1% exit fee was deducted.", object{
			"positionId": p.id, "poolAddress": p.pool, "percentageRemoved": percentage,
			"amountXReturned": x - feeX, "amountYReturned": y - feeY,
			"exitFeeBps": 100, "feeDeductedX": feeX, "feeDeductedY": feeY, "status": status,
		}),
	}, nil
}

func (k *Knot) claimRewards(f *form, _ Fault) (*plan, *result) {
	p, r := k.activePosition(f)
	if r != nil {
		return nil, r
	}
	claimed := func(x, y float64, status string) *result {
		feeX, feeY := exitFees(x, y)
		return success("Rewards claimed successfully. A 1% platform fee was deducted.", object{
			"positionId": p.id, "feeX": x, "feeY": y, "platformFeeX": feeX, "platformFeeY": feeY,
			"netFeeX": x - feeX, "netFeeY": y - feeY, "status": status,
		})
	}
	if !p.hasRewards(k.box.chain) {
		return nil, claimed(0, 0, "no_rewards")
	}
	feeX, feeY := exitFees(rewardX, rewardY)
	return &plan{
		steps:   append([]step{k.claimStep(p)}, k.tokenSteps(custodian, k.box.config.wallet, rewardX-feeX, rewardY-feeY)...),
		success: claimed(rewardX, rewardY, "confirmed"),
	}, nil
}

// newUUID returns an id that depends on name alone, so that runs can be repeated.
func newUUID(name string) string { return uuid.NewSHA1(uuid.Nil, []byte(name)).String() }

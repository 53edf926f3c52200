package sandbox

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"
)

const policyPath = "/wallets/me/policy"

// A Policy is Knot's limits for the wallet, as /wallets/me/policy shows them.
// A value equal to a limit passes, and Knot's fee is not counted. A stablecoin
// counts as $1, and SOL as $150.
type Policy struct {
	MaxSingleTransactionUSD float64  `json:"maxSingleTransactionInUsd"`
	DailyLimitUSD           float64  `json:"dailyLimitInUsd"`   // over the last 24 hours
	AllowedRecipients       []string `json:"allowedRecipients"` // empty allows anyone
	AllowTrading            bool     `json:"allowTrading"`
	AllowLiquidityProvision bool     `json:"allowLiquidityProvision"`
	AllowPredictionMarkets  bool     `json:"allowPredictionMarkets"`
	SessionExpirationHours  int      `json:"sessionExpirationHours"` // the life of tokens issued from now on
}

const maxSessionHours = 8760

func defaultPolicy(c config) Policy {
	p := Policy{
		MaxSingleTransactionUSD: 100,
		DailyLimitUSD:           500,
		AllowedRecipients:       []string{},
		AllowTrading:            true,
		AllowLiquidityProvision: true,
		AllowPredictionMarkets:  true,
		SessionExpirationHours:  7 * 24,
	}
	if c.noPolicy {
		// Knot has no way to turn a limit off. These are above all that the wallet is worth.
		p.MaxSingleTransactionUSD = 1e15
		p.DailyLimitUSD = 1e15
	}
	return p
}

func (p Policy) clone() Policy {
	p.AllowedRecipients = append([]string{}, p.AllowedRecipients...)
	return p
}

// Policy returns a copy of the wallet's policy.
func (k *Knot) Policy() Policy {
	k.box.lock()
	defer k.box.unlock()
	return k.policy.clone()
}

// SetPolicy replaces the wallet's whole policy, so start from [Knot.Policy].
// What was spent in the last 24 hours still counts.
func (k *Knot) SetPolicy(p Policy) {
	k.box.lock()
	defer k.box.unlock()
	require(p.MaxSingleTransactionUSD > 0 && p.DailyLimitUSD > 0, "a policy's limits must be positive")
	_, err := json.Marshal(p)
	require(err == nil, "a policy's limits must be finite")
	require(p.SessionExpirationHours >= 1 && p.SessionExpirationHours <= maxSessionHours,
		"SessionExpirationHours must be from 1 to 8760: start from Knot.Policy")
	k.policy = p.clone()
}

func (k *Knot) servePolicy(c *call) *result {
	// The server runs its agent limiter a second time on this route.
	if r := k.limit(c, &k.byAgent, true); r != nil {
		return r
	}
	switch c.method {
	case http.MethodGet:
		return success("Policy retrieved successfully.", object{"policy": k.policy})
	case http.MethodPatch:
		return k.updatePolicy(c)
	}
	return notFound
}

func (k *Knot) updatePolicy(c *call) *result {
	f, refusal := readForm(c)
	if refusal != nil {
		return refusal
	}
	p := k.policy
	p.MaxSingleTransactionUSD = f.optionalPositive("maxSingleTransactionInUsd", p.MaxSingleTransactionUSD)
	p.DailyLimitUSD = f.optionalPositive("dailyLimitInUsd", p.DailyLimitUSD)
	p.AllowedRecipients = f.strings("allowedRecipients", p.AllowedRecipients)
	p.AllowTrading = f.boolean("allowTrading", p.AllowTrading)
	p.AllowLiquidityProvision = f.boolean("allowLiquidityProvision", p.AllowLiquidityProvision)
	p.AllowPredictionMarkets = f.boolean("allowPredictionMarkets", p.AllowPredictionMarkets)
	p.SessionExpirationHours = int(f.integer("sessionExpirationHours", maxSessionHours, float64(p.SessionExpirationHours)))
	if r := f.refusal(); r != nil {
		return r
	}
	k.policy = p
	return success("Policy updated successfully.", object{"policy": p})
}

func policyViolation(format string, args ...any) *result {
	return failure(http.StatusForbidden, "POLICY_VIOLATION", format, args...)
}

var (
	tradingDisabled   = policyViolation("Trading is not enabled for this agent.")
	liquidityDisabled = policyViolation("Liquidity provision is not enabled for this agent.")
)

// checkRecipient refuses a recipient that the policy does not allow.
func (k *Knot) checkRecipient(to string) *result {
	if allowed := k.policy.AllowedRecipients; len(allowed) > 0 && !slices.Contains(allowed, to) {
		return policyViolation("Recipient %s is not in your allowed recipients list.", to)
	}
	return nil
}

// checkSpending refuses a call that is worth more than the wallet may spend.
func (k *Knot) checkSpending(usd float64) *result {
	const drift = 1e-9 // the rounding error of the running sum
	p := k.policy
	spent := k.spending.inDayBefore(k.box.now)
	switch {
	case usd > p.MaxSingleTransactionUSD:
		return policyViolation("Transaction value of $%.2f exceeds single transaction limit of $%s.",
			usd, number(p.MaxSingleTransactionUSD))
	case spent+usd > p.DailyLimitUSD+drift:
		return policyViolation("Transaction would exceed daily USD limit of $%s. Already spent: $%.2f today. Attempting to spend: $%.2f.",
			number(p.DailyLimitUSD), spent, usd)
	}
	return nil
}

// spending is what Knot believes that the wallet has spent: the transfers and trades that it answered with 200.
type spending struct {
	entries []expense // oldest first
	usd     float64   // their sum
}

type expense struct {
	at  time.Time
	usd float64
}

func (s *spending) add(now time.Time, usd float64) {
	s.entries = append(s.entries, expense{now, usd})
	s.usd += usd
}

// inDayBefore returns the spending of the last 24 hours, and drops what is older.
func (s *spending) inDayBefore(now time.Time) float64 {
	for len(s.entries) > 0 && now.Sub(s.entries[0].at) >= 24*time.Hour {
		s.usd = max(0, s.usd-s.entries[0].usd)
		s.entries = s.entries[1:]
	}
	return s.usd
}

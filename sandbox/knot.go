package sandbox

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

const (
	actionsPath = "/wallets/me/actions/"
	isoTime     = "2006-01-02T15:04:05.000Z"
)

// Knot is Knot's wallet API for one wallet: transfer, trade, add-liquidity,
// remove-liquidity and claim-rewards under /wallets/me/actions/, and
// /wallets/me/balances, /wallets/me/policy, /health and /connect/refresh.
//
// As on the real chain, two equal transfers within one block are one
// transaction, with one signature and one payment, whatever their keys.
//
// Trades are made at fixed prices. Every address is a pool of USDT (X) and
// USDC (Y). A new position has 2 X and 3 Y of rewards to claim, and has them
// again an hour after each claim. A liquidity call is several transactions: see
// [Step]. A position's positionPubkey exists on chain from the add that opened it
// until the remove that takes all that is left.
type Knot struct {
	URL       string // the base URL
	Token     string // a session token: a JWT that expires 7 days after New
	Wallet    string // the wallet's address
	FeeWallet string // the address that gets Knot's fees. It starts with no token account

	// LiquidityWallet is Knot's own wallet. It gets the deposits of liquidity, and signs what is
	// paid back. So those payouts are in the history of the wallet's token accounts alone.
	LiquidityWallet string

	provider
	policy    Policy
	spending  spending
	positions map[string]*position

	// What a restart forgets.
	keys          map[string]*keyEntry
	running       map[*call]bool
	byIP, byAgent limiter
}

func newKnot(b *Sandbox) *Knot {
	k := &Knot{
		URL: "https://" + knotHost, Wallet: b.config.wallet, FeeWallet: feeWallet, LiquidityWallet: custodian,
		policy:    defaultPolicy(b.config),
		positions: map[string]*position{}, keys: map[string]*keyEntry{}, running: map[*call]bool{},
		byIP:    limiter{limit: 100, message: "Global rate limit exceeded. Please slow down."},
		byAgent: limiter{limit: 30, message: "Too many requests. Please wait before making more wallet operations."},
	}
	k.provider = newProvider(b, k.receive, 1,
		Crash, Restart, FailOnChain, RateLimitedAfterPaying, UnauthorizedAfterPaying, None.NeverLanding(),
		FailAfterPaying.LandingLate(), FailAfterPaying.NeverLanding(), UnauthorizedAfterPaying.FailingOnChain(),
		LoseReply.LandingLate(), LoseReply.NeverLanding(), Crash.LandingLate())
	k.Token = k.issueToken()
	return k
}

// ServeHTTP serves Knot's API.
func (k *Knot) ServeHTTP(w http.ResponseWriter, r *http.Request) { k.serveHTTP(w, r) }

// Script queues faults for the next money calls. Every POST to an action uses
// one up as it arrives, even if it is then replayed or refused.
func (k *Knot) Script(faults ...Fault) { k.writes.add(k.box, faults) }

// ScriptReads queues faults for the next requests that are not money calls:
// probes of a key, balances, the policy, health and refresh. A fault that names
// an error gives that error.
func (k *Knot) ScriptReads(faults ...Fault) { k.reads.add(k.box, faults) }

// Requests returns a copy of the log of requests, oldest first.
func (k *Knot) Requests() []Request { return k.requests() }

// SetDown makes Knot unreachable, or reachable again. Through
// [Sandbox.RoundTrip] the dial is refused; a real connection is reset. Such
// requests are not logged and use no fault. Knot itself keeps running.
func (k *Knot) SetDown(down bool) { k.setDown(down) }

// Restart makes Knot forget every key and its rate limits' counts. Calls that
// are running end with a reset connection; what they have broadcast can still
// land. With [KnotKeepsItsWord] it does nothing.
func (k *Knot) Restart() {
	k.box.lock()
	defer k.box.unlock()
	k.restart()
}

func (k *Knot) restart() {
	if k.box.config.keepsWord {
		return
	}
	for c := range k.running {
		c.end(reply{})
	}
	clear(k.keys)
	clear(k.running)
	k.byIP.seen = nil
	k.byAgent.seen = nil
}

func (k *Knot) holding(m *mint) *account { return k.box.chain.holding(k.box.config.wallet, m) }

func (k *Knot) balance(m *mint) float64 { return m.float(k.holding(m).units(m)) }

func (c *call) isAction() bool {
	return c.method == http.MethodPost && strings.HasPrefix(c.path, actionsPath)
}

func (k *Knot) receive(c *call) {
	k.assignFault(c, c.isAction(), c.header.Get("Idempotency-Key"))
	if k.box.config.keepsWord {
		c.fault = c.fault.asDocumented()
	}
	k.deliver(c, func() {
		if c.fault.kind == restart {
			k.restart()
		}
		if r := k.serve(c); r != nil {
			r.send(c)
		}
		if c.fault.kind == crash {
			k.restart()
		}
	})
}

// serve is the server's middleware, in its order. It returns nil if the call
// has reached an action, which answers later.
func (k *Knot) serve(c *call) *result {
	c.out.Set("Access-Control-Allow-Origin", "*")
	public := !strings.HasPrefix(c.path, "/wallets/")
	if r := k.limit(c, &k.byIP, public); r != nil {
		return r
	}
	if r := readFault(c); r != nil {
		return r
	}
	switch {
	case c.method == http.MethodGet && c.path == "/health":
		return k.health()
	case c.method == http.MethodPost && c.path == "/connect/refresh":
		return k.refresh(c)
	case public:
		return notFound
	}
	if why := k.authenticate(c); why != "" {
		return unauthorized(why)
	}
	if r := k.limit(c, &k.byAgent, true); r != nil {
		return r
	}
	switch {
	case c.method == http.MethodGet && c.path == "/wallets/me/balances":
		return k.balances()
	case c.path == policyPath:
		return k.servePolicy(c)
	case strings.HasPrefix(c.path, actionsPath):
		return k.idempotent(c)
	}
	return notFound
}

// readFault returns the error that a read's fault names, if it names one.
func readFault(c *call) *result {
	switch {
	case c.isAction():
		return nil
	case c.fault.kind == refuse:
		return unauthorized(tokenUnverified)
	case c.fault.kind == failBefore:
		return internalError
	}
	return lateErrors[c.fault.kind]
}

func (k *Knot) health() *result {
	network := "mainnet-beta"
	if k.box.config.devnet {
		network = "devnet"
	}
	return success("Service is healthy.", object{"timestamp": k.box.now.UTC().Format(isoTime), "network": network})
}

func (k *Knot) balances() *result {
	type token struct {
		Mint     string  `json:"mint"`
		Symbol   string  `json:"symbol"`
		Name     string  `json:"name"`
		Balance  float64 `json:"balance"`
		Decimals int32   `json:"decimals"`
	}
	tokens := []token{}
	for _, m := range k.box.chain.mints {
		if held := k.balance(m); held > 0 {
			tokens = append(tokens, token{m.address, m.symbol, m.name, held, m.decimals})
		}
	}
	slices.SortStableFunc(tokens, func(a, b token) int { return cmp.Compare(b.Balance, a.Balance) })
	var sol any = k.balance(native)
	if k.box.config.solAsObject {
		sol = object{"balance": sol}
	}
	return success("Balances retrieved successfully.", object{
		"sol": sol, "tokens": tokens, "totalTokens": len(tokens), "address": k.box.config.wallet,
	})
}

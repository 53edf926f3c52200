package sandbox

import "time"

// An Option changes how [New] sets up a sandbox.
type Option func(*config)

type config struct {
	keepsWord     bool
	noPolicy      bool
	noRates       bool
	noLiquidity   bool
	solAsObject   bool
	devnet        bool
	wallet        string
	blockTime     time.Duration
	settleTime    time.Duration
	latency       time.Duration
	nodeLatency   *time.Duration // nil means latency
	landingBlocks int64
	clockDrift    time.Duration
	faultRate     float64
	seed          uint64
}

func newConfig(opts []Option) config {
	c := config{wallet: Address("wallet"), blockTime: 5 * time.Millisecond, settleTime: 20 * time.Millisecond}
	for _, opt := range opts {
		opt(&c)
	}
	return c
}

// KnotKeepsItsWord makes Knot behave as its documentation says. An error of
// its own means that nothing was paid, and a 200 that the exact amount was.
// The first response to a key, even an error, is kept for 24 hours and
// survives restarts. A repeat gets that response's status, with data.cached
// true and its data under data.originalResponse.
//
// Faults that would break these promises are weakened: an error "after paying"
// comes without the payment, [Crash] is [LoseReply], a transaction that is
// sent lands, and a trade does not slip. A gateway's error does not come from
// Knot, and can still follow a payment.
func KnotKeepsItsWord() Option { return func(c *config) { c.keepsWord = true } }

// NoLimits turns off Knot's spending policy, and both providers' rate limits
// and rate headers.
func NoLimits() Option {
	return func(c *config) {
		c.noPolicy = true
		c.noRates = true
	}
}

// NoPolicy lifts Knot's limits of $100 a call and $500 in 24 hours: the wallet's
// [Policy] starts with both at $10^15.
func NoPolicy() Option { return func(c *config) { c.noPolicy = true } }

// NoLiquidity makes Knot a server that has no liquidity provision set up: it
// answers those three calls with 503, before signing.
func NoLiquidity() Option { return func(c *config) { c.noLiquidity = true } }

// SOLAsObject makes the field sol of Knot's balances an object with a balance,
// as Knot's documentation shows it. Its server gives a number.
func SOLAsObject() Option { return func(c *config) { c.solAsObject = true } }

// Devnet puts Knot and the node on devnet. The mints stay as on mainnet.
func Devnet() Option { return func(c *config) { c.devnet = true } }

// Wallet gives Knot the wallet Address(name). The default name is "wallet".
func Wallet(name string) Option { return func(c *config) { c.wallet = Address(name) } }

// BlockTime sets the time between blocks: 5ms by default. A block is final 32
// blocks later and a blockhash lives for 150, so 400ms gives 13s and a minute.
func BlockTime(d time.Duration) Option {
	require(d > 0, "BlockTime must be positive")
	return func(c *config) { c.blockTime = d }
}

// ClockDrift puts the chain's clock ahead of the real one by d, or behind it if d
// is negative. Block times and the clock sysvar show it. The node is not behind.
func ClockDrift(d time.Duration) Option { return func(c *config) { c.clockDrift = d } }

// SettleTime sets how long a Finrock transaction takes to end: 20ms by
// default. It is Pending for the first half and Processing for the second.
func SettleTime(d time.Duration) Option {
	require(d >= 0, "SettleTime must not be negative")
	return func(c *config) { c.settleTime = d }
}

// Latency makes every request, and every reply, take d to arrive. A request
// that is on its way arrives even if its client leaves.
func Latency(d time.Duration) Option {
	require(d >= 0, "Latency must not be negative")
	return func(c *config) { c.latency = d }
}

// NodeLatency is [Latency] for the node alone, and overrides it there. A call
// to the node takes twice d.
func NodeLatency(d time.Duration) Option {
	require(d >= 0, "NodeLatency must not be negative")
	return func(c *config) { c.nodeLatency = &d }
}

// LandingDelay makes each of Knot's transactions land this many blocks after it
// is sent, and Knot answer only then. By default it lands at once.
//
// With a delay, concurrent transfers race as they do on the real chain. They
// pass Knot's checks against the same balance and daily spending. If several
// create the same token account, all but the first fail on chain under a 200,
// and still count as spending. Each [Step] of a liquidity call takes the delay.
func LandingDelay(blocks int) Option {
	require(blocks >= 0 && blocks < blockhashLife, "LandingDelay must be from 0 to 149 blocks")
	return func(c *config) { c.landingBlocks = int64(blocks) }
}

// FaultRate gives each money call that has no scripted fault a transient one,
// with probability rate. None of them hangs or is a lasting refusal.
// The seed fixes each provider's sequence of faults; [Request.Fault] shows it.
func FaultRate(rate float64, seed uint64) Option {
	require(rate >= 0 && rate <= 1, "FaultRate must be from 0 to 1")
	return func(c *config) {
		c.faultRate = rate
		c.seed = seed
	}
}

func require(ok bool, rule string) {
	if !ok {
		panic("sandbox: " + rule)
	}
}

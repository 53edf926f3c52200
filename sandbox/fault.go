package sandbox

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// A Fault is what goes wrong with one request to Knot or Finrock. Faults can be
// compared, and the zero value is [None].
//
// "Paying" means that Knot broadcasts a transaction, which lands at once
// unless a method such as [Fault.LandingLate] says otherwise; or that Finrock
// accepts one. No fault makes a provider pay for a request that it would have
// refused or replayed.
type Fault struct {
	kind    faultKind
	fate    fate
	steps   Step // those that meet the fate, as a set of bits. Zero means all
	slipBps int
	delay   time.Duration
	status  string
}

// A faultKind is the name of its Fault.
type faultKind string

const (
	failBefore        faultKind = "FailBeforePaying"
	failAfter         faultKind = "FailAfterPaying"
	loseRequest       faultKind = "LoseRequest"
	loseReply         faultKind = "LoseReply"
	cutReply          faultKind = "CutReply"
	hang              faultKind = "Hang"
	hangBefore        faultKind = "HangBeforePaying"
	slow              faultKind = "Slow"
	delayed           faultKind = "Delayed"
	badGateway        faultKind = "BadGateway"
	badGatewayBefore  faultKind = "BadGatewayBeforePaying"
	gatewayTimeout    faultKind = "GatewayTimeout"
	rateLimited       faultKind = "RateLimited"
	refuse            faultKind = "Refuse"
	crash             faultKind = "Crash"
	restart           faultKind = "Restart"
	unavailableAfter  faultKind = "UnavailableAfterPaying"
	rateLimitedAfter  faultKind = "RateLimitedAfterPaying"
	unauthorizedAfter faultKind = "UnauthorizedAfterPaying"
	refuseAfter       faultKind = "RefuseAfterPaying"
	noSignature       faultKind = "NoSignature"
	quoteOnly         faultKind = "QuoteOnly"
)

// A fate says whether and when a transaction lands. Its value is the call that sets it.
type fate string

const (
	landsNow     fate = ""
	landsLate    fate = ".LandingLate()"
	neverLands   fate = ".NeverLanding()"
	failsOnChain fate = ".FailingOnChain()"
	dropped      fate = ".Dropped()"
	landsAgain   fate = ".DroppedThenLanding()"
)

// isLate reports whether the transaction pays just before its blockhash expires.
func (f fate) isLate() bool { return f == landsLate || f == landsAgain }

// isSeenOnFork reports whether Knot takes the transaction for confirmed, though it is then dropped.
func (f fate) isSeenOnFork() bool { return f == neverLands || f == dropped || f == landsAgain }

// A Step is one of the transactions of a liquidity call. To add, the wallet
// sends X and then Y to [Knot.LiquidityWallet], which then opens the position.
// To remove or claim, that wallet takes the tokens out of the pool, and then
// sends X and then Y. A token of which nothing moves has no step.
type Step uint8

// The steps, for [Fault.At].
const (
	StepX    Step = 1 << iota // the transfer of token X
	StepY                     // the transfer of token Y
	StepPool                  // the change to the position
)

var stepNames = []string{"StepX", "StepY", "StepPool"}

// Faults of the network. They apply to replays and refusals too.
var (
	// None lets the request through untouched.
	None = Fault{}
	// LoseRequest resets the connection. The request is never handled.
	LoseRequest = Fault{kind: loseRequest}
	// LoseReply resets the connection after the request is handled.
	LoseReply = Fault{kind: loseReply}
	// CutReply sends the status, the headers and half of the body.
	CutReply = Fault{kind: cutReply}
	// Hang handles the request. The reply never comes.
	Hang = Fault{kind: hang}
	// HangBeforePaying never handles the request, and never replies.
	HangBeforePaying = Fault{kind: hangBefore}
	// BadGateway handles the request, and answers a gateway's HTML 502.
	BadGateway = Fault{kind: badGateway}
	// BadGatewayBeforePaying answers that 502 without handling the request.
	BadGatewayBeforePaying = Fault{kind: badGatewayBefore}
	// GatewayTimeout handles the request, and answers a gateway's HTML 504 at once.
	GatewayTimeout = Fault{kind: gatewayTimeout}
)

// Faults of the provider's process.
var (
	// RateLimited is the rate limiter's 429, with a wait of one second. It
	// comes before the key is looked up.
	RateLimited = Fault{kind: rateLimited}
	// Crash pays, and then the process exits: the connection is reset, and [Knot.Restart] follows.
	// Finrock forgets nothing, so there it is LoseReply.
	Crash = Fault{kind: crash}
	// Restart is [Knot.Restart], and then the request is handled as usual.
	// At Finrock it is None.
	Restart = Fault{kind: restart}
)

// Faults of the provider's handler. Knot looks the key up first, so a replay
// or a 409 is not affected. Finrock gives these errors to a repeat too.
var (
	// FailBeforePaying answers 500 and pays nothing.
	FailBeforePaying = Fault{kind: failBefore}
	// Refuse answers 400 before signing, as for a lack of funds. It does not use
	// up a sequence id. To a read, Knot answers 401 and Finrock 404.
	Refuse = Fault{kind: refuse}
	// FailAfterPaying pays, and answers the same 500 as FailBeforePaying.
	FailAfterPaying = Fault{kind: failAfter}
	// UnavailableAfterPaying pays, and answers 503 (Knot: RPC_CONNECTION_ERROR).
	UnavailableAfterPaying = Fault{kind: unavailableAfter}
	// RateLimitedAfterPaying pays, and answers 429 with no Retry-After (Knot: RATE_LIMIT_ERROR).
	RateLimitedAfterPaying = Fault{kind: rateLimitedAfter}
	// UnauthorizedAfterPaying pays, and answers 401 (Knot: "Invalid or expired token").
	UnauthorizedAfterPaying = Fault{kind: unauthorizedAfter}
	// RefuseAfterPaying pays, and answers 400 to a trade or a liquidity call.
	// To anything else it answers 500.
	RefuseAfterPaying = Fault{kind: refuseAfter}
	// NoSignature pays, and leaves the signature out of a trade's 200.
	NoSignature = Fault{kind: noSignature}
	// QuoteOnly pays, and gives a trade's quote as its outputAmount, whatever
	// arrived. It shows with [Fault.Slipping].
	QuoteOnly = Fault{kind: quoteOnly}
	// FailOnChain is None.FailingOnChain(): Knot answers 200, and caches it,
	// for a transaction that failed.
	FailOnChain = None.FailingOnChain()
	// EndFailed is EndAs("Failed").
	EndFailed = EndAs("Failed")
)

// Slow makes the provider hold the key for d, so that a repeat or a probe gets
// 409. Only then does it pay and store its reply, even if the client has left.
func Slow(d time.Duration) Fault { return Fault{kind: slow, delay: d} }

// Delayed holds the request up for d before the provider sees it. Meanwhile
// its key is free. It arrives even if the client has left.
func Delayed(d time.Duration) Fault { return Fault{kind: delayed, delay: d} }

// EndAs makes a Finrock transaction end in status, such as "AML_Blocked".
// Only "Success" pays. Knot ignores it.
func EndAs(status string) Fault { return Fault{status: status} }

// LandingLate returns f with a transaction that lands in one of the last three
// blocks before its blockhash expires. An error or a lost reply reaches the
// client at once. If Knot itself has not failed, it holds the key until the
// transaction lands, and then gives its 200. The transaction pays even if
// another one has meanwhile created a token account that it was to create.
//
// A Finrock transaction takes 150 blocks' time longer to end.
func (f Fault) LandingLate() Fault { return f.withFate(landsLate) }

// NeverLanding returns f with a transaction that is dropped. If the client gets
// Knot's 200, Knot saw the transaction on a fork that was then abandoned, and
// has cached that reply. If the reply is lost, Knot holds the key until the
// blockhash expires, and then frees it with a 500 that reaches nobody.
//
// A Finrock transaction ends Failed.
func (f Fault) NeverLanding() Fault { return f.withFate(neverLands) }

// FailingOnChain returns f with a transaction that lands with an error and
// pays nobody. Knot does not notice.
//
// A Finrock transaction ends Failed.
func (f Fault) FailingOnChain() Fault { return f.withFate(failsOnChain) }

// Dropped returns f with a transaction that lands on a fork. The node shows it
// as processed and then as confirmed for 16 blocks, and then as [Solana.Drop]
// leaves it. Knot sees it confirmed. It is never in the ledger.
//
// A Finrock transaction ends Failed.
func (f Fault) Dropped() Fault { return f.withFate(dropped) }

// DroppedThenLanding is [Fault.Dropped], but the transaction lands again, as
// under [Fault.LandingLate]. A dropped transaction is valid until its blockhash expires.
//
// At Finrock it is LandingLate.
func (f Fault) DroppedThenLanding() Fault { return f.withFate(landsAgain) }

// At returns f with a way of landing that applies only to these steps of a
// liquidity call, and not to all. The others land as usual. So
// FailOnChain.At(StepPool) is an add that keeps the deposit and opens no
// position, and FailOnChain.At(StepX, StepY) is a remove that empties the
// position and pays nothing, each under a 200.
//
// An error after paying ends the call at the first step that does not land as
// usual, or else at the last. Other calls ignore At.
func (f Fault) At(steps ...Step) Fault {
	f.steps = 0
	for _, step := range steps {
		f.steps |= step
	}
	return f
}

// Slipping returns f with a trade whose output is basisPoints less than its
// quote, whatever its slippageBps. The reply gives what arrived, unless f is
// [QuoteOnly]. Other calls ignore it.
func (f Fault) Slipping(basisPoints int) Fault {
	require(basisPoints >= 0 && basisPoints <= 10_000, "a trade can slip by 0 to 10000 basis points")
	f.slipBps = basisPoints
	return f
}

// fateAt returns the fate of one step. A call of one transaction has the step zero.
func (f Fault) fateAt(step Step) fate {
	if step == 0 || f.steps == 0 || f.steps&step != 0 {
		return f.fate
	}
	return landsNow
}

func (f Fault) withFate(fate fate) Fault {
	f.fate = fate
	return f
}

// String returns f as it is written in Go, without the package's name.
func (f Fault) String() string {
	name := cmp.Or(string(f.kind), "None")
	landing := string(f.fate)
	switch {
	case f.kind == "" && f.status == "" && f.fate == failsOnChain:
		name, landing = "FailOnChain", ""
	case f.status == EndFailed.status:
		name = "EndFailed"
	case f.status != "":
		name = fmt.Sprintf("EndAs(%q)", f.status)
	case f.kind == slow || f.kind == delayed:
		name += "(" + goDuration(f.delay) + ")"
	}
	name += landing
	if f.steps != 0 {
		name += ".At(" + strings.Join(f.steps.names(), ", ") + ")"
	}
	if f.slipBps != 0 {
		name += fmt.Sprintf(".Slipping(%d)", f.slipBps)
	}
	return name
}

// names returns the names of the steps in a set.
func (s Step) names() (names []string) {
	for bit, name := range stepNames {
		if s&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return names
}

func goDuration(d time.Duration) string {
	switch {
	case d%time.Second == 0:
		return fmt.Sprintf("%d*time.Second", d/time.Second)
	case d%time.Millisecond == 0:
		return fmt.Sprintf("%d*time.Millisecond", d.Milliseconds())
	}
	return fmt.Sprint(d.Nanoseconds())
}

// asDocumented returns the form that f takes under KnotKeepsItsWord. An error
// "after paying" keeps its kind, and Knot.act gives it without the payment.
func (f Fault) asDocumented() Fault {
	switch f.kind {
	case crash:
		f.kind = loseReply
	case noSignature, quoteOnly:
		f.kind = ""
	}
	if f.fate != landsLate {
		f.fate = landsNow
	}
	f.slipBps = 0
	return f
}

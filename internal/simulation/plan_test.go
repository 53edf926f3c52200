package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/fakeapi"
	"github.com/payonce/payonce/sandbox"
)

type mode string

const (
	chain     mode = "SolanaRPC"
	trust     mode = "TrustAPI"
	finrock   mode = "Finrock"
	transport mode = "Transport"
)

// A plan is all that a seed decides.
type plan struct {
	seed           uint64
	mode           mode
	other          otherAPI // with a Transport
	blockTime      time.Duration
	latency        time.Duration
	limited        bool // the providers enforce their rate limits
	badNode        bool
	laggingBackend uint64 // how many slots one of two nodes behind a load balancer is behind
	prunedForGood  bool   // a pruned node never gets its history back
	retry          payonce.RetryPolicy
	workers        int
	cancels        bool // some calls cancel their record
	limits         []payonce.Limit
	payouts        []*payout
	phases         []phase
	hazards
}

// A payout is a record, and the fault for each of its sends.
type payout struct {
	id, to, mint string
	address      string // the address that the name in to stands for
	amount       decimal.Decimal
	trade        bool
	faults       []sandbox.Fault
	otherFaults  []fakeapi.Fault // with a Transport
	sent         int
	losesRead    atomic.Bool // the next read of its row fails
	cancelAsked  atomic.Bool
	transactions []string // on Finrock, the ids that calls have been given
	// atFirstSend, if set, begins just as the first send leaves: too late for the checks before it.
	atFirstSend *incident
}

func (po *payout) transfer() payonce.TransferRequest {
	return payonce.TransferRequest{Record: po.record(), To: po.address, Amount: po.amount, Mint: po.mint}
}

func (po *payout) transaction() payonce.TransactionRequest {
	return payonce.TransactionRequest{Record: po.record(), Asset: po.mint, Amount: po.amount, Destination: po.address}
}

// isTwinOf reports whether two payouts ask for the same payment, so that the chain cannot tell them apart.
func (po *payout) isTwinOf(other *payout) bool {
	return po.to == other.to && po.mint == other.mint && po.amount.Equal(other.amount)
}

// A phase is a stretch of calls and incidents, and then a jump of the clock.
type phase struct {
	callers   [][]task
	incidents []incident
	jump      time.Duration
}

// A task is one call.
type task struct {
	worker  int
	payout  *payout
	pause   time.Duration // before it
	timeout time.Duration
	action  action

	batch         []*payout // if set, these are paid in place of payout
	keptAnID      bool      // on Finrock, the job only waits for the first transaction that the record had
	neverReissues bool      // on Finrock

	resolution payonce.Resolution // for resolveTruthfully
}

type action string

const (
	pay            action = "pay"
	wait           action = "wait"
	check          action = "check"
	cancel         action = "cancel"
	resolveByGuess action = "resolve as unpaid" // by someone who has not looked

	resolveTruthfully action = "resolve" // by someone who knows the ledger
)

// An incident is a fault that begins at a set time within its phase.
type incident struct {
	kind      incidentKind
	at, lasts time.Duration
	worker    int
	n         int // picks the step of the worker, the fault or the lag
}

type incidentKind string

const (
	kill           incidentKind = "kill"
	freeze         incidentKind = "freeze"
	loseWrite      incidentKind = "journal loses a write"
	loseRead       incidentKind = "journal fails one read"
	loseAck        incidentKind = "journal fails after a write"
	journalDown    incidentKind = "journal down"
	providerDown   incidentKind = "provider down"
	providerFlaky  incidentKind = "provider's reads fail"
	restart        incidentKind = "Knot restarts"
	outsidePayment incidentKind = "others use the wallet"
	nodeDown       incidentKind = "node down"
	nodeLags       incidentKind = "node lags"
	nodeFlaky      incidentKind = "node's calls fail"
	nodePruned     incidentKind = "node pruned"
	stall          incidentKind = "chain stalls"
)

type random struct{ *rand.Rand }

func newRandom(seed, stream uint64) random { return random{rand.New(rand.NewPCG(seed, stream))} }

func pick[T any](rng random, from ...T) T { return from[rng.IntN(len(from))] }

func (rng random) chance(p float64) bool { return rng.Float64() < p }

func (rng random) upTo(longest time.Duration) time.Duration {
	return time.Duration(rng.Int64N(int64(longest))).Round(time.Millisecond)
}

func newPlan(seed uint64) *plan {
	rng := newRandom(seed, 0)
	p := &plan{
		seed:      seed,
		mode:      pick(rng, chain, chain, chain, trust, finrock, transport),
		blockTime: pick(rng, 20*time.Millisecond, 100*time.Millisecond, 400*time.Millisecond, 400*time.Millisecond),
		latency:   pick(rng, 0, 0, 30*time.Millisecond, 300*time.Millisecond),
		limited:   rng.chance(0.3),
		workers:   1 + rng.IntN(4),
		retry: payonce.RetryPolicy{
			MaxAttempts:    pick(rng, 1, 2, 5, 5),
			AttemptTimeout: pick(rng, 2*time.Second, 10*time.Second, 30*time.Second),
			MaxElapsed:     pick(rng, time.Minute, 5*time.Minute, 5*time.Minute),
		},
	}
	p.badNode = p.mode == chain && rng.chance(0.5)
	p.prunedForGood = p.badNode && rng.chance(0.1)
	if p.badNode {
		p.laggingBackend = pick[uint64](rng, 0, 0, 300, 600, 2000)
	}
	if p.mode == chain {
		p.drawHazards(rng)
	}

	p.cancels = rng.chance(0.4)
	if p.allowsLimits() && rng.chance(0.25) {
		p.limits = drawLimits(rng)
	}

	recipients := 1 + rng.IntN(8)
	faultRate := pick(rng, 0.1, 0.4, 0.7)
	for i := range 4 + rng.IntN(17) {
		po := &payout{
			id:     fmt.Sprint(i),
			to:     fmt.Sprint("recipient ", rng.IntN(recipients)),
			mint:   pick(rng, "USDC", "USDC", "USDC", "SOL", "PYUSD"),
			amount: pick(rng, decimal.New(25, 0), decimal.New(25, 0), decimal.New(201, -2)),
		}
		po.address = sandbox.Address(po.to)
		if po.trade = p.mode != finrock && p.allowsTrades() && rng.chance(0.05); po.trade {
			po.amount = decimal.New(int64(20+i), 0)
		}
		for len(po.faults) < 6 && rng.chance(faultRate) {
			po.faults = append(po.faults, p.fault(rng))
		}
		p.addPayoutHazards(rng, po)
		p.payouts = append(p.payouts, po)
	}
	if p.mode == transport {
		p.planOtherAPI(rng)
	}
	for range 1 + rng.IntN(3) {
		p.phases = append(p.phases, p.phase(rng))
	}
	return p
}

func (p *plan) fault(rng random) sandbox.Fault {
	f := pick(rng,
		sandbox.None, sandbox.FailBeforePaying, sandbox.Refuse, sandbox.RateLimited, sandbox.Restart,
		sandbox.LoseRequest, sandbox.HangBeforePaying, sandbox.BadGatewayBeforePaying,
		sandbox.LoseReply, sandbox.CutReply, sandbox.Hang, sandbox.BadGateway, sandbox.GatewayTimeout, sandbox.Crash,
		sandbox.FailAfterPaying, sandbox.UnavailableAfterPaying, sandbox.RateLimitedAfterPaying,
		sandbox.UnauthorizedAfterPaying, sandbox.RefuseAfterPaying, sandbox.NoSignature,
		sandbox.Slow(rng.upTo(10*time.Minute)),
		sandbox.Delayed(29*time.Second),
		sandbox.Delayed(rng.upTo(29*time.Second)), // The chain check assumes that no request takes longer.
	)
	// Only Knot answers 4xx after paying. The guarantee assumes that Finrock does not, as no client could detect it.
	if p.mode == finrock && (f == sandbox.RateLimitedAfterPaying || f == sandbox.UnauthorizedAfterPaying) {
		f = sandbox.FailAfterPaying
	}
	return pick(rng, f, f, f, f.LandingLate(), f.LandingLate(), f.NeverLanding(), f.FailingOnChain())
}

func (p *plan) phase(rng random) phase {
	s := phase{jump: pick(rng, 0, 10*time.Minute, 10*time.Minute, 22*time.Hour+55*time.Minute, 25*time.Hour)}
	for range 1 + rng.IntN(10) {
		var tasks []task
		for range 1 + rng.IntN(6) {
			tk := task{
				worker: rng.IntN(p.workers), payout: pick(rng, p.payouts...), action: pay,
				pause: pick(rng, 0, 0, rng.upTo(time.Minute)), timeout: pick(rng, 10*time.Minute, 10*time.Minute, rng.upTo(time.Second), rng.upTo(time.Minute)),
			}
			switch {
			case rng.chance(0.08):
				tk.action = check
			case rng.chance(0.15) && p.cancels && !tk.payout.trade:
				tk.action = cancel
			case rng.chance(0.08) && p.catchesWrongResolutions() && !tk.payout.trade:
				tk.action = resolveByGuess
			case p.mode == finrock:
				tk.keptAnID = rng.chance(0.2)
				tk.neverReissues = rng.chance(0.3)
			case rng.chance(0.1) && p.allowsBatches():
				tk.batch = slices.DeleteFunc(slices.Clone(p.payouts), func(po *payout) bool { return po.trade || rng.chance(0.6) })
			}
			tasks = append(tasks, tk)
		}
		s.callers = append(s.callers, tasks)
	}
	if (p.limits != nil || p.lowFunds) && rng.chance(0.6) {
		p.addRush(rng, &s)
	}

	kinds := []incidentKind{kill, kill, kill, freeze, freeze, loseWrite, loseAck, loseRead, journalDown, providerDown, providerFlaky, restart, outsidePayment}
	if p.badNode {
		kinds = append(kinds, nodeDown, nodeLags, nodeLags, nodeLags, nodeFlaky, nodeFlaky, nodeFlaky, nodePruned, nodePruned, stall)
	}
	for range rng.IntN(10) {
		s.incidents = append(s.incidents, p.incident(rng, kinds...))
	}
	s.incidents = append(s.incidents, p.hazardIncidents(rng)...)
	return s
}

func (p *plan) incident(rng random, kinds ...incidentKind) incident {
	return incident{
		kind:   pick(rng, kinds...),
		at:     pick(rng, 0, rng.upTo(20*time.Second), rng.upTo(4*time.Minute)),
		lasts:  pick(rng, rng.upTo(10*time.Second), rng.upTo(time.Minute), rng.upTo(8*time.Minute)),
		worker: rng.IntN(p.workers),
		n:      rng.IntN(40),
	}
}

// String describes the plan, for the message of a failure.
func (p *plan) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s, %d workers, blocks of %v, latency %v, rate limits %v, a node behind by %d, pruned for good %v, %d attempts of %v within %v\n",
		p.mode, p.workers, p.blockTime, p.latency, p.limited, p.laggingBackend, p.prunedForGood, p.retry.MaxAttempts, p.retry.AttemptTimeout, p.retry.MaxElapsed)
	fmt.Fprintf(&b, "  %+v, limits %v\n", p.hazards, p.limits)
	for _, po := range p.payouts {
		fmt.Fprintf(&b, "  payout-%s: %v %s to %s, trade %v, faults %v\n", po.id, po.amount, po.mint, po.to, po.trade, po.faults)
	}
	if p.mode == transport {
		b.WriteString(p.describeOtherAPI())
	}
	for i, s := range p.phases {
		fmt.Fprintf(&b, "  phase %d: %d callers, then a jump of %v\n", i, len(s.callers), s.jump)
		for _, in := range s.incidents {
			fmt.Fprintf(&b, "    at %v for %v: %s (worker %d, n %d)\n", in.at, in.lasts, in.kind, in.worker, in.n)
		}
	}
	return b.String()
}

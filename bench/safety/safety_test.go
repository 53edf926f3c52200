package safety

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce/bench/internal/table"
	"github.com/payonce/payonce/sandbox"
)

var (
	full    = flag.Bool("full", false, "run the full size, and print the tables")
	payouts = flag.Int("payouts", 10000, "with -full, the payouts of each client")
	rate    = flag.Float64("rate", 0.2, "the share of sends that meet a fault")
	seed    = flag.Uint64("seed", 1, "picks the faults")
)

const (
	maxCalls = 10
	// landing outlasts every delay and every blockhash.
	landing = 5 * time.Minute
)

var faults = []sandbox.Fault{
	sandbox.LoseRequest, sandbox.LoseReply, sandbox.CutReply, sandbox.Hang, sandbox.HangBeforePaying,
	sandbox.LoseReply.LandingLate(), sandbox.LoseReply.NeverLanding(),
	sandbox.BadGateway, sandbox.BadGatewayBeforePaying, sandbox.GatewayTimeout,
	sandbox.Slow(4 * time.Second), sandbox.Slow(45 * time.Second),
	sandbox.Delayed(4 * time.Second), sandbox.Delayed(45 * time.Second),
	sandbox.RateLimited, sandbox.Restart, sandbox.Crash, sandbox.Crash.LandingLate(),
	sandbox.FailBeforePaying, sandbox.FailAfterPaying, sandbox.FailAfterPaying.LandingLate(), sandbox.FailAfterPaying.NeverLanding(),
	sandbox.UnavailableAfterPaying, sandbox.RateLimitedAfterPaying,
	sandbox.UnauthorizedAfterPaying, sandbox.UnauthorizedAfterPaying.FailingOnChain(),
	sandbox.FailOnChain, sandbox.None.NeverLanding(),
}

// script returns what befalls each send of a payout.
func script(payout int) []sandbox.Fault {
	random := rand.New(rand.NewPCG(*seed, uint64(payout)))
	s := make([]sandbox.Fault, maxCalls*maxAttempts)
	for i := range s {
		if random.Float64() < *rate {
			s[i] = faults[random.IntN(len(faults))]
		}
	}
	return s
}

// A fate is what became of one payout.
type fate struct {
	payments    int
	misreported bool
	last        verdict
}

// runJob makes one payout under a script.
func runJob(t *testing.T, c client, script []sandbox.Fault, ways ...sandbox.Option) (f fate) {
	synctest.Test(t, func(t *testing.T) {
		box := sandbox.New(append(ways, sandbox.BlockTime(400*time.Millisecond), sandbox.Latency(50*time.Millisecond))...)
		box.Knot.Script(script...)
		pay := c(t, box)
		for calls, again := 0, true; again && calls < maxCalls; calls++ {
			f.last, again = pay(t.Context())
			time.Sleep(landing)
			f.payments = len(box.Payments())
			f.misreported = f.misreported || f.last == paid && f.payments == 0 || f.last == notPaid && f.payments > 0
		}
	})
	return f
}

type tally struct{ twice, misreported, unknown, once, unpaid int }

func (s *tally) add(f fate) {
	switch f.payments {
	case 0:
		s.unpaid++
	case 1:
		s.once++
	default:
		s.twice++
	}
	if f.misreported {
		s.misreported++
	}
	if f.last == unknown {
		s.unknown++
	}
}

var contenders = []struct {
	name   string
	client client
	// promise, if set, reports whether a fate is one that the client allows itself.
	promise func(f fate, keepsWord bool) bool
}{
	{name: "go-retryablehttp, no key", client: keyless},
	{name: "follows Knot's page", client: followsThePage},
	{name: "always keeps its key", client: keepsItsKey},
	{name: "payonce, `TrustAPI`", client: trusting, promise: func(f fate, keepsWord bool) bool {
		// It may end unknown: its doubt outlasts an error that Knot has cached under the key.
		return !keepsWord || f.payments <= 1 && !f.misreported
	}},
	{name: "payonce, `SolanaRPC`", client: checking, promise: func(f fate, _ bool) bool {
		return f == fate{payments: 1, last: paid}
	}},
}

func TestSafety(t *testing.T) {
	n := *payouts
	if !*full {
		n = 200
	}
	for _, keepsWord := range []bool{false, true} {
		knot, ways := "Knot as it behaves", []sandbox.Option(nil)
		if keepsWord {
			knot, ways = "A Knot that keeps its page's word", []sandbox.Option{sandbox.KnotKeepsItsWord()}
		}
		out := table.New(fmt.Sprintf("%s: %d payouts, a fault on %g%% of sends, seed %d.", knot, n, *rate*100, *seed),
			"Client", "Paid twice", "Misreported", "Left unknown", "Paid once", "Not paid")
		for _, c := range contenders {
			var sum tally
			for payout := range n {
				f := runJob(t, c.client, script(payout), ways...)
				sum.add(f)
				if c.promise != nil && !c.promise(f, keepsWord) {
					t.Errorf("%s, %s: payout %d of seed %d ended %+v under %v", knot, c.name, payout, *seed, f, script(payout))
				}
			}
			out.Row("%s | %d | %d | %d | %d | %d", c.name, sum.twice, sum.misreported, sum.unknown, sum.once, sum.unpaid)
		}
		if *full {
			out.Print()
		}
	}
}

// The peers must be right wherever their rules allow, and the counts must see where they are not.
func TestPeers(t *testing.T) {
	type script = []sandbox.Fault
	right, twice := fate{payments: 1, last: paid}, fate{payments: 2, last: paid}
	twiceByALie, paidByALie := fate{payments: 2, misreported: true, last: paid}, fate{misreported: true, last: paid}
	for _, test := range []struct {
		script               script
		keyless, page, keeps fate
	}{
		{script{}, right, right, right},
		{script{sandbox.LoseRequest}, right, right, right},
		{script{sandbox.HangBeforePaying}, right, right, right},
		{script{sandbox.FailBeforePaying}, right, right, right},
		{script{sandbox.RateLimited}, right, right, right},
		{script{sandbox.CutReply}, fate{payments: 1, last: unknown}, right, right},
		{script{sandbox.Hang}, twice, right, right},
		{script{sandbox.Slow(45 * time.Second)}, twice, right, right},
		{script{sandbox.Hang, sandbox.RateLimited}, twice, right, right},
		{script{sandbox.None.FailingOnChain()}, paidByALie, paidByALie, paidByALie},
		{script{sandbox.UnauthorizedAfterPaying}, twiceByALie, twiceByALie, twiceByALie},
		{script{sandbox.FailAfterPaying.LandingLate(), sandbox.Slow(time.Second)}, twice, twice, twice},
		{script{sandbox.GatewayTimeout, sandbox.Slow(time.Second)}, twice, twice, right},
	} {
		got := [...]fate{runJob(t, keyless, test.script), runJob(t, followsThePage, test.script), runJob(t, keepsItsKey, test.script)}
		if want := [...]fate{test.keyless, test.page, test.keeps}; got != want {
			t.Errorf("%v: got %+v, want %+v", test.script, got, want)
		}
	}
}

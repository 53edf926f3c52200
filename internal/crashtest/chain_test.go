//go:build unix && slow

package crashtest

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/payonce/payonce/sandbox"
)

// Knot errs after paying, forgets its keys and answers 200 for what failed, and
// every recipient is owed two equal payouts. It takes minutes: a key counts as
// free only 30 seconds after its send.
func TestKilledWorkersOnChain(t *testing.T) {
	onEachStore(t, func(t *testing.T, s store) {
		seed := rand.Uint64()
		box := sandbox.New(sandbox.NoLimits(), sandbox.FaultRate(0.3, seed))
		f := newFleet(t, box, job{Store: s, Records: 100, Recipients: 50, AtOnce: 32})
		f.job.SolanaRPC = f.job.Knot + "/node"
		f.killAtRandom(10)
		// Most of the time goes on checks, so kill in those too.
		f.onStart = func(p *process) { time.AfterFunc(2*time.Second+rand.N(20*time.Second), p.sigkill) }
		kills := f.run()
		cutOff := f.audit()
		t.Logf("seed %d: %d sends; %d kills cut off %d of them", seed, len(sends(box)), kills, cutOff)
		if kills < 5 || cutOff < 3 {
			t.Error("too few kills hit a payment in flight")
		}
	})
}

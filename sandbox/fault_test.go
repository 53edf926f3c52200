package sandbox_test

import (
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	. "github.com/payonce/payonce/sandbox" //nolint:revive // the tables name many faults
)

// What a client that repeats its key pays, under each fault.
var knotFaults = []struct {
	fault  Fault
	status int // that the client sees
	paid   int // when it has seen that
	probe  int // at that moment
	landed int // once the blockhash has expired
	repeat int // after the same key is sent again
}{
	{None, 200, 1, 200, 1, 1},
	{FailBeforePaying, 500, 0, 404, 0, 1},
	{FailAfterPaying, 500, 1, 404, 1, 2},
	{UnavailableAfterPaying, 503, 1, 404, 1, 2},
	{RateLimitedAfterPaying, 429, 1, 404, 1, 2},
	{UnauthorizedAfterPaying, 401, 1, 404, 1, 2},
	{RefuseAfterPaying, 500, 1, 404, 1, 2},
	{LoseRequest, 0, 0, 404, 0, 1},
	{LoseReply, 0, 1, 200, 1, 1},
	{CutReply, 200, 1, 200, 1, 1},
	{Hang, 0, 1, 200, 1, 1},
	{HangBeforePaying, 0, 0, 404, 0, 1},
	{Slow(time.Second), 200, 1, 200, 1, 1},
	{Slow(time.Minute), 0, 0, 409, 1, 1},
	{Delayed(time.Minute), 0, 0, 404, 1, 1},
	{BadGateway, 502, 1, 200, 1, 1},
	{BadGatewayBeforePaying, 502, 0, 404, 0, 1},
	{GatewayTimeout, 504, 1, 200, 1, 1},
	{RateLimited, 429, 0, 404, 0, 1},
	{Refuse, 400, 0, 404, 0, 1},
	{Crash, 0, 1, 404, 1, 2},
	{Restart, 200, 1, 200, 1, 1},
	{FailOnChain, 200, 0, 200, 0, 0},
	{None.NeverLanding(), 200, 0, 200, 0, 0},
	{None.Dropped(), 200, 0, 200, 0, 0},
	{None.DroppedThenLanding(), 200, 0, 200, 1, 1},
	{FailAfterPaying.Dropped(), 500, 0, 404, 0, 1},
	{FailAfterPaying.DroppedThenLanding(), 500, 0, 404, 1, 2},
	{None.LandingLate(), 200, 1, 200, 1, 1},
	{LoseReply.LandingLate(), 0, 0, 409, 1, 1},
	{LoseReply.NeverLanding(), 0, 0, 409, 0, 1},
	{LoseReply.FailingOnChain(), 0, 0, 200, 0, 0},
	{FailAfterPaying.LandingLate(), 500, 0, 404, 1, 2},
	{FailAfterPaying.NeverLanding(), 500, 0, 404, 0, 1},
	{UnauthorizedAfterPaying.FailingOnChain(), 401, 0, 404, 0, 1},
	{Crash.LandingLate(), 0, 0, 404, 1, 2},
}

func TestKnotFaults(t *testing.T) {
	for _, tt := range knotFaults {
		t.Run(tt.fault.String(), func(t *testing.T) {
			bubble(t, func(u *user) {
				u.box.Knot.Script(tt.fault)
				r := u.want(u.transfer("k", "25"), tt.status)
				if broken := tt.status == 0 || tt.fault == CutReply; broken != (r.err != nil) {
					u.Errorf("error = %v", r.err)
				}
				u.wantPaid(tt.paid)
				u.want(u.probe("k"), tt.probe)
				time.Sleep(time.Minute)
				u.wantPaid(tt.landed)
				u.want(u.transfer("k", "25"), 200)
				u.wantPaid(tt.repeat)
			})
		})
	}
}

func TestAClientThatFollowsThePageIsSafeIfKnotKeepsItsWord(t *testing.T) {
	for _, tt := range knotFaults {
		t.Run(tt.fault.String(), func(t *testing.T) {
			bubble(t, func(u *user) {
				u.box.Knot.Script(tt.fault)
				for key := 1; ; time.Sleep(time.Second) {
					r := u.transfer(strconv.Itoa(key), "2.01")
					if r.err == nil && r.status == 200 {
						break
					}
					// A 409 and a limiter's 429 are not answers to the key.
					if r.at("status") == "false" && r.status != 409 && r.at("data.code") != "RATE_LIMIT_EXCEEDED" {
						key++
					}
				}
				time.Sleep(time.Hour)
				if got := u.wantPaid(1)[0].Amount; !got.Equal(dec("2.01")) {
					u.Errorf("paid %s", got)
				}
			}, KnotKeepsItsWord())
		})
	}
}

func TestEveryPostUsesOneFault(t *testing.T) {
	bubble(t, func(u *user) {
		u.box.Knot.Script(None, FailAfterPaying, Refuse, LoseReply)
		u.box.Knot.ScriptReads(FailBeforePaying, Refuse)
		u.want(u.transfer("a", "1"), 200)
		u.want(u.probe("a"), 500)
		u.want(u.probe("a"), 401)
		u.want(u.transfer("a", "1"), 200) // a replay
		u.want(u.transfer("b", "0"), 400, "error.name", "ZodError")
		u.want(u.transfer("b", "2"), 0)
		log := u.box.Knot.Requests()
		want := Request{Time: time.Now(), Method: "POST", Path: "/wallets/me/actions/transfer", Key: "b", Status: 200, Fault: LoseReply}
		want.Signature = u.wantPaid(2)[1].Reference
		if len(log) != 6 || log[5] != want {
			u.Errorf("log = %+v", log)
		}
	})
}

func TestFaultRateIsSeeded(t *testing.T) {
	draw := func(seed uint64) (faults []Fault) {
		bubble(t, func(u *user) {
			for i := range 400 {
				if r := u.transfer(strconv.Itoa(i), "1"); r.err != nil && time.Since(u.box.Knot.Requests()[i].Time) >= u.timeout {
					u.Fatalf("call %d hung", i)
				}
			}
			for _, r := range u.box.Knot.Requests() {
				if r.Fault != None {
					faults = append(faults, r.Fault)
				}
			}
		}, NoLimits(), FaultRate(0.25, seed))
		return faults
	}
	first := draw(1)
	if n := len(first); n < 70 || n > 130 {
		t.Errorf("%d faults in 400 calls", n)
	}
	if !slices.Equal(first, draw(1)) || slices.Equal(first, draw(2)) {
		t.Error("the seed does not fix the faults")
	}
}

func TestCallersThatRaceOnOneKeyPayOnce(t *testing.T) {
	bubble(t, func(u *user) {
		u.box.Knot.Script(Slow(time.Second))
		var wg sync.WaitGroup
		for i := range 50 {
			wg.Go(func() {
				time.Sleep(time.Duration(i/5) * 200 * time.Millisecond)
				u.transfer("k", strconv.Itoa(i+1))
			})
		}
		wg.Wait()
		u.wantPaid(1)
	}, NoLimits())
}

func TestFaultsPrintAsWritten(t *testing.T) {
	for want, f := range map[string]interface{ String() string }{
		"None":                                         Fault{},
		"FailOnChain":                                  None.FailingOnChain(),
		"EndFailed":                                    EndAs("Failed"),
		`EndAs("AML_Blocked")`:                         EndAs("AML_Blocked"),
		"LoseReply.LandingLate()":                      LoseReply.NeverLanding().LandingLate(),
		"Slow(60*time.Second)":                         Slow(time.Minute),
		"Delayed(5*time.Millisecond)":                  Delayed(block),
		"Slow(7).NeverLanding()":                       Slow(7).NeverLanding(),
		"Crash.Dropped()":                              Crash.Dropped(),
		"FailOnChain.At(StepX, StepPool)":              FailOnChain.At(StepPool, StepX),
		"QuoteOnly.Slipping(5000)":                     QuoteOnly.Slipping(5000),
		`NodeError(-1).WithStatus(413).WithText("\a")`: NodeError(-1).WithStatus(413).WithText("\a"),
		"NodeOK":            NodeFault{},
		"NodeError(-32005)": NodeError(-32005),
	} {
		if got := f.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

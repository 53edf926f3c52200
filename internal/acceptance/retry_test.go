package acceptance

import (
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

var retryStyles = map[string]payonce.Style{"KnotStyle": payonce.KnotStyle, "FinrockStyle": payonce.FinrockStyle, "no style": {}}

// A tableCell is the keys that the server reads, and how the call ends.
type tableCell struct {
	keys   string
	status int // of the response. Zero: an *Error, with what follows
	payonce.Outcome
	retryable bool
}

func TestTheRetryTable(t *testing.T) {
	type steps = []http.HandlerFunc
	answer := func(keys string, status int) tableCell { return tableCell{keys: keys, status: status} }
	unknown := func(keys string, retryable bool) tableCell { return tableCell{keys: keys, retryable: retryable} }
	var (
		sameKey, freshKey = answer("k k", 200), answer("k k~2", 200)
		never             = unknown("k", notRetryable)
		unsent            = tableCell{Outcome: payonce.NotExecuted, retryable: true}
		fiveTimes         = unknown("k k k k k", retryable)
	)
	type row struct {
		name                string
		steps               steps
		knot, finrock, none tableCell
	}
	rows := []row{
		{"200", steps{stepOK}, answer("k", 200), answer("k", 200), answer("k", 200)},
		{"not sent", steps{stepNoDial, stepNoDial, stepOK}, answer("k", 200), answer("k", 200), answer("k", 200)},
		{"never sent", steps{stepNoDial}, unsent, unsent, unsent},
		{"not sent, then 400", steps{stepNoDial, stepJSON(400)}, answer("k", 400), answer("k", 400), answer("k", 400)},

		{"timeout", steps{stepHang, stepOK}, sameKey, sameKey, never},
		{"timeout in the body", steps{stepStall, stepOK}, sameKey, sameKey, never},
		{"reset", steps{stepAbort, stepOK}, sameKey, sameKey, never},
		{"closed connection", steps{stepDrop, stepOK}, sameKey, sameKey, never},
		{"cut 200", steps{stepCut(200), stepOK}, sameKey, sameKey, never},
		{"cut 500", steps{stepCut(500), stepOK}, sameKey, sameKey, never},
		{"cut 400", steps{stepCut(400), stepOK}, unknown("k", retryable), unknown("k", retryable), never},
		{"timeouts to the end", steps{stepHang}, fiveTimes, fiveTimes, never},

		{"JSON 500", steps{stepJSON(500), stepOK}, freshKey, sameKey, never},
		{"HTML 500", steps{stepHTML(500), stepOK}, freshKey, sameKey, never},
		{"JSON 501", steps{stepJSON(501), stepOK}, freshKey, sameKey, never},
		{"JSON 503", steps{stepJSON(503), stepOK}, freshKey, sameKey, never},
		{"JSON 519", steps{stepJSON(519), stepOK}, freshKey, sameKey, never},
		{"JSON 531", steps{stepJSON(531), stepOK}, freshKey, sameKey, never},
		{"500s to the end", steps{stepJSON(500)}, answer("k k~2 k~3 k~4 k~5", 500), fiveTimes, never},
		{"500, then 400", steps{stepJSON(500), stepJSON(400)}, answer("k k~2", 400), unknown("k k", notRetryable), never},
		{"500, then timeout", steps{stepJSON(500), stepHang, stepOK}, answer("k k~2 k~2", 200), answer("k k k", 200), never},

		{"HTML 503", steps{stepHTML(503), stepOK}, sameKey, sameKey, never},
		{"empty 503", steps{stepReply(503, ""), stepOK}, sameKey, sameKey, never},
		{"503 of broken JSON", steps{stepReply(503, `{"a":`), stepOK}, sameKey, sameKey, never},
		{"a status past 599", steps{stepJSON(600), stepOK}, sameKey, sameKey, never},

		{"doubt, then 500", steps{stepHang, stepJSON(500), stepOK}, answer("k k k", 200), answer("k k k", 200), never},
		{"doubt, then 500s", steps{stepHTML(502), stepJSON(500)}, fiveTimes, fiveTimes, never},
		{"doubt, then 400", steps{stepHang, stepJSON(400)}, unknown("k k", notRetryable), unknown("k k", notRetryable), never},
		{"doubt, then 429", steps{stepHang, stepJSON(429)}, unknown("k k", retryable), unknown("k k", retryable), never},
		{"doubt, then no dial", steps{stepDrop, stepNoDial}, unknown("k", retryable), unknown("k", retryable), never},

		{"409 in progress", steps{stepRunning, stepOK}, sameKey, sameKey, never},
		{"409 in progress, then 500", steps{stepRunning, stepJSON(500), stepOK}, answer("k k k", 200), answer("k k k", 200), never},
		{"409 in progress, then 400", steps{stepRunning, stepJSON(400)}, unknown("k k", notRetryable), unknown("k k", notRetryable), never},
		{"doubt, then any 409", steps{stepHang, stepHTML(409), stepOK}, answer("k k k", 200), answer("k k k", 200), never},
	}
	for _, status := range []int{502, 504, 520, 524, 530} {
		rows = append(rows, row{"JSON " + strconv.Itoa(status), steps{stepJSON(status), stepOK}, sameKey, sameKey, never})
	}
	for _, status := range []int{408, 499} { // A proxy can give these after it has forwarded the request.
		rows = append(rows, row{strconv.Itoa(status), steps{stepJSON(status), stepOK}, unknown("k", retryable), unknown("k", retryable), never})
	}
	for _, status := range []int{400, 401, 403, 404, 409, 422, 425, 429} {
		once := answer("k", status)
		rows = append(rows, row{strconv.Itoa(status), steps{stepJSON(status), stepOK}, once, once, once})
	}
	for _, status := range []int{300, 301, 302, 303, 304, 307, 308} {
		redirect := stepReply(status, "", "Location", "http://elsewhere.test/")
		rows = append(rows, row{strconv.Itoa(status), steps{redirect, stepOK}, never, never, never})
	}

	for _, row := range rows {
		for name, style := range retryStyles {
			want := map[string]tableCell{"KnotStyle": row.knot, "FinrockStyle": row.finrock, "no style": row.none}[name]
			t.Run(row.name+"/"+name, func(t *testing.T) {
				overBothProtocols(t, func(p *pipeAPI) {
					p.script(row.steps...)
					transport := p.transport(style, payonce.RetryPolicy{})
					if want.status != 0 {
						p.wantStatus(transport, bareWrite(p.Context()), want.status)
					} else {
						_, err := sendBare(p, transport, bareWrite(p.Context()))
						wantError(p, err, want.Outcome, want.retryable)
					}
					p.wantKeys(strings.Fields(want.keys)...)
					for _, r := range p.requests() {
						if r.method != "POST" || r.url != "api.test/pay" || r.body != pipeBody {
							p.Fatalf("an attempt differs from the request: %+v", r)
						}
					}
				})
			})
		}
	}
}

func TestBothClientsPayOnceOverBothProtocols(t *testing.T) {
	for _, fault := range []sandbox.Fault{
		sandbox.None, sandbox.LoseRequest, sandbox.LoseReply, sandbox.CutReply, sandbox.Hang, sandbox.HangBeforePaying,
		sandbox.BadGateway, sandbox.BadGatewayBeforePaying, sandbox.GatewayTimeout, sandbox.Crash, sandbox.FailBeforePaying,
		sandbox.FailAfterPaying, sandbox.UnavailableAfterPaying, sandbox.Slow(2 * time.Minute), sandbox.Delayed(2 * time.Minute),
	} {
		t.Run(fault.String(), func(t *testing.T) {
			overBothProtocols(t, func(p *pipeAPI) {
				w := &world{T: p.T, box: sandbox.New(sandbox.KnotKeepsItsWord()), journal: &flakyJournal{Journal: payonce.NewMemoryJournal()}}
				p.script(w.box.Knot.ServeHTTP)
				w.box.Knot.Script(fault, fault)
				knot := w.trusting(func(c *payonce.KnotConfig) { c.BaseURL, c.HTTPTransport = "http://knot.test", p.base })
				_, err := knot.Transfer(w.Context(), payout("1"))
				w.must(err)
				w.wantPaid(1)

				p.script(w.box.Finrock.ServeHTTP)
				w.box.Finrock.Script(fault, fault)
				finrock := w.finrock(func(c *payonce.FinrockConfig) { c.BaseURL, c.HTTPTransport = "http://finrock.test", p.base })
				_, err = finrock.CreateTransaction(w.Context(), withdrawal("2"))
				w.must(err)
				w.wantPaid(2)
			})
		})
	}
}

func TestFinrockStyleRepeatsOnlyWithASequenceID(t *testing.T) {
	for _, body := range []string{
		"", `{}`, `{"sequence_id":""}`, `{"sequence_id":" "}`, `{"sequence_id":null}`, `{"sequence_id":7}`, `{"Sequence_ID":"a"}`,
		`{"inner":{"sequence_id":"a"}}`, `[{"sequence_id":"a"}]`, `{"sequence_id":"a"`, `sequence_id=a`,
	} {
		t.Run(body, func(t *testing.T) {
			overProtocol(t, 1, func(p *pipeAPI) {
				p.script(stepNoDial, stepHang, stepOK)
				_, err := sendBare(p, p.transport(payonce.FinrockStyle, payonce.RetryPolicy{}), bareRequest(p.Context(), "POST", strings.NewReader(body)))
				wantError(p, err, payonce.Unknown, notRetryable)
				p.wantRequests(1)
			})
		})
	}
}

func TestReadsAreRetriedAndAllElseIsAWrite(t *testing.T) {
	for method, isRead := range map[string]bool{"GET": true, "HEAD": true, "OPTIONS": true, "PUT": false, "PATCH": false, "DELETE": false, "PAY": false} {
		t.Run(method, func(t *testing.T) {
			overBothProtocols(t, func(p *pipeAPI) {
				p.script(stepHang, stepJSON(500), stepHTML(502), stepOK)
				transport, req := p.transport(payonce.Style{}, payonce.RetryPolicy{}), bareRequest(p.Context(), method, nil)
				if isRead {
					p.wantStatus(transport, req, 200)
					p.wantRequests(4)
					return
				}
				_, err := sendBare(p, transport, req)
				wantError(p, err, payonce.Unknown, notRetryable)
				p.wantRequests(1)
			})
		})
	}
}

func TestAReadNeedsNoKeyAndProvesNothing(t *testing.T) {
	overBothProtocols(t, func(p *pipeAPI) {
		transport, read := p.transport(payonce.KnotStyle, payonce.RetryPolicy{}), bareRequest(p.Context(), "GET", nil)
		read.Header = http.Header{}

		p.script(stepNoDial)
		_, err := sendBare(p, transport, read)
		wantError(p, err, payonce.Unknown, retryable)

		p.script(stepJSON(500), stepJSON(429), stepOK)
		p.wantStatus(transport, read, 429)
		p.wantKeys("", "")
	})
}

// gaps returns the time between each request that the server read and the next.
func (p *pipeAPI) gaps() (gaps []time.Duration) {
	seen := p.requests()
	for i := 1; i < len(seen); i++ {
		gaps = append(gaps, seen[i].at.Sub(seen[i-1].at))
	}
	return gaps
}

// backoff stops after 15 minutes, adds its jitter after its cap, and multiplies by 1.5.
func TestWaitsDoubleWithJitterUpToMaxWaitAndNeverStop(t *testing.T) {
	overProtocol(t, 1, func(p *pipeAPI) {
		p.script(stepJSON(500))
		p.wantStatus(p.transport(payonce.KnotStyle, payonce.RetryPolicy{MaxAttempts: 200, MaxElapsed: time.Hour}), bareWrite(p.Context()), 500)
		seen := p.wantRequests(200)
		if took := seen[199].at.Sub(seen[0].at); took < 16*time.Minute {
			p.Fatalf("the attempts took only %v", took)
		}
		middle, gaps := 250*time.Millisecond, p.gaps()
		for i, gap := range gaps {
			if gap < middle/2 || gap > min(middle*3/2, 10*time.Second) {
				p.Fatalf("wait %d is %v, want about %v", i+1, gap, middle)
			}
			middle = min(2*middle, 10*time.Second)
		}
		if slices.Min(gaps[10:]) == slices.Max(gaps[10:]) {
			p.Fatal("the waits have no jitter")
		}
	})
}

func TestThePolicyBoundsACall(t *testing.T) {
	for name, tc := range map[string]struct {
		policy         payonce.RetryPolicy
		attempts       int
		soonest, limit time.Duration
	}{
		"defaults":       {payonce.RetryPolicy{}, 5, 150 * time.Second, 156 * time.Second},
		"no retries":     {payonce.RetryPolicy{MaxAttempts: 1}, 1, 30 * time.Second, 30 * time.Second},
		"AttemptTimeout": {payonce.RetryPolicy{MaxAttempts: 2, AttemptTimeout: time.Second}, 2, 2 * time.Second, 2400 * time.Millisecond},
		"MaxElapsed":     {payonce.RetryPolicy{MaxElapsed: 45 * time.Second}, 2, 45 * time.Second, 45 * time.Second},
		"its default":    {payonce.RetryPolicy{AttemptTimeout: math.MaxInt64}, 1, 5 * time.Minute, 5 * time.Minute},
		"a small MaxWait": {
			payonce.RetryPolicy{AttemptTimeout: time.Second, MaxWait: time.Millisecond}, 5, 5 * time.Second, 5004 * time.Millisecond,
		},
	} {
		t.Run(name, func(t *testing.T) {
			overBothProtocols(t, func(p *pipeAPI) {
				p.script(stepHang)
				start := time.Now()
				_, err := sendBare(p, p.transport(payonce.KnotStyle, tc.policy), bareWrite(p.Context()))
				e := wantError(p, err, payonce.Unknown, retryable, context.DeadlineExceeded)
				p.wantRequests(tc.attempts)
				if took := time.Since(start); e.Attempts != tc.attempts || took < tc.soonest || took > tc.limit {
					p.Fatalf("%d attempts took %v", e.Attempts, took)
				}
			})
		})
	}
}

func TestThePolicysLargestValuesStillPay(t *testing.T) {
	const most = math.MaxInt64
	huge := payonce.RetryPolicy{MaxAttempts: math.MaxInt, AttemptTimeout: most, MaxElapsed: most, MaxWait: most}
	inWorld(t, func(w *world) {
		w.box.Knot.Script(sandbox.LoseReply)
		_, err := w.trusting(func(c *payonce.KnotConfig) { c.Retry = huge }).Transfer(w.within(time.Hour), payout("1"))
		w.must(err)
		w.wantPaid(1)
	})
}

func TestWaitingOnA409IsBoundedByTimeAlone(t *testing.T) {
	overBothProtocols(t, func(p *pipeAPI) {
		transport := p.transport(payonce.KnotStyle, payonce.RetryPolicy{MaxAttempts: 2})
		p.script(slices.Concat([]http.HandlerFunc{stepHang}, slices.Repeat([]http.HandlerFunc{stepRunning}, 20), []http.HandlerFunc{stepOK})...)
		p.wantStatus(transport, bareWrite(p.Context()), 200)
		p.wantKeys(slices.Repeat([]string{"k"}, 22)...)

		p.script(stepRunning)
		start := time.Now()
		_, err := sendBare(p, transport, bareWrite(p.Context()))
		wantError(p, err, payonce.Unknown, retryable)
		if took := time.Since(start); took < 290*time.Second || took > 5*time.Minute || errors.Is(err, payonce.ErrRejected) {
			p.Fatalf("after %v: %v", took, err)
		}
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	const backoff = 0 // the header is ignored
	for name, tc := range map[string]struct {
		step http.HandlerFunc
		want time.Duration
	}{
		"seconds, past MaxWait": {stepReply(503, "", "Retry-After", "42"), 42 * time.Second},
		"on a 500":              {stepReply(500, "", "Retry-After", "3"), 3 * time.Second},
		"on a 409":              {stepReply(409, "in progress", "Retry-After", "3"), 3 * time.Second},
		"a date":                {stepReply(503, "", "Retry-After", "Sat, 01 Jan 2000 00:01:00 GMT"), time.Minute},
		"a date, on a wrong clock": {
			stepReply(503, "", "Date", "Mon, 01 Jan 2001 00:00:00 GMT", "Retry-After", "Mon, 01 Jan 2001 00:00:07 GMT"), 7 * time.Second,
		},
		"a past date":  {stepReply(503, "", "Retry-After", "Fri, 01 Jan 1999 00:00:00 GMT"), backoff},
		"zero":         {stepReply(503, "", "Retry-After", "0"), backoff},
		"negative":     {stepReply(503, "", "Retry-After", "-5"), backoff},
		"not a number": {stepReply(503, "", "Retry-After", "NaN"), backoff},
	} {
		t.Run(name, func(t *testing.T) {
			overBothProtocols(t, func(p *pipeAPI) {
				p.script(tc.step, stepOK)
				p.wantStatus(p.transport(payonce.KnotStyle, payonce.RetryPolicy{}), bareWrite(p.Context()), 200)
				gap := p.gaps()[0]
				if tc.want != backoff && gap != tc.want || tc.want == backoff && (gap < 125*time.Millisecond || gap > 375*time.Millisecond) {
					p.Fatalf("waited %v, want %v", gap, tc.want)
				}
			})
		})
	}
}

func TestARetryAfterPastTheDeadlineEndsTheCallAtOnce(t *testing.T) {
	const years = 10 * 365 * 24 * time.Hour
	for value, atLeast := range map[string]time.Duration{
		"61": 61 * time.Second, "9999999999": years, strings.Repeat("9", 400): years, "Fri, 31 Dec 9999 23:59:59 GMT": years,
	} {
		overBothProtocols(t, func(p *pipeAPI) {
			p.script(stepReply(503, "", "Retry-After", value), stepOK)
			ctx, cancel := context.WithTimeout(p.Context(), time.Minute)
			defer cancel()
			start := time.Now()
			_, err := sendBare(p, p.transport(payonce.KnotStyle, payonce.RetryPolicy{}), bareWrite(ctx))
			e := wantError(p, err, payonce.Unknown, retryable)
			p.wantRequests(1)
			if e.RetryAfter < atLeast || time.Since(start) > 0 {
				p.Fatalf("Retry-After %.20s gave %v, after %v", value, e.RetryAfter, time.Since(start))
			}
		})
	}
}

func TestCancellationAtEachPoint(t *testing.T) {
	for name, tc := range map[string]struct {
		step    http.HandlerFunc
		at      time.Duration
		outcome payonce.Outcome
		sent    int
	}{
		"before the send":             {stepOK, 0, payonce.NotExecuted, 0},
		"awaiting the reply":          {stepHang, time.Second, payonce.Unknown, 1},
		"reading the reply":           {stepStall, time.Second, payonce.Unknown, 1},
		"in the wait after no dial":   {stepNoDial, time.Millisecond, payonce.NotExecuted, 0},
		"in the wait after a 500":     {stepJSON(500), time.Millisecond, payonce.NotExecuted, 1},
		"in the wait after a reset":   {stepAbort, time.Millisecond, payonce.Unknown, 1},
		"in the wait after a gateway": {stepHTML(502), time.Millisecond, payonce.Unknown, 1},
		"in the wait after a 409":     {stepRunning, time.Millisecond, payonce.Unknown, 1},
	} {
		t.Run(name, func(t *testing.T) {
			overBothProtocols(t, func(p *pipeAPI) {
				p.script(tc.step)
				shutdown := errors.New("shutting down")
				ctx, cancel := context.WithCancelCause(p.Context())
				if tc.at == 0 {
					cancel(shutdown)
				}
				time.AfterFunc(tc.at, func() { cancel(shutdown) })
				start := time.Now()
				_, err := sendBare(p, p.transport(payonce.KnotStyle, payonce.RetryPolicy{}), bareWrite(ctx))
				wantError(p, err, tc.outcome, retryable, context.Canceled, shutdown)
				if took := time.Since(start); took != tc.at {
					p.Fatalf("returned after %v, want %v", took, tc.at)
				}
				time.Sleep(time.Minute)
				p.wantRequests(tc.sent)
			})
		})
	}
}

func TestOnAttemptSeesEachAttempt(t *testing.T) {
	overBothProtocols(t, func(p *pipeAPI) {
		var got []payonce.Attempt
		policy := payonce.RetryPolicy{MaxAttempts: 6, OnAttempt: func(a payonce.Attempt) { got = append(got, a) }}
		p.script(stepNoDial, stepJSON(500), stepHang, stepHTML(502), stepRunning, stepOK)
		p.wantStatus(p.transport(payonce.KnotStyle, policy), bareWrite(p.Context()), 200)
		gaps := p.gaps()
		p.script(stepJSON(400))
		p.wantStatus(p.transport(payonce.KnotStyle, policy), bareWrite(p.Context()), 400)
		p.script(stepJSON(307))
		_, err := sendBare(p, p.transport(payonce.KnotStyle, policy), bareWrite(p.Context()))
		wantError(p, err, payonce.Unknown, notRetryable)

		want := []payonce.Attempt{
			{Number: 1, Key: "k", Ending: "not_sent", Wait: max(got[0].Wait, 125*time.Millisecond)},
			{Number: 2, Key: "k", Ending: "server_error", HTTPStatus: 500, Wait: gaps[0]},
			{Number: 3, Key: "k~2", Ending: "unanswered", Duration: 30 * time.Second, Wait: gaps[1] - 30*time.Second},
			{Number: 4, Key: "k~2", Ending: "gateway_error", HTTPStatus: 502, Wait: gaps[2]},
			{Number: 5, Key: "k~2", Ending: "in_progress", HTTPStatus: 409, Wait: gaps[3]},
			{Number: 6, Key: "k~2", Ending: "accepted", HTTPStatus: 200},
			{Number: 1, Key: "k", Ending: "refused", HTTPStatus: 400},
			{Number: 1, Key: "k", Ending: "redirected", HTTPStatus: 307},
		}
		if !slices.Equal(got, want) {
			p.Fatalf("got  %+v\nwant %+v", got, want)
		}
	})
}

package simulation

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/fakeapi"
	"github.com/payonce/payonce/sandbox"
)

// A world runs a plan, and keeps what happened for the audit.
type world struct {
	*plan
	t       *testing.T
	box     *sandbox.Sandbox
	fake    *fakeapi.API // with a Transport
	journal *database
	began   time.Time

	background sync.WaitGroup // the incidents that a send has begun

	mu            sync.Mutex
	processes     []*process
	ongoing       map[incidentKind][]incident // the incidents that have begun and not ended
	faultsStopped bool
	random        random // picks the faults of single requests
	sends         []*send
	reports       []*report
	events        []string
	failures      []string
	commits       []commit
	claims        []claim
	rollbacksAt   []time.Time
	settledFrom   int                  // the number of the first send after the faults had stopped
	revivedAt     map[string]time.Time // by the id of a transaction that had failed
	chainState
}

func newWorld(t *testing.T, p *plan) *world {
	opts := []sandbox.Option{sandbox.BlockTime(p.blockTime), sandbox.Latency(p.latency), sandbox.NoPolicy(), sandbox.SettleTime(10 * time.Second)}
	if !p.limited {
		opts = append(opts, sandbox.NoLimits())
	}
	if p.mode == trust {
		opts = append(opts, sandbox.KnotKeepsItsWord())
	}
	opts = append(opts, sandbox.LandingDelay(p.landingDelay))
	w := &world{
		plan: p, t: t, box: sandbox.New(opts...), journal: newDatabase(),
		processes: make([]*process, p.workers), ongoing: map[incidentKind][]incident{}, random: newRandom(p.seed, 1),
		revivedAt: map[string]time.Time{},
	}
	if p.mode == transport {
		w.fake = p.other.newFake()
	}
	w.setUpChain()
	w.began = time.Now()
	return w
}

func (w *world) log(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.logLocked(format, args...)
}

// logLocked is log for a caller that holds w.mu.
func (w *world) logLocked(format string, args ...any) {
	w.events = append(w.events, fmt.Sprintf("  %v ", time.Since(w.began).Round(time.Millisecond))+fmt.Sprintf(format, args...))
}

// worker returns a worker's process, restarted if it has died.
func (w *world) worker(n int) *process {
	w.mu.Lock()
	defer w.mu.Unlock()
	if p := w.processes[n]; p == nil || p.ctx.Err() != nil {
		w.processes[n] = w.start(w.retry, w.limits)
	}
	return w.processes[n]
}

// run runs each phase's tasks and incidents.
func (w *world) run() {
	for _, s := range w.phases {
		var wg sync.WaitGroup
		for _, in := range s.incidents {
			wg.Go(func() { w.runIncident(in) })
		}
		for _, tasks := range s.callers {
			wg.Go(func() {
				for _, tk := range tasks {
					time.Sleep(tk.pause)
					_ = w.runTask(w.worker(tk.worker), tk) // The audit checks the result.
				}
			})
		}
		wg.Wait()
		if w.mode == finrock {
			w.reviveTransactions()
		}
		time.Sleep(s.jump)
	}
}

func (w *world) runIncident(in incident) {
	time.Sleep(in.at)
	switch in.kind {
	case kill, freeze, loseWrite, loseAck, loseRead:
		w.worker(in.worker).schedule(in)
		return
	case restart:
		w.box.Knot.Restart()
	case outsidePayment: // The chain check must read these, and not take them for a payout.
		amount := decimal.New(int64(in.n+1), 0)
		if w.sameAmounts { // It takes the funds of exactly one payout.
			amount = costOf(decimal.New(25, 0), "USDC")
		}
		w.box.Solana.Pay(sandbox.Address("stranger"), "USDC", amount)
		w.box.Solana.Deposit(sandbox.Address("recipient 0"), "USDC", decimal.New(25, 0))
	case nodePruned:
		w.box.Solana.Prune()
	case topUp:
		w.topUp(1 + in.n%3)
	case journalLost, journalRolledBack:
		w.rollBack(in)
	case accountReassigned, accountFrozen, walletFrozen:
		w.disturbAccount(in)
		return
	}
	w.log("%s", in.kind)
	w.setOngoing(in, true)
	time.Sleep(in.lasts)
	w.setOngoing(in, false)
}

func (w *world) setOngoing(in incident, begins bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if begins {
		w.ongoing[in.kind] = append(w.ongoing[in.kind], in)
	} else {
		w.ongoing[in.kind] = w.ongoing[in.kind][1:]
	}
	switch on := len(w.ongoing[in.kind]) > 0; {
	case in.kind == providerDown:
		w.box.Knot.SetDown(on)
		w.box.Finrock.SetDown(on)
	case in.kind == nodeDown:
		w.box.Solana.SetDown(on)
	case in.kind == stall:
		w.box.Solana.Stall(on)
	case in.kind == nodeLags && on:
		w.box.Solana.Lag(lagOf(in))
	case in.kind == nodeLags:
		w.box.Solana.Lag(0)
	case in.kind == nodePruned && !on && !w.prunedForGood:
		w.box.Solana.Restore()
	}
	w.applyHistoryFaults()
}

func lagOf(in incident) uint64 { return uint64(in.n*in.n + 1) }

func (w *world) isOngoing(kind incidentKind) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.ongoing[kind]) > 0
}

var (
	readFaults = []sandbox.Fault{
		sandbox.LoseReply, sandbox.CutReply, sandbox.Hang, sandbox.BadGateway, sandbox.FailBeforePaying, sandbox.Refuse, sandbox.RateLimited,
	}
	nodeFaults = []sandbox.NodeFault{
		sandbox.NodeNull, sandbox.NodeFail, sandbox.NodeRateLimited, sandbox.NodeReset, sandbox.NodeHang, sandbox.NodeError(-32005),
		sandbox.NodeError(-32011), sandbox.NodeLagging(40), sandbox.NodeLagging(400), sandbox.NodeLagging(4000),
	}
)

// route takes a request to the sandbox, with the fault that is due.
func (w *world) route(req *http.Request) (*http.Response, error) {
	if w.mode == transport {
		return w.routeToOtherAPI(req)
	}
	key := req.Header.Get("Idempotency-Key")
	if strings.Contains(w.box.Solana.URL, req.URL.Host) {
		return w.routeToNode(req)
	}
	if req.Method == http.MethodPost && w.mode == finrock {
		body, err := io.ReadAll(req.Body)
		var fields struct {
			SequenceID string `json:"sequence_id"`
		}
		if err := errors.Join(err, json.Unmarshal(body, &fields)); err != nil {
			return nil, err
		}
		key = fields.SequenceID
		req.Body = io.NopCloser(bytes.NewReader(body))
	}

	w.mu.Lock()
	up := len(w.ongoing[providerDown]) == 0 && req.Context().Err() == nil
	fault := sandbox.None
	switch {
	case !up:
	case req.Method == http.MethodPost:
		r := reportOf(req.Context()).rowFor(key)
		w.addSend(r, key)
		if r.sendsBefore = len(w.sends); !w.faultsStopped && r.payout.sent < len(r.payout.faults) {
			fault = r.payout.faults[r.payout.sent]
		}
		r.payout.sent++
		w.logLocked("%s is sent into %v", key, fault)
		w.provider().Script(fault)
	case len(w.ongoing[providerFlaky]) > 0:
		w.provider().ScriptReads(readFaults[w.ongoing[providerFlaky][0].n%len(readFaults)])
	}
	w.mu.Unlock()
	return w.box.RoundTrip(req)
}

type provider interface {
	Script(...sandbox.Fault)
	ScriptReads(...sandbox.Fault)
}

func (w *world) provider() provider {
	if w.mode == finrock {
		return w.box.Finrock
	}
	return w.box.Knot
}

// runTask makes one call as a job would, and returns its error.
func (w *world) runTask(p *process, tk task) error {
	ctx, stop := context.WithTimeout(p.ctx, tk.timeout)
	defer stop()
	po := tk.payout
	record := po.record()

	switch {
	case tk.action == cancel:
		return w.runCancel(ctx, p, tk)
	case w.mode == transport:
		return w.runOtherAPITask(ctx, p, tk)
	case tk.batch != nil:
		w.runBatch(ctx, p, tk)
		return nil
	case tk.action != pay:
		return w.observe(ctx, p, tk, func(ctx context.Context, r *report) (err error) {
			var entry *payonce.Entry
			switch {
			case tk.action == resolveByGuess:
				entry, err = p.knot.Resolve(ctx, record, payonce.Resolution{Outcome: payonce.NotExecuted, By: "simulation", Why: "a guess"})
			case tk.action == resolveTruthfully:
				entry, err = p.knot.Resolve(ctx, record, tk.resolution)
			case w.mode == finrock:
				entry, err = p.finrock.Check(ctx, record)
			default:
				entry, err = p.knot.Check(ctx, record)
			}
			if r.outcome = payonce.Unknown; entry != nil {
				r.outcome = entry.Outcome
				r.reference = entry.Reference
				r.delivered = entry.Delivered
				r.cancelled = entry.Cancelled
			}
			return err
		})
	case w.mode == finrock:
		return w.runFinrockTask(ctx, p, tk, po.transaction())
	case po.trade:
		return w.observe(ctx, p, tk, func(ctx context.Context, r *report) error {
			receipt, err := p.knot.Trade(ctx, payonce.TradeRequest{Record: record, From: "USDT", To: "USDC", Amount: po.amount})
			if receipt != nil {
				r.reference = receipt.Signature
			}
			return err
		})
	}
	return w.observe(ctx, p, tk, func(ctx context.Context, r *report) error {
		receipt, err := p.knot.Transfer(ctx, po.transfer())
		r.noteReceipt(receipt)
		return err
	})
}

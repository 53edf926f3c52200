package simulation

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"sync"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/examples/recipes"
)

var (
	errKilled  = errors.New("the process is dead")
	errJournal = errors.New("the database is unreachable")
)

// A process is a worker from its start until it is killed. It is its clients' transport and journal,
// so it can die or freeze just before or after any request, read or write.
type process struct {
	world     *world
	knot      *payonce.Knot
	finrock   *payonce.Finrock
	transport *payonce.Transport

	ctx  context.Context
	kill context.CancelFunc

	mu          sync.Mutex
	scheduled   []incident // each happens after n more steps
	frozenUntil time.Time
	loseNext    incidentKind
}

func (w *world) start(retry payonce.RetryPolicy, limits []payonce.Limit) *process {
	p := &process{world: w}
	p.ctx, p.kill = context.WithCancel(w.t.Context())
	var err error
	switch cfg := (payonce.KnotConfig{BaseURL: w.box.Knot.URL, Token: w.box.Knot.Token, Journal: p, HTTPTransport: p, Retry: retry, Limits: limits}); w.mode {
	case chain:
		cfg.SolanaRPC = w.box.Solana.URL
		p.knot, err = payonce.NewKnot(cfg)
	case trust:
		cfg.TrustAPI = true
		p.knot, err = payonce.NewKnot(cfg)
	case transport:
		p.transport = &payonce.Transport{Base: p, Style: w.other.style, Retry: retry, Journal: p, Pays: recipes.IsPost}
	case finrock:
		p.finrock, err = payonce.NewFinrock(payonce.FinrockConfig{
			APIKey: w.box.Finrock.APIKey, Token: w.box.Finrock.Token, Journal: p, HTTPTransport: p, Retry: retry, Limits: limits,
		})
	}
	if err != nil {
		w.t.Fatal(err)
	}
	return p
}

func (p *process) schedule(in incident) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.scheduled = append(p.scheduled, in)
}

// step is a point at which the process may be stopped. It fails once it is dead.
func (p *process) step() error {
	p.mu.Lock()
	for i := range p.scheduled {
		in := &p.scheduled[i]
		if in.n--; in.n != -1 {
			continue
		}
		p.world.log("worker %d: %s", in.worker, in.kind)
		switch in.kind {
		case kill:
			p.kill()
		case freeze:
			p.frozenUntil = time.Now().Add(in.lasts)
		default:
			p.loseNext = in.kind
		}
	}
	frozen := time.Until(p.frozenUntil)
	p.mu.Unlock()

	time.Sleep(frozen)
	if p.ctx.Err() != nil {
		return errKilled
	}
	return nil
}

func (p *process) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := p.send(req)
	if p.world.mode == finrock {
		return noteRead(req, resp, err)
	}
	return resp, err
}

func (p *process) send(req *http.Request) (*http.Response, error) {
	if err := p.step(); err != nil {
		return nil, err
	}
	// net/http would not send for a context whose deadline passed while the process was frozen.
	if deadline, ok := req.Context().Deadline(); ok && !time.Now().Before(deadline) {
		return nil, context.DeadlineExceeded
	}
	resp, err := p.world.route(req)
	if dead := p.step(); dead != nil && err == nil {
		return nil, errors.Join(dead, resp.Body.Close())
	}
	return resp, err
}

func (p *process) reachJournal() error {
	if err := p.step(); err != nil {
		return err
	}
	if p.world.isOngoing(journalDown) {
		return errJournal
	}
	return nil
}

// loses reports whether the fault is due, and uses it up.
func (p *process) loses(kind incidentKind) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	due := p.loseNext == kind
	if due {
		p.loseNext = ""
	}
	return due
}

func (p *process) Load(ctx context.Context, by payonce.Column, value string) (payonce.Row, error) {
	if err := p.reachJournal(); err != nil {
		return payonce.Row{}, err
	}
	if r := reportOf(ctx); p.loses(loseRead) || r.payout.losesRead.Swap(false) {
		return payonce.Row{}, errJournal
	}
	row, err := p.world.journal.Load(ctx, by, value)
	if dead := p.step(); dead != nil {
		return payonce.Row{}, dead
	}
	return row, err
}

func (p *process) Save(ctx context.Context, row payonce.Row) error {
	if err := p.reachJournal(); err != nil {
		return err
	}
	if p.loses(loseWrite) {
		return errJournal
	}
	losesAck := p.loses(loseAck)
	err := p.world.save(ctx, row)
	if dead := p.step(); dead != nil || losesAck {
		return errJournal
	}
	return err
}

func (p *process) List(ctx context.Context, filter payonce.Filter) iter.Seq2[payonce.Row, error] {
	return func(yield func(payonce.Row, error) bool) {
		if err := p.reachJournal(); err != nil {
			yield(payonce.Row{}, err)
			return
		}
		for row, err := range p.world.journal.List(ctx, filter) {
			if !yield(row, err) {
				return
			}
		}
		if p.step() != nil || p.loses(loseRead) {
			yield(payonce.Row{}, errJournal)
		}
	}
}

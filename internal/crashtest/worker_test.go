//go:build unix

package crashtest

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// This file is the child process: the test binary, run again with a job in jobEnv.

const jobEnv = "PAYONCE_CRASHTEST_JOB"

// A job tells a worker to pay every record, in an order of its own.
type job struct {
	Store                  store
	Knot, Token, SolanaRPC string // without SolanaRPC, TrustAPI
	Records, Recipients    int
	AtOnce                 int
	Room                   int    // if set, a limit allows only this many of the records
	AwaitStore             bool   // the store may be down when the worker starts
	StayAlive              bool   // when it is done, the worker keeps its journal open until it is killed
	Freeze                 moment // if set, the worker stops itself there, and makes one call only
}

// A report is what one call told a worker. Workers print them as JSON.
type report struct {
	ID        string
	Began     time.Time
	Outcome   payonce.Outcome
	Signature string
	Error     string
}

// attemptTimeout gives the shortest lease there is, a second.
const attemptTimeout = 300 * time.Millisecond

func (j job) payout(n int) payonce.TransferRequest {
	return transfer(record(strconv.Itoa(n)), strconv.Itoa(n%j.Recipients))
}

func (j job) config(journal payonce.Journal, via http.RoundTripper) payonce.KnotConfig {
	var limits []payonce.Limit
	if j.Room > 0 {
		limits = []payonce.Limit{{Asset: sandbox.USDC, PerDay: amount.Mul(decimal.NewFromInt(int64(j.Room)))}}
	}
	return payonce.KnotConfig{
		BaseURL: j.Knot, Token: j.Token, SolanaRPC: j.SolanaRPC, TrustAPI: j.SolanaRPC == "",
		Journal: journal, HTTPTransport: via, Limits: limits,
		Retry: payonce.RetryPolicy{AttemptTimeout: attemptTimeout, InitialWait: 5 * time.Millisecond, MaxWait: 100 * time.Millisecond},
		Poll:  payonce.PollPolicy{InitialWait: 50 * time.Millisecond, MaxWait: time.Second},
	}
}

func work(encoded string) error {
	go func() { // a worker does not outlive its test
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	var j job
	if err := json.Unmarshal([]byte(encoded), &j); err != nil {
		return err
	}
	ctx := context.Background()
	journal, err := j.Store.dial(ctx)
	for err != nil && j.AwaitStore {
		time.Sleep(20 * time.Millisecond)
		journal, err = j.Store.dial(ctx)
	}
	if err != nil {
		return err
	}
	defer journal.Close()
	config := j.config(journal, nil)
	if j.Freeze != "" {
		freezeAt(j.Freeze, &config)
	}
	knot, err := payonce.NewKnot(config)
	if err != nil {
		return err
	}

	queue := make(chan int, j.Records)
	for _, n := range rand.Perm(j.Records) {
		queue <- n
	}
	close(queue)
	var wg sync.WaitGroup
	errs := make([]error, j.AtOnce)
	for i := range errs {
		wg.Go(func() {
			for n := range queue {
				errs[i] = errors.Join(errs[i], j.settle(ctx, knot, j.payout(n)))
			}
		})
	}
	wg.Wait()
	if j.StayAlive {
		select {}
	}
	return errors.Join(errs...)
}

// settle calls again for as long as the error says that it is worth it, as a job queue would.
func (j job) settle(ctx context.Context, knot *payonce.Knot, payout payonce.TransferRequest) error {
	for {
		r := report{ID: payout.Record.SequenceID(), Began: time.Now()}
		receipt, err := knot.Transfer(ctx, payout)
		if r.Outcome = outcomeOf(err); err == nil {
			r.Signature = receipt.Signature
		} else {
			r.Error = err.Error()
		}
		if err := json.NewEncoder(os.Stdout).Encode(r); err != nil {
			return err
		}
		if errors.Is(err, payonce.ErrOverLimit) { // The job would come back tomorrow.
			return nil
		}
		if e, ok := errors.AsType[*payonce.Error](err); !ok || !e.Retryable || j.Freeze != "" {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

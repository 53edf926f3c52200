package simulation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
)

// This file keeps what the workers did and said, for the audit.

// A send is a money call that left a process.
type send struct {
	key         string
	time        time.Time
	call        *report
	accountRead accountRead
	commit      *write    // the record's version in the journal when it left
	forgotten   time.Time // when the journal lost that version, if it has
	// knownReassigned says that the recipient's account had another owner, in the state that the call read and ever since.
	knownReassigned bool
	// knownFee says the same of PYUSD's transfer fee.
	knownFee bool
}

// A commit is the write that puts a record in doubt before a send, which may then never leave.
type commit struct {
	payout      *payout
	time        time.Time
	accountRead accountRead
}

// A claim is a write that gives a record a payment.
type claim struct {
	id, signature string
	time          time.Time
	action        action
}

// A report is what one call told its caller.
type report struct {
	task
	process      *process
	outcome      payonce.Outcome
	reference    string
	delivered    decimal.Decimal
	err          error
	began, ended time.Time
	deadline     time.Time          // of its task
	cancelled    bool               // the entry that it returned says so
	readFailed   bool               // a read from Finrock got no whole answer
	rows         map[string]*report // of a batch, by sequence id

	// The report covers this many of the world's sends: those before the call
	// began, and up to its own last. Later ones may have raced with it.
	sendsBefore int

	accountRead accountRead       // the call's last
	seen        map[string]*write // the last version of each row that the call read or wrote
}

type reportKey struct{}

// reportOf returns the report of the call that ctx belongs to, or nil.
func reportOf(ctx context.Context) *report {
	r, _ := ctx.Value(reportKey{}).(*report)
	return r
}

func (w *world) fail(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failures = append(w.failures, fmt.Sprintf(format, args...))
}

// observe runs a call, and keeps its report unless its process died first.
func (w *world) observe(ctx context.Context, p *process, tk task, call func(context.Context, *report) error) error {
	r := w.newReport(p, tk)
	r.deadline, _ = ctx.Deadline()
	return w.endReport(r, call(context.WithValue(ctx, reportKey{}, r), r))
}

func (w *world) newReport(p *process, tk task) *report {
	w.mu.Lock()
	defer w.mu.Unlock()
	return &report{task: tk, process: p, outcome: payonce.Succeeded, began: time.Now(), sendsBefore: len(w.sends), seen: map[string]*write{}}
}

// endReport keeps the report of a call that has returned err, unless its process died first.
func (w *world) endReport(r *report, err error) error {
	r.err = err
	r.ended = time.Now()
	if r.process.ctx.Err() != nil {
		return errKilled
	}
	if err != nil && (r.action == pay || r.action == wait || r.action == cancel) {
		e, ok := errors.AsType[*payonce.Error](err)
		if !ok {
			w.fail("misreported: payout-%s has an error with no outcome: %v", r.payout.id, err)
			return err
		}
		r.outcome = e.Outcome
	}
	w.log("worker %d: %s payout-%s: %v, %v", r.worker, r.action, r.payout.id, r.outcome, err)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reports = append(w.reports, r)
	return err
}

func (r *report) noteReceipt(receipt *payonce.Receipt) {
	if receipt != nil {
		r.reference = receipt.Signature
		r.delivered = receipt.Delivered
	}
}

// addSend notes a send that is about to leave. The caller holds w.mu.
func (w *world) addSend(r *report, key string) {
	s := &send{key: key, time: time.Now(), call: r, accountRead: r.accountRead, commit: w.journal.lastSeen(r)}
	if since, ok := w.reassignedAt[r.payout.address]; ok && !w.badNode {
		s.knownReassigned = r.accountRead.time.Sub(since) >= finalityBlocks*w.blockTime
	}
	s.knownFee = !w.feeSince.IsZero() && w.feeSince.Before(r.accountRead.time)
	w.sends = append(w.sends, s)
	if w.rolledBack() {
		w.markForgottenSends("payout-" + r.payout.id)
	}
	if !w.faultsStopped {
		w.beforeSend(r.payout)
	}
}

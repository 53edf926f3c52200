package chaincheck

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/wait"
)

const (
	// expiryMargin, in blocks, covers Knot's blockhash being newer than the node's.
	expiryMargin = 150
	// untroubledPolls is how many intervals a new signature is given to become
	// final, before the proof of its absence begins.
	untroubledPolls = 5
	// maxUndated is how often a node may fail to show its clock before another node is needed.
	maxUndated = 5
)

// A Record is what the check needs to know about a record's last send.
type Record struct {
	Wallet    string
	Operation string
	Transfer  *Transfer    // nil for any other operation
	Report    *knot.Report // of a liquidity call, if Knot has replied with one
	Reference string       // the signature or the new position that Knot named, unless another record has it
	Pending   bool         // the chain has not confirmed or ruled out Knot's reply yet
	Watched   bool         // this call has had the record since it sent it

	FirstSent, LastSent time.Time
	Progress            Progress
}

// Progress is how far the check has come. It is journalled, so that a later call can resume.
type Progress struct {
	// Decimals are those of a transfer's asset.
	Decimals int32
	// Slot was finalized before the send, so the payment can only be in a later one.
	Slot uint64
	// Lamports and Units are the wallet's opening balances in that slot: its SOL, and
	// its token account's units. Opened says that they are known; an entry in format 1 may lack them.
	Opened          bool
	Lamports, Units uint64
	// Signature is that of Knot's 2xx, even if another record has it. For a liquidity call it is the position's id.
	Signature string
	// Foreign says that the 2xx replayed a send that this journal never saw.
	Foreign bool
	// Quiet is the time since which Knot can sign nothing more for the send.
	Quiet time.Time
	// Height is the block height after which nothing that Knot signed can land.
	Height uint64
	// LastSlot, of a liquidity call, is a slot past that height. Later transactions are not the call's.
	LastSlot uint64
}

// ForNewSend returns the part of the progress that still holds once another send is made.
func (p Progress) ForNewSend() Progress {
	return Progress{Decimals: p.Decimals, Slot: p.Slot, Opened: p.Opened, Lamports: p.Lamports, Units: p.Units}
}

// A Verdict is the kind of a [Finding].
type Verdict int

// The verdicts. The zero value means that nothing was found.
const (
	// Progressed means that only the progress changed.
	Progressed Verdict = iota + 1
	// Replied means that Knot has a reply under the key that the record did not have.
	Replied
	// Paid means that the payment is final on chain.
	Paid
	// Confirmed means that the chain shows all that Knot has reported of a liquidity call.
	Confirmed
	// Unpaid means that nothing was paid, and that nothing still can be.
	Unpaid
	// Expired means that nothing more can land. It ends an inquiry for a manual resolution.
	Expired
)

// A Finding is something new that an inquiry learned.
type Finding struct {
	Verdict  Verdict
	Payment  *solana.Transaction // set for Paid
	Why      string              // explains Paid, Confirmed and Unpaid
	Progress Progress
	// Overlooked, with Expired, are look-alikes from another time that the Claim rules out.
	Overlooked []string
}

// A Key is what Knot holds under a record's idempotency key. The zero value is a free key.
type Key struct {
	Running   bool   // a request with the key is still running
	Replied   bool   // Knot has kept a reply
	Signature string // of that reply, if it has one, as in [Progress]
}

// hasNewsFor reports whether Knot has kept a reply that the check has not taken into account.
func (k Key) hasNewsFor(p Progress) bool { return k.Replied && k.Signature != p.Signature }

// A Claim is the outcome that a person gives in a manual resolution.
type Claim int

// The claims. The zero value means that there is no manual resolution.
const (
	ClaimPaid Claim = iota + 1
	ClaimUnpaid
)

// An Inquiry finds the payment of a record's last send, or proves that there is
// none and that there never will be.
type Inquiry struct {
	Record
	Chain  *Chain
	Poller wait.Poller
	// MaxRefusals is how many refusals in a row end the inquiry.
	MaxRefusals int
	// Claim, if set, makes the inquiry end with Expired in place of Unpaid, and
	// overlook the problems that a person's knowledge can get past.
	Claim Claim

	// ProbeKey asks Knot what it holds under the record's key.
	ProbeKey  func(context.Context) (Key, error)
	IsClaimed IsClaimed

	undated        int           // rounds in which the node did not show its clock
	undatedPayment int           // rounds in which the node did not date what looks like the payment
	freeEarly      bool          // the key was free, but too soon after the send to count
	closing        *solana.State // the wallet's balances once nothing more can land
	listings       int           // of the history that did not add up to them
	overlooked     []string      // payments from another time, which the Claim says are not the record's
}

// Next polls until it has a finding. The caller journals the finding, and starts
// another inquiry if the record is still unsettled.
func (q *Inquiry) Next(ctx context.Context) (found Finding, err error) {
	isNew := q.Pending && time.Since(q.Progress.Quiet) < q.Poller.InitialWait
	tooSoon := isNew && q.Chain.slowFinality.Load()
	refusals := 0
	err = q.Poller.Until(ctx, func() (done bool, err error) {
		if tooSoon || q.cannotBeFinalYet() { // On this chain, asking so soon would waste a call.
			tooSoon = false
			return false, q.waitingFor()
		}
		if found, err = q.round(ctx); isNew {
			isNew = false
			q.Chain.slowFinality.Store(found.Verdict == 0)
		}
		switch {
		case found.Verdict != 0, cause.IsManual(err), cause.IsJournal(err):
			return true, err
		case err == nil:
			refusals = 0
			return false, q.waitingFor()
		case !cause.Retryable(err): // A refusal is no evidence, and the chain may yet settle the record.
			refusals++
		}
		return refusals >= q.MaxRefusals, err
	})
	found.Progress = q.Progress
	return found, err
}

// cannotBeFinalYet reports whether Knot has accepted a send that was made too recently for its transaction to be final.
func (q *Inquiry) cannotBeFinalYet() bool {
	return q.Pending && !q.Progress.Foreign && time.Since(q.FirstSent) < q.Chain.Node.LeastFinality()
}

func (q *Inquiry) waitingFor() error {
	switch {
	case q.Pending:
		return errors.New("the transaction is not final yet")
	case q.Progress.Quiet.IsZero():
		return errors.New("the chain shows no payment yet, and Knot may still be working on it")
	}
	return errors.New("the chain shows no payment yet, and one could still land")
}

// round looks for the payment. If there is none, it takes the next step towards proving that.
func (q *Inquiry) round(ctx context.Context) (Finding, error) {
	if q.closing != nil {
		return q.concludeFromBalances(ctx)
	}
	quiet := !q.Progress.Quiet.IsZero()
	found, err := q.FindPayment(ctx)
	if err = q.ignoreIfResolving(err); !quiet && cause.IsManual(err) {
		err = nil // Knot may yet name the signature, and then no person is needed.
	}
	switch {
	case found.Verdict != 0 || err != nil:
		return found, err
	case !quiet:
		return q.awaitQuiet(ctx)
	case q.Pending && time.Since(q.Progress.Quiet) < q.Poller.Span(untroubledPolls):
		return Finding{}, nil
	case q.Progress.Height == 0:
		return q.markExpiry(ctx)
	}
	return q.proveAbsence(ctx)
}

// FindPayment returns a verdict if the chain already shows what became of the send. It does not wait.
func (q *Inquiry) FindPayment(ctx context.Context) (Finding, error) {
	switch {
	case knot.IsLiquidity(q.Operation):
		return q.findLiquidity(ctx)
	case q.Reference != "":
		tx, err := q.Chain.Transactions.Get(ctx, q.Reference)
		if tx == nil {
			return Finding{}, NodeError(err)
		}
		return q.JudgeNamed(tx)
	case q.Transfer != nil:
		return q.search(ctx)
	}
	return Finding{}, q.unrecognisable()
}

func (r *Record) unrecognisable() error {
	return cause.Manualf("a call to %s cannot be recognised on chain, and Knot has no reply to it that shows what to look for", r.Operation)
}

// awaitQuiet probes the key until Knot can sign nothing more for the last send.
func (q *Inquiry) awaitQuiet(ctx context.Context) (Finding, error) {
	arrived := !time.Now().Before(q.LastSent.Add(knot.ArrivalTime))
	if q.freeEarly && !arrived {
		return Finding{}, nil // Each probe spends some of the wallet's allowance.
	}
	key, err := q.ProbeKey(ctx)
	q.freeEarly = err == nil && key == Key{}
	switch {
	case err != nil || key.Running:
		return Finding{}, err
	case key.Replied:
		return q.restartFrom(key), nil
	case !arrived:
		return Finding{}, nil
	}
	q.Progress.Quiet = time.Now().UTC()
	return Finding{Verdict: Progressed}, nil
}

// restartFrom starts the proof again, because Knot has replied since it began.
func (q *Inquiry) restartFrom(key Key) Finding {
	q.Progress.Quiet = time.Now().UTC()
	q.Progress.Height = 0
	if key.Signature != "" {
		q.Progress.Signature = key.Signature
	}
	return Finding{Verdict: Replied}
}

// markExpiry finds the height after which nothing that Knot has signed can land.
func (q *Inquiry) markExpiry(ctx context.Context) (Finding, error) {
	// A node may lag by more than any margin, so its blockhash must be newer than Knot's.
	clock, err := q.Chain.Node.Accounts(ctx, solana.Finalized, q.Progress.Slot)
	switch {
	case err != nil:
		return Finding{}, NodeError(err)
	case clock.Time.IsZero():
		if q.undated++; q.undated < maxUndated {
			return Finding{}, nil
		}
		return Finding{}, cause.Manual("the node does not show its clock, and so not how far behind it is; another node may be able to")
	case !clock.Time.After(q.Progress.Quiet):
		q.undated = 0
		return Finding{}, nil
	}
	height, err := q.Chain.Node.Expiry(ctx, clock.Slot)
	if err != nil {
		return Finding{}, NodeError(err)
	}
	q.Progress.Height = height + expiryMargin
	return Finding{Verdict: Progressed}, nil
}

// proveAbsence takes the last three steps of the proof. Their order matters:
// the blockhash has expired, the key is as it was, and the balances show no payment.
func (q *Inquiry) proveAbsence(ctx context.Context) (Finding, error) {
	expired, found, err := q.confirmExpiry(ctx)
	if expired == 0 {
		return found, err
	}
	if knot.IsLiquidity(q.Operation) {
		return q.endLiquidity(expired), nil
	}
	if q.closing, err = q.readClosing(ctx, expired); err != nil {
		return Finding{}, NodeError(err)
	}
	return q.concludeFromBalances(ctx)
}

// confirmExpiry returns a slot by which the blockhash has expired, if it has and the key is still as it was. Otherwise the slot is zero.
func (q *Inquiry) confirmExpiry(ctx context.Context) (slot uint64, found Finding, err error) {
	tip, err := q.Chain.Node.Tip(ctx)
	if err != nil || tip.Height <= q.Progress.Height {
		return 0, Finding{}, NodeError(err)
	}
	switch key, err := q.ProbeKey(ctx); {
	case err != nil:
		return 0, Finding{}, err
	case key.Running:
		q.Progress.Quiet = time.Time{}
		q.Progress.Height = 0
		return 0, Finding{Verdict: Progressed}, nil
	case key.hasNewsFor(q.Progress):
		return 0, q.restartFrom(key), nil
	}
	return tip.Slot, Finding{}, nil
}

// concludeFromBalances gives the verdict on a send that can no longer land.
func (q *Inquiry) concludeFromBalances(ctx context.Context) (Finding, error) {
	found, err := q.explainBalances(ctx)
	switch err = q.ignoreIfResolving(err); {
	case err != nil || found.Verdict != 0:
		return found, err
	case q.Claim != 0:
		return Finding{Verdict: Expired, Overlooked: q.overlooked}, nil
	case q.Progress.Foreign:
		return Finding{}, cause.Manualf("Knot replayed %s, which was not sent through this journal, and the node does not show it or another record has it", q.Progress.Signature)
	}
	return Finding{Verdict: Unpaid, Why: fmt.Sprintf("the chain has no such payment, and none could land after height %d", q.Progress.Height)}, nil
}

// ignoreIfResolving drops an error that needs a person, if a person is resolving the record now.
func (q *Inquiry) ignoreIfResolving(err error) error {
	switch {
	case q.Claim == 0, !cause.IsManual(err), cause.IsJournal(err):
		return err
	case q.Claim == ClaimUnpaid && errors.Is(err, cause.ErrPossiblePayment):
		return err
	}
	return nil
}

// NodeError turns an error that the node keeps giving into one that needs a person.
func NodeError(err error) error {
	if errors.Is(err, solana.ErrCannot) {
		return cause.Manualf("%v; another node may be able to", err)
	}
	return err
}

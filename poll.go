package payonce

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/finrock"
	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/text"
	"github.com/payonce/payonce/internal/wait"
)

// A PollPolicy paces the reads that wait for a payment to become final. A zero
// field takes its default, and a negative one is invalid.
type PollPolicy struct {
	// InitialWait is the first interval. The default is 1s. Intervals double, with a little jitter.
	InitialWait time.Duration
	// MaxWait is the longest interval. The default is 15s.
	MaxWait time.Duration
}

func (p PollPolicy) poller() (wait.Poller, error) {
	initial := cmp.Or(p.InitialWait, time.Second)
	poller := wait.Poller{InitialWait: initial, MaxWait: cmp.Or(p.MaxWait, max(15*time.Second, initial))}
	return poller, checkWaits("Poll.", p.InitialWait, p.MaxWait)
}

// Wait polls a transaction until it is final, and returns nil only if it
// Succeeded. It is bounded by ctx alone, and outlasts timeouts, 5xx and 429.
// It stops at [StatusAMLBlocked], with Pending. The last transaction that it
// read comes back beside an error, and a read that fails never means Failed.
//
// Its polls yield to the client's payouts, and [Finrock.Webhook] ends it without
// another. To follow many transactions, use [Finrock.CheckAll].
//
// With a journal, Wait saves the final outcome, and answers with it if Finrock
// cannot be read. A transaction with another asset, amount or address than its
// record's is [ErrConflict]. So is one that Finrock shows as failed after the
// journal had it as Succeeded, and the outcome then stays Succeeded. If the transaction
// has failed and its record has moved on to another, Wait follows that one. If a re-issue has
// no transaction yet, the error has the record's outcome.
func (f *Finrock) Wait(ctx context.Context, id string) (*Transaction, error) {
	id, err := text.ParseName("id", id)
	if err != nil {
		return nil, newReadError("", err)
	}
	tx, err := f.awaitFinal(ctx, id)

	s := &state{outcome: Pending, result: result{reference: id}}
	var advice string
	var saved savedTransaction
	switch {
	case tx == nil:
		s.outcome = Unknown
	case err == nil:
		// Until the journal has the outcome, it stays Pending, so that a job comes back.
		switch saved, err = f.saveTransaction(ctx, tx); {
		case errors.Is(err, errOutdatedRead):
			return f.Wait(ctx, id)
		case err == nil && saved.hasMovedOnFrom(tx) && saved.record.reference != "":
			return f.Wait(ctx, saved.record.reference)
		case err == nil:
			s.outcome, advice, err = saved.report(tx)
		}
	}
	if s.outcome != Succeeded { // Nil means paid, whatever has gone before.
		err = cmp.Or(err, errNoVerdict)
	}
	var e *Error
	if err != nil {
		e = newError(cmp.Or(text.Printable(recordOf(tx)), "transaction "+id), s.outcome, err)
		e.advice = cmp.Or(advice, e.advice)
	}
	f.client.callLog(recordOf(tx), "wait").outcome(ctx, s.outcome, s.result, e)
	return publicTransaction(tx, saved.named()), errorOrNil(e)
}

// awaitFinal is pollUntilFinal, cut short if a webhook reads the final transaction first.
func (f *Finrock) awaitFinal(ctx context.Context, id string) (*finrock.Transaction, error) {
	ctx, cancel := context.WithCancel(httpx.WithPriority(ctx, httpx.Poll))
	defer cancel()
	w := f.waiters.add(id, cancel)
	defer f.waiters.remove(w)
	tx, err := f.pollUntilFinal(ctx, id)
	if final := w.final.Load(); final != nil {
		return final, nil
	}
	return tx, err
}

// endsWait reports whether waiting will not change a transaction.
func endsWait(tx *finrock.Transaction) bool {
	return Status(tx.Status).Outcome().final() || Status(tx.Status) == StatusAMLBlocked
}

// pollUntilFinal reads a transaction until waiting will not change it. It returns the last one read, even beside an error.
func (f *Finrock) pollUntilFinal(ctx context.Context, id string) (last *finrock.Transaction, err error) {
	missing := 0
	err = f.client.poller.Until(ctx, func() (bool, error) {
		tx, err := f.provider.get(ctx, id)
		if err == nil {
			if last == nil && !endsWait(tx) {
				f.saveIfRevived(ctx, tx)
			}
			last = tx
			return endsWait(tx), nil
		}
		if last == nil {
			if last = f.storedTransaction(ctx, id); last != nil && Status(last.Status).Outcome().final() {
				return true, nil
			}
		}
		if reply, ok := errors.AsType[*httpx.ReplyError](err); ok && reply.Status == http.StatusNotFound {
			// An id that nobody has seen may be wrong, or may only not be readable yet.
			missing++
			reply.Transient = last != nil || missing < f.client.api.policy.MaxAttempts
		}
		return !cause.Retryable(err), err
	})
	return last, err
}

// saveIfRevived saves a running transaction whose record is Failed, so that the journal stops saying
// that no money moved. If that fails, the wait goes on, and saves the final outcome.
func (f *Finrock) saveIfRevived(ctx context.Context, tx *finrock.Transaction) {
	if f.client.journal == nil {
		return
	}
	if owner, _ := f.client.ownerOf(ctx, tx.ID); owner.Outcome == Failed {
		_, _ = f.saveTransaction(ctx, tx)
	}
}

// storedTransaction returns a transaction as the journal last saw it, or nil.
func (f *Finrock) storedTransaction(ctx context.Context, id string) *finrock.Transaction {
	if f.client.journal == nil {
		return nil
	}
	ctx, cancel := wait.Detach(ctx, rereadTimeout)
	defer cancel()
	record, err := f.client.peek(ctx, ByReference, id)
	if err != nil || f.provider.payer.exactConflictWith(record.account) != nil {
		return nil
	}
	return record.transaction
}

// recordOf returns the sequence id of a transaction's record, or "" if it is not known.
func recordOf(tx *finrock.Transaction) string {
	if tx == nil {
		return ""
	}
	id, _, _ := strings.Cut(tx.SequenceID, derivedMark)
	return id
}

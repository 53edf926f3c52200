package payonce

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/payonce/payonce/internal/solana"
)

const (
	// expiryMargin, in blocks, covers Knot's blockhash being newer than the node's.
	expiryMargin = 150
	// untroubledPolls is how often a new signature is asked for before its absence is worth proving.
	untroubledPolls = 6
	// datingRounds is how often a node may fail to date a block before another is needed.
	datingRounds = 5
)

// An inquiry is one run of the chain check: it finds the payment of a record's
// last send, or proves that there is none and never will be. Its progress is in
// the record's Watch, so that a later call can resume it.
type inquiry struct {
	*chainRail
	hold     *hold
	patience int         // rounds in which a signature is only polled
	ruling   *Resolution // if set, it ends once nothing more can land, and leaves the verdict to that

	undated int  // rounds in which the node did not date its blockhash
	vacant  bool // the key was free, too soon after the send to count
	expired bool // nothing more can land, which is all that a ruling needs
}

// errNews means that a round learned something that is worth another at once.
var errNews = errors.New("news")

// settle repeats rounds until the record is settled, or cannot be.
func (q *inquiry) settle(ctx context.Context) error {
	h := q.hold
	if err := q.save(ctx); err != nil {
		return err
	}
	refusals := 0
	err := q.poll.until(ctx, func() (bool, error) {
		err := q.round(ctx)
		if errors.Is(err, errNews) {
			err = q.round(ctx)
		}
		q.patience--
		switch {
		case h.Outcome.settled(), q.expired, isDeadEnd(err), isJournalFault(err):
			return true, err
		case err == nil, errors.Is(err, errNews):
			refusals = 0
			return false, q.waitingFor()
		case !retryable(err): // it shows nothing, and the chain may yet
			refusals++
		}
		return refusals >= q.api.retry.MaxAttempts, err
	})
	if isDeadEnd(err) && h.Outcome == Pending {
		h.settle(Unknown, h.result, Event{Why: err.Error()})
	}
	return err
}

func (q *inquiry) waitingFor() error {
	switch w := q.hold.Watch; {
	case q.hold.Outcome == Pending:
		return errors.New("the transaction is not final yet")
	case w.Quiet.IsZero():
		return errors.New("the chain shows no payment yet, and Knot may still be at work on it")
	}
	return errors.New("the chain shows no payment yet, and one could still land")
}

// round looks for the payment, and takes the next step towards proving its absence.
func (q *inquiry) round(ctx context.Context) error {
	h := q.hold
	w := &h.Watch
	quiet := !w.Quiet.IsZero()
	// While Knot may yet name the signature, nothing is a dead end.
	if err := q.look(ctx); h.Outcome.settled() || err != nil && (quiet || !isDeadEnd(err)) {
		return err
	}
	switch {
	case !quiet:
		return q.awaitQuiet(ctx)
	case h.Outcome == Pending && q.patience > 0:
		return nil
	case w.Height == 0:
		return q.markExpiry(ctx)
	}

	// Absence is proved in this order and no other: expiry, the key, the search.
	tip, err := q.node.Tip(ctx)
	if err != nil || tip.Height <= w.Height {
		return nodeTrouble(err)
	}
	if _, err := q.probe(ctx); err != nil || w.Height == 0 {
		return err
	}
	switch err := q.excuse(q.search(ctx, tip.Slot)); {
	case err != nil || h.Outcome.settled():
		return err
	case q.ruling != nil:
		q.expired = true
	case w.Foreign:
		return deadEndf("Knot replayed %s, which was not sent through this journal, and the node does not show it", w.Signature)
	default:
		h.settle(NotExecuted, result{}, Event{Why: fmt.Sprintf("the chain has no such payment, and none could land after height %d", w.Height)})
	}
	return nil
}

// excuse drops a dead end that a person's word can get past.
func (q *inquiry) excuse(err error) error {
	if q.ruling != nil && isDeadEnd(err) && !isJournalFault(err) && (q.ruling.Outcome == Succeeded || !errors.Is(err, errMayBeIt)) {
		return nil
	}
	return err
}

// look settles the record if the chain already shows what became of it.
func (q *inquiry) look(ctx context.Context) (err error) {
	switch h := q.hold; {
	case h.Reference != "":
		var tx *solana.Transaction
		if tx, err = q.node.Transaction(ctx, h.Reference); tx != nil {
			err = h.judge(tx)
		}
	case h.Operation == opTransfer:
		err = q.search(ctx, 0)
	default:
		err = deadEndf("a call to %s cannot be recognised on chain, and Knot has no reply to it that shows success", h.Operation)
	}
	return q.excuse(nodeTrouble(err))
}

// search settles the record if the wallet's history has its payment. Nil means
// that the history, up to the slot reach at least, is whole and has nothing else like it.
func (q *inquiry) search(ctx context.Context, reach uint64) error {
	h := q.hold
	s := solana.Search{After: h.Watch.Slot, Reach: reach, Ignore: func(signature string) (bool, error) {
		owner, err := q.ownerOf(ctx, signature)
		return owner.Outcome == Succeeded, err
	}}
	if h.Operation != opTransfer {
		if s.Only = h.Reference; s.Only == "" {
			return deadEnd("there is no signature to look for")
		}
	}
	history, err := q.histories.get(ctx, h.Wallet, func() (*solana.History, error) { return solana.NewHistory(q.node, h.Wallet), nil })
	if err != nil {
		return err
	}
	txs, err := history.Find(ctx, s)
	if err != nil {
		return nodeTrouble(err)
	}

	var unclaimed []*solana.Transaction
	for _, tx := range txs {
		if tx.Signature == h.Reference {
			return h.judge(tx)
		}
		if !h.concerns(tx) {
			continue
		}
		if owner, err := q.ownerOf(ctx, tx.Signature); err != nil {
			return err
		} else if owner.ID == "" {
			unclaimed = append(unclaimed, tx)
		}
	}
	if len(unclaimed) == 1 && h.resembles(unclaimed[0]) {
		// The search may begin too early, from a node that lagged, and it has no end.
		made, err := q.node.BlockTime(ctx, unclaimed[0].Slot)
		if ctx.Err() != nil {
			return ended(ctx)
		}
		if at := time.Unix(made, 0).UTC(); err == nil && !h.timely(at) {
			return deadEndf("the chain has a payment like this one, %s, but it was made at %s, far from this record's send", unclaimed[0].Signature, at.Format(time.RFC3339))
		}
	}
	return h.recognise(unclaimed)
}

// awaitQuiet probes the key until Knot can sign nothing more for the last send.
func (q *inquiry) awaitQuiet(ctx context.Context) error {
	h := q.hold
	arrived := !time.Now().Before(h.LastSent.Add(arrivalTime))
	if q.vacant && !arrived {
		return nil // probes spend the wallet's allowance
	}
	free, err := q.probe(ctx)
	if q.vacant = free; !free || !arrived {
		return err
	}
	h.Watch.Quiet = time.Now().UTC()
	return errNews
}

// markExpiry journals the height after which nothing that Knot has signed can land.
func (q *inquiry) markExpiry(ctx context.Context) error {
	w := &q.hold.Watch
	height, slot, err := q.node.Expiry(ctx, w.Slot)
	if err != nil {
		return nodeTrouble(err)
	}
	// A node may lag by more than any margin, so its blockhash must be younger than Knot's.
	switch made, err := q.node.BlockTime(ctx, slot); {
	case errors.Is(err, solana.ErrNoMethod), errors.Is(err, ErrRejected) && !retryable(err):
		// It does not offer the method, which says nothing of lag. The margin must do.
	case err != nil:
		if q.undated++; q.undated < datingRounds || ctx.Err() != nil {
			return err
		}
		return deadEndf("the node does not show how far behind it is (%v); another node may be able to", err)
	case made <= w.Quiet.Unix():
		q.undated = 0
		return nil
	}
	w.Height = height + expiryMargin
	return q.save(ctx)
}

// probe asks Knot what it holds under the key, with a GET, which executes nothing.
// Anything but a free key, or the reply that we already have, starts the proof anew.
func (q *inquiry) probe(ctx context.Context) (free bool, err error) {
	h := q.hold
	w := &h.Watch
	var outcome Outcome
	var cached result
	c := &call{api: q.api, standing: standing{read: true, style: KnotStyle}, firstKey: h.Key, token: q.tokenFor(h)}
	c.inspect = func(a *attempt) {
		if a.resp == nil || a.fault != nil {
			return
		}
		var err error
		outcome, cached, err = readChecked(h.Operation, a)
		switch {
		case cached.replayed: // even an error, or a 2xx with no signature, is Knot's last word
			a.ending = EndingAccepted
		case a.ending == EndingAccepted && err != nil:
			a.reject(err)
		}
	}
	switch err := c.do(ctx, http.MethodGet, actionsPath+opTransfer); {
	case hasStatus(err, http.StatusNotFound) && fromKnot(c.last.body):
		return true, nil
	case hasStatus(err, http.StatusConflict):
		if w.Quiet.IsZero() {
			return false, nil
		}
		w.Quiet, w.Height = time.Time{}, 0
		return false, q.save(ctx)
	case err != nil:
		return false, fmt.Errorf("probing the key: %w", err)
	}

	h.KeyUse.Spent, cached.replayed = true, true
	if outcome != Succeeded && cached.Reference == w.Signature && !w.Quiet.IsZero() {
		return false, nil
	}
	w.Quiet, w.Height = time.Now().UTC(), 0
	if outcome != Unknown {
		w.Signature = cached.Reference
		h.settle(outcome, cached, Event{Why: "Knot has kept a reply under the key"})
		q.patience = untroubledPolls
	}
	if err := q.save(ctx); err != nil || h.Outcome.final() {
		return false, err
	}
	return false, errNews
}

// save commits the progress. A signature that another record has is dropped, and the search decides.
func (q *inquiry) save(ctx context.Context) error {
	err := q.hold.save(ctx)
	if errors.Is(err, referenceTaken) && !isJournalFault(err) && q.hold.Operation == opTransfer {
		q.hold.Stuck = false
		return nil
	}
	return err
}

package payonce

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const (
	opTransaction   = "transaction"
	transactionPath = "/dac/v1/transaction"
)

// A finrockRail pays through Finrock, which remembers sequence ids: sending one again is always safe.
type finrockRail struct{ *client }

func (r *finrockRail) identify(context.Context, *state) (account, error) { return r.home, nil }

// check reads the record's transaction. Without its id there is nothing to read.
func (r *finrockRail) check(ctx context.Context, h *hold) error {
	if h.Reference == "" {
		return nil
	}
	tx, err := r.get(ctx, h.Reference)
	if err != nil {
		return fmt.Errorf("%w: %w", errNoNews, err)
	}
	h.observe(tx)
	return nil
}

func (r *finrockRail) prepare(_ context.Context, h *hold, c *call) error {
	c.style, c.firstKey = FinrockStyle, h.sequenceID()
	c.body = encode(struct {
		Asset           string      `json:"asset"`
		Amount          json.Number `json:"amount"`
		Destination     string      `json:"destination_address"`
		DestinationType string      `json:"destination_type"`
		SourceType      string      `json:"source_type"`
		SequenceID      string      `json:"sequence_id"`
	}{h.field("Asset"), json.Number(h.field("Amount")), h.field("Destination"), "EXTERNAL", "INTERNAL", c.firstKey})
	return nil
}

func (r *finrockRail) inspect(s *state, a *attempt) (Outcome, result) {
	if a.HTTPStatus == http.StatusConflict { // Finrock's errors are not documented, so any may mean this
		a.facts = facts{ending: EndingInProgress}
	}
	if a.ending != EndingAccepted {
		return Unknown, result{}
	}
	tx, err := readTransaction(a)
	if err == nil && tx.SequenceID != "" && tx.SequenceID != a.Key {
		err = fmt.Errorf("it is about another sequence_id, %s", tx.SequenceID)
	}
	if err != nil {
		a.reject(err)
		return Unknown, result{}
	}
	tx.SequenceID = a.Key
	return tx.Status.Outcome(), tx.result(s)
}

func (r *finrockRail) follow(context.Context, *hold, *attempt, *standing) error { return nil }

func (r *finrockRail) vet(ctx context.Context, h *hold, ruling Resolution) (result, error) {
	if ruling.Outcome == NotExecuted { // the same id is sent again, and Finrock pays it once
		return result{}, nil
	}
	tx, err := r.get(ctx, ruling.Reference)
	if hasStatus(err, http.StatusNotFound) {
		return result{Reference: ruling.Reference, Transaction: &txReply{ID: ruling.Reference, Status: StatusSuccess}, unverified: true}, nil
	}
	if err != nil {
		return result{}, err
	}
	found := tx.result(&h.state)
	switch {
	case tx.Status != StatusSuccess:
		return result{}, conflictf("the transaction %s is %s", tx.ID, tx.Status)
	case tx.SequenceID != "" && tx.SequenceID != h.sequenceID():
		return result{}, conflictf("the transaction %s is for %s", tx.ID, tx.SequenceID)
	case found.Mismatch != "":
		return result{}, conflictf("the transaction %s is another payment: %s", tx.ID, found.Mismatch)
	}
	return found, nil
}

func (r *finrockRail) get(ctx context.Context, id string) (tx *txReply, err error) {
	c := &call{api: r.api, standing: standing{read: true}}
	c.inspect = accepting(func(a *attempt) (err error) {
		if tx, err = readTransaction(a); err == nil && !strings.EqualFold(tx.ID, id) {
			err = fmt.Errorf("it is about another transaction, %s", tx.ID)
		}
		return err
	})
	if err := c.do(ctx, http.MethodGet, transactionPath+"/"+url.PathEscape(id)); err != nil {
		return nil, err
	}
	return tx, nil
}

// recall returns a transaction as the journal last saw it, or nil.
func (r *finrockRail) recall(ctx context.Context, id string) *txReply {
	if r.journal == nil {
		return nil
	}
	ctx, cancel := detach(ctx, rereadTimeout)
	defer cancel()
	h, err := r.load(ctx, ByReference, id)
	if err != nil || r.home.differs(&h.state, true) != nil {
		return nil
	}
	return h.Transaction
}

const errReissued = deadEnd("was re-issued")

// remember saves what Wait has read, if the journal has its record, and returns how it differs from that record.
func (r *finrockRail) remember(ctx context.Context, tx *txReply) (flaw, err error) {
	if r.journal == nil {
		return nil, nil
	}
	ctx, cancel := detach(ctx, writeTimeout)
	defer cancel()
	owner, err := r.ownerOf(ctx, tx.ID)
	if err != nil {
		return nil, err
	}
	err = untilNotRaced(ctx, func() error {
		h, err := r.acquire(ctx, cmp.Or(owner.ID, tx.record()), func(*hold) error { return nil })
		if err == nil && slices.Contains(h.Replaced, tx.ID) {
			flaw = fmt.Errorf("the transaction %s is %s, and %w", tx.ID, tx.Status, errReissued)
		}
		if err != nil || h.isNew() || !h.owns(tx) || r.home.differs(&h.state, true) != nil {
			return err
		}
		h.observe(tx)
		flaw = h.flaw()
		return h.close(ctx, nil)
	})
	return flaw, err
}

// sequenceID returns the id under which the record is sent now.
func (h *hold) sequenceID() string {
	if failedID := h.lastReplaced(); failedID != "" {
		return reissueID(h.row.ID, failedID)
	}
	return h.row.ID
}

// owns reports whether tx is the record's newest transaction.
func (h *hold) owns(tx *txReply) bool {
	return h.Reference == tx.ID || h.Reference == "" && tx.SequenceID == h.sequenceID()
}

// observe takes in a fresh read of the record's transaction. Nothing undoes a payment.
func (h *hold) observe(tx *txReply) {
	outcome := tx.Status.Outcome()
	if h.Outcome == Succeeded {
		return
	}
	tx.SequenceID = h.sequenceID()
	found := tx.result(&h.state)
	found.Mismatch, found.replayed = cmp.Or(h.Mismatch, found.Mismatch), h.replayed
	if h.Transaction != nil && h.Transaction.Status == tx.Status {
		h.result = found
		return
	}
	h.settle(outcome, found, Event{Why: fmt.Sprintf("Finrock shows %s as %s", tx.ID, tx.Status)})
}

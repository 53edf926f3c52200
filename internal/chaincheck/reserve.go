package chaincheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/payonce/payonce/internal/solana"
)

// This file counts a client's transfers in flight against the wallet's finalized
// balances, so that concurrent transfers do not all spend the same funds.

const (
	// keepLanded is how long a final payment still counts against a snapshot that is older than it.
	keepLanded = 2 * time.Minute
	// keepUnsettled is how long the funds of a record in doubt stay reserved after its call has ended.
	// By then its payment is final, or can no longer land.
	keepUnsettled = 5 * time.Minute
)

// ErrFundsPending means that the funds may be enough once the chain has moved on. The caller reads the accounts again.
var ErrFundsPending = errors.New("the wallet's funds are not final yet")

type reservations struct {
	mu       sync.Mutex
	byRecord map[string]*reservation
	// Each reservation is also in one of these two, so that a transfer need not look at those that its snapshot shows.
	unlanded map[string]*reservation
	landed   []*reservation // by slot; it may still have some that byRecord has dropped
	// forgotten is the highest slot of a payment that has no reservation. An older snapshot would miss that payment.
	forgotten uint64
}

type reservation struct {
	record       string
	wallet, mint string
	funds        Funds
	made         time.Time
	landed       uint64    // the slot of its payment, once that is final
	until        time.Time // zero while its call runs
}

func (r *reservation) hasExpired(now time.Time) bool { return !r.until.IsZero() && now.After(r.until) }

// Reserve runs the checks before a send and, if they pass, counts the transfer as in
// flight for a record. It returns the amount to send. The caller must call [Chain.EndSend].
func (c *Chain) Reserve(ctx context.Context, record string, s *Snapshot) (string, error) {
	// Most transfers pass whatever the rent is, and then the node need not be asked.
	if s.CheckAccounts(plentyOfSOL) == nil && s.Funds().SOL.GreaterThan(plentyOfSOL.TokenAccount.Shift(3)) {
		if send, err := c.inFlight.add(record, s, plentyOfSOL); err == nil {
			return send, nil
		}
	}
	rent, err := c.RentFor(ctx, s)
	if err != nil {
		return "", err
	}
	if err := s.CheckAccounts(rent); err != nil {
		return "", err
	}
	if _, err := s.CheckFunds(s.Funds(), rent); err != nil {
		return "", c.unlessToppedUp(ctx, s, rent, err)
	}
	return c.inFlight.add(record, s, rent)
}

// unlessToppedUp returns the refusal, unless enough funds are on chain and only not final yet.
func (c *Chain) unlessToppedUp(ctx context.Context, s *Snapshot, rent Rent, refusal error) error {
	newer, err := c.Snapshots(ctx, solana.Processed, *s.Transfer)
	if err != nil {
		return refusal // It is true of the finalized state, which is all that can be seen.
	}
	if _, err := newer[0].CheckFunds(newer[0].Funds(), rent); err != nil {
		return refusal
	}
	return fmt.Errorf("%w: a top-up is on its way", ErrFundsPending)
}

// add reserves the transfer's cost, if the funds cover it beside the other transfers in flight.
func (r *reservations) add(record string, s *Snapshot, rent Rent) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := s.Transfer
	funds := s.Funds()
	now := time.Now()
	r.dropExpired(now)
	for id, other := range r.unseenIn(s.Slot) {
		if id == record || other.wallet != t.Wallet {
			continue
		}
		funds.SOL = funds.SOL.Sub(other.funds.SOL)
		if other.mint == t.Mint {
			funds.Token = funds.Token.Sub(other.funds.Token)
		}
	}
	if s.Slot < r.forgotten {
		return "", fmt.Errorf("%w: the node is behind this client's last payments", ErrFundsPending)
	}
	send, err := s.CheckFunds(funds, rent)
	if err != nil {
		return "", fmt.Errorf("%w: they are too few if this client's other transfers in flight are all paid", ErrFundsPending)
	}

	cost := s.Cost(rent)
	taken := Funds{SOL: cost.Network, Token: cost.Amount.Add(cost.Fee)}
	if t.Mint == solana.Native {
		taken = Funds{SOL: taken.SOL.Add(taken.Token)}
	}
	if r.byRecord == nil {
		r.byRecord = map[string]*reservation{}
		r.unlanded = map[string]*reservation{}
	}
	r.byRecord[record] = &reservation{record: record, wallet: t.Wallet, mint: t.Mint, funds: taken, made: now}
	r.unlanded[record] = r.byRecord[record]
	return send, nil
}

// unseenIn yields the reservations whose payments a snapshot of the slot does not show. The caller holds r.mu.
func (r *reservations) unseenIn(slot uint64) iter.Seq2[string, *reservation] {
	return func(yield func(string, *reservation) bool) {
		for id, other := range r.unlanded {
			if !yield(id, other) {
				return
			}
		}
		for _, other := range r.landed[r.landedUpTo(slot):] {
			if r.byRecord[other.record] == other && !yield(other.record, other) {
				return
			}
		}
	}
}

// landedUpTo returns how many of r.landed are in the slot or before it.
func (r *reservations) landedUpTo(slot uint64) int {
	n, _ := slices.BinarySearchFunc(r.landed, slot+1, func(other *reservation, next uint64) int { return cmp.Compare(other.landed, next) })
	return n
}

// dropExpired forgets old reservations. One that has landed stays until those of earlier slots have gone. The caller holds r.mu.
func (r *reservations) dropExpired(now time.Time) {
	for id, other := range r.unlanded {
		if other.hasExpired(now) {
			r.drop(id)
		}
	}
	for len(r.landed) > 0 && r.landed[0].hasExpired(now) {
		if oldest := r.landed[0]; r.byRecord[oldest.record] == oldest {
			r.forgotten = max(r.forgotten, oldest.landed)
			r.drop(oldest.record)
		}
		r.landed = r.landed[1:]
	}
}

func (r *reservations) drop(record string) {
	delete(r.byRecord, record)
	delete(r.unlanded, record)
}

// Landed notes that a record's payment is final. Snapshots from its slot on show it.
func (c *Chain) Landed(record string, slot uint64) {
	r := &c.inFlight
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byRecord[record] == nil { // Another process sent it, so its cost is not known here.
		r.forgotten = max(r.forgotten, slot)
		return
	}
	final := *r.byRecord[record] // It is a copy, because r.landed may have the original already.
	final.landed = slot
	final.until = time.Now().Add(keepLanded)
	delete(r.unlanded, record)
	r.byRecord[record] = &final
	r.landed = slices.Insert(r.landed, r.landedUpTo(slot), &final)
}

// HasSentSince reports whether this client has begun a send for the record after the
// given time, so lately that the node may not list its payment yet.
func (c *Chain) HasSentSince(record string, since time.Time) bool {
	c.inFlight.mu.Lock()
	defer c.inFlight.mu.Unlock()
	r := c.inFlight.byRecord[record]
	if r == nil || r.hasExpired(time.Now()) {
		return false
	}
	return r.made.After(since)
}

// EndSend notes that nothing more is sent for a record for now. If it is known to be unpaid, its funds are free again.
func (c *Chain) EndSend(record string, unpaid bool) {
	c.inFlight.mu.Lock()
	defer c.inFlight.mu.Unlock()
	if r := c.inFlight.byRecord[record]; unpaid {
		c.inFlight.drop(record)
	} else if r != nil && r.until.IsZero() {
		r.until = time.Now().Add(keepUnsettled)
	}
}

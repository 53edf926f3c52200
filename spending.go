package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/wait"
)

// This file keeps a view of what a wallet has lately sent, according to the journal that all workers share.

const (
	// readOverlap is how far each read of the journal reaches back before the last one. A store
	// may stamp a row before its commit shows, which a save can take up to writeTimeout to do.
	readOverlap    = writeTimeout + clockTolerance
	clockTolerance = 5 * time.Second
	// clockSlack allows for a send that ends after its row's last save, and for clocks that differ.
	clockSlack = 5 * time.Minute
	// flightTime is how long a send counts against the funds if nothing shows when the balances have it.
	flightTime = 5 * time.Minute
	// A payment whose position is known counts against balances from before it. The view keeps that many, for that long.
	maxLanded  = 256
	keepLanded = 2 * time.Minute
	// relistAfter is how often the unsettled records are listed whole, since a restore can remove one with no sign.
	relistAfter = time.Hour
)

// A counted is one record in the view.
type counted struct {
	spend
	id      string
	version int64
	updated time.Time // on the store's clock
	settled bool

	// until is when it stops counting against a limit. It is zero for a record that does not count.
	until  time.Time
	serial int // orders those that stop at the same time
	// claims says that a call has asked for room to send it, and has neither sent it nor given up.
	claims bool
	// awaitsProof says that a check can still show whether its last send took effect.
	awaitsProof bool
	leasedUntil time.Time
}

func (c *counted) isAbandoned(now time.Time) bool { return !now.Before(c.leasedUntil) }

// isInFlight reports whether the record was sent, and the provider's balances may not show that yet.
func (c *counted) isInFlight(now time.Time) bool {
	return c.awaitsProof || now.Before(c.at.Add(flightTime))
}

// A spending is the view of one wallet. It is brought up to date by reading only what has changed.
type spending struct {
	records  reader
	wallet   account
	forFunds bool          // it also keeps what the provider's funds check needs
	period   time.Duration // how long a payment is kept in view

	refreshes atomic.Uint64 // counts those that have begun
	turn      chan struct{} // is held while the view is read or refreshed, and guards the rest
	refreshed uint64        // the number of the last refresh that succeeded
	readAt    time.Time     // when that one began
	lastSave  time.Time     // the last save that it listed, on the store's clock
	newest    time.Time     // the last save that any has listed
	listedAt  time.Time     // when the unsettled records were last listed whole

	byID       map[string]*counted
	counting   []*counted // those that count, in the order of byExpiry
	serial     int        // of the one that was added last
	claiming   map[string]*counted
	inFlight   map[string]*counted
	landed     []*counted       // the payments that became final lately, in the order in which they were seen
	outOfView  uint64           // the highest position of a payment that landed no longer has
	unreadable map[string]error // by id
	totals     totals
}

// totals are sums of payments. An empty recipient stands for all of an asset's.
type totals map[totalName]decimal.Decimal

type totalName struct{ asset, to string }

func (t totals) add(of spend, change decimal.Decimal) {
	for _, name := range []totalName{{of.asset, ""}, {of.asset, of.to}} {
		if t[name] = t[name].Add(change); t[name].IsZero() {
			delete(t, name)
		}
	}
}

// used returns what counts against a payment's limits.
func (t totals) used(asked spend) used {
	return used{day: t[totalName{asked.asset, ""}], recipient: t[totalName{asked.asset, asked.to}]}
}

func newSpending(records reader, wallet account, period time.Duration, forFunds bool) *spending {
	return &spending{
		records: records, wallet: wallet, period: period, forFunds: forFunds, turn: make(chan struct{}, 1),
		byID: map[string]*counted{}, claiming: map[string]*counted{}, inFlight: map[string]*counted{},
		unreadable: map[string]error{}, totals: totals{},
	}
}

// read runs f once the view has all that the journal had maxAge before read was called.
func (v *spending) read(ctx context.Context, maxAge time.Duration, f func()) error {
	arrived := v.refreshes.Load()
	select {
	case v.turn <- struct{}{}:
		defer func() { <-v.turn }()
	case <-ctx.Done():
		return cause.FromContext(ctx)
	}
	// A refresh that began while this caller queued is as good as its own.
	if v.refreshed <= arrived && time.Since(v.readAt) >= maxAge {
		if err := v.refresh(ctx); err != nil {
			return cause.Journal(cause.PreferContext(ctx, err))
		}
	}
	v.dropExpired(time.Now())
	f()
	return nil
}

func (v *spending) refresh(ctx context.Context) error {
	number := v.refreshes.Add(1)
	began := time.Now()
	if began.Sub(v.listedAt) > relistAfter {
		if err := v.relist(ctx); err != nil {
			return err
		}
		v.listedAt = began
	}
	elapsed := time.Since(v.readAt)
	lastSave, err := v.listChanges(ctx, elapsed)
	// The store's clock has run ahead of this one if it was stepped, or if this machine slept.
	if storeElapsed := lastSave.Sub(v.lastSave); err == nil && storeElapsed-clockTolerance > elapsed {
		_, err = v.listChanges(ctx, storeElapsed)
	}
	if err != nil {
		return err
	}
	for id := range v.unreadable { // A row that is mended by hand keeps its times.
		if err := v.reload(ctx, id); err != nil {
			return err
		}
	}
	v.refreshed = number
	v.readAt = began
	v.lastSave = lastSave
	return nil
}

// listChanges notes the rows that have changed within some time, and returns when the last of them was saved.
func (v *spending) listChanges(ctx context.Context, within time.Duration) (lastSave time.Time, err error) {
	window := min(within, v.period+clockSlack) + readOverlap
	for row, err := range v.records.journal.List(ctx, Filter{ChangedWithin: window}) {
		if err != nil {
			return lastSave, err
		}
		v.note(row)
		lastSave = latest(lastSave, row.Updated)
	}
	return cmp.Or(lastSave, v.lastSave), nil
}

// relist reads the unsettled records, however old they are, and drops what the view no longer needs.
func (v *spending) relist(ctx context.Context) error {
	listed := map[string]bool{}
	for row, err := range v.records.journal.List(ctx, Filter{Outcomes: []Outcome{Unknown, Pending}}) {
		if err != nil {
			return err
		}
		listed[row.ID] = true
		v.note(row)
	}
	for id, c := range v.byID {
		switch {
		case listed[id]:
		case v.isOld(c.updated):
			v.forget(id)
		case !c.settled: // Its last save showed too late for the reads of what had changed.
			if err := v.reload(ctx, id); err != nil {
				return err
			}
		}
	}
	return nil
}

// isOld reports whether a row was last saved before the period. Either clock may be ahead, so both must say so.
func (v *spending) isOld(updated time.Time) bool {
	return min(v.newest.Sub(updated), time.Since(updated)) > v.period+clockSlack
}

// reread brings some records up to date, however late their last saves have shown.
func (v *spending) reread(ctx context.Context, ids []string) error {
	var reloadErr error
	err := v.read(ctx, wait.Forever, func() {
		for _, id := range ids {
			reloadErr = cmp.Or(reloadErr, v.reload(ctx, id))
		}
	})
	if reloadErr != nil {
		return cause.Journal(cause.PreferContext(ctx, reloadErr))
	}
	return err
}

func (v *spending) reload(ctx context.Context, id string) error {
	row, err := v.records.journal.Load(ctx, ByID, id)
	if errors.Is(err, ErrNotFound) {
		v.forget(id)
		return nil
	}
	if err == nil {
		v.note(row)
	}
	return err
}

// note brings the view up to date with one row.
func (v *spending) note(row Row) {
	old := v.byID[row.ID]
	if old != nil && old.version == row.Version && old.updated.Equal(row.Updated) {
		return
	}
	v.forget(row.ID)
	v.newest = latest(v.newest, row.Updated)
	if row.Outcome.settled() && v.isOld(row.Updated) {
		return // The journal has ignored the filter.
	}
	s, holder, err := decodeEntry(v.records.journal, row)
	if err != nil {
		v.unreadable[row.ID] = err
		return
	}
	c := &counted{id: row.ID, version: row.Version, updated: row.Updated, settled: row.Outcome.settled(), leasedUntil: time.Now().Add(row.Lease)}
	v.byID[row.ID] = c
	spent, isPayment := s.spend()
	takesFunds := isPayment
	if !isPayment {
		spent, takesFunds = s.outlay()
	}
	if !takesFunds || !v.wallet.maySpendFor(s.account) {
		return
	}
	c.spend = spent
	if s.outcome.unpaid() {
		if c.claims = holder.claims; c.claims {
			v.claiming[c.id] = c
		}
		return
	}
	c.at = cmp.Or(c.at, row.Updated)
	c.until = c.at.Add(v.period)
	terms := s.terms()
	if sendError(&s, terms, time.Now()) == nil { // Its next send is not checked.
		c.until = latest(c.until, keyExpiry(&s, terms))
	}
	if isPayment {
		v.count(c)
	}
	if v.forFunds && !terms.held {
		c.awaitsProof = terms.retry.needsProof && !s.outcome.settled() && !s.needsPerson
		v.noteForFunds(c)
	}
}

func (v *spending) noteForFunds(c *counted) {
	if c.position == 0 {
		v.inFlight[c.id] = c
		return
	}
	if slices.ContainsFunc(v.landed, func(other *counted) bool { return other.id == c.id }) {
		return
	}
	if v.landed = append(v.landed, c); len(v.landed) > maxLanded {
		v.dropOldestLanded()
	}
}

func (v *spending) dropOldestLanded() {
	v.outOfView = max(v.outOfView, v.landed[0].position)
	v.landed = v.landed[1:]
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func byExpiry(a, b *counted) int {
	return cmp.Or(a.until.Compare(b.until), cmp.Compare(a.serial, b.serial))
}

func (v *spending) count(c *counted) {
	v.serial++
	c.serial = v.serial
	i, _ := slices.BinarySearchFunc(v.counting, c, byExpiry)
	v.counting = slices.Insert(v.counting, i, c)
	v.totals.add(c.spend, c.amount)
}

func (v *spending) uncount(c *counted) {
	if i, found := slices.BinarySearchFunc(v.counting, c, byExpiry); found {
		v.counting = slices.Delete(v.counting, i, i+1)
		v.totals.add(c.spend, c.amount.Neg())
	}
}

func (v *spending) forget(id string) {
	if c := v.byID[id]; c != nil {
		v.uncount(c)
	}
	delete(v.byID, id)
	delete(v.claiming, id)
	delete(v.inFlight, id)
	delete(v.unreadable, id)
}

func (v *spending) dropExpired(now time.Time) {
	for len(v.counting) > 0 && !v.counting[0].until.After(now) {
		v.totals.add(v.counting[0].spend, v.counting[0].amount.Neg())
		v.counting = v.counting[1:]
	}
	maps.DeleteFunc(v.inFlight, func(_ string, c *counted) bool { return !c.isInFlight(now) })
	for len(v.landed) > 0 && now.Sub(v.landed[0].at) > keepLanded {
		v.dropOldestLanded()
	}
}

// timeUntil returns how long it takes until so little counts that fits reports true.
func (v *spending) timeUntil(asked spend, fits func(used) bool) time.Duration {
	u := v.totals.used(asked)
	for _, c := range v.counting {
		if c.asset != asked.asset {
			continue
		}
		leaving := c.spend
		leaving.amount = c.amount.Neg()
		if u = u.plus(leaving, asked); fits(u) {
			return min(time.Until(c.until), v.period) // A record in doubt may well be settled before its time.
		}
	}
	return v.period
}

// unreadableError names a row that the view could not read, or returns nil.
func (v *spending) unreadableError() error {
	if len(v.unreadable) == 0 {
		return nil
	}
	first := slices.Min(slices.Collect(maps.Keys(v.unreadable)))
	return fmt.Errorf("the Limits cannot be counted: %w", v.unreadable[first])
}

package sandbox

import (
	"sort"
	"strconv"
	"time"
)

const (
	firstHeight        = 330_000_000
	blockhashLife      = 150 // blocks
	finalityDepth      = 32  // blocks
	blocksBetweenSkips = 63  // a slot is skipped after this many blocks
)

// A chain is the true state, of which the node shows a view. Its height is
// computed from the time, so blocks cost nothing. Transactions land in the block
// at the tip, which is still open. The block before it is the last confirmed one.
type chain struct {
	box      *Sandbox
	segments []segment     // each stall starts a new one
	stalled  int64         // the height at which the chain is stalled, or 0
	resumed  chan struct{} // closed when that stall ends
	events   eventQueue    // by height

	mints    []*mint
	accounts map[string]*account
	landed   map[string]*transaction // by signature
	history  []*transaction          // the same, oldest first
	nonce    uint64                  // makes equal transactions differ

	withNextPayment script[func()] // deposits that wait for Knot's next payment
}

// A segment is a series of evenly spaced blocks. It holds the first one's height and time.
type segment struct {
	height int64
	time   time.Time
}

func newChain(b *Sandbox) *chain {
	c := &chain{
		box:      b,
		segments: []segment{{firstHeight, b.now}},
		accounts: make(map[string]*account, 64),
		landed:   map[string]*transaction{},
	}
	c.createGenesis()
	c.fundWallet()
	return c
}

// isAddress is the function isAddress, without the cost of decoding an address that the chain knows.
func (c *chain) isAddress(s string) bool { return c.accounts[s] != nil || isAddress(s) }

func (c *chain) tip() int64 {
	if c.stalled != 0 {
		return c.stalled
	}
	last := c.segments[len(c.segments)-1]
	return last.height + int64(c.box.now.Sub(last.time)/c.box.config.blockTime)
}

// timeOf returns when a block opened or will open. During a stall, the time of a later block is unknown.
func (c *chain) timeOf(height int64) (time.Time, bool) {
	if c.stalled != 0 && height > c.stalled {
		return time.Time{}, false
	}
	next := sort.Search(len(c.segments), func(i int) bool { return c.segments[i].height > height })
	r := c.segments[max(next-1, 0)]
	return r.time.Add(time.Duration(height-r.height) * c.box.config.blockTime), true
}

// at runs an event when the block at height opens, or now if it has.
func (c *chain) at(height int64, event func()) {
	if height <= c.tip() {
		event()
	} else {
		c.events.add(height, event)
	}
}

// openBlock returns the first block that can take a transaction.
func (c *chain) openBlock() int64 {
	if c.stalled != 0 {
		return c.stalled + 1
	}
	return c.tip()
}

func (c *chain) stall(on bool) {
	switch {
	case on && c.stalled == 0:
		c.stalled = c.tip()
		c.resumed = make(chan struct{})
	case !on && c.stalled != 0:
		c.segments = append(c.segments, segment{c.stalled + 1, c.box.now})
		c.stalled = 0
		close(c.resumed)
	}
}

func slotOf(height int64) int64 { return height + height/blocksBetweenSkips }

// heightAt returns the height of the last block at or before slot.
func heightAt(slot int64) int64 { return slot - (slot+1)/(blocksBetweenSkips+1) }

// blocksIn returns how many blocks are made in d.
func (c *chain) blocksIn(d time.Duration) int64 { return int64(d / c.box.config.blockTime) }

func epochOf(height int64) int64 { return slotOf(height) / slotsInEpoch }

// feeOf returns the transfer fee of m that is in force now.
func (c *chain) feeOf(m *mint) transferFee { return m.feeIn(epochOf(c.tip())) }

// clockAt returns what the chain's clock reads at time t, in Unix seconds.
func (c *chain) clockAt(t time.Time) int64 { return t.Add(c.box.config.clockDrift).Unix() }

func blockhash(height int64) string { return Address("block " + strconv.FormatInt(height, 10)) }

package sandbox

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/shopspring/decimal"
)

// This file has the calls with which a test arranges tokens of Token-2022.

// MakeToken returns the mint of a new Token-2022 token, which is Address(name).
// It is worth $1, has from 0 to 9 decimals, and has no extensions yet. The
// wallet gets a billion of it in a setup transaction.
func (s *Solana) MakeToken(name string, decimals int) string {
	s.box.lock()
	defer s.box.unlock()
	require(decimals >= 0 && decimals <= 9, "a token must have from 0 to 9 decimals")
	c := s.box.chain
	m := c.addUnknownMint(Address(name), token2022Program)
	m.decimals = int32(decimals)
	m.hasFee = false
	c.setUp(func() []instruction {
		return []instruction{c.transfer(treasury, s.box.config.wallet, m, m.floor(startingTokens))}
	})
	return m.address
}

// extend changes the extensions of a Token-2022 mint. An unknown address becomes one.
func (s *Solana) extend(name string, change func(*mint)) {
	s.box.lock()
	defer s.box.unlock()
	m := s.box.chain.findMint(name)
	if m == nil {
		m = s.box.chain.addUnknownMint(name, token2022Program)
	}
	requireToken2022(m)
	change(m)
}

func requireToken2022(m *mint) {
	require(m.program == token2022Program, fmt.Sprintf("%s is not a Token-2022 mint", m.address))
}

// SetTransferFee makes a Token-2022 mint, such as [PYUSD], withhold basisPoints
// of each transfer from its recipient, rounded up, and maximum at most. The fee
// applies at once, even to a transfer that is in flight, and the one before it
// becomes olderTransferFee. An unknown address becomes such a mint, with 6 decimals.
func (s *Solana) SetTransferFee(mint string, basisPoints int, maximum decimal.Decimal) {
	s.changeFee(mint, basisPoints, maximum, func(tip int64) int64 { return epochOf(tip - finalityDepth) })
}

// ScheduleTransferFee is [Solana.SetTransferFee] with the real program's notice:
// the fee shows as newerTransferFee, and applies from the epoch after next. It
// returns the time at which that epoch begins, unless the chain stalls.
func (s *Solana) ScheduleTransferFee(mint string, basisPoints int, maximum decimal.Decimal) time.Time {
	return s.changeFee(mint, basisPoints, maximum, func(tip int64) int64 { return epochOf(tip) + 2 })
}

// changeFee sets a fee that applies from firstEpoch, and returns when that begins.
func (s *Solana) changeFee(name string, basisPoints int, maximum decimal.Decimal, firstEpoch func(tip int64) int64) (begins time.Time) {
	require(basisPoints >= 0 && basisPoints <= 10_000, "a transfer fee must be from 0 to 10000 basis points")
	s.extend(name, func(m *mint) {
		c := s.box.chain
		fee := transferFee{Epoch: firstEpoch(c.tip()), Maximum: m.exact(maximum), BasisPoints: uint64(basisPoints)}
		m.hasFee = true
		m.olderFee = c.feeOf(m)
		m.newerFee = fee
		blocksLeft := heightAt(fee.Epoch*slotsInEpoch) - c.tip()
		begins = s.box.now.Add(time.Duration(blocksLeft) * s.box.config.blockTime)
	})
	return begins
}

// SetPaused gives a Token-2022 mint the extension pausableConfig. While it is
// paused, every transfer fails.
func (s *Solana) SetPaused(token string, paused bool) {
	s.extend(token, func(m *mint) { m.paused = toggleOf(paused) })
}

// SetNonTransferable gives a Token-2022 mint the extension nonTransferable.
// Every transfer fails from then on.
func (s *Solana) SetNonTransferable(token string) {
	s.extend(token, func(m *mint) { m.nonTransferable = true })
}

// SetTransferHook gives a Token-2022 mint the extension transferHook. While it
// has a program, every transfer fails. An empty program shows as null.
func (s *Solana) SetTransferHook(token, program string) {
	if program != "" {
		requireAddresses(program)
	}
	s.extend(token, func(m *mint) {
		m.hook = toggleOf(program != "")
		m.hookProgram = program
	})
}

// SetDefaultFrozen gives a Token-2022 mint the extension defaultAccountState.
// While it is frozen, so is each new token account, and a transfer that creates
// one fails. That includes the account of Knot's fee wallet. [Solana.SetFrozen]
// opens and thaws an account.
func (s *Solana) SetDefaultFrozen(token string, frozen bool) {
	s.extend(token, func(m *mint) { m.defaultFrozen = toggleOf(frozen) })
}

// SetMultiplier gives a Token-2022 mint the extension scaledUiAmountConfig, with
// a newMultiplier that applies from a time on the chain's clock. If that time has
// come, or is zero, multiplier changes too. Knot pays raw units all the same, and
// so the ledger and [Solana.Balance] count them. An account's uiAmount is scaled.
func (s *Solana) SetMultiplier(token string, multiplier float64, from time.Time) {
	require(multiplier > 0 && !math.IsInf(multiplier, 0), "a multiplier must be positive and finite")
	s.extend(token, func(m *mint) {
		require(m.interest == nil, "a mint cannot have both interest and a multiplier")
		now := s.box.chain.clockAt(s.box.now)
		next := &scale{multiplier: m.shownFactor(now), newMultiplier: multiplier, newFrom: max(from.Unix(), 0)}
		next.multiplier = next.at(now)
		m.scale = next
	})
}

// SetInterest gives a Token-2022 mint the extension interestBearingConfig, with
// a currentRate in basis points a year. Earlier rates stay in
// preUpdateAverageRate. As with [Solana.SetMultiplier], only uiAmount changes.
func (s *Solana) SetInterest(token string, basisPoints int) {
	require(basisPoints >= math.MinInt16 && basisPoints <= math.MaxInt16, "an interest rate must fit in 16 bits")
	s.extend(token, func(m *mint) {
		require(m.scale == nil, "a mint cannot have both interest and a multiplier")
		now := s.box.chain.clockAt(s.box.now)
		next := &interest{averageRate: basisPoints, rate: basisPoints, startAt: now, updatedAt: now}
		if old := m.interest; old != nil && old.startAt < now {
			next.startAt = old.startAt
			next.averageRate = int(old.rateSeconds(now) / (now - old.startAt))
		}
		m.interest = next
	})
}

// AddUnparseableExtension gives a Token-2022 mint an extension that the node
// does not know. It is first in the mint's list, and has no effect.
func (s *Solana) AddUnparseableExtension(token string) {
	s.extend(token, func(m *mint) { m.unparseable = true })
}

// SetMemoRequired gives owner's Token-2022 account the extension memoTransfer, in
// a setup transaction that creates the account if it is missing. While a memo is
// required, every transfer to the account fails.
func (s *Solana) SetMemoRequired(owner, token string, required bool) {
	s.extendAccount(owner, token, instruction{op: opRequireMemo, on: required})
}

// SetPlainCredits is like [Solana.SetMemoRequired], for the extension
// confidentialTransferAccount and its allowNonConfidentialCredits. While those
// are not allowed, every transfer to the account fails.
func (s *Solana) SetPlainCredits(owner, token string, allowed bool) {
	s.extendAccount(owner, token, instruction{op: opAllowPlainCredits, on: allowed})
}

func (s *Solana) extendAccount(owner, token string, change instruction) {
	s.box.lock()
	defer s.box.unlock()
	c := s.box.chain
	change.mint, change.target = s.tokenAccount(owner, token)
	requireToken2022(change.mint)
	change.signer = c.account(owner)
	c.setUp(func() []instruction { return append(c.createIfMissing(owner, change.mint), change) })
}

// OpenOrphanAccount opens an empty token account for owner, of a new token whose
// mint is then closed, and returns its address. Anyone can do this to any wallet.
// The setup transaction is in owner's history, and its token balances show the
// account. But getTokenAccountsByOwner leaves it out, and a read gives its bytes
// in base64. The mint's address reads as null.
func (s *Solana) OpenOrphanAccount(owner string) string {
	s.box.lock()
	defer s.box.unlock()
	requireAddresses(owner)
	c := s.box.chain
	c.nonce++
	m := &mint{address: Address("closed mint " + strconv.FormatUint(c.nonce, 10)), decimals: 6, program: token2022Program, closed: true}
	c.setUp(func() []instruction { return c.createIfMissing(owner, m) })
	return c.holding(owner, m).address
}

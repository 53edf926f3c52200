package sandbox

import (
	"fmt"
	"maps"
	"slices"

	"github.com/shopspring/decimal"
)

// This file has the transactions that others make on the chain.

// stranger is the sender of a flood.
var stranger = Address("a stranger")

// Pay pays from the wallet without Knot, as someone else who has its key
// might, and returns the signature. The payment is in the ledger with no key.
// The mint is as for [Knot.SetBalance]. The transaction's version is "legacy".
func (s *Solana) Pay(to, mint string, amount decimal.Decimal) string {
	return s.PayMany(mint, map[string]decimal.Decimal{to: amount})
}

// PayMany is [Solana.Pay] with several recipients in one transaction. The ledger
// has a payment for each, in the order of their addresses, all with that signature.
func (s *Solana) PayMany(mint string, amounts map[string]decimal.Decimal) string {
	s.box.lock()
	defer s.box.unlock()
	require(len(amounts) > 0, "PayMany needs a recipient")
	c := s.box.chain
	m := c.asset(mint)
	var transfers []instruction
	for _, to := range slices.Sorted(maps.Keys(amounts)) {
		requireAddresses(to)
		transfer := c.transfer(s.box.config.wallet, to, m, m.exact(amounts[to]))
		transfer.entry = &ledgerEntry{payment: Payment{Provider: ProviderSolana, Kind: KindTransfer}}
		transfers = append(transfers, transfer)
	}
	return s.sendByHand(transfers...)
}

// Unwrap closes the wallet's wrapped SOL account, and returns the signature. The
// account's lamports, rent included, become the wallet's own SOL. The wallet signs,
// as for [Solana.Pay], but it pays nobody, and the ledger has nothing.
func (s *Solana) Unwrap() string {
	s.box.lock()
	defer s.box.unlock()
	wallet := s.box.chain.account(s.box.config.wallet)
	m, a := s.tokenAccount(wallet.address, wrappedSOL)
	require(a.owner == wallet.address, "the wallet has no wrapped SOL account")
	return s.sendByHand(instruction{op: opClose, mint: m, signer: wallet, target: a, party: wallet})
}

// sendByHand sends a transaction that the wallet signs without Knot.
func (s *Solana) sendByHand(instructions ...instruction) (signature string) {
	c := s.box.chain
	tx := c.sign(s.box.config.wallet, true, instructions...)
	tx.version = legacy
	c.broadcast(tx, c.openBlock(), landsNow)
	return tx.signature
}

// Drop takes a transaction that has landed and is not final off the chain, as
// when its fork is abandoned. No commitment shows it any more, its changes are
// undone, and its payments leave the ledger. Later transactions stay in their
// slots, and fail if they needed it. For Knot's transactions, see also [Fault.Dropped].
func (s *Solana) Drop(signature string) {
	s.box.lock()
	defer s.box.unlock()
	c := s.box.chain
	tx := c.landed[signature]
	require(tx != nil, fmt.Sprintf("the transaction %q has not landed", signature))
	require(c.tip()-tx.height < finalityDepth, fmt.Sprintf("the transaction %s is final", signature))
	c.drop(tx)
}

// Deposit pays the wallet from another address, and returns the signature. The
// transaction is in the wallet's history, but the wallet did not sign it, and
// it is not in the ledger. Its version is 1, which a reader has to ask for.
// A sender that lacks the funds gets them first, in a transaction of its own.
func (s *Solana) Deposit(from, mint string, amount decimal.Decimal) string {
	s.box.lock()
	defer s.box.unlock()
	return s.deposit(from, mint, amount).send()
}

// DepositWithNextPayment makes a [Solana.Deposit] in the slot in which Knot's
// next payment lands, just after that payment.
func (s *Solana) DepositWithNextPayment(from, mint string, amount decimal.Decimal) {
	s.box.lock()
	defer s.box.unlock()
	c := s.box.chain
	deposit := s.deposit(from, mint, amount)
	c.withNextPayment = append(c.withNextPayment, func() { deposit.send() })
}

// Send is like [Solana.Deposit], but pays any address. A token transfer to an
// account that exists does not name that account's owner, so it is in the
// history of the token account alone. SOL that is sent to the address of a token
// account that does not exist yet keeps Knot from creating that account.
func (s *Solana) Send(from, to, mint string, amount decimal.Decimal) string {
	s.box.lock()
	defer s.box.unlock()
	return s.thirdPartyTransfer(from, to, mint, amount).send()
}

// Flood has a stranger pay amount to an address n times, in n transactions of
// one block. Each is in the history of the address and of its token account.
// Use it for dust in the wallet, or for a busy recipient.
func (s *Solana) Flood(to, mint string, amount decimal.Decimal, n int) {
	s.box.lock()
	defer s.box.unlock()
	require(n >= 0, "Flood needs a count of zero or more")
	t := s.thirdPartyTransfer(stranger, to, mint, amount)
	t.namesOwner = true
	c := t.chain
	total := t.mint.exact(amount.Mul(decimal.NewFromInt(int64(n))))
	c.at(c.openBlock(), func() {
		c.fund(t.from, t.mint, total, n)
		for range n {
			c.land(t.sign(), c.tip())
		}
	})
}

// A thirdPartyTransfer is a payment that the wallet does not sign.
type thirdPartyTransfer struct {
	chain      *chain
	from, to   string
	mint       *mint
	units      uint64
	namesOwner bool // it starts with an idempotent create, even if the token account exists
}

func (s *Solana) thirdPartyTransfer(from, to, mint string, amount decimal.Decimal) thirdPartyTransfer {
	requireAddresses(from, to)
	require(from != s.box.config.wallet, "the sender cannot be the wallet: use Pay")
	m := s.box.chain.asset(mint)
	return thirdPartyTransfer{chain: s.box.chain, from: from, to: to, mint: m, units: m.exact(amount)}
}

func (s *Solana) deposit(from, mint string, amount decimal.Decimal) thirdPartyTransfer {
	t := s.thirdPartyTransfer(from, s.box.config.wallet, mint, amount)
	t.namesOwner = true
	return t
}

func (t thirdPartyTransfer) sign() *transaction {
	c := t.chain
	var instructions []instruction
	if t.namesOwner && t.mint != native {
		instructions = append(instructions, c.create(t.from, t.to, t.mint))
	}
	instructions = append(instructions, c.transfer(t.from, t.to, t.mint, t.units))
	tx := c.sign(t.from, true, instructions...)
	tx.version = 1
	return tx
}

func (t thirdPartyTransfer) send() (signature string) {
	c := t.chain
	tx := t.sign()
	c.at(c.openBlock(), func() {
		c.fund(t.from, t.mint, t.units, 1)
		c.land(tx, c.tip())
	})
	return tx.signature
}

// fund has the treasury give sender whatever it lacks to pay units of m, the
// fees of n transactions, and the rent of one token account.
func (c *chain) fund(sender string, m *mint, units uint64, n int) {
	lamports := rentMinimum(0) + rentMinimum(token2022AccountSize) + uint64(n)*signatureFee
	var transfers []instruction
	if m == native {
		lamports += units
	} else if held := c.holding(sender, m); held.tokens < units || !held.isTokenAccount() {
		transfers = append(transfers, c.transfer(treasury, sender, m, c.feeOf(m).grossUp(units-held.tokens)))
	}
	if held := c.account(sender).lamports; held < lamports {
		transfers = append(transfers, c.transfer(treasury, sender, native, lamports-held))
	}
	if transfers != nil {
		c.land(c.sign(treasury, true, transfers...), c.tip())
	}
}

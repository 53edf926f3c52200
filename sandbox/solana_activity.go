package sandbox

import "github.com/shopspring/decimal"

// This file has the transactions that others make on the chain.

// stranger is the sender of a flood.
var stranger = Address("a stranger")

// Pay pays from the wallet without Knot, as someone else who has its key
// might, and returns the signature. The payment is in the ledger with no key.
// The mint is as for [Knot.SetBalance]. The transaction's version is "legacy".
func (s *Solana) Pay(to, mint string, amount decimal.Decimal) string {
	s.box.lock()
	defer s.box.unlock()
	requireAddresses(to)
	c, wallet := s.box.chain, s.box.config.wallet
	m := c.asset(mint)
	tx := c.sign(wallet, true, c.transfer(wallet, to, m, m.exact(amount)))
	tx.version = legacy
	tx.payment = &Payment{Provider: ProviderSolana, Kind: KindTransfer}
	c.broadcast(tx, c.openBlock(), landsNow)
	return tx.signature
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
// history of the token account alone.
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
			c.land(t.sign(), c.tip(), false)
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
		c.land(tx, c.tip(), false)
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
		c.land(c.sign(treasury, true, transfers...), c.tip(), false)
	}
}

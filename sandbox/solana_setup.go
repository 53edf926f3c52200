package sandbox

import "github.com/shopspring/decimal"

// This file has the calls with which a test arranges the chain's accounts.

// SetBalance sets what the wallet holds of a mint: "" for native SOL, an
// address, or a symbol ("SOL" is wrapped SOL). An unknown address becomes a
// token with 6 decimals, worth $1. Zero closes the token account. The wallet
// starts with ten million SOL and a billion of each token.
//
// The difference moves to or from the sandbox's treasury in a setup
// transaction (see [Solana]). It is in the wallet's history, costs the wallet
// no fee, and is not in the ledger.
func (k *Knot) SetBalance(mint string, amount decimal.Decimal) {
	k.box.lock()
	defer k.box.unlock()
	c, wallet := k.box.chain, k.box.config.wallet
	m := c.asset(mint)
	want := m.exact(amount)
	a := c.holding(wallet, m)
	require(m.refusal() == "", "SetBalance cannot move a token that is paused, is non-transferable or has a hook")
	require(a.isTokenAccount() || m.defaultFrozen != switchedOn, "SetBalance cannot fill a token account that would be created frozen")
	require(!a.frozen, "SetBalance cannot change a frozen token account")
	require(!a.isTokenAccount() || a.owner == wallet, "SetBalance cannot change a token account that has another owner")
	c.setUp(func() (steps []instruction) {
		switch held := a.units(m); {
		case held > want:
			steps = append(steps, c.transfer(wallet, treasury, m, held-want))
		case held < want:
			if m != native {
				steps = append(steps, c.create(treasury, wallet, m))
			}
			steps = append(steps, c.transfer(treasury, wallet, m, c.feeOf(m).grossUp(want-held)))
		}
		if want == 0 && a.isTokenAccount() {
			steps = append(steps, instruction{op: opClose, mint: m, signer: c.account(wallet), target: a, party: c.account(treasury)})
		}
		return steps
	})
}

// setUp lands a setup transaction, whose fee the treasury pays. Its
// instructions are built when it lands, which a stall puts off.
func (c *chain) setUp(build func() []instruction) {
	c.at(c.openBlock(), func() {
		instructions := build()
		if len(instructions) == 0 {
			return
		}
		// While nobody has read the chain, a block that is already final can take
		// the transaction, and the test need not wait for it.
		height := c.tip()
		if final := height - finalityDepth; c.box.Solana.calls == 0 && c.history[len(c.history)-1].height <= final {
			height = final
		}
		tx := c.sign(treasury, true, instructions...)
		tx.blockhash = height - 1
		tx.ignoresRent = true
		c.land(tx, height)
	})
}

// Balance returns what owner holds of a mint now, final or not: its SOL, or
// what is in its associated token account. The mint is as for [Knot.SetBalance].
func (s *Solana) Balance(owner, mint string) decimal.Decimal {
	s.box.lock()
	defer s.box.unlock()
	requireAddresses(owner)
	m := s.box.chain.asset(mint)
	return m.whole(s.box.chain.holding(owner, m).units(m))
}

// TokenAccount returns the address of owner's associated token account for a
// mint, whether or not that account exists.
func (s *Solana) TokenAccount(owner, mint string) string {
	s.box.lock()
	defer s.box.unlock()
	_, a := s.tokenAccount(owner, mint)
	return a.address
}

func (s *Solana) tokenAccount(owner, mint string) (*mint, *account) {
	requireAddresses(owner)
	require(mint != "", "native SOL has no token account")
	m := s.box.chain.asset(mint)
	return m, s.box.chain.holding(owner, m)
}

// OpenTokenAccount creates owner's associated token account in a setup
// transaction, if it is missing, and returns its address.
func (s *Solana) OpenTokenAccount(owner, mint string) string {
	s.box.lock()
	defer s.box.unlock()
	m, a := s.tokenAccount(owner, mint)
	c := s.box.chain
	c.setUp(func() []instruction { return c.createIfMissing(owner, m) })
	return a.address
}

func (c *chain) createIfMissing(owner string, m *mint) []instruction {
	if c.holding(owner, m).isTokenAccount() {
		return nil
	}
	return []instruction{c.create(treasury, owner, m)}
}

// Reassign hands owner's associated token account to newOwner in a setup
// transaction, creating the account if it is missing. Knot still pays into it:
// see [Payment.DivertedTo]. Token-2022 does not allow this.
func (s *Solana) Reassign(owner, mint, newOwner string) {
	s.box.lock()
	defer s.box.unlock()
	requireAddresses(newOwner)
	m, a := s.tokenAccount(owner, mint)
	require(m.program == tokenProgram, "a Token-2022 associated account cannot change its owner")
	c := s.box.chain
	c.setUp(func() []instruction {
		current := owner
		if a.isTokenAccount() {
			current = a.owner
		}
		setOwner := instruction{op: opSetOwner, mint: m, signer: c.account(current), target: a, party: c.account(newOwner)}
		return append(c.createIfMissing(owner, m), setOwner)
	})
}

// SetFrozen freezes or thaws owner's associated token account in a setup
// transaction, creating the account if it is missing. A transfer to or from a
// frozen account fails.
func (s *Solana) SetFrozen(owner, mint string, frozen bool) {
	s.box.lock()
	defer s.box.unlock()
	m, a := s.tokenAccount(owner, mint)
	c := s.box.chain
	change := instruction{op: opThaw, mint: m, signer: c.account(treasury), target: a}
	if frozen {
		change.op = opFreeze
	}
	c.setUp(func() []instruction { return append(c.createIfMissing(owner, m), change) })
}

// MakeProgram makes an unused address a program, as if it had always been one.
func (s *Solana) MakeProgram(address string) {
	s.box.lock()
	defer s.box.unlock()
	s.box.chain.unusedAccount(address).makeProgram()
}

// MakeMint makes an unused address the mint of a classic token with 6 decimals,
// worth $1, as if it had always been one. For Token-2022, see [Solana.MakeToken].
func (s *Solana) MakeMint(address string) {
	s.box.lock()
	defer s.box.unlock()
	s.box.chain.addUnknownMint(address, tokenProgram)
}

// MakeTokenAccount makes an unused address an empty token account of owner, as
// if it had always been one.
func (s *Solana) MakeTokenAccount(address, owner, mint string) {
	s.box.lock()
	defer s.box.unlock()
	m, _ := s.tokenAccount(owner, mint)
	s.box.chain.unusedAccount(address).startWith(tokenState(owner, m, 0))
}

// MakeVault returns the address of a new multisig vault: an address off the
// curve that depends on name alone, and that has always held 1 SOL.
func (s *Solana) MakeVault(name string) string {
	s.box.lock()
	defer s.box.unlock()
	address := programAddress(Address("a multisig program"), Address(name))
	s.box.chain.unusedAccount(address).startWith(state{lamports: native.floor(1)})
	return address
}

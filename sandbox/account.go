package sandbox

import (
	"fmt"
	"sort"
)

// Sizes of accounts' data, in bytes.
const (
	tokenAccountSize     = 165
	token2022AccountSize = 182 // that of immutableOwner with transferFeeAmount, whatever extensions it has
	mintSize             = 82
	mint2022Size         = 278 // that of transferFeeConfig, whatever extensions it has
	programSize          = 36
	clockSize            = 40
)

// rentMinimum returns the lamports that an account of this size must keep, at
// mainnet's rate of December 2026.
func rentMinimum(size uint64) uint64 { return (128 + size) * 2575 }

var (
	feeWallet = Address("Knot's fee wallet")
	// treasury funds third parties, signs the transactions that set up a test,
	// and is every mint's authority.
	treasury = Address("the sandbox's treasury")
)

// reserves are the base units of every asset that the sandbox's own parties
// start with. With the wallet's funds they add up to less than 2^64.
var reserves = map[string]uint64{treasury: 1 << 63, swapService: 4e18, custodian: 2e18, poolVault: 2e18}

// An account is an address on the chain, which may not be in use.
type account struct {
	address    string
	program    bool  // it is executable
	defines    *mint // it is this token's mint
	isPosition bool  // it belongs to the pools' program

	state                  // now
	genesis state          // before its first transaction
	history []*transaction // those that name it, oldest first
}

// A state is the part of an account that transactions change. An account with
// no lamports does not exist.
type state struct {
	lamports uint64

	// The rest is set only in a token account.
	mint     *mint
	owner    string
	tokens   uint64
	withheld uint64 // Token-2022 transfer fees
	frozen   bool

	memoRequired toggle // the extension memoTransfer
	plainCredits toggle // the extension confidentialTransferAccount
}

func (s state) exists() bool { return s.lamports > 0 }

func (s state) isTokenAccount() bool { return s.mint != nil }

// units returns how much of m the account holds, in base units.
func (s state) units(m *mint) uint64 {
	if m == native {
		return s.lamports
	}
	return s.tokens
}

// tokenState returns the state of a new token account.
func tokenState(owner string, m *mint, tokens uint64) state {
	s := state{lamports: rentMinimum(m.accountSize()), mint: m, owner: owner, tokens: tokens}
	if m.address == wrappedSOL {
		s.lamports += tokens
	}
	return s
}

// size returns the length of the account's data when it has state s.
func (a *account) size(s state) uint64 {
	switch {
	case s.isTokenAccount():
		return s.mint.accountSize()
	case a.program:
		return programSize
	case a.isPosition:
		return positionSize
	case a.defines == nil:
		return 0
	case a.defines.program == token2022Program:
		return mint2022Size
	}
	return mintSize
}

// startWith gives the account the state that it has had since genesis.
func (a *account) startWith(s state) {
	a.genesis = s
	a.state = s
}

// stateAt returns the account's state at the end of the block at height.
func (a *account) stateAt(height int64) state {
	later := sort.Search(len(a.history), func(i int) bool { return a.history[i].height > height })
	if later == 0 {
		return a.genesis
	}
	tx := a.history[later-1]
	return tx.keys[tx.index(a)].post
}

// account returns the account at an address.
func (c *chain) account(address string) *account {
	a := c.accounts[address]
	if a == nil {
		a = &account{address: address}
		a.startWith(state{lamports: reserves[address]})
		c.accounts[address] = a
	}
	return a
}

// unusedAccount returns the account at an address that a test wants to define.
func (c *chain) unusedAccount(address string) *account {
	requireAddresses(address)
	a := c.account(address)
	require(!a.exists() && len(a.history) == 0, fmt.Sprintf("the address %s is already in use", address))
	return a
}

// holding returns the account in which owner receives m: its own address for
// SOL, and its associated token account for a token.
func (c *chain) holding(owner string, m *mint) *account {
	if m == native {
		return c.account(owner)
	}
	a := c.account(associatedAddress(owner, m))
	if units := reserves[owner]; units > 0 && !a.genesis.exists() {
		a.startWith(tokenState(owner, m, units))
	}
	return a
}

// createGenesis makes the accounts that exist before any transaction.
func (c *chain) createGenesis() {
	for _, address := range []string{systemProgram, tokenProgram, token2022Program, associatedProgram} {
		c.account(address).makeProgram()
	}
	c.account(feeWallet).startWith(state{lamports: native.floor(1)})
	for _, listed := range listedMints {
		c.addMint(c.account(listed.address), *listed)
	}
}

// fundWallet pays the wallet its starting funds. As on the real chain, a transaction explains every balance.
func (c *chain) fundWallet() {
	wallet := c.box.config.wallet
	steps := []instruction{c.transfer(treasury, wallet, native, native.floor(1e7))}
	for _, m := range c.mints {
		steps = append(steps, c.transfer(treasury, wallet, m, m.floor(startingTokens)))
	}
	tx := c.sign(treasury, true, steps...)
	tx.blockhash = fundingHeight - 1
	c.land(tx, fundingHeight)
}

// fundingHeight is the block in which the wallet was funded, well before the sandbox starts.
const fundingHeight = firstHeight - 100_000

// startingTokens is how much of each listed token the wallet starts with.
const startingTokens = 1e9

func (a *account) makeProgram() {
	a.program = true
	a.startWith(state{lamports: rentMinimum(programSize)})
}

// addMint makes a the mint of a token. Each chain has its own copy of the
// token, because a test can change its extensions.
func (c *chain) addMint(a *account, m mint) *mint {
	a.defines = &m
	a.startWith(state{lamports: rentMinimum(a.size(state{}))})
	c.mints = append(c.mints, &m)
	return &m
}

package sandbox

import (
	"crypto/sha512"
	"fmt"
	"slices"

	"github.com/mr-tron/base58"
)

// Lamports.
const (
	networkFee  = 5000
	accountRent = 2_039_280
	mintRent    = 1_461_600
)

var feeWallet = Address("Knot's fee wallet")

// An account holds an owner's SOL, or one of its tokens.
type account struct {
	address, owner string
	mint           *mint
	balance
	history []*transaction // oldest first
}

// A balance with no lamports is that of an account that does not exist.
type balance struct{ lamports, tokens uint64 }

func (c *chain) account(owner string, m *mint) *account {
	address := owner
	if m != native {
		address = Address(owner + m.address)
	}
	a := c.accounts[address]
	if a == nil {
		a = &account{address: address, owner: owner, mint: m}
		c.accounts[address] = a
	}
	return a
}

func (a *account) exists() bool { return a.lamports > 0 }

// units points at the account's holding of its own asset.
func (a *account) units() *uint64 {
	if a.mint == native {
		return &a.lamports
	}
	return &a.tokens
}

// set gives the account this many units. With none, it is closed.
func (a *account) set(units uint64) {
	a.balance = balance{}
	if units > 0 {
		a.lamports = accountRent
		*a.units() = units
	}
}

// A move is one transfer instruction.
type move struct {
	from, to *account
	units    uint64
	create   bool // the token account that is paid is created first
}

func (c *chain) move(from, to string, m *mint, units uint64) move {
	return move{from: c.account(from, m), to: c.account(to, m), units: units}
}

type transaction struct {
	signature string
	signer    *account
	version   int   // or legacy
	blockhash int64 // the height of its block
	moves     []move
	payment   *Payment // entered in the ledger if the transaction succeeds

	// Set when it lands.
	order    int // among all transactions
	height   int64
	failedAt int // the index of the move that failed, or -1
	keys     []accountKey
	readonly int // of the keys, counted from the end
}

const legacy = -1

type accountKey struct {
	*account
	pre, post balance
}

// sign makes a transaction under the last confirmed blockhash. Unless it is
// to be unique, its signature is that of any equal one under that blockhash.
func (c *chain) sign(signer string, unique bool, moves ...move) *transaction {
	tx := &transaction{signer: c.account(signer, native), blockhash: c.tip() - 1, moves: moves}
	message := fmt.Append(nil, signer, tx.blockhash)
	for _, m := range moves {
		message = fmt.Appendln(message, m.from.address, m.to.address, m.units)
	}
	if unique {
		c.nonce++
		message = fmt.Append(message, c.nonce)
	}
	sum := sha512.Sum512(message)
	tx.signature = base58.Encode(sum[:])
	return tx
}

func (tx *transaction) lastValidHeight() int64 { return tx.blockhash + blockhashLife }

// broadcast gives tx its fate, and returns the height at which a watcher learns it.
func (c *chain) broadcast(tx *transaction, f fate) int64 {
	height := c.openBlock()
	switch f {
	case neverLands:
		return tx.lastValidHeight() + 2 // a block past the last valid one is confirmed
	case landsLate:
		height = tx.lastValidHeight() - int64(tx.signature[1]%3)
	}
	c.at(height, func() { c.land(tx, f == failsOnChain) })
	return height
}

func (c *chain) land(tx *transaction, fail bool) {
	if c.landed[tx.signature] != nil {
		return // the same message runs once
	}
	c.load(tx)
	tx.failedAt = 0
	if !fail {
		tx.failedAt = tx.execute()
	}
	if tx.failedAt >= 0 {
		tx.undo()
		tx.signer.lamports -= min(networkFee, tx.signer.lamports)
	} else if tx.payment != nil {
		c.box.enter(*tx.payment)
	}
	for i := range tx.keys {
		k := &tx.keys[i]
		k.post = k.balance
		k.history = append(k.history, tx)
	}
	tx.order, tx.height = len(c.landed), c.tip()
	c.landed[tx.signature] = tx
}

// preflight reports whether tx would succeed now.
func (c *chain) preflight(tx *transaction) bool {
	c.load(tx)
	defer tx.undo()
	return tx.execute() < 0
}

// load lists the accounts of tx, with their balances before it.
func (c *chain) load(tx *transaction) {
	// Nobody but the wallet runs short.
	fund := func(a *account, units uint64) {
		if a.owner != c.box.config.wallet && *a.units() <= units {
			a.set(units + 1)
		}
	}
	tx.keys = nil
	list := func(accounts ...*account) {
		for _, a := range accounts {
			if tx.index(a.address) < 0 {
				tx.keys = append(tx.keys, accountKey{account: a})
			}
		}
	}
	list(tx.signer)
	spent := uint64(networkFee)
	for i := range tx.moves {
		m := &tx.moves[i]
		fund(m.from, m.units)
		m.create = m.create || m.to.mint != native && !m.to.exists()
		list(m.from, m.to)
		if spent += accountRent; m.from == tx.signer {
			spent += m.units
		}
	}
	fund(tx.signer, spent)
	writable := len(tx.keys)
	for _, m := range tx.moves {
		if m.create {
			list(c.account(m.to.owner, native), c.accounts[systemProgram], c.accounts[associatedProgram])
		}
		if m.to.mint != native {
			list(c.accounts[m.to.mint.address], c.account(m.from.owner, native))
		}
		list(c.accounts[m.to.mint.program])
	}
	tx.readonly = len(tx.keys) - writable
	for i := range tx.keys {
		tx.keys[i].pre = tx.keys[i].balance
	}
}

func (tx *transaction) index(address string) int {
	return slices.IndexFunc(tx.keys, func(k accountKey) bool { return k.address == address })
}

// execute runs the moves, and returns the index of one that fails, or -1.
func (tx *transaction) execute() int {
	if !take(&tx.signer.lamports, networkFee) {
		return 0
	}
	for i, m := range tx.moves {
		if m.create && !m.to.exists() {
			if !take(&tx.signer.lamports, accountRent) {
				return i
			}
			m.to.lamports = accountRent
		}
		if !take(m.from.units(), m.units) {
			return i
		}
		*m.to.units() += m.units
	}
	return -1
}

func (tx *transaction) undo() {
	for _, k := range tx.keys {
		k.balance = k.pre
	}
}

func take(from *uint64, units uint64) bool {
	if *from < units {
		return false
	}
	*from -= units
	return true
}

// pays notes the payment that tx makes if it succeeds: its move m.
func (tx *transaction) pays(by Provider, kind Kind, key string, m move) {
	tx.payment = &Payment{
		Provider: by, Kind: kind, Key: key, Reference: tx.signature,
		To: m.to.owner, Asset: m.to.mint.address, Amount: m.to.mint.whole(m.units),
	}
}

package sandbox

import (
	"crypto/sha512"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/mr-tron/base58"
)

const (
	signatureFee = 5000 // lamports
	legacy       = -1   // the version of a transaction that has none
)

type transaction struct {
	signature    string
	version      int
	blockhash    int64 // the height of the block that it names
	instructions []instruction
	keys         []accountKey // signers, then writable accounts, then the rest. The first pays the fee
	signers      int
	readonly     int
	payment      *Payment // recorded in the ledger if the transaction succeeds
	ignoresRent  bool     // it may leave an account below the rent minimum

	// These are set when it lands.
	order  int // its place among all transactions
	height int64
	err    json.RawMessage // nil if it succeeded
}

type accountKey struct {
	*account
	pre, post state
}

// sign makes a transaction under the last confirmed blockhash. Before its
// transfers it creates each token account that they need and that is missing.
// Unless unique is set, equal transfers under one blockhash get one signature.
func (c *chain) sign(payer string, unique bool, instructions ...instruction) *transaction {
	tx := &transaction{blockhash: c.tip() - 1}
	message := binary.AppendVarint([]byte(payer), tx.blockhash)
	for _, in := range instructions {
		message = append(message, in.target.address...)
		message = binary.AppendUvarint(message, in.units)
		if in.op == opTransfer && in.mint != native && !in.target.isTokenAccount() && !creates(instructions, in.target) {
			tx.instructions = append(tx.instructions, c.create(payer, in.party.address, in.mint))
		}
	}
	if unique {
		c.nonce++
		message = binary.AppendUvarint(message, c.nonce)
	}
	tx.signature = signatureOf(message)
	tx.instructions = append(tx.instructions, instructions...)
	c.listKeys(tx, c.account(payer))
	return tx
}

func creates(instructions []instruction, a *account) bool {
	return slices.ContainsFunc(instructions, func(in instruction) bool { return in.op == opCreateIfMissing && in.target == a })
}

func signatureOf(message []byte) string {
	sum := sha512.Sum512(message)
	return base58.Encode(sum[:])
}

// usePlainCreate makes tx fail if a token account that it creates exists by the time it lands.
func (tx *transaction) usePlainCreate() {
	for i := range tx.instructions {
		if in := &tx.instructions[i]; in.op == opCreateIfMissing {
			in.op = opCreate
		}
	}
}

func (c *chain) listKeys(tx *transaction, payer *account) {
	tx.keys = make([]accountKey, 0, 3+2*len(tx.instructions))
	add := func(accounts ...*account) {
		for _, a := range accounts {
			if a != nil && tx.index(a) < 0 {
				tx.keys = append(tx.keys, accountKey{account: a})
			}
		}
	}
	add(payer)
	for _, in := range tx.instructions {
		add(in.signer)
	}
	tx.signers = len(tx.keys)
	for _, in := range tx.instructions {
		add(in.source, in.target)
	}
	writable := len(tx.keys)
	for _, in := range tx.instructions {
		program, arguments := in.accounts(c)
		add(program)
		add(arguments...)
	}
	tx.readonly = len(tx.keys) - writable
}

// index returns the place of a among the keys, or -1.
func (tx *transaction) index(a *account) int {
	for i := range tx.keys {
		if tx.keys[i].account == a {
			return i
		}
	}
	return -1
}

func (tx *transaction) fee() uint64 { return signatureFee * uint64(tx.signers) }

func (tx *transaction) lastValidHeight() int64 { return tx.blockhash + blockhashLife }

// expiryHeight returns the height at which a block past the last valid one is confirmed.
func (tx *transaction) expiryHeight() int64 { return tx.lastValidHeight() + 2 }

func (tx *transaction) signedBy(address string) bool {
	return slices.ContainsFunc(tx.keys[:tx.signers], func(k accountKey) bool { return k.address == address })
}

// firstTransfer returns the index of the instruction that is the payment.
func (tx *transaction) firstTransfer() int {
	return slices.IndexFunc(tx.instructions, func(in instruction) bool { return in.op == opTransfer })
}

// broadcast sends tx to land in the block at height, unless its fate says
// otherwise. It returns the height at which a watcher learns the result.
func (c *chain) broadcast(tx *transaction, height int64, f fate) int64 {
	switch f {
	case neverLands:
		return tx.expiryHeight()
	case landsLate:
		height = tx.lastValidHeight() - int64(tx.signature[1]%3)
	}
	c.at(height, func() { c.land(tx, c.tip(), f == failsOnChain) })
	return height
}

// land runs tx in the block at height. If fail is set, its payment fails.
func (c *chain) land(tx *transaction, height int64, fail bool) {
	if c.landed[tx.signature] != nil {
		return // The same message runs once.
	}
	tx.saveStates()
	if !tx.chargeFee() {
		return // No block takes a transaction that cannot pay its fee.
	}
	if fail {
		tx.err = failedInstruction(tx.firstTransfer(), errInsufficientFunds)
	} else {
		tx.err = tx.execute(epochOf(height))
	}
	if tx.err != nil {
		tx.restoreStates()
		tx.chargeFee()
	}
	for i := range tx.keys {
		k := &tx.keys[i]
		k.post = k.state
		k.history = append(k.history, tx)
	}
	tx.order = len(c.landed)
	tx.height = height
	c.landed[tx.signature] = tx
	c.lastLanding = height
	if tx.err == nil && tx.payment != nil {
		c.recordPayment(tx)
	}
}

// preflight reports whether tx would succeed now.
func (c *chain) preflight(tx *transaction) bool {
	tx.saveStates()
	defer tx.restoreStates()
	return tx.chargeFee() && tx.execute(epochOf(c.tip())) == nil
}

func (tx *transaction) saveStates() {
	for i := range tx.keys {
		tx.keys[i].pre = tx.keys[i].state
	}
}

func (tx *transaction) restoreStates() {
	for i := range tx.keys {
		tx.keys[i].state = tx.keys[i].pre
	}
}

// chargeFee takes the network fee, and reports whether the payer could afford it.
func (tx *transaction) chargeFee() bool {
	payer := &tx.keys[0]
	if payer.lamports < tx.fee() {
		return false
	}
	payer.lamports -= tx.fee()
	if !payer.keepsRentRule() {
		payer.state = payer.pre
		return false
	}
	return true
}

// execute runs the instructions, and returns the transaction's error or nil.
func (tx *transaction) execute(epoch int64) json.RawMessage {
	for i, in := range tx.instructions {
		if err := in.run(epoch); err != "" {
			return failedInstruction(i, err)
		}
	}
	for i := range tx.keys {
		if !tx.ignoresRent && !tx.keys[i].keepsRentRule() {
			return fmt.Appendf(nil, `{"InsufficientFundsForRent":{"account_index":%d}}`, i)
		}
	}
	return nil
}

func failedInstruction(index int, err instructionError) json.RawMessage {
	return fmt.Appendf(nil, `{"InstructionError":[%d,%s]}`, index, err)
}

// keepsRentRule reports whether the account may end a transaction as it is now:
// empty, or with its rent minimum. One that began below it may only lose lamports.
func (k *accountKey) keepsRentRule() bool {
	minimum := rentMinimum(k.size(k.state))
	if k.lamports == 0 || k.lamports >= minimum {
		return true
	}
	return k.pre.lamports < minimum && k.lamports <= k.pre.lamports
}

// recordPayment adds a transaction that has succeeded to the ledger.
func (c *chain) recordPayment(tx *transaction) {
	in := tx.instructions[tx.firstTransfer()]
	p := *tx.payment
	p.Reference = tx.signature
	p.To = in.party.address
	p.Asset = in.mint.address
	p.Amount = in.mint.whole(in.units - in.mint.feeIn(epochOf(tx.height)).on(in.units))
	if in.mint != native && in.target.owner != p.To {
		p.DivertedTo = in.target.owner
	}
	c.box.addToLedger(p)

	if p.Provider == ProviderKnot {
		for deposit, ok := c.withNextPayment.next(); ok; deposit, ok = c.withNextPayment.next() {
			deposit()
		}
	}
}

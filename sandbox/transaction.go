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
	ignoresRent  bool // it may leave an account below the rent minimum

	mustFail bool // its first transfer fails, whatever the accounts hold
	onFork   bool // it is going to be dropped, so it stays out of the ledger

	// These are set when it lands.
	order  int // its place among all transactions
	height int64
	err    json.RawMessage // nil if it succeeded

	pruned bool // the node has lost it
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

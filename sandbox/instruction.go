package sandbox

import "encoding/binary"

// An operation is what an instruction does.
type operation int

const (
	opTransfer        operation = iota
	opCreate                    // an associated token account; fails if it exists
	opCreateIfMissing           // the idempotent form
	opClose
	opSetOwner
	opFreeze
	opThaw
	opRequireMemo
	opAllowPlainCredits
)

// An instruction is one step of a transaction.
type instruction struct {
	op     operation
	mint   *mint
	signer *account // the sender, the payer of rent, or the account's authority
	source *account // what a transfer debits
	target *account // what a transfer credits, or what another operation changes
	party  *account // the recipient, the new owner, or who gets a closed account's rent
	units  uint64
	on     bool // what opRequireMemo and opAllowPlainCredits set

	entry *ledgerEntry // set if the transfer is a payment
}

// transfer returns an instruction that moves units of m between two wallets.
func (c *chain) transfer(from, to string, m *mint, units uint64) instruction {
	return instruction{
		op: opTransfer, mint: m, units: units,
		signer: c.account(from), source: c.holding(from, m),
		party: c.account(to), target: c.holding(to, m),
	}
}

// create returns an instruction that creates owner's associated token account, if it is missing.
func (c *chain) create(payer, owner string, m *mint) instruction {
	return instruction{op: opCreateIfMissing, mint: m, signer: c.account(payer), party: c.account(owner), target: c.holding(owner, m)}
}

// An instructionError is an error in the form that the node prints.
type instructionError string

const (
	errInsufficientFunds  instructionError = `{"Custom":1}`
	errOwnerMismatch      instructionError = `{"Custom":4}`
	errAccountFrozen      instructionError = `{"Custom":17}`
	errNoMemo             instructionError = `{"Custom":36}`
	errNonTransferable    instructionError = `{"Custom":37}`
	errNoPlainCredits     instructionError = `{"Custom":49}`
	errMintPaused         instructionError = `{"Custom":67}`
	errMissingAccount     instructionError = `"MissingAccount"`
	errAccountReassigned  instructionError = `{"Custom":0}`
	errAccountExists      instructionError = `"IllegalOwner"`
	errInvalidAccountData instructionError = `"InvalidAccountData"`
)

// run changes the accounts, and returns "" or an error. The caller undoes the
// changes after an error.
func (in instruction) run(epoch int64) instructionError {
	switch in.op {
	case opTransfer:
		if in.mint == native {
			return moveLamports(in.source, in.target, in.units)
		}
		return in.transferTokens(epoch)
	case opCreate, opCreateIfMissing:
		return in.createTokenAccount()
	case opClose:
		in.party.lamports += in.target.lamports
		in.target.state = state{}
	case opSetOwner:
		if in.target.frozen {
			return errAccountFrozen
		}
		in.target.owner = in.party.address
	case opFreeze, opThaw:
		in.target.frozen = in.op == opFreeze
	case opRequireMemo:
		in.target.memoRequired = toggleOf(in.on)
	case opAllowPlainCredits:
		in.target.plainCredits = toggleOf(in.on)
	}
	return ""
}

func moveLamports(from, to *account, lamports uint64) instructionError {
	if from.lamports < lamports {
		return errInsufficientFunds
	}
	from.lamports -= lamports
	to.lamports += lamports
	return ""
}

func (in instruction) transferTokens(epoch int64) instructionError {
	from, to := in.source, in.target
	switch {
	case !from.isTokenAccount() || !to.isTokenAccount():
		return errInvalidAccountData
	case from.frozen || to.frozen:
		return errAccountFrozen
	case from.tokens < in.units:
		return errInsufficientFunds
	case from.owner != in.signer.address:
		return errOwnerMismatch
	case in.mint.refusal() != "":
		return in.mint.refusal()
	case from == to:
		return ""
	case to.memoRequired == switchedOn:
		return errNoMemo
	case to.plainCredits == switchedOff:
		return errNoPlainCredits
	}
	fee := in.mint.feeIn(epoch).on(in.units)
	from.tokens -= in.units
	to.tokens += in.units - fee
	to.withheld += fee
	if in.mint.address == wrappedSOL {
		return moveLamports(from, to, in.units)
	}
	return ""
}

func (in instruction) createTokenAccount() instructionError {
	a := in.target
	switch {
	case !a.isTokenAccount():
	case in.op == opCreate:
		return errAccountExists
	case a.owner != in.party.address:
		return errAccountReassigned
	default:
		return ""
	}
	// The address may hold SOL already, which counts toward the rent.
	rent := rentMinimum(in.mint.accountSize())
	a.mint = in.mint
	a.owner = in.party.address
	a.frozen = in.mint.defaultFrozen == switchedOn
	return moveLamports(in.signer, a, rent-min(rent, a.lamports))
}

// accounts returns the program that runs the instruction, and its arguments.
func (in instruction) accounts(c *chain) (program *account, arguments []*account) {
	program = c.account(in.mint.program)
	if in.mint == native {
		return program, []*account{in.source, in.target}
	}
	token := c.account(in.mint.address)
	switch in.op {
	case opTransfer:
		return program, []*account{in.source, token, in.target, in.signer}
	case opCreate, opCreateIfMissing:
		return c.account(associatedProgram), []*account{in.signer, in.target, in.party, token, c.account(systemProgram), program}
	case opClose:
		return program, []*account{in.target, in.party, in.signer}
	case opSetOwner, opRequireMemo, opAllowPlainCredits:
		return program, []*account{in.target, in.signer}
	}
	return program, []*account{in.target, token, in.signer}
}

// data returns the instruction as its program reads it.
func (in instruction) data() []byte {
	switch in.op {
	case opTransfer:
		if in.mint == native {
			return binary.LittleEndian.AppendUint64([]byte{2, 0, 0, 0}, in.units)
		}
		transferChecked := binary.LittleEndian.AppendUint64([]byte{12}, in.units)
		return append(transferChecked, byte(in.mint.decimals))
	case opCreateIfMissing:
		return []byte{1}
	case opClose:
		return []byte{9}
	case opSetOwner:
		return append([]byte{6, 2, 1}, addressBytes(in.party.address)...)
	case opFreeze:
		return []byte{10}
	case opThaw:
		return []byte{11}
	case opRequireMemo:
		return in.switchData(30, 0)
	case opAllowPlainCredits:
		return in.switchData(27, 11)
	}
	return nil
}

// switchData returns an extension's instruction to turn something on, or the
// one after it, which turns it off.
func (in instruction) switchData(extension, turnOn byte) []byte {
	if in.on {
		return []byte{extension, turnOn}
	}
	return []byte{extension, turnOn + 1}
}

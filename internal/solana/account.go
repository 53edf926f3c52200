package solana

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	"filippo.io/edwards25519"
	"github.com/mr-tron/base58"
)

// The two token programs. Each token belongs to one of them.
const (
	TokenProgram     = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA"
	Token2022Program = "TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb"
)

const (
	associatedTokenProgram = "ATokenGPvbdGVxr1b2hvZbsiqW5xWH25efTNsLJA8knL"
	clockSysvar            = "SysvarC1ock11111111111111111111111111111111"

	// MaxAccounts is how many addresses one call of [Node.Accounts] takes.
	MaxAccounts = 99
	// SignatureFee is the network fee, in lamports, of a transaction with one signer.
	SignatureFee = 5000
)

// A Commitment says how settled the state that is read must be.
type Commitment string

// The commitments. Only finalized state is evidence.
const (
	Finalized Commitment = "finalized"
	Confirmed Commitment = "confirmed" // the newest state that has a list, which may yet be dropped
	Processed Commitment = "processed" // the newest state, which may yet be dropped
)

// A Kind is what an address is used for.
type Kind int

// The kinds of account.
const (
	Unused Kind = iota // nothing exists at the address yet
	Plain              // a wallet, a vault, or anything else that is not listed here
	Program
	Mint
	TokenAccount
)

// An Account is the state of one address.
type Account struct {
	Address  string
	Kind     Kind
	Lamports uint64
	Program  string // the program that owns it
	Size     uint64 // of its data, in bytes

	Decimals   int32      // of a mint, or of a token account's mint
	Extensions Extensions // of a mint or a token account

	// The rest is set only for a token account.
	Mint, Owner string
	Units       uint64
	Frozen      bool
}

type accountReply struct {
	Lamports   *uint64
	Owner      string
	Executable bool
	Space      uint64
	Data       json.RawMessage // an object where the node has a parser, and otherwise an array
}

type parsedData struct {
	Type string
	Info struct {
		Mint, Owner, State string
		Decimals           *uint8
		TokenAmount        struct {
			Amount   string
			Decimals uint8
		}
		Extensions    Extensions
		UnixTimestamp int64
	}
}

func (r *accountReply) parsed() parsedData {
	var data struct{ Parsed parsedData }
	if r != nil {
		_ = json.Unmarshal(r.Data, &data) // The caller checks the fields that it needs.
	}
	return data.Parsed
}

func (r *accountReply) read(address string) (Account, error) {
	if r == nil {
		return Account{Address: address}, nil
	}
	if r.Lamports == nil {
		return Account{}, errIncomplete
	}
	a := Account{Address: address, Kind: Plain, Lamports: *r.Lamports, Program: r.Owner, Size: r.Space}
	if r.Executable {
		a.Kind = Program
	}
	if r.Executable || !isTokenProgram(r.Owner) {
		return a, nil
	}

	data := r.parsed()
	a.Extensions = data.Info.Extensions
	switch {
	case data.Type == "mint" && data.Info.Decimals != nil:
		a.Kind = Mint
		a.Decimals = int32(*data.Info.Decimals)
	case data.Type == "account":
		units, err := strconv.ParseUint(data.Info.TokenAmount.Amount, 10, 64)
		if err != nil || data.Info.Owner == "" {
			return Account{}, errors.New("it has a token account that cannot be read")
		}
		a.Kind = TokenAccount
		a.Decimals = int32(data.Info.TokenAmount.Decimals)
		a.Mint = data.Info.Mint
		a.Owner = data.Info.Owner
		a.Units = units
		a.Frozen = data.Info.State == "frozen"
	case data.Type != "multisig":
		return Account{}, errors.New("it has an account of a token program that the node did not parse")
	}
	return a, nil
}

func isTokenProgram(address string) bool {
	return address == TokenProgram || address == Token2022Program
}

// AssociatedAccount returns the address at which owner receives a token of the given program.
func AssociatedAccount(owner, mint, program string) string {
	decode := func(address string) []byte {
		raw, _ := base58.Decode(address) // Callers pass addresses that were checked.
		return raw
	}
	seeds := slices.Concat(decode(owner), decode(program), decode(mint))
	suffix := append(decode(associatedTokenProgram), "ProgramDerivedAddress"...)
	// The address is the first hash that is not a point on the curve, so that no key can sign for it.
	for bump := byte(255); ; bump-- {
		hash := sha256.Sum256(slices.Concat(seeds, []byte{bump}, suffix))
		if _, err := new(edwards25519.Point).SetBytes(hash[:]); err != nil {
			return base58.Encode(hash[:])
		}
	}
}

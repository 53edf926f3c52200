package solana

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"

	"github.com/mr-tron/base58"
)

// This is the layout of a token account's bytes. Under Token-2022, a type and the extensions may follow.
const (
	mintAt, ownerAt, unitsAt, stateAt = 0, 32, 64, 108
	tokenAccountSize                  = 165

	stateInitialized, stateFrozen = 1, 2
	typeTokenAccount              = 2
)

// readUnparsedToken reads a token account from its bytes, and reports false for anything else. A node does not
// parse one whose mint is closed, and anyone can open such an account for any wallet. Its decimals are not known.
func (r *accountReply) readUnparsedToken(address string) (Account, bool) {
	if r == nil || r.Lamports == nil || !isTokenProgram(r.Owner) {
		return Account{}, false
	}
	var encoded [2]string
	if json.Unmarshal(r.Data, &encoded) != nil || encoded[1] != "base64" {
		return Account{}, false
	}
	data, err := base64.StdEncoding.DecodeString(encoded[0])
	if err != nil || !isTokenAccount(data) {
		return Account{}, false
	}
	return Account{
		Address: address, Kind: TokenAccount, Lamports: *r.Lamports, Program: r.Owner, Size: uint64(len(data)),
		Mint:   base58.Encode(data[mintAt:ownerAt]),
		Owner:  base58.Encode(data[ownerAt:unitsAt]),
		Units:  binary.LittleEndian.Uint64(data[unitsAt:]),
		Frozen: data[stateAt] == stateFrozen,
	}, true
}

func isTokenAccount(data []byte) bool {
	switch {
	case len(data) < tokenAccountSize:
		return false
	case len(data) > tokenAccountSize && data[tokenAccountSize] != typeTokenAccount:
		return false
	}
	return data[stateAt] == stateInitialized || data[stateAt] == stateFrozen
}

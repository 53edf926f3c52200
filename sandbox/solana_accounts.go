package sandbox

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"github.com/shopspring/decimal"
)

const (
	clockSysvar       = "SysvarC1ock11111111111111111111111111111111"
	sysvarOwner       = "Sysvar1111111111111111111111111111111111111"
	nativeLoader      = "NativeLoader1111111111111111111111111111111"
	upgradeableLoader = "BPFLoaderUpgradeab1e11111111111111111111111"
)

var errNotParsed = badParams("the sandbox has only the jsonParsed encoding for accounts")

// accountInfo is an account as the node prints it.
type accountInfo struct {
	Data       any    `json:"data"` // a parsedData, or base64 text with the name of that encoding
	Executable bool   `json:"executable"`
	Lamports   uint64 `json:"lamports"`
	Owner      string `json:"owner"`
	RentEpoch  uint64 `json:"rentEpoch"`
	Space      uint64 `json:"space"`
}

type parsedData struct {
	Parsed struct {
		Info object `json:"info"`
		Type string `json:"type"`
	} `json:"parsed"`
	Program string `json:"program"`
	Space   uint64 `json:"space"`
}

// parserNames has the name under which the node parses each program's accounts.
var parserNames = map[string]string{
	tokenProgram:      "spl-token",
	token2022Program:  "spl-token-2022",
	sysvarOwner:       "sysvar",
	upgradeableLoader: "bpf-upgradeable-loader",
}

func rawAccount(owner string, lamports uint64, data string) *accountInfo {
	return &accountInfo{
		Data:     [2]string{base64.StdEncoding.EncodeToString([]byte(data)), "base64"},
		Lamports: lamports, Owner: owner, RentEpoch: math.MaxUint64, Space: uint64(len(data)),
	}
}

func parsedAccount(owner string, lamports, size uint64, kind string, info object) *accountInfo {
	data := parsedData{Program: parserNames[owner], Space: size}
	data.Parsed.Type = kind
	data.Parsed.Info = info
	return &accountInfo{Data: data, Lamports: lamports, Owner: owner, RentEpoch: math.MaxUint64, Space: size}
}

// accountAt returns the account as it was at height, or nil if it did not exist.
func (v view) accountAt(address string, height int64) *accountInfo {
	if address == clockSysvar {
		return parsedAccount(sysvarOwner, rentMinimum(clockSize), clockSize, "clock", v.clock(height))
	}
	a := v.chain.accounts[address]
	if a == nil {
		return nil
	}
	s := a.stateAt(height)
	var info *accountInfo
	switch {
	case !s.exists():
		return nil
	case s.isTokenAccount() && s.mint.closed: // The parser needs the mint's decimals.
		info = rawAccount(s.mint.program, s.lamports, string(tokenAccountBytes(s)))
	case s.isTokenAccount():
		info = parsedAccount(s.mint.program, s.lamports, a.size(s), "account", tokenAccountInfo(s, v.unixTime(height)))
	case a.defines != nil:
		info = parsedAccount(a.defines.program, s.lamports, a.size(s), "mint", mintInfo(a.defines))
	case a.isPosition:
		info = rawAccount(poolProgram, s.lamports, string(make([]byte, positionSize)))
	case address == systemProgram:
		info = rawAccount(nativeLoader, s.lamports, "system_program")
	case a.program:
		code := object{"programData": programAddress(upgradeableLoader, address)}
		info = parsedAccount(upgradeableLoader, s.lamports, a.size(s), "program", code)
	default:
		info = rawAccount(systemProgram, s.lamports, "")
	}
	info.Executable = a.program
	return info
}

func (v view) clock(height int64) object {
	slot := slotOf(height)
	epoch := epochOf(height)
	return object{
		"slot": slot, "unixTimestamp": v.unixTime(height),
		"epoch": epoch, "leaderScheduleEpoch": epoch + 1, "epochStartTimestamp": v.unixTime(heightAt(epoch * slotsInEpoch)),
	}
}

func tokenAccountInfo(s state, unixTime int64) object {
	info := object{
		"mint": s.mint.address, "owner": s.owner, "state": accountState(s.frozen),
		"isNative": s.mint.address == wrappedSOL, "tokenAmount": shownAmount(s.mint, s.tokens, unixTime),
	}
	if s.mint.address == wrappedSOL {
		info["rentExemptReserve"] = tokenAmount(s.mint, rentMinimum(tokenAccountSize))
	}
	if s.mint.program == token2022Program {
		info["extensions"] = accountExtensions(s)
	}
	return info
}

// shownAmount is tokenAmount, with the amount that wallets show in its two ui fields.
func shownAmount(m *mint, units uint64, unixTime int64) uiAmount {
	a := tokenAmount(m, units)
	if factor := m.shownFactor(unixTime); factor != 1 && units > 0 {
		shown := m.whole(units).Mul(decimal.NewFromFloat(factor)).Truncate(m.decimals)
		a.Float = new(shown.InexactFloat64())
		a.String = shown.String()
	}
	return a
}

// tokenAccountBytes returns the data of a Token-2022 account that is not frozen.
func tokenAccountBytes(s state) []byte {
	const stateOffset, initialized = 108, 1
	const typeAccount, immutableOwner = 2, 7
	data := make([]byte, s.mint.accountSize())
	copy(data, addressBytes(s.mint.address))
	copy(data[32:], addressBytes(s.owner))
	binary.LittleEndian.PutUint64(data[64:], s.tokens)
	data[stateOffset] = initialized
	copy(data[tokenAccountSize:], []byte{typeAccount, immutableOwner})
	return data
}

func mintInfo(m *mint) object {
	info := object{
		"decimals": m.decimals, "supply": strconv.FormatUint(m.supply(), 10), "isInitialized": true,
		"mintAuthority": treasury, "freezeAuthority": treasury,
	}
	if list := mintExtensions(&m.extensions); list != nil {
		info["extensions"] = list
	}
	return info
}

// accountsAt returns several accounts, all as they were at one height.
func (v view) accountsAt(addresses []string, o options, height int64) ([]*accountInfo, *rpcError) {
	if o.Encoding != "jsonParsed" {
		return nil, errNotParsed
	}
	infos := make([]*accountInfo, len(addresses))
	for i, address := range addresses {
		if !v.chain.isAddress(address) {
			return nil, badParams("not an address")
		}
		infos[i] = v.accountAt(address, height)
	}
	return infos, nil
}

func (v view) getAccountInfo(p params) (any, *rpcError) {
	var address string
	o, height, err := v.read(p, &address)
	if err != nil {
		return nil, err
	}
	infos, err := v.accountsAt([]string{address}, o, height)
	if err != nil {
		return nil, err
	}
	return inContext(height, infos[0]), nil
}

func (v view) getMultipleAccounts(p params) (any, *rpcError) {
	var addresses []string
	o, height, err := v.read(p, &addresses)
	if err != nil {
		return nil, err
	}
	if len(addresses) > 100 {
		return nil, &rpcError{Code: -32602, Message: "Too many inputs provided; max 100"}
	}
	infos, err := v.accountsAt(addresses, o, height)
	return inContext(height, infos), err
}

func (v view) getMinimumBalanceForRentExemption(p params) (any, *rpcError) {
	var size uint32
	_, _, err := v.read(p, &size)
	return rentMinimum(uint64(size)), err
}

func (v view) getTokenAccountsByOwner(p params) (any, *rpcError) {
	var owner string
	var filter struct{ Mint, ProgramID string }
	o, height, err := v.read(p, &owner, &filter)
	switch {
	case err != nil:
		return nil, err
	case !v.chain.isAddress(owner):
		return nil, badParams("not an address")
	case o.Encoding != "jsonParsed":
		return nil, errNotParsed
	case (filter.Mint == "") == (filter.ProgramID == ""):
		return nil, badParams("expected either mint or programId")
	case filter.Mint != "" && v.chain.mintAt(filter.Mint) == nil:
		return nil, &rpcError{Code: -32602, Message: "Invalid param: could not find mint"}
	case filter.Mint == "" && filter.ProgramID != tokenProgram && filter.ProgramID != token2022Program:
		return nil, &rpcError{Code: -32602, Message: "Invalid param: unrecognized Token program id"}
	}
	type keyedAccount struct {
		Account *accountInfo `json:"account"`
		Pubkey  string       `json:"pubkey"`
	}
	found := []keyedAccount{}
	for address, a := range v.chain.accounts {
		s := a.stateAt(height)
		if s.owner != owner || s.mint.closed {
			continue
		}
		if s.mint.address == filter.Mint || s.mint.program == filter.ProgramID {
			found = append(found, keyedAccount{v.accountAt(address, height), address})
		}
	}
	slices.SortFunc(found, func(a, b keyedAccount) int { return cmp.Compare(a.Pubkey, b.Pubkey) })
	return inContext(height, found), nil
}

func (v view) getTokenSupply(p params) (any, *rpcError) {
	var address string
	_, height, err := v.read(p, &address)
	if err != nil {
		return nil, err
	}
	m := v.chain.mintAt(address)
	if m == nil {
		return nil, &rpcError{Code: -32602, Message: "Invalid param: could not find account"}
	}
	return inContext(height, tokenAmount(m, m.supply())), nil
}

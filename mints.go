package payonce

import (
	"cmp"
	"strings"

	"github.com/payonce/payonce/internal/solana"
)

const (
	wrappedSOL = "So11111111111111111111111111111111111111112"
	maxSymbol  = 20
)

// listedMints are the symbols that Knot knows by heart. It looks any other up in
// a search, which may find another token of that name. Journals hold the addresses.
var listedMints = map[string]string{
	"USDC":    "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v",
	"USDT":    "Es9vMFrzaCERmJfrF4H2FYD4KCoNkY11McCe8BenwNYB",
	"PYUSD":   "2b1kV6DkPAnxd5ixfnxCpjxmKwqjjaYmCZfHsFu24GXo",
	"USDG":    "2u1tszSeqZ3qBWF3uNGPFc8TzMk2tdiwknnRMWGWjGWH",
	"JUP":     "JUPyiwrYJFskUPiHa7hkeR8VUtAeFoSYbKedZNsDvCN",
	"BONK":    "DezXAZ8z7PnrnRJjz3wXBoRgixCa6xjnB7YaB1pPB263",
	"WIF":     "EKpQGSJtjMFqKZ9KQanSqYXRcF8fBopzLHYxdM65zcjm",
	"POPCAT":  "7GCihgDB8fe6KNjn2MYtkzZcRjQy3t9GHdC8uHYmW2hr",
	"PYTH":    "HZ1JovNiVvGrGNiiYvEozEVgZ58xaU3RKwX8eACQBCt3",
	"JTO":     "jtojtomepa8beP8AuQc6eXt5FriJwfFMwQx2v2f9mCL",
	"TNSR":    "TNSRxcUxoT9xBG3de7PiJyTDYu7kskLqcpddxnEJAS6",
	"W":       "85VBFQZC9TZkfaptBWjvUw7YbZjy52A6mjtPGjstQAmQ",
	"RAY":     "4k3Dyjzvzp8eMZWUXbBCjEvwSkkk59S5iCNLY3QrkX6R",
	"ORCA":    "orcaEKTdK7LKz57vaAYr9QeNsVEPfiu6QeMU1kektZE",
	"MSOL":    "mSoLzYCxHdYgdzU16g5QSh3i5K3z3KZK7ytfqcJm7So",
	"JITOSOL": "J1toso1uCk3RLmjorhTtrVwY9HJ7X8V9yYac6Y7kGCPn",
	"BSOL":    "bSo13r4TkiE4KumL71LsHTPpL2euBYLFx6h9HP3piy1",
	"WBTC":    "3NZ9JMVBmGAqocybic2c7LQCJScmgsAZ6vQqTDzcqmJh",
	"WETH":    "7vfCXTUXx5WJV5JADk17DUJ4ksgau7utNKj4b963voxs",
}

// canonicalMint returns a mint as the journal holds it: solana.Native, an
// address, or else a symbol that is not listed, in upper case.
func canonicalMint(field, typed string) (string, error) {
	typed = trimmed(typed)
	switch {
	case typed == "":
		return solana.Native, nil
	case len(typed) <= maxSymbol && visibleASCII(typed):
		symbol := strings.ToUpper(typed)
		return cmp.Or(listedMints[symbol], symbol), nil
	case solana.IsAddress(typed):
		return typed, nil
	}
	return "", invalidf("%s %s: it is neither a symbol nor a 32-byte base58 address", field, quote(typed))
}

// mint returns a mint as the journal holds it, and as it is sent. Where the
// chain is checked that is its address, since the check must know what to look for.
func (k *knot) mint(field, typed string) (canonical, sent string, err error) {
	canonical, err = canonicalMint(field, typed)
	switch {
	case err != nil, k.home.Mode == modeTrust:
		return canonical, trimmed(typed), err
	case canonical != solana.Native && len(canonical) <= maxSymbol:
		return "", "", invalidf("%s %s: it is not a symbol that Knot lists, and Knot could take it for another token: give the mint's address", field, quote(trimmed(typed)))
	}
	return canonical, canonical, nil
}

func address(field, typed string) (string, error) {
	if typed = trimmed(typed); !solana.IsAddress(typed) {
		return "", invalidf("%s %s: it is not a 32-byte base58 address", field, quote(typed))
	}
	return typed, nil
}

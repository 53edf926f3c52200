package sandbox

import (
	"fmt"
	"math"
	"strings"

	"github.com/shopspring/decimal"
)

// Mint addresses. Every other token that Knot knows by symbol exists too.
const (
	USDC  = "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v" // 6 decimals
	USDT  = "Es9vMFrzaCERmJfrF4H2FYD4KCoNkY11McCe8BenwNYB" // 6 decimals
	PYUSD = "2b1kV6DkPAnxd5ixfnxCpjxmKwqjjaYmCZfHsFu24GXo" // 6 decimals, Token-2022
)

const (
	wrappedSOL = "So11111111111111111111111111111111111111112"

	systemProgram     = "11111111111111111111111111111111"
	tokenProgram      = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA"
	token2022Program  = "TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb"
	associatedProgram = "ATokenGPvbdGVxr1b2hvZbsiqW5xWH25efTNsLJA8knL"
)

type mint struct {
	address, symbol, name string
	decimals              int32
	usd                   float64 // a fixed price
	program               string
	closed                bool // its account no longer exists
	extensions
}

func newMint(address, symbol, name string, decimals int32, usd float64, program string) *mint {
	m := &mint{address: address, symbol: symbol, name: name, decimals: decimals, usd: usd, program: program}
	m.hasFee = program == token2022Program // PYUSD has the extension, set to 0.
	return m
}

// native stands for SOL itself, which has no mint.
var native = newMint("", "SOL", "Solana", 9, 150, systemProgram)

var listedMints = []*mint{
	newMint(USDC, "USDC", "USD Coin", 6, 1, tokenProgram),
	newMint(USDT, "USDT", "Tether USD", 6, 1, tokenProgram),
	newMint(PYUSD, "PYUSD", "PayPal USD", 6, 1, token2022Program),
	newMint("2u1tszSeqZ3qBWF3uNGPFc8TzMk2tdiwknnRMWGWjGWH", "USDG", "Global Dollar", 6, 1, token2022Program),
	newMint(wrappedSOL, "SOL", "Wrapped SOL", 9, 150, tokenProgram),
	newMint("JUPyiwrYJFskUPiHa7hkeR8VUtAeFoSYbKedZNsDvCN", "JUP", "Jupiter", 6, 0.5, tokenProgram),
	newMint("DezXAZ8z7PnrnRJjz3wXBoRgixCa6xjnB7YaB1pPB263", "BONK", "Bonk", 5, 0.00002, tokenProgram),
	newMint("EKpQGSJtjMFqKZ9KQanSqYXRcF8fBopzLHYxdM65zcjm", "WIF", "dogwifhat", 6, 1, tokenProgram),
	newMint("7GCihgDB8fe6KNjn2MYtkzZcRjQy3t9GHdC8uHYmW2hr", "POPCAT", "Popcat", 9, 0.25, tokenProgram),
	newMint("HZ1JovNiVvGrGNiiYvEozEVgZ58xaU3RKwX8eACQBCt3", "PYTH", "Pyth Network", 6, 0.1, tokenProgram),
	newMint("jtojtomepa8beP8AuQc6eXt5FriJwfFMwQx2v2f9mCL", "JTO", "Jito", 9, 2, tokenProgram),
	newMint("TNSRxcUxoT9xBG3de7PiJyTDYu7kskLqcpddxnEJAS6", "TNSR", "Tensor", 9, 0.1, tokenProgram),
	newMint("85VBFQZC9TZkfaptBWjvUw7YbZjy52A6mjtPGjstQAmQ", "W", "Wormhole", 6, 0.1, tokenProgram),
	newMint("4k3Dyjzvzp8eMZWUXbBCjEvwSkkk59S5iCNLY3QrkX6R", "RAY", "Raydium", 6, 2, tokenProgram),
	newMint("orcaEKTdK7LKz57vaAYr9QeNsVEPfiu6QeMU1kektZE", "ORCA", "Orca", 6, 2, tokenProgram),
	newMint("mSoLzYCxHdYgdzU16g5QSh3i5K3z3KZK7ytfqcJm7So", "MSOL", "Marinade staked SOL", 9, 200, tokenProgram),
	newMint("J1toso1uCk3RLmjorhTtrVwY9HJ7X8V9yYac6Y7kGCPn", "JITOSOL", "Jito Staked SOL", 9, 180, tokenProgram),
	newMint("bSo13r4TkiE4KumL71LsHTPpL2euBYLFx6h9HP3piy1", "BSOL", "BlazeStake Staked SOL", 9, 180, tokenProgram),
	newMint("3NZ9JMVBmGAqocybic2c7LQCJScmgsAZ6vQqTDzcqmJh", "WBTC", "Wrapped BTC", 8, 100_000, tokenProgram),
	newMint("7vfCXTUXx5WJV5JADk17DUJ4ksgau7utNKj4b963voxs", "WETH", "Wrapped Ether", 8, 3000, tokenProgram),
}

// findMint returns the token with this address or symbol, or nil.
func (c *chain) findMint(name string) *mint {
	for _, m := range c.mints {
		if m.address == name || strings.EqualFold(m.symbol, name) {
			return m
		}
	}
	return nil
}

// asset returns the asset that a test names: "" for native SOL, a symbol or a
// mint address. A new address becomes a token.
func (c *chain) asset(name string) *mint {
	if name == "" {
		return native
	}
	m := c.findMint(name)
	if m == nil {
		m = c.addUnknownMint(name, tokenProgram)
	}
	return m
}

func (c *chain) addUnknownMint(address, program string) *mint {
	require(isAddress(address), fmt.Sprintf("mint %q is neither a known symbol nor an address", address))
	return c.addMint(c.unusedAccount(address), *newMint(address, "UNKNOWN", "Unknown Token", 6, 1, program))
}

// mintAt returns the token whose mint is at address, or nil.
func (c *chain) mintAt(address string) *mint {
	if a := c.accounts[address]; a != nil {
		return a.defines
	}
	return nil
}

// accountSize returns the size of the token's accounts.
func (m *mint) accountSize() uint64 {
	if m.program == token2022Program {
		return token2022AccountSize
	}
	return tokenAccountSize
}

// supply returns a fixed number of base units, which covers all that accounts hold.
func (m *mint) supply() uint64 {
	total := m.floor(startingTokens)
	for _, units := range reserves {
		total += units
	}
	return total
}

// floor returns base units as Knot computes them, which can be one short.
func (m *mint) floor(amount float64) uint64 {
	return uint64(amount * math.Pow10(int(m.decimals)))
}

// exact returns the base units of an amount that a test gave.
func (m *mint) exact(amount decimal.Decimal) uint64 {
	require(amount.Exponent() > -40 && amount.Exponent() < 40, "amount is out of range")
	units := amount.Shift(m.decimals)
	require(units.IsInteger(), fmt.Sprintf("amount %s has more than %d decimals", amount, m.decimals))
	require(units.Sign() >= 0 && units.BigInt().IsInt64(), fmt.Sprintf("amount %s is negative or too large", amount))
	return units.BigInt().Uint64()
}

func (m *mint) whole(units uint64) decimal.Decimal {
	return decimal.NewFromUint64(units).Shift(-m.decimals)
}

func (m *mint) float(units uint64) float64 { return float64(units) / math.Pow10(int(m.decimals)) }

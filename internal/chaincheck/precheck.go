package chaincheck

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
)

// This file has the checks before a send. They refuse a transfer that is known to lose money, or never to work.

// A Cost is what a transfer takes from the wallet, in whole tokens.
type Cost struct {
	Amount, Fee decimal.Decimal // of the asset; the fee is Knot's
	Network     decimal.Decimal // in SOL: the network fee, and the rent of the recipient's new token account
}

// Rent is the SOL that accounts must keep.
type Rent struct {
	Wallet       decimal.Decimal
	TokenAccount decimal.Decimal // of the transfer's token
}

var (
	networkFee = lamports(solana.SignatureFee)
	// plentyOfSOL is over ten times the highest rent that there has ever been.
	plentyOfSOL = Rent{Wallet: decimal.New(1, -2), TokenAccount: decimal.New(3, -2)}
)

func lamports(n uint64) decimal.Decimal {
	return decimal.NewFromUint64(n).Shift(-solana.NativeDecimals)
}

// RentFor asks the node for the rent that a snapshot's transfer meets. The answers are kept.
func (c *Chain) RentFor(ctx context.Context, s *Snapshot) (rent Rent, err error) {
	minimum := func(size uint64) (decimal.Decimal, error) {
		n, err := c.rents.Get(ctx, strconv.FormatUint(size, 10), func() (uint64, error) { return c.Node.RentMinimum(ctx, size) })
		return lamports(n), NodeError(err)
	}
	if rent.Wallet, err = minimum(0); err != nil || !s.OpensAccount() {
		return rent, err
	}
	rent.TokenAccount, err = minimum(s.tokenAccountSize())
	return rent, err
}

// tokenAccountSize returns the size of the token's accounts, which under Token-2022 depends on the mint.
func (s *Snapshot) tokenAccountSize() uint64 {
	const (
		classic = 165
		largest = 195 // with every extension that a mint can require of its accounts
	)
	switch {
	case s.mint.Program == solana.TokenProgram:
		return classic
	case s.source.Kind != solana.TokenAccount: // The wallet has none to measure yet.
		return largest
	}
	return max(s.source.Size, classic)
}

// OpensAccount reports whether the transfer must create the recipient's token account.
func (s *Snapshot) OpensAccount() bool {
	return s.Transfer.Mint != solana.Native && s.destination.Kind != solana.TokenAccount
}

// Cost returns what the transfer takes from the wallet.
func (s *Snapshot) Cost(rent Rent) Cost {
	t := s.Transfer
	cost := Cost{Amount: t.Amount, Fee: knot.Fee(t.Amount, t.Mint).Truncate(t.Decimals), Network: networkFee}
	if s.OpensAccount() {
		cost.Network = cost.Network.Add(rent.TokenAccount)
	}
	return cost
}

// Funds are what a wallet has for a transfer, in whole tokens. For a transfer of SOL, Token is zero.
type Funds struct{ SOL, Token decimal.Decimal }

// Funds returns what the wallet holds in the snapshot.
func (s *Snapshot) Funds() Funds {
	funds := Funds{SOL: lamports(s.wallet.Lamports)}
	if s.source.Owner == s.Transfer.Wallet {
		funds.Token = decimal.NewFromUint64(s.source.Units).Shift(-s.Transfer.Decimals)
	}
	return funds
}

// CheckAccounts refuses a transfer whose recipient would not get the amount, or whose accounts cannot move it.
func (s *Snapshot) CheckAccounts(rent Rent) error {
	if err := s.checkRecipient(); err != nil {
		return err
	}
	t := s.Transfer
	if t.Mint != solana.Native {
		return cmp.Or(s.checkToken(), s.checkDestination())
	}
	if held := lamports(s.recipient.Lamports); held.Add(t.Amount).LessThan(rent.Wallet) {
		return cause.Invalidf("Amount %s: it would leave the recipient below the rent minimum of %s SOL, which the chain refuses: send at least %s SOL",
			amount.Format(t.Amount), amount.Format(rent.Wallet), amount.Format(rent.Wallet.Sub(held)))
	}
	return nil
}

// checkRecipient refuses an address that is not a wallet. One that does not exist yet passes: it may be a new wallet, or a multisig's vault.
func (s *Snapshot) checkRecipient() error {
	t := s.Transfer
	if err := knot.CheckRecipient(t.To, t.Mint); err != nil {
		return err
	}
	switch s.recipient.Kind {
	case solana.Mint:
		return cause.Invalidf("To %s: it is a token's mint, and money sent there is lost: give the recipient's wallet", t.To)
	case solana.Program:
		return cause.Invalidf("To %s: it is a program, and money sent there is lost: give the recipient's wallet", t.To)
	case solana.TokenAccount:
		return cause.Invalidf("To %s: it is a token account, and money sent there is lost: give the wallet that owns it, %s, if that is the recipient", t.To, s.recipient.Owner)
	}
	return nil
}

// checkToken refuses a token that Knot cannot move, or of which nobody would get the amount that was asked for.
func (s *Snapshot) checkToken() error {
	mint, token := s.Transfer.Mint, s.mint.Extensions
	switch {
	case token.IsNonTransferable():
		return cause.Invalidf("Mint %s: the token is non-transferable: pay in another token", mint)
	case token.HasTransferHook():
		return cause.Invalidf("Mint %s: the token has a transfer hook, which Knot cannot call: pay in another token", mint)
	case token.IsPaused():
		return cause.Invalidf("Mint %s: the token is paused: wait until its issuer resumes it, or pay in another token", mint)
	case s.source.Frozen:
		return cause.Invalidf("Mint %s: the paying wallet's %s account is frozen: ask the token's issuer", mint, knot.SymbolOf(mint))
	case token.BearsInterest():
		return cause.Invalidf("Mint %s: wallets show the token with interest, so the recipient would see another amount: pay in another token", mint)
	}
	if multiplier, ok := token.Multiplier(s.Time); ok {
		return cause.Invalidf("Mint %s: the token has a multiplier of %s, in force or scheduled, so the recipient would see another amount: pay in another token",
			mint, amount.Format(multiplier))
	}
	if fee, ok := token.TransferFee(s.Slot); ok {
		return cause.Invalidf("Mint %s: the token has a transfer fee of %s%%, in force or scheduled, so the recipient would be paid short: pay in another token",
			mint, amount.Format(decimal.New(int64(fee.BasisPoints), -2)))
	}
	return nil
}

// checkDestination refuses a recipient whose token account would not take the transfer, or cannot be created.
func (s *Snapshot) checkDestination() error {
	t, account := s.Transfer, s.destination
	var fault string
	switch {
	case account.Kind == solana.Unused && s.mint.Extensions.FreezesNewAccounts():
		fault = "would be created frozen: ask the token's issuer to open and thaw it"
	case account.Kind == solana.Unused:
		return nil
	case account.Kind != solana.TokenAccount:
		fault = "does not exist yet, and Knot cannot create it because its address holds SOL: ask the recipient to create it"
	case account.Owner != t.To:
		fault = "now has another owner, " + account.Owner + ", who would get the money: ask the recipient for another wallet"
	case account.Frozen:
		fault = "is frozen, and cannot receive: ask the recipient for another wallet"
	case account.Extensions.RequiresMemo():
		fault = "requires a memo, which Knot cannot send: ask the recipient for another wallet"
	case account.Extensions.IsConfidentialOnly():
		fault = "takes only confidential transfers, which Knot cannot make: ask the recipient for another wallet"
	default:
		return nil
	}
	return cause.Invalidf("To %s: its %s account %s", t.To, knot.SymbolOf(t.Mint), fault)
}

// CheckFunds refuses a transfer that funds do not cover in full, and returns the amount to send to Knot.
func (s *Snapshot) CheckFunds(funds Funds, rent Rent) (send string, err error) {
	t := s.Transfer
	cost := s.Cost(rent)
	held := funds.Token
	solLeft := funds.SOL.Sub(cost.Network)
	if t.Mint == solana.Native {
		held = funds.SOL
		solLeft = solLeft.Sub(cost.Amount).Sub(cost.Fee)
	}

	// With too little for its fee, Knot would take the fee out of the amount.
	switch send = knot.AmountWithFeeOnTop(t.Amount, t.Mint, t.Decimals, held); {
	case send == "":
		return "", InsufficientFunds("the wallet has %s %s, and this transfer needs %s with Knot's fee",
			amount.Format(held), knot.SymbolOf(t.Mint), amount.FormatCents(knot.LeastBalance(t.Amount, t.Mint, t.Decimals)))
	case solLeft.IsZero() || solLeft.GreaterThanOrEqual(rent.Wallet):
		return send, nil
	case t.Mint == solana.Native:
		return "", cause.Invalidf("Amount %s: it would leave the wallet %s SOL, below the rent minimum of %s, which the chain refuses: add SOL, or send less",
			amount.Format(t.Amount), amount.Format(solLeft), amount.Format(rent.Wallet))
	}
	return "", InsufficientFunds("the wallet has %s SOL, and this transfer needs %s for the network fee and rent",
		amount.Format(funds.SOL), amount.Format(cost.Network.Add(rent.Wallet)))
}

// InsufficientFunds returns a refusal that is like Knot's own for too few funds.
func InsufficientFunds(format string, args ...any) error {
	return &cause.Refusal{Code: "INSUFFICIENT_FUNDS", Message: fmt.Sprintf(format, args...) + ": add funds"}
}

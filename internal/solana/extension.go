package solana

import (
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/amount"
)

// slotsInEpoch is the same on mainnet and on devnet.
const slotsInEpoch = 432_000

// Extensions are what Token-2022 has added to a mint or a token account. Those that do not affect a transfer are ignored.
type Extensions []extension

// An extension has the fields of every kind that matters. Only those of its own kind are set.
type extension struct {
	Name  string `json:"extension"`
	State struct {
		OlderTransferFee, NewerTransferFee TransferFee

		Multiplier, NewMultiplier       amount.Number
		NewMultiplierEffectiveTimestamp int64

		CurrentRate, PreUpdateAverageRate int

		Paused                       bool
		ProgramID                    string
		AccountState                 string
		RequireIncomingTransferMemos bool
		AllowNonConfidentialCredits  bool
	}
}

// find returns the named extension. If there is none, its state is zero.
func (list Extensions) find(name string) (extension, bool) {
	for _, e := range list {
		if e.Name == name {
			return e, true
		}
	}
	return extension{}, false
}

// A TransferFee is what a token withholds from the recipient of each transfer, from an epoch on.
type TransferFee struct {
	Epoch       uint64
	BasisPoints uint16 `json:"transferFeeBasisPoints"`
	Maximum     uint64 `json:"maximumFee"` // in base units
}

// withholds reports whether the fee takes anything. It is rounded up, so it then takes from every amount.
func (f TransferFee) withholds() bool { return f.BasisPoints > 0 && f.Maximum > 0 }

// TransferFee returns a mint's fee that withholds anything, and is in force in the slot or is scheduled.
func (list Extensions) TransferFee(slot uint64) (TransferFee, bool) {
	e, _ := list.find("transferFeeConfig")
	older, newer := e.State.OlderTransferFee, e.State.NewerTransferFee
	if slot/slotsInEpoch < newer.Epoch && older.withholds() {
		return older, true
	}
	return newer, newer.withholds()
}

// Multiplier returns a factor other than 1 by which wallets multiply a mint's amounts, at the chain's time or later.
func (list Extensions) Multiplier(now time.Time) (decimal.Decimal, bool) {
	e, ok := list.find("scaledUiAmountConfig")
	if !ok {
		return decimal.Decimal{}, false
	}
	one := decimal.NewFromInt(1)
	older, newer := e.State.Multiplier.Decimal(), e.State.NewMultiplier.Decimal()
	if now.Unix() < e.State.NewMultiplierEffectiveTimestamp && !older.Equal(one) {
		return older, true
	}
	return newer, !newer.Equal(one)
}

// BearsInterest reports whether wallets add interest to a mint's amounts. What has accrued stays when the rate falls to zero.
func (list Extensions) BearsInterest() bool {
	e, _ := list.find("interestBearingConfig")
	return e.State.CurrentRate != 0 || e.State.PreUpdateAverageRate != 0
}

// IsPaused reports whether a mint's issuer has stopped all transfers.
func (list Extensions) IsPaused() bool {
	e, _ := list.find("pausableConfig")
	return e.State.Paused
}

// IsNonTransferable reports whether a mint allows no transfer at all.
func (list Extensions) IsNonTransferable() bool {
	_, ok := list.find("nonTransferable")
	return ok
}

// HasTransferHook reports whether each transfer of a mint must call another program.
func (list Extensions) HasTransferHook() bool {
	e, _ := list.find("transferHook")
	return e.State.ProgramID != ""
}

// FreezesNewAccounts reports whether a mint's token accounts are created frozen.
func (list Extensions) FreezesNewAccounts() bool {
	e, _ := list.find("defaultAccountState")
	return e.State.AccountState == "frozen"
}

// RequiresMemo reports whether a token account refuses a transfer that has no memo.
func (list Extensions) RequiresMemo() bool {
	e, _ := list.find("memoTransfer")
	return e.State.RequireIncomingTransferMemos
}

// IsConfidentialOnly reports whether a token account refuses a transfer that is not confidential.
func (list Extensions) IsConfidentialOnly() bool {
	e, ok := list.find("confidentialTransferAccount")
	return ok && !e.State.AllowNonConfidentialCredits
}

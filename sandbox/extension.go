package sandbox

import (
	"math"
	"strconv"
	"time"
)

// This file has the extensions of Token-2022: what they do, and how the node prints them.

// A toggle is an extension that can be present and still be off.
type toggle int8

const (
	absent toggle = iota
	switchedOff
	switchedOn
)

func toggleOf(on bool) toggle {
	if on {
		return switchedOn
	}
	return switchedOff
}

// extensions are those of a mint. They are the same at every slot.
type extensions struct {
	hasFee             bool
	olderFee, newerFee transferFee
	paused             toggle
	nonTransferable    bool
	hook               toggle
	hookProgram        string
	defaultFrozen      toggle
	scale              *scale
	interest           *interest
	unparseable        bool
}

// A transferFee is what a Token-2022 mint withholds from each transfer's recipient.
type transferFee struct {
	Epoch       int64  `json:"epoch"`
	Maximum     uint64 `json:"maximumFee"`
	BasisPoints uint64 `json:"transferFeeBasisPoints"`
}

// on returns the fee on a transfer of units.
func (f transferFee) on(units uint64) uint64 {
	// The amount is split so that the product cannot overflow.
	whole, rest := units/10_000, units%10_000
	return min(whole*f.BasisPoints+(rest*f.BasisPoints+9_999)/10_000, f.Maximum)
}

// grossUp returns how much must be sent for exactly net to arrive.
func (f transferFee) grossUp(net uint64) uint64 {
	low, high := uint64(0), f.Maximum
	for low < high {
		if fee := low + (high-low)/2; f.on(net+fee) <= fee {
			high = fee
		} else {
			low = fee + 1
		}
	}
	return net + low
}

// feeIn returns the transfer fee that is in force in an epoch.
func (e *extensions) feeIn(epoch int64) transferFee {
	if epoch >= e.newerFee.Epoch {
		return e.newerFee
	}
	return e.olderFee
}

// refusal returns the error with which every transfer of the token fails, or "".
func (e *extensions) refusal() instructionError {
	switch {
	case e.paused == switchedOn:
		return errMintPaused
	case e.nonTransferable:
		return errNonTransferable
	case e.hook == switchedOn:
		return errMissingAccount // No sender here adds the hook's accounts.
	}
	return ""
}

// A scale is the multiplier with which wallets show a token's amounts.
type scale struct {
	multiplier, newMultiplier float64
	newFrom                   int64 // Unix seconds
}

func (s *scale) at(unixTime int64) float64 {
	if unixTime >= s.newFrom {
		return s.newMultiplier
	}
	return s.multiplier
}

// interest makes the amounts that wallets show grow. It compounds continuously.
type interest struct {
	averageRate, rate  int   // basis points a year, before and after updatedAt
	startAt, updatedAt int64 // Unix seconds
}

// rateSeconds returns the sum of the rate over every second up to unixTime.
func (i *interest) rateSeconds(unixTime int64) int64 {
	return int64(i.averageRate)*(i.updatedAt-i.startAt) + int64(i.rate)*(unixTime-i.updatedAt)
}

// shownFactor returns what wallets multiply the token's raw amounts by.
func (e *extensions) shownFactor(unixTime int64) float64 {
	const year = 365.24 * 24 * float64(time.Hour/time.Second)
	switch {
	case e.scale != nil:
		return e.scale.at(unixTime)
	case e.interest != nil:
		return math.Exp(float64(e.interest.rateSeconds(unixTime)) / 10_000 / year)
	}
	return 1
}

// An extensionList is the field "extensions" of a parsed mint or token account.
type extensionList []extensionInfo

type extensionInfo struct {
	Extension string `json:"extension"`
	State     object `json:"state,omitempty"`
}

func (l *extensionList) add(name string, state object) { *l = append(*l, extensionInfo{name, state}) }

func mintExtensions(e *extensions) (list extensionList) {
	if e.unparseable {
		list.add("unparseableExtension", nil)
	}
	if e.hasFee {
		list.add("transferFeeConfig", object{
			"newerTransferFee": e.newerFee, "olderTransferFee": e.olderFee, "withheldAmount": 0,
			"transferFeeConfigAuthority": treasury, "withdrawWithheldAuthority": treasury,
		})
	}
	if e.paused != absent {
		list.add("pausableConfig", object{"authority": treasury, "paused": e.paused == switchedOn})
	}
	if e.nonTransferable {
		list.add("nonTransferable", nil)
	}
	if e.hook != absent {
		state := object{"authority": treasury, "programId": nil}
		if e.hook == switchedOn {
			state["programId"] = e.hookProgram
		}
		list.add("transferHook", state)
	}
	if e.defaultFrozen != absent {
		list.add("defaultAccountState", object{"accountState": accountState(e.defaultFrozen == switchedOn)})
	}
	if s := e.scale; s != nil {
		list.add("scaledUiAmountConfig", object{
			"authority":                       treasury,
			"multiplier":                      strconv.FormatFloat(s.multiplier, 'f', -1, 64),
			"newMultiplier":                   strconv.FormatFloat(s.newMultiplier, 'f', -1, 64),
			"newMultiplierEffectiveTimestamp": s.newFrom,
		})
	}
	if i := e.interest; i != nil {
		list.add("interestBearingConfig", object{
			"rateAuthority": treasury, "currentRate": i.rate, "preUpdateAverageRate": i.averageRate,
			"initializationTimestamp": i.startAt, "lastUpdateTimestamp": i.updatedAt,
		})
	}
	return list
}

func accountExtensions(s state) (list extensionList) {
	list.add("immutableOwner", nil)
	if s.mint.hasFee {
		list.add("transferFeeAmount", object{"withheldAmount": s.withheld})
	}
	if s.memoRequired != absent {
		list.add("memoTransfer", object{"requireIncomingTransferMemos": s.memoRequired == switchedOn})
	}
	if s.plainCredits != absent {
		list.add("confidentialTransferAccount", object{
			"approved": true, "allowConfidentialCredits": true, "allowNonConfidentialCredits": s.plainCredits == switchedOn,
		})
	}
	return list
}

func accountState(frozen bool) string {
	if frozen {
		return "frozen"
	}
	return "initialized"
}

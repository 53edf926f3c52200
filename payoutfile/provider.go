package payoutfile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/payonce/payonce/internal/finrock"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/text"
)

// rules say what a provider's assets and addresses are. An asset argument is
// one that parseAsset has returned, or "" if the row's asset is not known.
//
// Records are derived from the spellings that the parse methods return, so those never change.
type rules interface {
	parseAsset(typed string) (string, error)
	parseRecipient(typed, asset string) (string, error)
	// nameOf returns an asset as people call it.
	nameOf(asset string) string
	// networkOf returns nil if the asset's network is not known.
	networkOf(asset string) *network
	decimalsOf(asset string) (decimals int32, known bool)
}

type knotRules struct{}

func (knotRules) parseAsset(typed string) (string, error) {
	// A symbol that Knot does not list would give one token two spellings, and so two records.
	mint, err := knot.CanonicalMint("Mint", typed)
	if err != nil || knot.IsUnlisted(mint) {
		return "", fmt.Errorf("the asset %s is not one that Knot lists: write a symbol such as USDC or SOL, or the address of the token's mint", text.Quote(typed))
	}
	return mint, nil
}

// isListedSymbol reports whether Knot knows s as a symbol.
func isListedSymbol(s string) bool {
	mint, err := knot.CanonicalMint("Mint", s)
	return err == nil && !knot.IsUnlisted(mint)
}

func (knotRules) parseRecipient(typed, asset string) (string, error) {
	if err := solanaNetwork.check(typed); err != nil {
		return "", err
	}
	if err := knot.CheckRecipient(typed, asset); err != nil {
		return "", reword("the recipient "+typed, err)
	}
	// These addresses have no checksum. One that has lost its letter case is often still valid, and is nobody's.
	if !hasBothCases(typed) {
		return "", fmt.Errorf("the recipient %s has letters of only one case, so its case was probably changed, which makes it another address: copy it again", typed)
	}
	return typed, nil
}

func (knotRules) nameOf(asset string) string { return knot.SymbolOf(asset) }

func (knotRules) networkOf(string) *network { return solanaNetwork }

func (knotRules) decimalsOf(asset string) (int32, bool) { return knot.Decimals(asset) }

type finrockRules struct{ noTagNeeded bool }

// finrockAsset matches a name such as BTC or USDT_ETH. Finrock publishes no list of them.
var finrockAsset = regexp.MustCompile(`^\d*[A-Z][A-Z\d]*([_.:-][A-Z\d]+)*$`)

func (finrockRules) parseAsset(typed string) (string, error) {
	name := strings.ToUpper(typed)
	if !text.IsName(typed) || !finrockAsset.MatchString(name) || holdsAddress(typed) {
		return "", fmt.Errorf("the asset %s is not a name that Finrock uses: write one such as BTC, or USDT_ETH for a token on a network", text.Quote(typed))
	}
	return name, nil
}

func (f finrockRules) parseRecipient(typed, asset string) (string, error) {
	on := f.networkOf(asset)
	if on == nil {
		on = unknownNetwork
	}
	if err := on.check(typed); err != nil {
		return "", err
	}
	if on == solanaNetwork {
		return knotRules{}.parseRecipient(typed, "")
	}
	// The checksum of an EVM address is in its letter case, so it is checked as typed.
	err := finrock.CheckDestination(asset, typed, f.noTagNeeded)
	if err == nil {
		return canonicalAddress(typed), nil
	}
	if lacksOnlyTag := finrock.CheckDestination(asset, typed, true) == nil; lacksOnlyTag {
		return "", fmt.Errorf("exchanges credit %s only with a tag or memo, which Finrock cannot send: "+
			"use --no-tag-needed once every recipient has confirmed that their address needs none", asset)
	}
	return "", reword("the recipient "+typed, err)
}

func (finrockRules) nameOf(asset string) string { return asset }

// networkOf goes by the last part of the name: a coin is named by its network, and a token ends with it.
func (finrockRules) networkOf(asset string) *network {
	return networks[asset[strings.LastIndex(asset, "_")+1:]]
}

func (f finrockRules) decimalsOf(asset string) (int32, bool) {
	on := f.networkOf(asset)
	symbol, _, isToken := strings.Cut(asset, "_")
	switch {
	case on == nil:
		return 0, false
	case !isToken:
		return on.coinDecimals, true
	case slices.Contains([]string{"USDT", "USDC"}, symbol):
		return on.dollarDecimals, on.dollarDecimals > 0
	}
	return 0, false
}

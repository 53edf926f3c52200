package payoutfile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/payonce/payonce/internal/finrock"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/text"
)

// A network is a blockchain whose addresses can be told from others.
type network struct {
	name      string
	isAddress func(string) bool
	// coinDecimals are those of its own coin. dollarDecimals are those of USDT and USDC on it, or 0 if they are not known.
	coinDecimals, dollarDecimals int32
}

var (
	solanaNetwork  = &network{"Solana", solana.IsAddress, solana.NativeDecimals, 6}
	unknownNetwork = &network{isAddress: isAnyAddress}
)

// networks are by the words that name them, in an asset or in a network's column.
var networks = byWord(map[string]*network{
	"SOL SOLANA SPL":     solanaNetwork,
	"ETH ETHEREUM ERC20": {"Ethereum", finrock.IsEVMAddress, 18, 6},
	"BSC BEP20":          {"BNB Smart Chain", finrock.IsEVMAddress, 18, 18},
	"POL POLYGON MATIC":  {"Polygon", finrock.IsEVMAddress, 18, 6},
	"ARB ARBITRUM":       {"Arbitrum", finrock.IsEVMAddress, 18, 6},
	"OP OPTIMISM":        {"Optimism", finrock.IsEVMAddress, 18, 6},
	"BASE":               {"Base", finrock.IsEVMAddress, 18, 6},
	"AVAX AVAXC":         {"Avalanche's C-Chain", finrock.IsEVMAddress, 18, 6},
	"TRX TRON TRC20":     {"Tron", checksummed("", 0x41), 6, 6},
	"BTC BITCOIN":        {"Bitcoin", checksummed("bc", 0x00, 0x05), 8, 0},
	"LTC LITECOIN":       {"Litecoin", checksummed("ltc", 0x30, 0x32, 0x05), 8, 0},
	"DOGE DOGECOIN":      {"Dogecoin", checksummed("", 0x1e, 0x16), 8, 0},
	"ATOM COSMOS":        {"Cosmos", checksummed("cosmos"), 6, 0},
	"XRP XRPL RIPPLE":    {"the XRP Ledger", regexp.MustCompile(`^(r\w{24,34}|X\w{46})$`).MatchString, 6, 0},
	"XLM STELLAR":        {"Stellar", regexp.MustCompile(`^([GC][A-Z2-7]{55}|M[A-Z2-7]{68})$`).MatchString, 7, 0},
	"TON TONCOIN":        {"TON", regexp.MustCompile(`^([EU][\w+/-]{47}|0:[[:xdigit:]]{64})$`).MatchString, 9, 6},
	"HBAR HEDERA":        {"Hedera", regexp.MustCompile(`^(0\.0\.\d+(-[a-z]{5})?|0x[[:xdigit:]]{40})$`).MatchString, 8, 0},
	"NEAR":               {"NEAR", regexp.MustCompile(`^(([a-z\d]+[_.-])*[a-z\d]+\.(near|tg)|[\da-f]{64}|0x[[:xdigit:]]{40})$`).MatchString, 18, 6},
})

func byWord(byWords map[string]*network) map[string]*network {
	index := map[string]*network{}
	for list, n := range byWords {
		for word := range strings.FieldsSeq(list) {
			index[word] = n
		}
	}
	return index
}

var (
	// otherNames name a network in a column, but not in an asset.
	otherNames = map[string]string{"BNB": "BSC", "BINANCE": "BSC", "AVALANCHE": "AVAX"}
	// fillers are the words of a network's name that do not make it another network, as "Classic" or "Devnet" do.
	fillers = strings.Fields(`THE S MAINNET MAIN BETA NETWORK CHAIN BLOCKCHAIN LEDGER SMART ONE POS C`)
	// standards joins the two words of a name such as "ERC-20".
	standards = strings.NewReplacer("-20", "20", " 20", "20")
)

// networkWords returns the words of a cell that say which network it names. "TRX:USDT" has one, for the symbol USDT.
func networkWords(cell, symbol string) []string {
	all := words(standards.Replace(strings.ToUpper(cell)))
	all = slices.DeleteFunc(all, func(word string) bool { return slices.Contains(fillers, word) })
	others := slices.DeleteFunc(slices.Clone(all), func(word string) bool { return word == symbol })
	if len(others) == 0 {
		return all
	}
	return others
}

// networkIn returns the network that a column's name mentions, or nil.
func networkIn(name string) *network {
	var last *network // In "ETH wallet (Arbitrum)", the first word is the coin.
	for _, word := range networkWords(name, "") {
		last = cmp.Or(networks[cmp.Or(otherNames[word], word)], last)
	}
	return last
}

// checkNetwork returns the end of a sentence about a cell, unless the cell names the network on which asset is paid.
func (r *reader) checkNetwork(cell, asset string) error {
	if asset == "" {
		return nil
	}
	parts := strings.Split(r.rules.nameOf(asset), "_")
	named := networkWords(cell, parts[0])
	paidOn := r.rules.networkOf(asset)
	if paidOn == nil {
		if slices.Equal(named, parts[len(parts)-1:]) {
			return nil
		}
		return fmt.Errorf("but the asset %s does not name that network: write the asset as Finrock names it there, such as USDT_TRX, or delete the column if it is that name already", asset)
	}
	isKnown := len(named) > 0
	for _, word := range named {
		n := networks[cmp.Or(otherNames[word], word)]
		if n != nil && n != paidOn {
			return fmt.Errorf("but the asset would be paid on %s: correct the asset or the network, or pay this row another way", paidOn.name)
		}
		isKnown = isKnown && n != nil
	}
	if !isKnown {
		return fmt.Errorf("a network that payonce does not know, and the asset would be paid on %s: write that if it is meant, and otherwise pay this row another way", paidOn.name)
	}
	return nil
}

// check returns an error unless typed is an address on the network.
func (n *network) check(typed string) error {
	if n.isAddress(typed) {
		return nil
	}
	problem := fmt.Sprintf("the recipient %s is not an address", text.Quote(typed))
	if n != unknownNetwork {
		problem += " on " + n.name
	}
	if !isAddressLike(typed) {
		return fmt.Errorf("%s: write the wallet's address, %s", problem, notAPayment)
	}
	return fmt.Errorf("%s: check that it is whole, has no typo, and is for this asset's network", problem)
}

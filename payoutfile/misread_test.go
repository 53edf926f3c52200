package payoutfile_test

import (
	"strings"
	"testing"
)

// A misread is a file that has a second reading, with the line and the words of its refusal.
type misread struct {
	file    string
	option  option
	line    int
	phrases string // separated by |
}

func wantRefused(t *testing.T, cases map[string]misread) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { wantProblem(t, c.file, c.option, c.line, strings.Split(c.phrases, "|")...) })
	}
}

func TestEmptyCellsDoNotHideALongRow(t *testing.T) {
	t.Parallel()
	wantRefused(t, map[string]misread{
		"the amount is split":       {"to,amount,note\nALICE,1,234.50,", nil, 2, `"1,234.50"`},
		"its column is listed":      {"to,amount,note\nALICE,1,234.50,", columns("to,amount,-"), 2, `"1,234.50"`},
		"with no header":            {"BOB,5\nALICE,1,234.50", columns("to,amount,-"), 2, `"1,234.50"`},
		"a list beyond the header":  {"to,amount\nALICE,1,234.50", columns("to,amount,-"), 2, `"1,234.50"`},
		"an earlier number":         {"to,rate,amount,note\nALICE,1,234.50,900.25,", nil, 2, "5 cells|header has 4"},
		"an earlier text":           {"to,name,hours,amount,note\nALICE,Li, A,7.5,900.25,", nil, 2, "6 cells|header has 5"},
		"semicolons":                {"to;name;hours;amount;note\nALICE;Li; A;7;900;", nil, 2, "6 cells|header has 5"},
		"a padded header":           {"to,rate,amount,,\nALICE,1,234.50,900.25,", nil, 2, "4 cells|header has 3"},
		"a padded header, and list": {"to,amount,,\nALICE,1,234.50,", columns("to,amount,-,-"), 2, `"1,234.50"`},
		"a padded header's row":     {"to,rate,amount,note,,\nALICE,1,234.50,900.25,", nil, 2, "5 cells|header has 4"},
	})
	for _, padded := range []string{"to,amount,id,,\nALICE,5.5,7,,", "to,amount,,\nALICE,5.5,,late", "to,amount,note\nALICE,5.5,late,"} {
		wantSamePayments(t, mustRead(t, padded), mustRead(t, "ALICE,5.5"))
	}
}

func TestANetworkColumnMustNameTheAssetsNetwork(t *testing.T) {
	t.Parallel()
	const header = "to,amount,network\n"
	wantRefused(t, map[string]misread{
		"not known":          {header + "EVM,5,zkSync", finrock("USDT_ETH"), 2, `"zkSync"|does not know|Ethereum`},
		"not known, on Knot": {header + "ALICE,5,Eclipse", nil, 2, `"Eclipse"|Solana`},
		"a fork":             {header + "EVM,5,Ethereum Classic", finrock("ETH"), 2, "does not know"},
		"a test network":     {header + "ALICE,5,Solana Devnet", nil, 2, "does not know"},
		"two networks":       {header + "EVM,5,ETH (Arbitrum)", finrock("ETH"), 2, "would be paid on Ethereum"},
		"an asset with none": {header + "EVM,5,Polygon", finrock("USDT"), 2, "USDT does not name that network"},
		"another name":       {"to,amount,Payout chain\nEVM,5,Polygon", finrock("USDT_ETH"), 2, "would be paid on Ethereum"},
		"under a dash":       {header + "ALICE,5,Polygon", columns("to,amount,-"), 2, "would be paid on Solana"},
	})
	for cell, asset := range map[string]string{
		"Ethereum Mainnet (ERC-20)": "USDT_ETH", "ETH:USDT": "USDT_ETH", "ETH": "ETH", "ETH (Arbitrum One)": "ETH_ARB",
		"BNB Smart Chain (BEP20)": "USDT_BSC", "Avalanche C-Chain": "AVAX", "NewChain": "USDT_NEWCHAIN",
	} {
		mustRead(t, header+"EVM,5,"+cell, finrock(asset))
	}
}

func TestRivalColumnsAreRefused(t *testing.T) {
	t.Parallel()
	wantRefused(t, map[string]misread{
		"amount in dollars": {"to;Amount;Amount USD\nALICE;5;750", nil, 2, `"Amount"|"Amount USD"|--columns`},
		"amount to pay":     {"to;Amount;Amount to pay\nALICE;5;4", nil, 1, `"Amount to pay"|--columns`},
		"net":               {"to;Amount;Net pay\nALICE;5;5\nBOB;5;4", nil, 3, `"Net pay"`},
		"tokens":            {"to;Value;USDC\nALICE;5;4", nil, 2, `"USDC"`},
		"token":             {"to;amount;Currency;Token\nALICE;5;USDC;SOL", asset(""), 1, `"Token"|--columns`},
		"payout token":      {"to;amount;Currency;Payout token\nALICE;5;USDC;Sol", asset(""), 2, `"Currency"|"Payout token"`},
		"invoice currency":  {"to;amount;Token;Invoiced in\nALICE;5;USDC;EUR", asset(""), 2, `"EUR"`},
		"a listed unit":     {"a;b;Amount (lamports)\nBOB;ALICE;5000", columns("-,to,amount"), 1, "lamports|whole tokens"},
	})
	for _, plain := range []string{"to;Amount;Amount USD\nALICE;5;5.00", "to;Amount;Fee amount;Total hours;Fee currency\nALICE;5;1;8;SOL"} {
		wantSamePayments(t, mustRead(t, plain), mustRead(t, "ALICE,5"))
	}
	for _, list := range []string{"to,amount", "to,amount,-,-"} {
		const rivals = "to;Amount;Net pay\nALICE;5;4"
		wantPayableReport(t, mustRead(t, rivals, columns(list)), options(columns(list)))
	}
}

// Following such advice would pay another amount or asset, or on another network.
func TestNoRefusalAdvisesAWrongReading(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		file   string
		option option
		advice string
	}{
		{"Name,to,Amount,Net amount\nA,ALICE,5,4", nil, "--columns=-,to,amount"},
		{"to,amount\nBOB,5\nALICE,1,234.50", nil, "--columns"},
		{"BOB,5\nALICE,1,234.50", columns("to,amount"), "--columns"},
		{"to,amount,currency\nALICE,5,EUR", asset(""), "--columns"},
		{"token,to,amount\nEVM,EVM,5\nTRON,EVM,6", finrock("BAL_ETH"), "--columns"},
		{"to,Amount (EUR)\nALICE,5", nil, "--columns"},
		{"to,amount,network\nEVM,5,Polygon", finrock("USDT_ETH"), "--columns"},
	} {
		if _, err := read(c.file, c.option); err == nil || strings.Contains(err.Error(), c.advice) {
			t.Errorf("%q: %v", c.file, err)
		}
	}
}

func TestAFileNamesTheColumnsThatWereRead(t *testing.T) {
	t.Parallel()
	got := mustRead(t, "Name,Wallet,Amount,Net,Memo\nA,ALICE,5.5,4.5,hi", columns("-,to,-,amount,-")).DescribeColumns()
	const want = `The recipient is from column 2 ("Wallet"), the amount from column 4 ("Net"), and the asset from --asset. ` +
		`Not used: column 3 ("Amount"), column 5 ("Memo").`
	if got != want {
		t.Errorf("got %s", got)
	}
}

func TestANetworkInTheRecipientsNameMustBeTheAssets(t *testing.T) {
	for _, name := range []string{"Wallet (BEP20)", "Polygon wallet", "ETH address (Arbitrum)"} {
		wantProblem(t, name+",Amount\nEVM,5", finrock("USDT_ETH"), 1, name, "would be paid on Ethereum")
	}
	plain := mustRead(t, "Wallet,Amount\nEVM,5", finrock("USDT_ETH"))
	for _, content := range []string{"Wallet (ERC-20),Amount\nEVM,5", "Wallet,Amount,Payment reference,Pay period\nEVM,5,20417,202705"} {
		wantSamePayments(t, mustRead(t, content, finrock("USDT_ETH")), plain)
	}
}

package payoutfile_test

import "testing"

func TestAmountsWithOneMeaning(t *testing.T) {
	t.Parallel()
	for typed, want := range map[string]string{
		"25": "25", "025": "25", "25.50": "25.5", "25,50": "25.5", ".1": "0.1", "0,125": "0.125", "0.125": "0.125",
		"1,234.56": "1234.56", "1.234,56": "1234.56", "1 234,56": "1234.56", "1\u00a0234.56": "1234.56",
		"1'234.56": "1234.56", "1’234": "1234", "1 000": "1000", "1,000,000": "1000000", "1.000.000": "1000000",
		"1234,567": "1234.567", "1234.567": "1234.567", "1,000.000": "1000", "1,1250": "1.125", "'1.1250": "1.125",
		"1.500000000": "1.5", "0.000001": "0.000001",
	} {
		if got := mustRead(t, "to;amount\nALICE;"+typed).Rows[0].Amount.String(); got != want {
			t.Errorf("%s is %s, want %s", typed, got, want)
		}
	}
}

func TestAmountsThatAreRefused(t *testing.T) {
	t.Parallel()
	for phrase, list := range map[string][]string{
		"write 1000 or 1":      {"1,000", "1.000", "'1.000"},
		"write 25500 or 25.5":  {"25.500"},
		"write 1125 or 1,1250": {"1,125"},
		"scientific":           {"1e3", "1.25E+03", "5,0E-08"},
		"currency":             {"$25", "25 €", "US$ 1,200.50", "25 USDC", "EUR 25"},
		"negative":             {"-5", "(5.00)", "5-", "−5"},
		"zero":                 {"0", "0.00", "0,000"},
		"empty":                {""},
		"6 decimals of USDC":   {"0.0000001"},
		"18 digits":            {"1234567890123456789"},
		"not a number":         {"n/a", "#REF!", "5k", "1,23,4", "1.234.56", "1,234,56", "12 34", "1,234 567", "0x10", "1_000", "５", "25.", ",5", "5%", "=2+3", "25-May"},
	} {
		for _, typed := range list {
			t.Run(typed, func(t *testing.T) { wantProblem(t, "to;amount\nALICE;"+typed, nil, 2, phrase) })
		}
	}
}

func TestOtherAmountsExplainAPoint(t *testing.T) {
	t.Parallel()
	for _, other := range []string{"3.5", "3.00", "0.125", "1,234.56"} {
		if got := mustRead(t, "ALICE;25.500\nBOB;"+other).Rows[0].Amount.String(); got != "25.5" {
			t.Errorf("beside %s, 25.500 is %s", other, got)
		}
	}
	for _, rest := range []string{"3", "1,000,000", "3,5", "3.5\nBOB;4,5", "3.5\nBOB;1.000.000"} {
		wantProblem(t, "ALICE;25.500\nBOB;"+rest, nil, 1, "two meanings")
	}
	for _, other := range []string{"3.5", "3,5"} {
		wantProblem(t, "ALICE;1,000\nBOB;"+other, nil, 1, "two meanings")
	}
}

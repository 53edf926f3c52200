package payoutfile_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/payoutfile"
	"github.com/payonce/payonce/sandbox"
)

func utf16(order unicode.Endianness, mark unicode.BOMPolicy, content string) string {
	encoded, err := unicode.UTF16(order, mark).NewEncoder().String(addresses.Replace(content))
	if err != nil {
		panic(err)
	}
	return encoded
}

// forms are files that all pay Alice 1234.5 USDC, and Bob 25.
var forms = map[string]struct {
	file   string
	option option
}{
	"clean":                    {file: "to,amount\nALICE,1234.5\nBOB,25\n"},
	"sorted, with zeros":       {file: "to,amount\nBOB,25.00\nALICE,1234.50"},
	"CRLF and a mark":          {file: "\ufeffto,amount\r\nALICE,1234.5\r\nBOB,25\r\n"},
	"CR":                       {file: "to,amount\rALICE,1234.5\rBOB,25\r"},
	"UTF-16LE with tabs":       {file: utf16(unicode.LittleEndian, unicode.UseBOM, "Name\tNote\tWallet\tAmount\r\nZoë\t\tALICE\t1,234.5\r\n\t\tBOB\t25\r\n")},
	"UTF-16BE":                 {file: utf16(unicode.BigEndian, unicode.UseBOM, "ALICE,1234.5\nBOB,25")},
	"decimal comma":            {file: "Name;Address;Amount\nLi, A., Dr.;ALICE;1.234,50\nB;BOB;25"},
	"decimal comma, no header": {file: "1234,5;ALICE\n25,00;BOB"},
	"decimal comma and tabs":   {file: "ALICE\t1\u202f234,5\nBOB\t25"},
	"decimal comma in quotes":  {file: "to,amount\nALICE,\"1234,5\"\nBOB,25"},
	"padding":                  {file: " To , AMOUNT \n\u200bALICE\u00a0,\t1234.5\n  BOB, \"25\""},
	"empty rows":               {file: "\n,,\nto,amount,\n \nALICE,1234.5,\n,,\nBOB,25,\n\n,,,,\n"},
	"a comma after each row":   {file: "to,amount\nALICE,1234.5,\nBOB,25,"},
	"short rows":               {file: "to,amount,lockup_date,note\nALICE,1234.5\nBOB,25,,thanks"},
	"titles":                   {file: "sep=;\nPayouts, May 2026\nAmount;1259.5\n\nto;amount\nALICE;1234.5\nBOB;25"},
	"a title and no header":    {file: "Payouts\nALICE,1234.5\nBOB,25"},
	"a title with a comma":     {file: "Payouts, May\nA,ALICE,1234.5\nB,BOB,25"},
	"no header":                {file: "\ufeffALICE,Invoice 7,1234.5,2026-05-31\nBOB,Ray,25,31.05.2026"},
	"no header, and the asset": {file: "ALICE,1234.5,USDC\nBOB,25,usdc"},
	"unusual names":            {file: "From,Refund\nALICE,1234.5\nBOB,25"},
	"one usual name":           {file: "May 2026\nWallet,Owed in USDC\nALICE,1234.5\nBOB,25"},
	"other names":              {file: "id,Amount (USD),walletAddress,fee\n1,1234.5,ALICE,2\n2,25,BOB,2"},
	"an asset's column":        {file: "token_address,receiver,value,Network\n" + usdc + ",ALICE,1234.5,Solana\nusdc,BOB,25", option: asset("")},
	"the asset's mint, unread": {file: "to,amount,contract\nALICE,1234.5," + usdc + "\nBOB,25," + usdc},
	"an asset in some rows":    {file: "to,amount,currency\nALICE,1234.5,usdc\nBOB,25,"},
	"quotation marks in text":  {file: "name,to,amount\nA \"Al\" Li,ALICE,1234.5\n\"B,\n\"\"B\"\"\",BOB,25"},
	"formulas":                 {file: "=A1,to,amount\n=1+1,ALICE,1234.5\n@x;-y,BOB,25"},
	"columns":                  {file: "BOB,ALICE,1234.5,7\nALICE,BOB,25,100", option: columns("-,to,amount,-")},
	"columns over a header":    {file: "to,Payee,amount,Net,Memo,Token\nA,ALICE,1,1234.5,hi,SOL\nB,BOB,2,25,10,SOL", option: columns(" -, TO ,-,amount,-,-")},
	"columns, but not all":     {file: "to,Amount (net),value,note\nALICE,1234.5,7,x\nBOB,25,8,y", option: columns("to,amount")},
	"columns skip an asset":    {file: "ALICE,1234.5,EUR\nBOB,25,EUR", option: columns("to,amount,-")},
}

func TestAFileAsPeopleSaveItPaysTheSame(t *testing.T) {
	t.Parallel()
	want := []string{
		"payoutfile-may:81cfea8f9717a1a631def039-1 " + alice + " " + usdc + " 1234.5",
		"payoutfile-may:99d03c3a4cc6706c4e95013a-1 " + bob + " " + usdc + " 25",
	}
	for name, form := range forms {
		t.Run(name, func(t *testing.T) {
			if got := payments(mustRead(t, form.file, form.option)); !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	const noDigits = "QMEYbEGigUtuXvRaytsoVACWeHwoyDcVGujjkhKtnSF"
	for name, c := range map[string]struct {
		file    string
		option  option
		line    int
		phrases string // separated by |
	}{
		"Latin-1":               {"name,to,amount\nZo\xeb,ALICE,5", nil, 2, "save it as CSV UTF-8"},
		"UTF-16 without a mark": {utf16(unicode.LittleEndian, unicode.IgnoreBOM, "ALICE,5"), nil, 1, "save it as CSV UTF-8"},
		"a workbook":            {"PK\x03\x04\x14\x00\x06\x00", nil, 1, "save it as CSV UTF-8"},
		"nothing":               {"", nil, 0, "no rows"},
		"only a header":         {"to,amount\n,\n", nil, 1, "no rows"},
		"an open quote":         {"to,amount,note\nALICE,5,\"a\nBOB,6,b\n", nil, 2, "quotation mark"},
		"quotes around a row":   {"to,amount,note\nALICE,5,\"a\nBOB,6,b\"\n", nil, 2, "quotation mark"},
		"other separators":      {"ALICE|5\nBOB|6", nil, 0, "commas, semicolons or tabs"},

		"two columns of addresses": {"ALICE,BOB,5", nil, 0, "column 1|column 2|--columns"},
		"two columns of numbers":   {"ALICE;5;\nBOB;6;1", nil, 0, `"1" on line 2|--columns`},
		"a number and a price":     {"ALICE,5 USDC,7", nil, 0, "--columns"},
		"two names for recipients": {"recipient,wallet,amount\nA,ALICE,5", nil, 1, `"recipient"|"wallet"|--columns`},
		"two names for amounts":    {"to,Amount,Net amount\nALICE,5,4", nil, 1, "--columns"},
		"two names for assets":     {"to,amount,token,currency\nALICE,5,USDC,USDC", nil, 1, "--columns"},
		"names for recipients":     {"Recipient,Pay to,Amount\nA,ALICE,5\nB,BOB,6", nil, 1, `"Pay to"|--columns`},
		"ids for amounts":          {"wallet,employee_id\nALICE,1001", nil, 1, `"employee_id"|add the amounts`},
		"base units":               {"to,amount_lamports\nALICE,5000000", asset("SOL"), 1, "LAMPORTS|whole tokens"},
		"amounts in euros":         {"to,Amount (€)\nALICE,5", nil, 1, "€|whole tokens"},
		"dollars paid as SOL":      {"to,USD\nALICE,5", asset("SOL"), 1, "USD|whole tokens"},

		"a payment above the header": {"BOB,6\nto,amount\nALICE,5", nil, 1, "above the header on line 2"},
		"a typo above the header":    {bob[:30] + ",6\nto,amount\nALICE,5", nil, 1, "above the header"},
		"a short one above it":       {"b.near,6\nto,amount\na.near,5", finrock("NEAR"), 1, "above the header"},
		"a first row with no digits": {noDigits + ",\nALICE,5", nil, 1, "amount is empty"},
		"a first row with a name":    {"bob.sol,6\nALICE,5", nil, 1, "not an address"},
		"a second title":             {"Payouts\nMay\nALICE,5", nil, 2, "delete the line"},
		"a title over unusual names": {"Payouts\nFrom,Refund\nALICE,5", nil, 2, "looks like a header"},
		"a total":                    {"to,amount\nALICE,5\nTotal,5", nil, 3, `"Total"|delete the line`},
		"a bare total":               {"to,amount\nALICE,5\n,5", nil, 3, "delete the line"},
		"a stray letter":             {"to,amount\r\nALICE,5\r\n\r\nc", nil, 4, "delete the line"},

		"a long row":              {"to,amount\nALICE,5,x", nil, 2, "3 cells|header has 2"},
		"a row beyond the list":   {"ALICE,5,x", columns("to,amount"), 1, "--columns lists 2"},
		"split thousands":         {"to,amount,note\nALICE,1,000", nil, 2, `"1,000"|--columns`},
		"split cents":             {"to,amount,id\nALICE,25,50\nBOB,1,7", nil, 2, `"25,50"`},
		"split, with decimals":    {"to,amount,note\nALICE,1,234.56", nil, 2, `"1,234.56"`},
		"split, and long":         {"to,amount,note\nALICE,1234,5,", nil, 2, `"1234,5"`},
		"split among short rows":  {"to,amount,note\nALICE,1234,567\nBOB,5", nil, 2, `"1234,567"`},
		"split under no name":     {"to,amount,,\nALICE,0,1234,", nil, 2, `"0,1234"`},
		"split beyond the list":   {"to,amount,note\nALICE,1,000", columns("to,amount"), 2, `"1,000"`},
		"no asset":                {"ALICE,5\nBOB,6", asset(""), 0, "--asset"},
		"an empty asset":          {"to,amount,asset\nALICE,5,SOL\nBOB,6,", asset(""), 3, "--asset"},
		"another asset":           {"to,amount,asset\nALICE,5,SOL", nil, 2, "is SOL|--asset says USDC"},
		"an unusual header's":     {"From,Refund,Currency\nALICE,5,SOL", nil, 2, "is SOL"},
		"an unread asset":         {"ALICE,5,USDC\nBOB,6,SOL", nil, 2, `"SOL"|--asset says USDC|--columns`},
		"an unread mint":          {"to,amount,contract\nALICE,5," + usdc, asset("USDT"), 2, "--asset says USDT"},
		"an unlisted symbol":      {"to,amount,asset\nALICE,5,USD", asset(""), 2, `"USD"|mint`},
		"a contract as the asset": {"token_address,to,amount\nEVM,EVM,5", finrock("BAL_ETH"), 2, "USDT_ETH|--columns"},
		"another network":         {"to,amount,network\nEVM,5,Polygon", finrock("USDT_ETH"), 2, "Polygon|Ethereum"},
		"a tag":                   {"to,amount,Destination Tag\nALICE,5,\nBOB,6.5,7001", nil, 3, `"Destination Tag"|--columns`},
		"a memo":                  {"From,Refund,WALLETADDRESSMEMO\nALICE,5,x", nil, 2, "memo"},
		"a memo beyond the list":  {"to,amount,memo\nALICE,5,x", columns("to,amount"), 2, "memo"},
		"a lockup":                {"to,amount,lockup_date\nALICE,5,2027-01-01", nil, 2, "lockup"},
		"a duplicate":             {"to,amount,asset\nALICE,25.5,usdc\nALICE,7\nALICE,25.50," + usdc, nil, 4, "25.50 USDC|line 2|--allow-duplicates"},
		"one in another case":     {"EVM,5\n" + strings.ToLower(evm) + ",5", finrock("ETH"), 2, "--allow-duplicates"},

		"a cut address":       {alice[:40] + ",5", nil, 1, "not an address on Solana"},
		"a lowered address":   {strings.ToLower(noDigits) + ",5", nil, 1, "case"},
		"a mint":              {usdc + ",5", nil, 1, "mint, not a wallet"},
		"a wrong checksum":    {strings.Replace(evm, "A", "a", 1) + ",5", finrock("USDT_ETH"), 1, "checksum"},
		"a burn address":      {"0x" + strings.Repeat("0", 40) + ",5", finrock("USDT_ETH"), 1, "burn"},
		"39 digits":           {evm[:41] + ",5", finrock("USDT_NEWCHAIN"), 1, "not an address"},
		"EVM for Tron":        {"EVM,5", finrock("USDT_TRX"), 1, "on Tron"},
		"Tron for Ethereum":   {"TRON,5", finrock("USDT_ETH"), 1, "on Ethereum"},
		"Tron for Bitcoin":    {"TRON,5", finrock("BTC"), 1, "on Bitcoin"},
		"a typo on Tron":      {tron[:33] + "y,5", finrock("USDT_TRX"), 1, "typo"},
		"a typo in bech32":    {segwit[:41] + "5,5", finrock("BTC"), 1, "typo"},
		"Bitcoin for another": {segwit + ",5", finrock("LTC"), 1, "on Litecoin"},
		"a total on Finrock":  {"to,amount\nTRON,5\nTotal,5", finrock("USDT_NEWCHAIN"), 3, `"Total"|delete the line`},
		"a tag's network":     {"r" + tron[1:] + ",5", finrock("XRP"), 1, "--no-tag-needed"},
		"float noise":         {"EVM,3187.040443085624", finrock("USDC_ARB"), 1, "6 decimals"},
	} {
		t.Run(name, func(t *testing.T) { wantProblem(t, c.file, c.option, c.line, strings.Split(c.phrases, "|")...) })
	}
}

func TestFinrockAcceptsEachNetworksAddresses(t *testing.T) {
	t.Parallel()
	for asset, list := range map[string][]string{
		"BTC":      {segwit, taproot, "16fZuj9x4tozLd6CAQ7AhTLd9RYXEfJL2U", "37MaqGePco8NRnndHVmm85hZHwqEtL2LUv"},
		"LTC":      {"LaxyAYud8u4TsEZa8zpfnYQjiDih8tJE8z"},
		"DOGE":     {"D7PZ6ageS8nXWE1P8WCB21d9kXqN9hXGAS"},
		"BTC_BSC":  {evm},
		"XRP":      {"r" + tron[1:]},
		"USDC_XLM": {"G" + strings.Repeat("AB2CD", 11)},
		"USDT_TON": {"UQ" + strings.Repeat("aB3-dE_", 7)[:46]},
		"HBAR":     {"0.0.48213"},
		"NEAR":     {"ana_li.near"},
		"SUI":      {"0x" + strings.Repeat("a1", 32)},
	} {
		for _, address := range list {
			request := mustRead(t, address+";2,5", finrock(asset), noTagNeeded).Rows[0].Transaction()
			if !strings.EqualFold(request.Destination, address) || request.Amount.String() != "2.5" || !request.NoTagNeeded {
				t.Errorf("%s on %s gives %+v", address, asset, request)
			}
		}
	}
}

func TestEveryProblemIsListedWithItsLine(t *testing.T) {
	t.Parallel()
	file, err := read("May\r\n\r\nto,amount,note\r\nALICE,5,\"two\r\nlines\"\r\nALICE,5\r" + bob[:40] + ",-1\n\nBOB,6\n\x1b[2J,7")
	var lines []int
	for _, problem := range problemsOf(t, file, err) {
		lines = append(lines, problem.Line)
	}
	if want := []int{6, 7, 7, 10}; !slices.Equal(lines, want) || strings.Contains(err.Error(), "\x1b") {
		t.Errorf("want problems on lines %v, and %q", want, err)
	}
}

func TestBadOptionsAreNotTheFilesProblem(t *testing.T) {
	t.Parallel()
	for flag, changes := range map[string][]option{
		"--batch":    {batch("")},
		"--provider": {func(o *payoutfile.Options) { o.Provider = "" }},
		"--asset":    {asset("USD"), finrock("USDT ETH"), finrock("25")},
		"--columns":  {columns("to"), columns("to,amount,to"), columns("to,,amount"), columns("to,amount,memo")},
	} {
		for _, change := range changes {
			_, err := read("ALICE,5", change)
			if _, ofFile := errors.AsType[*payoutfile.Error](err); ofFile || !errors.Is(err, payonce.ErrInvalid) || !strings.Contains(err.Error(), flag) {
				t.Errorf("%+v: %v", options(change), err)
			}
		}
	}
}

func TestAReadThatFailsGivesNoRows(t *testing.T) {
	t.Parallel()
	cut := io.MultiReader(strings.NewReader(alice+",12"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if file, err := payoutfile.Read(cut, options()); file != nil || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v, %v", file, err)
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	// These rows are invalid, so a single problem shows that none of them was checked.
	wantProblem(t, "to,amount\n"+strings.Repeat("x,y\n", payoutfile.MaxRows+1), nil, 0, "more than 250000 rows")
	wantProblem(t, strings.Repeat("\"x\"y\n", 2*payoutfile.MaxRows), nil, 0, "more than 250000 rows")
	wantProblem(t, strings.Repeat(",", 25_000_001), nil, 0, "25 million cells")

	path := filepath.Join(t.TempDir(), "large.csv")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, payoutfile.MaxSize+1)); err != nil {
		t.Fatal(err)
	}
	file, err := payoutfile.ReadFile(path, options())
	if problems := problemsOf(t, file, err); !strings.Contains(problems[0].Text, "256 MiB") {
		t.Error(err)
	}
}

// BenchmarkRead shows that the time for a row does not grow with the file.
func BenchmarkRead(b *testing.B) {
	for _, kind := range []struct {
		name, header string
		option       option
		recipient    func(n int) string
	}{
		{"Knot", "name,wallet,amount,asset\n", nil, func(n int) string { return sandbox.Address(fmt.Sprint(n)) }},
		{"NoHeader", "", nil, func(n int) string { return sandbox.Address(fmt.Sprint(n)) }},
		{"OneRecipient", "name,wallet,amount,asset\n", nil, func(int) string { return alice }},
		{"Finrock", "name,wallet,amount,asset\n", finrock("USDC_ETH"), func(n int) string { return fmt.Sprintf("0xab%038x", n) }},
	} {
		for _, size := range []int{10_000, 100_000, payoutfile.MaxRows} {
			b.Run(fmt.Sprintf("%s/%d", kind.name, size), func(b *testing.B) {
				o := options(kind.option)
				var content strings.Builder
				content.WriteString(kind.header)
				for n := range size {
					fmt.Fprintf(&content, "Contractor %d,%s,%d.%02d,%s\n", n, kind.recipient(n), 1+n*7919%size, n%100, o.Asset)
				}
				b.ReportAllocs()
				for b.Loop() {
					if file, err := payoutfile.Read(strings.NewReader(content.String()), o); err != nil || len(file.Rows) != size {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size), "ns/row")
			})
		}
	}
}

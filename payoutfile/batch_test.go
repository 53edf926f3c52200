package payoutfile_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/payoutfile"
)

// Journals hold these ids. If this test fails, the change would pay people twice.
// Each digest is the start of: printf '%s %s' RECIPIENT ASSET | sha256sum
func TestRecordsAreFrozen(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		file    string
		options []option
		want    []string
	}{
		{
			"to,amount,asset\nALICE,100,usdc\nBOB,7,USDC\nALICE,25.50," + usdc + "\nALICE,9,sol\nALICE,9,USDC",
			[]option{asset(""), batch("Payroll 2026-05")},
			[]string{
				"payoutfile-payroll-2026-05:81cfea8f9717a1a631def039-3",
				"payoutfile-payroll-2026-05:99d03c3a4cc6706c4e95013a-1",
				"payoutfile-payroll-2026-05:81cfea8f9717a1a631def039-2",
				"payoutfile-payroll-2026-05:e447a82fb54a9a569984dc2d-1",
				"payoutfile-payroll-2026-05:81cfea8f9717a1a631def039-1",
			},
		},
		{
			"to,amount,asset\nEVM,5,usdt_eth\n" + strings.ToUpper(segwit) + ",1,btc\nTRON,5,USDT_TRX\nEVM,5,USDT_ETH",
			[]option{finrock(""), batch("MA\u0308RZ Größe"), allowDuplicates},
			[]string{
				"payoutfile-m\u00e4rz-gr\u00f6sse:ef16893bac2801fcdbe8ce6c-1",
				"payoutfile-m\u00e4rz-gr\u00f6sse:b833923bd53e7b071c876c81-1",
				"payoutfile-m\u00e4rz-gr\u00f6sse:865382e6ac5117846f455d83-1",
				"payoutfile-m\u00e4rz-gr\u00f6sse:ef16893bac2801fcdbe8ce6c-2",
			},
		},
	} {
		var got []string
		for _, row := range mustRead(t, c.file, c.options...).Rows {
			got = append(got, row.Record.SequenceID())
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestSpellingsOfABatch(t *testing.T) {
	t.Parallel()
	for want, spellings := range map[string][]string{
		"may-2026":    {"May 2026", " MAY  2026\t", "may – 2026", "\ufeffma\u200by\u00a02026", "Ｍａｙ　２０２６", "may-2026\ufe0f"},
		"février":     {"Février", "FE\u0301VRIER"},
		"mayis-nisan": {"Mayıs Nisan", "MAYIS NİSAN"},
		"strasse":     {"Straße", "STRAẞE", "STRASSE"},
		"μάιοσ":       {"Μάιος", "ΜΆΙΟΣ"},
		"май":         {"МАЙ", "Маи\u0306"},
		"5月給与":        {"５月給与"},
		"r&d/q1_(2)":  {"R&D/Q1_(2)"},
	} {
		for _, name := range spellings {
			if got, err := payoutfile.ParseBatch(name); err != nil || got.String() != want {
				t.Errorf("%+q is %+q, %v; want %+q", name, got, err, want)
			}
		}
	}
}

func TestNoLetterMakesTwoBatchesOfOneName(t *testing.T) {
	t.Parallel()
	for c := range rune(unicode.MaxRune) {
		if !unicode.In(c, unicode.Lu, unicode.Ll, unicode.Lt) {
			continue
		}
		name := "a" + string(c)
		want, err := payoutfile.ParseBatch(name)
		if err != nil {
			continue
		}
		for _, other := range []string{strings.ToUpper(name), strings.ToLower(name), norm.NFD.String(name), want.String()} {
			if got, err := payoutfile.ParseBatch(other); got != want {
				t.Errorf("%+q is %+q, and %+q is %+q, %v", name, want, other, got, err)
			}
		}
	}
}

func TestBadBatchNames(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"", " \u200b", "--", "..", "may:1", "may：1", "a~b", "a\x00b", "a\xffb", "50%", strings.Repeat("x", 57), strings.Repeat("ж", 29)} {
		if got, err := payoutfile.ParseBatch(name); !errors.Is(err, payonce.ErrInvalid) {
			t.Errorf("%+q is %q, %v; want ErrInvalid", name, got, err)
		}
	}
}

func TestAPrefixFindsOneBatch(t *testing.T) {
	t.Parallel()
	var files []*payoutfile.File
	for _, name := range []string{"may", "may-2", "may-20", "may_2", "may.2", "may-81cfea8f9717a1a631def039"} {
		files = append(files, mustRead(t, "ALICE,5", batch(name)))
	}
	for _, file := range files {
		record := file.Rows[0].Record
		for _, other := range files {
			if found := strings.HasPrefix(record.SequenceID(), other.Batch.Prefix()); found != (other == file) {
				t.Errorf("%s begins with %s: %t", record.SequenceID(), other.Batch.Prefix(), found)
			}
		}
		for _, spelling := range []payonce.Record{record, {ID: record.SequenceID()}} {
			if got, ok := payoutfile.BatchOf(spelling); !ok || got != file.Batch {
				t.Errorf("%v belongs to %q, %t", spelling, got, ok)
			}
		}
	}
	for _, record := range []payonce.Record{{}, {Kind: "batch", ID: "may-1"}, {Kind: "payoutfile", ID: "may-1"}, {Kind: "payoutfile", ID: "may:17"}} {
		if got, ok := payoutfile.BatchOf(record); ok {
			t.Errorf("%v belongs to %q", record, got)
		}
	}
}

func TestTheLongestRecordIsValid(t *testing.T) {
	t.Parallel()
	file := mustRead(t, strings.Repeat("ALICE,5\n", payoutfile.MaxRows), batch(strings.Repeat("x", 56)), allowDuplicates)
	last := file.Rows[payoutfile.MaxRows-1]
	// Lookup checks the record as a payment would.
	if _, err := payonce.Lookup(t.Context(), payonce.NewMemoryJournal(), last.Record); !errors.Is(err, payonce.ErrNotFound) || last.Rank != payoutfile.MaxRows {
		t.Errorf("rank %d: %v", last.Rank, err)
	}
}

func TestOnlyCaselessAddressesAreLowered(t *testing.T) {
	t.Parallel()
	const likeBech32 = "Arx1HwNYjDPswhFjLjMSSuv4n67mncPkV6N3wKUQTZND" // It is base58, and lacks only bech32's checksum.
	for _, c := range []struct{ asset, typed, want string }{
		{"USDT_ETH", evm, strings.ToLower(evm)},
		{"USDT_NEWCHAIN", strings.ToUpper(evm), strings.ToLower(evm)},
		{"BTC", strings.ToUpper(taproot), taproot},
		{"BTC", "B" + segwit[1:], segwit},
		{"USDT_TRX", tron, tron},
		{"USDC_SOL", likeBech32, likeBech32},
		{"USDC_NEWCHAIN", likeBech32, likeBech32},
	} {
		if got := mustRead(t, c.typed+",5", finrock(c.asset)).Rows[0].Transaction().Destination; got != c.want {
			t.Errorf("%s on %s is sent to %s, want %s", c.typed, c.asset, got, c.want)
		}
	}
}

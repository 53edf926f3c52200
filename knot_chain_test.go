package payonce

import (
	"errors"
	"math/big"
	"strings"
	"testing"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/chaincheck"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
)

// TestWhatATransactionMeansForARecord holds transactions against a record of 25
// of a token: as the one that Knot named, as one found in a search, and as a person's.
func TestWhatATransactionMeansForARecord(t *testing.T) {
	paying := func(to, mint string, units int64) *solana.Transaction {
		return &solana.Transaction{Signature: "sig", Signers: []string{"wallet"}, Changes: []solana.Change{
			{Owner: "wallet", Mint: mint, Units: big.NewInt(-units)}, {Owner: to, Mint: mint, Units: big.NewInt(units)},
		}}
	}
	unsigned, fundedByOthers := paying("ann", "mint", 25e6), paying("ann", "mint", 25e6)
	unsigned.Signers, fundedByOthers.Changes[0].Owner = []string{"other"}, "other"

	for name, tt := range map[string]struct {
		tx                    *solana.Transaction
		named, found, vouched string
	}{
		"exact":             {paying("ann", "mint", 25e6), "paid", "paid", "paid"},
		"one unit short":    {paying("ann", "mint", 25e6-1), "short", "short", "short"},
		"less the fee":      {paying("ann", "mint", 24_649_999), "short", "short", "short"},
		"two units short":   {paying("ann", "mint", 25e6-2), "short", "stuck", "short"},
		"more":              {paying("ann", "mint", 70e6), "another", "stuck", "another"},
		"another asset":     {paying("ann", solana.Native, 25e6), "stuck", "stuck", "refused"},
		"another recipient": {paying("ben", "mint", 25e6), "stuck", "open", "refused"},
		"no owner":          {paying("", "mint", 25e6), "stuck", "stuck", "unverified"},
		"not signed":        {unsigned, "stuck", "open", "refused"},
		"others' funds":     {fundedByOthers, "paid", "stuck", "paid"},
		"failed":            {&solana.Transaction{Signature: "sig", Failed: true, Signers: []string{"wallet"}}, "unpaid", "open", "refused"},
	} {
		s := state{
			account: account{wallet: "wallet", cluster: "devnet"},
			payload: payload{operation: knot.OpTransfer, fields: []Field{{fieldTo, "ann"}, {fieldAmount, "25"}, {fieldMint, "mint"}}},
			parts:   parts{chain: chainPart{progress: chaincheck.Progress{Decimals: 6}}},
		}
		record := chainRecord(s)
		named, namedErr := record.JudgeNamed(tt.tx)
		var found chaincheck.Finding
		var foundErr error
		if record.Transfer.MayBe(tt.tx) {
			if found.Payment, foundErr = record.Transfer.Pick([]*solana.Transaction{tt.tx}); foundErr == nil {
				found.Verdict = chaincheck.Paid
			}
		}
		verified, vouchedErr := record.Verify(tt.tx)
		vouched := describe(s, chaincheck.Finding{Verdict: chaincheck.Paid, Payment: tt.tx}, vouchedErr)
		if vouchedErr == nil && !verified {
			vouched = "unverified"
		}
		got := [...]string{describe(s, named, namedErr), describe(s, found, foundErr), vouched}
		if want := [...]string{tt.named, tt.found, tt.vouched}; got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
		if link := resultOfPayment(s, tt.tx).explorerURL; !strings.HasSuffix(link, "/sig?cluster=devnet") {
			t.Errorf("%s: the link is %s", name, link)
		}
	}

	trade := chaincheck.Record{Wallet: "wallet", Operation: knot.OpTrade}
	if _, err := trade.Verify(unsigned); !errors.Is(err, ErrConflict) {
		t.Errorf("another wallet's trade: %v", err)
	}
}

func describe(s state, found chaincheck.Finding, err error) string {
	switch {
	case cause.IsManual(err):
		return "stuck"
	case errors.Is(err, ErrConflict):
		return "refused"
	case found.Verdict == 0:
		return "open"
	case found.Verdict == chaincheck.Unpaid:
		return "unpaid"
	}
	switch s.result = resultOfPayment(s, found.Payment); {
	case errors.Is(s.mismatchError(), ErrShortPaid):
		return "short"
	case errors.Is(s.mismatchError(), ErrConflict):
		return "another"
	}
	return "paid"
}

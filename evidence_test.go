package payonce

import (
	"errors"
	"math/big"
	"strings"
	"testing"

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
		"not signed":        {unsigned, "stuck", "open", "paid"},
		"others' funds":     {fundedByOthers, "paid", "stuck", "paid"},
		"failed":            {&solana.Transaction{Signature: "sig", Failed: true, Signers: []string{"wallet"}}, "unpaid", "open", "refused"},
	} {
		record := func() *state {
			return &state{
				account: account{Wallet: "wallet", Cluster: "devnet"}, Operation: opTransfer, Watch: watch{Decimals: 6},
				Payload: []Field{{"To", "ann"}, {"Amount", "25"}, {"Mint", "mint"}},
			}
		}
		named, found, vouched := record(), record(), record()
		var foundErr, vouchedErr error
		if found.concerns(tt.tx) {
			foundErr = found.recognise([]*solana.Transaction{tt.tx})
		}
		if vouched.result, vouchedErr = vouched.vouched(tt.tx); vouchedErr == nil {
			vouched.Outcome = Succeeded
		}
		got := [...]string{verdict(named, named.judge(tt.tx)), verdict(found, foundErr), verdict(vouched, vouchedErr)}
		if want := [...]string{tt.named, tt.found, tt.vouched}; got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
		if found.Outcome == Succeeded && !strings.HasSuffix(found.ExplorerURL, "/sig?cluster=devnet") {
			t.Errorf("%s: the link is %s", name, found.ExplorerURL)
		}
	}

	trade := &state{account: account{Wallet: "wallet"}, Operation: opTrade}
	if _, err := trade.vouched(unsigned); !errors.Is(err, ErrConflict) {
		t.Errorf("another wallet's trade: %v", err)
	}
}

func verdict(s *state, err error) string {
	switch {
	case isDeadEnd(err):
		return "stuck"
	case errors.Is(err, ErrConflict):
		return "refused"
	case s.Outcome == Unknown:
		return "open"
	case s.Outcome == NotExecuted:
		return "unpaid"
	case s.unverified:
		return "unverified"
	case errors.Is(s.flaw(), ErrShortPaid):
		return "short"
	case errors.Is(s.flaw(), ErrConflict):
		return "another"
	}
	return "paid"
}

package knot

import "testing"

func TestEveryListedMintHasDecimals(t *testing.T) {
	for symbol, mint := range listedMints {
		if _, known := Decimals(mint); !known {
			t.Errorf("%s has no decimals", symbol)
		}
	}
}

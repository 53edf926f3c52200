package payonce

import (
	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/text"
)

func transferSpend(s *state) spend {
	spent := spend{
		to:       s.payload.value(fieldTo),
		asset:    s.payload.value(fieldMint),
		amount:   amount.Parse(s.payload.value(fieldAmount)),
		at:       s.lastSent,
		position: s.position,
	}
	switch {
	case s.isHeld():
		spent.at = s.chain.hold.lookAlikes[0].Time
	case !s.paidAt.IsZero() && !wasPaidByOwnSend(s):
		spent.at = s.paidAt
	}
	return spent
}

func tradeSpend(s *state) spend {
	sold := s.payload.value(fieldFrom)
	if sold == knot.WrappedSOL { // A trade wraps the wallet's own SOL.
		sold = solana.Native
	}
	return spend{asset: sold, amount: amount.Parse(s.payload.value(fieldAmount)), at: s.lastSent, position: s.position}
}

// wasPaidByOwnSend reports whether a payment followed a send of this journal's, and was not imported or found.
func wasPaidByOwnSend(s *state) bool { return !s.lastSent.IsZero() && successOf(*s).By == "" }

// limitAsset returns the asset of a [Limit] as a transfer's payload has it.
func (k *knotServer) limitAsset(field, typed string) (string, error) {
	if text.Trim(typed) == "" {
		return "", cause.Invalidf("%s: it is empty", field)
	}
	mint, _, err := k.parseMint(field, typed)
	return mint, err
}

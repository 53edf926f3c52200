package payonce

import (
	"encoding/json"

	"github.com/payonce/payonce/internal/chaincheck"
	"github.com/payonce/payonce/internal/finrock"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/providers"
)

// This file is where the engine meets the providers. It is the only list of them.

// The providers and Knot's modes, as the journal names them.
const (
	providerKnot    = providers.Knot
	providerFinrock = providers.Finrock
	providerHTTP    = providers.HTTP
	modeTrust       = providers.ModeTrust
	modeChain       = providers.ModeChain
)

// terms returns what the record's provider declares about it. One that is not listed declares nothing.
func (s *state) terms() terms {
	switch {
	case s.account.mode == modeChain:
		return chainTerms(s)
	case s.account.mode == modeTrust:
		return trustTerms(s)
	case s.account.provider == providerFinrock:
		return finrockTerms(s)
	case s.account.provider == providerHTTP:
		return transportTerms(s)
	}
	return terms{}
}

// spend returns what the record takes from its wallet. It reports false for an operation that no limit counts.
func (s *state) spend() (spend, bool) {
	switch s.payload.operation {
	case knot.OpTransfer:
		return transferSpend(s), true
	case finrock.OpTransaction:
		return transactionSpend(s), true
	}
	return spend{}, false
}

// outlay is spend for an operation that no limit counts, but that takes from the funds for payments.
func (s *state) outlay() (spend, bool) {
	if s.payload.operation == knot.OpTrade {
		return tradeSpend(s), true
	}
	return spend{}, false
}

// parts are what the providers keep about a record. Only its own provider reads each.
type parts struct {
	chain     chainPart
	finrock   finrockPart
	transport transportPart
}

// A part is one of [parts].
type part interface{ storeIn(*parts) }

// startOver drops what the providers noted for an earlier payload. corrected says that the new one differs.
func (p *parts) startOver(corrected bool) {
	p.chain.progress = chaincheck.Progress{}
	p.transport = transportPart{}
	if corrected {
		p.finrock.reissuesBeforeCorrection = len(p.finrock.replaced)
	}
}

// beginSend drops what the providers noted about the send before.
func (p *parts) beginSend() { p.chain.progress = p.chain.progress.ForNewSend() }

// replies are what the providers keep of the reply that accepted a record.
type replies struct {
	figures     json.RawMessage      // Knot's, to a trade or a liquidity call
	transaction *finrock.Transaction // Finrock's
	response    *storedResponse      // a Transport's, if it could be kept
}

// describe adds to an entry what only one provider has.
func (s *state) describe(e *Entry) {
	for _, l := range s.chain.hold.lookAlikes {
		e.LookAlikes = append(e.LookAlikes, LookAlike{Signature: l.Signature, Time: l.Time})
	}
	if s.transaction != nil {
		describeTransaction(s, e)
	}
}

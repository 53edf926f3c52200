package simulation

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"
)

// hazards are the parts of a plan that only a client with SolanaRPC meets.
type hazards struct {
	landingDelay int         // in blocks
	badHistory   bool        // the node's history is wrong at times, with no error
	deposit      depositKind // what arrives in the slot of each payment
	badAccounts  bool        // token accounts are reassigned or frozen for a time
	transferFee  bool        // PYUSD is given a transfer fee for a time
	lowFunds     bool
	fundedFor    int  // with lowFunds, how many large payouts of each asset the wallet covers at first
	noSOL        bool // with lowFunds, the wallet cannot even pay for a new token account
	sameAmounts  bool // with lowFunds, every payout is large, so that the last one is likely to be nearly covered
	rollbacks    bool // the journal is lost or rolled back
	oldEntries   bool // entries are stored as commit 03081ca did, with no opening balances
}

// A depositKind is a deposit that a third party makes in the slot of a payment. No plan
// cancels both witnesses: the proof assumes that the node does not hide such a deposit too.
type depositKind string

const (
	noDeposit    depositKind = ""
	dust         depositKind = "dust"
	cancelsSOL   depositKind = "exactly the network fee"
	cancelsToken depositKind = "exactly the amount and Knot's fee"
)

const (
	listsOmit         incidentKind = "lists leave transactions out"
	listsReordered    incidentKind = "lists are out of order"
	indexLags         incidentKind = "history index lags"
	unreadable        incidentKind = "transactions cannot be read"
	undated           incidentKind = "blocks cannot be dated"
	backendHasGap     incidentKind = "one backend answers -32011"
	accountReassigned incidentKind = "a recipient's token account is reassigned"
	accountFrozen     incidentKind = "a recipient's token account is frozen"
	walletFrozen      incidentKind = "the wallet's token account is frozen"
	feeRaised         incidentKind = "PYUSD withholds a transfer fee"
	topUp             incidentKind = "the wallet is topped up"
	journalLost       incidentKind = "journal lost"
	journalRolledBack incidentKind = "journal rolled back"
)

func (p *plan) drawHazards(rng random) {
	p.landingDelay = pick(rng, 0, 0, 2, 20)
	p.badHistory = rng.chance(0.35)
	p.deposit = pick(rng, noDeposit, noDeposit, noDeposit, dust, cancelsSOL, cancelsToken)
	p.badAccounts = rng.chance(0.2)
	p.transferFee = rng.chance(0.15)
	p.oldEntries = rng.chance(0.15)
	// A node that is pruned for good hides a forgotten payment for good.
	p.rollbacks = !p.prunedForGood && rng.chance(0.25)
	// A short payment costs a round sum, which another deposit could cancel as well.
	if p.lowFunds = p.deposit != cancelsSOL && rng.chance(0.25); p.lowFunds {
		p.fundedFor = rng.IntN(4)
		p.sameAmounts = rng.chance(0.5)
		p.noSOL = rng.chance(0.15)
	}
}

// allowsTrades reports whether the guarantee covers a trade. No search finds
// a forgotten one, and the wallet's SOL is its only witness.
func (p *plan) allowsTrades() bool { return !p.rollbacks && p.deposit != cancelsSOL }

// allowsBatches reports whether the audit can judge a batch's rows. It cannot tell which row a read of the node was for.
func (p *plan) allowsBatches() bool {
	return p.mode == trust || p.mode == chain && !p.lowFunds && !p.badAccounts && !p.transferFee
}

// catchesWrongResolutions reports whether the client always has the evidence to refuse a person's wrong guess.
func (p *plan) catchesWrongResolutions() bool {
	return p.mode == chain && !p.badNode && !p.badHistory && !p.rollbacks
}

func (p *plan) addPayoutHazards(rng random, po *payout) {
	if p.sameAmounts && !po.trade {
		po.amount = decimal.New(25, 0)
		po.mint = pick(rng, po.mint, "USDC", "USDC")
	}
	if p.badAccounts && po.mint == "USDC" && !po.trade && rng.chance(0.3) {
		in := p.incident(rng, accountReassigned, accountReassigned, accountFrozen)
		po.atFirstSend = &in
	}
	if p.transferFee && !po.trade && rng.chance(0.5) {
		po.mint = "PYUSD"
		po.atFirstSend = new(p.incident(rng, feeRaised))
	}
}

// hazardIncidents draws the incidents that the hazards add to one phase.
func (p *plan) hazardIncidents(rng random) (incidents []incident) {
	add := func(drawn bool, most int, kinds ...incidentKind) {
		for range 1 + rng.IntN(most) {
			if drawn {
				incidents = append(incidents, p.incident(rng, kinds...))
			}
		}
	}
	add(p.badHistory, 3, listsOmit, listsOmit, listsOmit, indexLags, indexLags, listsReordered, unreadable, undated)
	for i := range incidents {
		incidents[i].lasts += rng.upTo(4 * time.Minute) // A wrong history matters most if it outlasts a proof.
	}
	add(p.mode == chain && rng.chance(0.2), 1, backendHasGap)
	add(p.badAccounts, 3, accountReassigned, accountReassigned, accountFrozen, walletFrozen)
	add(p.lowFunds && rng.chance(0.7), 2, topUp)
	add(p.rollbacks, 2, journalLost, journalRolledBack, journalRolledBack)
	add(p.rollbacks && p.badHistory, 2, unreadable)
	return incidents
}

// hasTraits reports whether the plan has each trait in a list that is separated by commas.
func (p *plan) hasTraits(t *testing.T, list string) bool {
	traits := map[string]bool{
		"":               true,
		string(p.mode):   true,
		"badNode":        p.badNode,
		"laggingBackend": p.laggingBackend > 0,
		"badHistory":     p.badHistory,
		"cancelsSOL":     p.deposit == cancelsSOL,
		"cancelsToken":   p.deposit == cancelsToken,
		"badAccounts":    p.badAccounts,
		"transferFee":    p.transferFee,
		"lowFunds":       p.lowFunds,
		"sameAmounts":    p.sameAmounts,
		"fastBlocks":     p.blockTime < 100*time.Millisecond,
		"rollbacks":      p.rollbacks,
		"oldEntries":     p.oldEntries,
		"cancels":        p.cancels,
		"limits":         p.limits != nil,
	}
	for name := range strings.SplitSeq(list, ",") {
		has, known := traits[name]
		if !known && !isMode(name) {
			t.Fatalf("-only: there is no trait %q", name)
		}
		if !has {
			return false
		}
	}
	return true
}

func isMode(name string) bool {
	return slices.Contains([]mode{chain, trust, finrock, transport}, mode(name))
}

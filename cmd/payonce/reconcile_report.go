package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/providers"
)

// A report is what reconcile prints.
type report struct {
	*payonce.Reconciliation
	period

	pairs, resolved []pair
	unpaired        []*group
	unsettled       int // records that may have been paid in the period
}

func (r *report) differs() bool { return len(r.Unclaimed) > 0 || len(r.Missing) > 0 }

func (r *report) agrees() bool { return !r.differs() && len(r.Unverified) == 0 && r.unsettled == 0 }

// isOfWallet reports whether a record may pay from the wallet. With TrustAPI the journal does not have its address.
func (r *report) isOfWallet(e *payonce.Entry) bool {
	return e.Provider == providers.Knot && (e.Wallet == r.Wallet || e.Mode == providers.ModeTrust)
}

// err returns the error with which the command ends, or nil if all was verified and agrees.
func (r *report) err() error {
	switch {
	case r.differs():
		return exitf(exitDifference, "the journal and the chain differ: %d unclaimed, %d missing", len(r.Unclaimed), len(r.Missing))
	case len(r.Unverified) > 0:
		return exitf(exitUnsettled, "%d of the wallet's accounts could not be verified", len(r.Unverified))
	}
	return unsettledError(r.unsettled)
}

// describe writes the report as text. A payment that is in a pair is shown only there.
func (r *report) describe(w io.Writer) error {
	page := newPage()
	row := page.row
	section := func(count int, title string, columns ...string) {
		if count > 0 {
			row()
			row(fmt.Sprintf("%s: %d", title, count))
			row(columns...)
		}
	}
	pairRows := func(title string, pairs []pair) {
		section(len(pairs), title, "RECORD", "TIME", "AMOUNT", "TO", "SIGNATURE")
		for _, p := range pairs {
			row(append([]string{p.record.Record.SequenceID()}, movementCells(p.payment)...)...)
		}
	}

	since := "its first transaction"
	if !r.since.IsZero() {
		since = timestamp(r.since)
	}
	row("Wallet", r.Wallet)
	row("Since", since)
	if !r.until.IsZero() {
		row("Before", timestamp(r.until))
	}
	row()
	row("ASSET", "OPENING", "IN", "PAID", "FEES", "OTHER", "CLOSING")
	for _, a := range r.Assets {
		row(knot.SymbolOf(a.Mint), a.Opening.String(), a.In.String(), a.Paid.String(), a.Fees.String(), a.Other.String(), a.Closing.String())
	}

	section(len(r.Unverified), "Unverified accounts, which were idle for longer than the node keeps history", "ASSET", "ACCOUNT")
	for _, a := range r.Unverified {
		row(knot.SymbolOf(a.Mint), a.Address)
	}

	paired := map[string]bool{}
	for _, p := range r.pairs {
		paired[p.payment.Signature] = true
	}
	alone := slices.DeleteFunc(slices.Clone(r.Unclaimed), func(m payonce.Movement) bool { return paired[m.Signature] })
	pairRows("Resolved as paid", r.resolved)
	section(len(alone), "Unclaimed payments, which no record has", "TIME", "AMOUNT", "TO", "SIGNATURE")
	for _, m := range alone {
		row(movementCells(m)...)
	}
	section(len(r.Missing), "Missing payments, of records that Succeeded by the journal", "RECORD", "OPERATION", "REFERENCE")
	for _, e := range r.Missing {
		row(e.Record.SequenceID(), e.Operation, e.Reference)
	}
	for _, g := range r.unpaired {
		row()
		row(fmt.Sprintf("Held records of %s %s to %s that are left alone, as %s", g.amount, knot.SymbolOf(g.mint), g.to, g.why))
		row("  Records", strings.Join(g.recordIDs(), " "))
		for _, signature := range g.signatures {
			row("  Payment", signature)
		}
	}
	pairRows("Unclaimed payments that pair off with held records", r.pairs)

	row()
	switch {
	case r.agrees():
		row("The journal and the chain agree.")
	case !r.differs() && r.unsettled > 0:
		row("Next:", fmt.Sprintf("these totals are not final, with %s unsettled. Run payonce check --all, and then this again.", count(r.unsettled, "record")))
	case !r.differs():
		row("Next:", "no difference was found. To verify the accounts above, use a node with older history.")
	case len(r.pairs) > 0:
		row("Next:", "check the pairs, and settle them with --resolve --why TEXT. See "+runbookURL)
	default:
		row("Next:", "find out whose these payments are. payonce import gives one its record. See "+runbookURL)
	}
	return page.writeTo(w)
}

func movementCells(m payonce.Movement) []string {
	return []string{timestamp(m.Time), m.Amount.String() + " " + knot.SymbolOf(m.Mint), cmp.Or(m.To, "-"), m.Signature}
}

func (g *group) recordIDs() (ids []string) {
	for _, r := range g.records {
		ids = append(ids, r.Record.SequenceID())
	}
	return ids
}

// These are a report as --json prints it. As in [record], the names are fixed, and none is ever left out.
type (
	reportJSON struct {
		Wallet     string         `json:"wallet"`
		Since      time.Time      `json:"since"`
		Until      string         `json:"until"`
		Agrees     bool           `json:"agrees"`
		Assets     []assetJSON    `json:"assets"`
		Unverified []accountJSON  `json:"unverified"`
		Unclaimed  []movementJSON `json:"unclaimed"`
		Missing    []record       `json:"missing"`
		Pairs      []pairJSON     `json:"pairs"`
		Unpaired   []groupJSON    `json:"unpaired"`
		Resolved   []pairJSON     `json:"resolved"`
	}
	assetJSON struct {
		Mint    string `json:"mint"`
		Opening string `json:"opening"`
		In      string `json:"in"`
		Paid    string `json:"paid"`
		Fees    string `json:"fees"`
		Other   string `json:"other"`
		Closing string `json:"closing"`
	}
	accountJSON struct {
		Address string `json:"address"`
		Mint    string `json:"mint"`
	}
	movementJSON struct {
		Signature string    `json:"signature"`
		To        string    `json:"to"`
		Mint      string    `json:"mint"`
		Amount    string    `json:"amount"`
		Time      time.Time `json:"time"`
	}
	pairJSON struct {
		Record string `json:"record"`
		movementJSON
	}
	groupJSON struct {
		Records    []string `json:"records"`
		Signatures []string `json:"signatures"`
		Why        string   `json:"why"`
	}
)

func (r *report) json() reportJSON {
	movement := func(m payonce.Movement) movementJSON {
		return movementJSON{Signature: m.Signature, To: m.To, Mint: m.Mint, Amount: m.Amount.String(), Time: m.Time.UTC()}
	}
	paired := func(p pair) pairJSON { return pairJSON{p.record.Record.SequenceID(), movement(p.payment)} }
	return reportJSON{
		Wallet: r.Wallet,
		Since:  r.since.UTC(),
		Until:  timestamp(r.until),
		Agrees: r.agrees(),
		Assets: convert(r.Assets, func(a payonce.AssetTotals) assetJSON {
			return assetJSON{
				Mint: a.Mint, Opening: a.Opening.String(), In: a.In.String(), Paid: a.Paid.String(),
				Fees: a.Fees.String(), Other: a.Other.String(), Closing: a.Closing.String(),
			}
		}),
		Unverified: convert(r.Unverified, func(a payonce.UnverifiedAccount) accountJSON { return accountJSON(a) }),
		Unclaimed:  convert(r.Unclaimed, movement),
		Missing:    convert(r.Missing, recordOf),
		Pairs:      convert(r.pairs, paired),
		Unpaired: convert(r.unpaired, func(g *group) groupJSON {
			return groupJSON{Records: g.recordIDs(), Signatures: append([]string{}, g.signatures...), Why: g.why}
		}),
		Resolved: convert(r.resolved, paired),
	}
}

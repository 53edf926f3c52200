package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/providers"
)

const (
	docsURL    = "https://github.com/payonce/payonce/blob/main/docs/"
	runbookURL = docsURL + "runbook.md"
)

func (a *app) showCommand() *cobra.Command {
	return a.onJournal(&cobra.Command{
		Use:   "show RECORD",
		Short: "Show what the journal has of a record: its outcome, attempts and next step",
		Long: `Show a record: its outcome, payload and attempts, and what to do next.

RECORD is a sequence id, a signature, a Solana explorer's link or a Finrock
transaction's id.

It shows what the journal has, and needs no credentials. A journal that was
restored can lack a payment, so refund only after payonce cancel.`,
		Example: `  payonce show payout-8472
  payonce show 'https://solscan.io/tx/SIGNATURE'
  payonce show payout-8472 --json | jq -r .outcome`,
		Args: oneRecord,
	}, func(ctx context.Context, j journal, args []string) error {
		entry, err := find(ctx, j, args[0])
		if err != nil {
			return err
		}
		return a.show(entry)
	})
}

func (a *app) show(e *payonce.Entry) error {
	if a.json {
		return writeJSON(a.stdout, recordOf(e))
	}
	return describe(a.stdout, e)
}

// describe writes a whole entry as text.
func describe(w io.Writer, e *payonce.Entry) error {
	page := newPage()
	row := page.row
	field := func(name, value string) {
		if value != "" {
			row(name, value)
		}
	}
	field("Record", e.Record.SequenceID())
	field("Outcome", outcomeOf(e))
	field("Status", string(e.Status))
	field("Note", e.Note)
	field("Provider", e.Provider+" at "+e.Host)
	field("Mode", e.Mode)
	field("Cluster", e.Cluster)
	field("Wallet", e.Wallet)
	field("Operation", e.Operation)
	for _, f := range e.Payload {
		field("  "+f.Name, f.Value)
	}
	field("Delivered", figure(e.Delivered))
	field("Knot's fee", figure(e.Fee))
	if !e.NetworkCost.IsZero() {
		field("Network cost", e.NetworkCost.String()+" SOL")
	}
	field("Network fee", figure(e.NetworkFee))
	field("Hash", e.Hash)
	field("Reference", e.Reference)
	field("Explorer", e.ExplorerURL)
	field("Paid at", timestamp(e.PaidAt))
	field("Created", timestamp(e.Created))
	field("Updated", timestamp(e.Updated))

	if len(e.LookAlikes) > 0 {
		row()
		row("It is held: the wallet has made these payments like it, which no record has. One may be its own, forgotten by the journal.")
		row("PAID AT", "SIGNATURE")
	}
	for _, l := range e.LookAlikes {
		row(cmp.Or(lookAlikeOf(l).Time, "unknown"), l.Signature)
	}

	if len(e.History) > 0 {
		row()
		row("TIME", "KEY", "EVENT", "OUTCOME", "WHY")
	}
	for _, h := range e.History {
		if h.Omitted > 0 {
			row("-", "-", fmt.Sprintf("%d omitted", h.Omitted), "-", "-")
		}
		row(timestamp(h.Time), cmp.Or(h.Key, "-"), eventSummary(h), h.Outcome.String(), cmp.Or(h.Why, "-"))
	}
	row()
	field("Next:", e.Advice)
	if len(e.LookAlikes) > 0 && !e.Held {
		id := shellArgument(e.Record.SequenceID())
		field("", "After a restore, to pair all held records with their payments: payonce reconcile --since 30d")
		field("", "If one of them paid it: payonce resolve --paid SIGNATURE --why TEXT "+id)
		field("", "If none did, and it is still owed: payonce resolve --unpaid --why TEXT "+id)
	}
	field("", nextCommand(e))
	if settled(e) && e.NeedsPerson && !e.Held {
		field("", "Once it is dealt with: payonce close --why TEXT "+shellArgument(e.Record.SequenceID()))
	}
	return page.writeTo(w)
}

// timestamp returns "" for a time that is not known.
func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// outcomeOf returns a record's outcome, and says if it was cancelled.
func outcomeOf(e *payonce.Entry) string {
	if e.Cancelled {
		return e.Outcome.String() + " (cancelled)"
	}
	return e.Outcome.String()
}

// eventSummary returns the EVENT column of the history.
func eventSummary(h payonce.Event) string {
	switch {
	case h.Closed:
		return "closed by " + h.By
	case h.Cancelled:
		return "cancelled by " + h.By
	case h.Unverified:
		return "resolved by " + h.By + ", unverified"
	case h.By != "":
		return "resolved by " + h.By
	case h.Key == "":
		return "checked"
	}
	sent := "sent"
	if h.Repeats > 0 {
		sent = fmt.Sprintf("sent %d times", h.Repeats+1)
	}
	if h.HTTPStatus != 0 {
		return fmt.Sprintf("%s: %s (%d)", sent, h.Ending, h.HTTPStatus)
	}
	return sent + ": " + string(h.Ending)
}

// nextCommand returns the line that follows the entry's advice: what to run or read next.
func nextCommand(e *payonce.Entry) string {
	switch id := e.Record.SequenceID(); {
	case e.Held:
		return ""
	case isStillPayable(e):
		return "To make sure that it is never paid, as before a refund: payonce cancel --why TEXT " + shellArgument(id)
	case settled(e):
		return ""
	case e.NeedsPerson:
		return "See " + runbookURL
	case e.Mode != providers.ModeChain && e.Reference == "":
		return "There is no evidence to check: run the payout's job again."
	default:
		return "To settle it without sending: payonce check " + shellArgument(id)
	}
}

// shellArgument returns a record's id as it is typed after a command.
func shellArgument(id string) string {
	if strings.HasPrefix(id, "-") {
		return "-- " + shellQuote(id)
	}
	return shellQuote(id)
}

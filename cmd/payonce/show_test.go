package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

func TestShowFindsWhatWasPasted(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.box.Knot.Script(sandbox.FailBeforePaying)
		receipt := d.pay("1")
		d.submit("2", sandbox.None)
		d.vars = map[string]string{envJournal: d.vars[envJournal] + "\n"} // no credentials

		sig := receipt.Signature
		for _, typed := range []string{
			"payout-1", " payout-1\u200b\r\n", "payout-1~2", sig, "  " + sig + " ",
			receipt.ExplorerURL, "<https://explorer.solana.com/tx/" + sig + "?cluster=devnet>", "solscan.io/tx/" + sig + "/",
		} {
			out := d.run(exitOK, "show", typed)
			out.stdout.has("Record payout-1 Outcome Succeeded", "To "+payout("1").To, "Amount 2.01", "Explorer "+receipt.ExplorerURL,
				"payout-1 sent: server_error (500) Unknown", "payout-1~2 sent: accepted (200)", "Next: It is paid")
			out.stderr.is("")
		}
		d.run(exitOK, "show", d.wantOutcome("2", payonce.Pending).Reference).stdout.has("Record payout-2", "payonce check payout-2")

		for _, typed := range []string{"payout-3", "1", sig[1:], "two words", "\x1b[2J", "postgres://u:hunter2@db/j"} {
			out := d.run(exitNotFound, "show", typed)
			out.stderr.has("no record has the id or reference", "journal.db")
			out.stdout.is("")
		}
	})
}

func TestJSONFieldsAreStable(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.strand("1", sandbox.LoseReply, trustAPI)
		e := d.wantOutcome("1", payonce.Unknown)
		d.run(exitOK, "show", "payout-1", "--json").stdout.is(`{"record":"payout-1","kind":"payout","id":"1","outcome":"Unknown",` +
			`"provider":"Knot","host":"api.useknot.xyz","mode":"TrustAPI","cluster":"","wallet":"` + e.Wallet + `","operation":"transfer",` +
			`"payload":{"amount":"2.01","mint":"` + sandbox.USDC + `","to":"` + payout("1").To + `"},` +
			`"key":"payout-1","reference":"","explorer_url":"","delivered":"","fee":"","network_cost":"",` +
			`"status":"","hash":"","network_fee":"","look_alikes":[],"held":false,"needs_person":false,"closed":false,"cancelled":false,` +
			`"note":"` + e.Note + `","advice":"` + e.Advice + `","paid_at":"","created":"2000-01-01T00:00:00Z","updated":"2000-01-01T00:00:00Z",` +
			`"history":[{"time":"2000-01-01T00:00:00Z","key":"payout-1","ending":"unanswered","http_status":0,"outcome":"Unknown","by":"","why":"` + e.History[0].Why + `","repeats":0,"unverified":false,"closed":false,"cancelled":false,"omitted":0}]}` + "\n")
	})
	payload := recordOf(&payonce.Entry{Payload: []payonce.Field{{Name: "PositionID", Value: "a"}, {Name: "AmountX", Value: "b"}}}).Payload
	if payload["position_id"] != "a" || payload["amount_x"] != "b" {
		t.Errorf("the payload is %v", payload)
	}
}

// Every run is vetted for control characters; this gives them something to find.
func TestHandEditedTextStaysText(t *testing.T) {
	const evil = "\x1b]0;x\a\u009b2J\x7f\u202e\U000e0041\r\nOutcome\tSucceeded"
	atDesk(t, func(d *desk) {
		quoted, err := json.Marshal(evil)
		must(d, err)
		data := strings.ReplaceAll(`{"format":1,"outcome":"Unknown","provider":"Knot","mode":"TrustAPI","host":$,"cluster":$,"wallet":$,"operation":$,
			"payload":[{"name":$,"value":$}],"key":$,"explorer_url":$,"note":$,"transaction":{"status":$},
			"history":[{"key":$,"ending":$,"why":$},{"by":$}]}`, "$", string(quoted))
		must(d, d.journal.Save(d.Context(), payonce.Row{ID: "edited", Version: 1, Data: []byte(data)}))
		must(d, d.journal.Save(d.Context(), payonce.Row{ID: evil + "\xff", Version: 1, Data: []byte(data)}))

		for line, code := range map[string]exitCode{
			"list": exitOK, "show edited": exitOK, "check edited": exitRefused, "resolve edited --unpaid --why x": exitRefused,
		} {
			out := d.run(code, strings.Fields(line)...)
			stream{d.T, out.stdout.s + out.stderr.s}.has(`\x1b]0;x\a\u009b2J\x7f\u202e\U000e0041\r\nOutcome\tSucceeded`)
			d.run(code, strings.Fields(line+" --json")...)
		}
		if got := lines[record](d.run(exitOK, "show", "edited", "--json").stdout)[0].Key; got != evil {
			d.Errorf("the JSON decodes as %q, want %q", got, evil)
		}
		d.run(exitFailed, "check", "--all").stdout.has("1 failed; skipped 1 of other wallets")
	})
}

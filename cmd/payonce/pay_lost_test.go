package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/sandbox"
)

// This file has the files that are paid after the journal has lost payments.

func (d *desk) rowsOf(want exitCode, args []string) []rowJSON {
	d.Helper()
	return lines[payJSON](d.run(want, append(args, "--json")...).stdout)[0].Rows
}

func TestThePlanGoesByWhatARecordReallyPaid(t *testing.T) {
	onEachProvider(t, func(d *desk, provider string) {
		const paid, edited = "BOB,20\nBOB,30", "BOB,20\nBOB,30\nBOB,5"
		d.run(exitOK, d.payArgs(provider, paid)...)
		d.loseJournal()
		d.run(exitUnsettled, d.payArgs(provider, edited)...) // The record that asks for 5 turns out to have paid 20.

		d.run(exitRefused, d.payArgs(provider, "BOB,20", "--batch", "rest")...).stdout.has(`batch "may" paid 20 USDC`)
		d.run(exitRefused, d.payArgs(provider, edited)...).stdout.has("line 1: this batch paid 20 USDC", "undo that edit")
		d.run(exitOK, d.payArgs(provider, paid)...)
		d.run(exitOK, d.payArgs(provider, "BOB,5", "--batch", "rest")...)
		d.wantLedger("BOB 5", "BOB 20", "BOB 30")
	})
}

func TestARecordResolvedToAnotherRowsPaymentDoesNotFreeThatRow(t *testing.T) {
	for resolved := range 2 {
		atDesk(t, func(d *desk) {
			args := d.payArgs("knot", "BOB,20\nBOB,30")
			d.run(exitOK, args...)
			d.box.Knot.Restart()
			d.loseJournal()
			held := d.rowsOf(exitUnsettled, args)
			d.run(exitOK, "resolve", held[resolved].Record, "--paid", d.box.Payments()[1-resolved].Reference, "--why", "seen on chain", "--yes")
			defer d.wantLedger("BOB 20", "BOB 30")
			d.run(exitRefused, args...).stdout.has("under a record that asked for")
		})
	}
}

// Once Bob's 40 is deleted, his 60 is held, and his new row is answered with that very payment, which releases the hold.
func TestAHeldRowIsNotSentOnceAnotherRecordHasItsPayment(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.run(exitOK, d.payArgs("knot", "BOB,20\nBOB,40\nBOB,60")...)
		d.loseJournal()
		edited := d.payArgs("knot", "BOB,20\nBOB,60\nBOB,70")
		d.run(exitUnsettled, edited...)
		d.box.Knot.Restart()
		defer d.wantLedger("BOB 20", "BOB 40", "BOB 60")
		d.run(exitRefused, edited...).stdout.has("line 2: this batch paid 60 USDC", "under a record that asked for 70 USDC")
	})
}

// bareReplies leaves only an id and a status in Finrock's replies to a create. A status that is not empty replaces Finrock's.
func (d *desk) bareReplies(status string) func(*app) {
	return func(a *app) {
		a.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
			resp, err := d.box.RoundTrip(r)
			if err != nil || r.Method != http.MethodPost {
				return resp, err
			}
			defer resp.Body.Close()
			var tx struct {
				ID     string `json:"id"`
				Status string `json:"status"`
			}
			if err := json.NewDecoder(resp.Body).Decode(&tx); err != nil {
				return nil, err
			}
			if status != "" {
				tx.Status = status
			}
			body, err := json.Marshal(tx)
			return &http.Response{StatusCode: resp.StatusCode, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(body)), ContentLength: -1}, err
		})
	}
}

func TestABareReplyFromFinrockDoesNotHideAConflict(t *testing.T) {
	for _, status := range []string{"", "Success"} {
		atDesk(t, func(d *desk) {
			d.runWith(d.Context(), d.bareReplies(""), exitOK, d.payArgs("finrock", "BOB,20\nBOB,30")...)
			d.loseJournal()
			edited := d.payArgs("finrock", "BOB,20\nBOB,30\nBOB,5")
			out := d.runWith(d.Context(), d.bareReplies(status), exitUnsettled, edited...)
			time.Sleep(time.Hour)
			d.wantLedger("BOB 20", "BOB 30")
			out.stdout.has("Lines 1, 2: Not sent, as line 3 has a conflict")
			for range 2 {
				d.runWith(d.Context(), d.bareReplies(status), exitRefused, edited...)
			}
			d.wantLedger("BOB 20", "BOB 30")
		})
	}
}

func TestTheNextRankWaitsUntilFinrockShowsTheLast(t *testing.T) {
	atDesk(t, func(d *desk) {
		args := d.payArgs("finrock", "BOB,20\nBOB,30")
		d.box.Finrock.ScriptReads(sandbox.Refuse)
		d.runWith(d.Context(), d.bareReplies(""), exitUnsettled, args...).stdout.has("Line 2: Not sent: line 1 pays the same recipient")
		d.wantLedger("BOB 20")
		d.runWith(d.Context(), d.bareReplies(""), exitOK, args...)
		d.wantLedger("BOB 20", "BOB 30")
	})
}

func TestAnOldPaymentThatIsFoundAgainSaysWhenItWasMade(t *testing.T) {
	onEachProvider(t, func(d *desk, provider string) {
		d.run(exitOK, d.payArgs(provider, "ANN,10")...)
		time.Sleep(map[string]time.Duration{"knot": 20 * time.Hour, "finrock": 30 * day}[provider]) // Knot keeps a key for a day.
		d.loseJournal()
		d.run(exitOK, d.payArgs(provider, "ANN,10\nDAN,1")...).stdout.has("Line 1: It was paid on 1 Jan 2000, and not by this run", "new name")
		d.wantLedger("ANN 10", "DAN 1")
	})
}

func TestResumeKeepsTheGuardAgainstRepeats(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.run(exitOK, d.payArgs("finrock", "ANN,10")...)
		time.Sleep(day)
		d.loseJournal()
		d.run(exitOK, d.payArgs("finrock", "BOB,20", "--batch", "rest")...)
		time.Sleep(20 * day)
		d.run(exitOK, d.payArgs("finrock", "ANN,10")...)
		d.run(exitRefused, d.payArgs("finrock", "ANN,10\nBOB,20", "--resume")...).stdout.has(`batch "rest" paid 20`)
		d.wantLedger("ANN 10", "BOB 20")
	})
}

func TestADryRunSaysWhatHoldsARow(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.run(exitOK, d.payArgs("knot", staff)...)
		d.box.Knot.Restart()
		d.box.Knot.SetBalance("USDC", decimal.NewFromInt(2))
		time.Sleep(time.Hour)
		d.loseJournal()
		out := d.run(exitOK, d.payArgs("knot", staff+"DAN,1", "--dry-run")...)
		out.stderr.has("4 rows would need a person")
		if strings.Contains(out.stdout.s, "payonce show") {
			d.Errorf("the journal has no record to show:\n%s", out.stdout.s)
		}
		d.run(exitRefused, d.payArgs("knot", staff+"DAN,1", "--yes=false")...).stderr.has(
			"pays up to 101 USDC, plus fees, for 5 rows", "4 rows (100 USDC) may be paid already")
	})
}

func TestAShortfallSaysThatARowMayBePaidAlready(t *testing.T) {
	atDesk(t, func(d *desk) {
		ctx, interrupt := context.WithCancel(d.Context())
		defer interrupt()
		d.box.Knot.SetBalance("USDC", decimal.NewFromInt(11))
		time.Sleep(time.Minute)
		d.box.Knot.Script(sandbox.LoseRequest)
		args := d.payArgs("knot", "ANN,10")
		d.runWith(ctx, func(a *app) {
			a.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
				if isSend(r) {
					defer interrupt()
				}
				return d.box.RoundTrip(r)
			})
		}, exitInterrupted, args...)
		d.box.Knot.SetBalance("USDC", decimal.NewFromInt(1))
		time.Sleep(time.Minute)
		d.run(exitRefused, args...).stdout.has("add funds, or first run payonce check --all: 1 of the rows may be paid already")
	})
}

func TestARefusalByFinrockLeavesNoGapInTheRanks(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.box.Finrock.Script(sandbox.Refuse)
		d.run(exitUnsettled, d.payArgs("finrock", "BOB,5\nBOB,80")...).stdout.has("Line 2: Not sent: line 1 pays the same recipient")
		d.loseJournal()
		d.run(exitOK, d.payArgs("finrock", "BOB,80")...)
		time.Sleep(time.Hour)
		d.wantLedger("BOB 80")
	})
}

package main

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// staff pays Bob twice, so that an edit can move his rows' ranks.
const staff = "to,amount\nANN,10\nBOB,30\nBOB,20\nCAT,40\n"

var people = strings.NewReplacer("ANN", sandbox.Address("Ann"), "BOB", sandbox.Address("Bob"), "CAT", sandbox.Address("Cat"), "DAN", sandbox.Address("Dan"))

// sheet saves a file under a new name.
func (d *desk) sheet(content string) string {
	path := filepath.Join(d.TempDir(), "payouts.csv")
	must(d, os.WriteFile(path, []byte(people.Replace(content)), 0o600))
	return path
}

// payArgs pay a file in USDC as batch "may". Later flags replace those.
func (d *desk) payArgs(provider, content string, more ...string) []string {
	return append([]string{"pay", d.sheet(content), "--batch", "may", "--provider", provider, "--asset", "USDC", "--yes"}, more...)
}

// wantLedger checks what was really paid, given in any order as "ANN 10".
func (d *desk) wantLedger(want ...string) {
	d.Helper()
	got := convert(d.box.Payments(), func(p sandbox.Payment) string { return p.To + " " + p.Amount.String() })
	want = convert(want, people.Replace)
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		d.Fatalf("the ledger has %q, want %q", got, want)
	}
}

var staffPaid = []string{"ANN 10", "BOB 20", "BOB 30", "CAT 40"}

func onEachProvider(t *testing.T, test func(d *desk, provider string)) {
	for _, provider := range []string{"knot", "finrock"} {
		t.Run(provider, func(t *testing.T) { atDesk(t, func(d *desk) { test(d, provider) }) })
	}
}

func TestPayShowsThePlanAsksAndReports(t *testing.T) {
	atDesk(t, func(d *desk) {
		report := filepath.Join(d.TempDir(), "report.csv")
		args := d.payArgs("knot", staff, "--yes=false", "--report", report)
		d.run(exitOK, append(args, "--dry-run")...).stdout.has(people.Replace("3 BOB 30 USDC not sent"), "USDC 0 100 1.40 1000000000")
		d.run(exitRefused, args...).stderr.has("no terminal")
		d.runWith(d.Context(), typing(strings.NewReader("\n")), exitRefused, args...).stderr.has("pays up to 100 USDC, plus fees, for 4 rows")
		d.run(exitUsage, append(args, "--report", args[1])...).stderr.has("the file that is being paid")
		d.run(exitOK, "list", "--all").stdout.is("")
		d.wantLedger()

		out := d.runWith(d.Context(), func(a *app) { a.stdinIsTerminal, a.stderrIsTerminal = true, true }, exitOK, args...)
		out.stderr.has("Pay now? [y/N]", "Paying: 3 of 4 rows done")
		out.stdout.has("4 of 4 rows paid, 4 of them confirmed in this run")
		d.wantLedger(staffPaid...)
		if last := d.box.Payments()[3]; last.Amount.String() != "30" {
			d.Errorf("the last payment is %v, and not Bob's larger one", last)
		}
		written, err := os.ReadFile(report)
		must(d, err)
		stream{d.T, string(written)}.has("-1,Succeeded,"+d.box.Payments()[0].Reference, ",30,0.4,0.000005,2000-01-01T00:00:")

		// With nothing to pay there is no question.
		d.run(exitOK, "pay", report, "--batch", "May", "--provider", "knot", "--asset", "usdc").stdout.has("Paid already, and not sent again: 4 rows, on 1 Jan 2000")
		if rows := lines[payJSON](d.run(exitOK, append(args, "--json")...).stdout)[0].Rows; len(rows) != 4 || rows[1].State != "paid" {
			d.Errorf("the rows are %+v", rows)
		}
		d.pay("other")
		if listed := lines[record](d.run(exitOK, "list", "--batch", "MAY", "--json").stdout); len(listed) != 4 {
			d.Errorf("the batch has %+v", listed)
		}
		d.wantPayments(5)
	})
}

func TestNoEditOfAPaidFilePaysTwice(t *testing.T) {
	onEachProvider(t, func(d *desk, provider string) {
		d.run(exitOK, d.payArgs(provider, staff)...)
		for _, same := range []string{
			staff,
			"to,amount\nCAT,40\nBOB,20\nBOB,30\nANN,10\n",
			"\ufeffMay\r\n\r\nAmount;Name;Wallet\r\n10,00;a; ANN\r\n30,0;b;BOB\r\n20;b;BOB\r\n40;c;CAT\r\n",
			"ANN\t10.00\nBOB\t30.00\nBOB\t20.00\nCAT\t40.00",
		} {
			d.run(exitOK, d.payArgs(provider, same, "--batch", " MAY ")...).stdout.has("0 of them confirmed in this run")
		}
		for edit, want := range map[string]string{
			staff + "BOB,5":  "line 4: this batch paid 20 USDC to BOB on 1 Jan 2000",
			staff + "ANN,10": "--allow-duplicates",
			strings.Replace(staff, "BOB,20\n", "", 1): "paid 20 USDC to BOB",
			strings.Replace(staff, "ANN,10\n", "", 1): "the file no longer has that row: put the row back",
			strings.Replace(staff, ",20", ",35", 1):   "line 3: this batch paid 30 USDC",
			strings.Replace(staff, ",10", ",11", 1):   "line 2: it pays 11 USDC to ANN, but this batch paid 10 USDC",
			strings.Replace(staff, "CAT", "DAN", 1):   "paid 40 USDC to CAT",
			strings.Replace(staff, ",40", ",4O", 1):   "line 5: the amount",
			"to,amount\nDAN,1":                        "paid 10 USDC to ANN",
		} {
			out := d.run(exitRefused, d.payArgs(provider, edit, "--allow-repeats", "--resume")...)
			out.stdout.has(people.Replace(want))
			out.stderr.has("nothing was sent")
		}
		other := map[string]string{"knot": "finrock", "finrock": "knot"}[provider]
		d.run(exitRefused, d.payArgs(other, staff)...)
		d.run(exitRefused, d.payArgs(provider, staff, "--asset", "USDT")...)
		d.run(exitRefused, d.payArgs(provider, staff, "--batch", "may-2")...).stdout.has(`line 2: batch "may" paid 10`, "--allow-repeats")
		d.run(exitRefused, d.payArgs(other, staff, "--batch", "may-2", "--asset", "USDT")...).stdout.has("--allow-repeats")
		d.wantLedger(staffPaid...)

		// Rows that move no other may be added.
		longer := staff + "BOB,31\nDAN,1\n"
		time.Sleep(5*day + time.Hour)
		d.vars[envKnotToken] = d.box.Knot.NewToken()
		d.run(exitRefused, d.payArgs(provider, staff)...).stdout.has("over five days ago", "--resume")
		d.run(exitOK, d.payArgs(provider, longer, "--resume")...)
		time.Sleep(5*day + time.Hour)
		d.vars[envKnotToken] = d.box.Knot.NewToken()
		d.run(exitOK, d.payArgs(provider, "ANN,10", "--batch", "june")...)
		d.run(exitOK, d.payArgs(provider, "ANN,10\nANN,10", "--batch", "bonus", "--allow-repeats", "--allow-duplicates")...)
		d.wantLedger(append(staffPaid, "BOB 31", "DAN 1", "ANN 10", "ANN 10", "ANN 10")...)
	})
}

func TestRowsThatWerePaidElsewhereAreNotCalledPaid(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.run(exitOK, d.payArgs("knot", staff)...)
		d.box = sandbox.New(sandbox.Wallet("another"))
		d.vars[envKnotToken] = d.box.Knot.Token
		d.run(exitRefused, d.payArgs("knot", staff+"DAN,1")...).stdout.has("another provider or wallet")
		d.wantLedger()
	})
}

func TestPayListsEveryProblemAtOnce(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.box.Knot.SetBalance("USDC", decimal.NewFromInt(60))
		time.Sleep(time.Minute)
		out := d.run(exitRefused, d.payArgs("knot", staff+"Total,100\n"+d.box.Knot.Wallet+",1\n")...)
		out.stdout.has("line 6: the recipient \"Total\"", "line 7: the recipient "+d.box.Knot.Wallet+": it is the paying wallet's own address",
			"the wallet has 60 USDC, and the batch needs 101.40 with fees: add funds")
		if got := lines[payJSON](d.run(exitRefused, d.payArgs("knot", staff, "--json")...).stdout)[0]; len(got.Problems) != 1 || len(got.Rows) != 0 {
			d.Errorf("got %+v", got)
		}

		const ripple = "rHb9CJAWyB4rj91VRWn96DkukG4bwdtyTh,5"
		d.run(exitRefused, d.payArgs("finrock", ripple, "--asset", "XRP")...).stdout.has("--no-tag-needed")
		d.box.Solana.SetDown(true)
		d.run(exitFailed, d.payArgs("knot", staff)...).stderr.has("nothing was sent, as the file could not be checked")
		d.run(exitRefused, d.payArgs("knot", staff+"Total,100")...).stdout.has("line 6")
		d.wantLedger()
		d.run(exitOK, d.payArgs("finrock", ripple, "--asset", "XRP", "--no-tag-needed")...)
		d.wantPayments(1)
	})
}

func TestPayKeepsTheLimitsInTheEnvironment(t *testing.T) {
	onEachProvider(t, func(d *desk, provider string) {
		variable := map[string]string{"knot": envKnotLimits, "finrock": envFinrockLimits}[provider]
		for _, bad := range []string{"USDC=5", `[{"Asset": "USDC", "PerDya": 5}]`, `[] [{"Asset": "USDC"}]`, `[{"Asset": "USDC", "PerDay": -5}]`} {
			d.vars[variable] = bad
			d.run(exitUsage, d.payArgs(provider, staff)...).stderr.has(variable)
		}
		d.vars[variable] = `[{"Asset": "USDC", "PerPayment": 35}]`
		d.run(exitRefused, d.payArgs(provider, staff)...).stdout.has("line 5: over the limit: 40 USDC is more than PerPayment")
		d.wantLedger()

		d.vars[variable] = `[{"Asset": "USDC", "PerDay": "75"}]`
		d.run(exitOK, d.payArgs(provider, staff, "--dry-run")...).stdout.has("Line 3: Not sent: over the limit")
		d.run(exitUnsettled, d.payArgs(provider, staff)...).stdout.has("not sent 1 row 30 USDC", "Run the same command again after 2 Jan 2000")
		d.wantLedger("ANN 10", "BOB 20", "CAT 40")
		time.Sleep(day + time.Hour)
		d.run(exitOK, d.payArgs(provider, staff)...)
		d.wantLedger(staffPaid...)
	})
}

func TestKnotsDailyLimitStopsTheRun(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.box = sandbox.New(sandbox.BlockTime(400 * time.Millisecond))
		d.vars[envKnotToken] = d.box.Knot.Token
		policy := d.box.Knot.Policy()
		policy.DailyLimitUSD = 45
		d.box.Knot.SetPolicy(policy)
		d.run(exitRefused, d.payArgs("knot", staff+"DAN,46")...).stdout.has("line 6: $46 is over the policy's limit")
		d.run(exitOK, d.payArgs("knot", staff, "--dry-run")...).stdout.has("Warning: Knot's daily limit will stop this run")
		d.run(exitUnsettled, d.payArgs("knot", staff)...).stderr.has("a daily limit has been reached")

		// What is left is paid another way, and the old batch is picked up much later.
		d.box.Knot.SetPolicy(sandbox.New().Knot.Policy())
		d.run(exitOK, d.payArgs("knot", "BOB,30", "--batch", "rest")...)
		time.Sleep(6 * day)
		d.run(exitRefused, d.payArgs("knot", staff, "--resume")...).stdout.has(`line 3: batch "rest" paid 30`)
		d.run(exitOK, d.payArgs("knot", strings.Replace(staff, "BOB,30\n", "", 1), "--resume")...)
		d.wantLedger(staffPaid...)
	})
}

func TestAFailedRowStaysOwedUntilItIsCancelled(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.box.Finrock.Script(sandbox.EndFailed)
		out := d.run(exitUnsettled, d.payArgs("finrock", "ANN,10", "--json")...)
		out.stderr.has("needs a person 1 row", "It failed, but may yet be paid unless it is cancelled", "payonce show payoutfile-may:")
		id := lines[payJSON](out.stdout)[0].Rows[0].Record
		d.run(exitUnsettled, d.payArgs("finrock", "ANN,10\nBOB,20")...)
		d.run(exitRefused, d.payArgs("finrock", "BOB,20")...).stdout.has("payonce cancel --why TEXT " + id)
		time.Sleep(6 * day)
		d.run(exitRefused, d.payArgs("finrock", "ANN,10", "--batch", "again")...).stdout.has("may have paid 10", id)

		d.run(exitOK, "cancel", id, "--why", "paid in a new batch", "--yes")
		d.run(exitUnsettled, d.payArgs("finrock", "ANN,10\nBOB,20", "--resume")...).stdout.has("cancelled 1 row")
		d.run(exitUnsettled, d.payArgs("finrock", "ANN,12\nBOB,20", "--resume")...).stdout.has("cancelled when that was for 10 USDC")
		d.run(exitRefused, d.payArgs("finrock", "ANN,10\nANN,5\nBOB,20", "--resume")...).stdout.has("line 1: 10 USDC to", "was cancelled, but a smaller")
		d.run(exitOK, d.payArgs("finrock", "BOB,20", "--resume")...)
		d.run(exitOK, d.payArgs("finrock", "ANN,10", "--batch", "again")...)
		d.wantLedger("ANN 10", "BOB 20")
	})
}

// A person's word that Finrock has not paid can be wrong, so the row keeps its place.
func TestARowThatWasResolvedAsUnpaidOnFinrockMayBePaid(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.box.Finrock.Script(slices.Repeat([]sandbox.Fault{sandbox.LoseReply}, 15)...)
		rows := lines[payJSON](d.run(exitUnsettled, d.payArgs("finrock", "BOB,20\nBOB,30", "--json")...).stdout)[0].Rows
		if rows[0].State != "not confirmed" || !strings.Contains(rows[1].Note, "line 1 pays the same recipient") {
			d.Errorf("the rows are %+v", rows)
		}
		d.run(exitOK, "resolve", rows[0].Record, "--unpaid", "--why", "not seen", "--yes")
		d.run(exitRefused, d.payArgs("finrock", "BOB,5\nBOB,20\nBOB,30")...)
		d.run(exitRefused, d.payArgs("finrock", "BOB,20", "--batch", "again")...)
		d.run(exitOK, d.payArgs("finrock", "BOB,20\nBOB,30")...)
		d.wantLedger("BOB 20", "BOB 30")
	})
}

func TestPayFollowsFinrockUntilTheTimeout(t *testing.T) {
	atDesk(t, func(d *desk) {
		out := d.run(exitUnsettled, d.payArgs("finrock", staff, "--timeout", "20s")...)
		out.stdout.has("not confirmed 4 rows", "Lines 2, 3, 4, 5: It was accepted, and is not final yet")
		out.stderr.has("--timeout has passed")
		d.run(exitOK, d.payArgs("finrock", staff)...)

		began := time.Now()
		d.box.Finrock.Script(sandbox.EndAs("AML_Blocked"))
		d.run(exitUnsettled, d.payArgs("finrock", staff+"DAN,1")...).stdout.has("Line 6:", "AML_Blocked")
		if waited := time.Since(began); waited > 2*time.Minute {
			d.Errorf("it waited %v for a payment that needs a person", waited)
		}
		d.wantLedger(staffPaid...)
	})
}

func TestALostJournalAndAnEditedFilePayNobodyTwice(t *testing.T) {
	onEachProvider(t, func(d *desk, provider string) {
		d.run(exitOK, d.payArgs(provider, staff)...)
		d.loseJournal()
		d.run(exitOK, d.payArgs(provider, staff)...)

		// Bob's new row takes the record of his first payment, and his last row gets one that was never sent.
		d.loseJournal()
		edited := d.payArgs(provider, staff+"BOB,5\n")
		out := d.run(exitUnsettled, append(edited, "--json")...)
		out.stderr.has("Line 6: Money moved, but not as the row asks")
		for _, row := range lines[payJSON](out.stdout)[0].Rows {
			if row.Outcome == payonce.NotExecuted {
				d.Errorf("the result denies a payment: %+v", row)
			}
		}
		d.run(exitRefused, edited...).stdout.has("line 4: this batch paid 20 USDC")
		d.wantLedger(staffPaid...)
	})
}

func (d *desk) loseJournal() {
	d.vars[envJournal] = filepath.Join(d.TempDir(), "new.db")
	d.run(exitOK, "init")
}

func TestHeldRowsGetRecordsToResolve(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.run(exitOK, d.payArgs("knot", staff)...)
		d.box.Knot.Restart()
		d.loseJournal()
		d.run(exitOK, d.payArgs("knot", staff, "--dry-run")...).stdout.has("needs a person")
		d.run(exitUnsettled, d.payArgs("knot", staff+"DAN,1")...).stdout.has("paid 1 row", "needs a person 4 rows")
		d.run(exitOK, "reconcile", "--since", "1d", "--resolve", "--why", "the journal was lost", "--yes")
		d.run(exitOK, d.payArgs("knot", staff+"DAN,1")...)
		d.wantLedger(append(staffPaid, "DAN 1")...)
	})
}

func TestCtrlCAtAnyRequestIsSafe(t *testing.T) {
	for _, provider := range []string{"knot", "finrock"} {
		for sends := 1; sends <= len(staffPaid); sends++ {
			atDesk(t, func(d *desk) {
				ctx, interrupt := context.WithCancel(d.Context())
				defer interrupt()
				report := filepath.Join(d.TempDir(), "report.csv")
				args := d.payArgs(provider, staff, "--report", report)
				out := d.runWith(ctx, func(a *app) {
					a.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
						resp, err := d.box.RoundTrip(r)
						if len(d.box.Payments()) >= sends {
							interrupt()
						}
						return resp, err
					})
				}, exitInterrupted, args...)
				out.stdout.has("not confirmed", "Do not pay it another way")

				written, err := os.ReadFile(report)
				must(d, err)
				for _, p := range d.box.Payments() {
					for line := range strings.Lines(string(written)) {
						if strings.HasPrefix(line, p.To+","+p.Amount.String()+",") && strings.Contains(line, "Not") {
							d.Errorf("the report denies a payment: %s", line)
						}
					}
				}
				d.run(exitOK, args...)
				d.wantLedger(staffPaid...)
			})
		}
	}
}

func TestARerunWaitsForTheAllowanceThatTheLastRunUsed(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.box.Knot.ScriptReads(slices.Repeat([]sandbox.Fault{sandbox.RateLimited}, 10)...)
		d.run(exitOK, d.payArgs("knot", staff)...)
		d.wantLedger(staffPaid...)
	})
}

func TestARerunSaysThatItWaitsForALease(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.box.Knot.Script(sandbox.Refuse)
		id := lines[payJSON](d.run(exitUnsettled, d.payArgs("knot", "ANN,10", "--json")...).stdout)[0].Rows[0].Record
		row, err := d.journal.Load(d.Context(), payonce.ByID, id)
		must(d, err)
		row.Version, row.Outcome, row.Lease = row.Version+1, payonce.Unknown, time.Minute // A worker took it, and died.
		must(d, d.journal.Save(d.Context(), row))

		d.run(exitRefused, d.payArgs("knot", "ANN,11")...).stdout.has("may have paid")
		d.run(exitOK, d.payArgs("knot", "ANN,10")...).stdout.has("Paying waits for that to end, which takes up to a minute")
		d.wantLedger("ANN 10")
	})
}

func TestAnOpenQuestionKeepsASecondTerminalOut(t *testing.T) {
	atDesk(t, func(d *desk) {
		question, answer := io.Pipe()
		first := make(chan struct{})
		args := d.payArgs("knot", staff, "--yes=false")
		go func() {
			defer close(first)
			d.runWith(d.Context(), typing(question), exitOK, args...)
		}()
		time.Sleep(time.Hour)
		synctest.Wait()
		d.run(exitRefused, d.payArgs("finrock", staff, "--batch", "may-2")...).stderr.has("another payonce pay is running")
		_, err := io.WriteString(answer, "yes\n")
		must(d, err)
		<-first
		d.run(exitRefused, d.payArgs("finrock", staff, "--batch", "may-2")...).stdout.has("--allow-repeats")
		d.wantLedger(staffPaid...)
	})
}

func TestACancellationInAnotherSpellingKeepsItsRow(t *testing.T) {
	atDesk(t, func(d *desk) {
		const evm = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"
		pay := func(rows string) []string { return d.payArgs("finrock", rows, "--asset", "USDT_ETH") }
		id := d.rowsOf(exitOK, append(pay(evm+",10"), "--dry-run"))[0].Record
		flags := []string{"--provider", "finrock", "--to", evm, "--amount", "10.0", "--asset", "usdt_eth", "--why", "refunded", "--yes"}
		d.run(exitOK, append([]string{"cancel", id}, flags...)...)
		d.run(exitRefused, pay(evm+",10\n"+evm+",5")...).stdout.has("was cancelled, but a smaller")
		d.run(exitUnsettled, pay(evm+",10")...).stdout.has("It was cancelled, and is never sent")
		d.wantLedger()

		// That would be another record, and the row's own could still be paid.
		d.run(exitUsage, append([]string{"cancel", strings.Replace(id, "may", "June", 1)}, flags...)...).stderr.has("payoutfile-june:")
	})
}

func TestAllOfARecentlyActiveBatchIsCompared(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.run(exitOK, d.payArgs("finrock", "ANN,10")...)
		time.Sleep(4 * day)
		d.run(exitOK, d.payArgs("finrock", "ANN,10\nBOB,20")...)
		time.Sleep(4 * day)
		again := d.payArgs("finrock", "ANN,10\nCAT,40", "--batch", "may-2")
		d.run(exitRefused, again...).stdout.has(`line 1: batch "may" paid 10 USDC`)
		d.run(exitOK, append(again, "--allow-repeats", "--dry-run")...).stdout.has(`Warning: Line 1 is a repeat: batch "may" paid 10 USDC`)
		d.wantLedger("ANN 10", "BOB 20")
		time.Sleep(2 * day)
		d.run(exitOK, again...)
	})
}

func TestAReportIsNeverLeftToDenyAPayment(t *testing.T) {
	atDesk(t, func(d *desk) {
		path := filepath.Join(d.TempDir(), "report.csv")
		wantNoDenial := func(when string) {
			written, err := os.ReadFile(path)
			if text := string(written); err != nil || strings.Contains(text, "NotExecuted") || strings.Count(text, "payoutfile-may:") != 4 {
				d.Errorf("%s, the report is %s (%v)", when, written, err)
			}
		}
		args := d.payArgs("knot", staff, "--report", path)
		d.run(exitOK, append(args, "--dry-run")...)
		stale, err := os.ReadFile(path)
		must(d, err)
		d.runWith(d.Context(), func(a *app) {
			a.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
				if isSend(r) {
					wantNoDenial("if the run is killed")
				}
				return d.box.RoundTrip(r)
			})
		}, exitOK, args...)

		for _, refused := range []string{staff + "BOB,5", staff + "Total,100"} {
			must(d, os.WriteFile(path, stale, 0o600))
			d.run(exitRefused, d.payArgs("knot", refused, "--report", path)...)
			wantNoDenial("after a refusal")
		}
		d.run(exitUsage, d.payArgs("knot", "DAN,1", "--batch", "june", "--report", path)...).stderr.has(`the report of batch "may"`)
		wantNoDenial("after another batch")
		d.wantLedger(staffPaid...)
	})
}

func TestABatchNamesTheProviderThatBeganIt(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.run(exitOK, d.payArgs("knot", staff)...)
		out := d.run(exitRefused, d.payArgs("finrock", staff)...)
		out.stdout.has("was begun through Knot", "--provider knot")
		out.stderr.has("has 1 problem")
	})
}

func TestAShortPaymentThatIsClosedIsDealtWith(t *testing.T) {
	atDesk(t, func(d *desk) {
		args := d.payArgs("knot", "ANN,10")
		d.box.Solana.Pay(people.Replace("ANN"), "USDC", decimal.NewFromInt(10))
		short := d.box.Solana.Pay(people.Replace("ANN"), "USDC", decimal.RequireFromString("9.9"))
		time.Sleep(time.Minute)
		id := d.rowsOf(exitUnsettled, args)[0].Record
		d.run(exitOK, "resolve", id, "--paid", short, "--why", "paid by hand", "--yes")
		d.run(exitUnsettled, args...).stdout.has("needs a person 1 row")
		d.run(exitOK, "close", id, "--why", "the rest was waived")
		before := len(d.box.Payments())
		d.run(exitOK, args...).stdout.has("closed 1 row", "It delivered 9.90 of 10 USDC, and a person has closed it")
		d.run(exitOK, d.payArgs("knot", "ANN,10\nANN,15")...).stdout.has("closed 1 row", "paid 1 row")
		d.wantPayments(before + 1)
	})
}

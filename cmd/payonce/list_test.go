package main

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

func TestListFilters(t *testing.T) {
	atDesk(t, func(d *desk) {
		empty := d.run(exitOK, "list")
		empty.stdout.is("")
		empty.stderr.has("no records match")

		d.strand("9", sandbox.LoseReply)
		time.Sleep(time.Hour)
		d.submit("8", sandbox.Refuse)
		time.Sleep(72 * time.Hour)
		d.pay("7")
		d.submit("6", sandbox.None)

		d.run(exitOK, "list").stdout.has("RECORD OUTCOME AGE PROVIDER OPERATION RECIPIENT AMOUNT ASSET PAID DETAIL",
			"payout-9 Unknown 3d Knot transfer "+payout("9").To+" 2.01 USDC -", "payout-6 Pending 0s Finrock")
		for flags, want := range map[string]string{
			"":                               "96",
			"--all":                          "9876",
			"--needs-person":                 "8",
			"--older-than 2d":                "9",
			"--all --older-than 1w":          "",
			"--outcome not-executed,unknown": "98",
			"--outcome NOT_EXECUTED --outcome Succeeded,": "87",
		} {
			var got string
			for _, r := range lines[record](d.run(exitOK, strings.Fields("list --json "+flags)...).stdout) {
				got += r.ID
			}
			if got != want {
				d.Errorf("list %s gives the payouts %q, want %q", flags, got, want)
			}
		}
	})
}

func TestListSelectsAPeriodByTheTimePaid(t *testing.T) {
	atDesk(t, func(d *desk) {
		time.Sleep(day - time.Minute)
		d.strand("1", sandbox.LoseReply) // It is paid late on the 1st, and checked on the 4th.
		time.Sleep(2 * time.Minute)
		d.pay("2")
		time.Sleep(day)
		d.submit("=3", sandbox.Refuse)
		time.Sleep(day)
		d.run(exitOK, "check", "payout-1")

		for flags, want := range map[string]string{
			"--until 2000-01-01":                    "1",
			"--since 2000-01-02":                    "2=3",
			"--since 2000-01-02 --until 2000-01-02": "2",
			"--until 2000-01-02T00:00":              "1",
			"--since yesterday --until today":       "=3",
			"--since today":                         "",
			"--since all --outcome succeeded":       "12",
			"--since 1600-01-01 --until 2999-01-01": "12=3",
		} {
			var got string
			for _, r := range lines[record](d.run(exitOK, strings.Fields("list --json "+flags)...).stdout) {
				got += r.ID
			}
			if got != want {
				d.Errorf("list %s gives the payouts %q, want %q", flags, got, want)
			}
		}

		const header = "record,outcome,provider,operation,recipient,amount,asset,delivered,fee,network_cost,paid_at,updated,reference,note\n"
		e := d.wantOutcome("1", payonce.Succeeded)
		d.run(exitOK, "list", "--csv", "--until", "1 January 2000").stdout.is(header + "payout-1,Succeeded,Knot,transfer," + payout("1").To +
			",2.01,USDC,2.01,0.1201," + e.NetworkCost.String() + ",2000-01-01T23:59:00Z," + timestamp(e.Updated) + "," + e.Reference + ",\n")
		d.run(exitOK, "list", "--csv").stdout.is(header)
		must(d, d.journal.Save(d.Context(), payonce.Row{ID: "=1+1", Version: 1, Data: []byte(`{"format":1}`)}))
		d.run(exitOK, "list", "--csv").stdout.has(" '=1+1,Unknown")
	})
}

func TestListGoesPastADamagedEntry(t *testing.T) {
	atDesk(t, func(d *desk) {
		must(d, d.journal.Save(d.Context(), payonce.Row{ID: "damaged", Version: 1, Data: []byte("{")}))
		d.strand("1", sandbox.LoseReply)
		out := d.run(exitFailed, "list")
		out.stdout.has("payout-1")
		out.stderr.has("damaged is corrupt", "not complete")
		d.run(exitFailed, "show", "damaged")
	})
}

// A longJournal makes its rows up as they are asked for.
type longJournal struct {
	journal
	given int
}

func (j *longJournal) List(context.Context, payonce.Filter) iter.Seq2[payonce.Row, error] {
	return func(yield func(payonce.Row, error) bool) {
		for j.given = 1; j.given < 10*pageRows; j.given++ {
			if !yield(payonce.Row{ID: fmt.Sprint(j.given), Data: []byte(`{"format":1}`)}, nil) {
				return
			}
		}
	}
}

type closedPipe struct{ buffer }

func (*closedPipe) Write([]byte) (int, error)       { return 0, syscall.EPIPE }
func (*closedPipe) WriteString(string) (int, error) { return 0, syscall.EPIPE }

func TestListStreams(t *testing.T) {
	for json, want := range map[bool]int{true: 1, false: pageRows} {
		j := &longJournal{}
		a := &app{stdout: &closedPipe{}, json: json}
		err := a.list(t.Context(), j, selection{}, a.listFormat(false))
		if codeOf(err) != exitClosedPipe || j.given != want {
			t.Errorf("json %v: the first write came after %d rows (%v), want %d", json, j.given, err, want)
		}
	}
}

func TestAPeriodWithUnsettledRecordsIsNotClean(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.pay("0")
		time.Sleep(2 * day)
		d.strand("1", sandbox.LoseReply)
		d.submit("2", sandbox.None)
		time.Sleep(3 * day)
		third, first := []string{"--since", "2000-01-03", "--until", "2000-01-03"}, []string{"--since", "2000-01-01", "--until", "2000-01-01"}
		list := []string{"list", "--outcome", "succeeded", "--csv"}
		d.run(exitUnsettled, append(list, third...)...).stderr.has("payout-1 is Unknown", "payout-2 is Pending", "payonce check --all")
		d.run(exitUnsettled, append([]string{"reconcile"}, third...)...).stderr.has("payout-1 is Unknown", "1 record")
		d.run(exitOK, append(list, first...)...)
		d.run(exitOK, append([]string{"reconcile"}, first...)...)

		d.run(exitOK, "check", "--all")
		d.run(exitOK, append(list, third...)...).stdout.has("payout-1", "payout-2")
		d.run(exitOK, append([]string{"reconcile"}, third...)...)
	})
}

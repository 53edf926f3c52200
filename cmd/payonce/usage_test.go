package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
)

func TestBadUsage(t *testing.T) {
	atDesk(t, func(d *desk) {
		for line, want := range map[string]string{
			"lsit":                                       "Did you mean this? init list",
			"list --outcome paid":                        `"paid" is not an outcome: want one of Unknown`,
			"list --outcome=":                            "is not an outcome",
			"list --outcome unknown --all":               "outcome",
			"list --older-than 2":                        "with its unit",
			"list --journal=":                            "no journal",
			"list --journal sqlite://j.db":               "plain path",
			"list --csv --json":                          "not both",
			"list --batch=":                              "give the payout a name",
			"list --since 1999-02-01 --until 1999-01-31": "later than --since",
			"list --until all":                           "want a date such as",
			"pay":                                        "name one file",
			"pay a.csv":                                  "--batch needs",
			"pay a.csv --batch --yes":                    "--batch needs",
			"pay a.csv --batch May 2027":                 "put it in quotes",
			"pay a.csv --batch may":                      "both Knot and Finrock",
			"pay a.csv --batch may --provider http":      "want knot|finrock",
			"pay a.csv --batch may --provider knot":      "cannot be read: no such file",
			"cancel payout-1":                            "--why needs",
			"import payout-1 --why x":                    "--paid needs",
			"reconcile --since 2d --until 1d --resolve --why x": "leave out --until",
			"show":                           "name one record",
			"show payout 1":                  "name one record",
			"check":                          "or else pass --all",
			"check payout-1 --all":           "or else pass --all",
			"check payout-1 --older-than 1h": "goes with --all",
			"check --all --timeout 0s":       "more than 0",
			"resolve payout-1 --why x":       "either --paid REFERENCE or --unpaid",
			"resolve payout-1 --unpaid=false --why x":  "either --paid REFERENCE or --unpaid",
			"resolve payout-1 --paid a --unpaid":       "either --paid REFERENCE or --unpaid",
			"resolve payout-1 --paid= --why x":         "--paid needs",
			"resolve payout-1 --paid --yes --why x":    "--paid needs",
			"resolve payout-1 --unpaid":                "--why needs",
			"resolve payout-1 --unpaid --why --yes":    "--why needs",
			"reconcile":                                "pass --since",
			"reconcile --since 03/01/1999":             "want a date such as",
			"reconcile --since 2999-01-01":             "in the future",
			"reconcile --since 1999-01-01 14:30":       "put it in quotes",
			"reconcile --since 2d --yes":               "go with --resolve",
			"reconcile --since 2d --resolve":           "--why needs",
			"sandbox --fault-rate 30":                  "from 0 to 1",
			"sandbox --fault-rate NaN":                 "from 0 to 1",
			"sandbox --block-time 0s":                  "1ms or more",
			"sandbox --finrock-webhook localhost:80":   "an http or https URL",
			"sandbox --port 65536":                     "out of range",
			"check payout-1 --token hunter2":           "unknown flag: --token",
			"postgres://u:hunter2@db/j":                "postgres://u:[hidden]@db/j",
			"list postgres://u@db/j?password=hunter2":  "password=[hidden]",
			"list -journal=postgres://u:a@hunter2@db/": "postgres://u:[hidden]@db/",
		} {
			out := d.run(exitUsage, strings.Fields(line)...)
			out.stderr.has(want)
			out.stdout.is("")
		}
	})
}

func TestHelp(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.vars[envJournal] = "postgres://u:hunter2@db/j"
		d.run(exitOK, "--help").stdout.has("Examples:", "3 the journal has no such record")
		for _, command := range []string{"list", "show", "check", "resolve", "cancel", "import", "init", "pay", "reconcile", "sandbox"} {
			d.run(exitOK, command, "--help").stdout.has("Examples:", "payonce "+command)
		}
	})
}

func TestMistypedJournalCreatesNothing(t *testing.T) {
	atDesk(t, func(d *desk) {
		dir := d.TempDir()
		for _, line := range []string{"list", "show payout-1", "check --all", "resolve payout-1 --unpaid --why x --yes", "cancel payout-1 --provider http --why x --yes", "pay a.csv --batch may"} {
			out := d.run(exitFailed, append(strings.Fields(line), "--journal", filepath.Join(dir, "jornal.db"))...)
			out.stderr.has("jornal.db")
			out.stdout.is("")
		}
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			d.Errorf("the directory has %v (%v)", left, err)
		}
	})
}

func TestInit(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.pay("1")
		d.run(exitOK, "init").stderr.has("exists already")
		d.wantOutcome("1", payonce.Succeeded)

		d.vars[envJournal] = filepath.Join(d.TempDir(), "new.db")
		d.run(exitFailed, "list").stderr.has("payonce init")
		d.run(exitOK, "init").stderr.has("new.db", "ready")
		d.run(exitOK, "list")
	})
}

func TestDuration(t *testing.T) {
	for typed, want := range map[string]time.Duration{
		"0": 0, "400ms": 400 * time.Millisecond, "1h30m": 90 * time.Minute, "2d": 2 * day, " 2 days\n": 2 * day,
		"1.5d": 36 * time.Hour, "1d 12h": 36 * time.Hour, "1w": 7 * day, "10 minutes": 10 * time.Minute, "5min": 5 * time.Minute,
	} {
		var got duration
		if err := got.Set(typed); err != nil || time.Duration(got) != want {
			t.Errorf("%q is %v (%v), want %v", typed, &got, err, want)
		}
	}
	for _, typed := range []string{"", "2", "d", "-2d", "1M", "1 month", "1y", "1 2d", "1.2.3d", "999999999d", "2027-01-01"} {
		var got duration
		if err := got.Set(typed); err == nil {
			t.Errorf("%q was taken for %v", typed, &got)
		}
	}
}

//go:build unix

package main

import (
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce/sandbox"
)

// readmeCommands pay the sample file, as the README shows.
const readmeCommands = `eval "$(payonce sandbox &)"
export PAYONCE_JOURNAL="$(mktemp -d)/journal.db"
payonce init
payonce pay examples/payouts.csv --batch demo --provider knot --yes
payonce pay examples/payouts.csv --batch demo --provider knot --yes   # pays nothing more
kill "$PAYONCE_SANDBOX_PID"
`

func (bin binary) readme(t *testing.T) {
	// The ledger is read just before the sandbox is stopped, and a failure stops it too.
	script := strings.Replace(readmeCommands, "kill ", `payonce reconcile --since all; kill `, 1)
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", `trap 'kill "$PAYONCE_SANDBOX_PID" 2>/dev/null || true' EXIT; `+script)
	cmd.Dir = "../.."
	cmd.Env = []string{"PATH=" + filepath.Dir(string(bin)) + ":" + os.Getenv("PATH"), "TMPDIR=" + t.TempDir()}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	stream{t, string(out)}.has("5 of 5 rows paid, 5 of them confirmed in this run", "5 of 5 rows paid, 0 of them confirmed in this run",
		"USDC 0 1000000000 328.55 3.7855 0", "The journal and the chain agree.")
}

// endLeases stands for the minute after a kill.
const endLeases = "UPDATE payonce_records SET leased_until = created_at"

func endSQLiteLeases(t *testing.T, path string) {
	db, err := sql.Open("sqlite", path)
	must(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), endLeases)
	must(t, err)
}

// twoTerminalsAndAKill kills a run that has paid Bob's first row, and has had no reply.
func (bin binary) twoTerminalsAndAKill(d *desk, provider string, endLeases func()) {
	const bob = "BOB,30\nBOB,20\n"
	d.box.Knot.Script(sandbox.Hang)
	d.box.Finrock.Script(sandbox.Hang)
	first := bin.command(d, d.payArgs(provider, bob)...)
	must(d, first.Start())
	for deadline := time.Now().Add(time.Minute); len(d.box.Payments()) == 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			d.Fatal("the first row was never sent")
		}
	}
	bin.run(d, exitRefused, d.payArgs(provider, bob, "--batch", "may-2", "--allow-repeats")...).stderr.has("another payonce pay is running")
	must(d, first.Process.Kill())
	_ = first.Wait() // It reports the kill.
	_, release, err := d.journal.(journal).TryLock(d.Context())
	for deadline := time.Now().Add(time.Minute); err != nil && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		_, release, err = d.journal.(journal).TryLock(d.Context()) // PostgreSQL takes a moment to see that its client has gone.
	}
	must(d, err)
	release()

	bin.run(d, exitRefused, d.payArgs(provider, bob, "--batch", "may-2")...).stdout.has("may have paid 20")
	bin.run(d, exitRefused, d.payArgs(provider, bob+"BOB,5")...).stdout.has("may have paid 20")
	bin.run(d, exitOK, d.payArgs(provider, bob, "--dry-run")...).stdout.has("not confirmed", "A run that was killed")
	d.wantLedger("BOB 20")
	endLeases()
	bin.run(d, exitOK, d.payArgs(provider, bob)...)
	d.wantLedger("BOB 20", "BOB 30")
}

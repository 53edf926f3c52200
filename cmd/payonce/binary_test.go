//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/pgtest"
	"github.com/payonce/payonce/journal/postgres"
	"github.com/payonce/payonce/journal/sqlite"
	"github.com/payonce/payonce/sandbox"
)

// TestBinary runs the built command, on the real clock and over loopback.
// It waits for events, never for a time, so a busy machine only makes it slower.
func TestBinary(t *testing.T) {
	bin := binary(filepath.Join(t.TempDir(), "payonce"))
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", string(bin), ".").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	t.Run("SQLite", func(t *testing.T) {
		bin.lostReply(listening(t, sqlite.Open, filepath.Join(t.TempDir(), "journal.db")))
	})
	t.Run("PostgreSQL", func(t *testing.T) {
		d := listening(t, postgres.Open, pgtest.URL(t))
		bin.lostReply(d)
		bin.passwordInAFlag(d)
	})
	t.Run("the README's file", bin.readme)
	t.Run("a kill on SQLite", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "journal.db")
		bin.twoTerminalsAndAKill(listening(t, sqlite.Open, path), "knot", func() { endSQLiteLeases(t, path) })
	})
	t.Run("a kill on PostgreSQL", func(t *testing.T) {
		where := pgtest.URL(t)
		bin.twoTerminalsAndAKill(listening(t, postgres.Open, where), "finrock", func() { pgtest.Exec(t, where, endLeases) })
	})
	t.Run("restore", bin.restore)
	t.Run("signals", bin.signals)
	t.Run("sandbox", bin.sandbox)
}

func listening[J journal](t *testing.T, open func(context.Context, string) (J, error), where string) *desk {
	box := sandbox.New(sandbox.NoLimits(), sandbox.BlockTime(time.Millisecond))
	must(t, box.Listen())
	t.Cleanup(box.Close)
	j, err := open(t.Context(), where)
	must(t, err)
	t.Cleanup(func() { j.Close() })
	return newDesk(t, box, j, where)
}

type binary string

// command runs outside the checkout, with none of the tester's own variables.
func (bin binary) command(d *desk, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(d.Context(), string(bin), args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = filepath.Dir(string(bin)), []string{}, new(bytes.Buffer), new(bytes.Buffer)
	for name, value := range d.vars {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

func (d *desk) wait(cmd *exec.Cmd, want exitCode) output {
	d.Helper()
	_ = cmd.Wait() // the code tells
	stdout, _ := cmd.Stdout.(*bytes.Buffer)
	if stdout == nil {
		stdout = new(bytes.Buffer)
	}
	return d.checkOutput(cmd.Args[1:], exitCode(cmd.ProcessState.ExitCode()), want, stdout.String(), fmt.Sprint(cmd.Stderr), false)
}

func (bin binary) run(d *desk, want exitCode, args ...string) output {
	d.Helper()
	cmd := bin.command(d, args...)
	must(d, cmd.Start())
	return d.wait(cmd, want)
}

// loseReply pays while the node goes down, and lets the call's time run out once it has found that.
func (d *desk) loseReply(id string) {
	d.Helper()
	network := &http.Transport{}
	defer network.CloseIdleConnections()
	ctx, timeUp := context.WithCancelCause(d.Context())
	defer timeUp(nil)
	sent := false
	cfg := d.knotConfig()
	cfg.HTTPTransport = roundTripper(func(r *http.Request) (*http.Response, error) {
		if isSend(r) {
			sent = true
			d.box.Solana.SetDown(true)
		} else if sent {
			defer timeUp(context.DeadlineExceeded)
		}
		return network.RoundTrip(r)
	})
	knot, err := payonce.NewKnot(cfg)
	must(d, err)
	d.box.Solana.SetDown(false)
	d.box.Knot.Script(sandbox.LoseReply)
	if _, err := knot.Transfer(ctx, payout(id)); !errors.Is(err, payonce.ErrOutcomeUnknown) {
		d.Fatalf("got %v, want Unknown", err)
	}
}

func (bin binary) lostReply(d *desk) {
	d.loseReply("8472")
	d.loseReply("8473")
	d.wantPayments(2)
	paid := d.box.Payments()

	bin.run(d, exitOK, "list").stdout.has("payout-8472 Unknown", "payout-8473 Unknown")
	bin.run(d, exitOK, "show", "payout-8472").stdout.has("Outcome Unknown", "payout-8472 sent: unanswered", "Money may have moved", "payonce check payout-8472")
	bin.run(d, exitNotFound, "show", "payout-1")

	d.box.Solana.SetDown(false)
	unpaid := []string{"resolve", "payout-8472", "--unpaid", "--why", "the customer says so"}
	bin.run(d, exitRefused, unpaid...).stderr.has("no terminal")
	d.wantOutcome("8472", payonce.Unknown)
	bin.run(d, exitRefused, append(unpaid, "--yes")...).stderr.has("settled, as Succeeded " + paid[0].Reference)

	// Resolve checks first, which has settled that record. The other is left for check.
	d.wantOutcome("8473", payonce.Unknown)
	for i, id := range []string{"payout-8472", "payout-8473"} {
		bin.run(d, exitOK, "check", id).stdout.has("Outcome Succeeded", "Reference "+paid[i].Reference)
	}
	bin.run(d, exitOK, "list").stdout.is("")
	bin.run(d, exitOK, "show", paid[1].Reference).stdout.has("Record payout-8473")

	requests := len(d.box.Knot.Requests())
	d.pay("8472")
	d.pay("8473")
	if more := d.box.Knot.Requests()[requests:]; len(more) > 0 {
		d.Errorf("the rerun sent %v", more)
	}
	d.wantPayments(2)
}

func (bin binary) passwordInAFlag(d *desk) {
	u, err := url.Parse(d.vars[envJournal])
	must(d, err)
	if _, ok := u.User.Password(); !ok { // the server asks for none
		u.User = url.UserPassword(u.User.Username(), "hunter2")
	}
	delete(d.vars, envJournal)
	bin.run(d, exitOK, "show", "payout-8472", "--journal", u.String()).stderr.has("can read the password in --journal")

	u.User = url.UserPassword(pgtest.Name(), "hunter2")
	bin.run(d, exitFailed, "list", "--journal", u.String()).stderr.has("PostgreSQL journal")

	d.vars[envJournal] = pgtest.URL(d)
	for range 2 { // the first run creates no tables for the second
		bin.run(d, exitFailed, "show", "payout-8472").stderr.has("PostgreSQL journal")
	}
}

func (bin binary) signals(t *testing.T) {
	d := listening(t, sqlite.Open, filepath.Join(t.TempDir(), "journal.db"))
	d.strand("1", sandbox.LoseRequest)
	d.box.Solana.Stall(true) // so the check cannot end
	bin.run(d, exitOK, "--version").stdout.has("payonce version ")

	r, w, err := os.Pipe()
	must(t, errors.Join(err, r.Close()))
	defer w.Close()
	list := bin.command(d, "list")
	list.Stdout = w
	must(t, list.Start())
	d.wait(list, exitClosedPipe).stderr.is("")

	check := bin.command(d, "check", "--all")
	must(t, check.Start())
	for deadline := time.Now().Add(time.Minute); !d.wantOutcome("1", payonce.Unknown).Held; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the check never took the record")
		}
	}
	must(t, check.Process.Signal(os.Interrupt))
	d.wait(check, exitInterrupted).stderr.is("payonce: interrupted\n")
	if d.wantOutcome("1", payonce.Unknown).Held {
		t.Error("the lease was not given back")
	}
}

// serve starts a sandbox, and returns what it prints before it closes stdout.
func (bin binary) serve(t *testing.T, args ...string) []byte {
	cmd := exec.Command(string(bin), append([]string{"sandbox"}, args...)...)
	stdout, err := cmd.StdoutPipe()
	must(t, errors.Join(err, cmd.Start()))
	t.Cleanup(func() { must(t, errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait())) })
	printed, err := io.ReadAll(stdout)
	must(t, err)
	return printed
}

func (bin binary) sandbox(t *testing.T) {
	network := &http.Transport{}
	defer network.CloseIdleConnections()
	get := func(url string) []byte {
		resp, err := (&http.Client{Transport: network}).Get(url)
		must(t, err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		must(t, err)
		return body
	}

	script := string(bin.serve(t, "--devnet")) + `echo "$PAYONCE_KNOT_URL $PAYONCE_SANDBOX_LEDGER"`
	out, err := exec.CommandContext(t.Context(), "sh", "-ec", script).Output()
	must(t, err)
	urls := strings.Fields(string(out))
	stream{t, string(get(urls[0] + "/health"))}.has("devnet")
	stream{t, string(get(urls[1]))}.is("[]\n")

	taken := strings.TrimPrefix(urls[0], "http://127.0.0.1:")
	out, _ = exec.CommandContext(t.Context(), string(bin), "sandbox", "--port", taken).CombinedOutput()
	stream{t, string(out)}.has("127.0.0.1:"+taken, "address already in use")

	var s sandboxAccess
	signed := make(chan [2]string, 3) // each webhook's body and signature
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		signed <- [2]string{string(body), r.Header.Get("x-signature")}
	}))
	defer receiver.Close()
	must(t, json.Unmarshal(bin.serve(t, "--json", "--block-time", "1ms", "--finrock-webhook", receiver.URL), &s))
	key, err := jwt.ParseRSAPrivateKeyFromPEM(get(s.FinrockURL + "/finrock-key.pem"))
	must(t, err)
	stream{t, s.FinrockPrivateKey}.has("BEGIN PRIVATE KEY")
	poll := payonce.PollPolicy{InitialWait: 10 * time.Millisecond}
	knot, err := payonce.NewKnot(payonce.KnotConfig{
		BaseURL: s.KnotURL, Token: s.KnotToken, SolanaRPC: s.SolanaRPC, Journal: payonce.NewMemoryJournal(), Poll: poll, HTTPTransport: network,
	})
	must(t, err)
	receipt, err := knot.Transfer(t.Context(), payout("1"))
	must(t, err)
	finrock, err := payonce.NewFinrock(payonce.FinrockConfig{BaseURL: s.FinrockURL, APIKey: s.FinrockAPIKey, PrivateKey: key, HTTPTransport: network})
	must(t, err)
	p := payout("2")
	tx, err := finrock.CreateTransaction(t.Context(), payonce.TransactionRequest{Record: p.Record, Asset: "USDC", Amount: p.Amount, Destination: p.To})
	must(t, err)
	var ledger []sandbox.Payment
	must(t, json.Unmarshal(get(s.LedgerURL), &ledger))
	if len(ledger) != 2 || ledger[0].Reference != receipt.Signature || ledger[1].Reference != tx.ID {
		t.Errorf("the ledger is %v, want %s and %s", ledger, receipt.Signature, tx.ID)
	}

	webhookKey, err := jwt.ParseRSAPublicKeyFromPEM(get(s.FinrockURL + "/finrock-webhook-key.pem"))
	must(t, err)
	select {
	case webhook := <-signed:
		stream{t, webhook[0]}.has(tx.ID)
		signature, err := base64.StdEncoding.DecodeString(webhook[1])
		must(t, errors.Join(err, jwt.SigningMethodRS512.Verify(webhook[0], signature, webhookKey)))
	case <-time.After(10 * time.Second):
		t.Error("no webhook came")
	}

	// The seed fixes which calls meet a fault.
	endings := func(seed string) (all []payonce.Ending) {
		must(t, json.Unmarshal(bin.serve(t, "--json", "--fault-rate", "0.5", "--seed", seed, "--no-limits"), &s))
		finrock, err := payonce.NewFinrock(payonce.FinrockConfig{
			BaseURL: s.FinrockURL, APIKey: s.FinrockAPIKey, Token: s.FinrockToken, HTTPTransport: network,
			Retry: payonce.RetryPolicy{MaxAttempts: 1, OnAttempt: func(a payonce.Attempt) { all = append(all, a.Ending) }},
		})
		must(t, err)
		for i := range 8 {
			_, _ = finrock.CreateTransaction(t.Context(), payonce.TransactionRequest{Record: payout(fmt.Sprint(i)).Record, Asset: "USDC", Amount: p.Amount, Destination: p.To})
		}
		return all
	}
	if first, again, other := endings("7"), endings("7"), endings("8"); !slices.Equal(first, again) || slices.Equal(first, other) {
		t.Errorf("the seeds 7, 7 and 8 gave %v, %v and %v", first, again, other)
	}
}

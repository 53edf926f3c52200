//go:build unix

package crashtest

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"flag"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal/postgres"
	"github.com/payonce/payonce/sandbox"
)

var keepAs = flag.String("keep", "", "keep the journal of TestTodaysJournal in testdata, under this new name")

// A story is what befalls a record, and the outcome in which it is left.
type story struct {
	way, name string
	want      payonce.Outcome
	faults    []sandbox.Fault
	giveUp    bool // the caller leaves after the last fault, before anything can be checked
}

func stories() (all []story) {
	type faults = []sandbox.Fault
	for _, way := range []string{solanaRPC, trustAPI, finrock} {
		all = append(all,
			story{way, "paid", payonce.Succeeded, nil, false},
			story{way, "retried", payonce.Succeeded, faults{sandbox.FailBeforePaying, sandbox.LoseReply}, false},
			story{way, "refused", payonce.NotExecuted, faults{sandbox.Refuse}, false},
			story{way, "reply-lost", payonce.Unknown, faults{sandbox.LoseReply}, true},
			story{way, "second-reply-lost", payonce.Unknown, faults{sandbox.FailBeforePaying, sandbox.LoseReply}, true},
			story{way, "request-lost", payonce.Unknown, faults{sandbox.LoseRequest}, true},
		)
	}
	return append(all,
		story{solanaRPC, "accepted", payonce.Pending, faults{sandbox.None}, true},
		story{finrock, "accepted", payonce.Pending, faults{sandbox.None}, true},
		story{finrock, "failed", payonce.Failed, faults{sandbox.EndFailed}, false},
		story{finrock, "reissued", payonce.Succeeded, faults{sandbox.EndFailed}, false},
		story{trustAPI, "resolved", payonce.Succeeded, faults{sandbox.LoseReply}, true},
		story{solanaRPC, "held", payonce.Unknown, nil, false},
		story{solanaRPC, "dismissed", payonce.NotExecuted, nil, false},
		story{solanaRPC, "trade", payonce.Succeeded, nil, false},
		story{solanaRPC, "deposit", payonce.Pending, faults{sandbox.None}, true},
		story{solanaRPC, "cancelled", payonce.NotExecuted, faults{sandbox.Refuse}, false},
		story{trustAPI, "cancelled", payonce.NotExecuted, faults{sandbox.Refuse}, false},
		story{finrock, "cancelled", payonce.Failed, faults{sandbox.EndFailed}, false},
		story{finrock, "revived", payonce.Succeeded, faults{sandbox.EndFailed, sandbox.EndFailed}, false},
	)
}

// TestTodaysJournal writes a record in each outcome. With -keep, which is for a
// release that changes what is stored, it adds them to the old journals.
func TestTodaysJournal(t *testing.T) {
	t.Parallel()
	s := stores["sqlite"](t)
	var fossils []fossil
	for _, story := range stories() {
		// Each starts at the same instant and block, on a chain of its own.
		synctest.Test(t, func(t *testing.T) { fossils = append(fossils, story.play(t, s.open(t))) })
	}
	for _, story := range transportStories() {
		synctest.Test(t, func(t *testing.T) { fossils = append(fossils, story.play(t, s.open(t))) })
	}
	if *keepAs == "" || t.Failed() {
		return
	}
	records, err := json.MarshalIndent(fossils, "", "\t")
	check(t, err)
	dir := filepath.Join("testdata", *keepAs)
	check(t, os.Mkdir(dir, 0o755))
	for name, text := range map[string]string{"records.json": string(records), "postgres.sql": postgres.Schema, "sqlite.sql": sqliteSchema(t, s)} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(strings.TrimSpace(text)+"\n"), 0o644))
	}
}

func (s story) play(t *testing.T, j journal) fossil {
	box := sandbox.New(sandbox.NoLimits())
	r := record(strings.ToLower(s.way) + "-" + s.name)
	script := box.Knot.Script
	if s.way == finrock {
		script = box.Finrock.Script
	}
	script(s.faults...)

	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	var last request
	c := newClients(t, box, roundTripper(func(req *http.Request) (*http.Response, error) {
		var body []byte
		if req.Body != nil {
			body, _ = io.ReadAll(req.Body)
			req.Body = io.NopCloser(bytes.NewReader(body))
		}
		resp, err := box.RoundTrip(req)
		if s.giveUp && ctx.Err() == nil && len(sends(box)) == len(s.faults) {
			last = request{req.URL.Path, req.Header.Get("Idempotency-Key"), body}
			leave()
		}
		return resp, err
	}), j)

	if s.name == "held" || s.name == "dismissed" {
		box.Solana.Pay(transfer(r, r.ID).To, sandbox.USDC, amount)
		time.Sleep(time.Second)
	}
	var err error
	switch s.name {
	case "trade":
		_, err = c.knots[s.way].Trade(ctx, payonce.TradeRequest{Record: r, From: sandbox.USDC, To: sandbox.USDT, Amount: amount})
	case "deposit":
		_, _ = c.knots[s.way].AddLiquidity(ctx, payonce.AddLiquidityRequest{Record: r, Pool: sandbox.Address("pool"), AmountX: amount})
	default:
		_ = c.pay(ctx, s.way, r) // the entry tells
	}
	switch s.name {
	case "reissued":
		failed, _ := c.finrock.CreateTransaction(ctx, transaction(r))
		if _, err = c.finrock.Reissue(ctx, failed.ID, transaction(r)); err == nil {
			err = c.pay(ctx, s.way, r)
		}
	case "revived": // The first transaction is paid after all, so its re-issue is abandoned.
		failed, _ := c.finrock.CreateTransaction(ctx, transaction(r))
		if _, err = c.finrock.Reissue(ctx, failed.ID, transaction(r)); err == nil {
			_ = c.pay(ctx, s.way, r)
			box.Finrock.SetStatus(failed.ID, "Success")
			_, err = c.finrock.Check(ctx, r)
		}
	case "cancelled":
		if s.way == finrock {
			_, err = c.finrock.Cancel(ctx, transaction(r), "operator", "the customer asked")
		} else {
			_, err = c.knots[s.way].Cancel(ctx, transfer(r, r.ID), "operator", "the customer asked")
		}
	case "dismissed":
		_, err = c.knots[s.way].Resolve(ctx, r, payonce.Resolution{Outcome: payonce.NotExecuted, By: "operator", Why: "that was a refund"})
	case "resolved":
		_, err = c.knots[s.way].Resolve(t.Context(), r, payonce.Resolution{
			Outcome: payonce.Succeeded, Reference: ledger(box)[r.SequenceID()][0].Reference, By: "operator", Why: "the explorer shows it",
		})
	}
	check(t, err)

	f := fossilOf(t, j, r, s.way, s.want)
	if s.want == payonce.Unknown && len(ledger(box)[f.Row.ID]) > 0 {
		f.PaidBy = &last
	}
	return f
}

// fossilOf returns a record as the journal has it, which must be in the wanted outcome.
func fossilOf(t *testing.T, j journal, r payonce.Record, way string, want payonce.Outcome) fossil {
	e, err := payonce.Lookup(t.Context(), j, r)
	check(t, err)
	if e.Outcome != want {
		t.Errorf("%s is left as %+v, want %v", r.ID, e, want)
	}
	row, err := j.Load(t.Context(), payonce.ByID, r.SequenceID())
	check(t, err)
	return fossil{
		Row:   storedRow{row.ID, row.Version, row.Outcome.String(), row.Reference, row.Lane, row.Created, row.Updated, row.Data},
		Entry: facts(t, *e), Way: way,
	}
}

func sqliteSchema(t *testing.T, s store) (schema string) {
	db, err := sql.Open(s.Driver, s.Source)
	check(t, err)
	defer db.Close()
	check(t, db.QueryRowContext(t.Context(), `
		SELECT format('%s;%sPRAGMA application_id = %d;%sPRAGMA user_version = %d;',
			(SELECT group_concat(sql, ';' || char(10)) FROM sqlite_schema), char(10), application_id, char(10), user_version)
		FROM pragma_application_id, pragma_user_version`).Scan(&schema))
	return schema
}

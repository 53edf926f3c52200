//go:build unix

package crashtest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// Each directory of testdata is a journal as some release left it. None may ever
// be edited to make a test pass: users have journals just like it.

// A fossil is one record of an old journal.
type fossil struct {
	Row    storedRow       `json:"row"`
	Entry  json.RawMessage `json:"entry"`             // what Lookup gave
	Way    string          `json:"way"`               // that it was paid in
	PaidBy *request        `json:"paid_by,omitempty"` // the send that paid it, if it is Unknown
}

type storedRow struct {
	ID        string          `json:"id"`
	Version   int64           `json:"version"`
	Outcome   string          `json:"outcome"`
	Reference string          `json:"reference,omitempty"`
	Lane      string          `json:"lane,omitempty"`
	Created   time.Time       `json:"created_at"`
	Updated   time.Time       `json:"updated_at"`
	Data      json.RawMessage `json:"data"`
}

type request struct {
	Path string          `json:"path"`
	Key  string          `json:"key,omitempty"`
	Body json.RawMessage `json:"body"`
}

// Fossils are written on synctest's clock, which starts at epoch.
var (
	epoch     = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	timestamp = regexp.MustCompile(`2000-01-01T[\d:.]+Z`)
)

// unearth restores the journal in dir to s, as if it had been written age ago.
func unearth(t *testing.T, s store, dir string, age time.Duration) (fossils []fossil) {
	tables, zone := "sqlite.sql", ""
	if s.Driver == "pgx" {
		tables, zone = "postgres.sql", "+00"
	}
	schema, err := os.ReadFile(filepath.Join(dir, tables))
	check(t, err)
	s.exec(t, string(schema))

	text, err := os.ReadFile(filepath.Join(dir, "records.json"))
	check(t, err)
	shift := time.Now().Add(-age).Truncate(time.Second).Sub(epoch)
	check(t, json.Unmarshal(timestamp.ReplaceAllFunc(text, func(old []byte) []byte {
		at, err := time.Parse(time.RFC3339Nano, string(old))
		check(t, err)
		return at.Add(shift).AppendFormat(nil, time.RFC3339Nano)
	}), &fossils))

	const layout = "2006-01-02 15:04:05.000000"
	for _, f := range fossils {
		r := f.Row
		s.exec(t, `INSERT INTO payonce_records (id, version, outcome, reference, lane, created_at, updated_at, leased_until, data)
			VALUES ($1, $2, $3, NULLIF($4, ''), NULLIF($5, ''), $6, $7, $7, $8)`,
			r.ID, r.Version, r.Outcome, r.Reference, r.Lane, r.Created.Format(layout)+zone, r.Updated.Format(layout)+zone, compact(t, r.Data))
	}
	return fossils
}

func compact(t *testing.T, indented []byte) []byte {
	var b bytes.Buffer
	check(t, json.Compact(&b, indented))
	return b.Bytes()
}

func onEachOldJournal(t *testing.T, age time.Duration, test func(*testing.T, journal, []fossil)) {
	dirs, err := filepath.Glob("testdata/*")
	if err != nil || len(dirs) == 0 {
		t.Fatalf("found no old journal: %v", err)
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			onEachStore(t, func(t *testing.T, s store) {
				fossils := unearth(t, s, dir, age)
				test(t, s.open(t), fossils)
			})
		})
	}
}

// facts returns an entry as JSON, less the words that are chosen as it is read.
func facts(t *testing.T, e payonce.Entry) []byte {
	e.Created, e.Updated, e.Advice = e.Created.UTC(), e.Updated.UTC(), ""
	if e.Outcome == payonce.Failed {
		e.Note = ""
	}
	text, err := json.Marshal(e)
	check(t, err)
	return text
}

func amountOf(e *payonce.Entry) string {
	i := slices.IndexFunc(e.Payload, func(f payonce.Field) bool { return f.Name == "Amount" })
	return e.Payload[i].Value
}

func TestOldJournalsOpenWhole(t *testing.T) {
	t.Parallel()
	onEachOldJournal(t, time.Hour, func(t *testing.T, j journal, fossils []fossil) {
		listed := map[string]*payonce.Entry{}
		for e, err := range payonce.List(t.Context(), j, payonce.Filter{}) {
			check(t, err)
			listed[e.Record.SequenceID()] = e
		}
		for _, f := range fossils {
			if listed[f.Row.ID] == nil {
				t.Fatalf("%s is gone", f.Row.ID)
			}
			var got, want map[string]any
			check(t, json.Unmarshal(facts(t, *listed[f.Row.ID]), &got))
			check(t, json.Unmarshal(f.Entry, &want))
			if want["Provider"] == "Finrock" && want["Outcome"] == "Succeeded" { // Older releases showed no Delivered for it.
				want["Delivered"] = amountOf(listed[f.Row.ID])
			}
			for field := range want { // an Entry may gain fields
				if !reflect.DeepEqual(got[field], want[field]) {
					t.Errorf("%s: %s is %v, and was %v", f.Row.ID, field, got[field], want[field])
				}
			}
		}
	})
}

func TestOldJournalsResume(t *testing.T) {
	t.Parallel()
	const month = 30 * 24 * time.Hour
	together(t, map[string]time.Duration{"after an hour": time.Hour, "after a month": month}, func(t *testing.T, age time.Duration) {
		onEachOldJournal(t, age, func(t *testing.T, j journal, fossils []fossil) {
			cases := map[string]fossil{}
			for _, f := range fossils {
				var e payonce.Entry
				check(t, json.Unmarshal(f.Entry, &e))
				// The providers below never made the references of Pending records.
				if e.Operation != "trade" && e.Outcome != payonce.Pending {
					cases[e.Record.ID] = f
				}
			}
			together(t, cases, func(t *testing.T, f fossil) { f.resume(t, j, age == month) })
		})
	})
}

// resume calls again for the record, at providers that are as it left them.
func (f fossil) resume(t *testing.T, j journal, keysForgotten bool) {
	if strings.HasPrefix(f.Way, viaTransport) {
		f.resumeTransport(t, j, keysForgotten)
		return
	}
	box := sandbox.New(sandbox.NoLimits(), sandbox.BlockTime(time.Millisecond))
	var transport http.RoundTripper = box
	if f.PaidBy != nil {
		f.awaitSlotOfSend(t, box)
		f.PaidBy.send(t, box, f.Way)
		wantPayments(t, box, f.Row.ID, 1)
		stored, err := payonce.Lookup(t.Context(), j, payonce.Record{ID: f.Row.ID})
		check(t, err)
		transport = backdated{box, stored.History[len(stored.History)-1].Time}
	}
	if keysForgotten {
		box.Knot.Restart()
	}
	var e payonce.Entry
	check(t, json.Unmarshal(f.Entry, &e))
	want, payments := payonce.Succeeded, 1
	switch {
	case e.Outcome == payonce.Succeeded, e.Outcome == payonce.Failed, len(e.LookAlikes) > 0, e.Cancelled:
		want, payments = e.Outcome, 0
	case e.Outcome == payonce.Unknown && f.Way == trustAPI && keysForgotten:
		want, payments = payonce.Unknown, len(box.Payments())
	}

	err := newClients(t, box, transport, j).pay(t.Context(), f.Way, e.Record)
	if outcomeOf(err) != want {
		t.Errorf("got %v, want %v", err, want)
	}
	wantPayments(t, box, f.Row.ID, payments)
}

// awaitSlotOfSend lets a new chain reach the slot from which the record was sent, as its payment cannot be older.
func (f fossil) awaitSlotOfSend(t *testing.T, box *sandbox.Sandbox) {
	var stored struct{ Watch struct{ Slot uint64 } }
	check(t, json.Unmarshal(f.Row.Data, &stored))
	for ; ; time.Sleep(10 * time.Millisecond) {
		reply := httptest.NewRecorder()
		req := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"getSlot"}`))
		req.Header.Set("Content-Type", "application/json")
		box.Solana.ServeHTTP(reply, req)
		var slot struct{ Result *uint64 }
		if check(t, json.Unmarshal(reply.Body.Bytes(), &slot)); slot.Result == nil {
			t.Fatalf("getSlot: %s", reply.Body)
		} else if *slot.Result >= stored.Watch.Slot {
			return
		}
	}
}

// backdated dates the chain's blocks to when the journal sent the payment, which the sandbox can make only now.
type backdated struct {
	box  *sandbox.Sandbox
	sent time.Time
}

func (b backdated) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := b.box.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	body = blockTime.ReplaceAll(body, fmt.Appendf(nil, `"blockTime":%d`, b.sent.Unix()))
	return &http.Response{StatusCode: resp.StatusCode, Header: resp.Header, Body: io.NopCloser(bytes.NewReader(body))}, err
}

var blockTime = regexp.MustCompile(`"blockTime":\d+`)

// send makes the request as it was made then, with no help from today's client.
func (r request) send(t *testing.T, box *sandbox.Sandbox, way string) {
	url, header := box.Knot.URL, http.Header{"Authorization": {"Bearer " + box.Knot.Token}, "Idempotency-Key": {r.Key}}
	if way == finrock {
		url, header = box.Finrock.URL, http.Header{"Authorization": {"Token " + box.Finrock.Token}, "X-Api-Key": {box.Finrock.APIKey}}
	}
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url+r.Path, bytes.NewReader(compact(t, r.Body)))
	check(t, err)
	req.Header = header
	req.Header.Set("Content-Type", "application/json")
	resp, err := box.RoundTrip(req)
	check(t, err)
	check(t, resp.Body.Close())
}

package sqlstore_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/mr-tron/base58"
	"github.com/shopspring/decimal"
	"golang.org/x/sync/errgroup"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal/sqlite"
	"github.com/payonce/payonce/sandbox"
)

// A meter is a store that counts its calls, and a TrustAPI client on it. The
// stores' own tests show that a save is one commit, and a load one statement.
type meter struct {
	store
	knot         *payonce.Knot
	loads, saves int

	first payonce.Row // of the one payout that the sandbox made
	reply []byte      // the sandbox's reply to it
}

func (m *meter) Load(ctx context.Context, by payonce.Column, value string) (payonce.Row, error) {
	m.loads++
	return m.store.Load(ctx, by, value)
}

func (m *meter) Save(ctx context.Context, row payonce.Row) error {
	m.saves++
	return m.store.Save(ctx, row)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// newMeter pays once through the sandbox. Later payouts get a copy of that reply
// at once, so that the provider's time cannot hide the journal's.
func newMeter(t testing.TB, s store) *meter {
	m, box := &meter{store: s}, sandbox.New(sandbox.NoLimits())
	var err error
	m.knot, err = payonce.NewKnot(payonce.KnotConfig{
		BaseURL: box.Knot.URL, Token: box.Knot.Token, TrustAPI: true, Journal: m,
		HTTPTransport: roundTripper(func(req *http.Request) (*http.Response, error) {
			body := bytes.ReplaceAll(m.reply, []byte(m.first.Reference), newSignature())
			if m.reply == nil {
				resp, err := box.RoundTrip(req)
				check(t, err)
				defer resp.Body.Close()
				m.reply, _ = io.ReadAll(resp.Body)
				body = m.reply
			}
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}, nil
		}),
	})
	check(t, err)
	m.pay(t, "0", false)
	m.first, err = s.Load(t.Context(), payonce.ByID, "payout-0")
	check(t, err)
	return m
}

func newSignature() []byte {
	raw := make([]byte, 64)
	rand.Read(raw)
	return []byte(base58.Encode(raw))
}

var payout = payonce.TransferRequest{To: sandbox.Address("payee"), Amount: decimal.New(125, -2), Mint: sandbox.USDC}

// pay times one call, which must cost one read and, unless the record is settled, two commits.
func (m *meter) pay(t testing.TB, id string, settled bool) time.Duration {
	req := payout
	req.Record, m.loads, m.saves = payonce.Record{Kind: "payout", ID: id}, 0, 0
	start := time.Now()
	receipt, err := m.knot.Transfer(t.Context(), req)
	took := time.Since(start)
	check(t, err)
	saves := 2
	if settled {
		saves = 0
	}
	if m.loads != 1 || m.saves != saves || receipt.Replayed != settled {
		t.Fatalf("%d reads and %d commits gave %+v; want 1 and %d", m.loads, m.saves, receipt, saves)
	}
	return took
}

func TestCostOfAPayout(t *testing.T) {
	onEach(t, func(t *testing.T, s store) {
		m := newMeter(t, s)
		m.pay(t, "1", false)
		m.pay(t, "1", true)
	})
}

// BenchmarkWrites measures the journal's work for a payout, one read and two
// saves of a real entry, with one caller and with many.
func BenchmarkWrites(b *testing.B) {
	for name, open := range stores {
		for _, callers := range []int{1, 16} {
			b.Run(fmt.Sprintf("%s/callers=%d", name, callers), func(b *testing.B) {
				s := open(b)
				entry := newMeter(b, s).first
				var group errgroup.Group
				group.SetLimit(callers)
				for b.Loop() {
					group.Go(func() error { return writePayout(b.Context(), s, entry.Data) })
				}
				check(b, group.Wait())
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "payouts/s")
			})
		}
	}
}

func writePayout(ctx context.Context, j payonce.Journal, data []byte) error {
	id := rand.Text()
	if _, err := j.Load(ctx, payonce.ByID, id); !errors.Is(err, payonce.ErrNotFound) {
		return fmt.Errorf("loading a new record: want ErrNotFound, got %w", err)
	}
	claim := payonce.Row{ID: id, Version: 1, Lease: time.Minute, Data: data}
	result := payonce.Row{ID: id, Version: 2, Outcome: payonce.Succeeded, Reference: string(newSignature()), Data: data}
	return errors.Join(j.Save(ctx, claim), j.Save(ctx, result))
}

// copyEntrySQL copies the first entry to the records 1 to $1 - 1, each with a random reference.
var copyEntrySQL = map[string]string{
	"sqlite": `WITH RECURSIVE n(i, signature) AS MATERIALIZED (
			SELECT 1, hex(randomblob(44)) UNION ALL SELECT i + 1, hex(randomblob(44)) FROM n WHERE i + 1 < $1)
		INSERT INTO payonce_records
		SELECT 'payout-' || i, version, outcome, signature, lane, strftime('%Y-%m-%d %H:%M:%S.000000', 1e9 + i, 'unixepoch'),
			updated_at, leased_until, CAST(replace(CAST(data AS TEXT), reference, signature) AS BLOB)
		FROM n, payonce_records WHERE id = 'payout-0'`,
	"postgres": `WITH n AS (
			SELECT i, left(md5('a' || i) || md5('b' || i) || md5('c' || i), 88) AS signature FROM generate_series(1, $1::int - 1) AS i)
		INSERT INTO payonce_records
		SELECT 'payout-' || i, version, outcome, signature, lane, to_timestamp(1e9 + i),
			updated_at, leased_until, convert_to(replace(convert_from(data, 'UTF8'), reference, signature), 'UTF8')
		FROM n, payonce_records WHERE id = 'payout-0'`,
}

// maintenanceSQL does the background work that the database would otherwise do while it is being timed.
var maintenanceSQL = map[string][]string{
	"sqlite":   {"PRAGMA wal_checkpoint(TRUNCATE)"},
	"postgres": {"VACUUM ANALYZE payonce_records", "CHECKPOINT"},
}

// growTo copies the journal's one entry until there are size of them. The name is that of the store.
func (s store) growTo(b *testing.B, name string, size int) {
	_, err := s.db.ExecContext(b.Context(), copyEntrySQL[name], size)
	check(b, err)
	s.maintain(b, name)
}

func (s store) maintain(b *testing.B, name string) {
	for _, statement := range maintenanceSQL[name] {
		_, err := s.db.ExecContext(b.Context(), statement)
		check(b, err)
	}
}

// BenchmarkOpen opens a SQLite journal of 100,000 entries, in each state that it can be found in.
func BenchmarkOpen(b *testing.B) {
	m := newMeter(b, stores["sqlite"](b))
	m.growTo(b, "sqlite", 100_000)
	m.pay(b, "last", false)
	var running string
	check(b, m.db.QueryRowContext(b.Context(), "SELECT file FROM pragma_database_list").Scan(&running))
	stopped := filepath.Join(b.TempDir(), "journal.db")
	copyFile := func(b *testing.B, suffix string) {
		// Closing a file in this process would release SQLite's locks on it.
		check(b, exec.CommandContext(b.Context(), "cp", running+suffix, stopped+suffix).Run())
	}
	copyFile(b, "")

	for _, c := range []struct {
		name, path string
		killed     bool
	}{{"BesideAWorker", running, false}, {"AfterAClose", stopped, false}, {"AfterAKill", stopped, true}} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				if c.killed {
					copyFile(b, "-wal")
				}
				j, err := sqlite.Open(b.Context(), c.path)
				check(b, err)
				check(b, j.Close())
			}
		})
	}
}

// BenchmarkSize compares a journal of 100,000 entries with one of 1,000,000.
// It needs 3 GB of disk for each store.
func BenchmarkSize(b *testing.B) {
	sizes := [2]int{100_000, 1_000_000}
	for name, open := range stores {
		b.Run(name, func(b *testing.B) {
			var journals [2]*meter
			for i, size := range sizes {
				journals[i] = newMeter(b, open(b))
				journals[i].growTo(b, name, size)
			}
			b.Run("List", func(b *testing.B) {
				var heap [2]float64
				for b.Loop() {
					for i, m := range journals {
						heap[i] = m.peakHeap(b, sizes[i])
					}
				}
				compare(b, "live-MB", heap)
			})
			for call, settled := range map[string]bool{"Payout": false, "Settled": true} {
				b.Run(call, func(b *testing.B) {
					var times [2][]time.Duration
					for b.Loop() {
						// In turns, so that a busy machine slows both alike. Ids fall all over the index.
						for _, i := range mathrand.Perm(2) {
							id := fmt.Sprint(mathrand.N(sizes[i]))
							if !settled {
								id += "-" + rand.Text()[:8]
							}
							times[i] = append(times[i], journals[i].pay(b, id, settled))
						}
					}
					b.ReportMetric(float64(journals[1].loads), "reads/call")
					b.ReportMetric(float64(journals[1].saves), "commits/call")
					compare(b, "median-µs", [2]float64{median(times[0]), median(times[1])})
					compare(b, "mean-µs", [2]float64{mean(times[0]), mean(times[1])})
				})
			}
		})
	}
}

// peakHeap lists every entry, and returns the most megabytes that were live at any of 20 points.
func (m *meter) peakHeap(b *testing.B, size int) (peak float64) {
	listed := 0
	for _, err := range payonce.List(b.Context(), m.store, payonce.Filter{}) {
		check(b, err)
		if listed++; listed%(size/20) == 0 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			peak = max(peak, float64(stats.HeapAlloc)/1e6)
		}
	}
	if listed < size {
		b.Fatalf("listed %d of %d entries", listed, size)
	}
	return peak
}

// compare reports a figure of the small journal and of the large, and fails if their ratio is over 1.5.
func compare(b *testing.B, unit string, figures [2]float64) {
	ratio := figures[1] / figures[0]
	b.ReportMetric(0, "ns/op") // it would be the sum for both
	b.ReportMetric(figures[0], unit+"@100k")
	b.ReportMetric(figures[1], unit+"@1M")
	b.ReportMetric(ratio, unit+"-ratio")
	if ratio > 1.5 {
		b.Errorf("%s went from %.1f to %.1f, more than 1.5 times", unit, figures[0], figures[1])
	}
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1e6
}

func mean(times []time.Duration) (micros float64) {
	for _, d := range times {
		micros += d.Seconds() * 1e6
	}
	return micros / float64(len(times))
}

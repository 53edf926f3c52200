package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/pgtest"
	"github.com/payonce/payonce/journal/postgres"
	"github.com/payonce/payonce/journal/sqlite"
	"github.com/payonce/payonce/payoutfile"
	"github.com/payonce/payonce/sandbox"
)

// BenchmarkDryRun plans a file on Knot over loopback: first on an empty journal, and then with every row paid.
func BenchmarkDryRun(b *testing.B) {
	for _, rows := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint("SQLite/", rows), func(b *testing.B) { benchmarkDryRun(b, rows, sqlite.Open, filepath.Join(b.TempDir(), "journal.db")) })
		b.Run(fmt.Sprint("PostgreSQL/", rows), func(b *testing.B) { benchmarkDryRun(b, rows, postgres.Open, pgtest.URL(b)) })
	}
}

func benchmarkDryRun[J journal](b *testing.B, rows int, open func(context.Context, string) (J, error), where string) {
	box := sandbox.New(sandbox.NoLimits())
	must(b, box.Listen())
	defer box.Close()
	j, err := open(b.Context(), where)
	must(b, err)
	defer j.Close()
	vars := newDesk(nil, box, j, where).vars

	var sheet strings.Builder
	for i := range rows {
		fmt.Fprintf(&sheet, "%s,25.50\n", sandbox.Address(fmt.Sprint(i)))
	}
	path := filepath.Join(b.TempDir(), "payouts.csv")
	must(b, os.WriteFile(path, []byte(sheet.String()), 0o600))
	dryRun := func(b *testing.B) {
		for b.Loop() {
			var out buffer
			a := &app{env: func(name string) string { return vars[name] }, stdout: &out, stderr: &out}
			if a.run(b.Context(), []string{"pay", path, "--batch", "may", "--provider", "knot", "--asset", "USDC", "--dry-run"}) != exitOK {
				b.Fatal(out.String())
			}
		}
	}
	b.Run("first", dryRun)
	b.Run("rerun", func(b *testing.B) {
		file, err := payoutfile.ReadFile(path, payoutfile.Options{Batch: "may", Provider: payoutfile.Knot, Asset: "USDC"})
		must(b, err)
		journalAsPaid(b, box, j, file.Rows)
		dryRun(b)
	})
}

// journalAsPaid pays the first row, and gives each of the others a copy of its entry.
func journalAsPaid(b *testing.B, box *sandbox.Sandbox, j payonce.Journal, rows []payoutfile.Row) {
	knot, err := payonce.NewKnot(payonce.KnotConfig{BaseURL: box.Knot.URL, Token: box.Knot.Token, SolanaRPC: box.Solana.URL, Journal: j})
	must(b, err)
	_, err = knot.Transfer(b.Context(), rows[0].Transfer())
	must(b, err)
	paid, err := j.Load(b.Context(), payonce.ByID, rows[0].Record.SequenceID())
	must(b, err)
	var saves errgroup.Group
	saves.SetLimit(16)
	for i, row := range rows[1:] {
		data := bytes.ReplaceAll(paid.Data, []byte(rows[0].To), []byte(row.To))
		reference := fmt.Sprint(paid.Reference, i)
		data = bytes.ReplaceAll(data, []byte(paid.Reference), []byte(reference))
		saves.Go(func() error {
			return j.Save(b.Context(), payonce.Row{ID: row.Record.SequenceID(), Version: 1, Outcome: paid.Outcome, Reference: reference, Data: data})
		})
	}
	must(b, saves.Wait())
}

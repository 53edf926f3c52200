package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/cause"
)

// checkAll runs each client's CheckAll, and prints each record as its check ends.
// It then turns to the records that match filter, and that no client has checked.
func (c *clients) checkAll(ctx context.Context, filter payonce.Filter) error {
	c.retry.MaxElapsed = c.timeout // CheckAll has no other limit for each record.
	start := time.Now()
	t := &tally{app: c.app, verdicts: map[verdict]int{}, skipped: map[string]int{}, checked: map[payonce.Record]bool{}}
	t.progress = c.startProgress(t.label())

	err := c.makeClients(ctx, filter)
	if err == nil {
		err = c.sweep(ctx, filter, t)
	}
	if err == nil {
		filter.OlderThan = max(filter.OlderThan, filter.OlderThan+time.Since(start)) // The sum may overflow.
		err = c.reportRest(ctx, filter, t)
	}
	t.progress.stop()
	if err != nil {
		return err
	}
	return cmp.Or(t.report(), ctx.Err(), t.result())
}

// makeClients makes the clients that the records need. A bad variable is an
// error, since it would fail every record. All other trouble is left to reportRest.
func (c *clients) makeClients(ctx context.Context, filter payonce.Filter) error {
	for entry, err := range payonce.List(ctx, c.journal, filter) {
		if err != nil || !mayChange(entry) {
			continue
		}
		if _, err := c.of(entry); err != nil && codeOf(err) == exitUsage && (finding{entry, err}).verdict() != verdictNoCredentials {
			return err
		}
	}
	return nil
}

// A sweeper is a client that has CheckAll. A Transport has none, as its checks make no request.
type sweeper interface {
	CheckAll(context.Context, payonce.Filter) iter.Seq2[*payonce.Entry, error]
}

// sweep runs the clients side by side, as each has an allowance of its own.
func (c *clients) sweep(ctx context.Context, filter payonce.Filter, t *tally) error {
	sweeps, ctx := errgroup.WithContext(ctx)
	for _, made := range c.made {
		by, ok := made.(sweeper)
		if !ok {
			continue
		}
		sweeps.Go(func() error {
			for entry, err := range by.CheckAll(ctx, filter) {
				if entry == nil {
					continue // Every client meets what cannot be read, and reportRest reports it once.
				}
				if err := t.add(finding{entry, nameTimeout(err)}); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return sweeps.Wait()
}

// nameTimeout makes an error speak of --timeout, which a sweep's clients have as their MaxElapsed.
func nameTimeout(err error) error {
	if !errors.Is(err, cause.ErrMaxElapsed) {
		return err
	}
	return cause.Opaque(strings.Replace(err.Error(), cause.ErrMaxElapsed.Error(), errTimeout.Error(), 1), errTimeout)
}

// reportRest checks the records that the sweep passed over. Most are
// other wallets', and Check is then asked only once for each wallet, to say why.
func (c *clients) reportRest(ctx context.Context, filter payonce.Filter, t *tally) error {
	type account struct{ provider, host, mode, cluster, wallet string }
	reasons := map[account]error{}
	for e, err := range payonce.List(ctx, c.journal, filter) {
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			t.unreadable(err)
			continue
		}
		if t.checked[e.Record] || !mayChange(e) {
			continue
		}

		from := account{e.Provider, e.Host, e.Mode, e.Cluster, e.Wallet}
		by, err := c.of(e)
		f := finding{e, err}
		if reason := reasons[from]; reason != nil {
			f.err = fmt.Errorf("payonce: %s: %w", e.Record.SequenceID(), reason)
		} else if err == nil {
			f = c.check(ctx, by, e)
			f.err = nameTimeout(f.err)
		}
		if f.verdict() == verdictOtherWallet {
			reasons[from] = errors.Unwrap(f.err)
		}
		if ctx.Err() != nil && f.err != nil {
			break // It was cut short, which says nothing of the record.
		}
		if err := t.add(f); err != nil {
			return err
		}
	}
	return nil
}

// A tally prints and counts the findings of checks that run at once.
type tally struct {
	*app
	progress *progress // its lock guards the counts
	done     int
	verdicts map[verdict]int
	skipped  map[string]int // by reason

	checked map[payonce.Record]bool
}

func (t *tally) label() string { return fmt.Sprintf("Checking: %d done", t.done) }

func (t *tally) unreadable(err error) {
	t.progress.update(func() string {
		t.verdicts[verdictFailed]++
		t.warn(err.Error())
		return t.label()
	})
}

func (t *tally) add(f finding) (err error) {
	t.progress.update(func() string {
		t.done++
		t.checked[f.entry.Record] = true
		t.verdicts[f.verdict()]++
		err = t.print(f)
		return t.label()
	})
	return err
}

func (t *tally) print(f finding) (err error) {
	switch v := f.verdict(); {
	case v == verdictOtherWallet || v == verdictNoCredentials:
		t.skipped[cmp.Or(errors.Unwrap(f.err), f.err).Error()]++ // less the record's name
	case !t.json:
		if f.err != nil {
			t.warn(f.err.Error())
		}
		err = writeRow(t.stdout, fmt.Sprintf("%-24s  %-11v  %s", f.entry.Record.SequenceID(), f.entry.Outcome, cmp.Or(detail(f.entry), "-")))
	}
	if t.json {
		err = writeJSON(t.stdout, f.json())
	}
	return err
}

// report sums up. Beside JSON, whose lines a script can count, that is no result.
func (t *tally) report() error {
	for _, reason := range slices.Sorted(maps.Keys(t.skipped)) {
		t.warn(fmt.Sprintf("skipped %d: %s", t.skipped[reason], reason))
	}
	n := t.verdicts
	summary := fmt.Sprintf("%d settled, %d unsettled, %d failed; skipped %d of other wallets and %d with no credentials",
		n[verdictSettled], n[verdictUnsettled]+n[verdictDisputed], n[verdictFailed], n[verdictOtherWallet], n[verdictNoCredentials])
	if t.json {
		t.warn(summary)
		return nil
	}
	return writeRow(t.stdout, summary)
}

// result counts a skipped record as unsettled: nothing shows that anyone else will check it.
func (t *tally) result() error {
	switch n := t.verdicts; {
	case n[verdictFailed] > 0:
		return exitf(exitFailed, "some records could not be checked")
	case n[verdictDisputed] > 0:
		return exitf(exitUnsettled, "Finrock has changed its answer about some records, and a person must look")
	case n[verdictUnsettled] > 0:
		return exitf(exitUnsettled, "some records are still unsettled")
	case n[verdictOtherWallet]+n[verdictNoCredentials] > 0:
		return exitf(exitUnsettled, "some records were skipped, and were not checked")
	}
	return nil
}

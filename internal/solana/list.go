package solana

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"time"
)

const (
	// FullPage is the most entries that a node lists at once.
	FullPage = 1000
	// shortPage is far below a full page, so that one from which a node left some entries out is not taken for the last.
	shortPage = 50
)

// An Entry is a transaction in an account's list. A list can leave entries out with no error.
type Entry struct {
	Signature string
	Slot      uint64
	Failed    bool
	Time      time.Time // zero if the node does not show it
	// Unfinal says that it is from a list of confirmed transactions, and later than the finalized slot that was asked for.
	Unfinal bool
}

// A Page is one reply to getSignaturesForAddress.
type Page struct {
	Entries []Entry // newest first
	Last    bool    // the list ends here
}

// Oldest returns the page's oldest entry, or a zero one if the page is empty.
func (p Page) Oldest() Entry {
	if len(p.Entries) == 0 {
		return Entry{}
	}
	return p.Entries[len(p.Entries)-1]
}

// Pages yields an account's finalized transactions, newest first, from a node that
// has reached the given slot. It begins after the signature before, if that is not
// empty. The first page has firstLimit entries at most. An error ends it.
func (n Node) Pages(ctx context.Context, address, before string, reached uint64, firstLimit int) iter.Seq2[Page, error] {
	return n.pages(ctx, Finalized, address, before, reached, firstLimit)
}

// PagesAt is [Node.Pages] for a whole list, at a commitment. finalized is a slot that is known to be so.
func (n Node) PagesAt(ctx context.Context, commitment Commitment, address string, finalized uint64) iter.Seq2[Page, error] {
	return n.pages(ctx, commitment, address, "", finalized, FullPage)
}

// Newest returns an account's newest confirmed transactions, newest first, however far the node has come.
func (n Node) Newest(ctx context.Context, address string, limit int) ([]Entry, error) {
	listed, err := n.list(ctx, address, options{Commitment: Confirmed, Limit: limit})
	return entriesOf(listed), err
}

func (n Node) list(ctx context.Context, address string, o options) ([]entryReply, error) {
	return value(ctx, n, isReadablePage, "getSignaturesForAddress", address, o)
}

func (n Node) pages(ctx context.Context, commitment Commitment, address, before string, finalized uint64, firstLimit int) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		reached := finalized
		asked := map[string]bool{}
		for limit := firstLimit; ; limit = FullPage {
			if asked[before] {
				yield(Page{}, errors.New("getSignaturesForAddress: the list repeats itself"))
				return
			}
			asked[before] = true
			// Each page may come from another node, and only minContextSlot makes one that lags refuse.
			listed, err := n.list(ctx, address, options{Commitment: commitment, MinContextSlot: reached, Limit: limit, Before: before})
			page := Page{Entries: entriesOf(listed), Last: n.endsList(len(listed))}
			for i, e := range page.Entries {
				page.Entries[i].Unfinal = commitment != Finalized && e.Slot > finalized
			}
			if !yield(page, err) || err != nil || page.Last {
				return
			}
			before = page.Oldest().Signature
			reached = max(reached, page.Entries[0].Slot)
		}
	}
}

type entryReply struct {
	Signature string
	Slot      uint64
	Err       json.RawMessage
	BlockTime int64
}

func isReadablePage(listed []entryReply) bool {
	return !slices.ContainsFunc(listed, func(e entryReply) bool { return e.Slot == 0 || e.Err == nil || !IsSignature(e.Signature) })
}

// endsList reports whether a page of this length is the last. A node may give fewer entries
// than it is asked for, so a short page is the last only if the node has given a longer one.
func (n Node) endsList(length int) bool {
	longest := int(n.longestPage.Load())
	if length > longest {
		n.longestPage.Store(int64(length))
	}
	return length == 0 || length < min(longest, shortPage)
}

func entriesOf(listed []entryReply) []Entry {
	entries := make([]Entry, len(listed))
	for i, e := range listed {
		entries[i] = Entry{Signature: e.Signature, Slot: e.Slot, Failed: failed(e.Err), Time: timeOf(e.BlockTime)}
	}
	// A node may list out of order.
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(b.Slot, a.Slot) })
	return entries
}

// timeOf returns the time of a block, or the zero time if the node gave none.
func timeOf(unix int64) time.Time {
	if unix <= 0 {
		return time.Time{}
	}
	return time.Unix(unix, 0).UTC()
}

package payonce

import (
	"context"
	"strings"

	"github.com/payonce/payonce/internal/cause"
)

// This file has the parts of a preview that know no provider.

// manyRecords is how many records make one list of the journal cheaper than a read for each.
const manyRecords = 1000

// A batchReader reads a batch's records. Most are new, so it saves the reads that would find nothing.
// What it knows grows stale, so it must never decide whether a record is sent.
type batchReader struct {
	store
	stored map[string]bool // has every id of the batch that the journal had; nil if that is not known
}

// newBatchReader lists the records that begin as all the ids do. It gives up if those are many more than the batch.
func (s store) newBatchReader(ctx context.Context, ids []string) (batchReader, error) {
	prefix := commonPrefix(ids)
	if len(ids) < manyRecords || prefix == "" {
		return batchReader{store: s}, nil
	}
	stored := map[string]bool{}
	for row, err := range s.journal.List(ctx, Filter{Prefix: prefix}) {
		if err != nil {
			return batchReader{}, cause.Journal(cause.PreferContext(ctx, err))
		}
		if stored[row.ID] = true; len(stored) > 4*len(ids) {
			return batchReader{store: s}, nil
		}
	}
	return batchReader{store: s, stored: stored}, nil
}

// commonPrefix returns the whole characters with which all the ids begin.
func commonPrefix(ids []string) string {
	if len(ids) == 0 {
		return ""
	}
	prefix := []rune(ids[0])
	text := ids[0]
	for _, id := range ids {
		for !strings.HasPrefix(id, text) {
			prefix = prefix[:len(prefix)-1]
			text = string(prefix)
		}
	}
	return text
}

// read returns one of the batch's records, which is blank if the journal lacks it.
func (b batchReader) read(ctx context.Context, id string) (state, error) {
	if b.stored != nil && !b.stored[id] {
		return state{id: id, outcome: NotExecuted}, nil
	}
	record, err := b.loadOrNew(ctx, id)
	if err != nil {
		return state{}, err
	}
	return record.state, nil
}

// plan adds a payment to those that are planned, or returns the error of one that does not fit beside them and those that were sent.
func (ls limits) plan(asked spend, sent, planned totals) error {
	earlier, before := sent.used(asked), planned.used(asked)
	if refusal := ls.refusal(asked, used{earlier.day.Add(before.day), earlier.recipient.Add(before.recipient)}); refusal != nil {
		return refusal
	}
	planned.add(asked, asked.amount)
	return nil
}

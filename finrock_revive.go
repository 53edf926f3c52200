package payonce

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/payonce/payonce/internal/finrock"
)

// A record's transactions at Finrock form a line, in which each re-issues the one before. One of them is
// current, and gives the record its outcome. All the others have failed, but Finrock can revive any.
// This file decides what a fresh read of one of them means for the record. It does no I/O.

// abandonedBeside returns the abandoned transactions, less one that a repeated re-issue has made current again.
func (f finrockPart) abandonedBeside(current string) []string {
	return slices.DeleteFunc(slices.Clone(f.abandoned), func(id string) bool { return id == current })
}

// lastReplaced returns the failed transaction that was re-issued last, or "".
func (f finrockPart) lastReplaced() string {
	if len(f.replaced) == 0 {
		return ""
	}
	return f.replaced[len(f.replaced)-1]
}

func otherTransactions(s state) []string {
	return slices.Concat(s.finrock.replaced, s.finrock.abandonedBeside(s.reference))
}

// allTransactions returns the record's whole line.
func allTransactions(s state) []string {
	line := slices.Clone(s.finrock.replaced)
	if s.reference != "" {
		line = append(line, s.reference)
	}
	return append(line, s.finrock.abandonedBeside(s.reference)...)
}

// makeCurrent returns the record's part as it is once the given transaction is the current one.
// A transaction that the journal has forgotten goes at the end of the line.
func makeCurrent(s state, id string) finrockPart {
	part := s.finrock
	line := allTransactions(s)
	part.replaced, part.abandoned = line, nil
	if i := slices.Index(line, id); i >= 0 {
		part.replaced, part.abandoned = line[:i], line[i+1:]
	}
	return part
}

// currentSequenceID returns the id under which the record is sent now.
func currentSequenceID(s state) string {
	if failedID := s.finrock.lastReplaced(); failedID != "" {
		return reissueID(s.id, failedID)
	}
	return s.id
}

// isCurrent reports whether tx is the transaction that gives the record its outcome.
func isCurrent(s state, tx *finrock.Transaction) bool {
	switch {
	case s.reference != "":
		return tx.ID == s.reference
	case len(s.finrock.abandoned) > 0: // The sequence id has been sent before, and Finrock will answer as it did then.
		return tx.ID == s.finrock.abandoned[0]
	}
	return tx.SequenceID == currentSequenceID(s)
}

// isKnown reports whether the record has tx's id.
func isKnown(s state, tx *finrock.Transaction) bool {
	return tx.ID == s.reference || slices.Contains(otherTransactions(s), tx.ID)
}

func hasFailed(tx *finrock.Transaction) bool { return Status(tx.Status).Outcome() == Failed }

// mayPayTwice ends a dispute about two transactions that have not failed.
const mayPayTwice = "so the record may be paid twice"

// observeTransaction returns what a fresh read of one of the record's transactions means for the record.
func observeTransaction(s state, tx *finrock.Transaction) finding {
	switch {
	case isCurrent(s, tx) && s.reference == "": // It answers the last request.
		found := observeCurrent(s, tx)
		s.finrock.payloadLocked = false
		found.part = s.finrock
		return found
	case isCurrent(s, tx):
		return observeCurrent(s, tx)
	case hasFailed(tx):
		return finding{}
	case !s.outcome.unpaid():
		return dispute(s, fmt.Sprintf("Finrock shows another of the record's transactions, %s, as %s, %s", tx.ID, tx.Status, mayPayTwice))
	}

	// No other transaction has paid, so this one becomes the current one.
	s.finrock = makeCurrent(s, tx.ID)
	if len(s.finrock.replaced) < s.finrock.reissuesBeforeCorrection { // Finrock may not show the field that differs.
		s.mismatch = cmp.Or(resultOfTransaction(s, tx).mismatch, "it is "+tx.ID+", which was sent before a re-issue corrected the request")
	}
	found := observeCurrent(s, tx)
	found.part = s.finrock
	if found.dispute == nil && strings.HasSuffix(s.dispute, mayPayTwice) { // Reading the others finds it again if it still holds.
		found.dispute = new("")
	}
	return found
}

// observeCurrent is observeTransaction for the current transaction. Nothing undoes a payment.
func observeCurrent(s state, tx *finrock.Transaction) finding {
	if s.outcome == Succeeded {
		return observePaid(s, tx)
	}

	if recordOf(tx) != s.id {
		tx.SequenceID = currentSequenceID(s)
	}
	outcome := Status(tx.Status).Outcome()
	seen := resultOfTransaction(s, tx)
	seen.mismatch = cmp.Or(s.mismatch, seen.mismatch)
	seen.replayed = s.replayed
	found := finding{verdict: &verdict{outcome: outcome, result: seen}}

	sameStatus := s.transaction != nil && s.transaction.Status == tx.Status
	sameVerdict := s.outcome == outcome && s.mismatch == seen.mismatch
	if sameStatus && sameVerdict {
		return found
	}
	found.verdict.event.Why = fmt.Sprintf("Finrock shows %s as %s", tx.ID, tx.Status)
	movedOn := outcome != s.outcome && outcome != Failed
	if s.closed && movedOn { // The person may have refunded it.
		found.dispute = new(fmt.Sprintf("the record was closed as %v, and Finrock has since shown its transaction %s as %s", s.outcome, tx.ID, tx.Status))
	}
	return found
}

// observePaid is observeCurrent for a record that has Succeeded.
func observePaid(s state, tx *finrock.Transaction) finding {
	if transactionError(tx) != nil {
		return dispute(s, fmt.Sprintf("the transaction %s had succeeded, and Finrock has since shown it as %s", tx.ID, tx.Status))
	}
	mismatch := resultOfTransaction(s, tx).mismatch
	if mismatch == "" || s.mismatch != "" {
		return finding{}
	}
	s.mismatch = mismatch // The earlier replies did not show the field that differs.
	return conclude(Succeeded, s.result, fmt.Sprintf("Finrock shows %s as another payment: %s", tx.ID, mismatch))
}

// dispute returns the finding that Finrock contradicts the record. The outcome stays, and the history says so once.
func dispute(s state, what string) finding {
	found := finding{}
	if s.dispute != what {
		found = conclude(s.outcome, s.result, what)
	}
	found.dispute = &what
	return found
}

package payonce

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/finrock"
	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/text"
)

// A TransactionRequest asks Finrock to pay a record. Space around a string is dropped.
type TransactionRequest struct {
	Record Record
	Asset  string // such as "USDT_ETH"
	Amount decimal.Decimal
	// Destination is an address outside Finrock. An EVM address is refused if it
	// is a burn address, or is in mixed case with a wrong EIP-55 checksum.
	Destination string
	// NoTagNeeded says that Destination needs no destination tag or memo, which
	// Finrock's API cannot send. Without it, an asset that exchanges credit only
	// with one, such as XRP or USDT_TON, is refused. It is not stored with the record.
	NoTagNeeded bool
}

// A Transaction is Finrock's report of one payment. Only ID and Status are
// sure to be set. Its text is cut short and made printable.
type Transaction struct {
	ID, SequenceID string
	Status         Status
	// Record is the record that the transaction is for. It is zero if the journal has none,
	// as for a deposit, or was not asked, as by [Finrock.GetTransaction].
	Record Record

	Asset             string
	Amount            decimal.Decimal
	Hash, ExplorerURL string // on the asset's chain
	NetworkFee        decimal.Decimal
	FailureReason     string

	Confirmations, RequiredConfirmations int
	Created, Updated                     time.Time
}

// A Status is a transaction's. One that is listed here is spelt as it is here,
// whatever its letter case in the reply. Any other is as Finrock spells it.
type Status string

// The statuses that Finrock documents.
const (
	StatusSuccess Status = "Success"

	StatusFailed        Status = "Failed"
	StatusRejected      Status = "Rejected"      // by an admin
	StatusUserCancelled Status = "UserCancelled" // by the owner
	StatusBlocked       Status = "Blocked"       // by the spending policy

	StatusPending       Status = "Pending"
	StatusProcessing    Status = "Processing"
	StatusSigning       Status = "Signing"
	StatusSweepPending  Status = "SweepPending"
	StatusNeedsApproval Status = "NeedsApproval"
	StatusAMLPending    Status = "AML_Pending"
	StatusAMLBlocked    Status = "AML_Blocked" // held for its risk score; it may yet be released
)

var statuses = []Status{
	StatusSuccess, StatusFailed, StatusRejected, StatusUserCancelled, StatusBlocked, StatusPending,
	StatusProcessing, StatusSigning, StatusSweepPending, StatusNeedsApproval, StatusAMLPending, StatusAMLBlocked,
}

// canonical returns the constant that s matches in any letter case, or else s.
func (s Status) canonical() Status {
	for _, known := range statuses {
		if strings.EqualFold(string(s), string(known)) {
			return known
		}
	}
	return s
}

// Outcome returns Succeeded for Success; Failed for Failed, Rejected,
// UserCancelled and Blocked; and Pending for any other status, known or not.
// Letter case does not count.
func (s Status) Outcome() Outcome {
	switch s.canonical() {
	case StatusSuccess:
		return Succeeded
	case StatusFailed, StatusRejected, StatusUserCancelled, StatusBlocked:
		return Failed
	}
	return Pending
}

// CreateTransaction pays a record, at most once however often it is called. It
// returns nil if the record is Pending or Succeeded: [Finrock.Wait] follows it
// to its end. After a re-issue it answers with the record's newest transaction.
// A record that is Pending or Failed is read again from Finrock, if it can be.
//
// Any error is an [*Error], and comes with the transaction if one is known.
func (f *Finrock) CreateTransaction(ctx context.Context, req TransactionRequest) (*Transaction, error) {
	s, err := f.provider.pay(ctx, transactionOrder(req))
	return publicTransaction(s.transaction, req.Record), err
}

func transactionOrder(req TransactionRequest) order {
	asset, assetErr := text.ParseName("Asset", req.Asset)
	value, amountErr := amount.Check("Amount", req.Amount)
	destination, destinationErr := text.ParseName("Destination", req.Destination)
	return order{
		record:  req.Record,
		payload: payload{operation: finrock.OpTransaction, to: destination, asset: asset, amount: value, noTagNeeded: req.NoTagNeeded},
		invalid: cmp.Or(assetErr, amountErr, destinationErr),
	}
}

func publicTransaction(tx *finrock.Transaction, record Record) *Transaction {
	if tx == nil {
		return nil
	}
	return &Transaction{
		ID:                    tx.ID,
		SequenceID:            tx.SequenceID,
		Status:                Status(tx.Status).canonical(),
		Record:                record,
		Asset:                 tx.Asset,
		Amount:                tx.Amount.Decimal(),
		Hash:                  tx.Hash,
		ExplorerURL:           tx.ExplorerURL,
		NetworkFee:            tx.NetworkFee.Decimal(),
		FailureReason:         tx.FailureReason,
		Confirmations:         tx.Confirmations.Actual,
		RequiredConfirmations: tx.Confirmations.Required,
		Created:               tx.Created(),
		Updated:               tx.Updated(),
	}
}

// GetTransaction reads a transaction, whatever its status. Its error is an
// [*Error] that says nothing about the payment. It does not use the journal.
func (f *Finrock) GetTransaction(ctx context.Context, id string) (*Transaction, error) {
	id, err := text.ParseName("id", id)
	if err != nil {
		return nil, newReadError("", err)
	}
	tx, err := f.provider.get(httpx.WithPriority(ctx, httpx.Lookup), id)
	if err != nil {
		return nil, newReadError("transaction "+id, err)
	}
	return publicTransaction(tx, Record{}), nil
}

// Reissue pays a record whose transaction has Failed, under a sequence id that
// is derived from the record and failedID, so that a repeat pays nothing more.
// req may correct the payload. It returns as [Finrock.CreateTransaction] does.
//
// It needs a journal. failedID must be the record's newest transaction, and
// Finrock must show it as failed now; otherwise the error is [ErrInvalid].
func (f *Finrock) Reissue(ctx context.Context, failedID string, req TransactionRequest) (*Transaction, error) {
	failedID, err := text.ParseName("failedID", failedID)
	if f.provider.journal == nil {
		err = cause.Invalidf("config: Reissue needs a Journal, to remember which transaction is the newest")
	}
	o := transactionOrder(req)
	o.invalid = cmp.Or(err, o.invalid)
	o.replaces = failedID
	o.reopen = func(ctx context.Context, s state) (finding, error) {
		return f.provider.reopen(ctx, s, failedID, o.payload)
	}
	s, err := f.provider.pay(ctx, o)
	return publicTransaction(s.transaction, req.Record), err
}

// reopen returns the finding that makes a record payable again, if failedID is its
// transaction and has failed, and next passes the checks before a send.
func (p *finrockProvider) reopen(ctx context.Context, s state, failedID string, next payload) (finding, error) {
	notItsOwn := cause.Invalidf("failedID %s: it is not this record's newest transaction", failedID)
	switch {
	case slices.Contains(s.replaced, failedID):
		return finding{}, nil
	case s.outcome == Succeeded && s.dispute != "":
		return finding{}, s.mismatchError()
	case s.reference != "" && s.reference != failedID:
		return finding{}, notItsOwn
	}
	tx, err := p.get(ctx, failedID)
	switch {
	case err != nil:
		return finding{}, err
	case !isCurrent(s, tx):
		return finding{}, notItsOwn
	case !hasFailed(tx) || s.outcome == Succeeded:
		found := observeTransaction(s, tx)
		if s.dispute = cmp.Or(found.dispute, s.dispute); s.dispute != "" {
			return found, s.mismatchError()
		}
		return found, cause.Invalidf("failedID %s: only a record that has failed can be re-issued, and this transaction is %s", failedID, tx.Status)
	case len(fmt.Sprintf("%q", s.replaced)) > maxReplaced:
		return observeTransaction(s, tx), cause.Invalidf("failedID %s: the record has been re-issued %d times, and has no room for more: pay it under a new record", failedID, len(s.replaced))
	}
	if err := checkDestination(next); err != nil {
		return observeTransaction(s, tx), err
	}
	found := conclude(NotExecuted, result{}, fmt.Sprintf("%v, and is re-issued", transactionError(tx)))
	found.reissued = failedID
	return found, nil
}

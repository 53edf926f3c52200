package payonce

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/amount"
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
	s, err := f.client.pay(ctx, transactionOrder(req))
	return publicTransaction(s.transaction, req.Record), err
}

// The names of a transaction's fields, beside [fieldAmount].
const (
	fieldAsset       = "Asset"
	fieldDestination = "Destination"
)

func transactionOrder(req TransactionRequest) order {
	asset, assetErr := text.ParseName("Asset", req.Asset)
	value, amountErr := amount.Check("Amount", req.Amount)
	destination, destinationErr := text.ParseName("Destination", req.Destination)
	return order{
		record:  req.Record,
		payload: payload{operation: finrock.OpTransaction, fields: []Field{{fieldAsset, asset}, {fieldAmount, value}, {fieldDestination, destination}}},
		refusal: finrock.CheckDestination(asset, destination, req.NoTagNeeded),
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

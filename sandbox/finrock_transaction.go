package sandbox

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shopspring/decimal"
)

const (
	statusPending    = "Pending"
	statusProcessing = "Processing"
	statusSuccess    = "Success"
	statusFailed     = "Failed"
)

var withdrawalFee = decimal.New(5, -4)

// A withdrawalRequest is the body of a POST.
type withdrawalRequest struct {
	Asset           string          `json:"asset"`
	Amount          json.RawMessage `json:"amount"`
	Destination     string          `json:"destination_address"`
	DestinationType string          `json:"destination_type"`
	SourceType      string          `json:"source_type"`
	SequenceID      string          `json:"sequence_id"`
}

// check returns the amount of a valid request.
func (o withdrawalRequest) check() (decimal.Decimal, error) {
	amount, err := decimal.NewFromString(string(o.Amount))
	switch {
	case err != nil || amount.Sign() <= 0 || amount.Exponent() < -40 || amount.Exponent() > 40:
		return amount, errors.New("amount must be a positive number")
	case o.Asset == "" || o.Destination == "":
		return amount, errors.New("asset and destination_address are required")
	case !strings.EqualFold(o.DestinationType, "EXTERNAL") || !strings.EqualFold(o.SourceType, "INTERNAL"):
		return amount, errors.New("destination_type must be EXTERNAL, and source_type INTERNAL")
	}
	return amount, nil
}

// A withdrawal is a Finrock transaction. Its status is a function of the time.
type withdrawal struct {
	payment       Payment
	ledgerIndex   int // -1 if it is not in the ledger
	created, ends time.Time
	final         string
	announced     string // the status in the last webhook
}

func (f *Finrock) accept(o withdrawalRequest, amount decimal.Decimal, fault Fault) *withdrawal {
	b := f.box
	id := newUUID(fmt.Sprintln(b.start.UnixNano(), len(f.transactions), o.SequenceID))
	w := &withdrawal{
		payment: Payment{
			Provider: ProviderFinrock, Kind: KindTransaction, Key: o.SequenceID, Reference: id,
			To: o.Destination, Asset: o.Asset, Amount: amount,
		},
		ledgerIndex: -1, created: b.now,
	}
	f.transactions[id] = w
	final, ends := statusSuccess, b.now.Add(b.config.settleTime)
	switch fault.fate {
	case landsLate, landsAgain:
		ends = ends.Add(blockhashLife * b.config.blockTime)
	case neverLands, failsOnChain, dropped:
		final = statusFailed
	}
	f.settle(w, cmp.Or(fault.status, final), ends)
	return w
}

// settle decides how and when w ends, and makes the ledger agree.
func (f *Finrock) settle(w *withdrawal, final string, ends time.Time) {
	w.final = final
	w.ends = ends
	switch paid := strings.EqualFold(final, statusSuccess); {
	case paid && w.ledgerIndex < 0:
		w.ledgerIndex = f.box.addToLedger(w.payment)
	case !paid && w.ledgerIndex >= 0:
		f.box.ledger[w.ledgerIndex] = nil
		w.ledgerIndex = -1
	}
	f.announce(w)
}

// halfway returns when w turns from Pending to Processing.
func (w *withdrawal) halfway() time.Time { return w.created.Add(w.ends.Sub(w.created) / 2) }

func (w *withdrawal) statusAt(now time.Time) (status string, since time.Time) {
	switch halfway := w.halfway(); {
	case now.Before(halfway):
		return statusPending, w.created
	case now.Before(w.ends):
		return statusProcessing, halfway
	}
	return w.final, w.ends
}

func (w *withdrawal) render(status string, since time.Time) []byte {
	p := w.payment
	var hash, explorer, reason, key *string
	fee, confirmations := decimal.Zero, 0
	switch status {
	case statusSuccess:
		hash = new(fmt.Sprintf("%#x", sha256.Sum256([]byte(p.Reference))))
		explorer = new("https://explorer.sandbox.invalid/tx/" + *hash)
		fee = withdrawalFee
		confirmations = 1
	case statusFailed:
		reason = new("The network rejected the transaction.")
	}
	if p.Key != "" {
		key = &p.Key
	}
	exact := func(d decimal.Decimal) json.Number { return json.Number(d.StringFixed(max(0, -d.Exponent()))) }
	return encode(object{
		"id": p.Reference, "status": status, "type": "Withdraw", "asset": p.Asset, "sequence_id": key,
		"hash": hash, "explorer_url": explorer, "failure_reason": reason, "memo": nil,
		"source_type": "Internal", "source_id": "sandbox", "source_alias": "Sandbox wallet",
		"dest_type": "External", "dest_id": p.To, "dest_alias": nil, "dest_outputs": []string{},
		"amount": exact(p.Amount), "amount_in_usd": exact(p.Amount), "network_fee": exact(fee), "nett": exact(p.Amount.Add(fee).Neg()),
		"created_on_utc": w.created.UTC().Format(dotNetTime), "created_timestamp_utc": w.created.Unix(),
		"last_updated_on_utc": since.UTC().Format(dotNetTime), "last_updated_timestamp_utc": since.Unix(),
		"confirmations": object{"required": 1, "actual": confirmations},
		"fees":          object{"sweep_fee": 0, "refill_fee": 0, "withdrawal_fee": 0},
		"sub_account":   nil, "aml": nil, "created_by": nil, "tx_key": nil, "approvals": nil, "cancelled_by": nil,
	})
}

package payonce

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/chaincheck"
	"github.com/payonce/payonce/internal/finrock"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/text"
)

// newestFormat is the highest version of the JSON in a Row's Data that this release reads.
const newestFormat = 3

// format returns the version in which the entry is written. It is the oldest that every
// release reads safely, so that old and new workers can share a journal.
func (e *storedEntry) format() int {
	switch {
	case e.Sender != (sender{}), len(e.Abandoned) > 0:
		return 3
	case len(e.HeldBy) > 0, e.Provider == providerHTTP, e.Dispute != "", e.Outdated > 0, e.Tied != nil && *e.Tied:
		return 2
	}
	return 1
}

// A storedEntry is the JSON in a Row's Data. Every later release must be able to
// read it, so a field may be added, but none may change. [state] explains the fields.
type storedEntry struct {
	Format    int     `json:"format"`
	Kind      string  `json:"kind,omitempty"`
	Provider  string  `json:"provider"`
	Host      string  `json:"host"`
	Mode      string  `json:"mode,omitempty"`
	Cluster   string  `json:"cluster,omitempty"`
	Wallet    string  `json:"wallet,omitempty"`
	Agent     string  `json:"agent,omitempty"`
	Login     string  `json:"login,omitempty"`
	Operation string  `json:"operation"`
	Payload   []Field `json:"payload"`
	Outcome   Outcome `json:"outcome"`
	Mark      string  `json:"mark,omitempty"` // of the call that has the lease

	Key       string        `json:"key,omitempty"`
	KeyUse    keyUse        `json:"key_use,omitzero"`
	FirstSent time.Time     `json:"first_sent,omitzero"`
	LastSent  time.Time     `json:"last_sent,omitzero"`
	KeyLife   time.Duration `json:"key_life,omitempty"`
	Sender    sender        `json:"sender,omitzero"`
	Abandoned []string      `json:"abandoned,omitempty"`
	Replaced  []string      `json:"replaced,omitempty"`
	Outdated  int           `json:"outdated,omitempty"`
	Tied      *bool         `json:"tied,omitempty"` // absent if the first release wrote the entry
	Dispute   string        `json:"dispute,omitempty"`

	Reference   string               `json:"reference,omitempty"`
	ExplorerURL string               `json:"explorer_url,omitempty"`
	Delivered   string               `json:"delivered,omitempty"`
	Fee         string               `json:"fee,omitempty"`
	NetworkCost string               `json:"network_cost,omitempty"`
	Short       bool                 `json:"short,omitempty"`
	Mismatch    string               `json:"mismatch,omitempty"`
	Reply       json.RawMessage      `json:"reply,omitempty"`
	Transaction *finrock.Transaction `json:"transaction,omitempty"`
	Response    *storedResponse      `json:"response,omitempty"`
	Watch       storedProgress       `json:"watch,omitzero"`
	HeldBy      []storedLookAlike    `json:"held_by,omitempty"`
	KeyAsked    bool                 `json:"key_asked,omitempty"`
	Dismissed   []string             `json:"dismissed,omitempty"`

	Note    string  `json:"note,omitempty"`
	Stuck   bool    `json:"stuck,omitempty"`
	Closed  bool    `json:"closed,omitempty"`
	History []Event `json:"history,omitempty"`
}

// storedProgress has the fields of [chaincheck.Progress], with their stored names.
type storedProgress struct {
	Decimals  int32     `json:"decimals,omitempty"`
	Slot      uint64    `json:"slot,omitempty"`
	Opened    bool      `json:"opened,omitempty"`
	Lamports  uint64    `json:"lamports,omitempty"`
	Units     uint64    `json:"units,omitempty"`
	Signature string    `json:"signature,omitempty"`
	Foreign   bool      `json:"foreign,omitempty"`
	Quiet     time.Time `json:"quiet,omitzero"`
	Height    uint64    `json:"height,omitempty"`
}

// storedLookAlike has the fields of [chaincheck.LookAlike], with their stored names.
type storedLookAlike struct {
	Signature string    `json:"signature"`
	Time      time.Time `json:"time,omitzero"`
	Unread    bool      `json:"unread,omitempty"`
}

// encode returns the state as a Row's Data, within the size limit of an entry.
func (s *state) encode(mark string) []byte {
	e := storedEntry{
		Kind:      s.kind,
		Provider:  s.account.provider,
		Host:      s.account.host,
		Mode:      s.account.mode,
		Cluster:   s.account.cluster,
		Wallet:    s.account.wallet,
		Agent:     s.account.agent,
		Login:     s.account.login,
		Operation: s.payload.operation,
		Payload:   s.payload.fields(),
		Outcome:   s.outcome,
		Mark:      mark,

		Key:       s.key,
		KeyUse:    s.keyUse,
		FirstSent: s.firstSent,
		LastSent:  s.lastSent,
		KeyLife:   s.keyLife,
		Replaced:  s.replaced,
		Abandoned: s.abandoned,
		Outdated:  s.outdated,
		Dispute:   s.dispute,

		Reference:   s.reference,
		ExplorerURL: s.explorerURL,
		Delivered:   s.delivered,
		Fee:         s.fee,
		NetworkCost: s.networkCost,
		Short:       s.short,
		Mismatch:    s.mismatch,
		Reply:       s.figures,
		Transaction: s.transaction,
		Response:    s.response,
		Watch:       storedProgress(s.progress),
		Dismissed:   s.dismissed[max(0, len(s.dismissed)-maxDismissed):],

		Note:    s.note,
		Stuck:   s.needsPerson,
		Closed:  s.closed,
		History: slices.Clone(s.history),
	}
	if s.account.provider == providerFinrock {
		e.Tied = new(s.tied)
	}
	if s.outcome == Unknown {
		e.Sender = s.sender
	}
	if s.isHeld() {
		e.KeyAsked = s.hold.keyAsked
		for _, l := range s.hold.lookAlikes {
			e.HeldBy = append(e.HeldBy, storedLookAlike(l))
		}
	}
	e.Format = e.format()
	return e.marshalWithinLimit()
}

// marshal returns the entry's JSON. Escaping for HTML would make some text six times as long.
func (e *storedEntry) marshal() []byte {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(e) // Strings, numbers and a reply that was parsed cannot fail.
	return bytes.TrimSuffix(b.Bytes(), []byte("\n"))
}

// decodeState reads a row. It refuses one that is from a newer release, or that contradicts itself.
func decodeState(from Journal, row Row) (state, error) {
	var e storedEntry
	var fault string
	switch err := json.Unmarshal(row.Data, &e); {
	case e.Format > newestFormat:
		fault = fmt.Sprintf("has format %d, and this release reads up to %d: upgrade payonce", e.Format, newestFormat)
	case err != nil, e.Format < 1, e.Reference != row.Reference,
		e.Outcome != row.Outcome && (e.Outcome != NotExecuted || row.Outcome != Unknown):
		fault = "is corrupt, or was edited by hand"
	default:
		return e.state(row.ID), nil
	}
	name := "journal"
	if named, ok := from.(fmt.Stringer); ok {
		name = named.String()
	}
	return state{}, cause.Journal(cause.Manualf("%s: the entry for %s %s", name, text.Printable(row.ID), fault))
}

// markOf returns the mark of the call that saved a row, or "" if it has none.
func markOf(row Row) string {
	var e storedEntry
	_ = json.Unmarshal(row.Data, &e) // A row that cannot be read is nobody's.
	return e.Mark
}

func (e *storedEntry) state(id string) state {
	held := hold{keyAsked: e.KeyAsked}
	for _, l := range e.HeldBy {
		held.lookAlikes = append(held.lookAlikes, chaincheck.LookAlike(l))
	}
	return state{
		id:   id,
		kind: e.Kind,
		account: account{
			provider: e.Provider,
			host:     e.Host,
			mode:     e.Mode,
			cluster:  e.Cluster,
			wallet:   e.Wallet,
			agent:    e.Agent,
			login:    e.Login,
		},
		payload: payloadOf(e.Operation, e.Payload),
		outcome: e.Outcome,
		result: result{
			reference:   e.Reference,
			explorerURL: e.ExplorerURL,
			delivered:   e.Delivered,
			fee:         e.Fee,
			networkCost: e.NetworkCost,
			short:       e.Short,
			mismatch:    e.Mismatch,
			figures:     e.Reply,
			transaction: e.Transaction,
			response:    e.Response,
		},
		key:         e.Key,
		keyUse:      e.KeyUse,
		firstSent:   e.FirstSent,
		lastSent:    e.LastSent,
		keyLife:     e.KeyLife,
		progress:    chaincheck.Progress(e.Watch),
		hold:        held,
		dismissed:   e.Dismissed,
		replaced:    e.Replaced,
		abandoned:   e.Abandoned,
		sender:      e.Sender,
		outdated:    e.Outdated,
		tied:        e.isTied(),
		dispute:     e.Dispute,
		note:        e.Note,
		needsPerson: e.Stuck,
		closed:      e.Closed,
		history:     e.History,
	}
}

// isTied returns the Tied field. The first release did not store it, and the history then tells.
func (e *storedEntry) isTied() bool {
	if e.Tied != nil {
		return *e.Tied
	}
	for _, event := range slices.Backward(e.History) {
		switch {
		case event.Outcome == Pending || event.Outcome == Failed:
			return false // Earlier events were about a sequence id that has been re-issued.
		case event.resolvedAsUnpaid():
			return e.Provider == providerFinrock
		}
	}
	return false
}

// fields returns the payload as it is stored, compared and shown. An operation that
// uses to, asset, amount or position needs a case here and in [payloadOf].
func (p payload) fields() []Field {
	switch p.operation {
	case knot.OpTransfer:
		return []Field{{"To", p.to}, {"Amount", p.amount}, {"Mint", p.asset}}
	case finrock.OpTransaction:
		return []Field{{"Asset", p.asset}, {"Amount", p.amount}, {"Destination", p.to}}
	case knot.OpRemoveLiquidity, knot.OpClaimRewards:
		return append([]Field{{"PositionID", p.position}}, p.others...)
	}
	return p.others
}

// payloadOf is the inverse of [payload.fields].
func payloadOf(operation string, fields []Field) payload {
	p := payload{operation: operation}
	switch operation {
	case knot.OpTransfer:
		p.to = fieldValue(fields, "To")
		p.amount = fieldValue(fields, "Amount")
		p.asset = fieldValue(fields, "Mint")
	case finrock.OpTransaction:
		p.asset = fieldValue(fields, "Asset")
		p.amount = fieldValue(fields, "Amount")
		p.to = fieldValue(fields, "Destination")
	case knot.OpRemoveLiquidity, knot.OpClaimRewards:
		p.position = fieldValue(fields, "PositionID")
		p.others = slices.DeleteFunc(fields, func(f Field) bool { return f.Name == "PositionID" })
	default:
		p.others = fields
	}
	return p
}

func fieldValue(fields []Field, name string) string {
	for _, f := range fields {
		if f.Name == name {
			return f.Value
		}
	}
	return ""
}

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
	"github.com/payonce/payonce/internal/text"
)

// A storedEntry is the JSON in a Row's Data. Every later release must be able to
// read it, so a field may be added, but none may change. [state] explains the fields.
//
// The format tag of each field is the oldest format whose releases are safe with it. A release
// drops the fields that it does not know, so only one that adds nothing but information may say 1.
type storedEntry struct {
	Format    int     `json:"format" format:"1"`
	Kind      string  `json:"kind,omitempty" format:"1"`
	Provider  string  `json:"provider" format:"1"`
	Host      string  `json:"host" format:"1"`
	Mode      string  `json:"mode,omitempty" format:"1"`
	Cluster   string  `json:"cluster,omitempty" format:"1"`
	Wallet    string  `json:"wallet,omitempty" format:"1"`
	Agent     string  `json:"agent,omitempty" format:"1"`
	Login     string  `json:"login,omitempty" format:"1"`
	Operation string  `json:"operation" format:"1"`
	Payload   []Field `json:"payload" format:"1"`
	Outcome   Outcome `json:"outcome" format:"1"`
	Mark      string  `json:"mark,omitempty" format:"1"`   // of the call that has the lease
	Claims    bool    `json:"claims,omitempty" format:"1"` // that call asks for room

	Key       string        `json:"key,omitempty" format:"1"`
	KeyUse    keyUse        `json:"key_use,omitzero"`
	FirstSent time.Time     `json:"first_sent,omitzero" format:"1"`
	LastSent  time.Time     `json:"last_sent,omitzero" format:"1"`
	KeyLife   time.Duration `json:"key_life,omitempty" format:"2"`
	Sender    sender        `json:"sender,omitzero" format:"3"`
	Abandoned []string      `json:"abandoned,omitempty" format:"3"`
	Replaced  []string      `json:"replaced,omitempty" format:"1"`
	Outdated  int           `json:"outdated,omitempty" format:"2"`
	Tied      *bool         `json:"tied,omitempty" format:"2"` // absent if format 1's release wrote the entry
	Dispute   string        `json:"dispute,omitempty" format:"2"`

	Reference   string               `json:"reference,omitempty" format:"1"`
	ExplorerURL string               `json:"explorer_url,omitempty" format:"1"`
	Delivered   string               `json:"delivered,omitempty" format:"1"`
	Fee         string               `json:"fee,omitempty" format:"1"`
	NetworkCost string               `json:"network_cost,omitempty" format:"1"`
	PaidAt      time.Time            `json:"paid_at,omitzero" format:"1"`
	Slot        uint64               `json:"slot,omitempty" format:"1"`
	Short       bool                 `json:"short,omitempty" format:"1"`
	Mismatch    string               `json:"mismatch,omitempty" format:"1"`
	Reply       json.RawMessage      `json:"reply,omitempty" format:"1"`
	Transaction *finrock.Transaction `json:"transaction,omitempty" format:"1"`
	Response    *storedResponse      `json:"response,omitempty" format:"2"`
	Watch       storedProgress       `json:"watch,omitzero"`
	HeldBy      []storedLookAlike    `json:"held_by,omitempty" format:"2"`
	KeyAsked    bool                 `json:"key_asked,omitempty" format:"2"`
	Dismissed   []string             `json:"dismissed,omitempty" format:"1"`
	// Unconfirmed marks an unsettled liquidity call with SolanaRPC. An older release would
	// believe Knot's reply, drop the lane, or take a position's id for a signature that never landed.
	Unconfirmed bool `json:"unconfirmed,omitempty" format:"3"`

	Note      string  `json:"note,omitempty" format:"1"`
	Stuck     bool    `json:"stuck,omitempty" format:"1"`
	Closed    bool    `json:"closed,omitempty" format:"1"`
	Cancelled bool    `json:"cancelled,omitempty" format:"3"`
	History   []Event `json:"history,omitempty" format:"1"`
}

// storedProgress has the fields of [chaincheck.Progress], with their stored names.
type storedProgress struct {
	Decimals  int32     `json:"decimals,omitempty" format:"1"`
	Slot      uint64    `json:"slot,omitempty" format:"1"`
	Opened    bool      `json:"opened,omitempty" format:"1"`
	Lamports  uint64    `json:"lamports,omitempty" format:"1"`
	Units     uint64    `json:"units,omitempty" format:"1"`
	Signature string    `json:"signature,omitempty" format:"1"`
	Foreign   bool      `json:"foreign,omitempty" format:"1"`
	Quiet     time.Time `json:"quiet,omitzero" format:"1"`
	Height    uint64    `json:"height,omitempty" format:"1"`
	LastSlot  uint64    `json:"last_slot,omitempty" format:"3"`
}

// storedLookAlike has the fields of [chaincheck.LookAlike], with their stored names.
type storedLookAlike struct {
	Signature string    `json:"signature"`
	Time      time.Time `json:"time,omitzero"`
	Unread    bool      `json:"unread,omitempty"`
}

// encode returns the state as a Row's Data, within the size limit of an entry.
func (s *state) encode(holder leaseHolder) []byte {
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
		Payload:   s.payload.fields,
		Outcome:   s.outcome,
		Mark:      holder.mark,
		Claims:    holder.claims,

		Key:       s.key,
		KeyUse:    s.keyUse,
		FirstSent: s.firstSent,
		LastSent:  s.lastSent,
		KeyLife:   s.transport.keyLife,
		Replaced:  s.finrock.replaced,
		Abandoned: s.finrock.abandonedBeside(s.reference),
		Outdated:  s.finrock.reissuesBeforeCorrection,
		Dispute:   s.dispute,

		Reference:   s.reference,
		ExplorerURL: s.explorerURL,
		Delivered:   s.delivered,
		Fee:         s.fee,
		NetworkCost: s.networkCost,
		PaidAt:      s.paidAt,
		Slot:        s.position,
		Short:       s.short,
		Mismatch:    s.mismatch,
		Reply:       s.figures,
		Transaction: s.transaction,
		Response:    s.response,
		Watch:       storedProgress(s.chain.progress),
		Dismissed:   s.chain.dismissed[max(0, len(s.chain.dismissed)-maxDismissed):],
		Unconfirmed: isUnconfirmedLiquidity(s),

		Note:      s.note,
		Stuck:     s.needsPerson,
		Closed:    s.closed,
		Cancelled: s.cancelled,
		History:   slices.Clone(s.history),
	}
	if s.account.provider == providerFinrock {
		e.Tied = new(s.finrock.payloadLocked)
	}
	if s.outcome == Unknown {
		e.Sender = s.transport.sender
	}
	if s.isHeld() {
		e.KeyAsked = s.chain.hold.keyAsked
		for _, l := range s.chain.hold.lookAlikes {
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
	s, _, err := decodeEntry(from, row)
	return s, err
}

// decodeEntry is decodeState, and also returns what the row says about the call that last had its lease.
func decodeEntry(from Journal, row Row) (state, leaseHolder, error) {
	var e storedEntry
	var fault string
	switch err := json.Unmarshal(row.Data, &e); {
	case e.Format > newestFormat:
		fault = fmt.Sprintf("has format %d, and this release reads up to %d: upgrade payonce", e.Format, newestFormat)
	case err != nil, e.Format < 1, !e.agreesWith(row):
		fault = "is corrupt, or was edited by hand"
	default:
		return e.state(row.ID), leaseHolder{mark: e.Mark, claims: e.Claims}, nil
	}
	name := "journal"
	if named, ok := from.(fmt.Stringer); ok {
		name = named.String()
	}
	return state{}, leaseHolder{}, cause.Journal(cause.Manualf("%s: the entry for %s %s", name, text.Printable(row.ID), fault))
}

// agreesWith reports whether the entry says the same as its row's columns.
func (e *storedEntry) agreesWith(row Row) bool {
	if e.Reference != row.Reference {
		return false
	}
	wasLeased := e.Outcome == NotExecuted && row.Outcome == Unknown
	return e.Outcome == row.Outcome || wasLeased
}

func (e *storedEntry) state(id string) state {
	held := hold{keyAsked: e.KeyAsked}
	for _, l := range e.HeldBy {
		held.lookAlikes = append(held.lookAlikes, chaincheck.LookAlike(l))
	}
	return state{
		id:    id,
		begun: true,
		kind:  e.Kind,
		account: account{
			provider: e.Provider,
			host:     e.Host,
			mode:     e.Mode,
			cluster:  e.Cluster,
			wallet:   e.Wallet,
			agent:    e.Agent,
			login:    e.Login,
		},
		payload: payload{operation: e.Operation, fields: e.Payload},
		outcome: e.Outcome,
		result: result{
			reference:   e.Reference,
			explorerURL: e.ExplorerURL,
			delivered:   e.Delivered,
			fee:         e.Fee,
			networkCost: e.NetworkCost,
			paidAt:      e.PaidAt,
			position:    e.Slot,
			short:       e.Short,
			mismatch:    e.Mismatch,
			replies:     replies{figures: e.Reply, transaction: e.Transaction, response: e.Response},
		},
		key:       e.Key,
		keyUse:    e.KeyUse,
		firstSent: e.FirstSent,
		lastSent:  e.LastSent,
		parts: parts{
			chain: chainPart{progress: chaincheck.Progress(e.Watch), hold: held, dismissed: e.Dismissed},
			finrock: finrockPart{
				replaced:                 e.Replaced,
				abandoned:                e.Abandoned,
				reissuesBeforeCorrection: e.Outdated,
				payloadLocked:            e.isTied(),
			},
			transport: transportPart{keyLife: e.KeyLife, sender: e.Sender},
		},
		dispute:     e.Dispute,
		note:        e.Note,
		needsPerson: e.Stuck,
		closed:      e.Closed,
		cancelled:   e.Cancelled,
		history:     e.History,
	}
}

// isTied returns the Tied field. Format 1's release did not store it, and the history then tells.
func (e *storedEntry) isTied() bool {
	if e.Tied != nil {
		return *e.Tied
	}
	for _, event := range slices.Backward(e.History) {
		switch {
		case event.Outcome == Pending || event.Outcome == Failed:
			return false // Earlier events were about a sequence id that has been re-issued.
		case event.isResolution() && event.Outcome == NotExecuted:
			return e.Provider == providerFinrock
		}
	}
	return false
}

package main

import (
	"regexp"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
)

// A record is an entry as --json prints it. Scripts depend on these names, so
// they are set here and not taken from the library, and none is ever left out.
type record struct {
	Record      string            `json:"record"`
	Kind        string            `json:"kind"`
	ID          string            `json:"id"`
	Outcome     payonce.Outcome   `json:"outcome"`
	Provider    string            `json:"provider"`
	Host        string            `json:"host"`
	Mode        string            `json:"mode"`
	Cluster     string            `json:"cluster"`
	Wallet      string            `json:"wallet"`
	Operation   string            `json:"operation"`
	Payload     map[string]string `json:"payload"` // its fields depend on the operation
	Key         string            `json:"key"`
	Reference   string            `json:"reference"`
	ExplorerURL string            `json:"explorer_url"`
	Delivered   string            `json:"delivered"`
	Fee         string            `json:"fee"`
	NetworkCost string            `json:"network_cost"`
	Status      payonce.Status    `json:"status"`
	Hash        string            `json:"hash"`
	NetworkFee  string            `json:"network_fee"`
	LookAlikes  []lookAlike       `json:"look_alikes"`
	Held        bool              `json:"held"`
	NeedsPerson bool              `json:"needs_person"`
	Closed      bool              `json:"closed"`
	Cancelled   bool              `json:"cancelled"`
	Note        string            `json:"note"`
	Advice      string            `json:"advice"`
	PaidAt      string            `json:"paid_at"`
	Created     time.Time         `json:"created"`
	Updated     time.Time         `json:"updated"`
	History     []event           `json:"history"`
}

type lookAlike struct {
	Signature string `json:"signature"`
	Time      string `json:"time"` // empty if the node does not show it
}

func lookAlikeOf(l payonce.LookAlike) lookAlike {
	return lookAlike{Signature: l.Signature, Time: timestamp(l.Time)}
}

type event struct {
	Time       time.Time       `json:"time"`
	Key        string          `json:"key"`
	Ending     payonce.Ending  `json:"ending"`
	HTTPStatus int             `json:"http_status"`
	Outcome    payonce.Outcome `json:"outcome"`
	By         string          `json:"by"`
	Why        string          `json:"why"`
	Repeats    int             `json:"repeats"`
	Unverified bool            `json:"unverified"`
	Closed     bool            `json:"closed"`
	Cancelled  bool            `json:"cancelled"`
	Omitted    int             `json:"omitted"`
}

var wordBreak = regexp.MustCompile(`([a-z\d])([A-Z])`)

func recordOf(e *payonce.Entry) record {
	r := record{
		Record: e.Record.SequenceID(), Kind: e.Record.Kind, ID: e.Record.ID, Outcome: e.Outcome,
		Provider: e.Provider, Host: e.Host, Mode: e.Mode, Cluster: e.Cluster, Wallet: e.Wallet,
		Operation: e.Operation, Payload: map[string]string{},
		Key: e.Key, Reference: e.Reference, ExplorerURL: e.ExplorerURL, Delivered: figure(e.Delivered),
		Fee: figure(e.Fee), NetworkCost: figure(e.NetworkCost), LookAlikes: convert(e.LookAlikes, lookAlikeOf),
		Status: e.Status, Hash: e.Hash, NetworkFee: figure(e.NetworkFee),
		Held: e.Held, NeedsPerson: e.NeedsPerson, Closed: e.Closed, Cancelled: e.Cancelled, Note: e.Note, Advice: e.Advice,
		PaidAt: timestamp(e.PaidAt), Created: e.Created.UTC(), Updated: e.Updated.UTC(), History: []event{},
	}
	for _, f := range e.Payload {
		r.Payload[strings.ToLower(wordBreak.ReplaceAllString(f.Name, "${1}_$2"))] = f.Value
	}
	for _, h := range e.History {
		r.History = append(r.History, event{h.Time.UTC(), h.Key, h.Ending, h.HTTPStatus, h.Outcome, h.By, h.Why, h.Repeats, h.Unverified, h.Closed, h.Cancelled, h.Omitted})
	}
	return r
}

// figure returns "" for an amount that is not known, because "0" would say that there was none.
func figure(amount decimal.Decimal) string {
	if amount.IsZero() {
		return ""
	}
	return amount.String()
}

// convert returns f of each item. The result is never nil, so that JSON has [] and not null.
func convert[From, To any](items []From, f func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = f(item)
	}
	return converted
}

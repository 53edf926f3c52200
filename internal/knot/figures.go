package knot

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/solana"
)

// ReadFigures decodes the figures of a trade or a liquidity call. A figure that cannot be read stays zero.
func ReadFigures[T any](data json.RawMessage) *T {
	var figures T
	if json.Unmarshal(data, &figures) == nil {
		return &figures
	}
	// A decimal that cannot be read ends the decoding, so each field is read alone.
	fields, _ := httpx.DecodeObject[map[string]json.RawMessage](data)
	for name, value := range fields {
		_ = json.Unmarshal(encode(map[string]json.RawMessage{name: value}), &figures)
	}
	return &figures
}

// WithOutput returns a trade's figures with what really arrived of mint. Knot's own outputAmount can be the quote.
func WithOutput(figures json.RawMessage, arrived decimal.Decimal, mint string) json.RawMessage {
	fields, _ := httpx.DecodeObject[map[string]json.RawMessage](figures)
	if fields == nil {
		fields = map[string]json.RawMessage{}
	}
	_, symbol, _ := strings.Cut(ReadFigures[struct{ OutputAmount string }](figures).OutputAmount, " ")
	if mint == WrappedSOL {
		mint = solana.Native
	}
	fields["outputAmount"] = encode(amount.Format(arrived) + " " + cmp.Or(symbol, SymbolOf(mint)))
	return encode(fields)
}

// ShortestFigures returns as many of a reply's fields as fit in size bytes. The numbers are the short ones.
func ShortestFigures(data json.RawMessage, size int) json.RawMessage {
	if len(data) <= size {
		return data
	}
	fields, _ := httpx.DecodeObject[map[string]json.RawMessage](data)
	length := func(name string) int { return len(name) + len(fields[name]) }
	shortestFirst := func(a, b string) int { return cmp.Or(length(a)-length(b), cmp.Compare(a, b)) }
	kept := map[string]json.RawMessage{}
	for _, name := range slices.SortedFunc(maps.Keys(fields), shortestFirst) {
		if size -= len(encode(map[string]json.RawMessage{name: fields[name]})); size < 0 {
			break
		}
		kept[name] = fields[name]
	}
	return encode(kept)
}

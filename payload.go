package payonce

import (
	"slices"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/text"
)

// A payload is what a record asks for, in canonical form: the same request gives the same text.
// Every field is stored, compared and shown, and a provider has no other place to keep one.
type payload struct {
	operation string
	fields    []Field
}

// fieldAmount names the field that says how much a payload pays.
const fieldAmount = "Amount"

// value returns the named field's value, or "" if there is no such field.
func (p payload) value(name string) string {
	for _, f := range p.fields {
		if f.Name == name {
			return f.Value
		}
	}
	return ""
}

func (p payload) equals(other payload) bool {
	return p.operation == other.operation && slices.Equal(p.fields, other.fields)
}

// conflictWith returns an ErrConflict that names the first field in which p is not the record's payload.
func (p payload) conflictWith(record payload) error {
	if p.operation != record.operation {
		return cause.Conflictf("the record's operation is %s, and this call's is %s", record.operation, p.operation)
	}
	for _, f := range p.fields {
		if was := record.value(f.Name); was != f.Value {
			return cause.Conflictf("the record's %s is %s, and this call's is %s", f.Name, text.Quote(was), text.Quote(f.Value))
		}
	}
	return nil
}

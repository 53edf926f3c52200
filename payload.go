package payonce

import (
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/text"
)

// A payload is what a record asks for, in canonical form: the same request gives the same text.
// Only what [payload.fields] returns for its operation is stored and compared.
type payload struct {
	operation string
	// A transfer, or a transaction on Finrock, pays an amount of an asset to an address.
	to, asset, amount string
	// position is the one that a withdrawal or a claim acts on.
	position string
	// others are the remaining fields, which are only compared and shown.
	others []Field

	// noTagNeeded is this call's [TransactionRequest.NoTagNeeded]. It is neither stored nor compared.
	noTagNeeded bool
}

// conflictWith returns an ErrConflict that names the first field in which p is not the record's payload.
func (p payload) conflictWith(record payload) error {
	if p.operation != record.operation {
		return cause.Conflictf("the record's operation is %s, and this call's is %s", record.operation, p.operation)
	}
	stored := record.fields()
	for _, f := range p.fields() {
		if was := fieldValue(stored, f.Name); was != f.Value {
			return cause.Conflictf("the record's %s is %s, and this call's is %s", f.Name, text.Quote(was), text.Quote(f.Value))
		}
	}
	return nil
}

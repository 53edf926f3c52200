package payonce

import (
	"fmt"
	"strings"
)

// An Outcome says whether money moved for a record. It covers every call ever
// made for that record, not only the last.
type Outcome uint8

const (
	// Unknown means that money may have moved. Call again with the same record.
	Unknown Outcome = iota
	// NotExecuted means that no attempt for the record, in this call or an
	// earlier one, moved money or still can. It takes evidence: an error that
	// follows a doubtful attempt is none. Mend the cause, then call again with
	// the same record.
	NotExecuted
	// Pending means accepted, with a reference, and not final. Wait, or call again.
	Pending
	// Succeeded is final: money moved. Beside an error, something other than
	// what was asked for was paid, and a person must look.
	Succeeded
	// Failed is final: Finrock accepted the transaction, which then ended
	// without paying. Only a re-issue pays the record.
	Failed
)

var outcomeNames = [...]string{"Unknown", "NotExecuted", "Pending", "Succeeded", "Failed"}

// String returns the name of the constant, such as "NotExecuted".
func (o Outcome) String() string {
	if int(o) >= len(outcomeNames) {
		return fmt.Sprintf("Outcome(%d)", uint8(o))
	}
	return outcomeNames[o]
}

// MarshalText returns the same name as String. Journals store it.
func (o Outcome) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText reads an outcome's name, ignoring case, '-', '_' and spaces.
func (o *Outcome) UnmarshalText(text []byte) error {
	name := nameSeparators.Replace(string(text))
	for i, known := range outcomeNames {
		if strings.EqualFold(name, known) {
			*o = Outcome(i)
			return nil
		}
	}
	return fmt.Errorf("%q is not an outcome: want one of %s", text, strings.Join(outcomeNames[:], ", "))
}

var nameSeparators = strings.NewReplacer("-", "", "_", "", " ", "")

package main

import (
	"github.com/payonce/payonce"
	"github.com/payonce/payonce/payoutfile"
)

// These are a run of pay as --json prints it. As in [record], the names are fixed, and none is ever left out.
type (
	payJSON struct {
		Problems []problemJSON `json:"problems"`
		Rows     []rowJSON     `json:"rows"`
	}
	problemJSON struct {
		Line int    `json:"line"`
		Text string `json:"text"`
	}
	rowJSON struct {
		Line      int              `json:"line"`
		Record    string           `json:"record"`
		To        string           `json:"to"`
		Asset     string           `json:"asset"`
		Amount    string           `json:"amount"`
		State     payoutfile.State `json:"state"`
		Outcome   payonce.Outcome  `json:"outcome"`
		Reference string           `json:"reference"`
		Note      string           `json:"note"`
	}
)

// payJSON has no rows for a file that is refused, as correcting it can change their records.
func (r *payRun) payJSON(problems []payoutfile.Problem) payJSON {
	var rows []payoutfile.Row
	if len(problems) == 0 {
		rows = r.file.Rows
	}
	return payJSON{
		Problems: convert(problems, func(p payoutfile.Problem) problemJSON { return problemJSON(p) }),
		Rows: convert(rows, func(row payoutfile.Row) rowJSON {
			result := r.plan.Result(row)
			return rowJSON{
				Line: row.Line, Record: row.Record.SequenceID(), To: row.To, Asset: row.Asset, Amount: row.Amount.String(),
				State: result.State, Outcome: result.Outcome, Reference: result.Reference, Note: result.Note,
			}
		}),
	}
}

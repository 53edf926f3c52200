package payonce

import (
	"errors"
	"testing"

	"github.com/payonce/payonce/internal/finrock"
)

func TestReportOn(t *testing.T) {
	errCall := errors.New("the call's error")
	stored := func(o Outcome) *state { return &state{outcome: o} }
	found := func(o Outcome, reference string) *state {
		return &state{outcome: o, result: result{reference: reference}, changed: true}
	}
	failed := &state{outcome: Failed, account: account{provider: providerFinrock}}
	failed.transaction = &finrock.Transaction{ID: "tx", Status: "Failed"}
	short := &state{outcome: Succeeded, result: result{short: true}}
	disputed := &state{outcome: Succeeded, dispute: "it failed after all", changed: true}
	saved := func(s *state, err error) knowledge {
		return knowledge{own: s, journal: s, err: err, errIfFinal: err, claimed: true}
	}
	unconfirmed := func(k knowledge) knowledge {
		k.unconfirmed = true
		return k
	}
	// In these the call failed, and saved nothing. A final outcome in the journal is its own payment.
	unsaved := func(own, journal *state) knowledge { return knowledge{own: own, journal: journal, err: errCall} }
	claimed := func(own, journal *state) knowledge {
		return knowledge{own: own, journal: journal, err: errCall, claimed: true}
	}

	for name, test := range map[string]struct {
		k     knowledge
		want  Outcome
		cause error // nil for no error
	}{
		"paid":                               {saved(stored(Succeeded), nil), Succeeded, nil},
		"paid short":                         {saved(short, nil), Succeeded, ErrShortPaid},
		"accepted":                           {saved(stored(Pending), nil), Pending, nil},
		"failed":                             {saved(failed, nil), Failed, failed.terms().problem},
		"refused":                            {saved(stored(NotExecuted), errCall), NotExecuted, errCall},
		"cancelled, and invalid too":         {saved(&state{outcome: NotExecuted, cancelled: true}, ErrInvalid), NotExecuted, ErrCancelled},
		"a reply with no verdict":            {saved(stored(Unknown), nil), Unknown, errNoVerdict},
		"in doubt":                           {saved(stored(Unknown), errCall), Unknown, errCall},
		"refused, and perhaps forgotten":     {unconfirmed(saved(stored(NotExecuted), errCall)), Unknown, ErrNotSent},
		"failed, and perhaps revived":        {unconfirmed(unsaved(&state{}, failed)), Unknown, errCall},
		"paid, whatever else may be":         {unconfirmed(unsaved(&state{}, stored(Succeeded))), Succeeded, nil},
		"paid, and the journal is down":      {claimed(found(Succeeded, "tx"), nil), Unknown, errCall},
		"refused, and the journal is down":   {claimed(stored(NotExecuted), nil), Unknown, errCall},
		"paid, and only the save failed":     {claimed(found(Succeeded, "tx"), stored(Unknown)), Unknown, errCall},
		"accepted, and only the save failed": {claimed(found(Pending, "tx"), stored(Unknown)), Pending, errCall},
		"refused, and only the save failed":  {claimed(stored(NotExecuted), stored(Unknown)), Unknown, errCall},
		"sent, and the journal has lost it":  {claimed(stored(Unknown), stored(NotExecuted)), Unknown, errCall},
		"held, and that was not saved":       {unconfirmed(unsaved(found(Unknown, ""), stored(NotExecuted))), Unknown, errCall},
		"nothing done, and nothing sent":     {unsaved(&state{}, stored(NotExecuted)), NotExecuted, errCall},
		"another worker has paid it":         {claimed(stored(Unknown), stored(Succeeded)), Succeeded, nil},
		"another worker is sending it":       {unsaved(stored(NotExecuted), stored(Unknown)), Unknown, errCall},
		"paid, but for another payload":      {knowledge{own: &state{}, journal: stored(Succeeded), err: errCall, errIfFinal: ErrConflict}, Succeeded, ErrConflict},
		"revived, and that was not saved":    {unsaved(found(Succeeded, "tx"), failed), Pending, errCall},
		"failed, and that was not saved":     {unsaved(found(Failed, "tx"), stored(Pending)), Pending, errCall},
		"disputed, and that was not saved":   {unsaved(disputed, stored(Succeeded)), Succeeded, ErrDisputed},
	} {
		if got := reportOn(test.k); got.outcome != test.want || !errors.Is(got.err, test.cause) {
			t.Errorf("%s: got %v and %v, want %v and %v", name, got.outcome, got.err, test.want, test.cause)
		}
	}
}

package payonce

import (
	"testing"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/wait"
)

func TestSendError(t *testing.T) {
	began := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	doubt := state{outcome: Unknown, firstSent: began}
	aDay := terms{retry: retryRules{repeatable: true}, keyLife: 24 * time.Hour}
	forever := terms{retry: retryRules{repeatable: true}, keyLife: wait.Forever}

	const allowed, later, person = "allowed", "later", "a person"
	for name, test := range map[string]struct {
		state state
		terms terms
		after time.Duration
		want  string
	}{
		"unpaid":                         {state{outcome: NotExecuted}, terms{}, 0, allowed},
		"cancelled":                      {state{outcome: NotExecuted, cancelled: true}, forever, 0, person},
		"pending":                        {state{outcome: Pending}, forever, 0, person},
		"paid":                           {state{outcome: Succeeded}, forever, 0, person},
		"failed":                         {state{outcome: Failed}, forever, 0, person},
		"an outcome that nobody foresaw": {state{outcome: 99}, forever, 0, person},
		"no terms":                       {doubt, terms{}, 0, person},
		"no terms, and a slow clock":     {doubt, terms{}, -time.Hour, person},
		"a key with no life":             {doubt, terms{retry: aDay.retry}, -time.Hour, person},
		"a life with no key":             {doubt, terms{keyLife: aDay.keyLife}, 0, person},
		"a young key":                    {doubt, aDay, 23*time.Hour - 1, allowed},
		"an old key":                     {doubt, aDay, 23 * time.Hour, person},
		"a key that is never forgotten":  {state{outcome: Unknown}, forever, 0, allowed},
		"a key that another has used":    {state{outcome: Unknown, keyUse: keyUse{Barred: true}}, forever, 0, person},
		"disputed":                       {state{outcome: Unknown, dispute: "revived"}, forever, 0, person},
		"no proof yet":                   {doubt, terms{retry: retryRules{repeatable: true, needsProof: true}, keyLife: wait.Forever}, 0, later},
		"held":                           {doubt, terms{retry: aDay.retry, keyLife: wait.Forever, held: true}, 0, later},
	} {
		got := person
		if err := sendError(&test.state, test.terms, began.Add(test.after)); err == nil {
			got = allowed
		} else if cause.Retryable(err) {
			got = later
		}
		if got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

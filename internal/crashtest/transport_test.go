//go:build unix

package crashtest

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/examples/recipes"
	"github.com/payonce/payonce/internal/fakeapi"
)

// viaTransport begins the way of a record that a Transport paid. Its recipe's name follows.
const viaTransport = "Transport "

// A transportStory is what befalls a Transport's record. Each fault has a call of its own.
type transportStory struct {
	recipe, name string
	want         payonce.Outcome
	faults       []fakeapi.Fault
}

func transportStories() (all []transportStory) {
	type faults = []fakeapi.Fault
	for _, r := range recipes.All {
		all = append(all,
			transportStory{r.Name, "paid", payonce.Succeeded, faults{fakeapi.None}},
			transportStory{r.Name, "retried", payonce.Succeeded, faults{fakeapi.LoseReply, fakeapi.None}},
			transportStory{r.Name, "refused", payonce.NotExecuted, faults{fakeapi.Refuse}},
			transportStory{r.Name, "reply-lost", payonce.Unknown, faults{fakeapi.LoseReply}},
			transportStory{r.Name, "second-reply-lost", payonce.Unknown, faults{fakeapi.Refuse, fakeapi.LoseReply}},
			transportStory{r.Name, "request-lost", payonce.Unknown, faults{fakeapi.LoseRequest}},
		)
	}
	return append(all,
		transportStory{"stripe", "resolved", payonce.Succeeded, faults{fakeapi.FailAfterPaying}},
		transportStory{"stripe", "cancelled", payonce.NotExecuted, faults{fakeapi.Refuse}},
		transportStory{"duplicate-is-409", "key-taken", payonce.Unknown, faults{fakeapi.None}},
	)
}

func recipeNamed(t *testing.T, name string) recipes.Recipe {
	for _, r := range recipes.All {
		if r.Name == name {
			return r
		}
	}
	t.Fatalf("no recipe is named %q", name)
	return recipes.Recipe{}
}

func (s transportStory) play(t *testing.T, j journal) fossil {
	recipe := recipeNamed(t, s.recipe)
	api := recipe.NewAPI()
	transport := &payonce.Transport{Base: api, Style: recipe.Style, Journal: j, Pays: recipes.IsPost, Retry: payonce.RetryPolicy{MaxAttempts: 1}}
	r := record(s.recipe + "-" + s.name)
	if s.name == "key-taken" {
		request{Key: r.SequenceID(), Body: []byte(recipes.Body(r))}.sendTo(t, api, recipe.Style)
	}
	api.Script(s.faults...)
	for range s.faults {
		_, _ = recipes.Pay(t.Context(), transport, api.URL, r) // the entry tells
	}
	if s.name == "resolved" {
		_, err := transport.Resolve(t.Context(), r, payonce.Resolution{
			Outcome: payonce.Succeeded, Reference: api.Payments()[0].ID, By: "operator", Why: "the dashboard shows it",
		})
		check(t, err)
	}
	if s.name == "cancelled" {
		_, err := transport.Cancel(t.Context(), r, "operator", "the customer asked")
		check(t, err)
	}

	f := fossilOf(t, j, r, viaTransport+s.recipe, s.want)
	if paid := api.Payments(); s.want == payonce.Unknown && len(paid) > 0 {
		f.PaidBy = &request{Key: paid[0].Key, Body: []byte(paid[0].Body)}
	}
	return f
}

// sendTo makes the request as it was made then, with no help from today's client.
func (r request) sendTo(t *testing.T, api *fakeapi.API, style payonce.Style) {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, api.URL, strings.NewReader(string(compact(t, r.Body))))
	check(t, err)
	if style.Header != "" {
		req.Header.Set(style.Header, r.Key)
	}
	resp, err := api.RoundTrip(req)
	check(t, err)
	check(t, resp.Body.Close())
}

// resumeTransport calls again for a Transport's record, at an API that is as it left it.
func (f fossil) resumeTransport(t *testing.T, j journal, keysForgotten bool) {
	recipe := recipeNamed(t, strings.TrimPrefix(f.Way, viaTransport))
	api := recipe.NewAPI()
	if keysForgotten {
		api.KeyLife = time.Nanosecond
	}
	if f.PaidBy != nil {
		f.PaidBy.sendTo(t, api, recipe.Style)
	}
	var e payonce.Entry
	check(t, json.Unmarshal(f.Entry, &e))
	want, payments := payonce.Succeeded, 1
	switch {
	case e.Outcome == payonce.Succeeded, e.Cancelled:
		want, payments = e.Outcome, 0
	case e.Outcome == payonce.Unknown && (keysForgotten || e.NeedsPerson):
		want, payments = payonce.Unknown, len(api.Payments())
	}

	transport := &payonce.Transport{Base: api, Style: recipe.Style, Journal: j, Pays: recipes.IsPost}
	id, err := recipes.Pay(t.Context(), transport, api.URL, e.Record)
	if recipes.Outcome(err) != want || len(api.Payments()) != payments {
		t.Errorf("got %v and %d payments, want %v and %d", err, len(api.Payments()), want, payments)
	}
	if strings.HasSuffix(e.Record.ID, "-paid") && id != "po_1" {
		t.Errorf("the stored response gives the id %q, and %v", id, err)
	}
}

package payonce

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/fakeapi"
	"github.com/payonce/payonce/sandbox"
)

// A toyProvider declares nothing, though its request claims that it can be repeated.
type toyProvider struct {
	withoutEvidence
	api *api
}

func (p toyProvider) identify(context.Context, state) (account, error) {
	return account{provider: p.api.name}, nil
}

func (p toyProvider) prepare(_ context.Context, _ state, o order) (request, finding, error) {
	req := p.api.newRequest(http.MethodPost, "", o.body)
	req.rules = knotStyle.rules()
	return req, finding{}, nil
}

func (toyProvider) readReply(_ state, a *attempt) finding {
	if a.ending != EndingAccepted {
		return finding{}
	}
	return finding{verdict: &verdict{outcome: Succeeded}}
}

var toyOrder = order{record: Record{ID: "1"}, payload: payload{operation: "pay"}, body: []byte("{}")}

func newToyClient(t *testing.T, name string, fake *fakeapi.API) *client {
	server, err := newAPI(name, fake.URL, fake, RetryPolicy{})
	if err != nil {
		t.Fatal(err)
	}
	c, err := newClient(server, NewMemoryJournal(), PollPolicy{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	c.provider = toyProvider{api: server}
	return c
}

func TestAProviderThatDeclaresNothingIsNeverSentTwice(t *testing.T) {
	for _, fault := range fakeapi.Faults {
		synctest.Test(t, func(t *testing.T) {
			fake := fakeapi.Stripe() // Without a key, it pays every request.
			fake.Script(fault)
			c := newToyClient(t, "toy", fake)
			for range 3 {
				s, err := c.pay(t.Context(), toyOrder)
				time.Sleep(time.Hour)
				if paid := len(fake.Payments()); paid > 1 || paid == 1 && s.outcome == NotExecuted {
					t.Fatalf("%s: %d payments, and %v", fault, paid, err)
				}
			}
		})
	}
}

func TestTermsDoNotRepeatARequestThatHasNoKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := fakeapi.Stripe()
		fake.Script(fakeapi.LoseReply)
		c := newToyClient(t, providerFinrock, fake) // These terms repeat a key for ever.
		for range 2 {
			if _, err := c.pay(t.Context(), toyOrder); !errors.Is(err, ErrOutcomeUnknown) || len(fake.Payments()) != 1 {
				t.Fatalf("%d payments, and %v", len(fake.Payments()), err)
			}
		}
	})
}

// blindProvider's check finds nothing.
type blindProvider struct{ provider }

func (blindProvider) check(context.Context, state) (finding, error) { return finding{}, nil }

func TestACheckThatFindsNothingAllowsNoSend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box := sandbox.New()
		knot, err := NewKnot(KnotConfig{BaseURL: box.Knot.URL, Token: box.Knot.Token, SolanaRPC: box.Solana.URL, HTTPTransport: box, Journal: NewMemoryJournal()})
		if err != nil {
			t.Fatal(err)
		}
		knot.client.provider = blindProvider{knot.chain}
		box.Knot.Script(sandbox.FailAfterPaying)
		for range 2 {
			_, err := knot.Transfer(t.Context(), TransferRequest{Record: Record{ID: "1"}, To: sandbox.Address("ann"), Amount: decimal.New(25, 0), Mint: "USDC"})
			time.Sleep(time.Minute)
			if e, ok := err.(*Error); !ok || e.Outcome != Unknown || len(box.Payments()) != 1 { //nolint:errorlint // A money call returns an *Error itself.
				t.Fatalf("%d payments, and %v", len(box.Payments()), err)
			}
		}
	})
}

func readSource(t *testing.T, name string) string {
	source, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(source)
}

func TestTheEngineNamesNoProvider(t *testing.T) {
	named := regexp.MustCompile(`(?i).*(knot|finrock|solana|chain|trustapi|re-?issue).*`)
	for _, name := range strings.Fields("account call cancel check gate lane lease limits pay payload provider report room spending state") {
		if line := named.FindString(readSource(t, name+".go")); line != "" {
			t.Errorf("%s.go has: %s", name, line)
		}
	}
}

func TestOnlyAProviderReadsItsOwnPart(t *testing.T) {
	owners := map[string]string{"chain": "knot", "finrock": "finrock", "transport": "transport"}
	use := regexp.MustCompile(`\b(?:s|record|other|asked)\.(chain|finrock|transport)\b`)
	names, _ := filepath.Glob("*.go") // The pattern is valid.
	for _, name := range names {
		if name == "providers.go" || name == "stored.go" || strings.HasSuffix(name, "_test.go") {
			continue
		}
		for _, match := range use.FindAllStringSubmatch(readSource(t, name), -1) {
			if !strings.HasPrefix(name, owners[match[1]]) {
				t.Errorf("%s reads %s", name, match[0])
			}
		}
	}
}

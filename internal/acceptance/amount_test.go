package acceptance

import (
	"io"
	"math"
	"math/big"
	"net/http"
	"strings"
	"testing"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
)

// wantOnTheWire pays amount through both clients, and checks the JSON number that each sends.
func (w *world) wantOnTheWire(amount decimal.Decimal, want string) {
	w.Helper()
	api := baseFunc(func(req *http.Request) (*http.Response, error) {
		if req.Method == http.MethodPost {
			if body, _ := io.ReadAll(req.Body); !strings.Contains(string(body), `"amount":`+want+`,`) {
				w.Errorf("want the amount %s, sent %s", want, body)
			}
		}
		return answering(canned(200, `{"id":"tx1","status":"Success","data":{"signature":"sig1"}}`)).RoundTrip(req)
	})
	transfer, transaction := payout("1"), withdrawal("2")
	transfer.Amount, transaction.Amount = amount, amount
	receipt, err := w.trusting(func(c *payonce.KnotConfig) { c.HTTPTransport = api }).Transfer(w.Context(), transfer)
	w.must(err)
	if !receipt.Delivered.Equal(amount) {
		w.Errorf("Delivered is %v, want %s", receipt.Delivered, want)
	}
	_, err = w.finrock(func(c *payonce.FinrockConfig) { c.HTTPTransport = api }).CreateTransaction(w.Context(), transaction)
	w.must(err)
}

var exactAmounts = map[string]string{
	"100": "100", "100.0": "100", "1e2": "100", "10.50": "10.5", "2.01": "2.01", "1e-7": "0.0000001",
	"1e17": "100000000000000000", "1e-18": "0.000000000000000001", "9007199254740993": "9007199254740993",
	"1.0000000000000000000000000":           "1",
	"999999999999999999.999999999999999999": "999999999999999999.999999999999999999",
}

func TestAmountsGoOutExactly(t *testing.T) {
	for typed, want := range exactAmounts {
		inWorld(t, func(w *world) { w.wantOnTheWire(dec(typed), want) })
	}
}

func TestDecimalsGlobalsChangeNothing(t *testing.T) {
	for _, global := range []*bool{&decimal.MarshalJSONWithoutQuotes, &decimal.TrimTrailingZeros, &decimal.UseScientificNotation} {
		*global = !*global
		t.Cleanup(func() { *global = !*global })
		TestAmountsGoOutExactly(t)
	}
}

// Printing or comparing the largest of these would not end.
func TestAnAbsurdAmountIsRefusedUnsent(t *testing.T) {
	for _, amount := range []decimal.Decimal{
		{}, dec("0.00"), dec("-1"), dec("1e18"), dec("1e-19"), dec("1.0000000000000000001"),
		decimal.New(1, math.MaxInt32), decimal.New(1, math.MinInt32), decimal.New(-1, math.MaxInt32), decimal.New(0, math.MaxInt32),
		decimal.NewFromBigInt(new(big.Int).Lsh(big.NewInt(1), 1<<20), 0),
	} {
		inWorld(t, func(w *world) {
			transfer, transaction := payout("1"), withdrawal("2")
			transfer.Amount, transaction.Amount = amount, amount
			w.wantRefusedUnsent("Amount", transfer, transaction)
		})
	}
}

func TestAnAbsurdAmountInAReplyIsNotPassedOn(t *testing.T) {
	for _, number := range []string{"1e2000000000", "1e-9999", strings.Repeat("9", 10000), `"NaN"`, `{"a":1}`} {
		inWorld(t, func(w *world) {
			api := answering(canned(200, finrockTx("Success", `"amount":`+number+`,"network_fee":`+number+`,`)))
			tx, err := w.finrock(api.asFinrock).GetTransaction(w.Context(), "tx1")
			w.must(err)
			if tx.Amount.Sign() != 0 || tx.NetworkFee.Sign() != 0 {
				w.Fatalf("%.20s was read as an amount", number)
			}
		})
	}
}

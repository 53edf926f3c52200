package acceptance

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/payonce/payonce"
)

// outcomeOf checks what every error of a money call owes its caller. A nil error is Succeeded.
func (w *world) outcomeOf(err error) payonce.Outcome {
	w.Helper()
	if err == nil {
		return payonce.Succeeded
	}
	e, ok := errors.AsType[*payonce.Error](err)
	if !ok || e.RetryAfter < 0 {
		w.Fatalf("got %#v", err)
	}
	wantError(w, err, e.Outcome, e.Retryable)
	wantShowable(w, e.Error(), e.Code, e.Message)
	return e.Outcome
}

func (w *world) judgeBothClients(reply cannedReply) {
	w.judgeKnot(reply)
	w.judgeFinrock(reply)
}

// holdsString reports whether body is JSON with s among its strings.
func holdsString(body, s string) bool {
	for d := json.NewDecoder(strings.NewReader(body)); json.Valid([]byte(body)); {
		token, err := d.Token()
		if _, tooLarge := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !tooLarge || token == s {
			return err == nil
		}
	}
	return false
}

// judgeKnot checks that a transfer claims no more than the reply shows, and that the next call acts on it.
func (w *world) judgeKnot(reply cannedReply) {
	w.Helper()
	api := answering(reply, canned(200, knotPaid("")))
	receipt, err := w.trusting(api.asKnot, func(c *payonce.KnotConfig) { c.Retry.MaxElapsed = time.Millisecond }).Transfer(w.Context(), payout("1"))
	outcome, whole := w.outcomeOf(err), !reply.cut && json.Valid([]byte(reply.body))
	keys := []string{"payout-1"}
	switch outcome {
	case payonce.Succeeded:
		wantShowable(w, receipt.Signature, receipt.ExplorerURL)
		if reply.status/100 != 2 || !whole || receipt.Signature == "" || !holdsString(reply.body, receipt.Signature) ||
			receipt.Delivered.Sign() < 0 || err == nil && !receipt.Delivered.Equal(dec("25")) {
			w.Fatalf("read as paid: %+v, %v", receipt, err)
		}
	case payonce.NotExecuted:
		if reply.status < 400 || reply.status > 599 || !whole || reply.status == 502 || reply.status == 504 || reply.status >= 520 && reply.status <= 530 {
			w.Fatalf("read as not paid: %v", err)
		}
		keys = append(keys, "payout-1~2")
	case payonce.Unknown:
		keys = append(keys, "payout-1")
	default:
		w.Fatalf("a transfer on trust is never %v", outcome)
	}
	if entry := w.entry("1"); entry.Outcome != outcome || entry.Held {
		w.Fatalf("the call says %v, and the journal %+v", outcome, entry)
	}
	_, _ = w.trusting(api.asKnot).Transfer(w.Context(), payout("1"))
	wantStrings(w, "keys", api.keys, keys...)
}

// judgeFinrock checks that a transaction claims no more than the reply shows.
func (w *world) judgeFinrock(reply cannedReply) {
	w.Helper()
	finrock := w.finrock(answering(reply).asFinrock, func(c *payonce.FinrockConfig) { c.Retry.MaxElapsed = time.Millisecond })
	tx, err := finrock.CreateTransaction(w.Context(), withdrawal("2"))
	outcome := w.outcomeOf(err)
	if err == nil {
		outcome = tx.Status.Outcome()
	}
	switch {
	case outcome == payonce.Unknown:
	case outcome == payonce.NotExecuted:
		if reply.status/100 != 4 || reply.cut {
			w.Fatalf("read as not paid: %v", err)
		}
	case reply.status/100 != 2 || reply.cut || !holdsString(reply.body, tx.ID) || tx.SequenceID != "payout-2",
		outcome != payonce.Pending && !holdsString(reply.body, string(tx.Status)), outcome == payonce.Failed && err == nil:
		w.Fatalf("read as %v: %+v, %v", outcome, tx, err)
	}
	if entry := w.entry("2"); entry.Outcome != outcome || entry.Held {
		w.Fatalf("the call says %v, and the journal %+v", outcome, entry)
	}
	read, _ := finrock.GetTransaction(w.Context(), "tx1")
	for _, tx := range []*payonce.Transaction{tx, read} {
		if tx != nil {
			// A record's id may hold format characters, and must stay exact.
			wantShowable(w, strings.Map(withoutBidi, tx.SequenceID))
			wantShowable(w, tx.ID, string(tx.Status), tx.Asset, tx.Hash, tx.ExplorerURL, tx.FailureReason, tx.Amount.String())
		}
	}
}

func withoutBidi(r rune) rune {
	if unicode.Is(unicode.Bidi_Control, r) {
		return -1
	}
	return r
}

func fuzzReplies(f *testing.F, judge func(*world, cannedReply), seeds ...string) {
	for _, body := range append(seeds, "", "<html>", `{"message":"no","code":7,"error":{"message":"no"}}`) {
		for _, status := range []uint16{200, 400, 409, 503} {
			f.Add(status, body, false)
		}
	}
	f.Add(uint16(200), seeds[0], true)
	f.Fuzz(func(t *testing.T, status uint16, body string, cut bool) {
		inWorld(t, func(w *world) { judge(w, cannedReply{status: int(status % 1000), body: body, cut: cut}) })
	})
}

func FuzzKnotsReply(f *testing.F) {
	fuzzReplies(f, (*world).judgeKnot,
		knotPaid(`"explorerUrl":"https://solscan.io/tx/sig1","amount":"25","amountSent":25,"feeMode":"added","mint":null,"recipient":"`+alice+`",`),
		knotPaid(`"amount":"25 USDC","amountSent":24.65,"feeMode":"deducted",`),
		knotPaid(`"amountSent":-5,`),
		`{"status":true,"data":{"cached":true,"originalResponse":`+knotPaid(`"mint":"USDT",`)+`}}`,
		`{"status":false,"message":"Liquidity provision is not configured","data":{"code":"IDEMPOTENCY_CONFLICT"}}`,
		`{"success":false,"error":{"name":"ZodError","message":"[{\"path\":[\"to\",0],\"message\":\"Too short\"}]"}}`,
	)
}

func FuzzFinrocksReply(f *testing.F) {
	fuzzReplies(f, (*world).judgeFinrock,
		finrockTx("Success", `"asset":"USDT_ETH","amount":100,"sequence_id":"payout-2","hash":"0x1","explorer_url":"https://scan.test/1",`),
		finrockTx("Failed", `"failure_reason":"no gas","network_fee":"1e-3","confirmations":{"actual":1,"required":2},`),
		finrockTx("AML_Blocked", `"amount":1e2,"sequence_id":null,"created_on_utc":"2024-05-17T08:08:41Z","last_updated_timestamp_utc":1715933321,`),
	)
}

func FuzzRetryAfter(f *testing.F) {
	for _, value := range []string{"", "0", "7", "3600", "-1", "1.5", "9999999999", "1e999", "NaN", "Sat, 01 Jan 2000 00:00:09 GMT"} {
		f.Add(value, "")
		f.Add(value, "Fri, 31 Dec 9999 23:59:59 GMT")
	}
	f.Fuzz(func(t *testing.T, value, date string) {
		inWorld(t, func(w *world) {
			api, start := answering(canned(502, "", "Retry-After", value, "Date", date)), time.Now()
			_, err := sendBare(w, &payonce.Transport{Base: api, Style: payonce.KnotStyle, Retry: payonce.RetryPolicy{MaxAttempts: 2}}, bareWrite(w.Context()))
			asked, waited := wantError(w, err, payonce.Unknown, retryable).RetryAfter, time.Since(start)
			if seconds, err := strconv.ParseUint(value, 10, 20); err == nil && asked != time.Duration(seconds)*time.Second {
				w.Fatalf("read as %v", asked)
			}
			retried := len(api.keys) == 2 && waited >= max(asked, 125*time.Millisecond) && waited < 5*time.Minute
			gaveUp := len(api.keys) == 1 && waited == 0 && asked >= 5*time.Minute
			if asked < 0 || !retried && !gaveUp {
				w.Fatalf("asked to wait %v, it made %d attempts in %v", asked, len(api.keys), waited)
			}
		})
	})
}

// Whatever one reply's headers say, they hold up later payments by no more than a window each.
func FuzzRateHeaders(f *testing.F) {
	for _, seed := range [][3]string{
		{"30", "29", ""}, {"30", "0", "946684830"}, {"1m", "0", "2000-01-01T00:00:48.8071879Z"}, {"1", "0", "9999-12-31T23:59:59Z"},
		{"0", "0", "0"}, {"-1", "-1", "-1"}, {"1073741823", "0", "1099511627775"}, {"", "99999999999999999999", "soon"}, {"2", "7", ""},
	} {
		f.Add(seed[0], seed[1], seed[2], false)
		f.Add(seed[0], seed[1], seed[2], true)
	}
	f.Fuzz(func(t *testing.T, limit, remaining, reset string, refused bool) {
		inWorld(t, func(w *world) {
			paid := canned(200, finrockTx("Success", `"amount":100,`))
			first := canned(200, paid.body, "X-Rate-Limit-Limit", limit, "X-Rate-Limit-Remaining", remaining, "X-Rate-Limit-Reset", reset)
			if refused {
				first.status = 429
			}
			finrock := w.finrock(answering(first, paid).asFinrock, withoutJournal)
			for i := range 4 {
				start := time.Now()
				_, err := finrock.CreateTransaction(w.Context(), withdrawal(strconv.Itoa(i)))
				w.outcomeOf(err)
				if (err != nil) != (refused && i == 0) || time.Since(start) > 62*time.Second {
					w.Fatalf("call %d took %v: %v", i, time.Since(start), err)
				}
			}
		})
	})
}

func FuzzRecords(f *testing.F) {
	f.Add("payout", "1", "payout", "1~2")
	f.Add("payout", "1", "", "payout-1")
	f.Add("a", "b-c", "a-b", "c")
	f.Add("", "1", "", "1 ")
	f.Add("", "a", "", "A")
	f.Add("", "é", "", "e\u0301")
	f.Add("", "a\ufffd", "", "a\xff")
	f.Add("payout", "café", "", "~a793793535e0f3ba6ef9c91af5b2aa830a570f0e62be04d4d7c369a806115d72")
	f.Add("payout", "café", "", "a793793535e0f3ba6ef9c91af5b2aa830a570f0e62be04d4d7c369a806115d72")
	f.Add("", strings.Repeat("9", 100), "", strings.Repeat("9", 99)+"8")
	f.Fuzz(func(t *testing.T, kindA, idA, kindB, idB string) {
		inWorld(t, func(w *world) {
			a, b := payonce.Record{Kind: kindA, ID: idA}, payonce.Record{Kind: kindB, ID: idB}
			keysA, keysB := w.allKeysOf(a), w.allKeysOf(b)
			if a.SequenceID() == b.SequenceID() && keysA != nil && keysB != nil {
				wantStrings(w, "keys of one sequence id", keysA, keysB...)
			} else if slices.ContainsFunc(keysA, func(key string) bool { return slices.Contains(keysB, key) }) {
				w.Fatalf("two records share a key: %q and %q", keysA, keysB)
			}
		})
	})
}

// allKeysOf returns a record's keys on both providers, having checked that each would arrive as it is.
func (w *world) allKeysOf(r payonce.Record) []string {
	keys, ids, id := w.knotKeysOf(r, 3), w.finrockIDsOf(r, "tx1"), r.SequenceID()
	if keys == nil && ids == nil {
		return nil
	}
	if len(keys) != 3 || len(ids) != 2 || ids[0] != id || len(id) > 100 || !utf8.ValidString(id) || strings.Contains(id, "~") {
		w.Fatalf("%+q has the keys %q and the ids %q", r, keys, ids)
	}
	for i, key := range slices.Concat(keys, ids) {
		unfit := func(c rune) bool { return unicode.IsControl(c) || i < len(keys) && c > unicode.MaxASCII }
		if key == "" || len(key) > 128 || key != strings.TrimSpace(key) || strings.ContainsFunc(key, unfit) {
			w.Fatalf("%+q has the key %+q", r, key)
		}
	}
	return slices.Concat(keys, ids)
}

package simulation

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var mutate = flag.Bool("mutate", false, "run the simulation without each safety rule, and want it to fail")

// A rule is one of the client's safety rules, and the edit that takes it out.
type rule struct {
	name string
	want string // a pattern for the failure that must follow
	only string // the traits of the plans that are likely to need the rule

	file, with, without string
}

const (
	brokenPromise = "paid twice|misreported"
	paidShort     = "paid short"
	paidWrongly   = "paid wrongly"
	paidOver      = "paid over"
	unsettled     = "unsettled"
)

var rules = []rule{
	{
		"doubt is sticky", brokenPromise, "",
		"retry.go", "s.doubt = s.doubt || f.mayHavePaid", "s.doubt = f.mayHavePaid",
	},
	{
		"doubt outlives the call", brokenPromise, "",
		"pay.go", "p.call.retry.doubt = p.record.outcome == Unknown", "",
	},
	{
		"journal before send", brokenPromise, "",
		"pay.go", "if err := record.save(ctx); err != nil {\n\t\trecord.state = unsent", "if err := error(nil); err != nil {\n\t\trecord.state = unsent",
	},
	{
		"a save compares the version", brokenPromise, "",
		"journal.go", "row.Version != old.Version+1", "false",
	},
	{
		"a gateway's 5xx is a timeout", brokenPromise, "TrustAPI",
		"retry.go", "case EndingServerError:\n\t\treturn rules", "case EndingServerError, EndingGatewayError:\n\t\treturn rules",
	},
	{
		"a key in doubt stops after 23 hours", brokenPromise, "TrustAPI",
		"gate.go", "t.keyLife / 24 * 23", "t.keyLife * 100",
	},
	{
		"only a failed transaction is re-issued", brokenPromise, "Finrock",
		"finrock_reissue.go", "!hasFailed(tx) || s.outcome == Succeeded", "false",
	},
	{
		"Knot's errors can follow a payment", brokenPromise, "SolanaRPC",
		"knot_chain.go", "!a.garbled && !knot.RefusedBeforeSigning(a.Status, a.Body)", "false",
	},
	{
		"a 200 is Pending until it is final", brokenPromise, "SolanaRPC",
		"knot_chain.go", "outcome: Pending, result: resultOfReply(reply)", "outcome: Succeeded, result: resultOfReply(reply)",
	},
	{
		"a free key counts only after 30 seconds", brokenPromise, "SolanaRPC,fastBlocks",
		"internal/knot/request.go", "ArrivalTime = 30 * time.Second", "ArrivalTime = 0",
	},
	{
		"a key in progress is not free", brokenPromise, "SolanaRPC",
		"knot_chain_check.go", "chaincheck.Key{Running: true}", "chaincheck.Key{}",
	},
	{
		"the wait for expiry", brokenPromise, "SolanaRPC",
		"internal/chaincheck/inquiry.go", "tip.Height <= q.Progress.Height", "false",
	},
	{
		"a lagging node gives no expiry", brokenPromise, "laggingBackend",
		"internal/chaincheck/inquiry.go", "!clock.Time.After(q.Progress.Quiet)", "false",
	},
	{
		"the closing balances are from after expiry", brokenPromise, "laggingBackend,badHistory",
		"internal/chaincheck/inquiry.go", "q.readClosing(ctx, expired)", "q.readClosing(ctx, 0)",
	},
	{
		"the history must add up to the balances", brokenPromise, "badHistory",
		"internal/chaincheck/proof.go", "!sum.addsUp()", "false",
	},
	{
		"lanes", brokenPromise, "SolanaRPC",
		"knot_chain.go", `" " + s.payload.value(fieldTo)`, "s.id",
	},
	{
		"one record for each signature", brokenPromise, "SolanaRPC",
		"journal.go", "ByReference: r.Reference", `ByReference: ""`,
	},
	{
		"NotExecuted is not on a person's word alone", brokenPromise, "SolanaRPC",
		"check.go", "\tif record.needsCheck() ||", "\tif resolution != nil && record.outcome == Unknown {\n\t\trecord.apply(resolution.accept(result{}))\n\t} else if record.needsCheck() ||",
	},
	{
		"the wallet's SOL is a witness", brokenPromise, "badHistory,cancelsToken",
		"internal/chaincheck/proof.go", "[]witness{sol, {account", "[]witness{{account",
	},
	{
		"the wallet's token account is a witness", brokenPromise, "badHistory,cancelsSOL",
		"internal/chaincheck/proof.go", "t == nil || t.Mint == solana.Native", "true",
	},
	{
		"an old entry needs an opening balance", brokenPromise, "badHistory,oldEntries",
		"internal/chaincheck/proof.go", "if !q.Progress.Opened {", "if !q.Progress.Opened {\nreturn txs, nil",
	},
	{
		"a payment counts even if it gave the recipient nothing", brokenPromise, "badAccounts",
		"internal/chaincheck/match.go", "tx.Obscure() || t.reachesRecipient(tx)\n", "tx.Obscure()\n",
	},
	{
		"one backend's error is asked again", unsettled, "SolanaRPC",
		"knot_node.go", "maxNodeRefusals = 5", "maxNodeRefusals = 1",
	},
	{
		"a look-alike holds the record", brokenPromise, "rollbacks",
		"knot_chain.go", "len(lookAlikes) > 0", "false",
	},
	{
		"the journal is asked each time who has a signature", brokenPromise, "rollbacks",
		"knot_chain_check.go", "\towner, err := p.records.ownerOf(ctx, signature)\n", rememberOwners,
	},
	{
		"a candidate that cannot be read holds the record", brokenPromise, "rollbacks,badHistory",
		"internal/chaincheck/lookalike.go", "found = append(found, LookAlike{Signature: e.Signature, Time: e.Time, Unread: true})", "",
	},
	{
		"the search comes before the funds check", brokenPromise, "rollbacks,lowFunds",
		"knot_chain.go", "\tlookAlikes, snapshot, err := p.findLookAlikes(", checkFundsFirst,
	},
	{
		"the funds must cover Knot's fee", paidShort, "lowFunds,sameAmounts",
		"internal/knot/fee.go", "balance.LessThan(needed) {", "balance.LessThan(needed) {\nbalance = needed.Add(needed)\n}\nif false {",
	},
	{
		"transfers in flight count against the funds", paidShort, "lowFunds,sameAmounts",
		"knot_funds.go", ", others.inFlight, others.paidAfter(", ", nil, others.paidAfter(",
	},
	{
		"a reassigned token account is refused", paidWrongly, "badAccounts",
		"internal/chaincheck/precheck.go", "account.Owner != t.To", "false",
	},
	{
		"a token's transfer fee is refused", paidShort, "transferFee",
		"internal/chaincheck/precheck.go", "token.TransferFee(s.Slot); ok", "token.TransferFee(s.Slot); ok && false",
	},
	{
		"a payment that a fee took whole is a look-alike", brokenPromise, "transferFee,rollbacks",
		"internal/chaincheck/match.go", "withheld.GreaterThan(leastSent)", "withheld.GreaterThan(leastSent) && false",
	},
	{
		"a Transport's key comes from the record", brokenPromise, "Transport",
		"style.go", "return firstKey(id), nil", `return RandomKey("x"), nil`,
	},
	{
		"only Knot's rule takes a fresh key after a 5xx", brokenPromise, "Transport",
		"style.go", "freshKeyOn5xx: s.FreshKeyOn5xx", `freshKeyOn5xx: s.Header != ""`,
	},
	{
		"a key in doubt stops at its own API's KeyLife", brokenPromise, "Transport",
		"style.go", "cmp.Or(s.KeyLife, defaultKeyLife)", "cmp.Or(defaultKeyLife, s.KeyLife)",
	},
	{
		"a write with no key is never repeated", brokenPromise, "Transport",
		"gate.go", "case s.outcome == NotExecuted:", "case s.outcome == NotExecuted, !t.retry.repeatable:",
	},
	{
		"Classify never clears doubt", brokenPromise, "Transport",
		"retry.go", "s.doubt = s.doubt || f.mayHavePaid", "s.doubt = s.doubt && !f.classified || f.mayHavePaid",
	},
	{
		"a duplicate has been paid", unsettled, "Transport",
		"transport_journal.go", "case a.ending == EndingAccepted, a.ending == EndingDuplicate:", "case a.ending == EndingAccepted:",
	},
	{
		"a refusal that the API keeps needs a fresh key", unsettled, "Transport",
		"retry.go", "s.key.Barred = isKeptRefusal && !s.doubt", "_ = isKeptRefusal",
	},
	{
		"a Failed record is read again", brokenPromise, "Finrock",
		"state.go", "return !s.outcome.settled() || s.mayBeRevived()", "return !s.outcome.settled() || s.outcome == NotExecuted && s.mayBeRevived()",
	},
	{
		"earlier transactions are read before another re-issue", brokenPromise, "Finrock",
		"finrock.go", "range otherTransactions(s) {", "range otherTransactions(s)[:0] {",
	},
	{
		"Wait returns nil only for a payment", brokenPromise, "Finrock",
		"poll.go", "s.outcome, advice, err = saved.report(tx)", "s.outcome = Succeeded",
	},
	{
		"Wait follows a record that has moved on", brokenPromise, "Finrock",
		"finrock_save.go", "return hasFailed(tx) && saved.record.reference != tx.ID", "return false",
	},
	{
		"a read that fails never ends a wait as Failed", brokenPromise, "Finrock",
		"poll.go", "s := &state{outcome: Pending,", "s := &state{outcome: Failed,",
	},
	{
		"a call waits for the worker that has the lease", brokenPromise, "",
		"lease.go", "err != nil || !record.isBusy() {", "true {",
	},
	{
		"a write-back needs the call's own mark", brokenPromise, "",
		"lease.go", "holder.mark != r.mark", "holder.mark == \"\" && false",
	},
	{
		"a batch's rows that were not reached ask the journal", brokenPromise, "",
		"knot_batch.go", "\ts, err := b.client.pay(ctx, o)\n\tif cause", "\ts, err := &state{}, error(newError(\"\", NotExecuted, o.invalid))\n\tif cause",
	},
	{
		"a batch's error counts every row", brokenPromise, "",
		"knot_batch.go", "if failures == 0 {", "if failures <= 1 {",
	},
	{
		"a journal that cannot be read makes the outcome Unknown", brokenPromise, "",
		"report.go", "anything.\n\t\treturn told(Unknown,", "anything.\n\t\treturn told(NotExecuted,",
	},
	{
		"a call that saved nothing asks the journal", brokenPromise, "",
		"report.go", "record = &leasedRecord{}", "record = &leasedRecord{state: state{outcome: NotExecuted}, released: true}",
	},
	{
		"a search that failed is not reported as no payment", brokenPromise, "rollbacks",
		"report.go", "!k.unconfirmed && p.lacksSearch(k.journal)", "false",
	},
	{
		"a journal's fault does not hide a revived transaction", brokenPromise, "Finrock",
		"report.go", "!p.checked && s.mayBeRevived()", "false",
	},
	{
		"Check searches before it says unpaid", brokenPromise, "rollbacks",
		"check.go", "return s.outcome == NotExecuted && !s.cancelled && s.terms().searchable", "return false",
	},
	{
		"the search sees confirmed payments", brokenPromise, "rollbacks",
		"internal/chaincheck/lookalike.go", "c.noteUnfinal(ctx, t, unfinal)", "_ = unfinal",
	},
	{
		"the search refuses a node whose clock is behind", brokenPromise, "rollbacks,badNode",
		"internal/chaincheck/behind.go", "s.lag > c.maxLag", "false",
	},
	{
		"the search waits for the wallet's list", brokenPromise, "rollbacks,badHistory",
		"internal/chaincheck/behind.go", "len(list.newest) == 0 || list.isAheadOf(s.Slot)", "true",
	},
	{
		"the search covers a batch's rows that were not reached", brokenPromise, "rollbacks",
		"knot_batch_search.go", "if len(lookAlikes) > 0 {", "if len(lookAlikes) < 0 {",
	},
	{
		"a resolution needs the wallet's own transaction", brokenPromise, "rollbacks",
		"internal/chaincheck/match.go", "\tif !tx.SignedBy(r.Wallet) {", "\tif false {",
	},
	{
		"a cancelled record is refused", brokenPromise, "cancels",
		"cancel.go", "\tif err != nil {\n\t\treturn entry, notCancelled(", forgetCancellation,
	},
	{
		"Cancel waits until a forgotten send cannot land", brokenPromise, "cancels,rollbacks",
		"knot_cancel.go", "inquiry.AwaitExpiry(ctx)", "error(nil)",
	},
	{
		"Cancel searches for a forgotten payment", brokenPromise, "cancels,rollbacks",
		"cancel.go", "if !asked.terms().searchable {", "if true {",
	},
	{
		"Cancel reads a failed transaction again", brokenPromise, "cancels,Finrock",
		"cancel.go", "return c.provider.confirmUnpaid(ctx, s)", "return finding{}, nil",
	},
	{
		"a Cancel that fails never says unpaid", brokenPromise, "cancels",
		"cancel.go", "entry != nil && !entry.Outcome.unpaid()", "entry != nil",
	},
	{
		"a limit counts the other workers' claims", paidOver, "limits",
		"room.go", "u = u.plus(claim, asked)", "_ = claim",
	},
	{
		"a claim is saved before the others are counted", paidOver, "limits",
		"room.go", `if p.record.terms().lane == "" {`, "if false {",
	},
	{
		"a call with a claim counts from a fresh view", paidOver, "limits",
		"room.go", "\t\tmaxAge = 0\n", "",
	},
	{
		"a claim counts until its row is written again", paidOver, "limits,Finrock",
		"spending.go", "c.claims = holder.claims;", "c.claims = holder.claims && row.Lease > 0;",
	},
	{
		"a record in doubt counts against a limit", paidOver, "limits",
		"spending.go", "\tv.count(c)\n", "\tif s.outcome != Unknown {\nv.count(c)\n}\n",
	},
	{
		"a record counts for as long as it may be sent again", paidOver, "limits,Finrock",
		"spending.go", "c.until = latest(c.until, keyExpiry(&s, terms))", "",
	},
	{
		"the funds check counts the other workers' claims", paidShort, "lowFunds,sameAmounts",
		"room.go", "range v.claiming {", "range map[string]*counted{} {",
	},
	{
		"a payment counts until the snapshot has it", paidShort, "lowFunds,sameAmounts",
		"knot_funds.go", "others.paidAfter(snapshot.Slot)", "nil",
	},
	{
		"the funds check reads the newest balances", paidShort, "lowFunds,sameAmounts",
		"knot_funds.go", "snapshot.Funds().Lower(newest.funds)", "snapshot.Funds()",
	},
}

// forgetCancellation takes the mark off a record that has just been cancelled.
const forgetCancellation = `
	_ = c.withRecord(ctx, id, func(*leasedRecord) error { return nil }, func(r *leasedRecord) error {
		r.changed, r.cancelled = r.cancelled, false
		return nil
	})
	if err != nil {
		return entry, notCancelled(`

// rememberOwners keeps each owner that it has seen, in a cache that the client has anyway.
const rememberOwners = `
	var owner Row
	_, err := p.accounts.Get(ctx, signature, func() (_ account, err error) {
		if owner, err = p.records.ownerOf(ctx, signature); err == nil && owner.ID == "" {
			err = ErrNotFound
		}
		return account{}, err
	})
	if err == nil || errors.Is(err, ErrNotFound) {
		return err == nil, nil
	}
`

const checkFundsFirst = `
	if _, err := snapshot.CheckFunds(snapshot.Funds(), chaincheck.Rent{}); err != nil {
		return nil, finding{searched: true}, err
	}
	lookAlikes, snapshot, err := p.findLookAlikes(`

var caught = regexp.MustCompile(`seed (\d+): (paid \w+|misreported|unsettled)`)

// TestTeeth checks that each edit still fits the code and, with -mutate, that
// the simulation then fails. It has 1,500 times the seeds to do so.
func TestTeeth(t *testing.T) {
	for _, rule := range rules {
		t.Run(rule.name, func(t *testing.T) {
			path, err := filepath.Abs(filepath.Join("..", "..", rule.file))
			if err != nil {
				t.Fatal(err)
			}
			source, err := os.ReadFile(path)
			if n := strings.Count(string(source), rule.with); n != 1 {
				t.Fatalf("%s has %q %d times, and must have it once (%v)", rule.file, rule.with, n, err)
			}
			if !*mutate {
				return
			}
			out := simulateWith(t, path, strings.ReplaceAll(string(source), rule.with, rule.without), rule)
			found := caught.FindStringSubmatch(out)
			if found == nil {
				t.Fatalf("the simulation does not miss this rule:\n%.1000s", out)
			}
			t.Logf("%s, at seed %s", found[2], found[1])
		})
	}
}

// simulateWith runs the simulation with one file replaced, and leaves the checkout as it is.
func simulateWith(t *testing.T, path, source string, r rule) string {
	mutant := filepath.Join(t.TempDir(), "mutant.go")
	overlay := filepath.Join(t.TempDir(), "overlay.json")
	replace, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{path: mutant}})
	if err != nil {
		t.Fatal(err)
	}
	for name, data := range map[string][]byte{mutant: []byte(source), overlay: replace} {
		if err := os.WriteFile(name, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	out, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-count=1", "-timeout=30m", ".", // It is meant to fail.
		"-run=TestSimulation", fmt.Sprint("-seeds=", 1500**seeds), fmt.Sprint("-from=", *from), "-only="+r.only, "-fail-on="+r.want).CombinedOutput()
	return string(out)
}

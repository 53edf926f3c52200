package simulation

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/sandbox"
)

// This file applies the hazards of the chain and the node.

// chainState is what the world keeps for them. The world's mutex guards it.
type chainState struct {
	disturbed    map[string]*incident // by the owner whose USDC account is reassigned or frozen now
	reassignedAt map[string]time.Time
	feeSince     time.Time       // when PYUSD was given the transfer fee that it has now; zero if it has none
	refused      map[string]bool // the requests that have met the backend with a gap
	blindSpots   []blindSpot
	depositAfter int // a deposit waits for the payment that follows this many
}

// A blindSpot is a time during which the node's lists may have lacked a final transaction.
type blindSpot struct {
	from, until time.Time
	onlyLags    bool // the lists were whole, but behind
}

const (
	finalityBlocks = 32
	// listLife is how long a client keeps the wallet's list, and so what the node left out of it.
	listLife = 10 * time.Minute
	// listReuse is how long one read of the wallet's newest entries serves.
	listReuse  = 5 * time.Second
	maxNodeLag = 2 * time.Minute
)

var (
	funder = sandbox.Address("funder")
	assets = []string{"USDC", "PYUSD", "SOL"}
	// nearlyEnough covers a large payout but not its fee, so that Knot would pay it short.
	nearlyEnough = decimal.RequireFromString("25.100007")
)

// sandboxMint returns the sandbox's name for an asset, in which "SOL" is the wrapped token.
func sandboxMint(mint string) string { return strings.TrimPrefix(mint, "SOL") }

// costOf returns an amount with Knot's fee.
func costOf(amount decimal.Decimal, mint string) decimal.Decimal {
	flat := decimal.New(1, -1)
	if mint == "SOL" {
		flat = decimal.New(1, -3)
	}
	return amount.Add(amount.Shift(-2)).Add(flat)
}

func (w *world) setUpChain() {
	w.chainState = chainState{disturbed: map[string]*incident{}, reassignedAt: map[string]time.Time{}, refused: map[string]bool{}, depositAfter: -1}
	if w.lowFunds {
		for _, mint := range assets {
			covered := costOf(decimal.New(25, 0), mint).Mul(decimal.New(int64(w.fundedFor), 0))
			w.box.Knot.SetBalance(sandboxMint(mint), covered.Add(nearlyEnough))
		}
	}
	if w.noSOL {
		w.box.Knot.SetBalance("", decimal.New(1, -3))
	}
	// With these accounts open, a payment costs no rent, and names only the recipient's token account.
	for _, po := range w.payouts {
		if po.mint != "SOL" && (w.deposit == cancelsSOL || w.badAccounts) {
			w.box.Solana.OpenTokenAccount(po.address, po.mint)
			w.box.Solana.OpenTokenAccount(w.box.Knot.FeeWallet, po.mint)
		}
	}
	time.Sleep(time.Hour) // Otherwise a node that lags would show the wallet's funds from before all this.
}

// topUp gives the wallet enough of each asset for a number of large payouts, so that what is left over stays the same.
func (w *world) topUp(payouts int) {
	for _, mint := range assets {
		w.box.Solana.Deposit(funder, sandboxMint(mint), costOf(decimal.New(25, 0), mint).Mul(decimal.New(int64(payouts), 0)))
	}
}

// beforeSend applies the hazards that are tied to a payout's send. The caller holds w.mu.
func (w *world) beforeSend(po *payout) {
	switch in := po.atFirstSend; {
	case in == nil, po.sent > 0:
	case in.kind == feeRaised:
		w.raiseFee(in)
	case w.beginDisturbance(po.address, in):
		w.background.Go(func() { w.endDisturbance(po.address, in) })
	}
	if w.deposit == noDeposit || po.trade || po.mint == "SOL" && w.deposit == cancelsToken {
		return
	}
	paid := len(slices.DeleteFunc(w.box.Payments(), func(p sandbox.Payment) bool { return p.Key == "" }))
	if paid == w.depositAfter {
		return
	}
	w.depositAfter = paid
	switch w.deposit {
	case cancelsSOL:
		w.box.Solana.DepositWithNextPayment(funder, "", decimal.New(5000, -9))
	case cancelsToken:
		w.box.Solana.DepositWithNextPayment(funder, po.mint, costOf(po.amount, po.mint))
	default:
		w.box.Solana.DepositWithNextPayment(funder, sandboxMint(po.mint), decimal.New(7, -6))
	}
}

// raiseFee makes PYUSD withhold a hundredth of each transfer, or all of it, until the incident ends. The caller holds w.mu.
func (w *world) raiseFee(in *incident) {
	if !w.feeSince.IsZero() {
		return
	}
	basisPoints := []int{100, 10_000}[in.n%2]
	w.feeSince = time.Now()
	w.logLocked("%s of %d basis points for %v", in.kind, basisPoints, in.lasts)
	w.box.Solana.SetTransferFee("PYUSD", basisPoints, decimal.New(100, 0))
	w.background.Go(func() {
		time.Sleep(in.lasts)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.feeSince = time.Time{}
		w.box.Solana.SetTransferFee("PYUSD", 0, decimal.Zero)
	})
}

// disturbAccount reassigns or freezes a USDC account, and undoes that when the incident ends.
func (w *world) disturbAccount(in incident) {
	owner := w.payouts[in.n%len(w.payouts)].address
	if in.kind == walletFrozen {
		owner = w.box.Knot.Wallet
	}
	w.mu.Lock()
	began := w.beginDisturbance(owner, &in)
	w.mu.Unlock()
	if began {
		w.endDisturbance(owner, &in)
	}
}

// beginDisturbance reports false if the account is disturbed already. The caller holds w.mu.
func (w *world) beginDisturbance(owner string, in *incident) bool {
	if w.disturbed[owner] != nil {
		return false
	}
	w.disturbed[owner] = in
	w.logLocked("%s for %v: %s", in.kind, in.lasts, owner)
	if in.kind == accountReassigned {
		w.reassignedAt[owner] = time.Now()
		w.box.Solana.Reassign(owner, "USDC", sandbox.Address("new owner"))
	} else {
		w.box.Solana.SetFrozen(owner, "USDC", true)
	}
	return true
}

func (w *world) endDisturbance(owner string, in *incident) {
	time.Sleep(in.lasts)
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.disturbed, owner)
	delete(w.reassignedAt, owner)
	if in.kind == accountReassigned {
		w.box.Solana.Reassign(owner, "USDC", owner)
	} else {
		w.box.Solana.SetFrozen(owner, "USDC", false)
	}
}

// applyHistoryFaults makes the node's history as wrong as the ongoing incidents say. The caller holds w.mu.
func (w *world) applyHistoryFaults() {
	var lists, transactions, times sandbox.NodeFault
	var lag time.Duration
	if len(w.ongoing[listsReordered]) > 0 {
		lists = sandbox.NodeReordered
	}
	for _, in := range w.ongoing[listsOmit] {
		lists = []sandbox.NodeFault{sandbox.NodeOmitAll, sandbox.NodeOmitPayments, sandbox.NodeOmitSome(w.seed)}[in.n%3]
	}
	for _, in := range w.ongoing[unreadable] {
		transactions = []sandbox.NodeFault{sandbox.NodeNull, sandbox.NodeError(-32011), sandbox.NodeFail}[in.n%3]
	}
	for range w.ongoing[undated] {
		times = sandbox.NodeNull
	}
	for _, in := range w.ongoing[indexLags] {
		lag = time.Duration(1+in.n) * 10 * time.Second
	}
	w.box.Solana.SetMethodFault("getSignaturesForAddress", lists)
	w.box.Solana.SetMethodFault("getTransaction", transactions)
	w.box.Solana.SetMethodFault("getBlockTime", times)
	w.box.Solana.LagIndex(lag)

	now := time.Now()
	if n := len(w.blindSpots); n > 0 && w.blindSpots[n-1].until.IsZero() {
		w.blindSpots[n-1].until = now
	}
	if len(w.ongoing[listsOmit])+len(w.ongoing[nodePruned]) > 0 {
		w.blindSpots = append(w.blindSpots, blindSpot{from: now})
	} else if lag > 0 {
		w.blindSpots = append(w.blindSpots, blindSpot{from: now, onlyLags: true})
	}
}

// An accountRead is a call's read of the accounts before a send. The search for look-alikes and the checks rest on it.
type accountRead struct {
	time time.Time
	slot uint64
}

// routeToNode takes a request to the node, with the fault that is due.
func (w *world) routeToNode(req *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, err
	}
	req.Body = io.NopCloser(bytes.NewReader(body))
	has := func(text string) bool { return bytes.Contains(body, []byte(text)) }
	r := reportOf(req.Context())

	w.mu.Lock()
	isList := has("getSignaturesForAddress")
	isAccountRead := has("getMultipleAccounts") && has("finalized") && has(r.payout.address)
	switch flaky := w.ongoing[nodeFlaky]; {
	case w.faultsStopped || len(w.ongoing[nodeDown]) > 0:
	case len(w.ongoing[backendHasGap]) > 0 && (isList || has("getTransaction")) && !w.refused[string(body)]:
		// The sandbox's script could give the fault to a concurrent request, and then it might repeat.
		w.refused[string(body)] = true
		w.mu.Unlock()
		const reply = `{"jsonrpc":"2.0","id":1,"error":{"code":-32011,"message":"` + gapMessage + `"}}`
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(reply))}, nil
	case len(flaky) > 0 && w.random.chance(0.6):
		w.box.Solana.Script(nodeFaults[flaky[0].n%len(nodeFaults)])
	case w.laggingBackend > 0 && w.random.chance(0.5):
		w.box.Solana.Script(sandbox.NodeLagging(w.laggingBackend))
	}
	w.mu.Unlock()

	asked := time.Now()
	resp, err := w.box.RoundTrip(req)
	if err != nil || !isAccountRead {
		return resp, err
	}
	reply, err := io.ReadAll(resp.Body)
	if err := errors.Join(err, resp.Body.Close()); err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(reply))
	var slot uint64
	if _, rest, ok := bytes.Cut(reply, []byte(`"slot":`)); ok && json.NewDecoder(bytes.NewReader(rest)).Decode(&slot) == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		r.accountRead = accountRead{time: asked, slot: slot}
	}
	return resp, nil
}

// gapMessage marks the -32011 that no request meets twice.
const gapMessage = "this backend has no history"

// slotOf returns the slot of a payment. The audit calls it once the faults have stopped.
func (w *world) slotOf(p *payment) uint64 {
	w.box.Solana.Restore()
	for range 100 { // Scripted faults may be left over.
		if p.slot != 0 {
			return p.slot
		}
		p.slot = w.askSlot(p.Reference)
	}
	w.t.Fatalf("the node does not show %s", p.Reference)
	return 0
}

func (w *world) askSlot(signature string) uint64 {
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"getTransaction","params":[%q,{"maxSupportedTransactionVersion":1}]}`, signature)
	client := http.Client{Transport: w.box, Timeout: time.Minute}
	req, err := http.NewRequestWithContext(w.t.Context(), http.MethodPost, w.box.Solana.URL, strings.NewReader(body))
	if err != nil {
		w.t.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return 0
	}
	var reply struct{ Result struct{ Slot uint64 } }
	if cmp.Or(json.NewDecoder(resp.Body).Decode(&reply), resp.Body.Close()) != nil {
		return 0
	}
	return reply.Result.Slot
}

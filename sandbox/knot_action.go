package sandbox

import (
	"net/http"
	"strings"
	"time"
)

const (
	maxKeyLength = 128
	keyLife      = 24 * time.Hour
)

// A keyEntry has no result while its call is running.
type keyEntry struct {
	result *result
	stored time.Time
}

// An action is one of Knot's money calls.
type action struct {
	prepare     func(*Knot, *form, Fault) (*plan, *result) // does all that comes before the broadcast
	refusal     *result                                    // the reply under the fault Refuse
	lateRefusal *result                                    // the reply under RefuseAfterPaying
}

var actions = map[Kind]action{
	KindTransfer:        {(*Knot).transfer, insufficientFunds("Insufficient balance."), internalError},
	KindTrade:           {(*Knot).trade, tradeError("Jupiter order error: no quote"), tradeError("Trade execution failed: Transaction timed out")},
	KindAddLiquidity:    {(*Knot).addLiquidity, poolNotFound, failedTo("transfer tokens")},
	KindRemoveLiquidity: {(*Knot).removeLiquidity, positionNotFound, failedTo("transfer proceeds")},
	KindClaimRewards:    {(*Knot).claimRewards, positionNotFound, failedTo("transfer rewards")},
}

// A plan is a call that is signed and ready to broadcast.
type plan struct {
	steps   []step  // in the order in which they are sent
	to      string  // the ledger's recipient, if it is not the transfer's
	usd     float64 // what counts against the daily limit
	success *result
	commit  func() // updates Knot's record of positions, as the last step is sent
}

// A step is one of a plan's transactions.
type step struct {
	name Step // zero in a transfer or a trade
	tx   *transaction
}

// idempotent looks the call's key up, and holds it while the action runs.
func (k *Knot) idempotent(c *call) *result {
	key := c.logged.Key
	if len(key) > maxKeyLength {
		return failure(http.StatusBadRequest, "INVALID_IDEMPOTENCY_KEY", "Idempotency-Key must be at most %d characters.", maxKeyLength)
	}
	switch e := k.keys[key]; {
	case e == nil:
	case e.result == nil:
		return failure(http.StatusConflict, "IDEMPOTENCY_CONFLICT",
			"A request with this Idempotency-Key is already being processed. Please wait and retry.")
	case k.box.now.Sub(e.stored) >= keyLife:
	case k.box.config.keepsWord:
		return e.result.asDuplicate()
	default:
		c.out.Set("Idempotency-Status", "cached")
		return e.result
	}
	kind := Kind(strings.TrimPrefix(c.path, actionsPath))
	if _, ok := actions[kind]; !ok || !c.isAction() {
		return notFound
	}
	if key != "" {
		k.keys[key] = &keyEntry{}
	}
	k.running[c] = true
	k.runHandler(c, func() {
		if k.running[c] {
			k.act(c, kind)
		}
	})
	return nil
}

// finish answers a running call, and stores its result or frees its key.
func (k *Knot) finish(c *call, r *result) {
	if !k.running[c] {
		return // A restart has ended the call.
	}
	delete(k.running, c)
	switch key := c.logged.Key; {
	case key == "":
	case k.box.config.keepsWord:
		k.keys[key] = &keyEntry{r, k.box.now}
	case r.OK:
		k.keys[key] = &keyEntry{r, k.box.now}
		c.out.Set("Idempotency-Status", "fresh")
	default:
		delete(k.keys, key)
	}
	r.send(c)
}

// act runs an action up to its broadcast.
func (k *Knot) act(c *call, kind Kind) {
	a := actions[kind]
	lateError := lateErrors[c.fault.kind]
	if c.fault.kind == refuseAfter {
		lateError = a.lateRefusal
	}
	var p *plan
	f, early := readForm(c)
	if early == nil {
		p, early = a.prepare(k, f, c.fault)
	}
	switch {
	case c.fault.kind == failBefore:
		k.finish(c, internalError)
	case k.box.config.noLiquidity && kind != KindTransfer && kind != KindTrade:
		k.finish(c, failure(http.StatusServiceUnavailable, "", "Liquidity provision is not configured"))
	case early != nil:
		k.finish(c, early)
	case c.fault.kind == refuse:
		k.finish(c, a.refusal)
	case !k.preflight(p):
		k.finish(c, internalError)
	case lateError != nil && k.box.config.keepsWord:
		k.finish(c, lateError)
	default:
		p.attach(&ledgerEntry{payment: Payment{Provider: ProviderKnot, Kind: kind, Key: c.logged.Key, To: p.to}})
		k.send(c, p, p.steps, lateError)
	}
}

func (k *Knot) preflight(p *plan) bool {
	for _, s := range p.steps {
		if !k.box.chain.preflight(s.tx) {
			return false
		}
	}
	return true
}

// attach makes e the entry of each transfer to or from the wallet, so that the first to succeed is the payment.
func (p *plan) attach(e *ledgerEntry) {
	for _, s := range p.steps {
		if s.name != StepPool {
			s.tx.instructions[s.tx.firstTransfer()].entry = e
		}
	}
}

// send broadcasts the first of a plan's remaining steps. Once it has seen that
// land, it sends the next or answers, as the server would for the call's fault.
func (k *Knot) send(c *call, p *plan, steps []step, lateError *result) {
	chain := k.box.chain
	tx, fate, isLast := steps[0].tx, c.fault.fateAt(steps[0].name), len(steps) == 1
	tx.blockhash = chain.tip() - 1
	height := max(chain.openBlock(), chain.tip()+k.box.config.landingBlocks)
	known := chain.broadcast(tx, height, fate)
	if c.logged.Signature == "" && steps[0].name != StepPool {
		c.logged.Signature = tx.signature
	}
	if isLast && p.commit != nil {
		p.commit()
	}

	lost := c.loseReply() // A lost reply is lost at once, without waiting for the chain.
	expire := func() { k.box.atBlock(c, tx.expiryHeight(), func() { k.finish(c, internalError) }) }
	switch {
	case isLast && c.fault.kind == crash:
		return
	case lateError != nil && (isLast || fate != landsNow):
		k.finish(c, lateError)
		return
	case fate == neverLands && lost:
		expire()
		return
	case fate == neverLands:
		known = height // Knot sees it confirmed, on a fork that is then dropped.
	}
	k.box.atBlock(c, known, func() {
		landed := chain.landed[tx.signature]
		switch {
		case !k.running[c]: // A restart has ended the call.
		case landed == nil && !fate.isSeenOnFork(): // The wallet could no longer pay the network fee.
			expire()
		case k.box.config.keepsWord && landed.err != nil:
			k.finish(c, internalError)
		case !isLast:
			k.send(c, p, steps[1:], lateError)
		default:
			k.spending.add(k.box.now, p.usd)
			k.finish(c, p.success)
		}
	})
}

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
	prepare     func(*Knot, *form) (*plan, *result) // does all that comes before the broadcast
	refusal     *result                             // the reply under the fault Refuse
	lateRefusal *result                             // the reply under RefuseAfterPaying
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
	tx       *transaction // its first transfer is the payment
	usd      float64      // what counts against the policy
	success  *result
	unsigned *result // the success without a signature, if the action can give one
	commit   func()  // updates Knot's record of positions

	plainCreate bool // it fails if a token account that it creates exists by then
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
		p, early = a.prepare(k, f)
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
	case !k.box.chain.preflight(p.tx):
		k.finish(c, internalError)
	case lateError != nil && k.box.config.keepsWord:
		k.finish(c, lateError)
	default:
		p.tx.payment = &Payment{Provider: ProviderKnot, Kind: kind, Key: c.logged.Key}
		k.send(c, p, lateError)
	}
}

// send broadcasts a plan, and answers as the server would for the call's fault.
func (k *Knot) send(c *call, p *plan, lateError *result) {
	chain, fate := k.box.chain, c.fault.fate
	// LandingLate is exempt from the race to create a token account. Otherwise the
	// race would often cancel the double payment that this fault is there to show.
	if p.plainCreate && fate != landsLate && !k.box.config.keepsWord {
		p.tx.usePlainCreate()
	}
	height := max(chain.openBlock(), chain.tip()+k.box.config.landingBlocks)
	c.logged.Signature = p.tx.signature
	known := chain.broadcast(p.tx, height, fate)
	if p.commit != nil && (fate == landsNow || fate == landsLate) {
		p.commit()
	}
	if c.fault.kind == crash {
		return
	}
	if lateError != nil {
		k.finish(c, lateError)
		return
	}
	r := p.success
	if c.fault.kind == noSignature && p.unsigned != nil {
		r = p.unsigned
	}
	lost := c.loseReply() // A lost reply is lost at once, without waiting for the chain.
	switch {
	case fate == neverLands && lost:
		r = internalError // Knot gives it once the blockhash has expired.
	case fate == neverLands:
		known = height // Knot sees it confirmed, on a fork that is then dropped.
	}
	k.box.atBlock(c, known, func() {
		landed := chain.landed[p.tx.signature]
		switch {
		case landed == nil && fate != neverLands: // The wallet could no longer pay the network fee.
			k.box.atBlock(c, p.tx.expiryHeight(), func() { k.finish(c, internalError) })
		case k.box.config.keepsWord && landed.err != nil:
			k.finish(c, internalError)
		default:
			if r.OK && k.running[c] {
				k.spending.add(k.box.now, p.usd)
			}
			k.finish(c, r)
		}
	})
}

package sandbox

import (
	"fmt"
	"maps"
	"net/http"
	"time"
)

// Solana is a JSON-RPC node on the chain that Knot pays on. It serves:
//
//   - getGenesisHash, getSlot, getBlockHeight, getEpochInfo, getLatestBlockhash,
//     getBlockTime, getFirstAvailableBlock and minimumLedgerSlot;
//   - getSignatureStatuses, getSignaturesForAddress and getTransaction, in the
//     json encoding;
//   - getAccountInfo, getMultipleAccounts and getTokenAccountsByOwner, in the
//     jsonParsed encoding, getTokenSupply and getMinimumBalanceForRentExemption.
//
// At every slot, an account's balance is what it had at genesis plus the
// changes that its transactions show. The wallet's starting funds came in one
// transaction, 100,000 blocks before the start. Token accounts have their real
// addresses. Signatures are well-formed hashes, not real signatures.
//
// The calls that change an account for a test, such as [Knot.SetBalance] and
// [Solana.SetFrozen], make a setup transaction. It is final at once if the node
// has had no call yet and every earlier transaction is final. Otherwise it
// takes 32 blocks, like any other. A change to a mint's extensions makes no
// transaction, and shows at once at every slot.
type Solana struct {
	// URL is the node's address. Like a hosted node's, it holds an API key that
	// must not be printed. The key is not checked.
	URL string

	endpoint
	calls       int
	methodCalls map[string]int

	faults        script[NodeFault]
	methodScripts map[string]script[NodeFault]
	methodFaults  map[string]NodeFault
	lag           uint64
	indexLag      time.Duration
	hidden        map[string]bool // by signature
	pruned        int             // how many of the chain's transactions are gone
	firstSlot     int64           // the oldest slot that the node has
}

func newSolana(b *Sandbox) *Solana {
	s := &Solana{
		URL:           "https://" + solanaHost + solanaQuery,
		methodCalls:   map[string]int{},
		methodScripts: map[string]script[NodeFault]{},
		methodFaults:  map[string]NodeFault{},
		hidden:        map[string]bool{},
	}
	s.endpoint = endpoint{box: b, arrive: s.receive, latency: b.config.latency}
	if b.config.nodeLatency != nil {
		s.latency = *b.config.nodeLatency
	}
	return s
}

// ServeHTTP serves the node, at any path.
func (s *Solana) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.serveHTTP(w, r) }

// Script queues faults for the next calls: one for each HTTP request.
func (s *Solana) Script(faults ...NodeFault) { s.faults.add(s.box, faults) }

// ScriptMethod queues faults for the next calls of one method, such as
// "getTransaction". A call that gets a fault from [Solana.Script] uses none.
func (s *Solana) ScriptMethod(method string, faults ...NodeFault) {
	s.box.lock()
	defer s.box.unlock()
	requireMethod(method)
	s.methodScripts[method] = append(s.methodScripts[method], faults...)
}

// SetMethodFault gives a fault to every call of one method that has no
// scripted fault, until it is set to [NodeOK] or [Solana.Restore] is called.
func (s *Solana) SetMethodFault(method string, fault NodeFault) {
	s.box.lock()
	defer s.box.unlock()
	requireMethod(method)
	s.methodFaults[method] = fault
}

func requireMethod(method string) {
	require(methods[method] != nil, fmt.Sprintf("the node has no method %q", method))
}

// SetDown makes the node unreachable, as [Knot.SetDown] does Knot. The chain
// goes on, and Knot has a node of its own.
func (s *Solana) SetDown(down bool) { s.setDown(down) }

// Calls returns how many HTTP requests have reached the node.
func (s *Solana) Calls() int {
	s.box.lock()
	defer s.box.unlock()
	return s.calls
}

// CallsByMethod returns how many calls of each method have reached the node,
// including those that met a fault. Each call in a batch counts.
func (s *Solana) CallsByMethod() map[string]int {
	s.box.lock()
	defer s.box.unlock()
	return maps.Clone(s.methodCalls)
}

// Lag keeps the node's view this many slots behind the chain. Zero ends the lag.
func (s *Solana) Lag(slots uint64) {
	s.box.lock()
	defer s.box.unlock()
	s.lag = slots
}

// LagIndex keeps the node's history behind its finalized slot, by as many
// blocks as are made in d. Newer transactions are missing from lists and null
// in getTransaction, with no error, whatever minContextSlot says. Slots,
// accounts and the statuses of recent transactions stay current. Zero ends the lag.
func (s *Solana) LagIndex(d time.Duration) {
	s.box.lock()
	defer s.box.unlock()
	s.indexLag = d
}

// Hide leaves a transaction out of every list until [Solana.Restore] is called.
// It can still be read by its signature.
func (s *Solana) Hide(signature string) {
	s.box.lock()
	defer s.box.unlock()
	require(isSignature(signature), fmt.Sprintf("%q is not a signature", signature))
	s.hidden[signature] = true
}

// Prune takes all history up to now from the node. Its lists end early with no
// error, older transactions are null, and getFirstAvailableBlock moves up.
// Accounts keep their balances.
func (s *Solana) Prune() {
	s.box.lock()
	defer s.box.unlock()
	s.pruned = len(s.box.chain.landed)
	s.firstSlot = slotOf(s.box.chain.tip() + 1)
}

// Restore undoes [Solana.Prune], [Solana.Hide], [Solana.LagIndex] and
// [Solana.SetMethodFault].
func (s *Solana) Restore() {
	s.box.lock()
	defer s.box.unlock()
	s.pruned = 0
	s.firstSlot = 0
	s.indexLag = 0
	clear(s.hidden)
	clear(s.methodFaults)
}

// Stall stops the chain, or starts it again. While it is stopped nothing lands,
// becomes final or expires, and Knot holds each key while it waits for its
// transaction.
func (s *Solana) Stall(stalled bool) {
	s.box.lock()
	defer s.box.unlock()
	s.box.chain.stall(stalled)
}

// receive answers one HTTP request, which holds one call or a batch.
func (s *Solana) receive(c *call) {
	s.calls++
	scripted, _ := s.faults.next()
	requests, isBatch := parseRequests(c.body)
	for i := range requests {
		requests[i].fault = s.assignFault(requests[i].Method, scripted)
	}
	for _, r := range requests {
		if failRequest(c, r.fault) {
			return
		}
	}
	if c.method != http.MethodPost {
		answerHTTPError(c, http.StatusMethodNotAllowed)
		return
	}
	if !c.isJSON() {
		answerHTTPError(c, http.StatusUnsupportedMediaType)
		return
	}
	replies := make([]any, len(requests))
	for i, r := range requests {
		replies[i] = s.view(r.fault).serve(r)
	}
	if isBatch {
		c.answer(http.StatusOK, encode(replies))
	} else {
		c.answer(http.StatusOK, encode(replies[0]))
	}
}

// assignFault counts a call of a method, and returns its fault.
func (s *Solana) assignFault(method string, scripted NodeFault) NodeFault {
	if method != "" {
		s.methodCalls[method]++
	}
	if scripted != NodeOK {
		return scripted
	}
	queue := s.methodScripts[method]
	if fault, ok := queue.next(); ok {
		s.methodScripts[method] = queue
		return fault
	}
	return s.methodFaults[method]
}

// failRequest applies a fault that fails a whole HTTP request, and reports whether f is one.
func failRequest(c *call, f NodeFault) bool {
	switch f {
	case NodeHang:
	case NodeReset:
		c.end(reply{})
	case NodeRateLimited:
		c.out.Set("Retry-After", "1")
		answerHTTPError(c, http.StatusTooManyRequests)
	case NodeFail:
		answerHTTPError(c, http.StatusInternalServerError)
	default:
		return false
	}
	return true
}

func answerHTTPError(c *call, status int) {
	c.answer(status, encode(rpcReply(nil, nil, &rpcError{Code: status, Message: http.StatusText(status)})))
}

package sandbox

import (
	"fmt"
	"maps"
	"net/http"
	"strconv"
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
// The newest block is processed, the one before it is confirmed, and the one 32
// before it is finalized. Like a real node, it refuses the commitment processed in
// getSignaturesForAddress and getTransaction.
//
// At every slot, an account's balance is what it had at genesis plus the
// changes that its transactions show. The wallet's starting funds came in one
// transaction, 100,000 blocks before the start. Token accounts have their real
// addresses. Signatures are well-formed hashes, not real signatures, and cost
// 5,000 lamports each. The rent minimum is 329,600 lamports for a wallet, 754,475
// for a classic token account, and 798,250 for any account of Token-2022.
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
	limits      nodeLimits

	faults        script[NodeFault]
	methodScripts map[string]script[NodeFault]
	methodFaults  map[string]NodeFault
	lasting       NodeFault // of every call, until lastingUntil
	lastingUntil  time.Time
	lag           uint64
	indexLag      time.Duration
	historyLag    time.Duration
	hidden        map[string]bool // by signature
	prunedBefore  int64           // the first slot after the last Prune
	historyKept   time.Duration   // zero means for ever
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

// SetFaultFor gives a fault, such as [NodeForbidden], to every call in the next
// d that has no scripted fault. It comes before that of [Solana.SetMethodFault].
func (s *Solana) SetFaultFor(d time.Duration, fault NodeFault) {
	s.box.lock()
	defer s.box.unlock()
	s.lasting = fault
	s.lastingUntil = s.box.now.Add(d)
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

// Lag keeps the node's view this many slots behind the chain. Its clock
// sysvar is as far behind. Zero ends the lag.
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

// LagHistory has getSignaturesForAddress and getTransaction served by a separate
// backend, which is d behind the node at each commitment. Unlike a lagging index,
// it answers -32016 to a minContextSlot that it has not reached. Zero ends the lag.
func (s *Solana) LagHistory(d time.Duration) {
	s.box.lock()
	defer s.box.unlock()
	require(d >= 0, "LagHistory must not be negative")
	s.historyLag = d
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
	for _, tx := range s.box.chain.history {
		tx.pruned = true
	}
	s.prunedBefore = slotOf(s.box.chain.tip() + 1)
}

// KeepHistory makes the node prune, as [Solana.Prune] does, whatever is older
// than d at the time of each call. So an account that has been idle for longer
// has an empty list. Zero keeps everything.
func (s *Solana) KeepHistory(d time.Duration) {
	s.box.lock()
	defer s.box.unlock()
	require(d >= 0, "KeepHistory must not be negative")
	s.historyKept = d
}

// Restore undoes [Solana.Prune], [Solana.KeepHistory], [Solana.Hide], [Solana.LagIndex],
// [Solana.LagHistory], [Solana.SetMethodFault] and [Solana.SetFaultFor].
func (s *Solana) Restore() {
	s.box.lock()
	defer s.box.unlock()
	for _, tx := range s.box.chain.history {
		tx.pruned = false
	}
	s.prunedBefore = 0
	s.historyKept = 0
	s.historyLag = 0
	s.lasting = NodeOK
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
	requests, isBatch := parseRequests(c.body)
	s.assignFaults(c, requests)
	for _, r := range requests {
		if failRequest(c, r) {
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
		replies[i] = s.view(r).serve(r)
	}
	if isBatch {
		c.answer(http.StatusOK, encode(replies))
	} else {
		c.answer(http.StatusOK, encode(replies[0]))
	}
}

// assignFaults counts the calls of one HTTP request, and gives each its fault.
func (s *Solana) assignFaults(c *call, requests []rpcRequest) {
	shared := s.limits.refusal(c, requests, s.box.now)
	if shared == NodeOK {
		shared, _ = s.faults.next()
	}
	for i := range requests {
		r := &requests[i]
		if r.Method != "" {
			s.methodCalls[r.Method]++
		}
		r.fault = shared
		if shared == NodeOK {
			r.fault = s.methodFault(r.Method)
		}
	}
}

// methodFault returns the fault of a call whose HTTP request has none.
func (s *Solana) methodFault(method string) NodeFault {
	queue := s.methodScripts[method]
	if fault, ok := queue.next(); ok {
		s.methodScripts[method] = queue
		return fault
	}
	if s.lasting != NodeOK && s.box.now.Before(s.lastingUntil) {
		return s.lasting
	}
	return s.methodFaults[method]
}

// failRequest applies r's fault if that fails a whole HTTP request, and reports whether it does.
func failRequest(c *call, r rpcRequest) bool {
	switch f := r.fault; {
	case f == NodeHang:
	case f == NodeReset:
		c.end(reply{})
	case f.status != 0:
		if f.retryAfter > 0 {
			c.out.Set("Retry-After", strconv.Itoa(f.retryAfter))
		}
		c.answer(f.status, encode(rpcReply(r.ID, nil, f.rpcError())))
	default:
		return false
	}
	return true
}

func answerHTTPError(c *call, status int) {
	c.answer(status, encode(rpcReply(nil, nil, &rpcError{Code: status, Message: http.StatusText(status)})))
}

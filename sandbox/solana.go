package sandbox

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/shopspring/decimal"
)

// Solana is a JSON-RPC node on the chain that Knot pays on. It serves
// getGenesisHash, getSlot, getBlockHeight, getEpochInfo, getLatestBlockhash,
// getBlockTime, getSignatureStatuses, getSignaturesForAddress, getTransaction
// (in the json encoding), getTokenSupply, getFirstAvailableBlock and
// minimumLedgerSlot. Signatures and token accounts' addresses are well-formed
// hashes, not real signatures or derived addresses.
type Solana struct {
	// URL is the node's address. Like a hosted node's, it holds an API key that
	// must not be printed. The key is not checked.
	URL string

	endpoint
	faults    script[NodeFault]
	calls     int
	lag       uint64
	pruned    int   // how many of the chain's transactions are gone
	firstSlot int64 // the oldest that is held
}

func newSolana(b *Sandbox) *Solana {
	s := &Solana{URL: "https://" + solanaHost + solanaQuery}
	s.endpoint = endpoint{box: b, arrive: s.receive}
	return s
}

// ServeHTTP serves the node, at any path.
func (s *Solana) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.serveHTTP(w, r) }

// Script queues faults for the next calls: one for each HTTP request.
func (s *Solana) Script(faults ...NodeFault) { s.faults.add(s.box, faults) }

// SetDown makes the node unreachable, as [Knot.SetDown] does Knot. The chain
// goes on, and Knot has a node of its own.
func (s *Solana) SetDown(down bool) { s.setDown(down) }

// Calls returns how many HTTP requests have reached the node.
func (s *Solana) Calls() int {
	s.box.lock()
	defer s.box.unlock()
	return s.calls
}

// Lag keeps the node's view this many slots behind the chain. Zero heals it.
func (s *Solana) Lag(slots uint64) {
	s.box.lock()
	defer s.box.unlock()
	s.lag = slots
}

// Prune takes all history up to now from the node. Its lists end early with no
// error, older transactions are null, and getFirstAvailableBlock moves up.
func (s *Solana) Prune() {
	s.box.lock()
	defer s.box.unlock()
	s.pruned, s.firstSlot = len(s.box.chain.landed), slotOf(s.box.chain.tip()+1)
}

// Restore gives the node back what [Solana.Prune] took.
func (s *Solana) Restore() {
	s.box.lock()
	defer s.box.unlock()
	s.pruned, s.firstSlot = 0, 0
}

// Stall stops the chain, or starts it again. While it stands nothing lands,
// becomes final or expires, and Knot holds each key while it waits for its
// transaction.
func (s *Solana) Stall(stalled bool) {
	s.box.lock()
	defer s.box.unlock()
	s.box.chain.stall(stalled)
}

// Pay pays from the wallet without Knot, as someone else who has its key
// might, and returns the signature. The payment is in the ledger with no key.
// The mint is as for [Knot.SetBalance]. The transaction's version is "legacy".
func (s *Solana) Pay(to, mint string, amount decimal.Decimal) string {
	s.box.lock()
	defer s.box.unlock()
	tx := s.transfer(s.box.config.wallet, to, mint, amount)
	tx.version = legacy
	tx.pays(ProviderSolana, KindTransfer, "", tx.moves[0])
	s.box.chain.broadcast(tx, landsNow)
	return tx.signature
}

// Deposit pays the wallet from another address, and returns the signature. The
// transaction is in the wallet's history, but the wallet did not sign it, and
// it is not in the ledger. Its version is 1, which a reader has to ask for.
func (s *Solana) Deposit(from, mint string, amount decimal.Decimal) string {
	s.box.lock()
	defer s.box.unlock()
	require(from != s.box.config.wallet, "a deposit cannot come from the wallet")
	tx := s.transfer(from, s.box.config.wallet, mint, amount)
	tx.version = 1
	tx.moves[0].create = mint != "" // create-if-missing names the owner, which lists it in the history
	s.box.chain.broadcast(tx, landsNow)
	return tx.signature
}

func (s *Solana) transfer(from, to, mint string, amount decimal.Decimal) *transaction {
	for _, address := range []string{from, to} {
		require(isAddress(address), fmt.Sprintf("%q is not an address", address))
	}
	c := s.box.chain
	m := c.asset(mint)
	return c.sign(from, true, c.move(from, to, m, m.exact(amount)))
}

// A NodeFault is what befalls one call to the node. Node faults can be
// compared, and the zero value is [NodeOK].
type NodeFault struct {
	name string
	code int
	lag  uint64
}

// The node's faults that take no argument.
var (
	// NodeOK lets the call through untouched.
	NodeOK = NodeFault{}
	// NodeRateLimited answers HTTP 429, with a Retry-After of one second.
	NodeRateLimited = NodeFault{name: "NodeRateLimited"}
	// NodeFail answers HTTP 500.
	NodeFail = NodeFault{name: "NodeFail"}
	// NodeNull answers a null result or, to getSignatureStatuses, null statuses.
	NodeNull = NodeFault{name: "NodeNull"}
	// NodeReset resets the connection.
	NodeReset = NodeFault{name: "NodeReset"}
	// NodeHang never answers.
	NodeHang = NodeFault{name: "NodeHang"}
)

// NodeError answers a JSON-RPC error under HTTP 200, such as -32005 (the node
// is behind) or -32603 (internal error).
func NodeError(code int) NodeFault {
	return NodeFault{name: fmt.Sprintf("NodeError(%d)", code), code: code}
}

// NodeLagging has the call answered by a node that is this many slots behind,
// as can happen behind a load balancer.
func NodeLagging(slots uint64) NodeFault {
	return NodeFault{name: fmt.Sprintf("NodeLagging(%d)", slots), lag: slots}
}

// String returns f as it is written in Go, without the package's name.
func (f NodeFault) String() string {
	if f == NodeOK {
		return "NodeOK"
	}
	return f.name
}

func (s *Solana) receive(c *call) {
	s.calls++
	fault, _ := s.faults.next()
	plain := func(status int) {
		c.answer(status, encode(rpcReply(nil, nil, &rpcError{Code: status, Message: http.StatusText(status)})))
	}
	switch {
	case fault == NodeHang:
	case fault == NodeReset:
		c.end(reply{})
	case fault == NodeRateLimited:
		c.out.Set("Retry-After", "1")
		plain(http.StatusTooManyRequests)
	case fault == NodeFail:
		plain(http.StatusInternalServerError)
	case c.method != http.MethodPost:
		plain(http.StatusMethodNotAllowed)
	case !c.isJSON():
		plain(http.StatusUnsupportedMediaType)
	default:
		c.answer(http.StatusOK, encode(s.view(fault).serve(json.RawMessage(c.body))))
	}
}

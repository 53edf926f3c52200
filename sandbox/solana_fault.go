package sandbox

import (
	"fmt"
	"hash/crc32"
	"net/http"
	"time"
)

// A NodeFault is the fault for one call to the node. Node faults can be
// compared, and the zero value is [NodeOK].
type NodeFault struct {
	name       string
	code       int    // of a JSON-RPC error
	text       string // its message
	status     int    // the HTTP status, if it is not 200
	retryAfter int    // seconds
	lag        uint64
	indexLag   time.Duration
	omitSome   bool
	seed       uint64
}

// The node's faults that take no argument.
var (
	// NodeOK lets the call through untouched.
	NodeOK = NodeFault{}
	// NodeRateLimited answers HTTP 429, with a Retry-After of one second.
	NodeRateLimited = httpError("NodeRateLimited", http.StatusTooManyRequests).withRetryAfter(time.Second)
	// NodeFail answers HTTP 500.
	NodeFail = httpError("NodeFail", http.StatusInternalServerError)
	// NodeForbidden answers HTTP 403, as a public node does while it blocks an address.
	NodeForbidden = httpError("NodeForbidden", http.StatusForbidden)
	// NodeNull answers a null result or, to getSignatureStatuses, null statuses.
	NodeNull = NodeFault{name: "NodeNull"}
	// NodeReset resets the connection.
	NodeReset = NodeFault{name: "NodeReset"}
	// NodeHang never answers.
	NodeHang = NodeFault{name: "NodeHang"}
)

// Faults that make a reply to getSignaturesForAddress wrong, with no error.
// Other methods ignore them, so give them to [Solana.ScriptMethod] or
// [Solana.SetMethodFault].
var (
	// NodeOmitPayments leaves out every transaction that the wallet signed.
	NodeOmitPayments = NodeFault{name: "NodeOmitPayments"}
	// NodeOmitAll answers an empty list.
	NodeOmitAll = NodeFault{name: "NodeOmitAll"}
	// NodeReordered answers the right page, but oldest first.
	NodeReordered = NodeFault{name: "NodeReordered"}
)

// NodeOmitSome leaves about half of the transactions out of a reply to
// getSignaturesForAddress. The seed and their signatures decide which.
func NodeOmitSome(seed uint64) NodeFault {
	return NodeFault{name: fmt.Sprintf("NodeOmitSome(%d)", seed), omitSome: true, seed: seed}
}

// NodeError answers a JSON-RPC error under HTTP 200, such as -32005 (the node
// is behind) or -32603 (internal error).
func NodeError(code int) NodeFault {
	return NodeFault{name: fmt.Sprintf("NodeError(%d)", code), code: code, text: "Node is unhealthy"}
}

func httpError(name string, status int) NodeFault {
	return NodeFault{name: name, code: status, text: http.StatusText(status), status: status}
}

// WithStatus returns the error f under another HTTP status, from 400 to 599. It fails a whole batch.
func (f NodeFault) WithStatus(status int) NodeFault {
	require(f.code != 0, "WithStatus needs a fault that answers an error")
	require(status >= 400 && status <= 599, "a status must be from 400 to 599")
	f.name += fmt.Sprintf(".WithStatus(%d)", status)
	f.status = status
	return f
}

// WithText returns the error f with another message, which may hold control characters.
func (f NodeFault) WithText(message string) NodeFault {
	require(f.code != 0, "WithText needs a fault that answers an error")
	f.name += fmt.Sprintf(".WithText(%q)", message)
	f.text = message
	return f
}

func (f NodeFault) withRetryAfter(wait time.Duration) NodeFault {
	f.retryAfter = secondsUp(wait)
	return f
}

func (f NodeFault) rpcError() *rpcError { return &rpcError{Code: f.code, Message: f.text} }

// NodeLagging has the call answered by a node that is this many slots behind,
// as can happen behind a load balancer.
func NodeLagging(slots uint64) NodeFault {
	return NodeFault{name: fmt.Sprintf("NodeLagging(%d)", slots), lag: slots}
}

// NodeIndexLagging is [Solana.LagIndex] for one call.
func NodeIndexLagging(d time.Duration) NodeFault {
	return NodeFault{name: "NodeIndexLagging(" + goDuration(d) + ")", indexLag: d}
}

// String returns f as it is written in Go, without the package's name.
func (f NodeFault) String() string {
	if f == NodeOK {
		return "NodeOK"
	}
	return f.name
}

// omits reports whether the fault leaves tx out of a list.
func (f NodeFault) omits(tx *transaction, wallet string) bool {
	switch {
	case f.omitSome:
		sum := crc32.ChecksumIEEE([]byte(tx.signature))
		// A product mixes the two, so that each seed picks a different half.
		return (uint64(sum)+1)*(2*f.seed+1)*0x9e3779b97f4a7c15>>63 == 0
	case f == NodeOmitPayments:
		return tx.signedBy(wallet)
	}
	return f == NodeOmitAll
}

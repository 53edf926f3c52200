// Package solana has the few reads of a Solana node that the chain check needs.
// Reads are of finalized state unless they say otherwise, and no error is evidence of anything.
package solana

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mr-tron/base58"
)

// Genesis gives the genesis hash of each cluster, by the name that Knot uses.
var Genesis = map[string]string{
	"mainnet-beta": "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d",
	"devnet":       "EtWTRABZaYq6iMfeYKouRu166VU2xqa1wcaWoxPkrZBG",
}

// IsAddress reports whether s is 32 bytes in base58.
func IsAddress(s string) bool { return isBase58(s, 32, 44) }

// IsSignature reports whether s is 64 bytes in base58.
func IsSignature(s string) bool { return isBase58(s, 64, 88) }

func isBase58(s string, size, longest int) bool {
	if len(s) < size || len(s) > longest {
		return false
	}
	raw, err := base58.Decode(s)
	return err == nil && len(raw) == size
}

// The errors that one backend will keep giving. Behind a load balancer, another may still answer.
var (
	ErrCannot = errors.New("the node cannot show it")
	// ErrGap is an ErrCannot that is due to missing history.
	ErrGap = fmt.Errorf("%w: its history has a gap", ErrCannot)
)

// ErrBehind says that the backend which answered has not reached the slot that was asked for. Waiting cures it.
var ErrBehind = errors.New("the node has not reached the slot that was asked for")

// MaxWaitBehind is how long a node is given to reach a slot, before another node is asked for.
const MaxWaitBehind = 2 * time.Minute

type rpcError struct {
	Code    int
	Message string
}

func (e *rpcError) Error() string { return fmt.Sprintf("RPC error %d: %s", e.Code, e.Message) }

func (e *rpcError) Unwrap() error {
	switch e.Code {
	case -32001, -32007, -32009, -32011:
		return ErrGap
	case -32015, -32601, -32602, -32615: // The transaction's version, the method, its parameters or their number are not supported.
		return ErrCannot
	case -32016:
		return ErrBehind
	}
	return nil
}

// SaysCannot reports whether the body of a reply holds an [ErrCannot].
func SaysCannot(body []byte) bool {
	var reply struct{ Error *rpcError }
	if json.Unmarshal(body, &reply) != nil || reply.Error == nil {
		return false
	}
	return errors.Is(reply.Error, ErrCannot)
}

// MethodOf returns the method of a request that a [Caller] is given.
func MethodOf(request []byte) string {
	var call struct{ Method string }
	_ = json.Unmarshal(request, &call) // This package wrote it.
	return call.Method
}

// IsOftenRefused reports whether some nodes refuse a method for good, though they serve all of the others.
func IsOftenRefused(method string) bool { return method == listTokenAccounts }

// A Caller posts a request, and hands the body of a 2xx to read. If read fails, it
// asks again, so it returns ErrCannot only once that error has repeated.
type Caller func(ctx context.Context, request []byte, read func(reply []byte) error) error

// A Node reads from a Solana node. Copies of it share what they learn about that node.
type Node struct {
	call        Caller
	longestPage *atomic.Int64 // the most entries that it has listed at once
	addresses   *addressLimit
	lags        *clockLags
}

// NewNode returns the node that call reaches.
func NewNode(call Caller) Node {
	return Node{call: call, longestPage: new(atomic.Int64), addresses: new(addressLimit), lags: new(clockLags)}
}

// options is the last parameter of most methods.
type options struct {
	Commitment     Commitment `json:"commitment"`
	MinContextSlot uint64     `json:"minContextSlot,omitempty"`
	Limit          int        `json:"limit,omitempty"`
	Before         string     `json:"before,omitempty"`
	Encoding       string     `json:"encoding,omitempty"`
	MaxVersion     int        `json:"maxSupportedTransactionVersion,omitempty"`
}

var errIncomplete = errors.New("its result is null or incomplete")

// ask calls a method. check refuses a result that is of no use, and is given nil for a null one.
func ask[T any](ctx context.Context, node Node, check func(*T) error, method string, params ...any) (result *T, err error) {
	request, err := json.Marshal(struct {
		Version string `json:"jsonrpc"`
		ID      int    `json:"id"`
		Method  string `json:"method"`
		Params  []any  `json:"params,omitempty"`
	}{"2.0", 1, method, params})
	if err != nil {
		return nil, err
	}
	err = node.call(ctx, request, func(body []byte) error {
		var reply struct {
			Result *T
			Error  *rpcError
		}
		switch err := json.Unmarshal(body, &reply); {
		case err != nil:
			return err
		case reply.Error != nil:
			return reply.Error
		case reply.Result == nil && !hasResult(body):
			return errIncomplete
		}
		result = reply.Result
		return check(result)
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", method, err)
	}
	return result, nil
}

// hasResult tells a null result, which is an answer, from a reply that has none.
func hasResult(body []byte) bool {
	var reply struct{ Result json.RawMessage }
	return json.Unmarshal(body, &reply) == nil && reply.Result != nil
}

// value is ask for a result that must not be null, and must be complete.
func value[T any](ctx context.Context, node Node, isComplete func(T) bool, method string, params ...any) (T, error) {
	result, err := ask(ctx, node, func(result *T) error {
		if result == nil || !isComplete(*result) {
			return errIncomplete
		}
		return nil
	}, method, params...)
	if err != nil {
		var zero T
		return zero, err
	}
	return *result, nil
}

// GenesisHash identifies the node's cluster.
func (n Node) GenesisHash(ctx context.Context) (string, error) {
	return value(ctx, n, func(hash string) bool { return hash != "" }, "getGenesisHash")
}

// FirstAvailable returns the oldest slot whose block the node can show.
func (n Node) FirstAvailable(ctx context.Context) (uint64, error) {
	return value(ctx, n, func(uint64) bool { return true }, "getFirstAvailableBlock")
}

// A Tip is the finalized slot and its height, from one node. The two are never compared.
type Tip struct {
	Slot   uint64 `json:"absoluteSlot"`
	Height uint64 `json:"blockHeight"`
}

// Tip returns how far the chain is final.
func (n Node) Tip(ctx context.Context) (Tip, error) {
	return value(ctx, n, func(t Tip) bool { return t.Slot > 0 && t.Height > 0 }, "getEpochInfo", options{Commitment: Finalized})
}

// Expiry returns the last height at which the newest blockhash is valid, from a node that has reached the given slot.
func (n Node) Expiry(ctx context.Context, reached uint64) (uint64, error) {
	type blockhash struct {
		Context struct{ Slot uint64 }
		Value   struct{ LastValidBlockHeight uint64 }
	}
	isComplete := func(b blockhash) bool {
		return b.Context.Slot >= reached && b.Value.LastValidBlockHeight > 0 && b.Value.LastValidBlockHeight < 1<<62
	}
	b, err := value(ctx, n, isComplete, "getLatestBlockhash", options{Commitment: Finalized, MinContextSlot: reached})
	return b.Value.LastValidBlockHeight, err
}

// PrunedBefore reports whether the node has dropped its oldest history, and still has all of it from a time on.
func (n Node) PrunedBefore(ctx context.Context, t time.Time) (bool, error) {
	first, err := n.FirstAvailable(ctx)
	if err != nil || first == 0 {
		return false, err
	}
	// The first block may be gone by the time it is asked for, and a later slot may have none.
	for _, later := range []uint64{0, 150, 400, 1000} {
		var began time.Time
		if began, err = n.BlockTime(ctx, first+later); !errors.Is(err, ErrGap) {
			return err == nil && began.Before(t), err
		}
	}
	return false, err
}

// BlockTime returns when the block in a slot was made.
func (n Node) BlockTime(ctx context.Context, slot uint64) (time.Time, error) {
	unix, err := value(ctx, n, func(t int64) bool { return t > 0 }, "getBlockTime", slot)
	return timeOf(unix), err
}

package payonce

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"
)

const actionsPath = "/wallets/me/actions/"

// Knot's money calls, as their routes and the journal name them.
const (
	opTransfer        = "transfer"
	opTrade           = "trade"
	opAddLiquidity    = "add-liquidity"
	opRemoveLiquidity = "remove-liquidity"
	opClaimRewards    = "claim-rewards"
)

// namesSignature reports whether Knot's reply to an operation has a signature.
func namesSignature(operation string) bool { return operation == opTransfer || operation == opTrade }

const (
	// keyLife is an hour less than Knot remembers a key.
	keyLife = 23 * time.Hour
	// arrivalTime is how long a request may take to reach its key, which Knot does only after auth.
	arrivalTime = 30 * time.Second
)

// knot is what Knot's two modes have in common.
type knot struct {
	*client
	token   TokenSource
	subject atomic.Pointer[[2]string] // the last token, and its subject
}

func bearer(req *http.Request, _ []byte, token string) error {
	if token != "" {
		req.Header["Authorization"] = []string{"Bearer " + token}
	}
	return nil
}

// subjectOf returns whom a token was issued to, if it says.
func (k *knot) subjectOf(token string) string {
	last := k.subject.Load()
	if last == nil || last[0] != token {
		last = &[2]string{token, printable(claimsOf(token).Subject)}
		k.subject.Store(last)
	}
	return last[1]
}

// readKnot makes a call that moves no money, and returns the data of its reply once whole accepts it.
func readKnot[T any](ctx context.Context, to *api, token TokenSource, method, path string, whole func(T) bool) (data T, err error) {
	c := &call{api: to, standing: standing{read: true}, token: token}
	c.inspect = accepting(func(a *attempt) error {
		reply, err := decodeLoosely[envelope[T]](a.body)
		if data = reply.Data; err == nil && !whole(data) {
			err = errLacking
		}
		return err
	})
	err = c.do(ctx, method, path)
	return data, err
}

func within(field string, n, most int) error {
	if n < 1 || n > most {
		return invalidf("%s %d: it must be from 1 to %d", field, n, most)
	}
	return nil
}

// replyOf returns the figures of the reply that the record has kept, or nil if
// nothing was accepted. Figures that cannot be read stay zero: they decide nothing.
func replyOf[T any](s *state) *T {
	if s.Reference == "" && s.Reply == nil && (s.Outcome != Succeeded || s.Operation == "") {
		return nil
	}
	figures, _ := decodeLoosely[T](s.Reply)
	return &figures
}

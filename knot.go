package payonce

import (
	"context"
	"fmt"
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

// A trustRail takes a Knot-style API at its word.
type trustRail struct{ *knot }

func (r *trustRail) identify(ctx context.Context, s *state) (account, error) {
	payer := r.home
	if payer.Wallet != "" {
		return payer, nil
	}
	token, err := r.token(ctx)
	if err != nil && !s.Outcome.final() {
		return payer, err
	}
	payer.Wallet = r.subjectOf(token)
	return payer, nil
}

// check has no evidence to ask: only sending the key again can tell.
func (r *trustRail) check(_ context.Context, h *hold) error {
	err := h.keyStopped(time.Now())
	h.changed = err != nil && !h.Stuck
	return err
}

// keyStopped refuses a key in doubt that the API may have forgotten.
func (s *state) keyStopped(now time.Time) error {
	if s.Mode == modeTrust && s.Outcome == Unknown && now.Sub(s.FirstSent) >= keyLife {
		return deadEndf("the key %s has been in doubt for 23 hours or more, and is not sent again, as the API may have forgotten it", quote(s.Key))
	}
	return nil
}

func (r *trustRail) prepare(_ context.Context, h *hold, c *call) error {
	c.style, c.firstKey, c.token = KnotStyle, firstKey(h.row.ID), r.token
	return nil
}

func (r *trustRail) inspect(s *state, a *attempt) (Outcome, result) {
	if a.ending != EndingAccepted {
		readRefusal(a)
		return Unknown, result{}
	}
	reply, err := readAction(s.Operation, a)
	if err != nil {
		a.reject(err)
		return Unknown, result{}
	}
	if s.Operation == opTransfer {
		reply.compare(s, a)
	}
	return Succeeded, reply.result
}

func (r *trustRail) follow(ctx context.Context, h *hold, _ *attempt, next *standing) error {
	return h.saveIf(ctx, next.again)
}

func (r *trustRail) vet(_ context.Context, h *hold, word Resolution) (result, error) {
	if word.Outcome == Succeeded {
		return h.onTrust(word.Reference), nil
	}
	safe := h.FirstSent.Add(keyLife)
	if arrived := h.LastSent.Add(arrivalTime); arrived.After(safe) {
		safe = arrived
	}
	if time.Now().Before(safe) {
		return result{}, fmt.Errorf("%w: the payment may yet be made until %s; before then, calling again with the same record can settle it",
			ErrBlocked, safe.Format(time.RFC3339))
	}
	return result{}, nil
}

// onTrust is the result of a payment that a person names, and that cannot be read.
func (s *state) onTrust(reference string) result {
	if s.Operation == opTransfer {
		return result{Reference: reference, Delivered: s.field("Amount")}
	}
	return result{Reference: reference}
}

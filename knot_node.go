package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/solana"
)

// A nodeCaller makes the calls to a Solana node.
type nodeCaller struct {
	api        *api
	urlSecrets httpx.Secrets
	throttles  httpx.Throttles

	hasAnswered atomic.Bool
	answered    sync.Map // the methods that it has answered
}

// newNodeCaller returns a caller of the node at u, with the transport and the policy of Knot's API.
func newNodeCaller(u *url.URL, knotAPI *api) *nodeCaller {
	n := &nodeCaller{urlSecrets: httpx.URLSecrets(u)}
	n.api = &api{name: "the Solana node " + u.Host, url: u, base: knotAPI.base, policy: knotAPI.policy}
	n.api.secrets = func(a *attempt, _ []byte) httpx.Secrets { return append(a.Secrets(), n.urlSecrets...) }
	if u.User != nil {
		password, _ := u.User.Password()
		n.api.sign = func(req *http.Request, _ []byte) error {
			req.SetBasicAuth(u.User.Username(), password)
			return nil
		}
	}
	return n
}

// maxNodeRefusals is how often a node must say that it cannot show something before that is
// believed. Behind a load balancer, another backend may answer the next call.
const maxNodeRefusals = 5

// call is a [solana.Caller]. Its POST is a read, so it can be repeated even after a 4xx.
func (n *nodeCaller) call(ctx context.Context, body []byte, read func([]byte) error) error {
	r := &nodeRead{node: n, method: solana.MethodOf(body), read: read}
	req := n.api.newRequest(http.MethodPost, "", body)
	req.rules.read = true
	req.readReply = r.readReply

	throttle := n.throttles.For(r.method)
	began := time.Now()
	c := call{api: n.api}
	c.beforeSend = func(ctx context.Context, a *attempt) error { return throttle.Wait(ctx, began, a.deadline) }
	c.afterSend = func(_ context.Context, a *attempt) error {
		throttle.Done(&a.Exchange)
		return nil
	}
	return cmp.Or(c.run(ctx, req), r.permanent)
}

// A nodeRead holds the state of one call to the node.
type nodeRead struct {
	node   *nodeCaller
	method string
	read   func([]byte) error

	refusals  int
	behindAt  time.Time // when the node first said that it is behind
	permanent error     // ends the call, though the reply was accepted
}

// readReply decides what follows a reply. [EndingInProgress] makes the call wait, which does not count toward MaxAttempts.
func (r *nodeRead) readReply(reply *attempt) {
	if reply.Status == http.StatusTooManyRequests || r.isBlocked(reply) {
		reply.ending = EndingInProgress
	}
	if reply.ending != EndingAccepted {
		return
	}
	switch err := r.read(reply.Body); {
	case err == nil:
		r.node.hasAnswered.Store(true)
		r.node.answered.LoadOrStore(r.method, true)
	case errors.Is(err, solana.ErrBehind):
		r.awaitSlot(reply, err)
	case !errors.Is(err, solana.ErrCannot):
		reply.reject(err)
	case r.refusals+1 < maxNodeRefusals:
		r.refusals++
		reply.reject(errors.New(err.Error())) // If the call ends here, it is still worth another.
		reply.ending = EndingInProgress
	default:
		r.permanent = fmt.Errorf("%s: %w", r.node.api.name, r.node.urlSecrets.Clean(err))
	}
}

// awaitSlot makes the call wait for a node that is behind, and ends it once that has taken too long.
func (r *nodeRead) awaitSlot(reply *attempt, err error) {
	if r.behindAt.IsZero() {
		r.behindAt = time.Now()
	}
	if time.Since(r.behindAt) > solana.MaxWaitBehind {
		r.permanent = fmt.Errorf("%s: %w after %v: use another node", r.node.api.name, solana.ErrBehind, solana.MaxWaitBehind)
		return
	}
	reply.reject(err)
	reply.ending = EndingInProgress
}

// isBlocked reports whether a reply is the 403 with which a node shuts a busy client out for a while.
// A node that has never answered is refusing the credentials, and one that names a fault is refusing this request.
func (r *nodeRead) isBlocked(reply *attempt) bool {
	if reply.Status != http.StatusForbidden || solana.SaysCannot(reply.Body) {
		return false
	}
	if solana.IsOftenRefused(r.method) {
		_, answered := r.node.answered.Load(r.method)
		return answered
	}
	return r.node.hasAnswered.Load()
}

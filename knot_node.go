package payonce

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/solana"
)

// A nodeCaller makes the calls to a Solana node.
type nodeCaller struct {
	api        *api
	urlSecrets httpx.Secrets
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

// call is a [solana.Caller]. Its POST is a read.
func (n *nodeCaller) call(ctx context.Context, body []byte, read func([]byte) error) error {
	var permanent error
	refusals := 0
	req := n.api.newRequest(http.MethodPost, "", body)
	req.readReply = func(reply *attempt) {
		if reply.Status == http.StatusTooManyRequests {
			reply.ending = EndingInProgress // This is waiting, which does not count toward MaxAttempts.
		}
		if reply.ending != EndingAccepted {
			return
		}
		switch err := read(reply.Body); {
		case err == nil:
		case !errors.Is(err, solana.ErrCannot):
			reply.reject(err)
		case refusals+1 < maxNodeRefusals:
			refusals++
			reply.reject(errors.New(err.Error())) // If the call ends here, it is still worth another.
			reply.ending = EndingInProgress
		default:
			permanent = fmt.Errorf("%s: %w", n.api.name, n.urlSecrets.Clean(err))
		}
	}
	if err := n.api.read(ctx, req); err != nil {
		return err
	}
	return permanent
}

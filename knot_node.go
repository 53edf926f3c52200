package payonce

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/payonce/payonce/internal/solana"
)

// maxNodeRefusals is how often a node must say that it cannot show something before that is
// believed. Behind a load balancer, another backend may answer the next call.
const maxNodeRefusals = 5

// callNode is a [solana.Caller]. Its POST is a read.
func (a *api) callNode(ctx context.Context, body []byte, read func([]byte) error) error {
	var permanent error
	refusals := 0
	req := a.newRequest(http.MethodPost, "", body)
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
			permanent = fmt.Errorf("%s: %w", a.name, a.secrets.Clean(err))
		}
	}
	if err := a.read(ctx, req); err != nil {
		return err
	}
	return permanent
}

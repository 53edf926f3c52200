package payonce

import (
	"context"
	"errors"
	"slices"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/chaincheck"
)

// A fundsRead is a read of the wallet's newest balances, which runs beside the search so that it costs no time.
type fundsRead struct {
	done  chan struct{}
	stop  context.CancelFunc
	funds chaincheck.Funds
	err   error
}

func (p *chainProvider) beginFundsRead(ctx context.Context, snapshot *chaincheck.Snapshot) *fundsRead {
	ctx, stop := context.WithCancel(ctx)
	r := &fundsRead{done: make(chan struct{}), stop: stop}
	go func() {
		defer close(r.done)
		r.funds, r.err = p.chain.NewestFunds(ctx, snapshot)
	}()
	return r
}

func (r *fundsRead) end() {
	r.stop()
	<-r.done
}

// checkBeforeSend refuses a transfer that would be lost or paid short, and returns the amount to send.
// It is refused for its funds only if the finalized ones are short. If only what is not final makes them so, it waits.
func (p *chainProvider) checkBeforeSend(ctx context.Context, snapshot *chaincheck.Snapshot, newest *fundsRead, others crowd) (send string, err error) {
	<-newest.done
	after := func(funds chaincheck.Funds, spends ...[]spend) chaincheck.Funds {
		for _, other := range slices.Concat(spends...) {
			funds = snapshot.After(funds, other.asset, other.amount)
		}
		return funds
	}
	// The newest balances show a payment that was just made by hand. They may also show some of the others, which then count twice for a moment.
	funds := after(snapshot.Funds().Lower(newest.funds), others.inFlight, others.paidAfter(snapshot.Slot))
	least := after(funds, others.ahead, others.behind)

	rent, err := p.chain.RentToCheck(ctx, snapshot, least)
	if err != nil {
		return "", err
	}
	if err := snapshot.CheckAccounts(rent); err != nil {
		return "", err
	}
	covers := func(funds chaincheck.Funds) bool {
		_, err := snapshot.CheckFunds(funds, rent)
		return err == nil
	}
	switch _, refusal := snapshot.CheckFunds(snapshot.Funds(), rent); {
	case refusal != nil && !covers(newest.funds):
		return "", refusal
	case refusal != nil:
		return "", fundsNotFinal("a top-up is on its way", errNoRoomYet)
	case newest.err != nil:
		return "", newest.err
	case snapshot.Slot < others.outOfView:
		return "", fundsNotFinal("the node is behind the wallet's last payments", errNoRoomYet)
	}
	if err := others.admit(func(claims []spend) bool { return covers(after(funds, claims)) }); err != nil {
		return "", fundsNotFinal("they are too few if the other transfers in flight are all paid", err)
	}
	return snapshot.CheckFunds(least, rent)
}

// fundsNotFinal explains a wait for funds. wait says what the call does meanwhile.
func fundsNotFinal(why string, wait error) error {
	return cause.Marked(errors.New("the wallet's funds are not final yet: "+why), wait)
}

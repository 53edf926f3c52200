package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/chaincheck"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/text"
	"github.com/payonce/payonce/internal/wait"
)

// A chainPart is what a record keeps for the chain check.
type chainPart struct {
	progress  chaincheck.Progress
	hold      hold
	dismissed []string // the beginnings of signatures that a person has said are not this record's
}

func (c chainPart) storeIn(p *parts) { p.chain = c }

func (c chainPart) withProgress(progress chaincheck.Progress) chainPart {
	c.progress = progress
	return c
}

func chainTerms(s *state) terms {
	t := terms{
		retry:   knotStyle.rules(),
		held:    s.outcome == Unknown && len(s.chain.hold.lookAlikes) > 0,
		subject: s.payload.value(fieldPosition),
	}
	t.retry.needsProof = true
	// A wallet has one unsettled transfer to each recipient, so that no search
	// of the chain can mistake one record's payment for another's.
	if s.payload.operation == knot.OpTransfer {
		t.lane = s.account.cluster + " " + s.account.wallet + " " + s.payload.value(fieldTo)
		t.searchable = true
		t.mayShare = true
	}
	// For the same reason it has one withdrawal or claim whose proceeds can still land.
	if knot.PaysWallet(s.payload.operation) && s.chain.progress.LastSlot == 0 {
		t.lane = s.account.cluster + " " + s.account.wallet + " proceeds"
	}
	return t
}

// isUnconfirmedLiquidity reports whether a record is a liquidity call that the chain check has yet to settle.
func isUnconfirmedLiquidity(s *state) bool {
	isChecked := s.account.mode == modeChain && knot.IsLiquidity(s.payload.operation)
	return isChecked && !s.outcome.settled()
}

// A chainProvider pays through Knot and believes only the chain. It never sends
// in doubt. This file has what surrounds a send; knot_chain_check.go has what
// settles one, and knot_hold.go what guards against a journal that has forgotten one.
type chainProvider struct {
	*knotServer
	records      reader
	poller       wait.Poller
	chain        *chaincheck.Chain
	nodeHost     string
	nodeID       string // a digest of the node's URL
	journalSince time.Time
	maxNodeLag   time.Duration
	claims       wait.Cache[claim] // by signature
	sends        recentSends
	accounts     wait.Cache[account] // by token
	cancelling   *semaphore.Weighted // counts the cancellations that are under way
}

// maxJournalSinceAhead allows for clocks that differ.
const maxJournalSinceAhead = time.Minute

const (
	defaultMaxNodeLag = 2 * time.Minute
	// highestMaxNodeLag keeps the funds check's period, which is twice the lag, within that of the limits.
	highestMaxNodeLag = limitPeriod / 2
)

func newChainProvider(server *knotServer, records reader, poller wait.Poller, cfg KnotConfig) (*chainProvider, error) {
	u, err := parseURL("SolanaRPC", cfg.SolanaRPC)
	if err != nil {
		return nil, err
	}
	if cfg.JournalSince.After(time.Now().Add(maxJournalSinceAhead)) {
		return nil, cause.InvalidField("JournalSince", "it is in the future, so no payment until then would be guarded: give the time at which this journal began")
	}
	maxNodeLag := cmp.Or(cfg.MaxNodeLag, defaultMaxNodeLag)
	if maxNodeLag < time.Second || maxNodeLag > highestMaxNodeLag {
		return nil, cause.InvalidField("MaxNodeLag", "it must be from 1s to %v, or zero for the default of %v", highestMaxNodeLag, defaultMaxNodeLag)
	}
	return &chainProvider{
		knotServer:   server,
		records:      records,
		poller:       poller,
		chain:        chaincheck.New(solana.NewNode(newNodeCaller(u, server.api).call), poller, maxNodeLag),
		nodeHost:     u.Host,
		nodeID:       digest(u.String()),
		journalSince: cfg.JournalSince,
		maxNodeLag:   maxNodeLag,
		claims:       wait.Cache[claim]{Limit: maxClaims},
		sends:        recentSends{nodeLag: max(maxNodeLag, defaultMaxNodeLag)},
		cancelling:   semaphore.NewWeighted(maxCancelling),
	}, nil
}

// requireChain returns the provider of a client with SolanaRPC, and refuses one with TrustAPI.
func (k *Knot) requireChain(method string) (*chainProvider, error) {
	if k.chain != nil {
		return k.chain, nil
	}
	return nil, cause.Invalidf("config: %s reads the chain, so it needs SolanaRPC", method)
}

// identify asks Knot for the wallet, unless the record is final and these credentials paid it.
func (p *chainProvider) identify(ctx context.Context, s state) (account, error) {
	token, err := p.token(ctx)
	if !s.outcome.final() {
		if err != nil {
			return p.account, err
		}
		return p.accountOf(ctx, token)
	}
	if err != nil || s.account.mode != modeChain { // There is nothing to compare.
		return p.account, nil
	}
	if p.isLogin(s.account.login, token) {
		return p.account, nil
	}
	if payer, err := p.accountOf(ctx, token); err == nil {
		return payer, nil
	}
	return p.account, nil // An outage must not hide a payment.
}

// login returns a digest of the credentials. It stays the same when a token that names its owner is renewed.
func (p *chainProvider) login(token string) string {
	owner := p.ownerOfToken(token)
	return p.loginDigest(cmp.Or(owner.Subject, owner.AgentID, token))
}

// isLogin reports whether a stored login is that of token. An entry in format 1 may have a digest of the whole token.
func (p *chainProvider) isLogin(stored, token string) bool {
	return stored == p.login(token) || stored == p.loginDigest(token)
}

func (p *chainProvider) loginDigest(name string) string { return digest(p.nodeID + name)[:24] }

// accountOf reads a token's wallet, once, and refuses a node on another cluster than Knot's.
func (p *chainProvider) accountOf(ctx context.Context, token string) (account, error) {
	return p.accounts.Get(ctx, token, func() (account, error) {
		payer := p.account
		wallet, err := p.walletOf(ctx, token)
		if err != nil {
			return payer, fmt.Errorf("reading the wallet's address: %w", err)
		}
		unpaced := *p.api
		unpaced.pacer = nil // This route does not count against the wallet.
		type health struct{ Network string }
		server, err := readFromKnot(ctx, &unpaced, nil, http.MethodGet, knot.HealthPath, func(h health) bool { return text.IsName(h.Network) })
		if err != nil {
			return payer, fmt.Errorf("reading Knot's cluster: %w", err)
		}
		genesis, err := p.chain.Node.GenesisHash(ctx)
		if err != nil {
			return payer, chaincheck.NodeError(err)
		}
		if genesis != solana.Genesis[server.Network] {
			return payer, cause.Invalidf("SolanaRPC: the node %s is on another cluster than Knot, which is on %s", p.nodeHost, server.Network)
		}
		payer.cluster = server.Network
		payer.wallet = wallet
		payer.login = p.login(token)
		return payer, nil
	})
}

// tokenFor gives only tokens of the record's wallet. Another wallet has other keys, and another history.
func (p *chainProvider) tokenFor(record account) TokenSource {
	return func(ctx context.Context) (string, error) {
		token, err := p.token(ctx)
		if err != nil {
			return "", err
		}
		payer, err := p.accountOf(ctx, token)
		if err != nil {
			return "", err
		}
		return token, payer.exactConflictWith(record)
	}
}

// prepare reads the opening balances of the proof. For a transfer it also runs the checks before a send.
func (p *chainProvider) prepare(ctx context.Context, s state, o order) (req request, found finding, err error) {
	req = p.moneyRequest(s, o.body, p.tokenFor(s.account))
	switch s.payload.operation {
	case knot.OpTransfer:
		req.leaves = func() { p.sends.begin(s.id) }
		req.done = func(outcome Outcome) { p.sends.end(s.id, outcome) }
		err = p.poller.Until(ctx, func() (done bool, err error) {
			req.body, found, err = p.prepareTransfer(ctx, s, o)
			return !errors.Is(err, errSendForgotten), err
		})
	case knot.OpTrade:
		if o.refusal != nil {
			return req, found, o.refusal
		}
		s.chain.progress, err = p.chain.OpenTrade(ctx, s.account.wallet)
		found.part = s.chain
	case knot.OpRemoveLiquidity, knot.OpClaimRewards:
		s.chain.progress, err = p.chain.OpenProceeds(ctx, p.poller, s.account.wallet)
		found.part = s.chain
	}
	return req, found, err
}

// prepareTransfer returns the body to send, or else the finding that holds the record. The
// search comes before every refusal: a forgotten payment may have emptied the wallet, or have
// been sent before the refusal applied, and the record must not be reported as unpaid.
func (p *chainProvider) prepareTransfer(ctx context.Context, s state, o order) ([]byte, finding, error) {
	sendForgotten := p.remembersLaterSend(s) // It may be forgotten by the end of a search whose snapshot is too old to show it.
	snapshot, err := p.readAccounts(ctx, s)
	if err != nil {
		return nil, finding{searched: snapshot != nil}, err
	}
	newest := p.beginFundsRead(ctx, snapshot)
	defer newest.end()
	first := snapshot
	lookAlikes, snapshot, err := p.findLookAlikes(ctx, snapshot, p.lookAlikeFilter(s))
	if err != nil {
		return nil, finding{}, err
	}
	if len(lookAlikes) > 0 {
		return nil, holdBy(s, snapshot, lookAlikes), nil
	}
	if sendForgotten {
		return nil, finding{}, errSendForgotten
	}
	p.sends.end(s.id, NotExecuted) // Any earlier send is known to be unpaid.

	found := finding{searched: true, part: s.chain.withProgress(snapshot.Progress())}
	if o.refusal != nil {
		return nil, found, o.refusal
	}
	if snapshot != first || snapshot.WaitedForList() { // The search has waited, so the funds are no longer the newest.
		newest = p.beginFundsRead(ctx, snapshot)
		defer newest.end()
	}
	send, err := p.checkBeforeSend(ctx, snapshot, newest, o.others)
	return knot.TransferBody(s.payload.value(fieldTo), send, s.payload.value(fieldMint)), found, err
}

// readAccounts reads the accounts of a transfer, for a search. A snapshot that comes with an error is that of a
// request which can never have been sent, so that there is no payment to search for.
func (p *chainProvider) readAccounts(ctx context.Context, s state) (*chaincheck.Snapshot, error) {
	snapshots, err := p.chain.SnapshotsToSearch(ctx, *chainRecord(s).Transfer)
	if err != nil {
		return nil, err
	}
	return snapshots[0], snapshots[0].CheckRequest(s.account.cluster)
}

// readReply believes an error only if it is one that Knot gives before signing,
// and believes a 2xx only once the chain check has seen what it reports.
func (p *chainProvider) readReply(s state, a *attempt) finding {
	found := finding{keySpent: a.Status/100 == 2} // Knot caches every 2xx.
	var accepted verdict
	switch readKnotError(a); a.ending {
	case EndingRefused, EndingServerError:
		a.garbled = a.garbled || !knot.IsOwnError(a.Body)
		a.mayHavePaid = !a.garbled && !knot.RefusedBeforeSigning(a.Status, a.Body)
		// Knot keeps no errors, so the key can stay. A send that the journal forgets is then found under the first one.
		a.leavesKey = a.ending == EndingRefused && !a.mayHavePaid
	case EndingAccepted:
		v, err := readAccepted(s.payload.operation, a)
		if err != nil {
			a.reject(err)
			return found
		}
		found.verdict = &v
		accepted = v
		a.unconfirmed = true
	}
	needsCheck := a.mayHavePaid || a.unconfirmed
	if needsCheck && a.answered() {
		progress := s.chain.progress
		progress.Quiet = time.Now().UTC()
		progress.Signature = nameOfReply(s, accepted)
		progress.Foreign = accepted.result.replayed
		found.part = s.chain.withProgress(progress)
	}
	return found
}

// readAccepted reads a 2xx, which is Pending if it can be checked.
// Beside an error, the verdict still says whether the reply came from Knot's cache.
func readAccepted(operation string, a *attempt) (verdict, error) {
	reply, err := knot.ReadReply(operation, &a.Exchange)
	switch {
	case err != nil:
	case knot.IsLiquidity(operation), solana.IsSignature(reply.Reference):
		return verdict{outcome: Pending, result: resultOfReply(reply)}, nil
	default:
		err = errors.New("its signature is malformed")
	}
	return verdict{outcome: Unknown, result: result{replayed: reply.Replayed}}, err
}

// nameOfReply returns what the check knows a 2xx by: its signature, or its position's id. It is empty if the reply cannot be used.
func nameOfReply(s state, accepted verdict) string {
	if accepted.outcome != Pending {
		return ""
	}
	return cmp.Or(accepted.result.reference, s.payload.value(fieldPosition))
}

package payonce

import (
	"cmp"
	"crypto"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/finrock"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/wait"
)

// A Knot is a client for one wallet at Knot, or at an API in its style. It may
// be used concurrently. Keep one for the life of the process: it paces its
// requests to the wallet's allowance.
type Knot struct {
	client *client
	server *knotServer
	chain  *chainProvider // nil with TrustAPI
}

// A KnotConfig configures [NewKnot]. Printing or logging it shows no secret.
type KnotConfig struct {
	// Token is the session token. Exactly one of Token and TokenSource is required.
	Token string
	// TokenSource gives tokens that are renewed, such as those of [RenewingToken].
	TokenSource TokenSource
	// BaseURL defaults to https://api.useknot.xyz with SolanaRPC. TrustAPI requires it.
	BaseURL string

	// SolanaRPC is the URL of a Solana node on Knot's cluster, on which every
	// outcome is checked. Exactly one of SolanaRPC and TrustAPI is required.
	SolanaRPC string
	// TrustAPI believes a Knot-style API's replies, with no check on chain. Do not
	// use it with Knot's own server, which can answer an error after paying.
	TrustAPI bool
	// Wallet names the paying wallet in the journal, with TrustAPI only. It
	// defaults to the sub or agentId of a token that is a JWT. Wallets that share a
	// journal and have other tokens must set it, or they cannot be told apart.
	Wallet string

	// Journal is required, and must be shared by all who can pay the same records.
	Journal Journal
	// JournalSince is when this journal began to record all of the wallet's payouts. It is
	// for SolanaRPC only. Payments from before then are older code's, and hold no record;
	// see [Knot.Transfer]. Make it a fixed date: never the start of the process, and do
	// not move it after a restore. Zero means that any payment of the last 30 days can hold one.
	JournalSince time.Time
	// MaxNodeLag is how far the node's finalized clock may be behind this machine's. It is for SolanaRPC
	// only. A node that is further behind could hide a recent payment, so no transfer is sent, and the
	// error is [ErrNotSent]. The default is 2m, and it must be from 1s to 12h. It has to cover the time
	// to finality, up to 13s. Raise it only if the chain's own clock has drifted.
	MaxNodeLag time.Duration
	// Limits bound what all the workers that share the journal pay from the wallet. With any, an asset that has no Limit is refused.
	Limits []Limit
	Retry  RetryPolicy
	// Poll paces the chain check.
	Poll PollPolicy
	// HTTPTransport runs below the retry loop, and must not retry. Nil means a shared
	// pool. It carries the node's calls too, so it sees any key in SolanaRPC.
	HTTPTransport http.RoundTripper
	// Logger gets a line for each attempt and each outcome. Nil is silent.
	Logger *slog.Logger
}

// NewKnot checks cfg and returns a client. It sends nothing. Its error names
// the field at fault, and matches [ErrInvalid].
func NewKnot(cfg KnotConfig) (*Knot, error) {
	k, err := newKnot(cfg)
	if err != nil {
		return nil, fmt.Errorf("payonce: %w", err)
	}
	return k, nil
}

func newKnot(cfg KnotConfig) (*Knot, error) {
	token, tokenErr := tokenSource(cfg)
	server, apiErr := newAPI(providerKnot, cmp.Or(cfg.BaseURL, knot.URL), cfg.HTTPTransport, cfg.Retry)
	wallet, walletErr := parseWalletName(cfg.Wallet)
	if err := cmp.Or(tokenErr, apiErr, walletErr, exactlyOne("SolanaRPC", cfg.SolanaRPC != "", "TrustAPI", cfg.TrustAPI)); err != nil {
		return nil, err
	}
	c, err := newClient(server, cfg.Journal, cfg.Poll, cfg.Logger)
	switch {
	case err != nil:
		return nil, err
	case cfg.Journal == nil:
		return nil, cause.Invalidf("Journal: it is required, as Knot forgets its keys")
	case cfg.TrustAPI && cfg.BaseURL == "":
		return nil, cause.Invalidf("BaseURL: TrustAPI needs one, because the default is Knot's own server, " +
			"which can answer an error after paying and would then be paid twice: for that server, set SolanaRPC instead")
	case cfg.TrustAPI && !cfg.JournalSince.IsZero():
		return nil, cause.Invalidf("config: JournalSince and TrustAPI are both set, but only SolanaRPC can find payments that the journal lacks")
	case cfg.TrustAPI && cfg.MaxNodeLag != 0:
		return nil, cause.Invalidf("config: MaxNodeLag and TrustAPI are both set, but only SolanaRPC reads a node")
	case wallet != "" && !cfg.TrustAPI:
		return nil, cause.Invalidf("config: Wallet and SolanaRPC are both set, but with SolanaRPC the wallet is read from Knot")
	}

	c.account.mode = modeChain
	if cfg.TrustAPI {
		c.account.mode = modeTrust
		c.account.wallet = wallet
	}
	k := &Knot{client: c, server: &knotServer{api: server, account: c.account, token: token}}
	if c.limits, err = parseLimits(cfg.Limits, cfg.Journal, k.server.limitAsset); err != nil {
		return nil, err
	}
	if cfg.TrustAPI {
		c.provider = &trustProvider{knotServer: k.server}
		return k, nil
	}
	if k.chain, err = newChainProvider(k.server, c.reader, c.poller, cfg); err != nil {
		return nil, err
	}
	c.provider = k.chain
	c.fundsPeriod = 2 * max(flightTime, k.chain.maxNodeLag)
	return k, nil
}

// A Finrock is a client for one wallet at Finrock, or at an API in its style.
// It may be used concurrently. Keep one for the life of the process: it paces
// its requests to the key's allowance.
type Finrock struct {
	client   *client
	provider *finrockProvider
	waiters  *waiters
}

// A FinrockConfig configures [NewFinrock]. Printing or logging it shows no secret.
type FinrockConfig struct {
	// APIKey is required.
	APIKey string
	// PrivateKey is an RSA key of 2048 bits or more, which signs a new JWT for
	// every attempt. Exactly one of PrivateKey and Token is required.
	// ParseRSAPrivateKeyFromPEM, in golang-jwt, reads one from a file's bytes.
	PrivateKey crypto.Signer
	// Token is a fixed token, for APIs in Finrock's style.
	Token string
	// AuthScheme comes before the JWT or token in the Authorization header. It
	// defaults to "Token"; some of Finrock's documents say "Bearer".
	AuthScheme string
	// BaseURL defaults to https://api.finrock.io.
	BaseURL string

	// Wallet names the paying wallet in the journal. It defaults to a digest of
	// APIKey. A record with another name is this wallet's if Finrock shows its
	// transaction to this key. One in doubt has none to show: to resume it with a
	// new key, set Wallet to the name that the journal has, [Entry.Wallet].
	Wallet string

	// Journal is optional, as Finrock itself remembers sequence ids. Without one
	// the past is not known, so no outcome is NotExecuted, and Reissue is refused.
	Journal Journal
	// Limits are as in [KnotConfig], and need a Journal. Every record of the
	// host counts unless Wallet is set, so that a new API key does not double a limit.
	Limits []Limit
	Retry  RetryPolicy
	// Poll paces Wait.
	Poll PollPolicy
	// HTTPTransport runs below the retry loop, and must not retry. Nil means a shared pool.
	HTTPTransport http.RoundTripper
	// Logger gets a line for each attempt and each outcome. Nil is silent.
	Logger *slog.Logger
}

// NewFinrock checks cfg and returns a client. It sends nothing. Its error names
// the field at fault, and matches [ErrInvalid].
func NewFinrock(cfg FinrockConfig) (*Finrock, error) {
	f, err := newFinrock(cfg)
	if err != nil {
		return nil, fmt.Errorf("payonce: %w", err)
	}
	return f, nil
}

func newFinrock(cfg FinrockConfig) (*Finrock, error) {
	auth, authErr := finrockAuth(cfg)
	server, apiErr := newAPI(providerFinrock, cmp.Or(cfg.BaseURL, finrock.URL), cfg.HTTPTransport, cfg.Retry)
	wallet, walletErr := parseWalletName(cfg.Wallet)
	if err := cmp.Or(authErr, apiErr, walletErr); err != nil {
		return nil, err
	}
	server.sign = auth.Sign
	server.hint = auth.ClockHint
	c, err := newClient(server, cfg.Journal, cfg.Poll, cfg.Logger)
	if err != nil {
		return nil, err
	}
	if c.limits, err = parseLimits(cfg.Limits, cfg.Journal, finrockLimitAsset); err != nil {
		return nil, err
	}
	c.countsWholeHost = wallet == ""
	p := &finrockProvider{api: server, records: c.reader, payer: c.account}
	p.payer.wallet = cmp.Or(wallet, "key-"+digest(auth.APIKey)[:12])
	c.provider = p
	return &Finrock{client: c, provider: p, waiters: &waiters{}}, nil
}

// A client is the payment engine with one provider. Its entry points are [client.pay] and [client.review].
type client struct {
	store
	api      *api
	provider provider
	account  account // as far as the config tells
	poller   wait.Poller
	log      *slog.Logger

	laneQueues wait.Queues

	limits limits
	// fundsPeriod is how far back the provider's funds check must know the wallet's sends. It is zero if there is no such check.
	fundsPeriod     time.Duration
	countsWholeHost bool // the wallet's name can change, so all of the host's records count as its own
	view            atomic.Pointer[spending]
}

// newClient returns a client that has no provider yet.
func newClient(server *api, journal Journal, poll PollPolicy, log *slog.Logger) (*client, error) {
	poller, err := poll.poller()
	return &client{
		store:   newStore(journal, server.policy),
		api:     server,
		account: account{provider: server.name, host: strings.ToLower(server.url.Hostname())},
		poller:  poller,
		log:     log,
	}, cmp.Or(err, notNilPointer("Journal", journal))
}

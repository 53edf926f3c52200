package payonce

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/text"
	"github.com/payonce/payonce/internal/wait"
)

// A TokenSource returns the session token to use now. It is called concurrently,
// before every request, so it should keep its token. All its tokens must be for
// one wallet. If it fails, that request is not sent.
type TokenSource func(context.Context) (string, error)

// tokenSource returns the config's tokens, as a header needs them.
func tokenSource(cfg KnotConfig) (TokenSource, error) {
	source := cfg.TokenSource
	if err := exactlyOne("Token", cfg.Token != "", "TokenSource", source != nil); err != nil {
		return nil, err
	}
	if source == nil {
		token, err := parseCredential("Token", cfg.Token)
		return fixedToken(token), err
	}
	return func(ctx context.Context) (string, error) {
		token, err := source(ctx)
		if err != nil {
			return "", fmt.Errorf("TokenSource: %w", err)
		}
		return parseCredential("token from TokenSource", token)
	}, nil
}

func fixedToken(token string) TokenSource {
	return func(context.Context) (string, error) { return token, nil }
}

// A SessionConfig configures [RenewingToken]. Printing or logging it shows no secret.
type SessionConfig struct {
	// Token is the newest token that was stored. It must not have expired.
	Token string
	// Store is required. It is given each new token, to keep for the next start:
	// once a session has lapsed, only an emailed code gives a new one.
	Store func(ctx context.Context, token string) error

	// BaseURL and HTTPTransport are as in [KnotConfig].
	BaseURL       string
	HTTPTransport http.RoundTripper
	// Logger is warned when a renewal or Store fails. Nil is silent.
	Logger *slog.Logger
}

// LogValue implements [slog.LogValuer], hiding the token.
func (c SessionConfig) LogValue() slog.Value {
	return slog.GroupValue(slog.String("Token", masked(c.Token != "")), slog.String("BaseURL", hostOf(c.BaseURL)))
}

// Format implements [fmt.Formatter]: every verb prints what LogValue gives.
func (c SessionConfig) Format(f fmt.State, _ rune) { fmt.Fprint(f, "SessionConfig", c.LogValue()) }

// RenewingToken returns a source that renews a Knot session once half of its
// token's life has passed, once for all callers. Until ctx ends it does so in
// the background too, so that an idle service keeps its session.
//
// A renewal or a Store that fails is tried again within a minute, and meanwhile
// the newest token is used. The same holds while a renewal hangs: a caller waits a second
// at most, unless that token is about to expire. The source fails only if it has expired.
func RenewingToken(ctx context.Context, cfg SessionConfig) (TokenSource, error) {
	server, apiErr := newAPI(providerKnot, cmp.Or(cfg.BaseURL, knot.URL), cfg.HTTPTransport, RetryPolicy{MaxElapsed: time.Minute})
	token, err := parseCredential("Token", cfg.Token)
	first := newLogin(token)
	switch err = cmp.Or(err, apiErr); {
	case err != nil:
	case first == nil:
		err = cause.Invalidf("Token: it is not a JWT with an expiry")
	case cfg.Store == nil:
		err = cause.Invalidf("Store: it is required, or a restart could lose the session")
	}
	if err != nil {
		return nil, fmt.Errorf("payonce: %w", err)
	}
	server.pacer = nil // A renewal does not count against the wallet.
	first.stored = true
	s := &session{api: server, store: cfg.Store, log: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))}
	s.login.Store(first)
	go func() {
		for wait.Sleep(ctx, time.Until(s.login.Load().due)) == nil {
			if r := s.begin(ctx); r != nil {
				<-r.done // A failure is logged, and tried again.
			}
		}
	}()
	return s.token, nil
}

type session struct {
	api   *api
	store func(context.Context, string) error
	log   *slog.Logger
	login atomic.Pointer[login]

	mu      sync.Mutex
	running *renewal
}

// A renewal is one run of renewAndStore, on a goroutine of its own.
type renewal struct {
	began time.Time
	done  chan struct{}
}

// renewalWait is how long after a renewal began callers still wait for it.
// Without any wait, a process that pays once and exits might never renew.
const renewalWait = time.Second

// A login holds a session token and the times at which to renew it.
type login struct {
	token          string
	renew, expires time.Time
	due            time.Time // when it next needs renewing or storing
	stored         bool
	renewErr       error // of the last renewal
}

// newLogin returns nil if the token is not a JWT with an expiry.
func newLogin(token string) *login {
	claims := knot.ParseToken(token)
	if claims.Expires.IsZero() {
		return nil
	}
	issued := cmp.Or(claims.Issued, time.Now())
	renew := issued.Add(claims.Expires.Sub(issued) / 2)
	return &login{token: token, renew: renew, expires: claims.Expires, due: renew}
}

func (s *session) token(ctx context.Context) (string, error) {
	if !time.Now().Before(s.login.Load().due) {
		if r := s.begin(context.WithoutCancel(ctx)); r != nil {
			s.await(ctx, r)
		}
		if ctx.Err() != nil {
			return "", cause.FromContext(ctx)
		}
	}
	l := s.login.Load()
	if l.renewErr != nil && !time.Now().Before(l.expires) {
		return "", fmt.Errorf("the session expired at %s, and could not be renewed: %w", l.expires.UTC().Format(time.RFC3339), l.renewErr)
	}
	return l.token, nil
}

// begin returns the renewal that is under way, and starts one if it is due. Otherwise it returns nil.
func (s *session) begin(ctx context.Context) *renewal {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.login.Load(); s.running == nil && !time.Now().Before(l.due) {
		r := &renewal{began: time.Now(), done: make(chan struct{})}
		s.running = r
		go func() {
			s.login.Store(s.renewAndStore(ctx, *l))
			s.mu.Lock()
			defer s.mu.Unlock()
			s.running = nil
			close(r.done)
		}()
	}
	return s.running
}

// await waits for the whole renewal only if the present token is about to expire.
func (s *session) await(ctx context.Context, r *renewal) {
	var enough <-chan time.Time
	if time.Until(s.login.Load().expires) > time.Minute {
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < 10*renewalWait {
			return // This caller has no time to spare.
		}
		enough = time.After(time.Until(r.began.Add(renewalWait)))
	}
	select {
	case <-r.done:
	case <-enough:
	case <-ctx.Done():
	}
}

// renewAndStore renews and stores the token as needed, and sets when it is next due.
func (s *session) renewAndStore(ctx context.Context, l login) *login {
	if !time.Now().Before(l.renew) {
		type refreshed struct{ SessionToken string }
		data, err := readFromKnot(ctx, s.api, fixedToken(l.token), http.MethodPost, knot.RefreshPath, func(r refreshed) bool {
			return text.IsVisibleASCII(r.SessionToken) && newLogin(r.SessionToken) != nil
		})
		if l.renewErr = err; err == nil {
			l = *newLogin(data.SessionToken)
		} else {
			s.log.WarnContext(ctx, "payonce session not renewed", "expires", l.expires, "error", err.Error())
		}
	}
	if !l.stored {
		ctx, cancel := wait.Detach(ctx, writeTimeout)
		defer cancel()
		err := s.store(ctx, l.token)
		if l.stored = err == nil; err != nil {
			s.log.WarnContext(ctx, "payonce session not stored", "error", httpx.Secrets{l.token}.Clean(err).Error())
		}
	}
	if l.due = l.renew; !l.stored || !time.Now().Before(l.renew) {
		pause := time.Minute
		if left := time.Until(l.expires); left > 0 {
			pause = min(pause, max(left/4, time.Second))
		}
		l.due = time.Now().Add(pause)
	}
	return &l
}

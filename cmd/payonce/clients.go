package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/providers"
	"github.com/payonce/payonce/internal/text"
)

const defaultTimeout = duration(5 * time.Minute)

// A client is the part of either provider's client that cannot send money.
type client interface {
	Check(context.Context, payonce.Record) (*payonce.Entry, error)
	Resolve(context.Context, payonce.Record, payonce.Resolution) (*payonce.Entry, error)
}

// A clientKind is a provider and, for Knot, a mode.
type clientKind struct{ provider, mode string }

// clients makes each client when a record first needs it. It keeps the client, so that all requests are paced together.
//
// A record chooses the provider and the mode, but never the host that gets the
// credentials: hosts come from the environment or the defaults. A client refuses
// a record of another host before it sends anything.
type clients struct {
	*app
	journal journal
	timeout time.Duration // for each record
	retry   payonce.RetryPolicy
	limits  []payonce.Limit // only pay sets any
	made    map[clientKind]client
}

func (a *app) newClients(j journal, timeout duration) *clients {
	c := &clients{app: a, journal: j, timeout: time.Duration(timeout), made: map[clientKind]client{}}
	// A client gets more time than --timeout, so that the error names the flag. The sum may overflow.
	c.retry.MaxElapsed = max(c.timeout, c.timeout+time.Second)
	return c
}

var errTimeout = fmt.Errorf("--timeout has passed (%w)", context.DeadlineExceeded)

// limit returns a context that ends after --timeout, for the work on one record.
func (c *clients) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, c.timeout, errTimeout)
}

// of returns the client for a record. It must not be called concurrently, but the client may be.
func (c *clients) of(e *payonce.Entry) (found client, err error) {
	if e.Provider == providers.HTTP { // It makes no request, so it needs no credentials.
		return &payonce.Transport{Journal: c.journal, Wallet: e.Wallet, Retry: c.retry}, nil
	}
	kind := clientKind{e.Provider, e.Mode}
	if found, ok := c.made[kind]; ok {
		return found, nil
	}
	switch kind {
	case clientKind{providers.Knot, providers.ModeChain}, clientKind{providers.Knot, providers.ModeTrust}:
		found, err = c.knot(e.Mode)
	case clientKind{providers.Finrock, ""}:
		found, err = c.finrock()
	default:
		return nil, fmt.Errorf("%s: this release does not know the provider %q in the mode %q", e.Record.SequenceID(), e.Provider, e.Mode)
	}
	if err != nil {
		return nil, &exitError{exitUsage, err}
	}
	c.made[kind] = found
	return found, nil
}

func (c *clients) knot(mode string) (*payonce.Knot, error) {
	cfg := payonce.KnotConfig{
		BaseURL: text.Trim(c.env(envKnotURL)), Journal: c.journal,
		Retry: c.retry, Limits: c.limits, HTTPTransport: c.transport,
	}
	var tokenErr, nodeErr, sinceErr, lagErr error
	cfg.Token, tokenErr = c.env.required(envKnotToken)
	if mode == providers.ModeChain {
		cfg.SolanaRPC, nodeErr = c.env.required(envSolanaRPC)
		cfg.JournalSince, sinceErr = c.env.journalSince()
		cfg.MaxNodeLag, lagErr = c.env.maxNodeLag()
	} else {
		cfg.TrustAPI = true
		cfg.Wallet = c.env(envKnotWallet)
		cfg.BaseURL = cmp.Or(cfg.BaseURL, knot.URL) // The command never pays in this mode, so this default is safe.
	}
	if err := cmp.Or(tokenErr, nodeErr, sinceErr, lagErr); err != nil {
		return nil, err
	}
	made, err := payonce.NewKnot(cfg)
	return made, variableError(err, knotVariables)
}

func (c *clients) finrock() (*payonce.Finrock, error) {
	cfg := payonce.FinrockConfig{
		BaseURL: text.Trim(c.env(envFinrockURL)), Wallet: c.env(envFinrockWallet), AuthScheme: c.env(envFinrockAuthScheme),
		Journal: c.journal, Retry: c.retry, Limits: c.limits, HTTPTransport: c.transport,
	}
	var apiKeyErr, tokenErr error
	cfg.APIKey, apiKeyErr = c.env.required(envFinrockAPIKey)
	cfg.Token, tokenErr = c.env.secret(envFinrockToken)
	pem, err := c.env.secret(envFinrockPrivateKey)
	switch err = cmp.Or(apiKeyErr, tokenErr, err); {
	case err != nil:
		return nil, err
	case pem == "" && cfg.Token == "":
		return nil, missingError(envFinrockPrivateKey + " or " + envFinrockToken)
	case pem != "" && cfg.Token != "":
		return nil, errors.New(envFinrockPrivateKey + " and " + envFinrockToken + " are both set: unset one")
	case pem != "":
		// A key in a variable often has \n in place of its line breaks.
		if cfg.PrivateKey, err = jwt.ParseRSAPrivateKeyFromPEM([]byte(strings.ReplaceAll(pem, `\n`, "\n"))); err != nil {
			return nil, cause.InvalidField(envFinrockPrivateKey, "want an RSA private key in PEM, PKCS#1 or PKCS#8, with no passphrase")
		}
	}
	made, err := payonce.NewFinrock(cfg)
	return made, variableError(err, finrockVariables)
}

// These give the variable that sets each field of a config.
var (
	knotVariables = map[string]string{
		"Token":        envKnotToken,
		"BaseURL":      envKnotURL,
		"SolanaRPC":    envSolanaRPC,
		"Wallet":       envKnotWallet,
		"JournalSince": envJournalSince,
		"MaxNodeLag":   envMaxNodeLag,
	}
	finrockVariables = map[string]string{
		"APIKey":     envFinrockAPIKey,
		"PrivateKey": envFinrockPrivateKey,
		"Token":      envFinrockToken,
		"AuthScheme": envFinrockAuthScheme,
		"BaseURL":    envFinrockURL,
		"Wallet":     envFinrockWallet,
	}
)

// variableError turns an error about a field of a config into one about the variable that set it.
func variableError(err error, variables map[string]string) error {
	if e, ok := errors.AsType[*cause.FieldError](err); ok && variables[e.Field] != "" {
		return &cause.FieldError{Field: variables[e.Field], Why: e.Why}
	}
	return err
}

// accountHint names the variables to fix when a record belongs to another account.
func accountHint(e *payonce.Entry) string {
	variables := envKnotURL + " and " + envKnotToken
	switch {
	case e.Provider == providers.Finrock:
		variables = envFinrockURL + ", and " + envFinrockWallet + " or " + envFinrockAPIKey + ","
	case e.Mode == providers.ModeTrust:
		variables = envKnotURL + ", and " + envKnotWallet + " or " + envKnotToken + ","
	}
	return variables + " must be those of the service that sent the record"
}

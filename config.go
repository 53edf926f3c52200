package payonce

import (
	"cmp"
	"crypto"
	"crypto/rsa"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"reflect"
	"strings"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/finrock"
	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/text"
)

// This file checks the fields of the configs, and prints configs and clients without their secrets.

// LogValue implements [slog.LogValuer], hiding the token and all of a URL but its host.
func (c KnotConfig) LogValue() slog.Value {
	return slog.GroupValue(
		slog.String("Token", masked(c.Token != "" || c.TokenSource != nil)),
		slog.String("BaseURL", hostOf(c.BaseURL)),
		slog.String("SolanaRPC", hostOf(c.SolanaRPC)),
		slog.Bool("TrustAPI", c.TrustAPI),
		slog.String("Journal", fmt.Sprintf("%T", c.Journal)),
	)
}

// LogValue implements [slog.LogValuer], hiding the keys and the token.
func (c FinrockConfig) LogValue() slog.Value {
	return slog.GroupValue(
		slog.String("APIKey", masked(c.APIKey != "")),
		slog.String("PrivateKey", masked(c.PrivateKey != nil)),
		slog.String("Token", masked(c.Token != "")),
		slog.String("BaseURL", hostOf(c.BaseURL)),
		slog.String("Journal", fmt.Sprintf("%T", c.Journal)),
	)
}

// Format implements [fmt.Formatter]: every verb prints what LogValue gives.
func (c KnotConfig) Format(f fmt.State, _ rune) { fmt.Fprint(f, "KnotConfig", c.LogValue()) }

// Format implements [fmt.Formatter]: every verb prints what LogValue gives.
func (c FinrockConfig) Format(f fmt.State, _ rune) { fmt.Fprint(f, "FinrockConfig", c.LogValue()) }

// Format implements [fmt.Formatter]: every verb prints only the host and the mode.
func (k Knot) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "Knot(%s, %s)", k.client.account.host, k.client.account.mode)
}

// Format implements [fmt.Formatter]: every verb prints only the host.
func (f Finrock) Format(s fmt.State, _ rune) { fmt.Fprintf(s, "Finrock(%s)", f.client.account.host) }

func masked(set bool) string {
	if set {
		return httpx.Hidden
	}
	return ""
}

func hostOf(rawURL string) string {
	if u, err := parseURL("", rawURL); err == nil {
		return u.Host
	}
	return masked(rawURL != "")
}

// parseURL reads a configured URL. Its errors never repeat it, as it may hold a key.
func parseURL(field, rawURL string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(rawURL))
	if err != nil || !httpx.IsWebURL(u) || strings.Contains(u.RawQuery, " ") {
		return nil, cause.InvalidField(field, "it must be an http or https URL with a host")
	}
	return u, nil
}

// newAPI describes a provider at baseURL.
func newAPI(name, baseURL string, base http.RoundTripper, policy RetryPolicy) (*api, error) {
	u, err := parseURL("BaseURL", baseURL)
	if err != nil {
		return nil, err
	}
	if u.User != nil || strings.ContainsAny(baseURL, "?#") {
		return nil, cause.InvalidField("BaseURL", "it must have no user, query or fragment")
	}
	if err := checkBase("HTTPTransport", base); err != nil {
		return nil, err
	}
	u.Path = strings.TrimRight(u.Path, "/")
	u.RawPath = strings.TrimRight(u.RawPath, "/")
	policy, err = policy.withDefaults()
	return &api{name: name, url: u, base: httpx.OrSharedPool(base), policy: policy, pacer: httpx.NewPacer(), secrets: credentialsOf}, err
}

// checkBase refuses the transports that are known to retry, since their sends would bypass the retry table.
func checkBase(field string, base http.RoundTripper) error {
	switch base.(type) {
	case *Transport, *retryablehttp.RoundTripper:
		return cause.InvalidField(field, "it must not retry, and a %T does", base)
	}
	return notNilPointer(field, base)
}

const minRSABits = 2048

// finrockAuth checks the config's credentials.
func finrockAuth(cfg FinrockConfig) (*finrock.Auth, error) {
	apiKey, err := parseCredential("APIKey", cfg.APIKey)
	err = cmp.Or(err, notNilPointer("PrivateKey", cfg.PrivateKey), exactlyOne("PrivateKey", cfg.PrivateKey != nil, "Token", cfg.Token != ""))
	if err != nil {
		return nil, err
	}
	auth := &finrock.Auth{APIKey: apiKey, Scheme: cmp.Or(strings.TrimSpace(cfg.AuthScheme), "Token"), Key: cfg.PrivateKey}
	if !text.IsName(auth.Scheme) {
		return nil, cause.InvalidField("AuthScheme", "it must be one word, such as Token or Bearer")
	}
	if auth.Key == nil {
		auth.Token, err = parseCredential("Token", cfg.Token)
		return auth, err
	}
	if rsaBits(auth.Key) < minRSABits {
		return nil, cause.InvalidField("PrivateKey", "it must be an RSA key of %d bits or more", minRSABits)
	}
	return auth, nil
}

// rsaBits returns the size of an RSA key, and zero for any other.
func rsaBits(key crypto.Signer) int {
	if public, ok := key.Public().(*rsa.PublicKey); ok && public.N != nil {
		return public.N.BitLen()
	}
	return 0
}

// parseCredential returns a token or key as a header needs it, however it was pasted.
func parseCredential(field, value string) (string, error) {
	value = text.Trim(value)
	scheme, rest, hasSpace := strings.Cut(value, " ")
	isScheme := strings.EqualFold(scheme, "Bearer") || strings.EqualFold(scheme, "Token")
	switch {
	case value == "Bearer": // An empty variable leaves only the scheme.
		value = ""
	case hasSpace && isScheme:
		value = strings.TrimSpace(rest)
	}
	switch {
	case value == "":
		return "", cause.InvalidField(field, "it is empty")
	case !text.IsVisibleASCII(value):
		return "", cause.InvalidField(field, "it has a space, a control character or a character outside ASCII")
	}
	return value, nil
}

func parseWalletName(name string) (string, error) {
	if name = strings.TrimSpace(name); name != text.Printable(name) {
		return "", cause.InvalidField("Wallet", "it must be printable text of at most %d bytes", text.MaxExcerpt)
	}
	return name, nil
}

func exactlyOne(a string, hasA bool, b string, hasB bool) error {
	switch {
	case hasA && hasB:
		return cause.Invalidf("config: %s and %s are both set, and exactly one is required", a, b)
	case !hasA && !hasB:
		return cause.Invalidf("config: neither %s nor %s is set, and exactly one is required", a, b)
	}
	return nil
}

// notNilPointer refuses an interface around a nil pointer, as a failed Open leaves behind.
func notNilPointer[T any](field string, value T) error {
	if v := reflect.ValueOf(value); v.Kind() == reflect.Pointer && v.IsNil() {
		return cause.InvalidField(field, "it is a nil %T", value)
	}
	return nil
}

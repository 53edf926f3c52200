package main

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/text"
)

const (
	envJournal      = "PAYONCE_JOURNAL"
	envJournalSince = "PAYONCE_JOURNAL_SINCE"

	envKnotToken  = "PAYONCE_KNOT_TOKEN"
	envKnotURL    = "PAYONCE_KNOT_URL"
	envKnotWallet = "PAYONCE_KNOT_WALLET"
	envKnotLimits = "PAYONCE_KNOT_LIMITS"
	envSolanaRPC  = "PAYONCE_SOLANA_RPC"
	envMaxNodeLag = "PAYONCE_MAX_NODE_LAG"

	envFinrockAPIKey     = "PAYONCE_FINROCK_API_KEY"
	envFinrockPrivateKey = "PAYONCE_FINROCK_PRIVATE_KEY"
	envFinrockToken      = "PAYONCE_FINROCK_TOKEN"
	envFinrockAuthScheme = "PAYONCE_FINROCK_AUTH_SCHEME"
	envFinrockURL        = "PAYONCE_FINROCK_URL"
	envFinrockLimits     = "PAYONCE_FINROCK_LIMITS"
	envFinrockWallet     = "PAYONCE_FINROCK_WALLET"
)

const envHelp = `Environment (only what the record needs is read):
  PAYONCE_KNOT_TOKEN *           the wallet's session token
  PAYONCE_SOLANA_RPC *           a node's URL, for records sent with SolanaRPC
  PAYONCE_FINROCK_API_KEY *      with one of the next two
  PAYONCE_FINROCK_PRIVATE_KEY *  an RSA key in PEM, PKCS#1 or PKCS#8
  PAYONCE_FINROCK_TOKEN *        a fixed token
and, where the service's config sets the field of that name:
  PAYONCE_JOURNAL_SINCE (a date), PAYONCE_MAX_NODE_LAG (such as 10m),
  PAYONCE_KNOT_URL, PAYONCE_KNOT_WALLET,
  PAYONCE_FINROCK_URL, PAYONCE_FINROCK_WALLET, PAYONCE_FINROCK_AUTH_SCHEME
* Or name a file that holds it, in the same variable with _FILE added.`

// maxSecret is the size limit of a secret's file, in bytes.
const maxSecret = 64 << 10

// An environment gives a variable's value. An empty one counts as unset.
type environment func(name string) string

// missingError names the credentials that are not set.
type missingError string

func (m missingError) Error() string {
	return "no credentials: set " + string(m) + ", or the same with _FILE added"
}

// journalSince returns the service's JournalSince, or zero if it has none.
func (env environment) journalSince() (time.Time, error) {
	typed := text.Trim(env(envJournalSince))
	since, ok := parseDate(typed)
	if !ok && typed != "" {
		return since, cause.InvalidField(envJournalSince, "want a fixed date, such as 2027-03-01 or 2027-03-01T14:30:00Z")
	}
	return since, nil
}

// maxNodeLag returns the service's MaxNodeLag, or zero if it has none.
func (env environment) maxNodeLag() (time.Duration, error) {
	var lag duration
	if typed := text.Trim(env(envMaxNodeLag)); typed != "" && lag.Set(typed) != nil {
		return 0, cause.InvalidField(envMaxNodeLag, "want a length of time, such as 10m")
	}
	return time.Duration(lag), nil
}

// limits returns the Limits that a variable holds as JSON, or nil if it is not set.
func (env environment) limits(name string) (limits []payonce.Limit, err error) {
	typed := text.Trim(env(name))
	if typed == "" {
		return nil, nil
	}
	decoder := json.NewDecoder(strings.NewReader(typed))
	decoder.DisallowUnknownFields() // A misspelt bound would be no bound.
	if decoder.Decode(&limits) != nil || decoder.InputOffset() < int64(len(typed)) {
		return nil, cause.InvalidField(name, `want JSON such as [{"Asset": "USDC", "PerPayment": 500, "PerRecipient": 1000, "PerDay": 20000}]`)
	}
	return limits, nil
}

// hasSecret reports whether a secret is given, in its variable or as a file.
func (env environment) hasSecret(name string) bool {
	return text.Trim(env(name)+env(name+"_FILE")) != ""
}

// required returns a secret that must be set.
func (env environment) required(name string) (string, error) {
	value, err := env.secret(name)
	if err == nil && value == "" {
		err = missingError(name)
	}
	return value, err
}

// secret returns the variable name, or else the content of the file that name_FILE names, or else "".
func (env environment) secret(name string) (string, error) {
	value := text.Trim(env(name))
	path := text.Trim(env(name + "_FILE"))
	switch {
	case path == "":
		return value, nil
	case value != "":
		return "", errors.New(name + " and " + name + "_FILE are both set: unset one")
	}
	value, err := readSecret(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err // The path is left out, as it may be the secret itself, in the wrong variable.
	}
	if err != nil {
		return "", errors.New("the file that " + name + "_FILE names: " + err.Error())
	}
	return value, nil
}

func readSecret(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, maxSecret+1))
	if err != nil {
		return "", err
	}
	if len(raw) > maxSecret {
		return "", errors.New("it is over 64 KiB")
	}
	// PowerShell's > writes UTF-16.
	content, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(raw))
	if content = text.Trim(content); err == nil && content == "" {
		err = errors.New("it is empty")
	}
	return content, err
}

package payonce

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/httpx"
)

// A sender tells who sent a [Transport]'s write. An API may keep keys for each account or each
// credential, and would then run a key again for another. Journals store this JSON.
type sender struct {
	Account     string `json:"account"`     // a digest of the headers that pick the account
	Credentials string `json:"credentials"` // a digest of the credentials in the headers and the URL's user
}

// namesAccount matches the headers by which a platform says for whom it acts.
var namesAccount = regexp.MustCompile(`(?i)account|stripe-context|behalf|assertion|merchant|organi[sz]ation|tenant`)

// senderOf returns the sender of a request. The record's id salts the digests, so that rows cannot be matched by them.
// Credentials in the query or the body need no digest here, as the payload has theirs.
func senderOf(req *http.Request, style *Style, id string) sender {
	var account, credentials []string
	for name, values := range req.Header {
		line := fmt.Sprintf("%s %q", strings.ToLower(name), values)
		switch {
		case strings.EqualFold(name, style.Header):
		case namesAccount.MatchString(name):
			account = append(account, line)
		case httpx.NamesCredential(name):
			credentials = append(credentials, line)
		}
	}
	if req.URL.User != nil {
		credentials = append(credentials, req.URL.User.String())
	}
	digestOf := func(lines []string) string {
		slices.Sort(lines)
		return digest(id + "\n" + strings.Join(lines, "\n"))[:32]
	}
	return sender{Account: digestOf(account), Credentials: digestOf(credentials)}
}

// conflictWith returns an ErrConflict unless the API is sure to know the key that first sent.
func (s sender) conflictWith(first sender, style *Style) error {
	switch {
	case first == (sender{}): // An earlier release began the doubt.
		return nil
	case s.Account != first.Account:
		return cause.Conflictf("the record is in doubt, and was sent with other account headers than this call's: " +
			"call again with the same ones, as another account would not know its key")
	case s.Credentials != first.Credentials && !style.KeysPerAccount:
		return cause.Conflictf("the record is in doubt, and was sent with other credentials than this call's: " +
			"call again with the same ones, or set Style.KeysPerAccount if the API knows a key under any of the account's credentials")
	}
	return nil
}

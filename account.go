package payonce

import (
	"github.com/payonce/payonce/internal/cause"
)

// An account is where a record's money comes from. An empty field is not known.
type account struct {
	provider string
	host     string
	mode     string
	cluster  string
	wallet   string
	agent    string // a token's own name for its owner, which is never compared with a wallet's name
	login    string // a digest of the credentials that showed the cluster and the wallet
	alias    string // a record's own name for the same wallet, until it is sent again; it is not stored
}

// conflictWith returns an ErrConflict that names the first field in which a is not
// the record's account. Any of a provider's modes may read a record that is final.
func (a account) conflictWith(s state) error {
	if s.outcome.final() && a.mode != s.account.mode {
		a = account{provider: a.provider, host: a.host}
	}
	return a.exactConflictWith(s.account)
}

// maySpendFor reports whether a record's money may have come from this account. Modes name wallets differently.
func (a account) maySpendFor(record account) bool {
	if a.mode != record.mode {
		a = account{provider: a.provider, host: a.host}
	}
	return a.exactConflictWith(record) == nil
}

// exactConflictWith returns an ErrConflict that names the first field in which the two accounts differ.
func (a account) exactConflictWith(record account) error {
	if a.alias != "" && a.alias == record.wallet {
		a.wallet = a.alias
	}
	for _, f := range [...]struct{ name, ours, theirs string }{
		{"provider", a.provider, record.provider},
		{"provider host", a.host, record.host},
		{"mode", a.mode, record.mode},
		{"cluster", a.cluster, record.cluster},
		{"wallet", a.wallet, record.wallet},
		{"wallet", a.agent, record.agent},
	} {
		bothKnown := f.ours != "" && f.theirs != ""
		if bothKnown && f.ours != f.theirs {
			return otherAccountError{cause.Conflictf("the record's %s is %s, and this client's is %s", f.name, f.theirs, f.ours)}
		}
	}
	return nil
}

// An otherAccountError is an ErrConflict which says that a record is not this client's.
type otherAccountError struct{ error }

func (e otherAccountError) Unwrap() error { return e.error }

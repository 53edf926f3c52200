package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/payonce/payonce/internal/providers"
	"github.com/payonce/payonce/internal/text"
)

// A providerFlag takes one of some providers, in any letter case.
type providerFlag struct {
	choices []string
	name    string // as the journal spells it, or empty
}

func (p *providerFlag) Set(typed string) error {
	i := slices.IndexFunc(p.choices, func(name string) bool { return strings.EqualFold(name, text.Trim(typed)) })
	if i < 0 {
		return errors.New("want " + p.Type())
	}
	p.name = p.choices[i]
	return nil
}

func (*providerFlag) String() string { return "" }

func (p *providerFlag) Type() string { return strings.ToLower(strings.Join(p.choices, "|")) }

// choose returns the provider that was named, or else the only one that has credentials.
func (p *providerFlag) choose(env environment) (string, error) {
	hasKnot, hasFinrock := env.hasSecret(envKnotToken), env.hasSecret(envFinrockAPIKey)
	switch {
	case p.name != "":
		return p.name, nil
	case hasKnot && hasFinrock:
		return "", exitf(exitUsage, "pass --provider %s, as both Knot and Finrock have credentials", p.Type())
	case hasKnot:
		return providers.Knot, nil
	case hasFinrock:
		return providers.Finrock, nil
	}
	return "", exitf(exitUsage, "pass --provider %s, or set its credentials: neither %s nor %s is set", p.Type(), envKnotToken, envFinrockAPIKey)
}

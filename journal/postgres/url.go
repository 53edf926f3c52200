package postgres

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// connectTimeout applies where the URL sets no connect_timeout.
const connectTimeout = 10 * time.Second

var (
	// blankURL is what a template leaves when its variables are unset.
	blankURL = regexp.MustCompile(`^(postgres(ql)?://[:@/?]*)?$`)
	// strayAt finds an '@' that is not plainly the end of the user and password.
	strayAt = regexp.MustCompile(`(?s)^postgres(ql)?://.*[@/?].*@`)
	// swallowed finds a password, or a URL that may hold one, inside another setting.
	swallowed   = regexp.MustCompile(`(?i)password\s*=|://`)
	settingName = regexp.MustCompile(`^[\w.]+$`)
)

// parseURL is [pgxpool.ParseConfig] with errors that quote nothing of url. It
// also refuses the slips that put a password where errors would show it.
func parseURL(url string) (*pgxpool.Config, error) {
	url = strings.TrimSpace(url)
	if blankURL.MatchString(url) {
		return nil, errors.New("the URL is empty: want postgres://user:password@host:port/database")
	}
	if strayAt.MatchString(url) {
		return nil, errors.New("the URL is ambiguous: within a password or any other value, write @ as %40, / as %2F and ? as %3F")
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("the URL cannot be used: %s", reason(err))
	}

	c := config.ConnConfig
	shown := []string{c.Host, c.User, c.Database}
	for _, fallback := range c.Fallbacks {
		shown = append(shown, fallback.Host)
	}
	for name, value := range c.RuntimeParams {
		if !settingName.MatchString(name) {
			return nil, errors.New("the URL cannot be used: want postgres://user:password@host:port/database, or keyword=value pairs")
		}
		shown = append(shown, value)
	}
	if swallowed.MatchString(strings.Join(shown, "\x00")) {
		return nil, errors.New("the URL is ambiguous: one setting runs into the next; look for an empty value or a wrong separator")
	}
	if c.ConnectTimeout == 0 {
		c.ConnectTimeout = connectTimeout
	}
	return config, nil
}

// reason keeps pgx's own words from a parse error. The rest quotes the input,
// in which pgx masks only the passwords that it recognises.
func reason(err error) string {
	parse, ok := errors.AsType[*pgconn.ParseConfigError](err)
	if !ok {
		return "it does not parse"
	}
	bare := *parse
	bare.ConnString = ""
	words := strings.TrimPrefix(bare.Error(), "cannot parse ``: ")
	if end := strings.IndexAny(words, `:("`); end >= 0 {
		words = strings.TrimSpace(words[:end])
	}
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		words += ": " + file.Err.Error()
	}
	return words
}

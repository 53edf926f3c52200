package main

import (
	"bufio"
	"context"
	"fmt"
	"os/user"
	"strings"

	"github.com/payonce/payonce/internal/text"
)

// operatorName returns the name given with --by, or else that of the user.
func operatorName(by string) (string, error) {
	if text.Trim(by) != "" {
		return by, nil
	}
	me, err := user.Current()
	if err != nil {
		return "", exitf(exitUsage, "pass --by, as your user has no name: %w", err)
	}
	return me.Username, nil
}

// ask states an effect, and asks a question. Only a yes typed at a terminal counts.
func (a *app) ask(ctx context.Context, effect, question string) error {
	fmt.Fprintf(a.stderr, "\n%s\n", escape(effect))
	if !a.stdinIsTerminal {
		return exitf(exitRefused, "nothing was changed: there is no terminal to ask at, and --yes was not passed")
	}

	fmt.Fprintf(a.stderr, "%s [y/N] ", escape(question))
	answer := make(chan string, 1)
	go func() { // A read of stdin cannot be cancelled.
		line, err := bufio.NewReader(a.stdin).ReadString('\n')
		if err != nil {
			line = ""
		}
		answer <- line
	}()
	var line string
	select {
	case line = <-answer:
	case <-ctx.Done():
	}
	switch strings.ToLower(text.Trim(line)) {
	case "y", "yes":
		return nil
	}
	if line == "" { // Nobody pressed Enter, so the prompt's line is still open.
		fmt.Fprintln(a.stderr)
	}
	return exitf(exitRefused, "nothing was changed")
}

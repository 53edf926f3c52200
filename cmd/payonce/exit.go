package main

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce"
)

type exitCode int

// Scripts depend on these codes, so they never change.
const (
	exitOK          exitCode = 0
	exitFailed      exitCode = 1
	exitUsage       exitCode = 2
	exitNotFound    exitCode = 3
	exitRefused     exitCode = 4
	exitUnsettled   exitCode = 5
	exitDifference  exitCode = 6
	exitInterrupted exitCode = 130
	exitClosedPipe  exitCode = 141
)

const exitHelp = `Exit codes:
  0    done
  1    the journal, a provider or the node failed
  2    a bad flag, argument or variable
  3    the journal has no such record
  4    refused: the file has a problem, the evidence is against it, you did
       not confirm, or the record is another wallet's
  5    not finished: pay left some rows, check left or skipped a record, cancel
       cannot tell yet, reconcile could not verify an account, or the period
       of list or reconcile has unsettled records
  6    reconcile found a difference between the journal and the chain
  130  interrupted
  141  stdout was closed early`

// An exitError ends the command with its code.
type exitError struct {
	code exitCode
	error
}

func (e *exitError) Unwrap() error { return e.error }

func exitf(code exitCode, format string, args ...any) error {
	return &exitError{code, fmt.Errorf(format, args...)}
}

func codeOf(err error) exitCode {
	if e, ok := errors.AsType[*exitError](err); ok {
		return e.code
	}
	switch {
	case errors.Is(err, payonce.ErrNotFound):
		return exitNotFound
	case errors.Is(err, payonce.ErrConflict), errors.Is(err, payonce.ErrBlocked):
		return exitRefused
	case errors.Is(err, payonce.ErrInvalid):
		return exitUsage
	}
	return exitFailed
}

// withExitCode gives every error of a subcommand an exit code. An error without one is cobra's, about usage.
func withExitCode(run func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := run(cmd, args); err != nil {
			return &exitError{codeOf(err), err}
		}
		return nil
	}
}

// exit prints the error with which cmd ended, if any, and returns the exit code.
func (a *app) exit(ctx context.Context, cmd *cobra.Command, err error) exitCode {
	switch e, hasCode := errors.AsType[*exitError](err); {
	case err == nil:
		return exitOK
	case ctx.Err() != nil:
		a.warn("interrupted")
		return exitInterrupted
	case !hasCode:
		a.warn(hidePassword(err.Error()))
		fmt.Fprintf(a.stderr, "See '%s --help'.\n", cmd.CommandPath())
		return exitUsage
	default:
		if e.code != exitClosedPipe {
			a.warn(err.Error())
		}
		return e.code
	}
}

// outputError explains a failed write to stdout. A closed pipe is not a failure there, as after "| head".
func outputError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.EPIPE):
		return &exitError{exitClosedPipe, err}
	}
	return fmt.Errorf("writing the result: %w", err)
}

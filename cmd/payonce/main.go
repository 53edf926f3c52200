// Payonce pays a spreadsheet of payouts, looks up and settles the records of a payonce
// journal, and serves a sandbox to try them on. Only "payonce pay" sends money.
//
// See "payonce --help", and docs/command.md in the repository.
package main

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)   // A second Ctrl-C ends the process at once.
	signal.Ignore(syscall.SIGPIPE) // A closed pipe is then an error, so leases are still released.
	a := &app{
		env: os.Getenv, stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr,
		stdinIsTerminal:  term.IsTerminal(int(os.Stdin.Fd())),
		stderrIsTerminal: term.IsTerminal(int(os.Stderr.Fd())),
	}
	os.Exit(int(a.run(ctx, os.Args[1:])))
}

// An app is one run of the command: its environment, its streams, and the flags that all subcommands share.
type app struct {
	env    environment
	stdin  io.Reader
	stdout io.WriteCloser
	stderr io.Writer

	stdinIsTerminal, stderrIsTerminal bool

	transport http.RoundTripper // Nil means the network. Tests set it.

	json bool
}

func (a *app) run(ctx context.Context, args []string) exitCode {
	root := &cobra.Command{
		Use:   "payonce",
		Short: "Pay a spreadsheet, and look up and settle the records of a payonce journal",
		Long: `Pay a spreadsheet, and look up and settle the records of a payonce journal.
Only pay sends money.

Results go to stdout, and everything else to stderr.

` + exitHelp,
		Example: `  export PAYONCE_JOURNAL=/var/lib/payouts/journal.db
  payonce pay may.csv --batch may-2027  # pay each row once
  payonce show payout-8472              # was it paid?
  payonce list                          # what is unsettled?
  payonce check --all                   # settle records from evidence
  payonce reconcile --since 2d          # does the journal agree with the chain?`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON, one object a line")
	root.AddCommand(
		a.initCommand(), a.payCommand(), a.listCommand(), a.showCommand(), a.checkCommand(), a.resolveCommand(),
		a.cancelCommand(), a.importCommand(), a.closeCommand(), a.reconcileCommand(), a.sandboxCommand(),
	)
	root.SetArgs(args)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)

	cmd, err := root.ExecuteContextC(ctx)
	return a.exit(ctx, cmd, err)
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

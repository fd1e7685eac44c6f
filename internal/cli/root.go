// Package cli is croft's commands, one to a file. Results go to standard
// output and everything else to standard error.
package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/server"
)

const (
	exitFailure = 1
	exitRefused = 2
)

// exitStatus ends a command that has already said all there is to say.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// Main runs a command line and returns its exit status.
func Main(args []string) int {
	a := newApp()
	root := a.root()
	if root.SetArgs(args); completing(args) {
		a.complete(root)
	} else if len(args) > 0 && args[0] == "completion" {
		refuseOtherShells(root)
	}
	err := root.ExecuteContext(context.Background())
	if flushErr := a.out.Flush(); err == nil && flushErr != nil {
		err = fmt.Errorf("writing the result: %w", flushErr)
	}
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	a.complain(err)
	// Before a command has begun, only its arguments can be wrong.
	if refuse.Is(err) || !a.begun {
		return exitRefused
	}
	return exitFailure
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "croft",
		Short: "Run GPU jobs, and never lose one",
		Long: `Run GPU jobs, and never lose one.

State is kept in CROFT_HOME, where the server starts by itself. For a server on a network, set
CROFT_SERVER=https://HOST:PORT and CROFT_TOKEN, and CROFT_CA_FILE if its certificate is self-signed.`,
		Example: `  croft run --gpu 1 -- python train.py
  croft submit --gpu-mem 9GB --each lr=1e-4,3e-4 -- python train.py --lr {{lr}}
  croft status`,
		Version:          server.Version(),
		SilenceErrors:    true,
		SilenceUsage:     true,
		PersistentPreRun: func(*cobra.Command, []string) { a.begun = true },
	}
	makeParent(root)
	root.SetFlagErrorFunc(explainFlag)
	cobra.EnableCommandSorting = false
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Jobs:", a.run(), a.submit(), a.shell(), a.ls(), a.show(), a.compareJobs(), a.logs(), a.why(), a.wait(), a.cancel(), a.retry(), a.outputs(), a.rm(), a.secret(), a.check(), a.export())
	group("Prices:", a.plan(), a.offers(), a.cost(), a.report())
	group("The farm:", a.status(), a.ui(), a.farm(), a.config(), a.doctor(), a.serve(), a.token(), a.shutdown(), a.backup(), a.restore(), a.version())
	group("Placement:", a.place(), a.simulate(), a.rebalance())
	return root
}

// makeParent has a command that only holds others show its help, and refuse a name that it lacks.
func makeParent(cmd *cobra.Command) {
	// Flags meant for a misspelt command must not hide the misspelling.
	cmd.Flags().SetInterspersed(false)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		var names []string
		for _, child := range cmd.Commands() {
			if child.IsAvailableCommand() {
				names = append(names, child.Name())
			}
		}
		return refuse.Errorf("there is no command %q%s", args[0], refuse.Hint(args[0], names))
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
}

func explainFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return refuse.Wrap(err)
	}
	name := unknown.GetSpecifiedName()
	takesCommand := cmd.Flags().Lookup("each") != nil
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	if shorthands := unknown.GetSpecifiedShortnames(); shorthands != "" {
		name = shorthands
	}
	switch near := refuse.Nearest(name, names); {
	case takesCommand && cmd.Flags().NArg() > 1:
	case near != "":
		return refuse.Errorf("%w; did you mean --%s?", err, near)
	}
	if takesCommand && cmd.Flags().NArg() > 0 {
		return refuse.Errorf("%w; if it is your program's, put -- before the program", err)
	}
	return refuse.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}

// needs checks the number of a command's arguments, where most is -1 for no limit.
func needs(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		usage := strings.TrimSuffix(cmd.UseLine(), " [flags]")
		switch {
		case len(args) < least:
			return refuse.Errorf("an argument is missing; the usage is `%s`", usage)
		case most >= 0 && len(args) > most:
			return refuse.Errorf("%q is one argument too many; the usage is `%s`", args[most], usage)
		}
		for _, arg := range args {
			if arg == "" {
				return refuse.Errorf("an argument is empty; the usage is `%s`", usage)
			}
		}
		return nil
	}
}

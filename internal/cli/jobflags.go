package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/format/jobfile"
	"github.com/croft/croft/internal/format/yamldoc"
)

// jobFlags collects the flags that describe a job. They are read after parsing,
// so that an error is the option's own and never repeats a variable's value.
type jobFlags struct{ given [][2]string }

type jobFlag struct {
	jobfile.Option
	flags *jobFlags
}

func (f jobFlag) String() string { return "" }
func (f jobFlag) Type() string   { return f.Arg }

func (f jobFlag) Set(value string) error {
	f.flags.given = append(f.flags.given, [2]string{f.Name, value})
	return nil
}

func addJobFlags(cmd *cobra.Command, retryOnly bool) *jobFlags {
	flags := &jobFlags{}
	cmd.Flags().SortFlags = false
	for _, option := range jobfile.Options() {
		if option.Retry || !retryOnly {
			cmd.Flags().Var(jobFlag{option, flags}, option.Name, option.Usage)
		}
	}
	return flags
}

func (f *jobFlags) draft() (*jobfile.Draft, error) {
	draft := &jobfile.Draft{}
	for _, flag := range f.given {
		if err := draft.Set(flag[0], flag[1]); err != nil {
			return nil, err
		}
	}
	return draft, nil
}

// compile makes a job of the flags and of the arguments: a file, a command after --, or both.
func (a *app) compile(cmd *cobra.Command, flags *jobFlags, args []string) (job.Spec, error) {
	draft, err := flags.draft()
	if err != nil {
		return job.Spec{}, err
	}
	files := args
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		files = args[:dash]
		draft.SetCommand(args[dash:])
	}
	switch {
	case len(args) == 0:
		return job.Spec{}, refuse.Errorf("there is nothing to run; give a job file, or a command as in `%s -- python train.py`", cmd.CommandPath())
	case len(files) > 1:
		return job.Spec{}, refuse.Errorf("a command goes after --, as in `%s -- %s`", cmd.CommandPath(), job.Quote(files))
	case len(files) == 1:
		fromFile, err := readJobFile(files[0])
		if _, notProgram := exec.LookPath(files[0]); err != nil && notProgram == nil {
			err = refuse.Errorf("%s is not a job file; to run it, write `%s -- %s`", files[0], cmd.CommandPath(), job.Quote(files))
		}
		if err != nil {
			return job.Spec{}, err
		}
		fromFile.Override(draft)
		draft = fromFile
	}
	ctx, err := submitterContext()
	if err != nil {
		return job.Spec{}, err
	}
	spec, warnings, err := draft.Compile(ctx)
	a.warn(warnings)
	return spec, err
}

func readJobFile(path string) (*jobfile.Draft, error) {
	data, err := yamldoc.ReadFile(path)
	if err != nil {
		return nil, refuse.Wrap(err)
	}
	return jobfile.Read(path, data)
}

func submitterContext() (job.Context, error) {
	dir, err := os.Getwd()
	if errors.Is(err, fs.ErrNotExist) {
		return job.Context{}, refuse.Errorf("the current folder has been removed, so no task could run in it")
	} else if err != nil {
		return job.Context{}, fmt.Errorf("finding the current folder: %w", err)
	}
	ctx := job.Context{Dir: job.Text(dir), Umask: syscall.Umask(0o077)}
	syscall.Umask(ctx.Umask)
	for _, entry := range os.Environ() {
		ctx.Inherited = append(ctx.Inherited, job.Text(entry))
	}
	return ctx, nil
}

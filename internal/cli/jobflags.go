package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/format/jobfile"
)

// jobFlags collects the flags that describe a job. They are read after parsing,
// so that an error is the option's own and never repeats a variable's value.
type jobFlags struct {
	given [][2]string
	// environments and pathRules are OpenJD's, and have no key in a job file.
	environments []string
	pathRules    string
	// optional is set for a command that needs nothing to run.
	optional bool
	// adjust, if set, changes the job before a project's limits apply to it.
	adjust func(*job.Spec, *jobfile.Draft)
}

type jobFlag struct {
	jobfile.Option
	flags *jobFlags
}

func (f jobFlag) String() string { return "" }
func (f jobFlag) Type() string   { return cmp.Or(f.Arg, "bool") }

func (f jobFlag) Set(value string) error {
	f.flags.given = append(f.flags.given, [2]string{f.Name, value})
	return nil
}

func addJobFlags(cmd *cobra.Command, retryOnly bool) *jobFlags {
	flags := &jobFlags{}
	cmd.Flags().SortFlags = false
	for _, option := range jobfile.Options() {
		if !option.Retry && retryOnly {
			continue
		}
		if flag := cmd.Flags().VarPF(jobFlag{option, flags}, option.Name, option.Short, option.Usage); option.Arg == "" {
			flag.NoOptDefVal = "true"
		}
	}
	if !retryOnly {
		cmd.Flags().StringArrayVar(&flags.environments, "environment", nil, "enter the OpenJD environment template in this `FILE` first")
		cmd.Flags().StringVar(&flags.pathRules, "path-mapping-rules", "", "OpenJD path mapping `RULES`, as file://FILE or JSON")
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

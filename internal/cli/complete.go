package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
)

const (
	// completionTime keeps a server that does not answer from freezing a prompt.
	completionTime = 2 * time.Second
	completedJobs  = 50
)

// completing reports whether a shell is asking what could come next.
func completing(args []string) bool {
	return len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd)
}

// refuseOtherShells keeps `croft completion` from printing its help, which would be taken for a script.
func refuseOtherShells(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	if cmd, _, err := root.Find([]string{"completion"}); err == nil {
		makeParent(cmd)
	}
}

// complete teaches a command and those under it the names of jobs, queues, fleets and secrets.
func (a *app) complete(cmd *cobra.Command) {
	_, operands, _ := strings.Cut(cmd.Use, " ")
	switch {
	case cmd.Name() == "cancel" || cmd.Name() == "why":
		cmd.ValidArgsFunction = offering(a.jobNames(job.Queued, job.Running))
	case cmd.HasParent() && cmd.Parent().Name() == "secret":
		cmd.ValidArgsFunction = offering(a.secretNames)
	case cmd.Name() == "retry":
		cmd.ValidArgsFunction = offering(a.jobNames(job.Failed, job.Cancelled))
	case strings.HasPrefix(operands, "JOB") || cmd.Name() == "compare":
		cmd.ValidArgsFunction = offering(a.jobNames())
	case strings.Contains(operands, "FLEET"):
		cmd.ValidArgsFunction = offering(a.fleetNames)
	}
	for flag, names := range map[string]namer{"after": a.jobNames(), "like": a.jobNames(), "queue": a.queueNames, "fleet": a.fleetNames, "secret": a.secretNames} {
		_ = cmd.RegisterFlagCompletionFunc(flag, offering(names)) // most commands lack the flag
	}
	for _, child := range cmd.Commands() {
		a.complete(child)
	}
}

// namer lists names, each of which may be followed by a tab and a description.
type namer func(context.Context) ([]cobra.Completion, error)

func offering(names namer) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, begun string) ([]cobra.Completion, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTime)
		defer cancel()
		all, _ := names(ctx) // a prompt is no place for an error
		return slices.DeleteFunc(all, func(name string) bool { return !strings.HasPrefix(name, begun) }), cobra.ShellCompDirectiveNoFileComp
	}
}

// plainWord reports whether every shell takes a word as it is. Their completion scripts evaluate what they are given.
func plainWord(word string) bool {
	return word != "" && strings.Trim(strings.ToLower(word), "abcdefghijklmnopqrstuvwxyz0123456789._-") == ""
}

func (a *app) jobNames(states ...job.State) namer {
	return func(ctx context.Context) (names []cobra.Completion, err error) {
		list, err := a.client.Recent(ctx, states, completedJobs)
		for _, j := range list.Jobs {
			names = append(names, completionsOf(j)...)
		}
		slices.Sort(names)
		return slices.Compact(names), err
	}
}

func completionsOf(j api.Job) []cobra.Completion {
	switch {
	case !plainWord(j.ID) || !plainWord(string(j.State)):
		return nil
	case plainWord(j.Name):
		return []cobra.Completion{j.Name, cobra.CompletionWithDesc(j.ID, j.Name+", "+string(j.State))}
	}
	return []cobra.Completion{cobra.CompletionWithDesc(j.ID, string(j.State))}
}

func (a *app) queueNames(ctx context.Context) (names []cobra.Completion, err error) {
	f, err := a.client.Farm(ctx)
	for _, queue := range f.Queues {
		if plainWord(queue.Name) {
			names = append(names, queue.Name)
		}
	}
	return names, err
}

func (a *app) fleetNames(ctx context.Context) (names []cobra.Completion, err error) {
	f, err := a.client.Farm(ctx)
	for _, fleet := range f.Fleets {
		if plainWord(fleet.Name) {
			names = append(names, fleet.Name)
		}
	}
	return names, err
}

func (a *app) secretNames(ctx context.Context) (names []cobra.Completion, err error) {
	secrets, err := a.client.Secrets(ctx)
	for _, s := range secrets {
		if plainWord(s.Name) {
			names = append(names, s.Name)
		}
	}
	return names, err
}

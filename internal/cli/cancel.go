package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/refuse"
)

// stopPatience is how long cancel waits to see tasks stop. Most do at once.
const stopPatience = 2 * time.Second

func (a *app) cancel() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel JOB...",
		Short: "Stop jobs, or some tasks of one",
		Long:  "Stop jobs, or some tasks of one. A running task gets its signal, then its grace period, and is then killed.",
		Args:  needs(1, -1),
	}
	var ask api.Cancel
	cmd.Flags().IntSliceVar(&ask.Tasks, "task", nil, "only the tasks `N,M`, numbered from 0 as in croft show")
	cmd.Flags().BoolVar(&ask.Kill, "kill", false, "kill at once, with no grace period")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("task") && (len(args) > 1 || len(ask.Tasks) == 0) {
			return refuse.Errorf("--task takes task numbers, and goes with one job")
		}
		jobs, err := a.resolveAll(cmd.Context(), args)
		if err != nil {
			return err
		}
		// Newest first, so that a job is cancelled before one that it comes after can fail it.
		for _, j := range newestFirst(jobs) {
			if _, err := a.client.Cancel(cmd.Context(), j.ID, ask); err != nil {
				return err
			}
		}
		patient, stop := context.WithTimeout(cmd.Context(), stopPatience)
		defer stop()
		for i, before := range jobs {
			stopped, err := a.awaitStop(patient, before, ask.Tasks)
			if err != nil {
				return err
			}
			if jobs[i], err = a.client.Job(cmd.Context(), before.ID); err != nil {
				return err
			}
			a.reportCancel(before, jobs[i], stopped)
		}
		return printEach(a, args, jobs)
	}
	return a.reports(cmd)
}

// ignore is a receiver for a stream that matters only for its end.
type ignore struct{}

func (ignore) Output(api.Output) error { return nil }
func (ignore) Progress(api.Job) error  { return nil }
func (ignore) Idle() error             { return nil }

// awaitStop reports whether the tasks, or with none the job, stopped before ctx ended.
func (a *app) awaitStop(ctx context.Context, j api.Job, tasks []int) (bool, error) {
	asks := []api.Stream{{Follow: true, Quiet: true}}
	if len(tasks) > 0 {
		asks = nil
	}
	for _, task := range tasks {
		asks = append(asks, api.Stream{Follow: true, Quiet: true, Task: &task})
	}
	for _, ask := range asks {
		if _, err := a.client.Stream(ctx, j.ID, ask, ignore{}); errors.Is(err, context.DeadlineExceeded) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	return true, nil
}

func (a *app) reportCancel(before, after api.Job, stopped bool) {
	switch {
	case before.State.Final():
		a.notef("%s was already over: %s", title(after), after.State)
	case !stopped && !after.State.Final():
		a.notef("%s has been told to stop, and is in its grace period; --kill ends that", title(after))
	case after.Tasks.Total > 1:
		a.notef("%s: %s", title(after), countsText(after.Tasks))
	default:
		a.notef("%s %s", title(after), after.State)
	}
}

func newestFirst(jobs []api.Job) []api.Job {
	return slices.SortedFunc(slices.Values(jobs), func(a, b api.Job) int { return b.SubmittedAt.Compare(a.SubmittedAt) })
}

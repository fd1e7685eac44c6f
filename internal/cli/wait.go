package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

func (a *app) wait() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait JOB...",
		Short: "Wait for jobs to end",
		Long:  "Wait for jobs to end. For one job of one task, the exit status is the task's own.\nA job that was sent from here to a server on a network has its outputs brought back.",
		Args:  needs(1, -1),
	}
	timeout := cmd.Flags().String("timeout", "", "give up after this `DURATION`, leaving the jobs as they are")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, cancel, err := withTimeout(cmd.Context(), *timeout)
		if err != nil {
			return err
		}
		defer cancel()
		jobs, err := a.resolveAll(cmd.Context(), args)
		if err != nil {
			return err
		}
		var status, undelivered error
		for i, j := range jobs {
			jobs[i], err = a.awaitEnd(ctx, j)
			if errors.Is(err, context.DeadlineExceeded) {
				return fmt.Errorf("%s is not over after %s", title(j), *timeout)
			} else if err != nil {
				return err
			}
			if a.conclude(cmd.Context(), jobs[i]); jobs[i].State != job.Succeeded {
				status = exitStatus(exitFailure)
			}
			if j.Redacted {
				continue
			}
			if err := a.printStatistics(ctx, jobs[i]); err != nil {
				return err
			}
			if sentFromHere(j) != nil { // on this machine it would have written in place
				undelivered = errors.Join(undelivered, a.bringBack(cmd.Context(), j))
			}
		}
		if len(jobs) == 1 {
			status = statusOf(jobs[0])
		}
		if err := printEach(a, args, jobs); err != nil {
			return err
		}
		if undelivered != nil {
			a.complain(undelivered)
			return cmp.Or(status, error(exitStatus(exitFailure)))
		}
		return status
	}
	return a.reports(cmd)
}

// awaitEnd follows a job to its end, or polls one that the caller may not follow.
func (a *app) awaitEnd(ctx context.Context, j api.Job) (_ api.Job, err error) {
	if !j.Redacted && !j.State.Final() {
		return a.newWatcher(nil).follow(ctx, j, api.Stream{})
	}
	for pause := 50 * time.Millisecond; err == nil && !j.State.Final(); pause = min(2*pause, 2*time.Second) {
		select {
		case <-time.After(pause):
			j, err = a.client.Job(ctx, j.ID)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return j, err
}

func withTimeout(ctx context.Context, flag string) (context.Context, context.CancelFunc, error) {
	if flag == "" {
		return ctx, func() {}, nil
	}
	limit, err := unit.ParseDuration(flag)
	if err != nil {
		return nil, nil, refuse.Errorf("--timeout: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, limit.Std())
	return ctx, cancel, nil
}

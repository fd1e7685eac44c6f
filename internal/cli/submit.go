package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/jobfile"
)

func (a *app) submit() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "submit [flags] (FILE | BUNDLE | -- COMMAND...)",
		Short: "Queue a job and print its id",
		Example: `  croft submit --gpu 1 --time 2h -- python train.py
  croft submit --after train --each seed=1..5 -- python eval.py --seed {{seed}}
  croft submit job.yaml
  croft submit -p Frames=1-100 render_bundle/`,
	}
	return a.takesJob(cmd, nil, func(_ context.Context, _ *job.Spec, j api.Job) error {
		if a.asJSON {
			return printJSON(a, j)
		}
		a.printf("%s\n", j.ID)
		if j.State == job.Failed {
			a.notef("%s failed at once: %s", title(j), j.Message)
		}
		return nil
	})
}

// takesJob makes a command read a job, and submit it unless this is a dry run.
// before, which may be nil, is called just before each submission, and what it returns is called if another must follow.
func (a *app) takesJob(cmd *cobra.Command, before func() (undo func()), after func(context.Context, *job.Spec, api.Job) error) *cobra.Command {
	flags := addJobFlags(cmd, false)
	dryRun := cmd.Flags().Bool("dry-run", false, "check the job and show its tasks, without queueing it")
	c := consent{detached: before == nil}
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "answer yes to the questions that come before renting")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		compiled, err := a.compile(cmd, flags, args)
		if err == nil && !compiled.Spec.Rent.By.IsZero() && !compiled.Spec.Timed() {
			a.warn([]string{"--by cannot tell which way ends in time, since the job's duration is unknown; add --time, --fit or --like"})
		}
		switch {
		case err != nil:
			return err
		case *dryRun:
			return a.dryRun(ctx, compiled, consent{yes: true, detached: c.detached})
		}
		j, err := a.send(ctx, &compiled, c, before)
		if err != nil {
			return err
		}
		return after(ctx, &compiled.Spec, j)
	}
	return a.reports(cmd)
}

// send freezes what must travel with a job, and submits it.
func (a *app) send(ctx context.Context, compiled *jobfile.Job, c consent, before func() (undo func())) (j api.Job, err error) {
	if err := a.leave(compiled); err != nil {
		return j, err
	}
	if !compiled.Transfer.Empty() { // a job that would be refused is not worth a long transfer
		if _, err = a.client.Submit(ctx, compiled.Spec, true); err != nil && !mustTravel(compiled, err) {
			return j, err
		}
	}
	for {
		if compiled.Spec.Portable { // which it becomes at most once
			if err := a.beforeRenting(ctx, compiled, c); err != nil {
				return j, err
			}
		}
		var at attached
		if !compiled.Transfer.Empty() {
			if at, err = a.attach(ctx, &compiled.Spec, compiled.Transfer, false); err != nil {
				return j, err
			}
			compiled.Spec.Rent.Upload = unit.Bytes(at.Bytes)
		}
		undo := func() {}
		if before != nil {
			undo = before()
		}
		j, err = a.client.Submit(ctx, compiled.Spec, false)
		again := mustTravel(compiled, err)
		if again || refuse.Is(err) { // after any other failure, the job may exist
			at.undo(ctx)
		}
		if !again {
			return j, err
		}
		undo()
	}
}

// mustTravel reports whether the server has asked for a job to be portable, and then marks it so.
func mustTravel(compiled *jobfile.Job, err error) bool {
	if compiled.Spec.Portable || !errors.Is(err, api.ErrNotPortable) {
		return false
	}
	makePortable(compiled)
	return true
}

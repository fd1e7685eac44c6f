package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
)

func (a *app) run() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] (FILE | BUNDLE | -- COMMAND...)",
		Short: "Run a job, stream its output and wait for it",
		Long: `Run a job, stream its output and wait for it.

Ctrl-C cancels the job, and a second Ctrl-C kills it without its grace period.
If the terminal closes, the job carries on.`,
		Example: `  croft run --gpu 1 -- python train.py
  croft run --gpu-mem 9GB --each lr=1e-4,3e-4 -- python train.py --lr {{lr}}
  croft run --snapshot --conda "python=3.12 numpy" --output results -- python fit.py
  croft run --profile docker --label gpu --repeat 10 -- ./bench
  croft run job.yaml`,
	}
	var prefix prefixFlag
	// An interrupt during submission waits here, until there is a job to cancel.
	interrupts := make(chan os.Signal, 2)
	listen := func() (undo func()) {
		signal.Notify(interrupts, syscall.SIGINT, syscall.SIGTERM)
		// A broken pipe is to be an error. Ignoring the signal would pass that on to a server started here.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		return func() { signal.Stop(interrupts) }
	}
	a.takesJob(cmd, listen, func(ctx context.Context, spec *job.Spec, j api.Job) (err error) {
		printer := a.newPrinter(api.SettingsOf(spec), j.Tasks.Total > 1, prefix.wanted(a))
		if printer.errors = os.Stderr; a.asJSON {
			printer.results = os.Stderr
		}
		watcher, asked := a.newWatcher(printer), make(chan struct{})
		go a.cancelOn(ctx, interrupts, j, spec.Steps[0].Stop, watcher, asked)
		if j, err = watcher.follow(ctx, j, api.Stream{}); err != nil {
			return abandon(j, err, asked)
		}
		signal.Stop(interrupts) // there is no job left to cancel, and Ctrl-C may end a long transfer
		undelivered := a.bringBack(ctx, j)
		if a.asJSON {
			if err := printJSON(a, j); err != nil {
				return err
			}
		}
		a.conclude(ctx, j)
		if err = errors.Join(undelivered, a.printStatistics(ctx, j)); err == nil {
			return statusOf(j)
		}
		a.complain(err)
		return cmp.Or(statusOf(j), error(exitStatus(exitFailure)))
	})
	prefix.addTo(cmd)
	return cmd
}

// cancelOn cancels at the first interrupt, kills at the second, and leaves the third to end this command.
// It closes asked once the first has reached the server.
func (a *app) cancelOn(ctx context.Context, interrupts chan os.Signal, j api.Job, stop job.Stop, w *watcher, asked chan struct{}) {
	for _, kill := range []bool{false, true} {
		<-interrupts
		message := fmt.Sprintf("cancelling %s, which has %s to stop; Ctrl-C again kills it", title(j), stop.Grace)
		if kill {
			signal.Stop(interrupts)
			message = "killing " + title(j)
		}
		go func() { // the server may be down, and the reader of the output may have stopped reading
			if _, err := a.client.Cancel(ctx, j.ID, api.Cancel{Kill: kill}); err != nil {
				message = "could not cancel: " + err.Error()
			}
			if !kill {
				close(asked)
			}
			w.note(message)
		}()
	}
}

// abandon ends a run that can no longer follow its job. If a pipe broke because
// Ctrl-C ended its reader, the same Ctrl-C is still cancelling the job.
func abandon(j api.Job, cause error, asked chan struct{}) error {
	select {
	case <-asked:
		return exitStatus(exitFailure)
	case <-time.After(time.Second):
		return fmt.Errorf("%w; the job carries on, and `croft cancel %s` stops it", cause, j.ID)
	}
}

// conclude says how a job ended, unless it is a lone task that succeeded.
func (a *app) conclude(ctx context.Context, j api.Job) {
	took := ""
	if j.StartedAt != nil {
		took = " after " + span(*j.StartedAt, j.EndedAt)
	}
	switch {
	case j.Tasks.Total > 1:
		a.notef("%s %s%s: %s", title(j), j.State, took, countsText(j.Tasks))
		if j.State == job.Failed {
			a.notef("first failure: %s", causeText(j.Outcome))
			a.notef("`croft show %s` lists the tasks, and `%s` reruns those that failed", j.ID, a.retryHint(ctx, j))
		}
	case j.State == job.Failed:
		a.notef("%s failed%s: %s", title(j), took, causeText(j.Outcome))
		if hint := a.retryHint(ctx, j); hint != "" && hint != "croft retry "+j.ID {
			a.notef("for more room: %s", hint)
		}
	case j.State == job.Cancelled:
		a.notef("%s was cancelled%s", title(j), took)
	}
}

// statusOf is a lone task's own exit status. A failure is never 0, whatever the task chose to exit with.
func statusOf(j api.Job) error {
	switch {
	case j.State == job.Succeeded:
		return nil
	case j.Tasks.Total == 1 && j.ExitCode != nil && *j.ExitCode != 0:
		return exitStatus(*j.ExitCode)
	}
	return exitStatus(exitFailure)
}

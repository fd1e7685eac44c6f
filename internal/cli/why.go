package cli

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/schedule"
	"github.com/croft/croft/internal/core/unit"
)

func (a *app) why() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "why JOB",
		Short: "Say why a job is waiting, or why it failed",
		Args:  needs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			j, err := a.client.Job(cmd.Context(), args[0])
			switch {
			case err != nil:
				return err
			case a.asJSON:
				return printJSON(a, j)
			}
			a.printHeading(j)
			a.printWaits(j)
			switch {
			case j.State == job.Failed:
				if j.Tasks.Total == 1 || j.Tasks.Failed == 0 || j.Redacted {
					a.printf("  %s\n", printable(causeText(j.Outcome)))
				}
				for _, step := range j.Steps {
					if step.State == job.Failed {
						a.printf("  step %s: %s\n", printable(step.Name), countsText(step.Tasks))
					}
				}
			case len(j.Waiting)+len(j.Unknown) == 0:
				a.printf("  none of its tasks is waiting\n")
			}
			if j.Tasks.Total > 1 && j.Tasks.Failed > 0 && !j.Redacted {
				return a.printFailedTasks(cmd.Context(), j)
			}
			return nil
		},
	})
}

func (a *app) printFailedTasks(ctx context.Context, j api.Job) error {
	const most = 3
	failed, err := a.client.Tasks(ctx, j.ID, []job.State{job.Failed}, 0, most)
	for _, task := range failed.Tasks {
		a.printf("  task %d failed: %s\n", task.Task, printable(causeText(task.Outcome)))
	}
	if failed.More {
		a.printf("  `croft show %s` lists the rest\n", j.ID)
	}
	return err
}

func (a *app) printHeading(j api.Job) {
	state := stateCell(j.State)
	a.printf("%s: %s", a.screen.paint(bold, printable(title(j))), a.screen.paint(state.colour, state.text))
	if j.Tasks.Total > 1 {
		a.printf(" (%s)", countsText(j.Tasks))
	}
	a.printf("\n")
}

func (a *app) printWaits(j api.Job) {
	for _, u := range j.Unknown {
		a.printf("  %s unknown since %s: %s\n", unit.Count(u.Tasks, "task"), clock(u.Since), printable(u.Message))
		a.printf("    croft keeps asking; if it will never answer, run `croft farm drain --lost %s`\n", printable(cmp.Or(u.Worker, u.Fleet)))
	}
	for _, wait := range j.Waiting {
		tasks := unit.Count(wait.Tasks, "task")
		if len(j.Steps) > 1 && wait.Step != "" {
			tasks += " of step " + printable(wait.Step)
		}
		a.printf("  %s waiting: %s\n", tasks, printable(wait.Message))
		if wait.Kind == schedule.Resources && len(wait.HeldBy) > 0 {
			a.printf("    held by %s\n", jobsText(wait.HeldBy, j.ID))
		}
		switch {
		case wait.StartBy != nil:
			a.printf("    it has the reservation, and time limits let it start by %s (in %s)\n", clock(*wait.StartBy), roughly(time.Until(*wait.StartBy)))
		case wait.Reservation:
			a.printf("    it has the reservation; no time limit says when it will start\n")
		}
		if len(wait.SpillTo) > 0 {
			a.printf("    it may spill to fleet %s at %s (in %s)\n", strings.Join(wait.SpillTo, " or "), clock(wait.SpillAt), roughly(time.Until(wait.SpillAt)))
		}
	}
}

func jobsText(ids []string, self string) string {
	const most = 8
	var names []string
	for _, id := range ids[:min(most, len(ids))] {
		if id == self {
			names = append(names, "its own tasks")
		} else {
			names = append(names, "job "+id)
		}
	}
	if len(ids) > most {
		names = append(names, unit.Thousands(len(ids)-most)+" more")
	}
	return strings.Join(names, ", ")
}

package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
)

func (a *app) submit() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "submit [flags] (FILE | -- COMMAND...)",
		Short: "Queue a job and print its id",
		Example: `  croft submit --gpu 1 --time 2h -- python train.py
  croft submit --after train --each seed=1..5 -- python eval.py --seed {{seed}}
  croft submit job.yaml`,
	}
	return a.takesJob(cmd, func(ctx context.Context, spec job.Spec) error {
		j, err := a.client.Submit(ctx, spec, false)
		switch {
		case err != nil:
			return err
		case a.asJSON:
			return printJSON(a, j)
		}
		a.printf("%s\n", j.ID)
		if j.State == job.Failed {
			a.notef("%s failed at once: %s", title(j), j.Message)
		}
		return nil
	})
}

// takesJob makes a command read a job, and pass it on unless this is a dry run.
func (a *app) takesJob(cmd *cobra.Command, start func(context.Context, job.Spec) error) *cobra.Command {
	flags := addJobFlags(cmd, false)
	dryRun := cmd.Flags().Bool("dry-run", false, "check the job and show its tasks, without queueing it")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		spec, err := a.compile(cmd, flags, args)
		switch {
		case err != nil:
			return err
		case *dryRun:
			return a.dryRun(cmd.Context(), spec)
		}
		return start(cmd.Context(), spec)
	}
	return a.reports(cmd)
}

// preview is the result of a dry run.
type preview struct {
	Name       string        `json:"name"`
	Queue      string        `json:"queue"`
	Request    job.Request   `json:"request"`
	Tasks      job.Counts    `json:"tasks"`
	FirstTasks []previewTask `json:"first_tasks"`
}

type previewTask struct {
	Params  []job.Param `json:"params"`
	Command string      `json:"command"`
}

func (a *app) dryRun(ctx context.Context, spec job.Spec) error {
	const shown = 10
	j, err := a.client.Submit(ctx, spec, true)
	if err != nil {
		return err
	}
	p := preview{Name: j.Name, Queue: j.Queue, Request: j.Request, Tasks: j.Tasks}
	step := spec.Steps[0]
	tasks := &table{header: []string{"TASK", "PARAMETERS", "COMMAND"}, wrap: true}
	for i := range min(shown, step.Space.Len()) {
		task := previewTask{Params: step.Space.At(i), Command: step.Action.String()}
		if args := step.Action.Args(task.Params); args != nil {
			task.Command = job.Quote(args)
		}
		p.FirstTasks = append(p.FirstTasks, task)
		tasks.add(text(strconv.Itoa(i)), text(paramsText(task.Params)), text(task.Command))
	}
	if a.asJSON {
		return printJSON(a, p)
	}
	a.printf("%s: %s in queue %s, each with %s\n\n", printable(j.Name), unit.Count(j.Tasks.Total, "task"), j.Queue, requestText(j))
	if a.printTable(tasks); j.Tasks.Total > shown {
		a.printf("… and %s more\n", unit.Thousands(j.Tasks.Total-shown))
	}
	return nil
}

func requestText(j api.Job) string {
	if j.Request.Time == 0 {
		return j.Request.String()
	}
	return j.Request.String() + ", for up to " + j.Request.Time.String()
}

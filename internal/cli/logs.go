package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/refuse"
)

func (a *app) logs() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logs JOB",
		Short: "Print a job's output",
		Long:  "Print a job's output: both streams of every attempt, task by task, or with -f as it comes.",
		Args:  needs(1, 1),
	}
	var ask api.Stream
	var prefix prefixFlag
	cmd.Flags().BoolVarP(&ask.Follow, "follow", "f", false, "go on printing until the job is over")
	task := cmd.Flags().Int("task", 0, "only task `N`, numbered from 0 as in croft show")
	cmd.Flags().IntVar(&ask.Attempt, "attempt", 0, "only attempt `N`, numbered from 1")
	tail := cmd.Flags().IntP("tail", "n", 0, "only the last `N` lines")
	split := cmd.Flags().Bool("split", false, "send the tasks' standard error to standard error")
	prefix.addTo(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		switch {
		case *tail < 0 || ask.Attempt < 0:
			return refuse.Errorf("--tail and --attempt cannot be negative")
		case cmd.Flags().Changed("tail") && (a.asJSON || *split):
			return refuse.Errorf("--tail counts the lines of both streams together, so it cannot go with --json or --split")
		case cmd.Flags().Changed("task"):
			ask.Task = task
		}
		j, err := a.client.Job(ctx, args[0])
		if err != nil {
			return err
		}
		if a.asJSON {
			_, err = a.client.Stream(ctx, j.ID, ask, jsonLines{a})
			return err
		}
		printer := a.newPrinter(api.Settings{}, j.Tasks.Total > 1 && ask.Task == nil, prefix.wanted(a))
		if printer.prefix {
			if printer.settings, err = a.client.Settings(ctx, j.ID); err != nil {
				return err
			}
		}
		if *split {
			printer.errors = os.Stderr
		}
		if cmd.Flags().Changed("tail") {
			printer.tail = &lastLines{count: *tail}
			ask.Last = printer.tail.budget()
		}
		if ask.Follow {
			_, err = a.newWatcher(printer).follow(ctx, j, ask)
		} else {
			_, err = a.client.Stream(ctx, j.ID, ask, &replay{printer: printer})
		}
		return err
	}
	return a.reports(cmd)
}

// jsonLines prints an object for each piece of output.
type jsonLines struct{ *app }

func (j jsonLines) Output(out api.Output) error {
	stream := "stdout"
	if out.Stream == lease.Stderr {
		stream = "stderr"
	}
	return printJSON(j.app, struct {
		Task    int      `json:"task"`
		Attempt int      `json:"attempt"`
		Stream  string   `json:"stream"`
		Text    job.Text `json:"text"`
	}{out.Task, out.Attempt, stream, job.Text(out.Data)})
}

func (j jsonLines) Progress(api.Job) error { return nil }
func (j jsonLines) Idle() error            { return j.out.Flush() }

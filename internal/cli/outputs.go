package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/workspace"
)

func (a *app) outputs() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "outputs JOB",
		Short: "Bring back the files that a job's tasks wrote",
		Long: `Bring back the files that a job's tasks wrote: those that have ended so far, failed ones too.

A file that you changed since submission is never overwritten: the output goes
beside it. Tasks that wrote the same path each keep their copy. The outputs of
someone else's job, or of one submitted on another machine, go in ./job-ID.`,
		Example: `  croft outputs train
  croft outputs train --list
  croft outputs sweep --task 3 --to /tmp/best`,
		Args: needs(1, 1),
	}
	var r workspace.Request
	cmd.Flags().StringVar(&r.To, "to", "", "put them in `DIR`, and not where they were submitted from")
	task := cmd.Flags().Int("task", 0, "only task `N`, numbered from 0")
	cmd.Flags().BoolVar(&r.All, "all", false, "also what a job with --snapshot wrote outside its --output")
	cmd.Flags().BoolVar(&r.List, "list", false, "only list them")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		j, err := a.client.Job(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("task") {
			if r.Task = task; *task < 0 || *task >= j.Tasks.Total {
				return refuse.Errorf("%s has no task %d; its tasks are numbered from 0 to %d", title(j), *task, j.Tasks.Total-1)
			}
		}
		if cmd.Flags().Changed("to") {
			if r.To == "" {
				return refuse.Errorf("--to is empty; name a folder")
			}
			if r.To, err = filepath.Abs(r.To); err != nil {
				return err
			}
		}
		return a.printOutputs(cmd.Context(), j, r)
	}
	return a.reports(cmd)
}

func (a *app) printOutputs(ctx context.Context, j api.Job, r workspace.Request) error {
	var report workspace.Report
	var err error
	if j.Redacted {
		return refuse.Errorf("%s is %s's; only its owner or an administrator can fetch its outputs", title(j), j.Owner)
	} else if j.Attachments == nil {
		a.notef("%s has no attachments: it ran in place, so its files are where it wrote them", title(j))
	} else if report, err = a.deliver(ctx, j, r); err == nil && len(report.Outputs)+len(report.HeldBack)+len(report.Astray) == 0 {
		a.notef("%s has stored no outputs", title(j))
	}
	if left := j.Tasks.Total - j.Tasks.Done(); left > 0 && j.Attachments != nil {
		a.notef("%s has %s still to end, and a task's outputs are stored when it does", title(j), unit.Count(left, "task"))
	}
	if a.asJSON {
		return errors.Join(printJSON(a, append([]workspace.Output{}, report.Outputs...)), err)
	}
	rows := &table{header: []string{"TASK", "SIZE", "STATUS", "PATH"}, wrap: true}
	for _, o := range report.Outputs {
		size, status, path := text(string(o.Kind)), text(string(o.Status)), o.Path
		if o.Kind == workspace.File {
			size = text(unit.Bytes(o.Size).String())
		}
		if o.Status == workspace.Failed {
			status.colour = red
		}
		if o.SavedAs != "" {
			path = o.SavedAs
		}
		rows.add(text(strconv.Itoa(o.Task)), size, status, text(nearby(path)))
	}
	a.printTable(rows)
	return err
}

// bringBack delivers the outputs of a job that run has followed to its end.
func (a *app) bringBack(ctx context.Context, j api.Job) error {
	if j.Attachments == nil {
		return nil
	}
	report, err := a.deliver(ctx, j, workspace.Request{})
	var paths []string
	var size int64
	for _, o := range report.Outputs {
		if o.Status == workspace.Delivered && o.Kind != workspace.Folder {
			paths, size = append(paths, string(cmp.Or(o.SavedAs, o.Path))), size+o.Size
		}
	}
	if len(paths) > 0 {
		a.notef("brought back %s, %s: %s", unit.Count(len(paths), "file"), unit.Bytes(size), someOf(slices.Compact(paths)))
	}
	if err != nil {
		return fmt.Errorf("%w\n`croft outputs %s` tries again", err, j.ID)
	}
	return nil
}

// direct has a request go through the server if it must. Where its files then go is never the server's word,
// nor another user's: it is as this home remembers, or else a folder of their own.
func (a *app) direct(j api.Job, r *workspace.Request) (err error) {
	if a.opensStore(j) {
		return nil
	}
	if r.From, r.Attachments = a.client.Files(j.ID), sentFromHere(j); r.Attachments != nil {
		return nil
	}
	r.Attachments = workspace.Abroad(j.Attachments, j.Attachments.Store)
	if r.To == "" {
		r.To, err = filepath.Abs("job-" + j.ID) // BringBack checks the id
		a.notef("%s was not submitted from here, so its outputs go in %s; --to names another folder", title(j), nearby(r.To))
	}
	return errors.Join(err, r.Attachments.Validate())
}

// deliver also says what went under another name, and what was held back.
func (a *app) deliver(ctx context.Context, j api.Job, r workspace.Request) (workspace.Report, error) {
	progress, done := a.transferLine("bringing back")
	r.Attachments, r.Job, r.Sweep, r.Environ, r.Progress = j.Attachments, j.ID, j.Tasks.Total > 1, os.Environ(), progress
	var report workspace.Report
	err := a.direct(j, &r)
	if err == nil {
		report, err = workspace.BringBack(ctx, r)
	}
	done()
	beside := slices.DeleteFunc(slices.Clone(report.Outputs), func(o workspace.Output) bool { return o.SavedAs == "" || o.Status == workspace.Failed })
	for _, o := range beside[:min(len(beside), namesShown)] {
		if o.Reason == workspace.TasksClash {
			a.notef("several tasks wrote %s, so task %d's is saved as %s", nearby(o.Path), o.Task, nearby(o.SavedAs))
		} else {
			a.notef("%s has changed since submission and is left as it is; the job's is saved as %s", nearby(o.Path), nearby(o.SavedAs))
		}
	}
	if more := len(beside) - namesShown; more > 0 {
		a.notef("and so for %s more, which `croft outputs %s` lists", unit.Thousands(more), j.ID)
	}
	if len(report.HeldBack) > 0 {
		a.notef("%s wrote %s outside --output (%s), which `croft outputs %s --all` brings back",
			title(j), unit.Count(len(report.HeldBack), "file"), someOf(report.HeldBack), j.ID)
	}
	if len(report.Astray) > 0 {
		a.notef("%s wrote %s outside its project and --output (%s), which `croft outputs %s --all --to DIR` brings back",
			title(j), unit.Count(len(report.Astray), "file"), someOf(report.Astray), j.ID)
	}
	if err != nil {
		err = fmt.Errorf("the outputs of %s: %w", title(j), err)
	}
	return report, err
}

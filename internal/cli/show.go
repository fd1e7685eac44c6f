package cli

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/measure"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

const (
	// tasksShown bounds the list of a large sweep's tasks.
	tasksShown = 200
	linesShown = 10
)

// detail is the result of show.
type detail struct {
	api.Job
	Settings  api.Settings `json:"settings"`
	TaskList  []api.Task   `json:"task_list"`
	MoreTasks bool         `json:"more_tasks"`
	// Statistics is nil for a job that has neither --repeat nor metrics.
	Statistics  *api.Statistics      `json:"statistics"`
	Suggestions []measure.Suggestion `json:"suggestions"`
	// Estimate is nil for a job of which nothing was expected.
	Estimate *measure.Record `json:"estimate"`
}

func (a *app) show() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show JOB",
		Short: "Describe a job and its tasks",
		Long:  fmt.Sprintf("Describe a job and its tasks. Of a sweep with more than %d, failed and running tasks are listed first.", tasksShown),
		Args:  needs(1, 1),
	}
	all := cmd.Flags().BoolP("all", "a", false, "list every task")
	stateNames := cmd.Flags().StringSlice("state", nil, "list only tasks in these `STATES`")
	only := cmd.Flags().Int("task", 0, "list only task `N`, and draw its use over time")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		states, err := parseStates(*stateNames)
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("task") && states != nil {
			return refuse.Errorf("--task and --state both choose the tasks to list; keep one")
		}
		var d detail
		if d.Job, err = a.client.Job(ctx, args[0]); err != nil {
			return err
		}
		if d.Redacted && states == nil && !cmd.Flags().Changed("task") {
			return a.printPublic(d.Job)
		}
		if d.Settings, err = a.client.Settings(ctx, d.ID); err != nil {
			return err
		}
		if cmd.Flags().Changed("task") {
			err = a.listTask(ctx, &d, *only)
		} else {
			err = a.listTasks(ctx, &d, states, *all)
		}
		if err != nil {
			return err
		}
		if err := a.readMeasures(ctx, &d, *all); err != nil {
			return err
		}
		if a.asJSON {
			return printJSON(a, d)
		}
		a.printDetail(d)
		a.printMeasures(d)
		return a.printFailure(ctx, d)
	}
	return a.reports(cmd)
}

// printPublic shows what everyone may see of another's job.
func (a *app) printPublic(j api.Job) error {
	if a.asJSON {
		return printJSON(a, j)
	}
	a.printDetail(detail{Job: j})
	a.notef("its command, tasks and output are private")
	return nil
}

func (a *app) listTask(ctx context.Context, d *detail, task int) error {
	if task < 0 || task >= d.Tasks.Total {
		return refuse.Errorf("--task: job %s has no task %d: it has %s, numbered from 0", d.ID, task, unit.Count(d.Tasks.Total, "task"))
	}
	page, err := a.client.Tasks(ctx, d.ID, nil, task, 1)
	d.TaskList = page.Tasks
	return err
}

func (a *app) readMeasures(ctx context.Context, d *detail, all bool) error {
	most := tasksShown
	if all {
		most = d.Tasks.Total
	}
	s, err := a.client.Statistics(ctx, d.ID, most, 0)
	if err != nil {
		return err
	}
	if len(s.Points) > 0 {
		d.Statistics = &s
	}
	if d.Suggestions, err = a.client.Suggestions(ctx, d.ID); err != nil {
		return err
	}
	return a.readEstimate(ctx, d)
}

func (a *app) printMeasures(d detail) {
	a.printSeries(d)
	if d.Repeat.Times == 0 {
		a.printMetrics(d)
	} else if d.Statistics != nil && d.Tasks.Done() > 0 {
		a.printPoints(d.Job, *d.Statistics)
	}
	a.printEstimate(d)
	a.printSuggestions(d)
}

func (a *app) listTasks(ctx context.Context, d *detail, states []job.State, all bool) error {
	most, rounds := tasksShown, [][]job.State{states}
	if all {
		most = d.Tasks.Total
	} else if states == nil && d.Tasks.Total > most {
		rounds = [][]job.State{{job.Failed, job.Running}, {job.Succeeded, job.Cancelled, job.Queued}}
	}
	d.TaskList = []api.Task{}
	for _, states := range rounds {
		for from := 0; ; from = d.TaskList[len(d.TaskList)-1].Task + 1 {
			page, err := a.client.Tasks(ctx, d.ID, states, from, most-len(d.TaskList))
			if err != nil {
				return err
			}
			d.TaskList = append(d.TaskList, page.Tasks...)
			if d.MoreTasks = page.More; !page.More {
				break
			} else if len(d.TaskList) == most {
				return nil
			}
		}
	}
	return nil
}

func (a *app) printDetail(d detail) {
	a.printHeading(d.Job)
	facts := &table{indent: "  ", wrap: true}
	fact := func(name, value string) {
		if value != "" {
			facts.add(cell{name, dim}, text(value))
		}
	}
	if isAnothers(d.Job) {
		fact("owner", d.Owner)
	}
	fact("cause", causeText(d.Outcome))
	first, rest, _ := strings.Cut(d.Command, "\n")
	fact("command", first)
	for line := range strings.SplitSeq(rest, "\n") {
		fact("", line)
	}
	fact("folder", string(d.Settings.Dir))
	fact("variables", strings.Join(d.Settings.Variables, ", "))
	fact("image", imageText(d.Job))
	fact("conda", strings.Join(d.Conda, " "))
	inputs, outputs, store := attachmentTexts(d.Attachments)
	fact("inputs", inputs)
	fact("outputs", outputs)
	fact("stored in", store)
	if len(d.Steps) < 2 {
		fact("needs", requestText(d.Request))
	}
	fact("repeats", repeatText(d.Repeat))
	fact("queue", queueText(d))
	fact("after", jobsText(d.Settings.After, ""))
	fact("notify", notifyText(d.Job))
	fact("submitted", clock(d.SubmittedAt))
	if d.StartedAt != nil {
		fact("started", fmt.Sprintf("%s, after waiting %s", clock(*d.StartedAt), span(d.SubmittedAt, d.StartedAt)))
	}
	if d.EndedAt != nil {
		fact("ended", clock(*d.EndedAt))
	}
	fact("deadline", deadlineText(d))
	fact("cost", costText(d))
	fact("progress", progressText(d.Job))
	fact("status", d.Status)
	a.printTable(facts)
	a.printWaits(d.Job)
	a.printSteps(d.Job)
	a.printf("\n")
	if a.printTable(taskTable(d)); d.MoreTasks {
		a.notef("%s of %s listed; --all lists the rest", unit.Thousands(len(d.TaskList)), unit.Count(d.Tasks.Total, "task"))
	}
}

func queueText(d detail) string {
	s := d.Queue
	if d.Fleet != nil {
		s += ", on fleet " + *d.Fleet
	}
	if d.Priority != 0 {
		s += fmt.Sprintf(", priority %d", d.Priority)
	}
	if d.Settings.MaxParallel > 0 {
		s += fmt.Sprintf(", at most %d at once", d.Settings.MaxParallel)
	}
	if d.Settings.Retries > 0 {
		s += fmt.Sprintf(", up to %d attempts a task", d.Settings.Retries+1)
	}
	return s
}

// taskTable has a row for each task, or for a lone task one for each attempt.
func taskTable(d detail) *table {
	t := &table{header: []string{"TASK", "STEP", "PARAMETERS", "RUN", "STATE", "ATTEMPT", "GPU", "TIME", "CPU", "MEMORY", "GPU USE", "PROGRESS", "CAUSE"}}
	retried := slices.ContainsFunc(d.TaskList, func(task api.Task) bool { return len(task.Attempts) > 1 })
	for _, task := range d.TaskList {
		var step, report string
		if len(d.Steps) > 1 {
			step = task.Step
		}
		if d.Tasks.Total > 1 { // a lone task's is the job's
			report = taskReportText(task.Report)
		}
		row := func(outcome api.Outcome, attempt *api.Attempt) {
			cells := []cell{
				text(strconv.Itoa(task.Task)), text(step), text(paramsText(d.Settings.Params(task.Task))), text(runText(d.Repeat, task.Task)), stateCell(outcome.State),
			}
			t.add(append(append(cells, attemptCells(attempt, retried)...), text(report), text(causeText(outcome)))...)
		}
		var latest *api.Attempt
		for i := range task.Attempts {
			if latest = &task.Attempts[i]; d.Tasks.Total == 1 && (i < len(task.Attempts)-1 || latest.State != task.State) {
				row(latest.Outcome, latest)
				latest = nil
			}
		}
		if task.State == job.Queued {
			latest = nil
		}
		row(task.Outcome, latest)
	}
	return t
}

func attemptCells(a *api.Attempt, numbered bool) []cell {
	cells := make([]cell, 6)
	if a == nil {
		return cells
	}
	if numbered {
		cells[0].text = strconv.Itoa(a.Attempt)
	}
	var cards []string
	for _, card := range a.GPUs {
		name := strconv.Itoa(card.Index)
		if card.Slice != nil {
			name += " " + card.Slice.Profile
		}
		cards = append(cards, name)
	}
	cells[1].text, cells[2].text = strings.Join(cards, ","), span(a.StartedAt, a.EndedAt)
	if a.EndedAt != nil && a.Usage.Wall > 0 {
		cells[2].text, cells[3].text = a.Usage.Wall.String(), a.Usage.CPU.String()
	} else if a.Usage.Wall > 0 {
		cells[3].text = a.Usage.CPU.String()
	}
	cells[4].text, cells[5].text = sizeText(a.Usage.PeakMemory), gpuUsageText(a.Usage.GPU)
	return cells
}

// printFailure shows the last lines of the first failed task, and how to try again.
func (a *app) printFailure(ctx context.Context, d detail) error {
	at := slices.IndexFunc(d.TaskList, func(t api.Task) bool { return t.State == job.Failed && len(t.Attempts) > 0 })
	if at >= 0 {
		task := d.TaskList[at]
		var lines bytes.Buffer
		printer := a.newPrinter(d.Settings, false, false)
		printer.results, printer.tail = &lines, &lastLines{count: linesShown}
		ask := api.Stream{Task: &task.Task, Attempt: task.Attempts[len(task.Attempts)-1].Attempt, Last: printer.tail.budget()}
		if _, err := a.client.Stream(ctx, d.ID, ask, &replay{printer: printer}); err != nil {
			return err
		}
		if lines.Len() > 0 {
			a.printf("\n%s\n", a.screen.paint(dim, fmt.Sprintf("last lines of task %d:", task.Task)))
		}
		const widest = 300
		for line := range strings.Lines(lines.String()) {
			line = strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    ")
			a.printf("  %s\n", shorten(printable(line[strings.LastIndexByte(line, '\r')+1:]), widest))
		}
	}
	if hint := a.retryHint(ctx, d.Job); hint != "" {
		a.printf("\nto rerun what failed: %s\n", hint)
	}
	return nil
}

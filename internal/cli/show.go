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
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		states, err := parseStates(*stateNames)
		if err != nil {
			return err
		}
		var d detail
		if d.Job, err = a.client.Job(ctx, args[0]); err != nil {
			return err
		}
		if d.Settings, err = a.client.Settings(ctx, d.ID); err != nil {
			return err
		}
		if err := a.listTasks(ctx, &d, states, *all); err != nil {
			return err
		}
		if a.asJSON {
			return printJSON(a, d)
		}
		a.printDetail(d)
		return a.printFailure(ctx, d)
	}
	return a.reports(cmd)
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
	fact("cause", causeText(d.Outcome))
	first, rest, _ := strings.Cut(d.Command, "\n")
	fact("command", first)
	for line := range strings.SplitSeq(rest, "\n") {
		fact("", line)
	}
	fact("folder", string(d.Settings.Dir))
	fact("variables", strings.Join(d.Settings.Variables, ", "))
	fact("needs", requestText(d.Job))
	fact("queue", queueText(d))
	fact("after", jobsText(d.Settings.After, ""))
	fact("submitted", clock(d.SubmittedAt))
	if d.StartedAt != nil {
		fact("started", fmt.Sprintf("%s, after waiting %s", clock(*d.StartedAt), span(d.SubmittedAt, d.StartedAt)))
	}
	if d.EndedAt != nil {
		fact("ended", clock(*d.EndedAt))
	}
	if d.Tasks.Total > 1 && !d.State.Final() {
		fact("progress", strings.TrimSpace(bar(float64(d.Tasks.Done())/float64(d.Tasks.Total), barWidth)+" "+timeLeftText(d.Job)))
	}
	a.printTable(facts)
	a.printWaits(d.Job)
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
	t := &table{header: []string{"TASK", "PARAMETERS", "STATE", "ATTEMPT", "GPU", "TIME", "CPU", "MEMORY", "GPU USE", "CAUSE"}}
	retried := slices.ContainsFunc(d.TaskList, func(task api.Task) bool { return len(task.Attempts) > 1 })
	for _, task := range d.TaskList {
		row := func(outcome api.Outcome, attempt *api.Attempt) {
			cells := []cell{text(strconv.Itoa(task.Task)), text(paramsText(d.Settings.Params(task.Task))), stateCell(outcome.State)}
			t.add(append(append(cells, attemptCells(attempt, retried)...), text(causeText(outcome)))...)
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
	if hint := retryHint(d.Job); hint != "" {
		a.printf("\nto rerun what failed: %s\n", hint)
	}
	return nil
}

package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/croft/croft/internal/backend/host"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/jobfile"
)

// preview is the result of a dry run. Request and FirstTasks are the first step's.
type preview struct {
	Name        string        `json:"name"`
	Queue       string        `json:"queue"`
	Request     job.Request   `json:"request"`
	Tasks       job.Counts    `json:"tasks"`
	FirstTasks  []previewTask `json:"first_tasks"`
	Steps       []previewStep `json:"steps"`
	Attachments *attached     `json:"attachments,omitempty"`
}

type previewStep struct {
	Name         string      `json:"name"`
	DependsOn    []string    `json:"depends_on,omitempty"`
	Request      job.Request `json:"request"`
	Tasks        int         `json:"tasks"`
	Environments []string    `json:"environments,omitempty"`
	Files        []string    `json:"embedded_files,omitempty"`
	// Fleet is the one that it would try first. Script is what that fleet's engine would be handed: a script or a manifest.
	Fleet   string `json:"fleet,omitempty"`
	Backend string `json:"backend,omitempty"`
	Script  string `json:"script,omitempty"`
	// Container is the engine's command.
	Container  string        `json:"container_command,omitempty"`
	FirstTasks []previewTask `json:"first_tasks"`
}

type previewTask struct {
	Params  []job.Param `json:"params"`
	Command string      `json:"command"`
}

func (a *app) dryRun(ctx context.Context, compiled jobfile.Job, c consent) error {
	if err := a.leave(&compiled); err != nil {
		return err
	}
	spec := &compiled.Spec
	j, err := a.client.Preview(ctx, *spec)
	if mustTravel(&compiled, err) {
		if err := a.beforeRenting(ctx, &compiled, c); err != nil {
			return err
		}
		j, err = a.client.Preview(ctx, *spec)
	}
	if err != nil {
		return err
	}
	p := preview{Name: j.Name, Queue: j.Queue, Request: j.Request, Tasks: j.Tasks}
	if !compiled.Transfer.Empty() {
		at, err := a.attach(ctx, spec, compiled.Transfer, true)
		if err != nil {
			return err
		}
		if p.Attachments = &at; spec.Attachments != nil {
			if j, err = a.client.Preview(ctx, *spec); err != nil {
				return err
			}
		}
	}
	shown := 10
	if len(spec.Steps) > 1 {
		shown = 3
	}
	for i, step := range spec.Steps {
		p.Steps = append(p.Steps, previewOf(spec, step, shown))
		if i < len(j.Destinations) {
			d := j.Destinations[i]
			if p.Steps[i].Fleet, p.Steps[i].Backend, p.Steps[i].Script = d.Fleet, d.Backend, d.Text; d.Note != "" {
				a.notef("what fleet %s would be handed cannot be shown just now: %s", d.Fleet, printable(d.Note))
			}
			if d.Backend != farm.Local { // the command below is this machine's
				continue
			}
		}
		if p.Steps[i].Container, err = a.containerCommand(ctx, compiled, i); err != nil {
			return err
		}
	}
	if p.FirstTasks = p.Steps[0].FirstTasks; a.asJSON {
		return printJSON(a, p)
	}
	if p.Attachments != nil {
		defer a.printAttached(*p.Attachments)
	}
	a.printf("%s: %s in queue %s", printable(p.Name), unit.Count(p.Tasks.Total, "task"), p.Queue)
	if len(p.Steps) == 1 && !spec.Steps[0].Session {
		a.printf(", each with %s\n", requestText(p.Request))
		a.printPreview(p.Steps[0], 0)
		return nil
	}
	a.printf(", in %s\n", unit.Count(len(p.Steps), "step"))
	first := 0
	for _, step := range p.Steps {
		a.printf("\nstep %s: %s, each with %s\n", printable(step.Name), unit.Count(step.Tasks, "task"), requestText(step.Request))
		a.printPreview(step, first)
		first += step.Tasks
	}
	return nil
}

func previewOf(spec *job.Spec, step job.Step, shown int) previewStep {
	p := previewStep{Name: step.Name, DependsOn: step.DependsOn, Request: step.Request, Tasks: step.Space.Len()}
	for _, e := range step.Environments {
		if e.Conda != nil {
			e.Name += " (" + strings.Join(e.Conda.Packages, " ") + ")"
		}
		p.Environments = append(p.Environments, e.Name)
	}
	for _, f := range step.Action.Files {
		p.Files = append(p.Files, f.Name)
	}
	for i := range min(shown, p.Tasks) {
		task := previewTask{Params: step.Space.At(i), Command: step.Action.String()}
		if args := (&job.Scope{Params: task.Params, Rules: spec.PathRules}).Args(step.Action.Command); args != nil {
			task.Command = job.Quote(args)
		}
		p.FirstTasks = append(p.FirstTasks, task)
	}
	return p
}

// containerCommand is empty for a step that has no container, or whose engine is for another machine to choose.
func (a *app) containerCommand(ctx context.Context, compiled jobfile.Job, step int) (string, error) {
	if compiled.Spec.Steps[step].Container == nil || compiled.Spec.Remote {
		return "", nil
	}
	h, err := a.homeThere(ctx, "showing a container's command", false)
	if err != nil {
		return "", err
	}
	args, err := host.ContainerCommand(h.Dir, &compiled.Spec, step, compiled.Transfer)
	return job.Quote(args), refuse.Wrap(err)
}

// printPreview prints a step, whose tasks are numbered from first.
func (a *app) printPreview(step previewStep, first int) {
	list := func(label string, items []string) {
		if len(items) > 0 {
			a.printf("%s: %s\n", label, printable(strings.Join(items, ", ")))
		}
	}
	list("after", step.DependsOn)
	list("environments", step.Environments)
	list("embedded files", step.Files)
	if step.Backend != farm.Local && step.Fleet != "" {
		a.printf("fleet: %s (%s)\n", step.Fleet, step.Backend)
	}
	if step.Script != "" {
		a.printf("\n%s\n", printableLines(step.Script))
	}
	if step.Container != "" {
		a.printf("in the container that this starts:\n%s\n", step.Container)
	}
	tasks := &table{header: []string{"TASK", "PARAMETERS", "COMMAND"}, wrap: true}
	for i, task := range step.FirstTasks {
		tasks.add(text(strconv.Itoa(first+i)), text(paramsText(task.Params)), text(task.Command))
	}
	a.printf("\n")
	if a.printTable(tasks); step.Tasks > len(step.FirstTasks) {
		a.printf("… and %s more\n", unit.Thousands(step.Tasks-len(step.FirstTasks)))
	}
}

// printableLines keeps a text's lines and tabs, and nothing else that a terminal would obey.
func printableLines(text string) string {
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	for i, line := range lines {
		parts := strings.Split(line, "\t")
		for at := range parts {
			parts[at] = printable(parts[at])
		}
		lines[i] = strings.Join(parts, "\t")
	}
	return strings.Join(lines, "\n")
}

func requestText(r job.Request) string {
	if r.Time == 0 {
		return r.String()
	}
	return r.String() + ", for up to " + r.Time.String()
}

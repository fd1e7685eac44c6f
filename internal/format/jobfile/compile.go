package jobfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

const (
	defaultSignal = "TERM"
	defaultGrace  = unit.Duration(30 * time.Second)
)

// fault is an error that shows only once the whole draft is known, and the option to blame.
type fault struct {
	option string
	err    error
}

// Job is a compiled job, and the files that are yet to be attached to it.
type Job struct {
	Spec     job.Spec
	Transfer job.Transfer
	// Warnings are about what is allowed but probably not meant.
	Warnings []string
}

// Compile makes a valid job of one step. ctx brings the submitter's Dir, Umask and Inherited.
func (d *Draft) Compile(ctx job.Context) (Job, error) { return d.finish(d.build(ctx)) }

// Adapt lays the draft over a job that a template describes.
func (d *Draft) Adapt(template Job, ctx job.Context) (Job, error) {
	faults := d.apply(&template, ctx)
	if d.Given(runKey) {
		faults = append(faults, fault{runKey, errors.New("a template says what to run; remove the command after --")})
	}
	if d.Given("each") {
		faults = append(faults, fault{"each", errors.New("a template has its own parameter space; remove --each, and set its parameters with -p")})
	}
	return d.finish(template, faults)
}

// finish forwards variables, and refuses a job with faults.
func (d *Draft) finish(j Job, faults []fault) (Job, error) {
	spec, ctx := &j.Spec, j.Spec.Context
	for i, v := range spec.Context.Variables {
		if !v.Masked || v.Secret != "" {
			continue
		}
		value, ok := getenv(ctx.Inherited, v.Name)
		if !ok {
			faults = append(faults, fault{"env", fmt.Errorf("variable %q is not set here, so it cannot be forwarded; export it, or give it a value", v.Name)})
		}
		spec.Context.Variables[i].Value = job.Text(value)
	}
	if by := spec.Rent.By; !by.IsZero() && by.Before(time.Now()) {
		faults = append(faults, fault{"by", fmt.Errorf("by: the deadline, %s, has passed; give a later one", by.Format("2006-01-02 15:04 MST"))})
	}
	var errs []error
	for _, f := range faults {
		errs = append(errs, fmt.Errorf("%s%w", d.at(d.line(f)), f.err))
	}
	if err := cmp.Or(refuse.Wrap(errors.Join(errs...)), d.validate(spec)); err != nil {
		return Job{}, err
	}
	j.Warnings = append(j.Warnings, d.warnings(spec)...)
	return j, nil
}

// line is where a fault is in the file, or 0 if a flag is to blame.
func (d *Draft) line(f fault) int {
	line, given := d.lines[f.option]
	if !given && d.file != "" {
		return 1
	}
	return line
}

// at begins a message about a line of the file, and is empty for line 0.
func (d *Draft) at(line int) string {
	if line == 0 {
		return ""
	}
	return fmt.Sprintf("%s:%d: ", d.file, line)
}

// validate catches what no option's own check did, which is nearly always about the command.
func (d *Draft) validate(spec *job.Spec) error {
	if err := spec.Validate(); err != nil {
		return fmt.Errorf("%s%w", d.at(d.lines[runKey]), err)
	}
	return nil
}

func (d *Draft) jobName() string { return cmp.Or(d.name, defaultName(d.file, d.command, d.script)) }

// build makes the job, but for the values of forwarded variables.
func (d *Draft) build(ctx job.Context) (Job, []fault) {
	step := job.Step{
		Name:   runKey,
		Space:  d.space(),
		Action: job.Action{Script: job.Text(d.script)},
		Stop:   job.Stop{Signal: defaultSignal, Grace: defaultGrace},
	}
	var faults []fault
	for _, arg := range d.command {
		format, err := d.format(arg, step.Space)
		if step.Action.Command = append(step.Action.Command, format); err != nil {
			faults = append(faults, fault{runKey, err})
		}
	}
	j := Job{Spec: job.Spec{Name: d.jobName(), Steps: []job.Step{step}}}
	faults = append(faults, d.apply(&j, ctx)...)
	return j, append(faults, d.conflicts(&j.Spec)...)
}

func (d *Draft) space() job.Space {
	var space job.Space
	for _, p := range d.each {
		space.Axes = append(space.Axes, p.Axis)
	}
	return space
}

// conflicts finds the options that are each valid, but not together.
func (d *Draft) conflicts(spec *job.Spec) []fault {
	var faults []fault
	add := func(option string, err error) {
		if err != nil {
			faults = append(faults, fault{option, err})
		}
	}
	step := spec.Steps[0]
	if len(d.command) == 0 && d.script == "" {
		advice := "put a command after --"
		if d.file != "" {
			advice = "add a line such as \"run: python train.py\""
		}
		add(runKey, errors.New("there is nothing to run; "+advice))
	}
	add("gpu", step.Request.GPU.Validate())
	add("each", step.Space.Validate())
	names := step.Space.Names()
	for _, v := range spec.Context.Variables {
		if slices.Contains(names, v.Name) {
			add("env", fmt.Errorf("%q is in both each and env; keep one", v.Name))
		}
	}
	return faults
}

// getenv takes the last of a repeated name, as a process that croft starts would get.
func getenv(environ []job.Text, name string) (string, bool) {
	prefix := name + "="
	for _, entry := range slices.Backward(environ) {
		if value, ok := strings.CutPrefix(string(entry), prefix); ok {
			return value, true
		}
	}
	return "", false
}

// lastOfEach keeps each name in its first place, with its last value.
func lastOfEach(variables []job.Variable) []job.Variable {
	var kept []job.Variable
	places := map[string]int{}
	for _, v := range variables {
		if at, seen := places[v.Name]; seen {
			kept[at] = v
			continue
		}
		places[v.Name] = len(kept)
		kept = append(kept, v)
	}
	return kept
}

func distinct(names []string) []string {
	var kept []string
	seen := map[string]bool{}
	for _, name := range names {
		if !seen[name] {
			kept = append(kept, name)
		}
		seen[name] = true
	}
	return kept
}

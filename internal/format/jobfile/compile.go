package jobfile

import (
	"cmp"
	"errors"
	"fmt"
	"path"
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

// Compile makes a valid job of one step. ctx brings the submitter's Dir, Umask
// and Inherited. The warnings are about what is allowed but probably not meant.
func (d *Draft) Compile(ctx job.Context) (spec job.Spec, warnings []string, err error) {
	spec, faults := d.build(ctx)
	for i, v := range spec.Context.Variables {
		if !v.Masked {
			continue
		}
		value, ok := getenv(ctx.Inherited, v.Name)
		if !ok {
			faults = append(faults, fault{"env", fmt.Errorf("variable %q is not set here, so it cannot be forwarded; export it, or give it a value", v.Name)})
		}
		spec.Context.Variables[i].Value = job.Text(value)
	}
	var errs []error
	for _, f := range faults {
		errs = append(errs, fmt.Errorf("%s%w", d.at(d.line(f)), f.err))
	}
	if err := cmp.Or(refuse.Wrap(errors.Join(errs...)), d.validate(&spec)); err != nil {
		return job.Spec{}, nil, err
	}
	return spec, d.warnings(&spec), nil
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

// build makes the job, but for the values of forwarded variables.
func (d *Draft) build(ctx job.Context) (job.Spec, []fault) {
	step := job.Step{
		Name:   runKey,
		Space:  d.space(),
		Action: job.Action{Script: job.Text(d.script)},
		Stop:   job.Stop{Signal: cmp.Or(d.signal, defaultSignal), Grace: *cmp.Or(d.grace, new(defaultGrace))},
	}
	if len(d.command) > 0 {
		step.Action = job.Command(d.command, step.Space.Names()...)
	}
	if d.setup != nil && *d.setup != "" {
		step.Environments = []job.Environment{{Name: "setup", Script: job.Text(*d.setup)}}
	}
	ctx.Variables = lastOfEach(slices.Concat(ctx.Variables, d.env))
	spec := job.Spec{
		Name:    cmp.Or(d.name, defaultName(d.file, d.command, d.script)),
		Retry:   job.Retry{On: slices.Clone(d.retryOn)},
		After:   distinct(d.after),
		Steps:   []job.Step{step},
		Context: ctx,
	}
	d.change.Apply(&spec)

	faults := d.conflicts(&spec)
	if d.checkpoint != nil && *d.checkpoint != "" {
		var err error
		if spec.Checkpoint, err = checkpoint(*d.checkpoint, step.Space, ctx); err != nil {
			faults = append(faults, fault{"checkpoint", err})
		}
	}
	return spec, faults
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

// checkpoint makes a path absolute. Braces in the folder that it is relative to stay literal.
func checkpoint(text string, space job.Space, ctx job.Context) (job.Format, error) {
	base := string(ctx.Dir)
	if text == "~" || strings.HasPrefix(text, "~/") {
		home, _ := getenv(ctx.Inherited, "HOME")
		if !path.IsAbs(home) {
			return nil, errors.New("the checkpoint path starts with ~, and HOME is not set; give the whole path")
		}
		base, text = home, "."+text[1:]
	}
	format, _ := job.ParseFormat(text, space.Names())
	if format.Absolute(space) {
		return format, nil
	}
	if at := slices.Index(space.Names(), format[0].Param); at >= 0 &&
		slices.ContainsFunc(space.Axes[at].Values, func(v job.Text) bool { return path.IsAbs(string(v)) }) {
		return nil, fmt.Errorf("the checkpoint path starts with {{%s}}, of which only some values are absolute; make all or none so", format[0].Param)
	}
	if len(format) == 1 && format[0].Param == "" {
		return job.Format{{Text: job.Text(path.Join(base, text))}}, nil
	}
	format, _ = job.ParseFormat(strings.TrimPrefix(text, "./"), space.Names())
	return append(job.Format{{Text: job.Text(strings.TrimSuffix(base, "/") + "/")}}, format...), nil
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

// Package jobfile turns flags and job files into a job.Spec. One table of
// options serves both, so a key means what its flag means. Every error that
// it returns is a refusal, and none shows a variable's value.
package jobfile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

// runKey is the one key of a job file that is not a flag.
const runKey = "run"

// Draft is what has been said about a job so far. The zero Draft is empty.
type Draft struct {
	// file is the job file's name, if there is one.
	file string
	// lines holds the options given, each with its line in the file, or 0 for a flag.
	lines map[string]int

	name       string
	change     job.Change
	retryOn    []job.Cause
	after      []string
	signal     string
	grace      *unit.Duration
	each       []parameter
	checkpoint *string
	setup      *string
	command    []string
	script     string
	// env may name a variable again, and the last wins. A masked one has no value until Compile.
	env []job.Variable

	// An empty conda or image undoes one that was given before.
	conda, channels, image *string
	engine                 *job.Engine
	snapshot               *bool
	inputs, outputs        []string
	repeat, warmup         *int
	confidence             *float64
	rent                   renting
	fit, like              *string
	notify                 *job.Webhook

	config                   *string
	profiles, labels, params []string
	// defaults is what the project says, where the draft and a template are silent.
	defaults job.Change
	// param gives the value of {{params.NAME}}. Without it, those stay as they are.
	param func(name string) (string, error)
}

// parameter is an axis, with any doubt about how it was typed.
type parameter struct {
	job.Axis
	warning string
}

// Set gives a flag's value. The flag is an Option's Name.
func (d *Draft) Set(flag, value string) error {
	o, ok := lookUp(flag)
	if !ok {
		var flags []string
		for _, o := range table {
			flags = append(flags, "--"+o.Name)
		}
		return refuse.Errorf("unknown flag --%s%s", flag, refuse.Hint("--"+flag, flags))
	}
	if err := o.set(d, value); err != nil {
		if quoted := fmt.Sprintf("%.64q", value); !slices.Contains([]string{"env", "secret", "notify"}, o.Name) && !strings.Contains(err.Error(), quoted) {
			return refuse.Errorf("--%s %s: %w", o.Name, quoted, err)
		}
		return refuse.Errorf("--%s: %w", o.Name, err)
	}
	d.mark(o.Name, 0)
	return nil
}

// SetCommand gives the program to run and its arguments, in which {{NAME}}
// stands for a parameter. With no arguments it changes nothing.
func (d *Draft) SetCommand(args []string) {
	if len(args) > 0 {
		d.command, d.script = slices.Clone(args), ""
		d.mark(runKey, 0)
	}
}

func (d *Draft) mark(name string, line int) {
	if d.lines == nil {
		d.lines = map[string]int{}
	}
	d.lines[name] = line
}

// Change returns the options that a retry takes.
func (d *Draft) Change() job.Change { return d.change }

// Given reports whether an option was given by the job file or by a flag.
func (d *Draft) Given(option string) bool {
	_, given := d.lines[option]
	return given
}

// Choice is what a draft says about the project that it is run in.
type Choice struct {
	// Config is nil if no file is named, and empty if none is wanted.
	Config           *string
	Profiles, Labels []string
	// Params are the values of -p, as they were typed.
	Params []string
	// Name is the job's, unless that comes from a template.
	Name string
	// Given lists the options that the job file and the flags give.
	Given []string
}

// Choice returns the options that choose among a project's settings.
func (d *Draft) Choice() Choice {
	return Choice{Config: d.config, Profiles: d.profiles, Labels: d.labels, Params: d.params, Name: d.jobName(), Given: slices.Sorted(maps.Keys(d.lines))}
}

// Sizing returns the values of --fit and --like, of which a valid draft has one at most.
func (d *Draft) Sizing() (fit, like string) { return *cmp.Or(d.fit, new("")), *cmp.Or(d.like, new("")) }

// Resumes reports whether the draft names a checkpoint folder.
func (d *Draft) Resumes() bool { return d.checkpoint != nil && *d.checkpoint != "" }

// Queue is the queue that the job will wait in, or "" for the default.
func (d *Draft) Queue() string { return *cmp.Or(d.change.Queue, d.defaults.Queue, new("")) }

// Underlay lays a project's settings beneath d, and takes {{params.NAME}} from param.
func (d *Draft) Underlay(settings *Draft, param func(name string) (string, error)) {
	both := *settings
	both.lines, both.change = nil, job.Change{}
	both.Override(d)
	both.file, both.lines, both.defaults, both.param = d.file, d.lines, settings.change, param
	*d = both
}

// Override lays flags over d. What they give replaces what d has, except that
// parameters and variables merge by name, and inputs and outputs add up.
func (d *Draft) Override(flags *Draft) {
	for name := range flags.lines {
		d.mark(name, 0)
	}
	d.name = cmp.Or(flags.name, d.name)
	d.change = overlay(d.change, flags.change)
	d.signal = cmp.Or(flags.signal, d.signal)
	d.grace = cmp.Or(flags.grace, d.grace)
	d.checkpoint = cmp.Or(flags.checkpoint, d.checkpoint)
	d.setup, d.notify = cmp.Or(flags.setup, d.setup), cmp.Or(flags.notify, d.notify)
	d.conda, d.channels = cmp.Or(flags.conda, d.conda), cmp.Or(flags.channels, d.channels)
	d.image, d.engine = cmp.Or(flags.image, d.image), cmp.Or(flags.engine, d.engine)
	d.snapshot, d.config = cmp.Or(flags.snapshot, d.snapshot), cmp.Or(flags.config, d.config)
	d.repeat, d.warmup, d.confidence = cmp.Or(flags.repeat, d.repeat), cmp.Or(flags.warmup, d.warmup), cmp.Or(flags.confidence, d.confidence)
	d.env, d.params = slices.Concat(d.env, flags.env), slices.Concat(d.params, flags.params)
	d.inputs, d.outputs = slices.Concat(d.inputs, flags.inputs), slices.Concat(d.outputs, flags.outputs)
	d.rent.override(flags.rent)
	if flags.fit != nil || flags.like != nil {
		d.fit, d.like = flags.fit, flags.like
	}
	replace(&d.retryOn, flags.retryOn)
	replace(&d.after, flags.after)
	replace(&d.profiles, flags.profiles)
	replace(&d.labels, flags.labels)
	if len(flags.command) > 0 || flags.script != "" {
		d.command, d.script = flags.command, flags.script
	}
	for _, p := range flags.each {
		if at := slices.IndexFunc(d.each, func(old parameter) bool { return old.Name == p.Name }); at >= 0 {
			d.each[at] = p
		} else {
			d.each = append(d.each, p)
		}
	}
}

func replace[T any](list *[]T, with []T) {
	if len(with) > 0 {
		*list = slices.Clone(with)
	}
}

// overlay returns one change that does what old and then next would do.
func overlay(old, next job.Change) job.Change {
	both := job.Change{
		CPUs:        cmp.Or(next.CPUs, old.CPUs),
		Memory:      cmp.Or(next.Memory, old.Memory),
		Disk:        cmp.Or(next.Disk, old.Disk),
		Time:        cmp.Or(next.Time, old.Time),
		Priority:    cmp.Or(next.Priority, old.Priority),
		Retries:     cmp.Or(next.Retries, old.Retries),
		MaxParallel: cmp.Or(next.MaxParallel, old.MaxParallel),
		MaxWait:     cmp.Or(next.MaxWait, old.MaxWait),
		Queue:       cmp.Or(next.Queue, old.Queue),
		Fleet:       cmp.Or(next.Fleet, old.Fleet),
		Budget:      cmp.Or(next.Budget, old.Budget),
	}
	// Applying both leaves it to job.Change to say how one amount of GPU replaces another.
	spec := job.Spec{Steps: make([]job.Step, 1)}
	old.Apply(&spec)
	next.Apply(&spec)
	request := spec.Steps[0].Request.GPU
	if old.GPU != nil || next.GPU != nil {
		both.GPU = &request.Spec
	}
	if request.Memory > 0 {
		both.GPUMemory = &request.Memory
	}
	if old.GPUUnits != nil || next.GPUUnits != nil {
		both.GPUUnits = &request.Units
	}
	return both
}

// Package jobfile turns flags and job files into a job.Spec. One table of
// options serves both, so a key means what its flag means. Every error that
// it returns is a refusal, and none shows a variable's value.
package jobfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/yamldoc"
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
		if Unsupported(flag) {
			return refuse.Errorf("--%s %s; remove it", flag, yamldoc.NotSupported)
		}
		var flags []string
		for _, o := range table {
			flags = append(flags, "--"+o.Name)
		}
		return refuse.Errorf("unknown flag --%s%s", flag, refuse.Hint("--"+flag, flags))
	}
	if err := o.set(d, value); err != nil {
		if quoted := fmt.Sprintf("%.64q", value); o.Name != "env" && !strings.Contains(err.Error(), quoted) {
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

// Override lays flags over d. What they give replaces what d has, except that
// parameters and variables merge by name.
func (d *Draft) Override(flags *Draft) {
	for name := range flags.lines {
		d.mark(name, 0)
	}
	d.name = cmp.Or(flags.name, d.name)
	d.change = overlay(d.change, flags.change)
	d.signal = cmp.Or(flags.signal, d.signal)
	d.grace = cmp.Or(flags.grace, d.grace)
	d.checkpoint = cmp.Or(flags.checkpoint, d.checkpoint)
	d.setup = cmp.Or(flags.setup, d.setup)
	d.env = append(d.env, flags.env...)
	if len(flags.retryOn) > 0 {
		d.retryOn = slices.Clone(flags.retryOn)
	}
	if len(flags.after) > 0 {
		d.after = slices.Clone(flags.after)
	}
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

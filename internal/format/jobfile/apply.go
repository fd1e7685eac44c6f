package jobfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/croft/croft/internal/core/job"
)

// apply gives a job all that the draft says, besides what to run.
func (d *Draft) apply(j *Job, ctx job.Context) []fault {
	var faults []fault
	add := func(option string, err error) {
		if err != nil {
			faults = append(faults, fault{option, fmt.Errorf("%s: %w", option, err)})
		}
	}
	spec := &j.Spec
	ctx.Variables = lastOfEach(slices.Concat(ctx.Variables, d.env))
	spec.Name, spec.After, spec.Context = cmp.Or(d.name, spec.Name), distinct(d.after), ctx
	spec.Notify = *cmp.Or(d.notify, &spec.Notify)
	replace(&spec.Retry.On, d.retryOn)
	fillIn(spec, d.defaults)
	d.change.Apply(spec)
	d.applyRepeat(spec)
	d.rent.apply(&spec.Rent)
	if fit, like := d.Sizing(); fit != "" && like != "" {
		add("like", errors.New("fit and like both size the request; keep one"))
	}

	container, err := d.container()
	add("image", err)
	for i := range spec.Steps {
		step := &spec.Steps[i]
		step.Stop = job.Stop{Signal: cmp.Or(d.signal, step.Stop.Signal), Grace: *cmp.Or(d.grace, &step.Stop.Grace)}
		if container != nil {
			step.Container = new(*container)
		}
		add("conda", d.applyEnvironments(step))
	}

	// Only a job of one step has parameters that all its tasks share.
	var space job.Space
	if len(spec.Steps) == 1 {
		space = spec.Steps[0].Space
	}
	if d.Resumes() {
		spec.Checkpoint, err = d.absolute(*d.checkpoint, space, ctx)
		add("checkpoint", err)
	}
	inputs, err := d.paths(d.inputs, space, ctx)
	add("input", err)
	for _, input := range inputs {
		if job.IsAddress(input) {
			j.Transfer.Remote = append(j.Transfer.Remote, input)
		}
	}
	inputs = slices.DeleteFunc(inputs, job.IsAddress)
	outputs, err := d.paths(d.outputs, space, ctx)
	if add("output", err); slices.ContainsFunc(outputs, job.IsAddress) {
		add("output", errors.New("an output is a path, not an address; to keep outputs on S3, set attachments in the farm file"))
	}
	t := &j.Transfer
	t.Snapshot, t.Inputs, t.Outputs = d.snapshot != nil && *d.snapshot, append(t.Inputs, inputs...), append(t.Outputs, outputs...)
	return faults
}

// fillIn gives a job the defaults for what it leaves unsaid.
func fillIn(spec *job.Spec, defaults job.Change) {
	weak := job.Spec{Steps: make([]job.Step, 1)}
	defaults.Apply(&weak)
	spec.Queue, spec.Fleet = cmp.Or(spec.Queue, weak.Queue), cmp.Or(spec.Fleet, weak.Fleet)
	spec.Priority, spec.Retry.Times = cmp.Or(spec.Priority, weak.Priority), cmp.Or(spec.Retry.Times, weak.Retry.Times)
	spec.MaxParallel, spec.MaxWait = cmp.Or(spec.MaxParallel, weak.MaxParallel), cmp.Or(spec.MaxWait, weak.MaxWait)
	spec.Rent.Budget = cmp.Or(spec.Rent.Budget, weak.Rent.Budget)
	for i := range spec.Steps {
		r, w := &spec.Steps[i].Request, weak.Steps[0].Request
		r.CPUs, r.Memory, r.Disk, r.Time = cmp.Or(r.CPUs, w.CPUs), cmp.Or(r.Memory, w.Memory), cmp.Or(r.Disk, w.Disk), cmp.Or(r.Time, w.Time)
		if r.GPU.Cards() == 0 {
			r.GPU = w.GPU
		}
	}
}

// applyRepeat has runs go one at a time unless told otherwise, so that they do not slow each other.
func (d *Draft) applyRepeat(spec *job.Spec) {
	r := &spec.Repeat
	r.Times, r.Warmup = *cmp.Or(d.repeat, new(0)), *cmp.Or(d.warmup, new(0))
	if r.Times == 0 && !d.Given("warmup") || r.Runs() == 1 && !d.Given("repeat") {
		*r = job.Repeat{}
		return
	}
	r.Confidence = *cmp.Or(d.confidence, new(0.0))
	if d.change.MaxParallel == nil && spec.MaxParallel == 0 && r.Runs() > 1 {
		spec.MaxParallel = 1
	}
	for i := range spec.Steps {
		spec.Steps[i].Space.Runs = r.Runs()
	}
}

func (d *Draft) container() (*job.Container, error) {
	if d.image == nil {
		return nil, nil
	}
	format, err := d.format(*d.image, job.Space{})
	if image := format.Render(nil); err == nil && image != "" {
		return &job.Container{Image: image, Engine: *cmp.Or(d.engine, new(job.Engine("")))}, nil
	}
	return nil, err
}

// applyEnvironments puts conda first and setup last. A template's own conda packages give way to --conda, and not to a project's.
func (d *Draft) applyEnvironments(step *job.Step) error {
	isConda := func(e job.Environment) bool { return e.Conda != nil }
	if d.conda != nil && (d.Given("conda") || !slices.ContainsFunc(step.Environments, isConda)) {
		conda, err := job.ParseConda(*d.conda, *cmp.Or(d.channels, new("")))
		if err != nil {
			return err
		}
		if step.Environments = slices.DeleteFunc(slices.Clone(step.Environments), isConda); conda != nil {
			step.Environments = slices.Insert(step.Environments, 0, job.Environment{Name: "conda", Conda: conda})
		}
	}
	if d.setup != nil && *d.setup != "" {
		step.Environments = append(slices.Clip(step.Environments), job.Environment{Name: "setup", Script: job.Text(*d.setup)})
	}
	return nil
}

package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/croft/croft/internal/core/estimate"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/format/jobfile"
	"github.com/croft/croft/internal/format/trainer"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/hub"
	"github.com/croft/croft/internal/sizing"
)

// size gives a job what --fit or --like says of it, where its file and flags are silent.
func (a *app) size(ctx context.Context, spec *job.Spec, draft *jobfile.Draft) error {
	fit, like := draft.Sizing()
	if fit+like == "" {
		return nil
	}
	option, from, how := "--fit", fit, a.fit
	if like != "" {
		option, from, how = "--like", like, a.like
	}
	if len(spec.Steps) > 1 {
		return refuse.Errorf("%s sizes one request, and this job has several steps; leave it out", option)
	}
	r := &spec.Steps[0].Request
	var asked *gpu.Request
	if draft.Given("gpu") || draft.Given("gpu-mem") || draft.Given("gpu-units") {
		asked = new(r.GPU)
	}
	f, err := how(ctx, spec, from, asked)
	if err != nil {
		return fmt.Errorf("%s: %w", option, err)
	}
	a.warn(f.Warnings)
	r.GPU = f.Request.GPU
	if !draft.Given("time") {
		r.Time = cmp.Or(f.Request.Time, r.Time)
	}
	if !draft.Given("memory") && f.Request.Memory > r.Memory {
		r.Memory, r.MemoryIsFloor = f.Request.Memory, f.Request.MemoryIsFloor
	}
	if !draft.Given("cpus") {
		r.CPUs = cmp.Or(f.Request.CPUs, r.CPUs)
	}
	if !draft.Given("disk") {
		r.Disk = max(r.Disk, f.Request.Disk)
	}
	spec.Forecasts, spec.Basis, spec.Rent.Fetch, spec.Rent.Checkpoint = f.Forecasts, f.Basis, f.Fetch, f.Checkpoint
	if draft.Given("checkpoint") && !draft.Resumes() {
		spec.Checkpoint = nil
	}
	a.notef("%s %s asks for %s", option, from, requestText(*r))
	return spec.Validate()
}

func (a *app) like(ctx context.Context, _ *job.Spec, name string, asked *gpu.Request) (sizing.Fitted, error) {
	record, err := a.client.Record(ctx, name)
	if err != nil {
		return sizing.Fitted{}, err
	}
	return sizing.Like(record, asked)
}

// fit also makes the trainer's output folder the job's checkpoint folder, if it has none.
func (a *app) fit(ctx context.Context, spec *job.Spec, path string, asked *gpu.Request) (sizing.Fitted, error) {
	if asked != nil && asked.IsZero() {
		return sizing.Fitted{}, refuse.Errorf("it estimates training on GPUs, and the job asks for none; leave out one of the two")
	}
	if g := spec.Steps[0].Request.GPU; asked == nil { // a project's default only narrows the kind of card
		asked = &gpu.Request{Spec: gpu.Spec{Models: g.Models, Vendor: g.Vendor}}
	}
	config, err := trainer.ReadFile(path)
	if err != nil {
		return sizing.Fitted{}, refuse.Wrap(err)
	}
	sized, err := sizing.Size(ctx, config, sizing.Stated{}, hub.New(os.Getenv))
	if err != nil {
		return sizing.Fitted{}, err
	}
	for _, warning := range sized.Warnings {
		if before, after, _ := strings.Cut(warning, "; --"); after != "" { // those flags are cost's
			warning = before
		}
		a.warn([]string{warning})
	}
	sized.Plan.Trainer, sized.Plan.History = config.Trainer, a.history()
	f, err := sizing.Fit(sized, *asked)
	f.Basis.Trainer, f.Basis.Config = config.Trainer, job.Text(path)
	switch {
	case config.Output == "" || len(spec.Checkpoint) > 0:
	case spec.Tasks() > 1:
		a.warn([]string{"a sweep's tasks cannot share the trainer's output folder, so it is not their checkpoint folder; give each its own with --checkpoint"})
	case filepath.IsAbs(config.Output):
		spec.Checkpoint = job.Literal(filepath.Clean(config.Output))
	default:
		spec.Checkpoint = job.Literal(filepath.Join(string(spec.Context.Dir), config.Output))
	}
	return f, err
}

// history is the finished runs that correct estimates. Without them an estimate is still worth having.
func (a *app) history() estimate.History {
	dir, err := home.Own()
	var history estimate.History
	if err == nil {
		history, err = sizing.History(dir)
	}
	if err != nil {
		a.warn([]string{err.Error()})
	}
	return history
}

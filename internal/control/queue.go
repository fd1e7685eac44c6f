package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/format/openjd"
)

// furnish puts a queue's channels and environments in a spec, and changes nothing that it shares with a copy.
func furnish(spec *job.Spec, queue farm.Queue) error {
	spec.Steps = slices.Clone(spec.Steps)
	for i := range spec.Steps {
		step := &spec.Steps[i]
		step.Environments = slices.Clone(step.Environments)
		for at, environment := range step.Environments {
			if environment.Conda != nil {
				conda := *environment.Conda
				conda.QueueChannels, step.Environments[at].Conda = queue.CondaChannels, &conda
			}
		}
	}
	if len(queue.Environments) == 0 {
		return nil
	}
	if err := openjd.WithEnvironments(spec, queue.Environments); err != nil {
		return err
	}
	return spec.Validate()
}

// revision is a job's spec for a retry.
type revision struct {
	// spec is nil if it is as it was.
	spec *job.Spec
	admission
}

// revise makes a change to a job, if the farm can run the result. The job takes its
// queue's channels and environments anew, since a retry may follow their repair.
func (c *Controller) revise(ctx context.Context, id job.ID, change job.Change) (r revision, err error) {
	j, err := c.store.Job(id)
	if err != nil {
		return r, orNotFound(err, id)
	}
	if err := j.CheckRetry(); err != nil {
		return r, err
	}
	spec := j.Spec
	before, err := json.Marshal(spec)
	if err != nil {
		return r, err
	}
	if spec.Context, err = c.store.Context(id); err != nil {
		return r, err
	}
	if err := c.Secrets().Admit(j.Owner, &spec.Context); err != nil {
		return r, err
	}
	for i := range spec.Steps {
		spec.Steps[i].Environments = spec.Steps[i].Environments[j.Books.FromQueue:]
	}
	change.Apply(spec)
	if err := spec.Validate(); err != nil {
		return r, refuse.Wrap(err)
	}
	if r.admission, err = c.prepare(backend.For(ctx, j.Owner), spec, false); err != nil {
		return r, err
	}
	spec.Context = job.Context{}
	after, err := json.Marshal(spec)
	if !bytes.Equal(before, after) {
		r.spec = spec
	}
	return r, err
}

// checkTemplates refuses a farm whose queues have an environment that no job could enter.
func checkTemplates(f farm.Farm) error {
	var errs []error
	for _, queue := range f.Queues {
		for _, template := range queue.Environments {
			if err := openjd.CheckEnvironment(template.File, []byte(template.Text)); err != nil {
				errs = append(errs, refuse.Errorf("queue %q: %w", queue.Name, err))
			}
		}
	}
	return errors.Join(errs...)
}

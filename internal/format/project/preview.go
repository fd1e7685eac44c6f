package project

import (
	"fmt"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/format/jobfile"
)

// Preview is what a job would get from Settings alone.
type Preview struct {
	Request    job.Request
	Escalation job.Escalation
	// Values lists all that is set. An amount that a limit reduced has the limit's origin.
	Values []Option
	// Notes are Finish's, and Problems the reasons for which it would refuse the job.
	Notes, Problems []string
}

// Preview fails only if the request itself cannot be worked out.
func (s *Settings) Preview() (Preview, error) {
	var p Preview
	var draft jobfile.Draft
	spec := job.Spec{Steps: make([]job.Step, 1)}
	for _, o := range s.Options {
		if err := draft.Set(o.Name, o.Value); err != nil {
			if _, isAmount := amountNamed(o.Name); isAmount || o.Name == "gpu" {
				return p, refuse.Errorf("%s: %w", o.Origin, err)
			}
			p.Problems = append(p.Problems, fmt.Sprintf("%s: %v", o.Origin, err))
		}
		switch o.Name {
		case "image":
			spec.Steps[0].Container = &job.Container{Image: o.Value}
		case "retry-on":
			for word := range strings.SplitSeq(o.Value, ",") {
				cause, _ := job.ParseCause(word)
				spec.Retry.On = append(spec.Retry.On, cause)
			}
		}
	}
	draft.Change().Apply(&spec)
	step := &spec.Steps[0]
	asked := step.Request
	problems := slices.Clone(s.rules.unusable)
	if step.Container != nil {
		problems = append(problems, s.contain(step.Container))
	}
	var err error
	if p.Notes, err = s.size(step, spec.Retry); err != nil {
		return p, refuse.Wrap(err)
	}
	if step.Container == nil && s.Engine != "" {
		p.Problems = append(p.Problems, s.noImage())
	}
	for _, err := range append(problems, s.fitsPool(&spec)) {
		if err != nil {
			p.Problems = append(p.Problems, err.Error())
		}
	}
	p.Request, p.Escalation, p.Values = step.Request, step.Escalation, s.values(asked, step.Request)
	return p, nil
}

// masked hides the webhooks that an option gave and overrode.
func (o Option) masked() Option {
	o.Value, o.Overrode = string(job.Webhook(o.Value).Masked()), slices.Clone(o.Overrode)
	for i, old := range o.Overrode {
		o.Overrode[i].Value = string(job.Webhook(old.Value).Masked())
	}
	return o
}

func (s *Settings) values(asked, given job.Request) []Option {
	values := slices.Concat(s.Options, s.Details)
	for i, o := range values {
		if o.Name == "notify" {
			values[i] = o.masked()
		} else if a, ok := amountNamed(o.Name); ok && *a.field(&asked) != *a.field(&given) {
			values[i] = Option{Name: o.Name, Value: a.exact(*a.field(&given)), Origin: s.rules.limits[o.Name].source.Origin}.over(o)
			values[i].Within = strings.TrimSuffix("limit, "+values[i].Within, ", ")
		} else if ok {
			values[i].Value = a.exact(*a.field(&given))
		}
	}
	for i, b := range []bounds{s.rules.limits, s.rules.pool} {
		for _, a := range amounts() {
			if limit, ok := b[a.name]; ok && limit.err == nil {
				limit.source.Name, limit.source.Value = []string{"limits.", "pool."}[i]+a.name, a.exact(limit.most)
				values = append(values, limit.source)
			}
		}
	}
	first := []string{"backend", "fleet", "queue", "partition", "cpus", "memory", "disk", "time", "gpu", "gpu-mem", "gpu-units", "engine", "image"}
	rank := func(o Option) int { return (slices.Index(first, o.Name) + len(first) + 1) % (len(first) + 1) }
	slices.SortStableFunc(values, func(a, b Option) int { return rank(a) - rank(b) })
	return values
}

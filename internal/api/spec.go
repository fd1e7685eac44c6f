package api

import (
	"context"
	"net/http"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/team"
)

// spec leaves out the submitter's environment, and the values that were forwarded from it.
func (r routes) spec(req *http.Request) (*job.Spec, error) {
	spec, err := r.Spec(jobIn(req))
	if err != nil {
		return nil, err
	}
	spec.Context.Inherited = nil
	for i, v := range spec.Context.Variables {
		if v.Masked {
			spec.Context.Variables[i].Value = ""
		}
	}
	if !callerOf(req).Role.AtLeast(team.Admin) {
		for _, step := range spec.Steps {
			for _, e := range step.Environments {
				if e.Conda != nil {
					e.Conda.QueueChannels = farm.MaskChannels(e.Conda.QueueChannels)
				}
			}
		}
	}
	return spec, nil
}

// Spec returns a job as it was submitted, without the values of inherited and forwarded variables.
func (c *Client) Spec(ctx context.Context, name string) (job.Spec, error) {
	return get[job.Spec](ctx, c, jobPath(name, "/spec"))
}

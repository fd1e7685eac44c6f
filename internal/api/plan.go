package api

import (
	"context"
	"net/http"

	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/measure"
)

func (r routes) record(req *http.Request) (measure.Record, error) { return r.Record(jobIn(req)) }

// Record sets what a job took beside what was expected of it.
func (c *Client) Record(ctx context.Context, name string) (measure.Record, error) {
	return get[measure.Record](ctx, c, jobPath(name, "/record"))
}

// Plan is the ways to run a job, side by side.
type Plan = control.Plan

func (r routes) plan(req *http.Request, submit Submit) (Plan, error) {
	caller := callerOf(req)
	sub := control.Submission{Owner: caller.Owner, Role: caller.Role, Spec: submit.Spec, CanTravel: true}
	return r.Plan(req.Context(), sub, !req.URL.Query().Has("brief"))
}

// Plan compares the ways to run a job. Unless it is thorough, it leaves out what could not change the choice.
func (c *Client) Plan(ctx context.Context, spec job.Spec, thorough bool) (Plan, error) {
	path := "plan?brief"
	if thorough {
		path = "plan"
	}
	return repeating[Plan](ctx, c, http.MethodPost, path, &Submit{Spec: spec})
}

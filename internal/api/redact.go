package api

import (
	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/team"
)

// jobFor is what a caller may see of a job. It lists what is public, so that a new field is private.
func jobFor(caller team.Caller, v control.View) Job {
	j := jobOf(v)
	if caller.Keeps(v.Owner) {
		return j
	}
	return Job{
		ID: j.ID, Name: j.Name, Owner: j.Owner, Redacted: true, Outcome: Outcome{State: j.State, Cause: j.Cause},
		Queue: j.Queue, Fleet: j.Fleet, CostUSD: j.CostUSD, Tasks: j.Tasks, Priority: j.Priority, Request: j.Request,
		SubmittedAt: j.SubmittedAt, StartedAt: j.StartedAt, EndedAt: j.EndedAt, TimeLeft: j.TimeLeft,
		Usage: j.Usage, Waiting: j.Waiting, Cancelling: j.Cancelling,
	}
}

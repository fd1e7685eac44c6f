package api

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/schedule"
	"github.com/croft/croft/internal/core/team"
)

// jobFor is what a caller may see of a job. It lists what is public, so that a new field is private.
func jobFor(caller team.Caller, v control.View) Job {
	j := jobOf(v)
	if caller.Keeps(v.Owner) {
		return j
	}
	for i := range j.Waiting {
		j.Waiting[i].Step, j.Waiting[i].Message = "", publicReason(v.Waits[i].Reason)
	}
	return Job{
		ID: j.ID, Name: j.Name, Owner: j.Owner, UID: j.UID, Redacted: true, Outcome: Outcome{State: j.State, Cause: j.Cause},
		Queue: j.Queue, Fleet: j.Fleet, CostUSD: j.CostUSD, Tasks: j.Tasks, Priority: j.Priority, Request: j.Request,
		SubmittedAt: j.SubmittedAt, StartedAt: j.StartedAt, EndedAt: j.EndedAt, TimeLeft: j.TimeLeft, Waiting: j.Waiting, Cancelling: j.Cancelling,
		Usage: lease.Usage{Wall: j.Usage.Wall, CPU: j.Usage.CPU, PeakMemory: j.Usage.PeakMemory, GPU: j.Usage.GPU},
	}
}

// publicReason keeps the messages that are made of requests and counts. The others may quote the job, its set-up or its engine.
func publicReason(w schedule.Reason) string {
	switch w.Kind {
	case schedule.Resources, schedule.Reserved, schedule.MaxParallel, schedule.Pool, schedule.Cap, schedule.Budget:
		return cmp.Or(w.Public, w.Message)
	case schedule.Dependency:
		if len(w.HeldBy) > 0 {
			return w.Message
		}
		return "depends on an earlier step"
	case schedule.NeverFits:
		return "cannot run as the farm is now"
	case schedule.Engine:
		return "pending in its fleet's own queue"
	case schedule.Provider:
		return "the provider refuses, or does not answer"
	case schedule.Stock:
		return "no machine that suits it can be rented now"
	case schedule.Booting:
		return "a rented machine is starting"
	default:
		return string(w.Kind)
	}
}

// statusFor is what a caller may see of the farm as it stands.
func statusFor(caller team.Caller, self Server, s control.Status) Status {
	status := statusOf(self, s)
	for _, t := range s.Troubles {
		if !caller.Keeps(t.Owner) {
			t.Text = "(its owner can see why)"
		}
		if warning := fmt.Sprintf("job %s is held up %s", t.Job, t.Text); !slices.Contains(status.Warnings, warning) {
			status.Warnings = append(status.Warnings, warning)
		}
	}
	if caller.Role.AtLeast(team.Admin) {
		return status
	}
	status.Server.Home = ""
	status.Rented = rentedFor(caller, s.Rented)
	for _, f := range status.Fleets {
		for _, w := range f.Workers {
			for _, card := range w.GPUs {
				for i, o := range card.Outsiders {
					if o.Job != "" { // the name of its program is part of a command
						card.Outsiders[i].Name = ""
					}
				}
			}
		}
	}
	return status
}

// rentedFor gives machines' notes only to an admin, since they may quote a provider, or a login's failure.
func rentedFor(caller team.Caller, machines []Rented) []Rented {
	machines = append([]Rented{}, machines...)
	for i := range machines {
		if !caller.Role.AtLeast(team.Admin) {
			machines[i].Note = ""
		}
	}
	return machines
}

// farmFor gives an admin the farm as it can be applied again, and others what they need to submit jobs.
func farmFor(caller team.Caller, f farm.Farm) farm.Farm {
	if caller.Role.AtLeast(team.Admin) {
		return f
	}
	f = f.Masked()
	f.Fleets = slices.Clone(f.Fleets)
	for i := range f.Fleets {
		if fleet := &f.Fleets[i]; fleet.Kubernetes != nil {
			fleet.Kubernetes = new(*fleet.Kubernetes)
			fleet.Kubernetes.PodTemplate = ""
		}
		if fleet := &f.Fleets[i]; fleet.Slurm != nil {
			fleet.Slurm = new(*fleet.Slurm)
			fleet.Slurm.Options = nil
		}
	}
	for i := range f.Queues {
		if !caller.Role.AtLeast(team.User) { // a user's tasks run them
			f.Queues[i].Environments = nil
		}
	}
	return f
}

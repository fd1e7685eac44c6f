package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
)

// statusPatience is how long a status waits for the cards to be read.
const statusPatience = 3 * time.Second

// Status is the farm as it stands.
type Status struct {
	Fleets   []FleetStatus
	Queues   []QueueStatus
	Warnings []string
}

// FleetStatus is one fleet.
type FleetStatus struct {
	farm.Fleet
	Workers []WorkerStatus
}

// WorkerStatus is one machine.
type WorkerStatus struct {
	backend.Worker
	HeldCPUs   unit.CPUs
	HeldMemory unit.Bytes
	// Occupancy and Slicing have an entry for each card. The latter is nil for one that is not cut.
	Occupancy []Occupancy
	Slicing   []*gpu.Geometry
}

// QueueStatus counts what is in one queue.
type QueueStatus struct {
	farm.Queue
	RunningJobs, QueuedJobs   int
	RunningTasks, QueuedTasks int
}

// Status reads the cards and describes the farm. Unless thorough, it does not wait long for a slow tool.
func (c *Controller) Status(ctx context.Context, thorough bool) (status Status, err error) {
	reading := ctx
	if !thorough {
		var cancel context.CancelFunc
		reading, cancel = context.WithTimeout(ctx, statusPatience)
		defer cancel()
	}
	if err := c.refresh(reading, 0); err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return status, err
	}
	err = c.look(ctx, func(s *state) { status = s.status() })
	return status, err
}

// CheckStore verifies the database.
func (c *Controller) CheckStore() error { return c.store.Check() }

func (s *state) status() Status {
	var status Status
	if s.storeFailure != "" {
		status.Warnings = append(status.Warnings, "the last change could not be recorded: "+s.storeFailure)
	}
	for _, f := range s.fleets {
		fleet := s.fleetStatus(f)
		status.Fleets, status.Warnings = append(status.Fleets, fleet), append(status.Warnings, s.warnings(f, fleet)...)
	}
	for _, h := range s.held {
		if h.trouble != "" {
			status.Warnings = append(status.Warnings, fmt.Sprintf("job %s is held up %s", h.Job, h.trouble))
		}
	}
	for _, q := range s.farm.Queues {
		status.Queues = append(status.Queues, QueueStatus{Queue: q})
	}
	for _, j := range s.jobs {
		at := slices.IndexFunc(status.Queues, func(q QueueStatus) bool { return q.Name == j.Queue })
		if at < 0 || j.State.Final() {
			continue
		}
		q := &status.Queues[at]
		q.RunningTasks, q.QueuedTasks = q.RunningTasks+j.Tasks.Running, q.QueuedTasks+j.Tasks.Queued
		if j.State == job.Running {
			q.RunningJobs++
		} else {
			q.QueuedJobs++
		}
	}
	return status
}

func (s *state) fleetStatus(f *fleet) FleetStatus {
	status := FleetStatus{Fleet: f.Fleet}
	for _, worker := range f.survey.Workers {
		w := WorkerStatus{Worker: worker}
		for _, h := range s.held {
			if s.isOn(h, f, worker.Name) {
				w.HeldCPUs, w.HeldMemory = w.HeldCPUs+h.Placement.CPUs, w.HeldMemory+h.Placement.Memory
			}
		}
		for _, card := range worker.Cards {
			geometry, _ := f.slicing(worker, card.Card)
			w.Occupancy, w.Slicing = append(w.Occupancy, s.occupancy(f, worker.Name, card)), append(w.Slicing, geometry)
		}
		status.Workers = append(status.Workers, w)
	}
	return status
}

func (s *state) warnings(f *fleet, status FleetStatus) []string {
	warnings := slices.Clone(f.survey.Warnings)
	if waited := s.now.Sub(f.surveyBegan); f.surveying != nil && !f.survey.Blind && waited > statusPatience/2 {
		warnings = append(warnings, fmt.Sprintf("the GPU tool (nvidia-smi, amd-smi or rocm-smi) has not answered for %s, and may be hung", unit.Duration(waited.Round(time.Second))))
	}
	for _, w := range status.Workers {
		for i, card := range w.Cards {
			use := w.Occupancy[i]
			if card.Fault != "" || slices.ContainsFunc(use.Outsiders, func(o Outsider) bool { return o.Job != 0 }) {
				warnings = append(warnings, fmt.Sprintf("GPU %d %s", card.Index, use.Unavailable))
			}
		}
	}
	for i := range warnings {
		warnings[i] = fmt.Sprintf("fleet %s: %s", f.Name, warnings[i])
	}
	return warnings
}

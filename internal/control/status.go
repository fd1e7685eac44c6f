package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/rental"
)

// statusPatience is how long a status waits for the cards to be read.
const statusPatience = 3 * time.Second

// examineTime is how long a fleet has for its tests.
const examineTime = 45 * time.Second

// Status is the farm as it stands.
type Status struct {
	Fleets   []FleetStatus
	Queues   []QueueStatus
	Warnings []string
	Rented   []rental.Machine
	People   []Person
	Troubles []Trouble
}

// Trouble is what holds an allocation up. Its text may quote the job.
type Trouble struct {
	Job   job.ID
	Owner ledger.Owner
	Text  string
}

// FleetStatus is one fleet.
type FleetStatus struct {
	farm.Fleet
	Workers []WorkerStatus
	// Slots are an engine's. Of its allocations, Pending have yet to begin.
	Slots, Allocations, Pending int
	Drained                     bool
	// Findings are those of a thorough status.
	Findings []backend.Finding
}

// WorkerStatus is one machine.
type WorkerStatus struct {
	backend.Worker
	HeldCPUs   unit.CPUs
	HeldMemory unit.Bytes
	Drained    bool
	// Occupancy and Slicing have an entry for each card. The latter is nil for one that is not cut.
	Occupancy []Occupancy
	Slicing   []*gpu.Geometry
}

// QueueStatus counts what is in one queue.
type QueueStatus struct {
	farm.Queue
	RunningJobs, QueuedJobs   int
	RunningTasks, QueuedTasks int
	// Spending is nil for one that has neither rented nor a budget to.
	Spending *rental.Spending
}

// Status reads the cards and describes the farm. Unless thorough, it does not wait long for a slow tool.
func (c *Controller) Status(ctx context.Context, thorough bool) (status Status, err error) {
	patience := statusPatience
	var findings map[string][]backend.Finding
	if thorough { // first, since it tries again the logins that were given up
		patience, findings = examineTime, c.examine(ctx)
	}
	reading, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := c.refresh(reading, 0); err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return status, err
	}
	err = c.look(ctx, func(s *state) {
		status = s.status()
		s.asSeenBy(ctx, &status)
	})
	for i, p := range status.People {
		status.People[i].User = account.Name(p.Owner)
	}
	for i := range status.Fleets {
		status.Fleets[i].Findings = findings[status.Fleets[i].Name]
	}
	return status, err
}

// examine has all fleets test themselves at once.
func (c *Controller) examine(ctx context.Context) map[string][]backend.Finding {
	var fleets []*fleet
	var queues []farm.Queue
	_ = c.look(ctx, func(s *state) { fleets, queues = s.shown(), s.farm.Queues }) // the next look fails too
	ctx, cancel := context.WithTimeout(ctx, examineTime)
	defer cancel()
	answers := map[string]chan []backend.Finding{}
	for _, f := range fleets {
		answer := make(chan []backend.Finding, 1)
		if f.rents() {
			answers[f.Name] = answer
			go func() { answer <- c.examineRental(ctx, f, queues) }()
		} else if examiner, ok := f.backend.(backend.Examiner); ok {
			answers[f.Name] = answer
			go func() { answer <- examiner.Examine(ctx, f.Fleet) }()
		}
	}
	findings := map[string][]backend.Finding{}
	for name, answer := range answers {
		select {
		case findings[name] = <-answer:
		case <-ctx.Done():
			select {
			case findings[name] = <-answer:
			case <-time.After(time.Second): // for it to say which test hung
				message := fmt.Sprintf("its tests did not end within %s; check the network, and that its machines answer", unit.Duration(examineTime))
				findings[name] = []backend.Finding{{Subject: name, Fault: true, Message: message}}
			}
		}
	}
	return findings
}

// shown returns the farm's fleets, and the implicit one while it is used.
func (s *state) shown() []*fleet {
	return slices.DeleteFunc(slices.Clone(s.fleets), func(f *fleet) bool {
		whole := farm.Places{{Fleet: f.Name}}
		return f.implicit && !s.queue.Awaits(f.Name) && len(s.heldOn(whole)) == 0 && !s.drained.Cover(whole[0])
	})
}

// Ended counts the stored jobs that are over, by state.
func (c *Controller) Ended() (map[job.State]int, error) { return c.store.Ended() }

// CheckStore verifies the database.
func (c *Controller) CheckStore() error { return c.store.Check() }

func (s *state) status() Status {
	rented := s.Rented()
	status := Status{Rented: rented.Machines, People: s.standings(rented), Warnings: slices.Clone(rented.Warnings)}
	if s.storeFailure != "" {
		status.Warnings = append(status.Warnings, "the last change could not be recorded: "+s.storeFailure)
	}
	for _, f := range s.shown() {
		fleet := s.fleetStatus(f)
		status.Fleets, status.Warnings = append(status.Fleets, fleet), append(status.Warnings, s.warnings(f, fleet)...)
	}
	for _, h := range s.held {
		if h.trouble != "" {
			status.Troubles = append(status.Troubles, Trouble{h.Job, h.Owner, h.trouble})
		}
	}
	for _, q := range s.farm.Queues {
		queue := QueueStatus{Queue: q}
		if spending, ok := rented.Queues[q.Name]; ok {
			queue.Spending = &spending
		}
		status.Queues = append(status.Queues, queue)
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
	status := FleetStatus{Fleet: f.Fleet, Slots: f.survey.Slots, Drained: s.drained.Cover(farm.Place{Fleet: f.Name})}
	for _, h := range s.heldOn(farm.Places{{Fleet: f.Name}}) {
		if status.Allocations++; h.Waiting() {
			status.Pending++
		}
	}
	for _, worker := range f.survey.Workers {
		if f.rents() && (!s.rented.Seats[worker.Name].Reachable || !s.rented.Seats[worker.Name].Reached) {
			continue // it is starting or ending, as the list of rented machines says
		}
		w := WorkerStatus{Worker: worker, Drained: s.drained.Cover(farm.Place{Fleet: f.Name, Worker: worker.Name})}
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
	if waited := s.now.Sub(f.surveyBegan); f.surveying != nil && !f.far() && !f.survey.Blind && waited > statusPatience/2 {
		warnings = append(warnings, fmt.Sprintf("the GPU tool (nvidia-smi, amd-smi or rocm-smi) has not answered for %s, and may be hung", unit.Duration(waited.Round(time.Second))))
	}
	for _, w := range status.Workers {
		for i, card := range w.Cards {
			use := w.Occupancy[i]
			if card.Fault != "" || slices.ContainsFunc(use.Outsiders, func(o Outsider) bool { return o.Job != 0 }) {
				where := ""
				if len(status.Workers) > 1 {
					where = w.Name + ": "
				}
				label := fmt.Sprint("GPU ", card.Index)
				if card.Fault != "" && card.BusID != "" { // by which it is found in the machine
					label += " (" + card.BusID + ")"
				}
				warnings = append(warnings, where+label+" "+use.Unavailable)
			}
		}
	}
	for i := range warnings {
		warnings[i] = fmt.Sprintf("fleet %s: %s", f.Name, warnings[i])
	}
	return warnings
}

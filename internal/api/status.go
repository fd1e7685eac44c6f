package api

import (
	"cmp"
	"time"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/rental"
)

// Server describes the server's process.
type Server struct {
	PID     int    `json:"pid"`
	Version string `json:"version"`
	// Build differs between binaries of one version.
	Build string `json:"build"`
	Host  string `json:"host"`
	// Home is empty for all but admins.
	Home string `json:"home"`
	// Listen is the TCP address that it is bound to, if any, and URL what CROFT_SERVER would be.
	Listen    string    `json:"listen,omitempty"`
	URL       string    `json:"url,omitempty"`
	StartedAt time.Time `json:"started_at"`
	// LeftRunning is in the reply to a shutdown.
	LeftRunning []Rented `json:"left_running,omitempty"`
}

type (
	// Rented is a machine that is being paid for.
	Rented = rental.Machine
	// Spending is what a queue has spent, and may yet.
	Spending = rental.Spending
)

// Status is the farm as it stands.
type Status struct {
	Server Server   `json:"server"`
	Fleets []Fleet  `json:"fleets"`
	Queues []Queue  `json:"queues"`
	Rented []Rented `json:"rented"`
	// People are in the order of fair share.
	People   []Person `json:"people"`
	Warnings []string `json:"warnings"`
	// StoreError is what a thorough check found wrong with the database.
	StoreError string `json:"store_error,omitempty"`
}

// Fleet is one fleet's machines.
type Fleet struct {
	Name    string       `json:"name"`
	Backend string       `json:"backend"`
	Sharing farm.Sharing `json:"sharing"`
	Policy  string       `json:"policy"`
	Pretend bool         `json:"pretend"`
	Workers []Worker     `json:"workers"`
	// Slots is how many allocations an engine may be asked for. Of those that there are, Pending have yet to begin.
	Slots       int  `json:"slots,omitempty"`
	Allocations int  `json:"allocations"`
	Pending     int  `json:"pending_allocations"`
	Drained     bool `json:"drained,omitempty"`
	// Findings are the results of its tests, in a thorough status.
	Findings []backend.Finding `json:"findings,omitempty"`
}

// Worker is one machine.
type Worker struct {
	Name       string     `json:"name"`
	CPUs       unit.CPUs  `json:"cpus"`
	HeldCPUs   unit.CPUs  `json:"held_cpus"`
	Memory     unit.Bytes `json:"memory_bytes"`
	HeldMemory unit.Bytes `json:"held_memory_bytes"`
	Isolation  string     `json:"isolation"`
	GPUs       []Card     `json:"gpus"`
	// Unreachable is why it does not answer. The rest is then as it was last seen.
	Unreachable string `json:"unreachable,omitempty"`
	Drained     bool   `json:"drained,omitempty"`
}

// CardState says in a word whether a card can be used.
type CardState string

// The states of a card.
const (
	CardFree    CardState = "free"
	CardShared  CardState = "shared"
	CardHeld    CardState = "held"
	CardOutside CardState = "outside"
	CardFailed  CardState = "failed"
	CardMIG     CardState = "mig"
)

// Card is a card and who is on it.
type Card struct {
	gpu.Card
	State CardState `json:"state"`
	// Note says why a card is outside or failed.
	Note        string      `json:"note,omitempty"`
	Reserved    unit.Bytes  `json:"reserved_memory_bytes"`
	Used        *unit.Bytes `json:"used_memory_bytes"`
	Utilization *int        `json:"utilization_percent"`
	// Sliced is set if tasks get slices of it, which lie in Slots positions if that is not 0.
	Sliced    bool       `json:"sliced"`
	Slots     int        `json:"slots,omitempty"`
	Holders   []Holder   `json:"holders"`
	Outsiders []Outsider `json:"outsiders"`
}

// Holder is a job on a card.
type Holder struct {
	Job   string `json:"job"`
	Name  string `json:"name"`
	Owner string `json:"owner"`
	// Share is absent for the whole card.
	Share unit.Bytes `json:"share_bytes,omitempty"`
	Slice *gpu.Slice `json:"slice,omitempty"`
	// Used is nil if the driver shows none of its processes, and then its share is not being enforced.
	Used *unit.Bytes `json:"used_memory_bytes"`
}

// Outsider is a process on a card that was not given to it.
type Outsider struct {
	PID    int         `json:"pid"`
	User   string      `json:"user,omitempty"`
	Name   string      `json:"name,omitempty"`
	Memory *unit.Bytes `json:"memory_bytes"`
	Job    string      `json:"job,omitempty"`
	// Slice is the UUID of the slice that it is in, if any.
	Slice string `json:"slice,omitempty"`
}

// Queue counts what is in one queue.
type Queue struct {
	Name         string   `json:"name"`
	Fleets       []string `json:"fleets"`
	RunningJobs  int      `json:"running_jobs"`
	QueuedJobs   int      `json:"queued_jobs"`
	RunningTasks int      `json:"running_tasks"`
	QueuedTasks  int      `json:"queued_tasks"`
	// Spending is absent for a queue that has neither rented nor a budget to.
	Spending *Spending `json:"spending,omitempty"`
}

// Applied lists what applying a farm changed.
type Applied struct {
	Changes []string `json:"changes"`
}

func statusOf(server Server, s control.Status) Status {
	status := Status{Server: server, Rented: append([]Rented{}, s.Rented...), People: append([]Person{}, s.People...), Warnings: append([]string{}, s.Warnings...)}
	for _, f := range s.Fleets {
		fleet := Fleet{Name: f.Name, Backend: f.Backend, Sharing: f.Sharing, Policy: cmp.Or(f.Policy, string(place.LeastWaste)), Pretend: len(f.Cards) > 0, Workers: []Worker{}}
		fleet.Slots, fleet.Allocations, fleet.Pending, fleet.Drained, fleet.Findings = f.Slots, f.Allocations, f.Pending, f.Drained, f.Findings
		for _, w := range f.Workers {
			worker := Worker{Name: w.Name, CPUs: w.CPUs, HeldCPUs: w.HeldCPUs, Memory: w.Memory, HeldMemory: w.HeldMemory, Isolation: w.Isolation, GPUs: []Card{}}
			worker.Unreachable, worker.Drained = w.Unreachable, w.Drained
			for i := range w.Cards {
				worker.GPUs = append(worker.GPUs, cardOf(w, i))
			}
			fleet.Workers = append(fleet.Workers, worker)
		}
		status.Fleets = append(status.Fleets, fleet)
	}
	for _, q := range s.Queues {
		status.Queues = append(status.Queues, Queue{q.Name, q.Fleets, q.RunningJobs, q.QueuedJobs, q.RunningTasks, q.QueuedTasks, q.Spending})
	}
	return status
}

func cardOf(w control.WorkerStatus, i int) Card {
	read, use := w.Cards[i], w.Occupancy[i]
	card := Card{Card: read.Card, State: CardFree, Note: use.Unavailable, Used: read.Used, Utilization: read.Utilization, Holders: []Holder{}, Outsiders: []Outsider{}}
	if geometry := w.Slicing[i]; geometry != nil {
		card.Sliced, card.Slots = true, geometry.Slots
	}
	for _, h := range use.Holders {
		card.Holders = append(card.Holders, Holder{Job: h.Job.String(), Name: h.Name, Owner: account.Name(h.Owner), Share: h.Share, Slice: h.Slice, Used: h.Used})
		if card.State, card.Reserved = CardShared, card.Reserved+h.Share; h.Share == 0 {
			card.State, card.Reserved = CardHeld, card.Usable
		}
	}
	for _, o := range use.Outsiders {
		outsider := Outsider{PID: o.PID, User: o.Account, Name: o.Name, Memory: o.Memory, Slice: o.Slice}
		if o.Job != 0 {
			outsider.Job = o.Job.String()
		}
		card.Outsiders = append(card.Outsiders, outsider)
	}
	switch {
	case read.Fault != "":
		card.State = CardFailed
	case read.MIG && !card.Sliced:
		card.State = CardMIG
	case use.Unavailable != "":
		card.State = CardOutside
	case len(use.Outsiders) > 0:
		card.State = CardShared
	}
	return card
}

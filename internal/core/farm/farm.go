// Package farm describes a farm: its fleets, and the queues that use them.
package farm

import (
	"slices"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

// Sharing says how a fleet's cards may be divided.
type Sharing string

// The ways of sharing. Without sharing, a task that asks for part of a card gets all of it.
const (
	ShareMemory Sharing = "memory"
	// ShareMIG cuts cards by their geometry: MIG slices, or AMD's partitions.
	ShareMIG  Sharing = "mig"
	ShareNone Sharing = "none"
)

// ParseSharing reads a way of sharing, in any letter case. Its error is a refusal.
func ParseSharing(text string) (Sharing, error) {
	word := strings.ToLower(strings.TrimSpace(text))
	if ways := []string{string(ShareMemory), string(ShareMIG), string(ShareNone)}; !slices.Contains(ways, word) {
		return "", refuse.Errorf("%.64q is not a way of sharing%s", text, refuse.Hint(word, ways))
	}
	return Sharing(word), nil
}

// Local is the backend of the machine that the server runs on.
const Local = "local"

// DefaultQueue takes the jobs that name no queue. A farm without it uses its first queue.
const DefaultQueue = "default"

// Farm is the value of farm.yaml.
type Farm struct {
	Fleets []Fleet `json:"fleets"`
	Queues []Queue `json:"queues"`
	// Attachments is an absolute folder or an s3:// address. Empty is a folder in croft's home.
	Attachments string `json:"attachments,omitempty"`
	// Retention is how long an ended job's files are kept. Zero is until the job is removed.
	Retention unit.Duration `json:"retention_seconds,omitempty"`
}

// Fleet is one source of capacity. Zero amounts are discovered.
type Fleet struct {
	Name    string `json:"name"`
	Backend string `json:"backend"`
	// Declared is set when Cards, even if empty, stands in for discovery.
	Declared bool       `json:"declared,omitempty"`
	Cards    []gpu.Card `json:"cards,omitempty"`
	// Devices lists the discovered cards to use, by index or UUID, most preferred first. Empty means all.
	Devices []string   `json:"devices,omitempty"`
	CPUs    unit.CPUs  `json:"cpus,omitempty"`
	Memory  unit.Bytes `json:"memory_bytes,omitempty"`
	Sharing Sharing    `json:"sharing"`
	// Profiles are fixed pieces of each card. They take the place of Sharing's way of dividing it.
	Profiles []gpu.Profile `json:"profiles,omitempty"`
	// Reshape allows creating and removing idle MIG slices on real cards.
	Reshape bool `json:"reshape,omitempty"`
	// Policy names a placement policy. Empty means least-waste.
	Policy string `json:"policy,omitempty"`
	// Amounts and Attributes are its custom OpenJD capabilities, by their full names in lower case.
	// Its running allocations share each amount.
	Amounts    map[string]float64  `json:"amounts,omitempty"`
	Attributes map[string][]string `json:"attributes,omitempty"`
	Reach
	// MaxWorkers caps the hosts in use, or the jobs in an engine's queue. Zero is the backend's default.
	MaxWorkers int                 `json:"max_workers,omitempty"`
	Slurm      *SlurmSettings      `json:"slurm,omitempty"`
	Kubernetes *KubernetesSettings `json:"kubernetes,omitempty"`
	Rental     *RentalSettings     `json:"rental,omitempty"`
	Deadline   *DeadlineSettings   `json:"deadline,omitempty"`
}

// Queue is where jobs wait.
type Queue struct {
	Name string `json:"name"`
	// Fleets are tried in this order.
	Fleets []string `json:"fleets"`
	// SpillAfter is how long a task waits for one fleet before the next may take it. Nil is the default.
	SpillAfter *unit.Duration `json:"spill_after_seconds,omitempty"`
	// CondaChannels serve the jobs that name none.
	CondaChannels []string `json:"conda_channels,omitempty"`
	// Environments are entered in order, before a job's own.
	Environments []Template `json:"environments,omitempty"`
	// Budget bounds what its jobs spend together.
	Budget *Budget `json:"budget,omitempty"`
	// FairShare orders its people, and PerPerson bounds each of them.
	FairShare FairShare `json:"fair_share,omitzero"`
	PerPerson PerPerson `json:"per_person,omitzero"`
}

// Patience is the SpillAfter in force.
func (q Queue) Patience() unit.Duration {
	if q.SpillAfter == nil {
		return unit.Duration(5 * time.Minute)
	}
	return *q.SpillAfter
}

// Template is an OpenJD environment template, as it was when the farm was applied.
type Template struct {
	File string `json:"file"`
	Text string `json:"text"`
}

// Default is the farm that needs no set-up: one queue over this machine.
func Default() Farm {
	return Farm{
		Fleets: []Fleet{{Name: Local, Backend: Local, Sharing: ShareMemory}},
		Queues: []Queue{{Name: DefaultQueue, Fleets: []string{Local}}},
	}
}

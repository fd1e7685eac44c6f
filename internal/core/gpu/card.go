// Package gpu describes cards, what is happening on them, and what a task asks of them.
package gpu

import "github.com/croft/croft/internal/core/unit"

// Vendor is the maker of a card.
type Vendor string

// The vendors whose cards croft can hand to a task.
const (
	NVIDIA Vendor = "nvidia"
	AMD    Vendor = "amd"
)

// Card is what stays true of one GPU from one reading to the next.
type Card struct {
	// UUID identifies the card across restarts and renumbering. It is unique on its machine.
	UUID string `json:"uuid"`
	// Index is the card's number in its vendor's tool.
	Index  int    `json:"index"`
	Vendor Vendor `json:"vendor"`
	// Model is the name that the driver reports, or that was declared.
	Model string `json:"model"`
	BusID string `json:"bus_id,omitempty"`
	// Memory is the total that the driver reports.
	Memory unit.Bytes `json:"memory_bytes"`
	// Usable is Memory less what the driver keeps for itself. Shares come out of it.
	Usable unit.Bytes `json:"usable_memory_bytes"`
	// Nominal is the memory that a declared card is sold with. When it is 0, Sold works that out from Memory.
	Nominal unit.Bytes `json:"nominal_memory_bytes,omitempty"`
	// Units counts SMs or compute units, and is 0 when unknown.
	Units int `json:"units,omitempty"`
	// Selector names the card in its vendor's visible-devices variable.
	Selector string `json:"selector"`
	// Pretend marks a card that was declared rather than discovered.
	Pretend bool `json:"pretend"`
	// MIG is set when the card is in MIG mode, and so cannot be used whole.
	MIG    bool    `json:"mig,omitempty"`
	Slices []Slice `json:"slices,omitempty"`
	// Geometry is how the driver, or the user, says the card can be cut. It wins over croft's tables.
	Geometry *Geometry `json:"geometry,omitempty"`
}

// Slice is a MIG GPU instance that exists on a card.
type Slice struct {
	// UUID is empty for an instance that has no compute instance, in which nothing can run yet.
	UUID    string     `json:"uuid,omitempty"`
	Profile string     `json:"profile,omitempty"`
	Memory  unit.Bytes `json:"memory_bytes,omitempty"`
	Units   int        `json:"units,omitempty"`
	// It covers Size slots from Start. Size is 0 if its position is not known.
	Start int `json:"start"`
	Size  int `json:"size,omitempty"`
	// Instance is the driver's number for it on its card.
	Instance int `json:"instance,omitempty"`
}

// Status is a card with one reading of it. Nil figures are those the tool did not give.
type Status struct {
	Card
	// Fault says why the card must not be used, such as having fallen off the bus.
	Fault       string      `json:"fault,omitempty"`
	Used        *unit.Bytes `json:"used_memory_bytes"`
	Utilization *int        `json:"utilization_percent"`
	Processes   []Process   `json:"processes,omitempty"`
}

// Process is a process that has a card open.
type Process struct {
	PID    int         `json:"pid"`
	Name   string      `json:"name,omitempty"`
	Memory *unit.Bytes `json:"memory_bytes"`
	// Display marks a display server, desktop program or driver daemon, which does not make a card busy.
	Display bool `json:"display,omitempty"`
	// Slice is the UUID of the slice that it runs in, if any.
	Slice string `json:"slice,omitempty"`
}

// Spec is the value of --gpu. The zero Spec asks for nothing.
type Spec struct {
	// Count is the number of whole cards, and 0 when not stated.
	Count int `json:"count,omitempty"`
	// Share is a fraction of one card in thousandths, from 1 to 999.
	Share  int      `json:"share_milli,omitempty"`
	Models []string `json:"models,omitempty"`
	Vendor Vendor   `json:"vendor,omitempty"`
	// MinMemory and MaxMemory bound a card's memory as it is sold. Zero is no bound.
	MinMemory unit.Bytes `json:"min_card_bytes,omitempty"`
	MaxMemory unit.Bytes `json:"max_card_bytes,omitempty"`
}

// Request is all that one task asks of GPUs. The zero Request is a CPU task's.
type Request struct {
	Spec
	// Memory, when set, asks for only this much of one card.
	Memory unit.Bytes `json:"memory_bytes,omitempty"`
	// Units is the least number of SMs or compute units.
	Units int `json:"units,omitempty"`
}

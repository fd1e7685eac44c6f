// Package backend is the contract between croft's loop and a source of
// capacity. Package backendtest holds the suite that every backend passes.
package backend

import (
	"context"
	"encoding/json"
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/runner/spool"
)

// Backend starts, watches and stops allocations, for all the fleets of one kind.
//
// Methods may be called concurrently, but for one allocation there is at most
// one Start or Send, and one Watch, at a time. Every method is safe to repeat,
// in this process or in a later one that knows only the Ref. An error means
// "unknown, ask again", never that the allocation has ended.
type Backend interface {
	// Traits does not block, and its answer never changes.
	Traits() Traits
	// Survey describes a fleet. With a zero cardsSince it is quick and leaves
	// out cards that take time to find; otherwise their reading is at least that new.
	Survey(ctx context.Context, fleet farm.Fleet, cardsSince time.Time) (Survey, error)
	// Admit refuses a job that the backend can tell would never run on a fleet.
	Admit(ctx context.Context, fleet farm.Fleet, spec *job.Spec) error
	// Name gives a new allocation its key and handle. It does not block, and
	// starts nothing: both are on disk before Start is called. The handle has
	// all that later calls need, even once the fleet has left the farm. The
	// worker is empty for an engine that places work itself.
	Name(fleet farm.Fleet, worker string) (key string, handle json.RawMessage)
	// Start begins an allocation, unless that has ever been done.
	Start(ctx context.Context, launch Launch) error
	// Send delivers, in order, those of the orders that were not delivered before.
	// One that both revokes and finishes withdraws an allocation that has yet to
	// begin, which Watch reports as a death without amnesia once that is certain.
	Send(ctx context.Context, ref Ref, orders []lease.Order) error
	// Watch blocks until there are events after the cursor, which starts at 0,
	// until the reason that it is pending changes, or until the allocation is
	// proven dead, with all its processes gone. A process's first call for an allocation does not wait for news.
	Watch(ctx context.Context, ref Ref, cursor int64) (Report, error)
	// Logs calls each for the output in a range that exists now. It returns each's error.
	Logs(ctx context.Context, ref Ref, r LogRange, each func(lease.Output) error) error
	// Release frees all but the log of an allocation whose end has been recorded.
	Release(ctx context.Context, ref Ref) error
	// Remove deletes all that is left of a job, given its allocations on this backend.
	Remove(ctx context.Context, id job.ID, refs []Ref) error
}

// Previewer is a backend that hands work to an engine as a script or a manifest.
type Previewer interface {
	// Preview returns what Start would hand over, and starts nothing.
	Preview(ctx context.Context, launch Launch) (string, error)
}

// Examiner is a backend whose fleets can be tested. It tries again what has been given up, such as a login.
type Examiner interface {
	Examine(ctx context.Context, fleet farm.Fleet) []Finding
}

// Finding is the result of one test of a fleet. That of a fault says how to mend it.
type Finding struct {
	Subject string `json:"subject"`
	Fault   bool   `json:"fault,omitempty"`
	Message string `json:"message"`
}

// Traits are the differences between backends that the loop must know.
type Traits struct {
	// WholeJobs marks an engine with a runner of its own. It is lent all of a
	// job's tasks at once, runs as many at a time as it likes, and keeps to
	// the steps' dependencies itself.
	WholeJobs bool
	// Logins marks one whose workers are a fleet's Hosts, in order, which each owner reaches by a login of their own.
	Logins bool
}

// Ref identifies an allocation.
type Ref struct {
	ID     int64
	Job    job.ID
	Owner  ledger.Owner
	Key    string
	Handle json.RawMessage
}

// RefOf returns an allocation's Ref.
func RefOf(a *ledger.Allocation) Ref {
	return Ref{ID: a.ID, Job: a.Job, Owner: a.Owner, Key: a.Key, Handle: a.Handle}
}

// Launch is an allocation to start.
type Launch struct {
	Ref
	// Fleet is as it was when the allocation was named, or as near to that as is known.
	Fleet farm.Fleet
	// Spec has its Context, and in Step the request of the attempts that will be lent.
	Spec job.Spec
	// Step is ledger.WholeJob for a backend with that trait.
	Step      int
	Placement place.Placement
	Orders    []lease.Order
	// Expected is how many tasks it is likely to be lent, and is at least one.
	Expected int
	// Confined says that the machine is a container made for this allocation alone.
	// Its GPU variables are kept, and what is killed there for memory is the task.
	Confined bool
	// Rental is set for a machine that ends at a deadline.
	Rental *spool.Rental
	// Handover is set by a Preparer.
	Handover *Handover `json:",omitempty"`
}

// Report is news of an allocation.
type Report struct {
	// Events end with an Exit if it ended in order.
	Events []lease.Event
	Cursor int64
	// More says that further events are ready.
	More bool
	// Pending is why an engine has not begun the allocation yet, and is empty once it has.
	Pending string
	// Death is set if it ended in any other way. No events follow.
	Death *ledger.Death
}

// LogRange is part of an allocation's log, by the positions in its events.
type LogRange struct {
	From, To int64
	// Last, if set, allows all but about that many bytes at the end to be skipped.
	Last int64
}

// Survey is a fleet's capacity: workers for croft to pack, or slots in an engine that places work itself.
type Survey struct {
	Workers []Worker
	Slots   int
	// CardsRead is when the cards were read. It is zero if they were not, or need no reading.
	CardsRead time.Time
	// Fixed says that nothing but croft changes the fleet, so one survey is enough.
	Fixed bool
	// Remote says that workers come and go, so that a fleet is surveyed
	// whenever work waits for it. A quick survey has them as they were last seen.
	Remote bool
	// Blind says that the cards could not be read, and are as they were last seen.
	Blind    bool
	Warnings []string
}

// Worker is a machine.
type Worker struct {
	Name   string
	CPUs   unit.CPUs
	Memory unit.Bytes
	Cards  []Card
	Links  gpu.Links
	// OS and Arch are as GOOS and GOARCH name them, and Scratch is the size of the disk
	// that holds scratch folders. Needs of one that is left out are for Admit to judge.
	OS, Arch string
	Scratch  unit.Bytes
	// Unreachable is why it takes no work just now. The rest is then as it was last seen, if it ever was.
	Unreachable string
	// CannotReshape is set once the machine has refused to have its slices changed.
	CannotReshape bool
	// Isolation says in a phrase how tasks' processes are tracked and limited there.
	Isolation string
}

// Card is a card as it was last read.
type Card struct {
	gpu.Card
	Fault       string
	Used        *unit.Bytes
	Utilization *int
	Users       []User
}

// User is a process on a card.
type User struct {
	gpu.Process
	// Account is whose it is, and is empty if the process cannot be seen, as from inside a container.
	Account string
	// Key is that of the allocation it belongs to, if any.
	Key string
	// Claimant is the account that says so, unless that is the backend's own. Anyone can claim any key.
	Claimant *ledger.Owner `json:",omitempty"`
}

package ledger

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/place"
)

// WholeJob stands for an allocation's step when an engine runs all of the job's steps itself.
const WholeJob = -1

// Allocation is resources held for a job, and the tasks lent to them.
type Allocation struct {
	ID    int64  `json:"id"`
	Job   job.ID `json:"job"`
	Owner Owner  `json:"owner"`
	Lane
	// Queue is its job's as it was at opening: see QueueOf.
	Queue   string `json:"queue,omitempty"`
	Fleet   string `json:"fleet"`
	Backend string `json:"backend"`
	// Key names it uniquely to the outside world. Handle is the rest of what its backend needs after a restart.
	Key       string          `json:"key"`
	Handle    json.RawMessage `json:"handle"`
	Placement place.Placement `json:"placement"`
	Opened    time.Time       `json:"opened"`
	Closed    time.Time       `json:"closed,omitzero"`
	// Request and Bound are its lane's as they were at opening. One for a whole job has neither.
	Request *job.Request  `json:"request,omitempty"`
	Bound   time.Duration `json:"bound,omitempty"`

	// Distance and the rest of these are zero for one on this machine.
	Distance Distance `json:"distance,omitempty"`
	// Settings are its fleet's, kept until it has begun.
	Settings *farm.Fleet `json:"settings,omitempty"`
	// Width is the most allocations that its lane could have on its engine.
	Width int `json:"width,omitempty"`
	// Workers, unless it is zero, is the most tasks that an engine which has the whole job may run at once, under its owner's cap.
	Workers int `json:"workers,omitempty"`
	// Began is when it was first heard from, and Recalled when its tasks were last asked back for another.
	Began    time.Time `json:"began,omitzero"`
	Recalled time.Time `json:"recalled,omitzero"`
	// Withdrawn is set if it was told to end before it had begun.
	Withdrawn bool `json:"withdrawn,omitempty"`

	// Cursor is how far its journal has been read.
	Cursor int64 `json:"cursor,omitempty"`
	// Seq numbers its latest order, and Outbox holds those not yet acknowledged.
	Seq    int           `json:"seq"`
	Outbox []lease.Order `json:"outbox,omitempty"`
	// Lent are tasks with no start record, last added to at LentAt. Running are those with no end record.
	Lent    lease.Grants  `json:"lent,omitempty"`
	LentAt  time.Time     `json:"lent_at"`
	Running []lease.Start `json:"running,omitempty"`
	// Reports are the latest of the running tasks that have made one.
	Reports []lease.Progress `json:"reports,omitempty"`
	// Uses are large, and soon sent again, so they are not stored.
	Uses map[int]lease.Usage `json:"-"`
	// Finishing is set once it will be lent nothing more.
	Finishing bool `json:"finishing,omitempty"`
	// Move is set once its task has been told to stop, to start again elsewhere.
	Move *Move `json:"move,omitempty"`
	// Halted is why its task was told to stop for want of money.
	Halted string `json:"halted,omitempty"`
	// Last is the latest attempt to end. What environments print as they are left is logged as its output.
	Last *lease.Start `json:"last,omitempty"`
	// Ended counts its attempts, and Pace is how long recent ones took.
	Ended int           `json:"ended,omitempty"`
	Pace  time.Duration `json:"pace,omitempty"`
	// Meter is for the accounts. They end its use at Vanished, if it died some time before that was found out.
	Meter    Meter     `json:"meter,omitzero"`
	Vanished time.Time `json:"vanished,omitzero"`
}

// Move is where an allocation's task is going, and why.
type Move struct {
	Fleet     string          `json:"fleet"`
	Placement place.Placement `json:"placement"`
	Reason    string          `json:"reason"`
}

const (
	// leaseTime is the work that a lease should hold: enough to make one sync
	// cheap, little enough to lose in a power cut or to leave unevenly shared.
	leaseTime = time.Second
	// leaseAge is when a lease has turned out slower than expected, and is taken back for others to share.
	leaseAge = 2 * leaseTime
	// leaseGrowth limits trust in a pace that was measured on few tasks.
	leaseGrowth = 8
)

func (a *Allocation) running(task int) int {
	return slices.IndexFunc(a.Running, func(s lease.Start) bool { return s.Task == task })
}

func (a *Allocation) order(o lease.Order) {
	a.Seq++
	o.Seq = a.Seq
	a.Outbox = append(a.Outbox, o)
	a.Finishing = a.Finishing || o.Finish
	a.Withdrawn = a.Withdrawn || a.Waiting() && o.Revoke && o.Finish
}

func (a *Allocation) revoke()  { a.order(lease.Order{Revoke: true}) }
func (a *Allocation) dismiss() { a.order(lease.Order{Revoke: true, Finish: true}) }

func (a *Allocation) finish() {
	if !a.Finishing {
		a.order(lease.Order{Finish: true})
	}
}

func (a *Allocation) revoking() bool {
	return slices.ContainsFunc(a.Outbox, func(o lease.Order) bool { return o.Revoke })
}

// Idle reports whether it has nothing to run.
func (a *Allocation) Idle() bool { return len(a.Lent) == 0 && len(a.Running) == 0 }

// Renewable reports whether it could run a task after the one it is on.
func (a *Allocation) Renewable() bool { return !a.Finishing || a.spare() > 0 }

// spare counts lent tasks beyond the one that it is on.
func (a *Allocation) spare() int {
	if a.Step == WholeJob {
		return 0
	}
	return max(0, a.Lent.Len()+len(a.Running)-1)
}

// Until is the latest that the task it is on can end, or zero with no time limit.
func (a *Allocation) Until(now time.Time) time.Time {
	switch {
	case a.Bound == 0:
		return time.Time{}
	case len(a.Running) > 0:
		return a.Running[0].At.Add(a.Bound)
	}
	return now.Add(a.Bound)
}

// Retire ends the allocation at its next task boundary.
func (a *Allocation) Retire() {
	if a.Waiting() && a.Step != WholeJob {
		a.Withdraw()
	} else if a.Renewable() && (!a.Finishing || !a.revoking()) {
		a.dismiss()
	}
}

// Evict stops the allocation's task so that it can start again elsewhere, which costs it no retry.
func (a *Allocation) Evict(to Move) {
	a.Move = &to
	a.order(lease.Order{Revoke: true, StopAll: true, Finish: true})
}

// Halt stops the allocation's task, which fails for want of money. Those that it has yet to start are taken back.
func (a *Allocation) Halt(why string) {
	a.Halted = why
	a.order(lease.Order{Revoke: true, StopAll: true, Finish: true})
}

// Yield keeps the allocation from going past its next task boundary, and ends
// it there. Until then it can still be renewed, should the need pass.
func (a *Allocation) Yield() {
	switch {
	case a.Idle() || a.Waiting():
		a.Retire()
	case a.spare() > 0 && !a.revoking():
		a.revoke()
	}
}

// ReviewAt is when Renew should next look at the lease unprompted, or zero.
func (a *Allocation) ReviewAt() time.Time {
	if a.Distance != Near || a.spare() == 0 || a.revoking() {
		return time.Time{}
	}
	return a.LentAt.Add(leaseAge)
}

// Open adds an allocation to the job and gives it a first lease of its lane, or all
// tasks if it is for the whole job. With once it is lent no more.
func (j *Job) Open(a *Allocation, once bool, now time.Time) {
	a.Job, a.Owner, a.Queue, a.Opened = j.ID, j.Owner, j.Queue, now
	j.Allocations = append(j.Allocations, a)
	j.Fleet = a.Fleet
	if a.Step == WholeJob {
		j.lend(a, j.Tasks.Total, true, now)
		return
	}
	a.Request, a.Bound = new(j.RequestOf(a.Lane)), j.Bound(a.Lane)
	if a.Distance != Near {
		j.Crew(a.Lane, now).open(a, once)
		return
	}
	j.lend(a, 1, once, now)
}

// Renew keeps a near allocation supplied with about a second of work, or ends it when there is none left.
func (j *Job) Renew(a *Allocation, now time.Time) {
	if review := a.ReviewAt(); !review.IsZero() && !now.Before(review) {
		a.revoke()
		a.Pace = max(a.Pace, leaseTime)
	}
	if a.Finishing || a.revoking() {
		return
	}
	size := 1
	if a.Pace > 0 && (len(a.Running) == 0 || now.Sub(a.Running[0].At) < leaseTime) {
		// Leave some for the other allocations, so that all finish together.
		fair := (j.Pending(a.Lane) + a.Lent.Len()) / len(j.Allocations)
		// A runner goes through its lease whatever fails, so that must end where the job would give up.
		size = max(1, min(int(leaseTime/a.Pace), leaseGrowth*a.Ended, fair, j.mayYetFail()+1-len(a.Running)))
	}
	const worthPrefetching = 4
	if a.Idle() || size >= worthPrefetching && a.Lent.Len() <= size/2 {
		j.lend(a, size-a.Lent.Len(), false, now)
	}
}

func (j *Job) lend(a *Allocation, most int, finish bool, now time.Time) {
	var waiting Set
	span := j.all()
	if a.Step == WholeJob {
		waiting = j.selfContained()
	} else {
		waiting, span = j.waiting(a.Lane), j.Span(a.Step)
	}
	var grants lease.Grants
	all := true
	for task := range waiting.Within(span) {
		if most--; most < 0 {
			all = false
			break
		}
		grants.Add(task, j.Books.Attempts.Of(task)+1)
	}
	for _, g := range grants {
		j.Books.Pending.cut(Span{g.First, g.First + g.Count})
	}
	a.Lent, a.LentAt = append(a.Lent, grants...), now
	// A job with retries keeps its environments until its tasks have ended.
	exhausted := all && (a.Distance == Near || a.Step == WholeJob) && (j.Spec.Retry.Times == 0 || a.Idle())
	if len(grants) > 0 || exhausted {
		a.order(lease.Order{Grants: grants, Finish: finish || exhausted})
	}
}

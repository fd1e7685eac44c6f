package ledger

import (
	"cmp"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
)

// Use is a stretch of time for which a job held some resources: an allocation's,
// or where an engine runs the whole job, an attempt's.
type Use struct {
	UseID
	Job                job.ID
	Owner              Owner
	Name, Queue, Fleet string
	From, To           time.Time
	// Cards counts a share or a slice as its part of a card.
	Cards float64
	CPUs  unit.CPUs
	Readings
}

// UseID tells uses apart. Attempt is 0 for an allocation's own.
type UseID struct {
	Allocation    int64
	Task, Attempt int
}

// Readings say how busy some cards were.
type Readings struct {
	// Measured is how long they were read for, and Idle how much of that they ran nothing.
	Measured time.Duration `json:"measured,omitempty"`
	Idle     time.Duration `json:"idle,omitempty"`
	// WholeCard says that the readings were of a card which others shared.
	WholeCard bool `json:"whole_card,omitempty"`
}

func (r *Readings) add(wall unit.Duration, percent int, shared bool) {
	took := min(max(0, wall), job.MaxDuration).Std()
	r.Measured, r.Idle, r.WholeCard = r.Measured+took, r.Idle+took/100*time.Duration(100-min(max(0, percent), 100)), r.WholeCard || shared
}

// Meter is what an allocation's ended attempts say of its use.
type Meter struct {
	Readings
	// First is when the earliest started, and Last when the latest that was heard to the end ended.
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
}

// Add enters an attempt that has ended.
func (m *Meter) Add(attempt *Attempt) {
	if !attempt.Seen() {
		return
	}
	if m.First.IsZero() || attempt.Started.Before(m.First) {
		m.First = attempt.Started
	}
	if attempt.LogTo != LogEnd && attempt.Ended.After(m.Last) {
		m.Last = attempt.Ended
	}
	if g := attempt.GPU; g != nil && g.Utilization != nil {
		m.add(attempt.Wall, *g.Utilization, g.Shared)
	}
}

// Seen reports whether it is known to have started, and was not only taken for lost.
func (a *Attempt) Seen() bool { return a.LogFrom != LogEnd }

// QueueOf returns the queue that an allocation counts in, which its job may have left. An older croft did not record it.
func (j *Job) QueueOf(a *Allocation) string { return cmp.Or(a.Queue, j.Queue) }

// Holds returns what an allocation has, or has asked its engine for. An engine's cards count whole.
// One for a whole job has what its running tasks ask for.
func (j *Job) Holds(a *Allocation) (cards float64, cpus unit.CPUs) {
	switch {
	case a.Step == WholeJob:
		for _, start := range a.Running {
			r := j.Spec.Steps[j.StepOf(start.Task)].Request
			cards, cpus = cards+float64(r.GPU.Cards()), cpus+r.LeastCPUs()
		}
		return cards, cpus
	case a.Distance == Engine && a.Request != nil:
		return float64(a.Request.GPU.Cards()), a.Request.LeastCPUs()
	}
	return a.Placement.GPUs(), a.Placement.CPUs
}

// Uses returns an allocation's use that no ended attempt stands for: up to its close, or else to now.
func (j *Job) Uses(a *Allocation, now time.Time) []Use {
	if a.Step == WholeJob {
		uses := make([]Use, len(a.Running))
		for i, start := range a.Running {
			uses[i] = j.UseOf(a, &Attempt{Task: start.Task, Number: start.Attempt, Started: start.At}, now)
		}
		return uses
	}
	if a.Waiting() {
		return nil
	}
	u := j.use(a, a.since(), now)
	if !a.Closed.IsZero() {
		u.To = a.Closed
	}
	if !a.Vanished.IsZero() {
		u.To = a.Vanished
	}
	u.Cards, u.CPUs = j.Holds(a)
	u.Readings = a.Meter.Readings
	for _, usage := range a.Uses {
		if s := usage.Series; s != nil && len(s.GPUUtilization) > 0 {
			u.add(usage.Wall, mean(s.GPUUtilization), u.Cards < 1)
		}
	}
	return []Use{u.bounded()}
}

// UseOf returns the use of an attempt in an allocation for a whole job. One with no end is still running.
func (j *Job) UseOf(a *Allocation, attempt *Attempt, now time.Time) Use {
	u := j.use(a, attempt.Started, now)
	if !attempt.Ended.IsZero() && attempt.Ended.Before(now) {
		u.To = attempt.Ended
	}
	r := j.Spec.Steps[j.StepOf(attempt.Task)].Request
	u.Task, u.Attempt, u.Cards, u.CPUs = attempt.Task, attempt.Number, float64(r.GPU.Cards()), r.LeastCPUs()
	return u.bounded()
}

func (j *Job) use(a *Allocation, from, to time.Time) Use {
	// Other machines' clocks are not ours.
	return Use{UseID: UseID{Allocation: a.ID}, Job: j.ID, Owner: j.Owner, Name: j.Name, Queue: j.QueueOf(a), Fleet: a.Fleet, From: latest(a.Opened, from), To: to}
}

// bounded keeps a use possible, whatever its journal said.
func (u Use) bounded() Use {
	if u.From = u.From.Round(0); u.To.Before(u.From) {
		u.From = u.To.Round(0)
	}
	if u.To, u.Idle = u.To.Round(0), min(max(0, u.Idle), max(0, u.Measured)); u.Measured <= 0 {
		u.Readings = Readings{}
	} else if took := u.To.Sub(u.From); u.Measured > took {
		u.Measured, u.Idle = took, time.Duration(float64(took)*float64(u.Idle)/float64(u.Measured))
	}
	return u
}

// since is when it got what it holds. An engine may have begun it long before the server heard.
func (a *Allocation) since() time.Time {
	if a.Distance != Engine {
		return a.Opened
	}
	since, first := a.Began, a.Meter.First
	if first.IsZero() && len(a.Running) > 0 {
		first = a.Running[0].At
	}
	if !first.IsZero() && first.Before(since) {
		return first
	}
	return since
}

// lastSign is the latest that it is known to have been running, which is no later than now.
func (a *Allocation) lastSign(now time.Time) time.Time {
	sign := latest(a.Opened, a.Meter.Last)
	for _, start := range a.Running {
		sign = latest(sign, start.At.Add(a.Uses[start.Task].Wall.Std()))
	}
	if sign.After(now) {
		return now
	}
	return sign
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func mean(values []int) (sum int) {
	for _, v := range values {
		sum += v
	}
	return sum / len(values)
}

package plan

import (
	"slices"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/schedule"
)

// Load is a fleet that croft packs, and the work that it has.
type Load struct {
	Fleet   schedule.Fleet
	Running []Running
	Waiting []Waiting
	// People are taken to have used what they have now.
	People schedule.People
}

// Running is an allocation, and when it is expected to end. Zero is unknown.
type Running struct {
	schedule.Holder
	End time.Time
}

// Waiting is tasks of a step that have yet to start.
type Waiting struct {
	schedule.Waiter
	Tasks int
	// Spec gives their time, their limit on running at once and the steps that they follow.
	Spec *job.Spec
}

// Outlook is how a job would fare on a fleet. A zero time is unknown.
type Outlook struct {
	// Start is that of its first task, and LastStart that of its last.
	Start, LastStart, End time.Time
	First                 place.Placement
	// Why is the scheduler's reason for its not starting now, if it has one.
	Why string
}

const (
	// mostLots bounds the work for a large sweep, whose tasks are taken in so many equal lots.
	mostLots = 2000
	// mostWork is where looking ahead gives up, in waiters and holders looked at.
	mostWork = 200_000
)

// Foresee plays the scheduler forward, with every task taking its expected time, until one job has started all of its tasks.
func Foresee(load Load, id job.ID, now time.Time) Outlook {
	f := future{Load: Load{load.Fleet, slices.Clone(load.Running), slices.Clone(load.Waiting), load.People}, id: id, now: now, lots: map[schedule.Rank]int{}}
	for _, w := range f.Waiting {
		f.lots[w.Rank] = (w.Tasks + mostLots - 1) / mostLots
	}
	for work := 0; work < mostWork; work += len(f.Waiting) + len(f.Running) {
		if f.decide(); !slices.ContainsFunc(f.Waiting, func(w Waiting) bool { return w.Job == id }) {
			if f.outlook.LastStart = f.now; !f.endless {
				f.outlook.End = f.end
			}
			break
		}
		if !f.advance() {
			break
		}
	}
	if f.outlook.Start.Equal(now) { // only its own later tasks wait
		f.outlook.Why = ""
	}
	return f.outlook
}

type future struct {
	Load
	id       job.ID
	now, end time.Time
	// lots has the number of tasks that each step starts as one.
	lots               map[schedule.Rank]int
	endless, explained bool
	outlook            Outlook
}

func (f *future) decide() {
	snapshot := schedule.Snapshot{Now: f.now, Fleets: []schedule.Fleet{f.Fleet}, Queue: &schedule.Queue{}, People: f.People}
	running := map[job.ID]int{}
	for _, r := range f.Running {
		snapshot.Holders = append(snapshot.Holders, r.Holder)
		running[r.Job]++
	}
	for _, w := range f.Waiting {
		if w.Want = (w.Tasks + f.lots[w.Rank] - 1) / f.lots[w.Rank]; w.Spec.MaxParallel > 0 {
			w.Want = min(w.Want, w.Spec.MaxParallel-running[w.Job])
		}
		if !f.follows(w) {
			snapshot.Queue.Put(w.Waiter)
		}
	}
	if at := slices.IndexFunc(f.Waiting, func(w Waiting) bool { return w.Job == f.id }); at >= 0 && !f.explained {
		reason, _ := schedule.Explain(snapshot).Why(f.Waiting[at].Rank)
		f.outlook.Why, f.explained = reason.Message, true
	}
	for _, start := range schedule.Decide(snapshot).Starts {
		w := &f.Waiting[slices.IndexFunc(f.Waiting, func(w Waiting) bool { return w.Rank == start.Rank })]
		if running[w.Job]++; w.Spec.MaxParallel == 0 || running[w.Job] <= w.Spec.MaxParallel {
			f.start(w, start.Placement)
		}
	}
	f.Waiting = slices.DeleteFunc(f.Waiting, func(w Waiting) bool { return w.Tasks == 0 })
}

// follows reports whether a step that w depends on has yet to end.
func (f *future) follows(w Waiting) bool {
	needs := func(r schedule.Rank) bool {
		return r.Job == w.Job && r.Step >= 0 && slices.Contains(w.Spec.Steps[w.Step].DependsOn, w.Spec.Steps[r.Step].Name)
	}
	return len(w.Spec.Steps[w.Step].DependsOn) > 0 &&
		(slices.ContainsFunc(f.Waiting, func(o Waiting) bool { return needs(o.Rank) }) || slices.ContainsFunc(f.Running, func(r Running) bool { return needs(r.Rank) }))
}

func (f *future) start(w *Waiting, p place.Placement) {
	tasks := min(w.Tasks, f.lots[w.Rank])
	w.Tasks -= tasks
	r := Running{Holder: schedule.Holder{Rank: w.Rank, Person: w.Person, Fleet: f.Fleet.Name, Placement: p, Amounts: w.Amounts}}
	r.GPUs, r.Weight = w.Holds(p)
	if each := TaskTime(w.Spec, w.Step, p); each > 0 {
		r.End = f.now.Add(Times(each, tasks))
	}
	if w.Bound > 0 {
		r.Until = f.now.Add(Times(w.Bound, tasks))
	}
	if f.Running = append(f.Running, r); w.Job != f.id {
		return
	}
	if f.outlook.Start.IsZero() {
		f.outlook.Start, f.outlook.First = f.now, p
	}
	if f.endless = f.endless || r.End.IsZero(); r.End.After(f.end) {
		f.end = r.End
	}
}

// advance goes to the next end, and reports false if none is known.
func (f *future) advance() bool {
	var next time.Time
	for _, r := range f.Running {
		if !r.End.IsZero() && (next.IsZero() || r.End.Before(next)) {
			next = r.End
		}
	}
	if next.After(f.now) {
		f.now = next
	}
	f.Running = slices.DeleteFunc(f.Running, func(r Running) bool { return !r.End.IsZero() && !r.End.After(f.now) })
	return !next.IsZero()
}

// TaskTime is how long a step's task is expected to take where it is placed: its forecast, or else its time limit. Zero is unknown.
func TaskTime(spec *job.Spec, step int, p place.Placement) time.Duration {
	if forecast, ok := spec.Forecasts.On(cardOf(p)); ok {
		return forecast.Std()
	}
	return spec.Steps[step].Request.Time.Std()
}

// Times multiplies a time, up to the longest that a job can ask for.
func Times(d time.Duration, n int) time.Duration {
	return time.Duration(min(float64(d)*float64(n), float64(job.MaxDuration)))
}

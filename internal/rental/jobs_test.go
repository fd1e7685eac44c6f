package rental

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/core/unit"
)

// runnersMargin is how long before its machine's deadline a runner stops its task, and longestSave how long a result may take to leave.
const (
	runnersMargin = 2 * time.Minute
	longestSave   = 40 * time.Second
)

// chore is a simulated job, whose tasks each take one card.
type chore struct {
	id       job.ID
	owner    ledger.Owner
	queue    int
	priority int
	work     rent.Work
	// It has no task to offer before from, and for pause after each one ends, as between steps.
	from        time.Time
	each, pause time.Duration

	pending, succeeded int
	failed             job.Cause
	tasks              []*task
}

func (c *chore) over() bool { return c.pending+len(c.tasks) == 0 }

// task is one that has a machine. Its result is only there until it is safe.
type task struct {
	on         *box
	ends, safe time.Time
	stopped    bool
}

func (t *task) stop(w *world, at time.Time) {
	if !t.stopped && at.Before(t.ends) {
		t.stopped, t.ends, t.safe = true, at, at.Add(w.between(0, longestSave))
	}
}

func (w *world) submit(tasks int, each time.Duration, budget *unit.USD) *chore {
	c := &chore{id: job.ID(len(w.jobs) + 1), from: w.now, each: each, pending: tasks}
	c.work = rent.Work{Request: job.Request{GPU: gpu.Request{Spec: gpu.Spec{Count: 1}}}, Rent: job.Rent{Budget: budget}}
	w.jobs = append(w.jobs, c)
	return c
}

// runOn is a machine's runners, which need no server. Its end is zero if none is in sight.
func (w *world) runOn(b *box, end time.Time) {
	for _, c := range w.jobs {
		for _, t := range c.tasks {
			if t.on != b || b.unlucky {
				continue
			}
			if closing := b.deadline.Add(-runnersMargin); !w.now.Before(closing) {
				t.stop(w, slices.MaxFunc([]time.Time{closing, w.before}, time.Time.Compare))
			}
			if !end.IsZero() && !w.now.Before(end) && end.Before(t.safe) {
				w.breach(lost, "%s ended at %s, and a result of job %s would have been safe at %s", b.Name, end, c.id, t.safe)
			}
		}
	}
}

// deserted returns when a machine ended itself in the outage that has just passed, with its results safe, or zero.
func (w *world) deserted(b *box) time.Time {
	if b.cloud.terms.Unattended != "" || w.holders(b) == 0 || b.unlucky {
		return time.Time{}
	}
	done := w.before
	for _, c := range w.jobs {
		for _, t := range c.tasks {
			if t.on == b && t.safe.After(done) {
				done = t.safe
			}
		}
	}
	if done = done.Add(w.patience); done.After(w.now) {
		return time.Time{}
	}
	return done
}

// schedule is the scheduler's own turn, which it takes whenever the server is there, by the last view that it was given.
func (w *world) schedule() {
	for _, c := range w.jobs {
		c.tasks = slices.DeleteFunc(c.tasks, func(t *task) bool { return w.collect(c, t) })
		if wait := w.view.Waits[c.id]; wait.Cause != "" && len(c.tasks) == 0 && c.pending > 0 {
			c.pending, c.failed = 0, wait.Cause
		}
	}
	for _, c := range w.ranked() {
		for _, b := range w.boxes {
			open := slices.Contains(w.view.Seats[b.Name].Open, c.id) && w.answers(b)
			for open && c.pending > 0 && !w.now.Before(c.from) && w.holders(b) < b.cards {
				ends := w.now.Add(c.each)
				c.pending, c.tasks = c.pending-1, append(c.tasks, &task{on: b, ends: ends, safe: ends.Add(w.between(0, longestSave))})
			}
		}
	}
}

// collect reports whether the scheduler has learnt of a task's end.
func (w *world) collect(c *chore, t *task) bool {
	worker, _ := w.loop.Worker(t.on.Name)
	switch {
	case t.on.unlucky || !t.on.alive() && t.on.ended.Before(t.safe):
		if worker.Gone != nil {
			c.pending++
			w.befalls("a task that starts again elsewhere", 1)
		}
		return worker.Gone != nil
	case w.now.Before(t.safe):
		if slices.ContainsFunc(w.view.Seats[t.on.Name].Spent, func(s rent.Spent) bool { return s.Job == c.id }) {
			t.stop(w, w.now)
		}
		return false
	case !t.on.alive() && worker.Gone == nil:
		return false
	case t.stopped:
		c.failed = job.OverBudget
		w.befalls("a task that is stopped by its budget", 1)
	default:
		c.succeeded++
		w.befalls("a task that succeeds", 1)
	}
	c.from = w.now.Add(c.pause)
	return true
}

func (w *world) answers(b *box) bool {
	worker, _ := w.loop.Worker(b.Name)
	return b.answers(w.now) && worker.Login != "" && w.now.Before(worker.Deadline.Add(-runnersMargin))
}

func (w *world) holders(b *box) (tasks int) {
	for _, c := range w.jobs {
		for _, t := range c.tasks {
			if t.on == b {
				tasks++
			}
		}
	}
	return tasks
}

func (w *world) ranked() []*chore {
	return slices.SortedStableFunc(slices.Values(w.jobs), func(a, b *chore) int { return b.priority - a.priority })
}

func capOf(queue farm.Queue, owner ledger.Owner) *farm.Budget {
	return queue.PerPerson.For(int(owner), func() string { return "" }).Budget
}

// Exchange implements Scheduler.
func (w *world) Exchange(_ context.Context, view rent.View) (rent.Demand, error) {
	w.crashPoint("before a turn")
	w.view = view
	w.schedule()
	d := rent.Demand{Farm: w.farm, Drained: w.drained, Answering: map[string]*place.Node{}}
	for _, b := range w.boxes {
		if b.alive() && w.answers(b) {
			node := &place.Node{CPUs: 16 * unit.CPU}
			for i := w.holders(b); i < b.cards; i++ {
				node.Cards = append(node.Cards, place.Card{Card: l4})
				node.Cards[len(node.Cards)-1].UUID = strconv.Itoa(i)
			}
			d.Answering[b.Name] = node
		}
	}
	for _, c := range w.ranked() {
		queue := w.farm.Queues[c.queue]
		need := rent.Need{Purse: rent.PurseOf(w.farm, queue, c.id, c.work.Rent.Budget), Work: c.work, Priority: c.priority, Fleets: queue.Fleets, On: map[string]int{}}
		need.Owner, need.Personal = c.owner, capOf(queue, c.owner)
		for _, t := range c.tasks {
			need.On[t.on.Name]++
		}
		if !w.now.Before(c.from) {
			need.Want = c.pending
		}
		if need.Tasks, need.Parallel = c.pending+len(c.tasks), need.Want+len(c.tasks); need.Parallel > 0 {
			d.Needs = append(d.Needs, need)
		}
	}
	if w.sabotage.demand != nil {
		w.sabotage.demand(&d)
	}
	return d, nil
}

package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/rebalance"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/schedule"
)

const (
	// mostBlocked bounds the waiting requests that a plan tries to serve.
	mostBlocked = 8
	movePoll    = 20 * time.Millisecond
)

// Rebalancing is what to move tasks for. With no goal it opens room for the
// jobs at the head of the queue, or else spreads load.
type Rebalancing struct {
	// Queue names the queue over whose fleets tasks move, and is "" for the default one.
	Queue string
	Drain []string
	Room  []job.ID
	// OnlyResumable leaves alone the jobs that have no checkpoint folder of their own.
	OnlyResumable bool
}

// Rebalance plans moves and changes nothing.
func (c *Controller) Rebalance(ctx context.Context, r Rebalancing) (plan rebalance.Result, err error) {
	if err := c.refresh(ctx, freshEnough); err != nil {
		return plan, err
	}
	var l *layout
	if lookErr := c.look(ctx, func(s *state) { l, err = s.layout(r) }); lookErr != nil || err != nil {
		return plan, cmp.Or(lookErr, err)
	}
	return l.plan(), nil
}

// Move makes the moves of resumable tasks one at a time, and returns those it
// made. It plans again before each, since the farm goes on changing. If it is
// interrupted, the move under way is completed and no other begins.
func (c *Controller) Move(ctx context.Context, r Rebalancing) (rebalance.Result, error) {
	c.moving.Lock()
	defer c.moving.Unlock()
	r.OnlyResumable = true
	first, err := c.Rebalance(ctx, r)
	if err != nil || len(first.Moves) == 0 {
		return first, err
	}
	done := rebalance.Result{Opened: first.Opened, Unmet: first.Unmet}
	for range first.Moves {
		var evicted int64
		err := c.do(ctx, func(s *state) error {
			l, err := s.layout(r)
			if err != nil {
				return err
			}
			// Once the room is open, spreading could close it again.
			l.goal.OrSpread = l.goal.OrSpread && len(first.Opened) == 0
			if plan := l.plan(); len(plan.Moves) > 0 && (len(first.Opened) == 0 || len(l.goal.Room) > 0) {
				done.Moves, evicted = append(done.Moves, plan.Moves[0]), s.evict(l, plan.Moves[0])
			}
			return nil
		})
		if err == nil && evicted != 0 {
			err = c.awaitClose(ctx, evicted)
		}
		if err != nil || evicted == 0 {
			return done, err
		}
	}
	return done, nil
}

func (c *Controller) awaitClose(ctx context.Context, id int64) error {
	for open := true; open; time.Sleep(movePoll) {
		if err := c.look(ctx, func(s *state) { open = slices.ContainsFunc(s.held, func(h *held) bool { return h.ID == id }) }); err != nil {
			return err
		}
	}
	return c.refresh(ctx, 0)
}

// layout is a queue's machines and tasks, as the planner takes them.
type layout struct {
	nodes   []*place.Node
	running []rebalance.Workload
	goal    rebalance.Goal
	// idle is set when the goal that was asked for is met already.
	idle bool
	// allocations go with running, and places with the nodes' names.
	allocations []*held
	places      map[string]workerRef
}

type workerRef struct{ fleet, worker string }

func (l *layout) plan() rebalance.Result {
	if l.idle {
		return rebalance.Result{}
	}
	return rebalance.Plan(l.nodes, l.running, l.goal)
}

func (s *state) layout(r Rebalancing) (*layout, error) {
	queue, err := s.farm.Route(r.Queue, "")
	if err != nil {
		return nil, err
	}
	l := &layout{goal: rebalance.Goal{Drain: r.Drain, OnlyMovable: r.OnlyResumable}, places: map[string]workerRef{}}
	var names []string
	for _, name := range queue.Fleets {
		f := s.fleet(name)
		for _, node := range s.nodes(f) {
			ref := workerRef{name, node.Name}
			// Workers of different fleets may share a name.
			if node.Name = name; len(f.survey.Workers) > 1 {
				node.Name += "/" + ref.worker
			}
			l.nodes, l.places[node.Name], names = append(l.nodes, node), ref, append(names, node.Name)
			s.occupy(l, node, queue)
		}
	}
	for _, name := range r.Drain {
		if !slices.Contains(names, name) {
			return nil, refuse.Errorf("--drain: queue %q has no node %q%s", queue.Name, name, refuse.Hint(name, names))
		}
	}
	s.chooseRoom(l, r, queue)
	return l, nil
}

// occupy puts on a node what it holds, and lists the tasks that could go anywhere in the queue.
func (s *state) occupy(l *layout, node *place.Node, queue farm.Queue) {
	ref := l.places[node.Name]
	for _, h := range s.held {
		if h.Move != nil && (workerRef{h.Move.Fleet, h.Move.Placement.Node}) == ref {
			node.Take(h.Move.Placement)
		}
		if f := s.fleetOf(h); f == nil || (workerRef{f.Name, h.Placement.Node}) != ref {
			continue
		}
		node.Take(h.Placement)
		if len(h.Running) != 1 || h.Move != nil || h.job.Books.Cancelling || !s.mayUse(h.job, queue) {
			continue
		}
		w := rebalance.Workload{Name: workloadName(h.job), Request: h.job.Spec.Steps[h.Step].Request, Placement: h.Placement, Movable: h.job.Spec.Checkpoint != nil}
		if w.Placement.Node = node.Name; h.job.Tasks.Total > 1 {
			w.Name += fmt.Sprintf(" task %d", h.Running[0].Task)
		}
		l.running, l.allocations = append(l.running, w), append(l.allocations, h)
	}
}

func workloadName(j *ledger.Job) string { return fmt.Sprintf("job %s (%s)", j.ID, j.Name) }

// mayUse reports whether a job may run on every fleet of a queue.
func (s *state) mayUse(j *ledger.Job, queue farm.Queue) bool {
	route, _ := s.farm.Route(j.Spec.Queue, j.Spec.Fleet)
	return !slices.ContainsFunc(queue.Fleets, func(name string) bool { return !slices.Contains(route.Fleets, name) })
}

// chooseRoom picks the waiting work to open room for. A named job that is not waiting needs none.
func (s *state) chooseRoom(l *layout, r Rebalancing, queue farm.Queue) {
	add := func(j *ledger.Job, step int) {
		l.goal.Room = append(l.goal.Room, place.Workload{Name: workloadName(j), Request: j.Spec.Steps[step].Request})
	}
	for _, id := range r.Room {
		j := s.jobs[id]
		for step := 0; j != nil && step < len(j.Spec.Steps); step++ {
			if j.Wants(step) > 0 {
				add(j, step)
			}
		}
	}
	if l.goal.OrSpread = len(r.Drain)+len(r.Room) == 0; !l.goal.OrSpread {
		l.idle = len(r.Drain)+len(l.goal.Room) == 0
		return
	}
	s.queue.Heads(func(first schedule.Waiter, _ int) {
		if j := s.jobs[first.Job]; j != nil && len(l.goal.Room) < mostBlocked && s.mayUse(j, queue) {
			add(j, first.Step)
		}
	})
}

// evict begins a move, and returns the allocation that it ends.
func (s *state) evict(l *layout, m rebalance.Move) int64 {
	h, to := l.allocations[m.Workload], l.places[m.To.Node]
	m.To.Node = to.worker
	h.Evict(ledger.Move{Fleet: to.fleet, Placement: m.To, Reason: m.Reason})
	s.touch(h.job)
	return h.ID
}

// destination keeps a moving task's new place for it while it stops.
func destination(from schedule.Holder, to ledger.Move) schedule.Holder {
	h := schedule.Holder{Rank: from.Rank, Fleet: to.Fleet, Placement: to.Placement}
	if to.Fleet == from.Fleet && to.Placement.Node == from.Placement.Node {
		h.Placement.CPUs, h.Placement.Memory = 0, 0 // it has those already
	}
	return h
}

// arrive starts a moved task in its new place. If that has gone, the task waits in the queue like any other.
func (s *state) arrive(h *held) {
	j, f, to := h.job, s.fleet(h.Move.Fleet), h.Move.Placement
	if f == nil || j.Wants(h.Step) == 0 {
		return
	}
	for _, node := range s.nodes(f) {
		gone := func(hold place.Hold) bool {
			return node.Card(hold.UUID) == nil || node.Card(hold.UUID).Unavailable != ""
		}
		if node.Name == to.Node && !slices.ContainsFunc(to.Cards, gone) {
			s.allocate(j, f, schedule.Start{Rank: rank(j, h.Step), Fleet: f.Name, Placement: to})
		}
	}
}

package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/rebalance"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/schedule"
)

// mostBlocked bounds the waiting requests that a plan tries to serve.
const mostBlocked = 8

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

// layout is a queue's machines and tasks, as the planner takes them.
type layout struct {
	nodes   []*place.Node
	running []rebalance.Workload
	goal    rebalance.Goal
	// idle is set when the goal that was asked for is met already.
	idle bool
	// named are the workloads that room was asked for.
	named []string
	// allocations go with running, and places with the nodes' names.
	allocations []*held
	places      map[string]workerRef
}

type workerRef struct{ fleet, worker string }

func (l *layout) plan() rebalance.Result {
	if l.idle {
		return rebalance.Result{}
	}
	plan := rebalance.Plan(l.nodes, l.running, l.goal)
	named := func(w place.Placed) bool { return slices.Contains(l.named, w.Name) }
	if len(l.named) == 0 || len(l.goal.Drain) > 0 || len(plan.Opened) == 0 || slices.ContainsFunc(plan.Opened, named) {
		return plan
	}
	var futile rebalance.Result
	for _, name := range l.named {
		reason := fmt.Sprintf("stays blocked: the room that moves can open would go to %s, which is ahead of it", plan.Opened[0].Name)
		futile.Unmet = append(futile.Unmet, place.Unplaced{Workload: place.Workload{Name: name}, Reason: reason})
	}
	return futile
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
		for _, node := range s.destinations(f) {
			ref := workerRef{name, node.Name}
			// Workers of different fleets may share a name.
			if node.Name = name; len(f.survey.Workers) > 1 {
				node.Name += "/" + ref.worker
			}
			l.nodes, l.places[node.Name], names = append(l.nodes, node), ref, append(names, node.Name)
		}
	}
	for _, node := range l.nodes {
		s.occupy(l, node)
	}
	for _, name := range r.Drain {
		if !slices.Contains(names, name) {
			return nil, refuse.Errorf("--drain: queue %q has no node %q%s", queue.Name, name, refuse.Hint(name, names))
		}
	}
	s.chooseRoom(l, r)
	return l, nil
}

// destinations returns the machines that tasks may move between. A drained one empties itself,
// and a rented one is for the jobs that pay for it.
func (s *state) destinations(f *fleet) []*place.Node {
	shut, inUse := s.shut(f), map[string]bool{}
	for _, h := range s.held {
		if s.fleetOf(h) == f {
			inUse[h.Placement.Node] = true
		}
	}
	return slices.DeleteFunc(s.nodes(f), func(n *place.Node) bool {
		if f.rents() || shut[""] != "" || shut[n.Name] != "" {
			return true
		}
		if len(inUse) < f.MaxWorkers {
			inUse[n.Name] = true
		}
		return f.MaxWorkers > 0 && !inUse[n.Name]
	})
}

// occupy puts on a node what it holds, and lists the tasks that could go anywhere in the queue.
func (s *state) occupy(l *layout, node *place.Node) {
	ref := l.places[node.Name]
	for _, h := range s.held {
		if h.Move != nil && (workerRef{h.Move.Fleet, h.Move.Placement.Node}) == ref {
			node.Take(h.Move.Placement)
		}
		if !s.isOn(h, s.fleet(ref.fleet), ref.worker) {
			continue
		}
		node.Take(h.Placement)
		if len(h.Running) != 1 || h.Move != nil || h.job.Stopping() || h.job.Spec.Interactive() || !s.mayUse(h.job, l) {
			continue
		}
		w := rebalance.Workload{Name: workloadName(h.job), Request: h.job.RequestOf(h.Lane), Placement: h.Placement, Movable: h.job.Spec.Checkpoint != nil}
		if w.Placement.Node = node.Name; h.job.Tasks.Total > 1 {
			w.Name += fmt.Sprintf(" task %d", h.Running[0].Task)
		}
		l.running, l.allocations = append(l.running, w), append(l.allocations, h)
	}
}

func workloadName(j *ledger.Job) string { return fmt.Sprintf("job %s (%s)", j.ID, j.Name) }

// mayUse reports whether a job may run on every machine of a layout.
func (s *state) mayUse(j *ledger.Job, l *layout) bool {
	route := s.routeOf(j)
	for _, ref := range l.places {
		f := s.fleet(ref.fleet)
		if !slices.Contains(route.Fleets, f.Name) || s.refuses(f, j.Spec, j.Books.LeftOut) != "" || slices.Contains(s.closedHosts(f, j.Owner), ref.worker) {
			return false
		}
		for i := range j.Spec.Steps {
			// The planner knows nothing of the amounts that are free on another fleet.
			step := &j.Spec.Steps[i]
			if f.unsuited(step, ref.worker) || step.Needs.Held() != nil && f.Name != l.places[l.nodes[0].Name].fleet {
				return false
			}
		}
	}
	return true
}

// chooseRoom picks the waiting work to open room for. The queue gives room to
// the best-ranked job that fits, so those ahead of a named job need theirs too.
func (s *state) chooseRoom(l *layout, r Rebalancing) {
	var named []schedule.Rank
	for _, id := range r.Room {
		j := s.jobs[id]
		if j == nil {
			continue
		}
		for lane := range j.Lanes {
			if j.Wants(lane) > 0 {
				named, l.named = append(named, rank(j, lane)), append(l.named, workloadName(j))
			}
		}
	}
	l.goal.OrSpread = len(r.Drain)+len(r.Room) == 0
	l.idle = !l.goal.OrSpread && len(r.Drain)+len(named) == 0
	waiting := slices.Clone(named)
	s.queue.Heads(func(first schedule.Waiter, _ int) {
		wanted := l.goal.OrSpread || slices.ContainsFunc(named, first.Before) && !slices.Contains(named, first.Rank)
		if j := s.jobs[first.Job]; wanted && j != nil && len(waiting)-len(named) < mostBlocked && s.mayUse(j, l) {
			waiting = append(waiting, first.Rank)
		}
	})
	slices.SortFunc(waiting, schedule.Rank.Compare)
	for _, w := range waiting {
		j := s.jobs[w.Job]
		l.goal.Room = append(l.goal.Room, place.Workload{Name: workloadName(j), Request: j.RequestOf(laneOf(w))})
	}
}

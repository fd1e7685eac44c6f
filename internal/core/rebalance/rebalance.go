// Package rebalance plans moves of running workloads: to spread load, to empty
// nodes, or to open room for requests that are blocked.
package rebalance

import (
	"fmt"
	"slices"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/unit"
)

// Workload is something that runs, and what it holds.
type Workload struct {
	Name      string
	Request   job.Request
	Placement place.Placement
	// Movable says that it resumes from a checkpoint. Any other would start over.
	Movable bool
	// Save is the size of its checkpoint. If it is nil, all the memory that it holds stands in.
	Save *unit.Bytes
}

// Goal is what a plan is for. The zero Goal spreads load.
type Goal struct {
	// Drain names nodes to empty. Nothing moves onto them.
	Drain []string
	// Room lists requests to open room for, most urgent first. It comes after Drain.
	Room []place.Workload
	// OrSpread spreads load if none of Room can be served.
	OrSpread bool
	// OnlyMovable leaves every other workload where it is.
	OnlyMovable bool
}

// Move stops a workload and starts it elsewhere.
type Move struct {
	// Workload is a place in the list that Plan was given, and Name that one's name.
	Workload int
	Name     string
	From, To place.Placement
	Reason   string
	Downtime unit.Duration
	// Movable is the workload's. Without it the work done so far is lost too.
	Movable bool
}

// Result is a plan.
type Result struct {
	// Moves are to be made in order. Each has room once its own workload has
	// stopped, so a plan may be abandoned after any of them.
	Moves []Move
	// Opened says where requests of Room fit, all at once, after the moves.
	Opened []place.Placed
	// Unmet lists the workloads that stay on a drained node, and the requests that stay blocked.
	Unmet []place.Unplaced
}

// Plan returns moves towards a goal. The nodes must hold the running workloads' placements, and
// whatever else they hold stays put. Nothing is changed, and the same input gives the same plan.
// Planning again after the moves gives none, except that several requests of Room may compete anew.
func Plan(nodes []*place.Node, running []Workload, goal Goal) Result {
	s := newState(nodes, running, goal)
	if len(goal.Drain) > 0 {
		s.drain()
	}
	blocked := s.openAll(goal.Room)
	if len(goal.Drain) == 0 && (len(goal.Room) == 0 || goal.OrSpread && len(s.Opened) == 0) {
		if s.spread(); len(s.Moves) > 0 {
			blocked = s.openAll(goal.Room)
		}
	}
	s.Unmet = append(s.Unmet, blocked...)
	return s.Result
}

// state is the cluster as it is after the moves so far.
type state struct {
	Result
	nodes   []*node
	byName  map[string]*node
	shapes  map[string]*shape
	changes []*node
}

type node struct {
	*place.Node
	rank     int
	draining bool
	// tenants are the workloads on it that may be moved, and pinned the rest.
	tenants, pinned []*tenant
	load            float64
}

type tenant struct {
	Workload
	index int
	shape *shape
	moves int
	// downtime is that of a move within its node, which ranks it against the others.
	downtime unit.Duration
}

// A shape is a request, and where it fits. That is worked out again only for nodes that have changed.
type shape struct {
	request job.Request
	fits    []bool
	homes   int
	seen    int
}

func newState(nodes []*place.Node, running []Workload, goal Goal) *state {
	s := &state{byName: map[string]*node{}, shapes: map[string]*shape{}}
	for i, original := range nodes {
		n := &node{Node: original.Clone(), rank: i, draining: slices.Contains(goal.Drain, original.Name), load: loadOf(original)}
		s.nodes, s.byName[n.Name] = append(s.nodes, n), n
	}
	for i, w := range running {
		t := &tenant{Workload: w, index: i, shape: s.shapeOf(w.Request), downtime: Downtime(w, w.Placement)}
		switch n := s.byName[w.Placement.Node]; {
		case n == nil:
		case goal.OnlyMovable && !w.Movable:
			n.pinned = append(n.pinned, t)
		default:
			n.tenants = append(n.tenants, t)
		}
	}
	return s
}

func (s *state) shapeOf(r job.Request) *shape {
	key := keyOf(r)
	if s.shapes[key] == nil {
		s.shapes[key] = &shape{request: r}
	}
	return s.shapes[key]
}

// fitting brings a shape up to date.
func (s *state) fitting(sh *shape) *shape {
	stale := s.changes[sh.seen:]
	if sh.fits == nil {
		sh.fits, stale = make([]bool, len(s.nodes)), s.nodes
	}
	for _, n := range stale {
		if sh.fits[n.rank] {
			sh.homes--
		}
		if sh.fits[n.rank] = !n.draining && n.Fits(sh.request); sh.fits[n.rank] {
			sh.homes++
		}
	}
	sh.seen = len(s.changes)
	return sh
}

func (s *state) changed(n *node) {
	n.load, s.changes = loadOf(n.Node), append(s.changes, n)
}

func (s *state) move(t *tenant, to place.Placement, reason string) {
	source, target := s.byName[t.Placement.Node], s.byName[to.Node]
	s.Moves = append(s.Moves, Move{
		Workload: t.index, Name: t.Name, From: t.Placement, To: to, Reason: reason, Downtime: Downtime(t.Workload, to), Movable: t.Movable,
	})
	source.Release(t.Placement)
	target.Take(to)
	t.Placement, t.moves = to, t.moves+1
	source.tenants = slices.DeleteFunc(source.tenants, func(other *tenant) bool { return other == t })
	// The order of tenants decides ties, so it must not depend on the moves so far.
	at, _ := slices.BinarySearchFunc(target.tenants, t, func(a, b *tenant) int { return a.index - b.index })
	target.tenants = slices.Insert(target.tenants, at, t)
	s.changed(source)
	s.changed(target)
}

// mostHomes is how many nodes with room are weighed for one workload.
const mostHomes = 32

// home chooses among the nodes where a shape fits, as they are or as trial has them instead.
// It takes the tightest node, which leaves the most room for the next workload.
func (s *state) home(sh *shape, trial map[*node]*place.Node) (place.Placement, bool) {
	var homes []*place.Node
	s.fitting(sh)
	for _, n := range s.nodes {
		if changed := trial[n]; changed != nil {
			homes = append(homes, changed)
		} else if sh.fits[n.rank] && len(homes) < mostHomes {
			homes = append(homes, n.Node)
		}
	}
	p, ok := place.Best(homes, sh.request)
	if ok && len(p.Cards) == 1 && p.Cards[0].Slice != nil {
		return within(homes[slices.IndexFunc(homes, func(n *place.Node) bool { return n.Name == p.Node })], sh.request)
	}
	return p, ok
}

// within places r on one node by the default policy, which keeps the card's other positions usable.
func within(n *place.Node, r job.Request) (place.Placement, bool) {
	return place.Chooser{}.Place([]*place.Node{n}, r, nil)
}

// open lists the nodes that may take workloads.
func (s *state) open() []*place.Node {
	var open []*place.Node
	for _, n := range s.nodes {
		if !n.draining {
			open = append(open, n.Node)
		}
	}
	return open
}

func keyOf(r job.Request) string {
	return fmt.Sprintf("%d %d %d %d %q", r.CPUs, r.Memory, r.GPU.Memory, r.GPU.Units, r.GPU.Spec.String())
}

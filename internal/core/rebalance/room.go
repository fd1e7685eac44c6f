package rebalance

import (
	"cmp"
	"slices"

	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/unit"
)

// Bounds on the search for room.
const (
	// Every set of up to exactSize workloads is tried, on nodes that have at most mostSets such sets.
	exactSize = 3
	mostSets  = 2000
	// mostTrials is how many sets of one size are tried for homes.
	mostTrials = 200
)

// openAll holds room for each request that it can serve, and returns the others.
func (s *state) openAll(requests []place.Workload) (blocked []place.Unplaced) {
	// Room only gets scarcer, so a shape that failed once is not searched for again.
	hopeless := map[*shape]string{}
	for _, w := range requests {
		sh := s.shapeOf(w.Request)
		if hopeless[sh] == "" {
			if p, ok := s.makeRoom(sh, "opens room for "+w.Name); ok {
				s.byName[p.Node].Take(p)
				s.changed(s.byName[p.Node])
				s.Opened = append(s.Opened, place.Placed{Workload: w, Placement: p})
				continue
			}
			hopeless[sh] = "stays blocked: " + s.whyBlocked(w)
		}
		blocked = append(blocked, place.Unplaced{Workload: w, Reason: hopeless[sh]})
	}
	return blocked
}

func (s *state) whyBlocked(w place.Workload) string {
	open := s.open()
	if len(open) == 0 {
		return "every node is being emptied"
	}
	if never := place.Never(open, w.Request); never != "" {
		return never
	}
	return place.Why(open, w.Request) + "; no moves were found that change that"
}

// A clearing is a set of workloads without which a request fits their node, and of which none can stay.
type clearing struct {
	node    *node
	leavers []*tenant
}

// makeRoom makes the fewest moves that it can find after which a shape fits, and says where.
// If it fails it has moved nothing.
func (s *state) makeRoom(sh *shape, reason string) (place.Placement, bool) {
	if s.fitting(sh).homes > 0 {
		return s.home(sh, nil)
	}
	var searches []*search
	for _, n := range s.nodes {
		if q := s.searchOn(n, sh); q != nil {
			searches = append(searches, q)
		}
	}
	for size := 1; size <= exactSize+1; size++ {
		var clearings []clearing
		for _, q := range searches {
			clearings = append(clearings, q.clearings(size)...)
		}
		slices.SortStableFunc(clearings, func(a, b clearing) int { return byCost(a.leavers, b.leavers) })
		for _, c := range clearings[:min(len(clearings), mostTrials)] {
			if p, steps, ok := s.try(c, sh); ok {
				for _, step := range steps {
					s.move(step.tenant, step.to, reason+" on "+c.node.Name)
				}
				return p, true
			}
		}
	}
	return place.Placement{}, false
}

// byCost puts first the fewest workloads, then the fewest that would start over, then the least downtime.
func byCost(a, b []*tenant) int {
	cost := func(set []*tenant) (lost int, downtime unit.Duration) {
		for _, t := range set {
			if downtime += t.downtime; !t.Movable {
				lost++
			}
		}
		return lost, downtime
	}
	lostA, downA := cost(a)
	lostB, downB := cost(b)
	return cmp.Or(len(a)-len(b), lostA-lostB, cmp.Compare(downA, downB))
}

// A search looks for clearings on one node.
type search struct {
	node  *node
	shape *shape
	// mobile are the tenants that may have somewhere to go.
	mobile []*tenant
	found  []clearing
}

// searchOn returns nil if the shape would not fit n even with every mobile tenant gone.
func (s *state) searchOn(n *node, sh *shape) *search {
	if n.draining {
		return nil
	}
	q := &search{node: n, shape: sh}
	for _, t := range n.tenants {
		if s.fitting(t.shape).homes > 0 || canShift(n, t) {
			q.mobile = append(q.mobile, t)
		}
	}
	if len(q.mobile) == 0 || !n.without(q.mobile).Fits(sh.request) {
		return nil
	}
	return q
}

// canShift reports whether t may fit elsewhere on its node, once its own CPUs and memory are free.
func canShift(n *node, t *tenant) bool {
	return len(t.Placement.Cards) > 0 && (t.Placement.Cards[0].Slice != nil || n.CardsFit(t.Request.GPU))
}

func (n *node) without(set []*tenant) *place.Node {
	clone := n.Clone()
	for _, t := range set {
		clone.Release(t.Placement)
	}
	return clone
}

// clearings returns all those of a size up to exactSize, and past that a few of any size.
// It is to be called with sizes in order.
func (q *search) clearings(size int) []clearing {
	from := len(q.found)
	sets := 1
	for i := range size {
		sets = sets * (len(q.mobile) - i) / (i + 1)
	}
	if size > exactSize {
		q.sample()
	} else if sets <= mostSets {
		q.enumerate(q.node.Clone(), nil, q.mobile, size)
	}
	return q.found[from:]
}

func (q *search) enumerate(n *place.Node, set, rest []*tenant, size int) {
	if len(set) == size {
		if !q.covers(set) && n.Fits(q.shape.request) {
			q.found = append(q.found, clearing{q.node, slices.Clone(set)})
		}
		return
	}
	for i, t := range rest {
		n.Release(t.Placement)
		q.enumerate(n, append(set, t), rest[i+1:], size)
		n.Take(t.Placement)
	}
}

// covers reports whether set contains a clearing that has been found.
func (q *search) covers(set []*tenant) bool {
	outside := func(t *tenant) bool { return !slices.Contains(set, t) }
	return slices.ContainsFunc(q.found, func(c clearing) bool { return !slices.ContainsFunc(c.leavers, outside) })
}

// sample takes every mobile tenant off, and puts back each that leaves room. It does so
// with the most crowded cards first, and again with each card's tenants last.
func (q *search) sample() {
	crowd := func(t *tenant) int {
		if len(t.Placement.Cards) == 0 {
			return 0
		}
		return q.node.Card(t.Placement.Cards[0].UUID).Holders
	}
	for _, bySize := range []int{-1, 1} {
		order := slices.SortedStableFunc(slices.Values(q.mobile), func(a, b *tenant) int { return cmp.Or(crowd(b)-crowd(a), bySize*largestFirst(a, b)) })
		q.putBack(order)
		for i := range q.node.Cards {
			var others, here []*tenant
			for _, t := range order {
				if slices.ContainsFunc(t.Placement.Cards, func(h place.Hold) bool { return h.UUID == q.node.Cards[i].UUID }) {
					here = append(here, t)
				} else {
					others = append(others, t)
				}
			}
			if len(here) > 0 {
				q.putBack(append(others, here...))
			}
		}
	}
}

func (q *search) putBack(order []*tenant) {
	n := q.node.without(order)
	var set []*tenant
	for _, t := range order {
		if n.Take(t.Placement); !n.Fits(q.shape.request) {
			n.Release(t.Placement)
			set = append(set, t)
		}
	}
	if !q.covers(set) {
		q.found = append(q.found, clearing{q.node, set})
	}
}

type step struct {
	tenant *tenant
	to     place.Placement
}

// try finds homes for a clearing's workloads, in an order in which they can move, and where the shape then goes.
func (s *state) try(c clearing, sh *shape) (place.Placement, []step, bool) {
	now, final := c.node.Clone(), c.node.without(c.leavers)
	room, ok := within(final, sh.request)
	if !ok {
		return room, nil, false
	}
	final.Take(room)
	trial := map[*node]*place.Node{}
	left := slices.SortedStableFunc(slices.Values(c.leavers), largestFirst)
	var steps []step
	for i := 0; i < len(left); i++ {
		t := left[i]
		now.Release(t.Placement)
		trial[c.node] = overlay(now, final)
		to, ok := s.home(t.shape, trial)
		if !ok {
			now.Take(t.Placement)
			continue
		}
		if target := s.byName[to.Node]; target == c.node {
			now.Take(to)
			final.Take(to)
		} else {
			if trial[target] == nil {
				trial[target] = target.Clone()
			}
			trial[target].Take(to)
		}
		// One that found no home may find it where this one was.
		steps, left, i = append(steps, step{t, to}), slices.Delete(left, i, i+1), -1
	}
	return room, steps, len(left) == 0
}

// overlay returns a node that has free only what is free in both states of it.
func overlay(now, final *place.Node) *place.Node {
	both := now.Clone()
	both.HeldCPUs, both.HeldMemory = max(now.HeldCPUs, final.HeldCPUs), max(now.HeldMemory, final.HeldMemory)
	for i := range both.Cards {
		c, later := &both.Cards[i], &final.Cards[i]
		c.Holders, c.Reserved, c.Whole = max(c.Holders, later.Holders), max(c.Reserved, later.Reserved), c.Whole || later.Whole
		c.Doomed = slices.Concat(c.Doomed, later.Doomed)
		for _, slice := range later.Held {
			if !slices.Contains(c.Held, slice) {
				c.Held = append(slices.Clip(c.Held), slice)
			}
		}
	}
	return both
}

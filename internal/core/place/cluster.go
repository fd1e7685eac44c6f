package place

import (
	"slices"

	"github.com/croft/croft/internal/core/job"
)

// Cluster gives a Chooser's answers at a cost that does not grow with the number of nodes.
//
// Empty nodes with the same hardware are one class, of which only the first is scored. Each
// shape of request keeps its scores in order, and scores only the nodes that have changed
// since it was last asked for. A Cluster is not safe for concurrent use.
type Cluster struct {
	scorer *scorer
	nodes  []*Node
	ranks  map[string]int32
	// entries has one for each node. Those worth scoring are linked from the most recently changed.
	entries []entry
	// stamps says when each node last changed, and is 0 while an earlier node of its class stands for it.
	stamps []uint32
	newest int32
	clock  uint32
	shapes map[shapeKey]*ranking
	// ranked counts the scores that shapes holds.
	ranked int
}

type entry struct {
	older, newer int32
	// twin is the next node of its class.
	twin int32
}

const (
	none = -1
	// These bound the memory of the rankings when a trace has very many shapes.
	maxRanked, maxShapes = 4 << 20, 1 << 14
)

// NewCluster indexes copies of the nodes, whose names must differ. It goes by the mix as that is now.
func NewCluster(nodes []*Node, c Chooser) *Cluster {
	k := &Cluster{
		nodes: make([]*Node, len(nodes)), ranks: make(map[string]int32, len(nodes)),
		entries: make([]entry, len(nodes)), stamps: make([]uint32, len(nodes)), newest: none, shapes: map[shapeKey]*ranking{},
	}
	for i, n := range nodes {
		k.nodes[i], k.ranks[n.Name], k.entries[i].twin = n.Clone(), int32(i), none
	}
	k.scorer = newScorer(c, k.nodes)
	for _, b := range k.scorer.builds() {
		last := none
		for _, v := range b.views {
			if v.pristine() && last != none {
				k.entries[last].twin = int32(v.rank)
			} else {
				k.list(int32(v.rank))
			}
			if v.pristine() {
				last = v.rank
			}
		}
	}
	return k
}

// pristine reports whether the node's hardware is all there is to know of it.
func (v *view) pristine() bool {
	return !v.used && !v.linked && len(v.empties) == len(v.cards) &&
		!slices.ContainsFunc(v.node.Cards, func(c Card) bool { return c.Excess > 0 || len(c.Slices) > 0 })
}

// Nodes returns the nodes as they are now. Only Take and Release may change them.
func (k *Cluster) Nodes() []*Node { return k.nodes }

// Expect goes by a new mix from now on. Every node will be scored afresh, so it is not for each request.
func (k *Cluster) Expect(mix *Mix) {
	k.scorer.expect(mix)
	k.forget()
}

func (k *Cluster) forget() {
	clear(k.shapes)
	k.ranked = 0
}

// Place is Chooser.Place on the cluster's nodes. It holds nothing.
func (k *Cluster) Place(r job.Request, near []string) (Placement, bool) {
	s, shape := k.scorer, k.shape(r)
	v := s.nearby(shape.ask, near)
	switch {
	case v != nil:
	case s.policy == Random:
		v = s.scan(shape.ask, nil)
	default:
		k.ranked -= shape.size()
		v = k.best(shape)
		k.ranked += shape.size()
	}
	return s.placement(v, shape.ask)
}

// Demand is the least that r takes of any of the cluster's cards, in thousandths of a card's compute.
func (k *Cluster) Demand(r job.Request) float64 { return k.scorer.part(k.shape(r).ask) }

func (k *Cluster) shape(r job.Request) *ranking {
	if k.ranked > maxRanked || len(k.shapes) > maxShapes {
		k.forget()
	}
	key := keyOf(r)
	shape := k.shapes[key]
	if shape == nil {
		shape = &ranking{ask: k.scorer.ask(r)}
		k.shapes[key] = shape
	}
	return shape
}

func (k *Cluster) best(shape *ranking) *view {
	s := k.scorer
	for i := k.newest; i != none && k.stamps[i] > shape.seen; i = k.entries[i].older {
		if v := &s.views[i]; v.mayFit(shape.ask) && s.consider(v, shape.ask) {
			shape.add(ranked{s.least.first, s.least.second, int32(s.least.tier), i, k.stamps[i]}, k.stamps)
		}
	}
	shape.seen = k.clock
	if best := shape.best(k.stamps); best != none {
		return &s.views[best]
	}
	return nil
}

// Take records that p is held. A placement on an unknown node is passed over.
func (k *Cluster) Take(p Placement) { k.count(p, 1) }

// Release undoes Take.
func (k *Cluster) Release(p Placement) { k.count(p, -1) }

func (k *Cluster) count(p Placement, sign int) {
	i, known := k.ranks[p.Node]
	if !known {
		return
	}
	k.nodes[i].count(p, sign)
	k.changed(i)
}

func (k *Cluster) changed(i int32) {
	k.scorer.refresh(&k.scorer.views[i])
	k.list(i)
	// The next of its class, if that has not been touched, now stands for the rest.
	if twin := k.entries[i].twin; twin != none && k.stamps[twin] == 0 {
		k.list(twin)
	}
}

// list makes a node the most recently changed.
func (k *Cluster) list(i int32) {
	e := &k.entries[i]
	if i != k.newest {
		if k.stamps[i] != 0 {
			if k.entries[e.newer].older = e.older; e.older != none {
				k.entries[e.older].newer = e.newer
			}
		}
		if e.older = k.newest; k.newest != none {
			k.entries[k.newest].newer = i
		}
		k.newest = i
	}
	k.clock++
	k.stamps[i] = k.clock
}

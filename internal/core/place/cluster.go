package place

import (
	"cmp"
	"slices"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
)

// Cluster gives a Chooser's answers at a cost that does not grow with the number of nodes.
//
// Nodes with the same hardware and the same room are one class, of which only the first is
// scored. Each shape of request remembers its scores, and scores only the nodes that have
// changed since it was last asked for. A Cluster is not safe for concurrent use.
type Cluster struct {
	scorer *scorer
	nodes  []*Node
	ranks  map[string]int32
	// entries has one for each node. Those worth scoring are linked from the most recently changed.
	entries []entry
	// stamps says when each node last changed, and is 0 while an earlier node of its class stands for it.
	stamps  []uint32
	newest  int32
	clock   uint32
	classes map[classKey]*class
	shapes  map[shapeKey]*ranking
	// ranked counts the scores that shapes holds.
	ranked int
}

type entry struct {
	older, newer int32
	build        int32
	// class is nil for a node that is like no other.
	class *class
}

// A class has its nodes from last to first.
type class struct {
	key   classKey
	nodes []int32
}

type classKey struct {
	build  int32
	used   bool
	cpus   unit.CPUs
	memory unit.Bytes
	// cards has each card's free memory, and a bit for whether it is empty.
	cards [8]unit.Bytes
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
		entries: make([]entry, len(nodes)), stamps: make([]uint32, len(nodes)), newest: none, classes: map[classKey]*class{},
		shapes: map[shapeKey]*ranking{},
	}
	for i, n := range nodes {
		k.nodes[i], k.ranks[n.Name] = n.Clone(), int32(i)
	}
	k.scorer = newScorer(c, k.nodes)
	for number, b := range k.scorer.builds() {
		for _, v := range slices.Backward(b.views) {
			k.entries[v.rank].build = int32(number)
			k.join(int32(v.rank))
		}
	}
	for i := range int32(len(nodes)) {
		if k.entries[i].leads(i) {
			k.list(i)
		}
	}
	return k
}

func (e *entry) leads(i int32) bool {
	return e.class == nil || e.class.nodes[len(e.class.nodes)-1] == i
}

// classKey fails for a node whose links or slices set it apart, or that has too many cards to describe.
func (v *view) classKey(build int32) (classKey, bool) {
	key := classKey{build: build, used: v.used, cpus: v.cpus, memory: v.memory}
	if v.linked || len(v.cards) > len(key.cards) {
		return key, false
	}
	for i := range v.cards {
		c := &v.cards[i]
		if c.layout != nil && len(c.layout.used)+len(c.layout.spare) > 0 {
			return key, false
		}
		if key.cards[i] = c.bytes << 1; c.empty {
			key.cards[i] |= 1
		}
	}
	return key, true
}

func (c *class) find(i int32) int {
	at, _ := slices.BinarySearchFunc(c.nodes, i, func(a, b int32) int { return cmp.Compare(b, a) })
	return at
}

func (k *Cluster) join(i int32) {
	e := &k.entries[i]
	key, ok := k.scorer.views[i].classKey(e.build)
	if !ok {
		return
	}
	if e.class = k.classes[key]; e.class == nil {
		e.class = &class{key: key}
		k.classes[key] = e.class
	}
	e.class.nodes = slices.Insert(e.class.nodes, e.class.find(i), i)
}

// leave takes a node out of its class, for which the next then stands.
func (k *Cluster) leave(i int32) {
	c := k.entries[i].class
	if c == nil {
		return
	}
	at := c.find(i)
	if k.entries[i].class, c.nodes = nil, slices.Delete(c.nodes, at, at+1); len(c.nodes) == 0 {
		delete(k.classes, c.key)
	} else if first := c.nodes[len(c.nodes)-1]; k.stamps[first] == 0 {
		k.list(first)
	}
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
	k.scorer.refresh(&k.scorer.views[i])
	k.unlist(i)
	k.leave(i)
	if k.join(i); k.entries[i].leads(i) {
		k.list(i)
	}
}

// list makes a node that is not listed the most recently changed.
func (k *Cluster) list(i int32) {
	if k.newest != none {
		k.entries[k.newest].newer = i
	}
	k.clock++
	k.entries[i].older, k.entries[i].newer, k.newest, k.stamps[i] = k.newest, none, i, k.clock
}

func (k *Cluster) unlist(i int32) {
	if k.stamps[i] == 0 {
		return
	}
	e := &k.entries[i]
	if e.older != none {
		k.entries[e.older].newer = e.newer
	}
	if e.newer != none {
		k.entries[e.newer].older = e.older
	} else {
		k.newest = e.older
	}
	k.stamps[i] = 0
}

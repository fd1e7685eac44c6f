// Package simulate replays workloads against the placement code, to compare policies.
//
// It follows the protocol of FGD (Weng et al., USENIX ATC 2023), so that its figures
// can be held against the published ones: workloads are drawn from a trace until they
// ask for 130% of the cluster, none leaves, and one that fits nowhere is dropped.
package simulate

import (
	"cmp"
	"math/bits"
	"math/rand"
	"slices"

	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/refuse"
)

const (
	// Overload is the demand that arrives, as a percentage of the cluster's cards.
	Overload = 130
	// maxArrivals bounds a stream drawn from a trace that asks for very little GPU.
	maxArrivals = 2_000_000
	// card is a whole card, in the thousandths that demand is counted in.
	card = 1000
)

// Scenario is a cluster and a trace. It may be used by several goroutines at once.
type Scenario struct {
	nodes    []*place.Node
	trace    []Arrival // by name
	mix      *place.Mix
	capacity float64
}

// Arrival is a workload and its demand in thousandths of a card: the least that it takes of any card of the cluster.
type Arrival struct {
	place.Workload
	Demand float64
}

// NewScenario refuses a cluster with no cards, and a trace that asks for none.
func NewScenario(nodes []*place.Node, trace []place.Workload) (*Scenario, error) {
	s := &Scenario{nodes: nodes, mix: place.MixOf(trace)}
	for _, n := range nodes {
		s.capacity += card * float64(len(n.Cards))
	}
	var total float64
	sizer := place.NewCluster(nodes, place.Chooser{Policy: place.FirstFit})
	for _, w := range trace {
		s.trace = append(s.trace, Arrival{w, sizer.Demand(w.Request)})
		total += s.trace[len(s.trace)-1].Demand
	}
	slices.SortStableFunc(s.trace, func(a, b Arrival) int { return cmp.Compare(a.Name, b.Name) })
	switch {
	case s.capacity == 0:
		return nil, refuse.Errorf("no node has a GPU, and a simulation measures how many GPUs are allocated")
	case total == 0:
		return nil, refuse.Errorf("no workload asks for a GPU, and a simulation measures how many GPUs are allocated")
	case s.target()/total*float64(len(trace)) > maxArrivals:
		return nil, refuse.Errorf("it would take more than %d of these workloads to fill %d GPUs; try fewer nodes", maxArrivals, s.GPUs())
	}
	return s, nil
}

// GPUs counts the cluster's cards.
func (s *Scenario) GPUs() int { return int(s.capacity / card) }

// Mix is the trace's own.
func (s *Scenario) Mix() *place.Mix { return s.mix }

func (s *Scenario) target() float64 { return s.capacity * Overload / 100 }

// Draw returns a seed's arrivals, and the nodes in the order that breaks its ties.
// The generator and the order of its calls are the protocol's.
func (s *Scenario) Draw(seed int64) ([]*Arrival, []*place.Node) {
	random := rand.New(rand.NewSource(seed))
	random.Int()
	var total float64
	stream := make([]*Arrival, len(s.trace))
	for i := range s.trace {
		stream[i], total = &s.trace[i], total+s.trace[i].Demand
	}
	random.Shuffle(len(stream), func(i, j int) { stream[i], stream[j] = stream[j], stream[i] })
	if total > s.target() {
		stream = thin(stream, total-s.target(), random)
	}
	for total < s.target() {
		next := &s.trace[random.Intn(len(s.trace))]
		if total+next.Demand/float64(max(1, next.Request.GPU.Cards())) > s.target() {
			break
		}
		stream, total = append(stream, next), total+next.Demand
	}
	nodes := slices.Clone(s.nodes)
	random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	return stream, nodes
}

// thin deletes random arrivals until the excess demand is gone. A Fenwick tree of those
// that remain finds each one, since deleting from a long trace one by one is quadratic.
func thin(stream []*Arrival, excess float64, random *rand.Rand) []*Arrival {
	tree := make([]int, len(stream)+1)
	for i := range tree {
		tree[i] = i & -i
	}
	for left := len(stream); excess > 0 && left > 0; left-- {
		at, skip := 0, random.Intn(left)
		for step := 1 << bits.Len(uint(len(stream))); step > 0; step /= 2 {
			if at+step < len(tree) && tree[at+step] <= skip {
				at, skip = at+step, skip-tree[at+step]
			}
		}
		excess, stream[at] = excess-stream[at].Demand, nil
		for i := at + 1; i < len(tree); i += i & -i {
			tree[i]--
		}
	}
	return slices.DeleteFunc(stream, func(a *Arrival) bool { return a == nil })
}

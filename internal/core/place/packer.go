package place

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// Unlimited is the budget of moves of a plan that is made before anything starts.
const Unlimited = math.MaxInt

// Packer admits workloads one after another. To admit one that does not fit it may
// move earlier ones, within a budget, but it never drops one.
type Packer struct {
	nodes   []*Node
	chooser Chooser
	cluster *Cluster
	placed  []Placed

	budget, moves int
	random        *rand.Rand
	gathering     gathering
	// effort is the number of placements that repack may still try, and hopeless the shapes that it failed on.
	effort   int
	hopeless map[shapeKey]bool
}

const (
	// maxRepack is the most workloads that are placed anew from scratch. In larger plans there is choice enough without.
	maxRepack = 2000
	// repackEffort bounds the time that one plan spends on that, and repackOrders the tries for one workload.
	repackEffort, repackOrders = 100_000, 8
)

// NewPacker starts from copies of the nodes. Each workload that changes its card uses up one of the moves.
func NewPacker(nodes []*Node, c Chooser, moves int) *Packer {
	return &Packer{
		nodes: nodes, chooser: c, cluster: NewCluster(nodes, c), budget: moves,
		random: rand.New(rand.NewPCG(c.Seed, 0)), effort: repackEffort, hopeless: map[shapeKey]bool{},
	}
}

// Cluster is the nodes as they are now. Admit may replace it.
func (p *Packer) Cluster() *Cluster { return p.cluster }

// Placed lists what has been admitted, in order, and where it is now.
func (p *Packer) Placed() []Placed { return p.placed }

// Moves counts the times that a workload has changed its card.
func (p *Packer) Moves() int { return p.moves }

// Expect goes by a new mix from now on.
func (p *Packer) Expect(mix *Mix) {
	p.chooser.Mix = mix
	p.cluster.Expect(mix)
}

// Admit places w, and reports whether it could.
func (p *Packer) Admit(w Workload) bool {
	at, ok := p.cluster.Place(w.Request, nil)
	if !ok && p.moves < p.budget {
		at, ok = p.gather(w.Request)
	}
	if ok {
		p.cluster.Take(at)
		p.placed = append(p.placed, Placed{w, at})
		return true
	}
	return p.budget == Unlimited && p.repack(w)
}

// repack tries to place everything anew with w among it: the hardest first, then in orders near to that.
func (p *Packer) repack(w Workload) bool {
	key := keyOf(w.Request)
	if len(p.placed) >= maxRepack || p.effort <= 0 || p.hopeless[key] {
		return false
	}
	p.hopeless[key] = true
	if Never(p.nodes, w.Request) != "" {
		return false
	}
	all := append(slices.Clone(p.placed), Placed{Workload: w})
	sizes, order := make([]float64, len(all)), make([]int, len(all))
	for try := range repackOrders {
		for i := range all {
			if order[i], sizes[i] = i, p.hardness(all[i].Workload); try > 1 {
				sizes[i] *= 0.5 + p.random.Float64()
			}
		}
		slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(sizes[j], sizes[i]) })
		chooser := p.chooser
		if try > 0 {
			chooser.Policy = LeastWaste
		}
		if p.effort -= len(all) + len(p.nodes); placeAll(NewCluster(p.nodes, chooser), all, order) {
			p.adopt(all)
			delete(p.hopeless, key)
			return true
		}
	}
	return false
}

// hardness is the largest share of a node's cards, CPUs or memory that w takes, over the share of cards that serve it.
func (p *Packer) hardness(w Workload) float64 {
	s, a := p.cluster.scorer, p.cluster.shape(w.Request).ask
	size := max(s.part(a)/thousand/float64(max(1, s.mostCards)), float64(a.cpus)/float64(max(1, s.mostCPUs)), float64(a.memory)/float64(max(1, s.mostMemory)))
	if a.cards == 0 {
		return size
	}
	return size / max(s.reach(a), 1e-6)
}

// reach is the share of all cards that are of a kind that serves a.
func (s *scorer) reach(a *ask) float64 {
	serving, all := 0, 0
	for kind, k := range s.kinds {
		if all += k.count; a.terms[kind].serves() {
			serving += k.count
		}
	}
	return float64(serving) / float64(max(1, all))
}

func placeAll(k *Cluster, all []Placed, order []int) bool {
	for _, i := range order {
		at, ok := k.Place(all[i].Request, nil)
		if !ok {
			return false
		}
		k.Take(at)
		all[i].Placement = at
	}
	return true
}

// adopt replaces the plan with all, which has one workload more.
func (p *Packer) adopt(all []Placed) {
	for i := range p.placed {
		was, is := &p.placed[i].Placement, &all[i].Placement
		if was.Node != is.Node || !slices.EqualFunc(was.Cards, is.Cards, func(a, b Hold) bool {
			return a.UUID == b.UUID && (a.Slice == b.Slice || a.Slice != nil && b.Slice != nil && *a.Slice == *b.Slice)
		}) {
			p.moves++
		}
	}
	p.placed, p.cluster, p.gathering = all, NewCluster(p.nodes, p.chooser), gathering{}
	for i := range all {
		p.cluster.Take(all[i].Placement)
	}
}

package place

import (
	"slices"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
)

// Chooser places requests by a policy. The zero Chooser is LeastWaste with no mix.
type Chooser struct {
	Policy Policy
	// Mix is what LeastWaste and FGD expect to come. It may be nil.
	Mix *Mix
	// Seed is Random's, which draws from it and from what the nodes hold.
	Seed uint64
}

// Place chooses where r goes, and fails only if it fits nowhere. Near names the nodes that
// hold the job's other tasks. Ties go to the earlier node and card. Nothing is changed.
func (c Chooser) Place(nodes []*Node, r job.Request, near []string) (Placement, bool) {
	if !slices.ContainsFunc(nodes, func(n *Node) bool { return n.Fits(r) }) {
		return Placement{}, false
	}
	s := newScorer(c, nodes)
	a := s.ask(r)
	v := s.nearby(a, near)
	if v == nil {
		v = s.scan(a, nil)
	}
	return s.placement(v, a)
}

// Best places r where it leaves least over: on the fullest card that holds a
// share, on the smallest cards that serve whole, and on the fullest node. Ties
// go to the earlier node and card. The nodes are not changed.
func Best(nodes []*Node, r job.Request) (Placement, bool) {
	return Chooser{Policy: tightest}.Place(nodes, r, nil)
}

// A score ranks a place, lowest first, by its fields in order.
type score struct {
	// tier puts the smallest piece, and one that exists, before anything that a policy prefers.
	tier          int
	first, second float64
	// local decides only between cards of one node.
	local float64
}

// before compares places on different nodes.
func (a *score) before(b *score) bool {
	if a.tier != b.tier {
		return a.tier < b.tier
	}
	return a.first < b.first || a.first == b.first && a.second < b.second
}

// The tiers. Each size that a slice is larger than it need be adds tierOversize.
const (
	tierIdleSlice = 0
	tierPlain     = 1
	tierOversize  = 2
	tierWholeCard = 1000 // for a request that asked for less
)

// A grant is what a request would get of one node's cards. It is zero for a CPU task.
type grant struct {
	// whole lists the cards that it takes whole. If there are none, it takes a piece of card.
	whole []int
	card  int
	// opening is set if the piece is a slice.
	opening *opening
	// part is all that it takes, in thousandths of a card.
	part float64
}

// nearby returns the best of the named nodes that a fits, if the policy cares for them.
func (s *scorer) nearby(a *ask, near []string) *view {
	if s.policy != GPUAffinity || len(near) == 0 {
		return nil
	}
	return s.scan(a, near)
}

// scan scores every node, or only the named ones, and returns the best that a fits or nil.
func (s *scorer) scan(a *ask, only []string) *view {
	if s.policy == Random {
		s.redraw()
	}
	var best *view
	var least score
	for i := range s.views {
		v := &s.views[i]
		if !v.mayFit(a) || only != nil && !slices.Contains(only, v.node.Name) {
			continue
		}
		if s.consider(v, a) && (best == nil || s.least.before(&least)) {
			best, least = v, s.least
		}
	}
	return best
}

// mayFit is true of every node that a fits, and quickly false of most others.
func (v *view) mayFit(a *ask) bool {
	return a.least <= v.freest && a.cpus <= v.cpus && a.memory <= v.memory
}

// consider reports whether a fits a node that it may fit. It leaves the best way in s.best, and its score in s.least.
func (s *scorer) consider(v *view, a *ask) bool {
	s.found = false
	switch {
	case a.cards == 0:
		s.trial = grant{}
		s.offer(v, a, tierPlain)
	case a.cards > 1 || v.uniform && a.terms[v.kind].whole && !s.everyCard:
		if cards := s.pick(v, a); cards != nil {
			s.trial = grant{whole: cards, part: thousand * float64(a.cards)}
			s.offer(v, a, wholeTier(a))
		}
	case v.uniform && a.terms[v.kind].share > 0 && !s.everyCard:
		// Of cards with the same room, the first wins the tie.
		t := &a.terms[v.kind]
		for _, i := range v.distinct {
			if t.share <= v.cards[i].bytes {
				s.trial = grant{card: i, part: t.part}
				s.offer(v, a, tierPlain)
			}
		}
	default:
		for i := range v.cards {
			s.considerCard(v, a, i)
		}
	}
	return s.found
}

func wholeTier(a *ask) int {
	if a.partial {
		return tierWholeCard
	}
	return tierPlain
}

func (s *scorer) considerCard(v *view, a *ask, i int) {
	c := &v.cards[i]
	t := &a.terms[c.kind]
	if t.share > 0 {
		if t.share <= c.bytes {
			s.trial = grant{card: i, part: t.part}
			s.offer(v, a, tierPlain)
		}
		return
	}
	var openings []opening
	if t.sliced && c.layout != nil {
		openings = c.layout.openings(t, s.largest)
	}
	for j := range openings {
		o := &openings[j]
		tier := tierIdleSlice + tierOversize*o.oversize
		if !o.exists {
			tier += tierPlain
		}
		s.trial = grant{card: i, opening: o, part: thousand * c.layout.card.compute(o.slice.Memory, o.slice.Units)}
		s.offer(v, a, tier)
	}
	if len(openings) == 0 && t.whole && c.empty {
		s.trial = grant{whole: s.numbers[i : i+1], part: thousand}
		s.offer(v, a, wholeTier(a))
	}
}

// offer scores s.trial, and keeps it if it is the node's best so far.
func (s *scorer) offer(v *view, a *ask, tier int) {
	c := s.cost(v, a, &s.trial)
	if !s.largest {
		c.tier = tier
	}
	if !s.found || c.before(&s.least) || c.local < s.least.local && !s.least.before(&c) {
		s.best, s.least, s.found = s.trial, c, true
	}
}

// placement spells out the best way to serve a on a node, which may be nil.
func (s *scorer) placement(v *view, a *ask) (Placement, bool) {
	if v == nil {
		return Placement{}, false
	}
	s.consider(v, a)
	n, g := v.node, &s.best
	p := Placement{Node: n.Name, CPUs: a.cpus, Memory: a.memory, Performance: min(1, g.part/thousand)}
	switch {
	case a.cards == 0:
	case g.opening != nil:
		card, slice := &n.Cards[g.card], g.opening.slice
		p.Cards = []Hold{{Card: card.Card, Share: slice.Memory, Slice: &slice, Alike: card.alike(slice), Remove: v.cards[g.card].layout.removals(*g.opening)}}
	case g.whole == nil:
		p.Cards = []Hold{{Card: n.Cards[g.card].Card, Share: a.terms[v.cards[g.card].kind].share}}
	default:
		p.Cards = make([]Hold, len(g.whole))
		for at, i := range g.whole {
			if p.Cards[at].Card = n.Cards[i].Card; n.Cards[i].Sliced != nil && n.Cards[i].Reshape {
				p.Cards[at].Remove = append([]gpu.Slice(nil), n.Cards[i].Slices...)
			}
		}
	}
	if a.request.CPUs == 0 && (g.whole != nil || g.opening != nil && !a.partial) {
		fair := n.CPUs * unit.CPUs(len(p.Cards)) / unit.CPUs(len(n.Cards))
		p.LentCPUs = max(0, min(fair, n.FreeCPUs())/unit.CPU*unit.CPU-p.CPUs)
	}
	return p, true
}

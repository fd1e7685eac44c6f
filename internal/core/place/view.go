package place

import (
	"cmp"
	"slices"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
)

// A scorer is a policy applied to a set of nodes. It holds the digests that make scoring cheap.
type scorer struct {
	policy Policy
	seed   uint64
	// largest is set if the policy wants the largest slice, and everyCard if like cards may score differently.
	largest, everyCard bool
	views              []view
	kinds              []cardKind
	// The most that any node has.
	mostCPUs   unit.CPUs
	mostMemory unit.Bytes
	mostCards  int

	cost    func(*view, *ask, *grant) score
	outlook outlook  // for LeastWaste
	typical []wanted // for FGD
	draw    uint64   // for Random

	// What consider is working on, kept here so that scoring allocates nothing.
	trial, best grant
	least       score
	found       bool
	picked      []int
	numbers     []int // 0, 1, 2 and so on
}

// A cardKind stands for all cards that give every request the same terms.
type cardKind struct {
	card   *Card
	shares bool
	count  int
}

// A view is what scoring needs of a node. Amounts of cards are in thousandths.
type view struct {
	cpus   unit.CPUs
	memory unit.Bytes
	// free is summed over the cards, and freest is the most on one.
	free, freest float64
	// uniform says that the cards are all of kind and none is sliced.
	uniform bool
	linked  bool
	used    bool
	kind    int32
	cards   []cardView
	// empties lists the empty cards, and distinct the first card with each amount of room.
	empties, distinct []int
	// potential is the policy's measure of the node as it is, and stock what LeastWaste works that out from.
	potential float64
	stock     stock
	wide      []wide

	node *Node
	rank int
}

type cardView struct {
	kind  int32
	empty bool
	free  float64
	bytes unit.Bytes
	// layout is set if the card is sliced and open.
	layout *layout
}

// An ask is a request with its terms for each kind of card.
type ask struct {
	cpus    unit.CPUs
	memory  unit.Bytes
	cards   int
	partial bool
	terms   []terms
	// least is the smallest free part of a card that could serve it.
	least   float64
	request job.Request
}

// wanted is a shape of the mix.
type wanted struct {
	*ask
	weight float64
}

func newScorer(c Chooser, nodes []*Node) *scorer {
	s := &scorer{policy: cmp.Or(c.Policy, LeastWaste), seed: c.Seed, views: make([]view, len(nodes))}
	s.largest, s.everyCard = s.policy == MemoryOptimized, s.policy == Random
	total := 0
	for _, n := range nodes {
		total += len(n.Cards)
	}
	cards, numbers := make([]cardView, total), make([]int, 2*total)
	for i, n := range nodes {
		v := &s.views[i]
		*v = view{node: n, rank: i, cards: cards[:len(n.Cards)], uniform: len(n.Cards) > 0, linked: len(n.Links) > 0}
		v.empties, v.distinct = numbers[:0], numbers[len(n.Cards):][:0]
		cards, numbers = cards[len(n.Cards):], numbers[2*len(n.Cards):]
		for j := range n.Cards {
			v.cards[j].kind = s.kindOf(&n.Cards[j], n.Shares)
			v.kind = v.cards[0].kind
			v.uniform = v.uniform && v.cards[j].kind == v.kind && n.Cards[j].Sliced == nil
		}
		s.mostCPUs, s.mostMemory, s.mostCards = max(s.mostCPUs, n.CPUs), max(s.mostMemory, n.Memory), max(s.mostCards, len(n.Cards))
	}
	for i := range s.mostCards {
		s.numbers = append(s.numbers, i)
	}
	s.cost = s.costOf(s.policy)
	s.expect(c.Mix)
	return s
}

// expect scores by a new mix from now on.
func (s *scorer) expect(mix *Mix) {
	switch s.policy {
	case LeastWaste:
		s.outlook = s.lookOut(mix)
	case FGD:
		s.typical = s.typicalOf(mix)
	default:
	}
	for i := range s.views {
		s.refresh(&s.views[i])
	}
}

func (s *scorer) kindOf(c *Card, shares bool) int32 {
	for i, k := range slices.Backward(s.kinds) {
		if k.shares == shares && alike(k.card, c) {
			s.kinds[i].count++
			return int32(i)
		}
	}
	card := &Card{Card: c.Card, Sliced: c.Sliced, Reshape: c.Reshape, Opaque: c.Opaque}
	s.kinds = append(s.kinds, cardKind{card, shares, 1})
	return int32(len(s.kinds) - 1)
}

func alike(a, b *Card) bool {
	return a.Model == b.Model && a.Vendor == b.Vendor && a.Memory == b.Memory && a.Usable == b.Usable && a.Nominal == b.Nominal &&
		a.Units == b.Units && a.MIG == b.MIG && a.Opaque == b.Opaque && a.Reshape == b.Reshape && sameGeometry(a.Sliced, b.Sliced) &&
		slices.EqualFunc(a.Slices, b.Slices, func(x, y gpu.Slice) bool {
			return x.Profile == y.Profile && x.Memory == y.Memory && x.Units == y.Units
		})
}

func sameGeometry(a, b *gpu.Geometry) bool {
	if a == b || a == nil || b == nil {
		return a == b
	}
	return a.Slicing == b.Slicing && a.Slots == b.Slots && slices.EqualFunc(a.Profiles, b.Profiles, func(p, q gpu.Profile) bool {
		return p.Name == q.Name && p.Memory == q.Memory && p.Units == q.Units && p.Max == q.Max && p.Size == q.Size && slices.Equal(p.Starts, q.Starts)
	})
}

// refresh brings a view up to date with its node.
func (s *scorer) refresh(v *view) {
	n := v.node
	v.cpus, v.memory, v.used = n.FreeCPUs(), n.FreeMemory(), n.HeldCPUs > 0 || n.HeldMemory > 0
	v.free, v.freest, v.empties, v.distinct = 0, 0, v.empties[:0], v.distinct[:0]
	for i := range n.Cards {
		card, c := &n.Cards[i], &v.cards[i]
		*c = cardView{kind: c.kind}
		v.used = v.used || card.Holders > 0
		if card.Unavailable != "" || card.Whole || card.MIG && card.Sliced == nil {
			continue
		}
		c.empty, c.bytes = card.empty(), card.Free()
		switch {
		case card.Sliced != nil:
			c.layout = card.layout()
			c.free, v.freest = c.layout.free(), thousand
		case c.empty:
			c.free = thousand
		default:
			c.free = thousand * float64(c.bytes) / float64(max(1, card.Usable))
		}
		if c.empty {
			v.empties = append(v.empties, i)
		}
		if c.bytes > 0 && !slices.ContainsFunc(v.distinct, func(j int) bool { return v.cards[j] == *c }) {
			v.distinct = append(v.distinct, i)
		}
		v.free, v.freest = v.free+c.free, max(v.freest, c.free)
	}
	switch s.policy {
	case LeastWaste:
		v.stock = s.outlook.stockOf(v)
		v.potential = s.outlook.potential(v, &v.stock)
	case FGD:
		v.potential = s.fragmentation(v.cpus, v.cards)
	default:
	}
}

func (s *scorer) ask(r job.Request) *ask {
	a := &ask{request: r, cpus: CPUsOf(r), memory: r.Memory, cards: r.GPU.Cards(), partial: partial(r.GPU)}
	if a.cards == 0 {
		return a
	}
	a.terms, a.least = make([]terms, len(s.kinds)), thousand
	for i, k := range s.kinds {
		if a.terms[i] = k.card.terms(r.GPU, k.shares); a.terms[i].share > 0 {
			a.least = min(a.least, a.terms[i].part)
		}
	}
	return a
}

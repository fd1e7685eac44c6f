package place

import (
	"github.com/croft/croft/internal/core/unit"
)

// The weights of LeastWaste, for amounts in thousandths of a card. docs/benchmarks.md says how they were found.
const (
	// Usable capacity beyond what the node's free CPUs and memory can feed is as good as lost. Memory counts a little sooner.
	starvation, hostReach        = 13.0, 1 / 0.927
	starvedOfMemory, memoryReach = 1.43, 1 / 1.68
	// Short of that, they are best spent where they are plentiful.
	imbalance, imbalanceFloor = 0.359, 581.0
	// Capacity is worth more where requests for several cards, or for few models, can use it.
	wideWorth, scarceWorth = 2.45, 12.5
	// More so where a request for several cards can use less than this share of them, since it has nowhere else to go.
	rareReach, maxRareBoost = 0.15, 4.0
	// Large nodes stay untouched, and others are filled up, when little else decides.
	untouchedWorth, fillUp = 0.00445, 0.00643
	// A piece should leave little on its card, and not open an empty one.
	remainder, opensCard = 5.73, 493.0
	// A slice should block few others that the mix will ask for.
	blocking = 10.0
	// Free capacity on a card is unusable if less than this part of the GPU requests fit it.
	usableQuantile = 0.02
)

// largeNode is the fewest cards of a node that is worth keeping untouched.
const largeNode = 4

// An outlook is what LeastWaste concludes from a mix and the nodes' hardware.
type outlook struct {
	// perCPU and perByte are the thousandths of a card that GPU requests take with each
	// thousandth of a CPU and each byte of memory. perByte is 0 if they ask for no memory.
	perCPU, perByte float64
	// crumb is the least free part of a card that counts as usable.
	crumb float64
	// scarcity is, for each kind of card, the pressure of the requests that only some kinds serve.
	scarcity []float64
	// demand is, for each kind of sliced card, each profile's part of the requests.
	demand []map[string]float64
}

// A wide shape asks for several cards. Its pressure is its part of the demand for
// cards, over the part of all cards that are on nodes where it could run.
type wide struct {
	cards    int
	cpus     unit.CPUs
	memory   unit.Bytes
	pressure float64
}

// stock is what a node has free.
type stock struct {
	cpus   unit.CPUs
	memory unit.Bytes
	// usable leaves out crumbs, and scarce weighs each card by its scarcity.
	free, usable, scarce float64
	empty                int
	used                 bool
}

func (o *outlook) usable(free float64) float64 {
	if free < o.crumb {
		return 0
	}
	return free
}

func (o *outlook) stockOf(v *view) stock {
	s := stock{cpus: v.cpus, memory: v.memory, free: v.free, empty: len(v.empties), used: v.used}
	for i := range v.cards {
		c := &v.cards[i]
		s.usable += o.usable(c.free)
		s.scarce += o.scarcity[c.kind] * c.free
	}
	return s
}

// potential is the waste to be expected of a node with that stock, less the worth of what it keeps open.
func (o *outlook) potential(v *view, s *stock) float64 {
	// fed is how much of the cards the node's CPUs and memory could keep busy, whichever runs out first.
	fed, fedByMemory := float64(s.cpus)*o.perCPU, float64(s.memory)*o.perByte
	if o.perByte > 0 && fedByMemory < fed {
		fed = fedByMemory
	}
	p := imbalance*s.usable*s.usable/(fed+imbalanceFloor) - scarceWorth*s.scarce
	if starved := s.usable - fed*hostReach; starved > 0 {
		p += starvation * starved
	}
	if starved := s.usable - fedByMemory*memoryReach; starved > 0 && o.perByte > 0 {
		p += starvedOfMemory * starved
	}
	for i := range v.wide {
		w := &v.wide[i]
		if w.cards > s.empty {
			break
		}
		if w.cpus <= s.cpus && w.memory <= s.memory {
			p -= wideWorth * w.pressure * s.free
		}
	}
	if !s.used && len(v.cards) >= largeNode {
		p -= untouchedWorth * s.free
	}
	return p
}

// cost is the rise in the node's potential, plus what the grant does to its card.
func (o *outlook) cost(v *view, a *ask, g *grant) score {
	after := v.stock
	after.cpus, after.memory, after.free, after.used = after.cpus-a.cpus, after.memory-a.memory, after.free-g.part, true
	var c score
	for _, i := range g.whole {
		after.usable -= thousand
		after.scarce -= thousand * o.scarcity[v.cards[i].kind]
		after.empty--
	}
	if a.cards > 0 && g.whole == nil {
		card, left := &v.cards[g.card], v.left(a, g)
		after.usable += o.usable(left) - o.usable(card.free)
		after.scarce -= g.part * o.scarcity[card.kind]
		if c.first = remainder * left; card.empty {
			c.first += opensCard
			after.empty--
		}
		if g.opening != nil {
			c.first += blocking * card.layout.loss(g.opening, o.demand[card.kind])
			c.local = float64(len(card.layout.removals(*g.opening)))
		}
	}
	c.first += o.potential(v, &after) - v.potential + fillUp*after.free
	if c.second = float64(v.bytesLeft(a, g)); a.cards == 0 {
		c.second = float64(after.cpus)
	} else if v.linked {
		c.second -= float64(v.weakestLink(g)) * float64(unit.GiB<<20)
	}
	return c
}

// loss is how much less of the card, in thousandths, slices could fill once o is
// taken: the mean over profiles, weighted by demand or, if that is nil, evenly.
func (l *layout) loss(o *opening, demand map[string]float64) float64 {
	profiles := l.card.Sliced.Profiles
	if !l.card.Reshape {
		return thousand * l.card.compute(o.slice.Memory, o.slice.Units)
	}
	for i := len(l.rooms); i < len(profiles); i++ {
		l.rooms = append(l.rooms, l.room(&profiles[i]))
	}
	var loss float64
	for i := range profiles {
		p, weight := &profiles[i], 1/float64(len(profiles))
		if demand != nil {
			weight = demand[p.Name]
		}
		if l.rooms[i] > 0 {
			loss += weight * float64(l.rooms[i]-l.room(p, o.slice)) * l.card.compute(p.Memory, p.Units)
		}
	}
	return thousand * loss
}

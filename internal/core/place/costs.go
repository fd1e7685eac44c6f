package place

import (
	"math"

	"github.com/croft/croft/internal/core/unit"
)

func (s *scorer) costOf(policy Policy) func(*view, *ask, *grant) score {
	switch policy {
	case BinPacking:
		return packed
	case Spread:
		return spread
	case GPUAffinity:
		return affine
	case MemoryOptimized:
		return roomiest
	case FGD:
		return s.descent
	case BestFit:
		return s.bestFit
	case Random:
		return s.random
	case FirstFit:
		return func(*view, *ask, *grant) score { return score{} }
	case tightest:
		return leftover
	default:
		return s.outlook.cost
	}
}

// left is what a grant leaves free on the card that it takes a piece of.
func (v *view) left(a *ask, g *grant) float64 {
	if a.cards == 0 || g.whole != nil {
		return 0
	}
	return max(0, v.cards[g.card].free-g.part)
}

// bytesLeft is the memory that a grant leaves free on its card, or all the memory of the cards that it takes whole.
func (v *view) bytesLeft(a *ask, g *grant) unit.Bytes {
	var bytes unit.Bytes
	switch {
	case a.cards == 0:
	case g.opening != nil:
		bytes = v.cards[g.card].bytes - g.opening.slice.Memory
	case g.whole == nil:
		bytes = v.cards[g.card].bytes - a.terms[v.cards[g.card].kind].share
	default:
		for _, i := range g.whole {
			bytes += v.cards[i].bytes
		}
	}
	return bytes
}

// load is how full the node is, from 0 to 1: by its cards for a GPU task, and else by its CPUs.
func (v *view) load(a *ask) float64 {
	if a.cards == 0 {
		return 1 - float64(v.cpus)/float64(max(1, v.node.CPUs))
	}
	return 1 - v.free/(thousand*float64(len(v.cards)))
}

// crowding is lower for a slice whose position leaves more room for others.
func (v *view) crowding(g *grant) float64 {
	if g.opening == nil {
		return 0
	}
	return v.cards[g.card].layout.loss(g.opening, nil) / thousand
}

// packed fills the fullest node in use, and opens the largest when it must.
func packed(v *view, a *ask, g *grant) score {
	c := score{first: -v.load(a), second: v.left(a, g), local: v.crowding(g)}
	if !v.used {
		c.first, c.second = 1+1/(1+v.free), -float64(v.cpus)
	}
	return c
}

func spread(v *view, a *ask, g *grant) score {
	return score{first: v.load(a), second: -v.free - float64(v.cpus)/float64(unit.CPU), local: v.crowding(g) - v.left(a, g)}
}

// affine is packed, after nodes with fewer cards of other vendors than the one asked for.
func affine(v *view, a *ask, g *grant) score {
	c := packed(v, a, g)
	if vendor := a.request.GPU.Vendor; vendor != "" {
		for i := range v.node.Cards {
			if v.node.Cards[i].Vendor != vendor {
				c.first += 4 // more than packed's range
			}
		}
	}
	return c
}

func roomiest(v *view, a *ask, g *grant) score {
	c := score{second: -float64(v.memory)}
	if a.cards > 0 && g.whole == nil {
		c.first, c.local = -float64(v.cards[g.card].bytes), v.crowding(g)
	} else {
		c.first = -float64(v.bytesLeft(a, g))
	}
	return c
}

func leftover(v *view, a *ask, g *grant) score {
	const cardsFirst = 1 << 32 // more than any node's thousandths of a CPU
	return score{first: float64(v.bytesLeft(a, g)), second: float64(len(v.empties))*cardsFirst + float64(v.cpus), local: v.crowding(g)}
}

// bestFit scores in whole points, as published: the ties fill nodes in order.
func (s *scorer) bestFit(v *view, a *ask, g *grant) score {
	cpus := float64(v.cpus-a.cpus) / float64(max(1, s.mostCPUs))
	cards := (v.free - g.part) / (thousand * float64(max(1, s.mostCards)))
	return score{first: -math.Trunc(100 * (1 - (cpus+cards)/2)), local: v.left(a, g)}
}

// redraw makes Random's next choice depend on the seed and on all that is held.
func (s *scorer) redraw() {
	var held uint64
	for i := range s.views {
		v := &s.views[i]
		held += uint64(v.cpus) + uint64(v.memory) + uint64(v.free)
	}
	s.draw = scramble(scramble(s.seed) ^ held)
}

func (s *scorer) random(v *view, _ *ask, g *grant) score {
	node, card := scramble(s.draw+uint64(v.rank)), g.card
	if g.whole != nil {
		card = g.whole[0]
	}
	if g.opening != nil {
		card += g.opening.slice.Start << 16
	}
	return score{first: float64(node), local: float64(scramble(node + uint64(card)))}
}

// scramble is the SplitMix64 generator's output function.
func scramble(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

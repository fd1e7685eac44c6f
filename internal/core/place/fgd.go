package place

import (
	"math"

	"github.com/croft/croft/internal/core/unit"
)

// typicalCover is the part of the mix that FGD's commonest shapes must cover.
const typicalCover = 0.95

// Typical returns the shapes that FGD plans for: the commonest, with host memory ignored and weights that add up to 1.
func (m *Mix) Typical() []Shape {
	var merged Mix
	var total, covered float64
	for _, shape := range m.Shapes() {
		shape.Request.Memory = 0
		merged.Add(shape.Request, shape.Weight)
		total += shape.Weight
	}
	shapes, count := merged.Shapes(), 0
	for ; count < len(shapes) && covered < typicalCover*total; count++ {
		covered += shapes[count].Weight
	}
	for i := range count {
		shapes[i].Weight /= covered
	}
	return shapes[:count]
}

func (s *scorer) typicalOf(mix *Mix) []wanted {
	var typical []wanted
	for _, shape := range mix.Typical() {
		typical = append(typical, wanted{s.ask(shape.Request), shape.Weight})
	}
	return typical
}

// fragmentation is the free capacity of a node that a typical request could not use.
func (s *scorer) fragmentation(cpus unit.CPUs, cards []cardView) float64 {
	var free, sum float64
	for i := range cards {
		free += cards[i].free
	}
	for _, w := range s.typical {
		fitting, usable := 0, 0.0
		if w.cards > 0 && w.cpus <= cpus {
			for i := range cards {
				if c := &cards[i]; c.holds(&w.terms[c.kind]) {
					fitting, usable = fitting+1, usable+c.free
				}
			}
		}
		if fitting < w.cards {
			usable = 0
		}
		sum += w.weight * (free - usable)
	}
	return sum
}

// holds judges a slice by its compute alone, since FGD knows nothing of positions.
func (c *cardView) holds(t *terms) bool {
	switch {
	case t.share > 0:
		return t.part <= c.free
	case len(t.profiles) > 0 && c.layout != nil:
		return thousand*c.layout.card.compute(t.profiles[0].Memory, t.profiles[0].Units) <= c.free+1e-6
	}
	return t.whole && c.empty
}

// descent scores in whole points, as published. Exact scores allocate a point less, because ties fill nodes in order.
func (s *scorer) descent(v *view, a *ask, g *grant) score {
	var room [16]cardView
	after := append(room[:0], v.cards...)
	if a.cards > 0 && g.whole == nil {
		after[g.card].free, after[g.card].empty = v.left(a, g), false
	}
	for _, i := range g.whole {
		after[i].free, after[i].empty = 0, false
	}
	gain := v.potential - s.fragmentation(v.cpus-a.cpus, after)
	return score{first: -math.Trunc(100 / (1 + math.Exp(-gain/thousand)))}
}

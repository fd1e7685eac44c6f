package place

import (
	"math"

	"github.com/croft/croft/internal/core/gpu"
)

// GPUs counts a placement's cards, and a share or a slice as its part of a card's memory.
// A slice of which seven fill a card is at least a seventh, though it has an eighth of the memory.
func (p Placement) GPUs() (cards float64) {
	const precision = 1e6 // a share of 0.5 was rounded down to whole bytes
	for _, hold := range p.Cards {
		if hold.Share > 0 && hold.Share < hold.Usable {
			part := float64(hold.Share) / float64(hold.Usable)
			if hold.Alike > 0 {
				part = max(part, 1/float64(hold.Alike))
			}
			cards += max(1, math.Round(precision*part)) / precision
		} else {
			cards++
		}
	}
	return cards
}

// alike is a Hold's Alike. Fixed pieces of one profile need not fill their card.
func (c *Card) alike(s gpu.Slice) int {
	if p := c.profile(s.Profile); p != nil && p.Max > 1 && c.Sliced.Slicing != gpu.Fixed {
		return p.Max
	}
	return 0
}

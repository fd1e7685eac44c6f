package place

import "math"

// GPUs counts a placement's cards, and a share or a slice as its part of a card's memory.
func (p Placement) GPUs() (cards float64) {
	const precision = 1e6 // a share of 0.5 was rounded down to whole bytes
	for _, hold := range p.Cards {
		if hold.Share > 0 && hold.Share < hold.Usable {
			cards += max(1, math.Round(precision*float64(hold.Share)/float64(hold.Usable))) / precision
		} else {
			cards++
		}
	}
	return cards
}

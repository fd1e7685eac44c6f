package place

import (
	"cmp"
	"math"
	"slices"

	"github.com/croft/croft/internal/core/gpu"
)

// pick chooses the whole cards for a, or returns nil: the best connected of one
// vendor, and among those the smallest. The result lasts until the next call.
func (s *scorer) pick(v *view, a *ask) []int {
	switch {
	case len(v.empties) < a.cards || v.uniform && !a.terms[v.kind].whole:
		return nil
	case v.uniform && !v.linked:
		return v.empties[:a.cards]
	}
	for _, vendor := range [...]gpu.Vendor{gpu.NVIDIA, gpu.AMD} {
		open := s.picked[:0]
		for _, i := range v.empties {
			if c := &v.cards[i]; a.terms[c.kind].whole && s.kinds[c.kind].card.Vendor == vendor {
				open = append(open, i)
			}
		}
		if s.picked = open; len(open) < a.cards {
			continue
		}
		if !v.uniform {
			slices.SortStableFunc(open, func(i, j int) int { return cmp.Compare(v.node.Cards[i].Memory, v.node.Cards[j].Memory) })
		}
		if v.linked && len(open) > a.cards {
			return bestConnected(v.node.Links, open, a.cards)
		}
		return open[:a.cards]
	}
	return nil
}

// A bond is how well a set of cards is connected. A collective runs at the pace of its weakest link.
type bond struct{ weakest, sum int }

func (a bond) compare(b bond) int {
	return cmp.Or(cmp.Compare(a.weakest, b.weakest), cmp.Compare(a.sum, b.sum))
}

// with returns the bond of set, which is a, once card has joined it.
func (a bond) with(links gpu.Links, set []int, card int) bond {
	for _, other := range set {
		rank := link(links, card, other)
		a = bond{min(a.weakest, rank), a.sum + rank}
	}
	return a
}

func link(links gpu.Links, i, j int) int {
	if i >= len(links) || j >= len(links[i]) {
		return 0
	}
	return links[i][j]
}

// exactSearch is the most open cards whose every subset is tried.
const exactSearch = 12

// bestConnected returns count of the open cards. One card alone is the one whose
// best link is worst, so that well-connected pairs stay free.
func bestConnected(links gpu.Links, open []int, count int) []int {
	if count == 1 {
		strongest := func(card int) (rank int) {
			for _, other := range open {
				if other != card {
					rank = max(rank, link(links, card, other))
				}
			}
			return rank
		}
		return []int{slices.MinFunc(open, func(i, j int) int { return cmp.Compare(strongest(i), strongest(j)) })}
	}
	var best []int
	var strongest bond
	offer := func(set []int, b bond) {
		if best == nil || b.compare(strongest) > 0 {
			best, strongest = slices.Clone(set), b
		}
	}
	if len(open) > exactSearch {
		for _, first := range open {
			offer(grow(links, open, first, count))
		}
		return best
	}
	var try func(set, rest []int, b bond)
	try = func(set, rest []int, b bond) {
		if len(set) == count {
			offer(set, b)
			return
		}
		for i := 0; len(rest)-i >= count-len(set); i++ {
			try(append(set, rest[i]), rest[i+1:], b.with(links, set, rest[i]))
		}
	}
	try(make([]int, 0, count), open, bond{weakest: math.MaxInt})
	return best
}

// grow builds a set from one card by adding the best connected card each time.
func grow(links gpu.Links, open []int, first, count int) ([]int, bond) {
	set, b := []int{first}, bond{weakest: math.MaxInt}
	rest := slices.DeleteFunc(slices.Clone(open), func(card int) bool { return card == first })
	for len(set) < count {
		next := slices.MaxFunc(rest, func(i, j int) int { return b.with(links, set, i).compare(b.with(links, set, j)) })
		set, b = append(set, next), b.with(links, set, next)
		rest = slices.DeleteFunc(rest, func(card int) bool { return card == next })
	}
	slices.Sort(set)
	return set, b
}

// weakestLink is that of the cards granted, and 0 for one card or unknown links.
func (v *view) weakestLink(g *grant) int {
	if !v.linked || len(g.whole) < 2 {
		return 0
	}
	b := bond{weakest: math.MaxInt}
	for i, card := range g.whole {
		b = b.with(v.node.Links, g.whole[:i], card)
	}
	return b.weakest
}

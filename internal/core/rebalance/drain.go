package rebalance

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/croft/croft/internal/core/place"
)

// drain moves what it can off the draining nodes, largest first, and shifts others aside where it must.
func (s *state) drain() {
	var left []*tenant
	for _, n := range s.nodes {
		if n.draining {
			left = append(left, n.tenants...)
			for _, t := range n.pinned {
				s.unmet(t, "it does not say that it can resume")
			}
		}
	}
	slices.SortStableFunc(left, largestFirst)
	for before := -1; before != len(left); {
		before = len(left)
		left = slices.DeleteFunc(left, func(t *tenant) bool {
			from := t.Placement.Node
			to, ok := s.makeRoom(t.shape, fmt.Sprintf("opens room for %s, to empty %s", t.Name, from))
			if ok {
				s.move(t, to, "empties "+from)
			}
			return ok
		})
	}
	for _, t := range left {
		switch open := s.open(); {
		case len(open) == 0:
			s.unmet(t, "there is no other node")
		case place.Never(open, t.Request) != "":
			s.unmet(t, fmt.Sprintf("no other node can serve %s, even when empty", t.Request))
		default:
			s.unmet(t, place.Why(open, t.Request))
		}
	}
}

func (s *state) unmet(t *tenant, why string) {
	s.Unmet = append(s.Unmet, place.Unplaced{
		Workload: place.Workload{Name: t.Name, Request: t.Request}, Reason: fmt.Sprintf("stays on %s: %s", t.Placement.Node, why),
	})
}

func largestFirst(a, b *tenant) int {
	part := func(t *tenant) (cards float64) {
		for _, hold := range t.Placement.Cards {
			cards += float64(cmp.Or(hold.Share, hold.Usable)) / float64(max(1, hold.Usable))
		}
		return cards
	}
	return cmp.Or(cmp.Compare(part(b), part(a)), cmp.Compare(b.Placement.CPUs, a.Placement.CPUs), cmp.Compare(b.Placement.Memory, a.Placement.Memory))
}

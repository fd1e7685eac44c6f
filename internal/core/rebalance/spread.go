package rebalance

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/croft/croft/internal/core/place"
)

const (
	// leastGap is how far below the source's load a move must leave its target, to be worth a restart.
	leastGap = 0.05
	// leastRelief is the least that a move must take off its source. It is a thousandth of one of eight cards.
	leastRelief = 1e-4
	// mostTargets is how many of the emptiest nodes that would do are weighed for one workload.
	mostTargets = 3
)

// loadOf is the held part of a node's cards, CPUs or memory, whichever is most.
func loadOf(n *place.Node) float64 {
	var held, cards float64
	for i := range n.Cards {
		switch c := &n.Cards[i]; {
		case c.Whole:
			held++
		case c.Unavailable != "" && c.Holders == 0:
			continue
		default:
			held += min(1, float64(c.Reserved+c.Excess)/float64(max(1, c.Usable)))
		}
		cards++
	}
	return max(held/max(1, cards), float64(n.HeldCPUs)/float64(max(1, n.CPUs)), float64(n.HeldMemory)/float64(max(1, n.Memory)))
}

// spread relieves the busiest node that can be relieved, until none can. It ends because
// each move leaves both of its nodes below the load that its source had.
func (s *state) spread() {
	order := slices.Clone(s.nodes)
	for before := -1; before < len(s.Moves); {
		before = len(s.Moves)
		settled := make([]bool, len(s.nodes))
		for moved := true; moved; {
			slices.SortFunc(order, func(a, b *node) int {
				return cmp.Or(cmp.Compare(a.load, b.load), len(b.Cards)-len(a.Cards), a.rank-b.rank)
			})
			moved = false
			for _, source := range slices.Backward(order) {
				if moved = !settled[source.rank] && s.relieve(source, order); moved {
					break
				}
				settled[source.rank] = true
			}
		}
	}
}

// A relief is a move that evens two nodes out, and their loads after it.
type relief struct {
	tenant         *tenant
	to             place.Placement
	source, target float64
}

func (a relief) compare(b relief) int {
	return cmp.Or(a.tenant.moves-b.tenant.moves, cmp.Compare(max(a.source, a.target), max(b.source, b.target)), byCost([]*tenant{a.tenant}, []*tenant{b.tenant}))
}

// relieve makes the move off source that leaves the busier of its two nodes least busy.
// It moves a workload a second time only if no other would help.
func (s *state) relieve(source *node, emptiestFirst []*node) bool {
	// A workload that has a node to itself gains nothing from another.
	if len(source.tenants)+len(source.pinned) < 2 {
		return false
	}
	var options []relief
	for _, t := range source.tenants {
		without := source.Clone()
		without.Release(t.Placement)
		left := loadOf(without)
		if left > source.load-leastRelief || s.fitting(t.shape).homes == 0 {
			continue
		}
		found := 0
		for _, target := range emptiestFirst {
			if found == mostTargets || target.load > source.load-leastGap {
				break
			}
			if !t.shape.fits[target.rank] {
				continue
			}
			to, ok := within(target.Node, t.Request)
			if !ok || swells(t.Placement, to) {
				continue
			}
			with := target.Clone()
			with.Take(to)
			if load := loadOf(with); load <= source.load-leastGap {
				options = append(options, relief{t, to, left, load})
				found++
			}
		}
	}
	if len(options) == 0 {
		return false
	}
	best := slices.MinFunc(options, relief.compare)
	target := s.byName[best.to.Node]
	s.move(best.tenant, best.to, fmt.Sprintf("spreads load: %s goes from %d%% to %d%%, and %s from %d%% to %d%%",
		source.Name, percent(source.load), percent(best.source), target.Name, percent(target.load), percent(best.target)))
	return true
}

// swells reports whether a move would give a whole card to what had part of one.
func swells(from, to place.Placement) bool {
	return len(from.Cards) > 0 && len(to.Cards) > 0 && from.Cards[0].Share > 0 && to.Cards[0].Share == 0
}

func percent(load float64) int { return int(math.Round(100 * load)) }

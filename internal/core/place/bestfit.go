package place

import (
	"cmp"
	"slices"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
)

// Best places r where it leaves least over: on the fullest card that holds a
// share, on the smallest cards that serve whole, and on the fullest node. Ties
// go to the earlier node and card. The nodes are not changed.
func Best(nodes []*Node, r job.Request) (Placement, bool) {
	var best Placement
	var least leftover
	found := false
	for _, n := range nodes {
		if !n.Fits(r) {
			continue
		}
		if p, left := n.place(r); !found || left.less(least) {
			best, least, found = p, left, true
		}
	}
	return best, found
}

// leftover is what a placement leaves unused, most important first.
type leftover struct {
	cardMemory unit.Bytes
	emptyCards int
	cpus       unit.CPUs
}

func (a leftover) less(b leftover) bool {
	return cmp.Or(cmp.Compare(a.cardMemory, b.cardMemory), cmp.Compare(a.emptyCards, b.emptyCards), cmp.Compare(a.cpus, b.cpus)) < 0
}

func (n *Node) place(r job.Request) (Placement, leftover) {
	p := Placement{Node: n.Name, CPUs: r.LeastCPUs(), Memory: r.Memory}
	left := leftover{cpus: n.FreeCPUs() - p.CPUs}
	for i := range n.Cards {
		if n.Cards[i].Holders == 0 {
			left.emptyCards++
		}
	}
	if r.GPU.Cards() == 0 {
		return p, left
	}
	remains := func(c *Card) unit.Bytes {
		if share := n.share(c, r.GPU); share > 0 {
			return c.Free() - share
		}
		return c.Memory
	}
	open := n.openCards(r.GPU)
	slices.SortStableFunc(open, func(a, b *Card) int { return cmp.Compare(remains(a), remains(b)) })
	for _, card := range open[:r.GPU.Cards()] {
		p.Cards = append(p.Cards, Hold{Card: card.Card, Share: n.share(card, r.GPU)})
		left.cardMemory += remains(card)
	}
	if r.CPUs == 0 && p.Cards[0].Share == 0 {
		fair := n.CPUs * unit.CPUs(len(p.Cards)) / unit.CPUs(len(n.Cards))
		p.LentCPUs = max(0, min(fair, n.FreeCPUs())/unit.CPU*unit.CPU-p.CPUs)
	}
	return p, left
}

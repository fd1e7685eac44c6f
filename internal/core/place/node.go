// Package place decides where on a set of machines a request goes, and says
// why when it goes nowhere.
package place

import (
	"slices"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
)

// Node is a machine and what is held on it.
type Node struct {
	Name   string
	CPUs   unit.CPUs
	Memory unit.Bytes
	// Cards are in order of preference.
	Cards []Card
	// Shares says whether tasks may share a card.
	Shares bool

	HeldCPUs   unit.CPUs
	HeldMemory unit.Bytes
}

// Card is a card and what is held of it.
type Card struct {
	gpu.Card
	// Unavailable, when set, completes "GPU 0 ...": why nothing may start here for now.
	Unavailable string
	// Excess is memory seen in use beyond what was reserved.
	Excess unit.Bytes

	Holders  int
	Whole    bool
	Reserved unit.Bytes
}

// Placement is what one allocation holds.
type Placement struct {
	Node   string     `json:"node"`
	CPUs   unit.CPUs  `json:"cpus"`
	Memory unit.Bytes `json:"memory_bytes,omitempty"`
	Cards  []Hold     `json:"cards,omitempty"`
	// LentCPUs is the rest of the cards' fair part of the machine. It is the
	// task's to use but not to hold, so it never makes another task wait.
	LentCPUs unit.CPUs `json:"lent_cpus,omitempty"`
}

// Hold is a card, or a share of it.
type Hold struct {
	gpu.Card
	// Share is the memory reserved, and 0 for the whole card.
	Share unit.Bytes `json:"share_bytes,omitempty"`
}

// Free is the memory that a new share could have.
func (c *Card) Free() unit.Bytes {
	if c.Whole {
		return 0
	}
	return max(0, c.Usable-c.Reserved-c.Excess)
}

// Clone returns a copy that can be changed on its own.
func (n *Node) Clone() *Node {
	clone := *n
	clone.Cards = slices.Clone(n.Cards)
	return &clone
}

// Card finds a card by its UUID, or returns nil.
func (n *Node) Card(uuid string) *Card {
	for i := range n.Cards {
		if n.Cards[i].UUID == uuid {
			return &n.Cards[i]
		}
	}
	return nil
}

// Take records that p is held. Cards that the node no longer has are passed over.
func (n *Node) Take(p Placement) { n.count(p, 1) }

// Release undoes Take.
func (n *Node) Release(p Placement) { n.count(p, -1) }

func (n *Node) count(p Placement, sign int) {
	n.HeldCPUs += unit.CPUs(sign) * p.CPUs
	n.HeldMemory += unit.Bytes(sign) * p.Memory
	for _, hold := range p.Cards {
		card := n.Card(hold.UUID)
		if card == nil {
			continue
		}
		card.Holders += sign
		card.Reserved += unit.Bytes(sign) * hold.Share
		if hold.Share == 0 {
			card.Whole = sign > 0
		}
	}
}

// FreeCPUs counts the CPUs that nothing holds.
func (n *Node) FreeCPUs() unit.CPUs { return max(0, n.CPUs-n.HeldCPUs) }

// FreeMemory is the memory that nothing holds.
func (n *Node) FreeMemory() unit.Bytes { return max(0, n.Memory-n.HeldMemory) }

// Fits reports whether r could start here now.
func (n *Node) Fits(r job.Request) bool {
	return r.LeastCPUs() <= n.FreeCPUs() && r.Memory <= n.FreeMemory() && n.CardsFit(r.GPU)
}

// CardsFit reports whether the node has the cards for r now.
func (n *Node) CardsFit(r gpu.Request) bool {
	need := r.Cards()
	return need == 0 || len(n.openCards(r)) >= need
}

// openCards lists the cards with room for r, all of one vendor since no program uses two at once.
func (n *Node) openCards(r gpu.Request) []*Card {
	var best []*Card
	for _, vendor := range []gpu.Vendor{gpu.NVIDIA, gpu.AMD} {
		var open []*Card
		for i := range n.Cards {
			if card := &n.Cards[i]; card.Vendor == vendor && n.hasRoom(card, r) {
				open = append(open, card)
			}
		}
		if len(best) < r.Cards() && len(open) > len(best) {
			best = open
		}
	}
	return best
}

func (n *Node) hasRoom(card *Card, r gpu.Request) bool {
	if card.Unavailable != "" || card.Whole || !Suits(card.Card, r) {
		return false
	}
	if n.share(card, r) > 0 {
		return n.share(card, r) <= card.Free()
	}
	return card.Holders == 0
}

// share is the memory that r would reserve on a card, and 0 if it would take it whole.
func (n *Node) share(card *Card, r gpu.Request) unit.Bytes {
	if !n.Shares || !r.Shared() {
		return 0
	}
	return r.Bytes(card.Card)
}

// Suits reports whether a card, if it were empty, could serve r.
func Suits(card gpu.Card, r gpu.Request) bool {
	return r.Cards() > 0 && !card.MIG && r.Accepts(card)
}

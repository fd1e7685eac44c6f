// Package place decides where on a set of machines a request goes, and says
// why when it goes nowhere.
package place

import (
	"slices"
	"strconv"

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
	// Links says how well the cards are connected, and may be nil.
	Links gpu.Links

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
	// Sliced is how the card is cut. If it is nil, the card is used whole or by shares of its memory.
	Sliced *gpu.Geometry
	// Reshape allows idle slices to be removed and new ones made. Without it only Slices are used.
	Reshape bool
	// Busy lists the UUIDs of slices that outsiders use, which are neither used nor removed.
	Busy []string
	// Opaque says that Model is a label, which matches only itself. See OpaqueCard.
	Opaque bool

	Holders  int
	Whole    bool
	Reserved unit.Bytes
	// Held lists the slices that are held, made yet or not, and Doomed the idle ones
	// that must go to make them. Both are replaced, never changed, so copies may share them.
	Held, Doomed []gpu.Slice
}

// OpaqueCard returns a card of a trace, of which only a label is known. Shares of
// it are exact thousandths, and it serves no request for memory or units.
func OpaqueCard(node string, index int, label string) Card {
	uuid := node + "/" + strconv.Itoa(index)
	return Card{Opaque: true, Card: gpu.Card{
		UUID: uuid, Selector: uuid, Index: index, Vendor: gpu.NVIDIA, Model: label, Usable: thousand, Pretend: true,
	}}
}

// NoCPUs is the CPUs of a request for none at all, as a trace may have. Zero asks for the default of one.
const NoCPUs unit.CPUs = -1

// CPUsOf is how many CPUs a placement of r holds.
func CPUsOf(r job.Request) unit.CPUs {
	if r.CPUs == NoCPUs {
		return 0
	}
	return r.LeastCPUs()
}

// thousand is a whole card, in the thousandths that scores count in.
const thousand = 1000

// Placement is what one allocation holds.
type Placement struct {
	Node   string     `json:"node"`
	CPUs   unit.CPUs  `json:"cpus"`
	Memory unit.Bytes `json:"memory_bytes,omitempty"`
	Cards  []Hold     `json:"cards,omitempty"`
	// LentCPUs is the rest of the cards' fair part of the machine. It is the
	// task's to use but not to hold, so it never makes another task wait.
	LentCPUs unit.CPUs `json:"lent_cpus,omitempty"`
	// Performance is the share of a whole card's compute, from 0 to 1: 1 for whole cards and 0
	// for none. A share of memory counts for as much compute, which it gets when the card is full.
	Performance float64 `json:"performance,omitempty"`
}

// Hold is a card, or a share or slice of it.
type Hold struct {
	gpu.Card
	// Share is the memory reserved, and 0 for the whole card. For a slice it is the slice's.
	Share unit.Bytes `json:"share_bytes,omitempty"`
	// Slice has no UUID if it has yet to be made.
	Slice *gpu.Slice `json:"slice,omitempty"`
	// Alike is how many slices of that profile fill the card, if several do.
	Alike int `json:"alike,omitempty"`
	// Remove lists the idle slices that must go first. Other holds may list the same ones.
	Remove []gpu.Slice `json:"remove,omitempty"`
}

// Contends reports whether h is on a card that r could use.
func (h Hold) Contends(r gpu.Request) bool {
	return Suits(h.Card, r) || h.Slice != nil && r.Cards() > 0 && r.Matches(h.Card)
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
	for i := range p.Cards {
		hold := &p.Cards[i]
		card := n.Card(hold.UUID)
		if card == nil {
			continue
		}
		card.Holders += sign
		card.Reserved += unit.Bytes(sign) * hold.Share
		card.Doomed = tally(card.Doomed, sign, hold.Remove...)
		if hold.Slice != nil {
			card.Held = tally(card.Held, sign, *hold.Slice)
		} else if hold.Share == 0 {
			card.Whole = sign > 0
		}
	}
}

// tally returns list with the changes added or taken out, and leaves list as it was.
func tally(list []gpu.Slice, sign int, changes ...gpu.Slice) []gpu.Slice {
	if sign > 0 {
		return append(slices.Clip(list), changes...)
	}
	for _, change := range changes {
		if at := slices.IndexFunc(list, func(s gpu.Slice) bool { return s.Is(change) }); at >= 0 {
			list = slices.Concat(list[:at], list[at+1:])
		}
	}
	return list
}

// emptied returns the node as it would be with nothing on it.
func (n *Node) emptied() *Node {
	empty := &Node{Name: n.Name, CPUs: n.CPUs, Memory: n.Memory, Shares: n.Shares, Cards: make([]Card, len(n.Cards))}
	for i := range n.Cards {
		c := &n.Cards[i]
		empty.Cards[i] = Card{Card: c.Card, Sliced: c.Sliced, Reshape: c.Reshape, Opaque: c.Opaque}
	}
	return empty
}

// FreeCPUs counts the CPUs that nothing holds.
func (n *Node) FreeCPUs() unit.CPUs { return max(0, n.CPUs-n.HeldCPUs) }

// FreeMemory is the memory that nothing holds.
func (n *Node) FreeMemory() unit.Bytes { return max(0, n.Memory-n.HeldMemory) }

// Fits reports whether r could start here now.
func (n *Node) Fits(r job.Request) bool {
	return CPUsOf(r) <= n.FreeCPUs() && r.Memory <= n.FreeMemory() && n.CardsFit(r.GPU)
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
	if card.Unavailable != "" || card.Whole {
		return false
	}
	t := card.terms(r, n.Shares)
	switch {
	case t.share > 0:
		return t.share <= card.Free()
	case t.whole && card.empty():
		return true
	}
	return t.sliced && len(card.layout().openings(&t, false)) > 0
}

func (c *Card) empty() bool { return c.Holders == 0 && len(c.Busy) == 0 }

// Suits reports whether a card, if it were empty and not cut into slices, could serve r.
func Suits(card gpu.Card, r gpu.Request) bool {
	return r.Cards() > 0 && !card.MIG && r.Accepts(card)
}

package rebalance

import (
	"fmt"
	"slices"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/unit"
)

// illegal judges placements from the hardware alone, with none of the placer's bookkeeping.
func illegal(nodes []*place.Node, running []Workload) error {
	placed := 0
	for _, n := range nodes {
		var cpus unit.CPUs
		var memory unit.Bytes
		holds := map[string][]place.Hold{}
		for _, w := range running {
			if w.Placement.Node != n.Name {
				continue
			}
			placed++
			cpus, memory = cpus+w.Request.LeastCPUs(), memory+w.Request.Memory
			if err := unserved(w); err != nil {
				return fmt.Errorf("%s: %w", w.Name, err)
			}
			for _, hold := range w.Placement.Cards {
				holds[hold.UUID] = append(holds[hold.UUID], hold)
			}
		}
		for i := range n.Cards {
			if err := overfull(&n.Cards[i], n.Shares, holds[n.Cards[i].UUID]); err != nil {
				return fmt.Errorf("%s GPU %d: %w", n.Name, i, err)
			}
			delete(holds, n.Cards[i].UUID)
		}
		if cpus > n.CPUs || memory > n.Memory || len(holds) > 0 {
			return fmt.Errorf("%s holds %s CPUs, %s and %d cards of other nodes", n.Name, cpus, memory, len(holds))
		}
	}
	if placed != len(running) {
		return fmt.Errorf("only %d of %d workloads are on a node", placed, len(running))
	}
	return nil
}

func unserved(w Workload) error {
	r := w.Request.GPU
	if len(w.Placement.Cards) != r.Cards() {
		return fmt.Errorf("it has %d cards", len(w.Placement.Cards))
	}
	for _, hold := range w.Placement.Cards {
		if !r.Matches(hold.Card) || r.Memory > hold.Usable || hold.Share > 0 && (r.Memory == 0 || hold.Share < r.Memory) {
			return fmt.Errorf("%s of a %s does not serve %s", hold.Share, hold.Model, r)
		}
	}
	return nil
}

func overfull(card *place.Card, shares bool, holds []place.Hold) error {
	var memory unit.Bytes
	slots := map[int]bool{}
	for _, hold := range holds {
		memory += hold.Share
		switch {
		case card.Unavailable != "":
			return fmt.Errorf("it %s", card.Unavailable)
		case hold.Share == 0 && len(holds) > 1:
			return fmt.Errorf("it is held whole, among %d holders", len(holds))
		case hold.Share == 0:
		case (hold.Slice != nil) != (card.Sliced != nil) || hold.Slice == nil && !shares:
			return fmt.Errorf("it is not divided as %+v", hold)
		case hold.Slice != nil:
			if err := claim(card.Sliced, *hold.Slice, holds[0].Slice.Profile, slots); err != nil {
				return err
			}
		}
	}
	if memory > card.Usable {
		return fmt.Errorf("%s is held", memory)
	}
	return nil
}

func claim(g *gpu.Geometry, s gpu.Slice, first string, slots map[int]bool) error {
	p := g.Profiles[slices.IndexFunc(g.Profiles, func(p gpu.Profile) bool { return p.Name == s.Profile })]
	if s.Memory != p.Memory || g.Slicing != gpu.Fixed && !slices.Contains(p.Starts, s.Start) || g.Slicing == gpu.Partitions && s.Profile != first {
		return fmt.Errorf("it cannot have %+v", s)
	}
	for slot := s.Start; slot < s.Start+max(1, p.Size); slot++ {
		if slots[slot] {
			return fmt.Errorf("slot %d is held twice", slot)
		}
		slots[slot] = true
	}
	return nil
}

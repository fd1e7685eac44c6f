package place

import (
	"cmp"
	"slices"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/unit"
)

// terms is what a request would take of a kind of card, whatever is on it now.
type terms struct {
	// share is the memory that it would reserve, and part the same in thousandths of the card.
	share unit.Bytes
	part  float64
	// whole says that it can have the card when that is empty. If sliced is set too, that is the last resort.
	whole bool
	// sliced says that it can have a slice with at least memory and units.
	sliced bool
	memory unit.Bytes
	units  int
	// profiles are those that hold it, smallest first.
	profiles []*gpu.Profile
}

func (t *terms) serves() bool { return t.share > 0 || t.whole || t.sliced }

// partial reports whether a slice that is less than a card could serve r.
func partial(r gpu.Request) bool { return r.Shared() || r.Units > 0 && r.Count == 0 }

// sliceSlack is how far a slice may fall short of a fraction. Each slice loses a little
// to the driver, so half an H100 has 49.8% of its memory and 48.5% of its SMs.
const sliceSlack = 0.96

func (c *Card) terms(r gpu.Request, shares bool) terms {
	if r.Cards() == 0 || !c.matches(r) {
		return terms{}
	}
	t := terms{whole: !c.MIG && c.Units >= r.Units && r.Memory <= c.Usable}
	if c.Sliced == nil {
		// Nothing divides a shared card's compute, so units are had by reserving as much of its memory.
		share := r.Bytes(c.Card)
		if r.Units > 0 && c.Units > 0 {
			share = max(share, c.Usable*unit.Bytes(r.Units)/unit.Bytes(c.Units))
		}
		if t.whole && shares && r.Shared() && share > 0 {
			return terms{share: share, part: thousand * float64(share) / float64(c.Usable)}
		}
		return t
	}
	if r.Cards() > 1 || !c.MIG && !partial(r) {
		return t
	}
	t.memory, t.units = r.Memory, r.Units
	if fraction := float64(r.Share) / thousand; fraction > 0 || !partial(r) {
		memory, units := c.full()
		fraction = sliceSlack * cmp.Or(fraction, 1)
		t.memory = unit.Bytes(fraction * float64(memory))
		if !slices.ContainsFunc(c.Sliced.Profiles, func(p gpu.Profile) bool { return p.Units == 0 }) {
			t.units = max(t.units, int(fraction*float64(units)+0.999))
		}
	}
	for _, p := range c.profiles() {
		if p.Memory >= t.memory && p.Units >= t.units {
			t.profiles = append(t.profiles, p)
		}
	}
	t.sliced = len(t.profiles) > 0 || slices.ContainsFunc(c.Slices, func(s gpu.Slice) bool { return t.heldBy(c.known(s)) })
	return t
}

func (t *terms) heldBy(s gpu.Slice) bool {
	return s.Memory > 0 && s.Memory >= t.memory && s.Units >= t.units
}

func (c *Card) matches(r gpu.Request) bool {
	if !c.Opaque {
		return r.Matches(c.Card)
	}
	return (r.Vendor == "" || r.Vendor == c.Vendor) && r.MinMemory == 0 && r.MaxMemory == 0 &&
		(len(r.Models) == 0 || slices.Contains(r.Models, c.Model))
}

// full is the memory and units of all of a sliced card: those of the profile that covers it, if there is one.
func (c *Card) full() (unit.Bytes, int) {
	for i := range c.Sliced.Profiles {
		if p := &c.Sliced.Profiles[i]; c.Sliced.Slicing != gpu.Fixed && p.Size > 0 && p.Size == c.Sliced.Slots {
			return p.Memory, p.Units
		}
	}
	return c.Usable, c.Units
}

// compute is a slice's share of the card's compute. Where units are unknown, its share of memory stands in.
func (c *Card) compute(memory unit.Bytes, units int) float64 {
	allMemory, allUnits := c.full()
	if units > 0 && allUnits > 0 {
		return min(1, float64(units)/float64(allUnits))
	}
	return min(1, float64(memory)/float64(max(1, allMemory)))
}

// footprint is the larger of a slice's shares of the card's compute and memory.
func (c *Card) footprint(memory unit.Bytes, units int) float64 {
	return max(c.compute(memory, units), c.compute(memory, 0))
}

// profiles lists the card's profiles, smallest first, and a plain one before its variants such as "+me".
func (c *Card) profiles() []*gpu.Profile {
	list := make([]*gpu.Profile, len(c.Sliced.Profiles))
	for i := range list {
		list[i] = &c.Sliced.Profiles[i]
	}
	slices.SortStableFunc(list, func(a, b *gpu.Profile) int {
		return cmp.Or(cmp.Compare(c.footprint(a.Memory, a.Units), c.footprint(b.Memory, b.Units)),
			cmp.Compare(a.Units, b.Units), cmp.Compare(a.Memory, b.Memory), cmp.Compare(len(a.Name), len(b.Name)))
	})
	return list
}

func (c *Card) profile(name string) *gpu.Profile {
	for i := range c.Sliced.Profiles {
		if c.Sliced.Profiles[i].Name == name {
			return &c.Sliced.Profiles[i]
		}
	}
	return nil
}

// known fills in from its profile what the driver left out of a slice.
func (c *Card) known(s gpu.Slice) gpu.Slice {
	if p := c.profile(s.Profile); p != nil {
		s.Memory, s.Units = cmp.Or(s.Memory, p.Memory), cmp.Or(s.Units, p.Units)
	}
	return s
}

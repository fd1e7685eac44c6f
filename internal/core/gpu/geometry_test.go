package gpu

import (
	"slices"
	"testing"

	"github.com/croft/croft/internal/core/unit"
)

// layouts calls visit with every layout to which no slice can be added.
func layouts(profiles []Profile, visit func([]Profile)) {
	type spot struct {
		profile Profile
		slots   uint
	}
	var spots []spot
	for _, p := range profiles {
		for _, start := range p.Starts {
			spots = append(spots, spot{p, (1<<p.Size - 1) << start})
		}
	}
	var grow func(from int, used uint, chosen []Profile)
	grow = func(from int, used uint, chosen []Profile) {
		if !slices.ContainsFunc(spots, func(s spot) bool { return s.slots&used == 0 }) {
			visit(chosen)
		}
		for i := from; i < len(spots); i++ {
			if spots[i].slots&used == 0 {
				grow(i+1, used|spots[i].slots, append(chosen, spots[i].profile))
			}
		}
	}
	grow(0, 0, nil)
}

func TestSevenSliceCardsHaveTheKnownNumberOfLayouts(t *testing.T) {
	for _, model := range []string{"A100-40GB", "A100-80GB", "H100", "H100-NVL", "GH200", "H200", "B200"} {
		all := GeometryOf(mustDeclare(t, model, "here")[0]).Profiles
		plain := slices.DeleteFunc(slices.Clone(all), func(p Profile) bool { return p.ID == 15 })
		var with, without int
		layouts(all, func([]Profile) { with++ })
		layouts(plain, func([]Profile) { without++ })
		if without != 19 || with != 78 {
			t.Errorf("%s has %d layouts, and %d with the double-memory 1g; want 19 and 78", model, without, with)
		}
	}
}

func TestNoLayoutHasMoreThanItsCard(t *testing.T) {
	for _, model := range ModelNames() {
		card := mustDeclare(t, model, "here")[0]
		if GeometryOf(card) == nil {
			continue
		}
		layouts(GeometryOf(card).Profiles, func(layout []Profile) {
			var memory unit.Bytes
			units := 0
			for _, p := range layout {
				memory, units = memory+p.Memory, units+p.Units
			}
			if memory > card.Memory || card.Units > 0 && units > card.Units {
				t.Errorf("%s: %s and %d units in %+v", model, memory, units, layout)
			}
		})
	}
}

func TestGeometryOf(t *testing.T) {
	own := &Geometry{Slicing: Fixed, Profiles: []Profile{{Name: "mine"}}}
	for _, c := range []struct {
		card     Card
		smallest string
	}{
		{Card{Vendor: NVIDIA, Model: "NVIDIA A100-PCIE-40GB", Memory: 40960 * mib}, "1g.5gb"},
		{Card{Vendor: NVIDIA, Model: "NVIDIA A100 80GB PCIe", Memory: 81920 * mib}, "1g.10gb"},
		{Card{Vendor: NVIDIA, Model: "NVIDIA H100 80GB HBM3", Memory: 81559 * mib}, "1g.10gb"},
		{Card{Vendor: NVIDIA, Model: "NVIDIA H100 NVL", Memory: 95830 * mib}, "1g.12gb"},
		{Card{Vendor: NVIDIA, Model: "NVIDIA H200", Memory: 143771 * mib}, "1g.18gb"},
		{Card{Vendor: NVIDIA, Model: "NVIDIA GH200 144G HBM3e", Memory: 146831 * mib}, "1g.18gb"},
		{Card{Vendor: NVIDIA, Model: "NVIDIA RTX PRO 6000 Blackwell Server Edition", Memory: 97887 * mib}, "1g.24gb"},
		{Card{Vendor: NVIDIA, Model: "NVIDIA H200", Memory: 143771 * mib, Geometry: own}, "mine"},
		{Card{Vendor: AMD, Model: "AMD Instinct MI300X", Memory: 196592 * mib}, "CPX"},
		{Card{Vendor: AMD, Model: "AMD Instinct MI300X", Memory: 24 * gib}, ""},
		{Card{Vendor: AMD, Model: "AMD Instinct MI250X", Memory: 64 * gib}, ""},
		{Card{Vendor: NVIDIA, Model: "NVIDIA H100 PCIe", Memory: 81559 * mib}, ""},
		{Card{Vendor: NVIDIA, Model: "NVIDIA A10", Memory: 24 * gib}, ""},
		{Card{}, ""},
	} {
		got := ""
		if g := GeometryOf(c.card); g != nil {
			got = g.Profiles[0].Name
		}
		if got != c.smallest {
			t.Errorf("%s of %s: the smallest profile is %q, want %q", c.card.Model, c.card.Memory, got, c.smallest)
		}
	}
}

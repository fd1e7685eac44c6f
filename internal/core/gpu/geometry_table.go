package gpu

import (
	"sync"

	"github.com/croft/croft/internal/core/unit"
)

// GeometryOf returns how c can be cut: its own Geometry, or else that of croft's
// tables, or else nil. The result is shared, and must not be changed. Profiles
// in the tables are in order of size, smallest first.
func GeometryOf(c Card) *Geometry {
	if c.Geometry != nil {
		return c.Geometry
	}
	for _, row := range geometries() {
		// The memory keeps a partition or a virtual GPU from being cut as the whole chip.
		if row.vendor == c.Vendor && c.goesBy(row.soldGiB*unit.GiB) && (Spec{Models: []string{row.model}}).Matches(c) {
			return row.geometry
		}
	}
	return nil
}

type cuttable struct {
	model    string
	vendor   Vendor
	soldGiB  unit.Bytes
	geometry *Geometry
}

// cut is one profile's figures. Where listings differ the memory is the lowest, so
// that what is planned offline fits. A profile's name overstates its memory.
type cut struct {
	name       string
	mib        unit.Bytes
	units      int
	unverified bool
}

// geometries leaves out the variants that differ only in media engines, such as 1g.10gb+me.
//
// NVIDIA's figures are from published `nvidia-smi mig -lgip` and -lgipp listings:
//   - A100-40GB: NVIDIA's MIG user guide and NVIDIA/go-nvml; A100-80GB: telegraf's captures.
//   - H100 and H200: nvidia_gpu_exporter's captures and NVIDIA/mig-parted issue 120.
//   - H100 NVL: NVIDIA/gpu-operator PR 903. GH200 144GB: mig-parted PR 139, which shows no larger profiles.
//   - B200: mig-parted PRs 166 and 187. Its three largest rest on one third party's test fixture.
//   - RTX PRO 6000: bigstack-oss/cubecos issue 312. A30 and GH200 96GB: listings that users pasted.
//
// The starts of the H200, GH200 and B200 are inferred from their ids and counts, which are the
// H100's. No listing shows the H200's 7g, which is given the memory of two 3g.
//
// AMD's are from the AMD SMI manual's page on partitioning. An MI250X has no modes.
var geometries = sync.OnceValue(func() []cuttable {
	return []cuttable{
		{"A100", NVIDIA, 40, sevenSlices([]cut{
			{"1g.5gb", 4864, 14, false}, {"1g.10gb", 9856, 14, false}, {"2g.10gb", 9856, 28, false},
			{"3g.20gb", 19968, 42, false}, {"4g.20gb", 19968, 56, false}, {"7g.40gb", 40192, 98, false},
		})},
		{"A100", NVIDIA, 80, sevenSlices([]cut{
			{"1g.10gb", 9728, 14, false}, {"1g.20gb", 19968, 14, false}, {"2g.20gb", 19968, 28, false},
			{"3g.40gb", 40192, 42, false}, {"4g.40gb", 40192, 56, false}, {"7g.80gb", 80896, 98, false},
		})},
		{"H100-SXM", NVIDIA, 80, sevenSlices([]cut{
			{"1g.10gb", 9984, 16, false}, {"1g.20gb", 20096, 26, false}, {"2g.20gb", 20096, 32, false},
			{"3g.40gb", 40448, 60, false}, {"4g.40gb", 40448, 64, false}, {"7g.80gb", 81152, 132, false},
		})},
		{"H100-NVL", NVIDIA, 94, sevenSlices([]cut{
			{"1g.12gb", 10880, 16, false}, {"1g.24gb", 22016, 26, false}, {"2g.24gb", 22016, 32, false},
			{"3g.47gb", 47232, 60, false}, {"4g.47gb", 47232, 64, false}, {"7g.94gb", 94848, 132, false},
		})},
		{"GH200", NVIDIA, 96, sevenSlices([]cut{
			{"1g.12gb", 11264, 16, false}, {"1g.24gb", 23552, 26, false}, {"2g.24gb", 23552, 32, false},
			{"3g.48gb", 47616, 60, false}, {"4g.48gb", 47616, 64, false}, {"7g.96gb", 95232, 132, false},
		})},
		{"GH200", NVIDIA, 144, sevenSlices([]cut{
			{"1g.18gb", 17920, 16, false}, {"1g.36gb", 36096, 26, false}, {"2g.36gb", 36096, 32, false},
		})},
		{"H200-SXM", NVIDIA, 141, sevenSlices([]cut{
			{"1g.18gb", 16384, 16, false}, {"1g.35gb", 33024, 26, false}, {"2g.35gb", 33024, 32, false},
			{"3g.71gb", 71168, 60, false}, {"4g.71gb", 71168, 64, false}, {"7g.141gb", 2 * 71168, 132, true},
		})},
		{"B200", NVIDIA, 180, sevenSlices([]cut{
			{"1g.23gb", 20992, 18, false}, {"1g.45gb", 45312, 30, false}, {"2g.45gb", 45312, 36, false},
			{"3g.90gb", 91648, 72, true}, {"4g.90gb", 91648, 72, true}, {"7g.180gb", 182784, 148, true},
		})},
		{"A30", NVIDIA, 24, fourSlices(4, []cut{
			{"1g.6gb", 5952, 14, false}, {"2g.12gb", 11968, 28, false}, {"4g.24gb", 24000, 56, false},
		})},
		{"RTX-PRO-6000", NVIDIA, 96, fourSlices(12, []cut{
			{"1g.24gb", 23680, 46, false}, {"2g.48gb", 48512, 94, false}, {"4g.96gb", 97280, 188, false},
		})},
		{"MI300X", AMD, 192, modes(8, 196592*unit.MiB, []mode{{"CPX", 8}, {"QPX", 4}, {"DPX", 2}, {"SPX", 1}})},
		{"MI300A", AMD, 128, modes(6, 128*unit.GiB, []mode{{"CPX", 6}, {"TPX", 3}, {"DPX", 2}, {"SPX", 1}})},
	}
})

// sevenSlices is a card with seven compute slices over eight memory slots.
func sevenSlices(cuts []cut) *Geometry {
	return mig(8, cuts, []Profile{
		{ID: 19, Size: 1, Starts: []int{0, 1, 2, 3, 4, 5, 6}},
		{ID: 15, Size: 2, Starts: []int{0, 2, 4, 6}},
		{ID: 14, Size: 2, Starts: []int{0, 2, 4}},
		{ID: 9, Size: 4, Starts: []int{0, 4}},
		{ID: 5, Size: 4, Starts: []int{0}},
		{ID: 0, Size: 8, Starts: []int{0}},
	})
}

func fourSlices(slots int, cuts []cut) *Geometry {
	return mig(slots, cuts, []Profile{evenly(14, slots, 4), evenly(5, slots, 2), evenly(0, slots, 1)})
}

func mig(slots int, cuts []cut, shapes []Profile) *Geometry {
	profiles := shapes[:len(cuts)]
	for i, c := range cuts {
		p := &profiles[i]
		p.Name, p.Memory, p.Units, p.Unverified, p.Max = c.name, c.mib*unit.MiB, c.units, c.unverified, len(p.Starts)
	}
	return &Geometry{Slicing: MIG, Slots: slots, Profiles: profiles}
}

// evenly is the shape of a profile that tiles a card in equal pieces.
func evenly(id, slots, pieces int) Profile {
	p := Profile{ID: id, Max: pieces, Size: slots / pieces}
	for i := range pieces {
		p.Starts = append(p.Starts, i*p.Size)
	}
	return p
}

// mode is one of AMD's compute partition modes, and the devices that it makes of a card.
type mode struct {
	name    string
	devices int
}

// modes has a slot for each die. A partition is given an equal part of the memory,
// although in the memory mode NPS1 nothing holds it to that.
func modes(dies int, memory unit.Bytes, all []mode) *Geometry {
	const unitsPerDie = 38
	g := &Geometry{Slicing: Partitions, Slots: dies}
	for _, m := range all {
		p := evenly(0, dies, m.devices)
		p.Name, p.Memory, p.Units = m.name, memory/unit.Bytes(m.devices)/unit.MiB*unit.MiB, p.Size*unitsPerDie
		g.Profiles = append(g.Profiles, p)
	}
	return g
}

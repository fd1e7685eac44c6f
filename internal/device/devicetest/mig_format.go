package devicetest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/unit"
)

func cardUUID(card int) string { return fmt.Sprintf("GPU-a100a100-0000-4000-8000-%012x", card) }

// cards has only the instances with a compute instance, as -q -x and -L do.
func (m *machine) cards() []gpu.Status {
	cards := make([]gpu.Status, m.Cards)
	for index := range cards {
		c := &cards[index]
		c.Card = gpu.Card{UUID: cardUUID(index), Model: "NVIDIA A100-SXM4-40GB", Memory: 40960 * unit.MiB, Usable: 40442 * unit.MiB, MIG: true}
		c.Used = new(unit.Bytes)
		instances := m.on(index)
		slices.SortFunc(instances, func(a, b *Instance) int { return a.ID - b.ID })
		for _, i := range instances {
			if p := i.profile(); i.UUID != "" {
				c.Slices = append(c.Slices, gpu.Slice{UUID: i.UUID, Profile: p.name, Memory: unit.Bytes(p.mib) * unit.MiB, Units: p.sms, Instance: i.ID, Size: p.size})
			}
			for _, pid := range slices.Sorted(maps.Keys(i.Processes)) {
				*c.Used += i.Processes[pid]
				c.Processes = append(c.Processes, gpu.Process{PID: pid, Name: "python", Memory: new(i.Processes[pid]), Slice: i.UUID})
			}
		}
	}
	return cards
}

func (m *machine) query() string   { return query(m.cards()) }
func (m *machine) listing() string { return listing(m.cards()) }

// topology joins the cards in pairs by NVLink.
func (m *machine) topology() string {
	var b strings.Builder
	b.WriteString("\t\x1b[4m")
	for i := range m.Cards {
		fmt.Fprintf(&b, "GPU%d\t", i)
	}
	b.WriteString("CPU Affinity\tNUMA Affinity\x1b[0m\n")
	for i := range m.Cards {
		fmt.Fprintf(&b, "GPU%d\t", i)
		for j := range m.Cards {
			switch {
			case i == j:
				b.WriteString(" X \t")
			case i/2 == j/2:
				b.WriteString("NV12\t")
			default:
				b.WriteString("SYS\t")
			}
		}
		b.WriteString("0-23\t0\n")
	}
	return b.String() + "\nLegend:\n\n  X    = Self\n"
}

func (m *machine) listProfiles(cards []int, out *strings.Builder) {
	const rule = "+-----------------------------------------------------------------------------+\n"
	out.WriteString(rule + `| GPU instance profiles:                                                      |
| GPU   Name             ID    Instances   Memory     P2P    SM    DEC   ENC  |
|                              Free/Total   GiB              CE    JPEG  OFA  |
|=============================================================================|
`)
	for _, card := range cards {
		for _, p := range migProfiles {
			fmt.Fprintf(out, "| %3d  MIG %-12s %3d     %d/%d        %-5.2f      No     %-3d    0     0   |\n|%61s1     0     0   |\n%s",
				card, p.name, p.id, len(m.open(card, p, p.starts)), p.most, float64(p.mib)/1024, p.sms, "", rule)
		}
	}
}

func listPlacements(cards []int, out *strings.Builder) {
	for _, card := range cards {
		for _, p := range migProfiles {
			label, starts := "Placements", make([]string, len(p.starts))
			if len(starts) == 1 {
				label = "Placement "
			}
			for i, start := range p.starts {
				starts[i] = strconv.Itoa(start)
			}
			fmt.Fprintf(out, "GPU %2d Profile ID %2d %s: {%s}:%d\n", card, p.id, label, strings.Join(starts, ","), p.size)
		}
	}
}

func listInstances(instances []*Instance, out *strings.Builder) {
	const rule = "+-------------------------------------------------------+\n"
	out.WriteString(rule + `| GPU instances:                                        |
| GPU   Name             Profile  Instance   Placement  |
|                          ID       ID       Start:Size |
|=======================================================|
`)
	for _, i := range instances {
		fmt.Fprintf(out, "| %3d  MIG %-13s %4d %8d %10d:%d     |\n%s", i.Card, i.Profile, i.profile().id, i.ID, i.Start, i.profile().size, rule)
	}
}

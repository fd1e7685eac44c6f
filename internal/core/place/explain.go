package place

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

// Shortage says, with numbers, what the node lacks now for r. It is empty if r fits.
func (n *Node) Shortage(r job.Request) string {
	var lacks []string
	if !n.CardsFit(r.GPU) {
		lacks = append(lacks, n.cardShortage(r.GPU))
	}
	if CPUsOf(r) > n.FreeCPUs() {
		lacks = append(lacks, fmt.Sprintf("needs %s, %s of %s free", CPUsOf(r).Phrase(), n.FreeCPUs(), n.CPUs))
	}
	if r.Memory > n.FreeMemory() {
		lacks = append(lacks, fmt.Sprintf("needs %s of memory, %s of %s free", r.Memory, n.FreeMemory(), n.Memory))
	}
	return strings.Join(lacks, "; ")
}

func (n *Node) cardShortage(r gpu.Request) string {
	var suitable int
	var most *Card
	var notes []string
	for i := range n.Cards {
		card := &n.Cards[i]
		t := card.terms(r, n.Shares)
		if !t.serves() {
			continue
		}
		suitable++
		switch {
		case card.Unavailable != "":
			notes = append(notes, fmt.Sprintf("GPU %d %s", card.Index, card.Unavailable))
		case t.sliced:
			notes = append(notes, fmt.Sprintf("GPU %d %s", card.Index, card.sliceShortage(&t)))
		case t.share > 0 && (most == nil || card.Free() > most.Free()):
			most = card
		}
	}
	text := fmt.Sprintf("needs %s, %d of %d free", r, len(n.openCards(r)), suitable)
	switch {
	case most != nil && most.Opaque:
		text = fmt.Sprintf("needs %s, the most free on one card is %g", r, float64(most.Free())/thousand)
	case most != nil:
		text = fmt.Sprintf("needs %s, the most free on one card is %s", r, most.Free())
	case n.Shares && r.Shared() && !slices.ContainsFunc(n.Cards, func(c Card) bool { return c.Sliced != nil }):
		text = fmt.Sprintf("needs %s, the most free on one card is %s", r, unit.Bytes(0))
	}
	return strings.Join(append([]string{text}, notes...), "; ")
}

// sliceShortage completes "GPU 0 ..." for a sliced card that has no room on those terms.
func (c *Card) sliceShortage(t *terms) string {
	if c.Whole {
		return "is held whole"
	}
	l := c.layout()
	text := fmt.Sprintf("has %s in use", countSlices(l.used))
	if len(t.profiles) > 0 {
		text += fmt.Sprintf(" and no room for a %s", t.profiles[0].Name)
		if c.Sliced.Slicing == gpu.Fixed && c.Units > 0 && t.profiles[0].Units > 0 {
			units := c.Units
			for _, s := range l.used {
				units -= s.Units
			}
			text += fmt.Sprintf(" (%s and %d of %d compute units are free)", c.Free(), units, c.Units)
		}
	}
	if largest, ok := l.largest(); ok {
		return text + fmt.Sprintf(", only for a %s", describeSlice(largest))
	}
	return text
}

func countSlices(list []gpu.Slice) string {
	if len(list) == 1 {
		return "1 slice"
	}
	return fmt.Sprintf("%d slices", len(list))
}

func describeSlice(s gpu.Slice) string {
	if s.Units == 0 {
		return fmt.Sprintf("%s (%s)", s.Profile, s.Memory)
	}
	return fmt.Sprintf("%s (%s, %d compute units)", s.Profile, s.Memory, s.Units)
}

// Never says why r would fit none of the nodes even if they were empty, and
// names the nearest request that would. It is empty if r can fit.
func Never(nodes []*Node, r job.Request) string {
	nearest, fewest := []misfit{{why: "there is no machine"}}, -1
	var nearestNode *Node
	for _, n := range nodes {
		misfits := n.misfits(r)
		if len(misfits) == 0 {
			return ""
		}
		if weight := weigh(misfits); fewest < 0 || weight < fewest || weight == fewest && n.served(r) > nearestNode.served(r) {
			nearest, nearestNode, fewest = misfits, n, weight
		}
	}
	var whys, flags []string
	for _, m := range nearest {
		whys = append(whys, m.why)
		if m.flag != "" {
			flags = append(flags, m.flag)
		}
	}
	text := strings.Join(whys, "; ")
	if len(nodes) > 1 {
		text = fmt.Sprintf("no node could hold it; on %s, the closest, %s", nearestNode.Name, text)
	}
	if len(flags) == len(nearest) {
		text += "; the nearest that fits is " + strings.Join(flags, " ")
	}
	return text
}

// served adds up how much of each amount in r the node could give if it were empty, from 0 to 1 each.
func (n *Node) served(r job.Request) float64 {
	part := func(have, want int64) float64 { return min(1, float64(have)/float64(max(1, want))) }
	var best float64
	for _, card := range n.emptied().Cards {
		largest := card.largest()
		best = max(best, part(int64(largest.Memory), int64(r.GPU.Memory))+part(int64(max(1, largest.Units)), int64(r.GPU.Units)))
	}
	return best + part(int64(len(n.Cards)), int64(r.GPU.Cards())) + part(int64(n.CPUs), int64(CPUsOf(r))) + part(int64(n.Memory), int64(r.Memory))
}

// A misfit is one way in which a request is too much for a node, and the flag that would mend it.
type misfit struct{ why, flag string }

func weigh(misfits []misfit) int {
	weight := 0
	for _, m := range misfits {
		weight++
		if m.flag == "" {
			weight += 10
		}
	}
	return weight
}

func (n *Node) misfits(r job.Request) []misfit {
	var found []misfit
	empty := n.emptied()
	if !empty.CardsFit(r.GPU) {
		found = append(found, empty.cardMisfit(r.GPU))
	}
	if CPUsOf(r) > n.CPUs {
		found = append(found, misfit{fmt.Sprintf("it needs %s and the machine has %s", CPUsOf(r).Phrase(), n.CPUs), "--cpus " + n.CPUs.String()})
	}
	if r.Memory > n.Memory {
		found = append(found, misfit{fmt.Sprintf("it needs %s of memory and the machine has %s", r.Memory, n.Memory), "--memory " + flagSize(n.Memory)})
	}
	return found
}

// cardMisfit explains an empty node's cards not fitting r.
func (n *Node) cardMisfit(r gpu.Request) misfit {
	if len(n.Cards) == 0 {
		return misfit{why: fmt.Sprintf("it needs %s and the machine has 0 GPUs", r)}
	}
	m := misfit{why: fmt.Sprintf("it needs %s and the machine has %s", r, n.inventory())}
	if have := len(n.openCards(r)); have > 0 {
		fewer := r.Spec
		fewer.Count = have
		m.flag = "--gpu " + fewer.String()
		return m
	}
	// Give up the card's description only if no card meets it.
	matching := n.usable(gpu.Spec{Models: r.Models, Vendor: r.Vendor, MinMemory: r.MinMemory, MaxMemory: r.MaxMemory})
	var flags []string
	if len(matching) == 0 {
		if matching = n.usable(gpu.Spec{}); len(matching) == 0 {
			return m
		}
		flags = append(flags, "--gpu "+gpu.Spec{Count: min(r.Cards(), len(matching)), Share: r.Share}.String())
		if r.Share > 0 {
			flags[0] = "--gpu " + gpu.Spec{Share: r.Share}.String()
		}
		if !matching[0].Opaque {
			m.why += modelHint(r.Models)
		}
	}
	card := slices.MaxFunc(matching, func(a, b *Card) int { return cmp.Compare(a.largest().Memory, b.largest().Memory) })
	largest, where := card.largest(), "on a card"
	if card.Opaque {
		return m
	}
	if card.MIG {
		where = "in a slice"
	}
	if r.Memory > largest.Memory {
		m.why += fmt.Sprintf(", with at most %s usable %s", largest.Memory, where)
		flags = append(flags, "--gpu-mem "+flagSize(largest.Memory))
	}
	if r.Units > 0 && largest.Units == 0 {
		m.why += ", whose number of compute units croft does not know"
		return m
	}
	if r.Units > largest.Units {
		m.why += fmt.Sprintf(", with %d compute units", largest.Units)
		flags = append(flags, fmt.Sprintf("--gpu-units %d", largest.Units))
	}
	if card.MIG && r.Cards() > 1 {
		m.why += ", and a task can use only one MIG slice"
	}
	if card.MIG && !partial(r) {
		flags = []string{"--gpu-mem " + flagSize(largest.Memory)}
	}
	m.flag = strings.Join(flags, " ")
	return m
}

// usable lists the cards of an empty node that meet a description and can serve something, all of one vendor.
func (n *Node) usable(spec gpu.Spec) []*Card {
	spec.Count = 1
	if whole := n.openCards(gpu.Request{Spec: spec}); len(whole) > 0 {
		return whole
	}
	return n.openCards(gpu.Request{Spec: spec, Memory: 1})
}

// largest is the most that one task can have of an empty card.
func (c *Card) largest() gpu.Slice {
	if !c.MIG {
		return gpu.Slice{Memory: c.Usable, Units: c.Units}
	}
	slice, _ := c.layout().largest()
	return slice
}

func modelHint(models []string) string {
	for _, model := range models {
		if near := refuse.Nearest(model, gpu.ModelNames()); near != "" && !strings.EqualFold(near, model) {
			return fmt.Sprintf(" (did you mean %q?)", near)
		}
	}
	return ""
}

// inventory lists the node's cards, like ones together.
func (n *Node) inventory() string {
	var kinds []string
	counts := map[string]int{}
	for _, card := range n.Cards {
		kind := fmt.Sprintf("%s (%s)", card.Model, card.Memory)
		switch {
		case card.Opaque:
			kind = card.Model
		case card.MIG && card.Sliced == nil:
			kind += " in MIG mode, which needs `sharing: mig` on its fleet"
		case card.MIG && card.Reshape:
			kind += " in MIG mode"
		case card.MIG:
			kind += " cut into " + countSlices(card.Slices)
			if slice, ok := card.layout().largest(); ok {
				kind += ", the largest a " + describeSlice(slice)
			}
		}
		if counts[kind]++; counts[kind] == 1 {
			kinds = append(kinds, kind)
		}
	}
	for i, kind := range kinds {
		kinds[i] = fmt.Sprintf("%d × %s", counts[kind], kind)
	}
	return strings.Join(kinds, " and ")
}

// flagSize writes a size for a flag, rounded down so that it still fits.
func flagSize(size unit.Bytes) string {
	if size >= 4*unit.GiB || size%unit.GiB == 0 {
		return fmt.Sprintf("%dGB", size/unit.GiB)
	}
	return fmt.Sprintf("%dMB", size/unit.MiB)
}

// Why says why r fits none of the nodes: that it never could, or else what the nearest node lacks now.
// It is empty if r fits.
func Why(nodes []*Node, r job.Request) string {
	var nearest *Node
	var least float64
	for _, n := range nodes {
		if n.Fits(r) {
			return ""
		}
		if gap := n.gap(r); (nearest == nil || gap < least) && n.emptied().Fits(r) {
			nearest, least = n, gap
		}
	}
	if nearest == nil {
		return Never(nodes, r)
	}
	return fmt.Sprintf("no node has room; the nearest is %s: %s", nearest.Name, nearest.Shortage(r))
}

// gap ranks how far r is from fitting: by how many things are short, then by how full the freest card is.
func (n *Node) gap(r job.Request) float64 {
	var gap, freest float64
	for _, short := range []bool{CPUsOf(r) > n.FreeCPUs(), r.Memory > n.FreeMemory(), !n.CardsFit(r.GPU)} {
		if short {
			gap += 2
		}
	}
	for i := range n.Cards {
		freest = max(freest, float64(n.Cards[i].Free())/float64(max(1, n.Cards[i].Usable)))
	}
	return gap - freest
}

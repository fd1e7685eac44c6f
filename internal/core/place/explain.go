package place

import (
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
	if r.LeastCPUs() > n.FreeCPUs() {
		lacks = append(lacks, fmt.Sprintf("needs %s, %s of %s free", r.LeastCPUs().Phrase(), n.FreeCPUs(), n.CPUs))
	}
	if r.Memory > n.FreeMemory() {
		lacks = append(lacks, fmt.Sprintf("needs %s of memory, %s of %s free", r.Memory, n.FreeMemory(), n.Memory))
	}
	return strings.Join(lacks, "; ")
}

func (n *Node) cardShortage(r gpu.Request) string {
	var suitable int
	var mostFree unit.Bytes
	var notes []string
	for i := range n.Cards {
		card := &n.Cards[i]
		if !Suits(card.Card, r) {
			continue
		}
		suitable++
		if card.Unavailable != "" {
			notes = append(notes, fmt.Sprintf("GPU %d %s", card.Index, card.Unavailable))
		} else {
			mostFree = max(mostFree, card.Free())
		}
	}
	text := fmt.Sprintf("needs %s, %d of %d free", r, len(n.openCards(r)), suitable)
	if n.Shares && r.Shared() {
		text = fmt.Sprintf("needs %s, the most free on one card is %s", r, mostFree)
	}
	return strings.Join(append([]string{text}, notes...), "; ")
}

// Never says why r would fit none of the nodes even if they were empty, and
// names the nearest request that would. It is empty if r can fit.
func Never(nodes []*Node, r job.Request) string {
	nearest, fewest := []misfit{{why: "there is no machine"}}, -1
	for _, n := range nodes {
		misfits := n.misfits(r)
		if len(misfits) == 0 {
			return ""
		}
		if weight := weigh(misfits); fewest < 0 || weight < fewest {
			nearest, fewest = misfits, weight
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
	if len(flags) == len(nearest) {
		text += "; the nearest that fits is " + strings.Join(flags, " ")
	}
	return text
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
	empty := Node{Shares: n.Shares}
	for _, card := range n.Cards {
		empty.Cards = append(empty.Cards, Card{Card: card.Card})
	}
	if !empty.CardsFit(r.GPU) {
		found = append(found, empty.cardMisfit(r.GPU))
	}
	if r.LeastCPUs() > n.CPUs {
		found = append(found, misfit{fmt.Sprintf("it needs %s and the machine has %s", r.LeastCPUs().Phrase(), n.CPUs), "--cpus " + n.CPUs.String()})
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
	matching := n.openCards(gpu.Request{Spec: gpu.Spec{Count: 1, Models: r.Models, Vendor: r.Vendor, MinMemory: r.MinMemory, MaxMemory: r.MaxMemory}})
	var flags []string
	if len(matching) == 0 {
		if matching = n.openCards(gpu.Request{Spec: gpu.Spec{Count: 1}}); len(matching) == 0 {
			return m
		}
		flags = append(flags, "--gpu "+gpu.Spec{Count: min(r.Cards(), len(matching)), Share: r.Share}.String())
		if r.Share > 0 {
			flags[0] = "--gpu " + gpu.Spec{Share: r.Share}.String()
		}
		m.why += modelHint(r.Models)
	}
	largest := slices.MaxFunc(matching, func(a, b *Card) int { return int(a.Usable - b.Usable) })
	if r.Memory > largest.Usable {
		m.why += fmt.Sprintf(", with at most %s usable on a card", largest.Usable)
		flags = append(flags, "--gpu-mem "+flagSize(largest.Usable))
	}
	if r.Units > largest.Units {
		m.why += fmt.Sprintf(", with %d compute units known", largest.Units)
		flags = append(flags, fmt.Sprintf("--gpu-units %d", largest.Units))
	}
	m.flag = strings.Join(flags, " ")
	return m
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
		if card.MIG {
			kind += " in MIG mode, which croft does not schedule"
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

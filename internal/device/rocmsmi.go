package device

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/gpu"
)

func readROCmSMI(ctx context.Context, t tool) ([]amdCard, report) {
	out := t.run(ctx, "--showid", "--showuniqueid", "--showbus", "--showproductname", "--showuse", "--showpids", "--showmeminfo", "vram", "--json")
	cards, processes, err := parseROCmSMI(out.stdout)
	switch {
	case err != nil:
		return nil, failure(t.complaint(ctx, out))
	case len(processes) == 0:
	case len(cards) == 1:
		cards[0].Processes = processes
	default:
		// Which cards a process uses is printed only as text.
		out = t.run(ctx, "--showpidgpus")
		uses := parsePIDGPUs(out.stdout)
		if len(uses) == 0 && out.err != nil {
			return cards, report{warnings: []string{"the process list of AMD cards is unknown: " + t.complaint(ctx, out)}}
		}
		attribute(cards, processes, uses)
	}
	return cards, report{}
}

// parseROCmSMI reads `rocm-smi --json`. The processes are those that use a card, without saying which.
func parseROCmSMI(text string) ([]amdCard, []gpu.Process, error) {
	document, err := findJSON(text)
	if err != nil {
		return nil, nil, err
	}
	sections := decodeLoosely[map[string]row](document)
	var cards []amdCard
	for _, name := range slices.Sorted(maps.Keys(sections)) {
		digits, isCard := strings.CutPrefix(name, "card")
		if index, ok := field(digits).number(); ok && isCard && len(sections[name]) > 0 {
			cards = append(cards, rocmCard(index, sections[name]))
		}
	}
	switch {
	case len(cards) == 0:
		return nil, nil, errors.New("no cards")
	case len(cards) > gpu.MaxCount:
		return nil, nil, errTooManyCards
	}
	slices.SortStableFunc(cards, func(a, b amdCard) int { return cmp.Compare(a.Index, b.Index) })
	return cards, rocmProcesses(sections["system"]), nil
}

func rocmCard(index int, section row) amdCard {
	// The capitals in keys change between versions.
	r := make(row, len(section))
	for _, key := range slices.Sorted(maps.Keys(section)) {
		r[strings.ToLower(key)] = section[key]
	}
	c := amdCard{node: r.get("node id")}
	c.Index = index
	c.UUID = rocmUUID(r.get("unique id"))
	c.Model = amdModel(r.get("device id", "gpu id"), r.get("card series"), r.get("device name"))
	c.BusID = r.get("pci bus").busID()
	c.Memory = orZero(r.get("vram total memory (b)").size("B"))
	c.Used = r.get("vram total used memory (b)").size("B")
	c.Utilization = r.get("gpu use (%)").percent()
	return c
}

// rocmProcesses reads entries of the form "PID123": "name, cards, bytes, SDMA use, CU occupancy".
func rocmProcesses(system row) []gpu.Process {
	const figures = 4
	var processes []gpu.Process
	for key, value := range system {
		digits, isProcess := strings.CutPrefix(key, "PID")
		pid, ok := field(digits).number()
		cells := strings.Split(string(value), ",")
		last := len(cells) - figures
		if !isProcess || !ok || last < 1 {
			continue
		}
		cards, _ := field(cells[last]).number()
		memory := field(cells[last+1]).size("B")
		if cards > 0 || orZero(memory) > 0 {
			name := field(strings.Join(cells[:last], ",")).text()
			processes = append(processes, gpu.Process{PID: pid, Name: name, Memory: memory, Display: isDisplay(name, "")})
		}
	}
	slices.SortFunc(processes, func(a, b gpu.Process) int { return cmp.Compare(a.PID, b.PID) })
	return processes
}

// parsePIDGPUs reads `rocm-smi --showpidgpus`, in which a line of card numbers
// follows each "PID 123 is using 2 DRM device(s):".
func parsePIDGPUs(text string) map[int][]int {
	uses := map[int][]int{}
	pid := -1
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "PID ") {
			if _, err := fmt.Sscanf(line, "PID %d is using", &pid); err != nil {
				pid = -1
			}
			continue
		}
		for word := range strings.FieldsSeq(line) {
			index, ok := field(word).number()
			if !ok || pid < 0 {
				pid = -1
				break
			}
			uses[pid] = append(uses[pid], index)
		}
	}
	return uses
}

func attribute(cards []amdCard, processes []gpu.Process, uses map[int][]int) {
	for _, process := range processes {
		if len(uses[process.PID]) > 1 {
			process.Memory = nil // the figure is a total over its cards
		}
		for i := range cards {
			if slices.Contains(uses[process.PID], cards[i].Index) {
				cards[i].Processes = append(cards[i].Processes, process)
			}
		}
	}
}

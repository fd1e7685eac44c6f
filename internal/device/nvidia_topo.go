package device

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/croft/croft/internal/core/gpu"
)

// readLinks gives no warning when it fails, since links only break ties between cards.
func readLinks(ctx context.Context, t tool, cards []gpu.Status) gpu.Links {
	key := linksKey(t, cards)
	links, known := knownLinks.get(key)
	if !known && ctx.Err() == nil {
		links = parseLinks(t.run(ctx, "topo", "-m").stdout, cards)
		knownLinks.put(key, links, links != nil)
	}
	return links
}

// parseLinks reads `nvidia-smi topo -m`, whose columns for cards come first and in the
// order of its rows. It returns nil if no link between these cards is described.
func parseLinks(text string, cards []gpu.Status) gpu.Links {
	var places []int
	var rows [][]string
	for line := range strings.Lines(text) {
		cells := strings.Fields(line)
		if len(cells) == 0 || !slices.Contains(cells, "X") {
			continue
		}
		if number, ok := strings.CutPrefix(cells[0], "GPU"); ok && len(rows) < gpu.MaxCount {
			places = append(places, slices.IndexFunc(cards, func(c gpu.Status) bool { return strconv.Itoa(c.Index) == number }))
			rows = append(rows, cells[1:])
		}
	}
	links, found := make(gpu.Links, len(cards)), false
	for i := range links {
		links[i] = make([]int, len(cards))
	}
	for i, row := range rows {
		for j, cell := range row[:min(len(row), len(rows))] {
			if rank := linkRank(cell); rank > 0 && places[i] >= 0 && places[j] >= 0 {
				links[places[i]][places[j]], found = rank, true
			}
		}
	}
	if !found {
		return nil
	}
	return links
}

// linkRank puts any NVLink above any path over PCIe, and more lanes or fewer hops higher.
func linkRank(cell string) int {
	const nvlink = 10
	if lanes, ok := field(strings.TrimPrefix(cell, "NV")).number(); ok && strings.HasPrefix(cell, "NV") {
		return nvlink + min(lanes, 1000)
	}
	if cell == "SOC" { // older drivers' name
		cell = "SYS"
	}
	return 1 + slices.Index([]string{"SYS", "NODE", "PHB", "PXB", "PIX"}, cell)
}

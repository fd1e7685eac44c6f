package device

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/unit"
)

// maxSlots is far above any card's positions, and keeps a misread number from sizing a layout.
const maxSlots = 64

// readGeometry returns how the driver says that a card can be cut, or nil if it will not say.
func readGeometry(ctx context.Context, t tool, card gpu.Card) *gpu.Geometry {
	key := geometryKey(t, card)
	if geometry, known := knownGeometry.get(key); known || ctx.Err() != nil {
		return geometry
	}
	index := strconv.Itoa(card.Index)
	var placements map[int]gpu.Profile
	profiles := parseProfiles(t.run(ctx, "mig", "-lgip", "-i", index).stdout, card.Index)
	if len(profiles) > 0 {
		placements = parsePlacements(t.run(ctx, "mig", "-lgipp", "-i", index).stdout, card.Index)
	}
	geometry := driverGeometry(profiles, placements, gpu.GeometryOf(card))
	knownGeometry.put(key, geometry, geometry != nil && len(placements) > 0 && ctx.Err() == nil)
	return geometry
}

// driverGeometry gives each profile its positions: the driver's, or else those of the table, which may be nil.
func driverGeometry(profiles []gpu.Profile, placements map[int]gpu.Profile, table *gpu.Geometry) *gpu.Geometry {
	if len(placements) == 0 && table != nil {
		placements = map[int]gpu.Profile{}
		for _, p := range table.Profiles {
			placements[p.ID] = p
		}
	}
	geometry := &gpu.Geometry{Slicing: gpu.MIG}
	for _, p := range profiles {
		// Variants such as 1g.10gb+me differ only in engines, which a request cannot ask for.
		if shape, ok := placements[p.ID]; ok && !strings.ContainsAny(p.Name, "+-") {
			p.Starts, p.Size = shape.Starts, shape.Size
			geometry.Profiles = append(geometry.Profiles, p)
			geometry.Slots = max(geometry.Slots, slices.Max(p.Starts)+p.Size)
		}
	}
	if len(geometry.Profiles) == 0 {
		return nil
	}
	slices.SortStableFunc(geometry.Profiles, func(a, b gpu.Profile) int {
		return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.Units, b.Units))
	})
	return geometry
}

// migRow is a line of one of `nvidia-smi mig`'s tables: | CARD MIG NAME cells... |
type migRow struct {
	card  int
	name  string
	cells []string
}

func parseMIGTable(text string) []migRow {
	var rows []migRow
	for line := range strings.Lines(text) {
		cells := strings.Fields(strings.ReplaceAll(line, "|", " "))
		if len(cells) < 3 || cells[1] != "MIG" {
			continue
		}
		if card, ok := field(cells[0]).number(); ok {
			rows = append(rows, migRow{card, field(cells[2]).text(), cells[3:]})
		}
	}
	return rows
}

// parseProfiles reads one card's rows of `nvidia-smi mig -lgip`: ID, free/total, GiB, P2P, SMs.
func parseProfiles(text string, card int) []gpu.Profile {
	var profiles []gpu.Profile
	for _, row := range parseMIGTable(text) {
		if row.card != card || len(row.cells) < 5 {
			continue
		}
		_, total, _ := strings.Cut(row.cells[1], "/")
		id, hasID := field(row.cells[0]).number()
		most, hasMost := field(total).number()
		units, hasUnits := field(row.cells[4]).number()
		if memory := field(row.cells[2]).size("GiB"); hasID && hasMost && hasUnits && orZero(memory) >= unit.GiB/2 {
			profiles = append(profiles, gpu.Profile{Name: row.name, ID: id, Memory: unround(*memory), Units: units, Max: most})
		}
	}
	return profiles
}

// unround recovers a size that was printed in GiB with two decimals. Slices come in
// steps of 64 MiB; a size that is near no step is taken at its lowest.
func unround(printed unit.Bytes) unit.Bytes {
	const step, slack = 64 * unit.MiB, unit.GiB/200 + 1
	if nearest := (printed + step/2) / step * step; math.Abs(float64(nearest-printed)) <= float64(slack) {
		return nearest
	}
	return (printed - slack) / unit.MiB * unit.MiB
}

// parsePlacements reads one card's lines of `nvidia-smi mig -lgipp` into Starts and Size
// by profile ID. A line is "GPU  0 Profile ID 14 Placements: {0,2,4}:2".
func parsePlacements(text string, card int) map[int]gpu.Profile {
	placements := map[int]gpu.Profile{}
	for line := range strings.Lines(text) {
		head, rest, _ := strings.Cut(line, "{")
		starts, size, _ := strings.Cut(rest, "}:")
		words := strings.Fields(head)
		if len(words) < 5 || words[0] != "GPU" || words[1] != strconv.Itoa(card) {
			continue
		}
		var p gpu.Profile
		id, ok := field(words[4]).number()
		p.Size, _ = field(size).number()
		for start := range strings.SplitSeq(starts, ",") {
			if at, isNumber := field(start).number(); isNumber && at+p.Size <= maxSlots {
				p.Starts = append(p.Starts, at)
			}
		}
		if ok && p.Size > 0 && len(p.Starts) > 0 {
			placements[id] = p
		}
	}
	return placements
}

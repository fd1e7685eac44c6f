package device

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/gpu"
)

// migState is what the listings besides the XML say about the cards in MIG mode. Maps are by card index.
type migState struct {
	devices []migListing
	// instances is nil when the driver would not list them.
	instances  map[int][]gpu.Slice
	geometries map[int]*gpu.Geometry
	warnings   []string
	unsure     error
}

// readMIG gives no warning about the listings that need root, since slices can be used without them.
func readMIG(ctx context.Context, t tool, cards []nvidiaCard) migState {
	if !slices.ContainsFunc(cards, nvidiaCard.inMIGMode) {
		return migState{}
	}
	m := migState{geometries: map[int]*gpu.Geometry{}}
	out := t.run(ctx, "-L")
	m.devices = parseMIGListing(out.stdout)
	m.instances, m.unsure = readInstances(ctx, t)
	if len(m.devices) == 0 && out.err != nil {
		m.warnings = []string{"the names of MIG slices are unknown: " + t.complaint(ctx, out)}
		m.unsure = cmp.Or(m.unsure, errors.New(m.warnings[0]))
	}
	for _, card := range cards {
		if !card.inMIGMode() {
			continue
		}
		m.geometries[card.Index] = readGeometry(ctx, t, card.status().Card)
		if len(card.MIGDevices) == 0 && len(m.listed(card)) > 0 {
			m.unsure = cmp.Or(m.unsure, errors.New("nvidia-smi -q -x does not say which instance each slice is; run it by hand"))
		}
	}
	return m
}

func readInstances(ctx context.Context, t tool) (map[int][]gpu.Slice, error) {
	if refusal, recent := refusedInstances.get(t.path); recent {
		return nil, refusal
	}
	out := t.run(ctx, "mig", "-lgi")
	// The tool also fails when there is nothing to list, and when only some cards are in MIG mode.
	instances := parseInstances(out.stdout)
	none := strings.Contains(out.stdout+out.stderr, "No GPU instances found")
	if ctx.Err() == nil && !denied(out) && (out.err == nil || len(instances) > 0 || none) {
		return instances, nil
	}
	err := t.migError(ctx, out)
	if denied(out) {
		refusedInstances.put(t.path, err, false)
	}
	return nil, err
}

// parseInstances reads `nvidia-smi mig -lgi`: profile ID, instance ID, start:size.
func parseInstances(text string) map[int][]gpu.Slice {
	instances := map[int][]gpu.Slice{}
	for _, row := range parseMIGTable(text) {
		if len(row.cells) != 3 {
			continue
		}
		from, length, _ := strings.Cut(row.cells[2], ":")
		id, hasID := field(row.cells[1]).number()
		start, hasStart := field(from).number()
		if size, _ := field(length).number(); hasID && hasStart && size > 0 && start+size <= maxSlots {
			instances[row.card] = append(instances[row.card], gpu.Slice{Profile: row.name, Instance: id, Start: start, Size: size})
		}
	}
	return instances
}

func (m migState) listed(card nvidiaCard) []migListing {
	return slices.DeleteFunc(slices.Clone(m.devices), func(l migListing) bool { return l.card != card.Index })
}

// describe gives status its geometry and slices, and its processes their slices. It reports
// whether the listings agree, which they may not if slices changed while they were read.
func (m migState) describe(card nvidiaCard, status *gpu.Status) (agree bool) {
	listed := m.listed(card)
	status.Geometry, status.Slices = m.geometries[card.Index], card.slices(listed)
	if len(card.MIGDevices) == 0 && len(listed) > 0 {
		return true // there are no instance numbers to match by
	}
	agree = len(m.devices) == 0 || len(listed) == len(card.MIGDevices)
	for _, instance := range m.instances[card.Index] {
		at := slices.IndexFunc(status.Slices, func(s gpu.Slice) bool { return s.Instance == instance.Instance })
		if at < 0 {
			if p, ok := findProfile(status.Card, instance.Profile); ok {
				instance.Memory, instance.Units = p.Memory, p.Units
			}
			status.Slices = append(status.Slices, instance)
			continue
		}
		s := &status.Slices[at]
		agree = agree && (s.Profile == "" || s.Profile == instance.Profile)
		s.Profile, s.Start, s.Size = instance.Profile, instance.Start, instance.Size
	}
	for _, s := range status.Slices {
		agree = agree && (m.instances == nil || s.Size > 0)
	}
	slices.SortStableFunc(status.Slices, func(a, b gpu.Slice) int { return cmp.Compare(a.Start, b.Start) })

	next := 0
	for _, p := range card.Processes {
		if _, ok := p.PID.number(); !ok {
			continue
		}
		if instance, ok := p.Instance.number(); ok {
			if at := slices.IndexFunc(status.Slices, func(s gpu.Slice) bool { return s.Instance == instance }); at >= 0 {
				status.Processes[next].Slice = status.Slices[at].UUID
			}
		}
		next++
	}
	return agree
}

func findProfile(card gpu.Card, name string) (gpu.Profile, bool) {
	if geometry := gpu.GeometryOf(card); geometry != nil {
		for _, p := range geometry.Profiles {
			if p.Name == name {
				return p, true
			}
		}
	}
	return gpu.Profile{}, false
}

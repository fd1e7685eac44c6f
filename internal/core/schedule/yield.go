package schedule

import (
	"fmt"
	"slices"

	"github.com/croft/croft/internal/core/place"
)

// shed marks the newest allocations on a machine that has been made smaller than what it holds.
func (p *pass) shed() {
	for _, m := range p.machines {
		cpus, memory := m.node.HeldCPUs, m.node.HeldMemory
		for _, h := range slices.Backward(m.holders) {
			if cpus <= m.node.CPUs && (memory <= m.node.Memory || h.Placement.Memory == 0) {
				continue
			}
			if cpus, memory = cpus-h.Placement.CPUs, memory-h.Placement.Memory; p.canYield(h) {
				p.plan.Yield = append(p.plan.Yield, h.ID)
			}
		}
	}
}

func (p *pass) canYield(h Holder) bool {
	return h.ID != 0 && h.Renewable && !slices.Contains(p.plan.Yield, h.ID)
}

// findYields marks the lower-ranked allocations whose room would go to a
// blocked waiter, so that none is ended only to be started again.
func (p *pass) findYields() {
	for _, r := range p.reservations {
		p.yieldTo(r.waiter, r.machine, func(rest *machine, held place.Placement) bool {
			if rest.node.Fits(r.waiter.Request) {
				return true
			}
			instead := rest.reserve(r.waiter)
			return instead != nil && !instead.spares(held)
		})
	}
	// A waiter that may not have reserved room can still take an allocation's place.
	for _, o := range p.heldBack {
		p.yieldTo(o.waiter, o.behind.machine, func(rest *machine, _ place.Placement) bool {
			placement, fits := place.Best([]*place.Node{rest.node}, o.waiter.Request)
			instead := rest.reserve(o.behind.waiter)
			return fits && instead != nil && instead.spares(placement)
		})
	}
}

// yieldTo marks the allocations ranked below w for which helps is true of the machine without them.
func (p *pass) yieldTo(w *Waiter, m *machine, helps func(rest *machine, held place.Placement) bool) {
	verdicts := map[string]bool{} // a sweep's allocations are mostly alike
	for i, h := range m.holders {
		if !p.canYield(h) || !p.order.displaces(w, h) {
			continue
		}
		shape := fmt.Sprint(h.Placement)
		if _, known := verdicts[shape]; !known {
			rest := &machine{node: m.node.Clone(), holders: slices.Delete(slices.Clone(m.holders), i, i+1)}
			rest.node.Release(h.Placement)
			verdicts[shape] = helps(rest, h.Placement)
		}
		if verdicts[shape] {
			p.plan.Yield = append(p.plan.Yield, h.ID)
		}
	}
}

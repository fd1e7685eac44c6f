package schedule

import (
	"fmt"
	"slices"

	"github.com/croft/croft/internal/core/place"
)

// suits reports whether a waiter could use a machine, were there room on it.
func (m *machine) suits(w *Waiter) bool {
	return m.shut == "" && !slices.Contains(w.Barred[m.fleet], m.node.Name)
}

// capped reports whether no further machine may be brought into use.
func (f *fleet) capped() bool {
	if f.mostMachines == 0 {
		return false
	}
	used := 0
	for _, m := range f.machines {
		used += min(1, len(m.holders))
	}
	return used >= f.mostMachines
}

// usable returns the machines on which a waiter may start now.
func (f *fleet) usable(w *Waiter) []*place.Node {
	nodes, capped := make([]*place.Node, 0, len(f.machines)), f.capped()
	for _, m := range f.machines {
		if m.suits(w) && (!capped || len(m.holders) > 0) {
			nodes = append(nodes, m.node)
		}
	}
	return nodes
}

// shortages says what keeps a waiter off each of a fleet's machines that might ever hold it.
func (f *fleet) shortages(w *Waiter, reason *Reason) (whys []string) {
	const mostNamed = 4
	capped := f.capped()
	for _, m := range f.machines {
		why := m.node.Shortage(w.Request)
		switch unseen := m.shut != "" && m.node.CPUs == 0; {
		case slices.Contains(w.Barred[m.fleet], m.node.Name) || !unseen && place.Never([]*place.Node{m.node}, w.Request) != "":
			continue
		case m.shut != "":
			why = m.shut
		case capped && len(m.holders) == 0:
			why = fmt.Sprintf("%s is left idle by max_workers: %d", m.node.Name, f.mostMachines)
		case why == "":
			continue
		default:
			if reason.HeldBy = append(reason.HeldBy, m.holding(w)...); len(f.machines) > 1 {
				why = m.node.Name + ": " + why
			}
		}
		whys = append(whys, why)
	}
	if len(whys) > mostNamed+1 {
		whys = append(whys[:mostNamed], fmt.Sprintf("and so on for %d more workers", len(whys)-mostNamed))
	}
	return whys
}

// yieldSlots has one allocation of a full engine give way to a colleague who ranks better, or to a job of its own party with a
// higher priority that has none there. An earlier job of the same priority is not enough: a place in an engine is dear.
func (p *pass) yieldSlots() {
	for _, f := range p.fleets {
		if f.slots == 0 || f.inUse < f.slots || slices.ContainsFunc(f.tenants, func(h Holder) bool { return h.Leaving }) {
			continue
		}
		var best, lacking *Waiter // of all, and of those that have no slot
		for _, o := range p.blocked {
			w := o.waiter
			if o.capped || !slices.Contains(w.Fleets, f.name) {
				continue
			}
			if best == nil || p.order.before(w, best) {
				best = w
			}
			if (lacking == nil || p.order.before(w, lacking)) && !slices.ContainsFunc(f.tenants, func(h Holder) bool { return h.Job == w.Job }) {
				lacking = w
			}
		}
		if best == nil {
			continue
		}
		for _, h := range slices.Backward(f.tenants) {
			fairer := p.order.Parties(best.Party(), h.Party()) != 0 && p.order.displaces(best, h)
			urgent := lacking != nil && p.order.Parties(lacking.Party(), h.Party()) == 0 && h.Priority < lacking.Priority
			if (fairer || urgent) && p.canYield(h) {
				p.plan.Yield = append(p.plan.Yield, h.ID)
				break
			}
		}
	}
}

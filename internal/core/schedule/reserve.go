package schedule

import (
	"slices"
	"time"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/place"
)

// A reservation promises a blocked waiter room on one machine.
type reservation struct {
	waiter  *Waiter
	machine *machine
	// at is when time limits guarantee the room, and zero if they do not.
	at time.Time
	// then is the machine as it will be at that time.
	then *place.Node
	// awaited are the holders whose end makes the room.
	awaited []Holder
}

// reserve gives a blocked waiter a reservation if it is owed one and waiting can help it.
func (p *pass) reserve(w *Waiter) *reservation {
	if len(p.reservations) == maxReservations {
		return nil
	}
	var best *reservation
	for _, m := range p.machines {
		if !slices.Contains(w.Fleets, m.fleet) || !m.suits(w) || p.fleets[m.fleet].short(w.Amounts, true) != "" {
			continue
		}
		taken := slices.ContainsFunc(p.reservations, func(r *reservation) bool { return slices.Contains(w.Fleets, r.machine.fleet) })
		if taken && !m.onlySweepsBlock(w, p.order) {
			continue
		}
		if r := m.reserve(w); r != nil && (best == nil || earlier(r.at, best.at)) {
			best = r
		}
	}
	if best != nil {
		p.reservations = append(p.reservations, best)
	}
	return best
}

// earlier orders times, with the zero time, which means unknown, last.
func earlier(a, b time.Time) bool { return !a.IsZero() && (b.IsZero() || a.Before(b)) }

// onlySweepsBlock reports whether w would fit if lower-ranked allocations stopped at their next task boundary.
func (m *machine) onlySweepsBlock(w *Waiter, order Order) bool {
	node := m.node.Clone()
	for _, h := range m.holders {
		if h.Renewable && order.displaces(w, h) {
			node.Release(h.Placement)
		}
	}
	return node.Fits(w.Request)
}

// reserve ends holders in the order of their limits until w fits. It returns nil if w never does.
func (m *machine) reserve(w *Waiter) *reservation {
	holders := slices.Clone(m.holders)
	slices.SortStableFunc(holders, func(a, b Holder) int {
		switch {
		case earlier(a.Until, b.Until):
			return -1
		case earlier(b.Until, a.Until):
			return 1
		}
		return 0
	})
	then := m.node.Clone()
	for i, h := range holders {
		if then.Release(h.Placement); then.Fits(w.Request) {
			return &reservation{waiter: w, machine: m, at: h.Until, then: then, awaited: holders[:i+1]}
		}
	}
	return nil
}

func (r *reservation) on(fleet string, p place.Placement) bool {
	return r.machine.fleet == fleet && r.machine.node.Name == p.Node
}

// outlasts reports whether something that ends by until is gone before the room is promised.
func (r *reservation) outlasts(until time.Time) bool {
	return !r.at.IsZero() && !until.IsZero() && !until.After(r.at)
}

// admit records a placement that starts in spite of the reservation.
func (r *reservation) admit(fleet string, p place.Placement, until time.Time) {
	if r.on(fleet, p) && !r.outlasts(until) {
		r.then.Take(p)
	}
}

// spares reports whether p could be held for ever without delaying the waiter.
func (r *reservation) spares(p place.Placement) bool {
	if r.at.IsZero() {
		return r.sparesInAnyOrder(p)
	}
	then := r.then.Clone()
	then.Take(p)
	return then.Fits(r.waiter.Request)
}

// sparesInAnyOrder is for holders with no time limits, any of which may end first.
// It counts only on room that every way of fitting the waiter must free.
func (r *reservation) sparesInAnyOrder(p place.Placement) bool {
	request := r.waiter.Request
	node, optional := r.machine.afterEssentialEnds(r.waiter)
	if !node.Fits(request) {
		if r.contends(p) {
			return false
		}
		// One more must end: if cards are short, one that holds some.
		if !node.CardsFit(request.GPU) {
			optional = slices.DeleteFunc(optional, func(h Holder) bool { return !r.contends(h.Placement) })
		}
		node.Release(least(optional))
		request.GPU = gpu.Request{}
		if p.Memory == 0 {
			request.Memory = 0
		}
	}
	node.Take(p)
	return node.Fits(request)
}

// afterEssentialEnds returns the machine without the holders that must end
// before w can fit, whatever else ends, and the holders that remain.
func (m *machine) afterEssentialEnds(w *Waiter) (*place.Node, []Holder) {
	empty, node := m.node.Clone(), m.node.Clone()
	for _, h := range m.holders {
		empty.Release(h.Placement)
	}
	var optional []Holder
	for _, h := range m.holders {
		empty.Take(h.Placement)
		if empty.Fits(w.Request) {
			optional = append(optional, h)
		} else {
			node.Release(h.Placement)
		}
		empty.Release(h.Placement)
	}
	return node, optional
}

// contends reports whether p holds a card that the waiter could use.
func (r *reservation) contends(p place.Placement) bool {
	return slices.ContainsFunc(p.Cards, func(hold place.Hold) bool { return hold.Contends(r.waiter.Request.GPU) })
}

// least is the CPUs and memory that the end of any one of the holders is sure to free.
func least(holders []Holder) place.Placement {
	var p place.Placement
	for i, h := range holders {
		if i == 0 || h.Placement.CPUs < p.CPUs {
			p.CPUs = h.Placement.CPUs
		}
		if i == 0 || h.Placement.Memory < p.Memory {
			p.Memory = h.Placement.Memory
		}
	}
	return p
}

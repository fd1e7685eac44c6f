package schedule

import (
	"fmt"
	"maps"
	"slices"

	"github.com/croft/croft/internal/core/place"
)

// Amounts are quantities that a fleet's allocations share, such as licences, by name.
type Amounts map[string]float64

// slack keeps three holders of 0.1 within 0.3.
const slack = 1e-9

func (a *Amounts) add(more Amounts) {
	for name, amount := range more {
		if *a == nil {
			*a = Amounts{}
		}
		(*a)[name] += amount
	}
}

// short returns the first of the wanted amounts that the fleet has too little of, or "".
// With promises, what better-ranked waiters have claimed is not there to be had.
func (f *fleet) short(wanted Amounts, promises bool) (first string) {
	for name, amount := range wanted {
		if amount += f.held[name]; promises {
			amount += f.claimed[name]
		}
		if amount > f.amounts[name]*(1+slack) && (first == "" || name < first) {
			first = name
		}
	}
	return first
}

// claim keeps a blocked waiter's amounts from those ranked below it, so that
// small needs cannot starve a large one, and has such holders give way.
func (p *pass) claim(w *Waiter) {
	for _, name := range w.Fleets {
		f := p.fleets[name]
		if f == nil || f.slots == 0 && place.Never(f.nodes(), w.Request) != "" {
			continue
		}
		for _, amount := range slices.Sorted(maps.Keys(w.Amounts)) {
			if f.short(Amounts{amount: w.Amounts[amount]}, true) == "" {
				continue
			}
			for _, h := range p.sharers {
				if h.Fleet == name && h.Amounts[amount] > 0 && p.order.displaces(w, h) && p.canYield(h) {
					p.plan.Yield = append(p.plan.Yield, h.ID)
				}
			}
		}
		f.claimed.add(w.Amounts)
		f.claimants = append(f.claimants, w)
	}
}

// lacking explains which amount keeps a waiter off a fleet, if one does.
func (p *pass) lacking(w *Waiter, fleet string) (reason Reason, lacks bool) {
	f := p.fleets[fleet]
	if name := f.short(w.Amounts, false); name != "" {
		reason.Message = fmt.Sprintf("needs %.6g of %s, %.6g of %.6g free", w.Amounts[name], name, max(0, f.amounts[name]-f.held[name]), f.amounts[name])
		for _, h := range p.sharers {
			if h.Fleet == fleet && h.Amounts[name] > 0 {
				reason.HeldBy = append(reason.HeldBy, h.Job)
			}
		}
		return reason, true
	}
	ahead := *f
	ahead.claimed = nil
	for _, first := range f.claimants {
		if !p.order.before(first, w) {
			continue
		}
		ahead.claimed.add(first.Amounts)
		if name := ahead.short(w.Amounts, true); name != "" {
			reason.Message = fmt.Sprintf("needs %.6g of %s, which is reserved for job %s", w.Amounts[name], name, first.Job)
			return reason, true
		}
	}
	return reason, false
}

package rent

import (
	"slices"
	"time"
)

// admits reports whether a machine may run a need's tasks, for whose they are. Tasks are root
// there, so it serves one owner for its life, and none but the server's own if it has the account's key.
func (r *Rental) admits(need Need) bool {
	if r.Tenant != nil && *r.Tenant != need.Owner {
		return false
	}
	// One that was used before machines had tenants was the server's own.
	return !need.Guest || !settingsOf(r.Fleet).KeyOnMachine && (r.Tenant != nil || !r.Used)
}

// let keeps a machine for the owner of the first job that pays for it.
func (r *Rental) let(need Need) {
	if r.Tenant == nil && need.Job != 0 {
		r.Tenant, r.Changed = new(need.Owner), true
	}
}

// vacate has a colleague whom a need overtakes leave a machine of a full fleet as their tasks end.
// The machine cannot change hands, so once it is empty it is released to make room for another.
func (b *Books) vacate(d Demand, need Need, now time.Time) {
	var best *Rental
	for _, name := range need.Fleets {
		f, inUse := d.Fleet(name, "")
		own := slices.DeleteFunc(slices.Clone(b.Open), func(r *Rental) bool { return r.Fleet.Name != name })
		if !inUse {
			continue
		}
		if len(own) < MostWorkers(f) || slices.ContainsFunc(own, func(r *Rental) bool { return r.Closing != nil }) {
			return // there is a place, or soon will be
		}
		for _, r := range own {
			// One like it must be of use and within means, or the colleague would lose it for nothing.
			fits := need.Accepts(f, r.Quote().Offer) && !slices.Contains(need.Unfit, r.Name) && r.Least(need.Work) <= b.Funds(need.Purse, r, 1, now).Free
			// Needs come best first, so one that nobody has asked for yet is this need's to replace.
			overtaken := r.Tenant != nil && *r.Tenant != need.Owner && (!r.Wanted() || slices.Contains(need.Overtakes, *r.Tenant))
			if overtaken && fits && r.Used && !r.vacating && (best == nil || best.Occupied && !r.Occupied) {
				best = r
			}
		}
	}
	if best == nil {
		return
	}
	best.vacating = true
	for _, s := range best.Sponsors {
		s.Yielding = s.Active
	}
}

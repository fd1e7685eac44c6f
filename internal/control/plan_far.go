package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/plan"
	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/prices"
	"github.com/croft/croft/internal/provider/vendors"
)

func (c *Controller) engineWay(ctx context.Context, spec *job.Spec, v prospects, f prospect) plan.Way {
	w := plan.Way{Fleet: f.Name, Backend: f.Backend, Note: v.held}
	var foresight backend.Foresight
	if foreseer, ok := c.backends[f.Backend].(backend.Foreseer); ok && f.launch != nil {
		var err error
		if foresight, err = foreseer.Foresee(ctx, *f.launch); err != nil {
			w.Note = oneLine(err.Error())
		}
	}
	var wait *unit.Duration
	if foresight.Wait != nil {
		wait = new(unit.Duration(*foresight.Wait))
	} else {
		w.Note = cmp.Or(w.Note, "it does not say when a job would start")
	}
	if w = plan.Queued(w, spec, f.slots, wait, foresight.Card); f.Deadline != nil {
		w.Cost, w.Note = nil, w.Note+", and AWS bills its workers"
	}
	return w
}

// priceTable reads the table when it is first needed. It is empty if it is not wanted.
func (c *Controller) priceTable(wanted bool) func() []price.Offer {
	return sync.OnceValue(func() []price.Offer {
		if !wanted {
			return nil
		}
		offers, err := prices.Load(c.store.Dir())
		if err != nil {
			c.log.Warn("could not read the price table", "error", err)
		}
		return offers
	})
}

// rentalWays are priced from the table if the provider does not answer.
func (c *Controller) rentalWays(ctx context.Context, spec *job.Spec, v prospects, f prospect, table func() []price.Offer) []plan.Way {
	stall := plan.Stall{Live: true, Closed: f.closed, Busy: new(time.Duration)}
	for step := 0; step < len(spec.Steps) && stall.Live; step++ {
		m, err := c.Market(ctx, f.Fleet, rent.WorkOf(spec, step))
		if stall.Markets = append(stall.Markets, m); err != nil {
			stall = fromTable(spec, f.Fleet, table())
			stall.Closed = cmp.Or(f.closed, oneLine(err.Error()))
		}
	}
	if stall.Closed == "" {
		if stall.Funds, stall.Busy = &v.funds, c.busyFor(f, v); v.held != "" {
			stall.Busy = nil
		}
	}
	if ways := plan.Rentals(spec, stall, v.now); len(ways) > 0 {
		return ways
	}
	why := fmt.Sprintf("nothing in stock has %s within the job's and the fleet's limits", spec.Steps[0].Request)
	return []plan.Way{{Kind: plan.Rental, Fleet: f.Name, Backend: f.Backend, Note: cmp.Or(stall.Closed, why)}}
}

// busyFor is how long until a fleet has room for a machine, or nil if that is not known.
func (c *Controller) busyFor(f prospect, v prospects) *time.Duration {
	ends := map[string]time.Time{}
	for _, m := range c.Rented().Machines {
		if m.Fleet == f.Name && m.State != "idle" && m.State != "ending" {
			ends[m.Name] = time.Time{}
		}
	}
	if len(ends) < rent.MostWorkers(f.Fleet) {
		return new(time.Duration)
	}
	if f.crowded || slices.ContainsFunc(f.load.Waiting, func(w plan.Waiting) bool { return w.Job != v.id }) {
		return nil
	}
	for _, r := range f.load.Running {
		if end, ok := ends[r.Placement.Node]; ok && r.End.IsZero() {
			delete(ends, r.Placement.Node)
		} else if ok && r.End.After(end) {
			ends[r.Placement.Node] = r.End
		}
	}
	var busy *time.Duration
	for _, end := range ends {
		if left := max(0, end.Sub(v.now)); busy == nil || left < *busy {
			busy = &left
		}
	}
	return busy
}

func fromTable(spec *job.Spec, f farm.Fleet, table []price.Offer) plan.Stall {
	stall := plan.Stall{Busy: new(time.Duration)}
	for step := range spec.Steps {
		m := rent.Market{Fleet: f, Terms: vendors.Terms(f), Room: rent.MostWorkers(f)}
		stall.Markets = append(stall.Markets, plan.FromTable(m, rent.WorkOf(spec, step), table))
	}
	return stall
}

// listedWays are the best that each provider would have, were it a fleet.
func listedWays(spec *job.Spec, table []price.Offer, now time.Time) (ways []plan.Way) {
	for _, name := range farm.Providers {
		f := farm.Fleet{Backend: name, Sharing: farm.ShareMemory, Rental: &farm.RentalSettings{}}
		found := plan.Rentals(spec, fromTable(spec, f, table), now)
		ways = append(ways, found[:min(1, len(found))]...)
	}
	return ways
}

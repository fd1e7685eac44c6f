package control

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/rental"
)

// rentingTime is allowed for finding and starting a machine, ahead of a job's deadline.
const rentingTime = 20 * time.Minute

// Renter rents machines for the farm. Only Market and Count block. *rental.Loop is one.
type Renter interface {
	Wake()
	Resume()
	Terms(f farm.Fleet) (rent.Terms, error)
	Market(ctx context.Context, f farm.Fleet, w rent.Work) (rent.Market, error)
	Count(ctx context.Context, f farm.Fleet) (int, error)
	Report() rental.Report
	Cost(id job.ID) unit.USD
	Spends() []rent.Spend
}

// Market asks a rental fleet's provider what it has in stock for some work.
func (c *Controller) Market(ctx context.Context, f farm.Fleet, w rent.Work) (rent.Market, error) {
	return c.renter.Market(ctx, f, w)
}

// Rented returns what is rented. It does not wait for the loop.
func (c *Controller) Rented() rental.Report {
	if c.renter == nil {
		return rental.Report{}
	}
	return c.renter.Report()
}

func (c *Controller) cost(id job.ID) unit.USD {
	if c.renter == nil {
		return 0
	}
	return c.renter.Cost(id)
}

func (f *fleet) rents() bool { return f.Rental != nil }

// unrentable says why a rental fleet rents nothing for a job, or "".
func (s *state) unrentable(f *fleet, spec *job.Spec) string {
	route, _ := s.farm.Route(spec.Queue, "")
	switch own := spec.Rent.Budget; {
	case own == nil && route.Budget == nil:
		return fmt.Sprintf("nothing is rented without a budget; give the job --budget, or queue %s a `budget` in farm.yaml", route.Name)
	case own != nil && *own == 0:
		return "the job's budget is $0, so nothing is rented for it"
	case f.unaccepted != nil:
		return f.unaccepted.Error()
	}
	return ""
}

// neverRents says why no machine of a rental fleet could run a step, whatever is in stock, or "".
func (f *fleet) neverRents(step *job.Step, r job.Request) string {
	if c := step.Container; c != nil && f.terms.Container && c.NeedsApptainer() {
		return "its machines are containers, made from an image in a registry, and the job's image is for Apptainer"
	}
	if !rent.Overlap(r.GPU, f.Rental.GPU) {
		return fmt.Sprintf("it needs %s, and the fleet rents only `gpu: %s`", r.GPU, f.Rental.GPU)
	}
	return ""
}

// rentBy is the latest that a job with a deadline can turn to renting, and zero for one with none.
func rentBy(spec *job.Spec, step int) time.Time {
	if spec.Rent.By.IsZero() {
		return time.Time{}
	}
	return spec.Rent.By.Add(-rentingTime - rent.WorkOf(spec, step).Longest())
}

// examineRental tests a rental fleet's key and terms, and has it try again if it was stopped.
func (c *Controller) examineRental(ctx context.Context, f *fleet, queues []farm.Queue) (findings []backend.Finding) {
	defer c.renter.Resume()
	say := func(fault bool, format string, values ...any) {
		findings = append(findings, backend.Finding{Fault: fault, Message: fmt.Sprintf(format, values...)})
	}
	if machines, err := c.renter.Count(ctx, f.Fleet); err != nil {
		say(true, "%v", err)
	} else if m, err := c.Market(ctx, f.Fleet, rent.Standing()); err != nil {
		say(true, "%v", err)
	} else if options := rent.Options(rent.Standing(), []rent.Market{m}, time.Now()); len(options) == 0 {
		say(false, "the key works, and this farm has %s there; nothing is in stock within the fleet's limits", unit.Count(machines, "machine"))
	} else {
		say(false, "the key works, and this farm has %s there; %s in stock, from %s an hour",
			unit.Count(machines, "machine"), unit.Count(len(options), "offer"), options[0].Quote.Hourly)
	}
	switch {
	case f.unaccepted != nil:
		say(true, "%v", f.unaccepted)
	case f.terms.Unattended != "":
		say(false, "by allow_unattended, a machine may go on billing if croft never returns: %s", f.terms.Unattended)
	default:
		say(false, "a machine ends itself at its deadline")
	}
	if !slices.ContainsFunc(queues, func(q farm.Queue) bool { return q.Budget != nil && slices.Contains(q.Fleets, f.Name) }) {
		say(f.Rental.MinWorkers > 0, "none of its queues has a budget, so it rents only for jobs that give --budget, and keeps no min_workers")
	}
	return findings
}

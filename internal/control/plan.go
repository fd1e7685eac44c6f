package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/plan"
	"github.com/croft/croft/internal/core/refuse"
)

// planTime is how long providers and engines have to answer for a plan.
const planTime = 30 * time.Second

// Plan is the ways to run a job, side by side.
type Plan struct {
	Queue   string      `json:"queue"`
	Tasks   int         `json:"tasks"`
	Request job.Request `json:"request"`
	By      *time.Time  `json:"by"`
	Ways    []plan.Way  `json:"ways"`
	Course  job.Course  `json:"course,omitempty"`
	Verdict string      `json:"verdict"`
	// AtOnce says that all its tasks would start now, on machines that cost nothing.
	AtOnce bool `json:"at_once"`
	// Rentable says that a machine may come to be rented for it, and Budget what is left for that.
	Rentable bool     `json:"rentable"`
	Budget   string   `json:"budget,omitempty"`
	Notes    []string `json:"notes"`
}

// Plan compares the ways to run a job, and changes nothing. Unless it is thorough it asks no
// provider about a job that would start at once with no budget of its own, and leaves the price table out.
func (c *Controller) Plan(ctx context.Context, sub Submission, thorough bool) (Plan, error) {
	ctx, spec := backend.For(ctx, sub.Owner), &sub.Spec
	if err := spec.Validate(); err != nil {
		return Plan{}, refuse.Wrap(err)
	}
	if err := sub.hideWebhook(); err != nil {
		return Plan{}, err
	}
	if err := c.resolveAfter(&sub); err != nil {
		return Plan{}, err
	}
	spec.Portable, spec.Course = spec.Portable || sub.CanTravel, nil
	queue, fleets, err := c.candidates(ctx, spec)
	if err != nil && !errors.Is(err, errNeverFits) {
		return Plan{}, err
	}
	if err := furnish(spec, queue); err != nil {
		return Plan{}, refuse.Errorf("queue %q: %w", queue.Name, err)
	}
	admitted, routed := admission{leftOut: map[string]string{}}, *spec
	routed.Queue = queue.Name
	for i, refusal := range askAll(ctx, fleets, &routed) {
		if refusal != nil {
			admitted.leftOut[fleets[i].Name] = refusal.Error()
		}
	}
	return c.compare(ctx, sub, admitted, thorough)
}

// chart sets the course of a job with a deadline, and refuses it if no way meets that.
func (c *Controller) chart(ctx context.Context, sub *Submission, admitted admission) error {
	if sub.Spec.Course = nil; sub.Spec.Rent.By.IsZero() || !sub.Spec.Timed() {
		return nil
	}
	judged := *sub
	judged.Spec.Portable = sub.Spec.Portable || sub.CanTravel // for the true reason that a far fleet is closed to it
	p, err := c.compare(ctx, judged, admitted, false)
	if sub.Spec.Course = p.Course; err != nil || p.Course != nil {
		return err
	}
	lines := []string{p.Verdict + "; `croft plan` with the same flags compares the ways"}
	for _, w := range p.Ways {
		if line := fmt.Sprintf("fleet %s: %s", w.Fleet, w.Note); w.Note != "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return refuse.Errorf("%s", strings.Join(lines, "\n  "))
}

func (c *Controller) compare(ctx context.Context, sub Submission, admitted admission, thorough bool) (p Plan, err error) {
	var v prospects
	if lookErr := c.look(ctx, func(s *state) { v, err = s.prospects(sub, admitted) }); lookErr != nil || err != nil {
		return p, errors.Join(lookErr, err)
	}
	spec, by := &sub.Spec, sub.Spec.Rent.By
	p = Plan{Queue: v.queue, Tasks: spec.Tasks(), Request: spec.Steps[0].Request, Budget: v.funds.Limit, Notes: []string{}}
	if !by.IsZero() {
		p.By = &by
	}
	if !spec.Timed() {
		by = time.Time{}
		p.Notes = append(p.Notes, "its duration is unknown; --time, --fit or --like gives one")
	}
	p.Ways = v.ownWays(spec)
	p.choose(v, by)
	if !p.AtOnce || thorough || spec.Rent.Budget != nil {
		p.Ways = append(p.Ways, c.farWays(ctx, spec, v, thorough)...)
		p.choose(v, by)
	}
	rents := func(name string) bool {
		return slices.ContainsFunc(v.fleets, func(f prospect) bool { return f.Name == name && f.Rental != nil && f.closed == "" })
	}
	if by.IsZero() {
		p.Rentable = slices.ContainsFunc(v.fleets, func(f prospect) bool { return rents(f.Name) })
	} else {
		p.Rentable = slices.ContainsFunc(p.Course, func(leg job.Leg) bool { return slices.ContainsFunc(leg.Fleets, rents) })
	}
	if thorough && !v.hasRentals() && slices.ContainsFunc(p.Ways, func(w plan.Way) bool { return w.Kind == plan.Rental }) {
		p.Notes = append(p.Notes, "to rent, add a fleet such as `burst: {backend: runpod}` to farm.yaml and to the queue's fleets "+
			"(`croft farm init runpod` writes one), run `croft farm apply`, and give the job a --budget")
	}
	return p, nil
}

// choose orders the ways that are known so far, and marks one.
func (p *Plan) choose(v prospects, by time.Time) {
	plan.Date(p.Ways, by, v.now)
	slices.SortStableFunc(p.Ways, func(a, b plan.Way) int { return v.place(a.Fleet) - v.place(b.Fleet) })
	plan.Order(p.Ways)
	for i := range p.Ways {
		p.Ways[i].Chosen = false
	}
	if by.IsZero() {
		plan.ByTiers(p.Ways, v.opens)
	} else {
		p.Course = plan.ByDeadline(p.Ways, by, v.now)
	}
	p.Verdict = plan.Verdict(p.Ways, p.Course, by, v.now)
	p.AtOnce = slices.ContainsFunc(p.Ways, func(w plan.Way) bool { return w.Chosen && w.AtOnce() && (!by.IsZero() || v.opens[w.Fleet] == 0) })
}

// farWays asks the engines and the providers, all at once.
func (c *Controller) farWays(ctx context.Context, spec *job.Spec, v prospects, thorough bool) []plan.Way {
	ctx, cancel := context.WithTimeout(ctx, planTime)
	defer cancel()
	table := c.priceTable(thorough)
	found := make([][]plan.Way, len(v.fleets))
	var asking sync.WaitGroup
	for i, f := range v.fleets {
		switch {
		case f.Rental != nil:
			asking.Go(func() { found[i] = c.rentalWays(ctx, spec, v, f, table) })
		case f.slots > 0 && f.closed == "":
			asking.Go(func() { found[i] = []plan.Way{c.engineWay(ctx, spec, v, f)} })
		}
	}
	asking.Wait()
	if thorough && !v.hasRentals() && wantsCards(spec) {
		found = append(found, listedWays(spec, table(), v.now))
	}
	return slices.Concat(found...)
}

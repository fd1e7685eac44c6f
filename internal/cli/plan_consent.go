package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/plan"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/jobfile"
)

const stayAwake = "the farm's attachments are not on S3, so this computer must stay awake and online until the job ends, or its results are lost with the machine"

// consent is how a command settles the questions that come before renting.
type consent struct {
	// yes answers them all, and detached is set for a command that does not wait for the job.
	yes, detached bool
}

// mayRent reports whether a job's queue has a fleet of rented machines, and there is a budget for it.
func mayRent(f farm.Farm, spec *job.Spec) bool {
	queue, err := f.RouteOf(spec)
	if own := spec.Rent.Budget; err != nil || own == nil && queue.Budget == nil || own != nil && *own == 0 {
		return false
	}
	return slices.ContainsFunc(f.Fleets, func(fleet farm.Fleet) bool {
		return farm.Rents(fleet.Backend) && slices.Contains(queue.Fleets, fleet.Name)
	})
}

// beforeRenting readies a portable job for a rented machine, keeps it off them, or refuses it.
func (a *app) beforeRenting(ctx context.Context, compiled *jobfile.Job, c consent) error {
	f, err := a.client.Farm(ctx)
	if err != nil || !mayRent(f, &compiled.Spec) {
		return err
	}
	d, err := a.depart(ctx, *compiled)
	if err != nil {
		return err
	}
	p, err := a.client.Plan(ctx, d.priced(), false)
	if err != nil {
		return err
	}
	timed := p.By != nil && compiled.Spec.Timed()
	if timed && p.Course == nil { // the server's refusal is not worth a long transfer
		if _, err := a.client.Submit(ctx, d.priced(), true); err != nil {
			return err
		}
	}
	free := func(w plan.Way) bool { return w.Usable && w.Kind != plan.Rental && (!timed || w.Chosen) }
	meant := compiled.Spec.Rent.Budget != nil || !slices.ContainsFunc(p.Ways, free)
	if !meant && p.AtOnce || timed && !p.Rentable { // only a job that has been checked may be rented, even by a retry
		compiled.Spec.Rent.Budget = new(unit.USD(0))
		return nil
	}
	if !p.Rentable {
		return nil
	}
	d.check(ctx)
	against := d.faults
	if len(against) == 0 {
		d.Spec.Basis.Cost = a.noteRental(p)
		w, _ := a.whereabouts() // it has answered
		against = a.unanswered(d.doubts, c.detached && w.home != nil && !strings.HasPrefix(f.Attachments, "s3://"), c.yes)
	}
	switch {
	case len(against) == 0:
		for _, note := range d.notes {
			a.notef("%s", note)
		}
		if *compiled = d.Job; timed {
			a.notef("%s", p.Verdict)
		}
	case meant:
		return refuse.Errorf("the job was not submitted, and nothing was rented:\n  %s", strings.Join(against, "\n  "))
	default:
		a.notef("it keeps to the fleets that cost nothing, since %s", strings.Join(against, ", and "))
		compiled.Spec.Rent.Budget = new(unit.USD(0))
	}
	return nil
}

// noteRental says what the best rental would cost, and returns that if it is more than a guess.
func (a *app) noteRental(p api.Plan) unit.USD {
	at := slices.IndexFunc(p.Ways, func(w plan.Way) bool { return w.Kind == plan.Rental && w.Usable })
	if at < 0 {
		var whys []string
		for _, w := range p.Ways {
			if w.Kind == plan.Rental && w.Note != "" {
				whys = append(whys, fmt.Sprintf("fleet %s can rent nothing for it now: %s", w.Fleet, w.Note))
			}
		}
		a.warn(slices.Compact(whys))
		return 0
	}
	w := p.Ways[at]
	said := fmt.Sprintf("if it is rented: %s at %s an hour, as quoted in the last minute", w.Where(), w.Offer.Hourly)
	if w.Source == plan.Guess {
		a.notef("%s; with no --time, only the budget bounds the cost: %s", said, p.Budget)
		return 0
	}
	if said += fmt.Sprintf("; about %s for %s", w.Cost, w.Duration); w.Worst != nil {
		said += fmt.Sprintf(", at worst %s", w.Worst)
	}
	if a.notef("%s; %s", said, p.Budget); w.Note != "" {
		a.warn([]string{w.Note})
	}
	return *w.Cost
}

// unanswered puts doubts to the user, and returns those that stand. With no terminal they all do,
// but for staying awake, which a script cannot promise and a server does anyway.
func (a *app) unanswered(doubts []string, awake, yes bool) []string {
	asks := !yes && term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stderr.Fd()))
	if !yes && !asks && len(doubts) > 0 {
		doubts[len(doubts)-1] += " (--yes rents all the same)"
		return doubts
	}
	if awake {
		doubts = append(doubts, stayAwake)
	}
	if !asks {
		a.warn(doubts)
		return nil
	}
	answers := bufio.NewReader(os.Stdin)
	for _, doubt := range doubts {
		a.notef("%s", doubt)
		fmt.Fprint(os.Stderr, "Let it be rented all the same? [y/N] ")
		answer, _ := answers.ReadString('\n') // no answer is no
		if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
			return []string{doubt}
		}
	}
	return nil
}

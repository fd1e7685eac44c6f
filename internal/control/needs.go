package control

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/place"
)

// suits lists the workers that do not meet a step's needs. If the fleet as a whole does not, it says why.
func (f *fleet) suits(step *job.Step) (barred []string, why string) {
	switch {
	case step.Needs.IsZero():
		return nil, ""
	case step.Needs.OfCards() && !f.cardsKnown() && !f.far():
		f.awaited = true
		return nil, "its cards have yet to be read"
	case len(f.survey.Workers) == 0:
		return nil, f.Lacks(step, nil)
	}
	for _, w := range f.survey.Workers {
		machines := []farm.Machine{{CPUs: w.CPUs, Memory: w.Memory, Scratch: w.Scratch, OS: w.OS, Arch: w.Arch}}
		for _, card := range w.Cards {
			machines[0].Cards = append(machines[0].Cards, card.Card)
		}
		if unseen(w) {
			machines = nil
		}
		if lacks := f.Lacks(step, machines); lacks != "" {
			barred, why = append(barred, w.Name), cmp.Or(why, lacks)
		}
	}
	if f.rents() { // it can have others
		why = f.Lacks(step, nil)
	} else if len(barred) < len(f.survey.Workers) {
		why = ""
	}
	return barred, why
}

// unsuited reports whether a worker, or with "" the fleet, is known not to meet a step's needs.
func (f *fleet) unsuited(step *job.Step, worker string) bool {
	if step.Needs.OfCards() && !f.cardsKnown() {
		return false
	}
	barred, why := f.suits(step)
	return why != "" || slices.Contains(barred, worker)
}

// refuses says why nothing of a job can run on the fleet, or "".
func (s *state) refuses(f *fleet, spec *job.Spec, leftOut map[string]string) string {
	if spec.Interactive() && !f.hasTerminals() {
		return "a shell runs only on this machine, an SSH host or a rented machine, and not through " + f.Backend
	}
	if !spec.Portable && !f.SeesFiles() {
		return "it does not see this machine's files, and the job did not bring them along; submit the job again with this version of croft"
	}
	if f.rents() {
		return cmp.Or(leftOut[f.Name], s.unrentable(f, spec))
	}
	return leftOut[f.Name]
}

// able returns those of some fleets that could ever run a task of a step with a request. If there are none it says why.
func (s *state) able(spec *job.Spec, leftOut map[string]string, step *job.Step, r job.Request, fleets []string) (able []*fleet, whys []string) {
	for _, name := range fleets {
		f := s.fleet(name)
		why := s.refuses(f, spec, leftOut)
		if why == "" {
			why = s.never(f, step, r)
		}
		switch {
		case why == "":
			able = append(able, f)
		case len(fleets) > 1:
			whys = append(whys, fmt.Sprintf("fleet %s: %s", name, why))
		default:
			whys = append(whys, why)
		}
	}
	if len(able) > 0 {
		return able, nil
	}
	return nil, whys
}

func (s *state) never(f *fleet, step *job.Step, r job.Request) string {
	if len(f.contested) > 0 {
		return ""
	}
	barred, why := f.suits(step)
	if f.rents() {
		return cmp.Or(why, f.neverRents(step, r))
	}
	if why != "" || f.engine() || f.undescribed || slices.ContainsFunc(f.survey.Workers, unseen) {
		return why
	}
	nodes := slices.DeleteFunc(s.nodes(f), func(n *place.Node) bool { return slices.Contains(barred, n.Name) })
	why = place.Never(nodes, r)
	if why == "" || r.GPU.Cards() == 0 || slices.ContainsFunc(nodes, func(n *place.Node) bool { return len(n.Cards) > 0 }) {
		return why
	}
	if len(f.survey.Warnings) > 0 {
		why += " (" + strings.Join(f.survey.Warnings, "; ") + ")"
	}
	return why + "; leave out the GPU to run on CPUs, or see `croft farm init local` for pretend cards"
}

// abandonBeyondPool fails the tasks whose retries ask for more than their job's whole pool.
func (s *state) abandonBeyondPool(j *ledger.Job) {
	if j.Spec.Pool == (job.Pool{}) || len(j.Books.Rungs) == 0 {
		return
	}
	for lane := range j.Lanes {
		if lane.Rung > 0 && j.Pending(lane) > 0 && j.Spec.Pool.Check(j.RequestOf(lane)) != nil {
			j.Abandon(lane, fmt.Sprintf("it was not retried, since a retry asks for %s, and the job's pool is %s", j.RequestOf(lane), j.Spec.Pool))
		}
	}
}

// abandonUnfit fails the tasks whose retries ask for what no fleet has. Unlike a
// job's first request, that is not checked at submission, since most never get there.
func (s *state) abandonUnfit() {
	for _, w := range s.queue.Escalated() {
		j, lane := s.jobs[w.Job], laneOf(w.Rank)
		route := s.routeOf(j)
		if why := beyondCap(w.Request, w.MaxGPUs, w.Queue, w.Owner); why != "" {
			j.Abandon(lane, "it was not retried, since "+why)
			s.touch(j)
			continue
		}
		step := &j.Spec.Steps[lane.Step]
		unsure := (w.Request.GPU.Cards() > 0 || step.Needs.OfCards()) && slices.ContainsFunc(route.Fleets, func(name string) bool {
			return !s.fleet(name).cardsKnown() || s.fleet(name).survey.Blind
		})
		if _, whys := s.able(j.Spec, j.Books.LeftOut, step, w.Request, route.Fleets); len(whys) > 0 && !unsure {
			j.Abandon(lane, fmt.Sprintf("it was not retried, since a retry asks for %s, which no fleet can hold: %s", w.Request, strings.Join(whys, "; ")))
			s.touch(j)
		}
	}
}

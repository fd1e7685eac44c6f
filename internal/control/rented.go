package control

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/core/schedule"
	"github.com/croft/croft/internal/core/unit"
)

const (
	// mostNeeds is how far down each person's queue machines are rented for.
	mostNeeds = 256
	// surveyRentedEvery is how often rented machines that answer are looked at while nothing waits for them.
	surveyRentedEvery = 30 * time.Second
)

// Exchange implements rental.Scheduler.
func (c *Controller) Exchange(ctx context.Context, view rent.View) (demand rent.Demand, err error) {
	err = c.do(ctx, func(s *state) error {
		if s.paused {
			return ErrStopped
		}
		s.takeView(view)
		s.settle()
		s.decide() // so that nothing is rented for what can start now
		demand = s.demand()
		return nil
	})
	return demand, err
}

// takeView keeps jobs to the machines that they pay for, and ends those whose money has run out.
func (s *state) takeView(view rent.View) {
	before := s.rented
	if s.rented = view; !reflect.DeepEqual(before.Seats, view.Seats) {
		s.reseat(before.Seats, view.Seats)
	}
	for _, h := range s.held {
		for _, spent := range view.Seats[h.Placement.Node].Spent {
			if spent.Job == h.Job && h.Halted == "" {
				h.Halt(spent.Why)
				s.touch(h.job)
			}
		}
	}
	for id, wait := range view.Waits {
		if before.Waits[id] != wait {
			s.watchers.notify(id)
		}
		if j := s.jobs[id]; j != nil && wait.Cause != "" && len(j.Allocations) == 0 && s.mustRent(j) {
			j.Fail(wait.Cause, wait.Message)
			s.touch(j)
		}
	}
}

// reseat takes note that machines have come or gone, or are open to other jobs.
func (s *state) reseat(before, after map[string]rent.Seats) {
	s.replan = true
	for _, seats := range []map[string]rent.Seats{before, after} {
		for name, each := range seats {
			if f := s.fleet(each.Fleet); f != nil && before[name].Reachable != after[name].Reachable {
				s.survey(f)
			}
			for _, id := range each.Open {
				if j := s.jobs[id]; j != nil {
					s.index(j)
				}
			}
		}
	}
}

// mustRent reports whether all of a job's tasks that are ready can run only on rented machines.
func (s *state) mustRent(j *ledger.Job) bool {
	for lane := range j.Lanes {
		if j.Wants(lane) == 0 {
			continue
		}
		able, _ := s.able(j.Spec, j.Books.LeftOut, &j.Spec.Steps[lane.Step], j.RequestOf(lane), s.routeOf(j).Fleets)
		if slices.ContainsFunc(able, func(f *fleet) bool { return !f.rents() }) {
			return false
		}
	}
	return true
}

func (s *state) rents(fleet string) bool {
	f := s.fleet(fleet)
	return f != nil && f.rents()
}

// unpaid lists the machines of a rental fleet on which a job may not start tasks.
func (s *state) unpaid(f *fleet, id job.ID) (names []string) {
	for _, w := range f.survey.Workers {
		if !slices.Contains(s.rented.Seats[w.Name].Open, id) {
			names = append(names, w.Name)
		}
	}
	return names
}

// yielding lists the allocations that must give a rented machine up to a job of higher priority.
func (s *state) yielding() (ids []int64) {
	for _, h := range s.held {
		if slices.Contains(s.rented.Seats[h.Placement.Node].Yielding, h.Job) {
			ids = append(ids, h.ID)
		}
	}
	return ids
}

func (s *state) demand() rent.Demand {
	d := rent.Demand{Farm: s.farm, Drained: slices.Clone(s.drained), Answering: map[string]*place.Node{}}
	for _, f := range s.fleets {
		if !f.rents() {
			continue
		}
		for _, node := range s.nodes(f) {
			if f.unreachable(node.Name) == "" {
				d.Answering[node.Name] = node
			}
		}
	}
	needs := map[schedule.Rank]*rent.Need{}
	needOf := func(j *ledger.Job, lane ledger.Lane) *rent.Need {
		if needs[rank(j, lane)] == nil {
			needs[rank(j, lane)] = new(s.needOf(j, lane))
		}
		return needs[rank(j, lane)]
	}
	for _, h := range s.held {
		if h.Distance == ledger.Remote && farm.Rents(h.Backend) {
			need := needOf(h.job, h.Lane)
			need.On[h.Placement.Node]++
			if need.Parallel++; d.Answering[h.Placement.Node] != nil {
				d.Answering[h.Placement.Node].Take(h.Placement)
			}
		}
	}
	snapshot := s.snapshot()
	order := snapshot.Order()
	for _, w := range s.unserved(snapshot, order) {
		j, lane := s.jobs[w.Job], laneOf(w.Rank)
		need := needOf(j, lane)
		need.Want, need.Parallel = w.Want, need.Parallel+w.Want
		need.Fleets = slices.DeleteFunc(slices.Clone(w.Fleets), func(name string) bool { return !s.rents(name) })
		need.Unfit = s.unfit(need.Fleets, &j.Spec.Steps[lane.Step], w.Request)
		for _, h := range snapshot.Holders {
			if s.rents(h.Fleet) && h.Owner != w.Owner && !slices.Contains(need.Overtakes, h.Owner) && order.Overtakes(&w, h) {
				need.Overtakes = append(need.Overtakes, h.Owner)
			}
		}
	}
	party := func(r schedule.Rank) schedule.Party {
		return personIn(s.farm.Queue(needs[r].Queue), needs[r].Owner).Party()
	}
	for _, r := range slices.SortedFunc(maps.Keys(needs), func(a, b schedule.Rank) int { return cmp.Or(order.Parties(party(a), party(b)), a.Compare(b)) }) {
		need := needs[r]
		need.Parallel = min(need.Parallel, need.Tasks)
		d.Needs = append(d.Needs, *need)
	}
	return d
}

// unserved returns, best first, the waiters that machines could be rented for. Each wants only what has no place yet, and its owner's cap allows.
func (s *state) unserved(snapshot schedule.Snapshot, order schedule.Order) (waiters []schedule.Waiter) {
	seen, taken := map[schedule.Party]int{}, map[schedule.Account]float64{}
	s.queue.Each(order, func(w schedule.Waiter) bool {
		if seen[w.Party()] == mostNeeds || !slices.ContainsFunc(w.Fleets, s.rents) {
			return false
		}
		seen[w.Party()]++
		spare, capped := snapshot.Spare(w.Person)
		if cards := float64(w.Request.GPU.Cards()); capped && cards > 0 {
			if w.Want = min(w.Want, int((spare-taken[w.Account])/cards)); w.Want <= 0 {
				return false
			}
			taken[w.Account] += cards * float64(w.Want)
		}
		if w.Want -= s.promised[w.Rank]; w.Want > 0 && !s.unread(w) {
			waiters = append(waiters, w)
		}
		return true
	})
	return waiters
}

// unread reports whether a fleet that costs nothing may yet turn out to have room for a waiter.
func (s *state) unread(w schedule.Waiter) bool {
	return slices.ContainsFunc(w.Fleets, func(name string) bool {
		f := s.fleet(name)
		return !f.rents() && !f.cardsKnown() && f.surveying != nil
	})
}

func (s *state) needOf(j *ledger.Job, lane ledger.Lane) rent.Need {
	need := rent.Need{Purse: rent.PurseOf(s.farm, s.routeOf(j), j.ID, j.Spec.Rent.Budget), Work: rent.WorkOf(j.Spec, lane.Step), On: map[string]int{}}
	need.Whose, need.Personal = rent.Whose{Owner: j.Owner, JobName: j.Name}, capsOf(s.routeOf(j), j.Owner).Budget
	if need.Personal != nil {
		need.Person = account.Name(j.Owner)
	}
	need.Guest = slices.ContainsFunc(s.fleets, func(f *fleet) bool { return f.guest(j.Owner) })
	need.Request, need.Bound, need.Tasks, need.Parallel, need.Priority = j.RequestOf(lane), j.Bound(lane), j.Pending(lane), 0, j.Priority
	for _, a := range j.Allocations {
		if a.Lane == lane {
			need.Tasks += a.Lent.Len() + len(a.Running)
		}
	}
	if need.Tasks = max(1, need.Tasks); len(need.Forecasts) == 0 && !j.Several && j.Attempts == j.Tasks.Succeeded && j.Attempts > 0 {
		need.Forecasts = job.Forecasts{{Time: max(unit.Duration(time.Millisecond), j.Usage.Wall/unit.Duration(j.Attempts))}}
	}
	return need
}

// unfit lists the rented machines that could never run a task.
func (s *state) unfit(fleets []string, step *job.Step, r job.Request) (names []string) {
	for _, name := range fleets {
		f := s.fleet(name)
		barred, _ := f.suits(step)
		for _, node := range s.nodes(f) {
			if f.unreachable(node.Name) == "" && (slices.Contains(barred, node.Name) || place.Never([]*place.Node{node}, r) != "") {
				names = append(names, node.Name)
			}
		}
	}
	return names
}

// surveyRented says whether a rental fleet's machines are to be looked at though no work waits for them, and how often.
func (s *state) surveyRented(f *fleet) (wanted bool, every time.Duration) {
	every = surveyRentedEvery
	for name, seats := range s.rented.Seats {
		if seats.Fleet != f.Name || !seats.Reachable {
			continue
		}
		answers := slices.ContainsFunc(f.survey.Workers, func(w backend.Worker) bool { return w.Name == name && w.Unreachable == "" })
		troubled := slices.ContainsFunc(s.held, func(h *held) bool { return h.Placement.Node == name && h.trouble != "" })
		if wanted = true; !answers || troubled {
			every = surveyEvery
		}
	}
	if slices.ContainsFunc(f.survey.Workers, func(w backend.Worker) bool { return !s.rented.Seats[w.Name].Reachable }) {
		return true, surveyEvery
	}
	return wanted, every
}

// rentReason adds to the reason for a wait what keeps a machine from being rented.
func (s *state) rentReason(id job.ID, reason schedule.Reason) schedule.Reason {
	wait, known := s.rented.Waits[id]
	switch {
	case !known && reason.Kind == schedule.NeverFits:
		return schedule.Reason{Kind: schedule.Booting, Message: "finding a machine to rent"}
	case !known:
	case reason.Kind == schedule.NeverFits || wait.Kind == schedule.Booting:
		reason.Kind, reason.Message, reason.Reservation, reason.StartBy = wait.Kind, wait.Message, false, time.Time{}
	default:
		reason.Kind, reason.Message = wait.Kind, reason.Message+"; "+wait.Message
	}
	return reason
}

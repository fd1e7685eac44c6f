package control

import (
	"fmt"
	"slices"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/schedule"
)

// decide opens, renews and ends allocations until there is nothing more to change.
func (s *state) decide() {
	if !s.wakeAt.IsZero() && !s.now.Before(s.wakeAt) {
		s.replan = true
	}
	if s.replan && (len(s.rented.Seats) > 0 || slices.ContainsFunc(s.fleets, (*fleet).rents)) {
		s.renter.Wake()
	}
	for s.replan {
		s.replan, s.wakeAt = false, time.Time{}
		s.review()
		plan := schedule.Decide(s.snapshot())
		if plan.Contested {
			s.wake(s.now.Add(rerankEvery))
		}
		deferred := s.start(plan.Starts)
		plan.Yield = append(plan.Yield, s.yielding()...)
		s.renew(plan.Yield)
		s.supply(plan.Yield)
		s.settle()
		s.abandonUnfit()
		s.settle()
		s.expire(deferred)
		s.settle()
		s.keepSurveying()
		if next, ok := s.reviews.Min(); ok {
			s.wake(next.at)
		}
	}
}

// start carries out a plan's starts, and returns the jobs of those that are put off.
func (s *state) start(starts []schedule.Start) (deferred []job.ID) {
	recalls := map[schedule.Rank]int{}
	clear(s.promised)
	for _, start := range starts {
		switch j, lane := s.jobs[start.Job], laneOf(start.Rank); {
		case j.Wants(lane) == 0:
			// Its tasks are lent elsewhere, or another of its steps has just taken its last place.
			s.recall(j, lane, s.fleet(start.Fleet), recalls[start.Rank])
			recalls[start.Rank]++
		case !s.open(start):
			deferred = append(deferred, start.Job)
		case s.held[len(s.held)-1].Workers > 0: // it may have taken more of a cap than was planned, so the rest is planned again
			return deferred
		default:
			continue
		}
		if !s.rents(start.Fleet) {
			s.promised[start.Rank]++
		}
	}
	return deferred
}

// wake has the loop decide again by a time, unless that is zero.
func (s *state) wake(at time.Time) { s.wakeAt = sooner(s.wakeAt, at) }

func (s *state) snapshot() schedule.Snapshot {
	snapshot := schedule.Snapshot{Now: s.now, Queue: &s.queue, People: s.people()}
	mix := s.expectedMix()
	for _, f := range s.fleets {
		chooser := place.Chooser{Policy: place.Policy(f.Policy), Mix: mix, Seed: uint64(s.lastAllocation)}
		snapshot.Fleets = append(snapshot.Fleets, schedule.Fleet{
			Name: f.Name, Nodes: s.nodes(f), Slots: f.survey.Slots, Shut: s.shut(f), MostNodes: f.MaxWorkers, Amounts: f.Amounts, Chooser: chooser,
		})
	}
	for _, h := range s.held {
		holder := schedule.Holder{ID: h.ID, Rank: rank(h.job, h.Lane), Placement: h.Placement, Until: h.Until(s.now), Renewable: h.Renewable()}
		if s.weigh(&holder, h); h.Distance == ledger.Engine {
			holder.Leaving = h.Withdrawn || h.Finishing && h.Idle()
		}
		if h.Step != ledger.WholeJob {
			holder.Amounts = h.job.Spec.Steps[h.Step].Needs.Held()
		}
		if f := s.fleetOf(h); f != nil {
			holder.Fleet = f.Name
			// Cards that have yet to be read are not missing.
			holder.Renewable = holder.Renewable && (f.cardsKnown() || len(h.Placement.Cards) == 0)
		}
		if snapshot.Holders = append(snapshot.Holders, holder); h.Move != nil {
			snapshot.Holders = append(snapshot.Holders, destination(holder, *h.Move))
		}
	}
	return snapshot
}

// open carries out a start. It reports false if that must wait for a fresh look at the cards, or for room in a cap.
func (s *state) open(start schedule.Start) bool {
	j, f := s.jobs[start.Job], s.fleet(start.Fleet)
	if !f.freshFor(start.Placement, s.now) {
		s.survey(f)
		return false
	}
	if f.hung {
		s.survey(f)
	}
	workers, allowed := s.workersFor(j, f)
	if allowed {
		s.allocate(j, f, start).Workers = workers
	}
	return allowed
}

func (s *state) allocate(j *ledger.Job, f *fleet, start schedule.Start) *ledger.Allocation {
	s.history.Observe(j.RequestOf(laneOf(start.Rank)))
	s.lastAllocation++
	a := f.newAllocation(s.lastAllocation, j, start)
	j.Open(a, start.Once, s.now)
	s.held = append(s.held, &held{Allocation: a, job: j})
	s.touch(j)
	return a
}

func (f *fleet) newAllocation(id int64, j *ledger.Job, start schedule.Start) *ledger.Allocation {
	a := &ledger.Allocation{ID: id, Lane: laneOf(start.Rank), Fleet: f.Name, Backend: f.Backend, Placement: start.Placement, Distance: f.distance()}
	for i := range a.Placement.Cards { // the next reading has these, and they are large
		a.Placement.Cards[i].Geometry, a.Placement.Cards[i].Slices = nil, nil
	}
	if f.far() {
		a.Settings, a.Width = &f.Fleet, j.Width(a.Lane, f.survey.Slots)
	}
	a.Key, a.Handle = f.backend.Name(f.Fleet, start.Placement.Node)
	if f.backend.Traits().WholeJobs {
		a.Lane = ledger.Lane{Step: ledger.WholeJob}
	}
	return a
}

func (s *state) renew(yield []int64) {
	for _, h := range s.held {
		seq := h.Seq
		if slices.Contains(yield, h.ID) {
			h.Yield()
		} else if h.Distance == ledger.Near {
			h.job.Renew(h.Allocation, s.now)
		}
		if h.Seq != seq {
			s.touch(h.job)
		}
		s.wake(h.ReviewAt())
	}
}

// expire fails the jobs that have waited too long, unless only a look at the cards is keeping them.
func (s *state) expire(deferred []job.ID) {
	if s.now.Before(s.caughtUpBy) && s.deadlines.Len() > 0 { // what seems to be held may have ended long ago
		s.wake(s.caughtUpBy)
		return
	}
	ids, next := s.deadlines.due(s.now)
	s.wake(next)
	firstLook := len(ids) > 0 && slices.ContainsFunc(s.fleets, func(f *fleet) bool { return !f.cardsKnown() && (f.awaited || s.queue.WantsCards()) })
	var due []*ledger.Job
	for _, id := range ids {
		if j := s.jobs[id]; !slices.Contains(deferred, id) && (!firstLook || !wantsCards(j.Spec)) && !s.arriving(j) {
			due = append(due, j)
		}
	}
	if len(due) == 0 {
		return
	}
	explainer := schedule.Explain(s.snapshot())
	for _, j := range due {
		message := fmt.Sprintf("nothing of it could start within its longest wait of %s", j.Spec.MaxWait)
		if waits := s.waits(j, explainer); len(waits) > 0 {
			message += ": " + waits[0].Message
		}
		j.Expire(message)
		s.touch(j)
	}
}

// arriving reports whether a job that has run nothing has a place, and is only being started there.
func (s *state) arriving(j *ledger.Job) bool {
	return len(j.Allocations) > 0 && slices.ContainsFunc(s.held, func(h *held) bool {
		if grace := h.Opened.Add(engineGrace); h.job == j && h.Distance == ledger.Engine && h.pending == "" && s.now.Before(grace) {
			s.wake(grace)
			return true
		}
		return h.job == j && h.trouble == "" && !h.Withdrawn && (h.Distance == ledger.Remote || !h.Waiting())
	})
}

func wantsCards(spec *job.Spec) bool {
	return slices.ContainsFunc(spec.Steps, func(step job.Step) bool { return step.Request.GPU.Cards() > 0 || step.Needs.OfCards() })
}

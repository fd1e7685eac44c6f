package control

import (
	"slices"
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/schedule"
)

// engineGrace is how long an engine has to begin an allocation before room elsewhere may take its tasks.
const engineGrace = 3 * time.Second

// index puts a job in the queue and the timetables, as it stands now.
func (s *state) index(j *ledger.Job) {
	route, review, far := s.routeOf(j), j.ReviewAt(s.now), j.Far()
	for lane := range j.Lanes {
		w := schedule.Waiter{Rank: rank(j, lane), Want: j.Wants(lane)}
		if w.Want > 0 || far || len(j.Books.Patience) > 0 {
			c := s.course(j, lane, route)
			w.Fleets, w.Barred, review = c.fleets, c.barred, sooner(review, c.spillAt)
			if far || w.Want > 0 && slices.ContainsFunc(c.fleets, func(name string) bool { return s.fleet(name).engine() }) {
				s.ration(&w, j, route)
			}
		}
		if w.Want > 0 {
			w.Person = personIn(route, j.Owner)
			w.Request, w.Amounts, w.Bound = j.RequestOf(lane), j.Spec.Steps[lane.Step].Needs.Held(), j.Bound(lane)
		}
		s.queue.Put(w)
	}
	s.deadlines.set(j.ID, j.WaitDeadline())
	s.reviews.set(j.ID, review)
}

// review indexes the jobs again for which the passing of time is news.
func (s *state) review() {
	due, _ := s.reviews.due(s.now)
	for _, id := range due {
		s.index(s.jobs[id])
	}
}

func (s *state) routeOf(j *ledger.Job) farm.Queue {
	route, _ := s.route(j.Spec) // a farm is not applied if it would leave a job with no route
	return route
}

// route finds a job's fleets, all of which then exist.
func (s *state) route(spec *job.Spec) (farm.Queue, error) {
	route, err := s.farm.RouteOf(spec)
	if err != nil || spec.Cluster.Backend == "" || s.fleet(route.Fleets[0]) != nil {
		return route, err
	}
	f, err := s.newFleet(farm.Implicit())
	if err != nil {
		return farm.Queue{}, err
	}
	f.implicit, s.fleets = true, append(s.fleets, f)
	return route, nil
}

// course is where a lane's tasks may go.
type course struct {
	// fleets are open to it now, in order of preference.
	fleets []string
	barred map[string][]string
	// next opens at spillAt, if anything has yet to.
	next    []string
	spillAt time.Time
}

func (s *state) course(j *ledger.Job, lane ledger.Lane, route farm.Queue) (c course) {
	step, candidates := &j.Spec.Steps[lane.Step], make([]*fleet, 0, len(route.Fleets))
	for _, name := range route.Fleets {
		f := s.fleet(name)
		barred, why := f.suits(step)
		if why != "" || s.refuses(f, j.Spec, j.Books.LeftOut) != "" || f.rents() && f.neverRents(step, j.RequestOf(lane)) != "" {
			continue
		}
		if f.unrentableBy(j.Owner, route) != "" {
			continue
		}
		if f.rents() {
			barred = append(barred, s.unpaid(f, j.ID)...)
		}
		barred = append(barred, s.closedHosts(f, j.Owner)...)
		if c.fleets, candidates = append(c.fleets, name), append(candidates, f); len(barred) > 0 {
			if c.barred == nil {
				c.barred = map[string][]string{}
			}
			c.barred[name] = barred
		}
	}
	if len(candidates) < 2 || !slices.ContainsFunc(candidates, (*fleet).far) && j.Spec.Course == nil {
		return c
	}
	patience, tiers := j.Patience(lane.Step, s.now), s.tiers(candidates, step, j.RequestOf(lane))
	if patience == nil || len(tiers) == 0 {
		return c
	}
	each, open := turnOf(j.Spec, route, len(tiers)), len(tiers)
	if each > 0 {
		open = min(open, 1+int(max(0, s.now.Sub(patience.Since))/each))
	}
	last, by := tiers[len(tiers)-1], rentBy(j.Spec, lane.Step)
	hurried := !by.IsZero() && s.rents(last[0])
	if hurried && !s.now.Before(by) {
		open = len(tiers)
	}
	if c.fleets = slices.Concat(tiers[:open]...); open < len(tiers) {
		if c.next, c.spillAt = tiers[open], patience.Since.Add(time.Duration(open)*each); hurried && by.Before(c.spillAt) {
			c.next, c.spillAt = last, by
		}
	}
	if charted, next := j.Spec.Course.Open(slices.Concat(tiers...), s.now); len(charted) > 0 {
		c.fleets, c.next, c.spillAt = charted, next.Fleets, next.From
	}
	// An engine always has a slot to wait in, so one that has had its turn must not be given the task back.
	slices.SortStableFunc(c.fleets, func(a, b string) int { return slices.Index(patience.Passed, a) - slices.Index(patience.Passed, b) })
	return c
}

// turnOf is how long each of some tiers has a job before the next may take it.
func turnOf(spec *job.Spec, route farm.Queue, tiers int) time.Duration {
	if most := spec.MaxWait.Std(); most > 0 { // every tier gets a turn before the job gives up
		return min(route.Patience().Std(), most/time.Duration(tiers))
	}
	return route.Patience().Std()
}

// tiers groups the fleets that may ever run a task. Those of this machine are one tier, where the first of them stands.
// Those that rent are one too, and the last.
func (s *state) tiers(fleets []*fleet, step *job.Step, r job.Request) (tiers [][]string) {
	near := -1
	var rentals []string
	for _, f := range fleets {
		switch unread := r.GPU.Cards() > 0 && !f.cardsKnown(); {
		case s.allDrained(f) || !unread && s.never(f, step, r) != "":
		case f.rents():
			rentals = append(rentals, f.Name)
		case f.far():
			tiers = append(tiers, []string{f.Name})
		case near < 0:
			near, tiers = len(tiers), append(tiers, []string{f.Name})
		default:
			tiers[near] = append(tiers[near], f.Name)
		}
	}
	if len(rentals) > 0 {
		tiers = append(tiers, rentals)
	}
	return tiers
}

// ration works out how many allocations a lane could use on each fleet, if tasks were recalled for them.
func (s *state) ration(w *schedule.Waiter, j *ledger.Job, route farm.Queue) {
	crew := j.Crew(laneOf(w.Rank), s.now)
	if w.Want, w.Allowed = 0, map[string]int{}; !j.Ready(w.Step) {
		return
	}
	wants := crew.Wants()
	for _, name := range w.Fleets {
		f := s.fleet(name)
		want := wants + len(stalled(crew, route, f))
		if f.engine() {
			want = min(want, crew.Ramp(name))
			w.Allowed[name] = want
		}
		w.Want = max(w.Want, want)
	}
	// One that asks nothing more of a full engine is still waiting for it.
	w.Want = max(w.Want, min(1, wants))
}

// stalled returns the allocations in engines' queues that should give their tasks up to room on a fleet:
// any, if a task would start there at once, and otherwise those of an earlier tier.
func stalled(crew ledger.Crew, route farm.Queue, f *fleet) []*ledger.Allocation {
	return slices.DeleteFunc(crew.Unbegun(engineGrace), func(a *ledger.Allocation) bool {
		return f.engine() && slices.Index(route.Fleets, a.Fleet) >= slices.Index(route.Fleets, f.Name)
	})
}

// recall finds a task for a start that has none, beyond some that earlier starts are waiting for.
// The start is planned again, and made, when the task is back.
func (s *state) recall(j *ledger.Job, lane ledger.Lane, f *fleet, spokenFor int) {
	crew, route := j.Crew(lane, s.now), s.routeOf(j)
	if crew.Coming() > spokenFor {
		return
	}
	from := crew.Richest()
	if waiting := stalled(crew, route, f); len(waiting) > 0 {
		from = waiting[0]
		later := slices.Index(route.Fleets, f.Name) > slices.Index(route.Fleets, from.Fleet)
		if p := j.Patience(lane.Step, s.now); later && p != nil && !slices.Contains(p.Passed, from.Fleet) {
			p.Passed = append(p.Passed, from.Fleet)
		}
	}
	if from != nil {
		from.Recall(s.now)
		s.touch(j)
	}
}

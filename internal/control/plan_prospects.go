package control

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/plan"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/core/schedule"
	"github.com/croft/croft/internal/core/unit"
)

// mostAhead is how many waiting jobs a plan looks past.
const mostAhead = 200

// prospects are what the loop knows of a job's fleets, copied so that the rest can be done outside it.
type prospects struct {
	now    time.Time
	id     job.ID
	queue  string
	fleets []prospect
	// opens says how long the job waits before each fleet's tier may take it.
	opens map[string]time.Duration
	funds rent.Funds
	// held is why no wait can be known, or "".
	held string
}

type prospect struct {
	farm.Fleet
	// closed is why the job cannot run there, or "".
	closed string
	load   plan.Load
	// crowded is set if load leaves out some of the jobs ahead.
	crowded bool
	// slots and launch are an engine's.
	slots  int
	launch *backend.Launch
}

func (v prospects) hasRentals() bool {
	return slices.ContainsFunc(v.fleets, func(f prospect) bool { return f.Rental != nil })
}

func (v prospects) place(fleet string) int {
	return slices.IndexFunc(v.fleets, func(f prospect) bool { return f.Name == fleet })
}

func (s *state) prospects(sub Submission, admitted admission) (v prospects, err error) {
	j, err := s.draft(sub, admitted)
	if err != nil {
		return v, err
	}
	j.Settle(s.now)
	route, snapshot, ahead := s.routeOf(j), s.snapshot(), s.ahead(j)
	v = prospects{now: s.now, id: j.ID, queue: route.Name, opens: map[string]time.Duration{}, funds: s.funds(j, route)}
	if len(j.Books.WaitingOn) > 0 {
		v.held = "it comes after job " + j.Books.WaitingOn[0].String()
	}
	var open []*fleet
	for _, name := range route.Fleets {
		f := s.fleet(name)
		p := prospect{Fleet: f.Fleet, closed: s.closedTo(f, j), slots: f.survey.Slots}
		switch {
		case p.closed != "":
		case f.engine():
			alone := sub
			alone.Spec.Fleet, alone.Spec.Cluster.Backend = name, ""
			if f.implicit {
				alone = sub
			}
			trial, err := s.draft(alone, admitted)
			if err != nil {
				return v, err
			}
			if trial.Settle(s.now); len(trial.Books.WaitingOn) == 0 && !trial.State.Final() {
				p.launch = s.rehearse(trial, ledger.Lane{})
			}
		default:
			p.load, p.crowded = s.loadOf(f, snapshot, ahead, j), len(ahead) > mostAhead
		}
		if v.fleets = append(v.fleets, p); p.closed == "" {
			open = append(open, f)
		}
	}
	tiers := s.tiers(open, &j.Spec.Steps[0], j.Spec.Steps[0].Request)
	for i, tier := range tiers {
		for _, name := range tier {
			v.opens[name] = time.Duration(i) * turnOf(j.Spec, route, len(tiers))
		}
	}
	return v, nil
}

// closedTo says why a fleet cannot run all of a job, or "".
func (s *state) closedTo(f *fleet, j *ledger.Job) string {
	if s.allDrained(f) {
		return "it is drained"
	}
	if why := f.unrentableBy(j.Owner, s.routeOf(j)); why != "" {
		return why
	}
	if closed := s.closedHosts(f, j.Owner); len(closed) > 0 && len(closed) == len(f.Hosts) && len(f.contested) == 0 {
		return strings.Join(s.closedWhys(f, j.Owner), "; ")
	}
	for i := range j.Spec.Steps {
		step := &j.Spec.Steps[i]
		if _, whys := s.able(j.Spec, j.Books.LeftOut, step, step.Request, []string{f.Name}); len(whys) > 0 && j.Several {
			return fmt.Sprintf("step %q: %s", step.Name, whys[0])
		} else if len(whys) > 0 {
			return whys[0]
		}
	}
	return ""
}

// funds is what a new job could spend.
func (s *state) funds(j *ledger.Job, route farm.Queue) (funds rent.Funds) {
	if own := j.Spec.Rent.Budget; own != nil {
		funds = rent.Funds{Free: *own, Limit: "its budget is " + own.String()}
	}
	rented := s.Rented()
	if spending := rented.Queues[route.Name]; route.Budget != nil {
		if free := route.Budget.USD - spending.Spent - spending.Reserved; funds.Limit == "" || free < funds.Free {
			funds = rent.Funds{Free: free, Limit: fmt.Sprintf("queue %s has %s free of its budget of %s", route.Name, max(0, free), route.Budget)}
		}
	}
	if budget := capsOf(route, j.Owner).Budget; budget != nil && funds.Limit != "" {
		spending := rented.Of(rent.Payer{Queue: route.Name, Owner: j.Owner}, budget)
		if free := budget.USD - spending.Spent - spending.Reserved; free < funds.Free {
			funds = rent.Funds{Free: free, Limit: fmt.Sprintf("%s has %s free of a cap of %s in queue %s", account.Name(j.Owner), max(0, free), budget, route.Name), Personal: true}
		}
	}
	return funds
}

// ahead lists the jobs with tasks to start that may go before a new one, and stops once they are too many.
func (s *state) ahead(j *ledger.Job) (jobs []*ledger.Job) {
	for _, other := range s.jobs {
		if (other.Priority >= j.Priority || other.Owner != j.Owner) && other.Tasks.Queued > 0 && len(other.Books.WaitingOn) == 0 {
			if jobs = append(jobs, other); len(jobs) > mostAhead {
				break
			}
		}
	}
	return jobs
}

// loadOf is what a fleet has to do, up to and with a new job.
func (s *state) loadOf(f *fleet, snapshot schedule.Snapshot, ahead []*ledger.Job, next *ledger.Job) plan.Load {
	load := plan.Load{Fleet: snapshot.Fleets[slices.Index(s.fleets, f)], People: snapshot.People}
	load.Fleet.Chooser.Mix = load.Fleet.Chooser.Mix.Clone() // the loop goes on changing its own
	for _, h := range s.held {
		if s.fleetOf(h) == f && h.Step != ledger.WholeJob {
			at := slices.IndexFunc(snapshot.Holders, func(holder schedule.Holder) bool { return holder.ID == h.ID })
			load.Running = append(load.Running, plan.Running{Holder: snapshot.Holders[at], End: h.expectedEnd(s.now)})
		}
	}
	add := func(j *ledger.Job, lane ledger.Lane, tasks int, barred map[string][]string) {
		w := schedule.Waiter{Rank: rank(j, lane), Person: s.personOf(j), Request: j.RequestOf(lane), Amounts: j.Spec.Steps[lane.Step].Needs.Held(), Fleets: []string{f.Name}, Bound: j.Bound(lane), Barred: barred}
		load.Waiting = append(load.Waiting, plan.Waiting{Waiter: w, Tasks: tasks, Spec: paced(j)})
	}
	for _, j := range ahead {
		for lane := range j.Lanes {
			tasks := j.Pending(lane)
			for _, a := range j.Allocations {
				if a.Lane == lane && a.Fleet == f.Name {
					tasks += a.Lent.Len() - min(a.Lent.Len(), 1-min(1, len(a.Running))) // one that is starting is among the running
				}
			}
			if tasks == 0 {
				continue
			}
			if c := s.course(j, lane, s.routeOf(j)); slices.Contains(c.fleets, f.Name) {
				add(j, lane, tasks, c.barred)
			}
		}
	}
	for i := range next.Spec.Steps {
		barred, _ := f.suits(&next.Spec.Steps[i])
		add(next, ledger.Lane{Step: i}, next.Spec.Steps[i].Space.Len(), map[string][]string{f.Name: append(barred, s.closedHosts(f, next.Owner)...)})
	}
	return load
}

// paced is a job's spec, with the mean time of its tasks so far as its forecast if they have all succeeded.
func paced(j *ledger.Job) *job.Spec {
	spec := *j.Spec
	if !j.Several && j.Attempts > 0 && j.Attempts == j.Tasks.Succeeded {
		spec.Forecasts = job.Forecasts{{Time: max(unit.Duration(time.Millisecond), j.Usage.Wall/unit.Duration(j.Attempts))}}
	}
	return &spec
}

// expectedEnd is that of its current task. One that has outlasted its forecast is expected to run to its limit.
func (h *held) expectedEnd(now time.Time) time.Time {
	began := now
	if len(h.Running) > 0 {
		began = h.Running[0].At
	} else if h.Idle() {
		return now
	}
	if each := plan.TaskTime(paced(h.job), h.Step, h.Placement); each > 0 && began.Add(each).After(now) {
		return began.Add(each)
	}
	return h.Until(now)
}

// ownWays are those that need no one to be asked.
func (v prospects) ownWays(spec *job.Spec) []plan.Way {
	ways := []plan.Way{}
	for _, f := range v.fleets {
		w := plan.Way{Kind: plan.Own, Fleet: f.Name, Backend: f.Backend, Note: f.closed}
		switch {
		case f.Rental != nil || f.slots > 0 && f.closed == "":
			continue
		case f.slots > 0:
			w.Kind = plan.Cluster
		case f.closed == "":
			w = v.ownWay(w, spec, f)
		}
		ways = append(ways, w)
	}
	return ways
}

func (v prospects) ownWay(w plan.Way, spec *job.Spec, f prospect) plan.Way {
	var outlook plan.Outlook
	if w.Note = v.held; f.crowded {
		w.Note = fmt.Sprintf("more than %d jobs are ahead of it", mostAhead)
	}
	if w.Note == "" {
		outlook = plan.Foresee(f.load, v.id, v.now)
		w.Note = outlook.Why
	}
	if w = plan.Packed(w, spec, outlook, v.now); w.Wait != nil {
		return w
	}
	// How long it takes once it has the fleet to itself is still worth knowing.
	empty := plan.Load{Fleet: f.load.Fleet, Waiting: f.load.Waiting[len(f.load.Waiting)-len(spec.Steps):]}
	w = plan.Packed(w, spec, plan.Foresee(empty, v.id, v.now), v.now)
	w.Wait, w.Note = nil, cmp.Or(w.Note, "what is ahead of it has no known end")
	return w
}

package rent

import (
	"fmt"
	"slices"
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/unit"
)

const (
	// openEnded is how far ahead, at most, money is reserved for tasks with no time limit.
	openEnded = 24 * time.Hour
	// shortAhead is how far ahead it is reserved for min_workers, and at least for such tasks if it is there.
	shortAhead = time.Hour
	// slack is added to what time limits call for.
	slack = 15 * time.Minute
	// leastWork is the shortest run that is worth starting.
	leastWork = 10 * time.Second
	// idleSlack is how long after it should have been released an idle machine ends itself.
	idleSlack = 5 * time.Minute
)

// Demand is what the farm asks of its rental fleets at one moment.
type Demand struct {
	Farm    farm.Farm
	Drained farm.Places
	// Needs are best first.
	Needs []Need
	// Answering has the machines that answer, as they are, with what is held on them.
	Answering map[string]*place.Node
}

// Need is some of a job's tasks that are on rented machines, or could be.
type Need struct {
	Purse
	Work
	// Priority orders one owner's needs. Overtakes lists the other owners who should give a machine up to it.
	Priority  int
	Overtakes []ledger.Owner
	// Guest says that its owner is another than the account that the server runs as.
	Guest bool
	// Fleets are those that it may rent from now.
	Fleets []string
	// Want is how many more tasks it could start, and On how many it has on each machine.
	Want int
	On   map[string]int
	// Unfit names the machines that, as they turned out, could never run its tasks.
	Unfit []string
}

// Fleet finds the fleet that may put new work on a machine, or with "" on one yet to be rented.
func (d Demand) Fleet(name, machine string) (farm.Fleet, bool) {
	at := slices.IndexFunc(d.Farm.Fleets, func(f farm.Fleet) bool { return f.Name == name && f.Rental != nil })
	if at < 0 || d.Drained.Cover(farm.Place{Fleet: name, Worker: machine}) {
		return farm.Fleet{}, false
	}
	return d.Farm.Fleets[at], true
}

// fleetOf is Fleet for a rental, whose fleet may have been given another provider.
func (d Demand) fleetOf(r *Rental) (farm.Fleet, bool) {
	f, inUse := d.Fleet(r.Fleet.Name, r.Name)
	return f, inUse && f.Backend == r.Fleet.Backend
}

// PurseOf returns the budgets of a job, or with 0 of a queue alone.
func PurseOf(f farm.Farm, queue farm.Queue, id job.ID, own *unit.USD) Purse {
	p := Purse{Job: id, Queue: queue.Name, Own: own, Shared: queue.Budget}
	for _, fleet := range f.Fleets {
		if fleet.Rental != nil && slices.Contains(queue.Fleets, fleet.Name) {
			p.Places += MostWorkers(fleet)
		}
	}
	return p
}

// Seat has each need pay for the machines that it is on, gives it room on others, and renews or gives
// back reservations. It returns the needs that want more, with that as their Want, and then those of min_workers.
func (b *Books) Seat(d Demand, now time.Time) (short []Need) {
	rooms := make([]*place.Node, len(b.Open))
	for i, r := range b.Open {
		rooms[i] = b.seatTenants(d, r, now)
	}
	for _, need := range d.Needs {
		for _, own := range []bool{true, false} { // first where it pays already
			for i, r := range b.Open {
				if need.Want == 0 || own != (r.Sponsor(need.Job, need.Queue) != nil) || !d.suits(r, need) {
					continue
				}
				room := rooms[i].Clone()
				if tasks := fill(room, need.Request, need.Want); tasks > 0 && b.fund(r, need, false, now) {
					rooms[i], need.Want = room, need.Want-tasks
				}
			}
		}
		if need.Want > 0 {
			short = append(short, need)
			b.makeWay(d, need, now)
		}
	}
	short = append(short, b.keepReady(d, now)...)
	for _, r := range b.Open {
		r.windDown(d, now)
	}
	return short
}

// seatTenants has the needs that are on a machine pay for it, and returns the room that they leave.
func (b *Books) seatTenants(d Demand, r *Rental, now time.Time) *place.Node {
	for _, s := range r.Sponsors {
		s.Active, s.Yielding, s.Margin, s.Limit = false, false, 0, ""
	}
	room, seen := d.Answering[r.Name]
	if r.Occupied, r.vacating = false, false; !seen {
		room = nodeOf(r.Fleet, r.Quote().Machine)
	}
	for _, need := range d.Needs {
		if tasks := need.On[r.Name]; tasks > 0 {
			if r.Occupied, r.Used, r.Changed = true, true, r.Changed || !r.Used; !seen {
				fill(room, need.Request, tasks)
			}
			b.fund(r, need, true, now)
		}
	}
	return room
}

// makeWay has jobs of a lower priority leave a machine as their tasks end, for a need that has none and could pay for it.
func (b *Books) makeWay(d Demand, need Need, now time.Time) {
	if need.Want < need.Parallel {
		return
	}
	for _, r := range b.Open {
		var lower []*Sponsor
		for _, other := range d.Needs {
			if s := r.Sponsor(other.Job, other.Queue); s != nil && s.Active && other.Priority < need.Priority && other.On[r.Name] > 0 {
				lower = append(lower, s)
			}
		}
		if len(lower) == 0 || !d.suits(r, need) || r.reach(b.Funds(need.Purse, r, 1, now).Free-need.traffic(r.Quote())).Sub(now) < r.least(need.Work) {
			continue
		}
		for _, s := range lower {
			s.Yielding = true
		}
		return
	}
	b.vacate(d, need, now)
}

func (d Demand) suits(r *Rental, need Need) bool {
	f, inUse := d.fleetOf(r)
	return inUse && r.Closing == nil && !r.vacating && r.admits(need) && slices.Contains(need.Fleets, f.Name) && !slices.Contains(need.Unfit, r.Name) &&
		(!r.Container || r.Image == need.Image) && r.Kind.CUDA >= need.Rent.CUDA && need.Accepts(f, r.Quote().Offer)
}

// keepReady has queues pay for their fleets' min_workers while no job does, and returns what is missing.
func (b *Books) keepReady(d Demand, now time.Time) (missing []Need) {
	for _, f := range d.Farm.Fleets {
		payer := slices.IndexFunc(d.Farm.Queues, func(q farm.Queue) bool { return q.Budget != nil && slices.Contains(q.Fleets, f.Name) })
		if _, inUse := d.Fleet(f.Name, ""); !inUse || f.Rental.MinWorkers == 0 || payer < 0 {
			continue
		}
		need := Need{Purse: PurseOf(d.Farm, d.Farm.Queues[payer], 0, nil), Fleets: []string{f.Name}, Want: f.Rental.MinWorkers}
		need.Work = Standing()
		for _, wanted := range []bool{true, false} {
			for _, r := range b.Open {
				_, inUse := d.fleetOf(r)
				if need.Want > 0 && inUse && r.Fleet.Name == f.Name && r.Closing == nil && r.Wanted() == wanted && (wanted || b.fund(r, need, false, now)) {
					need.Want--
				}
			}
		}
		if need.Want > 0 {
			missing = append(missing, need)
		}
	}
	return missing
}

// lead is how long a machine takes to begin on work that is new to it.
func (r *Rental) lead(w Work) time.Duration {
	if r.Reached {
		return w.Transfer()
	}
	return r.Startup + w.Transfer()
}

// horizon is how far ahead a need wants money reserved on a machine, and whether time limits say so.
func (r *Rental) horizon(need Need, packed int) (_ time.Duration, bounded bool) {
	waves := ceil(need.Tasks, max(packed, min(need.Parallel, packed*MostWorkers(r.Fleet))))
	each, _ := need.timeOn(r.Kind.Card)
	ends := r.lead(need.Work) + need.Margin() + r.Fleet.Rental.IdleTime()
	switch {
	case need.Job == 0:
		return shortAhead + ends, true
	case need.Bound == 0:
		return max(openEnded, times(each, 2*waves)) + ends, false
	}
	worst := times(need.Bound, waves) + ends
	return worst + worst/4 + slack, true
}

// fund reserves for a need on a machine, and reports whether it may start tasks there.
// Tasks that are there already are given whatever is left; new ones only what is worth starting on.
func (b *Books) fund(r *Rental, need Need, tenant bool, now time.Time) bool {
	s := r.Sponsor(need.Job, need.Queue)
	packed := 1
	if need.Parallel > 1 {
		packed = max(1, fill(nodeOf(r.Fleet, r.Quote().Machine), need.Request, need.Parallel))
	}
	funds, traffic := b.Funds(need.Purse, r, min(need.Places, ceil(need.Parallel, packed)), now), unit.USD(0)
	if s == nil {
		s, traffic = &Sponsor{Job: need.Job, Queue: need.Queue, Whose: need.Whose}, need.traffic(r.Quote())
	}
	ahead, bounded := r.horizon(need, packed)
	wish, most, fair := now.Add(ahead).Truncate(time.Second), r.reach(funds.Free-traffic), r.reach(funds.Fair-traffic)
	if !bounded {
		wish = earlier(wish, later(fair, now.Add(r.lead(need.Work)+need.Margin()+shortAhead).Truncate(time.Second)))
	}
	until := s.Until
	switch target := earlier(wish, most); {
	case r.Closing != nil || len(r.Sponsors) > 0 && r.Settled.Before(now): // it may have ended itself long ago
	case most.Before(until.Add(-time.Second)): // a budget was lowered, or the price has risen
		until = earlier(until, later(later(most, fair), now.Add(need.Margin()).Truncate(time.Second)))
	case target.Sub(later(until, now)) >= max(time.Second, until.Sub(now)/8): // or it is not worth a call
		until = target
	}
	viable := until.Sub(now) > need.Margin()
	if !tenant && !s.Active && s.Held.IsZero() {
		viable = until.Sub(now) >= r.least(need.Work)
	}
	if !viable && !tenant || until.IsZero() {
		return false
	}
	if s.Held.IsZero() {
		r.Sponsors = append(r.Sponsors, s)
		r.charge(s, traffic, r.Settled)
	}
	r.let(need)
	r.Changed = r.Changed || !until.Equal(s.Until)
	s.Until, s.Held, s.Active, s.Margin, s.Limit = until, later(s.Held, until), true, max(s.Margin, need.Margin()), funds.Limit
	return viable
}

// least is the shortest time for which it is worth taking a machine on. Whoever orders one also answers for its idle time.
func (r *Rental) least(w Work) time.Duration {
	least := r.lead(w) + leastWork + w.Margin()
	if len(r.Sponsors) == 0 {
		least += r.Fleet.Rental.IdleTime()
	}
	return least
}

// Least is the money without which a drafted rental is not ordered for some work.
func (r *Rental) Least(w Work) unit.USD {
	return r.worst(r.Ordered.Add(r.least(w)+2*time.Second)) + w.traffic(r.Quote()) + 1
}

// Order reserves for a drafted rental and enters it, if the need can afford that. It must be on disk before it is sent.
func (b *Books) Order(r *Rental, need Need) bool {
	if !b.fund(r, need, false, r.Ordered) {
		return false
	}
	r.Deadline, b.Open = r.Goal(), append(b.Open, r)
	return true
}

// windDown shortens what sponsors hold who have no more use for the machine. The last pay for its idle time.
func (r *Rental) windDown(d Demand, now time.Time) {
	busy := slices.ContainsFunc(r.Sponsors, func(s *Sponsor) bool { return s.Active && s.Until.After(now) }) || r.Occupied
	if busy != r.IdleSince.IsZero() {
		if r.IdleSince, r.Changed = (time.Time{}), true; !busy {
			r.IdleSince = now
		}
	}
	end := now
	if !busy {
		end = r.IdleSince.Add(d.idleOf(r) + idleSlack)
	}
	for _, s := range r.Sponsors {
		if end := end.Truncate(time.Second); !s.Active && s.Until.After(end) {
			s.Until, r.Changed = end, true
		}
	}
	r.release(now)
}

func (d Demand) idleOf(r *Rental) time.Duration {
	if f, inUse := d.fleetOf(r); inUse {
		return f.Rental.IdleTime()
	}
	return 0
}

// Useless says why a machine is of no use to the job that it was rented for and that is still short of one, or returns "".
func (d Demand) Useless(r *Rental, short []Need, now time.Time) string {
	f, inUse := d.fleetOf(r)
	first := r.Sponsors[0]
	at := slices.IndexFunc(short, func(n Need) bool { return n.Job == first.Job && slices.Contains(n.Fleets, f.Name) })
	if r.Used || r.Wanted() || !inUse || at < 0 || first.Job == 0 || first.Until.Sub(now) <= short[at].Margin() {
		return ""
	}
	for _, most := range []*unit.USD{short[at].Rent.MaxPrice, f.Rental.MaxPrice} {
		if most != nil && r.Hourly > *most {
			return fmt.Sprintf("it is billed at %s an hour, and the most is %s", r.Hourly, most)
		}
	}
	if room := d.Answering[r.Name]; room != nil && !room.Fits(short[at].Request) {
		return fmt.Sprintf("it was sold as %s, but %s", r.Kind, place.Why([]*place.Node{room}, short[at].Request))
	}
	return "it cannot run the task that it was rented for"
}

// Unwanted says why a machine that has no tasks should be released now, or returns "".
func (d Demand) Unwanted(r *Rental, now time.Time) string {
	switch _, inUse := d.fleetOf(r); {
	case r.IdleSince.IsZero():
		return ""
	case !inUse:
		return "it was drained, or its fleet has left the farm"
	case now.Sub(r.IdleSince) >= d.idleOf(r):
		return fmt.Sprintf("it had nothing to do for %s", unit.Duration(d.idleOf(r)))
	case r.Goal().Sub(now) < saveTime:
		return "too little money was left for anything more to run on it"
	}
	return ""
}

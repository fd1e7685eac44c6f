package report

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/core/unit"
)

// mostPoints bounds a series.
const mostPoints = 120

// Records are what a report is made of.
type Records struct {
	Uses   []ledger.Use
	Spends []rent.Spend
	Name   func(ledger.Owner) string
}

// entry is a use or a spend, taken to be even from its start to its end. Times are Unix nanoseconds.
type entry struct {
	group
	name     string
	from, to int64
	tally
}

// group is what an entry is known by. With no job it has no owner.
type group struct {
	owned        bool
	owner        ledger.Owner
	queue, fleet string
	job          job.ID
}

type tally struct {
	gpu, cpu, measured, idle float64
	wholeCard                bool
	cost                     unit.USD
}

func (t *tally) add(more tally) {
	t.gpu, t.cpu, t.measured, t.idle = t.gpu+more.gpu, t.cpu+more.cpu, t.measured+more.measured, t.idle+more.idle
	t.wholeCard, t.cost = t.wholeCard || more.wholeCard, t.cost+more.cost
}

// before is the part of it that came before a time.
func (e *entry) before(at int64) float64 {
	switch {
	case at <= e.from:
		return 0
	case at >= e.to:
		return 1
	}
	return float64(at-e.from) / float64(e.to-e.from)
}

// within is its part in a window. Money is rounded at the edges, so that windows add up exactly.
func (e *entry) within(from, to int64) tally {
	start, end := e.before(from), e.before(to)
	part, cost := end-start, float64(e.cost)
	return tally{e.gpu * part, e.cpu * part, e.measured * part, e.idle * part, e.wholeCard, unit.USD(math.Round(cost*end) - math.Round(cost*start))}
}

// Build makes a report as of now.
func Build(q Query, records Records, now time.Time) Report {
	r := Report{Since: q.Since, Until: now, By: append([]Key{}, q.By...), Rows: []Row{}}
	since, until := int64(math.MinInt64), int64(math.MaxInt64) // a rental's last moment may be the present
	if !q.Since.IsZero() {
		since = q.Since.UnixNano()
	}
	if !q.Until.IsZero() && q.Until.Before(now) {
		r.Until, until = q.Until, q.Until.UnixNano()
	}
	entries := records.entries(q, since, until)
	if r.Since.IsZero() {
		first := r.Until.UnixNano()
		for i := range entries {
			first = min(first, entries[i].from)
		}
		r.Since = time.Unix(0, first)
	}
	r.Step, r.Series = series(entries, r.Since, r.Until, until)
	for i := range entries {
		entries[i].tally = entries[i].within(since, until)
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.job, b.job) })
	rows := func(by ...Key) []Row { return rowsOf(sumsOf(entries, by), records.Name) }
	if all := rows(); len(all) > 0 {
		r.Total = all[0].Figures
	}
	if r.People, r.Queues, r.Fleets = rows(Person), rows(Queue), rows(Fleet); len(q.By) > 0 {
		r.Rows = rows(q.By...)
	}
	if q.Limit > 0 && len(r.Rows) > q.Limit {
		r.Rows, r.More = r.Rows[:q.Limit], len(r.Rows)-q.Limit
	}
	return r
}

// entries returns those that a query asks for and that touch a window, whole.
func (r Records) entries(q Query, since, until int64) []entry {
	entries, asked := make([]entry, 0, len(r.Uses)+len(r.Spends)), map[ledger.Owner]bool{}
	isUser := func(g group) bool {
		if _, known := asked[g.owner]; !known {
			asked[g.owner] = q.User == strconv.Itoa(int(g.owner)) || q.User == r.Name(g.owner)
		}
		return g.owned && asked[g.owner]
	}
	take := func(e entry) {
		if e.before(until) > e.before(since) && (q.Queue == "" || e.queue == q.Queue) && (q.Fleet == "" || e.fleet == q.Fleet) && (q.User == "" || isUser(e.group)) {
			entries = append(entries, e)
		}
	}
	for i := range r.Uses {
		u := &r.Uses[i]
		hours := u.To.Sub(u.From).Hours()
		t := tally{u.Cards * hours, float64(u.CPUs) / float64(unit.CPU) * hours, u.Cards * u.Measured.Hours(), u.Cards * u.Idle.Hours(), u.WholeCard, 0}
		take(entry{group{true, u.Owner, u.Queue, u.Fleet, u.Job}, u.Name, u.From.UnixNano(), u.To.UnixNano(), t})
	}
	for _, s := range r.Spends {
		take(entry{group{s.Job != 0, s.Owner, s.Queue, s.Fleet, s.Job}, s.JobName, s.From.UnixNano(), s.To.UnixNano(), tally{cost: s.USD}})
	}
	return entries
}

// sum is a group's entries, added up.
type sum struct {
	group
	tally
	name string
	jobs int
	last job.ID
}

// keeping leaves out what is not grouped by. A job keeps its owner.
func (g group) keeping(by []Key) (kept group) {
	for _, key := range by {
		switch key {
		case Queue:
			kept.queue = g.queue
		case Fleet:
			kept.fleet = g.fleet
		case Job:
			kept.job = g.job
		case Person:
		}
		if g.owned && (key == Person || key == Job) {
			kept.owned, kept.owner = true, g.owner
		}
	}
	return kept
}

// sumsOf adds up entries that are in the order of their jobs.
func sumsOf(entries []entry, by []Key) (sums []sum) {
	byJob := slices.Contains(by, Job)
	if byJob {
		sums = make([]sum, 0, len(entries))
	}
	places := map[group]int{}
	for i := range entries {
		e := &entries[i]
		if byJob && i > 0 && e.job != entries[i-1].job {
			clear(places)
		}
		g := e.keeping(by)
		at, known := places[g]
		if !known {
			at = len(sums)
			places[g], sums = at, append(sums, sum{group: g})
		}
		s := &sums[at]
		if s.add(e.tally); e.job != s.last {
			s.jobs, s.last = s.jobs+1, e.job
		}
		if byJob {
			s.name = cmp.Or(s.name, e.name)
		}
	}
	return sums
}

// rowsOf puts the largest first.
func rowsOf(sums []sum, name func(ledger.Owner) string) []Row {
	order := make([]*sum, len(sums))
	for i := range sums {
		order[i] = &sums[i]
	}
	slices.SortFunc(order, func(a, b *sum) int {
		if heavier := cmp.Or(cmp.Compare(b.cost, a.cost), cmp.Compare(b.gpu, a.gpu), cmp.Compare(b.cpu, a.cpu), cmp.Compare(a.job, b.job)); heavier != 0 {
			return heavier
		}
		return cmp.Or(cmp.Compare(a.owner, b.owner), cmp.Compare(a.queue, b.queue), cmp.Compare(a.fleet, b.fleet))
	})
	rows := make([]Row, len(order))
	for i, s := range order {
		rows[i] = Row{Queue: s.queue, Fleet: s.fleet, Name: s.name, Figures: s.figures(s.jobs)}
		if s.owned {
			rows[i].Person = name(s.owner)
		}
		if s.job != 0 {
			rows[i].Job = s.job.String()
		}
	}
	return rows
}

func (t *tally) figures(jobs int) Figures {
	f := Figures{GPUHours: t.gpu, CPUHours: t.cpu, MeasuredGPUHours: t.measured, Cost: t.cost, Jobs: jobs}
	if t.measured > 0 {
		f.IdleShare, f.IdleIsWholeCard = new(min(1, t.idle/t.measured)), t.wholeCard
	}
	return f
}

// series shares entries out among steps. The last takes all that is before an edge.
func series(entries []entry, since, until time.Time, edge int64) (unit.Duration, []Point) {
	const day = 24 * time.Hour
	window := max(1, until.Sub(since))
	step := (window / mostPoints).Truncate(day) + day
	for _, round := range []time.Duration{12 * time.Hour, 6 * time.Hour, 3 * time.Hour, time.Hour, 30 * time.Minute, 15 * time.Minute, 5 * time.Minute, time.Minute} {
		if window <= mostPoints*round {
			step = round
		}
	}
	points := make([]Point, (window+step-1)/step)
	for i := range points {
		points[i].At = since.Add(time.Duration(i) * step)
	}
	start, last := since.UnixNano(), int64(len(points)-1)
	for i := range entries {
		e := &entries[i]
		for at := min(last, max(0, e.from-start)/int64(step)); at <= last; at++ {
			from, to := start+at*int64(step), start+(at+1)*int64(step)
			if at == last {
				to = edge
			}
			t := e.within(from, to)
			if points[at].GPUHours, points[at].Cost = points[at].GPUHours+t.gpu, points[at].Cost+t.cost; to > e.to {
				break
			}
		}
	}
	return unit.Duration(step), points
}

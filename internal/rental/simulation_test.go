package rental

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/core/report"
	"github.com/croft/croft/internal/core/schedule"
	"github.com/croft/croft/internal/core/unit"
)

var (
	runs      = flag.Uint64("runs", 1000, "the number of simulated runs")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first simulated run")
)

// promise is something that must hold in every run.
type promise string

const (
	leaked      promise = "no machine is leaked"
	twice       promise = "none is rented twice"
	overspent   promise = "no budget is exceeded"
	overCap     promise = "nobody spends beyond their cap"
	lost        promise = "no finished result is lost"
	misreported promise = "the report has every dollar once"
	touched     promise = "no one else's machine is touched"
	stuck       promise = "every job ends, or waits for money"
)

func (w *world) checkOrder(o rent.Order) {
	if w.ordered[o.Name] {
		w.breach(twice, "%s was ordered again", o.Name)
	}
	w.ordered[o.Name] = true
	w.checkReserved(o.Name, o.Deadline)
}

func (w *world) checkReserved(name string, deadline time.Time) {
	if at := w.find(name); at < 0 {
		w.breach(leaked, "there is no record of %s", name)
	} else if held := w.records[at].read().Held(); deadline.After(held) {
		w.breach(overspent, "%s is given until %s, and money is reserved until %s", name, deadline, held)
	}
}

// checkCount finds an order that was repeated under another name, since a fleet then outgrows its max_workers.
func (w *world) checkCount(fleet string) {
	machines := len(slices.DeleteFunc(w.ours(), func(b *box) bool { return b.fleet != fleet }))
	for _, f := range w.farm.Fleets {
		if f.Name == fleet && machines > f.MaxWorkers {
			w.breach(twice, "fleet %s has %d machines", fleet, machines)
		}
	}
}

// checkBills holds the providers' bills against the books, and those against the budgets.
func (w *world) checkBills() {
	type period struct {
		queue string
		from  time.Time
	}
	byJob, byPeriod, overran := map[job.ID]unit.USD{}, map[period]unit.USD{}, false
	for _, r := range w.stored() {
		if b := w.box(r.Name); b != nil && !b.alive() {
			overran = overran || b.cloud.terms.Unattended != "" && b.ended.Sub(b.deadline) > rent.Teardown/2
			if b.bill() > r.Cost() && !overran {
				w.breach(overspent, "%s was billed %d, and the books have %d", r.Name, b.bill(), r.Cost())
			}
		}
		for _, c := range r.Charges {
			queue := w.farm.Queues[slices.IndexFunc(w.farm.Queues, func(q farm.Queue) bool { return q.Name == c.Queue })]
			if byJob[c.Job] += c.USD; queue.Budget != nil {
				from, _ := rent.Bounds(queue.Budget.Per, c.Day)
				byPeriod[period{c.Queue, from}] += c.USD
			}
		}
	}
	// That is what allow_unattended accepts.
	if overran {
		w.befalls("a machine that cannot end itself, and outlives its deadline", 1)
		return
	}
	for _, c := range w.jobs {
		if own := c.work.Rent.Budget; own != nil && byJob[c.id] > *own || own == nil && w.farm.Queues[c.queue].Budget == nil && byJob[c.id] > 0 {
			w.breach(overspent, "job %s spent %d of %v", c.id, byJob[c.id], own)
		}
	}
	w.checkCaps()
	for p, spent := range byPeriod {
		for _, q := range w.farm.Queues {
			if q.Name == p.queue && spent > q.Budget.USD {
				w.breach(overspent, "queue %s spent %d of %s", q.Name, spent, q.Budget)
			}
		}
	}
}

// checkCaps holds what each job's owner was charged against their cap.
func (w *world) checkCaps() {
	type period struct {
		rent.Payer
		from time.Time
	}
	spent := map[period]unit.USD{}
	for _, r := range w.stored() {
		for _, c := range r.Charges {
			if c.Job == 0 {
				continue
			}
			who := rent.Payer{Queue: c.Queue, Owner: w.jobs[c.Job-1].owner}
			if most := capOf(w.farm.Queue(c.Queue), who.Owner); most != nil {
				from, _ := rent.Bounds(most.Per, c.Day)
				spent[period{who, from}] += c.USD
			}
		}
	}
	for p, usd := range spent {
		if most := capOf(w.farm.Queue(p.Queue), p.Owner); usd > most.USD {
			w.breach(overCap, "user %d spent %d of %s in queue %s", p.Owner, usd, most, p.Queue)
		} else if usd > most.USD/2 {
			w.seen["a person who spends most of their cap"]++
		}
	}
}

// checkReport holds the report against what each job and queue is said to have spent.
func (w *world) checkReport() {
	made := report.Build(report.Query{By: []report.Key{report.Job}}, report.Records{Spends: w.loop.Spends(), Name: func(o ledger.Owner) string { return fmt.Sprint(o) }}, w.now)
	total := unit.USD(0)
	for _, q := range w.farm.Queues {
		total += w.loop.books.OfQueue(q.Name, farm.Total, w.now).Spent
	}
	for _, c := range w.jobs {
		at := slices.IndexFunc(made.Rows, func(r report.Row) bool { return r.Job == c.id.String() && r.Person == fmt.Sprint(c.owner) })
		if cost := w.loop.Cost(c.id); at < 0 && cost > 0 || at >= 0 && made.Rows[at].Cost != cost || made.Total.Cost != total {
			w.breach(misreported, "job %s cost %d and all %d, and the report has %+v", c.id, cost, total, made.Rows)
		}
	}
}

func pick[T any](w *world, from ...T) T { return from[w.rand.IntN(len(from))] }

// populate draws a farm and its jobs. Budgets are mostly near what the jobs would cost.
func (w *world) populate() {
	dollars := func(least, most float64) unit.USD { return unit.USD((least + (most-least)*w.rand.Float64()) * 1e6) }
	for i := range w.farm.Queues {
		if w.rand.IntN(4) > 0 {
			w.farm.Queues[i].Budget = &farm.Budget{USD: dollars(1, pick(w, 3., 6, 50)), Per: pick(w, farm.Day, farm.Month, farm.Total)}
		}
		if w.rand.IntN(2) == 0 {
			w.farm.Queues[i].PerPerson.Budget = &farm.Budget{USD: dollars(1, 4), Per: pick(w, farm.Day, farm.Month, farm.Total)}
		}
	}
	for _, name := range []string{"x", "y"}[:1+w.rand.IntN(2)] {
		c := w.addFleet(name, pick(w, 1, 1, 2, 3), pick(w, 0, 20*time.Second, time.Minute), offer(1, dollars(4, 8), false), offer(2, dollars(8, 14), false), offer(1, dollars(2, 5), true))
		if c.terms.Step = pick(w, time.Second, time.Minute); w.rand.IntN(6) == 0 {
			c.terms.Unattended = "it cannot"
		}
		if w.rand.IntN(8) == 0 {
			w.farm.Fleets[len(w.farm.Fleets)-1].Rental.MinWorkers = 1
		}
		for _, name := range []string{"croft-9876543210-other", "croft-" + mark, "mine"}[:w.rand.IntN(4)] {
			c.add(name, unit.Dollar)
		}
		if w.befalls("a stray", 0.1) {
			c.add(prefix+"stray-"+name, unit.Dollar)
		}
	}
	for range 1 + w.rand.IntN(3) {
		c := w.submit(pick(w, 1, 1, 2, 4), w.between(time.Second, pick(w, 20*time.Second, 5*time.Minute)), pick(w, nil, new(dollars(0.5, 2)), new(dollars(1, 20))))
		c.queue, c.priority, c.from, c.pause = w.rand.IntN(2), w.rand.IntN(2), w.now.Add(w.between(0, 8*time.Minute)), pick(w, 0, w.between(0, 12*time.Second))
		c.owner = pick[ledger.Owner](w, 0, 0, 1)
		if c.work.Rent.Spot = w.rand.IntN(2) == 0; w.rand.IntN(2) == 0 {
			c.work.Bound, c.work.Request.Time = 2*c.each, unit.Duration(2*c.each)
		}
	}
}

// meddle is the world's and the user's doing.
func (w *world) meddle() {
	f := &w.farm.Fleets[w.rand.IntN(len(w.farm.Fleets))]
	if c := w.clouds[f.Name]; w.befalls("a change of price", w.faults) {
		c.offers[w.rand.IntN(len(c.offers))].Hourly = unit.USD(2+w.rand.IntN(14)) * unit.Dollar
	}
	used := slices.ContainsFunc(w.boxes, func(b *box) bool { return b.fleet == w.farm.Fleets[0].Name })
	if len(w.farm.Fleets) > 1 && used && w.befalls("a fleet that leaves the farm", w.faults/20) {
		w.farm.Fleets = slices.Clone(w.farm.Fleets[1:])
	}
}

func (w *world) settled() bool {
	return w.loop != nil && !slices.ContainsFunc(w.jobs, func(c *chore) bool {
		return !c.over() && (len(c.tasks) > 0 || w.view.Waits[c.id].Kind != schedule.Budget)
	})
}

// simulate is a stormy spell, and then a calm in which all must come to rest.
func simulate(seed uint64, s sabotage) *world {
	w := newWorld(seed)
	w.populate()
	w.sabotage, w.faults, w.crashes, w.outage = s, pick(w, 0.02, 0.1, 0.2), pick(w, 0.002, 0.01, 0.03), pick(w, time.Minute, 10*time.Minute, 30*time.Hour)
	for i := 0; i < 300 && (!w.settled() || len(w.ours()) > 0 && i < 100); i++ {
		w.meddle()
		w.step()
	}
	w.faults, w.crashes = 0, 0
	for _, f := range w.farm.Fleets {
		f.Rental.MinWorkers = 0
	}
	w.step()
	if !w.until(3*time.Hour, w.settled) {
		w.breach(stuck, "%+v", w.view)
	}
	for _, c := range w.jobs {
		c.pending = 0
	}
	if !w.until(time.Hour, func() bool { return len(w.ours())+len(w.loop.books.Open)+len(w.calls) == 0 }) {
		w.breach(leaked, "%d machines are left, and the books have %d", len(w.ours()), len(w.loop.books.Open))
	}
	w.checkBills()
	w.checkReport()
	return w
}

// everything must have happened in the simulated runs, or they show less than they claim.
var everything = []string{
	"a crash before a turn", "a crash before a record", "a crash after a record", "a crash before a call", "a crash after a call", "a crash after an answer",
	"a suspended computer", "a full disk", "a throttled call", "a lost request", "a failed page", "no stock", "a change of price", "a bill above the quote",
	"a lost reply to an order", "a lost reply to a destruction", "a lost reply to a deadline", "a deadline that does not arrive",
	"a destruction that is accepted and not done", "a machine that is slow to be listed", "a machine that never answers", "an interruption", "a breakdown",
	"a stray", "a machine that ends itself with its work done", "a fleet that leaves the farm", "a task that starts again elsewhere", "a task that is stopped by its budget", "a task that succeeds",
	"a person who spends most of their cap",
}

func TestSimulatedRunsKeepEveryPromise(t *testing.T) {
	const workers = 2
	var running sync.WaitGroup
	var mu sync.Mutex
	seen := map[string]int{}
	for worker := range uint64(workers) {
		running.Go(func() {
			for seed := *firstSeed + worker; seed < *firstSeed+*runs; seed += workers {
				w := simulate(seed, sabotage{})
				for p, how := range w.breaches {
					t.Errorf("seed %d breaks %q at %s", seed, p, how)
				}
				mu.Lock()
				for event, count := range w.seen {
					seen[event] += count
				}
				seen["an order"] += len(w.ordered)
				mu.Unlock()
			}
		})
	}
	running.Wait()
	for _, event := range slices.Sorted(maps.Keys(seen)) {
		t.Logf("%6d × %s", seen[event], event)
	}
	for _, event := range everything {
		if seen[event] == 0 && *runs >= 100 {
			t.Errorf("no run had %s", event)
		}
	}
}

func TestTheSimulationNoticesABrokenLoop(t *testing.T) {
	without := func(drop func(*rent.Rental) bool) func([]*rent.Rental) []*rent.Rental {
		return func(rentals []*rent.Rental) []*rent.Rental { return slices.DeleteFunc(rentals, drop) }
	}
	for p, s := range map[promise]sabotage{
		leaked: {turn: func(l *Loop) { // it ignores strays
			for _, a := range l.accounts {
				a.strays = nil
			}
		}},
		twice:     {load: without(func(r *rent.Rental) bool { return r.ID == "" })},        // it forgets unanswered orders
		overspent: {load: without(func(r *rent.Rental) bool { return !r.Ended.IsZero() })}, // it forgets what it has spent
		touched:   {turn: func(l *Loop) { l.prefix = "croft-" }},
		lost: {demand: func(d *rent.Demand) { // it overlooks the tasks that are running
			for _, need := range d.Needs {
				clear(need.On)
			}
		}},
		overCap: {demand: func(d *rent.Demand) {
			for i := range d.Needs {
				d.Needs[i].Personal = nil
			}
		}},
		misreported: {turn: func(l *Loop) { clear(l.published.spends) }},
		stuck:       {turn: func(l *Loop) { clear(l.shop.quotes) }},
	} {
		seed := uint64(1)
		for simulate(seed, s).breaches[p] == "" {
			if seed++; seed > 1000 {
				t.Fatalf("no run breaks %q", p)
			}
		}
		t.Logf("seed %d breaks %q", seed, p)
	}
}

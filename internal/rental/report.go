package rental

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/core/schedule"
	"github.com/croft/croft/internal/core/unit"
)

// Report is what is rented, as of the last turn.
type Report struct {
	Machines []Machine
	// Queues has the spending of those that have a budget, or have spent.
	Queues map[string]Spending
	// People has those who have spent, or have money reserved.
	People   map[rent.Payer]Periods
	Warnings []string
}

// Machine is a rental that has not ended.
type Machine struct {
	Name  string `json:"name"`
	Fleet string `json:"fleet"`
	// State is ordered, booting, running, idle or ending, and Note says more.
	State string `json:"state"`
	Note  string `json:"note,omitempty"`
	// Kind describes its cards and region.
	Kind    string    `json:"kind"`
	Hourly  unit.USD  `json:"usd_per_hour"`
	Cost    unit.USD  `json:"cost_usd"`
	Ordered time.Time `json:"ordered_at"`
	// Deadline is when it ends itself unless that is put off, and Unattended says that it may fail to.
	Deadline   time.Time `json:"deadline"`
	Unattended bool      `json:"unattended,omitempty"`
	// Jobs are those that pay for it.
	Jobs []string `json:"jobs"`
	// Budgets are those jobs' own, where they have one.
	Budgets []JobBudget `json:"budgets,omitempty"`
}

// JobBudget is how a job's own budget stands, over all its machines.
type JobBudget struct {
	Job    string   `json:"job"`
	Budget unit.USD `json:"budget_usd"`
	Spent  unit.USD `json:"spent_usd"`
	Left   unit.USD `json:"left_usd"`
	Hourly unit.USD `json:"usd_per_hour"`
}

// Spending is a queue's or a person's, in its budget's period, or with no budget in all.
type Spending struct {
	Budget   *farm.Budget `json:"budget"`
	Spent    unit.USD     `json:"spent_usd"`
	Reserved unit.USD     `json:"reserved_usd"`
	// Left is the budget less what is spent.
	Left   *unit.USD `json:"left_usd"`
	Hourly unit.USD  `json:"usd_per_hour"`
}

// published is what other goroutines may read.
type published struct {
	report  Report
	workers map[string]rent.Worker
	// live names, oldest first, the machines that have a login and have not gone.
	live  []string
	costs map[job.ID]unit.USD
	// spends are by rental.
	spends map[string][]rent.Spend
}

func newPublished() published {
	return published{workers: map[string]rent.Worker{}, costs: map[job.ID]unit.USD{}, spends: map[string][]rent.Spend{}}
}

// publishRental lets others see one rental as it is now.
func (l *Loop) publishRental(r *rent.Rental) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := &l.published
	p.workers[r.Name], p.spends[r.Name] = r.Worker(), r.Spends()
	if live, at := r.Login != "" && r.Ended.IsZero(), slices.Index(p.live, r.Name); live && at < 0 {
		p.live = append(p.live, r.Name)
	} else if !live && at >= 0 {
		p.live = slices.Delete(p.live, at, at+1)
	}
	for _, c := range r.Charges {
		p.costs[c.Job] = l.books.OfJob(c.Job).Spent
	}
	for _, s := range r.Sponsors {
		p.costs[s.Job] = l.books.OfJob(s.Job).Spent
	}
}

func (l *Loop) publish() {
	report := Report{Queues: map[string]Spending{}, People: l.people(), Warnings: l.warnings()}
	for _, r := range l.books.Open {
		l.publishRental(r)
		report.Machines = append(report.Machines, l.describe(r))
	}
	for _, q := range l.demand.Farm.Queues {
		per := farm.Total
		if q.Budget != nil {
			per = q.Budget.Per
		}
		a := l.books.OfQueue(q.Name, per, l.at)
		s := Spending{Budget: q.Budget, Spent: a.Spent, Reserved: a.Reserved, Hourly: a.Hourly}
		if q.Budget != nil {
			s.Left = new(max(0, q.Budget.USD-a.Spent))
		}
		if rent.PurseOf(l.demand.Farm, q, 0, nil).Places > 0 && q.Budget != nil || a != (rent.Account{}) {
			report.Queues[q.Name] = s
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.published.report = report
}

func (l *Loop) describe(r *rent.Rental) Machine {
	w := l.watchOf(r)
	m := Machine{
		Name: r.Name, Fleet: r.Fleet.Name, State: "running", Note: w.trouble, Kind: r.Kind.String(), Hourly: r.Hourly, Cost: r.Cost(),
		Ordered: r.Ordered, Deadline: r.Deadline, Unattended: r.Unattended, Jobs: []string{},
	}
	switch {
	case r.Closing != nil && w.astray():
		m.State, m.Note = "ending", "the fleet's present key cannot destroy it"
	case r.Closing != nil:
		if m.State, m.Note = "ending", r.Closing.Why; w.account.doomed[r.ID] != nil && w.account.doomed[r.ID].err != nil {
			m.Note += "; destroying it failed, and croft keeps trying: " + w.account.doomed[r.ID].err.Error()
		}
	case r.ID == "":
		m.State, m.Note = "ordered", w.note
	case !r.Reached:
		if m.State, m.Note = "booting", w.note; r.Login != "" {
			m.Note = "waiting for it to answer"
		}
		if w.admission.err != nil {
			m.Note += "; giving it croft's SSH key failed: " + w.admission.err.Error()
		}
	case !r.Wanted():
		m.State = "idle"
	}
	for _, s := range r.Sponsors {
		if s.Job != 0 {
			m.Jobs = append(m.Jobs, s.Job.String())
		}
		if at := slices.IndexFunc(l.demand.Needs, func(n rent.Need) bool { return n.Job == s.Job && n.Own != nil }); at >= 0 {
			own, a := *l.demand.Needs[at].Own, l.books.OfJob(s.Job)
			m.Budgets = append(m.Budgets, JobBudget{s.Job.String(), own, a.Spent, max(0, own-a.Spent), a.Hourly})
		}
	}
	return m
}

func (l *Loop) warnings() (warnings []string) {
	if l.failure != nil {
		warnings = append(warnings, "nothing is rented or renewed while changes cannot be recorded: "+l.failure.Error())
	}
	for _, a := range l.accounts {
		say := func(text string) { warnings = append(warnings, fmt.Sprintf("fleet %s: %s", a.fleet.Name, text)) }
		if l.at.Before(a.stop.until) {
			say("it rents nothing: " + a.stop.String())
		}
		// The key of an account that is only swept may have been withdrawn on purpose.
		inUse := a.used.Equal(l.at) || slices.ContainsFunc(l.books.Open, func(r *rent.Rental) bool { return l.watchOf(r).account == a })
		if inUse && a.lists.err != nil && (a.lists.failures > patientFailures || lasting(a.lists.err) != nil) {
			say("its machines cannot be listed, so none can be confirmed gone: " + a.lists.err.Error())
		}
		for _, name := range slices.Sorted(maps.Values(a.strays)) {
			say(name + " is a stray of this farm, and is being destroyed")
		}
	}
	for _, r := range l.books.Open {
		if l.watchOf(r).astray() {
			warnings = append(warnings, fmt.Sprintf("fleet %s: %s was rented under another key, and may still be billing where this one cannot see it; "+
				"put that key back, or end the machine on the provider's site and give it up with `croft farm drain %[1]s`", r.Fleet.Name, r.Name))
		}
	}
	if wait := l.view.Waits[0]; wait.Kind != "" && wait.Kind != schedule.Booting {
		warnings = append(warnings, "a fleet has fewer than its min_workers: "+wait.Message)
	}
	return warnings
}

// viewOf says who may use each machine. Nobody may start on one whose reservation is not on disk, or not yet known to it.
func (l *Loop) viewOf(waits map[job.ID]rent.Wait) rent.View {
	view := rent.View{Seats: map[string]rent.Seats{}, Waits: waits}
	for _, r := range l.books.Open {
		seats, was := rent.Seats{Fleet: r.Fleet.Name, Reachable: r.Login != "" && r.Closing == nil, Reached: r.Reached}, l.view.Seats[r.Name].Open
		for _, s := range r.Sponsors {
			switch {
			case !s.Active || s.Job == 0 || r.Closing != nil:
			case s.Spent(l.at):
				if !r.Settled.Before(l.at) { // or else it may have gone, with its tasks
					seats.Spent = append(seats.Spent, rent.Spent{Job: s.Job, Why: "it was stopped, since " + s.Limit})
				}
			case s.Yielding:
				seats.Yielding = append(seats.Yielding, s.Job)
			case slices.Contains(was, s.Job) && r.Deadline.Sub(l.at) > s.Margin, !r.Changed && (!r.Deadline.Before(s.Until) || !r.Reached):
				seats.Open = append(seats.Open, s.Job)
			}
			if _, said := waits[s.Job]; s.Active && s.Job != 0 && r.Closing == nil && !s.Yielding && (!r.Reached || !said && !slices.Contains(seats.Open, s.Job)) {
				waits[s.Job] = l.awaited(r)
			}
		}
		view.Seats[r.Name] = seats
	}
	return view
}

// awaited is the wait for a machine that a job pays for.
func (l *Loop) awaited(r *rent.Rental) rent.Wait {
	m := l.describe(r)
	text := m.Name + " is being made ready"
	if !r.Reached {
		text = fmt.Sprintf("fleet %s has rented %s at %s an hour, with %s reserved; such a machine usually starts in %s",
			m.Fleet, m.Kind, m.Hourly, r.Worst(), unit.Duration(r.Startup))
	}
	if m.Note != "" {
		text += " (" + m.Note + ")"
	}
	return rent.Wait{Kind: schedule.Booting, Message: text}
}

// Report returns what is rented. It does not block.
func (l *Loop) Report() Report {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.published.report
}

// Cost returns what a job has spent. It does not block.
func (l *Loop) Cost(id job.ID) unit.USD {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.published.costs[id]
}

// Workers implements Roster.
func (l *Loop) Workers(fleet string) (workers []rent.Worker) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range l.published.live {
		if w := l.published.workers[name]; w.Fleet == fleet {
			workers = append(workers, w)
		}
	}
	return workers
}

// Worker implements Roster.
func (l *Loop) Worker(name string) (rent.Worker, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	w, known := l.published.workers[name]
	return w, known
}

// Count lists a fleet's account, which tests its key, and returns how many machines of this farm it has.
func (l *Loop) Count(ctx context.Context, f farm.Fleet) (int, error) {
	p, err := l.provider(f)
	if err != nil {
		return 0, err
	}
	machines, err := p.List(ctx, l.prefix)
	return len(machines), err
}

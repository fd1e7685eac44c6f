package rent

import (
	"fmt"
	"slices"
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/unit"
)

// Books are the rentals that have not ended, and what all the others cost.
type Books struct {
	// Open are oldest first.
	Open    []*Rental
	byJob   map[job.ID]unit.USD
	byQueue map[string]days
	byPayer map[Payer]days
}

// days are what was spent on each, by its start in Unix seconds.
type days map[int64]unit.USD

func (d days) with(c Charge) days {
	if d == nil {
		d = days{}
	}
	d[c.Day.Unix()] += c.USD
	return d
}

func (d days) since(first time.Time) (spent unit.USD) {
	for day, usd := range d {
		if day >= first.Unix() {
			spent += usd
		}
	}
	return spent
}

// NewBooks enters rentals, given oldest first.
func NewBooks(rentals []*Rental) *Books {
	b := &Books{byJob: map[job.ID]unit.USD{}, byQueue: map[string]days{}, byPayer: map[Payer]days{}}
	for _, r := range rentals {
		if r.Ended.IsZero() {
			b.Open = append(b.Open, r)
		} else {
			b.enter(r)
		}
	}
	return b
}

func (b *Books) enter(r *Rental) {
	for _, c := range r.Charges {
		b.byJob[c.Job], b.byQueue[c.Queue] = b.byJob[c.Job]+c.USD, b.byQueue[c.Queue].with(c)
		if who := (Payer{c.Queue, c.Owner}); c.Job != 0 {
			b.byPayer[who] = b.byPayer[who].with(c)
		}
	}
}

// Settle charges every open rental's time up to now. It comes before any other change at that time.
func (b *Books) Settle(now time.Time) {
	for _, r := range b.Open {
		r.settle(now)
	}
}

// End closes the account of a rental whose machine has gone, in whole billing steps.
// lastSign is when it was last alive by its own account, and zero if that is not known.
func (b *Books) End(r *Rental, lastSign, now time.Time) {
	if r.settle(now); !lastSign.IsZero() {
		r.Settled = earlier(r.Settled, later(lastSign, r.Seen).Add(Teardown))
	}
	total := r.costOf(r.rate(), inSteps(r.Settled.Sub(r.Ordered), r.Step))
	r.meter(total, r.Settled)
	r.refund(total)
	b.enter(r)
	r.Ended, r.Changed = now, true
	b.Open = slices.DeleteFunc(b.Open, func(other *Rental) bool { return other == r })
}

// Void closes the account of an order that never made a machine.
func (b *Books) Void(r *Rental, now time.Time) {
	r.Charges, r.Metered, r.Ended, r.Changed = nil, 0, now, true
	b.Open = slices.DeleteFunc(b.Open, func(other *Rental) bool { return other == r })
}

// Account is where a job or a queue stands.
type Account struct {
	Spent unit.USD
	// Reserved is the most that its machines could yet cost it, and Hourly its part of what they cost now.
	Reserved, Hourly unit.USD
	Machines         int
}

// OfJob returns a job's account.
func (b *Books) OfJob(id job.ID) Account { return b.ofJob(id, nil) }

func (b *Books) ofJob(id job.ID, except *Rental) Account {
	return b.account(b.byJob[id], except, func(c Charge) bool { return c.Job == id }, func(s *Sponsor) bool { return s.Job == id })
}

// OfQueue returns a queue's account for the period that now is in.
func (b *Books) OfQueue(queue string, per farm.Period, now time.Time) Account {
	return b.ofQueue(queue, per, now, nil)
}

func (b *Books) ofQueue(queue string, per farm.Period, now time.Time, except *Rental) Account {
	since, _ := Bounds(per, now)
	return b.account(b.byQueue[queue].since(since), except, func(c Charge) bool { return c.Queue == queue && !c.Day.Before(since) }, func(s *Sponsor) bool { return s.Queue == queue })
}

// account adds the open rentals to what the ended ones cost. What is reserved on one of them may be left out.
func (b *Books) account(spent unit.USD, except *Rental, charged func(Charge) bool, sponsors func(*Sponsor) bool) Account {
	a := Account{Spent: spent}
	for _, r := range b.Open {
		for _, c := range r.Charges {
			if charged(c) {
				a.Spent += c.USD
			}
		}
		var held time.Time
		for _, s := range r.Sponsors {
			if sponsors(s) {
				held, a.Hourly = later(held, s.Held), a.Hourly+r.Hourly/unit.USD(len(r.Sponsors))
			}
		}
		if !held.IsZero() && r != except {
			a.Reserved, a.Machines = a.Reserved+r.worst(held), a.Machines+1
		}
	}
	return a
}

// Bounds returns when the period that now is in began and ends. Both are zero for a total.
func Bounds(per farm.Period, now time.Time) (from, to time.Time) {
	switch from = price.Day(now); per {
	case farm.Day:
		return from, from.AddDate(0, 0, 1)
	case farm.Month:
		from = from.AddDate(0, 0, 1-from.Day())
		return from, from.AddDate(0, 1, 0)
	case farm.Total:
	}
	return time.Time{}, time.Time{}
}

// Purse is the budgets that bound some work. With neither its own nor a shared one, nothing can be spent.
type Purse struct {
	// Job is zero for a queue's min_workers.
	Job   job.ID
	Queue string
	Whose
	// Personal caps what its owner, called Person, spends in the queue.
	Personal *farm.Budget
	Person   string
	// Own is the job's and Shared the queue's.
	Own    *unit.USD
	Shared *farm.Budget
	// Places is the number of machines that the queue may have at once.
	Places int
}

// Funds is what a purse can put into one machine.
type Funds struct {
	// Free is all that is neither spent nor reserved elsewhere, and Fair leaves as much for each other machine.
	Free, Fair unit.USD
	// Limit says which budget bounds Free, and how it stands.
	Limit string
	// Personal says that it is the owner's cap.
	Personal bool
}

// Funds returns what a purse can put into a rental, which may be nil. A job's own budget is for some number of machines.
func (b *Books) Funds(p Purse, r *Rental, machines int, now time.Time) Funds {
	if p.Own == nil && p.Shared == nil {
		return Funds{Limit: "there is no budget"}
	}
	f := Funds{Free: mostUSD, Fair: mostUSD}
	bound := func(budget unit.USD, a Account, places int, name func() string) {
		f.Fair = min(f.Fair, (budget-a.Spent)/unit.USD(max(places, a.Machines+1)))
		if free := budget - a.Spent - a.Reserved; free < f.Free {
			f.Free, f.Limit = free, fmt.Sprintf("%s has %s left", name(), max(0, budget-a.Spent))
			if a.Reserved > 0 {
				f.Limit += fmt.Sprintf(", and %s is reserved for %s", a.Reserved, unit.Count(a.Machines, "other machine"))
			}
		}
	}
	if p.Own != nil {
		bound(*p.Own, b.ofJob(p.Job, r), machines, func() string { return "its budget of " + p.Own.String() })
	}
	if p.Shared != nil {
		bound(p.Shared.USD, b.ofQueue(p.Queue, p.Shared.Per, now, r), p.Places, func() string { return fmt.Sprintf("queue %s's budget of %s", p.Queue, p.Shared) })
	}
	if others := f.Free; p.Personal != nil {
		bound(p.Personal.USD, b.ofPerson(Payer{p.Queue, p.Owner}, p.Personal.Per, now, r), p.Places, func() string {
			return fmt.Sprintf("%s's cap of %s in queue %s", p.Person, p.Personal, p.Queue)
		})
		f.Personal = f.Free < others
	}
	return f
}

package rental

import (
	"maps"
	"slices"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/rent"
)

// Periods is someone's account for the present day, month, and all time.
type Periods map[farm.Period]rent.Account

func (l *Loop) people() map[rent.Payer]Periods {
	people := map[rent.Payer]Periods{}
	for who := range l.books.Payers() {
		people[who] = Periods{}
		for _, per := range []farm.Period{farm.Day, farm.Month, farm.Total} {
			people[who][per] = l.books.OfPerson(who, per, l.at)
		}
	}
	return people
}

// Of returns someone's spending under their cap, or with no cap in all. It is nil if they have neither.
func (r Report) Of(who rent.Payer, budget *farm.Budget) *Spending {
	if budget != nil {
		a := r.People[who][budget.Per]
		return &Spending{Budget: budget, Spent: a.Spent, Reserved: a.Reserved, Left: new(max(0, budget.USD-a.Spent)), Hourly: a.Hourly}
	}
	if a, spent := r.People[who][farm.Total]; spent {
		return &Spending{Spent: a.Spent, Reserved: a.Reserved, Hourly: a.Hourly}
	}
	return nil
}

// Spends returns every charge there has been, as of the last turn. It does not block.
func (l *Loop) Spends() []rent.Spend {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Concat(slices.Collect(maps.Values(l.published.spends))...)
}

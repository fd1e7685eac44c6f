package rental

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/core/schedule"
	"github.com/croft/croft/internal/core/unit"
)

const (
	// orderTime bounds the sending of an order.
	orderTime = 90 * time.Second
	// patientFailures is how many failures of one provider a choice waits through before it is made without it.
	patientFailures = 2
	// quickSoldOut is how many offers in a row are tried with no pause. RunPod answers a broken rule as it does a lack of stock.
	quickSoldOut = 10
)

// order is a rental that is to be sent.
type order struct {
	rental *rent.Rental
	quote  rent.Quote
	query  price.Query
}

// rentFor orders machines for needs, best first, and says why each job that gets none waits.
func (l *Loop) rentFor(short []rent.Need) map[job.ID]rent.Wait {
	l.shop.prune(l.demand, l.at)
	waits, claimed := map[job.ID]rent.Wait{}, map[string]bool{}
	for _, need := range short {
		wait := l.rentOne(need, claimed)
		if _, said := waits[need.Job]; !said && wait.Kind != "" {
			waits[need.Job] = wait
		}
	}
	return waits
}

// bazaar is what one need can choose from.
type bazaar struct {
	markets []rent.Market
	// pending says that a quote or an order is awaited, and obstacle why the fleets that are not in markets are not.
	pending  bool
	obstacle rent.Wait
}

func (b *bazaar) note(kind schedule.Kind, f farm.Fleet, why string) {
	if b.obstacle.Kind == "" {
		b.obstacle.Kind = kind
	}
	b.obstacle.Message = strings.TrimPrefix(fmt.Sprintf("%s; fleet %s: %s", b.obstacle.Message, f.Name, why), "; ")
}

// rentOne orders at most one machine. A need that is about to order claims its fleets, so that none behind it takes its place.
func (l *Loop) rentOne(need rent.Need, claimed map[string]bool) rent.Wait {
	has := 0
	for _, r := range l.books.Open {
		if s := r.Sponsor(need.Job, need.Queue); s != nil && s.Active && r.Closing == nil {
			has++
		}
	}
	if struck := l.shop.strikes[need.Job]; struck.count >= mostStrikes {
		return rent.Wait{Kind: schedule.Provider, Cause: job.Setup, Message: fmt.Sprintf("%d machines in a row could not be started: %s", struck.count, struck.last)}
	}
	key := verdictKey{need.Job, need.Request.String()}
	if v, ok := l.shop.verdicts[key]; ok {
		return v.Wait
	}
	b := l.browse(need, has, claimed)
	wait := rent.Wait{Kind: schedule.Booting, Message: "choosing a machine to rent"}
	if !b.pending {
		wait = l.choose(need, has, b)
	}
	if wait.Kind != schedule.Booting && wait.Cause == "" && need.Job != 0 && len(b.markets) > 0 {
		l.shop.verdicts[key] = verdict{wait, l.at}
	}
	for _, name := range need.Fleets {
		claimed[name] = claimed[name] || wait.Kind == schedule.Booting
	}
	return wait
}

// browse gathers the quotes of a need's fleets, and asks for those that are missing.
func (l *Loop) browse(need rent.Need, has int, claimed map[string]bool) (b bazaar) {
	for _, name := range need.Fleets {
		f, inUse := l.demand.Fleet(name, "")
		if !inUse {
			continue
		}
		room, _ := l.room(f, need)
		if room <= 0 {
			b.note(schedule.Resources, f, fmt.Sprintf("it has its max_workers of %d", rent.MostWorkers(f)))
			continue
		}
		a := l.accountOf(f)
		terms, err := l.Terms(f)
		known, isKnown := l.shop.quotes[keyOfQuotes(f, need.Work)]
		switch paused := l.at.Before(a.purchases.until); {
		case err != nil:
			b.note(schedule.Provider, f, err.Error())
		case l.at.Before(a.stop.until):
			b.note(schedule.Provider, f, a.stop.String())
		case a.purchases.failures > patientFailures && a.purchases.err != nil:
			if b.note(schedule.Provider, f, a.purchases.err.Error()+"; croft keeps trying"); !paused {
				l.ask(f, need.Work)
			}
		case paused || claimed[name] || a.ordering || slices.ContainsFunc(l.orders, func(o order) bool { return l.accountOf(o.rental.Fleet) == a }):
			b.pending = true
		case !isKnown:
			b.pending = true
			l.ask(f, need.Work)
		default:
			b.markets = append(b.markets, l.sift(rent.Market{Fleet: f, Terms: terms, Room: room + has}, known.quotes, need, &b))
		}
	}
	return b
}

// sift gives a market the quotes that are worth trying.
func (l *Loop) sift(m rent.Market, quotes []rent.Quote, need rent.Need, b *bazaar) rent.Market {
	why := "nothing in stock has " + need.Request.String() + " within the job's and the fleet's limits"
	for _, q := range quotes {
		if !need.Accepts(m.Fleet, q.Offer) {
			continue
		}
		if against := l.shop.against(m.Fleet.Name, q, need.Owner); against != "" {
			why = against
		} else {
			m.Quotes = append(m.Quotes, q)
		}
	}
	if len(m.Quotes) == 0 {
		b.note(schedule.Stock, m.Fleet, why+"; croft keeps looking")
	}
	return m
}

// room counts the further machines that a fleet could have for a need. If it is full, spare is
// one that no job wants, or that is going already, whose place must be free first.
func (l *Loop) room(f farm.Fleet, need rent.Need) (room int, spare *rent.Rental) {
	room = rent.MostWorkers(f)
	for _, r := range l.books.Open {
		if r.Fleet.Name != f.Name {
			continue
		}
		if room--; r.Closing != nil || spare == nil && need.Job != 0 && !r.Wanted() && l.watchOf(r).useless == "" {
			spare = r
		}
	}
	if room > 0 || spare == nil {
		return room, nil
	}
	return 1, spare
}

// choose takes the best option that a need can afford.
func (l *Loop) choose(need rent.Need, has int, b bazaar) rent.Wait {
	work, spent, funds := need.Work, l.books.OfJob(need.Job).Spent, l.books.Funds(need.Purse, nil, 1, l.at)
	if need.Own != nil {
		work.Rent.Budget = new(*need.Own - spent)
	}
	var cheapest *rent.Rental
	for _, o := range rent.Options(work, b.markets, l.at) {
		m := b.markets[slices.IndexFunc(b.markets, func(m rent.Market) bool { return m.Fleet.Name == o.Fleet })]
		query := queryOf(m.Fleet, work, o.Quote)
		r := rent.NewRental(l.prefix+strings.ToLower(rand.Text()[:8]), m, o.Quote, query, need.Image, l.at)
		_, spare := l.room(m.Fleet, need)
		switch {
		case need.Job != 0 && has > 0 && o.Machines*o.Packed <= need.Parallel-need.Want:
			return rent.Wait{Kind: schedule.Resources, Message: "another machine would not repay its start-up"}
		case r.Least(work) > funds.Free && (spare == nil || r.Least(work) > l.books.Funds(need.Purse, spare, 1, l.at).Free):
			if cheapest == nil || r.Least(work) < cheapest.Least(work) {
				cheapest = r
			}
			continue
		case spare != nil:
			if !l.offered(spare) {
				spare.Close(job.Preempted, spare.Name+" was released, to make room for a machine of another kind or owner")
			}
			wait := fmt.Sprintf("fleet %s has its max_workers of %d, until %s has gone", o.Fleet, rent.MostWorkers(m.Fleet), spare.Name)
			if note := l.describe(spare).Note; note != "" {
				wait += " (" + note + ")"
			}
			return rent.Wait{Kind: schedule.Booting, Message: wait}
		case l.at.Sub(l.shop.quotes[keyOfQuotes(m.Fleet, work)].at) > fresh:
			l.ask(m.Fleet, work)
		case l.books.Order(r, need):
			r.Sent, r.Key, l.orders = l.at.Add(orderTime), l.accountOf(m.Fleet).quotedKey, append(l.orders, order{r, o.Quote, query})
		}
		return rent.Wait{Kind: schedule.Booting, Message: fmt.Sprintf("renting %s from fleet %s at %s an hour", r.Kind, o.Fleet, r.Hourly)}
	}
	if cheapest == nil {
		return b.obstacle
	}
	return l.unaffordable(need, cheapest, funds, l.books.OfJob(need.Job).Machines == 0 && b.obstacle.Kind == "" && need.Own != nil && *need.Own-spent < cheapest.Least(work))
}

// unaffordable says what a need lacks. That is for good if its own budget is too small, with all its accounts closed.
func (l *Loop) unaffordable(need rent.Need, cheapest *rent.Rental, funds rent.Funds, forGood bool) rent.Wait {
	wait := rent.Wait{Kind: schedule.Budget, Message: fmt.Sprintf("%s; the cheapest machine, %s at %s an hour, needs %s reserved for its start-up, idle time and ending",
		funds.Limit, cheapest.Kind, cheapest.Hourly, (cheapest.Least(need.Work)+cent-1)/cent*cent)}
	if forGood {
		wait.Cause, wait.Message = job.OverBudget, fmt.Sprintf("%s; `croft retry %s --budget USD` raises it", wait.Message, need.Job)
		return wait
	}
	budget, which := need.Shared, "the queue's budget"
	if funds.Personal {
		budget, which = need.Personal, "the cap"
	}
	if budget != nil && budget.Per != farm.Total {
		_, renewal := rent.Bounds(budget.Per, l.at)
		wait.Message += "; " + which + " starts again on " + renewal.Format(time.DateOnly) + " UTC"
	}
	return wait
}

const cent = unit.Dollar / 100

// send asks, once only, for a machine whose rental is on disk.
func (l *Loop) send(o order) {
	r, w := o.rental, l.watchOf(o.rental)
	a, fleet := w.account, r.Fleet
	request := rent.Order{Name: r.Name, Quote: o.quote, Query: o.query, Image: r.Image, Deadline: r.Deadline}
	w.ordering, a.ordering = true, true
	l.log.Info("ordering a machine", "name", r.Name, "fleet", fleet.Name, "kind", r.Kind, "hourly", r.Hourly, "deadline", r.Deadline)
	l.start(orderTime, func(ctx context.Context) func() {
		var machine rent.Machine
		p, err := l.provider(fleet)
		if err == nil {
			request.PublicKey, request.HostKey, err = l.access.Keys(request.Name)
		}
		if err != nil {
			err = &rent.Refusal{Trouble: rent.Invalid, Message: "preparing the order: " + err.Error()}
		} else {
			machine, err = p.Create(ctx, request)
		}
		return func() {
			w.ordering, a.ordering, a.stirred = false, false, l.at
			r.Sent, r.ID, r.Changed = l.at, machine.ID, true
			l.answered(o, w, err)
		}
	})
}

func (l *Loop) answered(o order, w *watch, err error) {
	r, trouble := o.rental, troubleOf(err)
	switch {
	case err == nil:
		w.account.purchases, w.account.soldOut = backoff{}, 0
		return
	case trouble == "": // only a list can say whether there is a machine
		l.log.Warn("an order had no clear answer, and will be looked up", "name", r.Name, "error", err)
		w.note = "its order had no clear answer, so it is being looked up: " + err.Error()
		l.shop.shun(r, o.quote, "the last order failed: "+err.Error(), l.at.Add(r.Settling+fresh))
		l.setback(w.account, err)
		return
	case trouble == rent.NoStock:
		l.shop.shun(r, o.quote, err.Error(), l.at.Add(shunSoldOut))
		if w.account.soldOut++; w.account.soldOut >= quickSoldOut {
			l.setback(w.account, err)
		}
	case trouble == rent.Invalid:
		l.shop.strike(r.Sponsors[0].Job, err.Error())
		l.shop.shun(r, o.quote, err.Error(), l.at.Add(fresh))
	default:
		l.setback(w.account, err)
	}
	l.log.Info("an order was refused", "name", r.Name, "error", err)
	r.Close(job.Preempted, err.Error())
	l.books.Void(r, l.at)
	l.refused = append(l.refused, r.Name)
	l.leave(r)
}

package rent

import (
	"slices"
	"time"

	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/unit"
)

// Headroom is the percentage above its quote that is reserved for a machine, until its provider says what it bills.
const Headroom = 10

// rate is the most that it is taken to cost an hour.
func (r *Rental) rate() unit.USD {
	if r.Priced {
		return r.Hourly
	}
	return r.Hourly + r.Hourly*Headroom/100
}

// Reprice takes note of what its provider bills. The first such price holds from the order, and later ones from now.
func (r *Rental) Reprice(hourly unit.USD) {
	if r.Priced && hourly == r.Hourly {
		return
	}
	if r.Priced {
		r.Earlier, r.EarlierTime = r.costOf(r.Hourly, r.Settled.Sub(r.Ordered)), r.Settled.Sub(r.Ordered)
	}
	r.Hourly, r.Priced, r.Changed = hourly, true, true
}

// costOf is what some time from its order costs, with the latest of that at a rate.
func (r *Rental) costOf(hourly unit.USD, d time.Duration) unit.USD {
	return r.Earlier + Bill(hourly, max(0, d-r.EarlierTime), 0)
}

// Cost is what it has cost so far.
func (r *Rental) Cost() (total unit.USD) {
	for _, c := range r.Charges {
		total += c.USD
	}
	return total
}

// worst is the most that remains to be charged, if it ends at a deadline.
func (r *Rental) worst(deadline time.Time) unit.USD {
	return max(0, r.costOf(r.rate(), later(deadline.Add(Teardown), r.Settled).Sub(r.Ordered)+r.Step)-r.Metered)
}

// Worst is the most that it can cost in all, unless its deadline is put off.
func (r *Rental) Worst() unit.USD { return r.Cost() + r.worst(r.Held()) }

// reach is the latest deadline, in whole seconds, whose worst is within some money.
func (r *Rental) reach(money unit.USD) time.Time {
	span := forever.Seconds()
	if r.rate() > 0 {
		span = min(span, float64(money+r.Metered-r.Earlier-1)/float64(r.rate())*time.Hour.Seconds())
	}
	return r.Ordered.Add(time.Duration(max(0, span)*float64(time.Second)) + r.EarlierTime - r.Step - Teardown).Truncate(time.Second)
}

// settle charges the time up to now. A machine that is not seen after its reservation is taken to have ended itself.
func (r *Rental) settle(now time.Time) {
	for end := earlier(now, later(r.Held(), r.Overdue).Add(Teardown)); r.Settled.Before(end); {
		until := earlier(end, price.Day(r.Settled).Add(24*time.Hour))
		for _, s := range r.Sponsors {
			if s.Held.After(r.Settled) {
				until = earlier(until, s.Held)
			}
		}
		r.meter(r.costOf(r.Hourly, until.Sub(r.Ordered)), until)
		r.Settled = until
	}
}

// meter raises the charges for time to their total at until. Those who hold the machine at Settled share the difference, or else the last to.
func (r *Rental) meter(total unit.USD, until time.Time) {
	last := r.Held()
	payers := slices.DeleteFunc(slices.Clone(r.Sponsors), func(s *Sponsor) bool { return !s.Held.After(r.Settled) && s.Held.Before(last) })
	for i, s := range payers {
		part := max(0, total-r.Metered) / unit.USD(len(payers)-i)
		r.charge(s, part, until)
		r.Metered += part
	}
}

// refund lowers the charges for time to a total: the latest day's first, and in proportion within a day.
func (r *Rental) refund(total unit.USD) {
	for end := len(r.Charges); end > 0 && r.Metered > total; {
		start := slices.IndexFunc(r.Charges, func(c Charge) bool { return c.Day.Equal(r.Charges[end-1].Day) })
		day, spent := r.Charges[start:end], unit.USD(0)
		for _, c := range day {
			spent += c.USD
		}
		part := min(1, float64(r.Metered-total)/float64(spent))
		for i := range day {
			back := unit.USD(part * float64(day[i].USD))
			day[i].USD, r.Metered = day[i].USD-back, r.Metered-back
		}
		if end = start; part < 1 {
			return
		}
	}
}

func (r *Rental) charge(s *Sponsor, usd unit.USD, until time.Time) {
	if usd == 0 {
		return
	}
	day := price.Day(r.Settled)
	at := slices.IndexFunc(r.Charges, func(c Charge) bool { return c.Job == s.Job && c.Queue == s.Queue && c.Day.Equal(day) })
	if at < 0 {
		at, r.Charges = len(r.Charges), append(r.Charges, Charge{Job: s.Job, Queue: s.Queue, Day: day, Whose: s.Whose, From: r.Settled})
	}
	r.Charges[at].USD, r.Charges[at].To = r.Charges[at].USD+usd, until
}

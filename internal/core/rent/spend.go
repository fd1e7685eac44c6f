package rent

import (
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/ledger"
)

// Payer is a person in a queue.
type Payer struct {
	Queue string
	Owner ledger.Owner
}

// OfPerson returns a person's account in a queue, for the period that now is in.
func (b *Books) OfPerson(who Payer, per farm.Period, now time.Time) Account {
	return b.ofPerson(who, per, now, nil)
}

func (b *Books) ofPerson(who Payer, per farm.Period, now time.Time, except *Rental) Account {
	since, _ := Bounds(per, now)
	return b.account(b.byPayer[who].since(since), except,
		func(c Charge) bool { return c.Job != 0 && Payer{c.Queue, c.Owner} == who && !c.Day.Before(since) },
		func(s *Sponsor) bool { return s.Job != 0 && Payer{s.Queue, s.Owner} == who })
}

// Payers returns everyone who has paid for a machine, or has money reserved.
func (b *Books) Payers() map[Payer]bool {
	payers := map[Payer]bool{}
	for who := range b.byPayer {
		payers[who] = true
	}
	for _, r := range b.Open {
		for _, c := range r.Charges {
			if c.Job != 0 {
				payers[Payer{c.Queue, c.Owner}] = true
			}
		}
		for _, s := range r.Sponsors {
			if s.Job != 0 {
				payers[Payer{s.Queue, s.Owner}] = true
			}
		}
	}
	return payers
}

// Spend is a charge with its fleet, and with a From and a To that lie within its day and its rental.
type Spend struct {
	Charge
	Fleet string
}

// Spends returns copies of a rental's charges.
func (r *Rental) Spends() []Spend {
	spends := make([]Spend, len(r.Charges))
	for i, c := range r.Charges {
		if c.From.IsZero() { // an older croft knew only the day
			c.From, c.To = later(c.Day, r.Ordered), c.Day.AddDate(0, 0, 1)
		}
		c.To = earlier(c.To, r.Settled)
		c.From = earlier(c.From, c.To)
		spends[i] = Spend{c, r.Fleet.Name}
	}
	return spends
}

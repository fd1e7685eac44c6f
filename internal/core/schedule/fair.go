package schedule

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/unit"
)

const (
	// lookAhead is the further time for which what someone holds counts as used, so that cards which come free together are shared out.
	lookAhead = 15 * time.Minute
	// A sweep gives way once it is a turn ahead of a colleague, or leastLead of its own use if that is less.
	// Two sweeps then swap every other turn, and not at every task. One that is dear to start again has a long turn.
	turn      = time.Minute
	longTurn  = 10 * time.Minute
	leastLead = 0.25
)

// Account is a person in a queue.
type Account struct {
	Owner ledger.Owner
	Queue string
}

// Person is whose work something is, and their terms in its queue.
type Person struct {
	Account
	// Pooled says that the queue has fair share off, so that its people rank as one.
	Pooled bool
	// MaxGPUs caps the cards that the account holds at once, unless it is nil.
	MaxGPUs *int
}

// Party is what fair share orders: a person, in all queues, or a queue that has it off.
type Party struct {
	Owner ledger.Owner
	Pool  string
}

// Party returns whom the work counts against.
func (p Person) Party() Party {
	if p.Pooled {
		return Party{Pool: p.Queue}
	}
	return Party{Owner: p.Owner}
}

// People is what fair share knows beyond the queue and the holders.
type People struct {
	// Used is each party's Recent use, with that of its allocations up to now.
	Used map[Party]float64
	// Name is called only for explanations.
	Name func(ledger.Owner) string
}

func (p People) name(party Party) string {
	switch {
	case party.Pool != "":
		return "queue " + party.Pool
	case p.Name == nil:
		return fmt.Sprint("user ", party.Owner)
	}
	return p.Name(party.Owner)
}

// Standing is how a party ranks, lowest first.
func Standing(used, heldWeight float64) float64 { return used + heldWeight*lookAhead.Hours() }

// Order ranks steps by their parties' standing, and then as Rank does. It is nil while all work has one owner.
type Order map[Party]*standing

type standing struct {
	used, weight, gpus float64
	// oldest is its first job to wait, which settles ties. A priority must not.
	oldest job.ID
}

func (s *standing) value() float64 { return Standing(s.used, s.weight) }

// Order ranks the parties that hold something or wait.
func (s Snapshot) Order() Order {
	var some *ledger.Owner
	several := false
	note := func(owner *ledger.Owner) { several, some = several || some != nil && *some != *owner, owner }
	for i := range s.Holders {
		note(&s.Holders[i].Owner)
	}
	for _, c := range s.Queue.classes {
		note(&c.first().Owner)
	}
	if !several {
		return nil
	}
	o := Order{}
	enter := func(party Party) *standing {
		if o[party] == nil {
			o[party] = &standing{used: s.People.Used[party]}
		}
		return o[party]
	}
	for _, c := range s.Queue.classes {
		first := c.first()
		if each := enter(first.Party()); each.oldest == 0 || first.Job < each.oldest {
			each.oldest = first.Job
		}
	}
	for _, h := range s.Holders {
		enter(h.Party())
		o.add(h)
	}
	return o
}

func (o Order) add(h Holder) {
	if s := o[h.Party()]; s != nil {
		s.weight, s.gpus = s.weight+h.Weight, s.gpus+h.GPUs
	}
}

// Parties is negative if a goes before b whatever their jobs' priorities, and zero if Rank decides.
func (o Order) Parties(a, b Party) int {
	if o == nil || a == b {
		return 0
	}
	first, second := o[a], o[b]
	return cmp.Or(cmp.Compare(first.value(), second.value()), cmp.Compare(first.oldest, second.oldest), cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Pool, b.Pool))
}

func (o Order) before(a, b *Waiter) bool {
	return cmp.Or(o.Parties(a.Party(), b.Party()), a.Compare(b.Rank)) < 0
}

// displaces reports whether a holder should give way to a waiter.
func (o Order) displaces(w *Waiter, h Holder) bool {
	if o == nil || w.Party() == h.Party() {
		return w.Before(h.Rank)
	}
	each := turn
	if h.Dear {
		each = longTurn
	}
	return o.leads(w.Party(), h.Party(), max(h.Weight, w.weight()), h.Weight*each.Hours())
}

// Overtakes reports whether a colleague's holder should give a waiter its whole machine, which is dear to replace.
func (o Order) Overtakes(w *Waiter, h Holder) bool {
	if o == nil || w.Party() == h.Party() {
		return w.Priority > h.Priority
	}
	h.Dear = true
	return o.displaces(w, h)
}

// leads reports whether a would be ahead of b, by up to some hours, once b had given up some weight. Any less, and the room would go back to b.
func (o Order) leads(a, b Party, weight, hours float64) bool {
	rest := Standing(o[b].used, max(0, o[b].weight-weight))
	return o[a].value() < rest-min(hours, leastLead*rest)
}

func (w *Waiter) weight() float64 {
	if r := w.Request.GPU; r.Shared() { // how much is not known until it is placed
		return 0
	}
	return Weight(float64(w.Request.GPU.Cards()), w.Request.LeastCPUs())
}

// fairness says how a waiter stands with the colleague who matters most to it, or returns "": the
// first that waits ahead of it for one of its fleets, or else the one there who has used most.
func (p *pass) fairness(w *Waiter) string {
	if p.order == nil {
		return ""
	}
	own := w.Party()
	rival := own
	for _, o := range p.blocked {
		shares := slices.ContainsFunc(o.waiter.Fleets, func(name string) bool { return slices.Contains(w.Fleets, name) })
		if shares && !o.capped && p.order.Parties(o.waiter.Party(), rival) < 0 {
			rival = o.waiter.Party()
		}
	}
	if rival == own {
		for _, h := range p.holders {
			if h.Party() != own && slices.Contains(w.Fleets, h.Fleet) && (rival == own || p.order.Parties(h.Party(), rival) > 0) {
				rival = h.Party()
			}
		}
	}
	if rival == own {
		return ""
	}
	if p.order.Parties(own, rival) > 0 {
		own, rival = rival, own
	}
	return fmt.Sprintf("; fair share puts %s before %s", p.describe(own), p.describe(rival))
}

func (p *pass) describe(party Party) string {
	s := p.order[party]
	text := fmt.Sprintf("%s (%s of recent GPU time", p.people.name(party), Hours(s.used))
	if s.gpus > 0 {
		text += ", holding " + GPUs(s.gpus)
	} else if s.weight > 0 {
		text += ", holding " + unit.CPUs(s.weight*float64(cpusPerCard*unit.CPU)+0.5).Phrase()
	}
	return text + ")"
}

// Hours gives use as people would say it, in steps that do not change from one moment to the next.
func Hours(hours float64) string {
	switch d := time.Duration(min(hours, 1) * float64(time.Hour)); {
	case hours >= 100:
		return unit.Thousands(int(hours+0.5)) + "h"
	case hours >= 1:
		return fmt.Sprintf("%.3gh", hours)
	case d >= time.Minute:
		return fmt.Sprintf("%dm", d/time.Minute)
	default:
		return fmt.Sprintf("%ds", d.Round(time.Second)/time.Second)
	}
}

// GPUs is as in "1 GPU" or "0.25 GPUs".
func GPUs(cards float64) string {
	if whole := int(cards + capSlack); cards-float64(whole) < capSlack {
		return unit.Count(whole, "GPU")
	}
	return fmt.Sprintf("%.2f GPUs", cards)
}

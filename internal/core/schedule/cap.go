package schedule

import (
	"fmt"
	"slices"

	"github.com/croft/croft/internal/core/place"
)

// capSlack keeps six sixths of a card, each rounded up, within one.
const capSlack = 1e-4

// allowance is how an account stands with its cap on cards.
type allowance struct {
	most, held float64
	holders    []Holder
	// kept is what keeper, its first blocked step, will need. Its later steps leave that alone, or small ones could starve a large one.
	kept   float64
	keeper *Waiter
}

func (p *pass) allowance(who Person) *allowance {
	if who.MaxGPUs == nil {
		return nil
	}
	if p.allowances[who.Account] == nil {
		if p.allowances == nil {
			p.allowances = map[Account]*allowance{}
		}
		p.allowances[who.Account] = &allowance{most: float64(*who.MaxGPUs)}
	}
	return p.allowances[who.Account]
}

// allows reports whether the account may have some more cards. Nil has no cap.
func (a *allowance) allows(cards float64) bool {
	return a == nil || cards == 0 || a.held+a.kept+cards <= a.most+capSlack
}

// add records an allocation, and reports whether it is within the cap, which may have been lowered.
func (a *allowance) add(h Holder) bool {
	if a == nil || h.GPUs == 0 {
		return true
	}
	a.held, a.holders = a.held+h.GPUs, append(a.holders, h)
	return a.held <= a.most+capSlack
}

// least returns the fewest cards that one of a waiter's tasks would count for, and whether any place is known that could hold it.
func (p *pass) least(w *Waiter) (cards float64, possible bool) {
	cards = float64(w.Request.GPU.Cards())
	for _, name := range w.Fleets {
		f := p.fleets[name]
		if f == nil {
			continue
		}
		possible = possible || f.slots > 0
		for _, m := range f.machines {
			if !m.suits(w) {
				continue
			}
			if placement, fits := place.Best([]*place.Node{m.empty}, w.Request); fits {
				if cards, possible = min(cards, placement.GPUs()), true; !w.Request.GPU.Shared() {
					return cards, true
				}
			}
		}
	}
	return cards, possible
}

// overCap reports whether a waiter's next task would pass its owner's cap wherever it went.
func (p *pass) overCap(w *Waiter) bool {
	a := p.allowance(w.Person)
	if a.allows(float64(w.Request.GPU.Cards())) {
		return false
	} else if !w.Request.GPU.Shared() {
		return true
	}
	cards, _ := p.least(w)
	return !a.allows(cards)
}

// keep sets room in its cap aside for an account's first blocked step, and has the account's lesser sweeps make that room.
func (p *pass) keep(w *Waiter) {
	a := p.allowance(w.Person)
	if a == nil || a.keeper != nil || w.Request.GPU.Cards() == 0 {
		return
	}
	cards, possible := p.least(w)
	if !possible || cards > a.most {
		return
	}
	var lesser []int64
	freed := 0.0
	for _, h := range a.holders {
		if w.Before(h.Rank) && p.canYield(h) {
			lesser, freed = append(lesser, h.ID), freed+h.GPUs
		}
	}
	if !a.allows(cards) && a.held-freed+cards <= a.most+capSlack {
		p.plan.Yield = append(p.plan.Yield, lesser...)
	}
	a.kept, a.keeper = cards, w
}

// capReason explains a wait for room under a cap.
func (p *pass) capReason(w, first *Waiter) Reason {
	a, name := p.allowance(w.Person), p.people.name(Party{Owner: w.Owner})
	reason, limit := Reason{Kind: Cap}, fmt.Sprintf("a cap of %s in queue %s", GPUs(a.most), w.Queue)
	if cards, _ := p.least(w); cards > a.most {
		reason.Message = fmt.Sprintf("needs %s, and %s has %s", w.Request.GPU, name, limit)
		return reason
	}
	reason.Message = fmt.Sprintf("needs %s, and %s holds %s of %s", w.Request.GPU, name, GPUs(a.held), limit)
	if a.keeper != nil && a.keeper != first && a.keeper.Before(w.Rank) && a.held < a.most {
		reason.Message += fmt.Sprintf(", and job %s is next for the rest", a.keeper.Job)
	}
	for _, h := range a.holders {
		reason.HeldBy = append(reason.HeldBy, h.Job)
	}
	slices.Sort(reason.HeldBy)
	reason.HeldBy = slices.Compact(reason.HeldBy)
	return reason
}

// Spare returns how many more cards an account may have, if it has a cap.
func (s Snapshot) Spare(who Person) (cards float64, capped bool) {
	if who.MaxGPUs == nil {
		return 0, false
	}
	cards = float64(*who.MaxGPUs) + capSlack
	for _, h := range s.Holders {
		if h.Account == who.Account {
			cards -= h.GPUs
		}
	}
	return cards, true
}

package price

import (
	"maps"
	"math/bits"
	"slices"

	"github.com/croft/croft/internal/core/gpu"
)

// Result is the answer to a query.
type Result struct {
	// Offers are cheapest first.
	Offers []Offer
	// Matched counts the offers that fit, which a limit may have cut Offers short of.
	Matched int
	// Unstated counts, by condition, the offers left out only because they give no figure for it.
	Unstated map[Condition]int
	// Miss says why nothing fits, and is nil if something does.
	Miss *Miss
}

// Search answers a query from offers that arrive one at a time, so that a table need not be held in memory.
type Search struct {
	query   Query
	limit   int
	found   []Offer
	matched int
	// dearest is the last offer that made the limit, once some have been cut.
	dearest *Offer

	// Offers come in runs of one machine, and machines share few cards and regions.
	listed, sized *Machine
	machineFails  failures
	cards         map[*gpu.Card]failures
	regions       map[string]bool
	providers     map[string]bool

	unstated [conditionCount]int
	misses   misses
}

// NewSearch starts a search that keeps the cheapest limit offers, or all of them for a limit of 0.
func NewSearch(q Query, limit int) *Search {
	q.GPU.Spec = q.GPU.Listed()
	return &Search{
		query: q, limit: limit, misses: newMisses(&q),
		cards: map[*gpu.Card]failures{}, regions: map[string]bool{}, providers: map[string]bool{},
	}
}

// Add considers one offer.
func (s *Search) Add(o Offer) {
	q := &s.query
	if o.Machine != s.listed {
		s.meet(o.Machine)
	}
	o = q.quote(o, s.sized)
	f := s.machineFails
	f.unless(s.allowsRegion(o.Region), ByRegion)
	f.unless(o.Spot == q.Spot, BySpot)
	f.unless(q.MaxPrice == nil || o.Priced && o.Hourly <= *q.MaxPrice, ByMaxPrice)
	f.unless(o.Priced || q.Unpriced, ByPriced)
	if f == 0 {
		s.keep(o)
		return
	}
	if f&(f-1) == 0 && f&unstated(&o) != 0 {
		s.unstated[bits.TrailingZeros16(uint16(f))]++
	}
	if s.matched == 0 {
		s.misses.add(q, &o, f)
	}
}

func (s *Search) meet(m *Machine) {
	if s.listed == nil || m.Provider != s.listed.Provider {
		s.providers[m.Provider] = true
	}
	cardFails, ok := s.cards[m.GPU]
	if !ok {
		cardFails = s.query.judgeCard(m.GPU)
		s.cards[m.GPU] = cardFails
	}
	s.listed, s.sized = m, s.query.size(m)
	s.machineFails = cardFails | s.query.judgeMachine(s.sized)
}

func (s *Search) allowsRegion(region string) bool {
	if len(s.query.Regions) == 0 {
		return true
	}
	allowed, ok := s.regions[region]
	if !ok {
		allowed = s.query.allowsRegion(region)
		s.regions[region] = allowed
	}
	return allowed
}

func (s *Search) keep(o Offer) {
	if s.matched++; s.dearest != nil && Compare(o, *s.dearest) >= 0 {
		return
	}
	if s.found = append(s.found, o); s.limit > 0 && len(s.found)/2 >= s.limit {
		s.cut()
		s.dearest = new(s.found[s.limit-1])
	}
}

func (s *Search) cut() {
	slices.SortFunc(s.found, Compare)
	if s.limit > 0 && len(s.found) > s.limit {
		s.found = s.found[:s.limit]
	}
}

// Result gives the answer for the offers added so far.
func (s *Search) Result() Result {
	s.cut()
	result := Result{Offers: s.found, Matched: s.matched, Unstated: map[Condition]int{}}
	for c, n := range s.unstated {
		if n > 0 {
			result.Unstated[Condition(c)] = n
		}
	}
	if s.matched == 0 {
		result.Miss = s.misses.explain(&s.query)
	}
	return result
}

// Providers returns the providers of the offers added so far, sorted.
func (s *Search) Providers() []string { return slices.Sorted(maps.Keys(s.providers)) }

// Cards returns the cards of the offers added so far, sorted by name.
func (s *Search) Cards() []gpu.Card {
	byName := map[string]gpu.Card{}
	for card := range s.cards {
		if held, ok := byName[card.Model]; !ok || card.Memory > held.Memory {
			byName[card.Model] = *card
		}
	}
	var cards []gpu.Card
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		cards = append(cards, byName[name])
	}
	return cards
}

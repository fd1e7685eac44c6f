package control

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/rent"
)

const (
	// freshEnough is the age up to which a reading counts as taken just before a start.
	freshEnough = time.Second
	// hungFor is how long a tool that has kept a reading waiting in vain is not waited for again.
	hungFor = 30 * time.Second
)

// fleet is a fleet and what is known of it.
type fleet struct {
	farm.Fleet
	backend backend.Backend
	survey  backend.Survey
	// surveyed is when the latest reading of the cards came in.
	surveyed time.Time
	// awaited is set once a step's needs have had to wait for the first reading.
	awaited bool
	// hung is set if that reading was slow and found nothing.
	hung bool
	// surveying is closed when the reading that began at surveyBegan is in, and nil if none is under way.
	surveying   chan struct{}
	surveyBegan time.Time
	// freed is when an allocation last left each card, and intruded when an outsider was last seen on it.
	freed, intruded map[cardRef]time.Time
	// undescribed is set until a survey has said what it has.
	undescribed bool
	// implicit marks one that is not in the farm, and is there for the jobs that ask for its backend.
	implicit bool
	shunned  map[string]shunning
	// witnesses is nil until a guest uses a fleet with logins. turn counts its surveys since, and
	// contested has the hosts on which they disagree. newlyWitnessed is set until the first of those.
	witnesses      map[ledger.Owner]*witness
	turn           int
	contested      map[string]bool
	newlyWitnessed bool
	// terms are a rental fleet's provider's, and unaccepted why it may rent nothing under them.
	terms      rent.Terms
	unaccepted error
}

// cardRef identifies a card in a fleet. Pretend ones have the same UUID on every worker.
type cardRef struct{ worker, uuid string }

func (c *Controller) newFleets(config farm.Farm) (fleets []*fleet, err error) {
	fleets = make([]*fleet, len(config.Fleets))
	for i := 0; i < len(fleets) && err == nil; i++ {
		fleets[i], err = c.newFleet(config.Fleets[i])
	}
	return fleets, err
}

func (c *Controller) newFleet(settings farm.Fleet) (*fleet, error) {
	b := c.backends[settings.Backend]
	if b == nil {
		known := slices.Sorted(maps.Keys(c.backends))
		return nil, refuse.Errorf("fleet %q: this version of croft has no backend %q%s", settings.Name, settings.Backend, refuse.Hint(settings.Backend, known))
	}
	f := &fleet{
		Fleet: settings, backend: b, survey: backend.Survey{Remote: true}, undescribed: true,
		freed: map[cardRef]time.Time{}, intruded: map[cardRef]time.Time{}, shunned: map[string]shunning{},
	}
	if f.rents() {
		f.terms, f.unaccepted = c.renter.Terms(settings)
	}
	return f, nil
}

func (s *state) fleet(name string) *fleet {
	for _, f := range s.fleets {
		if f.Name == name {
			return f
		}
	}
	return nil
}

// fleetOf returns the fleet whose capacity an allocation uses. If its own has
// left the farm, that is any which has its machine, as after a renaming.
func (s *state) fleetOf(h *held) *fleet {
	if f := s.fleet(h.Fleet); f != nil {
		return f
	}
	for _, f := range s.fleets {
		if f.Backend == h.Backend && slices.ContainsFunc(f.survey.Workers, func(w backend.Worker) bool { return w.Name == h.Placement.Node }) {
			return f
		}
	}
	return nil
}

// isOn reports whether an allocation uses a worker of a fleet.
func (s *state) isOn(h *held, f *fleet, worker string) bool {
	return h.Placement.Node == worker && s.fleetOf(h) == f
}

func (f *fleet) cardsKnown() bool { return f.survey.Fixed || f.engine() || !f.surveyed.IsZero() }

// freshFor reports whether the placement's cards have been looked at lately
// enough to start on. A tool that has just hung is not waited for again.
func (f *fleet) freshFor(p place.Placement, now time.Time) bool {
	if f.survey.Fixed || len(p.Cards) == 0 || f.hung && now.Sub(f.surveyed) < hungFor {
		return true
	}
	return now.Sub(f.surveyed) < freshEnough && !slices.ContainsFunc(p.Cards, func(h place.Hold) bool { return f.outdated(cardRef{p.Node, h.UUID}) })
}

// outdated reports whether a card's reading may still show an allocation that has ended.
func (f *fleet) outdated(card cardRef) bool { return f.survey.CardsRead.Before(f.freed[card]) }

// slicing says how a card is cut, if it is, and whether croft may cut it anew. A real
// card is never put in or out of MIG mode, and AMD's partitions show as cards of their own.
func (f *fleet) slicing(worker backend.Worker, card gpu.Card) (_ *gpu.Geometry, reshape bool) {
	switch geometry := f.Sliced(card); {
	case card.MIG && f.Sharing == farm.ShareMIG && len(f.Profiles) == 0:
		return cmp.Or(geometry, &gpu.Geometry{Slicing: gpu.MIG}), f.Reshape && !worker.CannotReshape
	case card.Pretend || len(f.Profiles) > 0 && !card.MIG:
		return geometry, true
	}
	return nil, false
}

// nodes describes a fleet's workers for placement.
func (s *state) nodes(f *fleet) []*place.Node {
	var nodes []*place.Node
	for _, worker := range f.survey.Workers {
		node := &place.Node{Name: worker.Name, CPUs: worker.CPUs, Memory: worker.Memory, Shares: f.Sharing == farm.ShareMemory, Links: worker.Links}
		for _, card := range worker.Cards {
			use := s.occupancy(f, worker.Name, card)
			c := place.Card{Card: card.Card, Unavailable: use.Unavailable, Excess: use.excess, Busy: use.busySlices()}
			c.Sliced, c.Reshape = f.slicing(worker, card.Card)
			node.Cards = append(node.Cards, c)
		}
		nodes = append(nodes, node)
	}
	return nodes
}

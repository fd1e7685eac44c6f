package place

import (
	"cmp"
	"slices"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
)

// A gathering is the search for exchanges between two shared cards that bring their
// free room together on one. Holes too small for anything then become one that is not.
type gathering struct {
	bins []*bin
	at   map[[2]int]*bin
	// known is how many of the packer's workloads the bins have been told of.
	known int
	// found are the exchanges yet to be tried, best first.
	found []exchange
	// restUntil is how many workloads must be placed before a search that found nothing is repeated.
	restUntil int
	scratch   [2][]bundle
}

// A bin is a card with shares on it.
type bin struct {
	view    *view
	card    int
	tenants []tenant
	version int
}

type tenant struct {
	index int
	ask   *ask
}

// An exchange moves the tenants in give from one bin to another, and those in take back. Both are sets of bits.
type exchange struct {
	from, to   *bin
	give, take uint
	versions   int
	// gain is the rise in the sum of squares of free room, for each tenant moved.
	gain float64
}

const (
	// pairsPerBin sets how many pairs of bins one search looks at.
	pairsPerBin = 24
	// maxMovable is how many of a bin's tenants a search considers.
	maxMovable = 8
	// keepGain is how much worse than a search's best an exchange may be, before a new search is the better use of a move.
	keepGain = 0.6
	// commonReach is the share of cards that a request must be able to use, for room made anywhere to be likely to serve it.
	commonReach = 0.5
)

// gather makes exchanges until r fits, or none is left that gains anything.
func (p *Packer) gather(r job.Request) (Placement, bool) {
	g, a := &p.gathering, p.cluster.shape(r).ask
	if a.cards != 1 || p.cluster.scorer.reach(a) < commonReach || len(p.placed) < g.restUntil ||
		!slices.ContainsFunc(p.nodes, func(n *Node) bool { return n.Fits(r) }) {
		return Placement{}, false
	}
	p.updateBins()
	for p.moves < p.budget {
		if len(g.found) == 0 {
			if g.found = p.search(); len(g.found) == 0 {
				g.restUntil = len(p.placed) + 1 + len(p.placed)/500
				break
			}
		}
		e := g.found[0]
		if g.found = g.found[1:]; e.versions != e.from.version+e.to.version || !p.feasible(&e) {
			continue
		}
		p.apply(&e)
		if at, ok := p.cluster.Place(r, nil); ok {
			return at, true
		}
	}
	return Placement{}, false
}

func (p *Packer) updateBins() {
	g := &p.gathering
	if g.at == nil {
		g.at = map[[2]int]*bin{}
	}
	for ; g.known < len(p.placed); g.known++ {
		w := &p.placed[g.known]
		holds := w.Placement.Cards
		if len(holds) != 1 || holds[0].Share == 0 || holds[0].Slice != nil {
			continue
		}
		v := &p.cluster.scorer.views[p.cluster.ranks[w.Placement.Node]]
		key := [2]int{v.rank, slices.IndexFunc(v.node.Cards, func(c Card) bool { return c.UUID == holds[0].UUID })}
		b := g.at[key]
		if b == nil {
			b = &bin{view: v, card: key[1]}
			g.at[key], g.bins = b, append(g.bins, b)
		}
		b.tenants = append(b.tenants, tenant{g.known, p.cluster.shape(w.Request).ask})
		b.version++
	}
}

// search looks at random pairs of bins, and returns the best exchanges that it saw.
func (p *Packer) search() []exchange {
	var bins, roomy []*bin
	for _, b := range p.gathering.bins {
		if len(b.tenants) > 0 {
			if bins = append(bins, b); b.state().free > 0 {
				roomy = append(roomy, b)
			}
		}
	}
	var found []exchange
	var best float64
	for range pairsPerBin * len(roomy) {
		e := exchange{from: bins[p.random.IntN(len(bins))], to: roomy[p.random.IntN(len(roomy))], gain: keepGain * best}
		if e.from != e.to && p.improve(&e) {
			found, best = append(found, e), max(best, e.gain)
		}
	}
	found = slices.DeleteFunc(found, func(e exchange) bool { return e.gain < keepGain*best })
	slices.SortStableFunc(found, func(a, b exchange) int { return cmp.Compare(b.gain, a.gain) })
	return found
}

func (b *bin) state() *cardView { return &b.view.cards[b.card] }

// A bundle is up to two of a bin's tenants, and the thousandths that they take there and would take on another.
type bundle struct {
	set         uint
	count       int
	here, there float64
}

// bundles appends those that could go to other, the empty one first.
func (b *bin) bundles(list []bundle, other *bin) []bundle {
	list = append(list, bundle{})
	here, there := b.state().kind, other.state().kind
	for i, t := range b.tenants[:min(len(b.tenants), maxMovable)] {
		if t.ask.terms[there].share == 0 {
			continue
		}
		for _, with := range list {
			if with.count < 2 {
				list = append(list, bundle{with.set | 1<<i, with.count + 1, with.here + t.ask.terms[here].part, with.there + t.ask.terms[there].part})
			}
		}
	}
	return list
}

// improve fills in the best exchange between e's bins, and reports whether that gains more than e did.
func (p *Packer) improve(e *exchange) bool {
	const noise = 1e-3 // a gain below it is a rounding error, and taking it could go round in circles
	gives, takes := e.from.bundles(p.gathering.scratch[0][:0], e.to), e.to.bundles(p.gathering.scratch[1][:0], e.from)
	p.gathering.scratch[0], p.gathering.scratch[1] = gives, takes
	from, to, improved := e.from.state().free, e.to.state().free, false
	for _, give := range gives[1:] {
		for _, take := range takes {
			freed, filled, count := from+give.here-take.there, to-give.there+take.here, give.count+take.count
			if freed < 0 || filled < -noise || count > p.budget-p.moves {
				continue
			}
			gain := (freed*freed + filled*filled - from*from - to*to) / float64(count)
			if gain <= max(e.gain, noise) {
				continue
			}
			if trial := (exchange{e.from, e.to, give.set, take.set, e.from.version + e.to.version, gain}); p.feasible(&trial) {
				*e, improved = trial, true
			}
		}
	}
	return improved
}

// feasible reports whether the budget, both cards and both nodes allow an exchange.
func (p *Packer) feasible(e *exchange) bool {
	var cpus unit.CPUs
	var memory unit.Bytes
	from, to := e.from.state(), e.to.state()
	fromRoom, toRoom, count := from.bytes, to.bytes, 0
	add := func(b *bin, set uint, sign int64) {
		for i, t := range b.tenants {
			if set>>i&1 == 1 {
				cpus, memory, count = cpus+unit.CPUs(sign)*t.ask.cpus, memory+unit.Bytes(sign)*t.ask.memory, count+1
				fromRoom += unit.Bytes(sign) * t.ask.terms[from.kind].share
				toRoom -= unit.Bytes(sign) * t.ask.terms[to.kind].share
			}
		}
	}
	add(e.from, e.give, 1)
	add(e.to, e.take, -1)
	source, target := e.from.view, e.to.view
	return count <= p.budget-p.moves && fromRoom >= 0 && toRoom >= 0 &&
		(source == target || cpus <= target.cpus && -cpus <= source.cpus && memory <= target.memory && -memory <= source.memory)
}

func (p *Packer) apply(e *exchange) {
	given, taken := p.evict(e.from, e.give), p.evict(e.to, e.take)
	p.house(e.to, given)
	p.house(e.from, taken)
}

func (p *Packer) evict(b *bin, set uint) []tenant {
	var stay, leave []tenant
	for i, t := range b.tenants {
		if set>>i&1 == 0 {
			stay = append(stay, t)
			continue
		}
		leave = append(leave, t)
		p.cluster.Release(p.placed[t.index].Placement)
	}
	b.tenants = stay
	b.version++
	return leave
}

func (p *Packer) house(b *bin, tenants []tenant) {
	for _, t := range tenants {
		at, terms := &p.placed[t.index].Placement, &t.ask.terms[b.state().kind]
		at.Node, at.Performance = b.view.node.Name, terms.part/thousand
		at.Cards = []Hold{{Card: b.view.node.Cards[b.card].Card, Share: terms.share}}
		p.cluster.Take(*at)
		b.tenants = append(b.tenants, t)
		p.moves++
	}
}

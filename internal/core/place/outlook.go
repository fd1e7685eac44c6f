package place

import (
	"cmp"
	"slices"

	"github.com/croft/croft/internal/core/unit"
)

// maxWide is how many of the commonest wide shapes a node is judged by, which bounds the cost of a score.
const maxWide = 64

// A build is nodes with the same hardware.
type build struct {
	views []*view
	wide  []wide
}

func (s *scorer) builds() []*build {
	var builds []*build
	type host struct {
		cpus   unit.CPUs
		memory unit.Bytes
	}
	byHost := map[host][]*build{}
	for i := range s.views {
		v := &s.views[i]
		key := host{v.node.CPUs, v.node.Memory}
		at := slices.IndexFunc(byHost[key], func(b *build) bool {
			return slices.EqualFunc(b.views[0].cards, v.cards, func(x, y cardView) bool { return x.kind == y.kind })
		})
		if at < 0 {
			at, builds = len(byHost[key]), append(builds, &build{})
			byHost[key] = append(byHost[key], builds[len(builds)-1])
		}
		byHost[key][at].views = append(byHost[key][at].views, v)
	}
	return builds
}

// serving counts the cards of one such node that could serve a. It is 0 if a could not run there.
func (b *build) serving(a *ask) int {
	v, count := b.views[0], 0
	for i := range v.cards {
		if a.terms[v.cards[i].kind].serves() {
			count++
		}
	}
	if count < a.cards || a.cpus > v.node.CPUs || a.memory > v.node.Memory {
		return 0
	}
	return count
}

// A need is a shape of the mix that asks for GPUs and could run somewhere.
type need struct {
	wanted
	// part is what one request takes, in thousandths of a card, and reach the number of cards that it could use.
	part, reach float64
}

func (s *scorer) needs(mix *Mix, builds []*build) []need {
	var needs []need
	for _, shape := range mix.Shapes() {
		if shape.Request.GPU.Cards() == 0 {
			continue
		}
		n := need{wanted: wanted{s.ask(shape.Request), shape.Weight}}
		for _, b := range builds {
			n.reach += float64(b.serving(n.ask) * len(b.views))
		}
		if n.part = s.part(n.ask); n.reach > 0 {
			needs = append(needs, n)
		}
	}
	return needs
}

// part is the least that a takes of any kind of card.
func (s *scorer) part(a *ask) float64 {
	part := a.least
	for kind, t := range a.terms {
		if len(t.profiles) > 0 {
			part = min(part, thousand*s.kinds[kind].card.compute(t.profiles[0].Memory, t.profiles[0].Units))
		}
	}
	return part * float64(a.cards)
}

// lookOut works out the outlook, and tells each view of the wide shapes that could run on it.
func (s *scorer) lookOut(mix *Mix) outlook {
	builds := s.builds()
	needs := s.needs(mix, builds)
	o := outlook{scarcity: make([]float64, len(s.kinds)), demand: s.profileDemand(needs), crumb: crumb(needs)}
	var cards, hostCPUs, demand, cpus, memory float64
	for _, b := range builds {
		if v := b.views[0]; len(v.cards) > 0 {
			cards, hostCPUs = cards+float64(len(v.cards)*len(b.views)), hostCPUs+float64(v.node.CPUs)*float64(len(b.views))
		}
	}
	for _, n := range needs {
		demand, cpus, memory = demand+n.weight*n.part, cpus+n.weight*float64(n.cpus), memory+n.weight*float64(n.memory)
	}
	if o.perCPU = thousand * cards / max(1, hostCPUs); demand > 0 {
		o.perCPU = demand / max(1, cpus)
	}
	if memory > 0 {
		o.perByte = demand / memory
	}
	for _, n := range needs {
		pressure := n.weight * n.part / demand * cards / n.reach
		if slices.ContainsFunc(n.terms, func(t terms) bool { return !t.serves() }) {
			for kind := range n.terms {
				if n.terms[kind].serves() {
					o.scarcity[kind] += pressure
				}
			}
		}
		for _, b := range builds {
			if n.cards > 1 && len(b.wide) < maxWide && b.serving(n.ask) > 0 {
				b.wide = append(b.wide, wide{n.cards, n.cpus, n.memory, pressure * min(max(1, rareReach*cards/n.reach), maxRareBoost)})
			}
		}
	}
	for _, b := range builds {
		slices.SortStableFunc(b.wide, func(x, y wide) int { return cmp.Compare(x.cards, y.cards) })
		for _, v := range b.views {
			v.wide = b.wide
		}
	}
	return o
}

func crumb(needs []need) float64 {
	needs = slices.Clone(needs)
	slices.SortStableFunc(needs, func(a, b need) int { return cmp.Compare(a.part, b.part) })
	var total, below float64
	for _, n := range needs {
		total += n.weight
	}
	for _, n := range needs {
		if below += n.weight; below >= usableQuantile*total {
			return min(thousand, n.part)
		}
	}
	return 0
}

// profileDemand gives every profile a little weight, so that room is kept for what has not been asked for yet.
func (s *scorer) profileDemand(needs []need) []map[string]float64 {
	const unseen = 0.1
	demand := make([]map[string]float64, len(s.kinds))
	for kind, k := range s.kinds {
		if k.card.Sliced == nil || len(k.card.Sliced.Profiles) == 0 {
			continue
		}
		profiles := k.card.profiles()
		weights, total := map[string]float64{}, 0.0
		for _, n := range needs {
			if t := &n.terms[kind]; len(t.profiles) > 0 {
				weights[t.profiles[0].Name], total = weights[t.profiles[0].Name]+n.weight, total+n.weight
			} else if t.whole {
				weights[profiles[len(profiles)-1].Name] += n.weight
				total += n.weight
			}
		}
		if total == 0 {
			continue
		}
		for _, p := range profiles {
			weights[p.Name] = (1-unseen)*weights[p.Name]/total + unseen/float64(len(profiles))
		}
		demand[kind] = weights
	}
	return demand
}

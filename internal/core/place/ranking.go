package place

import (
	"slices"
	"sort"
)

// A ranking is one shape's scores, some of them outdated. Most are outdated before they
// could win, so only the best few are kept in order, and the rest wait unsorted.
type ranking struct {
	ask *ask
	// seen is the cluster's clock when the shape was last asked for.
	seen uint32
	// front is in order, best last. All of rest is worse than all of front.
	front, rest []ranked
	// limit is no worse than any of rest, and means nothing while that is empty.
	limit ranked
}

type ranked struct {
	first, second float64
	tier, node    int32
	stamp         uint32
}

// The front is meant to hold one in frontShare of the scores, and at least shortFront.
const frontShare, shortFront = 12, 16

func (a *ranked) before(b *ranked) bool {
	switch {
	case a.tier != b.tier:
		return a.tier < b.tier
	case a.first != b.first:
		return a.first < b.first
	case a.second != b.second:
		return a.second < b.second
	}
	return a.node < b.node
}

func (r *ranking) size() int { return len(r.front) + len(r.rest) }

// current drops the scores of nodes that have changed since.
func current(scores []ranked, stamps []uint32) []ranked {
	kept := 0
	for i := range scores {
		if scores[kept] = scores[i]; scores[i].stamp == stamps[scores[i].node] {
			kept++
		}
	}
	return scores[:kept]
}

func (r *ranking) add(item ranked, stamps []uint32) {
	if len(r.rest) > 0 && !item.before(&r.limit) {
		if len(r.rest) == cap(r.rest) {
			r.rest = current(r.rest, stamps)
			r.rest = slices.Grow(r.rest, len(r.rest))
		}
		r.rest = append(r.rest, item)
		return
	}
	at := sort.Search(len(r.front), func(i int) bool { return r.front[i].before(&item) })
	r.front = append(r.front, item)
	copy(r.front[at+1:], r.front[at:])
	r.front[at] = item
	if keep := r.frontLength(); len(r.front) > 2*keep {
		if r.front = current(r.front, stamps); len(r.front) > keep {
			worst := len(r.front) - keep
			r.rest, r.limit = append(r.rest, r.front[:worst]...), r.front[worst-1]
			r.front = slices.Delete(r.front, 0, worst)
		}
	}
}

// frontLength grows with rest, so that going through that is paid for by the decisions that the front then serves.
func (r *ranking) frontLength() int { return max(shortFront, len(r.rest)/frontShare) }

// best returns the node with the best score that still holds, or none.
func (r *ranking) best(stamps []uint32) int32 {
	for {
		for last := len(r.front) - 1; last >= 0; last-- {
			if top := &r.front[last]; top.stamp == stamps[top.node] {
				return top.node
			}
			r.front = r.front[:last]
		}
		if len(r.rest) == 0 {
			return none
		}
		r.refill(stamps)
	}
}

// refill moves the best of rest to the empty front: all up to the best of a sample, which takes one pass.
func (r *ranking) refill(stamps []uint32) {
	if r.rest = current(r.rest, stamps); len(r.rest) <= shortFront {
		r.front, r.rest = append(r.front, r.rest...), r.rest[:0]
	} else {
		r.limit = r.rest[0]
		for i := range frontShare {
			if sample := &r.rest[i*len(r.rest)/frontShare]; sample.before(&r.limit) {
				r.limit = *sample
			}
		}
		kept := 0
		for i := range r.rest {
			if item := &r.rest[i]; r.limit.before(item) {
				r.rest[kept], kept = *item, kept+1
			} else {
				r.front = append(r.front, *item)
			}
		}
		r.rest = r.rest[:kept]
	}
	slices.SortFunc(r.front, func(a, b ranked) int {
		if b.before(&a) {
			return -1
		}
		return 1
	})
}

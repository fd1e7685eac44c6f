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

// shortFront is the least length to which front is filled, and half that at which it is cut back.
const shortFront = 16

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
func (r *ranking) frontLength() int { return max(shortFront, len(r.rest)/16) }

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

// refill moves the best of rest to the empty front.
func (r *ranking) refill(stamps []uint32) {
	r.rest = current(r.rest, stamps)
	split := max(0, len(r.rest)-r.frontLength())
	if split > 0 {
		selectAt(r.rest, split-1)
		r.limit = r.rest[split-1]
	}
	r.front, r.rest = append(r.front, r.rest[split:]...), r.rest[:split]
	slices.SortFunc(r.front, func(a, b ranked) int {
		if b.before(&a) {
			return -1
		}
		return 1
	})
}

// selectAt puts at index at the score that belongs there, with worse ones before it and better ones after (Hoare's FIND).
func selectAt(scores []ranked, at int) {
	for low, high := 0, len(scores)-1; low < high; {
		pivot, i, j := scores[(low+high)/2], low, high
		for i <= j {
			for pivot.before(&scores[i]) {
				i++
			}
			for scores[j].before(&pivot) {
				j--
			}
			if i <= j {
				scores[i], scores[j] = scores[j], scores[i]
				i, j = i+1, j-1
			}
		}
		if j < at {
			low = i
		}
		if at < i {
			high = j
		}
	}
}

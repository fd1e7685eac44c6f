package schedule

import (
	"cmp"
	"container/heap"
	"fmt"
	"slices"
	"time"

	"github.com/google/btree"

	"github.com/croft/croft/internal/core/job"
)

// Rank orders the steps of one Party: by priority, then by their job's age, then as the job lists
// them. Tasks that are retried with another request follow the rest of their step.
type Rank struct {
	Priority int
	Job      job.ID
	Step     int
	Rung     int
}

// Compare is negative if r goes first.
func (r Rank) Compare(other Rank) int {
	return cmp.Or(cmp.Compare(other.Priority, r.Priority), cmp.Compare(r.Job, other.Job), cmp.Compare(r.Step, other.Step), cmp.Compare(r.Rung, other.Rung))
}

// Before reports whether r goes first.
func (r Rank) Before(other Rank) bool { return r.Compare(other) < 0 }

// Waiter is a step that is ready and could use more allocations.
type Waiter struct {
	Rank
	Person
	Request job.Request
	// Amounts are what each of its allocations holds of its fleet's.
	Amounts Amounts
	// Fleets are the ones it may use, in order.
	Fleets []string
	// Bound is the longest that an allocation for one task can last, or 0 if there is no limit.
	Bound time.Duration
	// Want is how many more allocations it could use.
	Want int
	// Allowed limits, by fleet, how many of those it asks of an engine.
	Allowed map[string]int
	// Barred lists, by fleet, the nodes that do not meet its needs.
	Barred map[string][]string
}

// Queue holds waiters, grouped into classes that differ only in rank. What
// stops the first of a class stops the rest, so a decision costs what there are
// classes, however many jobs wait. The zero Queue is empty.
type Queue struct {
	classes map[classKey]*class
	members map[stepID]member
}

type stepID struct {
	job        job.ID
	step, rung int
}

func (r Rank) id() stepID { return stepID{r.Job, r.Step, r.Rung} }

type class struct {
	key     classKey
	waiters *btree.BTreeG[*Waiter]
}

type classKey struct {
	request string
	party   Party
	// capped is the account, if it has a cap.
	capped Account
}

func (c *class) first() *Waiter {
	first, _ := c.waiters.Min()
	return first
}

type member struct {
	waiter *Waiter
	class  *class
}

// Put adds a step or replaces what was known of it. One that wants nothing is left out.
func (q *Queue) Put(w Waiter) {
	q.remove(w.id())
	if w.Want <= 0 {
		return
	}
	if q.classes == nil {
		q.classes, q.members = map[classKey]*class{}, map[stepID]member{}
	}
	r := w.Request
	key := classKey{request: fmt.Sprintf("%d %d %d %#v %q", r.CPUs, r.Memory, w.Bound, r.GPU, w.Fleets), party: w.Party()}
	if len(w.Amounts) > 0 || w.Rung > 0 || len(w.Barred) > 0 {
		key.request += fmt.Sprint(w.Amounts, w.Rung > 0, w.Barred)
	}
	if w.MaxGPUs != nil {
		key.capped = w.Account
	}
	c := q.classes[key]
	if c == nil {
		c = &class{key, btree.NewG(16, func(a, b *Waiter) bool { return a.Before(b.Rank) })}
		q.classes[key] = c
	}
	c.waiters.ReplaceOrInsert(&w)
	q.members[w.id()] = member{&w, c}
}

func (q *Queue) remove(id stepID) {
	m, ok := q.members[id]
	if !ok {
		return
	}
	delete(q.members, id)
	if m.class.waiters.Delete(m.waiter); m.class.waiters.Len() == 0 {
		delete(q.classes, m.class.key)
	}
}

// WantsCards reports whether any waiter needs a GPU.
func (q *Queue) WantsCards() bool {
	for _, c := range q.classes {
		if c.first().Request.GPU.Cards() > 0 {
			return true
		}
	}
	return false
}

// Awaits reports whether any waiter may use a fleet.
func (q *Queue) Awaits(fleet string) bool {
	for _, c := range q.classes {
		if slices.Contains(c.first().Fleets, fleet) {
			return true
		}
	}
	return false
}

// Escalated returns, best first, the first waiter of each class of retries with another request.
func (q *Queue) Escalated() (heads []Waiter) {
	for _, c := range q.classes {
		if first := c.first(); first.Rung > 0 {
			heads = append(heads, *first)
		}
	}
	slices.SortFunc(heads, func(a, b Waiter) int { return a.Compare(b.Rank) })
	return heads
}

// Heads calls each, by Rank, with the first waiter of each class, and how many wait in that class.
func (q *Queue) Heads(each func(first Waiter, waiting int)) {
	q.walk(nil, func(m member) step {
		each(*m.waiter, m.class.waiters.Len())
		return skipClass
	})
}

// Each visits waiters in an order. When visit returns false, the rest of that class is skipped.
func (q *Queue) Each(order Order, visit func(Waiter) bool) {
	q.walk(order, func(m member) step {
		if visit(*m.waiter) {
			return passOver
		}
		return skipClass
	})
}

// step is how a walk goes on from a waiter.
type step int

const (
	skipClass step = iota
	passOver
	// served and servedOnce have changed its party's standing. After the latter it is visited again.
	served
	servedOnce
)

// walk visits waiters best first.
func (q *Queue) walk(order Order, visit func(member) step) {
	heads := &ranked{order: order, members: make([]member, 0, len(q.classes))}
	for _, c := range q.classes {
		heads.members = append(heads.members, member{c.first(), c})
	}
	for heap.Init(heads); heads.Len() > 0; {
		head := &heads.members[0]
		step := visit(*head)
		var next *Waiter
		switch step {
		case passOver, served:
			next = head.next()
		case servedOnce:
			next = head.waiter
		case skipClass:
		}
		if next == nil {
			heap.Pop(heads)
		} else {
			head.waiter = next
			heap.Fix(heads, 0)
		}
		if order != nil && step >= served {
			heap.Init(heads)
		}
	}
}

func (m member) next() (next *Waiter) {
	m.class.waiters.AscendGreaterOrEqual(m.waiter, func(w *Waiter) bool {
		if w != m.waiter {
			next = w
		}
		return next == nil
	})
	return next
}

// ahead counts the waiters of m's class from first up to m, stopping at most.
func (m member) ahead(first *Waiter, most int) int {
	n := 0
	m.class.waiters.AscendRange(first, m.waiter, func(*Waiter) bool {
		n++
		return n < most
	})
	return n
}

type ranked struct {
	order   Order
	members []member
}

func (h *ranked) Len() int           { return len(h.members) }
func (h *ranked) Less(i, j int) bool { return h.order.before(h.members[i].waiter, h.members[j].waiter) }
func (h *ranked) Swap(i, j int)      { h.members[i], h.members[j] = h.members[j], h.members[i] }
func (h *ranked) Push(m any)         { h.members = append(h.members, m.(member)) }

func (h *ranked) Pop() any {
	h.members = h.members[:len(h.members)-1]
	return nil // walk has no use for it
}

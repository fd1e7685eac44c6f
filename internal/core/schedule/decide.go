// Package schedule decides which waiting steps start, which allocations give
// way, and why the rest wait. It is a pure function of a snapshot.
package schedule

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/place"
)

// Snapshot is all that a decision depends on.
type Snapshot struct {
	Now     time.Time
	Fleets  []Fleet
	Holders []Holder
	Queue   *Queue
	People  People
}

// Fleet is capacity: either machines that croft packs, or slots in an engine that places work itself.
type Fleet struct {
	Name string
	// Nodes have nothing held on them: Holders say what is.
	Nodes []*place.Node
	Slots int
	// Shut says, by name, why a node takes nothing new. Under "" it says that of the whole fleet.
	Shut map[string]string
	// MostNodes caps the nodes in use, unless it is zero.
	MostNodes int
	// Amounts are shared by all of its allocations.
	Amounts Amounts
	// Chooser picks among the places where a task fits.
	Chooser place.Chooser
}

// Holder is an allocation.
type Holder struct {
	ID int64
	Rank
	Person
	Fleet     string
	Placement place.Placement
	Amounts   Amounts
	// GPUs count towards its owner's cap, and Weight towards their standing.
	GPUs, Weight float64
	// Dear says that starting it again would take long.
	Dear bool
	// Until is the latest that its current task can end, and zero if there is no limit.
	Until time.Time
	// Renewable says that it could go on to further tasks.
	Renewable bool
	// Leaving says that it is about to end with no further task.
	Leaving bool
}

// Plan is a decision.
type Plan struct {
	Starts []Start
	// Yield lists the allocations that must end at their next task boundary.
	Yield []int64
	// Contested says that the mere passing of time may change it, as people's standings do.
	Contested bool
}

// Start is a new allocation.
type Start struct {
	Rank
	Fleet     string
	Placement place.Placement
	// Once limits it to one task: it fits in a gap that will close.
	Once bool
}

// maxReservations bounds the work of one decision.
const maxReservations = 8

// Decide goes through the queue best first, in an Order that each start may change. What fits starts. The first step
// that does not fit gets a reservation, and so does any that is kept out only
// by lower-ranked sweeps. Later steps start only where they cannot delay those.
func Decide(s Snapshot) Plan {
	p := run(s)
	p.shed()
	p.findYields()
	p.yieldSlots()
	p.plan.Contested = p.order != nil && len(p.blocked) > 0
	return p.plan
}

// pass is the working state of one decision.
type pass struct {
	now          time.Time
	fleets       map[string]*fleet
	machines     []*machine
	reservations []*reservation
	blocked      map[*class]obstacle
	// heldBack are the best-ranked obstacles that are another's reservation.
	heldBack []obstacle
	// sharers are the holders of amounts.
	sharers []Holder
	// holders are those of the snapshot.
	holders    []Holder
	people     People
	order      Order
	allowances map[Account]*allowance
	// served has the waiters that have had a start, and may be due more.
	served map[*Waiter]*progress
	plan   Plan
}

// progress is a waiter's starts, and what is left of its Allowed.
type progress struct {
	starts  int
	allowed map[string]int
}

type fleet struct {
	name, shut   string
	mostMachines int
	// tenants are the holders of its slots.
	tenants      []Holder
	machines     []*machine
	slots, inUse int
	chooser      place.Chooser
	// claimed is what the claimants, which are blocked, will need of the amounts.
	amounts, held, claimed Amounts
	claimants              []*Waiter
}

type machine struct {
	fleet, shut string
	// empty is node with nothing held, and must not be changed.
	node, empty *place.Node
	holders     []Holder
}

// obstacle is what stopped the first waiter of a class that could not start.
type obstacle struct {
	waiter *Waiter
	// own is its reservation; behind is the one that it would have delayed.
	own, behind *reservation
	// capped says that its owner may hold no more.
	capped bool
}

func run(s Snapshot) *pass {
	p := &pass{now: s.Now, fleets: map[string]*fleet{}, blocked: map[*class]obstacle{}, holders: s.Holders, people: s.People, order: s.Order()}
	for _, f := range s.Fleets {
		state := &fleet{name: f.Name, shut: f.Shut[""], mostMachines: f.MostNodes, slots: f.Slots, chooser: f.Chooser, amounts: f.Amounts}
		for _, node := range f.Nodes {
			state.machines = append(state.machines, &machine{fleet: f.Name, shut: cmp.Or(state.shut, f.Shut[node.Name]), node: node.Clone(), empty: node})
		}
		p.fleets[f.Name] = state
		p.machines = append(p.machines, state.machines...)
	}
	for _, h := range s.Holders {
		if !p.hold(h) && h.Renewable {
			p.plan.Yield = append(p.plan.Yield, h.ID)
		}
	}
	s.Queue.walk(p.order, p.serve)
	return p
}

// hold records an allocation, and reports whether what it holds is still there and usable.
func (p *pass) hold(h Holder) bool {
	f, allowed := p.fleets[h.Fleet], p.allowance(h.Person).add(h)
	if f == nil {
		return false
	}
	f.inUse++
	spare := allowed && f.short(h.Amounts, false) == ""
	if len(h.Amounts) > 0 {
		f.held.add(h.Amounts)
		p.sharers = append(p.sharers, h)
	}
	m := f.machine(h.Placement.Node)
	if m == nil {
		f.tenants = append(f.tenants, h)
		return spare && f.slots > 0
	}
	m.node.Take(h.Placement)
	m.holders = append(m.holders, h)
	return spare && !slices.ContainsFunc(h.Placement.Cards, func(hold place.Hold) bool {
		card := m.node.Card(hold.UUID)
		return card == nil || card.Unavailable != ""
	})
}

func (f *fleet) machine(name string) *machine {
	for _, m := range f.machines {
		if m.node.Name == name {
			return m
		}
	}
	return nil
}

// serve gives a waiter its next start, if it can have one.
func (p *pass) serve(m member) step {
	w := m.waiter
	so := p.served[w]
	if so == nil {
		so = &progress{allowed: maps.Clone(w.Allowed)}
	}
	start, o, ok := Start{}, obstacle{waiter: w, capped: true}, false
	if !p.overCap(w) {
		start, o, ok = p.find(w, so.allowed)
	}
	if !ok {
		return p.block(m, o)
	}
	for _, r := range p.reservations {
		r.admit(start.Fleet, start.Placement, p.until(w))
	}
	h := Holder{Rank: w.Rank, Person: w.Person, Fleet: start.Fleet, Placement: start.Placement, Amounts: w.Amounts, Until: p.until(w), Renewable: !start.Once && w.Want > 1}
	h.GPUs, h.Weight = w.Holds(start.Placement)
	p.hold(h)
	p.order.add(h)
	p.plan.Starts = append(p.plan.Starts, start)
	if so.starts++; so.starts == w.Want {
		return served
	}
	if p.served == nil {
		p.served = map[*Waiter]*progress{}
	}
	p.served[w] = so
	return servedOnce
}

// Holds returns the GPUs and Weight of an allocation for it, which with no node is in an engine.
func (w *Waiter) Holds(at place.Placement) (gpus, weight float64) {
	if gpus = at.GPUs(); at.Node == "" {
		gpus, at.CPUs = float64(w.Request.GPU.Cards()), w.Request.LeastCPUs()
	}
	return gpus, Weight(gpus, at.CPUs)
}

// block deals with a waiter that cannot start. One that is capped reserves nothing from other people.
func (p *pass) block(m member, o obstacle) step {
	w := m.waiter
	if !o.capped && p.declines(w) { // which the rest of its class need not do
		if o.behind == nil {
			p.reserve(w)
		}
		return passOver
	}
	switch {
	case o.capped:
	case o.behind == nil:
		o.own = p.reserve(w)
	case len(p.heldBack) < maxReservations:
		p.heldBack = append(p.heldBack, o)
	}
	if p.blocked[m.class] = o; len(w.Amounts) > 0 && !o.capped {
		p.claim(w)
	}
	p.keep(w)
	return skipClass
}

func (p *pass) until(w *Waiter) time.Time {
	if w.Bound == 0 {
		return time.Time{}
	}
	return p.now.Add(w.Bound)
}

// declines reports whether a waiter that found no room has passed up a free slot.
func (p *pass) declines(w *Waiter) bool {
	for name := range w.Allowed {
		if f := p.fleets[name]; f != nil && f.open(w) && f.inUse < f.slots {
			return true
		}
	}
	return false
}

func (f *fleet) open(w *Waiter) bool { return f.shut == "" && f.short(w.Amounts, true) == "" }

// find looks for room in the waiter's fleets. If there is some but it is
// promised to another or would pass a cap, the obstacle says so.
func (p *pass) find(w *Waiter, allowed map[string]int) (start Start, o obstacle, ok bool) {
	allowance := p.allowance(w.Person)
	o.waiter = w
	for _, name := range w.Fleets {
		f := p.fleets[name]
		if f == nil || !f.open(w) {
			continue
		}
		if left, limited := allowed[name]; limited {
			if allowed[name]--; left <= 0 {
				continue
			}
		}
		if f.slots > 0 && !allowance.allows(float64(w.Request.GPU.Cards())) {
			o.capped = true
		} else if f.inUse < f.slots {
			return Start{Rank: w.Rank, Fleet: name}, o, true
		}
		nodes, near := f.usable(w), f.near(w.Job)
		for {
			placement, fits := f.chooser.Place(nodes, w.Request, near)
			if !fits {
				break
			}
			delayed, once := p.delays(name, placement, p.until(w))
			switch {
			case !allowance.allows(placement.GPUs()):
				o.capped = true
			case delayed != nil:
				o.behind = delayed
			default:
				return Start{Rank: w.Rank, Fleet: name, Placement: placement, Once: once}, o, true
			}
			nodes = without(nodes, placement)
		}
	}
	return Start{}, o, false
}

func (f *fleet) nodes() []*place.Node {
	nodes := make([]*place.Node, len(f.machines))
	for i, m := range f.machines {
		nodes[i] = m.node
	}
	return nodes
}

// near names the machines that hold tasks of a job.
func (f *fleet) near(id job.ID) []string {
	var names []string
	for _, m := range f.machines {
		if slices.ContainsFunc(m.holders, func(h Holder) bool { return h.Job == id }) {
			names = append(names, m.node.Name)
		}
	}
	return names
}

// without rules out a placement's first card or, if it has none, its node.
func without(nodes []*place.Node, p place.Placement) []*place.Node {
	at := slices.IndexFunc(nodes, func(n *place.Node) bool { return n.Name == p.Node })
	if len(p.Cards) == 0 {
		return slices.Delete(nodes, at, at+1)
	}
	nodes[at] = nodes[at].Clone()
	nodes[at].Card(p.Cards[0].UUID).Unavailable = "is reserved"
	return nodes
}

// delays returns a reservation that the placement could delay. If there is
// none, once says that this is only because the task's time limit ends it first.
func (p *pass) delays(fleet string, placement place.Placement, until time.Time) (delayed *reservation, once bool) {
	for _, r := range p.reservations {
		switch {
		case !r.on(fleet, placement) || r.spares(placement):
		case r.outlasts(until):
			once = true
		default:
			return r, false
		}
	}
	return nil, once
}

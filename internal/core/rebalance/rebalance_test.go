package rebalance

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/unit"
)

// machine has cards that are divided by "memory", "mig", "fixed" or "none".
func machine(name, cards, sharing string) *place.Node {
	n := &place.Node{Name: name, CPUs: 32 * unit.CPU, Memory: 256 * unit.GiB, Shares: sharing == "memory"}
	declared, _ := gpu.Declare(cards, name)
	for _, card := range declared {
		c := place.Card{Card: card, Reshape: true}
		switch sharing {
		case "mig":
			c.Sliced = gpu.GeometryOf(card)
		case "fixed":
			c.Sliced = &gpu.Geometry{Slicing: gpu.Fixed, Profiles: []gpu.Profile{{Name: "s", Memory: 8 * unit.GiB}, {Name: "m", Memory: 20 * unit.GiB}}}
		}
		n.Cards = append(n.Cards, c)
	}
	return n
}

func part(gib unit.Bytes) job.Request { return job.Request{GPU: gpu.Request{Memory: gib * unit.GiB}} }
func whole(count int) job.Request {
	return job.Request{GPU: gpu.Request{Spec: gpu.Spec{Count: count}}}
}

// A world is empty nodes and what runs on them.
type world struct {
	nodes   []*place.Node
	running []Workload
}

func (w *world) loaded() []*place.Node {
	var nodes []*place.Node
	for _, empty := range w.nodes {
		n := empty.Clone()
		for _, r := range w.running {
			if r.Placement.Node == n.Name {
				n.Take(r.Placement)
			}
		}
		nodes = append(nodes, n)
	}
	return nodes
}

// put starts a workload on a node, on the first of its cards from the given one on that has room.
func (w *world) put(node, card int, r job.Request) bool {
	n := w.loaded()[node]
	n.Cards = n.Cards[card:]
	p, ok := place.Chooser{Policy: place.FirstFit}.Place([]*place.Node{n}, r, nil)
	if ok {
		w.running = append(w.running, Workload{Name: fmt.Sprint("w", len(w.running)), Request: r, Placement: p})
	}
	return ok
}

// follow plans and makes the moves, checking the world after each.
func (w *world) follow(t rapid.TB, goal Goal) Result {
	t.Helper()
	nodes, before := w.loaded(), slices.Clone(w.running)
	plan := Plan(nodes, w.running, goal)
	if !reflect.DeepEqual(plan, Plan(nodes, w.running, goal)) || !reflect.DeepEqual(nodes, w.loaded()) || !reflect.DeepEqual(before, w.running) {
		t.Fatal("planning changed its input, or gave two plans")
	}
	for i, m := range plan.Moves {
		mover := &w.running[m.Workload]
		switch {
		case m.Name != mover.Name || !reflect.DeepEqual(m.From, mover.Placement) || reflect.DeepEqual(m.From.Cards, m.To.Cards) && m.From.Node == m.To.Node:
			t.Fatalf("move %d does not move its workload from where it is: %+v", i, m)
		case m.Reason == "" || m.Downtime <= 0 || goal.OnlyMovable && !mover.Movable || slices.Contains(goal.Drain, m.To.Node):
			t.Fatalf("move %d is against the goal: %+v", i, m)
		}
		mover.Placement = m.To
		if err := illegal(w.nodes, w.running); err != nil {
			t.Fatalf("after move %d, of %s: %v", i, m.Name, err)
		}
	}
	all := slices.Clone(w.running)
	for _, opened := range plan.Opened {
		all = append(all, Workload{Name: opened.Name, Request: opened.Request, Placement: opened.Placement})
	}
	if err := illegal(w.nodes, all); err != nil {
		t.Fatalf("with the blocked ones started: %v", err)
	}
	return plan
}

func wantMoves(t *testing.T, plan Result, want string) {
	t.Helper()
	var got []string
	for _, m := range plan.Moves {
		got = append(got, fmt.Sprintf("%s>%s/%d", m.Name, m.To.Node, m.To.Cards[0].Index))
	}
	if strings.Join(got, " ") != want {
		t.Errorf("got moves %q, want %q; unmet: %v", got, want, plan.Unmet)
	}
}

func room(r job.Request) Goal { return Goal{Room: []place.Workload{{Name: "blocked", Request: r}}} }

func TestSpread(t *testing.T) {
	w := world{nodes: []*place.Node{machine("a", "H100:4", "none"), machine("b", "H100:4", "none")}}
	w.put(0, 0, whole(1))
	wantMoves(t, w.follow(t, Goal{}), "")
	for range 3 {
		w.put(0, 0, whole(1))
	}
	w.running[2].Movable, w.running[3].Save = true, new(unit.GiB)
	wantMoves(t, w.follow(t, Goal{}), "w2>b/0 w3>b/1")
	w.put(0, 0, whole(1))
	wantMoves(t, w.follow(t, Goal{}), "")
}

func TestRoomTakesTheFewestMoves(t *testing.T) {
	w := world{nodes: []*place.Node{machine("a", "L4:2", "memory")}}
	w.put(0, 0, part(2))
	w.put(0, 0, part(2))
	w.put(0, 1, part(10))
	wantMoves(t, w.follow(t, room(whole(1))), "w2>a/0")
}

func TestRoomOnOneSlicedCard(t *testing.T) {
	w := world{nodes: []*place.Node{machine("a", "A100-40GB", "mig")}}
	w.put(0, 0, part(4))
	large := part(19)
	large.GPU.Units = 56
	wantMoves(t, w.follow(t, room(large)), "w0>a/0")
}

func TestRoomAmongSlicesThatCannotBeChanged(t *testing.T) {
	n := machine("a", "A100-40GB", "mig")
	card := &n.Cards[0]
	card.MIG, card.Reshape, card.Slices = true, false, []gpu.Slice{
		{UUID: "MIG-large", Profile: "3g.20gb", Start: 4, Size: 4}, {UUID: "MIG-small", Profile: "1g.5gb", Size: 1},
	}
	w := world{nodes: []*place.Node{n}}
	w.put(0, 0, part(4))
	w.put(0, 0, part(4))
	wantMoves(t, w.follow(t, room(part(19))), "")
	w.running = w.running[1:]
	if plan := w.follow(t, room(part(19))); len(plan.Moves) != 1 || plan.Moves[0].To.Cards[0].Slice.UUID != "MIG-small" {
		t.Errorf("got %+v", plan)
	}
}

func TestRoomThatNeedsManyMoves(t *testing.T) {
	w := world{nodes: []*place.Node{machine("a", "A100-40GB:2", "mig"), machine("b", "L4:2", "memory")}}
	for range 9 {
		w.put(0, 0, part(4))
	}
	pair := whole(2)
	pair.GPU.Models = []string{"A100"}
	if plan := w.follow(t, room(pair)); len(plan.Moves) != 9 || len(plan.Opened) != 1 {
		t.Errorf("got %d moves, and unmet %v", len(plan.Moves), plan.Unmet)
	}
}

func TestDrainShiftsOthersAsideAndReportsWhatStays(t *testing.T) {
	w := world{nodes: []*place.Node{machine("a", "L4:2", "memory"), machine("b", "L4:2", "memory")}}
	w.put(0, 0, whole(1))
	w.put(0, 1, whole(1))
	w.put(1, 0, part(4))
	w.put(1, 1, part(8))
	plan := w.follow(t, Goal{Drain: []string{"a"}})
	wantMoves(t, plan, "w2>b/1 w0>b/0")
	if len(plan.Unmet) != 1 || plan.Unmet[0].Name != "w1" || !strings.HasPrefix(plan.Unmet[0].Reason, "stays on a") {
		t.Errorf("got unmet %v", plan.Unmet)
	}
}

func TestDowntime(t *testing.T) {
	w := world{nodes: []*place.Node{machine("a", "L4", "memory")}}
	w.put(0, 0, part(8))
	mover, slice := w.running[0], []place.Hold{{Slice: &gpu.Slice{}}}
	for _, c := range []struct {
		save    *unit.Bytes
		to      place.Placement
		seconds float64
	}{
		{nil, place.Placement{Node: "a"}, 44},
		{nil, place.Placement{Node: "b"}, 52},
		{new(unit.GiB), place.Placement{Node: "b", Cards: slice}, 26},
		{new(unit.Bytes), place.Placement{Node: "b"}, 20},
	} {
		if mover.Save = c.save; Downtime(mover, c.to).Std().Seconds() != c.seconds {
			t.Errorf("%+v: got %s", c, Downtime(mover, c.to))
		}
	}
}

func drawRequest(t *rapid.T) job.Request {
	r := rapid.SampledFrom([]job.Request{part(2), part(4), part(9), part(9), part(15), part(19), part(30), whole(1), whole(2), {}}).Draw(t, "request")
	r.CPUs = unit.CPU * rapid.SampledFrom([]unit.CPUs{0, 1, 2, 12}).Draw(t, "cpus")
	r.Memory = unit.GiB * rapid.SampledFrom([]unit.Bytes{0, 8, 100}).Draw(t, "memory")
	return r
}

func drawWorld(t *rapid.T) *world {
	w := &world{}
	for i := range rapid.IntRange(1, 4).Draw(t, "nodes") {
		model := rapid.SampledFrom([]string{"A100-40GB", "A100-40GB", "A30", "MI300X", "L4"}).Draw(t, "model")
		sharing := rapid.SampledFrom([]string{"memory", "mig", "mig", "fixed", "none"}).Draw(t, "sharing")
		n := machine(fmt.Sprint("n", i), fmt.Sprint(model, ":", rapid.IntRange(1, 3).Draw(t, "cards")), sharing)
		if rapid.IntRange(0, 9).Draw(t, "health") == 9 {
			n.Cards[0].Unavailable = "is lost"
		}
		w.nodes = append(w.nodes, n)
	}
	for range rapid.IntRange(4, 24).Draw(t, "workloads") {
		node := rapid.IntRange(0, len(w.nodes)-1).Draw(t, "node")
		if w.put(node, rapid.IntRange(0, len(w.nodes[node].Cards)-1).Draw(t, "card"), drawRequest(t)) {
			w.running[len(w.running)-1].Movable = rapid.IntRange(0, 3).Draw(t, "movable") < 3
		}
	}
	return w
}

// settle follows a plan, and checks that nothing is left to do.
func (w *world) settle(t *rapid.T, goal Goal) Result {
	goal.OnlyMovable = rapid.Bool().Draw(t, "only movable")
	plan := w.follow(t, goal)
	if again := w.follow(t, goal); len(again.Moves) > 0 {
		t.Fatalf("after %d moves, a second plan has %+v", len(plan.Moves), again.Moves)
	}
	return plan
}

func TestSpreadingIsLegalAndNeverRaisesThePeak(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		peak := func() (load float64) {
			for _, n := range w.loaded() {
				load = max(load, loadOf(n))
			}
			return load
		}
		before := peak()
		if plan := w.settle(t, Goal{}); peak() > before || len(plan.Moves) > len(w.running) {
			t.Fatalf("%d moves of %d workloads took the peak from %g to %g", len(plan.Moves), len(w.running), before, peak())
		}
	})
}

func TestDrainingIsLegalAndAccountsForEveryWorkload(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		plan := w.settle(t, Goal{Drain: []string{"n0"}})
		for _, r := range w.running {
			if reported := slices.ContainsFunc(plan.Unmet, func(u place.Unplaced) bool { return u.Name == r.Name }); reported != (r.Placement.Node == "n0") {
				t.Fatalf("%s is on %s, and unmet is %v", r.Name, r.Placement.Node, plan.Unmet)
			}
		}
	})
}

func TestRoomIsLegalAndEveryMoveServesIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, r := drawWorld(t), drawRequest(t)
		fits := func(nodes []*place.Node) bool {
			return slices.ContainsFunc(nodes, func(n *place.Node) bool { return n.Fits(r) })
		}
		// Filling the free places is the quickest way to a request that is blocked.
		for i := range w.nodes {
			for w.put(i, 0, r) {
				continue
			}
		}
		start := world{w.nodes, slices.Clone(w.running)}
		plan := w.settle(t, room(r))
		if opened := len(plan.Opened) == 1; opened != fits(w.loaded()) || opened != (len(plan.Moves) > 0) || opened == (len(plan.Unmet) == 1) {
			t.Fatalf("got %+v", plan)
		}
		for _, m := range plan.Moves {
			if fits(start.loaded()) {
				t.Fatalf("there was room before the move of %s", m.Name)
			}
			start.running[m.Workload].Placement = m.To
		}
	})
}

func TestMixedGoalsAreLegal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		goal := Goal{OrSpread: true, Drain: []string{"n1"}[:rapid.IntRange(0, 1).Draw(t, "drains")]}
		for i := range rapid.IntRange(1, 6).Draw(t, "blocked") {
			goal.Room = append(goal.Room, place.Workload{Name: fmt.Sprint("b", i), Request: drawRequest(t)})
		}
		w.follow(t, goal)
	})
}

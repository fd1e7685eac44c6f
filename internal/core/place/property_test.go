package place

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
)

func oneOf[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

func drawNodes(t *rapid.T) []*Node {
	var nodes []*Node
	for range rapid.IntRange(1, 3).Draw(t, "builds") {
		cards := oneOf(t, "cards", "A100-40GB:2", "H100", "A30:2", "MI300X", "MI250X:2", "T4:4", "T4,A100-40GB,MI210", "none")
		way, cpus := oneOf(t, "sharing", shared, shared, sliced, migMode, fixed, exclusive), oneOf[unit.CPUs](t, "cpus", 8, 64)
		for range rapid.IntRange(1, 3).Draw(t, "copies") {
			n := node(fmt.Sprint("n", len(nodes)), cards, way)
			if n.CPUs = cpus * unit.CPU; len(n.Cards) == 4 && oneOf(t, "linked", false, true) {
				n.Links = gpu.Links{{0, 1, 1, 5}, {1, 0, 5, 1}, {1, 5, 0, 1}, {5, 1, 1, 0}}
			}
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func drawWorkloads(t *rapid.T) []Workload {
	shapes := make([]job.Request, rapid.IntRange(1, 6).Draw(t, "shapes"))
	for i := range shapes {
		g := oneOf(t, "gpu", gpu.Request{}, cards(1).GPU, cards(2).GPU, share(150).GPU, share(300).GPU, share(500).GPU, share(650).GPU,
			memory(4).GPU, memory(9).GPU, memory(18).GPU, memory(30).GPU, gpu.Request{Units: 28}, gpu.Request{Memory: 8 * unit.GiB, Units: 50})
		if !g.IsZero() {
			g.Vendor = oneOf(t, "vendor", "", "", "", gpu.NVIDIA, gpu.AMD)
		}
		shapes[i] = job.Request{GPU: g, CPUs: oneOf(t, "cpus", NoCPUs, 0, 3*unit.CPU), Memory: oneOf(t, "memory", 0, 60*unit.GiB)}
	}
	return named(rapid.SliceOfN(rapid.SampledFrom(shapes), 10, 40).Draw(t, "workloads")...)
}

func drawPolicy(t *rapid.T) Policy { return Policy(oneOf(t, "policy", PolicyNames()...)) }

// audit checks placements against nodes by the rules alone, using none of the package's accounting.
func audit(t *rapid.T, nodes []*Node, placed []Placed) {
	for _, n := range nodes {
		var cpus unit.CPUs
		var bytes unit.Bytes
		holds := map[string][]Hold{}
		for _, p := range placed {
			if p.Placement.Node != n.Name {
				continue
			}
			auditRequest(t, p)
			cpus, bytes = cpus+p.Placement.CPUs, bytes+p.Placement.Memory
			for _, h := range p.Placement.Cards {
				holds[h.UUID] = append(holds[h.UUID], h)
			}
		}
		if cpus > n.CPUs || bytes > n.Memory {
			t.Fatalf("%s holds %s CPUs and %s", n.Name, cpus, bytes)
		}
		for i := range n.Cards {
			auditCard(t, &n.Cards[i], holds[n.Cards[i].UUID])
			delete(holds, n.Cards[i].UUID)
		}
		if len(holds) > 0 {
			t.Fatalf("%s lacks the cards of %v", n.Name, holds)
		}
	}
}

func auditRequest(t *rapid.T, p Placed) {
	r, at := p.Request.GPU, p.Placement
	if len(at.Cards) != r.Cards() || at.CPUs < p.Request.CPUs || at.Memory != p.Request.Memory ||
		at.Performance < 0 || at.Performance > 1 || (at.Performance == 0) != r.IsZero() {
		t.Fatalf("%s got %+v", p.Request, at)
	}
	for _, h := range at.Cards {
		bytes, units := h.Usable, h.Units
		if h.Slice != nil {
			bytes, units = h.Slice.Memory, h.Slice.Units
		} else if h.Share > 0 {
			bytes = h.Share
		}
		if !r.Matches(h.Card) || h.Vendor != at.Cards[0].Vendor || units < r.Units || float64(bytes) < 0.95*float64(r.Bytes(h.Card)) && r.Units == 0 ||
			bytes < r.Memory || h.MIG && (h.Slice == nil || len(at.Cards) > 1) {
			t.Fatalf("%s got %+v", p.Request, h)
		}
	}
}

func auditCard(t *rapid.T, c *Card, holds []Hold) {
	var bytes unit.Bytes
	var pieces []gpu.Slice
	for _, h := range holds {
		if bytes += h.Share; h.Share == 0 && len(holds) > 1 || h.Share > 0 && (h.Slice != nil) != (c.Sliced != nil) {
			t.Fatalf("GPU %d has the holds %+v", c.Index, holds)
		}
		if h.Slice != nil {
			pieces = append(pieces, *h.Slice)
		}
	}
	// The driver keeps less for itself in MIG mode, so a slice can have more than Usable.
	if bytes > c.Usable && (len(pieces) == 0 || c.Sliced.Slicing == gpu.Fixed) || bytes > max(c.Memory, c.Usable) {
		t.Fatalf("GPU %d has %s held of %s", c.Index, bytes, c.Usable)
	}
	auditLayout(t, c, pieces)
}

func auditLayout(t *rapid.T, c *Card, pieces []gpu.Slice) {
	slots, counts, units := map[int]bool{}, map[string]int{}, 0
	for _, s := range pieces {
		p := c.Sliced.Profiles[slices.IndexFunc(c.Sliced.Profiles, func(p gpu.Profile) bool { return p.Name == s.Profile })]
		counts[p.Name]++
		units += p.Units
		illegal := p.Max > 0 && counts[p.Name] > p.Max || len(p.Starts) > 0 && !slices.Contains(p.Starts, s.Start) ||
			c.Sliced.Slicing == gpu.Partitions && len(counts) > 1 || c.Sliced.Slicing != gpu.MIG && c.Units > 0 && units > c.Units
		for slot := s.Start; slot < s.Start+max(1, p.Size); slot++ {
			illegal, slots[slot] = illegal || slots[slot], true
		}
		if illegal {
			t.Fatalf("GPU %d has the illegal layout %+v", c.Index, pieces)
		}
	}
}

func TestPlansAreLegalAndRepeatable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, workloads := drawNodes(t), drawWorkloads(t)
		options := Options{Policy: drawPolicy(t), Batch: oneOf(t, "batch", false, true), Seed: 7}
		plan := Plan(nodes, workloads, options)
		audit(t, nodes, plan.Placed)
		if len(plan.Placed)+len(plan.Unplaced) != len(workloads) || slices.ContainsFunc(plan.Unplaced, func(u Unplaced) bool { return u.Reason == "" }) {
			t.Fatalf("a workload is missing, or has no reason: %+v", plan)
		}
		if again := Plan(nodes, workloads, options); !reflect.DeepEqual(plan, again) {
			t.Fatalf("planned %+v and then %+v", plan, again)
		}
	})
}

// carryOut does what a driver would, and fails if that touches a slice in use or leaves an illegal layout.
func carryOut(t *rapid.T, n *Node, at Placement, uuid string) {
	for _, h := range at.Cards {
		c := n.Card(h.UUID)
		for _, s := range h.Remove {
			if slices.ContainsFunc(c.Held, func(held gpu.Slice) bool { return held.Profile == s.Profile && held.Start == s.Start }) {
				t.Fatalf("%+v is removed while it is held", s)
			}
		}
		c.Slices = slices.DeleteFunc(slices.Clone(c.Slices), func(s gpu.Slice) bool { return slices.Contains(h.Remove, s) })
		if h.Slice != nil && h.Slice.UUID == "" {
			c.Slices = append(c.Slices, *h.Slice)
			c.Slices[len(c.Slices)-1].UUID = uuid
		}
		auditLayout(t, c, c.Slices)
	}
}

func TestSlicesThatStayAreReusedOrRemovedLegally(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, chooser := drawNodes(t), Chooser{Policy: drawPolicy(t)}
		byName := func(name string) *Node {
			return nodes[slices.IndexFunc(nodes, func(n *Node) bool { return n.Name == name })]
		}
		var placed []Placed
		for _, w := range drawWorkloads(t) {
			if at := rapid.IntRange(0, 2*len(placed)).Draw(t, "leaver"); at < len(placed) {
				byName(placed[at].Placement.Node).Release(placed[at].Placement)
				placed = slices.Delete(placed, at, at+1)
			}
			if at, ok := chooser.Place(nodes, w.Request, nil); ok {
				carryOut(t, byName(at.Node), at, "MIG-"+w.Name)
				byName(at.Node).Take(at)
				placed = append(placed, Placed{w, at})
				audit(t, nodes, placed)
			}
		}
	})
}

func TestClusterAnswersAsChooserDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, workloads := drawNodes(t), drawWorkloads(t)
		chooser := Chooser{Policy: drawPolicy(t), Mix: oneOf(t, "mix", nil, MixOf(workloads)), Seed: 3}
		k := NewCluster(nodes, chooser)
		var held []Placement
		for _, w := range workloads {
			if at := rapid.IntRange(0, 4*len(held)).Draw(t, "leaver"); at < len(held) {
				k.Release(held[at])
				held = slices.Delete(held, at, at+1)
			}
			near := oneOf(t, "near", nil, []string{"n1"})
			got, ok := k.Place(w.Request, near)
			if want, _ := chooser.Place(k.Nodes(), w.Request, near); !reflect.DeepEqual(got, want) {
				t.Fatalf("%s: the cluster says %+v and the chooser %+v", w.Request, got, want)
			}
			if fits := slices.ContainsFunc(k.Nodes(), func(n *Node) bool { return n.Fits(w.Request) }); ok != fits {
				t.Fatalf("%s: placed is %t, but fits is %t", w.Request, ok, fits)
			}
			if ok {
				k.Take(got)
				held = append(held, got)
			}
		}
	})
}

// traceLike has enough nodes to overflow the front of a ranking, and enough shares for moves to help.
func traceLike(t *rapid.T) ([]*Node, []Workload) {
	var nodes []*Node
	for i := range 80 {
		n := &Node{Name: fmt.Sprint("n", i), CPUs: unit.CPUs(8+i%60) * unit.CPU, Memory: 64 * unit.GiB, Shares: true}
		for j := range 1 + i%2 {
			n.Cards = append(n.Cards, OpaqueCard(n.Name, j, fmt.Sprint("G", i%3)))
		}
		nodes = append(nodes, n)
	}
	requests := make([]job.Request, 330)
	for i, state := 0, rapid.Uint64().Draw(t, "seed"); i < len(requests); i++ {
		state = scramble(state)
		requests[i] = share([]int{130, 230, 320, 470, 650, 810}[state%6])
		if requests[i].CPUs = unit.CPUs(1+state>>8%2*4) * unit.CPU; state>>16%8 == 0 {
			requests[i].GPU.Models = []string{"G0", "G1"}
		}
	}
	return nodes, named(requests...)
}

func TestMovesKeepToTheirBudgetAndToTheNodes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, workloads := traceLike(t)
		budget := oneOf(t, "moves", 1, 20, 500)
		chooser := Chooser{Mix: MixOf(workloads)}
		p := NewPacker(nodes, chooser, budget)
		for i, w := range workloads {
			if i%16 == 0 {
				got, _ := p.Cluster().Place(w.Request, nil)
				if want, _ := chooser.Place(p.Cluster().Nodes(), w.Request, nil); !reflect.DeepEqual(got, want) {
					t.Fatalf("%s: the cluster says %+v and the chooser %+v", w.Request, got, want)
				}
			}
			p.Admit(w)
		}
		if audit(t, nodes, p.Placed()); p.Moves() > budget {
			t.Fatalf("made %d moves of %d", p.Moves(), budget)
		}
	})
}

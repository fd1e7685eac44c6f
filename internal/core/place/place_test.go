package place

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

type sharing int

const (
	exclusive sharing = iota
	shared
	sliced  // by the tables, and whole when empty
	migMode // as a real card in MIG mode
	fixed
)

func node(name, declared string, way sharing) *Node {
	list, err := gpu.Declare(declared, name)
	if err != nil {
		panic(err)
	}
	n := &Node{Name: name, CPUs: 64 * unit.CPU, Memory: 512 * unit.GiB, Shares: way != exclusive}
	for _, c := range list {
		card := Card{Card: c, Reshape: true}
		switch way {
		case sliced, migMode:
			card.Sliced = gpu.GeometryOf(c)
			card.MIG = way == migMode && card.Sliced != nil && c.Vendor == gpu.NVIDIA
		case fixed:
			card.Sliced = &gpu.Geometry{Slicing: gpu.Fixed, Profiles: []gpu.Profile{
				{Name: "small", Memory: 16 * unit.GiB, Units: 27}, {Name: "large", Memory: 32 * unit.GiB, Units: 55},
			}}
		default:
		}
		n.Cards = append(n.Cards, card)
	}
	return n
}

func cards(count int) job.Request { return job.Request{GPU: gpu.Request{Spec: gpu.Spec{Count: count}}} }
func share(milli int) job.Request { return job.Request{GPU: gpu.Request{Spec: gpu.Spec{Share: milli}}} }
func memory(gib unit.Bytes) job.Request {
	return job.Request{GPU: gpu.Request{Memory: gib * unit.GiB}}
}

func named(requests ...job.Request) []Workload {
	workloads := make([]Workload, len(requests))
	for i, r := range requests {
		workloads[i] = Workload{fmt.Sprint("w", i), r}
	}
	return workloads
}

// spot writes a placement as in "a:0 2g.10gb@4".
func spot(p Placement) string {
	text := p.Node
	for _, h := range p.Cards {
		if text += fmt.Sprint(":", h.Index); h.Slice != nil {
			text += fmt.Sprintf(" %s@%d", h.Slice.Profile, h.Slice.Start)
		}
	}
	return text
}

func spots(plan Outcome) string {
	var all []string
	for _, p := range plan.Placed {
		all = append(all, spot(p.Placement))
	}
	return strings.Join(all, ", ")
}

func TestPlan(t *testing.T) {
	one := func(declared string, way sharing) []*Node { return []*Node{node("a", declared, way)} }
	two := []*Node{node("a", "T4:2", shared), node("b", "T4:2", shared)}
	linked := one("T4:4", shared)
	linked[0].Links = gpu.Links{{0, 1, 1, 5}, {1, 0, 2, 1}, {1, 2, 0, 1}, {5, 1, 1, 0}}
	amd := job.Request{GPU: gpu.Request{Spec: gpu.Spec{Vendor: gpu.AMD}}}
	for name, c := range map[string]struct {
		nodes    []*Node
		options  Options
		requests []job.Request
		want     string
	}{
		"a 3g leaves the 4g's position":     {one("A100-40GB", sliced), Options{}, []job.Request{memory(18), share(500)}, "a:0 3g.20gb@4, a:0 4g.20gb@0"},
		"memory is not taken from the name": {one("A100-40GB", sliced), Options{}, []job.Request{memory(10)}, "a:0 3g.20gb@4"},
		"units and memory count together":   {one("A100-40GB", sliced), Options{}, []job.Request{{GPU: gpu.Request{Memory: unit.GiB, Units: 20}}}, "a:0 2g.10gb@4"},
		"half an H100 is a 4g":              {one("H100", sliced), Options{}, []job.Request{share(500)}, "a:0 4g.40gb@0"},
		"an empty sliced card serves whole": {one("A100-40GB", sliced), Options{}, []job.Request{cards(1), memory(1)}, "a:0"},
		"MIG mode serves one card at most":  {one("A100-40GB:2", migMode), Options{}, []job.Request{cards(2), cards(1)}, "a:0 7g.40gb@0"},
		"partitions are not mixed":          {one("MI300X", sliced), Options{Policy: FirstFit}, []job.Request{memory(90), memory(9), memory(9)}, "a:0 DPX@0, a:0 DPX@4"},
		"fixed pieces last as memory does":  {one("MI250X", fixed), Options{}, []job.Request{memory(20), memory(9), memory(20), memory(9)}, "a:0 large@0, a:0 small@1, a:0 small@2"},
		"the best connected cards":          {linked, Options{}, []job.Request{cards(2)}, "a:0:3"},
		"one card spares the best pair":     {linked, Options{}, []job.Request{cards(1), cards(2)}, "a:1, a:0:3"},
		"bin-packing":                       {two, Options{Policy: BinPacking}, []job.Request{share(600), share(600), share(300)}, "a:0, a:1, a:0"},
		"spread":                            {two, Options{Policy: Spread}, []job.Request{share(300), share(300), share(300)}, "a:0, b:0, a:1"},
		"memory-optimized":                  {[]*Node{node("a", "A30", sliced), node("b", "H100", sliced)}, Options{Policy: MemoryOptimized}, []job.Request{memory(1)}, "b:0 7g.80gb@0"},
		"gpu-affinity":                      {[]*Node{node("a", "T4,MI210", shared), node("b", "MI210", shared)}, Options{Policy: GPUAffinity}, []job.Request{amd}, "b:0"},
		"online leaves one out":             {one("T4:2", shared), Options{}, []job.Request{share(400), share(400), share(600), share(600)}, "a:0, a:0, a:1"},
		"a batch exchanges shares":          {one("T4:2", shared), Options{Batch: true}, []job.Request{share(400), share(400), share(600), share(600)}, "a:1, a:0, a:1, a:0"},
		"a batch moves slices":              {one("A100-40GB", sliced), Options{Policy: FirstFit, Batch: true}, []job.Request{memory(4), share(500)}, "a:0 1g.5gb@4, a:0 4g.20gb@0"},
	} {
		if got := spots(Plan(c.nodes, named(c.requests...), c.options)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAffinityJoinsTheJobsTasks(t *testing.T) {
	nodes := []*Node{node("a", "T4", shared), node("b", "T4", shared)}
	if p, _ := (Chooser{Policy: GPUAffinity}).Place(nodes, cards(1), []string{"b"}); p.Node != "b" {
		t.Errorf("placed on %q", p.Node)
	}
}

func TestExistingSlices(t *testing.T) {
	small := gpu.Slice{UUID: "small", Profile: "1g.5gb", Start: 0, Size: 1}
	large := gpu.Slice{UUID: "large", Profile: "3g.20gb", Start: 4, Size: 4}
	unknown := gpu.Slice{UUID: "unknown", Profile: "1g.5gb"}
	for name, c := range map[string]struct {
		slices  []gpu.Slice
		busy    []string
		reshape bool
		request job.Request
		want    string
	}{
		"an idle one is preferred":          {[]gpu.Slice{small}, nil, true, memory(4), "small"},
		"a larger one serves if it must":    {[]gpu.Slice{small, large}, []string{"small"}, false, memory(4), "large"},
		"none is made without leave":        {[]gpu.Slice{small}, nil, false, memory(9), "no room"},
		"those in the way are removed":      {[]gpu.Slice{small, large}, nil, true, share(500), "new, without small"},
		"a busy one is not removed":         {[]gpu.Slice{small}, []string{"small"}, true, share(500), "no room"},
		"an unknown position can be used":   {[]gpu.Slice{unknown}, nil, false, memory(4), "unknown"},
		"an unknown position blocks making": {[]gpu.Slice{unknown}, []string{"unknown"}, true, memory(4), "no room"},
	} {
		n := node("a", "A100-40GB", migMode)
		n.Cards[0].Slices, n.Cards[0].Busy, n.Cards[0].Reshape = c.slices, c.busy, c.reshape
		got := "no room"
		if p, ok := Best([]*Node{n}, c.request); ok {
			if got = p.Cards[0].Slice.UUID; got == "" {
				got = "new"
			}
			for _, s := range p.Cards[0].Remove {
				got += ", without " + s.UUID
			}
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestASliceIsHeldBeforeAndAfterItIsMade(t *testing.T) {
	n := node("a", "A100-40GB", migMode)
	p, _ := Best([]*Node{n}, cards(1))
	n.Take(p)
	before := n.Fits(memory(1))
	made := *p.Cards[0].Slice
	made.UUID = "made"
	n.Cards[0].Slices = []gpu.Slice{made}
	if before || n.Fits(memory(1)) {
		t.Error("a held card has room")
	}
	n.Release(p)
	if p, ok := Best([]*Node{n}, cards(1)); !ok || p.Cards[0].Slice.UUID != "made" || p.Performance != 1 {
		t.Errorf("after release: %+v", p)
	}
}

func TestReasons(t *testing.T) {
	unsliced := node("a", "A100-40GB", migMode)
	unsliced.Cards[0].Sliced = nil
	opaque := &Node{Name: "a", CPUs: 8 * unit.CPU, Shares: true, Cards: []Card{OpaqueCard("a", 0, "V100M16")}}
	for want, c := range map[string]struct {
		node     *Node
		requests []job.Request
	}{
		"has 1 slice in use and no room for a 7g.40gb, only for a 4g.20gb (19.5 GiB, 56 compute units)": {node("a", "A100-40GB", sliced), []job.Request{memory(18), memory(30)}},
		"usable in a slice; the nearest that fits is --gpu-mem 39GB":                                    {node("a", "A100-40GB", migMode), []job.Request{memory(50)}},
		"a task can use only one MIG slice":                                                             {node("a", "A100-40GB:2", migMode), []job.Request{cards(2)}},
		"in MIG mode, which needs `sharing: mig`":                                                       {unsliced, []job.Request{memory(1)}},
		"the most free on one card is 0.19":                                                             {opaque, []job.Request{share(810), share(200)}},
		"the machine has 1 × V100M16":                                                                   {opaque, []job.Request{{GPU: gpu.Request{Spec: gpu.Spec{Models: []string{"V100"}}}}}},
	} {
		if got := Plan([]*Node{c.node}, named(c.requests...), Options{}).Unplaced; len(got) != 1 || !strings.Contains(got[0].Reason, want) {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}

func TestALearnedMixIsBoundedAndForgets(t *testing.T) {
	var m Mix
	for range 1000 {
		m.Observe(cards(8))
	}
	for i := range 4000 {
		m.Observe(share(1 + i%999))
		if i > 3000 {
			m.Observe(cards(1))
		}
	}
	shapes := m.Shapes()
	if len(shapes) > learnedShapes || shapes[0].Request.GPU.Count != 1 || shapes[1].Request.GPU.Count != 8 {
		t.Errorf("%d shapes, led by %+v", len(shapes), shapes[:2])
	}
}

func TestParsePolicy(t *testing.T) {
	if _, err := ParsePolicy("bin-paking"); !refuse.Is(err) || !strings.Contains(err.Error(), `did you mean "bin-packing"`) {
		t.Errorf("got %v", err)
	}
	if slices.Contains(PolicyNames(), string(FirstFit)) {
		t.Error("first-fit is only a yardstick")
	}
}

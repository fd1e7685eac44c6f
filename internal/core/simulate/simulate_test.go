package simulate

import (
	"fmt"
	"math/rand"
	"slices"
	"testing"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

func cluster(count int) []*place.Node {
	nodes := make([]*place.Node, count)
	for i := range nodes {
		n := &place.Node{Name: fmt.Sprint("n", i), CPUs: unit.CPUs(24+i%2*40) * unit.CPU, Shares: true}
		for j := range 4 {
			n.Cards = append(n.Cards, place.OpaqueCard(n.Name, j, "G"))
		}
		nodes[i] = n
	}
	return nodes
}

func trace(count int) []place.Workload {
	specs := []gpu.Spec{{Count: 1}, {Share: 700}, {Share: 450}, {Share: 300}, {Share: 180}, {Count: 2}, {}}
	workloads := make([]place.Workload, count)
	for i := range workloads {
		workloads[i] = place.Workload{Name: fmt.Sprintf("w%04d", i), Request: job.Request{
			CPUs: unit.CPUs(2+i%3*3) * unit.CPU, GPU: gpu.Request{Spec: specs[i%len(specs)]},
		}}
	}
	return workloads
}

func scenario(t *testing.T, nodes, workloads int) *Scenario {
	t.Helper()
	s, err := NewScenario(cluster(nodes), trace(workloads))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestStreamsAskForTheOverload(t *testing.T) {
	for _, workloads := range []int{7, 2000} {
		s := scenario(t, 20, workloads)
		stream, _ := s.Draw(1)
		var total float64
		for _, a := range stream {
			total += a.Demand
		}
		if total < s.target()-2*card || total > s.target()+card {
			t.Errorf("from %d workloads: a demand of %g for a target of %g", workloads, total, s.target())
		}
	}
}

func TestThinDeletesAsTheProtocolDoes(t *testing.T) {
	var stream []*Arrival
	for i := range 100 {
		stream = append(stream, &Arrival{Demand: float64(i % 5)})
	}
	want, random := slices.Clone(stream), rand.New(rand.NewSource(1))
	for excess := 120.0; excess > 0; {
		at := random.Intn(len(want))
		excess -= want[at].Demand
		want = slices.Delete(want, at, at+1)
	}
	if got := thin(stream, 120, rand.New(rand.NewSource(1))); !slices.Equal(got, want) {
		t.Errorf("kept %d arrivals, not the same as the protocol's %d", len(got), len(want))
	}
}

func TestLeastWasteLeavesLessIdle(t *testing.T) {
	s := scenario(t, 60, 210)
	idle := func(o Options) float64 { return Mean([]Result{s.Run(1, o), s.Run(2, o), s.Run(3, o)}).Idle }
	bestFit, online := idle(Options{Policy: place.BestFit}), idle(Options{})
	if learned, batch := idle(Options{Learn: true}), idle(Options{Moves: place.Unlimited}); online >= bestFit || learned >= bestFit || batch > online {
		t.Errorf("idle GPUs: best-fit %.1f, online %.1f, learned %.1f, batch %.1f", bestFit, online, learned, batch)
	}
}

func TestASeedRepeats(t *testing.T) {
	s := scenario(t, 10, 50)
	for _, name := range place.PolicyNames() {
		o := Options{Policy: place.Policy(name), Moves: 5, Learn: true}
		if first, again := s.Run(4, o), s.Run(4, o); first != again || first.FirstRejection == 0 || first.Allocated[Overload] > 100 {
			t.Errorf("%s: %+v and then %+v", name, first, again)
		}
	}
}

func TestNothingToMeasureIsRefused(t *testing.T) {
	if _, err := NewScenario([]*place.Node{{Name: "cpu"}}, trace(7)); !refuse.Is(err) {
		t.Errorf("with no cards: %v", err)
	}
	if _, err := NewScenario(cluster(1), []place.Workload{{Name: "cpu"}}); !refuse.Is(err) {
		t.Errorf("with no demand: %v", err)
	}
}

func TestChurnStrandsLessThanFirstFit(t *testing.T) {
	cards, err := gpu.Declare("A100-40GB:6", "n")
	if err != nil {
		t.Fatal(err)
	}
	n := &place.Node{Name: "n", CPUs: 64 * unit.CPU}
	for _, c := range cards {
		n.Cards = append(n.Cards, place.Card{Card: c, Sliced: gpu.GeometryOf(c), Reshape: true})
	}
	churn := Churn{Nodes: []*place.Node{n}, Load: 0.9, Arrivals: 2000}
	for _, units := range []int{14, 14, 28, 42, 56} {
		churn.Shapes = append(churn.Shapes, place.Shape{Request: job.Request{GPU: gpu.Request{Units: units}}, Weight: 1})
	}
	if ours, first := churn.Run(place.LeastWaste, 1), churn.Run(place.FirstFit, 1); ours.Stranded >= first.Stranded {
		t.Errorf("least-waste %+v, first-fit %+v", ours, first)
	}
}

package main

import (
	"fmt"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/simulate"
	"github.com/croft/croft/internal/core/unit"
)

// migChurn is 32 A100s in MIG mode, and requests that need each of their profiles.
func migChurn() (simulate.Churn, error) {
	c := simulate.Churn{Load: 0.9, Arrivals: 3000}
	for i := range 8 {
		n := &place.Node{Name: fmt.Sprint("n", i), CPUs: 64 * unit.CPU, Memory: 512 * unit.GiB}
		cards, err := gpu.Declare("A100-40GB:4", n.Name)
		if err != nil {
			return c, err
		}
		for _, card := range cards {
			card.MIG = true
			n.Cards = append(n.Cards, place.Card{Card: card, Sliced: gpu.GeometryOf(card), Reshape: true})
		}
		c.Nodes = append(c.Nodes, n)
	}
	for _, s := range []struct {
		gib    unit.Bytes
		units  int
		weight float64
	}{{4, 0, 35}, {9, 0, 15}, {9, 28, 20}, {18, 0, 15}, {18, 56, 10}, {36, 0, 5}} {
		c.Shapes = append(c.Shapes, place.Shape{Request: job.Request{GPU: gpu.Request{Memory: s.gib * unit.GiB, Units: s.units}}, Weight: s.weight})
	}
	return c, nil
}

func (b *bench) mig() error {
	churn, err := migChurn()
	if err != nil {
		return err
	}
	mean := func(policy place.Policy) (sum simulate.ChurnResult) {
		for _, seed := range b.seeds {
			r := churn.Run(policy, uint64(seed))
			sum.Stranded += r.Stranded / float64(len(b.seeds))
			sum.Refused += r.Refused / float64(len(b.seeds))
		}
		return sum
	}
	ours, first := mean(place.LeastWaste), mean(place.FirstFit)
	b.judge("MIG: compute stranded", fmt.Sprintf("%.1f%%", ours.Stranded), fmt.Sprintf("first-fit %.1f%%", first.Stranded), "less", ours.Stranded < first.Stranded)
	b.note("MIG: demand turned away", fmt.Sprintf("%.1f%%", ours.Refused), fmt.Sprintf("first-fit %.1f%%", first.Refused))
	return nil
}

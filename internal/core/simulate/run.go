package simulate

import (
	"math"

	"github.com/croft/croft/internal/core/place"
)

// Options say how a run places.
type Options struct {
	Policy place.Policy
	// Moves is how many times a placed workload may be moved to make room. With place.Unlimited the run is a batch plan.
	Moves int
	// Learn keeps the trace's mix from the policy, which learns it from what has arrived.
	Learn bool
}

// Result is the outcome of a run, or the mean of several. Percentages are of the cluster's cards.
type Result struct {
	// Allocated is the percentage allocated when each whole percentage had arrived.
	Allocated [Overload + 1]float64 `json:"allocated_percent"`
	// Idle is the cards' worth that is unallocated at the end.
	Idle float64 `json:"idle_gpus"`
	// FirstRejection is the percentage that had arrived when a workload first did not fit, or at the end if all did.
	FirstRejection float64 `json:"first_rejection_percent"`
	Placed         float64 `json:"placed"`
	Rejected       float64 `json:"rejected"`
	Moves          float64 `json:"moves"`
}

// Run simulates one seed.
func (s *Scenario) Run(seed int64, o Options) Result {
	stream, nodes := s.Draw(seed)
	chooser := place.Chooser{Policy: o.Policy, Mix: s.mix, Seed: uint64(seed)}
	if o.Learn {
		chooser.Mix = &place.Mix{}
	}
	packer := place.NewPacker(nodes, chooser, o.Moves)
	var r Result
	var steps [Overload + 1]float64
	var arrived, allocated float64
	relearn := 0
	for i, a := range stream {
		if o.Learn {
			// A new mix has every node scored afresh, so it is taken up less often as it settles.
			if chooser.Mix.Observe(a.Request); i == relearn {
				packer.Expect(chooser.Mix)
				relearn += 1 + min(i/8, max(250, len(stream)/50))
			}
		}
		if arrived += a.Demand; r.Rejected == 0 {
			r.FirstRejection = 100 * arrived / s.capacity
		}
		if packer.Admit(a.Workload) {
			allocated += a.Demand
			r.Placed++
		} else {
			r.Rejected++
		}
		if at := int(math.Round(100 * arrived / s.capacity)); at <= Overload {
			r.Allocated[at] += 100 * allocated / s.capacity
			steps[at]++
		}
	}
	for at := range steps {
		if steps[at] > 0 {
			r.Allocated[at] /= steps[at]
		} else if at > 0 {
			r.Allocated[at] = r.Allocated[at-1]
		}
	}
	r.Idle, r.Moves = (s.capacity-allocated)/card, float64(packer.Moves())
	return r
}

// Mean averages results.
func Mean(results []Result) Result {
	var mean Result
	n := float64(len(results))
	for i := range results {
		r := &results[i]
		for at := range r.Allocated {
			mean.Allocated[at] += r.Allocated[at] / n
		}
		mean.Idle += r.Idle / n
		mean.FirstRejection += r.FirstRejection / n
		mean.Placed += r.Placed / n
		mean.Rejected += r.Rejected / n
		mean.Moves += r.Moves / n
	}
	return mean
}

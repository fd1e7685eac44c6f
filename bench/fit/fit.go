package main

import (
	"math"

	"github.com/croft/croft/internal/core/estimate"
)

// prior is where the search starts, and where a constant stays when no run bears on it.
func prior() estimate.Constants {
	return estimate.Constants{Matrix: 0.9, Attention: 0.5, FP8: 1.6, Traffic: 3, FusedTraffic: 2, Dequantise: 6, Link: 0.7}
}

func fields(c *estimate.Constants) []*float64 {
	return []*float64{&c.Matrix, &c.Attention, &c.FP8, &c.Traffic, &c.FusedTraffic, &c.Dequantise, &c.Link}
}

const (
	// softness is the log error beyond which a run pulls no harder, so that outliers do not steer.
	softness = 0.1
	// pull is the cost of moving a constant by a factor of e from its prior.
	pull = 0.01
)

// fit minimises the log error of speed by compass search. A source's weight grows with the square
// root of its rows, since they are near twins and the next trainer is like none of them.
func fit(runs []estimate.Run) estimate.Constants {
	var timed []estimate.Run
	rows := map[string]float64{}
	for _, r := range runs {
		if r.Speed > 0 {
			timed = append(timed, r)
			rows[r.Source]++
		}
	}
	best, start := prior(), prior()
	loss := func(c estimate.Constants) float64 {
		var sum, weights, distance float64
		for _, r := range timed {
			weight := 1 / math.Sqrt(rows[r.Source])
			sum += weight * math.Hypot(softness, math.Log(c.Speed(r.Setup, r.Card)/r.Speed))
			weights += weight
		}
		for i, field := range fields(&c) {
			distance += math.Pow(math.Log(*field / *fields(&start)[i]), 2)
		}
		return sum/max(weights, 1) + pull*distance
	}
	least := loss(best)
	for step := 0.25; step > 0.001; {
		before := least
		for i := range fields(&best) {
			for _, factor := range []float64{1 + step, 1 / (1 + step)} {
				trial := best
				*fields(&trial)[i] *= factor
				if l := loss(trial); l < least {
					best, least = trial, l
				}
			}
		}
		if least == before {
			step /= 2
		}
	}
	return best
}

// heldOut predicts each run with constants that were fitted without its source.
func heldOut(runs []estimate.Run) []estimate.Prediction {
	without := map[string]estimate.Constants{}
	predictions := make([]estimate.Prediction, len(runs))
	for i, r := range runs {
		if _, ok := without[r.Source]; !ok {
			var others []estimate.Run
			for _, other := range runs {
				if other.Source != r.Source {
					others = append(others, other)
				}
			}
			without[r.Source] = fit(others)
		}
		predictions[i] = without[r.Source].Predict(r)
	}
	return predictions
}

package estimate

import (
	"math"
	"slices"

	"github.com/croft/croft/internal/core/unit"
)

// Run is one training run on a known card, with what was measured of it. A measurement of 0 is absent.
type Run struct {
	ID string
	// Source names who measured it.
	Source string
	Setup  Setup
	Card   Card
	// Usable is the memory that the run could have.
	Usable unit.Bytes

	Speed, PeakGiB float64
	// OutOfMemory and Worked are both false when the outcome is not known.
	OutOfMemory, Worked bool
}

// Prediction is what the model says of a Run.
type Prediction struct {
	ID      string  `json:"id"`
	Speed   float64 `json:"tokens_per_s_per_gpu"`
	PeakGiB float64 `json:"peak_mem_gib"`
	Fit     Fit     `json:"fit"`
}

// Predict reads only a run's setup and card.
func (c Constants) Predict(r Run) Prediction {
	memory := r.Setup.Memory()
	return Prediction{r.ID, c.Speed(r.Setup, r.Card), GiB(memory.Peak()), memory.On(r.Usable)}
}

// Score compares predictions with measurements.
type Score struct {
	// Speed and Memory hold absolute errors, as shares of the measured values.
	Speed, Memory []float64
	// Of the runs that ran out of memory and of those that worked, how many there were and how many were called Fits.
	OutOfMemory, OutOfMemoryPassed, Worked, WorkedPassed int
}

// Add counts one run.
func (s *Score) Add(r Run, p Prediction) {
	if r.Speed > 0 {
		s.Speed = append(s.Speed, math.Abs(p.Speed/r.Speed-1))
	}
	if r.PeakGiB > 0 {
		s.Memory = append(s.Memory, math.Abs(p.PeakGiB/r.PeakGiB-1))
	}
	passed := 0
	if p.Fit == Fits {
		passed = 1
	}
	switch {
	case r.OutOfMemory:
		s.OutOfMemory, s.OutOfMemoryPassed = s.OutOfMemory+1, s.OutOfMemoryPassed+passed
	case r.Worked:
		s.Worked, s.WorkedPassed = s.Worked+1, s.WorkedPassed+passed
	}
}

// Quantile interpolates between the nearest two values, and is 0 when there are none.
func Quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	at, part := math.Modf(q * float64(len(sorted)-1))
	low := int(at)
	return sorted[low] + part*(sorted[min(low+1, len(sorted)-1)]-sorted[low])
}

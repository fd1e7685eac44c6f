package control

import (
	"os"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/measure"
	"github.com/croft/croft/internal/sizing"
)

// timedTasks is how many of a sweep's successes are timed.
const timedTasks = 200

// Record sets what a job took beside what was expected of it.
func (c *Controller) Record(id job.ID) (measure.Record, error) {
	j, err := c.store.Job(id)
	if err != nil {
		return measure.Record{}, orNotFound(err, id)
	}
	r, err := c.timings(j)
	if err != nil {
		return r, err
	}
	peaks, err := c.store.Peaks(id, j.Span(0))
	if err != nil {
		return r, err
	}
	r.Memory, r.GPUMemory, r.Elapsed = peaks.Memory, peaks.GPUMemory, max(peaks.Wall, peaks.Elapsed)
	r.Suggestions, err = c.Suggestions(id)
	return r, err
}

func (c *Controller) timings(j *ledger.Job) (measure.Record, error) {
	spec := j.Spec
	r := measure.Record{
		Job: j.ID.String(), Steps: len(spec.Steps), Request: spec.Steps[0].Request, Rent: spec.Rent, Basis: spec.Basis, Forecasts: spec.Forecasts,
		Timings: []measure.Timing{},
	}
	allocations := c.allocationCache(j)
	for task, timed, end := 0, 0, j.Span(0).To; task < end && timed < timedTasks; task++ {
		if j.StateOf(task) != job.Succeeded {
			continue
		}
		attempts, err := c.attempts(j, ledger.Span{From: task, To: task + 1}, allocations)
		if err != nil {
			return r, err
		}
		if timed++; len(attempts) == 0 {
			continue
		}
		last := attempts[len(attempts)-1]
		if last.Where.Request != nil { // a retry may have needed more
			r.Request = *last.Where.Request
		}
		r.Add(timingOf(spec, attempts))
	}
	return r, nil
}

func timingOf(spec *job.Spec, attempts []Attempt) measure.Timing {
	last := attempts[len(attempts)-1]
	t := measure.Timing{Time: last.Wall, Cards: len(last.Where.Placement.Cards)}
	for _, earlier := range attempts[:len(attempts)-1] {
		// Without a checkpoint folder of its own, a task is taken to have started afresh.
		if len(spec.Checkpoint) > 0 {
			t.Time, t.Resumed = t.Time+earlier.Wall, true
		}
	}
	var card gpu.Card
	if t.Cards > 0 {
		hold := last.Where.Placement.Cards[0]
		card, t.Shared = hold.Card, hold.Share > 0 || hold.Slice != nil
		t.Model, t.Memory = card.Canonical(), card.Sold()
	} else { // an engine chose the cards
		t.Cards = spec.Steps[0].Request.GPU.Cards()
	}
	if forecast, ok := spec.Forecasts.Find(card); ok {
		t.Forecast = &forecast
	}
	return t
}

// learn has a job that has just been recorded as a success correct later estimates. That is done
// before anyone hears of its end, so that the next estimate has it. Only the home's own account reads
// the corrections, so only its jobs make them.
func (s *state) learn(j *ledger.Job) {
	if j.State != job.Succeeded || j.Spec.Basis.Trainer == "" || int(j.Owner) != os.Geteuid() {
		return
	}
	r, err := s.timings(j)
	if runs := sizing.Lessons(r); err == nil && len(runs) > 0 {
		err = sizing.Record(s.store.Dir(), runs...)
	}
	if err != nil {
		s.log.Warn("could not correct estimates by a run", "job", j.ID, "error", err)
	}
}

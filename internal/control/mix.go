package control

import (
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/schedule"
	"github.com/croft/croft/internal/store"
)

const (
	// recalledJobs is how much history a new server learns the mix from.
	recalledJobs = 200
	// heaviestSweep keeps one sweep from being all that a policy plans for.
	heaviestSweep = 50
)

func (s *state) recallHistory() error {
	recent, _, err := s.store.Recent(store.Filter{States: []job.State{job.Running, job.Succeeded, job.Failed}}, recalledJobs)
	for _, j := range recent {
		for range min(j.Tasks.Total, heaviestSweep) {
			s.history.Observe(j.Request)
		}
	}
	return err
}

// expectedMix is the work that policies keep room for: what has run lately, and what waits now.
func (s *state) expectedMix() *place.Mix {
	if !s.queue.WantsCards() {
		return &s.history
	}
	mix := s.history.Clone()
	s.queue.Heads(func(first schedule.Waiter, waiting int) {
		mix.Add(first.Request, float64(min(heaviestSweep, first.Want+waiting-1)))
	})
	return mix
}

package control

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
)

const (
	// surveyEvery is how often cards and remote workers are looked at while work waits for them. Otherwise they are left alone.
	surveyEvery = 2 * time.Second
	// surveyEngineEvery is gentler, since an engine's slots seldom change.
	surveyEngineEvery = time.Minute
	// describeTime is how long the server's start, or an apply, waits for a survey that should be quick.
	describeTime = 2 * time.Second
)

// describe makes the first, quick survey of some fleets. Those that fail or are slow are left undescribed.
func describe(ctx context.Context, fleets []*fleet) (failed *fleet, err error) {
	type answer struct {
		fleet  *fleet
		survey backend.Survey
		err    error
	}
	ctx, cancel := context.WithTimeout(ctx, describeTime)
	defer cancel()
	answers := make(chan answer, len(fleets))
	for _, f := range fleets {
		go func() {
			survey, err := f.backend.Survey(ctx, f.Fleet, time.Time{})
			answers <- answer{f, survey, err}
		}()
	}
	for range fleets {
		select {
		case <-ctx.Done():
			return failed, err
		case a := <-answers:
			if a.err == nil {
				a.fleet.setSurvey(a.survey)
			} else if err == nil && !errors.Is(a.err, context.DeadlineExceeded) {
				failed, err = a.fleet, a.err
			}
		}
	}
	return failed, err
}

func (f *fleet) setSurvey(survey backend.Survey) {
	if survey.Slots > 0 {
		survey.Workers = nil
	}
	f.survey, f.undescribed = survey, survey.Remote && survey.Slots == 0 && len(survey.Workers) == 0 && !f.rents()
}

// keepSurveying looks at fleets for as long as that can change a decision.
func (s *state) keepSurveying() {
	cards := s.queue.WantsCards() || slices.ContainsFunc(s.held, func(h *held) bool { return len(h.Placement.Cards) > 0 && (h.Renewable() || h.Move != nil) })
	for _, f := range s.fleets {
		wanted, every := cards || f.awaited && !f.cardsKnown(), surveyEvery
		if f.far() {
			wanted = f.surveyed.IsZero() && !f.engine() || s.queue.Awaits(f.Name) ||
				slices.ContainsFunc(s.held, func(h *held) bool {
					return h.Fleet == f.Name && h.Waiting() && !h.Withdrawn || h.Move != nil && h.Move.Fleet == f.Name
				})
		}
		if f.engine() {
			every = surveyEngineEvery
		} else if f.rents() && !wanted {
			wanted, every = s.surveyRented(f)
		}
		switch next := f.surveyed.Add(every); {
		case f.survey.Fixed || !wanted:
		case s.now.Before(next):
			s.wake(next)
		default:
			s.survey(f)
		}
	}
}

// survey starts a reading of a fleet, unless one is under way.
func (s *state) survey(f *fleet) {
	if f.surveying != nil {
		return
	}
	done, since := make(chan struct{}), s.now.Add(-freshEnough/2)
	for _, freed := range f.freed {
		if freed.After(since) {
			since = freed
		}
	}
	f.surveying, f.surveyBegan = done, s.now
	guests := s.guestsOf(f)
	s.helpers.Go(func() {
		defer close(done)
		await := askGuests(s.ctx, f.backend, f.Fleet, guests, since)
		survey, err := f.backend.Survey(s.ctx, f.Fleet, since)
		heard := await()
		_ = s.look(s.ctx, func(s *state) { s.takeSurvey(f, survey, err, heard) }) // fails only when the state has ended
	})
}

func (s *state) takeSurvey(f *fleet, survey backend.Survey, err error, heard map[ledger.Owner]testimony) {
	if err != nil {
		survey = f.survey
		survey.Blind, survey.CardsRead, survey.Warnings = true, s.now, []string{err.Error()}
	}
	if f.witnesses != nil {
		survey = f.weigh(testimony{survey, err, true}, heard)
	}
	f.hung = survey.Blind && s.now.Sub(f.surveyBegan) > statusPatience
	before, known := f.survey, f.cardsKnown()
	f.setSurvey(survey)
	if f.surveyed, f.surveying, s.replan = s.now, nil, true; !known || before.Slots != survey.Slots || !slices.EqualFunc(before.Workers, f.survey.Workers, sameMachine) {
		s.reindex(before.Remote || slices.ContainsFunc(s.fleets, (*fleet).far))
	}
	if f.witnesses != nil {
		s.recloseHosts(f)
	}
	for _, worker := range f.survey.Workers {
		for _, card := range worker.Cards {
			if !survey.Blind && !f.contested[worker.Name] && len(s.occupancy(f, worker.Name, card).Outsiders) > 0 {
				f.intruded[cardRef{worker.Name, card.UUID}] = s.now
			}
		}
	}
}

func sameMachine(a, b backend.Worker) bool {
	return a.Name == b.Name && a.CPUs == b.CPUs && a.Memory == b.Memory && a.OS == b.OS && a.Arch == b.Arch &&
		slices.EqualFunc(a.Cards, b.Cards, func(a, b backend.Card) bool { return a.UUID == b.UUID })
}

// reindex takes note that a fleet has other machines than it had, which is rare. Without all, only its cards can matter.
func (s *state) reindex(all bool) {
	for _, j := range s.jobs {
		if all || slices.ContainsFunc(j.Spec.Steps, func(step job.Step) bool { return step.Needs.OfCards() }) {
			s.index(j)
		}
	}
}

// refresh waits until every fleet's workers have been looked at within maxAge, or ctx ends.
func (c *Controller) refresh(ctx context.Context, maxAge time.Duration) error {
	return c.refreshSome(ctx, maxAge, func(f *fleet) bool { return f.distance() != ledger.Engine })
}

func (c *Controller) refreshSome(ctx context.Context, maxAge time.Duration, wanted func(*fleet) bool) error {
	var pending []chan struct{}
	missed := false // a survey that is under way does not ask the caller
	err := c.look(ctx, func(s *state) {
		for _, f := range s.fleets {
			if unheard := f.unheard(ctx); !f.survey.Fixed && (unheard || f.surveyed.IsZero() || s.now.Sub(f.surveyed) > maxAge) && wanted(f) {
				if owner, known := backend.OwnerOf(ctx); known {
					s.witness(f, owner)
				}
				missed = missed || unheard && f.surveying != nil
				s.survey(f)
				pending = append(pending, f.surveying)
			}
		}
	})
	for _, done := range pending {
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if missed && err == nil {
		return c.refreshSome(ctx, surveyEngineEvery, wanted)
	}
	return err
}

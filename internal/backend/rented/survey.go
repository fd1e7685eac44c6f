package rented

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/rent"
)

// surveyPatience keeps a machine that is booting from holding up the rest. It is asked again at the next survey.
const surveyPatience = 8 * time.Second

// Survey implements backend.Backend. A fleet has no workers while nothing is rented.
func (b *Backend) Survey(ctx context.Context, fleet farm.Fleet, cardsSince time.Time) (backend.Survey, error) {
	ctx, cancel := context.WithTimeout(ctx, surveyPatience)
	defer cancel()
	workers := b.roster.Workers(fleet.Name)
	parts := make([]backend.Survey, len(workers))
	var asking sync.WaitGroup
	for i, w := range workers {
		asking.Go(func() { parts[i] = b.surveyMachine(ctx, fleet, w, cardsSince) })
	}
	asking.Wait()
	all := backend.Survey{Remote: true, CardsRead: cardsSince}
	for i, part := range parts {
		all.Workers, all.Blind = append(all.Workers, part.Workers[0]), all.Blind || part.Blind
		for _, warning := range part.Warnings {
			all.Warnings = append(all.Warnings, workers[i].Name+": "+warning)
		}
	}
	return all, nil
}

// surveyMachine gives a survey of exactly one worker.
func (b *Backend) surveyMachine(ctx context.Context, fleet farm.Fleet, w rent.Worker, cardsSince time.Time) backend.Survey {
	m := b.machine(w)
	survey, err := backend.Survey{}, errors.New(w.Name+" has not been asked yet")
	if !cardsSince.IsZero() {
		survey, err = m.Survey(ctx, fleet, cardsSince)
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("%s is slow to answer, and croft keeps trying", w.Name)
	case err == nil && len(survey.Workers) != 1:
		err = fmt.Errorf("%s describes %d machines", w.Name, len(survey.Workers))
	case err == nil && hasGuest(w) && (!survey.Workers[0].Plausible() || !backend.Plain(survey.Workers[0].Unreachable)):
		err = fmt.Errorf("%s describes a machine that cannot exist", w.Name)
	}
	if err != nil {
		survey = backend.Survey{Workers: []backend.Worker{{Unreachable: err.Error()}}}
	}
	if survey.Workers[0].Name = w.Name; !w.Deadline.IsZero() && !time.Now().Before(b.rentalOf(w).Closing()) {
		survey.Workers[0].Unreachable = w.Name + " is about to reach its deadline"
	}
	if trouble := m.trouble.Load(); trouble != nil && *trouble != "" {
		why := *trouble
		if hasGuest(w) { // everyone is warned, and it may quote their files
			why = "may not be able to upload its results, or to end itself"
		}
		survey.Warnings = append(survey.Warnings, "keep this computer awake, since the machine "+why)
	}
	survey.Warnings = slices.DeleteFunc(survey.Warnings, func(text string) bool { return hasGuest(w) && !backend.Plain(text) })
	return survey
}

// hasGuest reports whether another account than the server's is root on a machine, and so decides what it says.
func hasGuest(w rent.Worker) bool { return w.Tenant != nil && int(*w.Tenant) != os.Geteuid() }

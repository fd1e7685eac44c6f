package control

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/ledger"
)

// observe enters a report in the books, and reports whether it closed the allocation.
func (s *state) observe(h *held, report backend.Report) (closed bool) {
	if !h.Closed.IsZero() { // it was declared lost, so only its end is of interest
		return report.Death != nil || slices.ContainsFunc(report.Events, func(e lease.Event) bool { return e.Exit != nil })
	}
	if h.pending = oneLine(report.Pending); len(report.Events) > 0 {
		h.Begin(s.now)
	} else if report.Death == nil {
		s.watchers.notify(h.Job)
		return false
	}
	if report.Death == nil && !slices.ContainsFunc(report.Events, func(e lease.Event) bool { return e.Progress == nil && e.Use == nil }) {
		defer s.announce(h)
	} else {
		defer s.touch(h.job)
	}
	h.Cursor = report.Cursor
	for _, event := range report.Events {
		if event.Exit != nil {
			s.close(h, nil, event.Exit.At)
			return true
		}
		attempt, err := h.record(event)
		if err != nil && !h.doubted {
			h.doubted = true
			s.log.Warn("ignoring a journal record, and any more like it", "job", h.Job, "error", err)
		} else if attempt != nil {
			s.ended(h, *attempt)
		}
	}
	if report.Death != nil {
		s.close(h, report.Death, s.now)
	}
	return report.Death != nil
}

// mostRunning bounds what a forged journal can have the server keep. A runner runs one task at a time.
const mostRunning = 16

func (h *held) record(event lease.Event) (*ledger.Attempt, error) {
	if event.Start != nil && h.Step != ledger.WholeJob && len(h.Running) >= mostRunning {
		return nil, fmt.Errorf("allocation %d started task %d with %d still running", h.ID, event.Start.Task, len(h.Running))
	}
	return h.job.Record(h.Allocation, event)
}

// announce tells a job's followers of progress. That decides nothing, and the
// journal keeps it, so it goes to disk only with the job's next change.
func (s *state) announce(h *held) {
	if s.now.Sub(h.announced) >= announceEvery {
		h.announced = s.now
		s.watchers.notify(h.Job)
	}
}

func (s *state) close(h *held, death *ledger.Death, at time.Time) {
	if at.Before(h.Opened) || at.After(s.now) { // the runner's clock is not ours
		at = s.now
	}
	if death != nil && death.Final && h.Step != ledger.WholeJob && s.leaveOut(h, death.Message) {
		h.Withdrawn = true // which spares the job
	}
	s.ended(h, h.job.Close(h.Allocation, death, at)...)
	s.account(h.job.Uses(h.Allocation, at)...)
	s.changes.Allocations = append(s.changes.Allocations, h.Allocation)
	s.held = slices.DeleteFunc(s.held, func(other *held) bool { return other == h })
	if f := s.fleetOf(h); f != nil && !f.survey.Fixed {
		for _, card := range h.Placement.Cards {
			f.freed[cardRef{h.Placement.Node, card.UUID}] = s.now
		}
	}
	if h.Move != nil {
		s.arrive(h)
	}
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

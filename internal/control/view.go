package control

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/schedule"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/store"
)

// View is a job as it stands.
type View struct {
	ledger.Summary
	// Waits has a reason for every queued task.
	Waits   []Wait
	Unknown []Unknown
	// TimeLeft is nil if there is nothing to estimate it from.
	TimeLeft   *unit.Duration
	Cancelling bool
	// Cost is what has been spent on it.
	Cost unit.USD
	// Percent is nil until a task reports its progress.
	Percent *float64
	// Steps, for a job of several, and Attachments may be large, and are not in listings.
	Steps       []ledger.Step
	Attachments *job.Attachments
	// Deliveries are those to its webhook, and are not in listings either.
	Deliveries []store.Delivery
}

// detail adds what listings leave out.
func (v *View) detail(j *ledger.Job) {
	if v.Attachments = j.Spec.Attachments; j.Several {
		v.Steps = j.Steps()
	}
}

// Wait is why some of a step's tasks have not started.
type Wait struct {
	Step  string
	Tasks int
	// Request is the one in force for those tasks. It is nil for those that are lent already.
	Request *job.Request
	schedule.Reason
	// SpillTo are the fleets that may take them too from SpillAt.
	SpillTo []string
	SpillAt time.Time
}

// View describes one job.
func (c *Controller) View(ctx context.Context, id job.ID) (View, error) {
	summary, err := c.store.Summary(id)
	if err != nil {
		return View{}, orNotFound(err, id)
	}
	views, err := c.views(ctx, []ledger.Summary{summary}, true)
	view := views[0]
	if err == nil && view.Notify != "" {
		view.Deliveries, err = c.store.Deliveries(id)
	}
	if err == nil && (view.Several && view.Steps == nil || view.Attached != "" && view.Attachments == nil) { // it is over
		j, err := c.store.Job(id)
		if err != nil {
			return view, orNotFound(err, id)
		}
		view.detail(j)
	}
	return view, err
}

// Recent lists the jobs of most interest: see store.Recent.
func (c *Controller) Recent(ctx context.Context, filter store.Filter, limit int) (views []View, more bool, err error) {
	summaries, more, err := c.store.Recent(filter, limit)
	if err != nil {
		return nil, false, err
	}
	views, err = c.views(ctx, summaries, false)
	return views, more, err
}

// Page lists jobs by id, from after a given one.
func (c *Controller) Page(ctx context.Context, filter store.Filter, after job.ID, limit int) (views []View, more bool, err error) {
	summaries, err := c.store.Page(filter, after, limit+1)
	if err != nil {
		return nil, false, err
	}
	views, err = c.views(ctx, summaries[:min(limit, len(summaries))], false)
	return views, len(summaries) > limit, err
}

// views adds what only the loop knows to committed summaries.
func (c *Controller) views(ctx context.Context, summaries []ledger.Summary, detailed bool) ([]View, error) {
	views := make([]View, len(summaries))
	for i, summary := range summaries {
		views[i].Summary, views[i].Percent, views[i].Cost = summary, summary.Progress(), c.cost(summary.ID)
	}
	if !slices.ContainsFunc(summaries, func(s ledger.Summary) bool { return !s.State.Final() }) {
		return views, nil
	}
	return views, c.look(ctx, func(s *state) {
		explainer := sync.OnceValue(func() schedule.Explainer { return schedule.Explain(s.snapshot()) })
		for i := range views {
			v, j := &views[i], s.jobs[views[i].ID]
			if j == nil || v.State.Final() {
				continue
			}
			if v.Cancelling = j.Books.Cancelling; v.Tasks.Queued > 0 && j.Tasks.Queued > 0 {
				v.Waits = s.waits(j, explainer())
			}
			if v.Percent, v.Status, v.Unknown = j.Progress(), j.Status, s.unknown(j); detailed {
				v.detail(j)
			}
			if left, ok := j.TimeLeft(s.now); ok {
				v.TimeLeft = &left
			}
		}
	})
}

// Report is what a running task has said of itself, and what it has used so far.
type Report struct {
	lease.Progress
	Usage lease.Usage
}

// Reports returns those of a job's running tasks, by task.
func (c *Controller) Reports(ctx context.Context, id job.ID) (map[int]Report, error) {
	reports := map[int]Report{}
	return reports, c.look(ctx, func(s *state) {
		for _, h := range s.held {
			if h.Job != id {
				continue
			}
			for task, usage := range h.Uses {
				reports[task] = Report{Usage: usage}
			}
			for _, progress := range h.Reports {
				reports[progress.Task] = Report{progress, h.Uses[progress.Task]}
			}
		}
	})
}

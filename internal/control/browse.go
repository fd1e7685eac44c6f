package control

import (
	"context"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/store"
)

// timelineBands is the most bands in a timeline.
const timelineBands = 25

// Search lists the wanted jobs, newest first.
func (c *Controller) Search(ctx context.Context, wanted store.Wanted, limit int) (views []View, more bool, err error) {
	summaries, err := c.store.Search(ctx, wanted, limit+1)
	if err != nil {
		return nil, false, err
	}
	views, err = c.views(ctx, summaries[:min(limit, len(summaries))], false)
	return views, len(summaries) > limit, err
}

// Owners lists everyone who has a job.
func (c *Controller) Owners() ([]ledger.Owner, error) { return c.store.Owners() }

// Band is the tasks from one number up to another, and when they ran.
type Band struct {
	From  int        `json:"from"`
	To    int        `json:"to"`
	Tasks job.Counts `json:"tasks"`
	// Runs are a single task's attempts. Several tasks have at most one run, with no state unless
	// one is running, from their first start to their last end as store.Extent finds them.
	Runs []Run `json:"runs"`
}

// Run is a stretch of time in a timeline.
type Run struct {
	State   job.State `json:"state,omitempty"`
	Started time.Time `json:"started_at"`
	// Ended is zero while it goes on.
	Ended time.Time `json:"ended_at,omitzero"`
}

// Timeline cuts a span of a job's tasks into a few bands. Its cost does not grow with the span.
func (c *Controller) Timeline(id job.ID, tasks ledger.Span) ([]Band, error) {
	j, err := c.store.Job(id)
	if err != nil {
		return nil, orNotFound(err, id)
	}
	if tasks.To = min(tasks.To, j.Tasks.Total); tasks.Len() <= 0 {
		return nil, refuse.Errorf("job %s has no tasks in that range; they are numbered from 0 to %d", id, j.Tasks.Total-1)
	}
	var bands []Band
	allocations, width := c.allocationCache(j), bandWidth(tasks.Len())
	for from := tasks.From; from < tasks.To; from += width {
		span := ledger.Span{From: from, To: min(from+width, tasks.To)}
		band, whole := bandOf(j, span)
		if span.Len() == 1 {
			attempts, err := c.attempts(j, span, allocations)
			if err != nil {
				return nil, err
			}
			for _, a := range attempts {
				band.Runs = append(band.Runs, Run{a.State, a.Started, a.Ended})
			}
		} else {
			started, ended, err := c.store.Extent(id, span)
			if err != nil {
				return nil, err
			}
			if whole.State == "" {
				whole.Ended = ended
			}
			if whole.reach(started); !whole.Started.IsZero() {
				band.Runs = append(band.Runs, whole)
			}
		}
		bands = append(bands, band)
	}
	return bands, nil
}

// bandWidth is the least of 1, 2, 5, 10, 20 and so on that makes few enough bands.
func bandWidth(tasks int) int {
	for power := 1; ; power *= 10 {
		for _, width := range []int{power, 2 * power, 5 * power} {
			if width*timelineBands >= tasks {
				return width
			}
		}
	}
}

// bandOf counts a span's tasks, and gives the run of those that are running.
func bandOf(j *ledger.Job, span ledger.Span) (band Band, running Run) {
	n := job.Counts{Total: span.Len(), Succeeded: j.Books.Succeeded.Count(span), Failed: j.Books.Failed.Count(span), Cancelled: j.Books.Cancelled.Count(span)}
	for _, a := range j.Allocations {
		for _, start := range a.Running {
			if start.Task >= span.From && start.Task < span.To && j.StateOf(start.Task) == job.Running {
				n.Running, running.State = n.Running+1, job.Running
				running.reach(start.At)
			}
		}
	}
	n.Queued = n.Total - n.Done() - n.Running
	return Band{From: span.From, To: span.To, Tasks: n, Runs: []Run{}}, running
}

// reach moves the start back to a time, unless that is zero or later.
func (r *Run) reach(start time.Time) {
	if !start.IsZero() && (r.Started.IsZero() || start.Before(r.Started)) {
		r.Started = start
	}
}

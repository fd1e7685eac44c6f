package deputy

import (
	"maps"
	"slices"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/measure"
	"github.com/croft/croft/internal/core/unit"
)

// Bounds on a report, which an honest runner's keeps well within.
const (
	mostEvents     = 4096
	longestMessage = 1000
	longestTask    = 10 * 365 * 24 * time.Hour
	mostMemory     = 1 << 50
)

// vet makes a deputy's report safe to store, to add up and to show to others. Whether
// its events concern tasks that the allocation was lent is for the ledger to judge.
func vet(report backend.Report, traits backend.Traits, now time.Time) (backend.Report, error) {
	if len(report.Events) > mostEvents {
		return backend.Report{}, errTooLarge
	}
	report.Pending = clip(report.Pending, longestMessage)
	if d := report.Death; d != nil {
		d.Message, d.Cause = clip(d.Message, longestMessage), knownCause(d.Cause)
	}
	var events []lease.Event
	for _, e := range report.Events {
		switch {
		case e.Exit != nil:
			e = lease.Event{Exit: &lease.Exit{At: pastTime(e.Exit.At, now)}}
		case e.Start != nil:
			e.Start.At = pastTime(e.Start.At, now)
			e = lease.Event{Start: e.Start}
		case e.End != nil:
			e.End.At, e.End.Outcome, e.End.Usage, e.End.Stored = pastTime(e.End.At, now), vetOutcome(e.End.Outcome), vetUsage(e.End.Usage), nil
			e = lease.Event{End: e.End}
		case e.Skip != nil && !traits.WholeJobs:
			continue
		case e.Skip != nil:
			e = lease.Event{Skip: &lease.Skip{Task: e.Skip.Task, Outcome: vetOutcome(e.Skip.Outcome)}}
		case e.Progress != nil:
			e.Progress.Status = clip(e.Progress.Status, longestMessage)
			e = lease.Event{Progress: e.Progress}
		case e.Use != nil:
			e = lease.Event{Use: &lease.Use{Task: e.Use.Task, Usage: vetUsage(e.Use.Usage)}}
		default:
			e = lease.Event{Ack: e.Ack}
		}
		events = append(events, e)
	}
	report.Events = events
	return report, nil
}

// pastTime also drops the zone: JSON reads some that it cannot write, which would fail every commit.
func pastTime(t, now time.Time) time.Time {
	if t.After(now) || t.Before(now.Add(-longestTask)) {
		t = now
	}
	return time.Unix(0, t.UnixNano())
}

func knownCause(cause job.Cause) job.Cause {
	if cause == "" || slices.Contains(job.AttemptCauses, cause) || cause == job.Dependency || cause == job.OverBudget {
		return cause
	}
	return job.Lost
}

func vetOutcome(o lease.Outcome) lease.Outcome {
	if !slices.Contains(job.States, o.State) {
		o.State = ""
	}
	o.Cause, o.Message = knownCause(o.Cause), clip(o.Message, longestMessage)
	return o
}

func within[T ~int | ~int64](value, most T) T { return min(max(value, 0), most) }

func vetUsage(u lease.Usage) lease.Usage {
	u.Wall, u.CPU = within(u.Wall, unit.Duration(longestTask)), within(u.CPU, unit.Duration(10*longestTask))
	u.PeakMemory, u.MetricNote = within(u.PeakMemory, mostMemory), clip(u.MetricNote, longestMessage)
	if g := u.GPU; g != nil {
		if g.PeakMemory = within(g.PeakMemory, mostMemory); g.Utilization != nil {
			*g.Utilization = within(*g.Utilization, 100)
		}
	}
	if len(u.Metrics) > measure.MaxMetrics {
		u.Metrics = nil
	}
	maps.DeleteFunc(u.Metrics, func(name string, _ float64) bool { return name != clip(name, measure.MaxNameLength) })
	if s := u.Series; s != nil && !plausible(s) {
		u.Series = nil
	}
	return u
}

func plausible(s *lease.Series) bool {
	points := len(s.CPUs)
	return s.Step > 0 && s.Step.Std() <= longestTask && points <= measure.MaxPoints && len(s.Memory) == points &&
		len(s.GPUMemory) <= points && len(s.GPUUtilization) <= points
}

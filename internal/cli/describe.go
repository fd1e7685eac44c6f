package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

func stateCell(state job.State) cell {
	c := text(string(state))
	switch state {
	case job.Queued:
		c.colour = yellow
	case job.Running:
		c.colour = cyan
	case job.Succeeded:
		c.colour = green
	case job.Failed:
		c.colour = red
	case job.Cancelled:
		c.colour = dim
	}
	return c
}

func parseStates(names []string) ([]job.State, error) {
	var known []string
	for _, state := range job.States {
		known = append(known, string(state))
	}
	var states []job.State
	for _, name := range names {
		if !slices.Contains(known, strings.ToLower(name)) {
			return nil, refuse.Errorf("--state: there is no state %q%s", name, refuse.Hint(name, known))
		}
		states = append(states, job.State(strings.ToLower(name)))
	}
	return states, nil
}

func title(j api.Job) string { return fmt.Sprintf("job %s (%s)", j.ID, j.Name) }

// causeText gives a failure's cause and its explanation.
func causeText(o api.Outcome) string {
	if o.Cause == nil {
		return o.Message
	}
	if o.Message == "" {
		return string(*o.Cause)
	}
	return fmt.Sprintf("%s: %s", *o.Cause, o.Message)
}

func countsText(c job.Counts) string {
	var parts []string
	for _, count := range []struct {
		n     int
		state job.State
	}{{c.Succeeded, job.Succeeded}, {c.Failed, job.Failed}, {c.Cancelled, job.Cancelled}, {c.Running, job.Running}, {c.Queued, job.Queued}} {
		if count.n > 0 {
			parts = append(parts, fmt.Sprintf("%s %s", unit.Thousands(count.n), count.state))
		}
	}
	return strings.Join(parts, ", ")
}

// span is the time between a start and an end, or until now if there is no end.
func span(start time.Time, end *time.Time) string {
	if end != nil {
		return unit.Duration(max(0, end.Sub(start))).String()
	}
	return roughly(time.Since(start))
}

func roughly(d time.Duration) string { return unit.Duration(max(0, d).Round(time.Second)).String() }

func timeLeftText(j api.Job) string {
	if j.TimeLeft == nil || j.Tasks.Total == 1 {
		return ""
	}
	return "about " + roughly(max(time.Second, j.TimeLeft.Std())) + " left"
}

// clock writes a moment, with its date unless that is today.
func clock(t time.Time) string {
	if t = t.Local(); t.Format(time.DateOnly) == time.Now().Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format(time.DateTime)
}

func paramsText(params []job.Param) string {
	var parts []string
	for _, p := range params {
		parts = append(parts, p.Name+"="+string(p.Value))
	}
	return strings.Join(parts, " ")
}

func sizeText(size unit.Bytes) string {
	if size == 0 {
		return ""
	}
	return size.String()
}

func gpuUsageText(u *lease.GPUUsage) string {
	if u == nil {
		return ""
	}
	s := u.PeakMemory.String()
	if u.MemoryIsWholeCard {
		s += " (whole card)"
	}
	if u.Utilization != nil {
		if s += fmt.Sprintf(", %d%% busy", *u.Utilization); u.Shared {
			s += " (whole card)"
		}
	}
	return s
}

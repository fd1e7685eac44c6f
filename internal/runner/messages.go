package runner

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
)

const (
	metricPrefix = "croft_metric:"
	// progressEvery keeps a task that reports in a tight loop from swelling the journal.
	progressEvery = 500 * time.Millisecond
	// firstProgress spares the journal the reports of tasks that are over before anyone could read them.
	firstProgress = 50 * time.Millisecond
	longestStatus = 500
)

// messages is what the current attempt has said by openjd_ lines.
type messages struct {
	progress lease.Progress
	// due is when progress is to be journalled, and zero if it has been. It is not before earliest.
	due, earliest time.Time
	// reason is why the current action says that it failed.
	reason string
	// changes is set while an environment's Enter runs.
	changes *changes
}

func (m *messages) begin(task int) {
	*m = messages{progress: lease.Progress{Task: task}, earliest: time.Now().Add(firstProgress)}
}

// explain adds an action's own reason to its failure.
func (m *messages) explain(o *lease.Outcome) {
	if o.State == job.Failed && m.reason != "" {
		o.Message = m.reason + "; " + o.Message
	}
	m.reason = ""
}

// hear acts on a line that may be a message.
func (r *runner) hear(line string) {
	m := &r.messages
	kind, text, ok := strings.Cut(line, ":")
	if !ok {
		return
	}
	text = strings.TrimLeft(text, " \t")
	switch kind {
	case "croft_metric":
		r.monitor.metric(r.sentence(text))
	case "openjd_progress":
		percent, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
		if err == nil && percent >= 0 && percent <= 100 && (m.progress.Percent == nil || *m.progress.Percent != percent) {
			m.progress.Percent, m.due = &percent, m.earliest
		}
	case "openjd_status":
		if status := r.sentence(text); status != m.progress.Status {
			m.progress.Status, m.due = status, m.earliest
		}
	case "openjd_fail":
		m.reason = r.sentence(text)
	case "openjd_env":
		m.changes.set(text)
	case "openjd_unset_env":
		m.changes.unset(strings.TrimSpace(text))
	case "openjd_redacted_env":
		r.redact(text)
	}
}

// redact hides the value in NAME=value, or all of a text that has no name.
func (r *runner) redact(text string) {
	// A quoted value is spelt one way in this line, and another when it is used.
	for _, spelling := range []string{text, unquote(text)} {
		if _, value, ok := strings.Cut(spelling, "="); ok {
			spelling = value
		}
		r.output.hide(spelling)
	}
	if c := r.messages.changes; c != nil && c.redacts {
		c.set(text)
	}
}

// unquote reads a JSON string, as which a value of several lines is sent, and leaves other text alone.
func unquote(text string) string {
	var plain string
	if strings.HasPrefix(text, `"`) && json.Unmarshal([]byte(text), &plain) == nil {
		return plain
	}
	return text
}

// sentence makes a task's text fit for listings: short, and with no secret in it.
func (r *runner) sentence(text string) string {
	text = masked(strings.TrimSpace(text), r.output.secrets)
	return strings.ToValidUTF8(text[:min(len(text), longestStatus)], "")
}

func (r *runner) reportProgress() {
	m := &r.messages
	if m.due.IsZero() || time.Now().Before(m.due) {
		return
	}
	m.due, m.earliest = time.Time{}, time.Now().Add(progressEvery)
	if r.current != nil && !r.current.leaving {
		r.record(lease.Event{Progress: &m.progress})
	}
}

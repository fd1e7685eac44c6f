package job

import (
	"slices"
	"time"

	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

// The bounds of Terminal.Reconnect.
const (
	leastReconnect = unit.Duration(time.Second)
	mostReconnect  = unit.Duration(10 * time.Minute)
)

// Terminal connects a task's input and output to a client, in place of a log.
type Terminal struct {
	// PTY gives it a pseudo-terminal. Otherwise it has pipes.
	PTY bool `json:"pty,omitempty"`
	// AnyShell says that the command is the submitter's shell, for which another will do where it is missing.
	AnyShell bool `json:"any_shell,omitempty"`
	// Reconnect is how long the client may be away before the task is ended.
	Reconnect unit.Duration `json:"reconnect_seconds"`
}

// Interactive reports whether the job is a shell, which runs once and in one place.
func (s *Spec) Interactive() bool { return s.Steps[0].Terminal != nil }

func (s *Spec) validateTerminal() error {
	if !slices.ContainsFunc(s.Steps, func(step Step) bool { return step.Terminal != nil }) {
		return nil
	}
	switch step := &s.Steps[0]; {
	case len(s.Steps) > 1 || len(step.Space.Axes) > 0 || step.Space.Runs > 1:
		return refuse.Errorf("a shell is one task; leave out each and repeat")
	case s.Retry.Times > 0 || len(s.Checkpoint) > 0 || s.Rent.Spot:
		return refuse.Errorf("a shell is never retried, moved or interrupted; leave out retries, checkpoint and spot")
	case step.Request.Time <= 0:
		return refuse.Errorf("a shell always has a time limit; give one, as in --time 45m")
	case step.Terminal.Reconnect < leastReconnect || step.Terminal.Reconnect > mostReconnect:
		return refuse.Errorf("the time to reconnect is %s; give one from %s to %s", step.Terminal.Reconnect, leastReconnect, mostReconnect)
	}
	return nil
}

package runner

import (
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/terminal"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/runner/proctree"
	"github.com/croft/croft/internal/runner/relay"
)

// lastWords is how long past its time limit a shell's output waits to be read.
const lastWords = 2 * time.Second

// console is the state of a step that has a terminal.
type console struct {
	*relay.Relay
	// deadline is zero until the task begins, and warnings are the times before it that are still to be announced.
	deadline time.Time
	warnings []time.Duration
	// lookAt is when a warning is due, or the client will have been away too long.
	lookAt time.Time
}

// openConsole comes before the start is journalled, so a client that sees the job running can call.
func (r *runner) openConsole() (err error) {
	settings := r.spec.Step.Terminal
	if settings == nil {
		return nil
	}
	// Handling these gives the task their default actions, where the server inherited them ignored.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	if r.console.Relay, err = relay.Open(r.dir, *settings, r.events.wake); err == nil {
		r.output.aside = r.console.Aside
	}
	return err
}

// awayAt is when the client will have been away too long.
func (r *runner) awayAt() time.Time {
	contact, _ := r.console.Client()
	return contact.Add(r.spec.Step.Terminal.Reconnect.Std())
}

// tendConsole warns of the time limit, and stops a task whose client has gone.
func (r *runner) tendConsole() {
	c, a := &r.console, r.current
	if c.lookAt = (time.Time{}); c.Relay == nil || a == nil || a.stopping != nil {
		return
	}
	if c.lookAt = r.awayAt(); !time.Now().Before(c.lookAt) {
		a.stop(failure(job.Lost, fmt.Sprintf("its terminal was away for %s", r.spec.Step.Terminal.Reconnect)))
	}
	if len(c.warnings) > 0 && time.Until(c.deadline) <= c.warnings[0] {
		c.Warn(fmt.Sprintf("this shell ends in %s, with all that runs in it", unit.Duration(c.warnings[0])))
		c.warnings = c.warnings[1:]
	}
	if len(c.warnings) > 0 {
		c.lookAt = soonest(c.lookAt, c.deadline.Add(-c.warnings[0]))
	}
}

// awaitClient keeps a task from starting with nobody there, or in a window of the wrong size.
func (r *runner) awaitClient(a *attempt) {
	for r.console.Relay != nil && a.stopping == nil {
		if _, attached := r.console.Client(); attached {
			return
		}
		r.wait(nil, r.awayAt())
	}
}

// startAtConsole starts the task on the client's terminal.
func (r *runner) startAtConsole(cmd proctree.Command) (process, error) {
	c, step := &r.console, &r.spec.Step
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Files()
	if cmd.Terminal = step.Terminal.PTY; step.Terminal.AnyShell {
		cmd.Args = []string{r.findShell(cmd.Args[0], cmd.Env)}
	}
	p, err := r.exec(cmd, false)
	if err == nil {
		c.deadline, c.warnings = time.Now().Add(step.Request.Time.Std()), terminal.Warnings(step.Request.Time.Std())
		c.Begin(c.deadline)
	}
	return p, err
}

// findShell returns the user's shell where the task runs, or else the best that there is.
func (r *runner) findShell(wanted string, env environ) string {
	if path, err := r.lookPath(filepath.Base(wanted), environ{"PATH=" + filepath.Dir(wanted)}); err == nil && filepath.IsAbs(wanted) {
		return path
	}
	for _, name := range []string{filepath.Base(wanted), "bash"} {
		if path, err := r.lookPath(name, env); err == nil {
			return path
		}
	}
	return "/bin/sh"
}

// closeConsole waits for the client to read the last output, for as long as the task could have run.
func (r *runner) closeConsole() {
	c := &r.console
	if c.Relay == nil {
		return
	}
	c.warnings = nil
	c.End()
	brief := time.Now().Add(lastWords)
	for !c.Delivered() {
		until := brief
		if r.current.stopping == nil && c.deadline.After(brief) {
			until = c.deadline
		}
		if until = soonest(until, r.awayAt()); !time.Now().Before(until) {
			break
		}
		r.wait(nil, until)
	}
	c.Close()
	r.console, r.output.aside = console{}, nil
}

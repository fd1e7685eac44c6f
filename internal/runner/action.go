package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/runner/proctree"
)

// action is a process to run to its end.
type action struct {
	args    []string
	env     environ
	streams [2]*stream
	role    proctree.Role
	// limit is the time that it has, with zero for no limit, and stop is how it is ended early.
	limit unit.Duration
	stop  job.Stop
	// windUp, if set, is asked while it runs whether to end it now, ahead of the allocation's own limit.
	windUp func(now time.Time) *lease.Outcome
	// onHost keeps it out of the step's container. Its variables should come from hostEnviron.
	onHost bool
}

// process is a running action, on the host or in a container. See proctree.Process.
type process interface {
	ExitFD() int
	Exited() bool
	Sample() (bytes int64, over bool)
	CPU() time.Duration
	Signal(syscall.Signal)
	Alive() bool
	Finish() proctree.Result
}

// keeper has the allocation's processes: its group, or its container.
type keeper interface {
	KernelLimitsMemory() bool
	EnvironmentsAlive() bool
	SignalEnvironments(syscall.Signal)
}

func (r *runner) keeper() keeper {
	if r.box.Container != nil {
		return r.box
	}
	return r.group
}

// shell returns the command that runs a script, which stops at its first failing line.
func (r *runner) shell(env environ, script string) []string {
	name := "/bin/sh"
	if bash, err := r.lookPath("bash", env); err == nil {
		name = bash
	}
	return []string{name, "-e", "-c", script}
}

func (r *runner) runAction(a *attempt, act action) lease.End {
	if a.stopping != nil {
		return lease.End{Outcome: *a.stopping}
	}
	began := time.Now()
	p, err := r.start(act)
	if err != nil {
		if lost := r.containerLost(); lost != nil {
			return lease.End{Outcome: *lost}
		}
		return startFailure(err, act.args[0], string(r.spec.Context.Dir), r.notInImage(act))
	}
	r.cards.begin(began)
	r.monitor.begin(began)
	r.supervise(a, act, p, began)
	killed := r.rental.keeper != nil && p.Alive()
	result := p.Finish()
	if killed {
		a.cut = time.Now()
	} else if result.Signal != 0 {
		a.cut = a.exited
	}
	r.output.drain()
	r.askSlurm(a)
	end := lease.End{
		Outcome: r.outcome(a, result),
		Usage: lease.Usage{
			Wall: unit.Duration(time.Since(began)), CPU: unit.Duration(result.CPU),
			PeakMemory: unit.Bytes(result.PeakMemory), GPU: r.cards.end(),
		},
	}
	r.monitor.end(&end.Usage)
	return end
}

func (r *runner) start(act action) (process, error) {
	// The last task may have left the pipes non-blocking, as Node does.
	for _, s := range act.streams {
		if err := unix.SetNonblock(s.write, false); err != nil {
			return nil, err
		}
	}
	cmd := proctree.Command{
		Args: act.args, Env: act.env, Dir: string(r.spec.Context.Dir), Role: act.role,
		Stdin: r.output.stdin.Fd(), Stdout: uintptr(act.streams[0].write), Stderr: uintptr(act.streams[1].write),
	}
	if r.console.Relay != nil && act.streams == r.streams {
		return r.startAtConsole(cmd)
	}
	return r.exec(cmd, act.onHost)
}

func (r *runner) exec(cmd proctree.Command, onHost bool) (process, error) {
	if r.box.Container != nil && !onHost {
		return r.box.Exec(cmd)
	}
	return r.group.Exec(cmd)
}

func notStarted(err error) lease.End {
	return lease.End{Outcome: failure(job.Setup, "could not start: "+err.Error())}
}

// startFailure explains a program that could not be run, with the exit status that a shell would give.
func startFailure(err error, program, dir, where string) lease.End {
	if _, statErr := os.Stat(dir); statErr != nil {
		return lease.End{Outcome: failure(job.Setup, fmt.Sprintf("its folder cannot be entered: %v", statErr))}
	}
	end := notStarted(fmt.Errorf("%q: %w", program, err))
	end.ExitCode = new(126)
	if !errors.Is(err, fs.ErrNotExist) {
		return end
	}
	end.ExitCode = new(127)
	end.Message = fmt.Sprintf("command not found: %q%s", program, where)
	file := program
	if !filepath.IsAbs(file) {
		file = filepath.Join(dir, program)
	}
	_, statErr := os.Stat(file)
	switch {
	case where != "" && filepath.IsAbs(program): // the host's file of that name says nothing
	case statErr == nil && strings.Contains(program, "/"):
		end.Message = fmt.Sprintf("%q names an interpreter that is missing; check its #! line, and that it has no Windows line ends", program)
	case statErr == nil:
		end.Message += fmt.Sprintf("; for the file in this folder, write ./%s", program)
	case strings.ContainsAny(program, " \t\n"):
		end.Message += "; arguments go unquoted, and a shell line needs sh -c '...'"
	}
	return end
}

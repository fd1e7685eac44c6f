package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/runner/proctree"
)

const exportFlag = "--export"

// saveExports is run by an environment's script as it ends, to hand over its variables.
func saveExports(path string) error {
	return os.WriteFile(path, []byte(strings.Join(os.Environ(), "\x00")), 0o600)
}

// exporting makes a script save its variables however it ends: by exit, or at
// its last line with a trap of its own. The script's line numbers stay right.
func exporting(script, self, path string) string {
	save := job.Quote([]string{self, Command, exportFlag, path})
	return `croft_export() { [ -n "${croft_exported-}" ] || ` + save + `; }; trap croft_export EXIT; ` +
		script + "\n\ncroft_status=$?; croft_export; croft_exported=1; exit $croft_status\n"
}

// enterEnvironments runs the step's environments, and returns the end of the attempt if one fails.
func (r *runner) enterEnvironments(a *attempt) *lease.End {
	env := baseEnviron(&r.spec)
	for _, e := range r.spec.Step.Environments {
		end := r.enter(a, e, &env)
		if end.State == job.Succeeded {
			continue
		}
		if end.State == job.Failed && end.Cause != job.Preempted {
			end.Cause, end.Unprepared, end.Message = job.Setup, true, fmt.Sprintf("%s failed: %s", e.Name, end.Message)
		}
		return &end
	}
	r.environ = env
	return nil
}

func (r *runner) enter(a *attempt, e job.Environment, env *environ) lease.End {
	self, err := os.Executable()
	if err != nil {
		return notStarted(err)
	}
	streams, err := r.output.open()
	if err != nil {
		return notStarted(err)
	}
	path := r.dir.Exports()
	end := r.runAction(a, action{shell(*env, exporting(string(e.Script), self, path)), *env, streams, proctree.Environment})
	if end.State != job.Succeeded {
		return end
	}
	saved, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		r.output.write(lease.Stderr, []byte("croft: "+e.Name+" ended by exec, or by exit with an EXIT trap of its own, so what it exported does not reach the tasks\n"))
		return end
	}
	if err = errors.Join(err, os.Remove(path)); err != nil {
		return notStarted(err)
	}
	*env = strings.Split(string(saved), "\x00")
	env.unset("_")
	env.pin(&r.spec)
	return end
}

// leaveEnvironments asks the servers that environments started to stop, and gives them a moment to.
func (r *runner) leaveEnvironments() {
	if len(r.spec.Step.Environments) == 0 || !r.group.EnvironmentsAlive() {
		return
	}
	r.group.SignalEnvironments(signalNamed("TERM"))
	deadline := time.Now().Add(min(r.spec.Step.Stop.Grace.Std(), strayGrace))
	for r.group.EnvironmentsAlive() && time.Now().Before(deadline) {
		r.wait(nil, time.Now().Add(strayPoll))
	}
	r.output.drain()
}

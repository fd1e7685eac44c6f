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
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/runner/proctree"
)

const exportFlag = "--export"

// saveExports is run by an environment's script as it ends, to hand over its variables.
func saveExports(path string) error {
	return os.WriteFile(path, []byte(strings.Join(os.Environ(), "\x00")), 0o600)
}

// exporting makes a script save its variables however it ends: by exit, or at
// its last line with a trap of its own. The script's line numbers stay right.
func exporting(script string, self []string, path string) string {
	save := job.Quote(append(self, Command, exportFlag, path))
	return `croft_export() { [ -n "${croft_exported-}" ] || ` + save + `; }; trap croft_export EXIT; ` +
		script + "\n\ncroft_status=$?; croft_export; croft_exported=1; exit $croft_status\n"
}

// prepare does all that comes before an allocation's first task, and returns the end of the attempt if that fails.
func (r *runner) prepare(a *attempt) *lease.End {
	if lacks := r.spec.Context.Lacks; lacks != "" {
		return &lease.End{Outcome: failure(job.Setup, lacks), Unprepared: true}
	}
	origin := r.spec.Context.Dir
	if end := r.openWorkspace(a); end != nil {
		return end
	}
	if err := r.openSession(); err != nil {
		return new(notStarted(err))
	}
	if end := r.runPrelude(a); end != nil {
		return end
	}
	if end := r.openContainer(a, origin); end != nil {
		return end
	}
	env := r.firstEnviron()
	for i, e := range r.spec.Step.Environments {
		var end lease.End
		switch {
		case e.Abroad && (r.workspace == nil || !r.workspace.Abroad()):
			continue
		case e.Conda != nil:
			end = r.enterConda(a, e.Conda, &env)
		case e.Script != "":
			end = r.source(a, e.Name, string(e.Script), r.spec.Step.Request.Time, &env)
		default:
			end = r.enterHooks(a, i, &env)
		}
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

// runEnvironment runs an action of an environment, on pipes of its own that its servers may keep.
func (r *runner) runEnvironment(a *attempt, act action) lease.End {
	var err error
	if act.streams, err = r.output.open(); err != nil {
		return notStarted(err)
	}
	act.role = proctree.Environment
	end := r.runAction(a, act)
	r.messages.explain(&end.Outcome)
	return end
}

// source runs a shell script, and replaces env with what it exported.
func (r *runner) source(a *attempt, name, script string, limit unit.Duration, env *environ) lease.End {
	self, err := r.self()
	if err != nil {
		return notStarted(err)
	}
	within, path := r.exports()
	end := r.runEnvironment(a, action{args: r.shell(*env, exporting(script, self, within)), env: *env, limit: limit, stop: r.spec.Step.Stop})
	if end.State != job.Succeeded {
		_ = os.Remove(path) // it may hold secrets, and otherwise goes with the spool
		return end
	}
	saved, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		r.output.notef("%s ended by exec, or by exit with an EXIT trap of its own, so what it exported does not reach the tasks", name)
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

// leaveEnvironments runs the exit hooks, then asks the servers that
// environments started to stop, and gives them a moment to.
func (r *runner) leaveEnvironments() {
	defer r.closeContainer()
	r.exitHooks()
	if len(r.spec.Step.Environments) == 0 || !r.keeper().EnvironmentsAlive() {
		return
	}
	r.keeper().SignalEnvironments(signalNamed("TERM"))
	deadline := time.Now().Add(min(r.spec.Step.Stop.Grace.Std(), strayGrace))
	for r.keeper().EnvironmentsAlive() && time.Now().Before(deadline) {
		r.wait(nil, time.Now().Add(strayPoll))
	}
	r.output.drain()
}

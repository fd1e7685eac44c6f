package runner

import (
	"context"
	"strconv"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/runner/proctree"
)

// attempt is the task being run. An allocation's first attempt includes entering the environments.
type attempt struct {
	task, number int
	// stopping is the first reason found for ending it early.
	stopping *lease.Outcome
	killNow  bool
	// leaving marks the time after the last task, when exit hooks run.
	leaving bool
	// storing marks the time after its processes have gone, when its files are stored.
	storing bool
	// exited is when its main process ended, and cut when a signal ended it, if one did.
	exited, cut time.Time
}

var (
	cancelled = lease.Outcome{State: job.Cancelled}
	preempted = failure(job.Preempted, "its runner was told to stop, as happens when a machine shuts down")
)

func failure(cause job.Cause, message string) lease.Outcome {
	return lease.Outcome{State: job.Failed, Cause: cause, Message: message}
}

// stop asks for the attempt, if there is one, to end.
func (a *attempt) stop(why lease.Outcome) {
	if a != nil && a.stopping == nil {
		a.stopping = &why
	}
}

func (r *runner) runTask(task, number int) {
	a := &attempt{task: task, number: number}
	r.current = a
	r.output.begin(task, number)
	r.messages.begin(task)
	noConsole := r.openConsole()
	r.record(lease.Event{Start: &lease.Start{Task: task, Attempt: number, At: time.Now(), Log: r.output.log.Size()}})
	if r.low > 0 && r.lent.Len() < r.low && !r.finishing {
		r.low = 0
		r.events.ring()
	}

	r.slurm.begin()
	var end lease.End
	if noConsole != nil {
		end = notStarted(noConsole)
	} else {
		end = r.attempt(a)
	}
	r.closeConsole()
	// OpenJD trusts no session after a failure in it. The other tasks get a new one.
	if r.spec.Step.Session && end.State != job.Succeeded {
		r.lent, r.finishing = nil, true
	}
	end.At = time.Now()
	end.Requeue = end.Requeue || r.spec.Rental != nil && end.Cause == job.Preempted
	r.settleContainer()
	if loss := r.output.loss(); loss != "" && end.Message != "" {
		end.Message += "; " + loss
	} else if loss != "" {
		end.Message = loss
	}
	end.Task, end.Log, end.Message = task, r.output.log.Size(), masked(end.Message, r.output.secrets)
	r.record(lease.Event{End: &end})
	r.current = nil
}

func (r *runner) attempt(a *attempt) lease.End {
	if r.environ == nil {
		if end := r.prepare(a); end != nil {
			r.lent, r.finishing = nil, true
			return *end
		}
	}
	if r.streams[0] == nil {
		var err error
		if r.streams, err = r.output.open(); err != nil {
			return notStarted(err)
		}
	}
	params := r.spec.Step.Space.At(a.task - r.spec.FirstTask)
	checkpoint, err := r.checkpoints.open(a.task, params)
	if err != nil {
		return notStarted(err)
	}

	if end := r.restoreCheckpoint(a, checkpoint); end != nil {
		return *end
	}

	env := append(make(environ, 0, len(r.environ)+len(params)+8), r.environ...)
	if !r.spec.Step.Session {
		for _, p := range params {
			env.set(p.Name, string(p.Value))
		}
	}
	env.set("CROFT_TASK", strconv.Itoa(a.task))
	env.set("CROFT_ATTEMPT", strconv.Itoa(a.number))
	env.set("CROFT_CHECKPOINT_DIR", checkpoint)
	port, chosen := env.get(portVariables[0])
	if !chosen {
		port = strconv.Itoa(r.ports.free())
	}
	for _, name := range portVariables {
		env.setDefault(name, port)
	}

	step := &r.spec.Step
	scope, err := r.scope(params, step.Action.Files, "task")
	if err != nil {
		return notStarted(err)
	}
	args := scope.Args(step.Action.Command)
	if args == nil {
		args = r.shell(env, string(step.Action.Script))
	}
	act := action{args: args, env: env, streams: r.streams, role: proctree.Task, limit: step.Request.Time, stop: step.Stop}
	act.windUp = r.windUp(a, checkpoint)
	if r.spec.Rental != nil && r.carriesCheckpoint(checkpoint) {
		r.rental.keeper = r.workspace.Keep(context.Background(), a.task, checkpoint, a.number > 1)
	}
	r.awaitClient(a)
	end := r.runAction(a, act)
	r.messages.explain(&end.Outcome)
	r.considerRequeue(a, &end, checkpoint)
	r.collectOutputs(a, &end, checkpoint)
	r.checkpoints.done(checkpoint, end.State == job.Succeeded)
	return end
}

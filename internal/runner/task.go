package runner

import (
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
	r.record(lease.Event{Start: &lease.Start{Task: task, Attempt: number, At: time.Now(), Log: r.output.log.Size()}})
	if r.low > 0 && r.lent.Len() < r.low && !r.finishing {
		r.low = 0
		r.events.ring()
	}

	end := r.attempt(a)
	if loss := r.output.loss(); loss != "" && end.Message != "" {
		end.Message += "; " + loss
	} else if loss != "" {
		end.Message = loss
	}
	end.Task, end.At, end.Log = task, time.Now(), r.output.log.Size()
	r.record(lease.Event{End: &end})
	r.current = nil
}

func (r *runner) attempt(a *attempt) lease.End {
	if r.environ == nil {
		if end := r.enterEnvironments(a); end != nil {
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

	env := append(make(environ, 0, len(r.environ)+len(params)+8), r.environ...)
	for _, p := range params {
		env.set(p.Name, string(p.Value))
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

	args := r.spec.Step.Action.Args(params)
	if args == nil {
		args = shell(env, string(r.spec.Step.Action.Script))
	}
	end := r.runAction(a, action{args, env, r.streams, proctree.Task})
	r.checkpoints.done(checkpoint, end.State == job.Succeeded)
	return end
}

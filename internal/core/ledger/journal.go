package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/unit"
)

// Attempt is one run of one task.
type Attempt struct {
	Job        job.ID
	Task       int
	Number     int
	Allocation int64
	Started    time.Time
	Ended      time.Time
	// LogFrom and LogTo bound its output in the allocation's log. LogTo is LogEnd if it has no end record.
	LogFrom, LogTo int64
	lease.Outcome
	lease.Usage
}

// LogEnd stands for the end of a log, wherever that is.
const LogEnd int64 = 1<<63 - 1

const (
	maxMisfires = 3
	maxMessage  = 1000
)

// Record enters one event of an allocation's journal, other than its exit, and
// returns the attempt that it ended, if any. Journals are not trusted: an event
// about a task that the allocation was not lent is an error and changes nothing.
func (j *Job) Record(a *Allocation, e lease.Event) (*Attempt, error) {
	switch {
	case e.Start != nil:
		if e.Start.Attempt < 1 || a.Lent.Attempt(e.Start.Task) != e.Start.Attempt {
			return nil, fmt.Errorf("allocation %d started attempt %d of task %d, which it was not lent", a.ID, e.Start.Attempt, e.Start.Task)
		}
		a.Lent.Remove(e.Start.Task)
		a.Running = append(a.Running, *e.Start)
		j.Books.Misfires = 0
		if j.Started.IsZero() {
			j.Started = e.Start.At
		}
	case e.End != nil:
		if a.running(e.End.Task) < 0 || !slices.Contains(job.States, e.End.State) || !e.End.State.Final() {
			return nil, fmt.Errorf("allocation %d ended task %d as %q, which it was not running or is no end", a.ID, e.End.Task, e.End.State)
		}
		return j.end(a, *e.End), nil
	case e.Skip != nil:
		return nil, j.pass(a, *e.Skip)
	case e.Progress != nil:
		return nil, j.report(a, *e.Progress)
	case e.Use != nil:
		return nil, a.use(*e.Use)
	default:
		for len(a.Outbox) > 0 && a.Outbox[0].Seq <= e.Ack {
			// Nothing is lent while a revocation is on its way, so all that is lent was revoked.
			if a.Outbox[0].Revoke {
				j.takeBack(a)
			}
			a.Outbox = a.Outbox[1:]
		}
	}
	return nil, nil
}

func (j *Job) takeBack(a *Allocation) {
	for _, g := range a.Lent {
		for task := g.First; task < g.First+g.Count; task++ {
			if j.Books.Doomed.remove(task) || j.Stopping() {
				j.Books.Cancelled.add(task)
			} else {
				j.Books.Pending.add(task)
			}
		}
	}
	a.Lent = nil
}

func (j *Job) end(a *Allocation, end lease.End) *Attempt {
	at := a.running(end.Task)
	start := a.Running[at]
	a.Running = slices.Delete(a.Running, at, at+1)
	a.forget(end.Task)
	delete(a.Uses, end.Task)
	if len(end.Message) > maxMessage {
		end.Message = strings.ToValidUTF8(end.Message[:maxMessage], "") + "…"
	}
	a.Ended, a.Last = a.Ended+1, &start
	a.timeTask(end.Wall.Std())
	j.Attempts++
	addUsage(&j.Usage, end.Usage)
	if a.Halted != "" && end.State == job.Cancelled && !j.Stopping() && !j.Books.Doomed.Has(end.Task) {
		end.State, end.Cause, end.Message = job.Failed, job.OverBudget, a.Halted
	}
	evicted := a.Move != nil && end.State == job.Cancelled
	moved := (evicted || end.Requeue && end.State != job.Succeeded) && !j.Stopping() && !j.Books.Doomed.Has(end.Task)
	if moved && j.Spec.Interactive() { // a shell cannot start again
		if moved = false; evicted {
			end.State, end.Cause, end.Message = job.Failed, job.Preempted, a.Move.Reason
		}
	}
	j.noteBudget(end.Cause, end.Message)
	kept := end.Again && a.Step == WholeJob
	if kept {
		j.keep(a, start, end)
	} else if moved {
		if end.State, end.Cause = job.Failed, cmp.Or(end.Cause, job.Preempted); evicted {
			end.Cause, end.Message = job.Preempted, "it was moved: "+a.Move.Reason
		}
		j.Books.Attempts.set(end.Task, start.Attempt)
		j.Books.Pending.add(end.Task)
	}
	switch final := !kept && !moved && j.book(a, end.Task, start.Attempt, end.Outcome); {
	case !end.Unprepared:
		delete(j.Books.Unprepared, a.Step)
	case final:
		j.unprepare(a.Step, end.Message)
	}
	attempt := &Attempt{
		Job: j.ID, Task: end.Task, Number: start.Attempt, Allocation: a.ID, Started: start.At, Ended: end.At,
		LogFrom: start.Log, LogTo: end.Log, Outcome: end.Outcome, Usage: end.Usage,
	}
	a.Meter.Add(attempt)
	return attempt
}

func (j *Job) unprepare(step int, why string) {
	if j.Books.Unprepared == nil {
		j.Books.Unprepared = map[int]string{}
	}
	j.Books.Unprepared[step] = why
}

// timeTask moves the pace towards the latest task's time: as a plain mean at first, then by an eighth.
func (a *Allocation) timeTask(took time.Duration) {
	const floor = 100 * time.Microsecond
	a.Pace += (max(took, floor) - a.Pace) / time.Duration(min(a.Ended, 8))
}

// book puts a task where its attempt's outcome sends it, and reports whether that is final.
func (j *Job) book(a *Allocation, task, attempt int, outcome lease.Outcome) bool {
	b := &j.Books
	doomed := b.Doomed.remove(task) || j.Stopping()
	b.descend(task)
	if outcome.State == job.Succeeded {
		b.Succeeded.add(task)
		b.Attempts.set(task, 0)
		b.Failures.set(task, 0)
		return true
	}
	b.Attempts.set(task, attempt)
	failures := b.Failures.Of(task) + 1
	b.Failures.set(task, failures)
	switch {
	case doomed || outcome.State == job.Cancelled:
		b.Cancelled.add(task)
		outcome.State, outcome.Cause = job.Cancelled, ""
	// An engine that has the whole job has made all the attempts that it will.
	case a.Step != WholeJob && j.Spec.Retry.Allows(failures, outcome.Cause) && j.Spec.Retry.Covers(outcome.Cause, outcome.ExitCode):
		b.Pending.add(task)
		j.climb(task, failures, outcome.Cause)
		return false
	default:
		b.Failed.add(task)
	}
	j.judge(outcome)
	return true
}

func addUsage(total *lease.Usage, u lease.Usage) {
	total.Wall += u.Wall
	total.CPU += u.CPU
	total.PeakMemory = max(total.PeakMemory, u.PeakMemory)
	if u.GPU != nil && (total.GPU == nil || u.GPU.PeakMemory >= total.GPU.PeakMemory) {
		total.GPU = u.GPU
	}
}

// Death is how an allocation ended without an exit record.
type Death struct {
	Message string
	// Amnesia says that its journal may be missing records, as after a power
	// cut, so that any task it was lent may have started.
	Amnesia bool
	// Cause is that of the tasks it was running. Empty is job.Lost.
	Cause job.Cause
	// Final says that further allocations of the step would die alike, as when an engine refuses the request.
	Final bool
	// Requeue says that its tasks start again elsewhere, which costs them no retry.
	Requeue bool
	// Resume is Requeue for the first attempts of a job that names a checkpoint folder.
	// It is for a machine that failed, which the task itself may have caused.
	Resume bool
}

// mostResumed is the last attempt that Death.Resume applies to.
const mostResumed = 3

// Close settles an allocation whose processes were proven gone by now, with death nil
// if it exited in order. It returns the attempts that were lost with it.
func (j *Job) Close(a *Allocation, death *Death, now time.Time) []Attempt {
	message, cause := "the runner exited without reporting its end", job.Lost
	if death != nil {
		message, cause = death.Message, cmp.Or(death.Cause, cause)
	}
	if until := a.Until(now); death != nil && !until.IsZero() && until.Before(now) {
		a.Vanished = until
	}
	if death != nil && death.Amnesia {
		a.Vanished = a.lastSign(now)
		for _, g := range a.Lent {
			for task := g.First; task < g.First+g.Count; task++ {
				a.Running = append(a.Running, lease.Start{Task: task, Attempt: g.Attempt, At: a.LentAt, Log: LogEnd})
			}
		}
		a.Lent = nil
	}
	var lost []Attempt
	for len(a.Running) > 0 {
		start := a.Running[0]
		end := lease.End{Task: start.Task, At: now, Log: LogEnd, Outcome: lease.Outcome{State: job.Failed, Cause: cause, Message: message}}
		end.Requeue = death != nil && (death.Requeue || death.Resume && len(j.Spec.Checkpoint) > 0 && start.Attempt <= mostResumed)
		if death == nil || !death.Amnesia {
			end.Wall = unit.Duration(max(0, now.Sub(start.At)))
		}
		lost = append(lost, *j.end(a, end))
	}
	j.takeBack(a)
	a.Outbox, a.Finishing, a.Closed = nil, true, now
	j.Ended = now // Settle clears it unless this is the job's end
	j.Allocations = slices.DeleteFunc(j.Allocations, func(other *Allocation) bool { return other == a })
	j.giveUp(a, death)
	return lost
}

// giveUp fails a step's pending tasks when new allocations would only fail as this one did.
func (j *Job) giveUp(a *Allocation, death *Death) {
	span := j.all()
	if a.Step != WholeJob {
		span = j.Span(a.Step)
	}
	sibling := func(other *Allocation) bool { return other.Step == a.Step }
	switch {
	case death == nil || a.Withdrawn:
	case death.Final && a.Rung > 0:
		j.Abandon(a.Lane, "it was not retried, since "+death.Message)
	case death.Final && slices.ContainsFunc(j.Allocations, func(other *Allocation) bool { return sibling(other) && other.started() }):
		j.unprepare(a.Step, death.Message)
	case death.Final:
		j.skip(span, cmp.Or(death.Cause, job.Setup), death.Message)
	case a.Ended == 0:
		if j.Books.Misfires++; j.Books.Misfires >= maxMisfires {
			j.skip(span, job.Setup, fmt.Sprintf("%d runners in a row could not start: %s", maxMisfires, death.Message))
		}
	}
	if why := j.Books.Unprepared[a.Step]; why != "" && !slices.ContainsFunc(j.Allocations, sibling) {
		j.skip(span, job.Setup, "not started, since "+why)
	}
}

// Package ledger accounts for every task of a job. A task is in exactly one
// place: pending, lent to one allocation, or ended. All moves between those
// places are made here, without I/O, so the same journal always gives the same books.
package ledger

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/unit"
)

// Owner is the account that a job belongs to: a user id of the server's machine.
type Owner int

// Job is a job's books.
type Job struct {
	Summary
	// Spec has no Context, which is large and private, and needed only to launch.
	Spec  *job.Spec
	Books Books
	// Allocations are those that have not closed, oldest first.
	Allocations []*Allocation

	outlines []outline
}

// Summary is what a listing needs of a job. Settle keeps it true.
type Summary struct {
	ID      job.ID `json:"id"`
	Owner   Owner  `json:"owner"`
	Name    string `json:"name"`
	Command string `json:"command"`
	Queue   string `json:"queue"`
	// Fleet is where it last started a task.
	Fleet    string      `json:"fleet,omitempty"`
	Priority int         `json:"priority,omitempty"`
	Request  job.Request `json:"request"`
	// Outcome has the job's state and, once it has ended, the details of the task that decided it.
	lease.Outcome
	Tasks     job.Counts `json:"tasks"`
	Submitted time.Time  `json:"submitted"`
	Started   time.Time  `json:"started,omitzero"`
	Ended     time.Time  `json:"ended,omitzero"`
	// Attempts counts those that have ended. Usage adds up their times and keeps their highest peaks.
	Attempts int         `json:"attempts,omitempty"`
	Usage    lease.Usage `json:"usage,omitzero"`
	// Reported is set once a task has given a percentage, and Status is the latest that any has given.
	Reported bool   `json:"reported,omitempty"`
	Status   string `json:"status,omitempty"`

	// Several marks a job of more than one step. Command, Request, Image, Engine and Conda are the first one's.
	Several bool       `json:"several,omitempty"`
	Image   string     `json:"image,omitempty"`
	Engine  job.Engine `json:"engine,omitempty"`
	Conda   []string   `json:"conda,omitempty"`
	Repeat  job.Repeat `json:"repeat,omitzero"`
	// Attached is the key of its attachments, if it has any.
	Attached string `json:"attached,omitempty"`
	// Shell marks a job that has a terminal.
	Shell bool `json:"shell,omitempty"`
	// Notify is its webhook, masked.
	Notify job.Webhook `json:"notify,omitempty"`
}

// Books says where each task is. One that is in none of the first four sets is lent.
type Books struct {
	Pending   Set `json:"pending,omitzero"`
	Succeeded Set `json:"succeeded,omitzero"`
	Failed    Set `json:"failed,omitzero"`
	Cancelled Set `json:"cancelled,omitzero"`
	// Doomed are lent tasks that were cancelled, and must not become pending again.
	Doomed Set `json:"doomed,omitzero"`
	// Attempts counts the ended attempts of unsuccessful tasks; Failures, those that used up a retry.
	Attempts Tally `json:"attempts,omitempty"`
	Failures Tally `json:"failures,omitempty"`
	// Rungs has the rung of each task that is being retried with another request,
	// and Causes why it last failed, as its place from 1 in job.AttemptCauses.
	Rungs  Tally `json:"rungs,omitempty"`
	Causes Tally `json:"causes,omitempty"`
	// Skipped explains the failed tasks that were failed while pending.
	Skipped []Skip `json:"skipped,omitempty"`
	// Verdict is the outcome that the job will report: its first final failure, or else its latest end.
	Verdict lease.Outcome `json:"verdict,omitzero"`
	// WaitingOn lists the jobs that have yet to succeed before this one starts.
	WaitingOn []job.ID `json:"waiting_on,omitempty"`
	// WaitingSince is when it last became ready with nothing running.
	WaitingSince time.Time `json:"waiting_since,omitzero"`
	// Cancelling is set from a cancel of the whole job until a retry.
	Cancelling bool `json:"cancelling,omitempty"`
	// GivenUp says, until a retry, that so many tasks failed that the rest were cancelled.
	GivenUp string `json:"given_up,omitempty"`
	// Unprepared says, by step, why environments last failed. Such a step gets no new allocation
	// until one that it has ends a task, and fails if none does.
	Unprepared map[int]string `json:"unprepared,omitempty"`
	// Misfires counts allocations in a row that died before starting a task.
	Misfires int `json:"misfires,omitempty"`
	// FromQueue counts the environments at the start of each step that its queue put there.
	FromQueue int `json:"from_queue,omitempty"`
	// LeftOut says, by fleet, why one has refused the job.
	LeftOut map[string]string `json:"left_out,omitempty"`
	// Patience is by step, and kept only where there are tiers of fleets.
	Patience map[int]*Patience `json:"patience,omitempty"`
	// Overdue is what it will fail with for waiting too long, once its allocations are known never to have begun.
	Overdue string `json:"overdue,omitempty"`
	News    News   `json:"news,omitzero"`
}

// Skip is tasks that failed without running, and why.
type Skip struct {
	Tasks   Set           `json:"tasks"`
	Outcome lease.Outcome `json:"outcome"`
}

// New opens the books of a valid job. Call Settle before reading its Summary.
func New(id job.ID, owner Owner, spec job.Spec, after []job.ID, now time.Time) *Job {
	spec.Context, spec.Notify = job.Context{}, spec.Notify.Masked()
	j := &Job{Summary: Summary{ID: id, Owner: owner, Submitted: now, Notify: spec.Notify, Shell: spec.Interactive()}, Spec: &spec}
	j.Tasks.Total = spec.Tasks()
	j.Books.Pending.addSpan(j.all())
	j.Books.WaitingOn = after
	j.describe()
	return j
}

func (j *Job) describe() {
	const longest = 200
	s, first := j.Spec, &j.Spec.Steps[0]
	j.Name, j.Command, j.Priority, j.Request = s.Name, shorten(first.Action.String(), longest), s.Priority, first.Request
	if j.Several, j.Repeat = len(s.Steps) > 1, s.Repeat; s.Attachments != nil {
		j.Attached = s.Attachments.Key
	}
	j.Image, j.Engine, j.Conda = "", "", nil
	if c := first.Container; c != nil {
		j.Image, j.Engine = c.Image, c.Engine
	}
	for _, environment := range first.Environments {
		if environment.Conda != nil {
			j.Conda = append(j.Conda, environment.Conda.Packages...)
		}
	}
}

func (j *Job) all() Span { return Span{0, j.Tasks.Total} }

// Ready reports whether nothing but resources keeps a step from having more allocations.
func (j *Job) Ready(step int) bool {
	return len(j.Books.WaitingOn) == 0 && j.Awaited(step) < 0 && j.Books.Unprepared[step] == "" && j.Books.Overdue == ""
}

// StateOf returns where a task stands. A lent task is queued until it starts.
func (j *Job) StateOf(task int) job.State {
	switch {
	case j.Books.Succeeded.Has(task):
		return job.Succeeded
	case j.Books.Failed.Has(task):
		return job.Failed
	case j.Books.Cancelled.Has(task):
		return job.Cancelled
	case slices.ContainsFunc(j.Allocations, func(a *Allocation) bool { return a.running(task) >= 0 }):
		return job.Running
	}
	return job.Queued
}

// Fail ends every pending task without running it.
func (j *Job) Fail(cause job.Cause, message string) { j.skip(j.all(), cause, message) }

// Expire fails a job that has waited too long, unless one of its allocations begins before it is withdrawn.
func (j *Job) Expire(message string) {
	j.Books.Overdue = message
	for _, a := range j.Allocations {
		a.Withdraw()
	}
}

func (j *Job) settleOverdue() {
	switch {
	case j.Books.Overdue == "":
	case slices.ContainsFunc(j.Allocations, (*Allocation).started):
		j.Books.Overdue = ""
	case len(j.Allocations) == 0:
		j.Fail(job.Timeout, j.Books.Overdue)
		j.Books.Overdue = ""
	}
}

func (a *Allocation) started() bool { return a.Ended > 0 || len(a.Running) > 0 }

func (j *Job) skip(span Span, cause job.Cause, message string) {
	if j.Books.Pending.Count(span) == 0 {
		return
	}
	skip := Skip{j.Books.Pending.cut(span), lease.Outcome{State: job.Failed, Cause: cause, Message: message}}
	j.judge(skip.Outcome)
	j.noteBudget(cause, message)
	j.Books.Failed.addAll(skip.Tasks)
	j.Books.Skipped = append(j.Books.Skipped, skip)
}

// judge notes a task's final outcome.
func (j *Job) judge(outcome lease.Outcome) {
	if j.Books.Verdict.State != job.Failed {
		j.Books.Verdict = outcome
	}
}

// Upstream takes note that a job which this one waits for has ended.
func (j *Job) Upstream(other Summary) {
	if other.State == job.Succeeded {
		j.Books.WaitingOn = slices.DeleteFunc(j.Books.WaitingOn, func(id job.ID) bool { return id == other.ID })
		return
	}
	verb := "failed"
	if other.State == job.Cancelled {
		verb = "was cancelled"
	}
	j.Fail(job.Dependency, fmt.Sprintf("job %s (%s), which it comes after, %s", other.ID, other.Name, verb))
}

// Settle draws the consequences of what has changed, and brings the Summary up to date.
func (j *Job) Settle(now time.Time) {
	j.settleOverdue()
	j.skipDependents()
	j.keepToMaxFailed()
	t := &j.Tasks
	t.Succeeded, t.Failed, t.Cancelled, t.Running = j.Books.Succeeded.Len(), j.Books.Failed.Len(), j.Books.Cancelled.Len(), 0
	for _, a := range j.Allocations {
		t.Running += len(a.Running)
	}
	t.Queued = t.Total - t.Done() - t.Running

	j.Outcome = j.outcome()
	switch {
	case !j.State.Final():
		j.Ended = time.Time{}
	case j.Ended.IsZero():
		j.Ended = now
	}
	switch {
	case j.State != job.Queued || len(j.Books.WaitingOn) > 0 || slices.ContainsFunc(j.Allocations, func(a *Allocation) bool { return a.Distance == Near }):
		j.Books.WaitingSince = time.Time{}
	case j.Books.WaitingSince.IsZero():
		j.Books.WaitingSince = now
	}
}

// outcome derives the job's state. A job is not over while it holds an
// allocation, so whoever sees it end finds its processes gone.
func (j *Job) outcome() lease.Outcome {
	t := j.Tasks
	switch {
	case slices.ContainsFunc(j.Allocations, (*Allocation).started):
		return lease.Outcome{State: job.Running}
	case len(j.Allocations) > 0 || t.Queued > 0:
		return lease.Outcome{State: job.Queued}
	case t.Succeeded == t.Total:
		return lease.Outcome{State: job.Succeeded, ExitCode: new(0)}
	case t.Failed > 0 && !j.Books.Cancelling:
		verdict := j.Books.Verdict
		if why := j.Books.GivenUp; why != "" {
			verdict.Message = strings.TrimPrefix(verdict.Message+"; "+why, "; ")
		}
		return verdict
	case t.Total == 1:
		return lease.Outcome{State: job.Cancelled, ExitCode: j.Books.Verdict.ExitCode, Message: j.Books.Verdict.Message}
	}
	return lease.Outcome{State: job.Cancelled}
}

// WaitDeadline is when the job will have waited too long, or zero if it is not waiting or has no limit.
func (j *Job) WaitDeadline() time.Time {
	if j.Spec.MaxWait == 0 || j.Books.WaitingSince.IsZero() || j.Books.Overdue != "" {
		return time.Time{}
	}
	return j.Books.WaitingSince.Add(j.Spec.MaxWait.Std())
}

// TimeLeft estimates how long a running job has to go, from its tasks so far. It reports false if it cannot.
func (j *Job) TimeLeft(now time.Time) (unit.Duration, bool) {
	var pace, spent time.Duration
	timed := 0
	for _, a := range j.Allocations {
		if a.Pace > 0 {
			pace += a.Pace
			timed++
		}
	}
	switch {
	case len(j.Allocations) == 0 || j.Attempts == 0:
		return 0, false
	case timed > 0:
		pace /= time.Duration(timed)
	default:
		pace = j.Usage.Wall.Std() / time.Duration(j.Attempts)
	}
	longest := time.Duration(0)
	for _, a := range j.Allocations {
		for _, start := range a.Running {
			ran := min(pace, now.Sub(start.At))
			spent, longest = spent+ran, max(longest, pace-ran)
		}
	}
	work := float64(pace)*float64(j.Tasks.Queued+j.Tasks.Running) - float64(spent)
	const century = float64(100 * 365 * 24 * time.Hour)
	return unit.Duration(max(longest, time.Duration(min(century, work/float64(len(j.Allocations)))))), true
}

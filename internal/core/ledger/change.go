package ledger

import (
	"fmt"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

// Cancel ends all tasks: pending ones now, lent ones when their allocation answers.
// With kill, running ones get no grace period.
func (j *Job) Cancel(kill bool) {
	j.Books.Cancelling = true
	j.stopAll(kill)
}

// Stopping reports whether no task will start until the job is retried.
func (j *Job) Stopping() bool { return j.Books.Cancelling || j.Books.GivenUp != "" }

// mayYetFail counts the further tasks that can fail for good before the rest
// are given up. Those that only depended on a failed one do not count.
func (j *Job) mayYetFail() int {
	if j.Spec.MaxFailed == nil {
		return job.MaxTasks
	}
	left := *j.Spec.MaxFailed - j.Books.Failed.Len()
	for _, skip := range j.Books.Skipped {
		if skip.Outcome.Cause == job.Dependency {
			left += skip.Tasks.Len()
		}
	}
	return left
}

func (j *Job) keepToMaxFailed() {
	b, left := &j.Books, j.mayYetFail()
	if left >= 0 || j.Stopping() || b.Succeeded.Len()+b.Failed.Len()+b.Cancelled.Len() == j.Tasks.Total {
		return
	}
	most := *j.Spec.MaxFailed
	b.GivenUp = fmt.Sprintf("%s failed, and the job allows %s, so the rest were given up", unit.Count(most-left, "task"), unit.Thousands(most))
	j.stopAll(false)
}

func (j *Job) stopAll(kill bool) {
	j.Books.Cancelled.addAll(j.Books.Pending.cut(j.all()))
	for _, a := range j.Allocations {
		a.order(lease.Order{Revoke: true, StopAll: true, Kill: kill, Finish: true})
	}
}

// CheckTask refuses a task number that the job does not have.
func (s Summary) CheckTask(task int) error {
	if task < 0 || task >= s.Tasks.Total {
		return refuse.Errorf("job %s has no task %d: it has %s, numbered from 0", s.ID, task, unit.Count(s.Tasks.Total, "task"))
	}
	return nil
}

// CancelTask is Cancel for one task. One that has ended stays as it is.
func (j *Job) CancelTask(task int, kill bool) {
	if j.Books.Pending.remove(task) {
		j.Books.Cancelled.add(task)
	}
	for _, a := range j.Allocations {
		if a.Lent.Attempt(task) > 0 || a.running(task) >= 0 {
			j.Books.Doomed.add(task)
			// An engine that has the whole job can drop one task, and go on with the others.
			own := a.Step != WholeJob
			a.order(lease.Order{Revoke: own, Stop: []int{task}, Kill: kill, Finish: a.Waiting() && own})
		}
	}
}

// CheckRetry refuses a retry that would have nothing to do.
func (j *Job) CheckRetry() error {
	switch {
	case j.Spec.Interactive():
		return refuse.Errorf("job %s is a shell, which is never retried; `croft shell` opens another", j.ID)
	case j.Books.Cancelling && !j.State.Final():
		return refuse.Errorf("job %s is still being cancelled; try again after `croft wait %[1]s`", j.ID)
	case j.Stopping() && !j.State.Final():
		return refuse.Errorf("job %s is still stopping, since %s; try again after `croft wait %[1]s`", j.ID, j.Books.GivenUp)
	case j.State == job.Succeeded:
		return refuse.Errorf("job %s succeeded, so there is nothing to retry; submit it again to run it again", j.ID)
	case j.Tasks.Failed == 0 && j.State != job.Cancelled:
		return refuse.Errorf("job %s is %s and none of its tasks has failed", j.ID, j.State)
	}
	return nil
}

// Retry makes failed tasks pending again, with their retries restored, and so cancelled
// ones if the whole job was stopped or a step depends on them. It returns their number.
// A spec, if given, replaces the job's for every task that has yet to start.
func (j *Job) Retry(spec *job.Spec) int {
	again := j.Books.Failed.cut(j.all())
	if j.State == job.Cancelled || j.Stopping() {
		again.addAll(j.Books.Cancelled.cut(j.all()))
	}
	for step := len(j.Spec.Steps) - 1; step > 0; step-- {
		for _, earlier := range j.outline(step).dependsOn {
			if !j.Books.Cancelled.IsZero() && again.Count(j.Span(step)) > 0 {
				again.addAll(j.Books.Cancelled.cut(j.Span(earlier)))
			}
		}
	}
	j.Books.Pending.addAll(again)
	j.Books.Failures.forget(again)
	j.Books.Rungs.forget(again)
	j.Books.Causes.forget(again)
	j.Books.GivenUp, j.Books.Patience, j.Books.News = "", nil, News{}
	j.Books.Skipped, j.Books.Unprepared, j.Books.Verdict, j.Books.Cancelling, j.Books.Misfires = nil, nil, lease.Outcome{}, false, 0
	if spec != nil {
		j.Spec = spec
		j.describe()
		for _, a := range j.Allocations {
			a.Retire()
			if a.Move != nil { // its new place was chosen for the old request
				a.Move.Fleet = ""
			}
		}
	}
	return again.Len()
}

package api

import (
	"time"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/schedule"
	"github.com/croft/croft/internal/core/unit"
)

// Outcome is where a job, a task or an attempt stands.
type Outcome struct {
	State    job.State  `json:"state"`
	Cause    *job.Cause `json:"cause"`
	ExitCode *int       `json:"exit_code"`
	Message  string     `json:"message,omitempty"`
}

// Job is a job in a listing.
type Job struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Owner is an account's name, and UID its number on the server's machine.
	Owner string       `json:"owner"`
	UID   ledger.Owner `json:"uid"`
	// Redacted marks another's job, of which only the public part is here.
	Redacted bool `json:"redacted,omitempty"`
	Outcome
	Queue string `json:"queue"`
	// Fleet is nil until a task is placed.
	Fleet    *string     `json:"fleet"`
	CostUSD  float64     `json:"cost_usd"`
	Tasks    job.Counts  `json:"tasks"`
	Command  string      `json:"command"`
	Priority int         `json:"priority"`
	Request  job.Request `json:"request"`

	SubmittedAt time.Time  `json:"submitted_at"`
	StartedAt   *time.Time `json:"started_at"`
	EndedAt     *time.Time `json:"ended_at"`
	// Usage adds up the times of all ended attempts, and has their highest peaks.
	Usage      lease.Usage    `json:"usage"`
	Waiting    []Wait         `json:"waiting,omitempty"`
	Unknown    []Unknown      `json:"unknown,omitempty"`
	TimeLeft   *unit.Duration `json:"time_left_seconds,omitempty"`
	Cancelling bool           `json:"cancelling,omitempty"`
	Report

	// Steps, for a job of several, and Attachments are left out of listings.
	Steps       []StepStatus     `json:"steps,omitempty"`
	Attachments *job.Attachments `json:"attachments,omitempty"`
	// Image, Engine and Conda are the first step's, as Command and Request are.
	Image  string     `json:"image,omitempty"`
	Engine job.Engine `json:"engine,omitempty"`
	Conda  []string   `json:"conda,omitempty"`
	Repeat job.Repeat `json:"repeat,omitzero"`
	// Shell marks a job that has a terminal, and cannot be retried.
	Shell bool `json:"shell,omitempty"`
	// Notify is its webhook, masked. Deliveries are left out of listings.
	Notify     job.Webhook `json:"notify,omitempty"`
	Deliveries []Delivery  `json:"deliveries,omitempty"`
	// Destinations are in the reply to a preview.
	Destinations []Destination `json:"destinations,omitempty"`
}

type (
	// Unknown is tasks whose machine or engine does not answer.
	Unknown = control.Unknown
	// Destination is where a step would go first.
	Destination = control.Destination
)

// Report is what tasks say of themselves.
type Report struct {
	// Progress is in percent, and nil until a task gives one.
	Progress *float64 `json:"progress"`
	// Status is one line of plain text.
	Status string `json:"status,omitempty"`
}

// StepStatus is where one step stands.
type StepStatus struct {
	Name      string      `json:"name"`
	DependsOn []string    `json:"depends_on,omitempty"`
	Request   job.Request `json:"request"`
	State     job.State   `json:"state"`
	Tasks     job.Counts  `json:"tasks"`
}

// Wait is why some of a job's tasks have not started.
type Wait struct {
	Step        string        `json:"step,omitempty"`
	Tasks       int           `json:"tasks"`
	Request     *job.Request  `json:"request,omitempty"`
	Kind        schedule.Kind `json:"kind"`
	Message     string        `json:"message"`
	Ahead       int           `json:"jobs_ahead"`
	HeldBy      []string      `json:"held_by,omitempty"`
	Reservation bool          `json:"reservation"`
	StartBy     *time.Time    `json:"start_by"`
	// SpillTo are the fleets that may take the tasks too from SpillAt.
	SpillTo []string  `json:"spill_to,omitempty"`
	SpillAt time.Time `json:"spill_at,omitzero"`
}

// JobList is a page of jobs.
type JobList struct {
	Jobs []Job `json:"jobs"`
	More bool  `json:"more"`
}

// Settings is what a job was submitted with, less the values of its variables.
type Settings struct {
	Dir         job.Text      `json:"dir"`
	Variables   []string      `json:"env,omitempty"`
	After       []string      `json:"after,omitempty"`
	Retries     int           `json:"retries"`
	MaxParallel int           `json:"max_parallel,omitempty"`
	MaxWait     unit.Duration `json:"max_wait_seconds,omitempty"`
	Rent        job.Rent      `json:"rent,omitzero"`
	Basis       job.Basis     `json:"basis,omitzero"`
	// Steps give the parameters of any task, so that they need not travel with its output.
	Steps []Step `json:"steps"`
}

// Step is a step's name and parameter space.
type Step struct {
	Name  string    `json:"name"`
	Space job.Space `json:"space"`
}

// Params returns the parameters of a task, given the job's number for it.
func (s Settings) Params(task int) []job.Param {
	for _, step := range s.Steps {
		if task < step.Space.Len() {
			return step.Space.At(max(0, task))
		}
		task -= step.Space.Len()
	}
	return nil
}

// Task is one task, with its attempts oldest first.
type Task struct {
	Task   int                 `json:"task"`
	Step   string              `json:"step"`
	Params map[string]job.Text `json:"params"`
	Outcome
	// Request is that of its latest attempt, or if it is queued of its next.
	Request job.Request `json:"request"`
	// Report is empty unless the task is running.
	Report
	Attempts []Attempt `json:"attempts"`
}

// Attempt is one run of a task.
type Attempt struct {
	Attempt int `json:"attempt"`
	Outcome
	Request *job.Request `json:"request,omitempty"`
	Fleet   string       `json:"fleet"`
	Worker  string       `json:"worker"`
	CPUs    unit.CPUs    `json:"cpus"`
	GPUs    []HeldCard   `json:"gpus"`
	// Performance is its share of a whole card's compute.
	Performance float64     `json:"estimated_performance,omitempty"`
	StartedAt   time.Time   `json:"started_at"`
	EndedAt     *time.Time  `json:"ended_at"`
	Usage       lease.Usage `json:"usage"`
}

// HeldCard is a card that an attempt was given.
type HeldCard struct {
	Index int    `json:"index"`
	UUID  string `json:"uuid"`
	Model string `json:"model"`
	// Share is absent for a whole card.
	Share   unit.Bytes `json:"share_bytes,omitempty"`
	Slice   *gpu.Slice `json:"slice,omitempty"`
	Pretend bool       `json:"pretend"`
}

// TaskList is a page of tasks.
type TaskList struct {
	Tasks []Task `json:"tasks"`
	More  bool   `json:"more"`
}

// Submit is the body that submits a job.
type Submit struct {
	// Token makes the request safe to repeat.
	Token  string   `json:"token,omitempty"`
	DryRun bool     `json:"dry_run,omitempty"`
	Spec   job.Spec `json:"spec"`
}

// Cancel is the body that cancels a job, or only some tasks.
type Cancel struct {
	Tasks []int `json:"tasks,omitempty"`
	Kill  bool  `json:"kill,omitempty"`
}

// Retried is a job, with the number of its tasks that a retry queued.
type Retried struct {
	Job
	Retried int `json:"retried"`
}

// unlessZero returns nil, which is null in JSON, for a zero value.
func unlessZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

func outcomeOf(o lease.Outcome) Outcome {
	return Outcome{State: o.State, Cause: unlessZero(o.Cause), ExitCode: o.ExitCode, Message: o.Message}
}

func jobOf(v control.View) Job {
	j := Job{
		ID: v.ID.String(), Name: v.Name, Owner: account.Name(v.Owner), UID: v.Owner, Outcome: outcomeOf(v.Outcome), Queue: v.Queue, Fleet: unlessZero(v.Fleet),
		CostUSD: v.Cost.Float(), Tasks: v.Tasks, Command: v.Command, Priority: v.Priority, Request: v.Request,
		SubmittedAt: v.Submitted, StartedAt: unlessZero(v.Started), EndedAt: unlessZero(v.Ended),
		Usage: v.Usage, TimeLeft: v.TimeLeft, Cancelling: v.Cancelling, Report: Report{v.Percent, v.Status},
		Image: v.Image, Engine: v.Engine, Conda: v.Conda, Attachments: v.Attachments, Repeat: v.Repeat, Unknown: v.Unknown,
		Shell: v.Shell, Notify: v.Notify, Deliveries: v.Deliveries,
	}
	for _, step := range v.Steps {
		j.Steps = append(j.Steps, StepStatus(step))
	}
	for _, w := range v.Waits {
		wait := Wait{Step: w.Step, Tasks: w.Tasks, Request: w.Request, Kind: w.Kind, Message: w.Message, Ahead: w.Ahead, Reservation: w.Reservation, StartBy: unlessZero(w.StartBy)}
		wait.SpillTo, wait.SpillAt = w.SpillTo, w.SpillAt
		for _, id := range w.HeldBy {
			wait.HeldBy = append(wait.HeldBy, id.String())
		}
		j.Waiting = append(j.Waiting, wait)
	}
	return j
}

// SettingsOf leaves out of a spec what is private.
func SettingsOf(spec *job.Spec) Settings {
	s := Settings{Dir: spec.Context.Dir, After: spec.After, Retries: spec.Retry.Times, MaxParallel: spec.MaxParallel, MaxWait: spec.MaxWait, Rent: spec.Rent, Basis: spec.Basis}
	for _, v := range spec.Context.Variables {
		s.Variables = append(s.Variables, v.Name)
	}
	for _, step := range spec.Steps {
		s.Steps = append(s.Steps, Step{step.Name, step.Space})
	}
	return s
}

func taskOf(t control.Task, report control.Report) Task {
	task := Task{Task: t.Number, Step: t.Step, Params: map[string]job.Text{}, Outcome: outcomeOf(t.Outcome), Request: t.Request, Attempts: []Attempt{}}
	if t.State == job.Running {
		task.Report = Report{report.Percent, report.Status}
	}
	for _, p := range t.Params {
		task.Params[p.Name] = p.Value
	}
	for _, a := range t.Attempts {
		where := a.Where.Placement
		attempt := Attempt{
			Attempt: a.Number, Outcome: outcomeOf(a.Outcome), Request: a.Where.Request, Fleet: a.Where.Fleet, Worker: where.Node, CPUs: where.CPUs + where.LentCPUs,
			GPUs: []HeldCard{}, Performance: where.Performance, StartedAt: a.Started, EndedAt: unlessZero(a.Ended), Usage: a.Usage,
		}
		if a.State == job.Running {
			attempt.Usage = report.Usage
		}
		for _, hold := range where.Cards {
			attempt.GPUs = append(attempt.GPUs, HeldCard{Index: hold.Index, UUID: hold.UUID, Model: hold.Model, Share: hold.Share, Slice: hold.Slice, Pretend: hold.Pretend})
		}
		task.Attempts = append(task.Attempts, attempt)
	}
	return task
}

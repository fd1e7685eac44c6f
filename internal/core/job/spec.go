// Package job is the one job model. Flags and job files compile to a Spec, and
// nothing downstream knows which form a job came in.
package job

import (
	"slices"

	"github.com/croft/croft/internal/core/unit"
)

// Spec is a job as it was submitted.
type Spec struct {
	Name     string `json:"name"`
	Queue    string `json:"queue,omitempty"`
	Fleet    string `json:"fleet,omitempty"`
	Priority int    `json:"priority,omitempty"`
	Retry    Retry  `json:"retry,omitzero"`
	// MaxParallel caps the job's running tasks. Zero is no cap.
	MaxParallel int `json:"max_parallel,omitempty"`
	// MaxWait is how long the job may be ready with nothing running. Zero is for ever.
	MaxWait unit.Duration `json:"max_wait_seconds,omitempty"`
	// After names the jobs that must succeed first.
	After []string `json:"after,omitempty"`
	// Checkpoint replaces the checkpoint folder that croft would keep for each task.
	Checkpoint Format  `json:"checkpoint,omitempty"`
	Steps      []Step  `json:"steps"`
	Context    Context `json:"context"`
}

// Step is a set of tasks that differ only in their parameters.
type Step struct {
	Name string `json:"name"`
	// DependsOn names earlier steps of the same job that must succeed first.
	DependsOn []string `json:"depends_on,omitempty"`
	Space     Space    `json:"space,omitzero"`
	Request   Request  `json:"request"`
	// Environments are entered in order, once an allocation.
	Environments []Environment `json:"environments,omitempty"`
	Action       Action        `json:"action"`
	Stop         Stop          `json:"stop"`
}

// Action is something to run: either a command or a shell script.
type Action struct {
	// Command is a program and its arguments. No shell reads them.
	Command []Format `json:"command,omitempty"`
	// Script is run by a shell as written: croft pastes nothing into it.
	Script Text `json:"script,omitempty"`
}

// Environment prepares for the tasks of an allocation. What its script
// exports reaches them, and servers that it starts live as long as the allocation.
type Environment struct {
	Name   string `json:"name"`
	Script Text   `json:"script"`
}

// Stop says how a task is asked to end before it is killed.
type Stop struct {
	// Signal is one of Signals.
	Signal string        `json:"signal"`
	Grace  unit.Duration `json:"grace_seconds"`
}

// Signals lists the signals that can ask a task to stop.
var Signals = []string{"TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "ALRM", "KILL"}

// Retry is a job's policy for failed tasks.
type Retry struct {
	// Times is the number of further attempts that each task gets.
	Times int `json:"times,omitempty"`
	// On lists the causes worth another attempt. Empty means all.
	On []Cause `json:"on,omitempty"`
}

// Allows reports whether a task that has now failed this many times gets another attempt.
func (r Retry) Allows(failures int, cause Cause) bool {
	return failures <= r.Times && (len(r.On) == 0 || slices.Contains(r.On, cause))
}

// Context is what a task inherits from its submitter. Its values are private:
// they go to the runner and into no listing.
type Context struct {
	// Dir is the absolute working folder.
	Dir   Text `json:"dir"`
	Umask int  `json:"umask"`
	// Inherited is the submitter's environment, as NAME=value.
	Inherited []Text `json:"inherited,omitempty"`
	// Variables were named by the submitter, and override Inherited.
	Variables []Variable `json:"variables,omitempty"`
}

// Variable is one --env.
type Variable struct {
	Name  string `json:"name"`
	Value Text   `json:"value"`
	// Masked hides the value in the task's log too.
	Masked bool `json:"masked,omitempty"`
}

// Tasks counts the tasks of all steps.
func (s *Spec) Tasks() int { return s.FirstTask(len(s.Steps)) }

// FirstTask is the job's number for a step's first task: tasks are numbered from 0 through all the steps.
func (s *Spec) FirstTask(step int) int {
	total := 0
	for _, earlier := range s.Steps[:step] {
		total += earlier.Space.Len()
	}
	return total
}

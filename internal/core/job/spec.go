// Package job is the one job model. Flags, job files and OpenJD templates
// compile to a Spec, and nothing downstream knows which form a job came in.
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
	// MaxFailed is how many tasks may fail before the rest are given up. Nil is no limit.
	MaxFailed *int `json:"max_failed,omitempty"`
	// Pool caps what the job's running tasks hold together.
	Pool Pool `json:"pool,omitzero"`
	// Params are the job's parameters, from which its queue's environments take theirs.
	Params      []Argument   `json:"params,omitempty"`
	PathRules   PathRules    `json:"path_rules,omitempty"`
	Attachments *Attachments `json:"attachments,omitempty"`
	Repeat      Repeat       `json:"repeat,omitzero"`
	// Cluster is what a profile says to a cluster's scheduler.
	Cluster Cluster `json:"cluster,omitzero"`
	// Portable says that the job brings what it needs on a machine with none of the submitter's files.
	Portable bool `json:"portable,omitempty"`
	// Remote says that the server's is such a machine. The server then gives the job its environment and its store.
	Remote bool `json:"remote,omitempty"`
	Rent   Rent `json:"rent,omitzero"`
	// Forecasts come from an estimate, or from an earlier job.
	Forecasts Forecasts `json:"forecasts,omitempty"`
	// Course is set by the server, for a job with a deadline.
	Course Course `json:"course,omitempty"`
	Basis  Basis  `json:"basis,omitzero"`
	// Unmonitored turns off the record of each task's use over time.
	Unmonitored bool `json:"unmonitored,omitempty"`
	// Notify is whole only in a submission. A stored job has it masked.
	Notify Webhook `json:"notify,omitempty"`
	// Template is the OpenJD template that the job was made from, if any, for an engine that reads those itself.
	Template string `json:"template,omitempty"`
}

// Argument is a value that holds for the whole job.
type Argument struct {
	Name  string `json:"name"`
	Value Text   `json:"value"`
	// Type is STRING, PATH, INT or FLOAT, and empty where the job does not declare the parameter.
	Type string `json:"type,omitempty"`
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
	// Session runs the step as OpenJD does: in a scratch folder, and with no
	// variable for each parameter.
	Session bool `json:"session,omitempty"`
	// Needs narrows the fleets to those with these capabilities.
	Needs Needs `json:"needs,omitzero"`
	// Escalation replaces Request for later attempts.
	Escalation Escalation `json:"escalation,omitempty"`
	// Container holds the environments and the tasks.
	Container *Container `json:"container,omitempty"`
	// Terminal is set for a shell.
	Terminal *Terminal `json:"terminal,omitempty"`
}

// Action is something to run: either a command or a shell script.
type Action struct {
	// Command is a program and its arguments. No shell reads them.
	Command []Format `json:"command,omitempty"`
	// Script is run by a shell as written: croft pastes nothing into it.
	Script Text `json:"script,omitempty"`
	// Files are written before each task.
	Files []File `json:"files,omitempty"`
}

// Stop says how a task is asked to end before it is killed.
type Stop struct {
	// Signal is one of Signals.
	Signal string        `json:"signal"`
	Grace  unit.Duration `json:"grace_seconds"`
}

// Signals lists the signals that can ask a task to stop.
var Signals = []string{"TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "ALRM", "KILL"}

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
	// Lacks says, in a launch, which secret could not be had. The runner then fails the tasks.
	Lacks string `json:"lacks,omitempty"`
}

// Variable is one --env or --secret.
type Variable struct {
	Name  string `json:"name"`
	Value Text   `json:"value"`
	// Masked hides the value in the task's log too.
	Masked bool `json:"masked,omitempty"`
	// Secret names the owner's secret that gives a masked variable its value. Only a launch has that value.
	Secret string `json:"secret,omitempty"`
}

// Tasks counts the tasks of all steps.
func (s *Spec) Tasks() int { return s.FirstTask(len(s.Steps)) }

// Upstream lists, in order, the steps that a step depends on, directly or not.
func (s *Spec) Upstream(step int) []int {
	var found []int
	needed := map[string]bool{s.Steps[step].Name: true}
	for i := step; i >= 0; i-- {
		if !needed[s.Steps[i].Name] {
			continue
		}
		for _, name := range s.Steps[i].DependsOn {
			needed[name] = true
		}
		if i < step {
			found = append(found, i)
		}
	}
	slices.Reverse(found)
	return found
}

// FirstTask is the job's number for a step's first task: tasks are numbered from 0 through all the steps.
func (s *Spec) FirstTask(step int) int {
	total := 0
	for _, earlier := range s.Steps[:step] {
		total += earlier.Space.Len()
	}
	return total
}

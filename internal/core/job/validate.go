package job

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

// Validate refuses, with its first fault, a job that could not be stored,
// scheduled or started. It trusts nothing about s, and its messages never show
// a variable's value.
func (s *Spec) Validate() error {
	if err := cmp.Or(CheckName(s.Name), s.validatePolicy(), s.Context.validate(), s.validateScheduling(), s.validateRepeat(), s.validateRent(), s.Attachments.Validate(), s.PathRules.Validate()); err != nil {
		return err
	}
	if len(s.Steps) == 0 {
		return refuse.Errorf("the job has no steps; give it something to run")
	}
	if len(s.Steps) > maxList {
		return refuse.Errorf("the job has %s; the most is %s", unit.Count(len(s.Steps), "step"), unit.Thousands(maxList))
	}
	shared := s.Context.share()
	earlier := map[string]bool{}
	tasks := new(big.Int)
	for _, step := range s.Steps {
		if err := checkLabel("a step's name", step.Name); err != nil {
			return err
		}
		if earlier[step.Name] {
			return refuse.Errorf("two steps are named %q; rename one", step.Name)
		}
		if err := cmp.Or(step.validateOrder(earlier), step.validate(shared, s.Checkpoint)); err != nil {
			if len(s.Steps) > 1 {
				err = fmt.Errorf("step %q: %w", step.Name, err)
			}
			return err
		}
		earlier[step.Name] = true
		tasks.Add(tasks, step.Space.product())
	}
	return cmp.Or(checkTasks(tasks), s.validateTerminal(), s.Notify.validate())
}

// Validate refuses an amount that no job may have. Whether the amounts of GPU
// agree with each other shows only in the job that the change is applied to.
func (c Change) Validate() error {
	s := Spec{Steps: make([]Step, 1)}
	c.Apply(&s)
	return cmp.Or(s.validatePolicy(), s.Steps[0].Request.validateAmounts())
}

func (s *Spec) validatePolicy() error {
	if s.Priority < -MaxPriority || s.Priority > MaxPriority {
		return refuse.Errorf("the priority is %s; keep it within %s of zero", unit.Thousands(s.Priority), unit.Thousands(MaxPriority))
	}
	if len(s.After) > maxList {
		return refuse.Errorf("the job waits for %s; the most is %s", unit.Count(len(s.After), "job"), unit.Thousands(maxList))
	}
	var err error
	if s.Queue != "" {
		err = checkLabel("the queue's name", s.Queue)
	}
	if s.Fleet != "" {
		err = cmp.Or(err, checkLabel("the fleet's name", s.Fleet))
	}
	for _, name := range s.After {
		err = cmp.Or(err, checkLabel("the name of a job to wait for", name))
	}
	for _, cause := range s.Retry.On {
		if err == nil && !slices.Contains(AttemptCauses, cause) {
			err = unknownCause(string(cause))
		}
	}
	return cmp.Or(err,
		within("the number of retries", s.Retry.Times, MaxRetries, unit.Thousands),
		within("the cap on parallel tasks", s.MaxParallel, math.MaxInt32, unit.Thousands),
		checkDuration("the longest wait", s.MaxWait))
}

// ParseCause reads one of AttemptCauses, in any letter case and with - or _.
func ParseCause(s string) (Cause, error) {
	cause := Cause(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(s)), "-", "_"))
	if !slices.Contains(AttemptCauses, cause) {
		return "", unknownCause(s)
	}
	return cause, nil
}

func unknownCause(s string) error {
	names := make([]string, len(AttemptCauses))
	for i, cause := range AttemptCauses {
		names[i] = string(cause)
	}
	return refuse.Errorf("%.64q is not a cause that can be retried%s", s, refuse.Hint(s, names))
}

func (c Context) validate() error {
	switch {
	case !strings.HasPrefix(string(c.Dir), "/"):
		return refuse.Errorf("the working folder %.200q is not absolute; start it with /", c.Dir)
	case len(c.Dir) >= maxPath || strings.Contains(string(c.Dir), "\x00"):
		return refuse.Errorf("the working folder %.200q is too long or has a NUL byte; use another", c.Dir)
	case c.Umask < 0 || c.Umask > 0o777:
		return refuse.Errorf("the umask is %#o; give one from 0 to 0777", c.Umask)
	}
	for _, entry := range c.Inherited {
		if why := flaw(entry, 0); why != "" {
			name := string(entry[:max(0, strings.IndexByte(string(entry), '='))])
			return refuse.Errorf("inherited variable %.64q %s", name, why)
		}
	}
	seen := map[string]bool{}
	for _, variable := range c.Variables {
		if err := variable.Validate(); err != nil {
			return err
		}
		if seen[variable.Name] {
			return refuse.Errorf("variable %q is given twice; keep one", variable.Name)
		}
		seen[variable.Name] = true
	}
	return nil
}

// Validate refuses a variable that a task cannot be given, without showing its value.
func (v Variable) Validate() error {
	if err := checkIdentifier("variable", v.Name); err != nil {
		return err
	}
	if why := flaw(v.Value, len(v.Name)+1); why != "" {
		return refuse.Errorf("variable %q %s", v.Name, why)
	}
	return v.validateSecret()
}

// environ is what every step of a job is given: the variables named, and the bytes that all take.
type environ struct {
	names map[string]bool
	size  int
}

func (c Context) share() environ {
	shared := environ{names: map[string]bool{}}
	for _, entry := range c.Inherited {
		shared.size += len(entry) + 1
	}
	for _, variable := range c.Variables {
		shared.names[variable.Name] = true
		shared.size += len(variable.Name) + len(variable.Value) + 2
	}
	return shared
}

func (s Step) validateOrder(earlier map[string]bool) error {
	seen := map[string]bool{}
	for _, name := range s.DependsOn {
		if !earlier[name] {
			return refuse.Errorf("it depends on %.128q, which is not an earlier step; list each step after those it needs", name)
		}
		if seen[name] {
			return refuse.Errorf("it depends on %q twice; keep one", name)
		}
		seen[name] = true
	}
	return nil
}

func (s Step) validate(shared environ, checkpoint Format) error {
	if err := s.validateSpace(); err != nil {
		return err
	}
	size := shared.size
	longest := map[string]int{}
	for _, axis := range s.Space.Axes {
		if shared.names[axis.Name] && !s.Session {
			return refuse.Errorf("%q is both a parameter and a variable; rename one", axis.Name)
		}
		longest[axis.Name] = axis.longest()
		if !s.Session {
			size += len(axis.Name) + longest[axis.Name] + 2
		}
	}
	return cmp.Or(
		s.Action.validate(longest, size),
		validateFiles(s.Action.Files),
		validateEnvironments(s.Environments),
		validateCheckpoint(checkpoint, s.Space, longest),
		s.Request.validateAmounts(),
		s.Container.validate(),
		refuse.Wrap(s.Request.GPU.Validate()),
		s.Stop.Validate())
}

// validate takes the length of each parameter's longest value, and the bytes that variables take.
func (a Action) validate(longest map[string]int, size int) error {
	switch {
	case len(a.Command) > 0 && a.Script != "":
		return refuse.Errorf("there is both a command and a script; give one")
	case len(a.Command) == 0:
		if err := CheckScript(a.Script); err != nil {
			return err
		}
	case a.Command[0].Render(nil) == "":
		return refuse.Errorf("the command's first word is empty; name a program")
	}
	size += len(a.Script)
	for i, arg := range a.Command {
		length, why := arg.measure(longest)
		if why != "" {
			return refuse.Errorf("word %d of the command %s", i+1, why)
		}
		size += length + 1
	}
	if size > maxExec {
		return refuse.Errorf("the arguments and variables take %s, and Linux's limit for all is %s; put some in a file",
			unit.Bytes(size), unit.Bytes(maxExec))
	}
	return nil
}

// CheckScript refuses a script that is blank, or that a shell cannot be given.
func CheckScript(script Text) error {
	if strings.TrimSpace(string(script)) == "" {
		return refuse.Errorf("there is nothing to run; give a command or a script")
	}
	if why := flaw(script, 0); why != "" {
		return refuse.Errorf("the script %s", why)
	}
	return nil
}

// measure gives the most bytes that f renders to, or says what is wrong with it.
func (f Format) measure(longest map[string]int) (length int, why string) {
	for _, part := range f {
		most, known := longest[part.Param]
		if part.Param != "" && !known {
			return 0, fmt.Sprintf("uses parameter %.64q, which the step does not have; add it with --each", part.Param)
		}
		if why := flaw(part.Text, length+most); why != "" {
			return 0, why
		}
		length += len(part.Text) + most
	}
	return length, ""
}

func validateCheckpoint(path Format, space Space, longest map[string]int) error {
	if len(path) == 0 {
		return nil
	}
	switch length, why := path.measure(longest); {
	case why != "":
		return refuse.Errorf("the checkpoint path %s", why)
	case length >= maxPath:
		return refuse.Errorf("the checkpoint path takes %s; keep it under %s", unit.Count(length, "byte"), unit.Thousands(maxPath))
	case !path.Absolute(space):
		return refuse.Errorf("the checkpoint path %.200q is not absolute for every task; start it with /", path.Render(nil))
	}
	return nil
}

// Absolute reports whether f starts with a slash for every task of a space.
func (f Format) Absolute(space Space) bool {
	if len(f) == 0 {
		return false
	}
	relative := func(path Text) bool { return !strings.HasPrefix(string(path), "/") }
	if at := slices.Index(space.Names(), f[0].Param); at >= 0 && f[0].Text == "" {
		values := space.Axes[at].Values
		return len(values) > 0 && !slices.ContainsFunc(values, relative)
	}
	return !relative(f[0].Text)
}

func (r Request) validateAmounts() error {
	return cmp.Or(
		within("the number of CPUs", r.CPUs, MaxCPUs, unit.CPUs.String),
		within("the memory", r.Memory, MaxBytes, unit.Bytes.String),
		within("the disk space", r.Disk, MaxBytes, unit.Bytes.String),
		within("the GPU memory", r.GPU.Memory, MaxBytes, unit.Bytes.String),
		within("the number of GPU units", r.GPU.Units, 1_000_000, unit.Thousands),
		checkDuration("the time limit", r.Time))
}

// Validate refuses a signal that is not one of Signals, and a grace out of bounds.
func (s Stop) Validate() error {
	if !slices.Contains(Signals, s.Signal) {
		return refuse.Errorf("%.64q is not a signal that can stop a task%s", s.Signal, refuse.Hint(s.Signal, Signals))
	}
	return checkDuration("the grace period", s.Grace)
}

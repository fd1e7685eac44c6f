package job

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

func valid() *Spec {
	stop := Stop{Signal: "TERM"}
	return &Spec{
		Name: "train",
		Steps: []Step{
			{Name: "a", Stop: stop, Action: Command([]string{"echo", "{{k}}"}, "k"), Space: Space{Axes: []Axis{{Name: "k", Values: []Text{"x", "y"}}}}},
			{Name: "b", Stop: stop, Action: Action{Script: "true"}, DependsOn: []string{"a"}},
		},
		Context: Context{Dir: "/proj", Umask: 0o22, Variables: []Variable{{Name: "TOKEN", Value: "hunter2"}}},
	}
}

func TestValidate(t *testing.T) {
	if err := valid().Validate(); err != nil {
		t.Fatal(err)
	}
	long := Text(strings.Repeat("x", MaxString/2))
	span := func(name string, count int) Axis { return Axis{Name: name, Range: Range{Step: 1, Count: count}} }
	for want, spoil := range map[string]func(s *Spec, a *Step){
		"name is empty":        func(s *Spec, _ *Step) { s.Name = " " },
		"513 characters":       func(s *Spec, _ *Step) { s.Name = strings.Repeat("é", 513) },
		"control character":    func(s *Spec, _ *Step) { s.Name = "a\x1b" },
		"job's id":             func(s *Spec, _ *Step) { s.Name = "007" },
		"deadline cannot":      func(s *Spec, _ *Step) { s.Rent.By = time.Unix(2e9, 0).In(time.FixedZone("", 24*60*60)) },
		"no steps":             func(s *Spec, _ *Step) { s.Steps = nil },
		"two steps":            func(_ *Spec, a *Step) { a.Name = "b"; a.DependsOn = nil },
		"not an earlier step":  func(_ *Spec, a *Step) { a.DependsOn = []string{"b"} },
		"command and a script": func(_ *Spec, a *Step) { a.Action.Script = "x" },
		"nothing to run":       func(_ *Spec, a *Step) { a.Action = Action{} },
		"first word":           func(_ *Spec, a *Step) { a.Action = Command([]string{""}) },
		"command has a NUL":    func(_ *Spec, a *Step) { a.Action = Command([]string{"a\x00"}) },
		"script takes":         func(_ *Spec, a *Step) { a.Action = Action{Script: long + long} },
		"word 2 of the command": func(_ *Spec, a *Step) {
			a.Space.Axes[0].Values[1] = long
			a.Action.Command[1] = Format{{Text: long}, {Param: "k"}}
		},
		"limit for all":      func(_ *Spec, a *Step) { a.Action = Command(slices.Repeat([]string{string(long)}, 100)) },
		`uses parameter "k"`: func(_ *Spec, a *Step) { a.Space = Space{} },
		"no values":          func(_ *Spec, a *Step) { a.Space.Axes[0].Values = nil },
		`"k" is given twice`: func(_ *Spec, a *Step) { a.Space.Axes = append(a.Space.Axes, span("k", 1)) },
		"64 bits": func(_ *Spec, a *Step) {
			a.Space.Axes[0] = Axis{Name: "k", Range: Range{First: 1, Step: math.MaxInt64, Count: 2}}
		},
		"1,000,001 tasks":                   func(_ *Spec, a *Step) { a.Space.Axes[0] = span("k", MaxTasks) },
		"100,000,000,000,000,000,001 tasks": func(_ *Spec, a *Step) { a.Space.Axes = []Axis{span("k", 1e10), span("j", 1e10)} },
		"cannot name":                       func(_ *Spec, a *Step) { a.Space.Axes[0].Name = "a-b" },
		"parameter and a":                   func(s *Spec, _ *Step) { s.Context.Variables[0].Name = "k" },
		"croft sets CROFT_JOB":              func(s *Spec, _ *Step) { s.Context.Variables[0].Name = "CROFT_JOB" },
		"--gpu":                             func(s *Spec, _ *Step) { s.Context.Variables[0].Name = "HIP_VISIBLE_DEVICES" },
		`"TOKEN" has a NUL`:                 func(s *Spec, _ *Step) { s.Context.Variables[0].Value += "\x00" },
		`"TOKEN" is given`:                  func(s *Spec, _ *Step) { s.Context.Variables = slices.Repeat(s.Context.Variables, 2) },
		`"BIG" takes`:                       func(s *Spec, _ *Step) { s.Context.Inherited = []Text{"BIG=hunter2" + long + long} },
		"is not absolute;":                  func(s *Spec, _ *Step) { s.Context.Dir = "work" },
		"umask":                             func(s *Spec, _ *Step) { s.Context.Umask = 0o1000 },
		"checkpoint path uses":              func(s *Spec, _ *Step) { s.Checkpoint = Format{{Text: "/"}, {Param: "k"}} },
		"for every task":                    func(s *Spec, _ *Step) { s.Checkpoint = Format{{Text: "c"}} },
		"the most is 1,000":                 func(s *Spec, _ *Step) { s.Retry.Times = 1001 },
		"can be retried":                    func(s *Spec, _ *Step) { s.Retry.On = []Cause{Dependency} },
		"priority":                          func(s *Spec, _ *Step) { s.Priority = math.MinInt },
		"parallel":                          func(s *Spec, _ *Step) { s.MaxParallel = -1 },
		"to wait for":                       func(s *Spec, _ *Step) { s.After = []string{""} },
		"10 years":                          func(_ *Spec, a *Step) { a.Request.Time = MaxDuration },
		"memory is negative":                func(_ *Spec, a *Step) { a.Request.Memory = -1 },
		"CPUs":                              func(_ *Spec, a *Step) { a.Request.CPUs = math.MaxInt64 },
		"negative":                          func(_ *Spec, a *Step) { a.Request.GPU.Count = -1 },
		"not a signal":                      func(_ *Spec, a *Step) { a.Stop.Signal = "STOP" },
		"grace":                             func(_ *Spec, a *Step) { a.Stop.Grace = -1 },
		`environment "e"`:                   func(_ *Spec, a *Step) { a.Environments = []Environment{{Name: "e"}} },
	} {
		s := valid()
		spoil(s, &s.Steps[0])
		err := s.Validate()
		wantRefusal(t, err, want)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("a value shows in %.200v", err)
		}
	}
}

func TestChangeReplacesTheAmountOfGPU(t *testing.T) {
	h100 := []string{"H100"}
	part := gpu.Request{Spec: gpu.Spec{Models: h100}, Memory: unit.GiB}
	for name, c := range map[string]struct {
		before gpu.Request
		change Change
		want   gpu.Request
	}{
		"cards to memory": {gpu.Request{Spec: gpu.Spec{Count: 2, Models: h100}}, Change{GPUMemory: new(unit.GiB)}, part},
		"memory to cards": {part, Change{GPU: &gpu.Spec{Count: 2}}, gpu.Request{Spec: gpu.Spec{Count: 2}}},
		"only a model":    {gpu.Request{Memory: unit.GiB}, Change{GPU: &gpu.Spec{Models: h100}}, part},
		"no GPU":          {part, Change{GPU: &gpu.Spec{}}, gpu.Request{}},
		"something else":  {part, Change{Priority: new(3)}, part},
	} {
		s := valid()
		s.Steps[1].Request.GPU = c.before
		c.change.Apply(s)
		if diff := cmp.Diff(c.want, s.Steps[1].Request.GPU); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestRetryAllows(t *testing.T) {
	r := Retry{Times: 1, On: []Cause{Lost}}
	if !r.Allows(1, Lost) || r.Allows(2, Lost) || r.Allows(1, Exit) || !(Retry{Times: 1}).Allows(1, Exit) {
		t.Error("the policy was misread")
	}
}

func TestRequestString(t *testing.T) {
	r := Request{Memory: unit.GiB, GPU: gpu.Request{Spec: gpu.Spec{Count: 1}}}
	if got := r.String() + "; " + (Request{}).String(); got != "1 GPU, 1 GiB memory; 1 CPU" {
		t.Error(got)
	}
}

func FuzzValidate(f *testing.F) {
	seed, _ := json.Marshal(valid())
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var s Spec
		if json.Unmarshal(data, &s) != nil {
			return
		}
		if err := s.Validate(); err != nil {
			if !refuse.Is(err) {
				t.Fatal(err)
			}
			return
		}
		for _, step := range s.Steps {
			args := step.Action.Args(step.Space.At(step.Space.Len() - 1))
			if s.Tasks() > MaxTasks || strings.Contains(strings.Join(args, ""), "\x00") {
				t.Fatalf("accepted %s", data)
			}
		}
	})
}

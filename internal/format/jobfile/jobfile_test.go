package jobfile

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

var submitter = job.Context{Dir: "/proj", Umask: 0o22, Inherited: []job.Text{"HOME=/home/u", "TOKEN=hunter2"}}

// flags makes a draft of "flag=value" settings.
func flags(t rapid.TB, settings ...string) *Draft {
	t.Helper()
	d := new(Draft)
	for _, setting := range settings {
		flag, value, _ := strings.Cut(setting, "=")
		if err := d.Set(flag, value); err != nil {
			t.Fatal(err)
		}
	}
	return d
}

func draft(t *testing.T, file string, settings ...string) *Draft {
	t.Helper()
	d, err := Read("jobs/sweep.yaml", []byte(file))
	if err != nil {
		t.Fatal(err)
	}
	d.Override(flags(t, settings...))
	return d
}

func compile(t *testing.T, file string, settings ...string) (job.Spec, []string) {
	t.Helper()
	j, err := draft(t, file, settings...).Compile(submitter)
	if err != nil {
		t.Fatal(err)
	}
	return j.Spec, j.Warnings
}

func wantRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if !refuse.Is(err) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v; want a refusal with %q and no secret", err, want)
	}
}

func TestFileWithFlagsOverIt(t *testing.T) {
	got, warnings := compile(t, "GPU: H100:2\r\ntime: 01:30:00\r\nafter: [prep, 7]\r\nenv: {A: no, B: 1.10, TOKEN: }\r\n"+
		"each: {lr: [1e-4, 'a,b'], seed: 1..3}\r\nsetup: prepare\r\nrun: |\r\n  a\r\n  b\r\n",
		"gpu-mem=9GB", "env=A=yes", "each=n=x", "each=seed=5..6", "signal=sigusr1", "retries=2", "retry-on=Out-Of-Memory,lost")
	want := job.Spec{
		Name: "sweep", After: []string{"prep", "7"}, Retry: job.Retry{Times: 2, On: []job.Cause{job.OutOfMemory, job.Lost}},
		Steps: []job.Step{{
			Name: "run",
			Space: job.Space{Axes: []job.Axis{
				{Name: "lr", Values: []job.Text{"1e-4", "a,b"}},
				{Name: "seed", Range: job.Range{First: 5, Step: 1, Count: 2}},
				{Name: "n", Values: []job.Text{"x"}},
			}},
			Request:      job.Request{Time: unit.Duration(90 * time.Minute), GPU: gpu.Request{Spec: gpu.Spec{Models: []string{"H100"}}, Memory: 9 * unit.GiB}},
			Environments: []job.Environment{{Name: "setup", Script: "prepare"}},
			Action:       job.Action{Script: "a\nb\n"},
			Stop:         job.Stop{Signal: "USR1", Grace: unit.Duration(30 * time.Second)},
		}},
		Context: submitter,
	}
	want.Context.Variables = []job.Variable{{Name: "A", Value: "yes"}, {Name: "B", Value: "1.10"}, {Name: "TOKEN", Value: "hunter2", Masked: true}}
	if diff := cmp.Diff(want, got); diff != "" || len(warnings) > 0 {
		t.Error(diff, warnings)
	}
}

func TestEveryKeyMeansWhatItsFlagMeans(t *testing.T) {
	values := map[string]string{
		"NAME": "n", "QUEUE": "q", "FLEET": "f", "N": "3", "CAUSES": "lost", "JOB": "1,2", "DURATION": "1h 30m", "SPEC": "H100:8",
		"SIZE": "16.GB", "SIGNAL": "2", "NAME[=VALUE]": "TOKEN", "[VARIABLE=]NAME": "A=B", "NAME=VALUES": "k=1..3", "PATH": "c", "SCRIPT": "true",
		"PACKAGES": "numpy>=2 scipy", "CHANNELS": "bioconda", "IMAGE": "other:1", "ENGINE": "podman", "": "true", "LEVEL": "99%",
		"FILE": "p.yaml", "NAMES": "a,b", "NAME=VALUE": "k=v", "USD": "2.5", "CONFIG": "soup.yaml", "TIME": "2100-01-01 08:00", "REGIONS": "eu,us", "VERSION": "12.8..",
		"URL": "https://hooks.example.com/x",
	}
	// Some options mean nothing without these.
	const base = "run: x\nx-base: &base {conda: python, image: i, repeat: 2}\n<<: *base\n"
	type meaning struct {
		Job
		Choice
		Fit, Like string
	}
	mean := func(file string, settings ...string) meaning {
		d := draft(t, file, settings...)
		j, err := d.Compile(submitter)
		if err != nil {
			t.Fatal(err)
		}
		choice := d.Choice()
		j.Warnings, choice.Given = nil, nil
		fit, like := d.Sizing()
		return meaning{j, choice, fit, like}
	}
	plain := mean(base)
	for _, o := range Options() {
		fromFile := mean(fmt.Sprintf("%s%s: %s", base, o.Name, values[o.Arg]))
		fromFlag := mean(base, o.Name+"="+values[o.Arg])
		if diff := cmp.Diff(fromFile, fromFlag); diff != "" || cmp.Equal(plain, fromFlag) {
			t.Errorf("%s has no effect, or differs: %s", o.Name, diff)
		}
		if changes := flags(t, o.Name+"="+values[o.Arg]).Change() != (job.Change{}); changes != o.Retry {
			t.Errorf("%s has Retry %v, and changes a retry: %v", o.Name, o.Retry, changes)
		}
	}
}

func TestOverrideIsOneChangeAfterAnother(t *testing.T) {
	settings := rapid.SliceOfN(rapid.SampledFrom([]string{
		"gpu=0", "gpu=2", "gpu=0.5", "gpu=H100", "gpu=L4:1", "gpu-mem=1G", "gpu-mem=2G", "gpu-units=0", "gpu-units=9", "cpus=1", "cpus=2", "time=0", "time=1h",
	}), 0, 4)
	rapid.Check(t, func(t *rapid.T) {
		under, over := flags(t, settings.Draw(t, "under")...), flags(t, settings.Draw(t, "over")...)
		want, got := job.Spec{Steps: make([]job.Step, 1)}, job.Spec{Steps: make([]job.Step, 1)}
		under.Change().Apply(&want)
		over.Change().Apply(&want)
		under.Override(over)
		under.Change().Apply(&got)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestSetRefuses(t *testing.T) {
	for setting, want := range map[string]string{
		"memory=16": `--memory: "16" has no unit`, "retries=2000": `--retries "2000": `, "priority=high": "whole number",
		"cpus=0": "asks for nothing", "signal=10": "give a name", "signal=usr": "did you mean", "name=12": "job's id",
		"each=lr": `no "="`, "each=lr=0.1..0.5": "whole numbers", "retry-on=timout": `"timeout"`, "after=1,": "empty",
		"env=1A=hunter2": "cannot name", "env=A hunter2": "NAME=value", "env=CUDA_VISIBLE_DEVICES=0": "--gpu",
		"grace=9999d": "10 years", "max-price=-1": "amount of dollars", "memroy=1G": `"--memory"`,
	} {
		flag, value, _ := strings.Cut(setting, "=")
		wantRefusal(t, new(Draft).Set(flag, value), want)
	}
}

func TestCheckRefuses(t *testing.T) {
	for file, want := range map[string]string{
		"name: x":         "f:1: there is nothing to run",
		"run: []":         "f:1: run: there is nothing to run",
		"- run: x":        "f:1: a job file is a map",
		"command: x":      `did you mean "run"`,
		"run: x\nspot: y": `f:2: spot: "y" is neither true nor false`,
		"specificationVersion: jobtemplate-2023-09": "this is an OpenJD template",
		"fleets: {a: }":                           "farm file",
		"run: x\ngpu: 2\ngpu_mem: 1G":             "f:2: --gpu-mem asks for part of one card",
		"run: x\neach: {a: 1..9999, b: 1..9999}":  "f:2: the job has 99,980,001 tasks",
		"run: x\neach:\n  a: []":                  "f:3: each: parameter \"a\" has no values",
		"run: x\neach: [a=1, a=2]":                "given twice",
		"run: x\neach: {a: 1}\nenv: [a=hunter2]":  "f:3: \"a\" is in both",
		"run: x\nenv: [A: hunter2]":               "f:2: an item of \"env\" is a map",
		"run: x\nenv: {A=hunter2: [1]}":           "takes a single value",
		"run: x\nenv: {A:hunter2, A:hunter2}":     "f:2: env: ",
		"run: x\nTOKEN=hunter2: 1":                "f:2: ",
		"name: x\nrun: [a, \"\\0\"]":              "f:2: word 2 of the command has a NUL",
		"run: x\ntime: 10:30\ngpus: 1\ncpus: [1]": "10m30s\nf:3: unknown key \"gpus\"; did you mean \"gpu\"?\nf:4: \"cpus\" takes a single value",
	} {
		_, err := Check("f", []byte(file))
		wantRefusal(t, err, want)
	}
}

func TestForwardingNeedsAnEnvironmentOnlyToCompile(t *testing.T) {
	file := []byte("run: x\nenv: [ABSENT]\ncheckpoint: ~/c")
	if _, err := Check("f", file); err != nil {
		t.Fatal(err)
	}
	d, _ := Read("f", file)
	_, err := d.Compile(submitter)
	wantRefusal(t, err, `f:2: variable "ABSENT" is not set`)
}

func TestCheckpoint(t *testing.T) {
	for path, want := range map[string]string{
		"c": "/proj/c", "../c": "/c", "/c/{{k}}": "/c/x", "./c/{{k}}": "/proj/c/x", "{{k}}/c": "/proj/x/c", "{{root}}/c": "/r/c", "~/c": "/home/u/c", "": "",
	} {
		spec, _ := compile(t, "run: x\ncheckpoint: old\neach: {k: x, root: /r}", "checkpoint="+path)
		if got := spec.Checkpoint.Render(spec.Steps[0].Space.At(0)); got != want {
			t.Errorf("%q gave %q, want %q", path, got, want)
		}
	}
}

func TestWarnings(t *testing.T) {
	for line, want := range map[string]string{
		"run: echo {{seed}}":             `sweep.yaml:2: {{seed}} is not replaced in a shell script; write "$seed"`,
		"run: [a, '{{sede}}']":           "did you mean {{seed}}?",
		"run: [a, $seed]":                "write {{seed}}",
		"run: x\nsetup: a {{seed}}":      "not replaced in setup",
		"run: x\nenv: {A: '{{seed}}'}":   "variable A",
		"run: x\ncheckpoint: c":          "share one checkpoint",
		"run: x\nretry_on: lost":         "no retries",
		"run: [a, '{{seed}}{{Mounts}}']": "",
	} {
		_, warnings := compile(t, "each: {seed: 1..2}\n"+line)
		if got := strings.Join(warnings, "\n"); !strings.Contains(got, want) || (want == "") != (got == "") {
			t.Errorf("%q gave %q, want %q", line, got, want)
		}
	}
	if _, warnings := compile(t, "run: x", "each=a=1, 2", "each=b=1,"); len(warnings) != 2 {
		t.Errorf("stray spaces and commas gave %q", warnings)
	}
}

func TestDefaultName(t *testing.T) {
	for command, want := range map[string]string{
		"python train.py --lr 1": "train.py", "/bin/python3.12 -u src/a.py": "a.py", "python -m pkg.train b.py": "pkg.train",
		"uv run torchrun --nproc 2 t.py": "t.py", "bash -ec x.sh": "bash", "sleep 5": "sleep", "cat a.py": "cat", "./123": "job-123",
	} {
		var d Draft
		d.SetCommand(strings.Fields(command))
		if j, err := d.Compile(submitter); err != nil || j.Spec.Name != want {
			t.Errorf("%q gave %q, %v; want %q", command, j.Spec.Name, err, want)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		name := defaultName(rapid.String().Draw(t, "file"), rapid.SliceOf(rapid.String()).Draw(t, "command"), "")
		if err := job.CheckName(name); err != nil {
			t.Fatal(err)
		}
	})
}

func TestReferenceIsTrue(t *testing.T) {
	data, err := os.ReadFile("../../../docs/reference/job-file.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, o := range Options() {
		if !strings.Contains(string(data), "`--"+strings.TrimSpace(o.Name+" "+o.Arg)+"`") {
			t.Errorf("--%s %s is not in the reference", o.Name, o.Arg)
		}
	}
	for _, block := range strings.Split(string(data), "```yaml\n")[1:] {
		example, _, _ := strings.Cut(block, "```")
		if warnings, err := Check("example", []byte(example)); err != nil || len(warnings) > 0 {
			t.Error(err, warnings)
		}
	}
}

func FuzzCheck(f *testing.F) {
	f.Add("gpu: H100\ngpu_mem: 9GB\neach: {k: [a, 1..3]}\nenv: [A=1]\ncheckpoint: '{{k}}'\nrun: [a, '{{k}}']\n")
	f.Fuzz(func(t *testing.T, file string) {
		if _, err := Check("f", []byte(file)); err != nil && (!refuse.Is(err) || !strings.HasPrefix(err.Error(), "f:")) {
			t.Fatal(err)
		}
	})
}

func FuzzSet(f *testing.F) {
	for i := range table {
		f.Add(uint8(i), "k=1")
	}
	f.Fuzz(func(t *testing.T, option uint8, value string) {
		var d Draft
		d.SetCommand([]string{"a", value})
		err := d.Set(table[int(option)%len(table)].Name, value)
		if err == nil {
			_, err = d.Compile(submitter)
		}
		if err != nil && !refuse.Is(err) {
			t.Fatal(err)
		}
	})
}

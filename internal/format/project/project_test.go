package project

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/format/jobfile"
)

// compile makes a job as the command does. Flags are NAME=VALUE, with profile, label and param among them.
func compile(file, source string, flags ...string) (spec job.Spec, said string, err error) {
	q := Query{File: file, Environ: []string{"HOME=/home/ada", "PATH=/bin"}}
	var draft, beneath jobfile.Draft
	draft.SetCommand([]string{"true"})
	for _, flag := range flags {
		name, value, _ := strings.Cut(flag, "=")
		if err := draft.Set(name, value); err != nil {
			return spec, "", err
		}
	}
	choice := draft.Choice()
	q.Profiles, q.Labels, q.Name, q.Params, q.Given = choice.Profiles, choice.Labels, choice.Name, choice.Params, choice.Given
	s, err := resolve(q, []byte(source))
	if err != nil {
		return spec, "", err
	}
	for _, o := range s.Options {
		if err := beneath.Set(o.Name, o.Value); err != nil {
			return spec, "", err
		}
	}
	draft.Underlay(&beneath, s.Param)
	j, err := draft.Compile(job.Context{Dir: "/"})
	if err != nil {
		return spec, "", err
	}
	notes, err := s.Finish(&j.Spec)
	if err == nil {
		err = j.Spec.Validate()
	}
	return j.Spec, strings.Join(slices.Concat(s.Warnings, notes), "\n"), err
}

func describe(r job.Request) string {
	if r.Time > 0 {
		return r.String() + ", " + r.Time.String()
	}
	return r.String()
}

// row is a job's flags, what it must ask for, and words that croft must say of it. With no words it must say nothing.
type row struct{ flags, request, words string }

func checkRows(t *testing.T, file, source string, rows []row) {
	t.Helper()
	for _, r := range rows {
		spec, said, err := compile(file, source, strings.Fields(r.flags)...)
		request := "refused"
		if err == nil {
			request = describe(spec.Steps[0].Request)
		} else if said = err.Error(); !refuse.Is(err) {
			request = "failed"
		}
		if request != r.request || !strings.Contains(said, r.words) || r.words == "" && said != "" {
			t.Errorf("%q: %s, saying %q\nwant %s, saying %q", r.flags, request, said, r.request, r.words)
		}
	}
}

func mustCompile(t *testing.T, file, source string, flags ...string) (job.Spec, string) {
	t.Helper()
	spec, said, err := compile(file, source, flags...)
	if err != nil {
		t.Fatalf("%q: %v", flags, err)
	}
	return spec, said
}

const sampleYAML = `defaults: {cpus: 1, memory: 1GB, env: {A: top, B: top}}
labels:
  big: {cpus: 4, memory: 8GB}
  train: {gpu: "A100:2"}
limits: {memory: 16GB}
params: {model: small, max_time: 2h}
profiles:
  wide:
    defaults: {cpus: 2, memory: 2GB, time: 1h}
    labels:
      big: {memory: 64GB}
      train: {gpu_mem: 9GB}
      rare: {time: 5h}
  narrow: {cpus: 0.5, fleet: here, env: {B: narrow}, pool: {cpus: 2}, params: {model: tiny}}
  cards: {gpu: 1, engine: podman}
`

func TestYAMLLayers(t *testing.T) {
	checkRows(t, "croft.yaml", sampleYAML, []row{
		{"", "1 CPU, 1 GiB memory", ""},
		{"profile=wide", "2 CPUs, 2 GiB memory, 1h", ""},
		{"profile=wide,narrow", "0.5 CPUs, 2 GiB memory, 1h", ""},
		{"profile=narrow profile=wide", "2 CPUs, 2 GiB memory, 1h", ""},
		{"label=big", "4 CPUs, 8 GiB memory", ""},
		{"label=rare", "1 CPU, 1 GiB memory", ""},
		{"profile=wide label=big", "4 CPUs, 16 GiB memory, 1h", "memory reduced from 64 GiB to 16 GiB by the limit at croft.yaml:5"},
		{"profile=wide label=big memory=3GB", "4 CPUs, 3 GiB memory, 1h", ""},
		{"profile=wide label=rare", "2 CPUs, 2 GiB memory, 2h", "time reduced from 5h to 2h by the limit at croft.yaml:6 (params.max_time)"},
		{"memory=20GB param=max_memory=4GB", "1 CPU, 4 GiB memory", "-p max_memory"},
		{"param=max_memory=lots", "refused", "max_memory"},
		{"param=modell=x", "1 CPU, 1 GiB memory", `did you mean "model"`},
		{"profile=narrow label=big", "refused", "croft.yaml:14: the pool has cpus 2, and one task asks for 4"},
		{"label=train param=enable_gpu=false", "1 CPU, 1 GiB memory", ""},
		{"profile=wdie", "refused", `croft.yaml:8: unknown profile "wdie"; did you mean "wide"?`},
		{"label=trian", "refused", `croft.yaml:4: unknown label "trian"; did you mean "train"?`},
	})
	spec, _ := mustCompile(t, "croft.yaml", sampleYAML, "profile=wide", "label=train")
	if g := spec.Steps[0].Request.GPU; g.Count != 0 || g.Memory != 9<<30 || len(g.Models) != 1 {
		t.Errorf("gpu_mem over gpu gave %+v", g)
	}
	spec, _ = mustCompile(t, "croft.yaml", sampleYAML, "profile=narrow,cards", "image=r/{{params.model}}")
	if got, want := fmt.Sprint(spec.Fleet, spec.Pool.CPUs, spec.Context.Variables, spec.Steps[0].Container.Image, spec.Steps[0].Container.Engine),
		"here2 [{A top false } {B narrow false }]r/tinypodman"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	_, said := mustCompile(t, "croft.yaml", sampleYAML, "profile=cards", "label=big")
	if !strings.Contains(said, "croft.yaml:15: label big inherits a GPU") || !strings.Contains(said, "podman is chosen but there is no image") {
		t.Errorf("said %q", said)
	}
}

func TestYAMLErrorsComeTogether(t *testing.T) {
	_, err := Check("croft.yaml", []byte("default: {}\nlabels:\n  a: {memory: lots, run: x}\nlimits: {gpu: 1}\nprofiles:\n  p: {engine: rkt}\n"))
	for _, words := range []string{`:1: unknown key "default"; did you mean "defaults"`, `:3: memory: "lots"`, `:3: unknown key "run"`, `:4: unknown key "gpu"`, ":6: engine"} {
		if err == nil || !strings.Contains(err.Error(), "croft.yaml"+words) {
			t.Errorf("%v\nlacks %s", err, words)
		}
	}
}

func TestFind(t *testing.T) {
	root := t.TempDir()
	for _, name := range []string{"croft.yaml", "repo/.git/HEAD", "repo/a/nextflow.config", "repo/b/croft.yaml", "repo/b/c/d/x", "open/croft.yaml", "open/e/x", "plain/x"} {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Chmod(filepath.Join(root, "open"), 0o777); err != nil {
		t.Fatal(err)
	}
	for dir, want := range map[string]string{
		"repo": "", "repo/a": "/repo/a/nextflow.config", "repo/b/c/d": "/repo/b/croft.yaml", "plain": "/croft.yaml", "open": "/open/croft.yaml", "open/e": "",
	} {
		if got := strings.TrimPrefix(FindEither(filepath.Join(root, dir)), root); got != want {
			t.Errorf("from %s: %q, want %q", dir, got, want)
		}
	}
	if got := Find(filepath.Join(root, "repo/a")); got != "" {
		t.Errorf("Find gave %s", got)
	}
}

func TestCheckTriesEachProfileAndLabel(t *testing.T) {
	for source, words := range map[string]string{
		"profiles { a {\n process.time = '1 hr' } }":                             "x.config:2: time",
		"process { withLabel: a {\n memory = 'lots' } }":                         "x.config:2: memory",
		"docker.enabled = true\nprofiles { a {\n singularity.enabled = true } }": "x.config:3: singularity is enabled, and so is docker at x.config:1",
	} {
		if _, err := Check("x.config", []byte(source)); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: %v", source, err)
		}
	}
	warnings, err := Check("x.config", []byte("process { withLabel: a { memory = { reads.size() } } }"))
	if err != nil || len(warnings) != 1 {
		t.Errorf("an unknown value: %q, %v", warnings, err)
	}
}

func TestParamsOfEveryShape(t *testing.T) {
	const source = "params: {model: {name: small, sizes: [1, 2]}, repetitions: 3, confidence_level: 99%}"
	spec, _ := mustCompile(t, "croft.yaml", source, "image={{params.model.name}}")
	s, err := resolve(Query{File: "croft.yaml"}, []byte(source))
	if err != nil {
		t.Fatal(err)
	}
	if sizes, _ := s.Param("model.sizes"); sizes != "1,2" || spec.Steps[0].Container.Image != "small" || spec.Repeat.Confidence != 0.99 {
		t.Errorf("sizes are %q, and the job is %+v", sizes, spec)
	}
	checkRows(t, "croft.yaml", "defaults: {cpu: 2}", []row{{"", "refused", `"cpus"`}})
}

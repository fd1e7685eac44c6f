package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/croft/croft/internal/api"
)

const (
	batchSize = 2000
	million   = "i=1..1000000"
)

// farm is a croft home whose server has two free CPUs. A third CPU and its one
// pretend card are held by a sleeping job, so that GPU jobs stay queued.
type farm struct {
	*bench
	env []string
}

func (b *bench) home(name string) string { return filepath.Join(b.dir, name) }

func (b *bench) farm(name string) *farm {
	f := &farm{b, []string{"CROFT_HOME=" + b.home(name), "AWS_EC2_METADATA_DISABLED=true"}}
	file := filepath.Join(b.dir, "farm.yaml")
	b.fail(os.WriteFile(file, []byte(`fleets: {here: {backend: local, cards: "T4:1", cpus: 3}}`), 0o600))
	f.run("farm", "apply", file)
	f.run("submit", "--name", "holder", "--gpu", "1", "--", "sleep", "3600")
	return f
}

func (f *farm) run(args ...string) string {
	return f.command(f.env, append([]string{f.croft}, args...)...)
}

// close stops the farm's jobs and server, after a failure too.
func (f *farm) close() {
	failure := f.err
	f.err = nil
	if ids := strings.Fields(f.run("ls", "--all", "--quiet", "--state", "queued,running")); len(ids) > 0 {
		f.run(append([]string{"cancel", "--kill"}, ids...)...)
	}
	if f.run("shutdown"); failure != nil {
		f.err = failure
	}
}

func (f *farm) one() { f.run("run", "--", "/bin/true") }

func (f *farm) batch() {
	var j api.Job
	out := f.run("run", "--json", "--each", fmt.Sprintf("i=1..%d", batchSize), "--", "/bin/true")
	if f.fail(json.Unmarshal([]byte(out), &j)); j.Tasks.Succeeded != batchSize {
		f.fail(fmt.Errorf("croft ran %d tasks of %d", j.Tasks.Succeeded, batchSize))
	}
}

func (f *farm) ls()     { f.run("ls") }
func (f *farm) lsJSON() { f.run("ls", "--json") }

func (f *farm) pid() int {
	var status api.Status
	f.fail(json.Unmarshal([]byte(f.run("status", "--json")), &status))
	return status.Server.PID
}

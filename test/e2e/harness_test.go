// Package e2e tests the real binary, as users run it.
package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/runner/proctree"
)

// patience only bounds a test that has already failed.
const patience = 90 * time.Second

var binary string

// TestMain builds croft, with the race detector if the tests have it.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "croft-e2e")
	if err != nil {
		log.Fatal(err)
	}
	binary = filepath.Join(dir, "croft")
	args := []string{"build", "-o", binary}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if out, err := exec.Command("go", append(args, "../../cmd/croft")...).CombinedOutput(); err != nil {
		log.Fatalf("building croft: %v\n%s", err, out)
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := os.RemoveAll(dir); err != nil {
		log.Fatal(err)
	}
}

// dependOnSource looks at the program's files, so that go test does not reuse a result once one has changed.
// It notes only what is looked at while tests run.
var dependOnSource = sync.OnceValue(func() error {
	look := func(path string, _ fs.DirEntry, _ error) error {
		_, err := os.Stat(path)
		return err
	}
	return errors.Join(filepath.WalkDir("../../internal", look), filepath.WalkDir("../../cmd", look), filepath.WalkDir("../../go.mod", look))
})

// user is someone with a home of their own and a folder to work in.
type user struct {
	*testing.T
	home, dir string
	env       []string
	// last, if set, is the last step of tidying up.
	last func()
	// as is set for one who is not the account that runs the tests.
	as *unixAccount
}

// newUser has a farm with no cards, unless a fleet's settings are given.
func newUser(t *testing.T, fleet string, env ...string) *user {
	t.Helper()
	u := bareUser(t, env...)
	if fleet == "" {
		fleet = "cards: none, cpus: 4"
	}
	u.write("farm.yaml", "fleets: {here: {"+fleet+"}}")
	u.ok("farm", "apply")
	return u
}

// bareUser has not yet run a command.
func bareUser(t *testing.T, env ...string) *user {
	t.Helper()
	t.Parallel()
	if err := dependOnSource(); err != nil {
		t.Fatal(err)
	}
	base := t.TempDir()
	u := &user{T: t, home: filepath.Join(base, "home"), dir: filepath.Join(base, "work")}
	u.must(os.Mkdir(u.dir, 0o755))
	races := filepath.Join(base, "race")
	u.env = append([]string{
		"PATH=" + os.Getenv("PATH"), "CROFT_HOME=" + u.home, "AWS_EC2_METADATA_DISABLED=true", "GORACE=atexit_sleep_ms=0 log_path=" + races,
	}, env...)
	t.Cleanup(func() {
		if u.last != nil {
			defer u.last()
		}
		if ids := strings.Fields(u.croft("ls", "-aq", "--state", "queued,running").out); len(ids) > 0 {
			u.croft(append([]string{"cancel", "--kill"}, ids...)...)
			u.croft(append([]string{"wait"}, ids...)...)
		}
		u.croft("shutdown")
		reports, _ := filepath.Glob(races + ".*")
		for _, path := range reports {
			t.Errorf("data race:\n%s", u.read(path))
		}
		if said := u.read(filepath.Join(u.home, "server.log")) + u.read(filepath.Join(u.home, "runner.log")); t.Failed() || strings.Contains(said, "panic") {
			t.Errorf("the server and runners said:\n%s", said)
		}
	})
	return u
}

func (u *user) must(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

type result struct {
	out, err string
	status   int
}

// running is a command that has been started.
type running struct {
	*exec.Cmd
	out, err bytes.Buffer
	cancel   context.CancelFunc
}

func (u *user) start(args ...string) *running {
	u.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 3*patience)
	r := &running{Cmd: exec.CommandContext(ctx, binary, args...), cancel: cancel}
	r.Dir, r.Env, r.Stdout, r.Stderr = u.dir, u.env, &r.out, &r.err
	r.SysProcAttr = u.as.attributes()
	u.must(r.Start())
	return r
}

func (r *running) finish() result {
	defer r.cancel()
	_ = r.Wait() // the status says it all
	return result{r.out.String(), r.err.String(), r.ProcessState.ExitCode()}
}

func (u *user) croft(args ...string) result {
	u.Helper()
	return u.start(args...).finish()
}

// exits runs a command, and checks its status and that standard error has some words.
func (u *user) exits(status int, words string, args ...string) result {
	u.Helper()
	r := u.croft(args...)
	if r.status != status || !strings.Contains(r.err, words) {
		u.Fatalf("croft %q: status %d, want %d and %q\nstdout: %s\nstderr: %s", args, r.status, status, words, r.out, r.err)
	}
	return r
}

func (u *user) ok(args ...string) string {
	u.Helper()
	return u.exits(0, "", args...).out
}

// submit queues a shell script.
func (u *user) submit(script string, flags ...string) string {
	u.Helper()
	return strings.TrimSpace(u.ok(slices.Concat([]string{"submit"}, flags, []string{"--", "sh", "-c", script})...))
}

// gate is a script that says it has started, and ends when the gate is opened.
func gate(name string) string {
	return fmt.Sprintf("echo $$ >%s.tmp; mv %[1]s.tmp %[1]s.pid; until [ -e %[1]s.open ]; do sleep 0.05; done", name)
}

// hold starts a job that runs until it is opened, and returns its process.
func (u *user) hold(name string, flags ...string) proctree.Identity {
	u.Helper()
	u.submit(gate(name), append([]string{"--name", name}, flags...)...)
	p := u.process(name)
	u.reaches(name, job.Running)
	return p
}

func (u *user) open(name string) { u.write(name+".open", "") }

// process waits for a script to write its pid to a file.
func (u *user) process(name string) proctree.Identity {
	u.Helper()
	u.eventually(name+" starts", func() bool { return strings.HasSuffix(u.read(name+".pid"), "\n") })
	pid, err := strconv.Atoi(strings.TrimSpace(u.read(name + ".pid")))
	u.must(err)
	id, err := proctree.Identify(pid)
	u.must(err)
	return id
}

func decode[T any](u *user, args ...string) (value T) {
	u.Helper()
	u.must(json.Unmarshal([]byte(u.ok(append(args, "--json")...)), &value))
	return value
}

type shown struct {
	api.Job
	TaskList []api.Task `json:"task_list"`
}

func (u *user) show(name string) shown {
	u.Helper()
	return decode[shown](u, "show", name, "--all")
}

func (u *user) status() api.Status {
	u.Helper()
	return decode[api.Status](u, "status")
}

func (u *user) reaches(name string, state job.State) (j shown) {
	u.Helper()
	u.eventually(fmt.Sprintf("job %s is %s", name, state), func() bool {
		if j = u.show(name); j.State != state && j.State.Final() {
			u.Fatalf("job %s is %s, not %s: %s", name, j.State, state, j.Message)
		}
		return j.State == state
	})
	return j
}

func (u *user) failsWith(name string, cause job.Cause) shown {
	u.Helper()
	j := u.reaches(name, job.Failed)
	if *j.Cause != cause {
		u.Fatalf("job %s failed with %s (%s), want %s", name, *j.Cause, j.Message, cause)
	}
	return j
}

// waitsFor checks that a job has not started, and gives a reason with some words.
func (u *user) waitsFor(name, words string) {
	u.Helper()
	u.eventually(fmt.Sprintf("job %s waits for %q", name, words), func() bool {
		why := u.ok("why", name)
		if !strings.Contains(why, ": queued") {
			u.Fatalf("job %s should wait for %q, but: %s", name, words, why)
		}
		return strings.Contains(why, words)
	})
}

func (u *user) eventually(what string, holds func() bool) {
	u.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			u.Fatalf("gave up waiting until %s\n%s", what, u.croft("ls").out)
		}
	}
}

// killServer kills the server that this user's commands started.
func (u *user) killServer() {
	u.Helper()
	server, err := proctree.Identify(u.status().Server.PID)
	u.must(err)
	u.kill(server)
}

func (u *user) kill(p proctree.Identity) {
	u.Helper()
	u.must(p.Signal(syscall.SIGKILL))
	u.eventually("the process is dead", func() bool { return !p.Alive() })
}

func (u *user) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(u.dir, name)
}

func (u *user) write(name, text string) {
	u.Helper()
	u.must(os.WriteFile(u.path(name), []byte(text), 0o644))
}

// read returns nothing for a file that is not there.
func (u *user) read(name string) string {
	u.Helper()
	data, err := os.ReadFile(u.path(name))
	if !errors.Is(err, os.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		u.must(err)
	}
	return string(data)
}

func equal[T comparable](u *user, what string, got, want T) {
	u.Helper()
	if got != want {
		u.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

func (u *user) has(text string, words ...string) {
	u.Helper()
	for _, w := range words {
		if !strings.Contains(text, w) {
			u.Fatalf("no %q in:\n%s", w, text)
		}
	}
}

func sortedLines(text string) string { return strings.Join(slices.Sorted(strings.Lines(text)), "") }

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
)

func TestRunGivesTheTasksStreamsAndStatus(t *testing.T) {
	u := bareUser(t)
	equal(u, "success", u.croft("run", "--", "sh", "-c", "printf out; echo err >&2"), result{"out", "err\n", 0})
	u.exits(7, "exited with status 7", "run", "--", "sh", "-c", "exit 7")
	u.exits(7, "", "wait", "sh")
	u.exits(139, "SIGSEGV", "run", "--", "sh", "-c", "kill -SEGV $$")
	u.exits(127, `command not found: "no-such-program"`, "run", "--", "no-such-program")
	u.write("script", "echo no interpreter line")
	u.exits(126, "permission denied", "run", "--", "./script")
	u.must(os.Chmod(u.path("script"), 0o755))
	equal(u, "script", u.ok("run", "--", "./script"), "no interpreter line\n")
	u.exits(1, "1 succeeded, 1 failed", "run", "--each", "code=0,9", "--", "sh", "-c", "exit $code")
}

func TestJSONHasThePromisedKeys(t *testing.T) {
	u := newUser(t, "")
	id := u.submit("exit 3", "--name", "x")
	u.exits(3, "", "wait", id)
	one, listed := decode[map[string]json.RawMessage](u, "show", "x"), decode[[]map[string]json.RawMessage](u, "ls")
	for key, want := range map[string]string{
		"id": `"1"`, "name": `"x"`, "state": `"failed"`, "cause": `"exit"`, "exit_code": "3", "fleet": `"here"`, "cost_usd": "0",
		"tasks": `{"total":1,"queued":0,"running":0,"succeeded":0,"failed":1,"cancelled":0}`,
	} {
		equal(u, "show's "+key, string(one[key]), want)
		equal(u, "ls's "+key, string(listed[0][key]), want)
	}
	u.has(u.ok("status", "--json"), `{"server":{"pid":`, `"fleets":[{`, `"queues":[{`)
	u.has(u.ok("run", "--json", "--", "echo", "noise"), `{"id":"2"`)
	equal(u, "logs", u.ok("logs", "2", "--json"), `{"task":0,"attempt":1,"stream":"stdout","text":"noise\n"}`+"\n")
}

func TestArgumentsArriveUnchanged(t *testing.T) {
	u := newUser(t, "")
	args := []string{"two words", `"quo'tes"`, "$(touch hacked)", "`id`", "line\nbreak", "", "--gpu", "{{.Id}}", "*", "\xff\xfe", "\x1b[31m"}
	got := u.ok(append([]string{"run", "--each", "v=a b;$(touch hacked)", "--", "printf", `%s\0`, "<{{v}}>"}, args...)...)
	equal(u, "arguments", got, "<a b;$(touch hacked)>\x00"+strings.Join(args, "\x00")+"\x00")
	if _, err := os.Stat(u.path("hacked")); err == nil {
		t.Error("an argument was run by a shell")
	}
	if listing := u.ok("show", "1") + u.ok("ls"); strings.Contains(listing, "\x1b") {
		t.Errorf("an escape sequence reached a listing: %q", listing)
	}
}

func TestTaskGetsItsSubmittersFolderAndEnvironment(t *testing.T) {
	u := newUser(t, "", "FIRST=the-servers-own")
	u.env = append(slices.DeleteFunc(u.env, func(e string) bool { return strings.HasPrefix(e, "FIRST=") }), "PLAIN=inherited-value", "TOKEN=very-secret-value")
	u.must(os.Mkdir(u.path("sub"), 0o755))
	u.dir = u.path("sub")
	id := u.submit(`echo "$PWD ${FIRST-unset} $PLAIN $SET $TOKEN $CROFT_JOB $CROFT_TASK $CROFT_ATTEMPT" | tee seen`, "--env", "SET=given-value", "--env", "TOKEN")
	u.ok("wait", id)
	want := u.dir + " unset inherited-value given-value very-secret-value 1 0 1\n"
	equal(u, "environment", u.read("seen"), want)
	equal(u, "log", u.ok("logs", id), strings.Replace(want, "very-secret-value", "********", 1))
	for _, args := range [][]string{{"show", id}, {"why", id}, {"ls"}, {"status"}} {
		if listing := u.ok(args...) + u.ok(append(args, "--json")...); strings.Contains(listing, "-value") {
			t.Errorf("%s shows a variable's value: %s", args[0], listing)
		}
	}
}

func TestSweepRunsEveryCombinationAndRetriesOnlyFailures(t *testing.T) {
	u := newUser(t, "")
	script := `echo "$lr $seed {{seed}}" >>ran; echo "out $lr $seed"; [ "$lr $seed" != "3e-4 2" ] || [ "$CROFT_CPUS" = 2 ] || { echo too small >&2; exit 5; }`
	r := u.exits(1, "5 succeeded, 1 failed", "run", "--name", "lr", "--each", "lr=1e-4,3e-4", "--each", "seed=1..3", "--", "sh", "-c", script)
	const outputs = "out 1e-4 1\nout 1e-4 2\nout 1e-4 3\nout 3e-4 1\nout 3e-4 2\nout 3e-4 3\n"
	equal(u, "streamed", sortedLines(r.out), outputs)
	u.has(u.ok("show", "lr"), "lr=3e-4 seed=2  failed", "exit: it exited with status 5", "too small", "croft retry 1")
	equal(u, "one task's log", u.ok("logs", "lr", "--task", "4"), "out 3e-4 2\ntoo small\n")
	equal(u, "tail", u.ok("logs", "lr", "--prefix", "-n", "1"), "[lr=3e-4 seed=3] out 3e-4 3\n")

	u.write("ran", "")
	u.exits(2, "nearest that fits is --cpus 4", "retry", "lr", "--cpus", "64")
	u.ok("retry", "lr", "--cpus", "2")
	u.ok("wait", "lr")
	equal(u, "rerun", u.read("ran"), "3e-4 2 2\n")
	equal(u, "counts", u.show("lr").Tasks, job.Counts{Total: 6, Succeeded: 6})
	equal(u, "second attempt", u.ok("logs", "lr", "--attempt", "2"), "out 3e-4 2\n")
	u.exits(2, "nothing to retry", "retry", "lr")
}

func TestRetriesKeepTheCheckpointFolder(t *testing.T) {
	u := newUser(t, "")
	script := `cd "$CROFT_CHECKPOINT_DIR"; [ $i != 2 ] || touch "attempt$CROFT_ATTEMPT"; echo $i $(ls); [ $i != 2 ] || [ $CROFT_ATTEMPT = 3 ]`
	got := u.ok("run", "--retries", "2", "--max-parallel", "1", "--each", "i=1..4", "--", "sh", "-c", script)
	equal(u, "folders", sortedLines(got), "1\n2 attempt1\n2 attempt1 attempt2\n2 attempt1 attempt2 attempt3\n3\n4\n")

	u.exits(1, "", "run", "--retries", "1", "--", "false")
	equal(u, "attempts", len(u.show("false").TaskList[0].Attempts), 2)
	u.exits(1, "", "run", "--retries", "5", "--retry-on", "lost", "--", "false")
	equal(u, "attempts for another cause", len(u.show("false").TaskList[0].Attempts), 1)

	u.ok("run", "--checkpoint", "saved", "--each", "i=1,2", "--", "sh", "-c", `echo $i >"$CROFT_CHECKPOINT_DIR/f"`)
	u.ok("rm", "1", "4")
	equal(u, "own folders", u.read("saved/0/f")+u.read("saved/1/f"), "1\n2\n")
	for _, kept := range []string{"checkpoints/1", "spool"} {
		if left, _ := os.ReadDir(u.home + "/" + kept); len(left) > 0 {
			t.Errorf("rm left %v in %s", left, kept)
		}
	}
}

func TestJobFileRunsSetupOnceAnAllocation(t *testing.T) {
	u := newUser(t, "")
	file := "Name: lr\nmax-parallel: 1\neach: {n: 1..3}\nsetup: |\n  echo once >>setups\n  export GREETING=hello CUDA_VISIBLE_DEVICES=0\n  sleep 600 & echo $! >server.pid\n" +
		"run: |\n  kill -0 $(cat server.pid)\n  echo \"$GREETING $n [$CUDA_VISIBLE_DEVICES]\"\n"
	u.write("job.yaml", "\ufeff"+strings.ReplaceAll(file, "\n", "\r\n"))
	u.has(u.ok("check", "job.yaml", "farm.yaml"), "a valid job file", "a valid farm file")
	equal(u, "output", u.ok("run", "job.yaml"), "hello 1 []\nhello 2 []\nhello 3 []\n")
	equal(u, "setups", u.read("setups"), "once\n")
	if state := u.read("/proc/" + strings.TrimSpace(u.read("server.pid")) + "/comm"); state == "sleep\n" {
		t.Error("the setup's server outlived its allocation")
	}
}

func TestFailedSetupFailsTheSweepWithoutRepeating(t *testing.T) {
	u := newUser(t, "")
	u.exits(1, "setup failed", "run", "--max-parallel", "1", "--each", "i=1..1000", "--setup", "echo try >>tries; echo no such package; false; true", "--", "true")
	equal(u, "counts", u.failsWith("1", job.Setup).Tasks, job.Counts{Total: 1000, Failed: 1000})
	equal(u, "tries", u.read("tries"), "try\n")
	equal(u, "log", u.ok("logs", "1"), "no such package\n")
}

func TestInterruptCancelsAndASecondKills(t *testing.T) {
	u := newUser(t, "")
	run := u.start("run", "--grace", "1h", "--", "sh", "-c", "trap 'echo >asked' TERM; "+gate("task"))
	task := u.process("task")
	u.must(run.Process.Signal(syscall.SIGINT))
	u.eventually("the task is asked to stop", func() bool { return u.read("asked") != "" })
	equal(u, "alive in its grace period", task.Alive(), true)
	u.must(run.Process.Signal(syscall.SIGINT))
	equal(u, "status", run.finish().status, 137)
	equal(u, "state", u.show("1").State, job.Cancelled)
	equal(u, "alive", task.Alive(), false)
}

func TestConcurrentTasksGetDifferentPorts(t *testing.T) {
	u := newUser(t, "")
	got := u.ok("run", "--each", "i=1..3", "--", "sh", "-c", `touch up$i; until [ -e up1 -a -e up2 -a -e up3 ]; do sleep 0.05; done; [ $MASTER_PORT = $PET_MASTER_PORT ] && echo $MASTER_PORT`)
	equal(u, "different ports in "+got, len(slices.Compact(strings.Fields(sortedLines(got)))), 3)
}

func TestBadInputIsRefusedAndChangesNothing(t *testing.T) {
	u := newUser(t, `cards: "A100-40GB:2", cpus: 8, memory: 16GB`)
	u.write("bad.yaml", "name: x\ngpu_mme: 9GB\ntime: soon\nrun: 'true'\n")
	for words, line := range map[string]string{
		`did you mean "submit"`:              "sumbit --gpu 1 -- true",
		"did you mean --gpu-mem":             "run --gpu-men 1GB -- true",
		"not an amount of dollars":           "run --budget five -- true",
		"--memory":                           "run --memory lots -- true",
		"nothing to run":                     "run --gpu 1",
		"croft run -- python train.py":       "run python train.py",
		"bad.yaml:2: ":                       "run bad.yaml",
		"bad.yaml:3: ":                       "check bad.yaml",
		"missing.yaml":                       "submit missing.yaml",
		"1,000,000":                          "submit --each a=1..1000 --each b=1..1001 -- true",
		"nearest that fits is --gpu 2":       "submit --gpu 4 -- true",
		"nearest that fits is --gpu 1":       "submit --gpu H100 -- true",
		"nearest that fits is --gpu-mem 39":  "submit --gpu-mem 60GB -- true",
		"fits is --cpus 8 --memory 16GB":     "submit --cpus 9 --memory 17GB -- true",
		"of disk":                            "submit --disk 900000GB -- true",
		`no queue "defaul"; did you mean`:    "submit --queue defaul -- true",
		`--after: there is no job "nothing"`: "submit --after nothing -- true",
		"there is no job 7":                  "show 7",
		`there is no job ".."`:               "cancel ..",
		"an argument is missing":             "logs",
		`did you mean "failed"`:              "ls --state faild",
	} {
		equal(u, line+": standard output", u.exits(2, words, strings.Fields(line)...).out, "")
	}
	u.has(u.ok("submit", "--dry-run", "--each", "i=1..1000000", "--", "echo", "{{i}}"), "1,000,000 tasks", "echo 10")
	equal(u, "jobs", u.ok("ls", "--all", "--json"), "[]\n")
}

func TestListingIsBoundedAndPaged(t *testing.T) {
	u := newUser(t, "")
	for i := range 4 {
		u.ok("run", "--name", fmt.Sprint("job", i%2), "--", "true")
	}
	u.hold("busy")
	equal(u, "recent", u.exits(0, "there are more", "ls", "-q", "--limit", "2").out, "3\n4\n5\n")
	equal(u, "all", len(decode[[]api.Job](u, "ls", "--all")), 5)
	equal(u, "newest of a name", u.show("job0").ID, "3")
	u.exits(2, "nothing was removed", "rm", "1", "busy")
	u.ok("rm", "1", "4")
	equal(u, "after rm", u.ok("ls", "-q", "--state", "succeeded"), "2\n3\n")
}

func TestLargeOutputIsWhole(t *testing.T) {
	u := newUser(t, "")
	var want strings.Builder
	for i := 1; i <= 500_000; i++ {
		fmt.Fprintln(&want, i)
	}
	equal(u, "run", u.ok("run", "--", "seq", "500000") == want.String(), true)
	equal(u, "logs", u.ok("logs", "1") == want.String(), true)
	equal(u, "tail", u.ok("logs", "1", "--tail", "2"), "499999\n500000\n")
	equal(u, "followed tail", u.ok("logs", "1", "-f", "--tail", "1"), "500000\n")
}

func TestTheExamplesRun(t *testing.T) {
	u := bareUser(t)
	u.dir, u.env = "../..", append(os.Environ(), u.env...)
	u.has(u.ok("farm", "apply", "examples/farm.yaml"), "pretend")
	got := u.ok("run", "examples/sweep.yaml", "--each", "lr=0.1", "--each", "seed=1,2", "--gpu-mem", "9GB")
	learned := regexp.MustCompile(`learning rate 0\.1, seed [12]: accuracy (9\d|100)\.`)
	equal(u, "networks that learned in "+got, len(learned.FindAllString(got, -1)), 2)
}

func TestOneFailedSetupDoesNotFailASweepThatIsWorking(t *testing.T) {
	u := newUser(t, "cards: none, cpus: 2")
	id := u.submit("true", "--each", "i=1..10", "--setup", "if mkdir first; then "+gate("slow")+"; else ! mkdir second; fi")
	u.eventually("the failure is seen", func() bool { return strings.Contains(u.ok("why", id), "since setup failed") })
	u.write("slow.open", "")
	u.exits(1, "9 succeeded, 1 failed", "wait", id)
}

func TestInterruptCancelsEvenIfNobodyReadsTheOutput(t *testing.T) {
	u := newUser(t, "")
	reader, writer, err := os.Pipe()
	u.must(err)
	run := exec.Command(binary, "run", "--", "sh", "-c", "head -c 5000000 /dev/zero; "+gate("task"))
	run.Dir, run.Env, run.Stdout, run.Stderr = u.dir, u.env, writer, writer
	u.must(run.Start())
	u.process("task")
	u.must(run.Process.Signal(syscall.SIGINT))
	u.reaches("1", job.Cancelled)
	u.must(errors.Join(reader.Close(), writer.Close()))
	equal(u, "failed", run.Wait() != nil, true)
}

//go:build linux

package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
)

// inEveryMode runs a test with the best cgroups that the machine has, with v1 at best, and with none.
func inEveryMode(t *testing.T, test func(*user)) {
	t.Helper()
	for _, mode := range []string{"auto", "v1", "none"} {
		t.Run(mode, func(t *testing.T) { test(newUser(t, "", "CROFT_CGROUPS="+mode)) })
	}
}

// daemon leaves its session, parent and environment, and ignores the polite signal.
const daemon = `(setsid env -i /bin/sh -c 'trap "" TERM; echo $$ >daemon.pid; exec sleep 600' &); `

// hog holds about 100 MB until the gate of that name opens.
var hog = `awk 'BEGIN { s = "x"; while (length(s) < 100000000) s = s s; system("` + gate("hog") + `") }'`

func TestLeftoversDieWithTheirTask(t *testing.T) {
	inEveryMode(t, func(u *user) {
		id := u.submit(daemon+gate("task"), "--grace", "100ms")
		left := u.process("daemon")
		u.open("task")
		u.ok("wait", id)
		equal(u, "daemon alive", left.Alive(), false)
	})
}

func TestKilledRunnerLosesTheAttemptAndItsProcesses(t *testing.T) {
	inEveryMode(t, func(u *user) {
		id := u.submit(`[ $CROFT_ATTEMPT = 1 ] || exit 0; echo before; echo $PPID >runner.pid; `+daemon+gate("task"), "--retries", "1")
		task, left := u.process("task"), u.process("daemon")
		u.eventually("its output is logged", func() bool { return u.ok("logs", id) != "" })
		u.kill(u.process("runner"))
		u.ok("wait", id)
		equal(u, "first attempt", *u.show(id).TaskList[0].Attempts[0].Cause, job.Lost)
		equal(u, "alive", task.Alive() || left.Alive(), false)
		equal(u, "log", u.ok("logs", id), "before\n")
	})
}

func TestMemoryIsLimitedAndMeasured(t *testing.T) {
	inEveryMode(t, func(u *user) {
		// The shell hides its child's death, which must not pass for success.
		r := u.croft("run", "--memory", "40MB", "--", "sh", "-c", hog+"; true")
		u.has(r.err, "out_of_memory", "--memory 80MB")
		equal(u, "looks like success", r.status == 0, false)
		u.open("hog")
		u.ok("retry", "1", "--memory", "1GB")
		u.ok("wait", "1")
		usage := u.show("1").TaskList[0].Attempts[1].Usage
		if usage.PeakMemory < 100*unit.MiB || usage.PeakMemory > 600*unit.MiB || usage.CPU <= 0 || usage.Wall <= 0 {
			u.Errorf("usage is %+v", usage)
		}
	})
}

func TestTimeLimitSignalsThenKills(t *testing.T) {
	u := newUser(t, "")
	// A task that saves and exits 0 has still not finished its work.
	r := u.exits(1, "time limit of 1s", "run", "--time", "1s", "--signal", "usr1", "--grace", "1h", "--", "sh", "-c", "trap 'echo saved; exit 0' USR1; "+gate("a"))
	equal(u, "output", r.out, "saved\n")
	u.failsWith("1", job.Timeout)
	u.exits(137, "timeout", "run", "--time", "1s", "--grace", "100ms", "--", "sh", "-c", "trap '' TERM; "+gate("b"))
}

func TestChildrenGetTheGracePeriodAfterTheShellHasGone(t *testing.T) {
	u := newUser(t, "")
	u.write("trainer", "trap 'sleep 0.5; echo saved; exit' TERM; "+gate("trainer"))
	id := u.submit("sh trainer 2>/dev/null; true", "--grace", "1h")
	u.process("trainer")
	u.ok("cancel", id)
	u.reaches(id, job.Cancelled)
	equal(u, "log", u.ok("logs", id), "saved\n")
}

func TestTerminatedRunnerReportsPreemption(t *testing.T) {
	u := newUser(t, "")
	id := u.submit("echo $PPID >runner.pid; trap 'exit 0' TERM; " + gate("task"))
	u.process("task")
	u.must(u.process("runner").Signal(syscall.SIGTERM))
	u.failsWith(id, job.Preempted)
}

func TestRunnerKilledWhileTheServerIsDown(t *testing.T) {
	u := newUser(t, "cards: none, cpus: 1")
	id := u.submit(`echo $i >>ran; [ $i != 50 ] || { echo $PPID >runner.pid; `+gate("task")+`; }`, "--each", "i=1..100")
	runner := u.process("runner")
	u.killServer()
	u.kill(runner)
	// Tasks that it had been lent but never started lose nothing.
	equal(u, "counts", u.failsWith(id, job.Lost).Tasks, job.Counts{Total: 100, Succeeded: 99, Failed: 1})
	equal(u, "runs", strings.Count(u.read("ran"), "\n"), 100)
}

func TestRunnerIsACopyThatAnUpgradeCannotReplace(t *testing.T) {
	u := newUser(t, "")
	u.has(u.ok("run", "--", "sh", "-c", "readlink /proc/$PPID/exe"), u.home+"/bin/")
}

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/job"
)

const twoCards = `cards: "A100-40GB:2", cpus: 8`

func TestOrderIsPriorityThenAge(t *testing.T) {
	u := newUser(t, "cards: none, cpus: 1")
	u.hold("first")
	ids := []string{"wait"}
	for _, j := range [][2]string{{"low", "-1"}, {"old", "0"}, {"urgent", "5"}, {"young", "0"}} {
		ids = append(ids, u.submit("echo "+j[0]+" >>order", "--name", j[0], "--priority", j[1]))
	}
	u.waitsFor("young", "needs 1 CPU, 0 of 1 free; 2 jobs ahead")
	u.open("first")
	u.ok(ids...)
	equal(u, "order", u.read("order"), "urgent\nold\nyoung\nlow\n")
}

func TestReservationHoldsAndOnlySafeJobsBackfill(t *testing.T) {
	u := newUser(t, twoCards)
	u.hold("holder", "--gpu", "1", "--time", "1h")
	u.submit("echo big >>order", "--name", "big", "--gpu", "2")
	u.submit("echo endless >>order", "--name", "endless", "--gpu", "1")
	u.submit("echo long >>order", "--name", "long", "--gpu", "1", "--time", "2h")
	u.ok("run", "--gpu", "1", "--time", "10m", "--each", "i=1..3", "--", "sh", "-c", "echo short >>order")
	u.ok("run", "--", "sh", "-c", "echo cpu >>order")
	u.has(u.ok("why", "big"), "needs 2 GPUs, 1 of 2 free", "held by job 1", "time limits let it start by")
	u.waitsFor("endless", "reserved for job 2")
	u.waitsFor("long", "reserved for job 2")
	u.open("holder")
	u.ok("wait", "big", "endless", "long")
	u.has(u.read("order"), "short\nshort\nshort\ncpu\nbig\n")
}

func TestSweepGivesWayAtATaskBoundary(t *testing.T) {
	u := newUser(t, "cards: none, cpus: 2")
	u.submit("true", "--name", "sweep", "--each", "i=1..1000000")
	u.eventually("the sweep is at full speed", func() bool { return decode[shown](u, "why", "sweep").Tasks.Succeeded > 100 })
	u.ok("run", "--priority", "1", "--cpus", "2", "--", "true")
	before := decode[shown](u, "why", "sweep").Tasks.Succeeded
	u.eventually("the sweep goes on, with an estimate", func() bool {
		j := decode[shown](u, "why", "sweep")
		return j.Tasks.Succeeded > before && j.TimeLeft != nil
	})
	u.ok("cancel", "sweep")
	u.exits(1, "cancelled", "wait", "sweep")
	counts := decode[shown](u, "show", "sweep").Tasks
	equal(u, "accounted for", counts.Succeeded+counts.Cancelled, 1_000_000)
}

func TestSlowTasksInAFastLeaseAreSharedOut(t *testing.T) {
	u := newUser(t, "cards: none, cpus: 3")
	// The last three wait for each other, so they finish only on different runners.
	u.ok("run", "--each", "i=1..300", "--", "sh", "-c", `[ $i -lt 298 ] || { touch up$i; until [ -e up298 -a -e up299 -a -e up300 ]; do sleep 0.05; done; }`)
	equal(u, "counts", u.show("1").Tasks, job.Counts{Total: 300, Succeeded: 300})
}

func TestMaxParallelAndCancellingTasks(t *testing.T) {
	u := newUser(t, "")
	id := u.submit(gate("t$i"), "--each", "i=0..4", "--max-parallel", "2")
	first := u.process("t0")
	u.process("t1")
	u.eventually("two are running", func() bool { return u.show(id).Tasks == job.Counts{Total: 5, Running: 2, Queued: 3} })
	u.has(u.ok("why", id), "3 tasks waiting: 2 running, which is its --max-parallel of 2")
	u.exits(2, "no task 5", "cancel", id, "--task", "0,5")
	equal(u, "alive after a refusal", first.Alive(), true)
	u.ok("cancel", id, "--task", "0,3")
	for _, name := range []string{"t1", "t2", "t4"} {
		u.open(name)
	}
	u.exits(1, "3 succeeded, 2 cancelled", "wait", id)
	equal(u, "the cancelled task ran", u.read("t3.pid"), "")
	u.open("t0")
	u.open("t3")
	u.exits(0, "2 tasks", "retry", id)
	u.ok("wait", id)
}

func TestDependencies(t *testing.T) {
	u := newUser(t, "")
	u.submit(gate("a")+"; test -e mended", "--name", "a")
	u.submit("echo b >>order", "--name", "b", "--after", "a")
	u.submit("echo c >>order", "--name", "c", "--after", "b", "--after", "a")
	u.waitsFor("b", "comes after job 1 (a)")
	u.killServer()
	u.open("a")
	u.failsWith("b", job.Dependency)
	u.failsWith("c", job.Dependency)
	u.failsWith(u.submit("true", "--after", "a"), job.Dependency)
	u.exits(2, "run `croft retry 1` first", "retry", "b")
	u.write("mended", "")
	for _, name := range []string{"a", "b", "c"} {
		u.ok("retry", name)
	}
	u.ok("wait", "c")
	equal(u, "order", u.read("order"), "b\nc\n")
}

func TestMaxWaitFailsWithTheReason(t *testing.T) {
	u := newUser(t, twoCards)
	u.hold("holder", "--gpu", "2")
	u.exits(1, "longest wait of 300ms: needs 1 GPU, 0 of 2 free", "run", "--gpu", "1", "--max-wait", "300ms", "--", "true")
	u.failsWith("true", job.Timeout)
	u.exits(1, "longest wait", "run", "--gpu", "1", "--max-wait", "0", "--", "true")
	u.ok("run", "--max-wait", "0", "--", "sleep", "0.1")
	u.exits(1, "not over after", "wait", "holder", "--timeout", "50ms")
}

func TestCardsAreHandedOverWholeOrShared(t *testing.T) {
	u := newUser(t, twoCards, "CUDA_VISIBLE_DEVICES=0,1")
	fleet := u.status().Fleets[0]
	cards := fleet.Workers[0].GPUs
	equal(u, "pretend", fleet.Pretend && cards[0].Pretend, true)
	const report = `echo "[$CUDA_VISIBLE_DEVICES] $CROFT_CPUS"`
	equal(u, "CPU job", u.ok("run", "--", "sh", "-c", report+` "[${ROCR_VISIBLE_DEVICES-unset}]"`), "[] 1 []\n")
	equal(u, "two cards", u.ok("run", "--gpu", "a100:2", "--", "sh", "-c", report+" $CUDA_DEVICE_ORDER"), "["+cards[0].UUID+","+cards[1].UUID+"] 8 PCI_BUS_ID\n")

	for _, name := range []string{"a", "b"} {
		u.hold(name, "--gpu-mem", "9GB")
	}
	u.hold("half", "--gpu", "0.5")
	equal(u, "the card left whole", u.ok("run", "--gpu", "1", "--", "sh", "-c", report), "["+cards[1].UUID+"] 4\n")
	u.hold("whole", "--gpu", "1")
	u.submit("true", "--name", "late", "--gpu-mem", "9GB")
	u.waitsFor("late", "needs 9 GiB of a GPU, the most free on one card is 1.")
	u.has(u.ok("status"), "pretend", "job 3 (a) 9 GiB; job 4 (b) 9 GiB; job 5 (half)", "job 7 (whole)")
	u.open("a")
	u.ok("wait", "late")
}

func TestApplyingAFarmKeepsRunningWork(t *testing.T) {
	u := newUser(t, "cards: none, cpus: 1")
	equal(u, "again", u.ok("farm", "apply"), "no changes\n")
	task := u.hold("first")
	u.submit("true", "--name", "second", "--fleet", "here")
	u.write("farm.yaml", "fleets: {renamed: {cards: none, cpus: 1}}")
	u.exits(2, "job 2 is queued and would have nowhere to run", "farm", "apply")
	u.ok("cancel", "second")
	u.has(u.ok("farm", "apply"), "- fleet here", "+ fleet renamed")
	u.submit("true", "--name", "third")
	u.killServer()
	u.waitsFor("third", "0 of 1 free")
	equal(u, "alive", task.Alive(), true)
	u.open("first")
	u.ok("wait", "first", "third")
	equal(u, "fleet", *u.show("third").Fleet, "renamed")
	equal(u, "farm show", slices.Contains(strings.Fields(u.ok("farm", "show")), "renamed:"), true)
}

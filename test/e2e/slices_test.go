package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/device/devicetest"
)

// withMIG gives a user one A100 in MIG mode, by a stand-in that fails the test if its mode is switched or it is reset.
func withMIG(t *testing.T, settings string) (*user, *devicetest.MIG) {
	t.Helper()
	smi := devicetest.NewMIG(t, 1)
	t.Cleanup(func() {
		if rejected := smi.Rejected(); len(rejected) > 0 {
			t.Errorf("the driver refused %q", rejected)
		}
	})
	return newUser(t, "cpus: 16, "+settings, "PATH="+smi.Dir+":"+os.Getenv("PATH")), smi
}

func (u *user) sliceOf(name string) string {
	u.Helper()
	attempts := u.show(name).TaskList[0].Attempts
	return attempts[len(attempts)-1].GPUs[0].Slice.Profile
}

func TestPretendCardsAreSliced(t *testing.T) {
	u := newUser(t, `cards: "A100-40GB:1", cpus: 16, sharing: mig`)
	for _, c := range [][3]string{{"large", "15GB", "3g.20gb"}, {"small", "4GB", "1g.5gb"}, {"over", "4900MB", "1g.10gb"}} {
		u.hold(c[0], "--gpu-mem", c[1])
		equal(u, "slice for "+c[1], u.sliceOf(c[0]), c[2])
	}
	u.has(u.ok("status"), "[3 over", "job 1 (large) 3g.20gb")
	u.submit("true", "--name", "late", "--gpu-mem", "4GB", "--gpu-units", "20")
	u.waitsFor("late", "slice")
	u.open("over")
	u.ok("wait", "late")
	equal(u, "slice for its units", u.sliceOf("late"), "2g.10gb")
}

func TestFixedPiecesAndPolicies(t *testing.T) {
	const pieces = `cards: "MI250X:1", cpus: 16, profiles: [{name: small, memory: 16GB}, {name: large, memory: 32GB}]`
	u := newUser(t, pieces)
	u.ok("run", "--name", "a", "--gpu-mem", "8GB", "--", "true")
	equal(u, "least waste", u.sliceOf("a"), "small")
	u.write("farm.yaml", "fleets: {here: {"+pieces+", policy: memory-optimized}}")
	u.ok("farm", "apply")
	u.ok("run", "--name", "b", "--gpu-mem", "8GB", "--", "true")
	equal(u, "memory-optimized", u.sliceOf("b"), "large")
}

func TestExistingSlicesAreUsedAndLeftAsTheyAre(t *testing.T) {
	u, smi := withMIG(t, "sharing: mig")
	taken, small, large := smi.Create(0, "1g.5gb", 0), smi.Create(0, "1g.5gb", 1), smi.Create(0, "3g.20gb", 4)
	smi.StartProcess(taken, os.Getpid(), unit.GiB)
	equal(u, "small", u.givenCard("--gpu-mem", "4GB"), small)
	equal(u, "large", u.givenCard("--gpu-mem", "8GB"), large)
	u.exits(2, "can never run", "submit", "--gpu-mem", "30GB", "--", "true")
	u.has(u.ok("status"), "outside the queue")
	equal(u, "layout", smi.Layout(0), "1g.5gb@0 1g.5gb@1 3g.20gb@4")
}

func TestMIGCardNeedsAFleetThatSaysSo(t *testing.T) {
	u, smi := withMIG(t, "sharing: memory")
	smi.Create(0, "3g.20gb", 4)
	u.exits(2, "sharing: mig", "submit", "--gpu-mem", "4GB", "--", "true")
}

func TestSlicesAreMadeOnDemandAroundThoseInUse(t *testing.T) {
	u, smi := withMIG(t, "sharing: mig, reshape: true")
	theirs := smi.Create(0, "3g.20gb", 4)
	smi.StartProcess(theirs, os.Getpid(), unit.GiB)
	// All four run at once, so each needs a slice of its own.
	all := `touch up$i; until [ -e up1 -a -e up2 -a -e up3 -a -e up4 ]; do sleep 0.05; done; echo $CUDA_VISIBLE_DEVICES`
	given := u.ok("run", "--gpu-mem", "4GB", "--each", "i=1..4", "--", "sh", "-c", all)
	equal(u, "layout", smi.Layout(0), "1g.5gb@0 1g.5gb@1 1g.5gb@2 1g.5gb@3 3g.20gb@4")
	for _, instance := range smi.Instances()[:4] {
		equal(u, "tasks in "+instance.UUID, strings.Count(given, instance.UUID), 1)
	}

	u.hold("small", "--gpu-mem", "4GB")
	u.submit("true", "--name", "large", "--gpu-mem", "15GB")
	u.killServer()
	u.waitsFor("large", "slice")
	u.open("small")
	u.ok("wait", "large")
	equal(u, "their slice", smi.Instances()[1].UUID, theirs)
}

func TestWithoutPermissionToSliceTheJobWaitsAndSaysWhy(t *testing.T) {
	u, smi := withMIG(t, "sharing: mig, reshape: true")
	existing := smi.Create(0, "1g.5gb", 0)
	smi.Deny(true)
	if r := u.croft("submit", "--name", "large", "--gpu-mem", "15GB", "--", "true"); r.status != 2 {
		u.waitsFor("large", "cannot fit")
		u.has(u.ok("status"), "only existing slices are used")
	}
	equal(u, "what exists", u.givenCard("--gpu-mem", "4GB"), existing)
}

func TestRebalanceMovesOnlyJobsThatCanResume(t *testing.T) {
	u := newUser(t, twoCards)
	// The end of the filler leaves a small job on each card.
	fixed := u.hold("fixed", "--gpu-mem", "9GB")
	u.hold("filler", "--gpu-mem", "30GB")
	resumes := `trap 'echo step 7 >$CROFT_CHECKPOINT_DIR/state; exit 0' USR1; echo "$CUDA_VISIBLE_DEVICES $(cat $CROFT_CHECKPOINT_DIR/state 2>/dev/null)"; `
	u.submit(resumes+gate("mobile$CROFT_ATTEMPT"), "--name", "mobile", "--gpu-mem", "9GB", "--checkpoint", "saved", "--signal", "USR1")
	u.process("mobile1")
	u.reaches("mobile", job.Running)
	u.open("filler")
	u.ok("wait", "filler")
	u.submit("true", "--name", "whole", "--gpu", "1")
	u.waitsFor("whole", "0 of 2 free")

	u.submit("true", "--name", "behind", "--gpu", "1")
	equal(u, "moves for a job that would not get the room", u.exits(0, "would go to job 4 (whole)", "rebalance", "--make-room", "behind", "--apply", "--json").out, "[]\n")
	u.has(u.ok("rebalance", "--only-resumable"), "job 3 (mobile)", "job 4 (whole) then fits")
	u.waitsFor("whole", "0 of 2 free")
	u.has(u.ok("rebalance", "--apply", "--json"), `"workload":"job 3 (mobile)"`, `"from_gpu":1`, `"to_gpu":0`)
	u.ok("wait", "whole")
	u.process("mobile2")
	u.open("mobile2")
	u.ok("wait", "mobile")
	cards := u.cards()
	u.has(u.ok("logs", "mobile"), cards[1].UUID+" \n", cards[0].UUID+" step 7\n")
	equal(u, "first attempt", *u.show("mobile").TaskList[0].Attempts[0].Cause, job.Preempted)
	equal(u, "the job that cannot resume is alive", fixed.Alive(), true)
	equal(u, "again", u.ok("rebalance", "--apply", "--json"), "[]\n")
}

const savesSlowly = `trap 'echo >asked; until [ -e saved ]; do sleep 0.05; done; exit 0' TERM; `

func TestDrainingMoveSurvivesAKilledServer(t *testing.T) {
	u := bareUser(t)
	u.write("farm.yaml", `fleets: {a: {cards: "T4:1", cpus: 2}, b: {cards: "T4:1", cpus: 2}}`)
	u.ok("farm", "apply")
	u.submit(savesSlowly+gate("t$CROFT_ATTEMPT"), "--name", "mobile", "--gpu", "1", "--checkpoint", "state", "--grace", "1h")
	u.reaches("mobile", job.Running)
	u.process("t1")
	u.exits(2, `has no node "c"`, "rebalance", "--drain", "c")
	apply := u.start("rebalance", "--drain", "a", "--apply")
	u.eventually("the task is saving", func() bool { return u.read("asked") != "" })
	u.killServer()
	equal(u, "status", apply.finish().status, 1)
	u.submit("true", "--name", "other", "--gpu", "1", "--priority", "9")
	u.waitsFor("other", "fleet b: needs 1 GPU, 0 of 1 free")
	u.write("saved", "")
	u.process("t2")
	equal(u, "fleet", *u.show("mobile").Fleet, "b")
	u.ok("wait", "other")
}

func TestMovedTaskKeepsOutOfASliceThatWasTakenMeanwhile(t *testing.T) {
	smi := devicetest.NewMIG(t, 2)
	source, target := smi.Create(0, "1g.5gb", 0), smi.Create(1, "1g.5gb", 0)
	u := bareUser(t, "PATH="+smi.Dir+":"+os.Getenv("PATH"))
	u.write("farm.yaml", `fleets: {a: {devices: [0], cpus: 2, sharing: mig}, b: {devices: [1], cpus: 2, sharing: mig}}`)
	u.ok("farm", "apply")
	u.submit(savesSlowly+"echo $CUDA_VISIBLE_DEVICES; "+gate("t$CROFT_ATTEMPT"), "--name", "mobile", "--gpu-mem", "4GB", "--checkpoint", "state", "--grace", "1h")
	u.reaches("mobile", job.Running)
	u.process("t1")
	apply := u.start("rebalance", "--drain", "a", "--apply")
	u.eventually("the task is saving", func() bool { return u.read("asked") != "" })
	smi.StartProcess(target, os.Getpid(), unit.GiB)
	u.eventually("the outsider is seen", func() bool { return strings.Contains(u.ok("status"), "outside the queue") })
	u.write("saved", "")
	u.has(apply.finish().err, "was stopped but not moved")
	u.process("t2")
	u.eventually("it is back where it was", func() bool { return strings.Count(u.ok("logs", "mobile"), source) == 2 })
}

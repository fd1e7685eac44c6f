package e2e

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/device/devicetest"
	"github.com/croft/croft/internal/runner/proctree"
)

// These tests run against a stand-in for nvidia-smi.

func card(name string, processes ...gpu.Process) gpu.Status {
	used := unit.Bytes(0)
	for _, p := range processes {
		used += *p.Memory
	}
	return gpu.Status{
		Card: gpu.Card{UUID: uuid(name), Vendor: gpu.NVIDIA, Model: "NVIDIA L40S", Memory: 46068 * unit.MiB},
		Used: &used, Utilization: new(60), Processes: processes,
	}
}

func uuid(name string) string { return gpu.DerivedUUID(name) }

func using(pid int, memory unit.Bytes) gpu.Process {
	return gpu.Process{PID: pid, Name: "python", Memory: &memory}
}

func withCards(t *testing.T, cards ...gpu.Status) (*user, *devicetest.NVIDIA) {
	t.Helper()
	smi := devicetest.NewNVIDIA(t)
	smi.Set(cards...)
	return newUser(t, "cpus: 8", "PATH="+smi.Dir+":"+os.Getenv("PATH")), smi
}

func (u *user) givenCard(flags ...string) string {
	u.Helper()
	return strings.TrimSpace(u.ok(slices.Concat([]string{"run"}, flags, []string{"--", "printenv", "CUDA_VISIBLE_DEVICES"})...))
}

func (u *user) cards() []api.Card { return u.status().Fleets[0].Workers[0].GPUs }

func TestOutsidersAreAvoidedShownAndLeftAlone(t *testing.T) {
	colleague := exec.Command("sleep", "600")
	if err := colleague.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = colleague.Process.Kill(), colleague.Wait() })
	desktop := gpu.Process{PID: 1, Name: "Xorg", Memory: new(150 * unit.MiB), Display: true}
	u, smi := withCards(t, card("a", using(colleague.Process.Pid, 300*unit.MiB)), card("b", desktop))
	process, err := proctree.Identify(colleague.Process.Pid)
	u.must(err)

	equal(u, "whole card", u.givenCard("--gpu", "1"), uuid("b"))
	equal(u, "share", u.givenCard("--gpu-mem", "1GB"), uuid("b"))
	equal(u, "outsider", u.cards()[0].Outsiders[0].PID, process.PID)
	u.submit("true", "--name", "both", "--gpu", "2")
	u.waitsFor("both", "outside the queue (pid")
	equal(u, "behind a job that no reservation can help", u.givenCard("--gpu", "1"), uuid("b"))
	smi.Set(card("a"), card("b", desktop))
	u.ok("wait", "both")
	equal(u, "alive", process.Alive(), true)
}

func TestCardsAreTrackedByUUID(t *testing.T) {
	u, smi := withCards(t, card("a"), card("b"))
	u.hold("first", "--gpu", "1")
	smi.Set(card("b"), card("a"))
	u.killServer()
	equal(u, "after renumbering", u.givenCard("--gpu", "1"), uuid("b"))
}

func TestLostAndLeakingCardsAreNotUsed(t *testing.T) {
	lost, leaking := card("a"), card("b")
	lost.Fault, leaking.Used = "lost", new(20*unit.GiB)
	u, _ := withCards(t, lost, leaking, card("c"))
	equal(u, "card", u.givenCard("--gpu", "1"), uuid("c"))
	status := u.ok("status")
	u.has(status, ") has failed: the driver has lost it", "20 GiB held by no process")
	equal(u, "warnings of the lost card", strings.Count(status, "warning: fleet here: GPU 0 ("), 1)
}

func TestTaskThatOutgrowsItsShareIsStopped(t *testing.T) {
	u, smi := withCards(t, card("a"))
	modest, greedy := u.hold("modest", "--gpu-mem", "9GB"), u.hold("greedy", "--gpu-mem", "9GB", "--grace", "1h")
	smi.Set(card("a", using(modest.PID, 8*unit.GiB), using(greedy.PID, 12*unit.GiB)))
	u.has(u.failsWith("greedy", job.GPUOutOfMemory).Message, "12 GiB", "9 GiB")
	smi.Set(card("a", using(modest.PID, 8*unit.GiB)))
	u.has(u.ok("show", "greedy"), "croft retry 2 --gpu-mem 18GB")
	calls := smi.Calls()
	u.eventually("the card has been read again", func() bool { return smi.Calls() > calls+2 })
	equal(u, "the neighbour is alive", modest.Alive(), true)
	u.open("modest")
	usage := u.reaches("modest", job.Succeeded).Usage.GPU
	equal(u, "peak", usage.PeakMemory, 8*unit.GiB)
	equal(u, "utilisation", *usage.Utilization, 60)
	equal(u, "marks", [2]bool{usage.MemoryIsWholeCard, usage.Shared}, [2]bool{false, true})
}

func TestTaskOnAnotherCardIsReported(t *testing.T) {
	u, smi := withCards(t, card("a"), card("b"))
	task := u.hold("stray", "--gpu", "1")
	smi.Set(card("a"), card("b", using(task.PID, unit.GiB)))
	u.eventually("status says so", func() bool {
		return strings.Contains(u.ok("status"), "GPU 1 is in use by job 1, which was not given it")
	})
}

func TestFrameworksOutOfMemoryIsTheCause(t *testing.T) {
	u := newUser(t, twoCards)
	const script = "echo 'torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB' >&2; exit "
	u.failsWith(u.submit(script+"1", "--gpu", "1"), job.GPUOutOfMemory)
	u.reaches(u.submit(script+"0", "--gpu", "1"), job.Succeeded)
}

func TestHungToolIsAWarningNotAStuckQueue(t *testing.T) {
	u, smi := withCards(t, card("a"))
	equal(u, "before", u.givenCard("--gpu", "1"), uuid("a"))
	smi.Hang(true)
	equal(u, "CPU job", u.givenCard(), "")
	u.eventually("there is a warning", func() bool { return len(u.status().Warnings) > 0 })
	equal(u, "on the cards last seen", u.givenCard("--gpu", "1"), uuid("a"))
	u.has(u.ok("doctor"), "warning", "nvidia-smi")
	smi.Hang(false)
	u.eventually("the warning has gone", func() bool { return len(u.status().Warnings) == 0 })
}

func TestFleetCanChooseAndOrderDevices(t *testing.T) {
	u, _ := withCards(t, card("a"), card("b"), card("c"))
	u.write("farm.yaml", "fleets: {here: {devices: [2, 1]}}")
	u.ok("farm", "apply")
	equal(u, "preferred", u.givenCard("--gpu", "1"), uuid("c"))
	u.exits(2, "nearest that fits is --gpu 2", "submit", "--gpu", "3", "--", "true")
}

func TestFailingToolNeitherStopsTheQueueNorBlindsItAfterwards(t *testing.T) {
	smi, broken := devicetest.NewNVIDIA(t), t.TempDir()
	smi.Set(card("a"), card("b"))
	u := newUser(t, "cpus: 8", "PATH="+broken+":"+smi.Dir+":"+os.Getenv("PATH"))
	task := u.hold("first", "--gpu", "2")
	smi.Set(card("a", using(task.PID, 30*unit.GiB)), card("b"))
	u.eventually("the task is seen", func() bool { return u.cards()[0].Holders[0].Used != nil })
	devicetest.Install(t, broken, "nvidia-smi", "#!/bin/sh\nexit 9\n")
	u.open("first")
	u.ok("run", "--gpu", "2", "--", "true")
	u.killServer()
	u.ok("run", "--gpu", "2", "--", "true")

	smi.Set(card("a", using(os.Getpid(), 30*unit.GiB)), card("b"))
	u.must(os.Remove(broken + "/nvidia-smi"))
	u.eventually("outsiders are avoided again", func() bool { return u.givenCard("--gpu", "1") == uuid("b") })
}

func TestSweepOnAFullCardGivesWayToAShare(t *testing.T) {
	u, smi := withCards(t, card("a"))
	u.submit(gate("t$i"), "--gpu", "1", "--each", "i=1..3")
	smi.Set(card("a", using(u.process("t1").PID, 44*unit.GiB)))
	u.eventually("the task is seen", func() bool { return u.cards()[0].Holders[0].Used != nil })
	u.submit("true", "--name", "urgent", "--gpu-mem", "9GB", "--priority", "1")
	u.waitsFor("urgent", "it has the reservation")
	smi.Set(card("a"))
	u.open("t1")
	u.ok("wait", "urgent")
}

func TestServerInsideASlurmJobKeepsToItsCards(t *testing.T) {
	smi := devicetest.NewNVIDIA(t)
	smi.Set(card("a"), card("b"))
	u := newUser(t, "cpus: 8", "PATH="+smi.Dir+":"+os.Getenv("PATH"), "SLURM_JOB_ID=5", "CUDA_VISIBLE_DEVICES=1")
	equal(u, "card", u.givenCard("--gpu", "1"), uuid("b"))
	equal(u, "cards", len(u.cards()), 1)
}

func TestTheHintAfterRunningOutOfACardFitsTheFarm(t *testing.T) {
	u := newUser(t, `cards: "A100-40GB:1"`)
	const script = `[ $i = 1 ] || { echo "CUDA out of memory. Tried to allocate 2.00 GiB"; exit 1; }`
	u.exits(1, "retry 1 --gpu-mem 18GB", "run", "--gpu-mem", "9GB", "--each", "i=1,2", "--", "sh", "-c", script)
	u.has(u.ok("why", "1"), "task 1 failed: gpu_out_of_memory")
	u.exits(1, "retry 2 --gpu 1", "run", "--gpu-mem", "24GB", "--", "sh", "-c", script)
	u.ok("retry", "2", "--gpu", "1")
}

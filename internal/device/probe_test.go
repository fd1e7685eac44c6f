package device

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/device/devicetest"
)

func TestNoTools(t *testing.T) {
	dir := t.TempDir()
	install(t, dir, nvidiaSMI, 0, answers{"*": xmlLog(xmlCard(1, ""))})
	t.Chdir(dir)
	r := Prober{Path: ".::" + t.TempDir()}.Probe(t.Context())
	if !r.NoTools || len(r.Failed) > 0 || len(r.Cards) > 0 || r.At.IsZero() {
		t.Errorf("got %+v", r)
	}
	wantWarnings(t, r, "no nvidia-smi, amd-smi or rocm-smi on PATH")
}

func TestStandInIsReadBack(t *testing.T) {
	smi := devicetest.NewNVIDIA(t)
	prober := Prober{Path: smi.Dir, Timeout: patient}
	want := []gpu.Status{{
		Card: gpu.Card{UUID: "GPU-a", Selector: "GPU-a", Vendor: gpu.NVIDIA, Model: "A & B", BusID: "0000:01:00.0", Memory: 8 * unit.GiB, Usable: 7 * unit.GiB},
		Used: new(3 * unit.GiB), Utilization: new(40),
		Processes: []gpu.Process{{PID: 5, Name: "<python>", Memory: new(2 * unit.GiB)}, {PID: 6, Name: "clock", Display: true}},
	}, {
		Card:  gpu.Card{UUID: "GPU-b", Selector: "GPU-b", Index: 1, Vendor: gpu.NVIDIA, Model: "B", BusID: "0000:02:00.0"},
		Fault: faultLost,
	}}
	smi.Set(want...)
	if diff := cmp.Diff(want, prober.Probe(t.Context()).Cards); diff != "" || smi.Calls() != 2 {
		t.Errorf("after %d calls (-want +got):\n%s", smi.Calls(), diff)
	}

	want[0].MIG, want[0].Slices = true, []gpu.Slice{{UUID: "MIG-a", Profile: "1g.5gb", Memory: unit.GiB, Units: 14, Instance: 1}}
	smi.Set(want...)
	if diff := cmp.Diff(want, prober.Probe(t.Context()).Cards); diff != "" {
		t.Errorf("after %d calls (-want +got):\n%s", smi.Calls(), diff)
	}
}

func TestDefaultPathAndHiddenCards(t *testing.T) {
	dir := t.TempDir()
	devicetest.Install(t, dir, nvidiaSMI, "#!/bin/sh\necho \"<nvidia_smi_log><gpu><product_name>${CUDA_VISIBLE_DEVICES-unset}</product_name></gpu></nvidia_smi_log>\"")
	t.Setenv("PATH", dir)
	t.Setenv("CUDA_VISIBLE_DEVICES", "1")
	if r := (Prober{Timeout: patient}).Probe(t.Context()); len(r.Cards) == 0 || r.Cards[0].Model != "unset" {
		t.Errorf("got %+v", r)
	}
}

func TestBrokenTools(t *testing.T) {
	for script, want := range map[string]string{
		"echo 'could not communicate with the driver' >&2; exit 9":                  `failed (exit status 9): "could not communicate with the driver"; run `,
		"echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 1": "reboot the machine",
		"echo '{[<nonsense, name'":                                  "croft cannot read",
		"echo '<nvidia_smi_log><gpu><uuid>GPU-1</uuid></gpu><gpu>'": "croft cannot read",
		"true":       "printed nothing",
		"kill -9 $$": "failed (signal: killed)",
		"yes":        "printed more than 16 MiB",
	} {
		for name, vendor := range map[string]gpu.Vendor{nvidiaSMI: gpu.NVIDIA, amdSMI: gpu.AMD, rocmSMI: gpu.AMD} {
			dir := t.TempDir()
			devicetest.Install(t, dir, name, "#!/bin/sh\n"+script)
			r := Prober{Path: dir, Timeout: patient}.Probe(t.Context())
			wantCards(t, r)
			wantFailed(t, r, vendor)
			wantWarnings(t, r, want)
		}
	}
}

func TestHungToolTimesOutAndRecovers(t *testing.T) {
	smi := devicetest.NewNVIDIA(t)
	smi.Set(gpu.Status{Card: gpu.Card{Model: "Card", Memory: unit.MiB}})
	smi.Hang(true)
	r := Prober{Path: smi.Dir, Timeout: 50 * time.Millisecond}.Probe(t.Context())
	wantFailed(t, r, gpu.NVIDIA)
	wantWarnings(t, r, "nvidia-smi did not answer within 50ms")

	smi.Hang(false)
	wantCards(t, Prober{Path: smi.Dir, Timeout: patient}.Probe(t.Context()), "Card 1-0 used ? ?%")
}

// Each tool answers only once the other has started.
func TestVendorsAreProbedTogether(t *testing.T) {
	dir := t.TempDir()
	meet := func(mine, theirs, answer string) string {
		return "#!/bin/sh\ncd '" + dir + "'\n: >" + mine + "\nuntil [ -e " + theirs + " ]; do sleep 0.01; done\necho '" + answer + "'"
	}
	devicetest.Install(t, dir, nvidiaSMI, meet("n", "a", xmlLog(xmlCard(1, ""))))
	devicetest.Install(t, dir, rocmSMI, meet("a", "n", `{"card0": {"Card series": "A"}}`))
	wantCards(t, Prober{Path: dir, Timeout: patient}.Probe(t.Context()), plainCard, "A 0-0 used ? ?%")
}

// childPID waits for a script to write its child's process id.
func childPID(t *testing.T, dir string) string {
	t.Helper()
	var pid []byte
	eventually(t, "the tool starts its child", func() bool {
		pid, _ = os.ReadFile(filepath.Join(dir, "child"))
		return strings.HasSuffix(string(pid), "\n")
	})
	return strings.TrimSpace(string(pid))
}

func wantEnded(t *testing.T, pid string) {
	t.Helper()
	if _, err := exec.LookPath("ps"); err != nil {
		t.Skip("no ps to look for the tool's child with")
	}
	eventually(t, "the tool's child ends", func() bool {
		state, _ := exec.Command("ps", "-o", "stat=", "-p", pid).Output()
		return len(state) == 0 || strings.Contains(string(state), "Z")
	})
}

func TestToolThatIgnoresSignalsIsKilledWithItsChildren(t *testing.T) {
	dir := t.TempDir()
	devicetest.Install(t, dir, nvidiaSMI, "#!/bin/sh\ntrap '' TERM INT HUP\nsleep 120 &\necho $! >'"+dir+"/child'\nwait")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan Reading, 1)
	go func() { done <- Prober{Path: dir, Timeout: patient}.Probe(ctx) }()
	pid := childPID(t, dir)
	cancel()
	wantWarnings(t, <-done, "nvidia-smi was stopped before it answered")
	wantEnded(t, pid)
}

func TestChildLeftHoldingThePipe(t *testing.T) {
	dir := t.TempDir()
	devicetest.Install(t, dir, nvidiaSMI, "#!/bin/sh\nsleep 120 &\necho $! >'"+dir+"/child'\necho '"+xmlLog(xmlCard(1, ""))+"'")
	wantCards(t, Prober{Path: dir, Timeout: patient}.Probe(t.Context()), plainCard)
	wantEnded(t, childPID(t, dir))
}

// A second writer stands for a child that escaped the tool's process group.
func TestCaptureDoesNotWaitForOtherWriters(t *testing.T) {
	for range 20 {
		c, err := newCapture(func(error) {})
		if err != nil {
			t.Fatal(err)
		}
		escaped := c.writer
		if c.writer, err = os.Open(os.DevNull); err != nil {
			t.Fatal(err)
		}
		want := strings.Repeat("x", 200<<10)
		if _, err := escaped.WriteString(want); err != nil {
			t.Fatal(err)
		}
		if got := c.finish(); got != want || escaped.Close() != nil {
			t.Fatalf("got %d bytes, want %d", len(got), len(want))
		}
	}
}

// A read that ignores its context stands for a process that is stuck in the driver.
func TestStuckToolIsNotStartedAgain(t *testing.T) {
	stuck := tool{nvidiaSMI, filepath.Join(t.TempDir(), nvidiaSMI)}
	var starts atomic.Int32
	release := make(chan struct{})
	first, abandon := context.WithCancel(t.Context())
	defer abandon()
	read := func(context.Context, tool) report {
		starts.Add(1)
		abandon()
		<-release
		return report{}
	}
	if _, answered := alone(first, stuck, read); answered {
		t.Error("a stuck tool gave an answer")
	}
	for range 3 {
		ctx, cancel := Prober{Timeout: 10 * time.Millisecond}.bound(t.Context())
		if _, answered := alone(ctx, stuck, read); answered || starts.Load() != 1 {
			t.Errorf("the tool has been started %d times", starts.Load())
		}
		cancel()
	}
	close(release)
	if _, answered := alone(t.Context(), stuck, read); !answered {
		t.Error("the tool is not used after it came unstuck")
	}
}

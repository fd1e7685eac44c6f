package proctree

import (
	"context"
	"encoding/json"
	"os/exec"
	"testing"
)

func (f *fixture) runner(cfg Config, setup, task string) *exec.Cmd {
	text, err := json.Marshal(cfg)
	f.must(err)
	f.Cleanup(func() { f.sweep(cfg.Mark) })
	return f.background(self(), "runner", string(text), setup, task)
}

func (f *fixture) crash(runner *exec.Cmd) {
	f.must(runner.Process.Kill())
	_ = runner.Wait()
}

func (f *fixture) sweep(m Mark) {
	f.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	f.must(Sweep(ctx, f.Site, m))
}

func TestSweepAfterTheRunnerIsKilled(t *testing.T) {
	eachMode(t, func(f *fixture) {
		f.MemoryLimit = 512 * mib
		neighbour := Config{Site: f.Site, Mark: NewMark()}
		f.runner(neighbour, "true", daemon("neighbour")+"sleep 60")
		bystander := f.background("sleep", "60")
		runner := f.runner(f.Config, daemon("server"), daemon("stray")+"echo $$ >main; sleep 60")
		ours := []Identity{f.process("server"), f.process("stray"), f.process("main")}
		theirs := f.process("neighbour")

		f.crash(runner)
		RemoveCgroups(f.Site, f.Mark)
		if m, _ := MarkOf(ours[0].PID); m != f.Mark {
			f.Errorf("the orphaned server has mark %d, want %d", m, f.Mark)
		}
		f.sweep(f.Mark)
		for _, id := range ours {
			if id.Alive() {
				f.Errorf("process %d is left", id.PID)
			}
		}
		f.sweep(f.Mark)
		if !theirs.Alive() || !running(bystander.Process.Pid) {
			f.Error("the sweep hit another process")
		}
	})
}

func TestSweepStopsForkStorms(t *testing.T) {
	for name, script := range storms {
		t.Run(name, func(t *testing.T) {
			eachMode(t, func(f *fixture) {
				runner := f.runner(f.Config, "true", "exec 2>/dev/null; "+script)
				f.until("the storm is up", func() bool { return len(f.words("up")) > 0 })
				f.crash(runner)
				f.sweep(f.Mark)
				f.expectSwept()
			})
		})
	}
}

func TestBadMarksAreRefused(t *testing.T) {
	for _, m := range []Mark{0, maxMark + 1} {
		if _, err := Open(Config{Mark: m}); err == nil {
			t.Errorf("Open took mark %d", m)
		}
		if Sweep(t.Context(), Site{}, m) == nil {
			t.Errorf("Sweep took mark %d", m)
		}
	}
}

package proctree

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestExitStatus(t *testing.T) {
	eachMode(t, func(f *fixture) {
		for script, want := range map[string]Result{
			"true":          {},
			"exit 7":        {ExitCode: 7},
			"kill -TERM $$": {ExitCode: 143, Signal: syscall.SIGTERM},
			"kill -KILL $$": {ExitCode: 137, Signal: syscall.SIGKILL},
		} {
			got := f.run(Task, script)
			got.CPU, got.PeakMemory = 0, 0
			if got != want {
				f.Errorf("%s: got %+v, want %+v", script, got, want)
			}
		}
	})
}

func TestStartErrors(t *testing.T) {
	eachMode(t, func(f *fixture) {
		f.must(os.WriteFile(filepath.Join(f.dir, "data"), []byte("text"), 0o600))
		f.must(os.WriteFile(filepath.Join(f.dir, "garbage"), []byte("text"), 0o700))
		for _, c := range []struct {
			cmd   Command
			errno syscall.Errno
			names string
		}{
			{Command{Path: "missing", Dir: f.dir}, syscall.ENOENT, "missing"},
			{Command{Path: "data", Dir: f.dir}, syscall.EACCES, "data"},
			{Command{Path: "garbage", Dir: f.dir}, syscall.ENOEXEC, "garbage"},
			{Command{Path: "/bin/sh", Args: []string{"sh", strings.Repeat("x", 8*mib)}}, syscall.E2BIG, "/bin/sh"},
			{Command{Path: "/bin/sh", Dir: filepath.Join(f.dir, "nowhere")}, syscall.ENOENT, "nowhere"},
		} {
			if _, err := f.open().Start(c.cmd); !errors.Is(err, c.errno) || !strings.Contains(err.Error(), c.names) {
				f.Errorf("got %v, want %v about %s", err, c.errno, c.names)
			}
		}
		if p := f.start(Task, "true"); p.leaf == nil && f.Site.V2+f.Site.V1Tracking != "" {
			f.Error("a bad command cost the group its cgroups")
		}
		if _, err := f.open().Start(shell(Task, f.dir, "true")); err == nil {
			f.Error("a task started before the last was finished")
		}
	})
}

func TestSessionAndDescriptors(t *testing.T) {
	eachMode(t, func(f *fixture) {
		out, err := os.Create(filepath.Join(f.dir, "out"))
		f.must(err)
		defer func() { f.must(out.Close()) }()
		cmd := shell(Task, f.dir, "echo $$ >&3; exec sleep 60")
		cmd.Extra = []uintptr{out.Fd()}
		p, err := f.open().Start(cmd)
		f.must(err)
		if session, _ := unix.Getsid(f.process("out").PID); session != p.Pid() {
			f.Errorf("process %d is in session %d", p.Pid(), session)
		}
		if p.Exited() {
			f.Error("exited too early")
		}
		if r := p.Finish(); r.Signal != syscall.SIGKILL || r.Strays != 0 || r != p.Finish() {
			f.Errorf("finishing a running task gave %+v", r)
		}
	})
}

func TestStraysDieWithTheTask(t *testing.T) {
	eachMode(t, func(f *fixture) {
		p := f.wait(f.start(Task, daemon("far")+"sleep 60 & echo $! >near"))
		far, near := f.process("far"), f.process("near")
		if pids := p.Pids(); !p.Alive() || len(pids) != 2 || !slices.Contains(pids, far.PID) || !slices.Contains(pids, near.PID) {
			f.Errorf("found %v, want %d and %d", pids, far.PID, near.PID)
		}
		if m, _ := MarkOf(far.PID); m != f.Mark {
			f.Errorf("the daemon has mark %d, want %d", m, f.Mark)
		}
		if r := p.Finish(); r.ExitCode != 0 || r.Strays != 2 || r.Survivors != 0 {
			f.Errorf("got %+v", r)
		}
		if far.Alive() || near.Alive() || p.Alive() {
			f.Error("a stray outlived the task")
		}
		if r := f.run(Task, "sleep 0.01"); r.ExitCode != 0 || r.Strays != 0 {
			f.Errorf("the next task gave %+v", r)
		}
	})
}

// storms never hold more than a few hundred processes, and end by themselves.
var storms = map[string]string{
	"fan":   `for i in 1 2 3 4; do (n=0; while [ $n -lt 60 ]; do sleep 60 & n=$((n+1)); done; echo $n >up) & done; ` + awaitFile("up"),
	"relay": `hop() { [ $1 = 20 ] && echo $1 >up; [ $1 -lt 900 ] || exec sleep 60; hop $(($1+1)) & }; hop 0; ` + awaitFile("up"),
}

func TestForkStorms(t *testing.T) {
	for name, script := range storms {
		t.Run(name, func(t *testing.T) {
			eachMode(t, func(f *fixture) {
				if r := f.run(Task, "exec 2>/dev/null; "+script); r.Survivors != 0 {
					f.Errorf("got %+v", r)
				}
				f.expectSwept()
			})
		})
	}
}

func TestSignalReachesEveryProcessOnce(t *testing.T) {
	eachMode(t, func(f *fixture) {
		const listen = `trap "echo $1 >>heard" USR1; trap exit USR2; echo $$ >$1; sleep 60 & while :; do wait; sleep 0.01; done`
		f.must(os.WriteFile(filepath.Join(f.dir, "listen"), []byte(listen), 0o600))
		p := f.start(Task, "exec 2>/dev/null; (sh listen orphan &); sh listen stopped & exec sh listen main")
		f.process("orphan")
		f.process("main")
		stopped := f.process("stopped")
		f.must(stopped.Signal(syscall.SIGSTOP))
		f.until("it stops", func() bool { info, _ := readProc(stopped.PID); return info.stopped })

		p.Signal(syscall.SIGUSR1)
		f.until("all have heard", func() bool { return len(f.words("heard")) >= 3 })
		f.until("all have left", func() bool { p.Signal(syscall.SIGUSR2); return !p.Alive() })
		if heard := slices.Sorted(slices.Values(f.words("heard"))); !slices.Equal(heard, []string{"main", "orphan", "stopped"}) {
			f.Errorf("heard by %v", heard)
		}
	})
}

func TestEnvironmentOutlivesTasks(t *testing.T) {
	eachMode(t, func(f *fixture) {
		// The second daemon is orphaned only while a task runs.
		late := "(" + awaitFile("go") + daemon("late") + ") &"
		if r := f.run(Environment, daemon("server")+late); r.ExitCode != 0 || r.Strays != 0 {
			f.Errorf("setup gave %+v", r)
		}
		if r := f.run(Task, "echo go >go; "+awaitFile("late")+daemon("stray")); r.Strays != 1 {
			f.Errorf("the task gave %+v", r)
		}
		other := f.start(Environment, daemon("other")+"sleep 60")
		f.process("other")
		f.until("another environment is killed", func() bool { other.Signal(syscall.SIGKILL); return !other.Alive() })
		other.Finish()
		if r := f.run(Task, "true"); r.Strays != 0 {
			f.Errorf("the second task gave %+v", r)
		}
		if !f.process("server").Alive() || !f.process("late").Alive() || !f.group.EnvironmentsAlive() {
			f.Fatal("the setup's servers died")
		}
		f.group.SignalEnvironments(syscall.SIGTERM)
		f.until("the servers leave", func() bool { return !f.group.EnvironmentsAlive() })
	})
}

func TestCloseKillsEverything(t *testing.T) {
	eachMode(t, func(f *fixture) {
		f.run(Environment, daemon("server"))
		p := f.start(Task, daemon("stray")+"sleep 60")
		f.process("stray")
		f.must(f.group.Close())
		f.expectSwept()
		if r := p.Finish(); r.Signal != syscall.SIGKILL {
			f.Errorf("got %+v", r)
		}
		if _, err := f.group.Start(shell(Task, f.dir, "true")); !errors.Is(err, os.ErrClosed) {
			f.Errorf("a start after Close gave %v", err)
		}
	})
}

func TestHelpersAreLeftAlone(t *testing.T) {
	eachMode(t, func(f *fixture) {
		f.open().ShareChildren()
		live, ended := f.background("sleep", "60"), f.background("sh", "-c", "exit 3")
		f.until("a helper is a zombie", func() bool { return !running(ended.Process.Pid) })
		if r := f.run(Task, daemon("stray")); r.Strays != 1 {
			f.Errorf("got %+v", r)
		}
		if _, marked := MarkOf(live.Process.Pid); marked && !underCroft() {
			f.Error("a helper is marked")
		}
		f.must(f.group.Close())
		if !running(live.Process.Pid) {
			f.Error("a helper was killed")
		}
		if err := ended.Wait(); ended.ProcessState.ExitCode() != 3 {
			f.Errorf("a helper's status was taken: %v", err)
		}
	})
}

func underCroft() bool {
	_, marked := MarkOf(os.Getpid())
	return marked
}

func TestUnusableSiteDegrades(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	for _, site := range []Site{{V2: missing, V2Memory: true}, {V1Tracking: missing, V1Memory: missing}} {
		onSite(t, site, func(f *fixture) {
			f.MemoryLimit = 512 * mib
			if r := f.run(Task, daemon("stray")); r.ExitCode != 0 || r.Strays != 1 || f.group.KernelLimitsMemory() {
				f.Errorf("%+v: got %+v", site, r)
			}
		})
	}
}

func BenchmarkTask(b *testing.B) {
	benchmark(b, func(b *testing.B, cfg Config) {
		g, err := Open(cfg)
		check(err)
		for b.Loop() {
			runTrue(g)
		}
		check(g.Close())
	})
}

func BenchmarkTaskBesideServer(b *testing.B) {
	benchmark(b, func(b *testing.B, cfg Config) {
		g, err := Open(cfg)
		check(err)
		_, err = g.Start(shell(Environment, "", "exec sleep 600"))
		check(err)
		for b.Loop() {
			runTrue(g)
		}
		check(g.Close())
	})
}

func BenchmarkAllocation(b *testing.B) {
	benchmark(b, func(b *testing.B, cfg Config) {
		for b.Loop() {
			cfg.Mark = NewMark()
			g, err := Open(cfg)
			check(err)
			runTrue(g)
			check(g.Close())
		}
	})
}

func benchmark(b *testing.B, body func(*testing.B, Config)) {
	for _, mode := range []Mode{V2, V1, None} {
		if site := Detect(mode); site.Mode() == mode {
			for i, suffix := range []string{"", "-limited"} {
				b.Run(string(mode)+suffix, func(b *testing.B) {
					Run(func() { body(b, Config{Site: site, Mark: NewMark(), MemoryLimit: int64(i) << 30}) })
				})
			}
		}
	}
}

func runTrue(g *Group) {
	p, err := g.Start(Command{Path: "/usr/bin/true"})
	check(err)
	for {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(p.ExitFD()), Events: unix.POLLIN}}, -1)
		if p.Exited() {
			p.Finish()
			return
		}
	}
}

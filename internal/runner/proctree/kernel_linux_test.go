package proctree

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	// workers MIB FILE: takes the memory and forks four copies that share it.
	programs["workers"] = func(args []string) {
		hold(args[0])
		for range 4 {
			forkIdler()
		}
		stay(args[1])
	}
	// map PATH FILE: reads a file through a mapping.
	programs["map"] = func(args []string) {
		f, err := os.Open(args[0])
		check(err)
		info, err := f.Stat()
		check(err)
		_, err = unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE)
		check(err)
		stay(args[1])
	}
	// spin: uses 100 ms of CPU.
	programs["spin"] = func([]string) {
		for usage := (syscall.Rusage{}); usage.Utime.Nano()+usage.Stime.Nano() < 1e8; {
			check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		}
	}
	// unlabel COMMAND...: resets the limit, as sudo may, and runs the command.
	programs["unlabel"] = func(args []string) {
		check(unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}))
		check(syscall.Exec(args[0], args, os.Environ()))
	}
	// capped PROGRAM...: runs another program with no room for a label in the limit.
	programs["capped"] = func(args []string) {
		check(unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: 1024, Max: 1024}))
		programs[args[0]](args[1:])
	}
}

// forkIdler forks without exec. The copy has no runtime, so it only waits.
//
//go:norace
//go:nosplit
func forkIdler() {
	if pid, _, _ := syscall.RawSyscall(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0); pid == 0 {
		for {
			_, _, _ = syscall.RawSyscall6(unix.SYS_PPOLL, 0, 0, 0, 0, 0, 0)
		}
	}
}

func TestSharedPagesCountOnce(t *testing.T) {
	eachMode(t, func(f *fixture) {
		f.MemoryLimit = 160 * mib
		p := f.start(Task, "exec $SELF workers 64 up")
		f.process("up")
		if bytes, over := p.Sample(); bytes < 64*mib || over || len(p.Pids()) != 5 {
			f.Errorf("sampled %d MiB in %v, over: %v", bytes/mib, p.Pids(), over)
		}
	})
}

func TestMappedFilesAreNotMemory(t *testing.T) {
	onSite(t, Site{}, func(f *fixture) {
		var fs unix.Statfs_t
		if f.must(unix.Statfs(f.dir, &fs)); fs.Type == unix.TMPFS_MAGIC {
			f.Log("files on tmpfs are memory")
			return
		}
		data := filepath.Join(f.dir, "data")
		f.must(os.WriteFile(data, nil, 0o600))
		f.must(os.Truncate(data, 128*mib))
		f.MemoryLimit = 64 * mib
		p := f.start(Task, "exec $SELF map data up")
		f.process("up")
		_, over := p.Sample()
		if r := p.Finish(); over || r.PeakMemory > 64*mib {
			f.Errorf("peak %d MiB, over: %v", r.PeakMemory/mib, over)
		}
	})
}

func TestCPUIncludesOrphans(t *testing.T) {
	eachMode(t, func(f *fixture) {
		p := f.start(Task, "($SELF spin &)")
		f.until("the orphan ends", func() bool { return !p.Alive() })
		if r := p.Finish(); r.CPU < 100*time.Millisecond || r.Strays != 0 {
			f.Errorf("got %+v", r)
		}
	})
}

func unlabelled(script string) string {
	return "$SELF unlabel /bin/sh -c '" + strings.ReplaceAll(script, "'", `'\''`) + "'"
}

func TestProcessesThatLoseTheLabel(t *testing.T) {
	eachMode(t, func(f *fixture) {
		f.run(Environment, unlabelled(daemon("server")))
		if r := f.run(Task, unlabelled(daemon("stray"))); r.Strays != 1 || !f.process("server").Alive() {
			f.Errorf("got %+v", r)
		}
	})
}

func TestCloseKillsUnclaimedOrphans(t *testing.T) {
	eachMode(t, func(f *fixture) {
		f.run(Environment, "("+awaitFile("go")+unlabelled(daemon("orphan"))+") &")
		f.must(os.WriteFile(filepath.Join(f.dir, "go"), []byte("go"), 0o600))
		orphan := f.process("orphan")
		if f.must(f.group.Close()); orphan.Alive() {
			f.Error("the orphan is left")
		}
	})
}

func TestSweepFollowsUnlabelledChildren(t *testing.T) {
	eachMode(t, func(f *fixture) {
		runner := f.runner(f.Config, "("+unlabelled("echo $$ >child; exec sleep 60")+"; true) &", "true")
		child := f.process("child")
		if m, _ := MarkOf(child.PID); m != f.Mark {
			f.Errorf("mark %d, want %d", m, f.Mark)
		}
		f.crash(runner)
		if f.sweep(f.Mark); child.Alive() {
			f.Error("the child is left")
		}
	})
}

func TestLabelFallsBackToTheEnvironment(t *testing.T) {
	onSite(t, Site{}, func(f *fixture) {
		cfg := `{"Mark":` + strconv.FormatUint(uint64(f.Mark), 10) + "}"
		runner := f.background(self(), "capped", "runner", cfg, "(sh -c 'echo $$ >server; sleep 60; true' &)", "true")
		server := f.process("server")
		f.crash(runner)
		if f.sweep(f.Mark); server.Alive() {
			f.Error("the server is left")
		}
	})
}

func TestMainProcessDiesWithTheRunner(t *testing.T) {
	eachMode(t, func(f *fixture) {
		runner := f.runner(f.Config, "true", "echo $$ >main; exec sleep 600")
		main := f.process("main")
		f.crash(runner)
		f.until("the main process dies", func() bool { return !main.Alive() })
		f.sweep(f.Mark)
	})
}

// A plain folder can be made and opened like a cgroup, but clone refuses it.
func TestRefusedCloneDegrades(t *testing.T) {
	onSite(t, Site{V2: t.TempDir()}, func(f *fixture) {
		if r := f.run(Task, daemon("stray")); r.ExitCode != 0 || r.Strays != 1 {
			f.Errorf("got %+v", r)
		}
	})
}

func TestKernelWithoutPidfdOrChildLists(t *testing.T) {
	pidfd, lists := havePidfd, haveChildrenFiles
	defer func() { havePidfd, haveChildrenFiles = pidfd, lists }()
	havePidfd = func() bool { return false }
	haveChildrenFiles = havePidfd
	t.Run("strays", TestStraysDieWithTheTask)
	t.Run("environment", TestEnvironmentOutlivesTasks)
}

func TestTasksLeakNothing(t *testing.T) {
	eachMode(t, func(f *fixture) {
		descriptors := func() int { fds, _ := numberedEntries("/proc/self/fd"); return len(fds) }
		position := func() string { text, _ := readFile("/proc/thread-self/cgroup"); return text }
		fdsBefore, positionBefore := descriptors(), position()
		f.MemoryLimit = 64 * mib
		f.run(Environment, "true")
		for _, script := range []string{"true", "sleep 60 &", "true", "true"} {
			f.run(Task, script)
		}
		if leaves := childCgroups(f.group.cgroups.tracking); len(leaves) > 2 {
			f.Errorf("leaves pile up: %v", leaves)
		}
		if now := position(); now != positionBefore {
			f.Errorf("the runner stayed in\n%s", now)
		}
		f.must(f.group.Close())
		if now := descriptors(); now > fdsBefore {
			f.Errorf("%d descriptors became %d", fdsBefore, now)
		}
	})
}

func TestParseStat(t *testing.T) {
	line := func(state, threads string) string {
		return "42 (a) R (b) " + state + " 7 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 " + threads + " 0 999 0\n"
	}
	for text, dead := range map[string]bool{line("S", "1"): false, line("Z", "3"): false, line("Z", "1"): true} {
		if got, err := parseStat(text); err != nil || got != (proc{parent: 7, started: 999, name: "a) R (b", dead: dead}) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	if _, err := parseStat(""); err == nil {
		t.Error("an empty status was accepted")
	}
}

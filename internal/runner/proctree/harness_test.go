package proctree

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// The tests are not parallel, because a process has one Group at a time.

const (
	mib      = 1 << 20
	patience = time.Minute // reached only by a test that fails
)

// programs are what the test binary can be instead of a test run.
var programs = map[string]func(args []string){
	// hold MIB FILE: takes the memory, then exits, or with FILE creates it and stays.
	"hold": func(args []string) {
		hold(args[0])
		if len(args) > 1 {
			stay(args[1])
		}
	},
	// runner CONFIG SETUP TASK: stands for a runner in the middle of a task.
	"runner": func(args []string) {
		var cfg Config
		check(json.Unmarshal([]byte(args[0]), &cfg))
		Run(func() {
			g, err := Open(cfg)
			check(err)
			setup, err := g.Start(shell(Environment, ".", args[1]))
			check(err)
			for !setup.Exited() {
				time.Sleep(time.Millisecond)
			}
			setup.Finish()
			_, err = g.Start(shell(Task, ".", args[2]))
			check(err)
			time.Sleep(patience)
		})
	},
}

func TestMain(m *testing.M) {
	if len(os.Args) > 1 {
		if program, ok := programs[os.Args[1]]; ok {
			program(os.Args[2:])
			syscall.Exit(0)
		}
	}
	os.Exit(m.Run())
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(99)
	}
}

func hold(size string) {
	n, err := strconv.Atoi(size)
	check(err)
	memory, err := unix.Mmap(-1, 0, n*mib, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	check(err)
	for i := 0; i < len(memory); i += 4096 {
		memory[i] = 1
	}
}

func stay(file string) {
	check(os.WriteFile(file, []byte(strconv.Itoa(os.Getpid())+"\n"), 0o600))
	time.Sleep(patience)
}

func self() string {
	path, err := os.Executable()
	check(err)
	return path
}

// shell runs a script in which $SELF is the test binary.
func shell(role Role, dir, script string) Command {
	return Command{
		Path: "/bin/sh", Args: []string{"sh", "-c", script}, Dir: dir, Role: role,
		Env:    []string{"PATH=" + os.Getenv("PATH"), "SELF=" + self(), "GORACE=atexit_sleep_ms=0"},
		Stdout: os.Stderr.Fd(), Stderr: os.Stderr.Fd(),
	}
}

// daemon is a script that leaves a process as far from its parent as the
// system can follow, and goes on once that process has written its pid to file.
func daemon(file string) string {
	detach := "env -i setsid"
	if runtime.GOOS != "linux" {
		detach = ""
	}
	return fmt.Sprintf(`(%s sh -c 'echo $$ >%s; exec sleep 60' &); %s`, detach, file, awaitFile(file))
}

func awaitFile(file string) string { return "until [ -s " + file + " ]; do sleep 0.01; done; " }

type fixture struct {
	*testing.T
	Config
	dir   string
	group *Group
}

// eachMode runs a test once for every mode that the machine has.
func eachMode(t *testing.T, test func(f *fixture)) {
	for _, mode := range []Mode{V2, V1, None} {
		t.Run(string(mode), func(t *testing.T) {
			site := Detect(mode)
			if site.Mode() != mode {
				t.Skipf("this machine offers only: %v", site)
			}
			onSite(t, site, test)
		})
	}
}

// onSite runs a test, and checks that closing its group leaves nothing.
func onSite(t *testing.T, site Site, test func(f *fixture)) {
	f := &fixture{T: t, Config: Config{Site: site, Mark: NewMark()}, dir: t.TempDir()}
	Run(func() {
		defer func() {
			if f.group != nil {
				f.must(f.group.Close())
			}
			for _, dir := range site.cgroups(f.Mark) {
				if _, err := os.Stat(dir); err == nil {
					t.Errorf("%s was left behind", dir)
				}
			}
		}()
		test(f)
	})
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) open() *Group {
	f.Helper()
	if f.group == nil {
		var err error
		f.group, err = Open(f.Config)
		f.must(err)
	}
	return f.group
}

func (f *fixture) start(role Role, script string) *Process {
	f.Helper()
	p, err := f.open().Start(shell(role, f.dir, script))
	f.must(err)
	return p
}

// wait waits for the main process as the runner does.
func (f *fixture) wait(p *Process) *Process {
	f.Helper()
	f.until("the main process exits", func() bool {
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(p.ExitFD()), Events: unix.POLLIN}}, 1000)
		return n == 1
	})
	if !p.Exited() {
		f.Fatal("ExitFD is ready, but the process has not exited")
	}
	return p
}

func (f *fixture) run(role Role, script string) Result {
	f.Helper()
	return f.wait(f.start(role, script)).Finish()
}

func (f *fixture) until(what string, done func() bool) {
	f.Helper()
	for wait := newBackoff(patience); !done(); {
		if !wait.sleep() {
			f.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (f *fixture) words(file string) []string { return readWords(filepath.Join(f.dir, file)) }

// process returns the process whose pid appears in file.
func (f *fixture) process(file string) Identity {
	f.Helper()
	f.until(file+" is written", func() bool { return len(f.words(file)) > 0 })
	id, err := Identify(parsePids(f.words(file))[0])
	f.must(err)
	return id
}

// background starts a child in the test's own session, as the runner's helpers are.
func (f *fixture) background(name string, args ...string) *exec.Cmd {
	f.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stderr = f.dir, os.Stderr
	f.must(cmd.Start())
	f.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return cmd
}

// expectSwept proves with a scan of its own that the allocation has no process.
func (f *fixture) expectSwept() {
	f.Helper()
	pids, err := allPids()
	f.must(err)
	for _, pid := range pids {
		if m, _ := MarkOf(pid); m == f.Mark && running(pid) {
			f.Errorf("process %d is left", pid)
		}
	}
}

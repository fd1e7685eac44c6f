package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/term"

	"github.com/croft/croft/internal/core/job"
)

const (
	prompt      = "ready> "
	twoL4s      = `cards: "L4:2", cpus: 4`
	endlessLine = "sh -c 'echo $$ >%s.new; mv %[1]s.new %[1]s.pid; exec sleep 600'"
)

// screen is a terminal on which a user runs a command.
type screen struct {
	*user
	cmd         *exec.Cmd
	master, tty *os.File
	modes       term.State

	mu    sync.Mutex
	shown []byte
	// matched is how much of what is shown has been expected.
	matched int
}

// onScreen starts a command on its own terminal, of 30 rows and 100 columns.
func (u *user) onScreen(args ...string) *screen {
	u.Helper()
	master, tty, err := pty.Open()
	u.must(err)
	u.must(pty.Setsize(tty, &pty.Winsize{Rows: 30, Cols: 100}))
	s := &screen{user: u, cmd: exec.Command(binary, args...), master: master, tty: tty}
	s.modes = s.modesNow()
	s.cmd.Dir, s.cmd.Env = u.dir, u.withEnv("TERM=xterm").env
	s.cmd.Stdin, s.cmd.Stdout, s.cmd.Stderr = tty, tty, tty
	s.cmd.SysProcAttr = cmp.Or(u.as.attributes(), &syscall.SysProcAttr{})
	s.cmd.SysProcAttr.Setsid, s.cmd.SysProcAttr.Setctty = true, true
	u.must(s.cmd.Start())
	var reading sync.WaitGroup
	reading.Go(func() {
		for buffer := make([]byte, 4096); ; {
			n, err := master.Read(buffer)
			if err != nil {
				return
			}
			s.mu.Lock()
			s.shown = append(s.shown, buffer[:n]...)
			s.mu.Unlock()
		}
	})
	u.Cleanup(func() {
		_ = s.cmd.Process.Kill() // it has usually ended
		_, _ = s.cmd.Wait(), tty.Close()
		reading.Wait()
		if _ = master.Close(); u.Failed() {
			u.Logf("the terminal showed %q", s.shown)
		}
	})
	return s
}

// shell opens a bash that reads no files, and waits for its prompt.
func (u *user) shell(flags ...string) *screen {
	u.Helper()
	s := u.onScreen(shellArgs(flags...)...)
	s.expect(prompt)
	return s
}

func shellArgs(flags ...string) []string {
	return append(append([]string{"shell", "--env", "PS1=" + prompt, "--env", "HISTFILE="}, flags...), "--", "bash", "--norc")
}

func (s *screen) modesNow() term.State {
	modes, err := term.GetState(int(s.tty.Fd()))
	s.must(err)
	return *modes
}

func (s *screen) press(keys string) {
	_, err := s.master.WriteString(keys)
	s.must(err)
}

// expect waits for each of some words to be shown, in order.
func (s *screen) expect(words ...string) {
	s.Helper()
	for _, word := range words {
		s.eventually(fmt.Sprintf("%q is shown", word), func() bool {
			s.mu.Lock()
			defer s.mu.Unlock()
			at := bytes.Index(s.shown[s.matched:], []byte(word))
			if at >= 0 {
				s.matched += at + len(word)
			}
			return at >= 0
		})
	}
}

func (s *screen) enter(line string, words ...string) {
	s.Helper()
	s.press(line + "\r")
	s.expect(words...)
}

// ends waits for the command to exit with a status, and leave the terminal as it was.
func (s *screen) ends(status int, words ...string) {
	s.Helper()
	s.expect(words...)
	_ = s.cmd.Wait() // the status says it all
	equal(s.user, "the status", s.cmd.ProcessState.ExitCode(), status)
	equal(s.user, "the terminal's modes", s.modesNow(), s.modes)
}

// piping runs a command with some input.
func (u *user) piping(input string, args ...string) result {
	u.Helper()
	var out, said bytes.Buffer
	cmd := exec.CommandContext(u.Context(), binary, args...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = u.dir, u.env, strings.NewReader(input), &out, &said
	cmd.SysProcAttr = u.as.attributes()
	_ = cmd.Run() // the status says it all
	return result{out.String(), said.String(), cmd.ProcessState.ExitCode()}
}

// controlsJobs tries what only a controlling terminal gives.
func (s *screen) controlsJobs() {
	s.Helper()
	s.enter("stty size; echo $TERM </dev/tty", "30 100", "xterm", prompt)
	s.enter(`sh -c 'echo "up $((1+1))"; exec sleep 600'`, "up 2")
	s.press("\x1a")
	s.expect("Stopped", prompt)
	s.enter("kill -9 %1; wait", prompt)
	s.enter(`sh -c 'echo "up $((1+2))"; exec sleep 600'`, "up 3")
	s.press("\x03")
	s.expect(prompt)
	s.enter("echo status $?", "status 130")
	s.enter(`sh -c 'trap "stty size; exit" WINCH; echo "up $((1+3))"; while :; do sleep 0.05; done'`, "up 4")
	s.must(pty.Setsize(s.tty, &pty.Winsize{Rows: 41, Cols: 77}))
	s.expect("41 77", prompt)
}

func TestShellIsATerminalOnACard(t *testing.T) {
	u := newUser(t, twoL4s)
	// A server that was started inside $(…) inherits these signals ignored.
	u.ok("shutdown")
	equal(u, "the status", u.sh("trap '' TSTP TTIN TTOU; "+binary+" status").status, 0)
	u.hold("first", "--gpu", "2")
	s := u.onScreen(shellArgs("--gpu", "1", "--setup", "echo setting up; export MADE=yes PS1='"+prompt+"'")...)
	s.expect("job 2 is waiting")
	u.open("first")
	s.expect("setting up", "job 2 (shell) has GPU 0 (", "until", "(1h)", prompt)
	card := u.show("shell").TaskList[0].Attempts[0].GPUs[0]
	s.enter("echo $MADE $CUDA_DEVICE_ORDER $CUDA_VISIBLE_DEVICES", "yes PCI_BUS_ID "+card.UUID)
	u.has(u.ok("status"), "shell")
	s.controlsJobs()

	u.killServer()
	s.enter("echo hunter$((1+1)) # swordfish", "hunter2", prompt)
	u.must(filepath.WalkDir(u.home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.Contains(path, "/bin/") && strings.Contains(u.read(path), "swordfish") {
			t.Errorf("%s has what was typed", path)
		}
		return nil
	}))
	s.press("exit 7\r")
	s.ends(7, "job 2 (shell) ended after")
	equal(u, "the log", u.ok("logs", "shell"), "setting up\n")
	u.exits(2, "never retried", "retry", "shell")
	if shown := u.ok("show", "shell") + u.croft("wait", "shell").err; strings.Contains(shown, "croft retry") {
		t.Errorf("a retry is suggested in:\n%s", shown)
	}
}

func TestShellWarnsAndEndsWithAllItsProcesses(t *testing.T) {
	u := newUser(t, twoL4s)
	s := u.onScreen("shell", "--gpu", "1", "--time", "4s", "--grace", "100ms", "--", "sh", "-c",
		"trap '' HUP; setsid "+fmt.Sprintf(endlessLine, "stray")+` & printf '\033[?1049h\033[?25l'; sleep 600`)
	stray := u.process("stray")
	s.ends(137, "\x1b[?1049h", "warning: this shell ends in 2s", "\x1b[?1049l", "\x1b[?25h", "it reached its time limit of 4s")
	equal(u, "its stray process lives", stray.Alive(), false)
	u.failsWith("shell", job.Timeout)
}

func TestShellReturnsTheCard(t *testing.T) {
	for name, c := range map[string]struct {
		end   func(*screen)
		state job.State
		why   string
	}{
		"killed":     {func(s *screen) { s.must(s.cmd.Process.Kill()) }, job.Failed, "its terminal was away for 4s"},
		"hung up":    {func(s *screen) { s.must(s.cmd.Process.Signal(syscall.SIGHUP)); s.ends(1) }, job.Cancelled, ""},
		"cancelled":  {func(s *screen) { s.ok("cancel", "shell"); s.ends(129, "was cancelled") }, job.Cancelled, ""},
		"terminated": {func(s *screen) { s.must(s.cmd.Process.Signal(syscall.SIGTERM)); s.ends(129, "was cancelled") }, job.Cancelled, ""},
		"drained":    {func(s *screen) { s.ok("farm", "drain", "--now", "here"); s.ends(129, "here was drained") }, job.Failed, "here was drained"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, twoL4s)
			s := u.shell("--gpu", "1", "--reconnect", "4s")
			s.press(fmt.Sprintf(endlessLine, "child") + "\r")
			child := u.process("child")
			c.end(s)
			j := u.reaches("shell", c.state)
			equal(u, "why", j.Message, c.why)
			equal(u, "attempts", len(j.TaskList[0].Attempts), 1)
			equal(u, "its child lives", child.Alive(), false)
		})
	}
}

func TestShellCanBeGivenUpWhileItWaits(t *testing.T) {
	u := newUser(t, twoL4s)
	u.hold("first", "--gpu", "2")
	s := u.onScreen("shell", "--gpu", "1")
	s.expect("is waiting")
	s.press("\x03")
	s.ends(1, "job 2 (shell) was cancelled")

	s = u.onScreen("shell", "--gpu", "1", "--reconnect", "1s", "--", "touch", "ran")
	s.expect("is waiting")
	u.must(s.cmd.Process.Kill())
	u.open("first")
	u.failsWith("3", job.Lost)
	if _, err := os.Stat(u.path("ran")); err == nil {
		t.Error("its command ran with nobody there")
	}
}

// carriesBytes sends more than every buffer holds.
func (u *user) carriesBytes() {
	u.Helper()
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	if r := u.piping(string(noise), "shell", "--", "cat"); r.status != 0 || r.out != string(noise) {
		u.Errorf("cat gave status %d and %d bytes, which differ: %s", r.status, len(r.out), r.err)
	}
}

func TestShellTakesPipedInput(t *testing.T) {
	u := newUser(t, twoL4s, "SHELL=/nowhere/fish9")
	u.write("croft.yaml", "defaults: {retries: 2, each: {n: 1..3}}\nlimits: {time: 20m}")
	r := u.piping("echo $CUDA_VISIBLE_DEVICES; echo aside >&2; exit 3", "shell", "--gpu", "1")
	j := u.show("shell")
	equal(u, "the output", r.out, j.TaskList[0].Attempts[0].GPUs[0].UUID+"\n")
	equal(u, "the status", r.status, 3)
	equal(u, "attempts", len(j.TaskList)*len(j.TaskList[0].Attempts), 1)
	u.has(r.err, "aside\n", "(20m)")
	u.carriesBytes()
	u.exits(127, "command not found", "shell", "--", "no-such-program")
	u.exits(4, "it broke", "shell", "--setup", "echo it broke; exit 4")
}

func TestShellRefuses(t *testing.T) {
	u := newUser(t, "")
	u.exits(2, "always has a time limit", "shell", "--time", "0")
	u.exits(2, "give one from 1s to 10m", "shell", "--reconnect", "1d")
	u.exits(2, "a command goes after --", "shell", "python")
	u.exits(2, "unknown flag: --retries", "shell", "--retries", "1")
	u.exits(2, "can never run", "shell", "--gpu", "1")
	u.write("farm.yaml", "fleets: {here: {cards: none}, batch: {backend: slurm, host: nowhere, ssh_config: "+u.path("ssh_config")+"}}\nqueues: {default: {fleets: [batch, here]}}")
	u.write("ssh_config", "ProxyCommand false\n")
	u.ok("farm", "apply")
	u.exits(2, "not through slurm", "shell", "--fleet", "batch")
	equal(u, "with Slurm passed over, the output", u.piping("echo in", "shell").out, "in\n")
}

func TestShellOnAnSSHHostRidesOutACut(t *testing.T) {
	u, h := sshUser(t)
	s := u.shell("--gpu", "1")
	s.enter("pwd; echo kept >result.txt", h.workdir, prompt)
	s.controlsJobs()
	h.cut()
	s.press("n=$((n+1)); echo once $n\r")
	s.expect("the connection is lost")
	h.mend()
	s.expect("reconnected", "once 1", prompt)
	s.enter("echo still $n", "still 1")
	s.press("exit 5\r")
	s.ends(5)
	equal(u, "the file that it made", u.read("result.txt"), "kept\n")
	u.carriesBytes()
	u.eventually("nothing is left on the host", func() bool { return allocationsIn(h.workdir) == "" })
}

func TestRebalancingLeavesAShellWhereItIs(t *testing.T) {
	u := bareUser(t)
	u.write("farm.yaml", `fleets: {a: {cards: "T4:2", cpus: 2}, b: {cards: "T4:2", cpus: 2}}`)
	u.ok("farm", "apply")
	u.shell("--gpu", "1", "--cpus", "1")
	u.hold("other", "--gpu", "1", "--cpus", "1")
	if moves := u.ok("rebalance", "--drain", "a", "--json"); !strings.Contains(moves, "(other)") || strings.Contains(moves, "(shell)") {
		t.Errorf("the moves are %s", moves)
	}
}

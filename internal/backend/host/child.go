package host

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/croft/croft/internal/runner"
	"github.com/croft/croft/internal/runner/spool"
)

const (
	// runnerLog collects what runners say of their own failures.
	runnerLog = "runner.log"
	// standbyTime is how long a runner is kept ready after an allocation ends.
	// Starting one is a third of a trivial job's time, and jobs come in bursts.
	standbyTime = time.Minute
)

// child is a runner that this process started.
type child struct {
	bell  *os.File
	rings chan struct{}
	// exited is closed once it has been reaped, and status then says how it ended.
	exited chan struct{}
	status string
}

// assign gives a spool to the runner on standby, or else to a new one.
func (l *Local) assign(dir spool.Dir) (*child, error) {
	if c := l.standby.Swap(nil); c != nil && runner.Assign(c.bell, dir) == nil {
		return c, nil
	}
	c, err := l.spawn()
	if err == nil {
		_ = runner.Assign(c.bell, dir) // Watch reports a runner that has died
	}
	return c, err
}

// keepStandby starts a runner for the next allocation. It exits, unused, when its bell closes.
func (l *Local) keepStandby() {
	if l.standby.Load() != nil {
		return
	}
	c, err := l.spawn()
	if err != nil {
		return // the next start says why
	}
	if !l.standby.CompareAndSwap(nil, c) {
		_ = c.bell.Close()
	}
	time.AfterFunc(standbyTime, func() {
		if l.standby.CompareAndSwap(c, nil) {
			_ = c.bell.Close()
		}
	})
}

// Close dismisses the runner on standby. Those with work carry on.
func (l *Local) Close() {
	if c := l.standby.Swap(nil); c != nil {
		_ = c.bell.Close()
		<-c.exited
	}
}

// spawn starts a runner in a session of its own, so that it outlives the server and its terminal.
func (l *Local) spawn() (*child, error) {
	ours, theirs, err := bellPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close() //nolint:errcheck // the runner has its own copy
	cmd := exec.Command(l.binary(), runner.Command)
	// One goroutine does a runner's work. An idle second processor keeps Go from handing the first over at every system call.
	cmd.Dir, cmd.Env, cmd.ExtraFiles = "/", append(os.Environ(), "GOMAXPROCS=2"), []*os.File{theirs}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if log, err := os.OpenFile(filepath.Join(l.Dir, runnerLog), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		defer log.Close() //nolint:errcheck // the runner has its own copy
		cmd.Stderr = log
	}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("starting a runner: %w", err), ours.Close())
	}
	c := &child{bell: ours, rings: make(chan struct{}, 1), exited: make(chan struct{})}
	go c.listen(cmd)
	return c, nil
}

func bellPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	unix.CloseOnExec(fds[0])
	unix.CloseOnExec(fds[1])
	_ = unix.SetNonblock(fds[0], true) // blocking would only cost a thread
	return os.NewFile(uintptr(fds[0]), "bell"), os.NewFile(uintptr(fds[1]), "bell"), nil
}

// listen passes on rings until the runner exits, and reaps it.
func (c *child) listen(cmd *exec.Cmd) {
	defer close(c.exited)
	var rings [64]byte
	for {
		if _, err := c.bell.Read(rings[:]); err != nil {
			break
		}
		select {
		case c.rings <- struct{}{}:
		default:
		}
	}
	_ = c.bell.Close() // nothing is buffered
	if err := cmd.Wait(); err != nil {
		c.status = err.Error()
	}
}

package proctree

import (
	"errors"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

func onMainThread() bool { return unix.Gettid() == os.Getpid() }

// havePidfd asks for pidfd_open because it came with the ability to poll a pidfd.
var havePidfd = sync.OnceValue(func() bool {
	fd, err := unix.PidfdOpen(os.Getpid(), 0)
	if err == nil {
		closeFD(&fd)
	}
	return err == nil
})

// spawn starts a labelled process, in a v2 cgroup unless that is noFD.
func spawn(cmd Command, l label, cgroup int) (pid, exitFD int, err error) {
	// The label is the soft limit on file locks. Linux does not enforce that
	// limit, and passes it on through fork, exec, setsid and `env -i` alike.
	var old unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_LOCKS, &old) == nil &&
		unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: uint64(l), Max: old.Max}) == nil {
		defer func() { _ = unix.Setrlimit(unix.RLIMIT_LOCKS, &old) }()
	} else {
		cmd.Env = l.addTo(cmd.Env)
	}
	sys := &syscall.SysProcAttr{Setsid: true, Setctty: cmd.Terminal, Pdeathsig: syscall.SIGKILL, UseCgroupFD: cgroup != noFD, CgroupFD: cgroup}
	if !havePidfd() {
		return forkWatched(cmd, sys)
	}
	exitFD = noFD
	sys.PidFD = &exitFD
	pid, err = forkExec(cmd, sys)
	return pid, exitFD, err
}

// awaitExit blocks until the child has exited, and does not reap it.
func awaitExit(pid int) {
	var info unix.Siginfo
	for {
		if err := unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOWAIT, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// trySpawnInto reports whether a process can be cloned into a v2 cgroup. It
// runs nothing: the path fails in exec, with an error that clone never gives.
func trySpawnInto(cgroup int) error {
	sys := &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: cgroup}
	_, err := syscall.ForkExec("/dev/null/probe", []string{"probe"}, &syscall.ProcAttr{Sys: sys})
	if errors.Is(err, unix.ENOTDIR) {
		return nil
	}
	return err
}

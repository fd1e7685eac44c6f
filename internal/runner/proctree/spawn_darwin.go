package proctree

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// onMainThread is false because without cgroups any thread will do.
func onMainThread() bool { return false }

func spawn(cmd Command, l label, _ int) (pid, exitFD int, err error) {
	cmd.Env = l.addTo(cmd.Env)
	return forkWatched(cmd, &syscall.SysProcAttr{Setsid: true, Setctty: cmd.Terminal})
}

// awaitExit blocks until the child has exited, and does not reap it.
func awaitExit(pid int) {
	if queue, err := unix.Kqueue(); err == nil {
		watch := []unix.Kevent_t{{Ident: uint64(pid), Filter: unix.EVFILT_PROC, Flags: unix.EV_ADD, Fflags: unix.NOTE_EXIT}}
		for {
			if _, err := unix.Kevent(queue, watch, make([]unix.Kevent_t, 1), nil); !errors.Is(err, unix.EINTR) {
				break
			}
		}
		closeFD(&queue)
	}
	// The event comes a moment before the child can be reaped.
	for wait := (backoff{}); running(pid); {
		time.Sleep(wait.next())
	}
}

func trySpawnInto(int) error { return errors.ErrUnsupported }

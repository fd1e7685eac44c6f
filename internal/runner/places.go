package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/runner/spool"
)

// Rendezvous ports lie below torchrun's default of 29500, and below those that the kernel hands out.
const (
	firstPort = 20000
	portCount = 9000
)

// taskPlaces gives each task its checkpoint folder and a free port.
type taskPlaces struct {
	own       job.Format
	sweep     bool
	root      string
	portIndex int
}

func newTaskPlaces(spec spool.Spec) *taskPlaces {
	// Allocations start ten ports apart, since some launchers also use the next few.
	return &taskPlaces{own: spec.Checkpoint, sweep: spec.Tasks > 1, root: spec.Checkpoints, portIndex: int(spec.PortSeed * 10 % portCount)}
}

// checkpoint makes the task's folder, which is the same for all its attempts.
func (t *taskPlaces) checkpoint(task int, params []job.Param) (string, error) {
	dir := filepath.Join(t.root, strconv.Itoa(task))
	if t.own != nil {
		// Tasks would overwrite each other in a folder that does not depend on their parameters.
		if dir = t.own.Render(params); t.sweep && dir == t.own.Render(nil) {
			dir = filepath.Join(dir, strconv.Itoa(task))
		}
	}
	err := os.Mkdir(dir, 0o777)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) {
		err = os.MkdirAll(dir, 0o777)
	}
	if err != nil {
		return "", fmt.Errorf("making its checkpoint folder: %w", err)
	}
	return dir, nil
}

// tidy removes a checkpoint folder that croft chose and the task left empty.
func (t *taskPlaces) tidy(dir string) {
	if t.own == nil {
		_ = unix.Rmdir(dir) // fails if it is in use, as it should
	}
}

func (t *taskPlaces) close() {}

// freePort returns a port that nothing on this machine listens on.
func (t *taskPlaces) freePort() int {
	for range portCount {
		if !portInUse(firstPort + t.portIndex) {
			break
		}
		t.portIndex = (t.portIndex + 1) % portCount
	}
	return firstPort + t.portIndex
}

func portInUse(port int) bool {
	// A process forked meanwhile would keep the port.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd) //nolint:errcheck // nothing was sent
	return errors.Is(unix.Bind(fd, &unix.SockaddrInet4{Port: port}), unix.EADDRINUSE)
}

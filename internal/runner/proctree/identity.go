package proctree

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// proc is what the system says about a process.
type proc struct {
	parent  int
	started uint64
	name    string
	stopped bool
	dead    bool // a zombie, with no thread left
}

// running reports whether pid exists and can still execute.
func running(pid int) bool {
	p, err := readProc(pid)
	return err == nil && !p.dead
}

// Identity names one process for all time, where a pid names it only until the
// pid is reused.
type Identity struct {
	PID int `json:"pid"`
	// Started is the start time, in a unit that the system chooses.
	Started uint64 `json:"started"`
	Boot    string `json:"boot"`
}

// Self returns the identity of the calling process.
func Self() (Identity, error) { return Identify(os.Getpid()) }

// Identify returns the identity of the process that has pid now.
func Identify(pid int) (Identity, error) {
	p, err := readProc(pid)
	if err != nil {
		return Identity{}, fmt.Errorf("identify process %d: %w", pid, err)
	}
	return Identity{PID: pid, Started: p.started, Boot: BootID()}, nil
}

// Alive reports whether the process still runs. A zombie, a reused pid and a
// process of another boot are dead. One that cannot be inspected, for lack of
// descriptors say, is alive, since callers take death as leave to redo its work.
func (id Identity) Alive() bool {
	alive, err := id.inspect()
	return alive || err != nil
}

func (id Identity) inspect() (alive bool, err error) {
	if id.PID <= 0 {
		return false, nil
	}
	boot, err := bootID()
	if err != nil || boot != id.Boot {
		return false, err
	}
	p, err := readProc(id.PID)
	if gone(err) {
		return false, nil
	}
	return err == nil && !p.dead && p.started == id.Started, err
}

// Signal signals the process, and never one that took over its pid. If the
// process is dead the error wraps os.ErrProcessDone.
func (id Identity) Signal(sig syscall.Signal) error {
	var unknown error
	err := signalIf(id.PID, sig, func() (alive bool) {
		alive, unknown = id.inspect()
		return alive
	})
	switch {
	case unknown != nil:
		err = unknown
	case err == nil:
		return nil
	case gone(err):
		err = os.ErrProcessDone
	}
	return fmt.Errorf("signal process %d: %w", id.PID, err)
}

// String returns the form that ParseIdentity reads.
func (id Identity) String() string { return fmt.Sprintf("%d:%d:%s", id.PID, id.Started, id.Boot) }

// ParseIdentity reads the result of Identity.String. It ignores white space around it.
func ParseIdentity(s string) (Identity, error) {
	if parts := strings.SplitN(strings.TrimSpace(s), ":", 3); len(parts) == 3 {
		pid, pidErr := strconv.ParseInt(parts[0], 10, 32)
		started, startErr := strconv.ParseUint(parts[1], 10, 64)
		if pidErr == nil && startErr == nil && pid > 0 {
			return Identity{PID: int(pid), Started: started, Boot: parts[2]}, nil
		}
	}
	return Identity{}, fmt.Errorf("process identity %q is not of the form pid:start:boot", s)
}

// BootID returns a string that changes with every boot, or an empty one if the
// system has none.
func BootID() string {
	id, _ := bootID()
	return id
}

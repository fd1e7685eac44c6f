package proctree

import (
	"errors"
	"os"
	"syscall"
	"time"
)

// Process is one action: a main process and all that descends from it.
type Process struct {
	group  *Group
	role   Role
	label  label
	leaf   *leaf
	pid    int
	exitFD int

	exited bool
	status syscall.WaitStatus
	cpu    time.Duration
	meter  meter

	oomBefore int64
	finished  bool
	result    Result
}

// Result is how an action ended.
type Result struct {
	// ExitCode is 128+n if signal n ended the main process.
	ExitCode int
	Signal   syscall.Signal
	// CPU is user and system time, including that of orphans.
	CPU time.Duration
	// PeakMemory is in bytes. It is zero for an action that was never sampled
	// and stayed smaller than the runner.
	PeakMemory int64
	// OOMKilled says that the kernel killed a process of the allocation for
	// memory while the action ran, whatever the exit code. It is not set when
	// the caller ends an action on the word of Sample.
	OOMKilled bool
	// Strays counts the processes besides the main one that Finish killed.
	Strays int
	// Survivors counts the processes that could not be killed.
	Survivors int
}

// Pid returns the pid of the main process.
func (p *Process) Pid() int { return p.pid }

// ExitFD returns a descriptor on which poll(2) reports POLLIN or POLLHUP once
// the main process has exited. Finish closes it.
func (p *Process) ExitFD() int { return p.exitFD }

// Exited reports whether the main process has exited, without blocking. It
// reaps that process and any orphans that have ended.
func (p *Process) Exited() bool {
	if !p.exited {
		p.reap(p.pid)
	}
	if !p.group.closed {
		p.group.family.reap(p.group)
	}
	return p.exited
}

// reap collects a child that belongs to the action, and reports whether it is gone.
func (p *Process) reap(pid int) bool {
	var status syscall.WaitStatus
	var usage syscall.Rusage
	got, err := syscall.Wait4(pid, &status, syscall.WNOHANG, &usage)
	switch {
	case errors.Is(err, syscall.ECHILD):
		// Other code took the status, and an unknown end must not pass for success.
		status = syscall.WaitStatus(syscall.SIGKILL)
	case got != pid:
		return false
	}
	p.cpu += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	p.meter.largest = max(p.meter.largest, maxRSS(&usage))
	if pid == p.pid && !p.exited {
		p.exited, p.status = true, status
	}
	p.group.family.forget(pid)
	return true
}

// members lists the action's live processes, parents before their children.
// An empty list proves nothing while processes fork and exit; over does.
func (p *Process) members() (pids []int, over bool) {
	g := p.group
	if g.closed || p.finished && p.role == Task {
		return nil, true
	}
	if childless := g.family.reap(g); childless {
		return nil, true
	}
	pids, over = g.family.members(p)
	listed := make(map[int]bool, len(pids))
	for _, pid := range pids {
		listed[pid] = true
	}
	for _, pid := range p.leaf.pids() {
		if !listed[pid] && pid != os.Getpid() && running(pid) {
			listed[pid] = true
			pids = append(pids, pid)
		}
	}
	return pids, over && len(pids) == 0
}

// Pids returns the action's live processes.
func (p *Process) Pids() []int {
	pids, _ := p.members()
	return pids
}

// Alive reports whether any process of the action is left.
func (p *Process) Alive() bool {
	_, over := p.members()
	return !over
}

// Signal sends sig once to each process that the action has now, and wakes the
// stopped ones so that they can act on it. What a handler starts in response,
// to save a checkpoint say, is not signalled.
func (p *Process) Signal(sig syscall.Signal) {
	pids, over := p.members()
	if over {
		return
	}
	if sig == syscall.SIGKILL {
		p.killNow(pids)
		return
	}
	for _, pid := range pids {
		_ = syscall.Kill(pid, sig)
	}
	switch sig {
	case syscall.SIGCONT, syscall.SIGSTOP, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU:
	default:
		for _, pid := range pids {
			if info, err := readProc(pid); err == nil && info.stopped {
				_ = syscall.Kill(pid, syscall.SIGCONT)
			}
		}
	}
}

func (p *Process) killNow(pids []int) {
	p.leaf.condemn()
	p.group.family.killGroups(p)
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

// Finish ends the action, killing the main process if it still runs. For a task
// it kills all the others too, and waits a few seconds at most for them to go.
// For an environment it leaves them running. Later calls return the same result.
func (p *Process) Finish() Result {
	if p.finished {
		return p.result
	}
	g := p.group
	if p.role == Environment {
		p.killMain()
		g.family.remember(p)
		p.conclude()
		return p.result
	}
	found, survivors := g.kill(p)
	for _, pid := range survivors {
		delete(found, pid)
	}
	delete(found, p.pid)
	p.result.Strays, p.result.Survivors = len(found), len(survivors)
	p.conclude()
	g.cgroups.returnLeaf(p.leaf)
	g.task, p.leaf = nil, nil
	return p.result
}

func (p *Process) killMain() {
	for wait := newBackoff(killWait); !p.Exited(); {
		_ = syscall.Kill(p.pid, syscall.SIGKILL)
		if !wait.sleep() {
			p.result.Survivors = 1
			return
		}
	}
}

// conclude fixes the result.
func (p *Process) conclude() {
	if p.finished {
		return
	}
	p.finished = true
	closeFD(&p.exitFD)
	r := &p.result
	switch {
	case !p.exited && !p.reap(p.pid):
		r.Signal = syscall.SIGKILL
	case p.status.Signaled():
		r.Signal = p.status.Signal()
	default:
		r.ExitCode = p.status.ExitStatus()
	}
	if r.Signal != 0 {
		r.ExitCode = 128 + int(r.Signal)
	}
	r.CPU = p.cpu
	r.PeakMemory = p.meter.finalPeak(&p.group.floor)
	r.OOMKilled = p.oomKilled()
}

func (p *Process) oomKilled() bool { return p.group.cgroups.oomKills() > p.oomBefore }

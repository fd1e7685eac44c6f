// Package proctree owns the processes of one runner: it starts them, finds all
// their descendants, measures, limits and signals them, and proves them gone.
//
// A process is found in up to three ways. It is in its action's cgroup, where
// cgroups may be made. It descends from the runner, which adopts orphans. And
// it inherits a label, which tells the actions apart and outlasts the runner.
package proctree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"syscall"
	"time"
)

// killWait bounds the wait for killed processes, which never go while they are
// stuck in a driver or on a dead file server.
const killWait = 5 * time.Second

// Config describes an allocation.
type Config struct {
	Site Site
	Mark Mark
	// MemoryLimit, in bytes, covers the environments and the task together.
	// Zero means none.
	MemoryLimit int64
	// NoAdoption leaves orphans to the system, so that only Sweep and cgroups find them.
	NoAdoption bool
}

// Role says how long an action's processes may live.
type Role int

const (
	// Task processes die when the action is finished.
	Task Role = iota
	// Environment processes live until the group is closed.
	Environment
)

// Command is an action to start.
type Command struct {
	// Path is not looked up in PATH. If relative, it starts from Dir.
	Path string
	// Args includes the program's name. Env is the whole environment.
	Args, Env             []string
	Dir                   string
	Stdin, Stdout, Stderr uintptr
	// Extra becomes descriptors 3 and up.
	Extra []uintptr
	Role  Role
	// Terminal makes Stdin its controlling terminal.
	Terminal bool
}

// Group is all the processes of one allocation. It takes every child of the
// calling process that is in another session for its own, so a process has one
// open Group at a time. Use it and its Processes from one goroutine, inside Run.
type Group struct {
	cfg     Config
	cgroups *cgroups
	family  family
	floor   rssFloor

	task   *Process // started and not finished
	envs   []*Process
	shared bool
	closed bool
}

// Run calls f on a thread of its own that is not the main thread, and waits for
// it. The thread must last because the kernel kills an action's main process
// when the thread that forked it ends. It must not be the main thread because
// it visits v1 cgroups, and memory is charged to where the main thread is.
func Run(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if onMainThread() {
			Run(f) // cannot land on the thread that this goroutine holds
			return
		}
		f()
	}()
	<-done
}

// Open prepares an allocation and makes the caller adopt orphaned descendants.
// It does without any cgroup that turns out to be unusable.
func Open(cfg Config) (*Group, error) {
	if err := cfg.Mark.validate(); err != nil {
		return nil, err
	}
	if cfg.MemoryLimit < 0 {
		return nil, fmt.Errorf("memory limit %d is negative", cfg.MemoryLimit)
	}
	g := &Group{cfg: cfg, cgroups: openCgroups(cfg)}
	g.family = openFamily(g)
	return g, nil
}

// ShareChildren announces that other code in this process starts children and
// waits for them. They must stay in the caller's session. Such children are
// never signalled or counted, and after this call they are not reaped either.
func (g *Group) ShareChildren() { g.shared = true }

// KernelLimitsMemory reports whether the limit holds without calls to Sample.
// It is false, whatever the Site promised, once the cgroups have proved unusable.
func (g *Group) KernelLimitsMemory() bool { return g.cgroups.limitsMemory() }

// Start starts an action in a session of its own. The error wraps the errno.
// A task must be finished before the next one is started.
func (g *Group) Start(cmd Command) (*Process, error) {
	switch {
	case g.closed:
		return nil, fmt.Errorf("start %s: %w", cmd.Path, fs.ErrClosed)
	case cmd.Role == Task && g.task != nil:
		return nil, fmt.Errorf("start %s: the task with pid %d is not finished", cmd.Path, g.task.pid)
	}
	if len(cmd.Args) == 0 {
		cmd.Args = []string{cmd.Path}
	}
	slot := uint8(taskSlot)
	if cmd.Role == Environment {
		slot = uint8(len(g.envs)%255) + 1
	}
	p := &Process{
		group:     g,
		role:      cmd.Role,
		label:     newLabel(g.cfg.Mark, slot),
		leaf:      g.cgroups.takeLeaf(cmd.Role),
		oomBefore: g.cgroups.oomKills(),
	}
	runtime.LockOSThread()
	err := g.cgroups.spawn(p, cmd)
	runtime.UnlockOSThread()
	if err != nil {
		g.cgroups.returnLeaf(p.leaf)
		return nil, startError(cmd, err)
	}
	if cmd.Role == Task {
		g.task = p
	} else {
		g.envs = append(g.envs, p)
	}
	g.family.add(p)
	return p, nil
}

// startError blames the folder if that is at fault: the errno does not say.
func startError(cmd Command, err error) error {
	if cmd.Dir != "" {
		if _, dirErr := os.Stat(cmd.Dir + "/."); dirErr != nil {
			return &fs.PathError{Op: "enter folder", Path: cmd.Dir, Err: err}
		}
	}
	return &fs.PathError{Op: "start", Path: cmd.Path, Err: err}
}

// SignalEnvironments signals every process that an environment action left.
func (g *Group) SignalEnvironments(sig syscall.Signal) {
	for _, p := range g.envs {
		p.Signal(sig)
	}
}

// EnvironmentsAlive reports whether any process of an environment action is left.
func (g *Group) EnvironmentsAlive() bool {
	for _, p := range g.envs {
		if p.Alive() {
			return true
		}
	}
	return false
}

// actions returns the actions that may have processes.
func (g *Group) actions() []*Process {
	all := append([]*Process(nil), g.envs...)
	if g.task != nil {
		all = append(all, g.task)
	}
	return all
}

// Close kills every process of the allocation and removes its cgroups. An
// error means that something is left for Sweep. Later calls do nothing.
func (g *Group) Close() error {
	if g.closed {
		return nil
	}
	actions := g.actions()
	_, survivors := g.kill(actions...)
	if len(survivors) == 0 {
		_, survivors = g.kill(g.family.leftovers()...)
	}
	for _, p := range actions {
		p.conclude()
		p.leaf.remove()
		p.leaf = nil
	}
	g.closed, g.task, g.envs = true, nil, nil
	g.family.close()
	var err error
	if len(survivors) > 0 {
		err = fmt.Errorf("processes %v survived SIGKILL", survivors)
	}
	return errors.Join(err, g.cgroups.close())
}

// kill kills and reaps the actions' processes. It returns those that it found,
// and those that were still there after killWait.
func (g *Group) kill(actions ...*Process) (found map[int]bool, survivors []int) {
	for wait := newBackoff(killWait); ; {
		survivors = nil
		settled := true
		for _, p := range actions {
			pids, over := p.members()
			if over {
				continue
			}
			settled = false
			p.killNow(pids)
			survivors = append(survivors, pids...)
		}
		if settled {
			return found, nil
		}
		if found == nil {
			found = map[int]bool{}
		}
		for _, pid := range survivors {
			found[pid] = true
		}
		if !wait.sleep() {
			return found, survivors
		}
	}
}

package proctree

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// family finds an action's processes in the process table. macOS has no
// subreapers, so they are those in the action's session, those with its label
// in their environment, those found before, and the descendants of all these.
type family struct {
	actions map[*Process]*lineage
}

type lineage struct {
	since uint64         // start of the main process; nothing older is looked at
	known map[int]uint64 // start times by pid
}

func openFamily(*Group) family { return family{actions: map[*Process]*lineage{}} }

func (f *family) close() { clear(f.actions) }

func (f *family) add(p *Process) {
	for old := range f.actions {
		if old.finished && old.role == Task {
			delete(f.actions, old)
		}
	}
	main, _ := readProc(p.pid)
	f.actions[p] = &lineage{since: main.started, known: map[int]uint64{p.pid: main.started}}
}

// forget has nothing to do, since a pid is only trusted with its start time.
func (f *family) forget(int) {}

// reap collects the main processes that have ended. Orphans go to launchd, so
// having no children proves nothing.
func (f *family) reap(g *Group) (childless bool) {
	for _, p := range g.actions() {
		if !p.exited {
			p.reap(p.pid)
		}
	}
	return false
}

// leftovers is empty, since the runner adopts nothing.
func (f *family) leftovers() []*Process { return nil }

func (f *family) remember(p *Process) { f.members(p) }

// members lists the live processes of p, oldest first.
func (f *family) members(p *Process) (pids []int, over bool) {
	line := f.actions[p]
	table, err := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Geteuid())
	if err != nil {
		return nil, false
	}
	slices.SortFunc(table, func(a, b unix.KinfoProc) int {
		return int(a.Proc.P_starttime.Nano() - b.Proc.P_starttime.Nano())
	})
	known := map[int]uint64{}
	for i := range table {
		pid, info := int(table[i].Proc.P_pid), procFrom(&table[i])
		if info.dead || info.started < line.since {
			continue
		}
		if _, child := known[info.parent]; child || line.known[pid] == info.started || carries(p, pid) {
			known[pid] = info.started
			pids = append(pids, pid)
		}
	}
	line.known = known
	return pids, p.exited && len(pids) == 0
}

func carries(p *Process, pid int) bool {
	// Long after an environment's main process went, its pid may name another session.
	if session, err := unix.Getsid(pid); err == nil && session == p.pid && !p.finished {
		return true
	}
	l, _ := labelOf(pid)
	return l == p.label
}

// killGroups kills the main process's group while that process holds its number.
func (f *family) killGroups(p *Process) {
	if !p.exited {
		_ = unix.Kill(-p.pid, unix.SIGKILL)
	}
}

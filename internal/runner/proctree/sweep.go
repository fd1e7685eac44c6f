package proctree

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Sweep kills every process of an allocation whose runner is dead, and removes
// its cgroups. It returns nil only once they are all gone, and keeps trying
// until ctx ends. It is safe to repeat, also after a reboot. It signals only
// processes that are in the allocation's cgroups, carry its label, or descend
// from one that does. A label on a process that the caller may not signal
// counts for nothing, or else any account could hold up another's sweep.
func Sweep(ctx context.Context, s Site, m Mark) error {
	return sweepIf(ctx, s, m, func(pid int) bool { return !errors.Is(syscall.Kill(pid, 0), syscall.EPERM) })
}

// SweepFor is Sweep by root for another account, and counts only the labels of that account's processes.
func SweepFor(ctx context.Context, s Site, m Mark, uid int) error {
	return sweepIf(ctx, s, m, func(pid int) bool {
		user, known := userOf(pid)
		return !known || user == int64(uid)
	})
}

func sweepIf(ctx context.Context, s Site, m Mark, believed func(pid int) bool) error {
	if err := m.validate(); err != nil {
		return err
	}
	if l, _ := labelOf(os.Getpid()); l.of(m) || inCgroupOf(os.Getpid(), m) {
		return errors.New("sweep allocation: this process was started from inside it")
	}
	sw := sweep{mark: m, believed: believed, known: map[int]uint64{}}
	for wait := (backoff{}); ; {
		// The scan comes first, while parents still lead to unlabelled children.
		err := errors.Join(sw.killLabelled(), sw.clearCgroups(s))
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("sweep allocation: %w: %w", err, ctx.Err())
		case <-time.After(wait.next()):
		}
	}
}

type sweep struct {
	mark     Mark
	believed func(pid int) bool
	known    map[int]uint64 // start times of the allocation's processes, by pid
}

func inCgroupOf(pid int, m Mark) bool { return strings.Contains(cgroupsOf(pid), "/"+m.cgroupName()) }

func (sw *sweep) clearCgroups(s Site) error {
	var errs []error
	for _, dir := range s.cgroups(sw.mark) {
		// A cgroup that is out of reach, on a read-only mount say, matters only
		// if it holds processes.
		if err := removeCgroupNow(dir); err == nil || !errors.Is(err, syscall.EBUSY) && len(cgroupPids(dir)) == 0 {
			continue
		}
		condemnCgroup(dir)
		for _, pid := range cgroupPids(dir) {
			_ = signalIf(pid, syscall.SIGKILL, func() bool { return inCgroupOf(pid, sw.mark) })
		}
		errs = append(errs, removeCgroupNow(dir))
	}
	return errors.Join(errs...)
}

// maxListings bounds one scan on a machine where other processes never stop
// coming and going.
const maxListings = 32

var errStillForking = errors.New("its processes are still forking")

// killLabelled returns nil if a whole scan met no live process of the allocation.
//
// A process can fork and exit between a listing and its inspection. So the
// newcomers are listed again, until a listing holds none that was too quick.
func (sw *sweep) killLabelled() error {
	seen := map[int]bool{}
	for range maxListings {
		pids, err := allPids()
		if err != nil {
			return fmt.Errorf("list processes: %w", err)
		}
		pids = slices.DeleteFunc(pids, func(pid int) bool { return seen[pid] })
		fresh, vanished, err := sw.inspect(pids)
		if err != nil {
			return err
		}
		if left := sw.killKnown(); len(left) > 0 {
			return fmt.Errorf("processes %v are still there", left)
		}
		if fresh {
			return errStillForking
		}
		if !vanished && len(seen) > 0 {
			break
		}
		for _, pid := range pids {
			seen[pid] = true
		}
	}
	return nil
}

// inspect adds the allocation's processes among pids to those known. It
// reports whether any was new, and whether any pid went before it was judged.
func (sw *sweep) inspect(pids []int) (fresh, vanished bool, err error) {
	others := map[int]proc{}
	for _, pid := range pids {
		// The start time is read first: if the pid is reused before the label
		// is read, the pair names no process and nothing is signalled.
		p, err := readProc(pid)
		var l label
		if err == nil {
			l, err = labelOf(pid)
		}
		switch {
		case gone(err):
			vanished = true
		case errors.Is(err, os.ErrPermission):
		case err != nil:
			return false, false, fmt.Errorf("inspect process %d: %w", pid, err)
		case sw.has(pid, p):
		case l.of(sw.mark) && sw.believed(pid):
			sw.known[pid], fresh = p.started, true
		default:
			others[pid] = p
		}
	}
	for grew := len(sw.known) > 0; grew; {
		grew = false
		for pid, p := range others {
			if sw.isParent(p) {
				sw.known[pid], fresh, grew = p.started, true, true
				delete(others, pid)
			}
		}
	}
	return fresh, vanished, nil
}

func (sw *sweep) has(pid int, p proc) bool {
	started, ok := sw.known[pid]
	return ok && started == p.started
}

// isParent reports whether the child's parent is a process of the allocation,
// and not just the heir to the pid of one.
func (sw *sweep) isParent(child proc) bool {
	if _, ok := sw.known[child.parent]; !ok {
		return false
	}
	p, err := readProc(child.parent)
	return err == nil && sw.has(child.parent, p) && p.started <= child.started
}

// killKnown returns the processes that were still alive.
func (sw *sweep) killKnown() (left []int) {
	boot := BootID()
	for _, pid := range slices.Sorted(maps.Keys(sw.known)) {
		id := Identity{PID: pid, Started: sw.known[pid], Boot: boot}
		if !errors.Is(id.Signal(syscall.SIGKILL), os.ErrProcessDone) {
			left = append(left, pid)
		}
	}
	return left
}

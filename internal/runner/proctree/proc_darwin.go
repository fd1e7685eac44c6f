package proctree

import (
	"errors"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Process states, from sys/proc.h.
const (
	stateStopped = 4
	stateZombie  = 5
)

func kinfo(pid int) (*unix.KinfoProc, error) {
	k, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if errors.Is(err, unix.EIO) { // the answer for a missing process is empty
		return nil, unix.ESRCH
	}
	return k, err
}

func procFrom(k *unix.KinfoProc) proc {
	return proc{
		parent:  int(k.Eproc.Ppid),
		started: uint64(k.Proc.P_starttime.Nano() / 1000),
		name:    unix.ByteSliceToString(k.Proc.P_comm[:]),
		stopped: k.Proc.P_stat == stateStopped,
		dead:    k.Proc.P_stat == stateZombie,
	}
}

func readProc(pid int) (proc, error) {
	k, err := kinfo(pid)
	if err != nil {
		return proc{}, err
	}
	return procFrom(k), nil
}

func allPids() ([]int, error) {
	all, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	var pids []int
	for i := range all {
		if pid := int(all[i].Proc.P_pid); pid > 0 {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

// labelOf finds no label on zombies, on other users' processes, or where the
// system hides a program's environment.
func labelOf(pid int) (label, error) {
	block, err := unix.SysctlRaw("kern.procargs2", pid)
	if err != nil {
		_, err = kinfo(pid)
		return 0, err
	}
	return labelInEnvironment(string(block)), nil
}

// signalIf signals pid if check passes, and returns ESRCH if it does not.
func signalIf(pid int, sig syscall.Signal, check func() bool) error {
	if pid <= 0 || !check() {
		return unix.ESRCH
	}
	return unix.Kill(pid, sig)
}

func bootID() (string, error) {
	id, err := unix.Sysctl("kern.bootsessionuuid")
	if gone(err) || errors.Is(err, unix.EPERM) {
		return "", nil
	}
	return id, err
}

func userOf(pid int) (int64, bool) {
	k, err := kinfo(pid)
	if err != nil {
		return 0, false
	}
	return int64(k.Eproc.Pcred.P_ruid), true
}

// rusageInfo is struct rusage_info_v0.
type rusageInfo struct {
	_         [16]byte
	_         [7]uint64
	footprint uint64
	_         [2]uint64
}

// proportionalMemory returns the physical footprint, as Activity Monitor shows
// it. This is the system call behind proc_pid_rusage, which would need cgo.
func proportionalMemory(pid int) int64 {
	const sysProcInfo, callPidRusage = 336, 9
	var info rusageInfo
	_, _, errno := syscall.Syscall6(sysProcInfo, callPidRusage, uintptr(pid), 0, 0, uintptr(unsafe.Pointer(&info)), 0)
	if errno != 0 {
		return 0
	}
	return int64(info.footprint)
}

func residentMemory(pid int) resident { return resident{held: proportionalMemory(pid)} }

func maxRSS(usage *syscall.Rusage) int64 { return usage.Maxrss }

// inheritedRSS is zero because a child is forked with counters of its own.
func inheritedRSS() int64 { return 0 }

func physicalMemory() int64 {
	n, _ := unix.SysctlUint64("hw.memsize")
	return int64(n)
}

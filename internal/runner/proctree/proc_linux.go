package proctree

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func readProcFile(pid int, name string) (string, error) {
	return readFile("/proc/" + strconv.Itoa(pid) + "/" + name)
}

func readProc(pid int) (proc, error) {
	text, err := readProcFile(pid, "stat")
	if err != nil {
		return proc{}, err
	}
	return parseStat(text)
}

func parseStat(text string) (proc, error) {
	// The name is in brackets, and may itself hold brackets and spaces.
	open, end := strings.IndexByte(text, '('), strings.LastIndexByte(text, ')')
	fields := strings.Fields(text[end+1:])
	if open < 0 || end < open || len(fields) < 20 {
		return proc{}, fmt.Errorf("malformed process status %q", text)
	}
	state, threads := fields[0], fields[17]
	parent, parentErr := strconv.Atoi(fields[1])
	started, startErr := strconv.ParseUint(fields[19], 10, 64)
	return proc{
		parent:  parent,
		started: started,
		name:    text[open+1 : end],
		stopped: state == "T",
		// A process whose first thread has ended shows as a zombie while the rest run.
		dead: state == "X" || state == "Z" && (threads == "1" || threads == "0"),
	}, errors.Join(parentErr, startErr)
}

// numberedEntries lists the pids or thread ids in a folder of /proc.
func numberedEntries(dir string) ([]int, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	names, err := f.Readdirnames(-1)
	return parsePids(names), err
}

func allPids() ([]int, error) { return numberedEntries("/proc") }

// labelOf returns what a process has in the place of a label, which may not be
// a valid one. It works on zombies and on other users' processes.
func labelOf(pid int) (label, error) {
	var limit unix.Rlimit
	if err := unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit); gone(err) {
		return 0, err
	} else if err != nil {
		text, err := readProcFile(pid, "limits")
		if err != nil {
			return 0, err
		}
		words := wordsAfter(text, "Max file locks")
		if len(words) < 2 {
			return 0, unix.ESRCH // the file is empty while the process is being reaped
		}
		limit = unix.Rlimit{Cur: parseLimit(words[0]), Max: parseLimit(words[1])}
	}
	if l := label(limit.Cur); l.valid() || limit.Max == unix.RLIM_INFINITY {
		return l, nil
	}
	block, _ := readProcFile(pid, "environ")
	return labelInEnvironment(block), nil
}

func parseLimit(word string) uint64 {
	if n, err := strconv.ParseUint(word, 10, 64); err == nil {
		return n
	}
	return unix.RLIM_INFINITY
}

// signalIf signals pid if check passes, and returns ESRCH if it does not. The
// process is pinned before the check, so the signal reaches no other.
func signalIf(pid int, sig syscall.Signal, check func() bool) error {
	fd, err := unix.PidfdOpen(pid, 0)
	if err == nil {
		defer closeFD(&fd)
	}
	switch {
	case pid <= 0 || gone(err) || !check():
		return unix.ESRCH
	case err != nil:
		return unix.Kill(pid, sig)
	}
	return unix.PidfdSendSignal(fd, sig, nil, 0)
}

func bootID() (string, error) {
	text, err := readFile("/proc/sys/kernel/random/boot_id")
	if gone(err) || errors.Is(err, os.ErrPermission) {
		return "", nil
	}
	return strings.TrimSpace(text), err
}

func userOf(pid int) (int64, bool) {
	text, _ := readProcFile(pid, "status")
	return numberAfter(text, "Uid:")
}

func kilobytes(text, key string) (int64, bool) {
	n, ok := numberAfter(text, key)
	return n << 10, ok
}

func residentMemory(pid int) resident {
	text, _ := readProcFile(pid, "status")
	all, _ := kilobytes(text, "VmRSS:")
	mapped, _ := kilobytes(text, "RssFile:")
	return resident{held: all - mapped, mapped: mapped}
}

// proportionalMemory is resident.held with each page divided among its users.
func proportionalMemory(pid int) int64 {
	text, _ := readProcFile(pid, "smaps_rollup")
	all, ok := kilobytes(text, "Pss:")
	if !ok {
		return residentMemory(pid).held
	}
	mapped, _ := kilobytes(text, "Pss_File:")
	return all - mapped
}

func maxRSS(usage *syscall.Rusage) int64 {
	return int64(usage.Maxrss) << 10 //nolint:unconvert // the field has 32 bits on some architectures
}

// inheritedRSS does not use getrusage, whose figure for the runner starts in
// turn at the size of the server.
func inheritedRSS() int64 {
	text, _ := readFile("/proc/self/status")
	n, _ := kilobytes(text, "VmHWM:")
	return n
}

func physicalMemory() int64 {
	text, _ := readFile("/proc/meminfo")
	n, _ := kilobytes(text, "MemTotal:")
	return n
}

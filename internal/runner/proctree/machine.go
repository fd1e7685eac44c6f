package proctree

import (
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
)

// TotalMemory returns the machine's memory in bytes, or the caller's cgroup
// limit if that is lower.
func TotalMemory() int64 { return limitMemory(physicalMemory(), ownCgroups()) }

// CPUs returns how many CPUs the caller may run on, or its cgroup's quota,
// rounded up, if that is lower.
func CPUs() int { return limitCPUs(runtime.NumCPU(), ownCgroups()) }

func limitMemory(total int64, own map[string]position) int64 {
	for controller, file := range map[string]string{unified: "memory.max", "memory": "memory.limit_in_bytes"} {
		for _, dir := range own[controller].upwards() {
			if limit := readNumbers(dir, file); len(limit) == 1 {
				total = min(total, limit[0])
			}
		}
	}
	return total
}

func limitCPUs(cpus int, own map[string]position) int {
	for controller, files := range map[string][]string{unified: {"cpu.max"}, "cpu": {"cpu.cfs_quota_us", "cpu.cfs_period_us"}} {
		for _, dir := range own[controller].upwards() {
			if n := readNumbers(dir, files...); len(n) == 2 {
				quota, period := n[0], n[1]
				cpus = min(cpus, int((quota+period-1)/period))
			}
		}
	}
	return cpus
}

// readNumbers returns the positive numbers in the files, which leaves out both
// ways of writing "no limit": max and -1.
func readNumbers(dir string, files ...string) []int64 {
	var numbers []int64
	for _, file := range files {
		for _, word := range readWords(filepath.Join(dir, file)) {
			if n, err := strconv.ParseInt(word, 10, 64); err == nil && n > 0 {
				numbers = append(numbers, n)
			}
		}
	}
	return numbers
}

// Describe names a process's owner and its program, without the arguments,
// which may hold secrets. What cannot be learnt is empty, and an owner with no
// name is given by number.
func Describe(pid int) (owner, command string) {
	if p, err := readProc(pid); err == nil {
		command = p.name
	}
	if uid, ok := userOf(pid); ok {
		owner = strconv.FormatInt(uid, 10)
		if u, err := user.LookupId(owner); err == nil {
			owner = u.Username
		}
	}
	return owner, command
}

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	idleTime = 20 * time.Second
	runTime  = 20 * time.Second
	gigabyte = 1 << 30
)

func (b *bench) footprint() {
	f := b.farm("footprint")
	defer f.close()
	pid := f.pid()
	f.batch() // an idle server that has worked, not one that has only started
	before := b.cpuTime(pid)
	time.Sleep(idleTime)
	b.amount("idle server's CPU", 1000*float64(b.cpuTime(pid)-before)/float64(idleTime), "ms/s", 1)
	b.amount("idle server's memory", b.memory(pid, "VmRSS"), "MiB", 40)

	peak := b.memory(pid, "VmHWM")
	count := b.command(f.env, "bash", "-ec", `"$0" run --name loud -- sh -c "yes 'a line of a log' | head -c $1" | wc -c; "$0" logs loud | wc -c`, b.croft, fmt.Sprint(gigabyte))
	if want := fmt.Sprintf("%d\n%[1]d", gigabyte); count != want {
		b.fail(fmt.Errorf("run and logs printed %q bytes, not %q", count, want))
	}
	b.amount("growth of its peak as a task prints 1 GiB", b.memory(pid, "VmHWM")-peak, "MiB", 5)
	f.run("rm", "loud")

	f.run("submit", "--each", million, "--", "/bin/true")
	time.Sleep(runTime)
	f.ls()
	b.amount("its peak, working on 1,000,000 tasks", b.memory(pid, "VmHWM"), "MiB", 150)
}

// memory reads a line of a process's status, in MiB.
func (b *bench) memory(pid int, field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	b.fail(err)
	_, rest, _ := strings.Cut(string(status), field+":")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	b.fail(err)
	return kib / 1024
}

// cpuTime adds up the scheduler's exact figures for a process's threads.
func (b *bench) cpuTime(pid int) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	if len(threads) == 0 {
		b.fail(fmt.Errorf("this kernel has no schedstat for process %d", pid))
	}
	for _, path := range threads {
		text, err := os.ReadFile(path)
		b.fail(err)
		first, _, _ := strings.Cut(string(text), " ")
		nanoseconds, err := strconv.ParseInt(first, 10, 64)
		b.fail(err)
		total += time.Duration(nanoseconds)
	}
	return total
}

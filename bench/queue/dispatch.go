package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/croft/croft/bench/internal/timing"
)

// The peers' batches are those of their own manuals: one xargs, and one tsp call for each task.
const (
	xargsBatch = `seq "$1" | xargs -n1 -P2 /bin/true`
	tspBatch   = `for ((i = 0; i < $1; i++)); do tsp /bin/true; done >ids; for id in $(tail -n 2 ids); do tsp -w "$id"; done`
)

func (b *bench) dispatch() {
	f := b.farm("dispatch")
	defer f.close()
	logs := filepath.Join(b.dir, "tsp")
	b.fail(os.Mkdir(logs, 0o700))
	tsp := []string{"TS_SOCKET=" + filepath.Join(b.dir, "tsp.sock"), "TS_SLOTS=2", "TS_MAXFINISHED=1000000", "TMPDIR=" + logs}
	b.command(tsp, "sh", "-c", "tsp >/dev/null 2>&1")
	defer func() { (&bench{dir: b.dir}).command(tsp, "tsp", "-K") }()

	// Single jobs go first, while task-spooler's list, which slows it, is short.
	tspOne := func() { b.command(tsp, "tsp", "-w", b.command(tsp, "tsp", "/bin/true")) }
	singles := medians(b.rounds*singlesPerRound, f.one, tspOne)
	// A sleeping job takes the runner that the server keeps ready after a job, as a minute's quiet would.
	sleeper := f.run("submit", "--", "sleep", "3600")
	cold := timing.Rounds{Count: b.rounds * singlesPerRound, Pause: settleTime, Prepare: func() {
		f.run("cancel", sleeper)
		time.Sleep(settleTime)
		sleeper = f.run("submit", "--", "sleep", "3600")
		time.Sleep(2 * settleTime)
	}}.Medians(f.one, tspOne)
	f.run("cancel", sleeper)
	script := func(text string) { b.command(tsp, "bash", "-ec", text, "bash", fmt.Sprint(batchSize)) }
	batches := medians(b.rounds, f.batch, func() { script(xargsBatch) }, func() { script("tsp -C; " + tspBatch) })
	if finished := strings.Count(b.command(tsp, "tsp"), " finished "); finished != batchSize {
		b.fail(fmt.Errorf("task-spooler ran %d tasks of %d", finished, batchSize))
	}
	b.ratio("2,000 × /bin/true on two slots", batches[0], "xargs -P2", batches[1], 1.25)
	b.ratio("2,000 × /bin/true on two slots", batches[0], "task-spooler", batches[2], 1)
	b.ratio("one trivial run", singles[0], "task-spooler", singles[1], 6)
	b.ratio("one trivial run, no runner on standby", cold[0], "task-spooler", cold[1], 6)
}

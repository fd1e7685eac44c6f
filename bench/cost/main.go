// Command cost measures `croft cost` on a large JSONL file beside `wc -l`, in
// one run on one machine, and exits 1 if a target is missed. From the project's root:
//
//	go run ./bench/cost
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/croft/croft/bench/internal/timing"
	"github.com/croft/croft/internal/core/unit"
)

const (
	mostRatio  = 5
	mostMemory = 100 * unit.MiB
)

func main() {
	rounds := flag.Int("rounds", 7, "rounds of each command")
	parent := flag.String("dir", "", "`folder` with room for the 1 GiB file (default: the temporary folder)")
	flag.Parse()
	met, err := run(*parent, max(1, *rounds))
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if !met {
		os.Exit(1)
	}
}

func run(parent string, rounds int) (met bool, err error) {
	dir, err := os.MkdirTemp(parent, "croft-bench")
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	croft, err := timing.Build(dir)
	if err != nil {
		return false, err
	}
	data := filepath.Join(dir, "train.jsonl")
	met = true
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	line := func(columns string, ok bool) {
		fmt.Fprintf(table, "%s\t%s\n", columns, map[bool]string{true: "met", false: "MISSED"}[ok])
		met = met && ok
	}
	fmt.Fprintln(table, "1 GiB OF JSONL\tCROFT\tWC -L\tRESULT\tTARGET\t")
	for _, words := range []int{20, 200, 20_000} {
		rows, err := write(data, words)
		if err != nil {
			return false, err
		}
		m, err := measure(croft, data, rows, rounds)
		if err != nil {
			return false, err
		}
		name, ratio := unit.Count(rows, "row"), m.croft.Seconds()/m.wc.Seconds()
		line(fmt.Sprintf("%s, time\t%d ms\t%d ms\t%.2f times\tat most %d", name, m.croft.Milliseconds(), m.wc.Milliseconds(), ratio, mostRatio), ratio <= mostRatio)
		line(fmt.Sprintf("%s, memory\t\t\t%s\tunder %s", name, m.memory, mostMemory), m.memory < mostMemory)
	}
	return met, table.Flush()
}

// write fills a file with instruction rows of about so many words, some of them in no vocabulary.
func write(path string, words int) (rows int, err error) {
	file, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	random := rand.New(rand.NewPCG(1, 2))
	common := strings.Fields("the of and to in is that for it as with model training memory explain between should different example, answer. Übung 数据")
	var pool []string
	for range 1 << 16 {
		if pool = append(pool, common[random.IntN(len(common))]); random.IntN(8) == 0 {
			pool = append(pool, fmt.Sprintf("%x", random.Uint32()))
		}
	}
	text := func(n int) string { return strings.Join(pool[random.IntN(len(pool)-n):][:n], " ") }
	out := bufio.NewWriterSize(file, 1<<20)
	for size := 0; size < int(unit.GiB) && err == nil; rows++ {
		var n int
		n, err = fmt.Fprintf(out, `{"instruction": "%s", "input": "", "output": "%s"}`+"\n", text(1+words/4), text(1+random.IntN(words*3/2)))
		size += n
	}
	return rows, errors.Join(err, out.Flush(), file.Sync(), file.Close())
}

type measurement struct {
	croft, wc time.Duration
	memory    unit.Bytes
}

// measure alternates the two commands on the cached file, and gives their median times and croft's largest memory.
func measure(croft, data string, rows, rounds int) (m measurement, err error) {
	var crofts, wcs []time.Duration
	for range rounds {
		start := time.Now()
		if err := exec.Command("wc", "-l", data).Run(); err != nil {
			return m, fmt.Errorf("wc: %w", err)
		}
		wcs, start = append(wcs, time.Since(start)), time.Now()
		cost := exec.Command(croft, "cost", "--model", "Qwen/Qwen3-8B", "--data", data, "--json")
		cost.Env = []string{"HF_HUB_OFFLINE=1", "HOME=" + filepath.Dir(data), "CROFT_HOME=" + filepath.Dir(data)}
		out, err := cost.Output()
		crofts = append(crofts, time.Since(start))
		var entries []struct{ Rows int }
		if err = errors.Join(err, json.Unmarshal(out, &entries)); err != nil {
			return m, fmt.Errorf("croft cost: %w", err)
		}
		if len(entries) == 0 || entries[0].Rows != rows {
			return m, fmt.Errorf("croft cost did not count the file's %d rows", rows)
		}
		peak := unit.Bytes(cost.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
		if runtime.GOOS == "linux" {
			peak *= unit.KiB
		}
		m.memory = max(m.memory, peak)
	}
	slices.Sort(crofts)
	slices.Sort(wcs)
	m.croft, m.wc = crofts[rounds/2], wcs[rounds/2]
	return m, nil
}

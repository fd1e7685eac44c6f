// Command offers times `croft offers` over 200,000 rows beside reading the same rows with
// encoding/csv, in one run, and exits 1 if a target is missed. Run it from the project's root:
//
//	go run ./bench/offers
package main

import (
	"bytes"
	"encoding/csv"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"text/tabwriter"
	"time"

	"github.com/croft/croft/bench/internal/timing"
)

// mostRatio is the target: croft's time over encoding/csv's.
const mostRatio = 2

func main() {
	rounds := flag.Int("rounds", 15, "timed rounds of each command")
	read := flag.String("read", "", "only read this `file` with encoding/csv, which is what croft is timed beside")
	flag.Parse()
	var err error
	met := true
	if *read != "" {
		err = readCSV(*read)
	} else {
		met, err = run(max(*rounds, 1))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if !met {
		os.Exit(1)
	}
}

// readCSV reads a record at a time and keeps none, which is quicker than ReadAll.
func readCSV(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	for records := csv.NewReader(file); err == nil; {
		_, err = records.Read()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// contender is a process to time, from its start to its exit.
type contender struct {
	name string
	home string
	args []string
	// untargeted marks a case whose time goes to writing its answer, not to searching.
	untargeted bool
}

func (c contender) run() error {
	var problems bytes.Buffer
	cmd := exec.Command(c.args[0], c.args[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CROFT_HOME="+c.home), &problems
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%q: %w: %s", c.args, err, problems.String())
	}
	return nil
}

func run(rounds int) (met bool, err error) {
	dir, err := os.MkdirTemp("", "croft-bench")
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	croft, err := timing.Build(dir)
	if err != nil {
		return false, err
	}
	list, full, empty := filepath.Join(dir, "list.csv"), filepath.Join(dir, "full"), filepath.Join(dir, "empty")
	self, err := os.Executable()
	if err = errors.Join(err, writeList(list)); err != nil {
		return false, err
	}
	if err := (contender{home: full, args: []string{croft, "offers", "add", list}}).run(); err != nil {
		return false, err
	}
	contenders := []contender{
		{name: "encoding/csv", args: []string{self, "-read", list}},
		{name: "added list, no filter", home: full, args: []string{croft, "offers"}},
		{name: "added list, --gpu H100:8 --json", home: full, args: []string{croft, "offers", "--gpu", "H100:8", "--json"}},
		{name: "added list, nothing fits", home: full, args: []string{croft, "offers", "--gpu", "H100:64", "--region", "eu"}},
		{name: "--prices FILE, no filter", home: empty, args: []string{croft, "offers", "--prices", list}},
		{name: "added list, every row as JSON", home: full, args: []string{croft, "offers", "--json"}, untargeted: true},
	}
	times, err := medians(rounds, contenders)
	if err != nil {
		return false, err
	}
	return report(contenders, times)
}

// medians runs nothing more after a failure.
func medians(rounds int, contenders []contender) (times []time.Duration, err error) {
	runs := make([]func(), len(contenders))
	for i, c := range contenders {
		runs[i] = func() {
			if err == nil {
				err = c.run()
			}
		}
	}
	times = timing.Rounds{Count: rounds}.Medians(runs...)
	return times, err
}

func report(contenders []contender, times []time.Duration) (met bool, err error) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "MEASURE\tCROFT\tBESIDE\tRESULT\tTARGET\t")
	ms := func(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
	met = true
	for i := 1; i < len(contenders); i++ {
		ratio := float64(times[i]) / float64(times[0])
		target, verdict := fmt.Sprintf("≤ %d×", mostRatio), "met"
		if contenders[i].untargeted {
			target, verdict = "none", ""
		} else if ratio > mostRatio {
			verdict, met = "MISSED", false
		}
		fmt.Fprintf(table, "%s\t%s\t%s %s\t%.2f×\t%s\t%s\n", contenders[i].name, ms(times[i]), contenders[0].name, ms(times[0]), ratio, target, verdict)
	}
	return met, table.Flush()
}

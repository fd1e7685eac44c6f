// Command dashboard times the list of jobs in Chromium, with 100,000 jobs stored beside 100, in one run.
// It exits 1 if a target is missed. Run it on a quiet machine from the project's root:
//
//	go run ./bench/dashboard
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"text/tabwriter"

	"github.com/croft/croft/bench/internal/history"
	"github.com/croft/croft/bench/internal/timing"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/test/browser"
)

const (
	few, many = 100, 100_000
	// mostExtra is how many milliseconds the many may add to a step.
	mostExtra = 100
)

// timer acts, and gives the milliseconds from a start until the frame after a condition holds.
const timer = `(async (start, act, holds) => {
	const rows = () => [...document.querySelectorAll(".row b")].map(b => b.textContent);
	const first = rows()[0];
	act();
	while (!holds(rows(), first)) await new Promise(done => setTimeout(done));
	await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
	return performance.now() - start;
})`

func searchFor(text string) string {
	return `performance.now(), () => { document.forms[0].elements.name.value = "` + text + `"; document.forms[0].requestSubmit() }`
}

// steps follow each other from a fresh load. Each is the arguments of timer.
var steps = []struct{ name, arguments string }{
	{"load the page and draw 50 jobs", `0, () => {}, rows => rows.length == 50`},
	{"turn to the next page", `performance.now(), () => document.getElementById("older").click(), (rows, first) => rows.length == 50 && rows[0] != first`},
	{"search for a name that no job has", searchFor("absent") + `, rows => rows.length == 0`},
	{"search for a name that all have", searchFor("train") + `, rows => rows.length == 50`},
}

func main() {
	rounds := flag.Int("rounds", 15, "times that each step is taken")
	flag.Parse()
	missed, err := run(max(1, *rounds))
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	} else if missed {
		os.Exit(1)
	}
}

// farm is a server, and the times that each step took against it.
type farm struct {
	croft, home, address string
	samples              [][]float64
}

func (f *farm) command(args ...string) ([]byte, error) {
	cmd := exec.Command(f.croft, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CROFT_HOME="+f.home, "CROFT_SERVER=", "AWS_EC2_METADATA_DISABLED=true"), os.Stderr
	return cmd.Output()
}

func (f *farm) logIn(b *browser.Browser) error {
	var link struct{ URL, Address string }
	out, err := f.command("ui", "--json")
	if err != nil {
		return err
	} else if err := json.Unmarshal(out, &link); err != nil {
		return err
	} else if err := b.Visit(link.URL); err != nil {
		return err
	}
	f.address = link.Address
	return b.Until(`document.querySelector(".figures")`)
}

func (f *farm) round(b *browser.Browser) error {
	if err := b.Visit(f.address + "/#/jobs"); err != nil {
		return err
	}
	for i, step := range steps {
		ms, err := browser.Eval[float64](b, timer+"("+step.arguments+")")
		if err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
		f.samples[i] = append(f.samples[i], ms)
	}
	return nil
}

// median leaves out the first round.
func (f *farm) median(step int) float64 {
	times := slices.Sorted(slices.Values(f.samples[step][1:]))
	return times[len(times)/2]
}

func run(rounds int) (missed bool, err error) {
	dir, err := os.MkdirTemp("", "croft-bench")
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	croft, err := timing.Build(dir)
	if err != nil {
		return false, err
	}
	b, err := browser.Start()
	if err != nil {
		return false, err
	}
	defer b.Close()
	var farms []*farm
	for _, jobs := range []job.ID{many, few} {
		f := &farm{croft: croft, home: filepath.Join(dir, jobs.String()), samples: make([][]float64, len(steps))}
		if err := history.Fill(f.home, jobs); err != nil {
			return false, err
		}
		defer f.command("shutdown") //nolint:errcheck // it says why, and stops anyway once its home is gone
		if err := f.logIn(b); err != nil {
			return false, err
		}
		farms = append(farms, f)
	}
	for range rounds + 1 {
		if err := errors.Join(farms[0].round(b), farms[1].round(b)); err != nil {
			return false, err
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "MEASURE\t100,000 JOBS\t100 JOBS\tRESULT\tTARGET\t")
	for i, step := range steps {
		large, small, verdict := farms[0].median(i), farms[1].median(i), "met"
		if large-small > mostExtra {
			verdict, missed = "MISSED", true
		}
		fmt.Fprintf(table, "%s\t%.0f ms\t%.0f ms\t%+.0f ms\t≤ +%d ms\t%s\n", step.name, large, small, large-small, mostExtra, verdict)
	}
	return missed, table.Flush()
}

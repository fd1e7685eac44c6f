// Command placement measures the placement engine on Alibaba's openb trace beside
// the results published for FGD, and exits 1 if a target is missed. Run it from the
// project's root, with the trace in the openb folder of $CROFT_TEST_DATA:
//
//	go run ./bench/placement
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/croft/croft/internal/published"
)

// bench is one run.
type bench struct {
	data   string
	seeds  []int64
	table  *tabwriter.Writer
	missed bool
}

var parts = []struct {
	name      string
	needsData bool
	run       func(*bench) error
}{{"lists", true, (*bench).lists}, {"idle", true, (*bench).idle}, {"speed", true, (*bench).speed}, {"mig", false, (*bench).mig}}

func main() {
	b := &bench{
		data:  filepath.Join(published.Root(), "openb"),
		table: tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0),
	}
	first := flag.Int64("seed", 42, "the first of ten seeds; the published figures are for 42")
	only := flag.String("only", "", "run only these `parts`: lists, idle, speed, mig")
	flag.Parse()
	for i := range int64(10) {
		b.seeds = append(b.seeds, *first+i)
	}
	if err := b.run(*only); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if b.missed {
		os.Exit(1)
	}
}

func (b *bench) run(only string) error {
	_, absent := os.Stat(filepath.Join(b.data, nodeFile))
	var skipped []string
	var err error
	ran := false
	fmt.Fprintln(b.table, "MEASURE\tCROFT\tBESIDE\tTARGET\t")
	for _, part := range parts {
		switch {
		case err != nil || only != "" && !slices.Contains(strings.Split(only, ","), part.name):
		case part.needsData && absent != nil:
			skipped = append(skipped, part.name)
		default:
			fmt.Fprintln(os.Stderr, "measuring", part.name)
			ran, err = true, part.run(b)
		}
	}
	if len(skipped) > 0 {
		err = errors.Join(err, fmt.Errorf("did not measure %s, since the openb trace is absent (%w); set CROFT_TEST_DATA to the folder that holds openb/",
			strings.Join(skipped, ", "), absent))
	} else if !ran {
		return fmt.Errorf("there is no part %q", only)
	}
	return errors.Join(err, b.table.Flush())
}

// judge reports a figure that has a target.
func (b *bench) judge(measure, got, beside, target string, met bool) {
	verdict := "met"
	if !met {
		verdict, b.missed = "MISSED", true
	}
	fmt.Fprintf(b.table, "%s\t%s\t%s\t%s\t%s\n", measure, got, beside, target, verdict)
}

// note reports one that has none.
func (b *bench) note(measure, got, beside string) {
	fmt.Fprintf(b.table, "%s\t%s\t%s\t\t\n", measure, got, beside)
}

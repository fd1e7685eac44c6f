// Command queue measures croft's queue beside xargs and task-spooler, in one
// run on one machine, and exits 1 if a target is missed. Run it on a quiet
// Linux machine from the project's root:
//
//	go run ./bench/queue
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/croft/croft/bench/internal/timing"
)

// bench is one run. After a failure its methods do nothing, so that measurements read as plain steps.
type bench struct {
	dir    string
	croft  string
	rounds int
	table  *tabwriter.Writer
	missed bool
	err    error
}

var parts = []struct {
	name string
	run  func(*bench)
}{{"dispatch", (*bench).dispatch}, {"scale", (*bench).scale}, {"footprint", (*bench).footprint}}

func main() {
	b := &bench{table: tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	flag.IntVar(&b.rounds, "rounds", 7, "rounds of each batch; single commands get 15 times as many")
	parent := flag.String("dir", "", "`folder` on the disk to measure (default: the temporary folder)")
	only := flag.String("only", "", "run only these `parts`: dispatch, scale, footprint")
	flag.Parse()
	if err := b.run(*parent, *only); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if b.missed {
		os.Exit(1)
	}
}

func (b *bench) run(parent, only string) (err error) {
	if b.dir, err = os.MkdirTemp(parent, "croft-bench"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.dir)) }()
	if b.croft, err = timing.Build(b.dir); err != nil {
		return err
	}
	fmt.Fprintln(b.table, "MEASURE\tCROFT\tBESIDE\tRESULT\tTARGET\t")
	for _, part := range parts {
		if b.err == nil && (only == "" || slices.Contains(strings.Split(only, ","), part.name)) {
			fmt.Fprintln(os.Stderr, "measuring", part.name)
			part.run(b)
		}
	}
	return errors.Join(b.err, b.table.Flush())
}

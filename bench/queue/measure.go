package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/croft/croft/bench/internal/timing"
)

const (
	// singlesPerRound is how many more samples a command of a few milliseconds gets than a batch.
	singlesPerRound = 15
	// settleTime keeps what one contender's server does afterwards from slowing the next.
	settleTime = 15 * time.Millisecond
)

func (b *bench) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

// command runs a program to its end and returns what it printed.
func (b *bench) command(env []string, args ...string) string {
	if b.err != nil {
		return ""
	}
	var out, problems bytes.Buffer
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = b.dir, append(os.Environ(), env...), &out, &problems
	if err := cmd.Run(); err != nil {
		b.fail(fmt.Errorf("%q: %w: %s", args, err, problems.String()))
	}
	return strings.TrimSpace(out.String())
}

func medians(rounds int, contenders ...func()) []time.Duration {
	return timing.Rounds{Count: rounds, Pause: settleTime}.Medians(contenders...)
}

func (b *bench) row(name, ours, beside, result, target string, met bool) {
	if b.err != nil {
		return
	}
	verdict := "met"
	if !met {
		verdict, b.missed = "MISSED", true
	}
	fmt.Fprintf(b.table, "%s\t%s\t%s\t%s\t%s\t%s\n", name, ours, beside, result, target, verdict)
}

func (b *bench) ratio(name string, ours time.Duration, peerName string, peer time.Duration, most float64) {
	ms := func(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
	ratio := float64(ours) / float64(peer)
	b.row(name, ms(ours), peerName+" "+ms(peer), fmt.Sprintf("%.2f×", ratio), fmt.Sprintf("≤ %g×", most), ratio <= most)
}

func (b *bench) amount(name string, value float64, unit string, most float64) {
	b.row(name, fmt.Sprintf("%.1f %s", value, unit), "", "", fmt.Sprintf("< %g %s", most, unit), value < most)
}

// Command clients has 50 clients submit and poll over the network for a minute,
// beside one client on the same server while it is idle. It exits 1 if a job
// is lost or runs twice, or if any call fails. Run it from the project's root:
//
//	go run ./bench/clients
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
	"time"
)

const (
	idleRounds = 300
	// idlePause lets each job end before the next is submitted.
	idlePause = 30 * time.Millisecond
)

var errMissed = errors.New("the target was missed")

func main() {
	clients := flag.Int("clients", 50, "clients at once")
	length := flag.Duration("for", time.Minute, "how long they go on")
	rate := flag.String("rate-limit", "", "the server's --rate-limit, which all the clients share as one account; 0 is none")
	flag.Parse()
	if err := run(*clients, *length, *rate); errors.Is(err, errMissed) {
		os.Exit(1)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
}

func run(clients int, length time.Duration, rate string) (err error) {
	s, err := startServer(rate)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.stop()) }()
	rounds := 0
	idle, err := load(s, "idle", 1, func() bool {
		time.Sleep(idlePause)
		rounds++
		return rounds <= idleRounds
	})
	if err != nil {
		return err
	}
	end := time.Now().Add(length)
	busy, err := load(s, "busy", clients, func() bool { return time.Now().Before(end) })
	if err != nil {
		return err
	}
	printTimes(idle, busy, clients)
	fmt.Fprintln(os.Stderr, "waiting for the queue to empty")
	accepted := slices.Concat(idle.accepted, busy.accepted)
	lost, repeated, err := s.audit(accepted)
	if err != nil {
		return err
	}
	failures := slices.Concat(idle.failures, busy.failures)
	fmt.Printf("\n%d jobs accepted, %d lost, %d run twice; %d calls failed, %d told to slow down\n",
		len(accepted), lost, repeated, len(failures), idle.throttled+busy.throttled)
	if len(failures) > 0 {
		fmt.Println("the first failure:", failures[0])
	}
	if lost+repeated+len(failures) > 0 || len(busy.accepted) == 0 {
		return errMissed
	}
	return nil
}

func printTimes(idle, busy *tally, clients int) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "CALL\tIDLE P50\tIDLE P99\tIDLE RATE\t%d CLIENTS P50\tP99\tRATE\tP99 RATIO\n", clients)
	ms := func(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
	for c := range calls {
		alone, crowded := idle.times[c], busy.times[c]
		fmt.Fprintf(table, "%s\t%s\t%s\t%.0f/s\t%s\t%s\t%.0f/s\t%.1f\n", callNames[c],
			ms(alone.quantile(0.5)), ms(alone.quantile(0.99)), float64(len(alone))/idle.waited().Seconds(),
			ms(crowded.quantile(0.5)), ms(crowded.quantile(0.99)), float64(len(crowded))/busy.took.Seconds(),
			float64(crowded.quantile(0.99))/float64(alone.quantile(0.99)))
	}
	_ = table.Flush() // to a terminal
}

package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/simulate"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/clusterfile"
)

// maxSeeds keeps a slip in a range from starting a run that never ends.
const maxSeeds = 1000

// comparison is the JSON of `croft simulate`.
type comparison struct {
	Nodes    int            `json:"nodes"`
	GPUs     int            `json:"gpus"`
	Seeds    []int64        `json:"seeds"`
	Policies []policyResult `json:"policies"`
}

// policyResult is the mean over the seeds.
type policyResult struct {
	Policy place.Policy `json:"policy"`
	At100  float64      `json:"allocated_at_100_percent"`
	At130  float64      `json:"allocated_at_130_percent"`
	simulate.Result
}

type simulateFlags struct {
	nodes, trace, policies, seeds, plot string
	moves                               int
	batch, learn                        bool
}

func (a *app) simulate() *cobra.Command {
	var f simulateFlags
	cmd := a.reports(&cobra.Command{
		Use:   "simulate --nodes FILE --trace FILE",
		Short: "Compare placement policies on a trace",
		Long: `Compare placement policies, without the server. For each seed, workloads are drawn from the trace
until they ask for 130% of the GPUs. They arrive one by one, none leaves, and one that fits nowhere
is rejected. The figures are means over the seeds. Both files are YAML, JSON or CSV, as for croft place.

--moves and --batch apply to every policy but the baselines fgd, best-fit and random, which stay
as they were published unless only baselines are named.`,
		Example: `  croft simulate --nodes nodes.csv --trace pods.csv --plot allocation.svg
  croft simulate --nodes nodes.csv --trace pods.csv --policy least-waste,fgd --seeds 1..3 --moves 200`,
		Args: needs(0, 0),
		RunE: func(*cobra.Command, []string) error { return a.compare(f) },
	})
	flags := cmd.Flags()
	flags.StringVar(&f.nodes, "nodes", "", "the `FILE` that lists the nodes")
	flags.StringVar(&f.trace, "trace", "", "the `FILE` that lists the workloads")
	flags.StringVar(&f.policies, "policy", "least-waste,fgd,best-fit", "the `POLICIES` to compare: all, or some of "+strings.Join(place.PolicyNames(), ", "))
	flags.StringVar(&f.seeds, "seeds", "42..51", "the `SEEDS`, as a range or a list")
	flags.IntVar(&f.moves, "moves", 0, "move placed workloads up to `N` times in all, to make room")
	flags.BoolVar(&f.batch, "batch", false, "plan before anything starts, so that moves are free")
	flags.BoolVar(&f.learn, "learn", false, "have policies learn the mix of workloads as they arrive, as on a live farm")
	flags.StringVar(&f.plot, "plot", "", "draw allocated against arrived demand in `FILE.svg`")
	return cmd
}

func (f *simulateFlags) check() error {
	switch {
	case f.nodes == "":
		return refuse.Errorf("--nodes is missing; name a file that lists the nodes")
	case f.trace == "":
		return refuse.Errorf("--trace is missing; name a file that lists the workloads, which may be that of --nodes")
	case f.moves < 0:
		return refuse.Errorf("--moves cannot be negative")
	case f.moves > 0 && f.batch:
		return refuse.Errorf("--batch makes as many moves as help, so --moves %d cannot limit it; keep one", f.moves)
	case f.plot != "" && !strings.EqualFold(filepath.Ext(f.plot), ".svg"):
		return refuse.Errorf("--plot writes SVG, so %q should end in .svg", f.plot)
	}
	if _, err := os.Stat(filepath.Dir(f.plot)); err != nil {
		return refuse.Errorf("--plot %s: %w", f.plot, err)
	}
	return nil
}

// options returns a run's for each policy named.
func (f *simulateFlags) options() ([]simulate.Options, error) {
	names := strings.Split(strings.ToLower(f.policies), ",")
	if slices.Equal(names, []string{"all"}) {
		names = place.PolicyNames()
	}
	var policies []place.Policy
	for _, name := range names {
		policy, err := place.ParsePolicy(strings.TrimSpace(name))
		if err != nil {
			return nil, err
		}
		if !slices.Contains(policies, policy) {
			policies = append(policies, policy)
		}
	}
	own := func(p place.Policy) bool { return p != place.FGD && p != place.BestFit && p != place.Random }
	options := make([]simulate.Options, len(policies))
	for i, policy := range policies {
		options[i] = simulate.Options{Policy: policy, Learn: f.learn}
		if own(policy) || !slices.ContainsFunc(policies, own) {
			if options[i].Moves = f.moves; f.batch {
				options[i].Moves = place.Unlimited
			}
		}
	}
	return options, nil
}

func parseSeeds(list string) ([]int64, error) {
	var seeds []int64
	for part := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(part, "..")
		if !isRange {
			to = from
		}
		first, badFirst := strconv.ParseUint(strings.TrimSpace(from), 10, 31)
		last, badLast := strconv.ParseUint(strings.TrimSpace(to), 10, 31)
		switch {
		case badFirst != nil || badLast != nil:
			return nil, refuse.Errorf("--seeds: %.40q is not a seed or a range of them; try 42, 42..51 or 1,2,3", part)
		case first > last:
			return nil, refuse.Errorf("--seeds: %s runs backwards; try %d..%d", part, last, first)
		case len(seeds)+int(last-first) >= maxSeeds:
			return nil, refuse.Errorf("--seeds: that is more than %d seeds", maxSeeds)
		}
		for seed := first; seed <= last; seed++ {
			seeds = append(seeds, int64(seed))
		}
	}
	return seeds, nil
}

func (a *app) compare(f simulateFlags) error {
	if err := f.check(); err != nil {
		return err
	}
	options, err := f.options()
	if err != nil {
		return err
	}
	seeds, err := parseSeeds(f.seeds)
	if err != nil {
		return err
	}
	nodes, workloads, err := a.readCluster(f.nodes, f.trace)
	if err != nil {
		return err
	}
	scenario, err := simulate.NewScenario(nodes, clusterfile.Requests(workloads))
	if err != nil {
		return fmt.Errorf("simulating %s on %s: %w", f.trace, f.nodes, err)
	}
	c := comparison{Nodes: len(nodes), GPUs: scenario.GPUs(), Seeds: seeds}
	for i, runs := range a.runSimulations(scenario, options, seeds) {
		mean := simulate.Mean(runs)
		c.Policies = append(c.Policies, policyResult{options[i].Policy, mean.Allocated[100], mean.Allocated[simulate.Overload], mean})
	}
	if !a.asJSON {
		a.printComparison(c)
	} else if err := printJSON(a, c); err != nil {
		return err
	}
	if f.plot == "" {
		return nil
	}
	if err := os.WriteFile(f.plot, plotComparison(c), 0o666); err != nil {
		return fmt.Errorf("writing the plot: %w", err)
	}
	return nil
}

// runSimulations returns the results by policy and then seed, using every CPU.
func (a *app) runSimulations(scenario *simulate.Scenario, options []simulate.Options, seeds []int64) [][]simulate.Result {
	total := len(options) * len(seeds)
	results := make([]simulate.Result, total)
	runs, done := make(chan int, total), make(chan struct{})
	for i := range total {
		runs <- i
	}
	close(runs)
	var workers sync.WaitGroup
	for range min(total, runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for i := range runs {
				results[i] = scenario.Run(seeds[i%len(seeds)], options[i/len(seeds)])
				done <- struct{}{}
			}
		})
	}
	const clearLine = "\r\x1b[K"
	for i := range total {
		if a.notices.terminal {
			line := fmt.Sprintf("%s %d/%d %s", bar(float64(i)/float64(total), 24), i, total, options[i/len(seeds)].Policy)
			fmt.Fprint(os.Stderr, clearLine+shorten(line, a.notices.width()-1))
		}
		<-done
	}
	if a.notices.terminal {
		fmt.Fprint(os.Stderr, clearLine)
	}
	workers.Wait()
	return slices.Collect(slices.Chunk(results, len(seeds)))
}

func (c comparison) caption() string {
	return fmt.Sprintf("%s on %s, mean of %s", unit.Count(c.GPUs, "GPU"), unit.Count(c.Nodes, "node"), unit.Count(len(c.Seeds), "seed"))
}

func (a *app) printComparison(c comparison) {
	t := table{header: []string{"POLICY", "AT 100%", "AT 130%", "IDLE GPUS", "FIRST REJECTION", "REJECTED", "MOVES"}}
	fewest := slices.MinFunc(c.Policies, func(p, q policyResult) int { return cmp.Compare(p.Idle, q.Idle) }).Idle
	for _, p := range c.Policies {
		idle, first, moves := text(fmt.Sprintf("%.1f", p.Idle)), "none", ""
		if p.Idle == fewest && len(c.Policies) > 1 {
			idle.colour = green
		}
		if p.Rejected > 0 {
			first = fmt.Sprintf("at %.1f%%", p.FirstRejection)
		}
		if p.Moves > 0 {
			moves = fmt.Sprintf("%.1f", p.Moves)
		}
		t.add(text(string(p.Policy)), text(fmt.Sprintf("%.2f%%", p.At100)), text(fmt.Sprintf("%.2f%%", p.At130)), idle,
			text(first), text(fmt.Sprintf("%.1f", p.Rejected)), text(moves))
	}
	a.printf("GPUs allocated when 100%% and 130%% had been asked for (%s)\n\n", c.caption())
	a.printTable(&t)
}

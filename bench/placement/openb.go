package main

import (
	"encoding/csv"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/simulate"
	"github.com/croft/croft/internal/format/clusterfile"
)

const (
	nodeFile      = "openb_node_list_gpu_node.csv"
	publishedFile = "expected_analysis_allo_discrete.csv"
	listPrefix    = "openb_pod_list_"
)

// allocation is the percentage of GPUs allocated when 100% and 130% have arrived.
type allocation struct{ full, over float64 }

func allocationOf(r simulate.Result) allocation {
	return allocation{r.Allocated[100], r.Allocated[simulate.Overload]}
}

func (a allocation) String() string { return fmt.Sprintf("%.2f / %.2f", a.full, a.over) }

// scenario reads a list of pods, for a cluster that has each node of the trace so many times.
func (b *bench) scenario(list string, times int) (*simulate.Scenario, error) {
	nodes, _, err := clusterfile.Nodes(filepath.Join(b.data, nodeFile))
	if err != nil {
		return nil, err
	}
	pods, err := clusterfile.Workloads(filepath.Join(b.data, listPrefix+list+".csv"), nodes)
	if err != nil {
		return nil, err
	}
	for i, n := range slices.Repeat(nodes, times-1) {
		twin := n.Clone()
		twin.Name = fmt.Sprint("twin-", i)
		nodes = append(nodes, twin)
	}
	return simulate.NewScenario(nodes, clusterfile.Requests(pods))
}

// mean runs every seed, on as many CPUs as GOMAXPROCS allows.
func (b *bench) mean(s *simulate.Scenario, o simulate.Options) simulate.Result {
	results := make([]simulate.Result, len(b.seeds))
	slots := make(chan struct{}, runtime.GOMAXPROCS(0))
	var running sync.WaitGroup
	for i, seed := range b.seeds {
		slots <- struct{}{}
		running.Go(func() {
			results[i] = s.Run(seed, o)
			<-slots
		})
	}
	running.Wait()
	return simulate.Mean(results)
}

// published reads the authors' results, and returns the means over their seeds by list and then policy.
func (b *bench) published() (map[string]map[string]allocation, error) {
	path := filepath.Join(b.data, publishedFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(rows) < 2 || !slices.Contains(rows[0], "100") || !slices.Contains(rows[0], "130") {
		return nil, fmt.Errorf("%s has no results at 100%% and 130%%", path)
	}
	means, seeds := map[string]map[string]allocation{}, map[[2]string]float64{}
	for i, row := range rows[1:] {
		list := strings.TrimPrefix(row[0], listPrefix)
		_, policy, _ := strings.Cut(row[1], "-")
		var figures [2]float64
		for j, column := range []string{"100", "130"} {
			if figures[j], err = strconv.ParseFloat(row[slices.Index(rows[0], column)], 64); err != nil {
				return nil, fmt.Errorf("%s:%d: %w", path, i+2, err)
			}
		}
		if means[list] == nil {
			means[list] = map[string]allocation{}
		}
		seeds[[2]string{list, policy}]++
		mean, n := means[list][policy], seeds[[2]string{list, policy}]
		means[list][policy] = allocation{mean.full + (figures[0]-mean.full)/n, mean.over + (figures[1]-mean.over)/n}
	}
	return means, nil
}

// lists holds the baselines and least-waste against the published table.
func (b *bench) lists() error {
	published, err := b.published()
	if err != nil {
		return err
	}
	for _, list := range slices.Sorted(maps.Keys(published)) {
		s, err := b.scenario(list, 1)
		if err != nil {
			return err
		}
		baseline := func(policy place.Policy, theirs allocation) simulate.Result {
			r := b.mean(s, simulate.Options{Policy: policy})
			ours := allocationOf(r)
			b.judge(fmt.Sprintf("%s: %s, %% allocated", list, policy), ours.String(), "published "+theirs.String(), "within 0.2",
				math.Abs(ours.full-theirs.full) <= 0.2 && math.Abs(ours.over-theirs.over) <= 0.2)
			return r
		}
		theirs := published[list]["FGD"]
		baseline(place.BestFit, published[list]["BestFit"])
		fgd := baseline(place.FGD, theirs)
		r := b.mean(s, simulate.Options{Policy: place.LeastWaste})
		ours := allocationOf(r)
		b.judge(list+": least-waste, % allocated", ours.String(), "published FGD "+theirs.String(), "higher", ours.full > theirs.full && ours.over > theirs.over)
		b.judge(list+": least-waste, first rejection", fmt.Sprintf("%.1f%%", r.FirstRejection), fmt.Sprintf("fgd %.1f%%", fgd.FirstRejection),
			"no earlier", r.FirstRejection >= fgd.FirstRejection)
		learned := b.mean(s, simulate.Options{Policy: place.LeastWaste, Learn: true})
		b.note(list+": learned mix, % allocated", allocationOf(learned).String(), fmt.Sprintf("first rejection %.1f%%", learned.FirstRejection))
	}
	return nil
}

// idle measures the GPUs left idle on the default list.
func (b *bench) idle() error {
	s, err := b.scenario("default", 1)
	if err != nil {
		return err
	}
	beside := fmt.Sprintf("fgd %.1f", b.mean(s, simulate.Options{Policy: place.FGD}).Idle)
	for _, way := range []struct {
		name  string
		moves int
		most  float64
	}{{"online", 0, 255}, {"200 moves", 200, 240}, {"batch", place.Unlimited, 235}} {
		idle := b.mean(s, simulate.Options{Moves: way.moves}).Idle
		b.judge("idle GPUs, "+way.name, fmt.Sprintf("%.1f", idle), beside, fmt.Sprintf("at most %.0f", way.most), idle <= way.most)
	}
	b.note("idle GPUs, online with a learned mix", fmt.Sprintf("%.1f", b.mean(s, simulate.Options{Learn: true}).Idle), beside)
	return nil
}

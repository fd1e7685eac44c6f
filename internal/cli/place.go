package cli

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/clusterfile"
)

// placeAnswer is the JSON of `croft place`, which `croft rebalance` reads back.
type placeAnswer struct {
	Policy   place.Policy       `json:"policy"`
	Placed   []placedWorkload   `json:"placed"`
	Unplaced []unplacedWorkload `json:"unplaced"`
}

type placedWorkload struct {
	Workload    string  `json:"workload"`
	Node        string  `json:"node"`
	GPUs        []int   `json:"gpus"`
	Profile     string  `json:"profile,omitempty"`
	Start       *int    `json:"start,omitempty"`
	Performance float64 `json:"estimated_performance"`
}

type unplacedWorkload struct {
	Workload string `json:"workload"`
	Reason   string `json:"reason"`
}

func (a *app) place() *cobra.Command {
	var nodesFile, workloadsFile, policy string
	var options place.Options
	cmd := a.reports(&cobra.Command{
		Use:   "place --nodes FILE --workloads FILE",
		Short: "Show where workloads would go on a set of nodes",
		Long: `Place workloads on nodes in the file's order, without the server and without running anything.
Both files are YAML, JSON or CSV, and one YAML or JSON file may hold both lists:

  nodes:     [{name: n1, cpus: 64, memory: 512GB, cards: "A100-40GB:4", sharing: mig}]
  workloads: [{name: w1, gpu_mem: 8GB, gpu: nvidia}]

A workload that does not fit is listed with the reason, and the exit status is still 0.`,
		Example: `  croft place --nodes cluster.yaml --workloads jobs.yaml
  croft place --nodes nodes.csv --workloads pods.csv --policy spread --json > placements.json`,
		Args: needs(0, 0),
		RunE: func(*cobra.Command, []string) (err error) {
			if options.Policy, err = place.ParsePolicy(strings.ToLower(policy)); err != nil {
				return err
			}
			nodes, workloads, err := a.readCluster(nodesFile, workloadsFile)
			if err != nil {
				return err
			}
			outcome := place.Plan(nodes, clusterfile.Requests(workloads), options)
			if a.asJSON {
				return printJSON(a, answerOf(options.Policy, outcome))
			}
			a.printOutcome(nodes, outcome, options.Policy)
			return nil
		},
	})
	flags := cmd.Flags()
	flags.StringVar(&nodesFile, "nodes", "", "the `FILE` that lists the nodes")
	flags.StringVar(&workloadsFile, "workloads", "", "the `FILE` that lists the workloads")
	flags.StringVar(&policy, "policy", string(place.LeastWaste), "the `POLICY` that chooses: "+strings.Join(place.PolicyNames(), ", "))
	flags.BoolVar(&options.Batch, "batch", false, "place earlier workloads anew where that makes room for a later one")
	flags.Uint64Var(&options.Seed, "seed", 0, "the seed `N` of the random policy")
	return cmd
}

func (a *app) readCluster(nodesFile, workloadsFile string) ([]*place.Node, []clusterfile.Workload, error) {
	switch {
	case nodesFile == "":
		return nil, nil, refuse.Errorf("--nodes is missing; name a file that lists the nodes")
	case workloadsFile == "":
		return nil, nil, refuse.Errorf("--workloads is missing; name a file that lists the workloads, which may be that of --nodes")
	}
	nodes, warnings, err := clusterfile.Nodes(nodesFile)
	if err != nil {
		return nil, nil, err
	}
	a.warn(warnings)
	workloads, err := clusterfile.Workloads(workloadsFile, nodes)
	return nodes, workloads, err
}

func answerOf(policy place.Policy, outcome place.Outcome) placeAnswer {
	answer := placeAnswer{policy, []placedWorkload{}, []unplacedWorkload{}}
	for _, w := range outcome.Placed {
		p := w.Placement
		placed := placedWorkload{Workload: w.Name, Node: p.Node, GPUs: heldIndexes(p), Performance: math.Round(p.Performance*1e4) / 1e4}
		placed.Profile, placed.Start = heldSlice(p)
		answer.Placed = append(answer.Placed, placed)
	}
	for _, w := range outcome.Unplaced {
		answer.Unplaced = append(answer.Unplaced, unplacedWorkload{w.Name, w.Reason})
	}
	return answer
}

func heldIndexes(p place.Placement) []int {
	indexes := make([]int, len(p.Cards))
	for i, hold := range p.Cards {
		indexes[i] = hold.Index
	}
	slices.Sort(indexes)
	return indexes
}

// heldSlice gives no start for what is not a slice.
func heldSlice(p place.Placement) (profile string, start *int) {
	if len(p.Cards) == 0 || p.Cards[0].Slice == nil {
		return "", nil
	}
	return p.Cards[0].Slice.Profile, &p.Cards[0].Slice.Start
}

func heldCardsText(p place.Placement) string {
	var numbers []string
	for _, index := range heldIndexes(p) {
		numbers = append(numbers, strconv.Itoa(index))
	}
	return strings.Join(numbers, ",")
}

// heldPieceText says how much of its cards a placement has.
func heldPieceText(p place.Placement) string {
	if len(p.Cards) == 0 {
		return "no GPU"
	}
	switch hold := p.Cards[0]; {
	case hold.Slice != nil:
		return fmt.Sprintf("%s at %d (%s)", hold.Slice.Profile, hold.Slice.Start, hold.Share)
	case hold.Share == 0:
		return unit.Count(len(p.Cards), "whole card")
	default:
		return cardAmountText(hold.Card, hold.Share)
	}
}

func (a *app) printOutcome(nodes []*place.Node, outcome place.Outcome, policy place.Policy) {
	placed := &table{header: []string{"WORKLOAD", "NODE", "GPU", "GETS", "PERFORMANCE"}}
	used := map[string]bool{}
	for _, w := range outcome.Placed {
		p, performance := w.Placement, ""
		if used[p.Node] = true; len(p.Cards) > 0 {
			performance = fmt.Sprintf("%.2f", p.Performance)
		}
		placed.add(text(w.Name), text(p.Node), text(heldCardsText(p)), text(heldPieceText(p)), text(performance))
	}
	unplaced := &table{header: []string{"UNPLACED", "REASON"}, wrap: true}
	for _, w := range outcome.Unplaced {
		unplaced.add(cell{w.Name, yellow}, text(w.Reason))
	}
	for _, t := range []*table{placed, drawNodes(nodes, outcome.Placed), unplaced} {
		if len(t.rows) > 0 {
			a.printTable(t)
			a.printf("\n")
		}
	}
	a.printf("Placed %s of %s on %s of %s, by %s.\n", unit.Thousands(len(outcome.Placed)), unit.Count(len(outcome.Placed)+len(outcome.Unplaced), "workload"),
		unit.Thousands(len(used)), unit.Count(len(nodes), "node"), policy)
}

package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/rebalance"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/clusterfile"
)

// rebalanceFlags are the arguments of `croft rebalance`.
type rebalanceFlags struct {
	nodes, workloads, placements string
	drain, makeRoom              []string
	onlyResumable, apply         bool
	queue                        string
}

func (a *app) rebalance() *cobra.Command {
	var f rebalanceFlags
	cmd := a.reports(&cobra.Command{
		Use:   "rebalance",
		Short: "Plan moves that spread load, empty a node or open room",
		Long: `Plan moves of running workloads, to be made in the order shown. With no goal it opens room for
the workloads that are unplaced, and spreads load if it can serve none of them.

It plans for the farm, where a workload is a job's running task. --apply then makes the moves of jobs
that have a --checkpoint folder: each task gets its signal and grace period, and starts again.

Or it plans for files: --nodes and --workloads are those of ` + "`croft place`" + `, and --placements is its JSON.`,
		Example: `  croft rebalance --make-room big --apply
  croft place --nodes c.yaml --workloads c.yaml --json > now.json
  croft rebalance --nodes c.yaml --workloads c.yaml --placements now.json --drain n1`,
		Args: needs(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			plan, err := a.rebalanced(cmd.Context(), f)
			if err != nil {
				return err
			}
			if err = a.printRebalance(plan); f.apply && len(plan.Moves) > 0 {
				a.notef("made %s", unit.Count(len(plan.Moves), "move"))
			}
			return err
		},
	})
	flags := cmd.Flags()
	flags.StringVar(&f.nodes, "nodes", "", "the `FILE` that lists the nodes")
	flags.StringVar(&f.workloads, "workloads", "", "the `FILE` that lists the workloads")
	flags.StringVar(&f.placements, "placements", "", "the `FILE` that says where they are")
	flags.StringArrayVar(&f.drain, "drain", nil, "empty this `NODE`; may be repeated")
	flags.StringArrayVar(&f.makeRoom, "make-room", nil, "open room for this `WORKLOAD`; may be repeated")
	flags.BoolVar(&f.onlyResumable, "only-resumable", false, "move only workloads that say they can resume")
	flags.BoolVar(&f.apply, "apply", false, "make the moves on the farm, for jobs that have a --checkpoint folder")
	flags.StringVar(&f.queue, "queue", "", "move tasks over the fleets of this `QUEUE` (default: the default queue)")
	return cmd
}

// rebalanced plans for files if any is named, and otherwise asks the server.
func (a *app) rebalanced(ctx context.Context, f rebalanceFlags) (rebalance.Result, error) {
	switch {
	case f.nodes+f.workloads+f.placements == "":
		return a.client.Rebalance(ctx, api.Rebalance{Queue: f.queue, Drain: f.drain, MakeRoom: f.makeRoom, OnlyResumable: f.onlyResumable, Apply: f.apply})
	case f.apply || f.queue != "":
		return rebalance.Result{}, refuse.Errorf("--apply and --queue are for the farm; leave out --nodes, --workloads and --placements")
	}
	return a.rebalanceFiles(f)
}

func (a *app) rebalanceFiles(f rebalanceFlags) (rebalance.Result, error) {
	nodes, workloads, err := a.readCluster(f.nodes, f.workloads)
	if err != nil {
		return rebalance.Result{}, err
	}
	if f.placements == "" {
		return rebalance.Result{}, refuse.Errorf("--placements is missing; name a file written by `croft place --json`")
	}
	cluster, err := clusterfile.Placements(f.placements, nodes, workloads)
	if err != nil {
		return rebalance.Result{}, err
	}
	goal, err := f.goal(cluster, workloads)
	if err != nil {
		return rebalance.Result{}, err
	}
	running := make([]rebalance.Workload, len(cluster.Running))
	for i, w := range cluster.Running {
		running[i] = rebalance.Workload{Name: w.Name, Request: w.Request, Placement: w.Placement, Movable: w.Resumable, Save: w.CheckpointSize}
	}
	return rebalance.Plan(cluster.Nodes, running, goal), nil
}

func (f rebalanceFlags) goal(cluster clusterfile.Cluster, workloads []clusterfile.Workload) (rebalance.Goal, error) {
	goal := rebalance.Goal{Drain: f.drain, OnlyMovable: f.onlyResumable}
	if len(f.drain)+len(f.makeRoom) == 0 {
		goal.Room, goal.OrSpread = clusterfile.Requests(cluster.Blocked), true
		return goal, nil
	}
	var nodeNames, workloadNames []string
	for _, n := range cluster.Nodes {
		nodeNames = append(nodeNames, n.Name)
	}
	for _, w := range workloads {
		workloadNames = append(workloadNames, w.Name)
	}
	for _, name := range f.drain {
		if !slices.Contains(nodeNames, name) {
			return goal, refuse.Errorf("--drain: %s has no node %.64q%s", f.nodes, name, refuse.Hint(name, nodeNames))
		}
	}
	for _, name := range f.makeRoom {
		at := slices.Index(workloadNames, name)
		switch {
		case at < 0:
			return goal, refuse.Errorf("--make-room: %s has no workload %.64q%s", f.workloads, name, refuse.Hint(name, workloadNames))
		case slices.ContainsFunc(cluster.Running, func(w clusterfile.Running) bool { return w.Name == name }):
			return goal, refuse.Errorf("--make-room: %s has workload %q placed already; name one that is not", f.placements, name)
		case !slices.ContainsFunc(goal.Room, func(w place.Workload) bool { return w.Name == name }):
			goal.Room = append(goal.Room, workloads[at].Workload)
		}
	}
	return goal, nil
}

package cli

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/croft/croft/internal/core/refuse"
)

const (
	lopsidedCluster = `
nodes: [{name: n1, cards: "L4:2"}, {name: n2, cards: "L4:2"}]
workloads:
- {name: a, gpu: 1, resumable: true, checkpoint_size: 1GB}
- {name: b, gpu: 1}
- {name: pair, gpu: 2}`
	bothOnFirst = `[{workload: a, node: n1, gpus: [0]}, {workload: b, node: n1, gpus: [1]}]`
	oneOnEach   = `[{workload: a, node: n1, gpus: [0]}, {workload: b, node: n2, gpus: [0]}]`
	pairBlocked = `{placed: ` + oneOnEach + `, unplaced: [{workload: pair, reason: none}]}`
)

func rebalanceOffline(t *testing.T, placements string, flags ...string) (string, error) {
	t.Helper()
	return runOffline(t, append(clusterFlags(t, "rebalance", lopsidedCluster, "--placements", scratchFile(t, placements)), flags...)...)
}

func TestRebalanceGoals(t *testing.T) {
	for _, c := range []struct{ placements, flags, want string }{
		{oneOnEach, "--json", "[]\n"},
		{oneOnEach, "", "No move is needed.\n"},
		{oneOnEach, "--drain n2 --only-resumable", "No move helps.\n"},
		{bothOnFirst, "--make-room pair", "No move is needed.\npair fits now on n2 GPU 0,1.\n"},
		{bothOnFirst, "--json", `[{"workload":"a","from_node":"n1","from_gpu":0,"from_gpus":[0],"to_node":"n2","to_gpu":0,"to_gpus":[0],` +
			`"reason":"spreads load: n1 goes from 100% to 50%, and n2 from 0% to 50%","estimated_downtime_ms":24000,"resumable":true}]` + "\n"},
		{pairBlocked, "", `#  WORKLOAD  FROM      TO        DOWNTIME  REASON
1  a         n1 GPU 0  n2 GPU 1  24s       opens room for pair on n1

1 move, with about 24s of downtime in all.
pair then fits on n1 GPU 0,1.
`},
		{oneOnEach, "--drain n2", `#  WORKLOAD  FROM      TO        DOWNTIME  REASON
1  b         n2 GPU 0  n1 GPU 1  1m 49s *  empties n2

1 move, with about 1m 49s of downtime in all.
* It does not say that it can resume, so it would also lose the work done so far.
`},
	} {
		got, err := rebalanceOffline(t, c.placements, strings.Fields(c.flags)...)
		if diff := cmp.Diff(c.want, got); err != nil || diff != "" {
			t.Error(c.flags, err, diff)
		}
	}
}

func TestRebalanceRefusals(t *testing.T) {
	for flags, want := range map[string]string{
		"--drain n3":        `has no node "n3"`,
		"--make-room pairs": `did you mean "pair"`,
		"--make-room a":     "placed already",
		"--placements=":     "--placements is missing",
	} {
		if out, err := rebalanceOffline(t, oneOnEach, strings.Fields(flags)...); out != "" || !refuse.Is(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %q, %v; want a refusal with %q", flags, out, err, want)
		}
	}
}

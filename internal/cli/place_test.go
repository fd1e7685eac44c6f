package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/refuse"
)

// runOffline runs a command that needs no server, and returns its standard output.
func runOffline(t *testing.T, args ...string) (string, error) {
	t.Helper()
	var out strings.Builder
	a := &app{out: bufio.NewWriter(&out)}
	root := a.root()
	root.SetArgs(args)
	err := root.ExecuteContext(t.Context())
	if err := a.out.Flush(); err != nil {
		t.Fatal(err)
	}
	return out.String(), err
}

func scratchFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func clusterFlags(t *testing.T, command, cluster string, more ...string) []string {
	t.Helper()
	file := scratchFile(t, cluster)
	return append([]string{command, "--nodes", file, "--workloads", file}, more...)
}

func TestPlaceJSON(t *testing.T) {
	const node = "nodes: [{name: n1, cards: A100-40GB, sharing: mig}]\nworkloads: "
	for workloads, want := range map[string]string{
		"[]":                  `"placed":[],"unplaced":[]`,
		"[{name: w}]":         `"placed":[{"workload":"w","node":"n1","gpus":[],"estimated_performance":0}],"unplaced":[]`,
		"[{name: w, gpu: 1}]": `"placed":[{"workload":"w","node":"n1","gpus":[0],"estimated_performance":1}],"unplaced":[]`,
		"[{name: w, gpu_mem: 19GB, gpu_units: 56}]": `"placed":[{"workload":"w","node":"n1","gpus":[0],"profile":"4g.20gb","start":0,"estimated_performance":0.5714}],"unplaced":[]`,
		"[{name: w, gpu: amd}]":                     `"placed":[],"unplaced":[{"workload":"w","reason":"`,
	} {
		if got, err := runOffline(t, clusterFlags(t, "place", node+workloads, "--json")...); err != nil || !strings.Contains(got, want) {
			t.Errorf("%s gave %s, %v; want %s", workloads, got, err, want)
		}
	}
}

func TestPlaceDrawsCards(t *testing.T) {
	got, err := runOffline(t, clusterFlags(t, "place", `
nodes: [{name: n1, cards: A100-40GB, sharing: mig}, {name: n2, cards: "Mine:16GB"}]
workloads: [{name: train, gpu: A100, gpu_mem: 19GB, gpu_units: 56}, {name: eval, gpu: Mine, gpu_mem: 4GB}]`)...)
	if diff := cmp.Diff(`WORKLOAD  NODE  GPU  GETS                     PERFORMANCE
train     n1    0    4g.20gb at 0 (19.5 GiB)  0.57
eval      n2    0    4 GiB                    0.25

NODE  GPU  MODEL           LAYOUT                                    FREE
n1    0    A100-SXM4-40GB  [train             ]····················  4 of 8 slots
n2    0    Mine            [eval    ]······························  12 GiB

Placed 2 of 2 workloads on 2 of 2 nodes, by least-waste.
`, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestPlaceRefusals(t *testing.T) {
	const valid = "{nodes: [{name: n1}], workloads: []}"
	for want, args := range map[string][]string{
		"--nodes is missing":    {"place"},
		"check the path":        {"place", "--nodes", t.TempDir(), "--workloads", "x"},
		"there are no nodes":    clusterFlags(t, "place", "{nodes: [], workloads: []}"),
		`did you mean "spread"`: clusterFlags(t, "place", valid, "--policy", "spreadd"),
	} {
		if out, err := runOffline(t, args...); out != "" || !refuse.Is(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %q, %v; want a refusal with %q", out, err, want)
		}
	}
}

func TestRebalanceReadsWhatPlaceWrites(t *testing.T) {
	cluster := `nodes:
- {name: mig, cards: "A100-40GB:2", sharing: mig}
- {name: fixed, cards: "MI250X", profiles: [{name: s, memory: 16GB, units: 27}, {name: m, memory: 32GB, units: 55}]}
- {name: modes, cards: MI300X, sharing: mig}
- {name: shared, cards: "L4:3", cpus: 6}
- {name: whole, cards: "T4:2", sharing: none}
workloads:
`
	for i, request := range strings.Split(strings.Repeat("gpu_mem: 4GB;gpu: 2;gpu_mem: 18GB;gpu: 0.5;cpus: 2;gpu_units: 20;gpu: amd, gpu_mem: 9GB;", 4), ";") {
		cluster += fmt.Sprintf("- {name: w%d, %s}\n", i, request)
	}
	for _, policy := range place.PolicyNames() {
		placements, err := runOffline(t, clusterFlags(t, "place", cluster, "--json", "--policy", policy)...)
		if err != nil {
			t.Fatal(err)
		}
		if out, err := runOffline(t, clusterFlags(t, "rebalance", cluster, "--json", "--placements", scratchFile(t, placements))...); err != nil || !json.Valid([]byte(out)) {
			t.Errorf("%s: got %q, %v", policy, out, err)
		}
	}
}

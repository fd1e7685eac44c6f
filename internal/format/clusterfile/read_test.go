package clusterfile

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

const (
	both = `nodes:
  - {name: mig, cpus: 8, memory: 64GB, cards: "A100-40GB:2", sharing: mig}
  - {name: fixed, cards: MI250X, profiles: [{name: half, memory: 32GB, units: 55}]}
  - {name: shared, cards: [L4, "Mine:8GB"]}
  - {name: modes, cards: MI300X, sharing: mig}
workloads:
  - {name: a, gpu_mem: 8GB, resumable: yes, checkpoint_size: 1GB}
  - {name: b, gpu_mem: 18GB}
  - {name: c, gpu_mem: 18GB, cpus: 8}
  - {name: pair, gpu: 2}
  - {name: cpu, cpus: 0}
`
	podHeader  = "name,cpu_milli,memory_mib,num_gpu,gpu_milli"
	pods       = podHeader + ",gpu_spec,qos\np0,12500,16384,1,460,G2|T4|G2,LS\np1,0,0,8,1000,,BE\np2,250,1,0,0,,BE\n"
	traceNodes = "sn,cpu_milli,memory_mib,gpu,model\nn0,64000,262144,2,G2\n"
)

func readBoth() ([]*place.Node, []Workload, error) {
	nodes, _, err := ReadNodes("f", strings.NewReader(both))
	if err != nil {
		return nil, nil, err
	}
	workloads, err := ReadWorkloads("f", strings.NewReader(both), nodes)
	return nodes, workloads, err
}

func wantRefusal(t *testing.T, file string, err error, want string) {
	t.Helper()
	if !refuse.Is(err) || !strings.Contains(err.Error(), want) {
		t.Errorf("%q gave %v; want a refusal with %q", file, err, want)
	}
}

func TestOneFileWithBothLists(t *testing.T) {
	nodes, workloads, err := readBoth()
	if err != nil {
		t.Fatal(err)
	}
	mig, fixed, shared := nodes[0], nodes[1], nodes[2]
	if mig.CPUs != 8*unit.CPU || mig.Shares || mig.Cards[1].Sliced.Slicing != gpu.MIG || !mig.Cards[1].Reshape ||
		fixed.CPUs != UnlimitedCPUs || fixed.Memory != UnlimitedMemory || fixed.Cards[0].Sliced.Profiles[0].Units != 55 ||
		!shared.Shares || shared.Cards[1].Sliced != nil {
		t.Errorf("got %+v, %+v, %+v", mig, fixed, shared)
	}
	want := Workload{place.Workload{Name: "a", Request: job.Request{GPU: gpu.Request{Memory: 8 * unit.GiB}}}, true, new(unit.GiB)}
	if diff := cmp.Diff(want, workloads[0]); diff != "" || workloads[4].Request.CPUs != place.NoCPUs {
		t.Error(diff, workloads[4])
	}
}

func TestFormsOfOneList(t *testing.T) {
	want := []Workload{{Workload: place.Workload{Name: "a", Request: job.Request{CPUs: 1500, GPU: gpu.Request{Spec: gpu.Spec{Share: 500}}}}}}
	for _, file := range []string{
		"- {name: a, cpus: 1.5, gpu: 0.5}", `[{"name": "a", "cpus": 1.5, "gpu": 0.5}]`, `{"workloads": [{"name": "a", "cpus": "1500m", "gpu": "0.5"}]}`,
		"name,cpus,gpu,x-note\na,1.5,0.5,hello\n", "Name;CPUs;GPU\na;1,5;0,5", "```csv\nname,cpus,gpu\na,1.5,0.5\n```\n", podHeader + "\na,1500,0,1,500\n",
	} {
		if got, err := ReadWorkloads("f", strings.NewReader(file), nil); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%q gave %+v, %v", file, got, err)
		}
	}
}

func TestTrace(t *testing.T) {
	nodes, _, err := ReadNodes("f", strings.NewReader(traceNodes))
	want := []*place.Node{{Name: "n0", CPUs: 64 * unit.CPU, Memory: 256 * unit.GiB, Shares: true, Cards: []place.Card{place.OpaqueCard("n0", 0, "G2"), place.OpaqueCard("n0", 1, "G2")}}}
	if diff := cmp.Diff(want, nodes); err != nil || diff != "" {
		t.Error(err, diff)
	}
	workloads, err := ReadWorkloads("f", strings.NewReader(pods), nil)
	if diff := cmp.Diff([]place.Workload{
		{Name: "p0", Request: job.Request{CPUs: 12500, Memory: 16 * unit.GiB, GPU: gpu.Request{Spec: gpu.Spec{Share: 460, Models: []string{"G2", "T4", "G2"}}}}},
		{Name: "p1", Request: job.Request{CPUs: place.NoCPUs, GPU: gpu.Request{Spec: gpu.Spec{Count: 8}}}},
		{Name: "p2", Request: job.Request{CPUs: 250, Memory: unit.MiB}},
	}, Requests(workloads)); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestSpreadsheetsReadTheSame(t *testing.T) {
	want, _ := ReadWorkloads("f", strings.NewReader(pods), nil)
	rapid.Check(t, func(t *rapid.T) {
		choose := func(what string, options ...string) string { return rapid.SampledFrom(options).Draw(t, what) }
		separator, quote := choose("separator", ",", ";", "\t"), choose("quote", "", `"`)
		lines := []string{choose("title", "", "Pods, May", "sep="+separator, "# a note")}
		for line := range strings.Lines(pods) {
			cells := strings.Split(strings.TrimSpace(line), ",")
			for i, cell := range cells {
				switch cells[i] = quote + cell + quote; cell {
				case "12500":
					cells[i] = choose("number", `"12,500"`, "12 500", "12500.0", "1.25E+04", `"12.500,00"`, `"12,500.00"`, " 12500 ")
				case "cpu_milli":
					cells[i] = choose("column", cell, "CPU Milli", "cpu-milli ")
				}
			}
			lines = append(lines, strings.Join(cells, separator)+choose("end", "", separator), choose("gap", "", separator+separator))
		}
		file := strings.Join(lines, choose("newline", "\n", "\r\n", "\r"))
		switch choose("encoding", "plain", "BOM", "UTF-16") {
		case "BOM":
			file = "\ufeff" + file
		case "UTF-16":
			var data []byte
			for _, unit := range utf16.Encode([]rune("\ufeff" + file)) {
				data = append(data, byte(unit), byte(unit>>8))
			}
			file = string(data)
		}
		if got, err := ReadWorkloads("f.csv", strings.NewReader(file), nil); err != nil || !cmp.Equal(got, want) {
			t.Fatalf("%q gave %+v, %v", file, got, err)
		}
	})
}

func TestNodeRefusals(t *testing.T) {
	for file, want := range map[string]string{
		"nodes: []":                          "there are no nodes",
		"[]":                                 "there are no nodes",
		"workloads: []":                      "f:1: the file lists no nodes",
		"node: []":                           `did you mean "nodes"`,
		"nodes: {a: {}}":                     "must be a list",
		"- name: a\n- name: a":               `f:2: duplicate name: node "a" is also on line 1`,
		"- cpus: 1":                          "f:1: a node has no name",
		"- name: a\n  cpus: -4":              "f:2: cpus: \"-4\" is negative",
		"- name: a\n  memory: 0":             "leave it out for no limit",
		"- name: a\n  cards: H1000":          `f:2: cards "H1000": unknown model "H1000"; did you mean "H100"?`,
		"- {name: a, gpus: T4}":              `did you mean "cards"`,
		"- {name: a, sharing: mgi}":          `did you mean "mig"`,
		traceNodes + "n0,1,1,1,G2":           "f:3: duplicate name",
		"title\n" + traceNodes + "n1,1,-1,1": "f:4: memory_mib: \"-1\" is negative",
		traceNodes + "n1,64.000,1,1,G2":      "may be 64 or 64000",
		traceNodes + "n1,1.5,1,1,G2":         "not a whole number",
		traceNodes + "n1,1,1,99999,G2":       "too large",
		traceNodes + "n1,64,000,1,1,G2":      "6 values for 5 columns",
		traceNodes + "Total,64000,1,2,":      "row of sums",
		traceNodes + "caf\xe9,1,1,1,G2":      "UTF-8",
		pods:                                 "f:1: the header lacks sn, gpu, model",
	} {
		_, _, err := ReadNodes("f", strings.NewReader(file))
		wantRefusal(t, file, err, want)
	}
}

func TestWorkloadRefusals(t *testing.T) {
	nodes, _, _ := readBoth()
	for file, want := range map[string]string{
		"- name: a\n- name: a":              "f:2: duplicate name",
		"- name: a\n  gpu_mem: -1GB":        "f:2: gpu_mem: \"-1GB\" is negative",
		"- name: a\n  gpu_units: -1":        "f:2: gpu_units: \"-1\" is negative",
		"- name: a\n  gpu: H1000":           `f:2: gpu: unknown model "H1000"; did you mean "H100"?`,
		"- {name: a, gpu: nvidai}":          `did you mean "nvidia"`,
		"- {name: a, gpu_men: 1GB}":         `did you mean "gpu_mem"`,
		"- {name: a, gpu: 2, gpu_mem: 1GB}": "f:1: gpu_mem asks for part of one card",
		"name,cpus,gpu_men\na,1,1GB":        `did you mean "gpu_mem"`,
		podHeader + "\na,1,1,2,500":         "f:2: num_gpu 2 and gpu_milli 500 do not go together",
		podHeader + "\na,1,1,1":             "f:2: gpu_milli: the value is missing",
		podHeader + "\n\"a,1,1,1,1":         "f:2: ",
	} {
		_, err := ReadWorkloads("f", strings.NewReader(file), nodes)
		wantRefusal(t, file, err, want)
	}
	if _, err := ReadWorkloads("f", strings.NewReader("[{name: a, gpu: mine}, {name: b, gpu: B200}]"), nodes); err != nil {
		t.Errorf("a node's own model, or one that no node has, gave %v", err)
	}
}

func TestPlacementRefusals(t *testing.T) {
	nodes, workloads, _ := readBoth()
	slice := func(workload, node, profile string, start int) string {
		return fmt.Sprintf("- {workload: %s, node: %s, gpus: [0], profile: %s, start: %d}\n", workload, node, profile, start)
	}
	for file, want := range map[string]string{
		"- {workload: pairs, node: mig}":                                                                 `f:1: the workloads file has no workload "pairs"; did you mean "pair"?`,
		"- {workload: a, node: mgi}":                                                                     `did you mean "mig"`,
		"- {workload: a, node: mig}":                                                                     "gpus lists 0 cards",
		"- {workload: a, node: mig, gpus: [2]}":                                                          "there is no GPU 2",
		"- {workload: pair, node: mig, gpus: [1, 1]}":                                                    "listed twice",
		"- {workload: b, node: shared, gpus: [1]}":                                                       "cannot be there",
		"- {workload: b, node: shared, gpus: 0}\n- {workload: c, node: shared, gpus: 0}":                 "f:2: workload \"c\" cannot be there",
		"placed: [{workload: cpu, node: mig}]\nunplaced: [{workload: cpu}]":                              "also on line 1",
		slice("a", "shared", "2g.10gb", 0):                                                               "not sliced",
		slice("a", "mig", "2g.11gb", 0):                                                                  `did you mean "2g.10gb"`,
		slice("a", "mig", "2g.10gb", 1):                                                                  "starts at one of [0 2 4]",
		slice("a", "mig", "1g.5gb", 0):                                                                   "does not serve",
		slice("a", "mig", "2g.10gb", 2) + slice("b", "mig", "3g.20gb", 0):                                "f:2: workload \"b\" cannot be there on node \"mig\": its slice overlaps",
		slice("a", "mig", "2g.10gb", 0) + slice("c", "mig", "3g.20gb", 4):                                "needs 8 CPUs",
		slice("a", "modes", "CPX", 0) + slice("b", "modes", "DPX", 4):                                    "one mode",
		slice("a", "fixed", "half", 0) + slice("b", "fixed", "half", 1) + slice("c", "fixed", "half", 2): "f:3: ",
	} {
		_, err := ReadPlacements("f", strings.NewReader(file), nodes, workloads)
		wantRefusal(t, file, err, want)
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{both, pods, traceNodes, "name;cpus\na;1,5", `{"placed": [{"workload": "a", "node": "mig", "gpus": [0], "profile": "2g.10gb", "start": 0}]}`} {
		f.Add(seed)
	}
	nodes, workloads, _ := readBoth()
	f.Fuzz(func(t *testing.T, file string) {
		_, _, nodesErr := ReadNodes("f", strings.NewReader(file))
		_, workloadsErr := ReadWorkloads("f", strings.NewReader(file), nodes)
		_, placementsErr := ReadPlacements("f", strings.NewReader(file), nodes, workloads)
		for _, err := range []error{nodesErr, workloadsErr, placementsErr} {
			if err != nil && !refuse.Is(err) {
				t.Fatal(err)
			}
		}
	})
}

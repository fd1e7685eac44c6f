package e2e

import "testing"

func TestUnplacedWorkloadsAreExplainedByTheClosestNode(t *testing.T) {
	u := bareUser(t)
	u.write("c.yaml", `
nodes: [{name: small, cards: "A100-40GB:1"}, {name: large, cards: "MI300X:1"}]
workloads:
  - {name: huge, gpu_mem: 300GB}
  - {name: first, gpu: nvidia, gpu_mem: 4GB, gpu_units: 100}
  - {name: second, gpu: nvidia, gpu_mem: 4GB, gpu_units: 100}
`)
	answer := decode[struct {
		Unplaced []struct{ Workload, Reason string }
	}](u, "place", "--nodes", "c.yaml", "--workloads", "c.yaml")
	equal(u, "unplaced", len(answer.Unplaced), 2)
	u.has(answer.Unplaced[0].Reason, "on large", "--gpu-mem 191GB")
	equal(u, "short of compute units", answer.Unplaced[1].Workload, "second")
}

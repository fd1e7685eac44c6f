package place

import (
	"slices"

	"github.com/croft/croft/internal/core/refuse"
)

// Policy is a way of choosing among the places where a request fits. No policy refuses
// a request that fits. The zero Policy is LeastWaste.
type Policy string

// The policies that users can name.
const (
	// LeastWaste keeps free capacity in shapes that the mix of workloads can use.
	LeastWaste Policy = "least-waste"
	// BinPacking uses the fewest nodes.
	BinPacking Policy = "bin-packing"
	// Spread evens the nodes out.
	Spread Policy = "spread"
	// GPUAffinity prefers nodes that hold the job's other tasks, then nodes with only the asked vendor's cards.
	GPUAffinity Policy = "gpu-affinity"
	// MemoryOptimized gives the largest slice, on the card with the most memory free.
	MemoryOptimized Policy = "memory-optimized"
	// FGD is fragmentation gradient descent (Weng et al., USENIX ATC 2023).
	FGD Policy = "fgd"
	// BestFit and Random are that paper's baselines.
	BestFit Policy = "best-fit"
	Random  Policy = "random"
)

// FirstFit takes the first node, card and position with room. It is a yardstick that users cannot name.
const FirstFit Policy = "first-fit"

// tightest is the policy of Best.
const tightest Policy = "tightest"

// PolicyNames lists the policies that users can name, the default first.
func PolicyNames() []string {
	return []string{
		string(LeastWaste), string(BinPacking), string(Spread), string(GPUAffinity), string(MemoryOptimized),
		string(FGD), string(BestFit), string(Random),
	}
}

// ParsePolicy reads a policy's name, where "" is the default. Its errors are refusals.
func ParsePolicy(name string) (Policy, error) {
	if name == "" {
		return LeastWaste, nil
	}
	if !slices.Contains(PolicyNames(), name) {
		return "", refuse.Errorf("unknown policy %.80q%s", name, refuse.Hint(name, PolicyNames()))
	}
	return Policy(name), nil
}

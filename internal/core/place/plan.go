package place

import "github.com/croft/croft/internal/core/job"

// Workload is a request with a name. Readers of traces mark a request for no CPUs
// with NoCPUs, and make their nodes' cards with OpaqueCard and set Node.Shares. They keep
// a list of models as it was written, repeats included, since FGD tells shapes apart by that text.
type Workload struct {
	Name    string
	Request job.Request
}

// MixOf returns the mix of the workloads' requests.
func MixOf(workloads []Workload) *Mix {
	m := &Mix{}
	for i := range workloads {
		m.Add(workloads[i].Request, 1)
	}
	return m
}

// Options say how Plan places.
type Options struct {
	Policy Policy
	// Batch lets earlier workloads be placed anew to make room for a later one, since nothing
	// has started. The order still decides who is admitted: none is dropped for a later one.
	Batch bool
	Seed  uint64
}

// Outcome is a plan. Both lists are in the workloads' order.
type Outcome struct {
	Placed   []Placed
	Unplaced []Unplaced
}

// Placed is a workload and what it holds.
type Placed struct {
	Workload
	Placement Placement
}

// Unplaced is a workload that did not fit when its turn came.
type Unplaced struct {
	Workload
	Reason string
}

// Plan places workloads in order, with their own shapes as the mix. The nodes are not changed.
func Plan(nodes []*Node, workloads []Workload, o Options) Outcome {
	var out Outcome
	moves := 0
	if o.Batch {
		moves = Unlimited
	}
	p := NewPacker(nodes, Chooser{Policy: o.Policy, Mix: MixOf(workloads), Seed: o.Seed}, moves)
	reasons := map[shapeKey]string{} // they hold until something is placed
	for _, w := range workloads {
		if p.Admit(w) {
			clear(reasons)
			continue
		}
		key := keyOf(w.Request)
		if reasons[key] == "" {
			reasons[key] = Why(p.Cluster().Nodes(), w.Request)
		}
		out.Unplaced = append(out.Unplaced, Unplaced{w, reasons[key]})
	}
	out.Placed = p.Placed()
	return out
}

package main

import (
	"cmp"
	"math"
	"slices"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/place"
)

// plainFGD is FGD as published: for every pod it scores every node that fits, and for a share every
// GPU that fits. To be a fair yardstick it works on small integers, allocates nothing and records
// nothing. It shares no code with croft's scoring.
type plainFGD struct {
	// shortcuts has it remember each node's fragmentation, and try only one of a node's equally full GPUs.
	shortcuts bool
	nodes     []plainNode
	typical   []plainPod
	models    []string
	after     []int
}

type plainNode struct {
	cpus, memory  int64
	model         uint64 // one bit
	free          []int
	fragmentation float64
}

type plainPod struct {
	cpus, memory int64
	gpus, milli  int
	models       uint64
	weight       float64
}

func newPlainFGD(nodes []*place.Node, mix *place.Mix, shortcuts bool) *plainFGD {
	f := &plainFGD{shortcuts: shortcuts}
	for _, n := range nodes {
		node := plainNode{cpus: int64(n.CPUs), memory: int64(n.Memory), free: slices.Repeat([]int{1000}, len(n.Cards))}
		if len(n.Cards) > 0 {
			node.model = f.bit(n.Cards[0].Model)
		}
		f.nodes = append(f.nodes, node)
	}
	for _, shape := range mix.Typical() {
		pod := f.pod(shape.Request)
		pod.weight = shape.Weight
		f.typical = append(f.typical, pod)
	}
	for i := range f.nodes {
		n := &f.nodes[i]
		n.fragmentation = f.fragmentation(n.model, n.cpus, n.free)
	}
	return f
}

func (f *plainFGD) bit(model string) uint64 {
	if !slices.Contains(f.models, model) {
		f.models = append(f.models, model)
	}
	return 1 << slices.Index(f.models, model)
}

func (f *plainFGD) pod(r job.Request) plainPod {
	p := plainPod{cpus: int64(place.CPUsOf(r)), memory: int64(r.Memory), gpus: r.GPU.Cards(), milli: cmp.Or(r.GPU.Share, 1000)}
	for _, model := range r.GPU.Models {
		p.models |= f.bit(model)
	}
	return p
}

func (f *plainFGD) fragmentation(model uint64, cpus int64, free []int) float64 {
	total, sum := 0, 0.0
	for _, milli := range free {
		total += milli
	}
	for i := range f.typical {
		p, fitting, usable := &f.typical[i], 0, 0
		if p.gpus > 0 && p.cpus <= cpus && (p.models == 0 || p.models&model != 0) {
			for _, milli := range free {
				if milli >= p.milli {
					fitting, usable = fitting+1, usable+milli
				}
			}
		}
		if fitting < p.gpus {
			usable = 0
		}
		sum += p.weight * float64(total-usable)
	}
	return sum
}

// take takes p's GPUs out of free, from the first onwards, and reports whether there were enough.
func take(free []int, p *plainPod, first int) bool {
	need := p.gpus
	for i := first; i < len(free) && need > 0; i++ {
		if free[i] >= p.milli {
			free[i], need = free[i]-p.milli, need-1
		}
	}
	return need == 0
}

// admit places r, and reports whether it fitted.
func (f *plainFGD) admit(r job.Request) bool {
	p := f.pod(r)
	var best *plainNode
	bestScore, bestFirst := -1, 0
	for i := range f.nodes {
		n := &f.nodes[i]
		if p.cpus > n.cpus || p.memory > n.memory || p.gpus > 0 && p.models != 0 && p.models&n.model == 0 {
			continue
		}
		if score, first := f.score(n, &p); score > bestScore {
			best, bestScore, bestFirst = n, score, first
		}
	}
	if best == nil {
		return false
	}
	take(best.free, &p, bestFirst)
	best.cpus, best.memory = best.cpus-p.cpus, best.memory-p.memory
	best.fragmentation = f.fragmentation(best.model, best.cpus, best.free)
	return true
}

// score returns a node's score, or -1 if it lacks the GPUs, and the first GPU to take.
func (f *plainFGD) score(n *plainNode, p *plainPod) (best, bestFirst int) {
	best = -1
	choices := 1
	if p.milli < 1000 {
		choices = len(n.free)
	}
	for first := range choices {
		if p.milli < 1000 && (n.free[first] < p.milli || f.shortcuts && slices.Contains(n.free[:first], n.free[first])) {
			continue
		}
		if f.after = append(f.after[:0], n.free...); !take(f.after, p, first) {
			continue
		}
		if best < 0 && !f.shortcuts {
			n.fragmentation = f.fragmentation(n.model, n.cpus, n.free)
		}
		gain := n.fragmentation - f.fragmentation(n.model, n.cpus-p.cpus, f.after)
		if score := int(100 / (1 + math.Exp(-gain/1000))); score > best {
			best, bestFirst = score, first
		}
	}
	return best, bestFirst
}

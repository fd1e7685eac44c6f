package simulate

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/place"
)

// Churn is a workload that comes and goes. Arrivals are a Poisson process, stays
// are exponential, and a request that fits nowhere is turned away.
type Churn struct {
	Nodes  []*place.Node
	Shapes []place.Shape
	// Load is the compute that would be in use if nothing were turned away, as a share of the cluster's.
	Load     float64
	Arrivals int
}

// ChurnResult is in percentages.
type ChurnResult struct {
	// Stranded is the cluster's compute that was free, on average, when a request was turned away.
	Stranded float64
	// Refused is the part of the demand that was turned away.
	Refused float64
}

type stay struct {
	until, demand float64
	at            place.Placement
}

// Run simulates one seed. The policy learns the mix as requests arrive. As on a
// real card, a slice stays when its holder leaves, until it is in another's way.
func (c Churn) Run(policy place.Policy, seed uint64) ChurnResult {
	random := rand.New(rand.NewPCG(seed, 0))
	chooser := place.Chooser{Policy: policy, Mix: &place.Mix{}, Seed: seed}
	nodes, sizer := map[string]*place.Node{}, place.NewCluster(c.Nodes, chooser)
	var list []*place.Node
	var capacity, weights, meanDemand float64
	for _, n := range c.Nodes {
		nodes[n.Name] = n.Clone()
		list, capacity = append(list, nodes[n.Name]), capacity+card*float64(len(n.Cards))
	}
	for _, s := range c.Shapes {
		weights, meanDemand = weights+s.Weight, meanDemand+s.Weight*sizer.Demand(s.Request)
	}
	rate := c.Load * capacity / (meanDemand / weights)

	var stays []stay
	var now, held, asked, refused, free, refusals float64
	for i := range c.Arrivals {
		now += random.ExpFloat64() / rate
		r, until := draw(c.Shapes, weights*random.Float64()), now+random.ExpFloat64()
		stays = slices.DeleteFunc(stays, func(s stay) bool {
			if s.until <= now {
				nodes[s.at.Node].Release(s.at)
				held -= s.demand
			}
			return s.until <= now
		})
		chooser.Mix.Observe(r)
		demand := sizer.Demand(r)
		asked += demand
		at, ok := chooser.Place(list, r, nil)
		if !ok {
			refused, free, refusals = refused+demand, free+capacity-held, refusals+1
			continue
		}
		cut(nodes[at.Node], at, fmt.Sprint("MIG-", i))
		nodes[at.Node].Take(at)
		stays, held = append(stays, stay{until, demand, at}), held+demand
	}
	return ChurnResult{Stranded: 100 * free / max(1, refusals) / capacity, Refused: 100 * refused / max(1, asked)}
}

func draw(shapes []place.Shape, point float64) job.Request {
	for _, s := range shapes {
		if point -= s.Weight; point < 0 {
			return s.Request
		}
	}
	return shapes[len(shapes)-1].Request
}

// cut does to a node's cards what the driver would do for a placement.
func cut(n *place.Node, at place.Placement, uuid string) {
	for _, hold := range at.Cards {
		card := n.Card(hold.UUID)
		card.Slices = slices.DeleteFunc(slices.Clone(card.Slices), func(s gpu.Slice) bool { return slices.Contains(hold.Remove, s) })
		if hold.Slice != nil && hold.Slice.UUID == "" {
			made := *hold.Slice
			made.UUID = uuid
			card.Slices = append(card.Slices, made)
		}
	}
}

package price

import (
	"cmp"
	"fmt"
	"math/bits"
	"strconv"
	"strings"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/unit"
)

// Miss explains a query that nothing fits.
type Miss struct {
	// Considered counts the offers of the providers asked for. Spot offers count only if they were asked for.
	Considered int
	// Worst is the condition that rules out most of them, and RuledOut how many.
	Worst    Condition
	RuledOut int
	// Nearest fails the fewest conditions, by the least. It is nil if there was nothing to consider.
	Nearest *Offer
	// Unmet lists the conditions that Nearest fails.
	Unmet []Condition
	query Query
}

// misses tallies the offers that did not fit.
type misses struct {
	considered int
	ruledOut   [conditionCount]int
	nearest    Offer
	fails      failures
	distance   float64
	// like is the memory of the model asked for, by which other models are near or far.
	like unit.Bytes
}

func newMisses(q *Query) (m misses) {
	if len(q.GPU.Models) > 0 {
		card, _ := gpu.Identify(gpu.Listing{Name: q.GPU.Models[0]})
		m.like = card.Sold()
	}
	return m
}

func (m *misses) add(q *Query, o *Offer, f failures) {
	if f.has(ByProvider) || o.Spot && !q.Spot {
		return
	}
	m.considered++
	distance := 0.0
	for rest := uint16(f); rest != 0; rest &= rest - 1 {
		c := Condition(bits.TrailingZeros16(rest))
		m.ruledOut[c]++
		distance += 1 + m.gap(q, o, c)
	}
	if m.considered == 1 || distance < m.distance || distance == m.distance && Compare(*o, m.nearest) < 0 {
		m.nearest, m.fails, m.distance = *o, f, distance
	}
}

// gap says how far o is from meeting c, from 0 to 1. Another card is the furthest
// of all, so that the nearest offer keeps the card that was asked for where it can.
func (m *misses) gap(q *Query, o *Offer, c Condition) float64 {
	apart := func(a, b float64) float64 { return 0.9 * (1 - min(a, b)/max(a, b, 1e-9)) }
	switch c {
	case ByVendor:
		return 1
	case ByModel:
		return 0.9 + apart(float64(o.GPU.Sold()), float64(m.like))/10
	case ByGPUMemory:
		if o.UsableGPUMemory() < q.GPU.Memory {
			return apart(float64(o.UsableGPUMemory()), float64(q.GPU.Memory))
		}
		if sold := o.GPU.Sold(); sold < q.GPU.MinMemory {
			return apart(float64(sold), float64(q.GPU.MinMemory))
		}
		return apart(float64(o.GPU.Sold()), float64(q.GPU.MaxMemory))
	case ByUnits:
		return apart(float64(o.units()), float64(q.GPU.Units))
	case ByCount:
		return apart(o.Cards(), float64(max(q.GPU.Count, 1)))
	case ByCPUs:
		return apart(float64(o.CPUs), float64(q.CPUs))
	case ByMemory:
		return apart(float64(o.Memory), float64(q.Memory))
	case ByDisk:
		return apart(float64(o.Disk), float64(q.Disk))
	case ByMaxPrice:
		return apart(float64(o.Hourly), float64(*q.MaxPrice))
	default:
		return 0.5
	}
}

func (m *misses) explain(q *Query) *Miss {
	miss := &Miss{Considered: m.considered, query: *q}
	if m.considered == 0 {
		return miss
	}
	miss.Nearest = new(m.nearest)
	for c := range conditionCount {
		if m.ruledOut[c] > miss.RuledOut {
			miss.Worst, miss.RuledOut = c, m.ruledOut[c]
		}
		if m.fails.has(c) {
			miss.Unmet = append(miss.Unmet, c)
		}
	}
	return miss
}

// Lines gives the explanation as sentences.
func (m *Miss) Lines() []string {
	if m.Nearest == nil {
		if len(m.query.Providers) == 0 {
			return []string{"there are no on-demand offers"}
		}
		return []string{"there are no on-demand offers from " + strings.Join(m.query.Providers, " or ") + "; try --spot"}
	}
	var flaws []string
	for _, c := range m.Unmet {
		flaws = append(flaws, flaw(&m.query, m.Nearest, c))
	}
	share := fmt.Sprintf("%s of %s", unit.Thousands(m.RuledOut), unit.Count(m.Considered, "offer"))
	return []string{
		fmt.Sprintf("nothing fits; %s rules out most (%s)", m.query.Describe(m.Worst), share),
		fmt.Sprintf("the nearest is %s, but %s", m.Nearest, strings.Join(flaws, " and ")),
	}
}

// Describe names one of q's conditions, with its value.
func (q Query) Describe(c Condition) string {
	switch c {
	case ByProvider:
		return "--provider " + strings.Join(q.Providers, ",")
	case ByVendor:
		return "the vendor " + q.GPU.Vendor.Name()
	case ByModel:
		return "the model " + strings.Join(q.GPU.Models, " or ")
	case ByGPUMemory:
		if q.GPU.Memory > 0 {
			return "GPU memory of " + q.GPU.Memory.String()
		}
		return "GPU memory of " + gpu.Spec{MinMemory: q.GPU.MinMemory, MaxMemory: q.GPU.MaxMemory}.String()
	case ByUnits:
		return "--gpu-units " + strconv.Itoa(q.GPU.Units)
	case ByCount:
		if q.GPU.Share > 0 {
			return "the share " + gpu.Spec{Share: q.GPU.Share}.String()
		}
		return "the count of " + unit.Count(max(q.GPU.Count, 1), "whole card")
	case ByCPUs:
		return "--cpus " + q.CPUs.String()
	case ByMemory:
		return "--memory " + q.Memory.String()
	case ByDisk:
		return "--disk " + q.Disk.String()
	case ByArch:
		return "--arch " + q.Arch
	case ByCUDA:
		return "--cuda " + q.CUDA.String()
	case ByRegion:
		return "--region " + strings.Join(q.Regions, ",")
	case BySpot:
		return "--spot"
	case ByMaxPrice:
		return "--max-price " + string(q.MaxPrice.Append(nil))
	default:
		return "having no known price"
	}
}

// Figure names what an offer must state for c to be judged.
func (c Condition) Figure() string {
	return [conditionCount]string{
		ByProvider: "provider", ByVendor: "GPU vendor", ByModel: "model", ByGPUMemory: "GPU memory", ByUnits: "number of compute units",
		ByCount: "count", ByCPUs: "number of CPUs", ByMemory: "host memory", ByDisk: "disk", ByArch: "CPU architecture",
		ByCUDA: "CUDA version", ByRegion: "region", BySpot: "spot price", ByMaxPrice: "price", ByPriced: "price",
	}[c]
}

// flaw says how o fails c.
func flaw(q *Query, o *Offer, c Condition) string {
	switch {
	case c == ByPriced:
		return "its price is unknown (--all shows such offers)"
	case unstated(o).has(c):
		return "its " + c.Figure() + " is unknown"
	}
	switch c {
	case ByVendor:
		return "its cards are " + o.GPU.Vendor.Name() + "'s"
	case ByModel:
		return "its model is " + o.GPU.Model
	case ByGPUMemory:
		if o.UsableGPUMemory() < q.GPU.Memory {
			return "it has " + o.UsableGPUMemory().String() + " of usable GPU memory"
		}
		return "its cards have " + o.GPU.Sold().String()
	case ByUnits:
		return "it has " + unit.Count(o.units(), "compute unit")
	case ByCount:
		if o.Share > 0 {
			return "it has only part of a card"
		}
		return "it has " + unit.Count(o.Count, "card")
	case ByCPUs:
		return "it has " + o.CPUs.Phrase()
	case ByMemory:
		return "it has " + o.Memory.String() + " of host memory"
	case ByDisk:
		return "it has " + o.Disk.String() + " of disk"
	case ByArch:
		return "it is " + o.Arch
	case ByCUDA:
		if o.GPU.Vendor != gpu.NVIDIA {
			return "its cards do not run CUDA"
		}
		return "its driver stops at CUDA " + o.CUDA.String()
	case ByRegion:
		return "its region is " + o.Region
	case BySpot:
		return "it has no spot price"
	default:
		return "it costs more than " + q.MaxPrice.String()
	}
}

// String describes o in a phrase, such as "aws p5.48xlarge (8 × H100-SXM, $55.04 an hour)".
func (o Offer) String() string {
	cost := "no price"
	if o.Priced {
		cost = o.Hourly.String() + " an hour"
	}
	return fmt.Sprintf("%s %s (%g × %s, %s)", o.Provider, cmp.Or(o.InstanceType, "machine"), o.Cards(), o.GPU.Model, cost)
}

// Package price says which machines for rent fit a request, and what each costs as a whole.
package price

import (
	"cmp"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/unit"
)

// Offer is a machine in one region at one price. Offers share what they point to, which must not be changed.
type Offer struct {
	*Machine
	*Origin
	// Region is empty where the source does not say.
	Region string
	// Hourly is the price of the whole machine, and means nothing unless Priced is set.
	// A machine that is sized to order has its whole price only once a Query has found it.
	Hourly unit.USD
	Priced bool
	Spot   bool
}

// Machine is the hardware of an offer. An amount of zero is unknown.
type Machine struct {
	Provider     string
	InstanceType string
	// Tier tells apart a provider's ways of selling one machine, such as "secure" and "community".
	Tier string
	// GPU is one whole card, as gpu.Identify gives it: Model is its canonical name.
	GPU *gpu.Card
	// Count is the number of cards, at least 1.
	Count int
	// Share, in thousandths, is set when the machine has only that much of its one card.
	Share int
	// MaxCount is set for a machine that is sized to order: it is listed with
	// one card, and its price, CPUs and memory multiply, up to this many.
	MaxCount int
	CPUs     unit.CPUs
	Memory   unit.Bytes
	// Disk is 0 where storage is attached as needed and billed apart.
	Disk unit.Bytes
	// Arch is "amd64", "arm64" or unknown.
	Arch string
	// CUDA is the newest version that the machine's driver runs.
	CUDA gpu.CUDA
	// Meter is set where CPUs and memory are chosen freely and paid for on top.
	Meter *Meter
}

// Meter holds the hourly rates of a provider that bills a machine by its parts.
type Meter struct {
	PerCPU, PerGiB unit.USD
	// Pins are the regions that a machine can be held to.
	Pins []Pin
}

// Pin is a region, and the percentage of the usual price that a machine costs there.
type Pin struct {
	Region  string
	Percent int
}

// Origin says where a price came from, and when it held.
type Origin struct {
	Kind   Kind
	Source string
	// AsOf is midnight UTC of the price's day.
	AsOf time.Time
}

// Kind is how a price reached the table.
type Kind string

// The kinds of origin.
const (
	BuiltIn Kind = "built-in"
	Feed    Kind = "feed"
	List    Kind = "list"
)

// StaleDays is the age past which a price deserves a warning.
const StaleDays = 30

// Day returns midnight UTC of t's day there.
func Day(t time.Time) time.Time { return t.UTC().Truncate(24 * time.Hour) }

// AgeDays returns the whole days since the price held, and 0 for a date in the future.
func (o *Origin) AgeDays(now time.Time) int { return int(max(0, now.Sub(o.AsOf)) / (24 * time.Hour)) }

// Stale reports whether the price is older than StaleDays.
func (o *Origin) Stale(now time.Time) bool { return o.AgeDays(now) > StaleDays }

const wholeCard = 1000

// Cards returns the number of cards, which is below 1 for part of one.
func (m *Machine) Cards() float64 {
	if m.Share > 0 {
		return float64(m.Share) / wholeCard
	}
	return float64(m.Count)
}

// GPUMemory returns the memory of each card as it is sold, or of the machine's part of one. It is 0 when unknown.
func (m *Machine) GPUMemory() unit.Bytes { return m.part(m.GPU.Sold()) }

// UsableGPUMemory returns how much of GPUMemory a program can allocate.
func (m *Machine) UsableGPUMemory() unit.Bytes { return m.part(m.GPU.Usable) }

func (m *Machine) part(size unit.Bytes) unit.Bytes {
	if m.Share > 0 {
		return size * unit.Bytes(m.Share) / wholeCard
	}
	return size
}

// Tiers that change what an offer means.
const (
	// Classic is CoreWeave's older platform, which sells GPU classes by the card.
	Classic = "classic"
	// Median marks a statistic of a marketplace, rather than a machine that was on offer.
	Median = "median"
)

// NodeSelector returns the Kubernetes label that puts a pod on a CoreWeave machine, and "" for other providers.
func (m *Machine) NodeSelector() (label, value string) {
	switch {
	case m.Provider != "coreweave":
		return "", ""
	case m.Tier == Classic:
		return "gpu.nvidia.com/class", m.InstanceType
	}
	return "node.coreweave.cloud/type", m.InstanceType
}

// Rentable reports whether a fleet of croft's could rent such a machine. It says nothing of stock.
func (o Offer) Rentable() bool {
	switch o.Provider {
	case "runpod":
		return o.Tier != "community" && !o.Spot && o.Share == 0 && !strings.Contains(o.InstanceType, "MIG")
	case "lambda":
		return !o.Spot
	case "vast":
		return true
	case "coreweave":
		// Its GB200 and GB300 come only by the rack.
		return o.Tier == "" && o.MaxCount == 0 && !strings.HasPrefix(o.GPU.Model, "GB")
	}
	return false
}

// Compare orders offers cheapest first, with unknown prices last. Of two at one price, the one with more cards comes first.
func Compare(a, b Offer) int {
	switch {
	case a.Priced != b.Priced:
		return falseFirst(b.Priced, a.Priced)
	case a.Priced && a.Hourly != b.Hourly:
		return cmp.Compare(a.Hourly, b.Hourly)
	}
	if a.Machine != b.Machine {
		if order := cmp.Or(
			cmp.Compare(b.Cards(), a.Cards()), strings.Compare(a.Provider, b.Provider), strings.Compare(a.InstanceType, b.InstanceType),
			strings.Compare(a.Tier, b.Tier), strings.Compare(a.GPU.Model, b.GPU.Model), cmp.Compare(b.GPUMemory(), a.GPUMemory()),
			cmp.Compare(b.CPUs, a.CPUs), cmp.Compare(b.Memory, a.Memory), cmp.Compare(b.Disk, a.Disk),
		); order != 0 {
			return order
		}
	}
	return cmp.Or(falseFirst(a.Spot, b.Spot), strings.Compare(a.Region, b.Region), b.AsOf.Compare(a.AsOf), strings.Compare(a.Source, b.Source))
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

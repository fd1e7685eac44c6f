package api

import (
	"math"
	"time"

	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/unit"
)

// Offer is an offer as scripts see it. A figure that is unknown is null.
type Offer struct {
	Provider     string   `json:"provider"`
	InstanceType string   `json:"instance_type"`
	Region       string   `json:"region"`
	GPU          string   `json:"gpu"`
	GPUCount     float64  `json:"gpu_count"`
	GPUMemory    *float64 `json:"gpu_memory_gb"`
	Hourly       *float64 `json:"usd_per_hour"`
	Total        *float64 `json:"total_usd,omitempty"`
	Spot         bool     `json:"spot"`
	AsOf         string   `json:"as_of"`
	Source       string   `json:"source"`
	// Rentable says that a fleet of croft's could rent it.
	Rentable     bool              `json:"rentable"`
	NodeSelector map[string]string `json:"node_selector,omitempty"`
	Tier         string            `json:"tier,omitempty"`
	Vendor       string            `json:"gpu_vendor,omitempty"`
	CPUs         *float64          `json:"cpus"`
	Memory       *float64          `json:"memory_gb"`
	Disk         *float64          `json:"disk_gb"`
	Arch         string            `json:"arch,omitempty"`
}

// OffersOf describes offers, with the cost of a period unless that is 0.
func OffersOf(offers []price.Offer, period time.Duration) []Offer {
	rows := make([]Offer, len(offers))
	for i, o := range offers {
		rows[i] = Offer{
			Provider: o.Provider, InstanceType: o.InstanceType, Region: o.Region, Tier: o.Tier, Arch: o.Arch,
			GPU: o.GPU.Model, Vendor: string(o.GPU.Vendor), GPUCount: o.Cards(), GPUMemory: statedFigure(o.GPUMemory(), unit.GiB),
			CPUs: statedFigure(o.CPUs, unit.CPU), Memory: statedFigure(o.Memory, unit.GiB), Disk: statedFigure(o.Disk, unit.GiB),
			Spot: o.Spot, AsOf: o.AsOf.Format(time.DateOnly), Source: o.Source, Rentable: o.Rentable(),
		}
		if o.Priced {
			rows[i].Hourly = new(o.Hourly.Float())
		}
		if o.Priced && period > 0 {
			rows[i].Total = new(o.Hourly.For(period).Float())
		}
		if label, value := o.NodeSelector(); label != "" {
			rows[i].NodeSelector = map[string]string{label: value}
		}
	}
	return rows
}

// statedFigure gives an amount in a unit, to two decimals, and nil for the zero that means unknown.
func statedFigure[T ~int64](amount, each T) *float64 {
	if amount == 0 {
		return nil
	}
	return new(math.Round(float64(amount)/float64(each)*100) / 100)
}

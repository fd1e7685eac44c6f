package cli

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/unit"
)

// offerJSON is an offer as scripts see it. A figure that is unknown is null.
type offerJSON struct {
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
	// Rentable is false throughout, since none of croft's backends rents machines.
	Rentable     bool              `json:"rentable"`
	NodeSelector map[string]string `json:"node_selector,omitempty"`
	Tier         string            `json:"tier,omitempty"`
	Vendor       string            `json:"gpu_vendor,omitempty"`
	CPUs         *float64          `json:"cpus"`
	Memory       *float64          `json:"memory_gb"`
	Disk         *float64          `json:"disk_gb"`
	Arch         string            `json:"arch,omitempty"`
}

func (a *app) printOffersJSON(offers []price.Offer, period time.Duration) error {
	if a.screen.terminal || len(offers) == 0 {
		return printJSON(a, offerRows(offers, period))
	}
	// A long table goes out in pieces, so that its JSON is never all in memory.
	const piece = 512
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	opening := "["
	for some := range slices.Chunk(offers, piece) {
		text.Reset()
		if err := encoder.Encode(offerRows(some, period)); err != nil {
			return err
		}
		a.printf("%s%s", opening, text.Bytes()[len("["):text.Len()-len("]\n")])
		opening = ","
	}
	a.printf("]\n")
	return nil
}

func offerRows(offers []price.Offer, period time.Duration) []offerJSON {
	rows := make([]offerJSON, len(offers))
	for i, o := range offers {
		rows[i] = offerJSON{
			Provider: o.Provider, InstanceType: o.InstanceType, Region: o.Region, Tier: o.Tier, Arch: o.Arch,
			GPU: o.GPU.Model, Vendor: string(o.GPU.Vendor), GPUCount: o.Cards(), GPUMemory: statedFigure(o.GPUMemory(), unit.GiB),
			CPUs: statedFigure(o.CPUs, unit.CPU), Memory: statedFigure(o.Memory, unit.GiB), Disk: statedFigure(o.Disk, unit.GiB),
			Spot: o.Spot, AsOf: o.AsOf.Format(time.DateOnly), Source: o.Source,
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

package estimate

import (
	"cmp"
	"math"
	"strings"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/unit"
)

// Card is what decides a GPU's speed. Rates are operations or bytes a second.
type Card struct {
	Name string
	// MatrixRate is what large 16-bit products reach, which is often far below the datasheet's peak.
	MatrixRate, Bandwidth float64
	// Link leads to another card of the machine, and HostLink to its memory. Both are one way.
	Link, HostLink float64
	FP8            bool
	// Covered is set when the published runs include cards of this generation.
	Covered bool
	// Sold is the memory that the card is sold with.
	Sold unit.Bytes
}

type generation uint8

const (
	volta generation = iota
	turing
	ampere
	ada
	hopper
	blackwell
	cdna2
	cdna3
	cdna4
)

// datasheet is in GB, TFLOPS and GB/s. A measured rate of 0 is unknown.
type datasheet struct {
	name                                      string
	generation                                generation
	memory                                    unit.Bytes
	peak, measured, bandwidth, link, hostLink float64
}

// Peaks are dense, with 32-bit accumulation. They and the bandwidths are as collected by
// stas00/ml-engineering, IST-DASLab/llmq, Lightning-AI/pytorch-lightning, dstackai/gpuhunt and
// ai-dynamo/aiconfigurator. Measured rates are from stas00/ml-engineering and mag-/gpu_benchmark.
// The A10G's peak, the bandwidths of the A100-40GB and RTX-6000-Ada and the PCIe rates were not
// checked against a source. An MI250X is two devices, and its row is one of them.
var datasheets = [...]datasheet{
	{"T4", turing, 16, 65, 0, 320, 16, 16},
	{"V100-16GB", volta, 16, 125, 96.1, 897, 150, 16},
	{"V100-32GB", volta, 32, 125, 94, 897, 150, 16},
	{"A10", ampere, 24, 125, 0, 600, 31, 31},
	{"A10G", ampere, 24, 70, 69.7, 600, 31, 31},
	{"A30", ampere, 24, 165, 0, 933, 31, 31},
	{"A40", ampere, 48, 149.7, 0, 696, 31, 31},
	{"A100-40GB", ampere, 40, 312, 0, 1555, 300, 31},
	{"A100-80GB", ampere, 80, 312, 271.2, 2000, 300, 31},
	{"A100-80GB-PCIe", ampere, 80, 312, 252.9, 1940, 31, 31},
	{"RTX-A4000", ampere, 16, 76.7, 0, 448, 31, 31},
	{"RTX-A5000", ampere, 24, 111.1, 93.9, 768, 31, 31},
	{"RTX-A6000", ampere, 48, 154.8, 131.2, 768, 31, 31},
	{"RTX-3080", ampere, 10, 59.5, 0, 760, 31, 31},
	{"RTX-3090", ampere, 24, 71, 78, 936, 31, 31},
	{"RTX-3090-Ti", ampere, 24, 80, 86, 1008, 31, 31},
	{"L4", ada, 24, 121, 91.4, 300, 31, 31},
	{"L40", ada, 48, 181, 170.3, 864, 31, 31},
	{"L40S", ada, 48, 362, 252, 864, 31, 31},
	{"RTX-6000-Ada", ada, 48, 364.2, 278.5, 960, 31, 31},
	{"RTX-4080", ada, 16, 97.5, 0, 717, 31, 31},
	{"RTX-4090", ada, 24, 165.2, 178.8, 1008, 31, 31},
	{"RTX-5060-Ti", blackwell, 16, 47.4, 0, 448, 31, 31},
	{"RTX-5080", blackwell, 16, 112.6, 0, 960, 63, 63},
	{"RTX-5090", blackwell, 32, 209.5, 0, 1792, 63, 63},
	{"RTX-PRO-6000", blackwell, 96, 503.8, 0, 1792, 63, 63},
	{"H100-PCIe", hopper, 80, 756, 499.5, 2000, 63, 63},
	{"H100-NVL", hopper, 94, 835.5, 488.5, 3900, 63, 63},
	{"H100-SXM", hopper, 80, 989, 794.5, 3350, 450, 63},
	{"H100-96GB-500W", hopper, 96, 989, 0, 2400, 450, 63},
	{"H200", hopper, 141, 989, 794.5, 4800, 450, 63},
	{"GH200-96GB", hopper, 96, 989, 852.5, 4000, 450, 63},
	{"B200", blackwell, 180, 2250, 1745, 8000, 900, 63},
	{"B300", blackwell, 288, 2250, 1769, 8000, 900, 63},
	{"GB200", blackwell, 186, 2500, 1822, 8000, 900, 63},
	{"GB300", blackwell, 288, 2500, 0, 8000, 900, 63},
	{"MI250X", cdna2, 64, 191.5, 0, 1640, 350, 63},
	{"MI300X", cdna3, 192, 1300, 668.4, 5300, 448, 63},
	{"MI325X", cdna3, 256, 1300, 784.9, 6000, 448, 63},
	{"MI355X", cdna4, 288, 2500, 1565, 8000, 535.5, 63},
	// These borrow the rates of a row above, whose chip they have.
	{"A100-40GB-PCIe", ampere, 40, 312, 252.9, 1555, 31, 31},
	{"V100-16GB-PCIe", volta, 16, 125, 96.1, 897, 16, 16},
	{"V100-32GB-PCIe", volta, 32, 125, 94, 897, 16, 16},
	{"T4G", turing, 16, 65, 0, 320, 16, 16},
	{"RTX-4080-SUPER", ada, 16, 97.5, 0, 717, 31, 31},
}

// matrixRate is the measured rate, or else the peak times the share of theirs that measured cards of a like peak reach.
// Power limits cost the fastest chips most, whatever their generation.
func (d datasheet) matrixRate() float64 {
	if d.measured > 0 {
		return d.measured
	}
	var sum, weights float64
	for _, other := range &datasheets {
		if other.measured > 0 {
			distance := math.Log(other.peak / d.peak)
			weight := 1 / (0.01 + distance*distance)
			sum, weights = sum+weight*other.measured/other.peak, weights+weight
		}
	}
	return d.peak * sum / weights
}

func (d datasheet) card() Card {
	const giga, tera = 1e9, 1e12
	return Card{
		Name: d.name, MatrixRate: d.matrixRate() * tera, Bandwidth: d.bandwidth * giga, Link: d.link * giga, HostLink: d.hostLink * giga,
		FP8: d.generation >= ada && d.generation != cdna2, Covered: d.generation >= ampere && d.generation <= blackwell, Sold: d.memory * unit.GiB,
	}
}

// CardNames lists the cards whose speed is known.
func CardNames() []string {
	names := make([]string, len(datasheets))
	for i, d := range &datasheets {
		names[i] = d.name
	}
	return names
}

// FindCard finds a card by one of CardNames, or by any spelling that package gpu knows.
func FindCard(name string) (Card, bool) {
	for _, d := range &datasheets {
		if strings.EqualFold(d.name, name) {
			return d.card(), true
		}
	}
	// A name that leaves the form open, such as "A100-80GB" in a price list, gets the first row that it fits.
	listed, known := gpu.Identify(gpu.Listing{Name: name})
	for _, d := range &datasheets {
		if known && (gpu.Spec{Models: []string{listed.Model}}).Matches(declared(d.name)) {
			return d.card(), true
		}
	}
	return Card{}, false
}

func declared(name string) gpu.Card {
	if cards, err := gpu.Declare(name, ""); err == nil && len(cards) == 1 {
		return cards[0]
	}
	return gpu.Card{}
}

// Usable is the memory that a process can have of this card when it is sold with so much, where 0 is the usual size.
func (c Card) Usable(sold unit.Bytes) unit.Bytes {
	card, _ := gpu.Identify(gpu.Listing{Name: c.Name, Memory: cmp.Or(sold, c.Sold)})
	return card.Usable
}

package gpu

import (
	"cmp"

	"github.com/croft/croft/internal/core/unit"
)

// product is a card that can be declared by name. A figure with no source is 0.
type product struct {
	short       string // what people type
	model       string // what the driver calls it
	vendor      Vendor
	soldGiB     unit.Bytes
	totalMiB    unit.Bytes // as reported; the sold size stands in when it is unknown
	reservedMiB unit.Bytes
	units       int
}

// catalogue lists first the card that a short name means when it fits several.
//
// NVIDIA: totals and reserves are from nvidia-smi captures published by the telegraf,
// NVIDIA/k8s-test-infra and nvidia_gpu_exporter projects (the larger reserve where
// they differ), and for the L4 and B300 from EC2's instance descriptions. Sold sizes
// are from providers' price lists. SMs are from `nvidia-smi mig -lgip` listings, and
// for the A100 from a published run of CUDA's deviceQuery. The T4's are from sysrqmts.com's
// specifications, and the V100's and L40S's (18,176 cores, 128 to an SM) from hmc-tech.com's.
//
// AMD: the ROCm manual's "GPU hardware specifications", and for the MI300X's total an
// amd-smi sample published by gpustack. An MI250 or MI250X appears as two devices,
// and its row is one of them.
var catalogue = [...]product{
	{"T4", "Tesla T4", NVIDIA, 16, 15360, 448, 40},
	{"T4G", "NVIDIA T4G", NVIDIA, 16, 0, 0, 0},
	{"V100", "Tesla V100-SXM2-16GB", NVIDIA, 16, 0, 0, 80},
	{"V100-32GB", "Tesla V100-SXM2-32GB", NVIDIA, 32, 0, 0, 80},
	{"V100-PCIe", "Tesla V100-PCIE-16GB", NVIDIA, 16, 0, 0, 80},
	{"V100-32GB-PCIe", "Tesla V100-PCIE-32GB", NVIDIA, 32, 0, 0, 80},
	{"A10", "NVIDIA A10", NVIDIA, 24, 0, 0, 0},
	{"A10G", "NVIDIA A10G", NVIDIA, 24, 23028, 435, 0},
	{"A30", "NVIDIA A30", NVIDIA, 24, 0, 0, 56},
	{"A40", "NVIDIA A40", NVIDIA, 48, 0, 0, 0},
	{"A100-40GB", "NVIDIA A100-SXM4-40GB", NVIDIA, 40, 40960, 518, 108},
	{"A100-80GB", "NVIDIA A100-SXM4-80GB", NVIDIA, 80, 81920, 869, 108},
	{"A100-40GB-PCIe", "NVIDIA A100-PCIE-40GB", NVIDIA, 40, 0, 0, 108},
	{"A100-80GB-PCIe", "NVIDIA A100 80GB PCIe", NVIDIA, 80, 0, 0, 108},
	{"L4", "NVIDIA L4", NVIDIA, 24, 22888, 0, 0},
	{"L40", "NVIDIA L40", NVIDIA, 48, 0, 0, 0},
	{"L40S", "NVIDIA L40S", NVIDIA, 48, 46068, 609, 142},
	{"H100", "NVIDIA H100 80GB HBM3", NVIDIA, 80, 81559, 480, 132},
	{"H100-PCIe", "NVIDIA H100 PCIe", NVIDIA, 80, 0, 0, 0},
	{"H100-NVL", "NVIDIA H100 NVL", NVIDIA, 94, 0, 0, 132},
	{"H200", "NVIDIA H200", NVIDIA, 141, 143771, 614, 0},
	{"H200-NVL", "NVIDIA H200 NVL", NVIDIA, 141, 0, 0, 0},
	{"GH200", "NVIDIA GH200", NVIDIA, 96, 0, 0, 132},
	{"B200", "NVIDIA B200", NVIDIA, 180, 183359, 728, 0},
	{"B300", "NVIDIA B300", NVIDIA, 288, 275036, 0, 0},
	{"GB200", "NVIDIA GB200", NVIDIA, 186, 189471, 742, 0},
	{"GB300", "NVIDIA GB300", NVIDIA, 288, 284208, 947, 0},

	{"RTX-A4000", "NVIDIA RTX A4000", NVIDIA, 16, 0, 0, 0},
	{"RTX-A5000", "NVIDIA RTX A5000", NVIDIA, 24, 0, 0, 0},
	{"RTX-A6000", "NVIDIA RTX A6000", NVIDIA, 48, 0, 0, 0},
	{"Quadro-RTX-4000", "Quadro RTX 4000", NVIDIA, 8, 0, 0, 0},
	{"RTX-6000", "Quadro RTX 6000", NVIDIA, 24, 0, 0, 0},
	{"RTX-4000-SFF-Ada", "NVIDIA RTX 4000 SFF Ada Generation", NVIDIA, 20, 20475, 460, 0},
	{"RTX-6000-Ada", "NVIDIA RTX 6000 Ada Generation", NVIDIA, 48, 0, 0, 0},
	{"RTX-PRO-4500", "NVIDIA RTX PRO 4500 Blackwell", NVIDIA, 32, 0, 0, 0},
	{"RTX-PRO-6000", "NVIDIA RTX PRO 6000 Blackwell", NVIDIA, 96, 0, 0, 188},

	{"RTX-2080-SUPER", "NVIDIA GeForce RTX 2080 SUPER", NVIDIA, 8, 8192, 408, 0},
	{"RTX-3060", "NVIDIA GeForce RTX 3060", NVIDIA, 12, 12288, 368, 0},
	{"RTX-3080", "NVIDIA GeForce RTX 3080", NVIDIA, 10, 10240, 397, 0},
	{"RTX-3090", "NVIDIA GeForce RTX 3090", NVIDIA, 24, 24576, 316, 0},
	{"RTX-3090-Ti", "NVIDIA GeForce RTX 3090 Ti", NVIDIA, 24, 0, 0, 0},
	{"RTX-4080", "NVIDIA GeForce RTX 4080", NVIDIA, 16, 0, 0, 0},
	{"RTX-4080-SUPER", "NVIDIA GeForce RTX 4080 SUPER", NVIDIA, 16, 16376, 434, 0},
	{"RTX-4090", "NVIDIA GeForce RTX 4090", NVIDIA, 24, 0, 0, 0},
	{"RTX-5080", "NVIDIA GeForce RTX 5080", NVIDIA, 16, 0, 0, 0},
	{"RTX-5090", "NVIDIA GeForce RTX 5090", NVIDIA, 32, 0, 0, 0},

	{"MI100", "AMD Instinct MI100", AMD, 32, 0, 0, 120},
	{"MI210", "AMD Instinct MI210", AMD, 64, 0, 0, 104},
	{"MI250X", "AMD Instinct MI250X", AMD, 64, 0, 0, 110},
	{"MI250", "AMD Instinct MI250", AMD, 64, 0, 0, 104},
	{"MI300A", "AMD Instinct MI300A", AMD, 128, 0, 0, 228},
	{"MI300X", "AMD Instinct MI300X", AMD, 192, 196592, 0, 304},
	{"MI325X", "AMD Instinct MI325X", AMD, 256, 0, 0, 304},
	{"MI350X", "AMD Instinct MI350X", AMD, 288, 0, 0, 256},
	{"MI355X", "AMD Instinct MI355X", AMD, 288, 0, 0, 256},
	{"V520", "AMD Radeon PRO V520", AMD, 8, 0, 0, 0},
	{"W6800", "AMD Radeon PRO W6800", AMD, 32, 0, 0, 60},
	{"W7800", "AMD Radeon PRO W7800", AMD, 32, 0, 0, 70},
	{"W7900", "AMD Radeon PRO W7900", AMD, 48, 0, 0, 96},
	{"RX-6700-XT", "AMD Radeon RX 6700 XT", AMD, 12, 0, 0, 40},
	{"RX-7700-XT", "AMD Radeon RX 7700 XT", AMD, 12, 0, 0, 54},
	{"RX-7800-XT", "AMD Radeon RX 7800 XT", AMD, 16, 0, 0, 60},
	{"RX-7900-XT", "AMD Radeon RX 7900 XT", AMD, 20, 0, 0, 84},
	{"RX-7900-XTX", "AMD Radeon RX 7900 XTX", AMD, 24, 0, 0, 96},
}

func (p product) card() Card {
	total := cmp.Or(p.totalMiB*unit.MiB, p.soldGiB*unit.GiB)
	return Card{
		Vendor: p.vendor, Model: p.model, Units: p.units,
		Memory: total, Usable: total - p.reservedMiB*unit.MiB, Nominal: p.soldGiB * unit.GiB,
	}
}

// lookUp returns the first product that spec matches.
func lookUp(spec Spec) (product, bool) {
	for _, p := range &catalogue {
		if spec.Matches(p.card()) {
			return p, true
		}
	}
	return product{}, false
}

// ModelNames returns the short names of the cards that can be declared without giving their memory.
func ModelNames() []string {
	var names []string
	for _, p := range &catalogue {
		if p.short == "A100-40GB" {
			names = append(names, "A100")
		}
		names = append(names, p.short)
	}
	return names
}

// KnownUnits returns the SMs or compute units of a discovered card, whose tool may not
// report them. It is 0 unless the catalogue has that model with that memory, so a
// partition or a virtual GPU is not credited with the whole chip.
func KnownUnits(c Card) int {
	for _, p := range &catalogue {
		if p.vendor == c.Vendor && c.goesBy(p.soldGiB*unit.GiB) && (Spec{Models: []string{p.model}}).Matches(c) {
			return p.units
		}
	}
	return 0
}

// KnownModel reports whether a model, as --gpu takes it, names any card of the catalogue.
func KnownModel(model string) bool {
	_, known := lookUp(Spec{Models: []string{model}})
	return known
}

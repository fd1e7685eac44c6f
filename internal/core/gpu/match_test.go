package gpu

import (
	"slices"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/unit"
)

// shelf holds cards as their drivers report them.
var shelf = []struct {
	key, model string
	mib        unit.Bytes
}{
	{"t4", "Tesla T4", 15360},
	{"a10", "NVIDIA A10", 23028},
	{"a10g", "NVIDIA A10G", 23028},
	{"l4", "NVIDIA L4", 22888},
	{"l40", "NVIDIA L40", 46068},
	{"l40s", "NVIDIA L40S", 46068},
	{"a100-40", "NVIDIA A100-SXM4-40GB", 40960},
	{"a100-80", "NVIDIA A100-SXM4-80GB", 81920},
	{"a100-pcie", "NVIDIA A100 80GB PCIe", 81920},
	{"h100", "NVIDIA H100 80GB HBM3", 81559},
	{"h100-pcie", "NVIDIA H100 PCIe", 81559},
	{"h100-nvl", "NVIDIA H100 NVL", 95830},
	{"gh200", "NVIDIA GH200 480GB", 97871},
	{"h200", "NVIDIA H200", 143771},
	{"b200", "NVIDIA B200", 183359},
	{"gb200", "NVIDIA GB200", 189471},
	{"2080ti", "NVIDIA GeForce RTX 2080 Ti", 11264},
	{"3090", "NVIDIA GeForce RTX 3090", 24576},
	{"3090ti", "NVIDIA GeForce RTX 3090 Ti", 24564},
	{"4070tis", "NVIDIA GeForce RTX 4070 Ti SUPER", 16376},
	{"4090", "NVIDIA GeForce RTX 4090", 24564},
	{"a6000", "NVIDIA RTX A6000", 49140},
	{"6000ada", "NVIDIA RTX 6000 Ada Generation", 49140},
	{"pro6000", "NVIDIA RTX PRO 6000 Blackwell Server Edition", 97887},
	{"amd-mi100", "Arcturus GL-XL [Instinct MI100]", 32752},
	{"amd-mi300x", "AMD Instinct MI300X", 196592},
	{"amd-w7900", "AMD Radeon PRO W7900", 49136},
	{"amd-7900", "Navi 31 [Radeon RX 7900 XT/7900 XTX]", 24560},
	{"amd-7900xt", "Radeon RX 7900 XT", 20464},
}

func TestMatches(t *testing.T) {
	for text, want := range map[string]string{
		"16GB":             "t4 4070tis",
		"24GB":             "a10 a10g l4 3090 3090ti 4090 amd-7900",
		"40GB":             "a100-40",
		"48GB":             "l40 l40s a6000 6000ada amd-w7900",
		"46068MiB":         "l40 l40s",
		"80GB":             "a100-80 a100-pcie h100 h100-pcie",
		"96GB":             "gh200 pro6000",
		"141GB":            "h200",
		"12GB":             "",
		"141GB..":          "h200 b200 gb200 amd-mi300x",
		"81GB..94GB":       "h100-nvl",
		"25GB..47GB":       "a100-40 amd-mi100",
		"..16GB":           "t4 2080ti 4070tis",
		"amd:32GB..48GB":   "amd-mi100 amd-w7900",
		"A10":              "a10",
		"a10g,L4":          "a10g l4",
		"L40":              "l40",
		"NVIDIA T4":        "t4",
		"A100":             "a100-40 a100-80 a100-pcie",
		"A100-40GB":        "a100-40",
		"A100 40 GB":       "a100-40",
		"A100:80GB":        "a100-80 a100-pcie",
		"a100-sxm":         "a100-40 a100-80",
		"H100":             "h100 h100-pcie h100-nvl",
		"H100-80GB":        "h100 h100-pcie",
		"H100 80GB HBM3":   "h100",
		"H100_NVLINK_80GB": "h100",
		"H100 SXM":         "h100",
		"H100SXM5":         "h100",
		"H100 PCIe":        "h100-pcie",
		"H100NVL":          "h100-nvl",
		"H200":             "h200",
		"H200 SXM":         "h200",
		"L40S PCIe":        "l40s",
		"GH200-96GB":       "gh200",
		"B200":             "b200",
		"4090":             "4090",
		"RTX4090":          "4090",
		"rtx-4090":         "4090",
		"RX 4090":          "",
		"3090":             "3090",
		"RTX3090Ti":        "3090ti",
		"4070 Ti":          "",
		"rtx4070tisuper":   "4070tis",
		"A6000":            "a6000",
		"RTXA6000":         "a6000",
		"RTX 6000":         "",
		"RTX6000Ada":       "6000ada",
		"RTXPRO6000":       "pro6000",
		"W7900":            "amd-w7900",
		"7900 XTX":         "amd-7900",
		"mi100,MI300X":     "amd-mi100 amd-mi300x",
		"MI300":            "",
		"Instinct":         "amd-mi100 amd-mi300x",
		"GPU":              "",
	} {
		spec := mustParse(t, text)
		var got []string
		for _, s := range shelf {
			card := Card{Vendor: NVIDIA, Model: s.model, Memory: s.mib * mib}
			if strings.HasPrefix(s.key, "amd-") {
				card.Vendor = AMD
			}
			if spec.Matches(card) {
				got = append(got, s.key)
			}
		}
		if !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%q matches %v, want [%s]", text, got, want)
		}
	}
}

func TestSpellingsOfOneCardMatchEachOther(t *testing.T) {
	spellings := []string{"H100 80GB HBM3", "H100_NVLINK_80GB", "H100 SXM"}
	for _, asked := range spellings {
		for _, model := range append(spellings, "H100 PCIe") {
			if got := mustParse(t, asked).Matches(Card{Model: model, Memory: 80 * gib}); got != (model != "H100 PCIe") {
				t.Errorf("%q matches %q: %v", asked, model, got)
			}
		}
	}
}

func TestUnknownMemoryMeetsNoBound(t *testing.T) {
	for _, text := range []string{"24GB", "24GB..", "..48GB"} {
		if mustParse(t, text).Matches(Card{Model: "G2"}) {
			t.Errorf("%q matches a card of unknown memory", text)
		}
	}
}

func BenchmarkMatches(b *testing.B) {
	spec := Spec{Models: []string{"A100", "H100"}, MinMemory: 80 * gib}
	card := Card{Vendor: NVIDIA, Model: "NVIDIA H100 80GB HBM3", Memory: 81559 * mib}
	for b.Loop() {
		spec.Matches(card)
	}
}

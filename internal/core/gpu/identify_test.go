package gpu

import (
	"testing"

	"github.com/croft/croft/internal/core/unit"
)

func TestIdentify(t *testing.T) {
	for want, listings := range map[string][]Listing{
		"H100-SXM": {
			{Name: "NVIDIA H100 80GB HBM3"}, {Name: "H100_NVLINK_80GB"}, {Name: "H100 SXM"},
			{Name: "H100", Memory: 81559 * mib, Form: FormIn("gpu_8x_h100_sxm5")},
		},
		"H100-PCIe":       {{Name: "H100_PCIE_80GB"}, {Name: "H100", Form: FormIn("h100-NVLink-PCIe")}, {Name: "H100 PCIe", Form: "SXM"}},
		"H100-NVL":        {{Name: "H100NVL"}, {Name: "H100", Memory: 94 * gib}},
		"H100":            {{Name: "h100"}, {Name: "H100-80GB"}},
		"H200":            {{Name: "H200"}, {Name: "H200-SXM"}},
		"A100":            {{Name: "A100"}},
		"A100-80GB-SXM":   {{Name: "A100_NVLINK_80GB"}, {Name: "A100 SXM4", Memory: 81920 * mib}},
		"A100-40GB-PCIe":  {{Name: "A100_PCIE_40GB"}},
		"GH200":           {{Name: "GH200 480GB"}},
		"L4":              {{Name: "L4", Memory: 22888 * mib, Form: "SXM"}},
		"RTX-PRO-6000":    {{Name: "RTXPRO6000"}, {Name: "RTX PRO Server 6000"}, {Name: "NVIDIA RTX PRO 6000 Blackwell Server Edition"}},
		"RTX-6000":        {{Name: "RTX6000"}, {Name: "Q RTX 6000"}},
		"RTX-6000-Ada":    {{Name: "RTX 6000Ada"}},
		"RTX-4080-SUPER":  {{Name: "RTX 4080S"}},
		"RTX-4090-48GB":   {{Name: "RTX 4090", Memory: 49140 * mib}},
		"RTX-5060-Ti":     {{Name: "RTX_5060_Ti"}},
		"Quadro-RTX-4000": {{Name: "Quadro_RTX_4000"}},
		"MI300X":          {{Name: "AMD Instinct MI300X OAM"}},
		"V520":            {{Name: "Radeon Pro V520"}},
	} {
		for _, l := range listings {
			if card, _ := Identify(l); card.Model != want {
				t.Errorf("%+v is %q, want %q", l, card.Model, want)
			}
		}
	}
}

func TestIdentifyDoesNotGuessMemory(t *testing.T) {
	for name, want := range map[string]unit.Bytes{"A100 SXM": 0, "V100": 0, "Mystery 9": 0, "H100": 80 * gib} {
		if card, _ := Identify(Listing{Name: name}); card.Sold() != want {
			t.Errorf("%s has %s, want %s", name, card.Sold(), want)
		}
	}
}

func TestEveryProductKeepsItsIdentity(t *testing.T) {
	seen := map[string]bool{}
	for _, p := range &catalogue {
		card, known := Identify(Listing{Name: p.model, Memory: p.soldGiB * gib})
		again, _ := Identify(Listing{Name: card.Model, Memory: card.Memory, Vendor: card.Vendor})
		switch {
		case !known || seen[card.Model] || again.Model != card.Model || again.Usable != card.Usable:
			t.Errorf("%s is %+v (known: %v), and then %+v", p.model, card, known, again)
		case card.Usable <= 0 || card.Usable > card.Memory:
			t.Errorf("%s has %s usable of %s", p.model, card.Usable, card.Memory)
		}
		seen[card.Model] = true
		for _, name := range []string{p.short, p.model, card.Model} {
			if !mustParse(t, name).Listed().Matches(card) {
				t.Errorf("%q does not match %s", name, card.Model)
			}
		}
	}
}

package gpu

import (
	"slices"
	"strings"
	"testing"
)

func TestVisible(t *testing.T) {
	first, second := Card{Vendor: NVIDIA, Index: 2, Selector: "GPU-a"}, Card{Vendor: NVIDIA, UUID: "GPU-b"}
	numbered := Card{Vendor: NVIDIA, Index: 3, UUID: "GPU-substitute", Selector: "3"}
	slice := Card{Vendor: NVIDIA, Index: 1, UUID: "GPU-c", MIG: true, Selector: "MIG-d"}
	amd := []Card{{Vendor: AMD, Selector: "GPU-00000000000000ff"}, {Vendor: AMD, Selector: "5"}}
	for name, c := range map[string]struct {
		cards     []Card
		hasNVIDIA bool
		want      string
	}{
		"none":                 {nil, false, "CUDA= ROCR= HIP="},
		"none beside cards":    {nil, true, "CUDA= ROCR= HIP="},
		"NVIDIA":               {[]Card{first, second}, true, "CUDA=GPU-a,GPU-b ROCR= HIP= CUDA_DEVICE_ORDER=PCI_BUS_ID"},
		"one has no UUID":      {[]Card{first, numbered}, true, "CUDA=2,3 ROCR= HIP= CUDA_DEVICE_ORDER=PCI_BUS_ID"},
		"a slice":              {[]Card{slice}, true, "CUDA=MIG-d ROCR= HIP= CUDA_DEVICE_ORDER=PCI_BUS_ID"},
		"a slice and an index": {[]Card{slice, numbered}, true, "CUDA=MIG-d,3 ROCR= HIP= CUDA_DEVICE_ORDER=PCI_BUS_ID"},
		"AMD":                  {amd, false, "ROCR=GPU-00000000000000ff,5"},
		"AMD beside NVIDIA":    {amd, true, "CUDA= ROCR=GPU-00000000000000ff,5 HIP=0,1"},
		"both":                 {[]Card{amd[1], first}, true, "CUDA=GPU-a ROCR=5 HIP=0 CUDA_DEVICE_ORDER=PCI_BUS_ID"},
	} {
		set, unset := Visible(c.cards, c.hasNVIDIA)
		if got := strings.ReplaceAll(strings.Join(set, " "), "_VISIBLE_DEVICES", ""); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
		covered := slices.Clone(unset)
		for _, pair := range set {
			variable, _, _ := strings.Cut(pair, "=")
			covered = append(covered, variable)
		}
		slices.Sort(covered)
		if want := []string{cudaOrder, cudaVisible, gpuOrdinal, hipVisible, rocrVisible}; !slices.Equal(covered, want) {
			t.Errorf("%s: sets or removes %v, want each of %v once", name, covered, want)
		}
	}
}

package gpu

import (
	"slices"
	"strconv"
	"strings"
)

const (
	cudaVisible = "CUDA_VISIBLE_DEVICES"
	cudaOrder   = "CUDA_DEVICE_ORDER"
	rocrVisible = "ROCR_VISIBLE_DEVICES"
	hipVisible  = "HIP_VISIBLE_DEVICES"
	gpuOrdinal  = "GPU_DEVICE_ORDINAL"
)

// Visible returns the environment that shows a task these cards and no others:
// NAME=value pairs to set, and names to remove. Every variable that selects
// cards is in one list or the other, so the submitter's values cannot get through.
// A card whose Selector is a slice's UUID shows only that slice.
func Visible(cards []Card, machineHasNVIDIA bool) (set, unset []string) {
	nvidia := slices.DeleteFunc(slices.Clone(cards), func(c Card) bool { return c.Vendor == AMD })
	amd := slices.DeleteFunc(slices.Clone(cards), func(c Card) bool { return c.Vendor != AMD })

	// HIP applies GPU_DEVICE_ORDINAL and HIP_VISIBLE_DEVICES, or failing that
	// CUDA_VISIBLE_DEVICES, as indexes into what ROCR_VISIBLE_DEVICES has left.
	if len(amd) > 0 && len(nvidia) == 0 && !machineHasNVIDIA {
		return []string{rocrVisible + "=" + selectors(amd)}, []string{cudaVisible, cudaOrder, hipVisible, gpuOrdinal}
	}
	// Here CUDA_VISIBLE_DEVICES is for NVIDIA's cards, so HIP needs a list of its own.
	everyAMD := make([]string, len(amd))
	for i := range amd {
		everyAMD[i] = strconv.Itoa(i)
	}
	set = []string{
		cudaVisible + "=" + cudaSelectors(nvidia),
		rocrVisible + "=" + selectors(amd),
		hipVisible + "=" + strings.Join(everyAMD, ","),
	}
	if len(nvidia) == 0 {
		return set, []string{cudaOrder, gpuOrdinal}
	}
	return append(set, cudaOrder+"=PCI_BUS_ID"), []string{gpuOrdinal}
}

// cudaSelectors never mixes indexes with UUIDs, which CUDA does not promise to read.
// The exception is a slice: it has no index, and its card's would select another slice.
func cudaSelectors(cards []Card) string {
	if !slices.ContainsFunc(cards, func(c Card) bool { return allDigits(c.Selector) }) {
		return selectors(cards)
	}
	indexes := make([]string, len(cards))
	for i, c := range cards {
		if indexes[i] = c.Selector; !allDigits(c.Selector) && !strings.HasPrefix(c.Selector, "MIG-") {
			indexes[i] = strconv.Itoa(c.Index)
		}
	}
	return strings.Join(indexes, ",")
}

func selectors(cards []Card) string {
	names := make([]string, len(cards))
	for i, c := range cards {
		if names[i] = c.Selector; c.Selector == "" {
			names[i] = c.UUID
		}
	}
	return strings.Join(names, ",")
}

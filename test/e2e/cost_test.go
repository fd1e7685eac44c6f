package e2e

import "testing"

func TestCostPaysForWholeNodesAndDoubtsMissingHardware(t *testing.T) {
	u := bareUser(t, "HF_HUB_OFFLINE=1", "HF_ENDPOINT=http://127.0.0.1:9")
	type quote struct {
		Hourly     float64 `json:"cost_per_hr"`
		Confidence string
	}
	cost := func(flags ...string) []quote {
		return decode[[]quote](u, append([]string{"cost", "--model", "Qwen/Qwen3-8B", "--tokens", "50M"}, flags...)...)
	}
	equal(u, "one H100 at CoreWeave", cost("-g", "H100", "--provider", "coreweave")[0], quote{49.24, "normal"})
	equal(u, "FP8 on an A100", cost("-g", "A100", "--precision", "fp8")[0].Confidence, "low")
}

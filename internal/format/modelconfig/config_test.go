package modelconfig

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/estimate"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/published"
)

const tiny = `{"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 16, "vocab_size": 10`

func TestCountsWeights(t *testing.T) {
	// A layer has 256 of attention, 384 of MLP and 16 of norms; the ends have 168.
	for extra, want := range map[string][2]int64{
		``:                              {1480, 1480},
		`, "tie_word_embeddings": true`: {1400, 1400},
		`, "num_key_value_heads": 1`:    {1352, 1352},
		`, "head_dim": 8`:               {1992, 1992},
		`, "model_type": "qwen"`:        {1096, 1096},
		`, "num_local_experts": 4, "num_experts_per_tok": 1`: {3848, 1544},
	} {
		for _, text := range []string{tiny + extra + "}", "\ufeff" + `{"text_config": ` + tiny + extra + "}}"} {
			if m, err := Read("c", []byte(text)); err != nil || [2]int64{m.Shape.Params, m.Shape.Active} != want {
				t.Errorf("%s: %+v, %v; want %v", text, m.Shape, err, want)
			}
		}
	}
	if m, _ := Read("c", []byte(tiny+`, "quantization_config": {"quant_method": "awq"}}`)); m.Quant != estimate.FourBit {
		t.Error("AWQ weights are not 4-bit")
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"hidden_size\": \"8\"}":     "c:2: croft cannot use a JSON string for hidden_size",
		"{\n\n,":                         "c:3: invalid character",
		"{}":                             "the number of layers is 0",
		tiny + `, "model_type": "bert"}`: `does not model the "bert"`,
		tiny + `, "num_experts": 4}`:     "0 of 4 experts",
	} {
		if _, err := Read("c", []byte(text)); !refuse.Is(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}

func TestPublishedConfigs(t *testing.T) {
	dir := published.Dir(t, "training")
	// Billions, in all and active. Multimodal models are without their other towers.
	for name, want := range map[string][2]float64{
		"gpt2": {0.124, 0.124}, "Qwen--Qwen3-0.6B": {0.596, 0.596}, "Qwen--Qwen3-30B-A3B": {30.53, 3.353}, "Qwen--Qwen3-VL-8B-Instruct": {8.19, 8.19},
		"Qwen--Qwen3.5-27B": {27, 27}, "deepseek-ai--DeepSeek-V3": {671, 37.55}, "google--gemma-4-26B-A4B": {25.2, 3.8},
		"meta-llama--Llama-4-Scout-17B-16E-Instruct": {107.8, 17.1}, "meta-llama--Meta-Llama-3.1-70B": {70.55, 70.55},
		"meta-llama--Meta-Llama-3.1-8B": {8.03, 8.03}, "mistralai--Mixtral-8x7B-v0.1": {46.7, 12.88}, "openai--gpt-oss-20b": {20.91, 4.19},
	} {
		data, err := os.ReadFile(filepath.Join(dir, "hf", name+".json"))
		if err != nil {
			t.Fatal(err)
		}
		m, err := Read(name, data)
		if err != nil || math.Abs(float64(m.Shape.Params)/want[0]/1e9-1) > 0.01 || math.Abs(float64(m.Shape.Active)/want[1]/1e9-1) > 0.025 {
			t.Errorf("%s: %+v, %v; want %v", name, m.Shape, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(tiny + `, "num_experts": 4, "top_k_experts": 2, "sliding_window": 4, "layer_types": ["linear_attention"], "kv_lora_rank": 2}`))
	card, _ := estimate.FindCard("H200")
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := Read("c", data)
		if s := (estimate.Setup{Shape: m.Shape, SeqLen: 128}); err == nil && !(s.Speed(card) > 0 && s.Memory().Peak() > 0) || err != nil && !refuse.Is(err) {
			t.Fatalf("%+v, %v", m, err)
		}
	})
}

package modelconfig

import (
	"cmp"
	"strings"

	"github.com/croft/croft/internal/core/estimate"
)

// shape counts the matrices, and leaves out the biases and the small norms, which are under 1% of a model.
func (c config) shape() estimate.Shape {
	s := estimate.Shape{
		Layers: cmp.Or(c.Layers, c.NLayer, c.NLayers, c.NumLayers), Hidden: cmp.Or(c.Hidden, c.NEmbd, c.DModel),
		Heads: cmp.Or(c.Heads, c.NHead, c.NHeads), Vocab: c.Vocab, Gated: c.gated(), Tied: c.tied(),
		Experts: cmp.Or(c.LocalExperts, c.Experts, c.RoutedExperts),
	}
	s.KVHeads, s.HeadDim = cmp.Or(c.KVHeads, c.NumKVHeads, s.Heads), cmp.Or(c.PlainDim+c.RotaryDim, c.HeadDim, s.Hidden/max(1, s.Heads))
	if c.MultiQuery && !c.NewDecoder {
		s.KVHeads = 1
	}
	s.FFN = cmp.Or(c.FFN, c.NInner, c.FFNDim, c.FFNHidden, 4*s.Hidden)
	if c.Type == "qwen" {
		s.FFN /= 2 // the first Qwen gives the two branches together
	}
	s.Local, s.Window = c.window(s.Layers)

	hidden, layers := float64(s.Hidden), float64(s.Layers)
	matrices := 2.0
	if s.Gated {
		matrices = 3
	}
	mlp := func(width int) float64 { return matrices * hidden * float64(width) }
	always := c.attention(s) + (2*layers+1)*hidden + hidden*float64(s.Vocab)
	if !s.Tied {
		always += hidden * float64(s.Vocab)
	}
	dense, sparse := mlp(cmp.Or(c.DenseFFN, s.FFN)), 0.0
	if s.Experts > 1 {
		shared := c.sharedWidth(s.FFN)
		s.FFN, s.ExpertsPerToken = cmp.Or(c.ExpertFFN, s.FFN), cmp.Or(c.PerToken, c.TopK)
		sparse = float64(max(0, s.Layers-max(0, c.FirstDense)) / max(1, c.SparseStep, c.Interleave))
		always += sparse * (mlp(shared) + hidden*float64(s.Experts))
	} else {
		s.Experts = 0
	}
	always += (layers - sparse) * dense
	count := func(experts int) int64 { return int64(max(0, min(always+sparse*float64(experts)*mlp(s.FFN), 1e18))) }
	s.Params, s.Active = count(s.Experts), count(s.ExpertsPerToken)
	return s
}

// sharedWidth is that of the MLP that every token passes through beside its experts.
func (c config) sharedWidth(ffn int) int {
	if c.BesideMLP || strings.HasPrefix(c.Type, "llama4") {
		return ffn
	}
	return cmp.Or(c.SharedFFN, c.SharedExperts*cmp.Or(c.ExpertFFN, ffn))
}

// attention counts the weights of every layer's attention.
func (c config) attention(s estimate.Shape) float64 {
	hidden, heads := float64(s.Hidden), float64(s.Heads)
	query := heads * float64(s.HeadDim)
	layer := 2*hidden*query + 2*hidden*float64(s.KVHeads)*float64(s.HeadDim)
	if c.OutputGate {
		layer += hidden * query
	}
	if c.KeyRank > 0 {
		value := heads * float64(c.ValueDim)
		layer = hidden * query
		if c.QueryRank > 0 {
			layer = float64(c.QueryRank) * (hidden + query)
		}
		layer += hidden*float64(c.KeyRank+c.RotaryDim) + float64(c.KeyRank)*(heads*float64(c.PlainDim)+value) + value*hidden
	}
	linear := float64(min(c.layersOf("linear"), s.Layers))
	linearLayer := hidden * (2*float64(c.LinearKeyHeads)*float64(c.LinearKeyDim) + 3*float64(c.LinearValueHeads)*float64(c.LinearValueDim))
	return (float64(s.Layers)-linear)*layer + linear*cmp.Or(linearLayer, layer)
}

func (c config) layersOf(kind string) (n int) {
	for _, name := range c.LayerTypes {
		if strings.HasPrefix(name, kind) {
			n++
		}
	}
	return n
}

func (c config) window(layers int) (local, window int) {
	// Linear attention works through a sequence in short chunks.
	const chunk = 64
	switch {
	case c.layersOf("linear") > 0:
		return min(layers, c.layersOf("linear")), chunk
	case c.Window <= 0, c.UseWindow != nil && !*c.UseWindow:
		return 0, 0
	case len(c.LayerTypes) > 0:
		return min(layers, c.layersOf("sliding")), c.Window
	case c.Type == "gemma2":
		return layers / 2, c.Window
	case c.WindowPattern > 0, strings.HasPrefix(c.Type, "gemma3"):
		return layers - layers/cmp.Or(max(0, c.WindowPattern), 6), c.Window
	}
	return layers, c.Window
}

func (c config) gated() bool {
	switch c.Type {
	case "gpt2", "gptj", "gpt_neo", "gpt_neox", "gpt_bigcode", "opt", "bloom", "falcon", "mpt", "phi", "starcoder2", "codegen":
		return false
	}
	return strings.HasPrefix(c.Type, "gemma") || !strings.HasPrefix(c.Activation, "gelu") && !strings.HasPrefix(c.Activation, "relu")
}

// tied follows the architecture's default where the file is silent.
func (c config) tied() bool {
	if c.Tied != nil {
		return *c.Tied
	}
	switch c.Type {
	case "gpt2", "gpt_neo", "gpt_bigcode", "opt", "bloom", "falcon", "mpt", "starcoder2", "cohere":
		return true
	}
	return strings.HasPrefix(c.Type, "gemma")
}

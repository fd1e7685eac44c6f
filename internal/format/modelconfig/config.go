// Package modelconfig reads a model's shape from its Hugging Face config.json.
package modelconfig

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/croft/croft/internal/core/estimate"
	"github.com/croft/croft/internal/core/refuse"
)

// Model is what a config.json says about the cost of training.
type Model struct {
	Shape estimate.Shape
	// Quant is how the repository's weights are stored.
	Quant estimate.Quant
	// Doubts name the parts of the model that Shape leaves out or simplifies.
	Doubts []string
}

// config has every architecture's spelling of each size.
type config struct {
	Type           string    `json:"model_type"`
	EncoderDecoder bool      `json:"is_encoder_decoder"`
	Text           *config   `json:"text_config"`
	Language       *config   `json:"llm_config"`
	Vision         *struct{} `json:"vision_config"`
	Tied           *bool     `json:"tie_word_embeddings"`
	Vocab          int       `json:"vocab_size"`

	Layers    int `json:"num_hidden_layers"`
	NLayer    int `json:"n_layer"`
	NLayers   int `json:"n_layers"`
	NumLayers int `json:"num_layers"`

	Hidden int `json:"hidden_size"`
	NEmbd  int `json:"n_embd"`
	DModel int `json:"d_model"`

	Heads      int  `json:"num_attention_heads"`
	NHead      int  `json:"n_head"`
	NHeads     int  `json:"n_heads"`
	KVHeads    int  `json:"num_key_value_heads"`
	NumKVHeads int  `json:"num_kv_heads"`
	MultiQuery bool `json:"multi_query"`
	NewDecoder bool `json:"new_decoder_architecture"`
	HeadDim    int  `json:"head_dim"`
	OutputGate bool `json:"attn_output_gate"`

	// Latent attention.
	QueryRank int `json:"q_lora_rank"`
	KeyRank   int `json:"kv_lora_rank"`
	PlainDim  int `json:"qk_nope_head_dim"`
	RotaryDim int `json:"qk_rope_head_dim"`
	ValueDim  int `json:"v_head_dim"`

	// Linear attention.
	LinearKeyHeads   int `json:"linear_num_key_heads"`
	LinearKeyDim     int `json:"linear_key_head_dim"`
	LinearValueHeads int `json:"linear_num_value_heads"`
	LinearValueDim   int `json:"linear_value_head_dim"`

	LayerTypes    []string `json:"layer_types"`
	Window        int      `json:"sliding_window"`
	UseWindow     *bool    `json:"use_sliding_window"`
	WindowPattern int      `json:"sliding_window_pattern"`

	FFN        int    `json:"intermediate_size"`
	NInner     int    `json:"n_inner"`
	FFNDim     int    `json:"ffn_dim"`
	FFNHidden  int    `json:"ffn_hidden_size"`
	DenseFFN   int    `json:"intermediate_size_mlp"`
	Activation string `json:"hidden_act"`

	LocalExperts  int  `json:"num_local_experts"`
	Experts       int  `json:"num_experts"`
	RoutedExperts int  `json:"n_routed_experts"`
	PerToken      int  `json:"num_experts_per_tok"`
	TopK          int  `json:"top_k_experts"`
	ExpertFFN     int  `json:"moe_intermediate_size"`
	SharedExperts int  `json:"n_shared_experts"`
	SharedFFN     int  `json:"shared_expert_intermediate_size"`
	BesideMLP     bool `json:"enable_moe_block"`
	FirstDense    int  `json:"first_k_dense_replace"`
	SparseStep    int  `json:"decoder_sparse_step"`
	Interleave    int  `json:"interleave_moe_layer_step"`

	Quantization struct {
		Method   string `json:"quant_method"`
		Bits     int    `json:"bits"`
		FourBit  bool   `json:"load_in_4bit"`
		EightBit bool   `json:"load_in_8bit"`
	} `json:"quantization_config"`
}

// Read parses a config.json. Its errors are refusals that begin with name.
func Read(name string, data []byte) (Model, error) {
	var outer config
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err == nil {
		err = json.Unmarshal(data, &outer)
	}
	line := func(offset int64) int { return 1 + bytes.Count(data[:min(int(offset), len(data))], []byte("\n")) }
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return Model{}, refuse.Errorf("%s:%d: croft cannot use a JSON %s for %s; check that this is a model's config.json", name, line(wrong.Offset), wrong.Value, cmp.Or(wrong.Field, "the whole file"))
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return Model{}, refuse.Errorf("%s:%d: %w; download the file again", name, line(syntax.Offset), err)
	}
	if err != nil {
		return Model{}, refuse.Errorf("%s: %w", name, err)
	}
	c := *cmp.Or(outer.Text, outer.Language, &outer)
	c.Type, c.Tied = cmp.Or(c.Type, outer.Type), cmp.Or(c.Tied, outer.Tied)
	if outer.EncoderDecoder || strings.Contains(c.Type, "bert") || strings.Contains(c.Type, "mamba") || strings.HasPrefix(c.Type, "rwkv") {
		return Model{}, refuse.Errorf("%s: croft does not model the %.64q architecture, only decoder-only transformers", name, c.Type)
	}
	m := Model{Shape: c.shape(), Quant: outer.quant()}
	if err := m.Shape.Validate(); err != nil {
		return Model{}, refuse.Errorf("%s: %w; the file may leave sizes to its architecture's defaults, so write them in", name, err)
	}
	if outer.Vision != nil {
		m.Doubts = append(m.Doubts, "only the text part of this model is counted")
	}
	if c.layersOf("linear") > 0 {
		m.Doubts = append(m.Doubts, "no measured run has linear attention")
	}
	return m, nil
}

// quant leaves out MXFP4 and FP8 weights, which trainers expand to 16 bits.
func (c config) quant() estimate.Quant {
	switch q := c.Quantization; {
	case q.EightBit, q.Bits > 4:
		return estimate.EightBit
	case q.FourBit, q.Bits > 0, q.Method == "awq", q.Method == "gptq":
		return estimate.FourBit
	}
	return estimate.Unquantised
}

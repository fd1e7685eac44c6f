// Package estimate predicts the memory, speed and cost of training a language
// model, from what the hardware has to store, multiply and move.
//
// Memory is counted from the tensors alone. Speed has a few efficiencies, which
// bench/fit takes from published runs and writes to fitted.go.
package estimate

import (
	"cmp"
	"strings"
)

// Setup is how a model is trained. A count that is 0 means 1.
type Setup struct {
	Shape     Shape
	Objective Objective
	// Rank is the adapters' rank, and 0 for a full fine-tune.
	Rank    int
	Targets Targets
	// TrainEmbeddings trains whole copies of the embedding and the head beside the adapters.
	TrainEmbeddings bool
	Quant           Quant
	Precision       Precision
	Optimizer       Optimizer

	// SeqLen is the length of a micro-batch's sequences, padding included.
	SeqLen int
	// Batch counts the rows of a micro-batch on one data-parallel rank, and Accum the micro-batches of a step.
	Batch, Accum  int
	Checkpointing Checkpointing
	Offload       Offload
	// EagerAttention stores the whole matrix of scores, which flash attention does not.
	EagerAttention bool
	// Fused is set when a layer's element-wise work is compiled or in fused kernels.
	Fused bool
	Loss  Loss

	GPUs     int
	Sharding Sharding
	// Tensor, Pipeline and Context are the numbers of cards that split a layer, the layers and a sequence.
	Tensor, Pipeline, Context int
}

// Objective is what the loss compares, which decides how often a row goes through the model.
type Objective string

// The objectives. The zero value is Supervised.
const (
	Supervised Objective = ""
	// DPO scores two answers under the model and under a frozen reference. IPO and BCO cost the same.
	DPO Objective = "dpo"
	// ORPO scores two answers with no reference. SimPO and CPO cost the same.
	ORPO Objective = "orpo"
	// KTO scores one answer, and a mismatched one for its baseline, under the model and a reference.
	KTO Objective = "kto"
	// Reward gives each of two answers one number, and so has no logits.
	Reward Objective = "reward"
)

func (o Objective) String() string { return cmp.Or(string(o), "sft") }

// Sequences is how many sequences of a row are trained on.
func (o Objective) Sequences() int {
	if o == DPO || o == ORPO || o == Reward {
		return 2
	}
	return 1
}

// extraForwards counts the passes without gradients for each trained sequence.
func (o Objective) extraForwards() float64 {
	switch o {
	case DPO:
		return 1
	case KTO:
		return 3
	default:
		return 0
	}
}

// Targets is a set of the matrices that get adapters.
type Targets uint8

// The matrices of a layer, and the output head.
const (
	Query Targets = 1 << iota
	Key
	Value
	Output
	Gate
	Up
	Down
	Head

	Attention = Query | Key | Value | Output
	MLP       = Gate | Up | Down
	AllLinear = Attention | MLP
)

// ParseTarget reads a module's name, with or without its path, as the common architectures spell it.
func ParseTarget(name string) (Targets, bool) {
	name = strings.ToLower(strings.TrimSpace(name))
	switch strings.TrimSuffix(name[strings.LastIndexByte(name, '.')+1:], "_proj") {
	case "q", "query", "wq", "q_a", "q_b":
		return Query, true
	case "k", "key", "wk":
		return Key, true
	case "v", "value", "wv":
		return Value, true
	case "o", "output", "out", "dense", "wo", "c":
		return Output, true
	case "qkv", "c_attn", "query_key_value", "wqkv", "w_pack":
		return Query | Key | Value, true
	case "gate", "w1":
		return Gate, true
	case "up", "w3", "fc1", "c_fc", "dense_h_to_4h":
		return Up, true
	case "down", "w2", "fc2", "dense_4h_to_h":
		return Down, true
	case "gate_up":
		return Gate | Up, true
	case "lm_head", "embed_tokens":
		return Head, true
	case "all", "all-linear", "all_linear":
		return AllLinear, true
	}
	return 0, false
}

// Quant is how the frozen weights of the layers are stored.
type Quant string

// The kinds of storage. The zero value is 16-bit.
const (
	Unquantised Quant = ""
	FourBit     Quant = "4bit"
	EightBit    Quant = "8bit"
)

// Precision is the number format of the trained weights and of the arithmetic.
type Precision string

// The precisions. The zero value is Half.
const (
	// Half keeps weights, gradients and optimizer state in 16 bits.
	Half Precision = ""
	// Mixed keeps them in 32 bits, and computes in 16.
	Mixed Precision = "mixed"
	// FP8 is Mixed with the layers' matrix products in 8 bits, on cards that can.
	FP8 Precision = "fp8"
	// FP32 stores and computes in 32 bits.
	FP32 Precision = "fp32"
)

func (p Precision) String() string { return cmp.Or(string(p), "bf16") }

// Checkpointing is how much of a layer is computed again in the backward pass.
type Checkpointing string

// The kinds of checkpointing. The zero value keeps everything.
const (
	KeepAll Checkpointing = ""
	// Selective keeps attention's result and every other matrix product.
	Selective Checkpointing = "selective"
	// Recompute keeps only each layer's input.
	Recompute Checkpointing = "full"
)

// Loss is how the cross-entropy is computed.
type Loss string

// The kinds of loss. The zero value is PyTorch's own.
const (
	PlainLoss Loss = ""
	// FusedLoss is one kernel over 16-bit logits.
	FusedLoss Loss = "fused"
	// ChunkedLoss never holds all the logits.
	ChunkedLoss Loss = "chunked"
)

// Sharding is what data-parallel cards divide among them.
type Sharding string

// The kinds of sharding, each dividing more than the one before. The zero value is unstated, and costs as DDP.
const (
	DDP   Sharding = "ddp"
	Zero1 Sharding = "zero1"
	Zero2 Sharding = "zero2"
	// Hybrid is Zero3 within a machine, and DDP between machines.
	Hybrid Sharding = "hsdp"
	Zero3  Sharding = "zero3"
)

// Offload says what waits in host memory.
type Offload struct{ Weights, Optimizer, Activations bool }

// Optimizer is what an optimizer keeps for each trained weight.
type Optimizer struct {
	// Moments counts its running averages: 2 for Adam, and 0 for SGD.
	Moments int
	// Bits is the size of a quantised moment, and 0 for one as wide as the weight.
	Bits int
	// InPlace is set when a step needs no temporary copy of a moment.
	InPlace bool
	// Paged state moves to host memory when the card is full.
	Paged bool
	// InBackward steps each weight as its gradient arrives, so gradients are never all held.
	InBackward bool
}

// AdamW is PyTorch's default, unfused.
func AdamW() Optimizer { return Optimizer{Moments: 2} }

// ParseOptimizer reads names such as adamw_torch_fused, paged_adamw_8bit and
// bitsandbytes.optim.PagedAdamW8bit. For a family that it does not know it gives AdamW and false.
func ParseOptimizer(name string) (Optimizer, bool) {
	name = strings.ToLower(name)
	has := func(part string) bool { return strings.Contains(name, part) }
	o := Optimizer{Paged: has("paged"), InBackward: has("in_backward")}
	switch {
	case has("galore"), has("apollo"), has("badam"), has("adam_mini"):
		return AdamW(), false
	case has("ademamix"):
		o.Moments = 3
	case has("adafactor"), has("sgd"):
	case has("adam"), has("lamb"):
		o.Moments = 2
	case has("lion"), has("muon"), has("rmsprop"), has("adagrad"):
		o.Moments = 1
	default:
		return AdamW(), false
	}
	switch {
	case has("8bit"), has("fp8"):
		o.Bits = 8
	case has("4bit"):
		o.Bits = 4
	case has("32bit"), o.Paged:
		o.Bits = 32
	}
	o.InPlace = o.Bits > 0 || o.Moments == 0 || has("fused")
	return o, true
}

// Method is "full", "lora" or "qlora".
func (s Setup) Method() string {
	switch {
	case s.Rank == 0:
		return "full"
	case s.Quant == Unquantised:
		return "lora"
	}
	return "qlora"
}

// Replicas counts the data-parallel ranks, each of which takes its own rows.
func (s Setup) Replicas() int {
	return max(1, s.GPUs/max(1, s.Tensor)/max(1, s.Pipeline)/max(1, s.Context))
}

// Trained counts the weights that get gradients.
func (s Setup) Trained() float64 {
	if s.Rank == 0 {
		return float64(s.Shape.Params)
	}
	n := s.Shape.adapters(s.Rank, s.Targets, s.Shape.Experts)
	if s.TrainEmbeddings {
		n += 2 * s.Shape.embedding()
	}
	return n
}

// atLeastOne reads a count in which 0 means 1.
func atLeastOne(n int) float64 { return float64(max(1, n)) }

// split is how many cards divide one copy of the weights.
func (s Setup) split() float64 { return atLeastOne(s.Tensor) * atLeastOne(s.Pipeline) }

// peers is how many cards hold the same part of the model.
func (s Setup) peers() float64 { return max(1, atLeastOne(s.GPUs)/s.split()) }

// tokens is how many positions of a micro-batch one card sees.
func (s Setup) tokens() float64 {
	return atLeastOne(s.Batch) * float64(s.Objective.Sequences()) * atLeastOne(s.SeqLen) / atLeastOne(s.Context)
}

// cardsPerMachine is where fast links end and the network begins.
const cardsPerMachine = 8

// shards gives the numbers of cards that divide the weights, the gradients and the optimizer's state.
func (s Setup) shards() (weights, gradients, state float64) {
	switch n := s.peers(); s.Sharding {
	case Zero1:
		return 1, 1, n
	case Zero2:
		return 1, n, n
	case Zero3:
		return n, n, n
	case Hybrid:
		n = min(n, cardsPerMachine)
		return n, n, n
	default:
		return 1, 1, 1
	}
}

func when(condition bool, then, otherwise float64) float64 {
	if condition {
		return then
	}
	return otherwise
}

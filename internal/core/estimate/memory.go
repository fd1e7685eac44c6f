package estimate

import "github.com/croft/croft/internal/core/unit"

// Memory is what tensors take on one card at the fullest moment of a step.
type Memory struct {
	Weights     unit.Bytes `json:"weights_bytes"`
	Gradients   unit.Bytes `json:"gradients_bytes"`
	Optimizer   unit.Bytes `json:"optimizer_bytes"`
	Activations unit.Bytes `json:"activations_bytes"`
	Logits      unit.Bytes `json:"logits_bytes"`
	// Buffers are gathered or dequantised weights, and the optimizer's temporaries.
	Buffers unit.Bytes `json:"buffers_bytes"`
	// Headroom is for the runtime, and for the gaps that the allocator leaves. It is no part of the peak.
	Headroom unit.Bytes `json:"headroom_bytes"`

	// pageable is the part of the peak that moves to host memory when the card is full.
	pageable unit.Bytes
}

// Peak is the sum of the parts, which is what PyTorch reports as allocated.
func (m Memory) Peak() unit.Bytes {
	return m.Weights + m.Gradients + m.Optimizer + m.Activations + m.Logits + m.Buffers
}

// Fit says whether a run has room on a card.
type Fit string

// The verdicts, best first.
const (
	Fits Fit = "fits"
	// Tight means that the tensors fit, but not with the room that the allocator usually takes, or only by paging.
	Tight Fit = "tight"
	No    Fit = "no"
)

const (
	// runtimeMemory is the CUDA context with its libraries' workspaces.
	runtimeMemory = unit.GiB
	// The allocator loses little around tensors that stay, and much around the large ones that come and go.
	lastingSlack, passingSlack = 0.03, 0.5
)

// Needed is the card memory that holds the run with room to spare.
func (m Memory) Needed() unit.Bytes { return m.Peak() + m.Headroom }

// On judges the run against a card's usable memory.
func (m Memory) On(usable unit.Bytes) Fit {
	switch {
	case m.Needed() <= usable:
		return Fits
	case m.Peak()-m.pageable <= usable:
		return Tight
	}
	return No
}

// bytes saturates, so that the parts of an absurd run still add up without overflow.
func bytes(n float64) unit.Bytes { return unit.Bytes(min(n, float64(256*unit.PiB))) }

// Memory is the largest of four moments: the loss, the start and the end of the backward pass, and the optimizer's step.
func (s Setup) Memory() Memory {
	_, gradientShards, stateShards := s.shards()
	trained := s.Trained() / s.split()
	gradients := trained * s.trainedBytes() / gradientShards
	if s.Optimizer.InBackward || s.Offload.Weights {
		gradients = s.trainedBytes() * min(trained, s.Shape.embedding())
	}
	state, temporary := trained*s.stateBytes()/stateShards, 0.0
	switch {
	case s.Offload.Optimizer, s.Offload.Weights:
		state = 0
	case !s.Optimizer.InPlace && !s.Optimizer.InBackward:
		temporary = trained * s.trainedBytes() / stateShards
	}

	// Gradients are freed after each step, so the first pass of the next starts with none.
	earlier := bytes(when(s.Accum > 1, gradients, 0))
	buffers := bytes(s.gathered())
	kept, working := s.activations()
	var peak Memory
	for _, moment := range []Memory{
		{Gradients: earlier, Activations: bytes(kept), Logits: bytes(s.logits()), Buffers: buffers},
		{Gradients: earlier, Activations: bytes(kept + working), Buffers: buffers},
		{Gradients: bytes(gradients), Activations: bytes(working), Buffers: buffers},
		{Gradients: bytes(gradients), Buffers: bytes(temporary)},
	} {
		if moment.Peak() > peak.Peak() {
			peak = moment
		}
	}
	peak.Weights, peak.Optimizer = bytes(s.weights()), bytes(state)
	peak.Headroom = runtimeMemory + bytes(lastingSlack*float64(peak.Peak())+passingSlack*max(s.logits(), working, float64(buffers)))
	if s.Optimizer.Paged {
		peak.pageable = peak.Optimizer
	}
	return peak
}

// trainedBytes is the size of a trained weight, and of its gradient.
func (s Setup) trainedBytes() float64 { return when(s.Precision == Half, 2, 4) }

// valueBytes is the size of a number that is computed with.
func (s Setup) valueBytes() float64 { return when(s.Precision == FP32, 4, 2) }

func (s Setup) stateBytes() float64 {
	return float64(s.Optimizer.Moments) * when(s.Optimizer.Bits > 0, float64(s.Optimizer.Bits)/8, s.trainedBytes())
}

// layerBytes is the size of a layer's weight as it is computed with or sent, scales included.
func (s Setup) layerBytes() float64 {
	switch s.Quant {
	case FourBit:
		return 0.52
	case EightBit:
		return 1.02
	default:
		return s.valueBytes()
	}
}

// modelBytes is the size of one frozen copy. The embedding and the head are never quantised.
func (s Setup) modelBytes() float64 {
	return s.Shape.body()*s.layerBytes() + s.Shape.ends()*s.valueBytes()
}

func (s Setup) weights() float64 {
	if s.Offload.Weights {
		return 0
	}
	weightShards, _, stateShards := s.shards()
	total := s.Trained() * s.trainedBytes() / weightShards
	switch {
	case s.Rank > 0:
		// With its adapters switched off, the model is its own reference.
		return (total + s.modelBytes()/weightShards) / s.split()
	case s.Offload.Optimizer:
		total = s.modelBytes() / weightShards
	case stateShards > weightShards && s.trainedBytes() > s.valueBytes():
		// The 32-bit masters are divided with the optimizer's state.
		total = s.modelBytes() + s.Trained()*s.trainedBytes()/stateShards
	}
	return (total + when(s.Objective.extraForwards() > 0, s.modelBytes()/weightShards, 0)) / s.split()
}

// gathered is the weights that exist a second time while they are in use.
func (s Setup) gathered() float64 {
	layer := s.Shape.body() / float64(s.Shape.Layers)
	total := when(s.Quant == Unquantised, 0, 2*s.valueBytes()*float64(s.Shape.Hidden)*float64(s.Shape.FFN))
	if weightShards, _, _ := s.shards(); weightShards > 1 || s.Offload.Weights {
		// One layer is in use and the next is arriving. A full fine-tune also has a layer's whole gradient.
		total += layer*s.layerBytes()*when(s.Rank == 0, 3, 2) + s.Shape.ends()*s.valueBytes()
	}
	return total / atLeastOne(s.Tensor)
}

// saved is the bytes that one layer keeps for its backward pass, for one token.
func (s Setup) saved() float64 {
	m := s.Shape
	// Two norms keep their input and output. LayerNorm is always one kernel, but the RMSNorm
	// that goes with gated MLPs is written out in steps, and unfused keeps 32-bit copies too.
	values := float64(m.Hidden) * when(s.Fused || !m.Gated, 4, 8)
	values += 2*m.queryWidth() + 2*m.keyWidth()
	// An MLP keeps the input and the output of its non-linearity, and a gated one the other branch and the product.
	values += m.mlpWidth() * when(m.Gated, when(s.Fused, 3, 4), 2)
	// Scores are kept in 32 bits for the softmax, and again in 16 for the product.
	return values*s.valueBytes() + when(s.EagerAttention, 6*float64(m.Heads)*atLeastOne(s.SeqLen), 0)
}

// activations gives what the forward pass keeps, and what one layer's backward pass adds to that.
func (s Setup) activations() (kept, working float64) {
	m := s.Shape
	input := s.valueBytes() * float64(m.Hidden)
	perLayer := s.saved()
	working = s.valueBytes() * (m.mlpWidth()*when(m.Gated, 3, 2) + 4*float64(m.Hidden))
	switch s.Checkpointing {
	case Recompute:
		perLayer, working = input, working+s.saved()
	case Selective:
		perLayer, working = 2*input+s.valueBytes()*(2*m.queryWidth()+m.keyWidth()+m.mlpWidth()), working+s.saved()
	default:
	}
	if weightShards, _, _ := s.shards(); weightShards > 1 && s.Rank > 0 && s.Checkpointing == Recompute {
		// Published runs that shard frozen weights hold a second tensor for each layer through the backward pass.
		working += input * float64(m.Layers)
	}
	// A pipeline's first stage has a micro-batch in flight for every stage, so stages save nothing here.
	layers := when(s.Offload.Activations, min(2, float64(m.Layers)), float64(m.Layers))
	tokens := s.tokens() / atLeastOne(s.Tensor)
	return tokens * layers * perLayer, tokens * working
}

// logitBytes is the room that the loss takes for each logit.
func (s Setup) logitBytes() float64 {
	switch {
	case s.Objective == Reward:
		return 0
	case s.Loss == ChunkedLoss:
		return 1
	case s.Loss == FusedLoss:
		return 4 // 16-bit logits and their gradient
	case s.Fused:
		return 8 // 32-bit logits and their gradient
	}
	return 14 // 16-bit logits, and in 32 bits a copy, the log-softmax and the gradient
}

func (s Setup) logits() float64 {
	// Chunks are a fixed share of a small batch, and no larger for a large one.
	const mostChunked = 16384
	return when(s.Loss == ChunkedLoss, min(s.tokens(), mostChunked), s.tokens()) * float64(s.Shape.Vocab) * s.logitBytes() / atLeastOne(s.Tensor)
}

// GiB gives a size as a number of them.
func GiB(size unit.Bytes) float64 { return float64(size) / float64(unit.GiB) }

// HostMemory is what offloading moves to the machine's own memory, for all its cards together.
func (s Setup) HostMemory() unit.Bytes {
	optimizer := when(s.Offload.Optimizer || s.Offload.Weights, s.Trained()*(2*s.trainedBytes()+s.stateBytes()), 0)
	return bytes(optimizer + when(s.Offload.Weights && s.Rank > 0, s.modelBytes(), 0))
}

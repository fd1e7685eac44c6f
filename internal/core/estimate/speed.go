package estimate

import "math"

// Constants are the efficiencies that physics does not give.
type Constants struct {
	// Matrix and Attention are shares of the card's measured matrix rate.
	Matrix, Attention float64
	// FP8 is how many times faster the layers' products run in 8 bits.
	FP8 float64
	// Traffic is how often a pass moves each byte that a layer saves, and FusedTraffic the same with fused kernels.
	Traffic, FusedTraffic float64
	// Dequantise is the bytes moved to expand one quantised weight.
	Dequantise float64
	// Link is the share of the links' rated speed that collectives reach.
	Link float64
}

// Spread bounds the ratio of measured to predicted for the middle 80% of runs that the fit had not seen.
type Spread struct{ Low, High float64 }

// Figures that the published runs say too little about to fit.
const (
	// launchSeconds is the host's time to issue one pass of one layer's kernels.
	launchSeconds = 0.5e-3
	// networkRate is a card's share of the network between machines, in bytes a second: 400 Gbit/s.
	networkRate = 50e9
	// hostStepRate is the weights a second that a CPU steps.
	hostStepRate = 1e9
	// fp32Slowdown is how many times slower 32-bit products are than 16-bit ones, with TF32 off.
	fp32Slowdown = 8
)

// Speed is the tokens a second that each card trains on, padding included.
func (s Setup) Speed(card Card) float64 { return Fitted().Speed(s, card) }

// Speed is Setup.Speed with other constants.
func (c Constants) Speed(s Setup, card Card) float64 {
	accum := atLeastOne(s.Accum)
	layers := float64(s.Shape.Layers) / atLeastOne(s.Pipeline)
	pass := overlap(c.compute(s, card), launchSeconds*layers*s.passes())
	eachPass, eachStep, blocking := c.transfers(s, card)
	pass = overlap(pass, eachPass) + blocking
	// Interleaved stages about halve the time for which a pipeline fills and drains.
	bubble := (atLeastOne(s.Pipeline) - 1) / 2
	step := pass*(accum-1+bubble) + overlap(pass, eachStep) + s.optimizerSeconds(card)
	return s.tokens() * accum / s.split() / step
}

// overlap is the time for two things that mostly run side by side.
func overlap(a, b float64) float64 { return math.Hypot(a, b) }

// recomputed is the share of the layers' products that the backward pass repeats.
func (s Setup) recomputed() float64 {
	switch s.Checkpointing {
	case Recompute:
		return 1
	case Selective:
		return 0.5
	default:
		return 0
	}
}

// passes counts the trips through a layer's weights for one micro-batch.
func (s Setup) passes() float64 { return 2 + s.recomputed() + s.Objective.extraForwards() }

// compute is the seconds for which one micro-batch keeps a card busy.
func (c Constants) compute(s Setup, card Card) float64 {
	m, extra := s.Shape, s.Objective.extraForwards()
	rate := card.MatrixRate / when(s.Precision == FP32, fp32Slowdown, 1)

	// A pass costs two operations a weight, and so do the gradients of those that are trained.
	weightGradients := when(s.Rank == 0, 1, 0)
	layers := 2*m.activeBody()*(s.passes()+weightGradients) + 2*m.adapters(s.Rank, s.Targets, m.ExpertsPerToken)*(s.passes()+1)
	head := when(s.Objective == Reward, 0, 2*m.embedding()*(2+extra+when(s.TrainEmbeddings, 1, weightGradients)))
	matrix := (layers/when(s.Precision == FP8 && card.FP8, c.FP8, 1) + head) / (rate * c.Matrix)

	// Attention's backward pass costs 2.5 forward ones.
	attentionPasses := 3.5 + extra + when(s.Checkpointing == Recompute, 1, 0)
	attention := 4 * m.queryWidth() * m.attended(atLeastOne(s.SeqLen)) * attentionPasses / (rate * c.Attention)

	// The backward pass moves twice what the forward one does.
	moved := float64(m.Layers) * s.saved() * (s.passes() + 1) * when(s.Fused, c.FusedTraffic, c.Traffic)
	// The loss writes what it holds and reads it back, and a chunked one does so a piece at a time.
	moved += when(s.Objective == Reward, 0, 2*float64(m.Vocab)*max(s.logitBytes(), 8))

	// Weights are read once a pass however small the batch, and every expert is.
	weights := m.body() * s.passes() * when(s.Quant == Unquantised, s.valueBytes(), c.Dequantise)
	return (s.tokens()*(matrix+attention+moved/card.Bandwidth) + weights/card.Bandwidth) / s.split()
}

// transfers gives the seconds of traffic beside each micro-batch, beside a step's last one, and in the way of each.
func (c Constants) transfers(s Setup, card Card) (eachPass, eachStep, blocking float64) {
	near := card.Link * c.Link
	far := near
	if s.GPUs > cardsPerMachine {
		// Rings leave a machine through all of its network cards at once.
		far = min(near, cardsPerMachine*networkRate*c.Link)
	}
	others := 1 - 1/s.peers()
	gradients := s.Trained() * s.valueBytes() / s.split() * others / far
	weights := s.modelBytes() / s.split() * (2 + s.Objective.extraForwards())
	switch s.Sharding {
	case Zero3, Hybrid:
		eachPass = weights*others/far + gradients
	case Zero2:
		eachPass, eachStep = gradients, gradients
	default:
		eachStep = 2 * gradients
	}
	if weightShards, _, _ := s.shards(); s.Offload.Weights {
		eachPass += (weights + s.Trained()*s.valueBytes()/s.split()) / weightShards / card.HostLink
	}
	if s.Offload.Activations {
		s.Offload.Activations = false
		kept, _ := s.activations()
		eachPass += kept / card.HostLink
	}
	// Cards that split a layer sum its output twice a pass, and each sum goes around twice.
	layerOutputs := s.tokens() * float64(s.Shape.Hidden) * s.valueBytes() * float64(s.Shape.Layers) / atLeastOne(s.Pipeline)
	return eachPass, eachStep, 4 * layerOutputs * s.passes() * (1 - 1/atLeastOne(s.Tensor)) / card.Link
}

func (s Setup) optimizerSeconds(card Card) float64 {
	_, _, stateShards := s.shards()
	trained := s.Trained() / s.split() / stateShards
	if s.Offload.Optimizer || s.Offload.Weights {
		return trained * (1/hostStepRate + 2*s.valueBytes()/card.HostLink)
	}
	// A fused step reads and writes everything once, and an unfused one about three times.
	return trained * 2 * (2*s.trainedBytes() + s.stateBytes()) * when(s.Optimizer.InPlace, 1, 3) / card.Bandwidth
}

package estimate

import (
	"errors"
	"fmt"
)

// Shape is the size of a decoder-only transformer.
type Shape struct {
	// Params counts all weights, and Active those that one token uses.
	Params, Active int64

	Layers, Hidden, Heads, KVHeads, HeadDim int
	// FFN is the width of one MLP, or of one expert.
	FFN, Vocab int
	// Gated MLPs have three matrices, and others two. Tied models use the embedding as their head.
	Gated, Tied bool
	// Experts is 0 for a dense model.
	Experts, ExpertsPerToken int
	// Local counts the layers that attend only to the last Window tokens.
	Local, Window int
}

// Validate refuses a shape that no model has, so that the arithmetic on it stays finite and positive.
func (s Shape) Validate() error {
	for _, size := range []struct {
		name         string
		value, limit int
	}{
		{"number of layers", s.Layers, 1 << 12}, {"hidden size", s.Hidden, 1 << 18}, {"number of heads", s.Heads, 1 << 12},
		{"number of key heads", s.KVHeads, 1 << 12}, {"head size", s.HeadDim, 1 << 14}, {"MLP width", s.FFN, 1 << 20},
		{"vocabulary", s.Vocab, 1 << 24},
	} {
		if size.value < 1 || size.value > size.limit {
			return fmt.Errorf("the %s is %d, and must be from 1 to %d", size.name, size.value, size.limit)
		}
	}
	if s.Experts < 0 || s.Experts > 1<<16 || s.Experts > 0 && (s.ExpertsPerToken < 1 || s.ExpertsPerToken > s.Experts) {
		return fmt.Errorf("a token cannot use %d of %d experts", s.ExpertsPerToken, s.Experts)
	}
	if s.Active > s.Params || s.Params > 1e15 || s.activeBody() <= 0 {
		return errors.New("the number of parameters does not agree with the other sizes")
	}
	return nil
}

func (s Shape) embedding() float64 { return float64(s.Vocab) * float64(s.Hidden) }

// ends counts the weights of the embedding and the head.
func (s Shape) ends() float64 { return s.embedding() * when(s.Tied, 1, 2) }

// body counts the weights of the layers.
func (s Shape) body() float64       { return float64(s.Params) - s.ends() }
func (s Shape) activeBody() float64 { return float64(s.Active) - s.ends() }

func (s Shape) queryWidth() float64 { return float64(s.Heads) * float64(s.HeadDim) }
func (s Shape) keyWidth() float64   { return float64(s.KVHeads) * float64(s.HeadDim) }

// mlpWidth is the width of all the MLPs that one token passes through in a layer.
func (s Shape) mlpWidth() float64 { return float64(s.FFN) * atLeastOne(s.ExpertsPerToken) }

// adapters counts the weights of LoRA adapters, with those of so many experts in each layer.
func (s Shape) adapters(rank int, targets Targets, experts int) float64 {
	hidden := float64(s.Hidden)
	on := func(t Targets, width float64) float64 { return when(targets&t != 0, hidden+width, 0) }
	ffn := float64(s.FFN)
	mlp := when(s.Gated, on(Gate, ffn), 0) + on(Up, ffn) + on(Down, ffn)
	layer := on(Query, s.queryWidth()) + on(Key, s.keyWidth()) + on(Value, s.keyWidth()) + on(Output, s.queryWidth()) + mlp*atLeastOne(experts)
	return float64(rank) * (float64(s.Layers)*layer + on(Head, float64(s.Vocab)))
}

// attended is how many earlier tokens the average token attends to, summed over the layers.
func (s Shape) attended(seqLen float64) float64 {
	local := seqLen / 2
	if window := float64(s.Window); window > 0 && window < seqLen {
		local = window - window*window/(2*seqLen)
	}
	return float64(s.Local)*local + float64(s.Layers-s.Local)*seqLen/2
}

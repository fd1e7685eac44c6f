package estimate

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/unit"
)

// Change is a way to make a run fit.
type Change struct {
	// Text is for people, and Flags says the same to `croft cost`.
	Text, Flags string
	Setup       Setup
}

// edit is one change. Its cost is how much it disturbs the run: least where only the
// speed differs, more where the bill does, and most where the trained model does.
type edit struct {
	cost        float64
	text, flags string
	apply       func(*Setup)
}

// LeastChange finds the mildest set of edits with which the quote's run fits its card.
func (q Quote) LeastChange(singleCard bool) (Change, bool) {
	s, usable := q.Setup, q.Offer.UsableGPUMemory()
	kinds := [][]edit{methodEdits(s), lengthEdits(s), batchEdits(s)}
	if !singleCard {
		kinds = append(kinds, shardEdits(s, q.Offer.GPU.Model))
	}
	if s.Checkpointing != Recompute {
		kinds = append(kinds, []edit{{2, "turn on gradient checkpointing", "--checkpointing", func(s *Setup) { s.Checkpointing = Recompute }}})
	}
	if s.Loss != ChunkedLoss {
		kinds = append(kinds, []edit{{1.5, "use a chunked loss (Liger or Cut Cross-Entropy)", "--chunked-loss", func(s *Setup) { s.Loss = ChunkedLoss }}})
	}
	if s.Optimizer.Moments > 0 && (s.Optimizer.Bits == 0 || s.Optimizer.Bits > 8) {
		kinds = append(kinds, []edit{{3, "use an 8-bit optimizer", "--optimizer adamw_8bit", func(s *Setup) { s.Optimizer = Optimizer{Moments: 2, Bits: 8, InPlace: true} }}})
	}
	search := changeSearch{usable: usable, least: math.Inf(1)}
	search.try(s, kinds, nil, 0)
	if len(search.edits) == 0 {
		return Change{}, false
	}
	var texts, flags []string
	for _, e := range search.edits {
		texts, flags = append(texts, e.text), append(flags, e.flags)
	}
	text := texts[len(texts)-1]
	if len(texts) > 1 {
		text = strings.Join(texts[:len(texts)-1], ", ") + " and " + text
	}
	return Change{text, strings.Join(flags, " "), search.setup}, true
}

type changeSearch struct {
	usable unit.Bytes
	least  float64
	edits  []edit
	setup  Setup
}

// try takes at most one edit of each remaining kind.
func (c *changeSearch) try(s Setup, kinds [][]edit, made []edit, cost float64) {
	switch {
	case cost >= c.least:
	case s.Memory().On(c.usable) == Fits:
		c.least, c.edits, c.setup = cost, slices.Clone(made), s
	case len(kinds) > 0:
		c.try(s, kinds[1:], made, cost)
		for _, e := range kinds[0] {
			edited := s
			e.apply(&edited)
			c.try(edited, kinds[1:], append(made, e), cost+e.cost)
		}
	}
}

func batchEdits(s Setup) (edits []edit) {
	for batch, cost := s.Batch/2, 1.0; batch >= 1; batch, cost = batch/2, cost+0.1 {
		accum := (s.Batch*max(1, s.Accum) + batch - 1) / batch
		edits = append(edits, edit{
			cost, fmt.Sprintf("lower the batch to %d with %d accumulation steps", batch, accum), fmt.Sprintf("--batch %d --grad-accum %d", batch, accum),
			func(s *Setup) { s.Batch, s.Accum = batch, accum },
		})
	}
	return edits
}

func lengthEdits(s Setup) (edits []edit) {
	const shortest = 256
	for length, cost := s.SeqLen/2, 20.0; length >= shortest; length, cost = length/2, cost+5 {
		edits = append(edits, edit{cost, "cut sequences to " + unit.Count(length, "token"), fmt.Sprintf("--seq-len %d", length), func(s *Setup) { s.SeqLen = length }})
	}
	return edits
}

func shardEdits(s Setup, card string) (edits []edit) {
	for cards := 2; cards <= cardsPerMachine; cards *= 2 {
		if cards > s.GPUs || cards == s.GPUs && s.Sharding != Zero3 {
			edits = append(edits, edit{
				5 + 2*float64(cards)/atLeastOne(s.GPUs), fmt.Sprintf("shard over %d cards", cards), fmt.Sprintf("--gpu %s:%d --sharding zero3", card, cards),
				func(s *Setup) { s.GPUs, s.Sharding = cards, Zero3 },
			})
		}
	}
	return edits
}

// DefaultRank is the adapters' rank where nothing states one.
const DefaultRank = 16

func methodEdits(s Setup) []edit {
	lora := func(s *Setup) { s.Rank, s.Targets = DefaultRank, AllLinear }
	switch {
	case s.Rank == 0:
		return []edit{
			{25, "train LoRA adapters", "--method lora", lora},
			{31, "train LoRA adapters on 4-bit weights", "--method qlora", func(s *Setup) { lora(s); s.Quant = FourBit }},
		}
	case s.Quant != FourBit:
		return []edit{{6, "load the model in 4 bits", "--quant 4bit", func(s *Setup) { s.Quant = FourBit }}}
	}
	return nil
}

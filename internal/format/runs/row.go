package runs

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/croft/croft/internal/core/estimate"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

// row reads one line's cells, and keeps the first fault. An empty cell is unknown, and gets the usual value.
type row struct {
	header, cells []string
	fault         error
}

func (r *row) failf(format string, args ...any) {
	if r.fault == nil {
		r.fault = fmt.Errorf(format, args...)
	}
}

func (r *row) text(column string) string {
	at := slices.Index(r.header, column)
	if at < 0 || at >= len(r.cells) {
		return ""
	}
	text := strings.TrimSpace(r.cells[at])
	switch strings.ToLower(text) {
	case "na", "n/a", "#n/a", "nan", "null", "-":
		return ""
	}
	return text
}

func (r *row) number(column string) float64 {
	text := r.text(column)
	n, err := strconv.ParseFloat(cmp.Or(text, "0"), 64)
	if err != nil || !(n >= 0 && n <= 1e8) {
		r.failf("%s is %.64q; write a number from 0 to 100000000, with a decimal point and no separators", column, text)
		return 0
	}
	return n
}

func (r *row) count(column string) int {
	n := r.number(column)
	if n != math.Trunc(n) {
		r.failf("%s is %v; write a whole number", column, n)
	}
	return int(n)
}

func choice[T any](r *row, column string, choices map[string]T) T {
	text := strings.ToLower(r.text(column))
	value, ok := choices[text]
	if !ok && text != "" {
		r.failf("%s is %.64q%s", column, text, refuse.Hint(text, slices.DeleteFunc(slices.Sorted(maps.Keys(choices)), func(s string) bool { return s == "" })))
	}
	return value
}

func (r *row) flag(column string, unknown bool) bool {
	return choice(r, column, map[string]bool{"": unknown, "1": true, "1.0": true, "true": true, "yes": true, "0": false, "0.0": false, "false": false, "no": false})
}

func (r *row) run(line int) estimate.Run {
	if extra := r.cells[min(len(r.header), len(r.cells)):]; strings.TrimSpace(strings.Join(extra, "")) != "" {
		r.failf("the row has %d cells and the header %d; put quotes around a cell with a separator in it", len(r.cells), len(r.header))
	}
	card, ok := estimate.FindCard(r.text("gpu"))
	if !ok {
		r.failf("croft does not know the speed of the GPU %.64q%s", r.text("gpu"), refuse.Hint(r.text("gpu"), estimate.CardNames()))
	}
	// A source is a repository: "owner/name@commit:path".
	source, _, _ := strings.Cut(r.text("source"), "@")
	run := estimate.Run{
		ID: cmp.Or(r.text("id"), strconv.Itoa(line)), Source: cmp.Or(source, r.text("group")), Setup: r.setup(),
		Card: card, Usable: card.Usable(unit.Bytes(r.number("gpu_mem_gb") * float64(unit.GiB))),
		Speed: r.number("tokens_per_s_per_gpu"), PeakGiB: r.number("peak_mem_gib"), OutOfMemory: r.flag("oom", false),
	}
	run.Worked = !run.OutOfMemory && (run.Speed > 0 || run.PeakGiB > 0)
	return run
}

func (r *row) setup() estimate.Setup {
	compiled, offload := r.flag("compile", false), strings.ToLower(r.text("offload"))
	s := estimate.Setup{
		Shape: r.shape(), SeqLen: r.count("seq_len"), Batch: r.count("micro_batch"), Accum: r.count("grad_accum"),
		GPUs: r.count("gpus"), Tensor: r.count("tp"), Pipeline: r.count("pp"), Context: r.count("cp"),
		EagerAttention: !r.flag("flash_attn", true), Fused: r.flag("fused_kernels", false) || compiled,
		Offload: estimate.Offload{
			Weights: strings.Contains(offload, "params"), Optimizer: strings.Contains(offload, "optimizer"), Activations: strings.Contains(offload, "activations"),
		},
		Quant: choice(r, "quant", map[string]estimate.Quant{
			"none": estimate.Unquantised, "nf4": estimate.FourBit, "fp4": estimate.FourBit, "gptq4": estimate.FourBit, "awq4": estimate.FourBit,
			"int4": estimate.FourBit, "4bit": estimate.FourBit, "int8": estimate.EightBit, "8bit": estimate.EightBit,
		}),
		Precision: choice(r, "precision", map[string]estimate.Precision{
			"bf16": estimate.Half, "fp16": estimate.Half, "amp_bf16": estimate.Mixed, "amp_fp16": estimate.Mixed, "fp8": estimate.FP8, "fp32": estimate.FP32,
		}),
		Checkpointing: choice(r, "checkpointing", map[string]estimate.Checkpointing{"none": estimate.KeepAll, "selective": estimate.Selective, "full": estimate.Recompute}),
		// Where a run on several cards does not say, it has the least sharding that trainers default to.
		Sharding: choice(r, "sharding", map[string]estimate.Sharding{
			"": estimate.Zero1, "none": estimate.DDP, "ddp": estimate.DDP, "zero1": estimate.Zero1, "zero2": estimate.Zero2,
			"zero3": estimate.Zero3, "fsdp": estimate.Zero3, "hsdp": estimate.Hybrid,
		}),
	}
	if s.SeqLen == 0 {
		r.failf("seq_len is empty or 0; give the length of a sequence in tokens")
	}
	if s.Offload == (estimate.Offload{}) && offload != "" && offload != "none" {
		r.failf("offload is %.64q; write none, or any of params, optimizer and activations joined by +", offload)
	}
	switch {
	case r.text("chunked_loss") == "":
		s.Loss = estimate.FusedLoss // between the two that it may be
	case r.flag("chunked_loss", false):
		s.Loss = estimate.ChunkedLoss
	}
	s.Optimizer, _ = estimate.ParseOptimizer(r.text("optimizer")) // the rest cost about what AdamW does
	// A trainer that is compiled has its optimizer's step fused too.
	s.Optimizer.InPlace = s.Optimizer.InPlace || compiled
	r.adapters(&s)
	return s
}

func (r *row) adapters(s *estimate.Setup) {
	switch choice(r, "method", map[string]string{"full": "full", "lora": "lora", "qlora": "qlora"}) {
	case "":
		r.failf("method is empty; write full, lora or qlora")
	case "full":
		s.Quant = estimate.Unquantised
		return
	case "qlora":
		s.Quant = cmp.Or(s.Quant, estimate.FourBit)
	}
	s.Rank = cmp.Or(r.count("lora_rank"), 16)
	for name := range strings.FieldsSeq(strings.ReplaceAll(cmp.Or(r.text("lora_targets"), "all"), ",", " ")) {
		target, ok := estimate.ParseTarget(name)
		if s.Targets |= target; !ok {
			r.failf("lora_targets has %.64q; choose from q, k, v, o, gate, up, down, lm_head and all", name)
		}
	}
}

// shape takes the row's own sizes, or without them those of the built-in model that it names.
func (r *row) shape() estimate.Shape {
	known, match := estimate.FindModel(r.text("model"))
	if r.text("layers") == "" {
		if match != estimate.Exact {
			r.failf("the model %.64q is not built in; fill in params_b, layers, hidden, heads, ffn and vocab", r.text("model"))
		}
		return known.Shape
	}
	s := estimate.Shape{
		Params: int64(r.number("params_b") * 1e9), Layers: r.count("layers"), Hidden: r.count("hidden"), Heads: r.count("heads"),
		FFN: r.count("ffn"), Vocab: r.count("vocab"), Gated: r.flag("gated_mlp", true), Tied: r.flag("tied_embeddings", false),
		Experts: r.count("experts"), ExpertsPerToken: r.count("experts_per_token"),
	}
	s.Active = cmp.Or(int64(r.number("active_params_b")*1e9), s.Params)
	s.KVHeads, s.HeadDim = cmp.Or(r.count("kv_heads"), s.Heads), cmp.Or(r.count("head_dim"), s.Hidden/max(1, s.Heads))
	if match == estimate.Exact && known.Shape.Layers == s.Layers {
		// The table has no column for sliding windows.
		s.Local, s.Window = known.Shape.Local, known.Shape.Window
	}
	if s.Params == 0 {
		r.failf("params_b is empty or 0; give the number of weights in billions")
	}
	if err := s.Validate(); err != nil {
		r.failf("%w", err)
	}
	return s
}

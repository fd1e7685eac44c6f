package trainer

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	e "github.com/croft/croft/internal/core/estimate"
	"github.com/croft/croft/internal/core/refuse"
)

const (
	soupConfig    = "base: m\ndata: {train: a.jsonl}\n"
	axolotlConfig = "base_model: m\ndatasets: [{path: a/b, split: 'train[:5%]'}]\n"
	factoryConfig = "model_name_or_path: m\ndataset: mine, theirs\n"
	tuneConfig    = `# tune run lora_finetune_single_device --config x
model: {_component_: torchtune.models.qwen2_5.qlora_qwen2_5_0_5b, lora_attn_modules: [q_proj, output_proj], apply_lora_to_mlp: True, lora_rank: "${size}"}
size: 4
batch_size: ${model.lora_rank}
tokenizer: {max_seq_len: null}
dataset: {_component_: torchtune.datasets.text_completion_dataset, source: json, data_files: a.json}
loss: {_component_: torchtune.modules.loss.LinearCrossEntropyLoss}
optimizer: {_component_: torch.optim.AdamW, fused: True}
`
)

func TestPlans(t *testing.T) {
	fused := e.Optimizer{Moments: 2, InPlace: true}
	for text, want := range map[string]e.Plan{
		soupConfig: {Epochs: 3, Setup: e.Setup{
			Rank: 64, Targets: e.Query | e.Value, Quant: e.FourBit, Precision: e.Mixed, Optimizer: e.AdamW(), SeqLen: 2048, Batch: 4, Accum: 4, Checkpointing: e.Recompute,
		}},
		soupConfig + "task: simpo\ntraining: {quantization: none, lora: {r: 0}, batch_size: auto, use_cut_ce: yes, packing: true}": {Epochs: 3, Packing: true, Setup: e.Setup{
			Objective: e.ORPO, Targets: e.Query | e.Value, Optimizer: e.AdamW(), SeqLen: 2048, Batch: 4, Accum: 4, Loss: e.ChunkedLoss,
		}},
		axolotlConfig + "adapter:\nnum_epochs: 0.5\nfsdp_config: {offload_params: true}": {Epochs: 0.5, Setup: e.Setup{
			Precision: e.Mixed, Optimizer: fused, SeqLen: 512, Batch: 1, Accum: 1, Sharding: e.Zero3, Offload: e.Offload{Weights: true}, Tensor: 1, Context: 1,
		}},
		axolotlConfig + "adapter: lora\nload_in_8bit: true\nlora_r: 4\nlora_target_linear: true\nlora_modules_to_save: [lm_head]\nrl: kto\nmax_steps: 7": {Epochs: 1, Steps: 7, Setup: e.Setup{
			Objective: e.KTO, Rank: 4, Targets: e.AllLinear, TrainEmbeddings: true, Quant: e.EightBit, Precision: e.Mixed, Optimizer: fused, SeqLen: 512, Batch: 1, Accum: 1, Tensor: 1, Context: 1,
		}},
		factoryConfig + "stage: pt\ndeepspeed: ds_z3_offload.json": {Epochs: 3, Wrap: true, Setup: e.Setup{
			Rank: 8, Targets: e.AllLinear, Precision: e.Mixed, Optimizer: e.AdamW(), SeqLen: 2048, Batch: 8, Accum: 1, Checkpointing: e.Recompute,
			Sharding: e.Zero3, Offload: e.Offload{Weights: true, Optimizer: true},
		}},
		tuneConfig: {Epochs: 1, SingleCard: true, Setup: e.Setup{
			Rank: 4, Targets: e.Query | e.Output | e.MLP, Quant: e.FourBit, Optimizer: fused, Batch: 4, Accum: 1, Loss: e.ChunkedLoss, Tensor: 1,
		}},
	} {
		if c, err := Read("c.yaml", []byte(text)); err != nil || !reflect.DeepEqual(c.Plan, want) {
			t.Errorf("%s:\n%+v, %v; want\n%+v", text, c.Plan, err, want)
		}
	}
}

func TestFilesThatAConfigNames(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"dataset_info.json": `{"mine": {"file_name": "a.json"}, "theirs": {"hf_hub_url": "a/b", "subset": "en", "num_samples": 5}}`,
		"z3.json":           `{"zero_optimization": {"stage": 2, "offload_optimizer": {"device": "cpu"}}}`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c, err := Read(filepath.Join(dir, "c.yaml"), []byte(factoryConfig+"dataset_dir: .\nmax_samples: 9\ndeepspeed: z3.json"))
	want := []Source{{Path: filepath.Join(dir, "a.json"), Limit: 9}, {Path: "a/b", Subset: "en", Limit: 5}}
	if err != nil || !reflect.DeepEqual(c.Sources, want) || c.Plan.Sharding != e.Zero2 || !c.Plan.Offload.Optimizer || c.Warnings != nil {
		t.Errorf("%+v, %v", c, err)
	}
}

func TestTorchtuneBuildersAreBuiltInModels(t *testing.T) {
	for _, builder := range []string{"llama3_8b", "llama3_1_405b", "llama3_2_1b", "llama2_7b", "qwen2_5_1_5b_instruct", "qwen3_0_6b_base", "qwen3_moe_30b_a3b", "gemma2_9b", "mistral_reward_7b", "code_llama2_7b", "phi4_14b"} {
		if _, match := e.FindModel(modelName(builder)); match != e.Exact {
			t.Errorf("%s is read as %s", builder, modelName(builder))
		}
	}
}

func TestSoupKeysThatWouldBeIgnored(t *testing.T) {
	c, err := Read("c.yaml", []byte(soupConfig+"lora: {r: 8}\ntraining: {epoch: 1, lr: 1e-4, ppo_epochs: 4}"))
	if got := strings.Join(c.Warnings, "\n"); err != nil || len(c.Warnings) != 2 || c.Plan.Rank != 64 ||
		!strings.Contains(got, `c.yaml:3: Soup has no key "lora"`) || !strings.Contains(got, `did you mean "training.epochs"`) {
		t.Errorf("%s, %v", got, err)
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1":                                    "no training config",
		"base: [":                                 "c.yaml:",
		"base: m":                                 "data.train is missing",
		soupConfig + "task: grpo":                 "c.yaml:3: croft does not model grpo",
		soupConfig + "training: 3":                "training must be a map",
		soupConfig + "backend: mlx":               "does not model the mlx",
		soupConfig + "training: {epochs: many}":   `c.yaml:3: training.epochs is "many"`,
		soupConfig + "training: {lora: {r: 0}}":   "cannot be quantised",
		axolotlConfig + "micro_batch_size: 0.5":   "from 1 to",
		axolotlConfig + "sample_packing: perhaps": "write true or false",
		factoryConfig + "finetuning_type: oft":    `does not model the finetuning_type "oft"`,
		tuneConfig + "epochs: ${epochs}":          `epochs is "${epochs}"`,
	} {
		if _, err := Read("c.yaml", []byte(text)); !refuse.Is(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", text, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, text := range []string{soupConfig, axolotlConfig + "fsdp: [full_shard]", factoryConfig, tuneConfig} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Read("c.yaml", []byte(text))
		if err != nil && !refuse.Is(err) || err == nil && (c.Plan.Batch < 1 || c.Plan.Epochs <= 0 || len(c.Sources) == 0) {
			t.Fatalf("%+v, %v", c, err)
		}
	})
}

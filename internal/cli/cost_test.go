package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/estimate"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/published"
)

// runCost runs the command offline, with an empty home and cache, and discards its notes.
func runCost(t *testing.T, args ...string) (string, error) {
	t.Helper()
	dir := t.TempDir()
	for key, value := range map[string]string{"CROFT_HOME": dir, "HF_HOME": dir, "HF_HUB_CACHE": dir, "HF_HUB_OFFLINE": "1"} {
		t.Setenv(key, value)
	}
	notes, err := os.Create(filepath.Join(dir, "notes"))
	if err != nil {
		t.Fatal(err)
	}
	stderr := os.Stderr
	os.Stderr = notes
	defer func() { os.Stderr, _ = stderr, notes.Close() }()
	var out strings.Builder
	a := &app{out: bufio.NewWriter(&out)}
	cmd := a.cost()
	cmd.SetArgs(append([]string{}, args...))
	err = cmp.Or(cmd.ExecuteContext(t.Context()), a.out.Flush())
	return out.String(), err
}

type costResult struct {
	Provider, GPU, Sharding, Confidence string
	Fit                                 estimate.Fit
	Fastest                             bool
	Rows                                int
	Hourly                              float64     `json:"cost_per_hr"`
	Hours                               float64     `json:"duration_hrs"`
	Total                               float64     `json:"total_cost"`
	Low                                 float64     `json:"total_cost_low"`
	High                                float64     `json:"total_cost_high"`
	Count                               int         `json:"gpu_count"`
	Assumed                             bool        `json:"rows_assumed"`
	Change                              *costChange `json:"least_change"`
}

func costResults(t *testing.T, line string) (results []costResult) {
	t.Helper()
	out, err := runCost(t, append(strings.Fields(line), "--json")...)
	if err = cmp.Or(err, json.Unmarshal([]byte(out), &results)); err != nil || len(results) == 0 {
		t.Fatalf("cost %s: %v", line, err)
	}
	return results
}

func TestCostReadsSoupYAMLByDefault(t *testing.T) {
	t.Chdir(t.TempDir())
	if _, err := runCost(t); !refuse.Is(err) || !strings.Contains(err.Error(), "there is no soup.yaml here") {
		t.Errorf("with no config: %v", err)
	}
	if err := os.WriteFile("soup.yaml", []byte("base: Qwen/Qwen3-8B\ndata: {train: gone.jsonl}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	results, fastest := costResults(t, ""), 0
	for i, r := range results {
		if off := r.Total/(r.Hourly*r.Hours) - 1; r.Fit != estimate.Fits || !r.Assumed || r.Rows != 10_000 || r.Confidence != "low" ||
			off*off > 1e-5 || r.Low >= r.Total || r.High <= r.Total || i > 0 && r.Total < results[i-1].Total {
			t.Errorf("%+v", r)
		}
		if r.Fastest {
			fastest++
		}
	}
	if fastest != 1 {
		t.Errorf("%d are the fastest", fastest)
	}
	out, err := runCost(t)
	for _, want := range []string{"10,000 rows (assumed)", "cheapest", "fastest", "logits", "█", "low confidence"} {
		if err != nil || !strings.Contains(out, want) {
			t.Errorf("no %q in\n%s%v", want, out, err)
		}
	}
}

func TestCostMatchesCardsAsSoupDoes(t *testing.T) {
	for filter, want := range map[string]string{"rtx4090": "RTX-4090", "4090": "RTX-4090", "a100": "A100", "h10": "H100", "A100:80GB": "A100-80GB"} {
		for _, r := range costResults(t, "--model Qwen3-8B --tokens 1M -g "+filter) {
			if !strings.HasPrefix(r.GPU, want) {
				t.Errorf("-g %s gave %s", filter, r.GPU)
			}
		}
	}
}

func TestCostsLeastChangeFitsWhenApplied(t *testing.T) {
	for _, line := range []string{"--model Qwen3-8B --batch 16 -g 4090", "--model Qwen3-8B --method full -g 4090", "--model Qwen3-32B --seq-len 32k -g L4"} {
		line += " --tokens 1M"
		before := costResults(t, line)[0]
		if before.Fit != estimate.No || before.Change == nil {
			t.Fatalf("%s: %+v", line, before)
		}
		if after := costResults(t, line+" "+before.Change.Flags)[0]; after.Fit != estimate.Fits {
			t.Errorf("%s %s: %+v", line, before.Change.Flags, after)
		}
	}
}

func TestCostShardsWhatNoCardHolds(t *testing.T) {
	if r := costResults(t, "--model Llama-3.1-70B --method full --tokens 1B")[0]; r.Fit != estimate.Fits || r.Count < 2 || r.Sharding != "zero3" {
		t.Errorf("%+v", r)
	}
}

func TestCostRefusals(t *testing.T) {
	for line, want := range map[string]string{
		"-c gone.yaml":                            "gone.yaml: no such file",
		"--model acme/x-7b":                       "unknown model",
		"--model Qwen3-8B --tokens 1M -g Z999":    "Z999",
		"--model Qwen3-8B --tokens lots":          `--tokens is "lots"`,
		"--model Qwen3-8B --batch 1.5":            "whole number",
		"--model Qwen3-8B --method qlroa":         `did you mean "qlora"`,
		"--model Qwen3-8B --objective grpo":       "does not model",
		"--model Qwen3-8B --method full --rank 8": "add --method lora",
		"--model Qwen3-8B --tokens 1M --rows 5":   "give it or them",
		"--model Qwen3-8B --provider lamda":       `did you mean "lambda"`,
		"--runs a.csv --model x":                  "leave out --model",
	} {
		if _, err := runCost(t, strings.Fields(line)...); !refuse.Is(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", line, err, want)
		}
	}
}

func TestCostOfRunsIgnoresMeasurements(t *testing.T) {
	path := filepath.Join(t.TempDir(), "runs.csv")
	text := "id,model,method,gpu,seq_len,tokens_per_s_per_gpu,peak_mem_gib,mem_kind\na,Qwen3-8B,lora,L40S,512,1,1,reserved\na,Qwen3-8B,lora,L40S,512,,,\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	var predictions []estimate.Prediction
	out, err := runCost(t, "--runs", path, "--json")
	if err = cmp.Or(err, json.Unmarshal([]byte(out), &predictions)); err != nil || len(slices.Compact(predictions)) != 1 || predictions[0].Fit != estimate.Fits {
		t.Errorf("%s, %v", out, err)
	}
	if out, err = runCost(t, "--runs", path); err != nil || !strings.Contains(out, "over 1 run") {
		t.Errorf("%s, %v", out, err)
	}
}

func TestCostOfPublishedConfigs(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(published.Dir(t, "training/configs"), "*/*.y*ml"))
	estimated := 0
	for _, path := range paths {
		if _, err := runCost(t, path); err == nil {
			estimated++
		} else if !refuse.Is(err) || !strings.Contains(err.Error(), "croft does not model") {
			t.Error(err)
		}
	}
	if estimated < 55 {
		t.Errorf("%d of %d configs give an estimate", estimated, len(paths))
	}
}

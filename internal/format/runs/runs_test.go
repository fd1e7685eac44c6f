package runs

import (
	"math"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/estimate"
	"github.com/croft/croft/internal/core/refuse"
)

const (
	header = "id,model,method,gpu,seq_len,micro_batch,checkpointing,tokens_per_s_per_gpu,oom\n"
	table  = header + "a,Qwen3-8B,qlora,RTX 4090,2048,2,full,2400,0\n"
)

func TestSpellingsOfATable(t *testing.T) {
	want, err := Read("t", strings.NewReader(table))
	if err != nil || len(want) != 1 || want[0].Setup.Quant != estimate.FourBit || !want[0].Worked || want[0].Card.Name != "RTX-4090" {
		t.Fatalf("%+v, %v", want, err)
	}
	for name, text := range map[string]string{
		"semicolons": strings.ReplaceAll(table, ",", ";"), "tabs": strings.ReplaceAll(table, ",", "\t"), "spaces": strings.ReplaceAll(table, ",", ", "),
		"Windows": "\ufeff" + strings.ReplaceAll(table, "\n", "\r\n"), "a title and empty rows": "My runs\n\n" + table + ",,,\n",
	} {
		if got, err := Read("t", strings.NewReader(text)); err != nil || len(got) != 1 || got[0] != want[0] {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "needs a header",
		header + "a,Qwen3-8B,lora,H10O,1":      `t:2: croft does not know the speed of the GPU "H10O"`,
		header + "a,mine,lora,L4,1":            `"mine" is not built in`,
		header + "a,Qwen3-8B,lroa,L4,1":        `did you mean "lora"`,
		header + `a,Qwen3-8B,lora,L4,"2,048"`:  `seq_len is "2,048"`,
		header + "a,Qwen3-8B,lora,L4,1,,,,,,x": "has 11 cells",
	} {
		if _, err := Read("t", strings.NewReader(text)); !refuse.Is(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", text, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(table)
	f.Add("method,gpu,seq_len,params_b,layers,hidden,heads,ffn,vocab,gpus,tp,pp,cp\nfull,L4,8,1,2,8,2,16,10,8,2,2,2\n")
	f.Fuzz(func(t *testing.T, text string) {
		all, err := Read("t", strings.NewReader(text))
		for i := 0; err == nil && i < len(all); i++ {
			if p := estimate.Fitted().Predict(all[i]); !(p.Speed > 0 && p.PeakGiB >= 0) || math.IsInf(p.Speed, 0) {
				t.Fatalf("%+v", p)
			}
		}
	})
}

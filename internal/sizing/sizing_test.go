package sizing

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/estimate"
	"github.com/croft/croft/internal/format/trainer"
	"github.com/croft/croft/internal/hub"
)

const tinyModel = `{"num_hidden_layers": 2, "hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 16, "vocab_size": 100000}`

// fixture gives a config beside some files, and a Hub with one model and one dataset.
func fixture(t *testing.T) (trainer.Config, *hub.Client) {
	t.Helper()
	config := trainer.Default()
	config.Dir, config.Model = t.TempDir(), "Qwen/Qwen3-8B"
	rows := strings.Repeat(`{"text": "one two"}`+"\n", 50)
	for name, text := range map[string]string{
		"mine/config.json": tinyModel, "set/train-0.jsonl": rows, "set/train-1.jsonl": rows, "set/test.jsonl": rows, "set/.cache/train.jsonl": rows,
	} {
		path := filepath.Join(config.Dir, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/acme/Qwen3-8B-pruned/resolve/main/config.json":
			fmt.Fprint(w, tinyModel)
		case r.FormValue("dataset") == "acme/set":
			fmt.Fprint(w, `{"size": {"splits": [{"split": "train", "num_rows": 1000}]}, "rows": [{"row": {"text": "one two"}}]}`)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	env := map[string]string{"HF_ENDPOINT": server.URL, "HF_HOME": t.TempDir()}
	return config, hub.New(func(key string) string { return env[key] })
}

func TestModels(t *testing.T) {
	config, client := fixture(t)
	for name, want := range map[string]string{
		"Qwen/Qwen3-8B":        "36 layers from the built-in table []",
		"mine":                 "2 layers from " + filepath.Join(config.Dir, "mine/config.json"),
		"acme/Qwen3-8B-pruned": "2 layers from the Hub []",
		"acme/Qwen3-8B-AWQ":    "assumes the shape of Qwen/Qwen3-8B in 4bit",
		"acme/model-7b":        `unknown model "acme/model-7b"`,
		"Qwen/Qwen3-8":         `did you mean "Qwen/Qwen3-8B"`,
	} {
		config.Model = name
		s, err := Size(t.Context(), config, Stated{Tokens: 1}, client)
		if got := fmt.Sprint(s.Plan.Shape.Layers, " layers from ", s.ShapeFrom, " ", s.Warnings, err); !strings.Contains(got, want) {
			t.Errorf("%s: %s, want %q", name, got, want)
		}
	}
}

func TestData(t *testing.T) {
	config, client := fixture(t)
	type sources = []trainer.Source
	for name, c := range map[string]struct {
		sources    sources
		validation float64
		rows       int64
		assumed    bool
	}{
		"a folder's split": {sources{{Path: "set"}}, 0.1, 90, false},
		"a glob":           {sources{{Path: "set/t*.jsonl"}}, 7, 143, false},
		"the Hub, sliced":  {sources{{Path: "acme/set", Split: "train[:20%]"}, {Path: "set/test.jsonl", Limit: 5}}, 0, 205, false},
		"missing":          {sources{{Path: "gone.jsonl"}}, 0.1, AssumedRows, true},
		"one is missing":   {sources{{Path: "acme/gone"}, {Path: "set"}}, 0.5, 5050, true},
	} {
		config.Sources, config.Validation = c.sources, c.validation
		s, err := Size(t.Context(), config, Stated{}, client)
		if err != nil || s.Plan.Data.Rows != c.rows || s.RowsAssumed != c.assumed || (len(s.Warnings) > 0) != c.assumed || (len(s.Plan.Doubts) > 0) != c.assumed {
			t.Errorf("%s: %d rows, %v, %v", name, s.Plan.Data.Rows, s.Warnings, err)
		}
	}
	config.Plan.Objective = estimate.DPO
	if s, _ := Size(t.Context(), config, Stated{Tokens: 409_600}, client); s.Plan.Positions(s.Plan.Batches()) != 409_600 {
		t.Errorf("stated tokens became %d rows", s.Plan.Data.Rows)
	}
}

func TestSlices(t *testing.T) {
	for slice, want := range map[string]int64{":95%]": 190, "95%:]": 10, "10:30]": 20, "-5:]": 5, ":-10%]": 180, ":999]": 200, "50:10]": 0, ":x]": -1, "5]": -1} {
		if got, err := sliced(200, slice); err != nil != (want < 0) || err == nil && got != want {
			t.Errorf("[%s: %d, %v", slice, got, err)
		}
	}
}
